package table

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/job"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

const convertingOperation = "converting old rows to a column's new type"

// errMustConvert means that the caller is to call [ColumnChanger.waitForConversion], and then start again.
var errMustConvert = errors.New("the table's files are of an earlier epoch than its newest mapping")

// A ColumnChanger selects the mapping of each load and append, and starts the conversion of old rows when columns change.
type ColumnChanger struct {
	tableID     string
	store       *store.Store
	mappings    *evolution.Log
	loadTimeout time.Duration
	segments    *segmentConverter
	files       *fileConverter
	mismatches  *mismatchChecker

	conversions *job.Coalescer[struct{}]
	// tailCache has the pending and open segments that were rewritten.
	tailCache *conversionCache

	mu sync.Mutex
	// startedAt is when this node first found that the table must leave the epoch startedEpoch.
	startedAt    time.Time
	startedEpoch int32
	lastErr      error
	// upgradeRetryAt is when this node next tries to leave mapping version 1.
	upgradeRetryAt time.Time
}

// ApplySettings makes the mapping follow the stored settings, and returns it.
func (cc *ColumnChanger) ApplySettings(ctx context.Context) (*decode.Mapping, error) {
	return applySettings(ctx, cc.store, cc.tableID, cc.mappings)
}

func applySettings(ctx context.Context, s *store.Store, tableID string, mappings *evolution.Log) (*decode.Mapping, error) {
	return mappings.ApplySettings(ctx, func(ctx context.Context) (evolution.Settings, error) {
		row, err := s.GetTable(ctx, tableID)
		if err != nil {
			return evolution.Settings{}, mapNotFoundToRetired(err)
		}
		settings, err := ParseSettings(row.Settings)
		return settings.GetMappingSettings(), err
	})
}

// getNewestMapping returns the newest mapping, after making it follow the settings of sealed.
func (cc *ColumnChanger) getNewestMapping(ctx context.Context, sealed *sealedState) (*decode.Mapping, error) {
	m, err := cc.mappings.GetMapping(ctx, max(sealed.revision, cc.mappings.GetLatestMapping().Revision))
	if err != nil || sealed.mappingSettings.IsAppliedTo(m) {
		return m, err
	}
	cc.mu.Lock()
	isDue := m.Columns.IsVersion2 || time.Now().After(cc.upgradeRetryAt)
	if isDue {
		cc.upgradeRetryAt = time.Now().Add(upgradeCheckInterval)
	}
	cc.mu.Unlock()
	if !isDue {
		return m, nil
	}
	return cc.ApplySettings(ctx)
}

// A conformingTail is the pending and open segments of a table, made to conform to a mapping.
type conformingTail struct {
	mapping       *decode.Mapping
	pending, open []segment.Segment
	// gaps are the offsets of the pending segments that Kafka deleted before they could be rewritten.
	gaps []store.Gap
}

// conformTail returns the served mapping of sealed, with its pending segments and open. It fails with errMustConvert
// if a conversion is worth a wait, and with [store.ErrConflict] if it has changed a column.
// isLoad applies [isLoadBlocked].
func (cc *ColumnChanger) conformTail(ctx context.Context, sealed *sealedState, open []segment.Segment, isLoad bool) (tail conformingTail, err error) {
	newest, err := cc.getNewestMapping(ctx, sealed)
	if err != nil {
		return tail, err
	}
	m, err := getServedMapping(ctx, cc.mappings, sealed.State)
	if err != nil {
		return tail, err
	}
	if m.Epoch < newest.Epoch {
		if (isLoad && isLoadBlocked(m, newest)) || time.Now().Before(cc.getWaitDeadline(m.Epoch)) {
			return tail, errMustConvert
		}
		cc.StartConversion()
	}
	cc.tailCache.pruneResults(sealed.pending, open)
	pending, err := cc.segments.conformSegments(ctx, cc.tailCache, sealed.State, sealed.pending, m)
	if err != nil {
		return tail, err
	}
	conformingOpen, err := cc.segments.conformSegments(ctx, cc.tailCache, sealed.State, open, m)
	if err != nil {
		return tail, err
	}
	tail = conformingTail{pending: pending.segments, open: conformingOpen.segments, gaps: pending.gaps}
	tail.mapping, err = cc.mappings.GetEpochMapping(ctx, m.Revision) // the rewrites may have added columns
	if err != nil || m.Epoch < newest.Epoch {
		return tail, err
	}
	columnID, err := cc.mismatches.findColumn(ctx, sealed.State, tail.mapping, tail.pending, tail.open)
	if err != nil || columnID == 0 {
		return tail, err
	}
	changed, err := cc.mappings.ChangeToString(ctx, tail.mapping, columnID)
	if err == nil && changed != tail.mapping {
		err = store.ErrConflict
	}
	return tail, err
}

