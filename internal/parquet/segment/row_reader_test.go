package segment_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// copyMembers appends the values that columns have in parent, a value of reader.
func (t *table) copyMembers(reader *segment.RowReader, columns []*schema.Column, parent segment.Value) {
	for _, c := range columns {
		v, isSet := parent.GetChild(reader.GetColumn(c.ID))
		switch out := t.GetColumn(c.ID); {
		case !isSet:
		case len(c.Children) == 0:
			out.AppendValue(v)
		case c.Kind == schema.Struct:
			out.Begin()
			t.copyMembers(reader, c.Children, v)
		default:
			out.Begin()
			entries, first, end := v.ListEntries()
			for i := first; i < end; i++ {
				must(0, out.BeginEntry())
				t.copyMembers(reader, c.Children, entries.GetValue(i))
			}
		}
	}
}

func TestRowReaderIsTheInverseOfTheBuilder(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		fields := drawFields(t, 3)
		original, copied := newTable(fields...), newTable(fields...)
		rows, weight := drawRows(t, original.columns)
		rows = rows[:min(len(rows), 300)]
		for _, r := range rows {
			original.addRow(r, weight)
		}
		reader := original.BuildSegment().NewRowReader(original.layout)
		for rowCount := reader.ReadPage(); rowCount > 0; rowCount = reader.ReadPage() {
			for i := range rowCount {
				copied.BeginRow()
				copied.copyMembers(reader, copied.columns, reader.GetRow(i))
				copied.endRow(1)
			}
		}
		checkRows(t, copied.layout, rows, copied.BuildSegment())
	})
}
