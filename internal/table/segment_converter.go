package table

import (
	"context"
	"errors"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/internal/table/indexer"
)

// A segmentConverter makes segments conform to a mapping.
type segmentConverter struct {
	mappings  *evolution.Log
	rebuilder *datafile.Rebuilder
	archive   *datafile.SegmentArchive
	indexer   *indexer.Indexer
	offsets   *OffsetTracker
	reindexer *Reindexer
	repairer  *Repairer
	trimmer   *Trimmer
}

// convertedSegments replace one segment that is not stored.
type convertedSegments struct {
	segments []segment.Segment
	// gaps are the offsets of that segment which Kafka had deleted.
	gaps []store.Gap
}

// conformSegments returns the rows of segments, which are not stored, in segments that conform to m. It returns segments
// itself if they do. It fails with [store.ErrConflict] if their values have started a later epoch.
func (sc *segmentConverter) conformSegments(ctx context.Context, cache *conversionCache, s *State, segments []segment.Segment, m *decode.Mapping) (convertedSegments, error) {
	if isConforming, err := areConforming(ctx, sc.mappings, segments, m); isConforming || err != nil {
		return convertedSegments{segments: segments}, err
	}
	results := make([]convertedSegments, len(segments))
	g, groupCtx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i := range segments {
		g.Go(func() (err error) {
			results[i], err = sc.conformSegment(groupCtx, cache, s, &segments[i], m)
			return err
		})
	}
	var all convertedSegments
	if err := g.Wait(); err != nil {
		isRepairAttempted, repairErr := sc.repairer.repairTruncation(ctx, err)
		if isRepairAttempted && repairErr == nil {
			err = store.ErrConflict
		} else if errors.Is(ctx.Err(), context.DeadlineExceeded) { // a fetch that it interrupts would report an outage
			err = &BusyError{convertingOperation}
		}
		return all, err
	}
	for _, result := range results {
		all.segments, all.gaps = append(all.segments, result.segments...), append(all.gaps, result.gaps...)
	}
	return all, nil
}

func (sc *segmentConverter) conformSegment(ctx context.Context, cache *conversionCache, s *State, seg *segment.Segment, m *decode.Mapping) (convertedSegments, error) {
	action, err := selectAction(ctx, sc.mappings, seg, m)
	if err != nil || action == decode.Keep {
		return convertedSegments{segments: []segment.Segment{*seg}}, err
	}
	if action == decode.Widen {
		from, err := sc.mappings.GetMapping(ctx, seg.Revision)
		if err != nil {
			return convertedSegments{}, err
		}
		return convertedSegments{segments: []segment.Segment{widenSegment(*seg, m.GetPlan(from), m)}}, nil
	}
	if result, ok := cache.getResult(seg, m.Epoch); ok {
		return result, nil
	}
	result, err := sc.rewriteSegment(ctx, s, seg, m)
	if err != nil {
		return result, err
	}
	isConforming, err := areConforming(ctx, sc.mappings, result.segments, m)
	if err == nil && !isConforming {
		err = store.ErrConflict
	}
	if err == nil {
		cache.putResult(seg, m.Epoch, result)
	}
	return result, err
}

// rewriteSegment takes the rows of seg from its archive if it has one, or else from Kafka.
func (sc *segmentConverter) rewriteSegment(ctx context.Context, s *State, seg *segment.Segment, m *decode.Mapping) (result convertedSegments, err error) {
	if m.Epoch < sc.mappings.GetLatestMapping().Epoch {
		result.segments, err = sc.encodeForEarlierEpoch(ctx, s, *seg, m)
		return result, err
	}
	archiveSegment := func(m *decode.Mapping, converted *segment.Segment, encoded *segment.EncodedSegment) error {
		sc.archive.AddFilters(m, converted, encoded)
		err := sc.archive.ArchiveSegment(ctx, converted, encoded)
		result.segments = append(result.segments, *converted)
		return err
	}
	if seg.Archived {
		err := sc.convertSavedPart(ctx, s, &datafile.Part{Segment: *seg}, m, archiveSegment)
		return result, err
	}
	rest := *seg
	for result.segments, err = sc.indexer.Reindex(ctx, &rest); kafka.IsOffsetDeleted(err); result.segments, err = sc.indexer.Reindex(ctx, &rest) {
		result.segments = nil
		if encoded, _ := sc.rebuilder.FindInMemory(ctx, seg); encoded != nil && s.Settings.History > 0 { // without it, the rows are a gap
			err := sc.indexer.ConvertRows(ctx, seg, encoded, archiveSegment)
			return convertedSegments{segments: result.segments}, err
		}
		deleted, _ := errors.AsType[*kafka.OffsetDeletedError](err)
		rest.Start = min(deleted.Start, seg.End)
		if s.Settings.History > 0 {
			result.gaps = []store.Gap{{Partition: seg.Partition, Generation: seg.Generation, Start: seg.Start, End: rest.Start}}
		}
		if rest.Start == seg.End {
			return result, nil
		}
	}
	if err == nil {
		err = sc.repairer.ValidatePosition(ctx, seg.Partition)
	}
	if err == nil && rest.Start == seg.Start && countRows(result.segments) != seg.RowCount && !sc.offsets.IsCompacted() {
		sc.repairer.repairChangedSegment(seg)
		err = &datafile.ChangedError{Segment: seg}
	}
	return result, err
}

