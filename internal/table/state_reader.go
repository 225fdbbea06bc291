package table

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
)

// A StateReader reads a table's state and sealed segments from the store, and caches them.
type StateReader struct {
	tableID  string
	location string
	binding  int64
	store    *store.Store
	topic    *kafka.Topic
	mappings *evolution.Log
	settings *settingsCache

	// rowError, if set, fails every read.
	rowError error
	guard    func(context.Context) error
	// onNewVersion is called when a newer version replaces the cached state.
	onNewVersion func()
	state        atomic.Pointer[State]
	lastSealed   atomic.Pointer[sealedSegments]
}

// SetGuard sets a check that precedes each read of the state, and whose error fails the read.
// It must be called before the table is used.
func (r *StateReader) SetGuard(guard func(context.Context) error) { r.guard = guard }

// CheckGuard runs the check from [StateReader.SetGuard], if there is one.
func (r *StateReader) CheckGuard(ctx context.Context) error {
	if r.guard == nil {
		return nil
	}
	return r.guard(ctx)
}

// AdoptRow takes the settings from the table's row, unless newer ones are known, and the ids that discovery has added to it.
func (r *StateReader) AdoptRow(row store.Table) {
	identity, err := ParseIdentity(row)
	if err == nil && row.Binding == r.binding {
		r.topic.AdoptIdentity(identity)
	}
	r.settings.adoptRow(row)
}

// GetCachedState returns the state as this node last read it.
func (r *StateReader) GetCachedState() *State { return r.state.Load() }

// ReadState returns the table's current state in the store.
func (r *StateReader) ReadState(ctx context.Context) (*State, error) {
	if err := r.CheckGuard(ctx); err != nil {
		return nil, err
	}
	known := r.GetCachedState()
	row, err := r.store.GetTable(ctx, r.tableID)
	if err != nil {
		return nil, mapNotFoundToRetired(err)
	}
	return r.readStateAtVersion(ctx, known, row.Version)
}

func mapNotFoundToRetired(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return ErrRetired
	}
	return err
}

// readStateAtVersion returns the state at version or later. It reads only the changes since the cached state.
// known is the state that was cached before version was read from the store.
func (r *StateReader) readStateAtVersion(ctx context.Context, known *State, version int64) (*State, error) {
	if r.rowError != nil {
		return nil, r.rowError
	}
	if version < known.Row.Version {
		r.store.EndIncarnation()
		return nil, store.ErrReplaced
	}
	old := r.state.Load()
	if old.Row.Version >= version {
		return old, nil
	}
	h, err := r.store.GetHistory(ctx, r.tableID, old.Row.Sequence)
	if err != nil {
		return nil, mapNotFoundToRetired(err)
	}
	if h.Table.Binding != r.binding {
		return nil, ErrOutdated
	}
	s, err := r.buildState(old, &h)
	if err != nil {
		return nil, fmt.Errorf("read the table's state: %w", err)
	}
	r.AdoptRow(s.Row)
	r.lastSealed.Store(nil) // it is of an older version, and may be large
	r.onNewVersion()
	for !r.state.CompareAndSwap(old, s) {
		old = r.state.Load()
		if old.Row.Version >= s.Row.Version {
			break
		}
	}
	return s, nil
}

