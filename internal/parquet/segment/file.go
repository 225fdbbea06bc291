package segment

import (
	"encoding/binary"
	"fmt"
	"io"
	"sort"
)

// Magic starts and ends a Parquet file.
const Magic = "PAR1"

// A File is a Parquet file made of segments with one layout:
//
//	"PAR1" segment ... zeros [bloom filter ...] footer length:u32 "PAR1"
//
// An engine estimates the footer's size and prefetches that much of the file's end.
// The zero padding prevents that read from overlapping a segment, so it fetches no
// Kafka records. A file of stored segments has no padding.
type File struct {
	Layout   *Layout
	Segments []Segment

	offsets []int64 // of each segment, then of the padding
	footer  []byte  // preceded by the bloom filters
	size    int64
}

// NewFile computes a file's offsets and footer from the segments' descriptions, without their bytes.
func NewFile(layout *Layout, segments []Segment) (*File, error) {
	f := &File{Layout: layout, Segments: segments, offsets: make([]int64, 1, len(segments)+1)}
	offset := int64(len(Magic))
	f.offsets[0] = offset
	var filters []byte
	var filterSizes []int
	for i := range segments {
		s := &segments[i]
		if len(s.Chunks) != len(layout.Leaves) {
			return nil, fmt.Errorf("segment %d has %d column chunks, expected %d", i, len(s.Chunks), len(layout.Leaves))
		}
		for j := range s.Chunks {
			if before := len(filters); len(s.Chunks[j].Filter) > 0 {
				filters = appendFilter(filters, s.Chunks[j].Filter)
				filterSizes = append(filterSizes, len(filters)-before)
			}
		}
		offset += s.Size()
		f.offsets = append(f.offsets, offset)
	}
	var padding int64
	if len(segments) > 0 && !segments[0].IsStored() {
		padding = getMaxFooterPrefetch(offset)
	}
	w := footerWriter{b: filters, filterOffset: offset + padding, filterSizes: filterSizes}
	if err := w.writeFileMetadata(f); err != nil {
		return nil, fmt.Errorf("encode footer: %w", err)
	}
	f.footer = append(binary.LittleEndian.AppendUint32(w.b, uint32(len(w.b)-len(filters))), Magic...)
	if filters == nil { // no offset depends on the padding, so the footer can count toward it
		padding = max(padding-int64(len(f.footer)), 0)
	}
	f.size = offset + padding + int64(len(f.footer))
	return f, nil
}

// getMaxFooterPrefetch returns an upper bound on the bytes that engines prefetch from a file's
// end: 48 KiB for Trino, 64 KiB for Arrow, and for DuckDB a size that grows with the file.
func getMaxFooterPrefetch(dataSize int64) int64 {
	if dataSize < 8<<20 {
		return 64 << 10
	}
	return int64(len(zeros))
}

var zeros [256 << 10]byte

// Size returns the file's length.
func (f *File) Size() int64 { return f.size }

// GetFooter returns the end of the file: bloom filters, footer, footer length and magic.
func (f *File) GetFooter() []byte { return f.footer }

// GetSegmentOffsets returns the byte offset of each segment.
func (f *File) GetSegmentOffsets() []int64 { return f.offsets[:len(f.Segments)] }

// GetLeafStats returns a leaf's statistics and size in bytes over all segments.
func (f *File) GetLeafStats(leafIndex int) (s Stats, size int64) {
	for i := range f.Segments {
		c, leaf := &f.Segments[i].Chunks[leafIndex], &f.Layout.Leaves[leafIndex]
		s.Merge(leaf, leaf.getFileStats(c.Stats))
		length, _ := c.getFileSizes()
		size += length
	}
	return s, size
}

// FindSegments returns the indexes [first, end) of the segments that overlap the byte range [from, to).
func (f *File) FindSegments(from, to int64) (first, end int) {
	n := len(f.Segments)
	return sort.Search(n, func(i int) bool { return f.offsets[i+1] > from }),
		sort.Search(n, func(i int) bool { return f.offsets[i] >= to })
}

// WriteRange writes the bytes in [from, to). It calls writeSegment for each segment
// that overlaps them, with a byte range relative to the segment's start.
func (f *File) WriteRange(w io.Writer, from, to int64, writeSegment func(i int, from, to int64) error) error {
	write := func(buffer []byte, offset int64) error {
		if lo, hi := max(from-offset, 0), min(to-offset, int64(len(buffer))); lo < hi {
			_, err := w.Write(buffer[lo:hi])
			return err
		}
		return nil
	}
	if err := write([]byte(Magic), 0); err != nil {
		return err
	}
	for i, end := f.FindSegments(from, to); i < end; i++ {
		start := f.offsets[i]
		if err := writeSegment(i, max(from-start, 0), min(to, f.offsets[i+1])-start); err != nil {
			return err
		}
	}
	dataEnd, footerStart := f.offsets[len(f.Segments)], f.size-int64(len(f.footer))
	if err := write(zeros[:footerStart-dataEnd], dataEnd); err != nil {
		return err
	}
	return write(f.footer, footerStart)
}
