package table

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
)

// A Committer commits changes to a table as snapshots, by compare-and-swap on the table's sequence.
type Committer struct {
	tableID  string
	location string
	binding  int64
	store    *store.Store
	mappings *evolution.Log
	schemas  *schemaCache
	states   *StateReader
	files    *FileReader
	offsets  *OffsetTracker
	now      func() time.Time

	hasWriteVersion2 atomic.Bool
	// writeVersionRetryNanos is the Unix time before which raising the write version is not retried.
	writeVersionRetryNanos atomic.Int64
}

// Apply commits c on top of s. It fails with [store.ErrConflict] if s is no longer the table's current state.
func (cm *Committer) Apply(ctx context.Context, s *State, c Change) error {
	m, err := cm.selectMapping(ctx, s, &c)
	if err != nil {
		return err
	}
	// A file's name is a hash of its content, so one that is removed and added is unchanged.
	c.Add = slices.DeleteFunc(c.Add, func(f NewFile) bool {
		isUnchanged := c.Remove[f.Name]
		delete(c.Remove, f.Name)
		return isUnchanged
	})
	commit := store.Commit{
		Parent: s.Row.Sequence, ConsumedSegments: c.consumedSegments, Rewinds: c.rewinds, Generations: c.generations, Binding: c.binding, Gaps: c.Gaps, Recovery: c.recovery,
	}
	if c.Operation == "" {
		c.Operation = metadata.Delete
		if len(c.Add) > 0 {
			c.Operation = metadata.Overwrite
		}
	}
	if len(c.Add)+len(c.Remove)+len(c.Rewrite) > 0 || c.Operation == metadata.Append || c.startsEpoch || c.latest != nil {
		if err := cm.buildSnapshot(ctx, s, m, &c, &commit); err != nil {
			return err
		}
	}
	if err := cm.store.ApplyCommit(ctx, cm.tableID, commit); err != nil {
		return err
	}
	_, _ = cm.states.ReadState(ctx) // refreshes [StateReader.GetCachedState]; the commit succeeded even if this fails
	return nil
}

// selectMapping returns the mapping of the snapshot that c makes of s. It fails with [ErrFilesChanged] unless the added files conform to that.
func (cm *Committer) selectMapping(ctx context.Context, s *State, c *Change) (*decode.Mapping, error) {
	m, err := cm.mappings.Reload(ctx)
	parent := s.GetCurrentSnapshot()
	hasAllFiles := c.mapping == nil && (parent == nil || c.recovery != nil) // they then determine the epoch
	switch {
	case err != nil || hasAllFiles:
	case c.mapping != nil:
		m, err = cm.mappings.GetEpochMapping(ctx, c.mapping.Revision)
	default:
		m, err = cm.mappings.GetEpochMapping(ctx, parent.Revision)
	}
	for i := 0; i < len(c.Add) && err == nil; i++ {
		var isConforming bool
		isConforming, err = areConforming(ctx, cm.mappings, c.Add[i].Segments, m)
		if err != nil || isConforming {
			continue
		}
		if !hasAllFiles || m.Epoch == 0 {
			return nil, ErrFilesChanged
		}
		m, err = cm.mappings.GetMapping(ctx, m.Epoch-1)
		i = -1
	}
	return m, err
}

// buildSnapshot sets the snapshot of commit, and the objects that it adds and removes.
func (cm *Committer) buildSnapshot(ctx context.Context, s *State, m *decode.Mapping, c *Change, commit *store.Commit) error {
	if c.timestamp.IsZero() {
		c.timestamp = cm.now()
	}
	builder := cm.newSnapshotBuilder(s, m, c.Operation, c.timestamp)
	builder.snapshot.OldestFirst, builder.snapshot.Sequence = cm.canListOldestFirst(ctx), commit.GetSequence()
	if c.recovery != nil {
		builder.snapshot.ParentID = 0
	}
	if parent := s.GetCurrentSnapshot(); parent != nil {
		builder.snapshot.TimestampMillis = max(builder.snapshot.TimestampMillis, parent.TimestampMillis+1)
		previous, err := cm.mappings.GetEpochMapping(ctx, parent.Revision)
		if err != nil {
			return err
		}
		// An incremental reader would find a replaced column null: in later files if it
		// has the earlier schema, and in earlier files if it has this one.
		if c.startsEpoch && len(m.ListColumnChanges(previous)) > 0 {
			builder.snapshot.ParentID = 0
		}
	}
	commit.Add = builder.addFiles(c.Add)
	for _, old := range s.Manifests {
		hasRemovedFile := slices.ContainsFunc(old.Files, func(f FileInfo) bool { return c.Remove[f.Name] })
		if !hasRemovedFile && len(old.Files) > 0 && !slices.Contains(c.Rewrite, old) {
			continue
		}
		commit.Remove = append(commit.Remove, store.Object{Kind: store.Manifest, Name: old.Name})
		for _, info := range old.Files {
			f, err := cm.files.OpenFile(ctx, info.Name)
			if err != nil {
				return err
			}
			status := metadata.Existing
			if m.Columns.HasTypeColumn() && !old.HasTypeColumn { // see [ManifestRewriter.rewriteManifests]
				info.Snapshot = builder.snapshot.ID
			}
			if c.Remove[info.Name] {
				status, commit.Remove = metadata.Deleted, append(commit.Remove, f.ToObject())
			}
			builder.addEntry(old.Group, status, f, info)
		}
	}
	manifests, bodies, err := builder.renderManifests()
	if err != nil {
		return err
	}
	for i, manifest := range manifests {
		manifest.Finalized = c.Finalize
		summary, err := json.Marshal(manifest)
		if err != nil {
			return err
		}
		commit.Add = append(commit.Add, store.Object{Kind: store.Manifest, Name: manifest.Name, Summary: summary, Body: bodies[i]})
	}
	if parent := s.GetCurrentSnapshot(); parent != nil {
		builder.snapshot.Latest = parent.Latest
	}
	if c.latest != nil {
		if err := cm.addLatestChange(ctx, s, c.latest, builder.snapshot, commit); err != nil {
			return err
		}
	}
	commit.Snapshot, err = json.Marshal(builder.snapshot)
	return err
}

// ErrFilesChanged means that a file in [Change.Remove] was removed from the table by a concurrent commit.
var ErrFilesChanged = errors.New("a concurrent commit changed the table's files")

// Replace applies c, which may be based on an old state, to the table's current state.
// It fails with [ErrFilesChanged] unless that state has every file in c.Remove.
func (cm *Committer) Replace(ctx context.Context, c Change) error {
	return RetryOnConflict(ctx, func() error {
		s, err := cm.states.ReadState(ctx)
		if err != nil {
			return err
		}
		attempt := Change{Operation: c.Operation, Add: slices.Clone(c.Add), Finalize: c.Finalize, Gaps: c.Gaps}
		for _, info := range s.Files() {
			if c.Remove[info.Name] {
				attempt.Drop(info.Name)
			}
		}
		if len(attempt.Remove) < len(c.Remove) {
			return ErrFilesChanged
		}
		for _, m := range s.Manifests {
			if slices.ContainsFunc(c.Rewrite, func(old *Manifest) bool { return old.Name == m.Name }) {
				attempt.Rewrite = append(attempt.Rewrite, m)
			}
		}
		return cm.Apply(ctx, s, attempt)
	})
}

// RetryOnConflict calls change until it returns anything but [store.ErrConflict], or ctx ends.
func RetryOnConflict(ctx context.Context, change func() error) error {
	for {
		if err := change(); !errors.Is(err, store.ErrConflict) || ctx.Err() != nil {
			return err
		}
	}
}
