package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/storage/warehouse"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/metadata"
)

const (
	checkpointFormat    = 1
	checkpointDirectory = "state/checkpoints"
)

// A checkpoint has what is needed to serve a table's saved rows without the database, and to continue after them.
type checkpoint struct {
	Format int `json:"format"`
	store.Export
	// MetadataVersion is the version of the Iceberg metadata file that is written after the checkpoint.
	MetadataVersion int64 `json:"metadata_version"`
	// ManifestList is the name of that file's manifest list.
	ManifestList string `json:"manifest_list"`
	// Digest changes when the table needs a new checkpoint.
	Digest string `json:"digest"`
	// Sequence and TimestampMillis are those of the snapshot that the checkpoint was captured from.
	Sequence        int64 `json:"sequence"`
	TimestampMillis int64 `json:"ms"`

	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Topic     string          `json:"topic"`
	TopicID   string          `json:"topic_id"`
	ClusterID string          `json:"cluster_id"`
	Settings  json.RawMessage `json:"settings"`
	// MappingKey is the key of the object with the mapping's revisions.
	MappingKey string `json:"mapping"`

	Files []fileGroup `json:"files"`
	// Latest has the saved rows of that namespace, if there are any.
	Latest *table.LatestState `json:"latest,omitempty"`
	// UnsavedSegments describes the segments that lie before a position and that only Kafka has.
	UnsavedSegments []byte            `json:"unsaved,omitempty"`
	Positions       []position        `json:"positions"`
	Gaps            []store.Gap       `json:"gaps,omitempty"`
	Generations     store.Generations `json:"generations,omitempty"`
	Epochs          []int32           `json:"leader_epochs,omitempty"`
	Anchor          json.RawMessage   `json:"anchor,omitempty"`
}

type fileGroup struct {
	metadata.Group
	Names []string `json:"names"`
}

// A position is where indexing continues in one partition. checkpoint.Positions is indexed by partition.
type position struct {
	Next       int64 `json:"next"`
	Epoch      int32 `json:"leader_epoch"`
	Generation int32 `json:"generation,omitempty"`
}

// listFileNames returns the names of the files whose descriptions c requires.
func (c *checkpoint) listFileNames() []string {
	names := c.Latest.ListFileNames()
	for _, group := range c.Files {
		names = append(names, group.Names...)
	}
	return names
}

func getCheckpointKey(number int64) string {
	return fmt.Sprintf("%s/%d.json", checkpointDirectory, number)
}

func getDescriptionKey(name string) string { return "state/files/" + name + ".segments" }

func parseCheckpoint(data []byte) (*checkpoint, error) {
	c := new(checkpoint)
	if err := json.Unmarshal(data, c); err != nil {
		return nil, err
	}
	if c.Format != checkpointFormat {
		return nil, fmt.Errorf("it has format %d and this release reads format %d", c.Format, checkpointFormat)
	}
	if c.Token == "" || c.Topic == "" || path.Dir(c.MappingKey) != mappingDirectory {
		return nil, errors.New("it lacks its token, topic or mapping")
	}
	for _, group := range c.Files {
		for _, name := range group.Names {
			if datafile.GetObjectKind(name) != store.StoredFile || strings.Contains(name, "/") {
				return nil, fmt.Errorf("%q is not the name of a saved file", name)
			}
		}
	}
	_, err := c.parseSettings()
	return c, err
}

func (c *checkpoint) parseSettings() (table.Settings, error) {
	return table.ParseSettings(string(c.Settings))
}

// findHighestNumber returns the highest N among keys of the form prefix + N + suffix, or 0.
func findHighestNumber(objects map[string]warehouse.Object, prefix, suffix string) (highest int64) {
	for key := range objects {
		rest, hasPrefix := strings.CutPrefix(key, prefix)
		digits, hasSuffix := strings.CutSuffix(rest, suffix)
		number, err := strconv.ParseInt(digits, 10, 64)
		if hasPrefix && hasSuffix && err == nil {
			highest = max(highest, number)
		}
	}
	return highest
}

// findNewestCheckpoint returns the number of a directory's newest checkpoint, or 0.
func findNewestCheckpoint(ctx context.Context, directory *warehouse.Directory) (int64, error) {
	objects, err := directory.Subdirectory(checkpointDirectory).List(ctx)
	return findHighestNumber(objects, "", ".json"), err
}

func readCheckpoint(ctx context.Context, directory *warehouse.Directory, number int64) (*checkpoint, error) {
	data, err := directory.Get(ctx, getCheckpointKey(number))
	if err != nil {
		return nil, err
	}
	c, err := parseCheckpoint(data)
	if err == nil && (c.Number != number || path.Base(directory.Location) != table.GetDirectoryName(c.Name, c.ID)) {
		err = fmt.Errorf("it is checkpoint %d of the directory %s", c.Number, table.GetDirectoryName(c.Name, c.ID))
	}
	if err != nil {
		return nil, &table.RefusedError{Reason: fmt.Sprintf("%s/%s cannot be used: %v", directory.Location, getCheckpointKey(number), err)}
	}
	return c, nil
}

// inspectDirectory returns a table's newest checkpoint or nil, and whether the database lacks its token.
func inspectDirectory(ctx context.Context, t *table.Table) (newest *checkpoint, isBehind bool, err error) {
	for {
		number, err := findNewestCheckpoint(ctx, t.Directory)
		if err != nil || number == 0 {
			return nil, false, err
		}
		// The database deletes a token once a newer checkpoint exists, so a missing one needs a second listing.
		if newest != nil && newest.Number == number {
			return newest, true, nil
		}
		newest, err = readCheckpoint(ctx, t.Directory, number)
		if err != nil {
			return nil, false, err
		}
		known, err := t.Store.HasExport(ctx, t.ID, newest.Export)
		if known || err != nil {
			return newest, false, err
		}
	}
}

// IsBehind reports whether a table's directory has a checkpoint that the database does not know.
func IsBehind(ctx context.Context, t *table.Table) (bool, error) {
	_, isBehind, err := inspectDirectory(ctx, t)
	return isBehind, err
}

// ReadTable returns the row and settings that serve a directory again. The table recovers its files when it is first used.
func ReadTable(ctx context.Context, directory *warehouse.Directory) (store.Table, table.Settings, error) {
	number, err := findNewestCheckpoint(ctx, directory)
	if err != nil {
		return store.Table{}, table.Settings{}, err
	}
	if number == 0 {
		return store.Table{}, table.Settings{}, &table.RefusedError{Reason: fmt.Sprintf(
			"%s has no %s; it is not a table's directory, or no release that writes checkpoints has served it", directory.Location, checkpointDirectory)}
	}
	c, err := readCheckpoint(ctx, directory, number)
	if err != nil {
		return store.Table{}, table.Settings{}, err
	}
	settings, err := c.parseSettings()
	return store.Table{ID: c.ID, Name: c.Name, Topic: c.Topic, TopicID: c.TopicID, ClusterID: c.ClusterID, State: store.Serving}, settings, err
}
