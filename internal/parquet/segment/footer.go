package segment

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// createdBy has the format that Java readers require to trust string statistics.
var createdBy = fmt.Sprintf("frazil version %d.0.0 (build layout)", Version)

// Types in Thrift's compact protocol.
const (
	i16Type    = 4
	i32Type    = 5
	i64Type    = 6
	binaryType = 8
	listType   = 9
	structType = 12
)

// A footerWriter appends Parquet's FileMetaData. Every load of a busy table writes
// a row group for each partition, which is too many to encode by reflection.
// Field numbers are those of parquet.thrift.
type footerWriter struct {
	b           []byte
	lastFieldID int // the id of the last field written in the open struct

	// filterOffset is the file offset of the next bloom filter. filterSizes are the sizes of it and all later ones.
	filterOffset int64
	filterSizes  []int
}

func (w *footerWriter) writeFieldHeader(id int, kind byte) {
	w.b, w.lastFieldID = append(w.b, byte(id-w.lastFieldID)<<4|kind), id
}

func (w *footerWriter) writeInt(id int, kind byte, v int64) {
	w.writeFieldHeader(id, kind)
	w.b = binary.AppendVarint(w.b, v)
}

func (w *footerWriter) writeBytes(id int, v []byte) {
	w.writeFieldHeader(id, binaryType)
	w.b = appendLengthPrefixed(w.b, v)
}

func appendLengthPrefixed[T string | []byte](b []byte, v T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(v))), v...)
}

func (w *footerWriter) writeListHeader(id int, kind byte, n int) {
	w.writeFieldHeader(id, listType)
	if n < 15 {
		w.b = append(w.b, byte(n)<<4|kind)
	} else {
		w.b = binary.AppendUvarint(append(w.b, 0xf0|kind), uint64(n))
	}
}

// beginStruct opens a struct, and returns the enclosing struct's lastFieldID for endStruct.
func (w *footerWriter) beginStruct() (outerFieldID int) {
	outerFieldID, w.lastFieldID = w.lastFieldID, 0
	return outerFieldID
}

func (w *footerWriter) endStruct(outerFieldID int) { w.b, w.lastFieldID = append(w.b, 0), outerFieldID }

func (w *footerWriter) writeFileMetadata(f *File) error {
	const typicalChunkBytes = 96
	elements, err := f.Layout.getEncodedElements()
	w.b = slices.Grow(w.b, len(elements)+(len(f.Segments)+1)*len(f.Layout.Leaves)*typicalChunkBytes)
	w.writeInt(1, i32Type, 1)
	w.writeListHeader(2, structType, len(f.Layout.Elements))
	w.b = append(w.b, elements...)
	var rowCount int64
	for i := range f.Segments {
		rowCount += f.Segments[i].RowCount
	}
	w.writeInt(3, i64Type, rowCount)
	w.writeListHeader(4, structType, len(f.Segments))
	for i := range f.Segments {
		w.writeRowGroup(f, i)
	}
	w.writeBytes(6, []byte(createdBy))
	w.writeListHeader(7, structType, len(f.Layout.Leaves))
	for range f.Layout.Leaves { // each column has the order of its type
		w.b = append(w.b, 1<<4|structType, 0, 0)
	}
	w.endStruct(0)
	return err
}

func encodeElements(elements []format.SchemaElement) (b []byte, err error) {
	for i := range elements {
		element, err := thrift.Marshal(new(thrift.CompactProtocol), &elements[i])
		if err != nil {
			return nil, err
		}
		b = append(b, element...)
	}
	return b, nil
}

func (w *footerWriter) writeRowGroup(f *File, i int) {
	defer w.endStruct(w.beginStruct())
	s, offset, uncompressed := &f.Segments[i], f.offsets[i], int64(0)
	w.writeListHeader(1, structType, len(s.Chunks))
	for j := range s.Chunks {
		outerFieldID := w.beginStruct()
		w.writeInt(2, i64Type, 0)
		w.writeFieldHeader(3, structType)
		w.writeColumnMetadata(&f.Layout.Leaves[j], &s.Chunks[j], offset)
		w.endStruct(outerFieldID)
		size, _ := s.Chunks[j].getFileSizes()
		offset, uncompressed = offset+size, uncompressed+s.Chunks[j].Size
	}
	w.writeInt(2, i64Type, uncompressed)
	w.writeInt(3, i64Type, s.RowCount)
	w.writeInt(5, i64Type, f.offsets[i])
	w.writeInt(6, i64Type, offset-f.offsets[i])
	w.writeInt(7, i16Type, int64(int16(i)))
}

