package segment_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"pgregory.net/rapid"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

// drawRows returns runs of rows that differ in their null percentage and distinct value count.
func drawRows(t *rapid.T, columns []*schema.Column) (rows []row, weight int) {
	s := valueGenerator{PCG: rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0), hasExtremeValues: rapid.Bool().Draw(t, "extremes")}
	for range rapid.IntRange(1, 3).Draw(t, "runs") {
		s.nullPercent = rapid.SampledFrom([]int{20, 0, 100, 90}).Draw(t, "nulls")
		s.distinctCount = rapid.SampledFrom([]int{3, 1 << 30, 1, 300}).Draw(t, "distinct")
		for range rapid.SampledFrom([]int{9, 1, 70, 8, 200, 30, 64, 2500}).Draw(t, "rows") {
			rows = append(rows, s.generateRow(columns))
		}
	}
	return rows, rapid.SampledFrom([]int{1, 1 << 14, 1 << 17}).Draw(t, "weight")
}

func TestRandomRowsReadBackWithExactStatistics(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		table := newTable(drawFields(t, 3)...)
		rows, weight := drawRows(t, table.columns)
		for _, r := range rows {
			table.addRow(r, weight)
		}
		encoded := table.BuildSegment()
		checkRows(t, table.layout, rows, encoded)
		checkRows(t, table.layout, rows, encoded.Compress(table.layout))

		leaves := map[int][]any{}
		for _, r := range rows {
			for _, c := range table.columns {
				collectLeafValues(leaves, c, getExpectedValue(r[c.Name]))
			}
		}
		for id, values := range leaves {
			i := table.layout.FindLeafIndex(id)
			leaf := &table.layout.Leaves[i]
			if diff := gocmp.Diff(computeExpectedStats(leaf, values), encoded.Chunks[i].Stats, cmpopts.EquateEmpty()); diff != "" {
				t.Fatalf("statistics of %v (-expected +actual):\n%s", leaf.Path, diff)
			}
		}
	})
}

// collectLeafValues lists each leaf's values. A null or empty parent is one null in every leaf below it.
func collectLeafValues(leaves map[int][]any, c *schema.Column, v any) {
	if len(c.Children) == 0 {
		leaves[c.ID] = append(leaves[c.ID], v)
	}
	for i, child := range c.Children {
		var values []any
		switch v := v.(type) {
		case row:
			values = []any{v[child.Name]}
		case []any:
			values = v
		case segmenttest.Map:
			for _, entry := range v {
				values = append(values, entry[i])
			}
		}
		if len(values) == 0 {
			values = []any{nil}
		}
		for _, v := range values {
			collectLeafValues(leaves, child, v)
		}
	}
}

func computeExpectedStats(leaf *segment.Leaf, values []any) segment.Stats {
	s := segment.Stats{ValueCount: int64(len(values))}
	values = slices.DeleteFunc(values, func(v any) bool { return v == nil })
	s.NullCount = s.ValueCount - int64(len(values))
	for _, v := range values {
		if f, ok := toFloat64(v); ok && math.IsNaN(f) {
			s.NaNCount++
		}
		s.Unbounded = s.Unbounded || s.NaNCount > 0 || len(encodePlain(leaf, v)) > 64
	}
	s.Bounded = len(values) > 0 && !s.Unbounded
	if s.Bounded {
		order := func(a, b any) int { return compareValues(leaf, a, b) }
		s.Min, s.Max = encodePlain(leaf, slices.MinFunc(values, order)), encodePlain(leaf, slices.MaxFunc(values, order))
	}
	return s
}

func toFloat64(v any) (float64, bool) {
	if f, ok := v.(float32); ok {
		return float64(f), true
	}
	f, ok := v.(float64)
	return f, ok
}

func compareValues(leaf *segment.Leaf, a, b any) int {
	if x, ok := toFloat64(a); ok {
		y, _ := toFloat64(b)
		return cmp.Or(cmp.Compare(x, y), cmp.Compare(math.Copysign(1, x), math.Copysign(1, y)))
	}
	switch a := a.(type) {
	case int32:
		return cmp.Compare(a, b.(int32))
	case int64:
		return cmp.Compare(a, b.(int64))
	case segmenttest.Decimal:
		return parseUnscaled(a).Cmp(parseUnscaled(b.(segmenttest.Decimal)))
	}
	return bytes.Compare(encodePlain(leaf, a), encodePlain(leaf, b))
}

func encodePlain(leaf *segment.Leaf, v any) []byte {
	switch v := v.(type) {
	case string:
		return []byte(v)
	case segmenttest.Decimal:
		b := encodeTwosComplement(v)[16-leaf.Width:]
		if leaf.Width <= 8 {
			slices.Reverse(b)
		}
		return b
	}
	return must(binary.Append(nil, binary.LittleEndian, v))
}

