// Package indexer consumes a topic's partitions. It decodes each record once into
// an open segment in memory, and seals the segment by storing its description.
//
// Only offsets that are known to exist are fetched: callers list them from Kafka
// and pass them to [Indexer.CatchUp]. Any node may index any partition,
// because sealing is a compare-and-append.
package indexer

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
)

// ErrClosed means that the indexer has stopped, with its table or its node.
var ErrClosed = errors.New("the table is no longer indexed on this node")

// ErrStaleOffsets means that a partition's log start is now lower than in a [Request]. The caller must list the offsets again.
var ErrStaleOffsets = errors.New("a partition's log start has decreased")

// A Policy applies a table's settings to indexing.
type Policy interface {
	// GetPositions returns the stored positions of at least partitionCount partitions, initializing
	// those that have none. Afterwards the latest mapping can decode records from them.
	GetPositions(ctx context.Context, partitionCount int) ([]store.Position, error)
	// ReportTruncation is called for a truncation that discards an open segment, which covered the
	// offsets from sealed.Next to end. It must not block.
	ReportTruncation(truncated *kafka.TruncatedError, sealed store.Position, end int64)
	// GetSpec returns how rows are bucketed.
	GetSpec(*decode.Mapping) metadata.Spec
	// GetSegmentRowLimit returns the row count at which a segment is sealed.
	GetSegmentRowLimit() int64
	// HasHistory reports whether records that Kafka deletes before they are indexed must be recorded as a gap.
	HasHistory() bool
	// HasSaveDeadline reports whether the table retains history of a topic that has a retention limit,
	// so that rows must be saved before Kafka deletes their records.
	HasSaveDeadline() bool
	// IsSealDue reports whether retention requires an open segment to be sealed now.
	IsSealDue(kafkaBytes int64, openDuration time.Duration) bool
	// ArchiveIfExpiring writes a segment that is being sealed to the warehouse, and sets seg.Archived, if Kafka
	// may delete its records before they are saved as history. isDeleted means that Kafka has deleted some already.
	ArchiveIfExpiring(ctx context.Context, seg *segment.Segment, layout *segment.Layout, encoded *segment.EncodedSegment, isDeleted bool)
	// GetLease returns this node's lease on a partition, if it has one.
	GetLease(partition int32) store.Lease
}

// An Indexer indexes one table. It is safe for concurrent use.
type Indexer struct {
	pool       *Pool
	store      *store.Store
	tableID    string
	topic      *kafka.Topic
	mappings   *evolution.Log
	archive    *datafile.SegmentArchive
	policy     Policy
	ctx        context.Context // of the workers
	stop       context.CancelFunc
	wg         sync.WaitGroup
	mismatches evolution.MismatchCounter

	mu             sync.Mutex
	partitions     []*partition
	workerCount    int
	bytesPerOffset int64         // bytes per offset in the partition that was unlocked last
	progressed     chan struct{} // closed and replaced after each step
}

// Config has the arguments of [Pool.NewIndexer].
type Config struct {
	TableID  string
	Store    *store.Store
	Topic    *kafka.Topic
	Mappings *evolution.Log
	Archive  *datafile.SegmentArchive
	Policy   Policy
}

// NewIndexer returns an indexer that is idle until its first request.
func (p *Pool) NewIndexer(c Config) *Indexer {
	ix := &Indexer{
		pool: p, store: c.Store, tableID: c.TableID, topic: c.Topic, mappings: c.Mappings, archive: c.Archive, policy: c.Policy,
		progressed: make(chan struct{}),
	}
	ix.ctx, ix.stop = context.WithCancel(context.Background())
	return ix
}

// GetTableID returns the id of the indexer's table.
func (ix *Indexer) GetTableID() string { return ix.tableID }

// Close stops the workers, and discards the open segments.
func (ix *Indexer) Close() {
	ix.mu.Lock()
	ix.stop()
	partitions := ix.partitions
	ix.mu.Unlock()
	ix.wg.Wait()
	for _, p := range partitions {
		p.lock <- struct{}{}
		p.discardProgress()
		p.unlock()
	}
}