// writeColumnMetadata writes a ColumnMetaData.
func (w *footerWriter) writeColumnMetadata(leaf *Leaf, c *Chunk, offset int64) {
	defer w.endStruct(w.beginStruct())
	size, dictionarySize := c.getFileSizes()
	encodings, codec := []format.Encoding{format.Plain, format.RLE, format.RLEDictionary}, format.Uncompressed
	if c.DictionaryPages == 0 {
		encodings = encodings[:2]
	}
	if c.StoredSize > 0 {
		codec = format.Zstd
	}
	w.writeInt(1, i32Type, int64(leaf.Type))
	w.writeListHeader(2, i32Type, len(encodings))
	for _, encoding := range encodings {
		w.b = binary.AppendVarint(w.b, int64(encoding))
	}
	w.writeListHeader(3, binaryType, len(leaf.Path))
	for _, name := range leaf.Path {
		w.b = appendLengthPrefixed(w.b, name)
	}
	w.writeInt(4, i32Type, int64(codec))
	w.writeInt(5, i64Type, c.Stats.ValueCount)
	w.writeInt(6, i64Type, c.Size)
	w.writeInt(7, i64Type, size)
	w.writeInt(9, i64Type, offset+dictionarySize)
	if c.DictionaryPages > 0 {
		w.writeInt(11, i64Type, offset)
	}
	w.writeFieldHeader(12, structType)
	w.writeStatistics(leaf, leaf.getFileStats(c.Stats))
	// Encoding statistics enable a reader's dictionary filtering. Trino fails on the dictionary of a float column
	// that was promoted to double, and Spark would read the dictionary, which builds the segment, before the bloom filter.
	if leaf.Type != format.Float && len(c.Filter) == 0 {
		w.writeEncodingStatistics(c)
	}
	if len(c.Filter) > 0 {
		length := int64(w.filterSizes[0])
		w.writeInt(14, i64Type, w.filterOffset)
		w.writeInt(15, i32Type, length)
		w.filterOffset, w.filterSizes = w.filterOffset+length, w.filterSizes[1:]
	}
}

func (w *footerWriter) writeStatistics(leaf *Leaf, s Stats) {
	defer w.endStruct(w.beginStruct())
	// Trino 434 looks statistics up by column name. Given a null count of 0, it would prune these
	// rows from an IS NULL query on a later column of that name, in which they are all null.
	if s.NullCount > 0 || !leaf.IsNameReusable {
		w.writeInt(3, i64Type, s.NullCount)
	}
	// Trino fails on the bounds of a float column that was promoted to double.
	// An empty bound would be omitted, and some readers misread a max without a min.
	if leaf.Type == format.Float || !s.Bounded || len(s.Min) == 0 {
		return
	}
	lo, hi := s.Min, s.Max
	if leaf.IsFloat() {
		lo, hi = setZeroSign(lo, 0x80), setZeroSign(hi, 0)
	}
	w.writeBytes(5, hi)
	w.writeBytes(6, lo)
}

func (w *footerWriter) writeEncodingStatistics(c *Chunk) {
	writePageCount := func(kind format.PageType, encoding format.Encoding, count int32) {
		if count > 0 {
			w.b = append(appendInts(w.b, int(kind), int(encoding), int(count)), 0)
		}
	}
	w.writeListHeader(13, structType, int(2*min(c.DictionaryPages, 1)+min(c.PlainPages, 1)))
	writePageCount(format.DictionaryPage, format.Plain, min(c.DictionaryPages, 1))
	writePageCount(format.DataPage, format.RLEDictionary, c.DictionaryPages)
	writePageCount(format.DataPage, format.Plain, c.PlainPages)
}

// setZeroSign sets the sign byte of v if it is a zero float: Parquet requires -0 as a minimum and +0 as a maximum.
func setZeroSign(v []byte, sign byte) []byte {
	last := len(v) - 1
	if v[last]&0x7f != 0 || !bytes.Equal(v[:last], zeros[:last]) {
		return v
	}
	return append(bytes.Clone(v[:last]), sign)
}
