package datafile

import (
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/schema/debezium"
)

// filterRows copies the selected rows, page by page. If the layouts differ, to has
// the fields of a change event's row struct as top-level columns. editPages, if not nil, may change the pages of each leaf.
func filterRows(unfiltered *segment.EncodedSegment, from, to *segment.Layout, selected *bitset.BitSet, editPages func(*segment.Layout, []*segment.Leaf, []segment.Page)) *segment.EncodedSegment {
	sources, readers := make([]*segment.Leaf, len(to.Leaves)), make([]*segment.PageReader, len(to.Leaves))
	byID := make(map[int]int, len(from.Leaves))
	for i := range from.Leaves {
		byID[from.Leaves[i].ID] = i
	}
	for i := range to.Leaves {
		source := byID[to.Leaves[i].ID]
		sources[i], readers[i] = &from.Leaves[source], unfiltered.NewPageReader(from, source)
	}
	w, pages := segment.NewPageWriter(to), make([]segment.Page, len(to.Leaves))
	for first, rows := 0, 0; first < int(unfiltered.RowCount); first += rows {
		for i, r := range readers {
			out := &pages[i]
			out.Clear()
			r.Next().VisitRows(sources[i], func(row int, part segment.Page) {
				rows = row + 1
				if selected.Test(uint(first + row)) {
					out.Append(part)
				}
			})
			if removedLevels := sources[i].MaxDef - to.Leaves[i].MaxDef; removedLevels > 0 {
				for j, def := range out.Defs {
					out.Defs[j] = max(def, removedLevels) - removedLevels
				}
			}
		}
		if editPages != nil {
			editPages(to, sources, pages)
		}
		for i := range pages {
			w.AddPage(i, &pages[i])
		}
	}
	return w.Finish(int64(selected.Count()))
}

// concatenateRows appends the rows of parts in order. Each column chunk of a part becomes one page.
func concatenateRows(layout *segment.Layout, parts []*segment.EncodedSegment) *segment.EncodedSegment {
	var out segment.Page
	w, rows := segment.NewPageWriter(layout), int64(0)
	for _, part := range parts {
		for leaf := range layout.Leaves {
			out.Clear()
			pages := part.NewPageReader(layout, leaf)
			for page := pages.Next(); page != nil; page = pages.Next() {
				out.Append(*page)
			}
			w.AddPage(leaf, &out)
		}
		rows += part.RowCount
	}
	return w.Finish(rows)
}

const unavailableValueCause = "Debezium did not send the unchanged TOAST value of "

// clearUnavailableValues sets a column to null where it has Debezium's placeholder for an
// unavailable value, and names the column in the row's error.
func clearUnavailableValues(layout *segment.Layout, sources []*segment.Leaf, pages []segment.Page) {
	unavailable := map[int][]string{} // row index to top-level column names
	for i := range layout.Leaves {
		if leaf := &layout.Leaves[i]; leaf.MaxDef < sources[i].MaxDef && (leaf.Width == 0 || leaf.Repeated) {
			pages[i].VisitRows(leaf, func(row int, part segment.Page) {
				if debezium.IsUnavailableValue(leaf, part.Values) && !slices.Contains(unavailable[row], leaf.Path[0]) {
					unavailable[row] = append(unavailable[row], leaf.Path[0])
				}
			})
		}
	}
	if len(unavailable) == 0 {
		return
	}
	for i := range layout.Leaves {
		var out segment.Page
		leaf := &layout.Leaves[i]
		pages[i].VisitRows(leaf, func(row int, part segment.Page) {
			switch names := unavailable[row]; {
			case slices.Contains(names, leaf.Path[0]):
				part = segment.Page{Reps: []uint8{0}, Defs: []uint8{0}}
			case leaf.ID == schema.ErrorID && len(names) > 0:
				text := "value: " + unavailableValueCause + strings.Join(names, ", ")
				for _, other := range part.Values {
					text += "; " + string(other)
				}
				part = segment.Page{Reps: []uint8{0}, Defs: []uint8{leaf.MaxDef}, Values: [][]byte{[]byte(text)}}
			}
			out.Append(part)
		})
		pages[i] = out
	}
}
