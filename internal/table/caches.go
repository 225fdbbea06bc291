package table

import (
	"sync"
	"sync/atomic"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/metadata"
)

// A settingsCache caches the newest settings of a table that this node has read.
type settingsCache struct {
	current atomic.Pointer[versionedSettings]
}

type versionedSettings struct {
	Settings
	version int64
}

func (c *settingsCache) get() Settings { return c.current.Load().Settings }

// adoptRow takes the settings from row, unless those of a newer version are cached.
func (c *settingsCache) adoptRow(row store.Table) {
	for old := c.current.Load(); old.version < row.Version; old = c.current.Load() {
		settings, err := ParseSettings(row.Settings)
		if err != nil || c.current.CompareAndSwap(old, &versionedSettings{settings, row.Version}) {
			return // the next read of the state reports err
		}
	}
}

// getFilteredLeaves returns the leaves of m that get a bloom filter.
func (c *settingsCache) getFilteredLeaves(m *decode.Mapping) []int {
	ids, _ := c.get().GetIndexedColumnIDs(m.Columns) // the table's status shows the error
	return m.Layout.FindLeafIndexes(ids)
}

// A schemaCache caches the Iceberg schema of each of a table's mappings.
type schemaCache struct {
	schemas sync.Map // schema id and IsUnwrapped, or revision and writer, to *metadata.Schema
}

func (c *schemaCache) getSchema(m *decode.Mapping) *metadata.Schema {
	key := [2]any{m.SchemaID, m.IsUnwrapped}
	s, ok := c.schemas.Load(key)
	if !ok {
		s, _ = c.schemas.LoadOrStore(key, metadata.NewSchema(m.SchemaID, m.Columns))
	}
	return s.(*metadata.Schema)
}

// getViewSchema returns the schema of [changes.View.SelectColumns].
func (c *schemaCache) getViewSchema(view *changes.View, newestWriter int) *metadata.Schema {
	key := [2]int{int(view.Mapping.Revision), newestWriter}
	s, ok := c.schemas.Load(key)
	if !ok {
		columns, schemaID := view.SelectColumns(newestWriter)
		s, _ = c.schemas.LoadOrStore(key, metadata.NewSchema(schemaID, columns))
	}
	return s.(*metadata.Schema)
}
