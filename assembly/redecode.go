package assembly

import (
	"context"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/metadata"
)

// RedecodeRows decodes the rows whose schemas were missing again, if the registry now has those schemas.
func (w *Worker) RedecodeRows(ctx context.Context) error {
	t := w.table
	recoveredSchemas, err := t.Mappings.ListRecoveredSchemas(ctx)
	if err != nil || len(recoveredSchemas) == 0 {
		return err
	}
	if err := t.Snapshotter.CommitSnapshot(ctx); err != nil {
		return err
	}
	s, err := t.States.ReadState(ctx)
	if err != nil || s.HasDivergedRows() {
		return err
	}
	for m, info := range s.Files() {
		if s.FollowsKafka(m) && info.Undecoded > 0 {
			if err := w.redecodeFile(ctx, s, info.Name, m.Stored); err != nil {
				return err
			}
		}
	}
	for _, name := range recoveredSchemas {
		if err := t.Store.SetSchemaMissing(ctx, t.ID, name, false); err != nil {
			return err
		}
	}
	return nil
}

func (w *Worker) redecodeFile(ctx context.Context, s *table.State, name string, isStored bool) error {
	t := w.table
	f, err := t.Files.OpenFile(ctx, name)
	if err != nil {
		return err
	}
	var parts []datafile.Part
	for _, p := range f.ListParts() {
		if table.CountUndecodedRows(f.Layout, &p.Segment) == 0 {
			parts = append(parts, p)
			continue
		}
		reindexed, err := t.Reindexer.Reindex(ctx, s, &p.Segment)
		if err == nil {
			err = t.Repairer.ValidatePosition(ctx, p.Partition)
		}
		if err != nil {
			return err
		}
		for _, seg := range reindexed {
			parts = append(parts, datafile.Part{Segment: seg})
		}
	}
	files, err := t.Packer.Repack(ctx, metadata.Group{Spec: t.GetSettings().GetSpec(t.Mappings.GetLatestMapping()), Stored: isStored}, parts)
	if err != nil {
		return err
	}
	c := table.Change{}
	c.Drop(name, files...)
	return t.Committer.Replace(ctx, c)
}
