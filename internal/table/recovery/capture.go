package recovery

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
)

const mappingDirectory = "state/mappings"

func listStoredManifests(s *table.State) []*table.Manifest {
	return slices.DeleteFunc(slices.Clone(s.Manifests), func(m *table.Manifest) bool { return !m.Stored || len(m.Files) == 0 })
}

// computeDigest hashes the manifests of the saved files, and all state that determines how indexing continues after them.
func computeDigest(s *table.State) string {
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, s.GetCurrentSnapshot().SchemaID, s.Row.Settings, s.Row.ClusterID, s.Row.TopicID, s.Row.Binding, s.Gaps, len(s.Generations)) // a write to a hash cannot fail
	for _, m := range listStoredManifests(s) {
		_, _ = fmt.Fprintln(hash, m.Name)
	}
	if s.Latest != nil {
		_, _ = fmt.Fprintln(hash, s.Latest.ID)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// captureCheckpoint returns the checkpoint of s, and the body of the object c.MappingKey. sealedState must have the version of s.
func captureCheckpoint(ctx context.Context, t *table.Table, s *table.State, sealedState *store.SealedState) (c *checkpoint, mapping []byte, err error) {
	c = &checkpoint{
		Format: checkpointFormat, Digest: computeDigest(s), Sequence: s.GetCurrentSnapshot().Sequence, TimestampMillis: s.GetCurrentSnapshot().TimestampMillis,
		ID: t.ID, Name: t.Name, Topic: s.Row.Topic, TopicID: s.Row.TopicID, ClusterID: s.Row.ClusterID,
		Settings: json.RawMessage(s.Row.Settings), Gaps: s.Gaps, Generations: s.Generations, Latest: s.Latest,
	}
	for _, m := range listStoredManifests(s) {
		group := fileGroup{Group: m.Group}
		for i := range m.Files {
			group.Names = append(group.Names, m.Files[i].Name)
		}
		c.Files = append(c.Files, group)
	}
	unsaved, err := listUnsavedSegments(ctx, t, s, sealedState)
	if err != nil {
		return nil, nil, err
	}
	c.Positions, unsaved = rewindPositions(s, sealedState.Positions, unsaved)
	if len(unsaved) > 0 {
		c.UnsavedSegments, err = segment.Encode(unsaved...)
		if err != nil {
			return nil, nil, err
		}
	}
	c.Epochs, c.Anchor, err = t.Store.GetLogState(ctx, t.ID, s.Row.Binding)
	if err != nil {
		return nil, nil, err
	}
	bodies, err := t.Store.ListRevisions(ctx, t.ID, 0)
	if err != nil {
		return nil, nil, err
	}
	revisions := make([]json.RawMessage, len(bodies))
	for i, body := range bodies {
		revisions[i] = body
	}
	mapping, err = json.Marshal(revisions)
	c.MappingKey = getMappingKey(mapping)
	return c, mapping, err
}

func getMappingKey(mapping []byte) string {
	sum := sha256.Sum256(mapping)
	return fmt.Sprintf("%s/%x.json", mappingDirectory, sum[:16])
}

func listUnsavedSegments(ctx context.Context, t *table.Table, s *table.State, sealedState *store.SealedState) (unsaved []segment.Segment, err error) {
	for m, info := range s.Files() {
		if m.Stored {
			continue
		}
		f, err := t.Files.OpenFile(ctx, info.Name)
		if err != nil {
			return nil, err
		}
		unsaved = append(unsaved, f.Segments...)
	}
	for _, body := range sealedState.Pending {
		segments, err := segment.Decode(body)
		if err != nil {
			return nil, err
		}
		unsaved = append(unsaved, segments...)
	}
	return unsaved, nil
}

// rewindPositions moves each position back over the unsaved segments that no saved row
// follows, as those can be indexed again. It returns the other unsaved segments.
func rewindPositions(s *table.State, current []store.Position, unsaved []segment.Segment) ([]position, []segment.Segment) {
	positions, minOffsets := make([]position, len(current)), make([]int64, len(current))
	for i, p := range current {
		positions[i] = position{Next: p.Next, Epoch: p.Epoch, Generation: p.Generation}
	}
	raiseMinOffset := func(partition, generation int32, offset int64) {
		if generation == positions[partition].Generation {
			minOffsets[partition] = max(minOffsets[partition], offset)
		}
	}
	for _, g := range s.Generations { // the offsets before its start may be copies of saved rows
		raiseMinOffset(g.Partition, g.Number, g.Start)
	}
	for _, m := range listStoredManifests(s) {
		for i := range m.Files {
			for _, r := range m.Files[i].Ranges {
				raiseMinOffset(r.Partition, r.Generation, r.End)
			}
		}
	}
	var remaining []segment.Segment
	for _, seg := range unsaved {
		p := &positions[seg.Partition]
		if seg.Generation != p.Generation || seg.Start < minOffsets[seg.Partition] {
			remaining = append(remaining, seg)
		} else if seg.Start < p.Next {
			p.Next, p.Epoch = seg.Start, seg.Epoch
		}
	}
	return positions, remaining
}