func TestEarlierBuildsAbortsAndResetsDoNotAffectTheBytes(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		fields := drawFields(t, 3)
		reused := newTable(fields...)
		rows, weight := drawRows(t, reused.columns)
		buildRowCounts := rapid.SliceOfN(rapid.IntRange(1, len(rows)), 0, 3).Draw(t, "buildRowCounts")
		buildRowCounts = append(buildRowCounts, len(rows)/2+1, len(rows))

		segmentsByRowCount := map[int]*segment.EncodedSegment{}
		for round := range 2 {
			for i, r := range rows {
				if i%3 == 0 {
					reused.BeginRow()
					reused.writeFields(reused.columns, rows[len(rows)-1-i])
					reused.AbortRow()
				}
				reused.addRow(r, weight)
				if slices.Contains(buildRowCounts, i+1) && (segmentsByRowCount[i+1] == nil || i+1 == len(rows)) {
					segmentsByRowCount[i+1] = []func() *segment.EncodedSegment{reused.BuildInterimSegment, reused.BuildSegment}[(i+round)%2]()
				} else if i%61 == 0 {
					reused.BuildSegment()
				}
			}
			reused.Reset()
		}
		reused.addRow(rows[len(rows)-1], 1<<20)

		for n, actual := range segmentsByRowCount {
			fresh := newTable(fields...)
			for _, r := range rows[:n] {
				fresh.addRow(r, weight)
			}
			expected := fresh.BuildSegment()
			if !bytes.Equal(getBytes(actual), getBytes(expected)) {
				t.Fatalf("the segment built at row %d differs from a fresh build", n)
			}
			if diff := gocmp.Diff(expected.Chunks, actual.Chunks); diff != "" {
				t.Fatalf("description at row %d (-fresh +reused):\n%s", n, diff)
			}
		}
	})
}

func TestSelectedLeavesMatchTheCompleteSegment(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		table := newTable(drawFields(t, 3)...)
		rows, weight := drawRows(t, table.columns)
		selectedLeaves := rapid.SliceOfN(rapid.Bool(), len(table.layout.Leaves), len(table.layout.Leaves)).Draw(t, "selectedLeaves")
		build := func() *segment.EncodedSegment {
			defer table.Reset()
			for _, r := range rows {
				table.addRow(r, weight)
			}
			return table.BuildSegment()
		}
		table.SelectLeaves(selectedLeaves)
		partial, complete := build(), build()
		seg, completeBytes := segment.Segment{RowCount: complete.RowCount, Chunks: slices.Clone(complete.Chunks)}, getBytes(complete)
		bound, ok := partial.BindPartial(&seg)
		if !ok {
			t.Fatal("the leaves do not match their description")
		}
		for i, offset := 0, int64(0); i < len(selectedLeaves); i++ {
			var actual bytes.Buffer
			end := offset + seg.Chunks[i].Size
			err := bound.WriteRange(&actual, offset, end)
			if bound.HasLeaves(seg.FindLeaves(offset, end)) != selectedLeaves[i] || (err == nil) != selectedLeaves[i] || (selectedLeaves[i] && !bytes.Equal(actual.Bytes(), completeBytes[offset:end])) {
				t.Fatalf("leaf %d (selected: %v) differs from the complete segment: %v", i, selectedLeaves[i], err)
			}
			offset = end
		}
		if i := slices.Index(selectedLeaves, true); i >= 0 {
			seg.Chunks[i].Checksum++
			if _, ok := partial.BindPartial(&seg); ok {
				t.Fatalf("leaf %d was accepted with a different checksum", i)
			}
		}
	})
}

func TestAnyByteRangeMatchesTheCompleteFile(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		table := newTable(drawFields(t, 2)...)
		s := valueGenerator{PCG: rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0), nullPercent: 20, distinctCount: 50}
		stored := rapid.Bool().Draw(t, "stored")
		for i := range table.layout.Leaves {
			table.layout.Leaves[i].IsNameReusable = false // parquet-go cannot omit a null count
		}
		var rows []row
		var encoded []*segment.EncodedSegment
		var segments []segment.Segment
		for range rapid.IntRange(1, 4).Draw(t, "segments") {
			for range 1 + s.nextIntBelow(20) {
				rows = append(rows, s.generateRow(table.columns))
				table.addRow(rows[len(rows)-1], 1<<17)
			}
			b := table.BuildSegment()
			table.Reset()
			if stored {
				b = b.Compress(table.layout)
			}
			encoded, segments = append(encoded, b), append(segments, segment.Segment{RowCount: b.RowCount, Chunks: b.Chunks})
		}
		checkRows(t, table.layout, rows, encoded...)

		whole := must(segmenttest.EncodeFile(table.layout, encoded...))
		file := must(segment.NewFile(table.layout, must(segment.Decode(must(segment.Encode(segments...))))))
		if file.Size() != int64(len(whole)) {
			t.Fatalf("the size is %d, but %d bytes were written", file.Size(), len(whole))
		}
		var footer format.FileMetaData
		written := file.GetFooter()[:len(file.GetFooter())-8]
		must(0, thrift.Unmarshal(new(thrift.CompactProtocol), written, &footer))
		if !bytes.Equal(written, must(thrift.Marshal(new(thrift.CompactProtocol), &footer))) {
			t.Fatal("parquet-go encodes the same footer differently")
		}
		boundaries := append(slices.Clone(file.GetSegmentOffsets()), 0, file.Size()-int64(len(file.GetFooter())), file.Size())
		drawOffset := func() int64 {
			return min(max(boundaries[s.nextIntBelow(len(boundaries))]+int64(s.nextIntBelow(3)-1)*int64(1+s.nextIntBelow(2)*s.nextIntBelow(500)), 0), file.Size())
		}
		for range 30 {
			a, b := drawOffset(), drawOffset()
			from, to := min(a, b), max(a, b)
			var actual bytes.Buffer
			must(0, file.WriteRange(&actual, from, to, func(i int, from, to int64) error {
				if i%2 == 1 {
					return segment.NewEncodedSegment(&segments[i], getBytes(encoded[i])).WriteRange(&actual, from, to)
				}
				return encoded[i].WriteRange(&actual, from, to)
			}))
			if !bytes.Equal(actual.Bytes(), whole[from:to]) {
				t.Fatalf("bytes %d to %d differ", from, to)
			}
		}
	})
}
