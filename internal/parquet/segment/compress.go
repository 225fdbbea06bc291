package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/zeebo/xxh3"
)

var getCompressor = sync.OnceValue(func() *zstd.Encoder {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderCRC(true), zstd.WithZeroFrames(true), zstd.WithWindowSize(1<<20))
	if err != nil {
		panic(err) // the options are constants
	}
	return encoder
})

// Compress returns the same pages compressed with zstd, for a file with layout. These
// bytes depend on the compressor's release, so they are only for files that are stored.
func (b *EncodedSegment) Compress(layout *Layout) *EncodedSegment {
	out := &EncodedSegment{RowCount: b.RowCount, Chunks: slices.Clone(b.Chunks)}
	for i := range out.Chunks {
		out.buffers = append(out.buffers, [][]byte{compressChunk(&out.Chunks[i], &layout.Leaves[i], b.buffers[i])})
	}
	return out
}

// compressChunk returns the compressed pages of buffers, and sets the stored sizes of c.
func compressChunk(c *Chunk, leaf *Leaf, buffers [][]byte) (stored []byte) {
	var compressed []byte
	data := bytes.Join(buffers, nil)
	if leaf.IsWidened {
		leaf.widenChunk(data)
	}
	for len(data) > 0 {
		p := readPage(&data)
		compressed = getCompressor().EncodeAll(p.body, compressed[:0])
		stored = append(append(appendPageSizes(stored, p.kind, len(p.body), len(compressed)), p.headerSuffix...), compressed...)
		if p.kind == format.DictionaryPage {
			c.StoredDictionarySize = int64(len(stored))
		}
	}
	c.StoredSize = int64(len(stored))
	return stored
}

var getDecompressor = sync.OnceValue(func() *zstd.Decoder {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
	if err != nil {
		panic(err) // the options are constants
	}
	return decoder
})

var errCorrupt = errors.New("a stored segment is corrupt: its bytes do not match its description")

// Decompress is the inverse of [EncodedSegment.Compress]. It verifies the result against s.
func Decompress(s *Segment, layout *Layout, data []byte) (*EncodedSegment, error) {
	b := &EncodedSegment{RowCount: s.RowCount}
	for i := range s.Chunks {
		if err := b.decompressChunk(&s.Chunks[i], &layout.Leaves[i], &data); err != nil {
			return nil, err
		}
	}
	if !b.Matches(s) {
		return nil, errCorrupt
	}
	return b, nil
}

// decompressChunk appends the chunk that starts *data to b, and advances *data past it.
func (b *EncodedSegment) decompressChunk(expected *Chunk, leaf *Leaf, data *[]byte) error {
	k := chunk{stats: expected.Stats, dictionaryPages: expected.DictionaryPages, plainPages: expected.PlainPages}
	for len(k.buffers) < int(expected.DictionaryPages+expected.PlainPages) {
		p := readPage(data)
		if p.body == nil || int64(p.uncompressedSize) > expected.Size {
			return errCorrupt
		}
		header := append(appendPageSizes(nil, p.kind, p.uncompressedSize, p.uncompressedSize), p.headerSuffix...)
		pageBytes, err := getDecompressor().DecodeAll(p.body, slices.Grow(header, p.uncompressedSize))
		if err != nil {
			return errCorrupt
		}
		if leaf.IsWidened {
			narrowValues(leaf.getPlainValues(&p, pageBytes[len(header):]))
		}
		if p.kind == format.DictionaryPage {
			k.entries, k.entryCount = pageBytes[len(header):], p.valueCount
		} else {
			k.buffers, k.size, k.checksum = append(k.buffers, pageBytes), k.size+int64(len(pageBytes)), extendChecksum(k.checksum, xxh3.Hash(pageBytes))
		}
	}
	b.appendChunk(&k)
	return nil
}

type page struct {
	kind             format.PageType
	uncompressedSize int // before compression
	valueCount       int
	encoding         format.Encoding
	headerSuffix     []byte // the header after its sizes
	body             []byte
}

// readPage parses the first page of *data and advances *data past it. The result's
// body is nil if *data does not start with a complete page.
func readPage(data *[]byte) page {
	b := *data
	readInts := func(out []int) []int {
		for len(b) > 1 && b[0] == nextI32FieldHeader {
			v, n := binary.Varint(b[1:])
			if n <= 0 || v < 0 {
				return nil
			}
			out, b = append(out, int(v)), b[1+n:]
		}
		return out
	}
	sizes, headerSuffix := readInts(make([]int, 0, 3)), b
	b = b[min(1, len(b)):]
	fields := readInts(make([]int, 0, 4))
	if len(sizes) != 3 || len(fields) < 2 || len(b)-2 < sizes[2] {
		return page{}
	}
	b = b[2:] // the stop bytes of both structs
	*data = b[sizes[2]:]
	return page{format.PageType(sizes[0]), sizes[1], fields[0], format.Encoding(fields[1]), headerSuffix[:len(headerSuffix)-len(b)], b[:sizes[2]]}
}
