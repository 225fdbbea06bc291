package table

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// Contents are a consistent read of a table's state, and of its pending and open segments.
type Contents struct {
	*State
	Positions     []store.Position
	Pending, Open []segment.Segment
	Mapping       *decode.Mapping
}

// A ContentsReader determines the segments that a load shows.
type ContentsReader struct {
	topic       *kafka.Topic
	mappings    *evolution.Log
	log         *slog.Logger
	now         func() time.Time
	loadTimeout time.Duration
	states      *StateReader
	offsets     *OffsetTracker
	trimmer     *Trimmer
	rewriter    *ManifestRewriter
	snapshotter *Snapshotter
	columns     *ColumnChanger
	pinner      *segmentPinner
	flags       *flagCounter
}

// ReadLiveContents returns the contents of a load of [Live].
func (r *ContentsReader) ReadLiveContents(ctx context.Context) (*Contents, error) {
	return r.readContents(ctx, Live)
}

// GetPinnedContents returns the contents of a load of ns, with its expiring segments pinned.
func (r *ContentsReader) GetPinnedContents(ctx context.Context, ns Namespace) (*Contents, error) {
	source := Live
	if ns == Committed {
		source = Committed
	}
	for attempt := 1; ; attempt++ {
		c, err := r.readContents(ctx, source)
		if err != nil {
			return nil, err
		}
		isDeleted, err := r.pinner.pinExpiring(ctx, ns, c)
		if err != nil || !isDeleted || attempt == maxPinAttempts {
			return c, err
		}
	}
}

// readContents waits up to the load timeout for a conversion of old rows, apart from the timeout of each attempt.
func (r *ContentsReader) readContents(ctx context.Context, ns Namespace) (*Contents, error) {
	for deadline := time.Now().Add(r.loadTimeout); ; {
		c, err := r.attemptRead(ctx, ns)
		if err == nil && ns == Live {
			r.flags.recordLoad(c)
		}
		if !errors.Is(err, errMustConvert) {
			return c, err
		}
		if err := r.columns.waitForConversion(ctx, r.states.GetCachedState(), deadline, true); err != nil {
			return nil, err
		}
	}
}

func (r *ContentsReader) attemptRead(parent context.Context, ns Namespace) (*Contents, error) {
	ctx, cancel := context.WithTimeout(parent, r.loadTimeout)
	defer cancel()
	isBehindRegistry := make(chan bool, 1)
	go func() { isBehindRegistry <- ns == Live && r.mappings.IsBehindRegistry(ctx) }()
	var sealed *sealedState
	var tail conformingTail
	err := RetryOnConflict(ctx, func() error {
		requestTime := r.now()
		offsets, err := r.offsets.queryOffsets(ctx, r.topic.ListOffsets) // not batched, so that a load waits for no other table
		if err == nil {
			sealed, tail.open, err = r.reconcileWithLog(ctx, ns, offsets, requestTime)
		}
		if err == nil && ns == Live {
			tail, err = r.columns.conformTail(ctx, sealed, tail.open, true)
		} else if err == nil {
			tail.mapping, err = r.mappings.GetMapping(ctx, sealed.GetCurrentSnapshot().Revision)
		}
		return err
	})
	mustSyncSubjects := <-isBehindRegistry
	if errors.Is(err, store.ErrConflict) || errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil && !isDependencyUnavailable(err) {
		err = &BusyError{"waiting for a change to the table"}
	}
	if err != nil {
		return nil, err
	}
	// Columns are added for the schemas of records first, and only then for subject versions that no record uses.
	if mustSyncSubjects {
		if err := r.mappings.SyncSubjects(ctx); err != nil {
			r.log.Warn("cannot add the subject's newest version", "error", err)
		}
	}
	if ns == Live {
		tail.mapping, err = r.mappings.GetEpochMapping(parent, tail.mapping.Revision)
	}
	return &Contents{sealed.State, sealed.positions, tail.pending, tail.open, tail.mapping}, err
}

// reconcileWithLog returns the sealed state and the open segments. It first commits the changes that
// remove the records before offsets.Start and any invalid bloom filter.
func (r *ContentsReader) reconcileWithLog(ctx context.Context, ns Namespace, offsets kafka.Offsets, requestTime time.Time) (sealed *sealedState, open []segment.Segment, err error) {
	for {
		if ns == Live {
			sealed, open, err = r.snapshotter.collectSegments(ctx, offsets, false)
		} else {
			sealed, err = r.states.readSealedState(ctx)
		}
		switch {
		case err != nil:
		case ns == Committed && sealed.GetCurrentSnapshot() == nil, ns == Live && sealed.hasDeletedPending(offsets.Start):
			err = r.snapshotter.commitSnapshotAt(ctx, offsets, requestTime)
		case sealed.isTrimRequired(offsets.Start):
			err = r.trimmer.Trim(ctx)
			if ctx.Err() != nil {
				err = &BusyError{"removing records that Kafka has deleted"}
			} else if err == nil && r.states.GetCachedState().isTrimRequired(offsets.Start) {
				err = store.ErrConflict // the log start has decreased, so the offsets are queried again
			}
		default:
			var isInvalid bool
			isInvalid, err = r.rewriter.hasInvalidFilters(ctx, sealed.State)
			if err != nil || !isInvalid {
				return sealed, open, err
			}
			err = r.rewriter.RemoveInvalidFilters(ctx)
			if ctx.Err() != nil {
				err = &BusyError{"removing bloom filters from files that were written before a column became a long"}
			}
		}
		if err != nil {
			return nil, nil, err
		}
	}
}
