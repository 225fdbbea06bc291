package indexer

import (
	"context"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// A SegmentSink receives a segment that has been built again, with its mapping and its bytes.
type SegmentSink func(*decode.Mapping, *segment.Segment, *segment.EncodedSegment) error

// Reindex decodes the records of old again, evolving the mapping where possible, and returns
// the resulting segments. It writes none of them to the store.
func (ix *Indexer) Reindex(ctx context.Context, old *segment.Segment) (segments []segment.Segment, err error) {
	err = ix.DecodeRange(ctx, old, func(m *decode.Mapping, seg *segment.Segment, encoded *segment.EncodedSegment) error {
		ix.pool.cache.Put(datafile.GetID(ix.tableID, seg), encoded)
		err := ix.archive.FinalizeSegment(ctx, m, seg, encoded)
		segments = append(segments, *seg)
		return err
	})
	return segments, err
}

// DecodeRange is [Indexer.Reindex], but passes each segment to sink, and neither caches nor archives it.
func (ix *Indexer) DecodeRange(ctx context.Context, old *segment.Segment, sink SegmentSink) error {
	return ix.rebuildRange(ctx, old, sink, func(a *recordAppender) error {
		return ix.topic.Read(ctx, kafka.Backfill, a.cursor, old.KafkaBytes, a.appendRecord)
	})
}

// ConvertRows is [Indexer.DecodeRange] for the saved rows of old, whose bytes are encoded. It does not read Kafka.
func (ix *Indexer) ConvertRows(ctx context.Context, old *segment.Segment, encoded *segment.EncodedSegment, sink SegmentSink) error {
	m, err := ix.mappings.GetMapping(ctx, old.Revision)
	if err != nil {
		return err
	}
	markConverted := func(m *decode.Mapping, seg *segment.Segment, encoded *segment.EncodedSegment) error {
		seg.IsConverted, seg.Epoch, seg.KafkaBytes = true, old.Epoch, old.KafkaBytes*seg.RowCount/old.RowCount
		return sink(m, seg, encoded)
	}
	return ix.rebuildRange(ctx, old, markConverted, func(a *recordAppender) error {
		reader := m.NewSavedRowReader(encoded)
		for a.savedRows = reader.ReadPage(); len(a.savedRows) > 0 && ctx.Err() == nil; a.savedRows = reader.ReadPage() {
			for ; len(a.savedRows) > 0; a.savedRows = a.savedRows[1:] {
				a.cursor.Next = a.savedRows[0].Offset
				if err := a.appendRecord(&a.savedRows[0].Record); err != nil {
					return err
				}
			}
		}
		a.cursor.Next = old.End
		return ctx.Err()
	})
}

// rebuildRange passes the segments that appendRecords makes of the range of old to sink.
func (ix *Indexer) rebuildRange(ctx context.Context, old *segment.Segment, sink SegmentSink, appendRecords func(*recordAppender) error) error {
	var open openSegment
	defer open.release()
	cursor, start := &kafka.Cursor{Partition: old.Partition, Next: old.Start, End: old.End, Epoch: -1}, old.Start
	seal := func() error {
		defer open.release()
		encoded := open.rows.BuildSegment()
		seg := open.describeSegment(start, cursor, encoded)
		start = seg.End
		return sink(open.rows.Mapping, seg, encoded)
	}
	err := appendRecords(&recordAppender{
		Indexer: ix, ctx: ctx, open: &open, cursor: cursor, generation: old.Generation, fetchedAt: time.Now(),
		usesPooledBuffers: true, sealSegment: seal, mismatches: new(evolution.MismatchCounter), isOld: true,
	})
	if err != nil || open.getRowCount() == 0 {
		return err
	}
	return seal()
}