// A Request has the offsets to index up to. Nodes exchange it as JSON.
type Request struct {
	Partitions []int32
	// Offsets has all partitions of the topic.
	Offsets kafka.Offsets
	// Stale lists partitions whose position in the store differs from [Tail.Sealed].
	Stale []int32
}

// A BehindError means that the caller's context ended before indexing caught up. Its fields count offsets.
// Nodes exchange it as JSON.
type BehindError struct{ Indexed, Total int64 }

func (e *BehindError) Error() string {
	return fmt.Sprintf("still indexing: %d%% done, %d of %d offsets to go; try again shortly",
		100*e.Indexed/max(e.Total, 1), e.Total-e.Indexed, e.Total)
}

// CatchUp returns when each of req.Partitions is indexed up to its end offset, and has no open
// rows before its log start offset. Indexing continues if ctx ends first.
func (ix *Indexer) CatchUp(ctx context.Context, req Request) error {
	startedAt := time.Now()
	ix.mu.Lock()
	defer ix.mu.Unlock()
	for len(ix.partitions) < len(req.Offsets.End) {
		ix.partitions = append(ix.partitions, newPartition(ix, int32(len(ix.partitions))))
	}
	for _, number := range req.Stale {
		ix.partitions[number].target.reloadCount++
	}
	for _, number := range req.Partitions {
		p := ix.partitions[number]
		// Only a truncation puts the end offset below an offset that was read before the offsets were requested.
		if req.Offsets.End[number] < p.published.cursor.Next && p.movedAt.Before(req.Offsets.RequestedAt) {
			p.target.checkCount++
		}
	}
	for waiting := slices.Clone(req.Partitions); ; {
		var failure error
		waiting = slices.DeleteFunc(waiting, func(number int32) bool {
			p := ix.partitions[number]
			p.requestedAt = time.Now()
			target := partitionTarget{start: req.Offsets.Start[number], end: req.Offsets.End[number], reloadCount: p.target.reloadCount, checkCount: p.target.checkCount}
			if p.hasReached(target) {
				return true
			}
			if p.err != nil && p.failedAt.After(startedAt) {
				failure = p.err
				return false
			}
			p.target.start, p.target.end, p.err = max(p.target.start, target.start), max(p.target.end, target.end), nil
			return false
		})
		if len(waiting) == 0 {
			return nil
		}
		ix.startWorkers()
		if failure != nil {
			return failure
		}
		if err := ix.waitForStep(ctx); ix.ctx.Err() != nil {
			return ErrClosed
		} else if err != nil {
			return ix.getTimeoutCause(req, waiting)
		}
	}
}

// waitForStep is called with mu held. It releases mu until a worker finishes a step.
func (ix *Indexer) waitForStep(ctx context.Context) error {
	progressed := ix.progressed
	ix.mu.Unlock()
	defer ix.mu.Lock()
	select {
	case <-progressed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-ix.ctx.Done():
		return ix.ctx.Err()
	}
}

// getTimeoutCause returns the last failure of a waiting partition, or else a [BehindError].
func (ix *Indexer) getTimeoutCause(req Request, waiting []int32) error {
	behind := new(BehindError)
	for _, number := range req.Partitions {
		start, end := req.Offsets.Start[number], req.Offsets.End[number]
		behind.Total += end - start
		behind.Indexed += min(max(ix.partitions[number].published.cursor.Next, start), end) - start
	}
	for _, number := range waiting {
		if cause := ix.partitions[number].lastFailure; cause != nil {
			return cause
		}
	}
	return behind
}

// startWorkers starts workers for the partitions that have not reached their targets. It is called with mu held.
func (ix *Indexer) startWorkers() {
	for ix.workerCount < runtime.GOMAXPROCS(0)+1 && ix.ctx.Err() == nil {
		group, purpose := ix.claimTasks()
		if len(group) == 0 {
			return
		}
		ix.workerCount++
		ix.wg.Go(func() { ix.runWorker(group, purpose) })
	}
}

// A Tail is the part of a partition that is not sealed.
type Tail struct {
	// Sealed is this node's copy of the partition's position in the store.
	Sealed store.Position
	// Next is the exclusive end offset of the tail.
	Next int64
	// Segment is nil if the tail has no rows.
	Segment *segment.Segment
}

