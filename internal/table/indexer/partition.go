package indexer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
)

// A partition is one partition's progress on this node.
//
// Invariant: the open segment covers the offsets in [sealed.Next, cursor.Next).
type partition struct {
	ix     *Indexer
	number int32

	// lock guards the next group of fields. It may be held across I/O.
	lock chan struct{}
	progress
	open        openSegment
	lastInterim *segment.Segment
	interimIDs  []datafile.ID // cached interim segments, which share the open segment's pages

	// The indexer's mu guards the rest.
	published      progress            // as of the last unlock
	publishedFlags []segment.FlagCount // of the open segment, likewise
	target         partitionTarget
	isClaimed      bool
	movedAt        time.Time
	requestedAt    time.Time // zero if this node does not index the partition
	err            error     // suspends indexing until the next request
	failedAt       time.Time
	lastFailure    error // cleared by a successful step
}

type progress struct {
	isLoaded bool // sealed has been read from the store
	sealed   store.Position
	cursor   kafka.Cursor
	// bytesPerOffset is the average in the last fetch.
	bytesPerOffset int64
	// reloadCount and checkCount are the counts of the last target whose reload and check are done.
	reloadCount, checkCount int
}

// A partitionTarget is the progress that has been requested of a partition.
type partitionTarget struct {
	start, end int64
	// reloadCount counts requests to read the position from the store again, and
	// checkCount counts requests to check whether Kafka has truncated the log.
	reloadCount, checkCount int
}

func newPartition(ix *Indexer, number int32) *partition {
	return &partition{ix: ix, number: number, lock: make(chan struct{}, 1)}
}

// hasReached is called with the indexer's mu held.
func (p *partition) hasReached(target partitionTarget) bool {
	s := &p.published
	return s.isLoaded && s.reloadCount >= target.reloadCount && s.checkCount >= target.checkCount &&
		s.sealed.Next >= target.start && s.cursor.Next >= target.end && !p.ix.topic.IsValidationRequired(&s.cursor)
}

// unlock publishes the partition's progress to waiting requests, and releases its lock.
func (p *partition) unlock() {
	p.ix.pool.setMemoryUsage(p, p.open.estimateMemory())
	var open segment.Segment
	if p.open.rows != nil {
		p.open.rows.DescribeFlags(&open)
	}
	p.ix.mu.Lock()
	p.publishedFlags = open.Flags
	if p.cursor.Next != p.published.cursor.Next {
		p.movedAt = time.Now()
	}
	p.published, p.ix.bytesPerOffset = p.progress, cmp.Or(p.bytesPerOffset, p.ix.bytesPerOffset)
	p.ix.mu.Unlock()
	<-p.lock
}

// resumeFrom moves the cursor to a stored position, unless that position is loaded already.
func (p *partition) resumeFrom(position store.Position) {
	if !p.isLoaded || position != p.sealed {
		p.discardProgress()
		p.isLoaded, p.sealed = true, position
		p.cursor = kafka.Cursor{Partition: p.number, Next: position.Next, Epoch: position.Epoch}
	}
}

// discardProgress releases the open segment, and marks the position as not loaded.
func (p *partition) discardProgress() {
	p.closeSegment()
	p.isLoaded, p.cursor.Next = false, p.sealed.Next
}

// discardTruncated is discardProgress after a truncation, which may have removed rows of the open segment.
func (p *partition) discardTruncated(truncated *kafka.TruncatedError) {
	if p.open.getRowCount() > 0 {
		p.ix.policy.ReportTruncation(truncated, p.sealed, p.cursor.Next)
	}
	p.discardProgress()
}

func (p *partition) closeSegment() {
	for _, id := range p.interimIDs {
		p.ix.pool.cache.Remove(id)
	}
	p.open.release()
	p.interimIDs, p.lastInterim = nil, nil
}

// buildInterimSegment describes the current rows of the open segment, and caches their bytes.
func (p *partition) buildInterimSegment(ctx context.Context) (*segment.Segment, error) {
	if p.open.getRowCount() == 0 {
		return nil, nil
	}
	if p.lastInterim == nil || p.lastInterim.RowCount != p.open.getRowCount() {
		encoded := p.open.rows.BuildInterimSegment()
		seg := p.open.describeSegment(p.sealed.Next, &p.cursor, encoded)
		if err := p.ix.archive.ArchiveIfCompacted(ctx, seg, encoded); err != nil {
			return nil, err
		}
		id := datafile.GetID(p.ix.tableID, seg)
		p.ix.pool.cache.PutInterim(id, encoded)
		p.lastInterim, p.interimIDs = seg, append(p.interimIDs, id)
	}
	return p.lastInterim, nil
}

