package segment_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

// newNumberTable returns a table with numbers of kind at the top level, in a struct, in a list and in a map, between other columns.
func newNumberTable(kind schema.Kind) *table {
	return newTable(
		newField("top", kind), newField("text", schema.String), newField("struct", schema.Struct, newField("n", kind), newField("other", schema.Long)),
		newField("list", schema.List, newField("", kind)), newField("map", schema.Map, newField("", schema.String), newField("", kind)))
}

// generateNumberRows returns one row for newNumberTable, with longs and with doubles.
func (s *valueGenerator) generateNumberRows() (longs, doubles row) {
	var numbers [2][5]any
	for i := range numbers[0] {
		if s.nextIntBelow(100) >= s.nullPercent {
			n := min(max(int64(s.nextIntBelow(s.distinctCount)-s.distinctCount/2)*(1<<24+1), -1<<53), 1<<53)
			numbers[0][i], numbers[1][i] = n, float64(n)
		}
	}
	length := s.nextIntBelow(3)
	build := func(n [5]any) row {
		return row{"top": n[0], "text": "a", "struct": row{"n": n[1], "other": int64(length)}, "list": n[2 : 2+length], "map": segmenttest.Map{{"k", n[4]}}}
	}
	return build(numbers[0]), build(numbers[1])
}

// buildWidenedLayout returns the layout of doubles in which the first leafCount of them are widened, and the others are longs.
func buildWidenedLayout(leafCount int) *segment.Layout {
	layout, longLayout := newNumberTable(schema.Double).layout, newNumberTable(schema.Long).layout
	for i := range layout.Leaves {
		if layout.Leaves[i].IsFloat() && leafCount == 0 {
			layout.Leaves[i] = longLayout.Leaves[i]
		} else if layout.Leaves[i].IsFloat() {
			layout.Leaves[i].IsWidened = true
			leafCount--
		}
	}
	return layout
}

func TestWidenedFileIsTheFileOfDoubles(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		s := valueGenerator{
			PCG: rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0), nullPercent: rapid.SampledFrom([]int{20, 0, 100}).Draw(t, "nulls"),
			distinctCount: rapid.SampledFrom([]int{3, 1 << 31, 1, 300}).Draw(t, "distinct"),
		}
		longs, doubles, layout := newNumberTable(schema.Long), newNumberTable(schema.Double), buildWidenedLayout(4)
		weight := rapid.SampledFrom([]int{1, 1 << 15}).Draw(t, "weight")
		var rows []row
		for range rapid.SampledFrom([]int{9, 1, 70, 200}).Draw(t, "rows") {
			longRow, doubleRow := s.generateNumberRows()
			longs.addRow(longRow, weight)
			doubles.addRow(doubleRow, weight)
			rows = append(rows, doubleRow)
		}
		encoded := longs.BuildSegment()
		seg := segment.Segment{RowCount: encoded.RowCount, Chunks: encoded.Chunks}
		file := must(segment.NewFile(layout, []segment.Segment{seg}))
		readRange := func(from, to int64) []byte {
			var data bytes.Buffer
			must(0, file.WriteRange(&data, from, to, func(_ int, from, to int64) error {
				return seg.WriteFileRange(&data, layout, from, to, encoded.WriteRange)
			}))
			return data.Bytes()
		}
		expected := must(segmenttest.EncodeFile(doubles.layout, doubles.BuildSegment()))
		if !bytes.Equal(readRange(0, file.Size()), expected) {
			t.Fatal("the file, with its footer, differs from one that was built from doubles")
		}
		for range 20 {
			a, b := int64(s.nextIntBelow(int(seg.Size())+8)), int64(s.nextIntBelow(int(seg.Size())+8))
			if from, to := min(a, b), max(a, b); !bytes.Equal(readRange(from, to), expected[from:to]) {
				t.Fatalf("bytes %d to %d differ", from, to)
			}
		}
		expectedFile := must(segment.NewFile(doubles.layout, []segment.Segment{{RowCount: seg.RowCount, Chunks: doubles.BuildSegment().Chunks}}))
		for i := range layout.Leaves {
			actualStats, _ := file.GetLeafStats(i)
			expectedStats, _ := expectedFile.GetLeafStats(i)
			if diff := gocmp.Diff(expectedStats, actualStats); diff != "" {
				t.Fatalf("statistics of %v (-expected +actual):\n%s", layout.Leaves[i].Path, diff)
			}
		}

		earlierLayout := buildWidenedLayout(rapid.IntRange(0, 3).Draw(t, "earlierLeafCount"))
		earlier := encoded.Compress(earlierLayout)
		widened := must(segment.WidenStored(&segment.Segment{RowCount: seg.RowCount, Chunks: earlier.Chunks}, getBytes(earlier), earlierLayout, layout))
		if !bytes.Equal(getBytes(widened), getBytes(encoded.Compress(layout))) {
			t.Fatal("WidenStored and Compress give different bytes")
		}
		checkRows(t, layout, rows, widened)
		if restored := must(segment.Decompress(&segment.Segment{RowCount: seg.RowCount, Chunks: widened.Chunks}, layout, getBytes(widened))); !bytes.Equal(getBytes(restored), getBytes(encoded)) {
			t.Fatal("Decompress does not give the longs back")
		}
	})
}

func TestChunkCanWidenOnlyIfADoubleHoldsEveryValue(t *testing.T) {
	for value, expected := range map[any]bool{nil: true, int64(1 << 53): true, int64(-1 << 53): true, int64(1<<53 + 1): false, int64(-1<<53 - 1): false} {
		table := newTable(newField("n", schema.Long))
		table.addRow(row{"n": value}, 1)
		if actual := table.BuildSegment().Chunks[0].CanWiden(); actual != expected {
			t.Errorf("CanWiden for %v = %t", value, actual)
		}
	}
}