// CollectTails catches up, and returns the tail of each of req.Partitions. If seal is true,
// the open segments are sealed first, so the tails are empty.
func (ix *Indexer) CollectTails(ctx context.Context, req Request, seal bool) ([]Tail, error) {
	if err := ix.CatchUp(ctx, req); err != nil {
		return nil, err
	}
	tails := make([]Tail, 0, len(req.Partitions))
	err := ix.runWithLocks(ctx, req.Partitions, func(group []*partition) error {
		if seal {
			if err := ix.sealSegments(ctx, group...); err != nil {
				return err
			}
		}
		var g errgroup.Group
		g.SetLimit(maxConcurrentEncodes)
		for _, p := range group {
			tails = append(tails, Tail{Sealed: p.sealed, Next: p.cursor.Next})
			tail := &tails[len(tails)-1] // tails has enough capacity, so append never reallocates it
			g.Go(func() (err error) {
				tail.Segment, err = p.buildInterimSegment(ctx)
				return err
			})
		}
		return g.Wait()
	})
	return tails, err
}

// SealDueSegments seals the open segments for which [Policy.IsSealDue] is true, in partitions that have been requested before.
func (ix *Indexer) SealDueSegments(ctx context.Context, partitions []int32) error {
	return ix.runWithLocks(ctx, partitions, func(group []*partition) error {
		due := slices.DeleteFunc(slices.Clone(group), func(p *partition) bool {
			return p.open.getRowCount() == 0 || !ix.policy.IsSealDue(p.cursor.Bytes-p.open.kafkaBytes, time.Since(p.open.openedAt))
		})
		if err := ix.sealSegments(ctx, due...); !errors.Is(err, store.ErrConflict) {
			return err
		}
		return nil // another node has sealed these offsets
	})
}

// ReleasePartitions seals and unloads the partitions that were last requested before since,
// and for which shouldRelease returns true.
func (ix *Indexer) ReleasePartitions(ctx context.Context, since time.Time, shouldRelease func(partition int32) bool) error {
	var numbers []int32
	ix.mu.Lock()
	for _, p := range ix.partitions {
		if p.published.isLoaded && p.requestedAt.Before(since) && shouldRelease(p.number) {
			p.target.end, p.requestedAt, numbers = 0, time.Time{}, append(numbers, p.number)
		}
	}
	ix.mu.Unlock()
	return ix.runWithLocks(ctx, numbers, func(group []*partition) error {
		err := ix.sealSegments(ctx, group...)
		for _, p := range group {
			p.discardProgress()
		}
		if errors.Is(err, store.ErrConflict) { // another node has sealed these offsets
			return nil
		}
		return err
	})
}

// runWithLocks calls visit with groups of at most maxGroupSize locked partitions. numbers must be in ascending order.
func (ix *Indexer) runWithLocks(ctx context.Context, numbers []int32, visit func([]*partition) error) error {
	ix.mu.Lock()
	all := ix.partitions
	ix.mu.Unlock()
	for batch := range slices.Chunk(numbers, maxGroupSize) {
		var group []*partition
		var err error
		for _, number := range batch {
			select {
			case all[number].lock <- struct{}{}:
				group = append(group, all[number])
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err == nil {
			err = visit(group)
		}
		for _, p := range group {
			p.unlock()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// GetIndexedOffsets returns the next offset to index in each partition on this node, or -1 where no position is loaded.
func (ix *Indexer) GetIndexedOffsets() []int64 {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	offsets := slices.Repeat([]int64{-1}, len(ix.partitions))
	for i, p := range ix.partitions {
		if p.published.isLoaded {
			offsets[i] = p.published.cursor.Next
		}
	}
	return offsets
}

// ListOpenFlags returns the Partition, End and Flags of each open segment that starts at its partition's entry in positions.
func (ix *Indexer) ListOpenFlags(positions []store.Position) (open []segment.Segment) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	for i, p := range ix.partitions {
		if i < len(positions) && p.published.sealed == positions[i] && p.published.cursor.Next > positions[i].Next {
			open = append(open, segment.Segment{Partition: p.number, End: p.published.cursor.Next, Flags: p.publishedFlags})
		}
	}
	return open
}
