// Package latest serves a table as the newest row of each key.
//
// The table's owner saves the live rows to the warehouse, as of some position in each partition. Each node reads the
// key hashes of those rows, and then the keys of the table's segments after those positions. It computes which rows
// are superseded (dead), and responds to a load with the files that have the rows and position deletes for the dead ones.
// Where rows differ from their records, or many are dead, the load references a derived segment instead, which is
// rebuilt from its source like any other segment.
//
// All state of a [Tracker] is derived from the table, so nodes agree without communicating.
package latest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/job"
	"github.com/frazil-io/frazil/internal/storage/keyindex"
	"github.com/frazil-io/frazil/internal/table"
)

// A Tracker tracks the newest row of each key of one table. It is safe for concurrent use.
type Tracker struct {
	table  *table.Table
	config Config
	loads  *job.Coalescer[*table.Load]
	cancel context.CancelFunc

	// lock guards liveRows. The table's contents are read under the lock, so they are never older than the
	// contents that liveRows has indexed.
	lock     *semaphore.Weighted
	liveRows *liveRowIndex

	saveLock *semaphore.Weighted

	rowsRead, rowsToRead atomic.Int64
	lastSummary          atomic.Pointer[table.LatestSummary]
}

// Config has the arguments of [New].
type Config struct {
	Keys *keyindex.Pool
	// LoadTimeout is [table.Timing.LoadTimeout].
	LoadTimeout time.Duration
	Now         func() time.Time
	// IsSingleNode enables prefetching, as no other node's cache can have a segment.
	IsSingleNode bool
}

// New returns a tracker, which does no work until one of its methods is called.
func New(t *table.Table, config Config) *Tracker {
	tr := &Tracker{table: t, config: config, lock: semaphore.NewWeighted(1), saveLock: semaphore.NewWeighted(1)}
	var ctx context.Context
	ctx, tr.cancel = context.WithCancel(context.Background())
	tr.loads = job.NewCoalescer(ctx, tr.buildLoad)
	return tr
}

// Close stops the tracker and frees its index.
func (tr *Tracker) Close() error {
	tr.cancel()
	tr.loads.Wait()
	return tr.DropIndex(context.Background())
}

// DropIndex frees the index. It is rebuilt on demand.
func (tr *Tracker) DropIndex(ctx context.Context) error {
	return tr.withLock(ctx, tr.resetIndex)
}

func (tr *Tracker) withLock(ctx context.Context, fn func() error) error {
	if err := tr.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer tr.lock.Release(1)
	return fn()
}

func (tr *Tracker) resetIndex() error {
	if tr.liveRows == nil {
		return nil
	}
	index := tr.liveRows.keyIndex
	tr.liveRows = nil
	return index.Close()
}

// LoadTable returns a load with the current newest row of each key.
func (tr *Tracker) LoadTable(ctx context.Context) (*table.Load, error) {
	// The extra second lets the table's own load timeout expire first, as its error is more specific.
	timeoutCtx, cancel := context.WithTimeout(ctx, tr.config.LoadTimeout+time.Second)
	defer cancel()
	load, err := tr.loads.Do(timeoutCtx)
	if errors.Is(err, context.DeadlineExceeded) && timeoutCtx.Err() != nil && ctx.Err() == nil {
		percentDone := 100 * tr.rowsRead.Load() / max(tr.rowsToRead.Load(), 1)
		return nil, &table.BusyError{Operation: fmt.Sprintf("finding the newest row of each key: %d%% done", percentDone)}
	}
	return load, err
}

func (tr *Tracker) buildLoad(ctx context.Context) (load *table.Load, err error) {
	err = tr.withLock(ctx, func() error {
		c, err := tr.readContents(ctx, func(ctx context.Context) (*table.Contents, error) {
			return tr.table.Contents.GetPinnedContents(ctx, table.Latest)
		})
		if err == nil {
			err = tr.updateIndex(ctx, c)
		}
		if err == nil {
			load, err = tr.liveRows.publishLoad(ctx, c)
		}
		return err
	})
	return load, err
}

// IndexKeys indexes the keys of sealed segments, so that a load has few rows left to index. It reports whether
// it read any rows.
func (tr *Tracker) IndexKeys(ctx context.Context) (hasProgressed bool, err error) {
	err = tr.withLock(ctx, func() error {
		c, err := tr.readContents(ctx, tr.table.Columns.ReadConformingContents)
		if c != nil {
			err = tr.updateIndex(ctx, c)
			hasProgressed = tr.rowsRead.Load() > 0
		}
		return err
	})
	return hasProgressed, err
}

// GetSummary returns what this node last knew of the table's records, or else what s has saved.
func (tr *Tracker) GetSummary(s *table.State) table.LatestSummary {
	if summary := tr.lastSummary.Load(); summary != nil {
		return *summary
	}
	if s.Latest != nil {
		return s.Latest.LatestSummary
	}
	return table.LatestSummary{}
}

// errIndexStale means that the liveRowIndex no longer matches the table and must be rebuilt.
var errIndexStale = errors.New("the key index is stale and must be rebuilt")

// updateIndex updates liveRows to match c, and rebuilds it if it is stale. The caller must have the lock.
func (tr *Tracker) updateIndex(ctx context.Context, c *table.Contents) error {
	rules, err := getLivenessRules(changes.GetView(c.Mapping), c.Settings.LatestSettings, tr.table.Offsets.SavesLatestRows())
	if err != nil {
		return err
	}
	var knownTruncations truncations
	for {
		if tr.liveRows == nil {
			tr.liveRows = newLiveRowIndex(tr, rules, knownTruncations)
		}
		l, err := tr.liveRows, errIndexStale
		if l.rules == rules {
			err = l.syncSegments(ctx, c)
		}
		if err == nil {
			err = l.indexNewRows(ctx)
		}
		knownTruncations = nil
		if err == nil && !maps.Equal(l.seenTruncations, l.appliedTruncations) {
			err, knownTruncations = errIndexStale, l.seenTruncations
		}
		if err == nil {
			tr.lastSummary.Store(new(l.summary))
			return l.expireRows(ctx, rules.ttl.GetCutoff(tr.config.Now()))
		}
		if _, isIndexError := errors.AsType[*indexError](err); isIndexError || (l.isNew && !errors.Is(err, errIndexStale)) {
			return errors.Join(err, tr.resetIndex())
		}
		if !errors.Is(err, errIndexStale) {
			return err
		}
		if err := tr.resetIndex(); err != nil {
			return err
		}
	}
}

// An indexError is a failure of the key index, after which the index must be discarded.
type indexError struct{ error }
