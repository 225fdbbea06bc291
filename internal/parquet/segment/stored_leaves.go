package segment

import "bytes"

// GetByteRange returns the bytes [from, to) that leaves have in the segment.
func (s *Segment) GetByteRange(leaves LeafRange) (from, to int64) {
	from = sumChunkSizes(s.Chunks[:leaves.First])
	return from, from + sumChunkSizes(s.Chunks[leaves.First:leaves.End])
}

// DecompressLeaves adds leaves of the stored segment s to partial, which has only some of them. data
// has the bytes of [Segment.GetByteRange]. Only a [PageReader] may read the result.
func DecompressLeaves(partial *EncodedSegment, s *Segment, layout *Layout, leaves LeafRange, data []byte) error {
	if partial.buffers == nil {
		partial.RowCount, partial.Chunks, partial.buffers = s.RowCount, s.Chunks, make([][][]byte, len(s.Chunks))
	}
	for i := leaves.First; i < leaves.End; i++ {
		var single EncodedSegment
		if err := single.decompressChunk(&s.Chunks[i], &layout.Leaves[i], &data); err != nil {
			return err
		}
		if !hasSameBytes(single.Chunks[0], s.Chunks[i]) {
			return errCorrupt
		}
		partial.buffers[i] = single.buffers[0]
	}
	return nil
}

// MayContain reports whether a value of a string or binary leaf may contain text. It does not decode the pages.
func (b *EncodedSegment) MayContain(leafIndex int, text []byte) bool {
	for _, buffer := range b.buffers[leafIndex] { // no value spans two buffers
		if bytes.Contains(buffer, text) {
			return true
		}
	}
	return false
}
