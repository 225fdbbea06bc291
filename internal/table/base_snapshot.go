package table

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/metadata"
)

// basePrefix starts the names of a base snapshot's manifest list and manifests.
const basePrefix = "base-"

// A baseDescription describes a base snapshot: a synthetic first ancestor for the namespace Committed, once the real ones
// have expired or a column has been replaced.
// The base appends the table's rows that no listed append has, so a stream that starts at the oldest ancestor
// reads every row. Its id is a hash of its content: a checkpoint in it either stays valid or is not found.
//
// Only this description is stored. Its manifests are rendered when they are read.
type baseDescription struct {
	Snapshot  *metadata.Snapshot `json:"snapshot"`
	Manifests []baseManifest     `json:"manifests"`
}

type baseManifest struct {
	metadata.Group
	Files []string `json:"files"`
}

// A baseBuilder builds a table's base snapshot and caches the last one. Only the load of Committed uses it.
type baseBuilder struct {
	upgrades *upgradeChecker

	// oldestID and currentID are the snapshots that the cached base was built for.
	oldestID, currentID int64
	// snapshot is nil if the listed appends have every row.
	snapshot *metadata.Snapshot
	// objects are the description, and the files that no snapshot references.
	objects  []store.Object
	splitter splitter
}

// listAncestors returns the newest snapshots of s that are each the parent of the next, oldest first.
func (s *State) listAncestors() []metadata.RenderedSnapshot {
	first := len(s.Snapshots) - 1
	for first > 0 && s.Snapshots[first-1].Sequence == s.Snapshots[first].Sequence-1 && s.Snapshots[first].ParentID != 0 {
		first--
	}
	return s.Snapshots[first:]
}

// getBase returns the base snapshot of s, or nil, and the objects to retain with a view that lists it.
func (bb *baseBuilder) getBase(ctx context.Context, s *State) (*metadata.Snapshot, []store.Object, error) {
	ancestors := s.listAncestors()
	oldest := ancestors[0].Snapshot
	if oldest.Sequence == 1 {
		return nil, nil, nil
	}
	isUpgraded, err := bb.upgrades.isClusterUpgraded(ctx)
	if err != nil || !isUpgraded {
		return nil, nil, err
	}
	if bb.oldestID != oldest.ID || bb.currentID != s.GetCurrentSnapshot().ID {
		err := bb.splitter.scanAppends(ctx, ancestors)
		if err != nil {
			return nil, nil, err
		}
		snapshot, objects, err := bb.buildBase(ctx, s, oldest)
		if err != nil {
			return nil, nil, err
		}
		bb.oldestID, bb.currentID, bb.snapshot, bb.objects = oldest.ID, s.GetCurrentSnapshot().ID, snapshot, objects
	}
	return bb.snapshot, slices.Clip(bb.objects), nil
}

// buildBase takes rows from the current files, because Kafka may have deleted some that the files of oldest had.
func (bb *baseBuilder) buildBase(ctx context.Context, s *State, oldest *metadata.Snapshot) (*metadata.Snapshot, []store.Object, error) {
	var objects []store.Object
	var counts metadata.Counts
	names := map[metadata.Group][]string{}
	for _, m := range s.Manifests {
		includesAllFiles := !slices.ContainsFunc(m.Files, func(f FileInfo) bool { return !bb.splitter.isBeforeAppends(f.Ranges) })
		if includesAllFiles {
			counts = counts.Add(m.GetLiveCounts())
		}
		for _, info := range m.Files {
			if includesAllFiles {
				names[m.Group] = append(names[m.Group], info.Name)
				continue
			}
			f, err := bb.splitter.selectRows(ctx, &info)
			if err != nil {
				return nil, nil, err
			}
			if f == nil {
				continue
			}
			group := m.Group
			if f.Name != info.Name {
				group.Stored, objects = false, append(objects, f.ToObject())
			}
			names[group], counts = append(names[group], f.Name), counts.Add(metadata.GetFileCounts(f.File))
		}
	}
	if counts.FileCount == 0 {
		return nil, nil, nil
	}
	b := baseDescription{Manifests: groupIntoManifests(names), Snapshot: &metadata.Snapshot{
		ID: oldest.ID, Sequence: oldest.Sequence - 1, TimestampMillis: oldest.TimestampMillis - 1, Operation: metadata.Append,
		SchemaID: oldest.SchemaID, Revision: oldest.Revision, Base: true, Added: counts, Total: counts,
	}}
	content, err := json.Marshal(b)
	if err != nil {
		return nil, nil, err
	}
	hash := sha256.Sum256(content)
	b.Snapshot.ID = int64(binary.BigEndian.Uint64(hash[:])>>1) | 1
	body, err := json.Marshal(b)
	return b.Snapshot, append(objects, store.Object{Kind: store.Base, Name: b.Snapshot.GetManifestListName(), Body: body}), err
}

// groupIntoManifests orders files by bucket and name only, so that a rewrite of the table's manifests changes no base.
func groupIntoManifests(names map[metadata.Group][]string) (manifests []baseManifest) {
	for group, files := range names {
		slices.Sort(files)
		for chunk := range slices.Chunk(files, maxManifestFiles) {
			manifests = append(manifests, baseManifest{group, chunk})
		}
	}
	slices.SortFunc(manifests, func(a, b baseManifest) int {
		return cmp.Or(cmp.Compare(a.Spec, b.Spec), cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.Files[0], b.Files[0]))
	})
	return manifests
}

// renderBaseFile returns the manifest list of a base snapshot, or one of its manifests.
func (r *MetadataRenderer) renderBaseFile(ctx context.Context, name string) ([]byte, error) {
	key := metadata.Snapshot{Base: true}
	_, _ = fmt.Sscanf(name, basePrefix+"%d-%d", &key.Sequence, &key.ID) // a malformed name finds no object
	body, err := r.store.GetObjectBody(ctx, r.tableID, store.Base, key.GetManifestListName())
	if err != nil {
		return nil, err
	}
	var b baseDescription
	err = json.Unmarshal(body, &b)
	if err != nil {
		return nil, err
	}
	var manifests []*metadata.Manifest
	for i, m := range b.Manifests {
		manifest := &metadata.Manifest{
			Name: fmt.Sprintf("%s%d-%d-m%d.avro", basePrefix, key.Sequence, key.ID, i), Group: m.Group, SnapshotID: key.ID, Sequence: key.Sequence,
		}
		if name != manifest.Name && name != key.GetManifestListName() {
			continue
		}
		data, err := r.renderBaseManifest(ctx, manifest, b.Snapshot.Revision, m.Files)
		if err != nil || name == manifest.Name {
			return data, err
		}
		manifests = append(manifests, manifest)
	}
	if name != key.GetManifestListName() {
		return nil, store.ErrNotFound
	}
	return b.Snapshot.RenderManifestList(r.location, manifests)
}

func (r *MetadataRenderer) renderBaseManifest(ctx context.Context, manifest *metadata.Manifest, revision int32, names []string) ([]byte, error) {
	m, err := r.mappings.GetMapping(ctx, revision)
	if err != nil {
		return nil, err
	}
	entries := make([]metadata.Entry, len(names))
	for i, name := range names {
		f, err := r.files.OpenFile(ctx, name)
		if err != nil {
			return nil, err
		}
		entries[i] = metadata.Entry{Status: metadata.Added, SnapshotID: manifest.SnapshotID, Sequence: manifest.Sequence, Name: name, File: f.File}
	}
	return manifest.Render(r.location, r.schemas.getSchema(m), entries)
}