// sealSegments stores the open segments of locked partitions, in one transaction.
func (ix *Indexer) sealSegments(ctx context.Context, group ...*partition) error {
	sealing := slices.DeleteFunc(slices.Clone(group), func(p *partition) bool { return p.open.getRowCount() == 0 })
	seals, finish := make([]store.Seal, len(sealing)), make([]func(), len(sealing))
	var g errgroup.Group
	g.SetLimit(maxConcurrentEncodes)
	for i, p := range sealing {
		g.Go(func() error {
			encoded := p.open.rows.BuildSegment()
			seg := p.open.describeSegment(p.sealed.Next, &p.cursor, encoded)
			if err := ix.archive.FinalizeSegment(ctx, p.open.rows.Mapping, seg, encoded); err != nil {
				return err
			}
			if !seg.Archived {
				ix.policy.ArchiveIfExpiring(ctx, seg, p.open.rows.Mapping.Layout, encoded, p.open.isDeleted)
			}
			body, err := segment.Encode(*seg)
			seals[i] = store.Seal{From: p.sealed, Next: seg.End, Epoch: seg.Epoch, Segment: body, Lease: ix.policy.GetLease(p.number)}
			finish[i] = func() {
				p.closeSegment()
				p.sealed.Next, p.sealed.Epoch = seg.End, seg.Epoch
				ix.pool.cache.Put(datafile.GetID(ix.tableID, seg), encoded) // recent data is read most
			}
			return err
		})
	}
	if err := g.Wait(); err != nil || len(seals) == 0 {
		return err
	}
	// Each seal has its partition's lease. The caller's table lease is removed from ctx,
	// because being fenced by it would look like a conflict, and be retried forever.
	err := ix.store.ApplySeals(store.WithLease(ctx, store.Lease{}), ix.tableID, seals...)
	if errors.Is(err, store.ErrFenced) {
		err = store.ErrConflict
	}
	for i, p := range sealing {
		if err == nil {
			finish[i]()
		} else if errors.Is(err, store.ErrConflict) {
			p.discardProgress()
		}
	}
	return err
}

// skipToLogStart queries the log start offset again before it skips, because the one in a request
// may be from before a discontinuity. Such a request fails with [ErrStaleOffsets].
func (p *partition) skipToLogStart(ctx context.Context) error {
	err := p.ix.topic.CheckPosition(ctx, &kafka.Cursor{Partition: p.number, Next: p.sealed.Next})
	if deleted, ok := errors.AsType[*kafka.OffsetDeletedError](err); ok {
		return p.skipTo(ctx, deleted.Start)
	}
	return cmp.Or(err, ErrStaleOffsets)
}

// skipTo moves the partition past records that Kafka has deleted. An open
// segment whose first records are deleted is indexed again from start, unless it is sealed as history.
func (p *partition) skipTo(ctx context.Context, start int64) error {
	if p.open.getRowCount() > 0 && p.ix.policy.HasSaveDeadline() {
		p.open.isDeleted = true
		if err := p.ix.sealSegments(ctx, p); err != nil || p.sealed.Next >= start {
			return err
		}
	}
	seal := store.Seal{From: p.sealed, Next: start, Epoch: p.ix.topic.GetLeaderEpoch(p.number)}
	if p.ix.policy.HasHistory() {
		seal.Lost = store.Gap{Partition: p.number, Generation: p.sealed.Generation, Start: p.sealed.Next, End: start}
		if p.open.getRowCount() == 0 { // the offsets before the cursor had no rows
			seal.Lost.Start = p.cursor.Next
		}
	}
	err := p.ix.store.ApplySeals(ctx, p.ix.tableID, seal)
	position := p.sealed
	position.Next, position.Epoch = start, seal.Epoch
	p.discardProgress()
	if err == nil {
		p.resumeFrom(position)
	}
	return err
}
