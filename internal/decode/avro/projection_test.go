package avro_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/frazil-io/frazil/internal/decode/avro"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// newProjectedReader returns a builder limited to the leaves for which isSelected is true, and a reader for it.
func newProjectedReader(text string, isSelected func(*segment.Leaf) bool) (*segment.Builder, format.Reader) {
	typ, columns := mustSucceed(mustSucceed(avro.Parse(schema.Source{Text: text}, format.Version1)).BuildType(0)), schema.NewTable()
	binding := mustSucceed(columns.Bind(&typ.RecordType, schema.Writer{}))
	layout := columns.BuildLayout()
	var selectedLeaves []bool
	for i := range layout.Leaves {
		selectedLeaves = append(selectedLeaves, isSelected(&layout.Leaves[i]))
	}
	b := segment.NewBuilder(layout)
	b.SelectLeaves(selectedLeaves)
	return b, mustSucceed(typ.NewReader(b, binding, format.Columns{}))
}

func TestProjectedColumnsHaveTheSameBytesAsInAFullRead(t *testing.T) {
	const almostPageBytes = 1<<20 - 1 // so that one more cell moves the page boundary
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			root := (&typeGenerator{T: t}).drawRecordType(2, false)
			payloads := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) []byte {
				rapid.Bool().Draw(t, "unused") // rapid.Custom requires a draw, and a record of nulls makes none
				return root.drawValue(t)
			}), 2, 6).Draw(t, "records")
			buildSegment := func(isSelected func(*segment.Leaf) bool) *segment.EncodedSegment {
				b, read := newProjectedReader(root.schemaText, func(l *segment.Leaf) bool { return l.ID == schema.OffsetID || (l.ID > schema.TypeID && isSelected(l)) })
				for i, payload := range payloads {
					b.BeginRow()
					mustSucceed(0, read(payload))
					b.GetColumn(schema.OffsetID).AppendInt(int64(i))
					b.EndRow(almostPageBytes)
				}
				return b.BuildSegment()
			}
			full := buildSegment(func(*segment.Leaf) bool { return true })
			projected := buildSegment(func(*segment.Leaf) bool { return rapid.IntRange(0, 3).Draw(t, "selected") == 3 })
			if _, ok := projected.BindPartial(&segment.Segment{RowCount: full.RowCount, Chunks: full.Chunks}); !ok {
				t.Fatalf("%s: projected columns differ from the same columns in a full read", root.schemaText)
			}
		}
	})
}

func TestReaderStopsAfterTheLastProjectedColumnUnlessErrorColumnsAreProjected(t *testing.T) {
	for _, extraID := range []int{schema.OffsetID, schema.ErrorID, schema.ValueID} {
		b, read := newProjectedReader(buildRecordSchema(`"long"`, `"string"`), func(l *segment.Leaf) bool { return l.ID == extraID || l.Path[0] == "a" })
		b.BeginRow()
		if err := read(encodeValues(7)); (err == nil) != (extraID == schema.OffsetID) {
			t.Errorf("with column %d, a record truncated after its first field returns error %v", extraID, err)
		}
	}
}
