package recovery

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"strconv"
	"time"

	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/storage/warehouse"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
)

// An Exporter writes a table's checkpoints and Iceberg metadata to its directory. It is not safe for concurrent use.
type Exporter struct {
	table *table.Table
	guard *Guard
	// collectionGrace is how long an unused object stays in the directory.
	collectionGrace time.Duration
	now             func() time.Time

	// lastCheckpoint is the newest checkpoint that this exporter has seen completed, or nil.
	lastCheckpoint *checkpoint
	// unusedSince has, by key, the time since which an object has not been referenced by lastCheckpoint.
	unusedSince map[string]time.Time
}

// NewExporter returns the exporter of the table that guard belongs to.
func NewExporter(guard *Guard, collectionGrace time.Duration, now func() time.Time) *Exporter {
	return &Exporter{table: guard.table, guard: guard, collectionGrace: collectionGrace, now: now, unusedSince: map[string]time.Time{}}
}

// Export writes the table's current state to its directory, which is a complete table after every step.
func (e *Exporter) Export(ctx context.Context) error {
	t := e.table
	s, err := t.States.ReadState(ctx)
	if err != nil || s.GetCurrentSnapshot() == nil {
		return err
	}
	if s.Settings.History == 0 && s.Row.Exported == 0 && len(listStoredManifests(s)) == 0 && s.Latest == nil {
		return e.guard.retryOptionalCheck(ctx)
	}
	if e.lastCheckpoint == nil || e.lastCheckpoint.Digest != computeDigest(s) || s.Row.Exported > e.lastCheckpoint.Sequence || !e.hasVersionHint(ctx, e.lastCheckpoint) {
		if err := table.RetryOnConflict(ctx, func() error { return e.exportOnce(ctx) }); err != nil {
			return err
		}
	}
	for key, since := range e.unusedSince {
		if e.now().Sub(since) > e.collectionGrace {
			if err := t.Directory.Delete(ctx, key); err != nil {
				return err
			}
			delete(e.unusedSince, key)
		}
	}
	return nil
}

// hasVersionHint reports whether the version hint names a checkpoint's metadata file. A delayed write can revert the hint.
func (e *Exporter) hasVersionHint(ctx context.Context, c *checkpoint) bool {
	hint, err := e.table.Directory.Get(ctx, versionHintKey)
	return err == nil && string(hint) == strconv.FormatInt(c.MetadataVersion, 10)
}

// exportOnce reads the state after the newest checkpoint, so the next checkpoint is never of an older state.
func (e *Exporter) exportOnce(ctx context.Context) error {
	t := e.table
	newest, isBehind, err := inspectDirectory(ctx, t)
	if err != nil {
		return err
	}
	if isBehind {
		return recoverTable(ctx, t, newest)
	}
	u, err := startUpload(ctx, t.Directory)
	if err != nil {
		return err
	}
	sealedState, err := t.Store.GetSealedState(ctx, t.ID)
	if err != nil {
		return err
	}
	s, err := t.States.ReadState(ctx)
	if err != nil || s.GetCurrentSnapshot() == nil {
		return err
	}
	if s.Row.Version != sealedState.Table.Version {
		return store.ErrConflict
	}
	if newest == nil {
		newest = new(checkpoint)
	}
	listedVersion := findHighestNumber(u.existing, metadataPrefix, metadataSuffix)
	if newest.Digest != computeDigest(s) || newest.MetadataVersion != listedVersion {
		export := store.Export{Number: newest.Number + 1, Token: rand.Text()}
		if err := t.Store.ReserveExport(ctx, t.ID, s.Row.Version, export); err != nil {
			return err
		}
		newest, err = e.writeCheckpoint(ctx, u, s, &sealedState, export, max(listedVersion, newest.MetadataVersion)+1)
		if err != nil {
			return err
		}
	}
	if !e.hasVersionHint(ctx, newest) {
		if err := t.Directory.Put(ctx, versionHintKey, strconv.AppendInt(nil, newest.MetadataVersion, 10)); err != nil {
			return err
		}
	}
	// With an equal digest, the checkpoint shows this snapshot's saved files too.
	if err := t.Store.ConfirmExport(ctx, t.ID, newest.Export, s.Row.Sequence); err != nil {
		return err
	}
	e.markUnused(u.existing, newest, s)
	e.lastCheckpoint, newest.Sequence = newest, s.Row.Sequence
	return nil
}

