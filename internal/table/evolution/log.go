// Package evolution evolves a table's mapping as the records of its topic change. It
// detects formats, fetches schemas and infers columns, and stores each revision before
// any segment can use it.
package evolution

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/registry"
)

// A Log is the sequence of revisions of one table's mapping. It is safe for concurrent use.
type Log struct {
	tableID, topic string
	store          Storage
	registry       *registry.Client

	mu       sync.Mutex
	mappings []*decode.Mapping // by revision

	editLock      *semaphore.Weighted
	missingAt     map[registry.Ref]time.Time // when the last lookup that returned ErrNotFound started; guarded by editLock
	storedMissing map[registry.Ref]bool      // the missing schemas that are recorded in store; guarded by editLock

	backoffUntil atomic.Int64 // Unix nanoseconds until which IsBehindRegistry skips the registry, after a timeout
}

// NewLog returns the log of a table. It reads no revision.
func NewLog(tableID, topic string, s Storage, r *registry.Client) *Log {
	return &Log{
		tableID: tableID, topic: topic, store: s, registry: r, mappings: []*decode.Mapping{decode.NewMapping()},
		editLock: semaphore.NewWeighted(1), missingAt: map[registry.Ref]time.Time{}, storedMissing: map[registry.Ref]bool{},
	}
}

// GetLatestMapping returns the newest mapping that this node has loaded.
func (l *Log) GetLatestMapping() *decode.Mapping {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mappings[len(l.mappings)-1]
}

// GetMapping returns the mapping at revision, reloading the log if necessary.
func (l *Log) GetMapping(ctx context.Context, revision int32) (*decode.Mapping, error) {
	if revision > l.GetLatestMapping().Revision {
		if _, err := l.Reload(ctx); err != nil {
			return nil, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if revision < 0 || int(revision) >= len(l.mappings) {
		return nil, fmt.Errorf("the database has no revision %d of the table's mapping", revision)
	}
	return l.mappings[revision], nil
}

// Reload reads any new revisions, and returns the newest mapping.
func (l *Log) Reload(ctx context.Context) (*decode.Mapping, error) {
	knownRevision := l.GetLatestMapping().Revision
	bodies, err := l.store.ListRevisions(ctx, l.tableID, knownRevision)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, body := range bodies {
		if int(knownRevision)+1+i < len(l.mappings) {
			continue
		}
		var revision decode.Revision
		if err := json.Unmarshal(body, &revision); err != nil {
			return nil, fmt.Errorf("read the table's mapping: %w", err)
		}
		next, err := l.mappings[len(l.mappings)-1].Apply(&revision)
		if err != nil {
			return nil, err
		}
		l.mappings = append(l.mappings, next)
	}
	return l.mappings[len(l.mappings)-1], nil
}

// commitEdit calls draft on an edit of base and stores the revision. It returns the newest mapping:
// base if nothing changed, or the result of a concurrent edit if that was stored first.
//
// If a field has got a new type, a second revision makes that its primary. The first is then
// the last of its epoch, and can decode the new type's records into the old column.
func (l *Log) commitEdit(ctx context.Context, base *decode.Mapping, draft func(*decode.Edit) error) (*decode.Mapping, error) {
	isForOldRows := false
	m, err := l.commitRevision(ctx, base, func(e *decode.Edit) error {
		err := draft(e)
		isForOldRows = e.IsForOldRows
		return err
	})
	for err == nil && m.HasUnresolvedPrimaries() {
		m, err = l.commitRevision(ctx, m, func(e *decode.Edit) error {
			e.IsForOldRows = isForOldRows
			e.ResolvePrimaries()
			return nil
		})
	}
	return m, err
}

func (l *Log) commitRevision(ctx context.Context, base *decode.Mapping, draft func(*decode.Edit) error) (*decode.Mapping, error) {
	if err := l.editLock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.editLock.Release(1)
	if latest := l.GetLatestMapping(); latest != base {
		return latest, nil
	}
	e := base.NewEdit()
	if err := draft(e); err != nil {
		return base, err
	}
	revision := e.GetRevision()
	if revision == nil {
		return base, nil
	}
	body, err := json.Marshal(revision)
	if err != nil {
		return nil, err
	}
	err = l.store.AddRevision(ctx, l.tableID, base.Revision+1, body)
	if err != nil && !errors.Is(err, store.ErrConflict) {
		return nil, err
	}
	// Mappings are built only from stored revisions, so every node decodes identically.
	next, reloadErr := l.Reload(ctx)
	if reloadErr == nil && next == base {
		return nil, err
	}
	return next, reloadErr
}

// GetEpochMapping returns the newest mapping that has the epoch of the one at revision.
func (l *Log) GetEpochMapping(ctx context.Context, revision int32) (*decode.Mapping, error) {
	m, err := l.GetMapping(ctx, revision)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mappings[sort.Search(len(l.mappings), func(i int) bool { return l.mappings[i].Epoch > m.Epoch })-1], nil
}

// GetFilePlan returns the mapping that has decoded seg, and the plan whose layout its file has.
func (l *Log) GetFilePlan(ctx context.Context, seg *segment.Segment) (*decode.Mapping, *decode.Plan, error) {
	widened, err := l.GetMapping(ctx, max(seg.Revision, seg.WidenedRevision))
	if err != nil {
		return nil, nil, err
	}
	m, err := l.GetMapping(ctx, seg.Revision)
	if err != nil {
		return nil, nil, err
	}
	return m, widened.GetPlan(m), nil
}

// AddGenerationColumn stores a revision with the column _kafka_generation, unless the mapping has it. The mapping must be of version 2.
func (l *Log) AddGenerationColumn(ctx context.Context) error {
	m, err := l.Reload(ctx)
	for err == nil && !m.Columns.HasGeneration {
		m, err = l.commitEdit(ctx, m, func(e *decode.Edit) error {
			e.AddGenerationColumn()
			return nil
		})
	}
	return err
}