// encodeForEarlierEpoch decodes the records of seg with m, which is not of the newest epoch. Saved rows
// cannot be converted to such a mapping, so it fails if Kafka has deleted records whose rows must remain.
func (sc *segmentConverter) encodeForEarlierEpoch(ctx context.Context, s *State, seg segment.Segment, m *decode.Mapping) ([]segment.Segment, error) {
	encoded, err := sc.reindexer.encodeWithMapping(ctx, seg, m)
	if deleted, isDeleted := errors.AsType[*kafka.OffsetDeletedError](err); isDeleted {
		if seg.Archived || s.Settings.History > 0 {
			return nil, &BusyError{convertingOperation}
		}
		if err := sc.trimmer.ReencodeFrom(ctx, &seg, deleted.Start); err != nil || seg.RowCount == 0 {
			return nil, err
		}
		return sc.encodeForEarlierEpoch(ctx, s, seg, m)
	}
	if err == nil && seg.Archived && !encoded.Archived { // Kafka may delete its records before assembly saves them
		var data *segment.EncodedSegment
		data, err = sc.rebuilder.GetSegment(ctx, &encoded)
		if err == nil {
			err = sc.archive.ArchiveSegment(ctx, &encoded, data)
		}
	}
	if err != nil {
		return nil, err
	}
	return []segment.Segment{encoded}, sc.repairer.ValidatePosition(ctx, seg.Partition)
}

func countRows(segments []segment.Segment) (rowCount int64) {
	for i := range segments {
		rowCount += segments[i].RowCount
	}
	return rowCount
}

// convertSavedPart passes the rows of a stored or archived segment to sink, decoded with the newest mapping. They
// are converted from its own bytes, unless its records may give more and Kafka still has exactly those.
func (sc *segmentConverter) convertSavedPart(ctx context.Context, s *State, p *datafile.Part, m *decode.Mapping, sink indexer.SegmentSink) error {
	from, err := sc.mappings.GetMapping(ctx, p.Revision)
	if err != nil {
		return err
	}
	if m.GetPlan(from).PrefersRecords && s.ClipToLog(getOffsetRange(&p.Segment), nil) == getOffsetRange(&p.Segment) {
		switch decoded, err := sc.decodeIfUnchanged(ctx, p); {
		case decoded != nil:
			for _, d := range decoded {
				if err := sink(d.mapping, d.segment, d.encoded); err != nil {
					return err
				}
			}
			return nil
		case err != nil && !kafka.IsOffsetDeleted(err) && !kafka.IsTruncated(err) && !errors.Is(err, kafka.ErrTopicDeleted):
			return err // a conversion is final, so an outage must not select the source with fewer values
		}
	}
	encoded, err := sc.rebuilder.ReadSavedPart(ctx, p)
	if err != nil {
		return err
	}
	return sc.indexer.ConvertRows(ctx, &p.Segment, encoded, sink)
}

// A decodedSegment has the arguments of an [indexer.SegmentSink].
type decodedSegment struct {
	mapping *decode.Mapping
	segment *segment.Segment
	encoded *segment.EncodedSegment
}

// decodeIfUnchanged decodes the records of p from Kafka. It returns nil unless those records were exactly the rows of p.
func (sc *segmentConverter) decodeIfUnchanged(ctx context.Context, p *datafile.Part) (decoded []decodedSegment, err error) {
	var rowCount int64
	err = sc.indexer.DecodeRange(ctx, &p.Segment, func(m *decode.Mapping, seg *segment.Segment, encoded *segment.EncodedSegment) error {
		decoded, rowCount = append(decoded, decodedSegment{m, seg, encoded}), rowCount+seg.RowCount
		return nil
	})
	if err != nil || rowCount != p.RowCount {
		return nil, err
	}
	// The comparison follows the read, so that it also detects a log that was replaced before or during that.
	matchedTo, err := sc.repairer.matchRows(ctx, p, p.End, p.Start, p.End)
	if err != nil || matchedTo < p.End {
		return nil, err
	}
	return decoded, nil
}