func (r *StateReader) buildState(old *State, h *store.History) (_ *State, err error) {
	s := &State{Row: h.Table, Tags: h.Tags, Gaps: h.Gaps, Generations: h.Generations, lowestOffsets: map[int32]int64{}}
	s.Settings, err = ParseSettings(h.Table.Settings)
	if err != nil {
		return nil, err
	}
	s.mappingSettings = old.mappingSettings
	if old.Row.Version < 0 || old.Row.Settings != s.Row.Settings {
		s.mappingSettings = s.Settings.GetMappingSettings()
	}
	for _, listing := range old.Snapshots {
		if _, listed := slices.BinarySearch(h.ListedSequences, listing.Sequence); listed {
			s.Snapshots = append(s.Snapshots, listing)
		}
	}
	snapshots, err := unmarshalAll[metadata.Snapshot](h.Snapshots)
	if err != nil {
		return nil, err
	}
	for _, snapshot := range snapshots {
		s.Snapshots = append(s.Snapshots, snapshot.Render(r.location))
	}

	s.Manifests, err = unmarshalAll[Manifest](h.Manifests)
	if err != nil {
		return nil, err
	}
	slices.Sort(h.CurrentManifestNames)
	for _, m := range slices.Concat(old.Manifests, old.latestManifests) {
		if _, current := slices.BinarySearch(h.CurrentManifestNames, m.Name); current {
			s.Manifests = append(s.Manifests, m)
		}
	}
	sortManifests(s.Manifests)
	s.Manifests, s.latestManifests = splitManifests(s.Manifests)
	s.Latest = findLatestState(s.latestManifests)
	for m, f := range s.Files() {
		s.flags = segment.AddFlagCounts(s.flags, f.Flags...)
		for _, offsets := range f.Ranges {
			if !s.isTrimmable(m, f) {
				break
			}
			if lowest, ok := s.lowestOffsets[offsets.Partition]; !ok || offsets.Start < lowest {
				s.lowestOffsets[offsets.Partition] = offsets.Start
			}
			s.hasDivergedRows = s.hasDivergedRows || s.ClipToLog(offsets, nil) != offsets
		}
	}
	return s, nil
}

func (r *StateReader) readSealedState(ctx context.Context) (*sealedState, error) {
	if err := r.CheckGuard(ctx); err != nil {
		return nil, err
	}
	for {
		known, earlier := r.GetCachedState(), cmp.Or(r.lastSealed.Load(), new(sealedSegments))
		raw, err := r.store.GetSealedStateSince(ctx, r.tableID, earlier.version, earlier.positions)
		if err != nil {
			return nil, mapNotFoundToRetired(err)
		}
		sealed := &sealedState{revision: raw.Table.Revision}
		sealed.State, err = r.readStateAtVersion(ctx, known, raw.Table.Version)
		if err != nil {
			return nil, err
		}
		if sealed.Row.Sequence != raw.Table.Sequence {
			continue
		}
		if sealed.Row.State != store.Serving && sealed.Row.State != store.Building {
			return nil, ErrRetired
		}
		segments, err := earlier.applyUpdate(&raw)
		if err != nil {
			return nil, err
		}
		r.lastSealed.Store(segments)
		sealed.sealedSegments = *segments
		return sealed, nil
	}
}

// ReadSealedContents returns the contents without querying Kafka, and so without open segments.
func (r *StateReader) ReadSealedContents(ctx context.Context) (*Contents, error) {
	sealed, err := r.readSealedState(ctx)
	if err != nil {
		return nil, err
	}
	m, err := r.mappings.GetMapping(ctx, max(sealed.revision, r.mappings.GetLatestMapping().Revision))
	return &Contents{sealed.State, sealed.positions, sealed.pending, nil, m}, err
}

// readManifests returns the snapshot at sequence, and its manifests outside the namespace Latest.
func (r *StateReader) readManifests(ctx context.Context, sequence int64) (*metadata.Snapshot, []*Manifest, error) {
	snapshot, all, err := r.readAllManifests(ctx, sequence)
	manifests, _ := splitManifests(all)
	return snapshot, manifests, err
}

func (r *StateReader) readAllManifests(ctx context.Context, sequence int64) (*metadata.Snapshot, []*Manifest, error) {
	if s := r.state.Load(); s.Row.Sequence == sequence && s.GetCurrentSnapshot() != nil {
		return s.GetCurrentSnapshot(), slices.Concat(s.Manifests, s.latestManifests), nil
	}
	body, summaries, err := r.store.GetSnapshotManifests(ctx, r.tableID, sequence)
	if err != nil {
		return nil, nil, err
	}
	manifests, err := unmarshalAll[Manifest](summaries)
	if err != nil {
		return nil, nil, err
	}
	sortManifests(manifests)
	snapshot := new(metadata.Snapshot)
	return snapshot, manifests, json.Unmarshal(body, snapshot)
}
