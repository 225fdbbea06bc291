package indexer

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/bits"
	"time"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/storage/store"
)

const (
	// maxGroupSize is how many partitions share a fetch, or a seal.
	maxGroupSize = 128
	// maxConcurrentEncodes is how many segments of a group are encoded, or archived, at once.
	maxConcurrentEncodes = 16
	// A partition is fetched as a tail, not a backfill, while its lag is within both of these limits.
	maxTailOffsets = 1 << 15
	maxTailBytes   = 16 << 20
	// minPooledFetchBytes is the minimum fetch size for which a partition gets pooled buffers under memory pressure.
	minPooledFetchBytes = 256 << 10
	// defaultBytesPerOffset is the estimate before the first fetch.
	defaultBytesPerOffset = 1 << 10
)

// A task is a claimed partition, and its target at the time of the claim.
type task struct {
	*partition
	claimedTarget partitionTarget
	err           error
}

// claimTasks selects partitions for a worker: as many with a small lag as fit in one fetch,
// or else one with a large lag. It selects them in order, so that few are partly indexed at once,
// and a partition that is sealed to free memory yields one segment rather than many.
// It is called with mu held.
func (ix *Indexer) claimTasks() (group []task, purpose kafka.Purpose) {
	var backfill *partition
	var groupLag, groupLagBytes int64
	interleaves := ix.policy.HasSaveDeadline()
	for _, p := range ix.partitions {
		if p.isClaimed || p.err != nil || p.requestedAt.IsZero() || p.hasReached(p.target) {
			continue
		}
		partitionLag := max(p.target.end-p.published.cursor.Next, 0)
		if !p.published.isLoaded {
			partitionLag = 0
		}
		partitionLagBytes := partitionLag * cmp.Or(p.published.bytesPerOffset, ix.bytesPerOffset, defaultBytesPerOffset)
		if partitionLag > maxTailOffsets || partitionLag*p.published.bytesPerOffset > maxTailBytes {
			if backfill == nil || (interleaves && p.getBackfillRound() < backfill.getBackfillRound()) {
				backfill = p
			}
		} else if len(group) == 0 || (len(group) < maxGroupSize && groupLag <= maxTailOffsets && groupLagBytes+partitionLagBytes <= kafka.MaxFetchBytes) {
			group = append(group, task{partition: p, claimedTarget: p.target})
			groupLag, groupLagBytes = groupLag+partitionLag, groupLagBytes+partitionLagBytes
		}
	}
	purpose = kafka.Tail
	if len(group) == 0 && backfill != nil {
		group, purpose = []task{{partition: backfill, claimedTarget: backfill.target}}, kafka.Backfill
	}
	for _, t := range group {
		t.isClaimed = true
	}
	return group, purpose
}

// getBackfillRound increases each time that the partition's distance from its log start doubles. Taking the lowest round
// first advances every partition past the records that expire next, and leaves few segments half full. It is called with mu held.
func (p *partition) getBackfillRound() int {
	return bits.Len64(uint64(max(p.published.cursor.Next-p.target.start, 0) * p.published.bytesPerOffset / MaxSegmentBytes))
}

func (ix *Indexer) runWorker(group []task, purpose kafka.Purpose) {
	for len(group) > 0 {
		stalled := ix.runStep(ix.ctx, group, purpose)

		ix.mu.Lock()
		for _, t := range group {
			p := t.partition
			p.isClaimed = false
			if errors.Is(t.err, store.ErrConflict) {
				continue // its position is read again
			}
			p.err, p.lastFailure, p.failedAt = t.err, t.err, time.Now()
			if stalled || t.err != nil {
				p.target.start, p.target.end = 0, 0 // they may be past a truncation; waiting requests set them again
			}
		}
		close(ix.progressed)
		ix.progressed = make(chan struct{})
		group, purpose = ix.claimTasks()
		if len(group) == 0 || ix.ctx.Err() != nil {
			group = nil
			ix.workerCount--
		} else {
			ix.startWorkers()
		}
		ix.mu.Unlock()
	}
}

