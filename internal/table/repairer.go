package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/frazil-io/frazil/internal/job"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/internal/table/indexer"
)

// A Repairer rewinds the partitions whose indexed records Kafka no longer has.
type Repairer struct {
	tableID     string
	store       *store.Store
	topic       *kafka.Topic
	mappings    *evolution.Log
	log         *slog.Logger
	now         func() time.Time
	records     *datafile.RecordReader
	archive     *datafile.SegmentArchive
	reindexer   *Reindexer
	states      *StateReader
	files       *FileReader
	offsets     *OffsetTracker
	packer      *FilePacker
	committer   *Committer
	corruptions *corruptionQueue

	ctx     context.Context // ends when the table is closed
	repairs *job.Coalescer[struct{}]
}

// repairChangedSegment repairs the table before the read that detected the change in seg fails, so that the next query succeeds.
func (r *Repairer) repairChangedSegment(seg *segment.Segment) {
	r.corruptions.addReports(corruptionReport{TruncatedError: kafka.TruncatedError{Partition: seg.Partition, Offset: seg.Start, Epoch: -1}, segment: seg})
	if _, err := r.repairs.Do(r.ctx); err != nil && r.ctx.Err() == nil {
		r.log.Error("cannot index changed records again", "error", err)
	}
}

// repairTruncation runs a repair if cause means that the log has changed since its offsets were queried,
// or if cause is nil and reports are queued. It returns whether it did, and the error of the repair.
func (r *Repairer) repairTruncation(ctx context.Context, cause error) (bool, error) {
	truncated, isTruncated := errors.AsType[*kafka.TruncatedError](cause)
	if isTruncated {
		r.corruptions.addReports(corruptionReport{TruncatedError: *truncated})
	} else if !errors.Is(cause, indexer.ErrStaleOffsets) && (cause != nil || !r.corruptions.hasReports()) {
		return false, nil
	}
	_, err := r.repairs.Do(ctx)
	return true, err
}

