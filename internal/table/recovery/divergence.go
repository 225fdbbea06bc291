package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table"
)

// isDatabaseAhead reports whether the database has saved every row of a checkpoint that it does not know,
// and more. That happens after a release without checkpoints saved history. It fails if each has
// saved rows that the other lacks. descriptions has the files that c has and s lacks.
func isDatabaseAhead(ctx context.Context, t *table.Table, s *table.State, c *checkpoint, descriptions map[string][]byte) (bool, error) {
	stored := listStoredManifests(s)
	if !slices.ContainsFunc(stored, func(m *table.Manifest) bool { return m.Millis > c.TimestampMillis }) {
		return false, nil // the checkpoint descends from the state, so what it lacks was dropped on purpose
	}
	shared := map[string]bool{}
	for _, group := range c.Files {
		for _, name := range group.Names {
			shared[name] = true
		}
	}
	var inDatabase, inCheckpoint []segment.Segment
	for m, info := range s.Files() {
		if m.Stored && !shared[info.Name] {
			f, err := t.Files.OpenFile(ctx, info.Name)
			if err != nil {
				return false, err
			}
			inDatabase = append(inDatabase, f.Segments...)
		}
	}
	for name, description := range descriptions {
		segments, err := segment.Decode(description)
		if err != nil {
			return false, fmt.Errorf("the saved file %s: %w", name, err)
		}
		if segments[0].Derivation == segment.Decoded {
			inCheckpoint = append(inCheckpoint, segments...)
		}
	}
	switch {
	case coversOffsets(inCheckpoint, inDatabase):
		return false, nil
	case s.Settings.History == 0 && c.Latest != nil && s.Latest.GetID() != c.Latest.ID:
		return false, nil // the files of the database's rows in the namespace latest may have been collected
	case s.Settings.History == 0 || coversOffsets(inDatabase, inCheckpoint):
		return true, nil
	}
	return false, &table.RefusedError{Reason: fmt.Sprintf("the database and checkpoint %d in %s each have saved rows that the other lacks, so neither is changed; "+
		"to keep the database's rows, move %s and %s out of that directory", c.Number, t.Directory.Location, checkpointDirectory, versionHintKey)}
}

// coversOffsets reports whether every offset of the inner segments is in an outer one. It sorts outer.
func coversOffsets(outer, inner []segment.Segment) bool {
	slices.SortFunc(outer, func(a, b segment.Segment) int { return a.Compare(&b) })
	for _, seg := range inner {
		for seg.Start < seg.End {
			index, found := slices.BinarySearchFunc(outer, &seg, func(o segment.Segment, target *segment.Segment) int { return o.Compare(target) })
			if !found {
				index--
			}
			if index < 0 || cmp.Or(outer[index].Partition-seg.Partition, outer[index].Generation-seg.Generation) != 0 || outer[index].End <= seg.Start {
				return false
			}
			seg.Start = outer[index].End
		}
	}
	return true
}
