package latest

import (
	"iter"
	"sort"

	"github.com/bits-and-blooms/bitset"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/datafile"
)

// A segmentState is one of the table's segments, and the set of its live rows. A row is live from when it is
// indexed until a newer record with its key is indexed.
type segmentState struct {
	id   datafile.ID
	part datafile.Part
	// base is added to the segment's offsets to form sequence numbers. Every offset in this file is a sequence
	// number.
	base int64
	// offsetRuns maps rows to offsets. It is nil until loadOffsetRuns is called.
	offsetRuns   []offsetRun
	liveRows     *bitset.BitSet // by row index; nil until a row is live
	liveRowCount int

	// filtered, if not nil, is published instead of part, and has the rows in retainedRows.
	filtered     *segment.Segment
	retainedRows *bitset.BitSet
	mergedGroup  *mergedRowGroup // the last one that included the segment; it may be invalid
	// isExcluded means that the segment is not published.
	isExcluded bool
	// transformation is set if filtered is a transformed segment.
	transformation *transformation
	// hasFills caches [changes.View.HasFills].
	hasFills *bool
	// oldestLiveMicros, if set, is at most the timestamp of any live row.
	oldestLiveMicros *int64

	// savedFile is the file of a saved segment, and savedRow the position of its first row there.
	savedFile *savedFile
	savedRow  uint
}

// isSaved reports whether the segment has saved rows of the namespace latest, and is not one of the table's.
func (s *segmentState) isSaved() bool { return s.part.Derivation == segment.Saved }

// setSavedFile marks the rows dead that the saved state has deleted.
func (s *segmentState) setSavedFile(f *savedFile, firstRow uint) {
	if s.savedFile == f {
		return
	}
	s.savedFile, s.savedRow = f, firstRow
	for row, ok := f.deadRows.NextSet(firstRow); ok && row < firstRow+uint(s.part.RowCount); row, ok = f.deadRows.NextSet(row + 1) {
		s.markRowDead(int(row - firstRow))
	}
}

// markDeadBefore marks the rows below a sequence number dead.
func (s *segmentState) markDeadBefore(sequence int64) {
	if s.liveRowCount == 0 || s.getStart() >= sequence {
		return
	}
	for row, ok := s.liveRows.NextSet(0); ok && s.getSequence(int(row)) < sequence; row, ok = s.liveRows.NextSet(row + 1) {
		s.markRowDead(int(row))
	}
}

// markDeadSourceRows sets the positions of the dead rows of a saved segment in dead, which has those of its file.
func (s *segmentState) markDeadSourceRows(dead *bitset.BitSet) {
	if s.liveRowCount == 0 {
		dead.FlipRange(s.savedRow, s.savedRow+uint(s.part.RowCount))
		return
	}
	for row, ok := s.liveRows.NextClear(0); ok && row < uint(s.part.RowCount); row, ok = s.liveRows.NextClear(row + 1) {
		dead.Set(s.savedRow + row)
	}
}

func (s *segmentState) getStart() int64 { return s.base + s.id.Start }
func (s *segmentState) getEnd() int64   { return s.base + s.id.End }

// An offsetRun is a range of rows with consecutive offsets. It ends at the first row of the next run.
type offsetRun struct {
	firstOffset int64
	firstRow    int
}

// setOffsetRuns takes the offset of each row, unless the segment has its runs.
func (s *segmentState) setOffsetRuns(offsets iter.Seq[int64]) {
	if s.offsetRuns != nil {
		return
	}
	row, expectedOffset := 0, int64(-1)
	for offset := range offsets {
		if offset != expectedOffset {
			s.offsetRuns = append(s.offsetRuns, offsetRun{s.base + offset, row})
		}
		row, expectedOffset = row+1, offset+1
	}
}

// getSequence returns the sequence number of a row.
func (s *segmentState) getSequence(row int) int64 {
	r := s.offsetRuns[sort.Search(len(s.offsetRuns), func(i int) bool { return s.offsetRuns[i].firstRow > row })-1]
	return r.firstOffset + int64(row-r.firstRow)
}

// findRow returns the index of the row at offset, or -1.
func (s *segmentState) findRow(offset int64) int {
	i, end := 0, int(s.part.RowCount)
	if len(s.offsetRuns) > 1 {
		i = max(sort.Search(len(s.offsetRuns), func(i int) bool { return s.offsetRuns[i].firstOffset > offset })-1, 0)
	}
	if i+1 < len(s.offsetRuns) {
		end = s.offsetRuns[i+1].firstRow
	}
	if r := s.offsetRuns[i]; offset >= r.firstOffset && offset-r.firstOffset < int64(end-r.firstRow) {
		return r.firstRow + int(offset-r.firstOffset)
	}
	return -1
}

// visitLiveOffsets calls visit with the offset of each live row.
func (s *segmentState) visitLiveOffsets(visit func(offset int64)) {
	if s.liveRowCount == 0 {
		return
	}
	i := 0
	for row := range s.liveRows.EachSet() {
		for i+1 < len(s.offsetRuns) && s.offsetRuns[i+1].firstRow <= int(row) {
			i++
		}
		visit(s.offsetRuns[i].firstOffset + int64(int(row)-s.offsetRuns[i].firstRow))
	}
}

func (s *segmentState) isLive(row int) bool { return s.liveRowCount > 0 && s.liveRows.Test(uint(row)) }

func (s *segmentState) markRowLive(row int) {
	if s.liveRows == nil {
		s.liveRows = bitset.New(uint(s.part.RowCount))
	}
	s.liveRows.Set(uint(row))
	s.liveRowCount++
	s.oldestLiveMicros = nil
}

// markOffsetDead reports whether the row at offset was live.
func (s *segmentState) markOffsetDead(offset int64) bool {
	return s.liveRowCount > 0 && s.markRowDead(s.findRow(offset))
}

// markRowDead reports whether row, which may be -1, was live.
func (s *segmentState) markRowDead(row int) bool {
	if row < 0 || !s.isLive(row) {
		return false
	}
	s.liveRows.Clear(uint(row))
	s.liveRowCount--
	return true
}

// getPublishedSegment returns the filtered segment if there is one, and otherwise the source segment.
func (s *segmentState) getPublishedSegment() *segment.Segment {
	if s.filtered != nil {
		return s.filtered
	}
	return &s.part.Segment
}

// markDeadPositions sets in dead the file positions of the dead rows of the published segment, which starts at
// firstPosition.
func (s *segmentState) markDeadPositions(dead *bitset.BitSet, firstPosition uint) {
	rowCount := uint(s.getPublishedSegment().RowCount)
	switch {
	case s.liveRowCount == int(rowCount):
	case s.liveRowCount == 0:
		dead.FlipRange(firstPosition, firstPosition+rowCount)
	case s.filtered == nil:
		for row, ok := s.liveRows.NextClear(0); ok && row < rowCount; row, ok = s.liveRows.NextClear(row + 1) {
			dead.Set(firstPosition + row)
		}
	default:
		live := s.liveRows.Extract(s.retainedRows)
		for row := range rowCount {
			if !live.Test(row) {
				dead.Set(firstPosition + row)
			}
		}
	}
}

// findSegmentState returns the first of states that ends after offset, or nil. states must be sorted by end.
func findSegmentState(states []*segmentState, offset int64) *segmentState {
	lo, hi := 0, len(states)
	for lo < hi {
		if mid := (lo + hi) / 2; states[mid].getEnd() > offset {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	if lo == len(states) {
		return nil
	}
	return states[lo]
}
