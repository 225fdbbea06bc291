package datafile

import (
	"context"
	"errors"

	"github.com/bits-and-blooms/bitset"
	"github.com/zeebo/xxh3"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// A SegmentDeriver builds segments from other segments of one table: subsets of rows, concatenations and position deletes.
type SegmentDeriver struct {
	tableID   string
	mappings  *evolution.Log
	cache     *SegmentCache
	rebuilder *Rebuilder
}

// NewSegmentDeriver returns a deriver that reads source segments from rebuilder, and puts its results in the same cache.
func NewSegmentDeriver(rebuilder *Rebuilder) *SegmentDeriver {
	return &SegmentDeriver{rebuilder.tableID, rebuilder.mappings, rebuilder.cache, rebuilder}
}

// GetLayout returns the layout of the rows of a segment with derivation, which may differ from m.Layout.
func GetLayout(m *decode.Mapping, derivation segment.Derivation) *segment.Layout {
	switch derivation {
	case segment.Unwrapped:
		return m.GetUnwrapped().Layout
	case segment.Transformed, segment.Joined:
		return changes.GetView(m).Layout
	case segment.Saved:
		return changes.GetView(m).SavedLayout
	default:
		return m.Layout
	}
}

// filterDecodedRows builds a [segment.Filtered] or [segment.Unwrapped] segment.
func filterDecodedRows(unfiltered *segment.EncodedSegment, m *decode.Mapping, derivation segment.Derivation, selected *bitset.BitSet) *segment.EncodedSegment {
	if derivation == segment.Unwrapped {
		return filterRows(unfiltered, m.Layout, GetLayout(m, derivation), selected, clearUnavailableValues)
	}
	return filterRows(unfiltered, m.Layout, m.Layout, selected, nil)
}

// readSource returns the bytes of source, without letting them evict derived segments from the cache.
func (d *SegmentDeriver) readSource(ctx context.Context, source *Part) (*segment.EncodedSegment, error) {
	id := GetID(d.tableID, &source.Segment)
	if !d.cache.Has(id) {
		defer d.cache.Remove(id)
	}
	return d.rebuilder.GetPart(ctx, source)
}

// rebuildSource is readSource for a caller that holds a build slot.
func (r *Rebuilder) rebuildSource(ctx context.Context, source *Part) (*segment.EncodedSegment, error) {
	if encoded, ok := r.cache.memory.get(GetID(r.tableID, &source.Segment)); ok {
		return encoded, nil
	}
	return r.rebuildPart(ctx, source, nil)
}

// FilterRows describes a segment with the selected rows of source. derivation is [segment.Filtered] or [segment.Unwrapped].
func (d *SegmentDeriver) FilterRows(ctx context.Context, source *Part, selected *bitset.BitSet, derivation segment.Derivation) (*segment.Segment, error) {
	m, err := d.mappings.GetMapping(ctx, source.Revision)
	if err != nil {
		return nil, err
	}
	unfiltered, err := d.readSource(ctx, source)
	if err != nil {
		return nil, err
	}
	encoded := filterDecodedRows(unfiltered, m, derivation, selected)
	seg := &segment.Segment{
		Partition: source.Partition, Start: source.Start, End: source.End, Generation: source.Generation, Revision: source.Revision, Epoch: source.Epoch,
		RowCount: encoded.RowCount, Chunks: encoded.Chunks, Derivation: derivation, WidenedRevision: source.WidenedRevision,
	}
	d.cache.putInMemory(GetID(d.tableID, seg), encoded)
	return seg, SetOrigin(seg, source, selected)
}

// BuildDeletes describes a segment of a position delete file, for rows of the data file at path.
func (d *SegmentDeriver) BuildDeletes(path string, rows *bitset.BitSet) (seg segment.Segment, err error) {
	encoded := encodeDeletes(path, rows)
	seg = segment.Segment{Partition: -1, RowCount: encoded.RowCount, Chunks: encoded.Chunks, Derivation: segment.Deletes}
	seg.Origin, err = origin{File: path}.encode(rows)
	seg.Start = int64(xxh3.Hash(seg.Origin) >> 1) // it has no offset range to make its ID unique
	d.cache.putInMemory(GetID(d.tableID, &seg), encoded)
	return seg, err
}

func encodeDeletes(path string, rows *bitset.BitSet) *segment.EncodedSegment {
	b := segment.NewBuilder(schema.DeletesLayout)
	paths, positions, text := b.GetColumn(schema.DeletePathID), b.GetColumn(schema.DeletePositionID), []byte(path)
	for row := range rows.EachSet() {
		b.BeginRow()
		paths.AppendBytes(text)
		positions.AppendInt(int64(row))
		b.EndRow(0)
	}
	return b.BuildSegment()
}

// ConcatenateSegments describes one segment with the rows of the filtered segments in sources, which have one schema.
func (d *SegmentDeriver) ConcatenateSegments(ctx context.Context, sources []segment.Segment) (*segment.Segment, error) {
	m, err := d.mappings.GetMapping(ctx, sources[0].Revision)
	if err != nil {
		return nil, err
	}
	parts := make([]*segment.EncodedSegment, len(sources))
	for i := range sources {
		parts[i], err = d.rebuilder.GetSegment(ctx, &sources[i])
		if err != nil {
			return nil, err
		}
	}
	seg, encoded := sources[0], concatenateRows(GetLayout(m, sources[0].Derivation), parts)
	seg.RowCount, seg.Chunks = encoded.RowCount, encoded.Chunks
	if seg.Derivation == segment.Transformed {
		seg.Derivation = segment.Joined
	}
	d.cache.putInMemory(GetID(d.tableID, &seg), encoded)
	return &seg, SetConcatenatedOrigin(&seg, sources)
}

// rebuildDerived rebuilds a derived segment from its origin. The caller holds a build slot.
func (r *Rebuilder) rebuildDerived(ctx context.Context, seg *segment.Segment) (*segment.EncodedSegment, error) {
	if seg.Derivation == segment.Transformed {
		return r.rebuildTransformed(ctx, seg)
	}
	o, rows, err := decodeOrigin(seg.Origin)
	if err != nil {
		return nil, err
	}
	if seg.Derivation == segment.Deletes {
		return encodeDeletes(o.File, rows), nil
	}
	sources, err := segment.Decode(o.Source)
	if err != nil || len(sources) == 0 {
		return nil, errors.Join(errors.New("origin of a derived segment has no source segment"), err)
	}
	m, err := r.mappings.GetMapping(ctx, seg.Revision)
	if err != nil {
		return nil, err
	}
	parts := make([]*segment.EncodedSegment, len(sources))
	for i := range sources {
		parts[i], err = r.rebuildSource(ctx, &Part{Segment: sources[i], File: o.File, Offset: o.Offset})
		if err != nil {
			return nil, err
		}
	}
	if seg.Derivation == segment.Copied {
		return parts[0], nil
	}
	if sources[0].Derivation != segment.Decoded {
		return concatenateRows(GetLayout(m, seg.Derivation), parts), nil
	}
	return filterDecodedRows(parts[0], m, seg.Derivation, rows), nil
}
