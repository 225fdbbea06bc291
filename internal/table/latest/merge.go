package latest

import (
	"context"
	"slices"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/indexer"
)

const (
	// A filtered segment with fewer than mergeRowThreshold rows is merged with others, up to maxMergedSegments
	// per row group, because an uncached read of the result rebuilds every source segment.
	mergeRowThreshold = indexer.MaxSegmentRows / 4
	maxMergedSegments = 32
)

// A mergedRowGroup is several small filtered segments published as one row group. A query engine has a fixed
// cost per row group, and without merging the row group count would grow with the update count.
type mergedRowGroup struct {
	sources          []*segmentState
	filteredSegments []*segment.Segment // each state's filtered segment at the time of the merge
	merged           *segment.Segment
}

// isValid reports whether the row group can still replace its sources: each is in l, with the same filtered
// segment as at the time of the merge. A nil row group is invalid.
func (g *mergedRowGroup) isValid(l *liveRowIndex) bool {
	return g != nil && slices.EqualFunc(g.sources, g.filteredSegments, func(state *segmentState, filtered *segment.Segment) bool {
		return l.statesByID[state.id] == state && state.filtered == filtered && state.transformation.isCurrent(l)
	})
}

// isReusable reports whether the row group is valid, has live rows, and has too few dead rows to be filtered
// again.
func (g *mergedRowGroup) isReusable(l *liveRowIndex) bool {
	if !g.isValid(l) {
		return false
	}
	liveRowCount := 0
	for _, state := range g.sources {
		liveRowCount += state.liveRowCount
	}
	return liveRowCount > 0 && !exceedsDeadRowLimit(g.merged.RowCount, liveRowCount)
}

// describeSegment returns a copy of the published segment, with its origin set to the current location of the
// source.
func (s *segmentState) describeSegment() (segment.Segment, error) {
	seg := *s.getPublishedSegment()
	if s.filtered == nil {
		return seg, nil
	}
	if s.transformation == nil {
		err := datafile.SetOrigin(&seg, &s.part, s.retainedRows)
		return seg, err
	}
	t := s.transformation.Transformation
	t.Part, t.Previous = s.part, slices.Clone(t.Previous)
	for i, previous := range s.transformation.previousStates {
		t.Previous[i].Part = previous.part
	}
	var err error
	seg.Origin, err = t.Encode()
	return seg, err
}

// describeSources calls describeSegment for each source of the row group.
func (g *mergedRowGroup) describeSources() (segments []segment.Segment, err error) {
	segments = make([]segment.Segment, len(g.sources))
	for i := 0; i < len(g.sources) && err == nil; i++ {
		segments[i], err = g.sources[i].describeSegment()
	}
	return segments, err
}

// planMerges groups the small filtered segments of committed files that are in no valid merged row group.
func (l *liveRowIndex) planMerges() (groups []*mergedRowGroup) {
	type layoutKey struct {
		id         int // a schema ID, or the revision of a transformed segment
		derivation segment.Derivation
	}
	openGroups, rowCounts, byteCounts := map[layoutKey]*mergedRowGroup{}, map[layoutKey]int64{}, map[layoutKey]int64{}
	for _, f := range l.tableFiles {
		for _, state := range l.getSegmentStates(f.Segments) {
			if state.filtered == nil || state.filtered.RowCount >= mergeRowThreshold || state.mergedGroup.isValid(l) {
				continue
			}
			key := layoutKey{f.SchemaID, state.filtered.Derivation}
			if state.transformation != nil {
				key.id = int(state.filtered.Revision)
			}
			g := openGroups[key]
			if g == nil || len(g.sources) == maxMergedSegments ||
				rowCounts[key]+state.filtered.RowCount > indexer.MaxSegmentRows || byteCounts[key] > indexer.MaxSegmentBytes {
				g = new(mergedRowGroup)
				groups, openGroups[key], rowCounts[key], byteCounts[key] = append(groups, g), g, 0, 0
			}
			g.sources, g.filteredSegments = append(g.sources, state), append(g.filteredSegments, state.filtered)
			rowCounts[key] += state.filtered.RowCount
			byteCounts[key] += state.filtered.Size()
		}
	}
	return slices.DeleteFunc(groups, func(g *mergedRowGroup) bool { return len(g.sources) < 2 })
}

// mergeSmallSegments merges small filtered segments. It takes the lock only to plan and to install each
// result.
func (l *liveRowIndex) mergeSmallSegments(ctx context.Context) error {
	sourcesByGroup := map[*mergedRowGroup][]segment.Segment{}
	err := l.withLock(ctx, func() (err error) {
		for _, g := range l.planMerges() {
			sourcesByGroup[g], err = g.describeSources()
			if err != nil {
				return err
			}
		}
		return nil
	})
	for g, segments := range sourcesByGroup {
		if err == nil {
			g.merged, err = l.table.Deriver.ConcatenateSegments(ctx, segments)
		}
		if err == nil {
			err = l.withLock(ctx, func() error {
				for _, state := range g.sources {
					state.mergedGroup = g
				}
				return nil
			})
		}
	}
	return err
}
