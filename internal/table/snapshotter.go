package table

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/indexer"
	"github.com/frazil-io/frazil/metadata"
)

// A Snapshotter collects the partitions' tails from the indexers, and commits them as appends.
type Snapshotter struct {
	topic     *kafka.Topic
	now       func() time.Time
	cluster   Cluster // nil on a single node
	indexer   *indexer.Indexer
	states    *StateReader
	offsets   *OffsetTracker
	packer    *FilePacker
	committer *Committer
	repairer  *Repairer
	rewriter  *ManifestRewriter
	columns   *ColumnChanger
}

// collectSegments returns every segment up to offsets.End: the sealed state, and the open segments
// that follow it. If seal is set, open segments are sealed first and none is returned.
//
// The tails are collected before the sealed state is read. A tail that was sealed in between is in
// the sealed state, whose position then covers the end offset without the tail, unless there has been
// a leader election since it was read. On any other mismatch, the partition's tail is requested again.
func (sn *Snapshotter) collectSegments(ctx context.Context, offsets kafka.Offsets, seal bool) (*sealedState, []segment.Segment, error) {
	req := indexer.Request{Offsets: offsets}
	for p := range offsets.End {
		req.Partitions = append(req.Partitions, int32(p))
	}
	tails := make([]indexer.Tail, len(offsets.End))
	for {
		collected, err := sn.collectTails(ctx, req, seal)
		isRepairAttempted, repairErr := sn.repairer.repairTruncation(ctx, err)
		if isRepairAttempted {
			if repairErr != nil {
				return nil, nil, repairErr
			}
			return nil, nil, store.ErrConflict // offsets may predate the truncation
		}
		if err != nil {
			return nil, nil, err
		}
		for i, p := range req.Partitions {
			tails[p] = collected[i]
		}
		sealed, err := sn.states.readSealedState(ctx)
		if err != nil {
			return nil, nil, err
		}
		var open []segment.Segment
		req.Partitions = nil
		for p, tail := range tails {
			switch position, end := sealed.positions[p], offsets.End[p]; {
			case tail.Sealed == position && tail.Next >= end:
				if tail.Segment != nil {
					open = append(open, *tail.Segment)
				}
			case position.Next < end || position.Rewinds != tail.Sealed.Rewinds,
				sn.topic.IsValidationRequired(&kafka.Cursor{Partition: position.Partition, Epoch: position.Epoch}):
				req.Partitions = append(req.Partitions, int32(p))
			}
		}
		req.Stale = req.Partitions
		if len(req.Partitions) == 0 {
			return sealed, open, nil
		}
	}
}

func (sn *Snapshotter) collectTails(ctx context.Context, req indexer.Request, seal bool) ([]indexer.Tail, error) {
	if sn.cluster == nil {
		return sn.indexer.CollectTails(ctx, req, seal)
	}
	return sn.cluster.CollectTails(ctx, sn.indexer, req, seal)
}

// CommitSnapshot makes a durable snapshot of every record committed so far, unless
// the newest one has them all, with the same columns.
func (sn *Snapshotter) CommitSnapshot(ctx context.Context) error {
	return RetryOnConflict(ctx, func() error {
		timestamp := sn.now()
		offsets, err := sn.offsets.FetchOffsets(ctx)
		if err != nil {
			return err
		}
		return sn.commitSnapshotAt(ctx, offsets, timestamp)
	})
}

// commitSnapshotAt commits only once every partition is indexed up to offsets.End, so a table
// that is still being backfilled has no snapshot with a part of the topic.
func (sn *Snapshotter) commitSnapshotAt(ctx context.Context, offsets kafka.Offsets, timestamp time.Time) error {
	sealed, _, err := sn.collectSegments(ctx, offsets, true)
	if err != nil {
		return err
	}
	tail, err := sn.columns.conformTail(ctx, sealed, nil, false)
	if errors.Is(err, errMustConvert) {
		return cmp.Or(sn.columns.waitForConversion(ctx, sealed.State, time.Time{}, false), store.ErrConflict)
	}
	if err != nil {
		return err
	}
	m := tail.mapping
	if sn.rewriter.isRewriteRequired(sealed.State, m) {
		_, err := sn.rewriter.manifestRewrites.Do(ctx)
		return cmp.Or(err, store.ErrConflict) // the rewrite has made the sealed state stale
	}
	if current := sealed.GetCurrentSnapshot(); len(sealed.pending) == 0 && current != nil && current.SchemaID == m.SchemaID {
		return nil
	}
	c := Change{Operation: metadata.Append, timestamp: timestamp, mapping: m, Gaps: tail.gaps}
	c.Add, err = sn.packer.Pack(ctx, sealed.Settings.GetSpec(m), tail.pending)
	if err != nil {
		return err
	}
	for i := range sealed.pending {
		consumed := sealed.positions[sealed.pending[i].Partition]
		consumed.Next = sealed.pending[i].Start
		c.consumedSegments = append(c.consumedSegments, consumed)
	}
	return sn.committer.Apply(ctx, sealed.State, c)
}
