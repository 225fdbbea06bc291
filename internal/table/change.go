package table

import (
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/metadata"
)

// A Change describes a durable snapshot to commit.
type Change struct {
	// Operation defaults to an overwrite if Add has files, and otherwise to a delete.
	Operation metadata.Operation
	Add       []NewFile
	Remove    map[string]bool // files, by name
	// Rewrite lists manifests to merge, in addition to those that list a file in Remove.
	Rewrite []*Manifest
	// Finalize marks the new manifests as needing no more assembly.
	Finalize bool
	Gaps     []store.Gap

	timestamp time.Time // zero means the current time
	// mapping, if set, gives the snapshot its epoch. Unless startsEpoch is set, that is the epoch of any parent.
	mapping                   *decode.Mapping
	startsEpoch               bool
	latest                    *LatestChange
	consumedSegments, rewinds []store.Position
	generations               []store.Generation
	binding                   *store.Binding
	recovery                  *store.Recovery
}

// Drop removes the named file, and adds replacements.
func (c *Change) Drop(name string, replacements ...NewFile) {
	if c.Remove == nil {
		c.Remove = map[string]bool{}
	}
	c.Remove[name], c.Add = true, append(c.Add, replacements...)
}
