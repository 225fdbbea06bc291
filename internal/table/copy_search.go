package table

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// A copySearch finds where another cluster's partition has copies of a table's saved rows. A mirror
// preserves each record's partition, order, timestamp, key and value, but not always its offset.
type copySearch struct {
	topic    *kafka.Topic
	mappings *evolution.Log
	records  *datafile.RecordReader
	archive  *datafile.SegmentArchive

	partition int32
	// start and end are those of the other log, and firstMillis is its first record's timestamp.
	start, end  int64
	firstMillis int64
	isEmpty     bool
	// parts are the table's segments of the old log, in offset order.
	parts []timedPart
}

type timedPart struct {
	datafile.Part
	// sharedEnd is the offset from which its rows were lost by an earlier truncation.
	sharedEnd                  int64
	oldestMillis, newestMillis int64
}

// A copyPlan is how a partition continues in the other log.
type copyPlan struct {
	// resumeOffset is the offset after the copy of the last saved row.
	resumeOffset int64
	// unsavedRanges are the ranges before resume with copies of unsaved rows.
	unsavedRanges []OffsetRange
	// lostParts are the unsaved segments of which the log may lack rows.
	lostParts []datafile.Part
}

func (s *copySearch) buildPlan(ctx context.Context, state *State, parts []datafile.Part) (plan copyPlan, err error) {
	if err := s.readTimestamps(ctx, state, parts); err != nil {
		return plan, err
	}
	plan.resumeOffset = s.start
	for i, p := range s.parts {
		if !p.IsStored() {
			if s.isEmpty || s.firstMillis > p.oldestMillis {
				plan.lostParts = append(plan.lostParts, p.Part)
			}
			continue
		}
		// Only the two ends of each run of saved segments are located.
		if i > 0 && !s.parts[i-1].IsStored() {
			offset, err := s.locateRow(ctx, i, false)
			if err != nil {
				return plan, err
			}
			if offset > plan.resumeOffset {
				plan.unsavedRanges = append(plan.unsavedRanges, OffsetRange{Partition: s.partition, Start: plan.resumeOffset, End: offset})
			}
		}
		if i == len(s.parts)-1 || !s.parts[i+1].IsStored() {
			offset, err := s.locateRow(ctx, i, true)
			if err != nil {
				return plan, err
			}
			plan.resumeOffset = max(plan.resumeOffset, offset+1)
		}
	}
	return plan, nil
}

func (s *copySearch) readTimestamps(ctx context.Context, state *State, parts []datafile.Part) error {
	for _, p := range parts {
		m, err := s.mappings.GetMapping(ctx, p.Revision)
		if err != nil {
			return err
		}
		timed := timedPart{p, state.Generations.GetSharedEnd(p.Partition, p.Generation), datafile.NoTimestamp, datafile.NoTimestamp}
		if times := p.Chunks[m.Layout.FindLeafIndex(schema.TimestampID)].Stats; times.Bounded {
			oldest, newest := times.GetIntBounds()
			timed.oldestMillis, timed.newestMillis = oldest/1000, newest/1000
		}
		if p.Start < timed.sharedEnd {
			s.parts = append(s.parts, timed)
		}
	}
	s.isEmpty = true
	cursor := &kafka.Cursor{Partition: s.partition, Next: s.start, End: s.end, Epoch: -1}
	_, err := s.records.DigestLog(ctx, cursor, new(segment.Segment), func(r *kafka.Record) (bool, error) {
		s.isEmpty, s.firstMillis = false, r.Timestamp
		return false, datafile.ErrStopReading
	})
	return err
}

// getSavedRows returns the digests of the rows of s.parts[index].
func (s *copySearch) getSavedRows(ctx context.Context, index int) ([]datafile.RowDigest, error) {
	p := &s.parts[index]
	rows, err := s.archive.DigestPart(ctx, &p.Part)
	return slices.DeleteFunc(rows, func(row datafile.RowDigest) bool { return row.Offset >= p.sharedEnd }), err
}

// locateRow returns the offset of the copy of the first or last row of s.parts[index], or -1 if the log starts after that row.
func (s *copySearch) locateRow(ctx context.Context, index int, isLast bool) (int64, error) {
	rows, err := s.getSavedRows(ctx, index)
	if err != nil || len(rows) == 0 || s.isEmpty {
		return -1, err
	}
	if !isLast {
		rows = rows[:1]
	}
	row := rows[len(rows)-1]
	// Identical records are distinguished by the number of equal rows that precede them.
	earlierCount := countHash(rows[:len(rows)-1], row.Hash)
	newestMillis := row.Millis
	for i, p := range s.parts {
		newestMillis = max(newestMillis, p.newestMillis)
		if i < index && p.IsStored() && p.oldestMillis <= row.Millis && row.Millis <= p.newestMillis {
			earlier, err := s.getSavedRows(ctx, i)
			if err != nil {
				return -1, err
			}
			earlierCount += countHash(earlier, row.Hash)
		}
	}
	copies, err := s.findCopies(ctx, row, &s.parts[index].Segment, newestMillis)
	switch {
	case err != nil:
		return -1, err
	case len(copies) > 0: // compaction, or a mirror that started late, may have left fewer
		return copies[min(earlierCount, len(copies)-1)].Offset, nil
	case row.Millis != datafile.NoTimestamp && s.firstMillis >= row.Millis:
		return -1, nil
	}
	return -1, &RefusedError{fmt.Sprintf("the new topic has older records than the saved row at offset %d but no copy of it, so rows could be repeated; "+
		"wait until the mirror has caught up, or add --from-start if the new topic has no copies of saved rows", row.Offset)}
}

// findCopies returns the log's records that equal a row of source. It stops at the first record that is newer than all of the table's.
func (s *copySearch) findCopies(ctx context.Context, row datafile.RowDigest, source *segment.Segment, newestMillis int64) ([]datafile.RowDigest, error) {
	if row.Millis == datafile.NoTimestamp {
		return nil, nil
	}
	offsets, err := s.topic.ListOffsetsForTime(ctx, time.UnixMilli(row.Millis))
	if err != nil {
		return nil, err
	}
	cursor := &kafka.Cursor{Partition: s.partition, Next: max(offsets[s.partition], s.start), End: s.end, Epoch: -1}
	records, err := s.records.DigestLog(ctx, cursor, source, func(r *kafka.Record) (bool, error) {
		if r.Timestamp > newestMillis {
			return false, datafile.ErrStopReading
		}
		return r.Timestamp == row.Millis, nil
	})
	return slices.DeleteFunc(records, func(record datafile.RowDigest) bool { return record.Hash != row.Hash }), err
}

func countHash(rows []datafile.RowDigest, hash uint64) (count int) {
	for _, row := range rows {
		if row.Hash == hash {
			count++
		}
	}
	return count
}