// runStep fetches and indexes once for group, and reports whether the fetch advanced no cursor.
func (ix *Indexer) runStep(ctx context.Context, group []task, purpose kafka.Purpose) (stalled bool) {
	slots := ix.pool.slots[purpose]
	if err := slots.Acquire(ctx, 1); err != nil {
		return true
	}
	defer slots.Release(1)
	for _, t := range group {
		t.lock <- struct{}{}
	}
	fetching := ix.prepareTasks(ctx, group)
	cursors := make([]*kafka.Cursor, len(fetching))
	for i, t := range fetching {
		// A read_committed fetch returns only stable offsets, so the cursor has no upper bound.
		t.cursor.End = math.MaxInt64
		if t.cursor.Next >= t.claimedTarget.end {
			t.cursor.End = t.cursor.Next
		}
		cursors[i] = &t.cursor
	}
	if len(fetching) > 0 {
		stalled = true
		results := ix.topic.Fetch(ctx, purpose, cursors)
		fetchedAt := time.Now()
		for i, t := range fetching {
			from := t.cursor
			t.err = t.consumeBatches(ctx, results[i], fetchedAt)
			stalled = stalled && t.cursor.Next == from.Next
			if t.cursor.Next > from.Next && t.cursor.Bytes > from.Bytes {
				t.bytesPerOffset = (t.cursor.Bytes - from.Bytes) / (t.cursor.Next - from.Next)
			}
		}
		for _, t := range fetching {
			if stalled && t.err == nil && t.cursor.Next < t.claimedTarget.end { // the log may have been truncated to before that offset
				t.err = t.checkTruncation(ctx, t.claimedTarget.end)
			}
		}
	}
	for _, t := range group {
		t.unlock()
	}
	ix.pool.enforceBudget(ctx) // while the slot is held, or other tables would fetch faster than this can seal
	return stalled
}

// prepareTasks loads positions, checks for truncation and skips deleted offsets. It returns the tasks that are ready to fetch.
func (ix *Indexer) prepareTasks(ctx context.Context, group []task) (fetching []*task) {
	var positions []store.Position
	var err error
	for i := range group {
		t := &group[i]
		if !t.isLoaded || t.reloadCount < t.claimedTarget.reloadCount {
			if positions == nil && err == nil {
				positions, err = ix.policy.GetPositions(ctx, int(group[len(group)-1].number)+1)
			}
			t.err = err
			if err == nil {
				t.resumeFrom(positions[t.number])
				t.reloadCount = t.claimedTarget.reloadCount
			}
			if err == nil && t.cursor.Next > t.claimedTarget.end {
				t.err = t.checkTruncation(ctx, t.cursor.Next)
			}
			continue // it is claimed again, now that its lag is known
		}
		if t.checkCount < t.claimedTarget.checkCount {
			t.err = t.checkTruncation(ctx, t.cursor.Next)
			if t.err != nil {
				continue
			}
			t.checkCount = t.claimedTarget.checkCount
		}
		if t.sealed.Next < t.claimedTarget.start {
			t.err = t.skipToLogStart(ctx)
		}
		if t.err == nil {
			fetching = append(fetching, t)
		}
	}
	return fetching
}

// checkTruncation queries whether the partition has been truncated to before offset. After a leader
// election that is left to the next fetch, which also finds the offset where the logs diverge.
func (p *partition) checkTruncation(ctx context.Context, offset int64) error {
	err := p.ix.topic.CheckPosition(ctx, &kafka.Cursor{Partition: p.number, Next: offset})
	truncated, isTruncated := errors.AsType[*kafka.TruncatedError](err)
	if err == nil || kafka.IsOffsetDeleted(err) || (isTruncated && p.ix.topic.IsValidationRequired(&p.cursor)) {
		return nil
	}
	if isTruncated {
		p.discardTruncated(truncated)
	}
	return err
}

// consumeBatches appends fetched batches to the open segment, and seals each segment that ends.
func (p *partition) consumeBatches(ctx context.Context, batches kafka.Batches, fetchedAt time.Time) error {
	usesPooledBuffers := batches.Size() >= minPooledFetchBytes || p.ix.pool.GetOpenBytes() < p.ix.pool.budget/2
	appender := &recordAppender{
		Indexer: p.ix, ctx: ctx, open: &p.open, cursor: &p.cursor, generation: p.sealed.Generation, fetchedAt: fetchedAt,
		usesPooledBuffers: usesPooledBuffers, sealSegment: func() error { return p.ix.sealSegments(ctx, p) }, mismatches: &p.ix.mismatches,
	}
	if p.open.getRowCount() > 0 && batches.Size() > 0 && p.open.rows.Mapping.Epoch < p.ix.mappings.GetLatestMapping().Epoch {
		if err := appender.sealSegment(); err != nil { // every further row would have to be converted
			return err
		}
	}
	err := batches.Walk(&p.cursor, appender.appendRecord)
	var deleted *kafka.OffsetDeletedError
	var truncated *kafka.TruncatedError
	switch {
	case errors.As(err, &deleted):
		return p.skipTo(ctx, deleted.Start)
	case errors.As(err, &truncated):
		p.discardTruncated(truncated)
	}
	return err
}