// writeCheckpoint writes the objects that a checkpoint references, then the checkpoint, then its metadata file.
func (e *Exporter) writeCheckpoint(ctx context.Context, u *upload, s *table.State, sealedState *store.SealedState, export store.Export, metadataVersion int64) (*checkpoint, error) {
	t := e.table
	c, mapping, err := captureCheckpoint(ctx, t, s, sealedState)
	if err != nil {
		return nil, err
	}
	c.Export, c.MetadataVersion, c.ManifestList = export, metadataVersion, s.GetCurrentSnapshot().GetManifestListName()
	if _, err := u.ensureObject(ctx, c.MappingKey, func() ([]byte, error) { return mapping, nil }); err != nil {
		return nil, err
	}
	for _, name := range c.listFileNames() {
		_, err := u.ensureObject(ctx, getDescriptionKey(name), func() ([]byte, error) {
			return t.Store.GetObjectBody(ctx, t.ID, datafile.GetObjectKind(name), name)
		})
		if err != nil {
			return nil, err
		}
	}
	metadataFile, err := writeManifests(ctx, t, u, s)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	if err := u.createObject(ctx, getCheckpointKey(c.Number), body); err != nil {
		return nil, err
	}
	return c, u.createObject(ctx, getMetadataFileKey(c.MetadataVersion), metadataFile)
}

// markUnused starts the collection grace of the listed objects that a checkpoint does not reference.
func (e *Exporter) markUnused(listed map[string]warehouse.Object, c *checkpoint, s *table.State) {
	for _, key := range []string{versionHintKey, getCheckpointKey(c.Number), getMetadataFileKey(c.MetadataVersion), getManifestKey(c.ManifestList), c.MappingKey} {
		delete(listed, key)
	}
	for _, m := range listStoredManifests(s) {
		delete(listed, getManifestKey(m.Name))
		for i := range m.Files {
			delete(listed, getDescriptionKey(m.Files[i].Name))
		}
	}
	for _, name := range s.Latest.ListFileNames() {
		delete(listed, getDescriptionKey(name))
	}
	maps.DeleteFunc(e.unusedSince, func(key string, _ time.Time) bool { _, isUnused := listed[key]; return !isUnused })
	for key := range listed {
		if _, marked := e.unusedSince[key]; !marked {
			e.unusedSince[key] = e.now()
		}
	}
}

// An upload adds objects to a table's directory, and replaces none.
type upload struct {
	directory *warehouse.Directory
	// existing has the metadata and state objects from before the upload.
	existing map[string]warehouse.Object
}

func startUpload(ctx context.Context, directory *warehouse.Directory) (*upload, error) {
	u := &upload{directory: directory, existing: map[string]warehouse.Object{}}
	for _, name := range []string{"metadata", "state"} {
		objects, err := directory.Subdirectory(name).List(ctx)
		if err != nil {
			return nil, err
		}
		for key, object := range objects {
			u.existing[name+"/"+key] = object
		}
	}
	return u, nil
}

// createObject returns [store.ErrConflict] if key exists.
func (u *upload) createObject(ctx context.Context, key string, data []byte) error {
	err := u.directory.Create(ctx, key, data)
	if errors.Is(err, warehouse.ErrExists) {
		return store.ErrConflict
	}
	return err
}

// ensureObject creates an object from render unless it exists, and returns its size.
func (u *upload) ensureObject(ctx context.Context, key string, render func() ([]byte, error)) (int64, error) {
	if object, exists := u.existing[key]; exists {
		return object.Size, nil
	}
	data, err := render()
	if err != nil {
		return 0, err
	}
	return int64(len(data)), u.createObject(ctx, key, data)
}
