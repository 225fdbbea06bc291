package table

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/metadata"
)

// A LatestState is the saved rows of the namespace Latest, and all that is needed to continue after them. It is part
// of each durable snapshot, in two manifests that the other namespaces omit. It is immutable, and stored as JSON.
type LatestState struct {
	// ID is that of the snapshot that has saved it.
	ID    int64             `json:"id"`
	Files []SavedLatestFile `json:"files,omitempty"`
	// Positions has, by partition, where the records that the rows reflect end.
	Positions   []LatestPosition `json:"positions"`
	Truncations []Truncation     `json:"truncations,omitempty"`

	// Revision is the mapping whose view the rows conform to, and ViewSignature is that view's.
	Revision      int32  `json:"revision"`
	ViewSignature uint64 `json:"view"`
	// KeyRules is a hash of the rules by which keys were compared and rows were ordered and deleted.
	KeyRules uint64 `json:"key_rules"`
	// CheckedMillis is the [store.Table.CheckedMillis] of the last check for compacted records that the rows reflect.
	CheckedMillis int64 `json:"checked_ms,omitempty"`
	LatestSummary
}

// A LatestSummary has what the namespace Latest knows of the records that it has read.
type LatestSummary struct {
	// RecordCount counts the records that set or delete a row, and NullKeyCount those of them that are ignored for lack of a key.
	RecordCount  int64 `json:"records,omitempty"`
	NullKeyCount int64 `json:"null_keys,omitempty"`
	// HasRawKeys means that some key was compared by its bytes, although others are decoded.
	HasRawKeys bool `json:"raw_keys,omitempty"`
	// CompleteSinceMillis, if not 0, is the time before which Kafka deleted records that were never read.
	CompleteSinceMillis int64 `json:"complete_since_ms,omitempty"`
	// NewestWriter is the number of the writer of the newest change event that has a row, and NewestOrder is that event's order.
	NewestWriter int   `json:"newest_writer,omitempty"`
	NewestOrder  int64 `json:"newest_order,omitempty"`
}

// A SavedLatestFile is a stored data file of the namespace Latest.
type SavedLatestFile struct {
	Name string `json:"name"`
	// DeleteFiles have its dead rows, each once.
	DeleteFiles []string `json:"deletes,omitempty"`
	// LiveRows summarizes its other rows.
	LiveRows SavedRows `json:"live"`
}

// A LatestPosition is an offset of a partition, in the numbering of the namespace Latest.
type LatestPosition struct {
	// Rewinds and Generation are those of the partition's [store.Position] at the time.
	Rewinds    int64 `json:"rewinds,omitempty"`
	Generation int32 `json:"generation,omitempty"`
	// SequenceBase is added to that generation's offsets to form sequence numbers.
	SequenceBase int64 `json:"base,omitempty"`
	NextSequence int64 `json:"next"`
	// LastOrder is the order of the last record that had one.
	LastOrder int64 `json:"order,omitempty"`
	// Newest is the newest change event's position, if events have one.
	Newest SourcePosition `json:"newest,omitzero"`
}

// A SourcePosition is a change's position in its database's log, and its time there.
type SourcePosition struct {
	Order  int64 `json:"order"`
	Millis int64 `json:"ms"`
}

// A Truncation is a change event that has emptied its table.
type Truncation struct {
	Partition int32 `json:"partition"`
	Sequence  int64 `json:"sequence"`
	// Order is the event's position in its database's log or, if events have none, its time there.
	Order  int64 `json:"order"`
	Micros int64 `json:"us"`
}

// ListFileNames returns the names of the data files and delete files of s, which may be nil.
func (s *LatestState) ListFileNames() (names []string) {
	if s == nil {
		return nil
	}
	for _, f := range s.Files {
		names = append(append(names, f.Name), f.DeleteFiles...)
	}
	return names
}

// CountRows returns the live rows of s, which may be nil.
func (s *LatestState) CountRows() (rows SavedRows) {
	for i := 0; s != nil && i < len(s.Files); i++ {
		rows = rows.Merge(s.Files[i].LiveRows)
	}
	return rows
}

// GetID returns s.ID, or 0 if s is nil.
func (s *LatestState) GetID() int64 {
	if s == nil {
		return 0
	}
	return s.ID
}

// splitManifests separates the manifests of the namespace Latest from the others.
func splitManifests(all []*Manifest) (others, latest []*Manifest) {
	for _, m := range all {
		if m.IsLatest {
			latest = append(latest, m)
		} else {
			others = append(others, m)
		}
	}
	return others, latest
}

