package table

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"uuid"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// A Rebinding specifies how a table with history moves to another log.
type Rebinding struct {
	To *kafka.Topic
	// Cause is [store.Recreated] or [store.Rebound].
	Cause store.Cause
	// SkipCopies continues after the log's copies of saved rows, rather than from its start.
	SkipCopies bool
}

// Rebind retains the table's saved rows, and continues every partition in a new generation of another
// log. Unsaved rows are removed. Afterwards t is retired, and the table must be opened again.
func (f *Factory) Rebind(ctx context.Context, t *Table, r Rebinding) error {
	row := t.States.GetCachedState().Row
	settings, err := ParseSettings(row.Settings)
	if err != nil {
		return fmt.Errorf("%s: %w", row.Name, err)
	}
	// The same table, reading the other log.
	target := f.newTable(t.Store, row, r.To, f.newMappingLog(t.Store, row), settings)
	defer target.Close()
	target.States.SetGuard(t.States.CheckGuard)
	target.Offsets.isCompacted.Store(t.Offsets.IsCompacted())
	rb := &rebinder{
		binding: target.OpenedBinding, topic: r.To, mappings: target.Mappings, log: target.Log, records: target.Repairer.records,
		archive: target.Repairer.archive, states: target.States, files: target.Files, offsets: target.Offsets,
		packer: target.Packer, committer: target.Committer, repairer: target.Repairer,
	}
	return RetryOnConflict(ctx, func() error { return rb.rebind(ctx, r) })
}

// A rebinder commits a [Rebinding]. Its parts read the new log.
type rebinder struct {
	binding   int64
	topic     *kafka.Topic
	mappings  *evolution.Log
	log       *slog.Logger
	records   *datafile.RecordReader
	archive   *datafile.SegmentArchive
	states    *StateReader
	files     *FileReader
	offsets   *OffsetTracker
	packer    *FilePacker
	committer *Committer
	repairer  *Repairer
}

func (rb *rebinder) rebind(ctx context.Context, r Rebinding) error {
	sealed, err := rb.states.readSealedState(ctx)
	if err != nil {
		return err
	}
	files, err := rb.files.openFiles(ctx, sealed.State, func(m *Manifest, _ *FileInfo) bool { return r.SkipCopies || !m.Stored })
	if err != nil {
		return err
	}
	starts, err := rb.offsets.getStartOffsets(ctx)
	if err != nil {
		return err
	}
	offsets, err := rb.topic.ListOffsets(ctx)
	if err != nil {
		return err
	}
	identity := r.To.GetIdentity()
	c := Change{binding: &store.Binding{From: rb.binding, ClusterID: identity.ClusterID, TopicID: uuid.UUID(identity.TopicID).String()}}
	var unsavedRanges []OffsetRange
	for _, position := range sealed.positions {
		p := int(position.Partition)
		plan := copyPlan{lostParts: slices.DeleteFunc(sealed.getPartitionParts(files, position.Partition), func(part datafile.Part) bool { return part.IsStored() })}
		if p < len(starts) && p < len(offsets.End) {
			plan.resumeOffset = starts[p]
		}
		if r.SkipCopies && p < len(starts) && p < len(offsets.End) {
			search := copySearch{
				topic: rb.topic, mappings: rb.mappings, records: rb.records, archive: rb.archive,
				partition: position.Partition, start: starts[p], end: offsets.End[p],
			}
			plan, err = search.buildPlan(ctx, sealed.State, sealed.getPartitionParts(files, position.Partition))
			if err != nil {
				return fmt.Errorf("partition %d: %w", p, err)
			}
		}
		if len(plan.unsavedRanges) > 0 && rb.offsets.HasLatest() { // their generation would put them after the saved rows that follow them
			return &RefusedError{fmt.Sprintf("partition %d has unsaved rows between saved ones, which `latest` could not keep in order; "+
				"run `frazil table flush` on the old cluster first, or add --from-start to index every copy again", p)}
		}
		for _, part := range plan.lostParts {
			c.Gaps = append(c.Gaps, store.Gap{Partition: part.Partition, Generation: part.Generation, Start: part.Start, End: part.End})
		}
		position.Next, position.Epoch = plan.resumeOffset, -1
		if plan.resumeOffset > 0 {
			position.Epoch, err = rb.repairer.getEpochBefore(ctx, position)
			if err != nil {
				return err
			}
		}
		rb.repairer.startGeneration(&c, &position, r.Cause)
		for _, unsaved := range plan.unsavedRanges {
			unsaved.Generation = position.Generation
			unsavedRanges = append(unsavedRanges, unsaved)
		}
		c.rewinds = append(c.rewinds, position)
	}
	if len(c.generations) > 0 {
		if err := rb.repairer.prepareGenerations(ctx); err != nil {
			return err
		}
	}
	err = rb.packer.replaceParts(ctx, &c, files, func(p datafile.Part) ([]segment.Segment, bool, error) { return nil, !p.IsStored(), nil })
	if err != nil {
		return err
	}
	for _, unsaved := range unsavedRanges {
		segments, err := rb.repairer.reindexer.Reindex(ctx, sealed.State, &segment.Segment{Partition: unsaved.Partition, Generation: unsaved.Generation, Start: unsaved.Start, End: unsaved.End})
		if err != nil {
			return err
		}
		added, err := rb.packer.Pack(ctx, sealed.Settings.GetSpec(rb.mappings.GetLatestMapping()), segments)
		if err != nil {
			return err
		}
		c.Add = append(c.Add, added...)
	}
	if err := rb.committer.Apply(ctx, sealed.State, c); err != nil {
		return err
	}
	rb.log.Warn("the table continues in a new generation of each partition", "cause", r.Cause, "gaps", len(c.Gaps))
	return nil
}
