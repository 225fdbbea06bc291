package segment

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/zeebo/xxh3"
)

// A Segment describes an offset range of one partition as a row group. It is
// all that is stored: enough to write a footer, and to check a rebuild.
type Segment struct {
	Partition int32 `avro:"partition"`
	Start     int64 `avro:"start"`
	End       int64 `avro:"end"` // exclusive
	// Generation distinguishes offsets that the partition's log has used more than once.
	Generation int32 `avro:"generation"`

	// Revision is the revision of the table's mapping that decoded the records.
	Revision int32 `avro:"revision"`
	// KafkaBytes is the approximate number of bytes that a rebuild fetches.
	KafkaBytes int64 `avro:"kafka_bytes"`
	// Epoch is the leader epoch of the last batch, used to detect a later log truncation.
	Epoch int32 `avro:"epoch"`

	RowCount int64   `avro:"rows"`
	Chunks   []Chunk `avro:"chunks"`

	// Archived means that the segment's bytes are in the warehouse, because Kafka may
	// rewrite its records. The Avro field name is persisted and must not change.
	Archived bool `avro:"kept"`

	// Origin encodes the inputs of a segment whose Derivation is not Decoded.
	Derivation Derivation `avro:"derivation"`
	Origin     []byte     `avro:"origin"`

	// WidenedRevision, if not 0, is the later revision whose changes from long to double the segment's file has.
	WidenedRevision int32 `avro:"widened_revision"`
	// IsConverted means that the rows were made from saved rows, so decoding their records may give other values.
	IsConverted bool `avro:"converted"`
	// Flags counts the flagged values of each column that has any, in order of field id.
	Flags []FlagCount `avro:"flags"`
	// FlaggedRowCount counts the rows that have no error other than flags.
	FlaggedRowCount int64 `avro:"flagged_rows"`
}

// A FlagCount counts the values that a column does not hold exactly.
type FlagCount struct {
	// ColumnID is the column's field id, or 0 for values that have no column.
	ColumnID int32 `avro:"column" json:"column"`
	Count    int64 `avro:"count" json:"count"`
}

// AddFlagCounts returns the sums of two lists that are in order of ColumnID. It may modify sums.
func AddFlagCounts(sums []FlagCount, counts ...FlagCount) []FlagCount {
	for _, count := range counts {
		i, found := slices.BinarySearchFunc(sums, count, func(a, b FlagCount) int { return cmp.Compare(a.ColumnID, b.ColumnID) })
		if found {
			sums[i].Count += count.Count
		} else {
			sums = slices.Insert(sums, i, count)
		}
	}
	return sums
}

// A Derivation identifies what a segment is built from.
type Derivation int32

// The derivations.
const (
	Decoded     Derivation = iota // from the records in its range
	Filtered                      // from some rows of another segment
	Unwrapped                     // likewise, with a change event's new values as the columns
	Deletes                       // from a list of positions
	Copied                        // from a stored segment, whole and uncompressed
	Transformed                   // from some rows of another segment, as the namespace latest has them
	Joined                        // from the rows of several transformed segments
	Saved                         // from the live rows of several segments; it exists only in the warehouse
)

// CloneUncompressed returns a copy of s with the chunks' compressed sizes cleared.
func (s *Segment) CloneUncompressed() *Segment {
	raw := *s
	raw.Chunks = slices.Clone(s.Chunks)
	for i := range raw.Chunks {
		raw.Chunks[i].StoredSize, raw.Chunks[i].StoredDictionarySize = 0, 0
	}
	return &raw
}

// A Chunk describes one leaf column of a segment.
type Chunk struct {
	Size            int64 `avro:"size"`
	DictionarySize  int64 `avro:"dictionary_size"` // of the page, header included
	DictionaryPages int32 `avro:"dictionary_pages"`
	PlainPages      int32 `avro:"plain_pages"`
	Checksum        int64 `avro:"checksum"`
	Stats           Stats `avro:"stats"`
	// Filter is its bloom filter, if it has one.
	Filter []byte `avro:"filter"`

	// The sizes after [EncodedSegment.Compress], for a chunk in a stored file; else 0.
	StoredSize           int64 `avro:"stored_size"`
	StoredDictionarySize int64 `avro:"stored_dictionary_size"`
}

// getFileSizes returns the chunk's size in its file, and how many of those bytes are its dictionary page.
func (c *Chunk) getFileSizes() (size, dictionarySize int64) {
	if c.StoredSize > 0 {
		return c.StoredSize, c.StoredDictionarySize
	}
	return c.Size, c.DictionarySize
}

