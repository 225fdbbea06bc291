package datafile

import (
	"context"
	"encoding/binary"
	"errors"
	"github.com/frazil-io/frazil/internal/storage/warehouse"

	"github.com/bits-and-blooms/bitset"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// Limits on a page of a saved segment.
const (
	maxSavedPageRows  = 4096
	maxSavedPageBytes = 1 << 20
)

// SavedRows are transformed rows, with the values of the columns that only a [segment.Saved] segment has.
type SavedRows struct {
	Encoded *segment.EncodedSegment
	// KeyHashes and Orders have a PLAIN value for each row. An order may be nil.
	KeyHashes, Orders [][]byte
}

// BuildSavedPart returns a stored part, which is in no file yet, that has all of pieces. Those have the layout of view,
// and ascending offsets in the range of offsets, to which sequenceBase is added to form their sequence numbers.
func BuildSavedPart(view *changes.View, pieces []SavedRows, offsets segment.Segment, sequenceBase int64) Part {
	var rowCount, size int64
	for _, piece := range pieces {
		rowCount, size = rowCount+piece.Encoded.RowCount, size+piece.Encoded.Size()
	}
	w, pageRowLimit := segment.NewPageWriter(view.SavedLayout), int(min(max(maxSavedPageBytes*rowCount/size, 1), maxSavedPageRows))
	for leafIndex, leaf := range view.SavedLayout.Leaves {
		var out segment.Page
		pageRowCount := 0
		appendRow := func(_ int, cells segment.Page) {
			out.Append(cells)
			pageRowCount++
			if pageRowCount == pageRowLimit {
				w.AddPage(leafIndex, &out)
				out.Clear()
				pageRowCount = 0
			}
		}
		for _, piece := range pieces {
			switch leaf.ID {
			case changes.KeyHashID:
				visitValues(piece.KeyHashes, appendRow)
			case changes.OrderID:
				visitValues(piece.Orders, appendRow)
			default:
				visitCells(piece.Encoded, view.Layout, leafIndex, appendRow, func() {})
			}
		}
		w.AddPage(leafIndex, &out)
	}
	compressed := w.Finish(rowCount).Compress(view.SavedLayout)
	return Part{Compressed: compressed, Segment: segment.Segment{
		Partition: offsets.Partition, Start: offsets.Start, End: offsets.End, Generation: offsets.Generation, Revision: view.Mapping.Revision,
		RowCount: rowCount, Chunks: compressed.Chunks, Derivation: segment.Saved, Origin: binary.AppendVarint(nil, sequenceBase),
	}}
}

// visitValues calls visit with the cells of each row of an optional top-level leaf.
func visitValues(values [][]byte, visit func(row int, cells segment.Page)) {
	levels := []uint8{0, 1}
	for row, value := range values {
		if value == nil {
			visit(row, segment.Page{Reps: levels[:1], Defs: levels[:1]})
		} else {
			visit(row, segment.Page{Reps: levels[:1], Defs: levels[1:], Values: values[row : row+1]})
		}
	}
}

// GetSequenceBase returns the number that is added to the offsets of a saved segment to form sequence numbers.
func GetSequenceBase(saved *segment.Segment) int64 {
	base, _ := binary.Varint(saved.Origin) // BuildSavedPart wrote it
	return base
}

// ReadKeyColumns returns a saved segment of which only the offsets, timestamps, key hashes and orders can be read.
func (d *SegmentDeriver) ReadKeyColumns(ctx context.Context, p *Part) (*segment.EncodedSegment, *segment.Layout, error) {
	m, err := d.mappings.GetMapping(ctx, p.Revision)
	if err != nil {
		return nil, nil, err
	}
	partial, layout, archive := new(segment.EncodedSegment), changes.GetView(m).SavedLayout, d.rebuilder.archive
	for _, firstID := range []int{schema.OffsetID, changes.KeyHashID} { // each is followed by the other leaf of its pair
		leaves := segment.LeafRange{First: layout.FindLeafIndex(firstID)}
		leaves.End = leaves.First + 2
		from, to := p.GetByteRange(leaves)
		data := make(sliceWriter, 0, to-from)
		if err := archive.directory.ReadRange(ctx, &data, GetObjectKey(p.File), p.Offset+from, p.Offset+to); err != nil {
			return nil, nil, err
		}
		if err := segment.DecompressLeaves(partial, &p.Segment, layout, leaves, data); err != nil {
			return nil, nil, &warehouse.Error{Location: archive.directory.Location, Err: err}
		}
	}
	return partial, layout, nil
}

// ListDeletedRows returns the positions in a delete file that has one segment.
func ListDeletedRows(f *File) (*bitset.BitSet, error) {
	if len(f.Segments) != 1 || f.Segments[0].Derivation != segment.Deletes {
		return nil, errors.New("the file " + f.Name + " is not a delete file with one segment")
	}
	_, rows, err := decodeOrigin(f.Segments[0].Origin)
	return rows, err
}
