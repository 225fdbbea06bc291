package indexer

import (
	"context"
	"errors"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
)

// Limits on the records that are sampled to evolve a mapping.
const (
	maxSampleOffsets    = 1000
	maxSampleBytes      = 4 << 20
	maxSamplePartitions = 8
)

var errSampleFull = errors.New("the sample has reached maxSampleBytes")

// sampleRecords returns records of partition that start at offset and, if includeNewest is true,
// some before those, and the newest records of up to maxSamplePartitions partitions.
func (ix *Indexer) sampleRecords(ctx context.Context, partition int32, offset int64, includeNewest bool) (records []kafka.Record, err error) {
	offsets, err := ix.topic.ListOffsets(ctx)
	if err != nil {
		return nil, err
	}
	cursors := []kafka.Cursor{{Partition: partition, Next: offset, End: min(offset+maxSampleOffsets, offsets.End[partition])}}
	addRange := func(partition int32, start, end int64) {
		if includeNewest && start < end && len(cursors) <= maxSamplePartitions+1 {
			cursors = append(cursors, kafka.Cursor{Partition: partition, Next: max(start, end-maxSampleOffsets/4), End: end})
		}
	}
	addRange(partition, offsets.Start[partition], offset)
	addRange(partition, max(cursors[0].End, offset), offsets.End[partition])
	for p := range offsets.End {
		if int32(p) != partition {
			addRange(int32(p), offsets.Start[p], offsets.End[p])
		}
	}
	for _, c := range cursors {
		size := 0
		c.Epoch = -1
		err := ix.topic.Read(ctx, kafka.Tail, &c, maxSampleBytes/16, func(r *kafka.Record) error {
			records, size = append(records, r.Clone()), size+r.Size
			if size > maxSampleBytes {
				return errSampleFull
			}
			return nil
		})
		if err != nil && !errors.Is(err, errSampleFull) && !kafka.IsOffsetDeleted(err) {
			return nil, err
		}
	}
	return records, nil
}

func sampleSavedRows(rows []decode.SavedRow) (records []kafka.Record) {
	for i := range min(len(rows), maxSampleOffsets) {
		records = append(records, rows[i].Record)
	}
	return records
}
