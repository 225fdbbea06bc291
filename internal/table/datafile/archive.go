package datafile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/warehouse"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// ArchiveConfig has the arguments of [NewSegmentArchive].
type ArchiveConfig struct {
	TableID   string
	Directory *warehouse.Directory
	Mappings  *evolution.Log
	// IsCompacted reports whether Kafka may compact the topic's log.
	IsCompacted func() bool
	// GetFilteredLeaves returns the indexes of the leaves that get a bloom filter.
	GetFilteredLeaves func(*decode.Mapping) []int
}

// A SegmentArchive writes single segments to a table's directory, and reads archived and stored segments back.
type SegmentArchive struct {
	tableID           string
	directory         *warehouse.Directory
	mappings          *evolution.Log
	isCompacted       func() bool
	getFilteredLeaves func(*decode.Mapping) []int
}

// NewSegmentArchive returns the archive of a table.
func NewSegmentArchive(c ArchiveConfig) *SegmentArchive {
	return &SegmentArchive{c.TableID, c.Directory, c.Mappings, c.IsCompacted, c.GetFilteredLeaves}
}

// ArchiveDirectory is the subdirectory of a table's directory that has its archived segments.
//
// Kafka rewrites the old offset ranges of a compacted topic, so such a topic's segments
// cannot be rebuilt. Each is archived in the warehouse, with the compression of stored files,
// before any file references it. It stays there until assembly has moved it to a stored file.
// A table with history also archives the segments that Kafka's retention may delete first.
const ArchiveDirectory = "segments"

// GetArchiveName returns the name of an archived segment in [ArchiveDirectory].
func (id ID) GetArchiveName() string {
	return fmt.Sprintf("%d-%d-%d-%016x", id.Partition, id.Start, id.End, id.Checksum)
}

// ArchiveIfCompacted writes a segment to the warehouse, if its topic is compacted.
func (a *SegmentArchive) ArchiveIfCompacted(ctx context.Context, seg *segment.Segment, encoded *segment.EncodedSegment) error {
	seg.Archived = a.isCompacted()
	if !seg.Archived {
		return nil
	}
	return a.ArchiveSegment(ctx, seg, encoded)
}

// ArchiveSegment writes a segment to the warehouse, and sets seg.Archived if that succeeds.
func (a *SegmentArchive) ArchiveSegment(ctx context.Context, seg *segment.Segment, encoded *segment.EncodedSegment) error {
	m, err := a.mappings.GetMapping(ctx, seg.Revision)
	if err != nil {
		return err
	}
	encoded = encoded.Compress(m.Layout)
	err = a.directory.Subdirectory(ArchiveDirectory).Write(ctx, GetID(a.tableID, seg).GetArchiveName(), func(w io.Writer) error {
		return encoded.WriteRange(w, 0, encoded.Size())
	})
	seg.Archived = err == nil
	return err
}

// FinalizeSegment prepares a segment for sealing: it adds the bloom filters, and archives it if its topic is compacted.
func (a *SegmentArchive) FinalizeSegment(ctx context.Context, m *decode.Mapping, seg *segment.Segment, encoded *segment.EncodedSegment) error {
	a.AddFilters(m, seg, encoded)
	return a.ArchiveIfCompacted(ctx, seg, encoded)
}

// AddFilters adds the bloom filters of the table's indexed columns to seg, which m has decoded.
func (a *SegmentArchive) AddFilters(m *decode.Mapping, seg *segment.Segment, encoded *segment.EncodedSegment) {
	seg.AddFilters(encoded, m.Layout, a.getFilteredLeaves(m))
}

// readPart reads and decompresses a stored or archived segment. It returns nil and no error
// if the warehouse does not have the segment, which must then be rebuilt from Kafka.
func (a *SegmentArchive) readPart(ctx context.Context, p *Part) (*segment.EncodedSegment, error) {
	m, plan, err := a.mappings.GetFilePlan(ctx, &p.Segment)
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	layout := m.Layout
	switch {
	case p.IsStored():
		layout = plan.Layout
		if p.Derivation == segment.Saved {
			layout = GetLayout(m, p.Derivation)
		}
		err = a.directory.ReadRange(ctx, &data, GetObjectKey(p.File), p.Offset, p.Offset+p.Size())
	case p.Archived:
		err = a.directory.Subdirectory(ArchiveDirectory).Read(ctx, &data, GetID(a.tableID, &p.Segment).GetArchiveName())
		if errors.Is(err, warehouse.ErrNotFound) {
			return nil, nil
		}
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	encoded, err := segment.Decompress(&p.Segment, layout, data.Bytes())
	if err != nil {
		return nil, &warehouse.Error{Location: a.directory.Location, Err: err}
	}
	return encoded, nil
}
