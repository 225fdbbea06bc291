package segment

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// A widened leaf is a long in its segment and a double in its file. Both take 8 bytes, and within maxExactInteger
// distinct longs are distinct doubles, so every page keeps its size and its dictionary indexes. A column
// therefore becomes a double without a read of its records. Descriptions, checksums and caches remain those
// of the longs, and the values are converted as a file's bytes are written.

// maxExactInteger is the magnitude up to which a double holds every integer.
const maxExactInteger = 1 << 53

// CanWiden reports whether every value of a long chunk is exactly a double.
func (c *Chunk) CanWiden() bool {
	if !c.Stats.Bounded {
		return true // all its values are null
	}
	lo, hi := c.Stats.GetIntBounds()
	return lo >= -maxExactInteger && hi <= maxExactInteger
}

// getFileStats returns the statistics of a chunk as its file has them.
func (l *Leaf) getFileStats(s Stats) Stats {
	if l.IsWidened && s.Bounded {
		s.Min, s.Max = slices.Clone(s.Min), slices.Clone(s.Max)
		widenValues(s.Min)
		widenValues(s.Max)
	}
	return s
}

func widenValues(plain []byte) {
	for ; len(plain) >= 8; plain = plain[8:] {
		binary.LittleEndian.PutUint64(plain, math.Float64bits(float64(decodeSignedInt(plain[:8]))))
	}
}

func narrowValues(plain []byte) {
	for ; len(plain) >= 8; plain = plain[8:] {
		binary.LittleEndian.PutUint64(plain, uint64(int64(math.Float64frombits(binary.LittleEndian.Uint64(plain)))))
	}
}

// getPlainValues returns the PLAIN values in body, which is the uncompressed body of p.
func (l *Leaf) getPlainValues(p *page, body []byte) []byte {
	if p.encoding != format.Plain {
		return nil
	}
	for _, maxLevel := range []uint8{l.MaxRep, l.MaxDef} {
		if p.kind == format.DataPage && maxLevel > 0 && len(body) >= 4 {
			body = body[min(4+int(binary.LittleEndian.Uint32(body)), len(body)):]
		}
	}
	return body
}

// WriteFileRange writes the bytes in [from, to) that s, which is not stored, has in a file
// with layout. It calls writeRange for ranges of the segment's own bytes, in order.
func (s *Segment) WriteFileRange(w io.Writer, layout *Layout, from, to int64, writeRange func(w io.Writer, from, to int64) error) error {
	for i, start := 0, int64(0); i < len(s.Chunks) && start < to; i, start = i+1, start+s.Chunks[i].Size {
		end := start + s.Chunks[i].Size
		if !layout.Leaves[i].IsWidened || end <= from {
			continue
		}
		if from < start {
			if err := writeRange(w, from, start); err != nil {
				return err
			}
		}
		chunk := bytes.NewBuffer(make([]byte, 0, end-start))
		if err := writeRange(chunk, start, end); err != nil {
			return err
		}
		layout.Leaves[i].widenChunk(chunk.Bytes())
		if _, err := w.Write(chunk.Bytes()[max(from, start)-start : min(to, end)-start]); err != nil {
			return err
		}
		from = end
	}
	if from >= to {
		return nil
	}
	return writeRange(w, from, to)
}

// widenChunk converts the uncompressed pages of a widened leaf, in place, to the bytes that its file has.
func (l *Leaf) widenChunk(data []byte) {
	for len(data) > 0 {
		p := readPage(&data)
		widenValues(l.getPlainValues(&p, p.body))
	}
}

// WidenStored returns the stored segment s, whose bytes are data in a file with the layout from, for
// a file with the layout to. It compresses only the leaves that to widens and from does not.
func WidenStored(s *Segment, data []byte, from, to *Layout) (*EncodedSegment, error) {
	widened := NewEncodedSegment(s, data)
	widened.Chunks = slices.Clone(s.Chunks)
	for i := range to.Leaves {
		if !to.Leaves[i].IsWidened || from.Leaves[i].IsWidened {
			continue
		}
		stored, single := widened.buffers[i][0], new(EncodedSegment)
		if err := single.decompressChunk(&s.Chunks[i], &from.Leaves[i], &stored); err != nil {
			return nil, err
		}
		if !hasSameBytes(single.Chunks[0], s.Chunks[i]) {
			return nil, errCorrupt
		}
		widened.buffers[i] = [][]byte{compressChunk(&widened.Chunks[i], &to.Leaves[i], single.buffers[0])}
	}
	return widened, nil
}
