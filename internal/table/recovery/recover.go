package recovery

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/storage/warehouse"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/metadata"
)

const maxConcurrentReads = 8

// recoverTable sets a table to the state of a checkpoint whose token the database lacks. It never returns nil:
// after [store.ErrConflict] the directory must be inspected again, and after [table.ErrOutdated] the table must be reopened.
func recoverTable(ctx context.Context, guarded *table.Table, c *checkpoint) error {
	t, s, err := openUnguarded(ctx, guarded)
	if err != nil {
		return err
	}
	defer t.Close()
	settings, err := c.parseSettings()
	if err != nil {
		return err
	}
	settings.Added = settings.Added || s.Settings.Added
	settingsText, err := settings.FormatJSON()
	if err != nil {
		return err
	}
	descriptions, err := readDescriptions(ctx, t.Directory, s, c)
	if err != nil {
		return err
	}
	isAhead, err := isDatabaseAhead(ctx, t, s, c, descriptions)
	if err != nil {
		return err
	}
	if isAhead {
		return cmp.Or(t.Store.ReserveExport(ctx, t.ID, s.Row.Version, c.Export), store.ErrConflict)
	}
	isCompatible, err := extendMapping(ctx, t, c)
	if err != nil {
		return err
	}
	if !isCompatible { // the database's files are unreadable under the checkpoint's revisions
		return cmp.Or(t.Store.ResetTable(ctx, t.ID, s.Row.Version, settingsText), table.ErrOutdated)
	}
	files, err := openFiles(ctx, t, c, settings, descriptions)
	if err != nil {
		return err
	}
	recovered := table.Recovered{
		Recovery: store.Recovery{Export: c.Export, Settings: settingsText, Epochs: c.Epochs, Anchor: c.Anchor},
		Files:    files, ClusterID: c.ClusterID, TopicID: c.TopicID, Gaps: c.Gaps, Generations: c.Generations,
	}
	recovered.Latest = table.LatestChange{State: c.Latest, Files: map[string]*datafile.File{}}
	for _, name := range c.Latest.ListFileNames() {
		if description, isNew := descriptions[name]; isNew && err == nil {
			recovered.Latest.Files[name], err = t.Codec.DecodeFile(ctx, name, description)
		}
	}
	if err != nil {
		return err
	}
	recovered.CancelReindex = (settings.History > 0 && len(c.Files) > 0) || c.Latest != nil // saved history cannot be indexed again
	for partition, p := range c.Positions {
		recovered.Positions = append(recovered.Positions, store.Position{Partition: int32(partition), Next: p.Next, Epoch: p.Epoch, Generation: p.Generation})
	}
	if err := t.Committer.ApplyRecovery(ctx, s, recovered); err != nil {
		return err
	}
	t.Log.Warn("the database was behind the table's directory, and has been recovered from its newest checkpoint", "checkpoint", c.Number, "new_files", len(descriptions))
	return table.ErrOutdated
}

// readDescriptions returns, by file name, the descriptions of the files that c has and s lacks. It fails if such a file is missing.
func readDescriptions(ctx context.Context, directory *warehouse.Directory, s *table.State, c *checkpoint) (map[string][]byte, error) {
	known := map[string]bool{}
	for _, info := range s.Files() {
		known[info.Name] = true
	}
	for _, name := range s.Latest.ListFileNames() {
		known[name] = true
	}
	names := slices.DeleteFunc(c.listFileNames(), func(name string) bool { return known[name] })
	bodies := make([][]byte, len(names))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(maxConcurrentReads)
	for i, name := range names {
		g.Go(func() (err error) {
			if datafile.GetObjectKind(name) == store.StoredFile { // a delete file is only a description
				_, err = directory.GetSize(ctx, datafile.GetObjectKey(name))
			}
			if err != nil {
				return fmt.Errorf("the saved file %s: %w", datafile.GetObjectKey(name), err)
			}
			bodies[i], err = directory.Get(ctx, getDescriptionKey(name))
			return err
		})
	}
	err := g.Wait()
	descriptions := make(map[string][]byte, len(names))
	for i, name := range names {
		descriptions[name] = bodies[i]
	}
	return descriptions, err
}

// extendMapping stores the checkpoint's revisions that the database lacks. It returns false if the two have different revisions of one number.
func extendMapping(ctx context.Context, t *table.Table, c *checkpoint) (bool, error) {
	data, err := t.Directory.Get(ctx, c.MappingKey)
	if err != nil {
		return false, err
	}
	var revisions []json.RawMessage
	if getMappingKey(data) != c.MappingKey || json.Unmarshal(data, &revisions) != nil {
		return false, &table.RefusedError{Reason: fmt.Sprintf("%s/%s does not match the hash in its name", t.Directory.Location, c.MappingKey)}
	}
	var newest struct{ Version format.Version }
	if len(revisions) > 0 && json.Unmarshal(revisions[len(revisions)-1], &newest) == nil && newest.Version >= format.Version2 {
		if err := t.Store.RequireWriteVersion(ctx, 2); err != nil { // generations have that version too
			return false, err
		}
	}
	stored, err := t.Store.ListRevisions(ctx, t.ID, 0)
	if err != nil {
		return false, err
	}
	for i, body := range revisions {
		if i < len(stored) && !bytes.Equal(stored[i], body) {
			return false, nil
		}
		if i >= len(stored) {
			if err := t.Store.AddRevision(ctx, t.ID, int32(i+1), body); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

// openFiles returns all the files of a checkpoint, given the descriptions that the database lacks.
func openFiles(ctx context.Context, t *table.Table, c *checkpoint, settings table.Settings, descriptions map[string][]byte) (files []table.NewFile, err error) {
	if c.UnsavedSegments != nil {
		segments, err := segment.Decode(c.UnsavedSegments)
		if err != nil {
			return nil, err
		}
		m, err := t.Mappings.Reload(ctx)
		if err != nil {
			return nil, err
		}
		files, err = t.Packer.Pack(ctx, settings.GetSpec(m), segments)
		if err != nil {
			return nil, err
		}
	}
	for _, group := range c.Files {
		for _, name := range group.Names {
			file := table.NewFile{Group: metadata.Group{Spec: group.Spec, Bucket: group.Bucket, Stored: true}}
			if description, isNew := descriptions[name]; isNew {
				file.File, err = t.Codec.DecodeFile(ctx, name, description)
			} else {
				file.File, err = t.Files.OpenFile(ctx, name)
			}
			if err != nil {
				return nil, fmt.Errorf("the saved file %s: %w", name, err)
			}
			files = append(files, file)
		}
	}
	return files, nil
}
