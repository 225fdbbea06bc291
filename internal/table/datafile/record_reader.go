package datafile

import (
	"context"
	"errors"
	"slices"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// A RecordReader decodes offset ranges of one topic into segments. It uses no cache.
type RecordReader struct {
	topic    *kafka.Topic
	mappings *evolution.Log
}

// NewRecordReader returns a reader of topic that decodes with the revisions in mappings.
func NewRecordReader(topic *kafka.Topic, mappings *evolution.Log) *RecordReader {
	return &RecordReader{topic, mappings}
}

// readSegment fetches the offset range of seg and decodes requestedColumns, or all if that is nil, with seg.Revision.
// If all are decoded, it also returns their description.
func (r *RecordReader) readSegment(ctx context.Context, seg *segment.Segment, requestedColumns []bool) (*segment.EncodedSegment, *segment.Segment, error) {
	m, err := r.mappings.GetMapping(ctx, seg.Revision)
	if err != nil {
		return nil, nil, err
	}
	rows := m.AcquireRows()
	defer rows.Release()
	rows.Generation = seg.Generation
	if requestedColumns != nil {
		// Selecting the error column makes the decoder read each record to its end, which reproduces the original errors.
		if errorLeaf := m.Layout.FindLeafIndex(schema.ErrorID); seg.Chunks[errorLeaf].Stats.NullCount < seg.RowCount {
			requestedColumns = slices.Clone(requestedColumns)
			requestedColumns[errorLeaf] = true
		}
		rows.SelectLeaves(requestedColumns)
	}
	cursor := &kafka.Cursor{Partition: seg.Partition, Next: seg.Start, End: seg.End, Epoch: -1, WrittenEpoch: seg.Epoch}
	err = r.topic.Read(ctx, kafka.Rebuild, cursor, seg.KafkaBytes, func(record *kafka.Record) error {
		rows.Append(seg.Partition, record)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	encoded, described := rows.BuildSegment(), *seg
	described.RowCount, described.Chunks, described.KafkaBytes, described.IsConverted = encoded.RowCount, encoded.Chunks, cursor.Bytes, false
	rows.DescribeFlags(&described)
	return encoded, &described, nil
}

// ErrStopReading ends [RecordReader.DigestLog] early, without an error.
var ErrStopReading = errors.New("stop reading")

// DigestLog returns the digests of the records that Kafka has now in a cursor's range, as
// [SegmentArchive.DigestPart] would if they were rows of source. It omits those for which include returns false.
func (r *RecordReader) DigestLog(ctx context.Context, cursor *kafka.Cursor, source *segment.Segment, include func(*kafka.Record) (bool, error)) ([]RowDigest, error) {
	m, err := r.mappings.GetMapping(ctx, source.Revision)
	if err != nil {
		return nil, err
	}
	rows := m.AcquireRows()
	defer rows.Release()
	err = r.topic.Read(ctx, kafka.Rebuild, cursor, 0, func(record *kafka.Record) error {
		included, err := include(record)
		if included {
			rows.Append(cursor.Partition, record)
		}
		return err
	})
	if err != nil && !errors.Is(err, ErrStopReading) {
		return nil, err
	}
	return digestRows(rows.BuildSegment(), m.Layout, source.IsConverted), nil
}

// IsUnchanged reports whether Kafka's records still encode to the bytes that seg describes. It uses no cache.
func (r *RecordReader) IsUnchanged(ctx context.Context, seg *segment.Segment) (bool, error) {
	encoded, _, err := r.readSegment(ctx, seg, nil)
	return err == nil && encoded.Matches(seg), err
}
