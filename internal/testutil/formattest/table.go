// Package formattest runs one format's reader over records, for tests.
package formattest

import (
	"errors"
	"maps"
	"strings"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

// A Table accumulates the rows decoded from records of one type.
type Table struct {
	Columns *schema.Table
	// Flags has the flags of the last record.
	Flags format.Flags

	layout            *segment.Layout
	builder           *segment.Builder
	readRecord        format.Reader
	partition, offset *segment.Column
	tombstone         *segment.Column
}

// NewTable returns an empty table with the columns of the record type at index in doc.
func NewTable(doc format.Document, index int) (*Table, error) {
	typ, err := doc.BuildType(index)
	if err != nil {
		return nil, err
	}
	t := &Table{Columns: schema.NewTable()}
	binding, err := t.Columns.Bind(&typ.RecordType, schema.Writer{})
	if err != nil {
		return nil, err
	}
	t.layout = t.Columns.BuildLayout()
	b := segment.NewBuilder(t.layout)
	t.builder, t.partition, t.offset, t.tombstone = b, b.GetColumn(schema.PartitionID), b.GetColumn(schema.OffsetID), b.GetColumn(schema.TombstoneID)
	t.readRecord, err = typ.NewReader(b, binding, format.Columns{Extra: b.GetColumn(schema.ExtraID), Flags: &t.Flags})
	return t, err
}

// Append decodes payload into a new row. It adds no row if the reader returns an error other than [format.ErrNeedsInference].
func (t *Table) Append(payload []byte) error {
	t.builder.BeginRow()
	t.Flags.List = nil
	err := t.readRecord(payload)
	if err != nil && !errors.Is(err, format.ErrNeedsInference) {
		t.builder.AbortRow()
		return err
	}
	t.partition.AppendInt(0)
	t.offset.AppendInt(t.builder.GetRowCount())
	t.tombstone.AppendBool(false)
	t.builder.EndRow(len(payload))
	return err
}

// Reset drops the rows.
func (t *Table) Reset() { t.builder.Reset() }

// ReadRows encodes the rows as Parquet and reads them back. It omits the _kafka_* columns,
// except _kafka_extra where that is not null.
func (t *Table) ReadRows() ([]segmenttest.Row, error) {
	if t.builder.GetRowCount() == 0 {
		return nil, nil
	}
	data, err := segmenttest.EncodeFile(t.layout, t.builder.BuildSegment())
	if err != nil {
		return nil, err
	}
	rows, err := segmenttest.ReadRows(data)
	for _, row := range rows {
		maps.DeleteFunc(row, func(name string, v any) bool {
			return strings.HasPrefix(name, "_kafka_") && (name != "_kafka_extra" || v == nil)
		})
	}
	return rows, err
}
