package latest

import (
	"cmp"
	"context"
	"maps"
	"math/bits"
	"slices"
	"sort"

	"github.com/bits-and-blooms/bitset"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/datafile"
)

// setView makes view and renames determine the published rows, and discards the segments that were derived for others.
func (l *liveRowIndex) setView(view *changes.View, renames changes.Renames) {
	if view == l.view && maps.Equal(renames, l.renames) {
		return
	}
	signature := view.GetSignature(renames)
	if signature != l.viewSignature {
		for _, state := range l.statesByID {
			state.filtered, state.transformation, state.hasFills = nil, nil, nil
		}
	}
	l.view, l.renames, l.viewSignature = view, renames, signature
}

// requiresTransformation reports whether the rows of a segment differ from what its own bytes show.
func (l *liveRowIndex) requiresTransformation(ctx context.Context, state *segmentState) (bool, error) {
	p := l.partitions[state.id.Partition]
	switch {
	case l.rules.isVersion1:
		return false, nil
	case p.hasTiedRows(state):
		return true, nil
	case state.isSaved():
		return l.saved.ViewSignature != l.viewSignature, nil
	case l.rules.RowID != 0 || len(p.listLinks(state)) > 0:
		return true, nil
	}
	if state.hasFills == nil {
		m, err := l.table.Mappings.GetMapping(ctx, state.part.Revision)
		if err != nil {
			return false, err
		}
		state.hasFills = new(l.view.HasFills(m, m.Layout, &state.part.Segment, l.renames))
	}
	return *state.hasFills, nil
}

// listLinks returns the links of the rows of state.
func (p *partitionState) listLinks(state *segmentState) []link {
	findIndex := func(sequence int64) int {
		return sort.Search(len(p.links), func(i int) bool { return p.links[i].sequence >= sequence })
	}
	return p.links[findIndex(state.getStart()):findIndex(state.getEnd())]
}

func (p *partitionState) hasTiedRows(state *segmentState) bool {
	for sequence := range p.tiedSequences {
		if state.getStart() <= sequence && sequence < state.getEnd() {
			return true
		}
	}
	return false
}

// A transformation is a [datafile.Transformation] with the states of the segments that it takes values from.
type transformation struct {
	datafile.Transformation
	previousStates []*segmentState
	// removalCount is the number of removals at the time, if a later one may change a value. Otherwise it is -1.
	removalCount int
}

// isCurrent reports whether t, which may be nil, still has every value that the index can find, and can still be built.
func (t *transformation) isCurrent(l *liveRowIndex) bool {
	return t == nil || ((t.removalCount < 0 || t.removalCount == l.removalCount) &&
		!slices.ContainsFunc(t.previousStates, func(state *segmentState) bool { return l.statesByID[state.id] != state }))
}

// planTransformation describes the live rows of state. The result shares no mutable data with the index.
func (l *liveRowIndex) planTransformation(state *segmentState) *transformation {
	p, rows := l.partitions[state.id.Partition], state.liveRows.Clone()
	t := &transformation{removalCount: -1}
	t.RowSelection, t.Renames = datafile.RowSelection{Part: state.part, Rows: rows}, l.renames
	ranks := map[*bitset.BitSet]*rowRanker{}
	getSelectedRow := func(selection *bitset.BitSet, row int) int32 {
		if ranks[selection] == nil {
			ranks[selection] = newRowRanker(selection)
		}
		return ranks[selection].countBefore(row)
	}
	mapColumn, previousIndexes := l.view.MapColumns(l.renames), map[*segmentState]int{}
	links, getPrimaryID := p.listLinks(state), l.view.MapColumns(nil)
	for i := range links {
		row := state.findRow(links[i].sequence)
		if row < 0 || !rows.Test(uint(row)) {
			continue
		}
		var columnIDs []int
		for _, id := range links[i].columnIDs {
			columnIDs = append(columnIDs, mapColumn(id), getPrimaryID(id)) // a saved row is renamed again from its old column
		}
		slices.Sort(columnIDs)
		for _, id := range slices.Compact(columnIDs) {
			patch := datafile.Patch{Row: getSelectedRow(rows, row), ColumnID: int32(id), Previous: -1}
			position, isFinal := l.findValue(&links[i], mapColumn(id), mapColumn)
			if !isFinal {
				t.removalCount = l.removalCount
			}
			if source, sourceRow := l.findRow(position); source != nil {
				index, isListed := previousIndexes[source]
				if !isListed {
					index, previousIndexes[source] = len(t.Previous), len(t.Previous)
					t.Previous, t.previousStates = append(t.Previous, datafile.RowSelection{Part: source.part, Rows: bitset.New(uint(source.part.RowCount))}), append(t.previousStates, source)
				}
				t.Previous[index].Rows.Set(uint(sourceRow))
				patch.Previous, patch.PreviousRow = int32(index), int32(sourceRow)
			}
			t.Patches = append(t.Patches, patch)
		}
	}
	for i, patch := range t.Patches {
		if patch.Previous >= 0 {
			t.Patches[i].PreviousRow = getSelectedRow(t.Previous[patch.Previous].Rows, int(patch.PreviousRow))
		}
	}
	for sequence := range p.tiedSequences {
		if source, row := l.findRow(rowPosition{state.id.Partition, sequence}); source == state && rows.Test(uint(row)) {
			t.Patches = append(t.Patches, datafile.Patch{Row: getSelectedRow(rows, row), Previous: -1})
		}
	}
	slices.SortStableFunc(t.Patches, func(a, b datafile.Patch) int { return cmp.Compare(a.Row, b.Row) })
	return t
}

// findRow returns the segment that has the row at position, live or not, and the row's index. The segment is nil if there is none.
func (l *liveRowIndex) findRow(position rowPosition) (*segmentState, int) {
	if position == noPosition {
		return nil, 0
	}
	p := l.partitions[position.partition]
	state := findSegmentState(p.states, position.sequence)
	// Below savedEnd, only a saved row has the values of its placeholders.
	if state == nil || state.offsetRuns == nil || (position.sequence < p.savedEnd) != state.isSaved() || state.findRow(position.sequence) < 0 {
		return nil, 0
	}
	return state, state.findRow(position.sequence)
}

// A rowRanker counts the selected rows before a row in constant time.
type rowRanker struct {
	words []uint64
	// counts has the number of selected rows before each word.
	counts []int32
}

func newRowRanker(selection *bitset.BitSet) *rowRanker {
	r, count := &rowRanker{words: selection.Words()}, int32(0)
	for _, word := range r.words {
		r.counts, count = append(r.counts, count), count+int32(bits.OnesCount64(word))
	}
	return r
}

func (r *rowRanker) countBefore(row int) int32 {
	return r.counts[row/64] + int32(bits.OnesCount64(r.words[row/64]&(1<<(row%64)-1)))
}

// getFilterDerivation returns the derivation of a segment that is filtered and not transformed.
func (l *liveRowIndex) getFilterDerivation() segment.Derivation {
	if l.rules.RowID != 0 {
		return segment.Unwrapped
	}
	return segment.Filtered
}
