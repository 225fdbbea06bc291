package datafile

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// NoTimestamp is the [RowDigest.Millis] of a record that has no timestamp.
const NoTimestamp = math.MinInt64

// A RowDigest identifies the record of a row.
type RowDigest struct {
	Offset, Millis int64
	// Hash covers the timestamp, key and value. It excludes the offset and the headers,
	// which may differ in a copy of the record in another cluster.
	Hash uint64
}

var unhashedColumns = []int{schema.OffsetID, schema.GenerationID, schema.HeaderKeyID, schema.HeaderValueID}

// convertedRowColumns are the hashed columns of a converted segment. Its values may differ from those that their records decode to.
var convertedRowColumns = []int{schema.PartitionID, schema.TimestampID, schema.KeyID, schema.TombstoneID}

func digestRows(encoded *segment.EncodedSegment, layout *segment.Layout, isConverted bool) []RowDigest {
	digests := slices.Repeat([]RowDigest{{Millis: NoTimestamp}}, int(encoded.RowCount))
	var buf []byte
	for i := 0; i < len(layout.Leaves) && len(digests) > 0; i++ {
		leaf, pages, next := &layout.Leaves[i], encoded.NewPageReader(layout, i), 0
		for page := pages.Next(); page != nil; page = pages.Next() {
			page.VisitRows(leaf, func(_ int, cells segment.Page) {
				digest := &digests[next]
				next++
				if leaf.ID == schema.OffsetID {
					digest.Offset = segment.DecodeInt(cells.Values[0])
				} else if leaf.ID == schema.TimestampID && len(cells.Values) > 0 {
					digest.Millis = segment.DecodeInt(cells.Values[0]) / 1000
				}
				if slices.Contains(unhashedColumns, leaf.ID) || (isConverted && !slices.Contains(convertedRowColumns, leaf.ID)) {
					return
				}
				buf = append(append(buf[:0], cells.Reps...), cells.Defs...)
				for _, value := range cells.Values {
					buf = append(binary.AppendUvarint(buf, uint64(len(value))), value...)
				}
				digest.Hash = xxh3.HashSeed(buf, digest.Hash)
			})
		}
	}
	return digests
}

// DigestPart returns the row digests of a stored or archived segment.
func (a *SegmentArchive) DigestPart(ctx context.Context, p *Part) ([]RowDigest, error) {
	m, err := a.mappings.GetMapping(ctx, p.Revision)
	if err != nil {
		return nil, err
	}
	encoded, err := a.readPart(ctx, p)
	if encoded == nil {
		return nil, err
	}
	return digestRows(encoded, m.Layout, p.IsConverted), nil
}
