package table

import (
	"context"
	"time"

	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// SavedRows summarizes rows that are in the warehouse.
type SavedRows struct {
	Count int64 `json:"count"`
	// Oldest and Newest are record timestamps in milliseconds. They are valid if Count > 0.
	Oldest int64 `json:"oldest"`
	Newest int64 `json:"newest"`
}

// Merge returns the summary of both sets of rows.
func (r SavedRows) Merge(o SavedRows) SavedRows {
	switch {
	case o.Count == 0:
		return r
	case r.Count == 0:
		return o
	}
	return SavedRows{r.Count + o.Count, min(r.Oldest, o.Oldest), max(r.Newest, o.Newest)}
}

// HasExpired reports whether every record of a file is older than the history span.
func (s Settings) HasExpired(f *FileInfo, now time.Time) bool {
	return s.History > 0 && s.History != Forever && now.Sub(time.UnixMilli(f.Newest)) > time.Duration(s.History)
}

// A SavedRowCounter counts a table's rows in the warehouse, for the confirmation of changes that delete them.
type SavedRowCounter struct {
	tableID  string
	store    *store.Store
	mappings *evolution.Log
	now      func() time.Time
	states   *StateReader
	files    *FileReader
	offsets  *OffsetTracker
}

// CountSavedRows returns the rows that deleting the table's directory would delete.
// Snapshots share rows, so it is those of the newest or of a tagged one, whichever has most.
func (sc *SavedRowCounter) CountSavedRows(ctx context.Context) (SavedRows, error) {
	c, err := sc.states.ReadSealedContents(ctx)
	if err != nil {
		return SavedRows{}, err
	}
	largest, err := sc.countCurrentRows(ctx, c)
	if err != nil {
		return SavedRows{}, err
	}
	if live := c.Latest.CountRows(); live.Count > largest.Count {
		largest = live
	}
	for _, sequence := range c.Tags {
		_, summaries, err := sc.store.GetSnapshotManifests(ctx, sc.tableID, sequence)
		if err != nil {
			return SavedRows{}, err
		}
		manifests, err := unmarshalAll[Manifest](summaries)
		if err != nil {
			return SavedRows{}, err
		}
		manifests, _ = splitManifests(manifests)
		tagged, err := sc.countRows(ctx, manifests, nil)
		if err != nil {
			return SavedRows{}, err
		}
		if tagged.Count > largest.Count {
			largest = tagged
		}
	}
	return largest, nil
}

// CountRowsDeletedBy returns the saved rows that the table retains under its
// current settings and would not under next, now or once Kafka deletes their records.
func (sc *SavedRowCounter) CountRowsDeletedBy(ctx context.Context, next Settings) (SavedRows, error) {
	c, err := sc.states.ReadSealedContents(ctx)
	if err != nil {
		return SavedRows{}, err
	}
	current, now, policy := c.Settings, sc.now(), sc.offsets.GetPolicy()
	if rows := countLatestRowsDeletedBy(c.State, next, now, sc.offsets.IsCompacted()); rows.Count > 0 {
		return rows, nil
	}
	switch {
	case next.History == 0 && current.History > 0:
		return sc.countCurrentRows(ctx, c)
	case next.History > 0 && next.History < current.History:
		return sc.countRows(ctx, c.Manifests, func(f *FileInfo) bool { return next.HasExpired(f, now) })
	case next.History == 0 && next.Margin > current.Margin && policy != nil && policy.Retention > 0:
		cutoff := now.Add(time.Duration(next.Margin) - policy.Retention).UnixMilli()
		return sc.countRows(ctx, c.Manifests, func(f *FileInfo) bool { return f.Oldest < cutoff })
	}
	return SavedRows{}, nil
}

// countLatestRowsDeletedBy is [SavedRowCounter.CountRowsDeletedBy] for the namespace Latest.
func countLatestRowsDeletedBy(s *State, next Settings, now time.Time, isCompacted bool) (rows SavedRows) {
	current := s.Settings
	if (next.LatestTTL == KafkaTTL && current.LatestTTL != KafkaTTL) || (next.IsLatestOff && !current.IsLatestOff && !isCompacted) {
		return s.Latest.CountRows()
	}
	isShorter := next.LatestTTL > 0 && (current.LatestTTL == NoTTL || next.LatestTTL < current.LatestTTL)
	for i := 0; isShorter && s.Latest != nil && i < len(s.Latest.Files); i++ {
		if live := s.Latest.Files[i].LiveRows; live.Oldest < next.LatestTTL.GetCutoff(now).UnixMilli() {
			rows = rows.Merge(live)
		}
	}
	return rows
}

// countCurrentRows counts the saved rows of the newest snapshot, and of the archived segments after it.
func (sc *SavedRowCounter) countCurrentRows(ctx context.Context, c *Contents) (SavedRows, error) {
	rows, err := sc.countRows(ctx, c.Manifests, nil)
	if err != nil {
		return rows, err
	}
	for i := range c.Pending {
		seg := &c.Pending[i]
		if !seg.Archived {
			continue
		}
		m, err := sc.mappings.GetMapping(ctx, seg.Revision)
		if err != nil {
			return rows, err
		}
		oldest, newest := sc.now().UnixMicro(), sc.now().UnixMicro()
		if times := &seg.Chunks[m.Layout.FindLeafIndex(schema.TimestampID)].Stats; times.Bounded {
			oldest, newest = times.GetIntBounds()
		}
		rows = rows.Merge(SavedRows{seg.RowCount, oldest / 1000, newest / 1000})
	}
	return rows, nil
}

// countRows counts the saved rows of the files that match, or of all files if matches is nil.
func (sc *SavedRowCounter) countRows(ctx context.Context, manifests []*Manifest, matches func(*FileInfo) bool) (rows SavedRows, err error) {
	for _, m := range manifests {
		isSaved := m.Stored || sc.offsets.IsCompacted()
		var selected SavedRows // counts files
		var names []string
		for i := range m.Files {
			if f := &m.Files[i]; (isSaved || f.Archived) && (matches == nil || matches(f)) {
				selected, names = selected.Merge(SavedRows{1, f.Oldest, f.Newest}), append(names, f.Name)
			}
		}
		selected.Count, err = sc.countFileRows(ctx, m, names)
		if err != nil {
			return rows, err
		}
		rows = rows.Merge(selected)
	}
	return rows, nil
}

// countFileRows counts the rows of some of a manifest's files. It reads no description if that is all of them.
func (sc *SavedRowCounter) countFileRows(ctx context.Context, m *Manifest, names []string) (rowCount int64, err error) {
	if len(names) == len(m.Files) {
		return m.GetLiveCounts().RowCount, nil
	}
	for _, name := range names {
		f, err := sc.files.OpenFile(ctx, name)
		if err != nil {
			return 0, err
		}
		for i := range f.Segments {
			rowCount += f.Segments[i].RowCount
		}
	}
	return rowCount, nil
}