func (r *Repairer) repairPartitions(ctx context.Context) (firstErr error) {
	for _, report := range r.corruptions.drainReports() {
		err := RetryOnConflict(ctx, func() error { return r.rewindPartition(ctx, report) })
		if err != nil && report.openEnd > 0 { // any other corruption is detected again
			r.corruptions.addReports(report)
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return firstErr
}

// rewindPartition removes the rows that Kafka has lost from a partition, and moves its position back for the indexer
// to continue. On a table with history, saved rows remain and the partition continues in a new generation.
func (r *Repairer) rewindPartition(ctx context.Context, report corruptionReport) error {
	sealed, err := r.states.readSealedState(ctx)
	if err != nil || int(report.Partition) >= len(sealed.positions) {
		return err
	}
	position := sealed.positions[report.Partition]
	files, err := r.files.openFiles(ctx, sealed.State, func(_ *Manifest, info *FileInfo) bool {
		return slices.ContainsFunc(info.Ranges, func(offsets OffsetRange) bool { return offsets.Partition == report.Partition })
	})
	if err != nil {
		return err
	}
	parts := sealed.getPartitionParts(files, report.Partition)
	if report.segment != nil && report.segment.Generation == position.Generation && report.segment.Start == position.Next {
		report.sealedPosition, report.openEnd = position, report.segment.End
	} else if report.segment != nil && !slices.ContainsFunc(parts, func(p datafile.Part) bool {
		return !p.IsStored() && datafile.GetID(r.tableID, &p.Segment) == datafile.GetID(r.tableID, report.segment)
	}) {
		return nil // reads of old paths still fail after a repair, and must not start another
	}
	diverged, err := r.findDivergence(ctx, sealed, report, parts)
	if err != nil {
		return err
	}
	var c Change
	if sealed.Settings.History > 0 {
		c.Gaps = report.getGaps(diverged.lostParts)
	}
	hasLostRows := diverged.hasLostRows || (report.openEnd > report.Offset && report.sealedPosition.Rewinds == position.Rewinds)
	mustRewind := hasLostRows
	if !hasLostRows {
		mustRewind, err = r.isTruncated(ctx, position)
		if err != nil {
			return err
		}
	}
	if !mustRewind && len(diverged.lostParts)+len(c.Gaps) == 0 {
		return nil
	}
	if mustRewind {
		position.Next = min(diverged.resumeOffset, sealed.getPendingStart(report.Partition))
		position.Epoch, err = r.getEpochBefore(ctx, position)
		if err != nil {
			return err
		}
		if hasLostRows && sealed.Settings.History > 0 {
			if err := r.prepareGenerations(ctx); err != nil {
				return err
			}
			r.startGeneration(&c, &position, store.Truncated)
		}
		c.rewinds = []store.Position{position}
	}
	err = r.packer.replaceParts(ctx, &c, files, func(p datafile.Part) ([]segment.Segment, bool, error) {
		switch {
		case p.Partition != report.Partition || (p.IsStored() && sealed.Settings.History > 0):
			return nil, false, nil
		case p.End > position.Next:
			return nil, true, nil
		case slices.ContainsFunc(diverged.lostParts, func(lost datafile.Part) bool { return lost.Compare(&p.Segment) == 0 }):
			segments, err := r.reindexer.Reindex(ctx, sealed.State, &p.Segment)
			return segments, true, err
		}
		return nil, false, nil
	})
	if err == nil {
		err = r.committer.Apply(ctx, sealed.State, c)
	}
	if err == nil {
		r.log.Warn("Kafka no longer has the records that were indexed; indexing again",
			"partition", report.Partition, "generation", position.Generation, "offset", position.Next)
	}
	return err
}

// ValidatePosition returns a [kafka.TruncatedError] if the log has lost the leader epoch of a partition's stored position.
//
// It must be called after a sealed range is encoded again, and before the result is committed. A repair compares
// segments from the newest back to the first that matches the log, so a segment that was encoded from the
// new log would hide the divergence before it. It sends no request to Kafka unless there has been an election.
func (r *Repairer) ValidatePosition(ctx context.Context, partition int32) error {
	positions, err := r.store.ListPositions(ctx, r.tableID)
	if err != nil {
		return err
	}
	if int(partition) >= len(positions) {
		return ErrOutdated
	}
	return r.validateEpoch(ctx, positions[partition])
}

// validateEpoch fetches an empty range at position, which validates its leader epoch.
func (r *Repairer) validateEpoch(ctx context.Context, position store.Position) error {
	cursor := &kafka.Cursor{Partition: position.Partition, Next: position.Next, End: position.Next, Epoch: position.Epoch}
	return r.topic.Fetch(ctx, kafka.Tail, []*kafka.Cursor{cursor})[0].Err
}

// isTruncated reports whether a position is past the log's end, or has a leader epoch that the log has lost.
func (r *Repairer) isTruncated(ctx context.Context, position store.Position) (bool, error) {
	err := cmp.Or(r.topic.CheckPosition(ctx, &kafka.Cursor{Partition: position.Partition, Next: position.Next}), r.validateEpoch(ctx, position))
	if isTruncated := kafka.IsTruncated(err); isTruncated || kafka.IsOffsetDeleted(err) {
		return isTruncated, nil
	}
	return false, err
}

// getEpochBefore returns the leader epoch that detects a later truncation below a position: that of
// the batch before it or, if Kafka has deleted that batch, the current one.
func (r *Repairer) getEpochBefore(ctx context.Context, position store.Position) (int32, error) {
	cursor := &kafka.Cursor{Partition: position.Partition, Next: max(position.Next-1, 0), End: position.Next, Epoch: -1}
	err := r.topic.Read(ctx, kafka.Tail, cursor, 1, func(*kafka.Record) error { return nil })
	if kafka.IsOffsetDeleted(err) {
		return r.topic.GetLeaderEpoch(position.Partition), nil
	}
	return cursor.Epoch, err
}

// prepareGenerations must succeed before a change that starts a generation is applied.
func (r *Repairer) prepareGenerations(ctx context.Context) error {
	if err := r.store.RequireWriteVersion(ctx, 2); err != nil {
		return fmt.Errorf("the topic's log is discontinuous, so the table needs a new generation: %w", err)
	}
	if _, err := applySettings(ctx, r.store, r.tableID, r.mappings); err != nil {
		return err
	}
	return r.mappings.AddGenerationColumn(ctx)
}

// startGeneration moves a position to the next generation, and records that in a change.
func (r *Repairer) startGeneration(c *Change, position *store.Position, cause store.Cause) {
	position.Generation++
	c.generations = append(c.generations, store.Generation{
		Partition: position.Partition, Number: position.Generation, Start: position.Next, Cause: cause, Time: r.now(),
	})
}
