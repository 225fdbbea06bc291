package datafile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// Stats counts a table's cache hits and misses.
type Stats struct{ Hits, Misses atomic.Int64 }

// A ChangedError means that Kafka no longer has the records that a segment was built from.
type ChangedError struct{ *segment.Segment }

func (e *ChangedError) Error() string {
	return fmt.Sprintf("the records at offsets %d to %d of partition %d have changed since they were indexed; "+
		"they will be indexed again, so run the query again", e.Start, e.End-1, e.Partition)
}

// RebuilderConfig has the arguments of [NewRebuilder].
type RebuilderConfig struct {
	TableID  string
	Pool     *BuildPool
	Cache    *SegmentCache
	Records  *RecordReader
	Archive  *SegmentArchive
	Mappings *evolution.Log
	// Peers is nil on a single node.
	Peers Peers
	// OnChanged is called with a segment whose records are no longer those that were indexed.
	OnChanged func(*segment.Segment)
	// FindSaved returns, in order, the stored or archived segments that have a segment's revision and overlap its range.
	FindSaved func(context.Context, *segment.Segment) ([]Part, error)
}

// A Rebuilder returns the bytes of one table's segments. On a cache miss it builds them again and
// verifies their checksums. Concurrent readers share a build. It is safe for concurrent use.
type Rebuilder struct {
	Stats Stats

	tableID   string
	pool      *BuildPool
	cache     *SegmentCache
	records   *RecordReader
	archive   *SegmentArchive
	mappings  *evolution.Log
	peers     Peers
	onChanged func(*segment.Segment)
	findSaved func(context.Context, *segment.Segment) ([]Part, error)
	predictor ColumnPredictor
}

// NewRebuilder returns the rebuilder of a table.
func NewRebuilder(c RebuilderConfig) *Rebuilder {
	return &Rebuilder{
		tableID: c.TableID, pool: c.Pool, cache: c.Cache, records: c.Records, archive: c.Archive, mappings: c.Mappings,
		peers: c.Peers, onChanged: c.OnChanged, findSaved: c.FindSaved,
	}
}

// GetTableID returns the id of the rebuilder's table.
func (r *Rebuilder) GetTableID() string { return r.tableID }

// IsCached reports whether this node's cache has seg.
func (r *Rebuilder) IsCached(seg *segment.Segment) bool { return r.cache.Has(GetID(r.tableID, seg)) }

// A build is shared by all readers of its segment, and is canceled when the last waiter's context ends.
type build struct {
	id               ID
	requestedColumns []bool // by leaf index, or nil for all
	done             chan struct{}
	encoded          *segment.EncodedSegment
	err              error
	waiterCount      int
	cancel           context.CancelFunc
}

// GetSegment returns a segment's bytes, from the cache or else from Kafka.
func (r *Rebuilder) GetSegment(ctx context.Context, seg *segment.Segment) (*segment.EncodedSegment, error) {
	return r.getLeaves(ctx, &Part{Segment: *seg}, seg.GetAllLeaves())
}

// getLeaves returns an encoded segment that has at least the given leaves.
func (r *Rebuilder) getLeaves(ctx context.Context, p *Part, leaves segment.LeafRange) (*segment.EncodedSegment, error) {
	id := GetID(r.tableID, &p.Segment)
	r.pool.mutex.Lock()
	for _, id := range []ID{id, id.toPartial()} {
		if encoded, ok := r.cache.memory.get(id); ok && encoded.HasLeaves(leaves) {
			r.pool.mutex.Unlock()
			r.Stats.Hits.Add(1)
			return encoded, nil
		}
	}
	job := r.pool.builds[id.toPartial()]
	if job == nil || !includesLeaves(job.requestedColumns, leaves) {
		job = r.pool.builds[id]
	}
	if job == nil {
		requestedColumns := r.selectColumns(&p.Segment)
		if !includesLeaves(requestedColumns, leaves) || r.isCachedOrBuilding(id.toPartial()) { // no segment is fetched a third time
			requestedColumns = nil
		}
		job = r.startBuild(*p, requestedColumns, false)
	}
	job.waiterCount++
	r.pool.mutex.Unlock()

	select {
	case <-job.done:
		r.cache.memory.get(job.id) // sets the entry's lastRead
		return job.encoded, job.err
	case <-ctx.Done():
		r.pool.mutex.Lock()
		defer r.pool.mutex.Unlock()
		job.waiterCount--
		if job.waiterCount == 0 && r.pool.builds[job.id] == job {
			job.cancel()
			delete(r.pool.builds, job.id)
		}
		return nil, ctx.Err()
	}
}

// selectColumns returns, by leaf index, which columns of seg to build, or nil for all. The purpose
// of a disk cache is to reduce broker load, so with one all columns are built from a single fetch.
func (r *Rebuilder) selectColumns(seg *segment.Segment) []bool {
	if r.cache.disk != nil || seg.Derivation != segment.Decoded || seg.Archived || seg.IsStored() {
		return nil
	}
	return r.predictor.predictColumns(seg)
}

// isCachedOrBuilding is called with pool.mutex held.
func (r *Rebuilder) isCachedOrBuilding(id ID) bool {
	return r.pool.builds[id] != nil || r.cache.memory.has(id)
}

// Prefetch starts to build all columns of seg, if a build slot is free.
func (r *Rebuilder) Prefetch(seg *segment.Segment) { r.prefetchColumns(seg, nil) }

// ReadAhead is Prefetch for only the columns that are being scanned.
func (r *Rebuilder) ReadAhead(seg *segment.Segment) {
	if !r.cache.memory.has(GetID(r.tableID, seg).toPartial()) {
		r.prefetchColumns(seg, r.selectColumns(seg))
	}
}

