package datafile

import (
	"bytes"
	"slices"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A Patch changes one row of a [Transformation] because of other records. Its row
// numbers count the selected rows only. The Avro field names are persisted.
type Patch struct {
	Row int32 `avro:"row"`
	// ColumnID is the view's top-level column in which the row has a placeholder.
	// If it is 0, the row is flagged because it may be older than a truncate event.
	ColumnID int32 `avro:"column"`
	// Previous is the index in [Transformation.Previous] of the selection whose PreviousRow has the value, or -1 if none has.
	Previous    int32 `avro:"previous"`
	PreviousRow int32 `avro:"previous_row"`
}

// A patcher applies the patches of one segment.
type patcher struct {
	view    *changes.View
	patches []Patch
	// values has, for each patch whose previous row has a value, the cells of each leaf of its column.
	values []map[int]segment.Page
	// columnIDs has the id of the top-level column of each leaf.
	columnIDs []int32
}

func newPatcher(view *changes.View, patches []Patch) *patcher {
	p := &patcher{view: view, patches: patches, values: make([]map[int]segment.Page, len(patches))}
	ids := map[string]int32{}
	for _, c := range view.Columns.Values {
		ids[c.Name] = int32(c.ID)
	}
	for _, leaf := range view.Layout.Leaves {
		p.columnIDs = append(p.columnIDs, ids[leaf.Path[0]])
	}
	return p
}

// visitCells calls visit for each row of one leaf of encoded.
func visitCells(encoded *segment.EncodedSegment, layout *segment.Layout, leafIndex int, visit func(row int, cells segment.Page), endPage func()) {
	pages, row := encoded.NewPageReader(layout, leafIndex), 0
	for page := pages.Next(); page != nil; page = pages.Next() {
		page.VisitRows(&layout.Leaves[leafIndex], func(_ int, cells segment.Page) {
			visit(row, cells)
			row++
		})
		endPage()
	}
}

// collectValues copies the values that patches take from previous, the selection at previousIndex.
func (p *patcher) collectValues(previousIndex int, previous *segment.EncodedSegment) {
	patchIndexes := map[int32]map[int][]int{} // by column id and previous row
	for i, patch := range p.patches {
		if int(patch.Previous) != previousIndex {
			continue
		}
		if patchIndexes[patch.ColumnID] == nil {
			patchIndexes[patch.ColumnID] = map[int][]int{}
		}
		patchIndexes[patch.ColumnID][int(patch.PreviousRow)] = append(patchIndexes[patch.ColumnID][int(patch.PreviousRow)], i)
	}
	for leafIndex, columnID := range p.columnIDs {
		if patchIndexes[columnID] == nil {
			continue
		}
		visitCells(previous, p.view.Layout, leafIndex, func(row int, cells segment.Page) {
			for _, i := range patchIndexes[columnID][row] {
				if cells.Defs[0] == 0 { // a placeholder never stands for a null, so that row's value was not known either
					continue
				}
				if p.values[i] == nil {
					p.values[i] = map[int]segment.Page{}
				}
				copied := segment.Page{Reps: slices.Clone(cells.Reps), Defs: slices.Clone(cells.Defs)}
				for _, value := range cells.Values {
					copied.Values = append(copied.Values, bytes.Clone(value))
				}
				p.values[i][leafIndex] = copied
			}
		}, func() {})
	}
}

// maxPatchedPageBytes is the size of patched values at which a page ends, as those may be far larger than their placeholders.
const maxPatchedPageBytes = 16 << 20

// patchRows returns encoded with the collected values. A column that has none is null, and the row's error names it.
func (p *patcher) patchRows(encoded *segment.EncodedSegment) *segment.EncodedSegment {
	layout := p.view.Layout
	w, isPageEnd := segment.NewPageWriter(layout), p.listPageEnds()
	for leafIndex := range layout.Leaves {
		var out segment.Page
		endPage := func() {
			w.AddPage(leafIndex, &out)
			out.Clear()
		}
		first := 0
		visitCells(encoded, layout, leafIndex, func(row int, cells segment.Page) {
			end := first
			for end < len(p.patches) && int(p.patches[end].Row) == row {
				end++
			}
			out.Append(p.patchCells(leafIndex, first, end, cells))
			first = end
			if isPageEnd[row] {
				endPage()
			}
		}, endPage)
	}
	return w.Finish(encoded.RowCount)
}

// listPageEnds returns the rows after which every leaf starts a new page, in addition to those of the unpatched segment.
func (p *patcher) listPageEnds() map[int]bool {
	isPageEnd, size := map[int]bool{}, 0
	for i, patch := range p.patches {
		for _, cells := range p.values[i] {
			for _, value := range cells.Values {
				size += len(value)
			}
		}
		if size >= maxPatchedPageBytes {
			isPageEnd[int(patch.Row)], size = true, 0
		}
	}
	return isPageEnd
}

// patchCells returns the cells that one leaf has in the row whose patches are those from first to end.
func (p *patcher) patchCells(leafIndex, first, end int, cells segment.Page) segment.Page {
	leaf := &p.view.Layout.Leaves[leafIndex]
	var missingNames []string
	isTied := false
	for i := first; i < end; i++ {
		switch columnID := p.patches[i].ColumnID; {
		case columnID == 0:
			isTied = true
		case columnID == p.columnIDs[leafIndex] && p.values[i] != nil:
			return p.values[i][leafIndex]
		case columnID == p.columnIDs[leafIndex]:
			return segment.Page{Reps: []uint8{0}, Defs: []uint8{0}}
		case leaf.ID == schema.ErrorID && p.values[i] == nil:
			if j := slices.Index(p.columnIDs, columnID); j >= 0 {
				missingNames = append(missingNames, p.view.Layout.Leaves[j].Path[0])
			}
		}
	}
	if leaf.ID != schema.ErrorID || (len(missingNames) == 0 && !isTied) {
		return cells
	}
	text := changes.AppendError(bytes.Join(cells.Values, nil), unavailableValueCause, missingNames)
	if isTied {
		text = changes.AppendError(text, "flagged, as the row may be older than this event, which has the same time: ", []string{"truncate"})
	}
	return segment.Page{Reps: []uint8{0}, Defs: []uint8{leaf.MaxDef}, Values: [][]byte{text}}
}
