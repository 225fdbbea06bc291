package indexer

import (
	"context"
	"math"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
)

// A segment is sealed when it reaches either limit, or the lower row limit of its [Policy].
const (
	MaxSegmentRows  = 1 << 16
	MaxSegmentBytes = 16 << 20
)

// minBucketRows is the row count below which a segment continues into the next bucket, so
// that scattered timestamps cannot multiply segments.
const minBucketRows = 256

// An openSegment has the rows that are not sealed yet. The zero value is empty.
type openSegment struct {
	rows       *decode.Rows
	kafkaBytes int64 // the cursor's byte count before the segment's first batch
	openedAt   time.Time
	isDeleted  bool // Kafka has deleted its first records
	// usesPooledBuffers means that the buffers of rows came from an earlier segment, and are reused by a later one.
	// Under memory pressure only a segment that will soon fill them gets them: any other would use
	// their full size from its first row, and be sealed immediately.
	usesPooledBuffers bool

	maxRows    int64
	spec       metadata.Spec
	timeColumn *segment.Column // the source column of spec, or nil
	bucketEnd  int64           // in microseconds, of the latest bucket that has a row
}

func (o *openSegment) getRowCount() int64 {
	if o.rows == nil {
		return 0
	}
	return o.rows.GetRowCount()
}

func (o *openSegment) estimateMemory() int64 {
	if o.rows == nil {
		return 0
	}
	return o.rows.EstimateMemory()
}

func (o *openSegment) release() {
	if o.usesPooledBuffers {
		o.rows.Release()
	}
	*o = openSegment{}
}

// describeSegment returns the description of encoded, which has the rows from offset start to the cursor.
func (o *openSegment) describeSegment(start int64, c *kafka.Cursor, encoded *segment.EncodedSegment) *segment.Segment {
	seg := &segment.Segment{
		Partition: c.Partition, Start: start, End: c.Next, Generation: o.rows.Generation, Epoch: c.Epoch, Revision: o.rows.Mapping.Revision,
		KafkaBytes: c.Bytes - o.kafkaBytes, RowCount: encoded.RowCount, Chunks: encoded.Chunks,
	}
	o.rows.DescribeFlags(seg)
	return seg
}

// A recordAppender adds records to an open segment, and seals it when it is full or its mapping or bucket changes.
type recordAppender struct {
	*Indexer
	ctx               context.Context
	open              *openSegment
	cursor            *kafka.Cursor
	generation        int32
	fetchedAt         time.Time
	usesPooledBuffers bool // for the next segment
	// sealSegment ends the open segment at the cursor, and releases it.
	sealSegment func() error
	mismatches  *evolution.MismatchCounter
	// isOld means that the records have been indexed before.
	isOld bool
	// savedRows, if not empty, has the row of the current record and those after it. Kafka is then not read.
	savedRows []decode.SavedRow
}

func (a *recordAppender) appendRecord(r *kafka.Record) error {
	for o := a.open; ; {
		if o.rows == nil {
			a.beginSegment(a.mappings.GetLatestMapping())
		}
		rows := o.rows
		if rows.GetRowCount() < o.maxRows && rows.Size() < MaxSegmentBytes {
			belongsInSegment, err := a.stageRow(r)
			if belongsInSegment {
				rows.EndRow(r.Size)
				return nil
			}
			rows.AbortRow()
			if err != nil {
				return err
			}
		} else {
			a.usesPooledBuffers = true
		}
		if rows.GetRowCount() == 0 {
			o.release()
		} else if err := a.sealSegment(); err != nil {
			return err
		}
	}
}

func (a *recordAppender) beginSegment(m *decode.Mapping) {
	newRows := m.NewRows
	if a.usesPooledBuffers {
		newRows = m.AcquireRows
	}
	*a.open = openSegment{
		rows: newRows(), usesPooledBuffers: a.usesPooledBuffers, kafkaBytes: a.cursor.BytesBefore, openedAt: time.Now(),
		maxRows: a.policy.GetSegmentRowLimit(), spec: a.policy.GetSpec(m), bucketEnd: math.MinInt64,
	}
	a.open.rows.Generation = a.generation
	if a.open.spec != metadata.Unpartitioned {
		a.open.timeColumn = a.open.rows.GetColumn(a.open.spec.GetSourceID())
	}
}

// stageRow writes a record's row, and reports whether it belongs in this segment.
func (a *recordAppender) stageRow(r *kafka.Record) (bool, error) {
	o := a.open
	var requirements []decode.MappingRequirement
	if len(a.savedRows) > 0 {
		requirements = o.rows.StageSavedRow(a.cursor.Partition, &a.savedRows[0])
	} else {
		requirements = o.rows.StageRow(a.cursor.Partition, r)
	}
	if len(requirements) > 0 {
		unmapped := evolution.UnmappedRecord{Record: r, Requirements: requirements, FetchedAt: a.fetchedAt, IsOld: a.isOld}
		unmapped.SampleRecords = func(includeNewest bool) ([]kafka.Record, error) {
			if len(a.savedRows) > 0 {
				return sampleSavedRows(a.savedRows), nil
			}
			return a.sampleRecords(a.ctx, a.cursor.Partition, r.Offset, includeNewest)
		}
		if m, err := a.mappings.EvolveMapping(a.ctx, o.rows.Mapping, unmapped); err != nil || m != o.rows.Mapping {
			return false, err
		}
	}
	if o.timeColumn != nil {
		if micros, ok := o.timeColumn.GetRowInt(); ok && micros >= o.bucketEnd {
			if o.rows.GetRowCount() >= minBucketRows {
				return false, nil
			}
			o.bucketEnd = o.spec.GetBucketEnd(o.spec.GetBucket(micros))
		}
	}
	if columnID := a.mismatches.CountRow(o.rows); columnID != 0 {
		if m, err := a.mappings.ChangeToString(a.ctx, o.rows.Mapping, columnID); err != nil || m != o.rows.Mapping {
			return false, err
		}
	}
	return true, nil
}
