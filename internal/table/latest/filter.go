package latest

import (
	"context"

	"github.com/bits-and-blooms/bitset"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/datafile"
)

// A segment is filtered when more than 1/deadRowDivisor of its published rows are dead. Each pass removes at
// least that fraction, which limits how often a segment is filtered.
const deadRowDivisor = 8

// maxIgnoredDeadRows is the number of dead rows up to which a segment is not filtered, as filtering may read
// from Kafka.
const maxIgnoredDeadRows = 256

func exceedsDeadRowLimit(rowCount int64, liveRowCount int) bool {
	deadRowCount := rowCount - int64(liveRowCount)
	return deadRowCount > maxIgnoredDeadRows && deadRowCount*deadRowDivisor > rowCount
}

// getSegmentStates returns the states of those of segments that have one. The others have no row that can be live.
func (l *liveRowIndex) getSegmentStates(segments []segment.Segment) (states []*segmentState) {
	for i := range segments {
		if state := l.statesByID[l.table.GetSegmentID(&segments[i])]; state != nil {
			states = append(states, state)
		}
	}
	return states
}

// FilterRows excludes the committed segments that have no live rows, and filters those with many dead rows, so
// that the cost of a scan is proportional to the key count and not to the update count. It does not block
// loads.
func (tr *Tracker) FilterRows(ctx context.Context) error {
	if _, err := tr.IndexKeys(ctx); err != nil {
		return err
	}
	var l *liveRowIndex
	var due [][]*segmentState
	err := tr.withLock(ctx, func() (err error) {
		if tr.liveRows != nil && !tr.liveRows.rules.savesRows { // a save takes the place of both
			l = tr.liveRows
			due, err = l.planFiltering(ctx)
		}
		return err
	})
	for i := 0; i < len(due) && err == nil; i++ {
		err = l.filterSegments(ctx, due[i])
	}
	if err != nil || l == nil {
		return err
	}
	return l.mergeSmallSegments(ctx)
}

// planFiltering returns the table's segments to filter, grouped by file. A stored file can be published only whole or
// not at all. A save filters the saved segments.
func (l *liveRowIndex) planFiltering(ctx context.Context) (due [][]*segmentState, err error) {
	for _, f := range l.tableFiles {
		states, liveRowCount, rowCount := l.getSegmentStates(f.Segments), 0, int64(0)
		for _, state := range states {
			if state.getEnd() > l.partitions[state.id.Partition].nextSequence {
				return due, nil // the last updateIndex failed before this segment
			}
			liveRowCount, rowCount = liveRowCount+state.liveRowCount, rowCount+state.part.RowCount
		}
		isWhole, err := l.canPublishWhole(ctx, f, states)
		if err != nil {
			return nil, err
		}
		if isWhole && f.Segments[0].IsStored() && liveRowCount > 0 && !exceedsDeadRowLimit(rowCount, liveRowCount) {
			continue
		}
		var dueStates []*segmentState
		for _, state := range states {
			hasExcessDeadRows := state.liveRowCount == 0 || exceedsDeadRowLimit(state.getPublishedSegment().RowCount, state.liveRowCount)
			if state.mergedGroup.isValid(l) { // the sources of a merged row group are filtered together
				hasExcessDeadRows = !state.mergedGroup.isReusable(l) && int64(state.liveRowCount) < state.filtered.RowCount
			}
			isRequired, err := l.requiresFiltering(ctx, state)
			if err != nil {
				return nil, err
			}
			if !state.isExcluded && (hasExcessDeadRows || isRequired) {
				dueStates = append(dueStates, state)
			}
		}
		due = append(due, dueStates)
	}
	return due, nil
}

// canPublishWhole reports whether a load can name f itself. states are those of its segments that have any.
func (l *liveRowIndex) canPublishWhole(ctx context.Context, f *datafile.File, states []*segmentState) (bool, error) {
	if len(states) < len(f.Segments) || (l.rules.isVersion1 && l.rules.RowID != 0) {
		return false, nil
	}
	for _, state := range states {
		if isRequired, err := l.requiresTransformation(ctx, state); err != nil || isRequired || state.isExcluded || state.filtered != nil {
			return false, err
		}
	}
	return true, nil
}

// requiresFiltering reports whether a segment must be filtered, or filtered again, before it can be in a derived file.
func (l *liveRowIndex) requiresFiltering(ctx context.Context, state *segmentState) (bool, error) {
	if state.filtered != nil {
		return !state.transformation.isCurrent(l), nil
	}
	if l.rules.RowID != 0 || state.part.IsStored() {
		return true, nil
	}
	return l.requiresTransformation(ctx, state)
}

// A filterTask filters one segment. It has a copy of the segment's state, so filterRows requires no lock.
type filterTask struct {
	state        *segmentState
	part         datafile.Part
	retainedRows *bitset.BitSet
	// transformation is nil unless the rows are transformed for view, whose signature is viewSignature.
	transformation *transformation
	view           *changes.View
	viewSignature  uint64
	filtered       *segment.Segment
}

func (l *liveRowIndex) newFilterTask(ctx context.Context, state *segmentState) (*filterTask, error) {
	t := &filterTask{state: state, part: state.part, view: l.view, viewSignature: l.viewSignature}
	if state.liveRowCount == 0 {
		return t, nil
	}
	t.retainedRows = state.liveRows.Clone()
	isRequired, err := l.requiresTransformation(ctx, state)
	if isRequired || state.isSaved() {
		t.transformation = l.planTransformation(state)
	}
	return t, err
}

func (t *filterTask) filterRows(ctx context.Context, l *liveRowIndex) (err error) {
	if t.transformation != nil {
		t.filtered, err = l.table.Deriver.DescribeTransformed(ctx, t.view, &t.transformation.Transformation)
	} else if t.retainedRows != nil {
		t.filtered, err = l.table.Deriver.FilterRows(ctx, &t.part, t.retainedRows, l.getFilterDerivation())
	}
	return err
}

func (t *filterTask) installResult(l *liveRowIndex) {
	if t.viewSignature != l.viewSignature {
		return
	}
	state := t.state
	state.filtered, state.transformation, state.retainedRows, state.isExcluded = t.filtered, t.transformation, t.retainedRows, t.retainedRows == nil
	if state.isExcluded {
		state.liveRows = nil
	}
}

// filterSegments filters states and installs the results atomically, so that no load sees a partly filtered
// stored file.
func (l *liveRowIndex) filterSegments(ctx context.Context, states []*segmentState) error {
	var tasks []*filterTask
	err := l.withLock(ctx, func() error {
		for _, state := range states {
			task, err := l.newFilterTask(ctx, state)
			if err != nil {
				return err
			}
			tasks = append(tasks, task)
		}
		return nil
	})
	for i := 0; i < len(tasks) && err == nil; i++ {
		err = tasks[i].filterRows(ctx, l)
	}
	if err != nil {
		return err
	}
	return l.withLock(ctx, func() error {
		for _, t := range tasks {
			t.installResult(l)
		}
		return nil
	})
}
