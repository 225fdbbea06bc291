package table

import (
	"context"
	"slices"
	"sync"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// A mismatchChecker finds the inferred columns that have too many flags among all their values. It reads only
// descriptions, so the result depends neither on the order of the records nor on which node has indexed them.
// [evolution.MismatchCounter] finds those that have too many among their latest values.
type mismatchChecker struct {
	mappings *evolution.Log
	files    *FileReader

	mu sync.Mutex
	// minValueCounts has, by field id, a number of values that the column has been seen to have.
	minValueCounts map[int]int64
}

// findColumn returns the id of a column of m that must become a string, or 0. The files of s, and tails, must conform to m.
func (mc *mismatchChecker) findColumn(ctx context.Context, s *State, m *decode.Mapping, tails ...[]segment.Segment) (int, error) {
	flags := slices.Clone(s.flags)
	for _, segments := range tails {
		for i := range segments {
			flags = segment.AddFlagCounts(flags, segments[i].Flags...)
		}
	}
	mc.mu.Lock()
	defer mc.mu.Unlock()
	for _, flag := range flags {
		id := int(flag.ColumnID)
		if !format.HasTooManyMismatches(flag.Count, mc.minValueCounts[id]) || !m.CanChangeToString(id) {
			continue
		}
		valueCount, err := mc.countValues(ctx, s, m.Index.GetColumn(id), slices.Concat(tails...), 200*flag.Count) // so that the flags must double before the next count
		if err != nil || format.HasTooManyMismatches(flag.Count, valueCount+flag.Count) {
			return id, err
		}
		if mc.minValueCounts == nil {
			mc.minValueCounts = map[int]int64{}
		}
		mc.minValueCounts[id] = valueCount + flag.Count
	}
	return 0, nil
}

// countValues counts the non-null values of c in tail and in the files of s. It stops once it has reached limit.
func (mc *mismatchChecker) countValues(ctx context.Context, s *State, c *schema.Column, tail []segment.Segment, limit int64) (count int64, err error) {
	addSegments := func(segments []segment.Segment) error {
		for i := range segments {
			_, plan, err := mc.mappings.GetFilePlan(ctx, &segments[i])
			if err != nil {
				return err
			}
			count += estimateValueCount(plan.Layout, &segments[i], c)
		}
		return nil
	}
	err = addSegments(tail)
	for _, info := range s.Files() {
		if err != nil || count >= limit {
			break
		}
		f, openErr := mc.files.OpenFile(ctx, info.Name)
		if openErr != nil {
			return 0, openErr
		}
		err = addSegments(f.Segments)
	}
	return count, err
}

// estimateValueCount is exact for a primitive. Only leaves have statistics, so a
// struct, list or map counts as its fullest leaf does, and at most once for each row.
func estimateValueCount(layout *segment.Layout, seg *segment.Segment, c *schema.Column) (count int64) {
	for _, child := range c.Children {
		count = max(count, min(estimateValueCount(layout, seg, child), seg.RowCount))
	}
	if leafIndex := layout.FindLeafIndex(c.ID); leafIndex >= 0 {
		count = seg.Chunks[leafIndex].Stats.ValueCount - seg.Chunks[leafIndex].Stats.NullCount
	}
	return count
}
