package table

import (
	"context"

	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/metadata"
)

// Recovered is a table as its directory in the warehouse describes it.
type Recovered struct {
	store.Recovery
	Files              []NewFile
	Latest             LatestChange
	ClusterID, TopicID string
	Gaps               []store.Gap
	Generations        store.Generations
}

// ApplyRecovery replaces the files, positions and settings of s. Its tags remain, and
// its other snapshots expire. Afterwards the [Table] is retired, and must be opened again.
func (cm *Committer) ApplyRecovery(ctx context.Context, s *State, r Recovered) error {
	c := Change{
		Operation: metadata.Overwrite, Add: r.Files, Gaps: r.Gaps, generations: r.Generations, recovery: &r.Recovery, latest: &r.Latest,
		binding: &store.Binding{From: cm.binding, ClusterID: r.ClusterID, TopicID: r.TopicID},
		// The directory may once have had a manifest of the same name, with other columns.
		Rewrite: s.Manifests,
	}
	for _, info := range s.Files() {
		c.Drop(info.Name)
	}
	return cm.Apply(ctx, s, c)
}