func (r *Rebuilder) prefetchColumns(seg *segment.Segment, requestedColumns []bool) {
	id := GetID(r.tableID, seg)
	r.pool.mutex.Lock()
	defer r.pool.mutex.Unlock()
	if !r.isCachedOrBuilding(id) && r.pool.builds[id.toPartial()] == nil && r.pool.slots.TryAcquire(1) {
		r.startBuild(Part{Segment: *seg}, requestedColumns, true)
	}
}

// startBuild is called with pool.mutex held. hasSlot means that the caller has acquired a build slot for it.
func (r *Rebuilder) startBuild(p Part, requestedColumns []bool, hasSlot bool) *build {
	ctx, cancel := context.WithCancel(r.pool.background)
	id := GetID(r.tableID, &p.Segment)
	job := &build{id: id, requestedColumns: requestedColumns, done: make(chan struct{}), cancel: cancel}
	if requestedColumns != nil {
		job.id = id.toPartial()
	}
	r.pool.builds[job.id] = job
	r.pool.running.Go(func() {
		defer cancel()
		if !hasSlot {
			job.err = r.pool.slots.Acquire(ctx, 1)
		}
		if job.err == nil {
			job.encoded, job.err = r.rebuildPart(ctx, &p, requestedColumns)
			if job.err == nil {
				r.cache.Put(id, job.encoded)
			}
			r.pool.slots.Release(1)
		}
		if changed, ok := errors.AsType[*ChangedError](job.err); ok {
			r.onChanged(changed.Segment)
		}
		r.pool.mutex.Lock()
		defer r.pool.mutex.Unlock()
		if r.pool.builds[job.id] == job {
			delete(r.pool.builds, job.id)
		}
		close(job.done)
	})
	return job
}

// rebuildPart returns at least requestedColumns, or all columns if that is nil, and verifies their checksums.
func (r *Rebuilder) rebuildPart(ctx context.Context, p *Part, requestedColumns []bool) (encoded *segment.EncodedSegment, err error) {
	seg := p.CloneUncompressed()
	if encoded := r.cache.disk.get(GetID(r.tableID, seg), seg); encoded != nil {
		r.Stats.Hits.Add(1)
		return encoded, nil
	}
	if encoded, err := r.sliceFromPin(ctx, seg); encoded != nil || err != nil {
		r.Stats.Hits.Add(1)
		return encoded, err
	}
	r.Stats.Misses.Add(1)
	if seg.Derivation != segment.Decoded && seg.Derivation != segment.Saved {
		encoded, err = r.rebuildDerived(ctx, seg)
	} else {
		encoded, err = r.archive.readPart(ctx, p)
	}
	if seg.Derivation == segment.Decoded && encoded == nil && err == nil {
		encoded, _, err = r.records.readSegment(ctx, seg, requestedColumns)
		r.predictor.recordBuild()
		if isDeletedFromKafka(err) {
			encoded, fallbackErr := r.buildDeleted(ctx, seg)
			if encoded == nil {
				return nil, cmp.Or(fallbackErr, err)
			}
			return encoded, nil
		}
	}
	if err != nil && !kafka.IsTruncated(err) {
		return nil, err
	}
	if err == nil && requestedColumns != nil {
		if encoded, ok := encoded.BindPartial(seg); ok {
			return encoded, nil
		}
		// A decode error in an omitted column may have changed every column of its row.
		return r.rebuildPart(ctx, p, nil)
	}
	if err != nil || !encoded.Matches(seg) {
		return nil, &ChangedError{seg}
	}
	return encoded, nil
}

// EncodeRange builds and describes a new segment. seg gives its offset range, its revision and
// an estimate of KafkaBytes. The result may have no rows.
func (r *Rebuilder) EncodeRange(ctx context.Context, seg segment.Segment) (segment.Segment, error) {
	if err := r.pool.slots.Acquire(ctx, 1); err != nil {
		return seg, err
	}
	defer r.pool.slots.Release(1)
	m, err := r.mappings.GetMapping(ctx, seg.Revision)
	if err != nil {
		return seg, err
	}
	encoded, described, err := r.records.readSegment(ctx, &seg, nil)
	if err != nil {
		return seg, err
	}
	seg = *described
	if seg.RowCount > 0 {
		r.cache.Put(GetID(r.tableID, &seg), encoded)
		err = r.archive.FinalizeSegment(ctx, m, &seg, encoded)
	}
	return seg, err
}

// GetPart returns the uncompressed bytes of a segment, stored or not. In a cluster
// they may come from another node's cache.
func (r *Rebuilder) GetPart(ctx context.Context, p *Part) (*segment.EncodedSegment, error) {
	if r.peers == nil || p.IsStored() || r.cache.Has(GetID(r.tableID, &p.Segment)) {
		return r.getLeaves(ctx, p, p.GetAllLeaves())
	}
	data := make(sliceWriter, 0, p.Size())
	if n, err := r.peers.WriteRange(ctx, &data, r.tableID, &p.Segment, 0, p.Size()); err != nil || n < p.Size() {
		return r.getLeaves(ctx, p, p.GetAllLeaves())
	}
	return segment.NewEncodedSegment(&p.Segment, data), nil
}

// ReadSavedPart returns the uncompressed bytes of a stored or archived segment, without adding them to the cache.
func (r *Rebuilder) ReadSavedPart(ctx context.Context, p *Part) (*segment.EncodedSegment, error) {
	encoded, err := r.archive.readPart(ctx, p)
	if encoded == nil && err == nil {
		return r.GetPart(ctx, p)
	}
	return encoded, err
}

type sliceWriter []byte

func (w *sliceWriter) Write(p []byte) (int, error) {
	*w = append(slices.Grow(*w, len(p)), p...)
	return len(p), nil
}
