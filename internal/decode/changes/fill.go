package changes

import (
	"maps"
	"slices"
	"strings"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A fill is a column that a row's writer lacks, and that still has a value in the row.
type fill struct {
	parent, column *schema.Column
	// renamedID, if not 0, is the column that has the value. Otherwise the value is the column's default.
	renamedID int
}

// listFills returns the fills of a row whose writer has the primary columns for which isBound is
// true. hasTopLevel means that the top-level columns are those of the row's event type.
func (v *View) listFills(isBound func(id int) bool, hasTopLevel bool, renames Renames) (fills []fill) {
	targets := v.resolveRenames(renames)
	renamedIDs := slices.Sorted(maps.Keys(targets))
	visitMembers(v.root, func(parent, c *schema.Column) bool {
		if c.Event || isBound(c.ID) || (parent == v.root && !hasTopLevel) {
			return isBound(c.ID)
		}
		if i := slices.IndexFunc(renamedIDs, func(id int) bool { return targets[id] == c && isBound(id) }); i >= 0 {
			fills = append(fills, fill{parent, c, renamedIDs[i]})
		} else if c.Default != "" {
			fills = append(fills, fill{parent: parent, column: c})
		}
		return false
	})
	return fills
}

func (v *View) listTypeFills(w *decode.Writer, bound decode.BoundType, renames Renames) (fills []fill) {
	if w.Source.Language == schema.Inferred { // it has every column, and a record has one of the names
		targets := v.resolveRenames(renames)
		for _, id := range slices.Sorted(maps.Keys(targets)) {
			fills = append(fills, fill{v.root, targets[id], id})
		}
		return fills
	}
	isBound := v.listBoundPrimaries(bound)
	return v.listFills(func(id int) bool { return isBound[id] || id == bound.Root }, bound.Root == 0, renames)
}

// listUnknownWriterFills returns the fills of a row that does not record its writer, which mapping
// version 1 has decoded. All that is known is that its writer lacks the columns that from lacks.
func (v *View) listUnknownWriterFills(from *decode.Mapping, renames Renames) []fill {
	isBound := map[int]bool{}
	var markColumns func(columns []*schema.Column)
	markColumns = func(columns []*schema.Column) {
		for _, c := range columns {
			if primary := v.Mapping.Index.GetPrimary(c.ID); primary != nil {
				isBound[primary.ID] = true
			}
			markColumns(c.Children)
		}
	}
	markColumns(from.Columns.Values)
	return v.listFills(func(id int) bool { return isBound[id] }, len(from.Columns.Events) == 1, renames)
}

// HasFills reports whether a row of seg, which has layout and is of the mapping from, may have a fill.
func (v *View) HasFills(from *decode.Mapping, layout *segment.Layout, seg *segment.Segment, renames Renames) bool {
	var stats segment.Stats
	if leafIndex := layout.FindLeafIndex(schema.WriterID); leafIndex >= 0 {
		stats = seg.Chunks[leafIndex].Stats
	}
	if (!stats.Bounded || stats.NullCount > 0) && from.SchemaID != v.Mapping.SchemaID && len(v.listUnknownWriterFills(from, renames)) > 0 {
		return true
	}
	if !stats.Bounded {
		return false
	}
	first, last := stats.GetIntBounds()
	for number := first; number <= last; number++ {
		if w := v.getWriters()[int(number)]; w != nil {
			for _, bound := range w.Types {
				if !bound.IsProvisional && len(v.listTypeFills(w, bound, renames)) > 0 {
					return true
				}
			}
		}
	}
	return false
}

// isComputedDefault reports whether the default of c is what Debezium sends for one that the
// database computes for each row, such as now(), gen_random_uuid() or a sequence's next value.
func isComputedDefault(c *schema.Column) bool {
	switch c.Kind {
	case schema.Int, schema.Long, schema.Float, schema.Double, schema.Decimal:
		return strings.Trim(c.Default, `0."`) == ""
	case schema.Date:
		return c.Default == `"1970-01-01"`
	case schema.Timestamp, schema.TimestampTZ:
		time, isEpochDate := strings.CutPrefix(c.Default, `"1970-01-01T`)
		return isEpochDate && strings.Trim(time, `0:.+Z"`) == ""
	default:
		return c.Default == `""` || c.Default == `"00000000-0000-0000-0000-000000000000"`
	}
}