// Compare orders segments by partition, generation and offset.
func (s *Segment) Compare(o *Segment) int {
	return cmp.Or(cmp.Compare(s.Partition, o.Partition), cmp.Compare(s.Generation, o.Generation), cmp.Compare(s.Start, o.Start))
}

// IsContinuationOf reports whether s starts where previous ends, so that the two can be built as one segment.
func (s *Segment) IsContinuationOf(previous *Segment) bool {
	return s.Partition == previous.Partition && s.Generation == previous.Generation && s.Start == previous.End &&
		s.Revision == previous.Revision && s.WidenedRevision == previous.WidenedRevision
}

// Size returns the bytes that the segment takes in its file.
func (s *Segment) Size() int64 { return sumChunkSizes(s.Chunks) }

// IsStored reports whether the segment is compressed, for a file in the warehouse.
func (s *Segment) IsStored() bool { return s.Chunks[0].StoredSize > 0 }

// GetChecksum returns a hash of the segment's bytes.
func (s *Segment) GetChecksum() uint64 {
	var sum uint64
	for i := range s.Chunks {
		sum = sum*0x100000001b3 ^ uint64(s.Chunks[i].Checksum)
	}
	return sum
}

func sumChunkSizes(chunks []Chunk) (n int64) {
	for i := range chunks {
		size, _ := chunks[i].getFileSizes()
		n += size
	}
	return n
}

// An EncodedSegment is a segment's bytes. It is immutable.
type EncodedSegment struct {
	RowCount int64
	Chunks   []Chunk
	// UnsharedBytes is the memory not shared with the builder's finished pages or its other segments.
	UnsharedBytes int64

	buffers [][][]byte // of each chunk; nil if its leaf was not selected
}

func (b *EncodedSegment) appendChunk(k *chunk) {
	c := Chunk{
		Size: k.size, Stats: k.stats,
		DictionaryPages: k.dictionaryPages, PlainPages: k.plainPages,
	}
	buffers, sum := make([][]byte, 0, 2+len(k.buffers)), k.checksum
	if k.dictionaryPages > 0 {
		header := encodeDictionaryPageHeader(len(k.entries), k.entryCount)
		buffers = append(buffers, header, k.entries)
		c.DictionarySize = int64(len(header) + len(k.entries))
		c.Size += c.DictionarySize
		sum = extendChecksum(sum, xxh3.Hash(k.entries))
	}
	c.Checksum = int64(sum)
	b.Chunks, b.buffers = append(b.Chunks, c), append(b.buffers, append(buffers, k.buffers...))
}

// NewEncodedSegment wraps data, which must be the bytes that s describes, without copying it.
func NewEncodedSegment(s *Segment, data []byte) *EncodedSegment {
	b := &EncodedSegment{RowCount: s.RowCount, Chunks: s.Chunks}
	for i := range s.Chunks {
		size, _ := s.Chunks[i].getFileSizes()
		b.buffers, data = append(b.buffers, [][]byte{data[:size]}), data[size:]
	}
	return b
}

// Size returns the segment's size in bytes.
func (b *EncodedSegment) Size() int64 { return sumChunkSizes(b.Chunks) }

// Matches reports whether these are the bytes that s describes.
func (b *EncodedSegment) Matches(s *Segment) bool {
	return b.RowCount == s.RowCount && slices.EqualFunc(b.Chunks, s.Chunks, hasSameBytes)
}

func hasSameBytes(x, y Chunk) bool { return x.Size == y.Size && x.Checksum == y.Checksum }

// WriteRange writes the bytes in [from, to).
func (b *EncodedSegment) WriteRange(w io.Writer, from, to int64) error {
	for i := 0; i < len(b.Chunks) && to > 0; i++ {
		if size, _ := b.Chunks[i].getFileSizes(); from >= size {
			from, to = from-size, to-size
			continue
		}
		if b.buffers[i] == nil {
			return fmt.Errorf("the byte range includes leaf %d, which was not built", i)
		}
		for _, buffer := range b.buffers[i] {
			size := int64(len(buffer))
			if from < size && to > 0 {
				if _, err := w.Write(buffer[max(from, 0):min(to, size)]); err != nil {
					return err
				}
			}
			from, to = from-size, to-size
		}
	}
	return nil
}
