package datafile

import (
	"context"
	"io"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/warehouse"
)

// maxConcurrentCompressions is how many segments of a file are compressed at once.
const maxConcurrentCompressions = 4

// A HistoryWriter writes Parquet files to one table's directory.
type HistoryWriter struct {
	directory *warehouse.Directory
	codec     *FileCodec
	rebuilder *Rebuilder
}

// NewHistoryWriter returns a writer that takes the segments that are not stored yet from rebuilder.
func NewHistoryWriter(directory *warehouse.Directory, codec *FileCodec, rebuilder *Rebuilder) *HistoryWriter {
	return &HistoryWriter{directory, codec, rebuilder}
}

// WriteFile writes parts with one schema to the warehouse, as an ordinary Parquet file.
func (h *HistoryWriter) WriteFile(ctx context.Context, name string, parts []Part) (file *File, err error) {
	err = h.directory.Write(ctx, GetObjectKey(name), func(w io.Writer) error {
		if _, err := io.WriteString(w, segment.Magic); err != nil {
			return err
		}
		var segments []segment.Segment
		for batch := range slices.Chunk(parts, min(runtime.GOMAXPROCS(0), maxConcurrentCompressions)) {
			written, err := h.writeParts(ctx, w, batch)
			if err != nil {
				return err
			}
			segments = append(segments, written...)
		}
		file, err = h.codec.NewFile(ctx, segments)
		if err != nil {
			return err
		}
		file.Name = name
		_, err = w.Write(file.GetFooter())
		return err
	})
	return file, err
}

// writeParts compresses parts concurrently, and writes them to w in order. Stored parts are copied unchanged.
func (h *HistoryWriter) writeParts(ctx context.Context, w io.Writer, parts []Part) ([]segment.Segment, error) {
	compressed := make([]*segment.EncodedSegment, len(parts))
	var g errgroup.Group
	for i := range parts {
		g.Go(func() (err error) {
			compressed[i], err = h.compressPart(ctx, &parts[i])
			return err
		})
	}
	segments, err := make([]segment.Segment, len(parts)), g.Wait()
	for i := 0; i < len(parts) && err == nil; i++ {
		p, encoded := &parts[i], compressed[i]
		segments[i] = p.Segment
		if encoded == nil {
			err = h.directory.ReadRange(ctx, w, GetObjectKey(p.File), p.Offset, p.Offset+p.Size())
			continue
		}
		segments[i].Chunks = slices.Clone(encoded.Chunks)
		for j := range encoded.Chunks {
			segments[i].Chunks[j].Filter = p.Chunks[j].Filter
		}
		err = encoded.WriteRange(w, 0, encoded.Size())
	}
	return segments, err
}

// compressPart returns the bytes that p has in a new file, or nil if they are those that it has in p.File.
func (h *HistoryWriter) compressPart(ctx context.Context, p *Part) (*segment.EncodedSegment, error) {
	if p.IsStored() && p.UnwidenedLayout == nil {
		return p.Compressed, nil
	}
	_, plan, err := h.codec.mappings.GetFilePlan(ctx, &p.Segment)
	if err != nil {
		return nil, err
	}
	if p.IsStored() {
		data := make(sliceWriter, 0, p.Size())
		if err := h.directory.ReadRange(ctx, &data, GetObjectKey(p.File), p.Offset, p.Offset+p.Size()); err != nil {
			return nil, err
		}
		return segment.WidenStored(&p.Segment, data, p.UnwidenedLayout, plan.Layout)
	}
	encoded, err := h.rebuilder.GetSegment(ctx, &p.Segment)
	if err != nil {
		return nil, err
	}
	return encoded.Compress(plan.Layout), nil
}
