package latest

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
)

// expireRows marks the live rows dead whose timestamps are before cutoff, unless that is the zero time.
func (l *liveRowIndex) expireRows(ctx context.Context, cutoff time.Time) error {
	if cutoff.IsZero() {
		return nil
	}
	for _, p := range l.partitions {
		for _, state := range p.states {
			if err := l.expireSegment(ctx, state, cutoff.UnixMicro()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *liveRowIndex) expireSegment(ctx context.Context, state *segmentState, cutoffMicros int64) error {
	if state.liveRowCount == 0 || (state.oldestLiveMicros != nil && *state.oldestLiveMicros >= cutoffMicros) {
		return nil
	}
	m, err := l.table.Mappings.GetMapping(ctx, state.part.Revision)
	if err != nil {
		return err
	}
	oldest := int64(math.MaxInt64)
	if stats := state.part.Chunks[datafile.GetLayout(m, state.part.Derivation).FindLeafIndex(schema.TimestampID)].Stats; stats.Bounded {
		oldest, _ = stats.GetIntBounds()
	}
	if oldest < cutoffMicros {
		timestamps, err := l.readColumn(ctx, &state.part, nil, schema.TimestampID)
		if err != nil {
			return err
		}
		row := 0
		oldest = math.MaxInt64
		for micros := range timestamps {
			if micros != nullValue && micros < cutoffMicros {
				state.markRowDead(row)
			} else if micros != nullValue && state.liveRows.Test(uint(row)) {
				oldest = min(oldest, micros)
			}
			row++
		}
	}
	state.oldestLiveMicros = &oldest
	return nil
}

// removeCompactedRows marks the saved rows dead whose records Kafka's log cleaner has erased. That
// happens to a live row if the tombstone of its key was erased too, before it was read.
func (l *liveRowIndex) removeCompactedRows(ctx context.Context, c *table.Contents) error {
	logStarts := make([]int64, len(l.partitions))
	if policy := l.table.Offsets.GetPolicy(); policy == nil || policy.HasRetention() { // rows outlast the records that retention deletes
		offsets, err := l.table.Offsets.FetchOffsets(ctx)
		if err != nil {
			return err
		}
		copy(logStarts, offsets.Start)
	}
	parts := make([][]datafile.Part, len(l.partitions))
	for _, info := range c.Files() {
		f, err := l.table.Files.OpenFile(ctx, info.Name)
		if err != nil {
			return err
		}
		for _, part := range f.ListParts() {
			parts[part.Partition] = append(parts[part.Partition], part)
		}
	}
	for _, seg := range slices.Concat(c.Pending, c.Open) {
		parts[seg.Partition] = append(parts[seg.Partition], datafile.Part{Segment: seg})
	}
	for number, p := range l.partitions {
		base := p.generationBases[p.generation]
		var recordStates []*segmentState
		slices.SortFunc(parts[number], datafile.CompareParts)
		for _, part := range parts[number] {
			state := &segmentState{id: l.table.GetSegmentID(&part.Segment), part: part, base: base}
			if err := l.loadOffsetRuns(ctx, state, nil); err != nil {
				return err
			}
			recordStates = append(recordStates, state)
		}
		for _, state := range p.states {
			state.visitLiveOffsets(func(sequence int64) {
				records := findSegmentState(recordStates, sequence)
				if state.isSaved() && sequence >= base+logStarts[number] && (records == nil || records.findRow(sequence) < 0) {
					state.markOffsetDead(sequence)
				}
			})
		}
	}
	return nil
}