func findLatestState(manifests []*Manifest) *LatestState {
	if i := slices.IndexFunc(manifests, func(m *Manifest) bool { return m.LatestState != nil }); i >= 0 {
		return manifests[i].LatestState
	}
	return nil
}

// A LatestChange replaces the saved rows of the namespace Latest.
type LatestChange struct {
	// State is nil to remove them. The commit sets its ID.
	State *LatestState
	// Files has, by name, each file of State that the table does not have yet.
	Files map[string]*datafile.File
}

// SaveLatest commits change. It fails with [ErrFilesChanged] unless the table's saved rows are still those of the state previousID.
func (cm *Committer) SaveLatest(ctx context.Context, previousID int64, change LatestChange) error {
	return RetryOnConflict(ctx, func() error {
		s, err := cm.states.ReadState(ctx)
		if err != nil {
			return err
		}
		if s.Latest.GetID() != previousID || s.GetCurrentSnapshot() == nil {
			return ErrFilesChanged
		}
		return cm.Apply(ctx, s, Change{Operation: metadata.Replace, latest: &change})
	})
}

// addLatestChange adds change to commit, and describes the result in snapshot.
func (cm *Committer) addLatestChange(ctx context.Context, s *State, change *LatestChange, snapshot *metadata.Snapshot, commit *store.Commit) error {
	isPrevious, isNext := map[string]bool{}, map[string]bool{}
	for _, name := range change.State.ListFileNames() {
		isNext[name] = true
	}
	for _, name := range s.Latest.ListFileNames() {
		isPrevious[name] = true
		if !isNext[name] {
			commit.Remove = append(commit.Remove, store.Object{Kind: datafile.GetObjectKind(name), Name: name})
		}
	}
	for _, m := range s.latestManifests {
		commit.Remove = append(commit.Remove, store.Object{Kind: store.Manifest, Name: m.Name})
	}
	snapshot.Latest = nil
	if change.State == nil {
		return nil
	}
	state := *change.State
	state.ID = snapshot.ID
	var entries [2][]metadata.Entry // of data files, and of delete files
	for _, saved := range state.Files {
		for i, name := range append([]string{saved.Name}, saved.DeleteFiles...) {
			f, err := change.Files[name], error(nil)
			if f == nil {
				f, err = cm.files.OpenFile(ctx, name)
			}
			if err != nil {
				return err
			}
			if !isPrevious[name] {
				cm.files.cacheFile(f)
				commit.Add = append(commit.Add, f.ToObject())
			}
			file := LatestFile{File: f}
			if path := metadata.GetDataPath(cm.location, saved.Name); i > 0 {
				file.Paths = [2]string{path, path}
			}
			entries[min(i, 1)] = append(entries[min(i, 1)], file.toEntry())
		}
	}
	return cm.addLatestManifests(ctx, &state, entries, snapshot, commit)
}

func (cm *Committer) addLatestManifests(ctx context.Context, state *LatestState, entries [2][]metadata.Entry, snapshot *metadata.Snapshot, commit *store.Commit) error {
	m, err := cm.mappings.GetMapping(ctx, state.Revision)
	if err != nil {
		return err
	}
	columns := cm.schemas.getViewSchema(changes.GetView(m), state.NewestWriter)
	snapshot.Latest = &metadata.LatestRows{Sequence: snapshot.Sequence, SchemaID: columns.ID, Revision: m.Revision, Writer: state.NewestWriter}
	for i, counts := range []*metadata.Counts{&snapshot.Latest.Total, &snapshot.Latest.Deletes} {
		manifest := &Manifest{IsLatest: true, Millis: snapshot.TimestampMillis, Manifest: metadata.Manifest{
			Name: fmt.Sprintf("%x-latest%d.avro", snapshot.ID, i), SnapshotID: 1, Sequence: 1, Deletes: i == 1,
		}}
		if i == 0 {
			manifest.LatestState = state
		}
		body, err := manifest.Render(cm.location, columns, entries[i])
		if err != nil {
			return err
		}
		summary, err := json.Marshal(manifest)
		if err != nil {
			return err
		}
		*counts = manifest.GetLiveCounts()
		commit.Add = append(commit.Add, store.Object{Kind: store.Manifest, Name: manifest.Name, Summary: summary, Body: body})
	}
	return nil
}
