package datafile

import (
	"bytes"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/warehouse"
)

const (
	// copyBufferBytes is how many bytes of a segment are copied for a reader at a time.
	copyBufferBytes = 128 << 10
	// referenceTimeout is how long a reader may reference a segment before it must wait for capacity again.
	referenceTimeout = 2 * time.Second
)

// Peers are other nodes, whose caches extend this node's cache.
type Peers interface {
	// WriteRange copies the bytes in [from, to) of seg from other nodes to w, and returns the number of
	// bytes written. It returns only errors of w: after a peer's failure the caller writes the remainder.
	WriteRange(ctx context.Context, w io.Writer, tableID string, seg *segment.Segment, from, to int64) (int64, error)
	// ReadAhead makes the partition's owner build seg, unless a node has cached it. local builds it if this node is the owner.
	ReadAhead(local *Rebuilder, seg *segment.Segment)
	// ReadCached returns a segment's bytes from any node that has them in its caches, or nil.
	ReadCached(ctx context.Context, tableID string, seg *segment.Segment) []byte
}

// A RangeReader serves byte ranges of one table's data files. It is safe for concurrent use.
type RangeReader struct {
	tableID    string
	directory  *warehouse.Directory
	rebuilder  *Rebuilder
	references *referenceLimiter
	predictor  *ColumnPredictor
	peers      Peers // nil on a single node
}

// NewRangeReader returns a reader that takes stored files from directory, and other segments from rebuilder.
func NewRangeReader(directory *warehouse.Directory, rebuilder *Rebuilder) *RangeReader {
	return &RangeReader{rebuilder.tableID, directory, rebuilder, &rebuilder.pool.references, &rebuilder.predictor, rebuilder.peers}
}

// WriteRange writes the bytes in [from, to) of a file. A segment is built only
// after all preceding bytes are written, so a reader that disconnects early causes few builds.
func (r *RangeReader) WriteRange(ctx context.Context, w io.Writer, f *File, from, to int64) error {
	if f.Segments[0].IsStored() && from < f.Size()-int64(len(f.GetFooter())) {
		return r.directory.ReadRange(ctx, w, GetObjectKey(f.Name), from, to)
	}
	return f.WriteRange(w, from, to, func(i int, from, to int64) error {
		seg := &f.Segments[i]
		r.readAhead(f, i)
		return seg.WriteFileRange(w, f.Layout, from, to, func(w io.Writer, from, to int64) error {
			if r.peers != nil && !r.rebuilder.IsCached(seg) {
				n, err := r.peers.WriteRange(ctx, w, r.tableID, seg, from, to)
				from += n
				if err != nil {
					return err
				}
			}
			return r.WriteSegment(ctx, w, seg, from, to)
		})
	})
}

// readAhead starts to build the segments after index i, if f is being read sequentially.
func (r *RangeReader) readAhead(f *File, i int) {
	if !f.accessHistory.recordRead(i) {
		return
	}
	for next := i + 1; next < min(i+1+readAheadCount, len(f.Segments)); next++ {
		if seg := &f.Segments[next]; r.peers == nil {
			r.rebuilder.ReadAhead(seg)
		} else if !r.rebuilder.IsCached(seg) {
			r.peers.ReadAhead(r.rebuilder, seg)
		}
	}
}

var copyBuffers = sync.Pool{New: func() any { return bytes.NewBuffer(make([]byte, 0, copyBufferBytes)) }}

// WriteSegment writes a range of a segment from this node's cache, or from Kafka.
//
// A segment that a reader references stays in memory even after the cache has evicted it.
// So readers wait for capacity, and a slow reader loses its reference after referenceTimeout.
func (r *RangeReader) WriteSegment(ctx context.Context, w io.Writer, seg *segment.Segment, from, to int64) error {
	leaves := seg.FindLeaves(from, to)
	r.predictor.recordRead(seg, leaves)
	buf := copyBuffers.Get().(*bytes.Buffer)
	defer copyBuffers.Put(buf)
	var referenced atomic.Pointer[segment.EncodedSegment]
	releaseReference := func() {}
	defer func() { releaseReference() }()
	for from < to {
		encoded := referenced.Load()
		if encoded == nil {
			releaseReference()
			release, err := r.references.acquire(ctx, GetID(r.tableID, seg), seg.Size())
			if err != nil {
				return err
			}
			encoded, err = r.rebuilder.getLeaves(ctx, &Part{Segment: *seg}, leaves)
			if err != nil {
				release()
				return err
			}
			referenced.Store(encoded)
			end := sync.OnceFunc(func() { referenced.Store(nil); release() })
			timer := time.AfterFunc(referenceTimeout, end)
			releaseReference = func() { timer.Stop(); end() }
		}
		buf.Reset()
		next := min(from+copyBufferBytes, to)
		if err := encoded.WriteRange(buf, from, next); err != nil {
			return err
		}
		from = next
		if from == to {
			releaseReference()
		}
		if _, err := w.Write(buf.Bytes()); err != nil {
			return err
		}
	}
	return nil
}