// isLoadBlocked reports whether a load must not use the served mapping, because a number's type has changed since. Mapping version 1
// is exempt: such a table has always had those values in _kafka_extra, and its conversion may have to rewrite every file.
func isLoadBlocked(served, newest *decode.Mapping) bool {
	return served.Columns.IsVersion2 && newest.BlockingRevision > served.Revision
}

// getWaitDeadline returns the time until which loads and appends wait for a conversion that they could do without.
func (cc *ColumnChanger) getWaitDeadline(servedEpoch int32) time.Time {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	if cc.startedAt.IsZero() || cc.startedEpoch != servedEpoch {
		cc.startedAt, cc.startedEpoch, cc.lastErr = time.Now(), servedEpoch, nil
	}
	if cc.lastErr != nil {
		return cc.startedAt
	}
	return cc.startedAt.Add(cc.loadTimeout)
}

// waitForConversion runs a conversion until it ends, or until deadline. It returns an
// error only if the table cannot be served without that conversion, and mustServe is set.
func (cc *ColumnChanger) waitForConversion(parent context.Context, s *State, deadline time.Time, mustServe bool) error {
	m, err := getServedMapping(parent, cc.mappings, s)
	if err != nil {
		return err
	}
	isBlocking := mustServe && isLoadBlocked(m, cc.mappings.GetLatestMapping())
	if !isBlocking {
		deadline = cc.getWaitDeadline(m.Epoch)
	}
	ctx, cancel := context.WithDeadline(parent, deadline)
	defer cancel()
	_, err = cc.conversions.Do(ctx)
	switch {
	case !isBlocking || err == nil || parent.Err() != nil:
		return parent.Err()
	case ctx.Err() != nil:
		return &BusyError{fmt.Sprintf("%s: %d%% done", convertingOperation, cc.files.getPercentDone())}
	default:
		return fmt.Errorf("%s: %w", convertingOperation, err)
	}
}

// StartConversion converts old rows in the background, if a column has changed.
func (cc *ColumnChanger) StartConversion() { cc.conversions.Start() }

func (cc *ColumnChanger) runConversion(ctx context.Context) error {
	err := cc.files.convertFiles(ctx)
	if err != nil && ctx.Err() == nil && !IsInterruption(err) {
		cc.files.log.Warn("cannot convert old rows to the new columns", "error", err)
	}
	cc.mu.Lock()
	defer cc.mu.Unlock()
	cc.lastErr = err
	return err
}

// A ConversionStatus describes the conversion of a table's old rows, as this node knows it.
type ConversionStatus struct {
	// Mapping is the served mapping.
	Mapping *decode.Mapping
	// IsPending means that the table's files do not yet have the columns that its settings and records require.
	IsPending   bool
	PercentDone int64
	// Err is why the last attempt failed, or nil.
	Err error
}

// GetStatus returns the status of the conversion of s. It starts one that is pending.
func (cc *ColumnChanger) GetStatus(ctx context.Context, s *State) (ConversionStatus, error) {
	m, err := getServedMapping(ctx, cc.mappings, s)
	if err != nil {
		return ConversionStatus{}, err
	}
	status := ConversionStatus{Mapping: m, IsPending: m.Epoch < cc.mappings.GetLatestMapping().Epoch}
	if status.IsPending {
		cc.mu.Lock()
		status.PercentDone, status.Err = cc.files.getPercentDone(), cc.lastErr
		cc.mu.Unlock()
		cc.StartConversion()
	}
	return status, nil
}

// ReadConformingContents is [StateReader.ReadSealedContents] with the served mapping. It returns nil if a pending segment does not conform to that.
func (cc *ColumnChanger) ReadConformingContents(ctx context.Context) (*Contents, error) {
	c, err := cc.files.states.ReadSealedContents(ctx)
	if err != nil {
		return nil, err
	}
	c.Mapping, err = getServedMapping(ctx, cc.mappings, c.State)
	if err != nil {
		return nil, err
	}
	isConforming, err := areConforming(ctx, cc.mappings, c.Pending, c.Mapping)
	if !isConforming {
		return nil, err
	}
	return c, nil
}
