package table

import (
	"context"
	"fmt"
	"slices"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/table/datafile"
)

// A divergence is how a partition's segments differ from Kafka's current log.
type divergence struct {
	// resumeOffset is the offset to index from. Segments that end after it are removed, unless they are history.
	resumeOffset int64
	// hasLostRows means that Kafka has lost rows at or after resumeOffset.
	hasLostRows bool
	// lostParts has the unsaved segments that cannot be rebuilt from Kafka's records, newest first. One that ends
	// at or before resumeOffset is followed by history that Kafka still has, and is reindexed in place.
	lostParts []datafile.Part
}

// findDivergence compares parts, a partition's segments in offset order, with Kafka's records, from the
// newest back to one that Kafka still has. It compares content and does not rely on report.Offset, so a
// report that is late, repeated or imprecise cannot remove or duplicate a row.
func (r *Repairer) findDivergence(ctx context.Context, sealed *sealedState, report corruptionReport, parts []datafile.Part) (divergence, error) {
	result := divergence{resumeOffset: sealed.positions[report.Partition].Next}
	offsets, err := r.topic.ListOffsetsBatched(ctx)
	if err != nil || int(report.Partition) >= len(offsets.End) {
		return result, err
	}
	logStart, logEnd := offsets.Start[report.Partition], offsets.End[report.Partition]
	if sealed.Settings.History > 0 && logEnd < min(result.resumeOffset, report.Offset) && logEnd < offsets.HighWatermarks[report.Partition] {
		// The log may still have saved rows past logEnd, whose commit marker it lost. They would be indexed twice.
		return result, &BusyError{fmt.Sprintf("waiting for the transaction at offset %d of partition %d to end, after a truncation", logEnd, report.Partition)}
	}
	isResumeOffsetFinal := false
	for _, part := range slices.Backward(parts) {
		shared := sealed.ClipToLog(getOffsetRange(&part.Segment), nil)
		if shared.IsEmpty() {
			continue
		}
		if shared.End <= logStart {
			break
		}
		matchedTo, err := r.matchSegment(ctx, &part, report, shared.End, logStart, logEnd)
		if err != nil {
			return result, err
		}
		isHistory := part.IsStored() && sealed.Settings.History > 0
		if matchedTo < shared.End && !isHistory {
			matchedTo = part.Start
			result.lostParts = append(result.lostParts, part)
		}
		if matchedTo < shared.End && !isResumeOffsetFinal {
			result.resumeOffset, result.hasLostRows = min(result.resumeOffset, matchedTo), true
		}
		if matchedTo == part.Start {
			continue
		}
		if report.segment == nil || part.Compare(report.segment) < 0 {
			result.resumeOffset = min(result.resumeOffset, logEnd)
			return result, nil
		}
		isResumeOffsetFinal = isResumeOffsetFinal || isHistory
	}
	if isResumeOffsetFinal {
		return result, nil
	}
	// The table has none of the log's records.
	starts, err := r.offsets.getStartOffsets(ctx)
	if err == nil && int(report.Partition) < len(starts) {
		result.resumeOffset = min(result.resumeOffset, starts[report.Partition])
	}
	return result, err
}

// matchSegment returns the offset, from part.Start to end, before which Kafka has the segment's records.
func (r *Repairer) matchSegment(ctx context.Context, part *datafile.Part, report corruptionReport, end, logStart, logEnd int64) (int64, error) {
	if part.Start >= logEnd {
		return part.Start, nil
	}
	if part.IsStored() || part.Archived {
		return r.matchRows(ctx, part, end, logStart, logEnd)
	}
	// Only the checksum is known, so the segment matches entirely or not at all.
	isUnchanged := false
	var err error
	switch {
	case end > logEnd:
	case part.Start < logStart: // it cannot be built, so the report decides
		isUnchanged = !report.coversSegment(&part.Segment)
	default:
		isUnchanged, err = r.records.IsUnchanged(ctx, &part.Segment)
	}
	if isUnchanged {
		return end, nil
	}
	return part.Start, err
}

// matchRows compares a segment in the warehouse with Kafka's records, row by row.
func (r *Repairer) matchRows(ctx context.Context, part *datafile.Part, end, logStart, logEnd int64) (int64, error) {
	saved, err := r.archive.DigestPart(ctx, part)
	if err != nil {
		return 0, err
	}
	cursor, recordCount := &kafka.Cursor{Partition: part.Partition, Next: max(part.Start, logStart), End: min(end, logEnd), Epoch: -1}, 0
	records, err := r.records.DigestLog(ctx, cursor, &part.Segment, func(*kafka.Record) (bool, error) {
		recordCount++
		if recordCount > len(saved) { // so one of these is not among the saved rows
			return true, datafile.ErrStopReading
		}
		return true, nil
	})
	if err != nil {
		return 0, err
	}
	if len(records) == 0 && !r.offsets.IsCompacted() &&
		slices.ContainsFunc(saved, func(row datafile.RowDigest) bool { return logStart <= row.Offset && row.Offset < end }) {
		return part.Start, nil // its offsets are now transaction markers or aborted records
	}
	matchedTo := part.Start
	for _, record := range records {
		// Compaction and retention may have removed any of the saved rows from the log.
		index := slices.Index(saved, record)
		if index < 0 {
			return max(matchedTo, min(logStart, record.Offset)), nil
		}
		saved, matchedTo = saved[index+1:], record.Offset+1
	}
	return max(matchedTo, min(end, logEnd)), nil
}
