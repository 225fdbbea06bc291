package table

import (
	"slices"
	"sync/atomic"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
)

// A flagCounter counts a table's flagged values without reading records. It prefers the tail of this node's last live
// load, which has other nodes' open segments, and has been converted to the served mapping. It is safe for concurrent use.
type flagCounter struct {
	lastLoad atomic.Pointer[loadedTails]
}

type loadedTails struct {
	sequence  int64
	positions []store.Position
	tails     map[int32]tailFlags
}

// tailFlags are the flag counts of a partition's pending and open segments, up to the offset end.
type tailFlags struct {
	end   int64
	flags []segment.FlagCount
}

func sumTailFlags(pending, open []segment.Segment) map[int32]tailFlags {
	tails := map[int32]tailFlags{}
	for _, segments := range [][]segment.Segment{pending, open} {
		for i := range segments {
			seg := &segments[i]
			tails[seg.Partition] = tailFlags{seg.End, segment.AddFlagCounts(tails[seg.Partition].flags, seg.Flags...)}
		}
	}
	return tails
}

// recordLoad takes the contents of a load of [Live].
func (fc *flagCounter) recordLoad(c *Contents) {
	fc.lastLoad.Store(&loadedTails{c.Row.Sequence, c.Positions, sumTailFlags(c.Pending, c.Open)})
}

// countFlags returns the counts for the columns of the served mapping m. open has this node's open segments.
func (fc *flagCounter) countFlags(m *decode.Mapping, sealed *sealedState, open []segment.Segment) []segment.FlagCount {
	tails := sumTailFlags(sealed.pending, open)
	if load := fc.lastLoad.Load(); load != nil && load.sequence == sealed.Row.Sequence {
		for p, tail := range load.tails {
			if int(p) < len(sealed.positions) && load.positions[p] == sealed.positions[p] && tail.end >= tails[p].end {
				tails[p] = tail
			}
		}
	}
	flags := slices.Clone(sealed.flags)
	for _, tail := range tails {
		flags = segment.AddFlagCounts(flags, tail.flags...)
	}
	// A segment that is not converted yet may have flags in a column of another epoch.
	return slices.DeleteFunc(flags, func(f segment.FlagCount) bool { return f.ColumnID != 0 && !m.Index.IsVisible(int(f.ColumnID)) })
}
