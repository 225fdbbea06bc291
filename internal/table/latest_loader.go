package table

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/schema/debezium"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/metadata"
)

// LatestFile is a file of the namespace Latest.
type LatestFile struct {
	*datafile.File
	// Paths, for a delete file, are the lowest and highest data file paths that it references.
	Paths [2]string
}

// toEntry gives every file the sequence 1, so that each delete applies to the data files of the same snapshot.
func (f LatestFile) toEntry() metadata.Entry {
	return metadata.Entry{SnapshotID: 1, Sequence: 1, Name: f.Name, File: f.File.File, PathBounds: f.Paths}
}

// newLatestView returns the view of a load of Latest, without its files, and its schema.
func (ld *Loader) newLatestView(c *Contents, summary LatestSummary, now time.Time) (*view, *metadata.Schema) {
	m := c.Mapping
	live := ld.committer.newSnapshotBuilder(new(State), m, metadata.Overwrite, now).snapshot
	live.Live, live.Specs = true, []metadata.Spec{metadata.Unpartitioned}
	v := &view{Namespace: Latest, Properties: c.GetProperties(), Live: live}
	if summary.CompleteSinceMillis != 0 {
		v.Properties["frazil.complete-since"] = time.UnixMilli(summary.CompleteSinceMillis).UTC().Format(time.RFC3339Nano)
	}
	if !m.Columns.IsVersion2 {
		v.Unwrapped = debezium.IsEnvelope(m.Columns)
		if v.Unwrapped {
			m = m.GetUnwrapped()
		}
		return v, ld.schemas.getSchema(m)
	}
	columns := ld.schemas.getViewSchema(changes.GetView(m), summary.NewestWriter)
	live.IsView, live.Writer, live.SchemaID = true, summary.NewestWriter, columns.ID
	if current := c.GetCurrentSnapshot(); current != nil && current.Latest != nil {
		live.Sequence, live.TimestampMillis = current.Sequence+1, max(live.TimestampMillis, current.TimestampMillis+1)
		v.HeadID, v.Tags = current.ID, c.GetTagIDs(slices.DeleteFunc(slices.Clone(c.Snapshots), func(s metadata.RenderedSnapshot) bool { return s.Latest == nil }))
		for _, snapshot := range c.Snapshots {
			v.Listed = appendToRuns(v.Listed, snapshot.Sequence)
		}
	}
	return v, columns
}

// listLatestSnapshots returns the snapshots that the namespace Latest has for those of listed that
// have saved rows of their own or a tag, and how many of the last of them form its timeline.
func (r *MetadataRenderer) listLatestSnapshots(v *view, listed []metadata.RenderedSnapshot) (snapshots []metadata.RenderedSnapshot, timelineLength int) {
	tagged := slices.Collect(maps.Values(v.Tags))
	for i, s := range listed {
		startsTimeline := i == 0 || s.Sequence != listed[i-1].Sequence+1 || s.Latest == nil
		if startsTimeline {
			timelineLength = 0
		}
		if s.Latest != nil && (startsTimeline || s.Latest.Sequence == s.Sequence || slices.Contains(tagged, s.ID)) {
			snapshots, timelineLength = append(snapshots, s.ToLatest().Render(r.location)), timelineLength+1
		}
	}
	return snapshots, timelineLength
}

// renderSavedManifestList returns the manifest list that the snapshot at sequence has in the namespace Latest.
func (r *MetadataRenderer) renderSavedManifestList(ctx context.Context, name string, sequence int64) ([]byte, error) {
	snapshot, all, err := r.states.readAllManifests(ctx, sequence)
	if err != nil {
		return nil, err
	}
	if snapshot.Latest == nil || snapshot.ToLatest().GetManifestListName() != name {
		return nil, store.ErrNotFound
	}
	_, manifests := splitManifests(all)
	manifests = slices.DeleteFunc(manifests, func(m *Manifest) bool { return m.GetLiveCounts().FileCount == 0 })
	return snapshot.ToLatest().RenderManifestList(r.location, listEntries(manifests))
}

// PublishLatest returns a load whose current snapshot has files. Calls must not overlap.
func (ld *Loader) PublishLatest(ctx context.Context, c *Contents, files []LatestFile, summary LatestSummary) (*Load, error) {
	hash := xxh3.New()
	_, _ = fmt.Fprint(hash, c.Row.Version, c.Mapping.SchemaID, summary.NewestWriter, summary.CompleteSinceMillis) // a write to a hash cannot fail
	for _, f := range files {
		_, _ = hash.WriteString(f.Name)
	}
	load, isReused := ld.reuseOrCreateLoad(Latest, hash.Sum64())
	if isReused {
		return load, nil
	}
	v, columns := ld.newLatestView(c, summary, load.createdAt)
	live := v.Live
	var objects []store.Object
	for _, isDeleteManifest := range []bool{false, true} {
		var entries []metadata.Entry
		for _, f := range files {
			if (f.Paths[0] != "") == isDeleteManifest {
				entries = append(entries, f.toEntry())
				ld.files.cacheFile(f.File)
				objects = append(objects, f.ToObject())
			}
		}
		for chunk := range slices.Chunk(entries, maxManifestFiles) {
			manifest := &metadata.Manifest{SnapshotID: 1, Sequence: 1, Deletes: isDeleteManifest}
			body, err := manifest.Render(ld.location, columns, chunk)
			if err != nil {
				return nil, err
			}
			sum := sha256.Sum256(body)
			manifest.Name = fmt.Sprintf("latest-%x.avro", sum[:16])
			v.Tail, objects = append(v.Tail, manifest), append(objects, store.Object{Kind: store.Manifest, Name: manifest.Name, Body: body})
			if isDeleteManifest {
				live.Deletes = live.Deletes.Add(manifest.GetLiveCounts())
			} else {
				live.Total = live.Total.Add(manifest.GetLiveCounts())
			}
		}
	}
	if err := ld.retainLatestObjects(ctx, objects, load.createdAt); err != nil {
		return nil, err
	}
	var listed []metadata.RenderedSnapshot
	if len(v.Listed) > 0 {
		listed = c.Snapshots
	}
	return load, ld.publishLoad(ctx, load, v, listed, nil)
}

// retainLatestObjects retains objects for longer than one load requires, so that most loads need not retain them again.
func (ld *Loader) retainLatestObjects(ctx context.Context, objects []store.Object, now time.Time) error {
	requiredUntil, until := ld.getRetainUntil(now), now.Add(ld.collectionGrace*3/2)
	maps.DeleteFunc(ld.retainedUntil, func(_ string, retainedUntil time.Time) bool { return retainedUntil.Before(requiredUntil) })
	// A stored file belongs to the table, and its snapshot retains it.
	objects = slices.DeleteFunc(objects, func(o store.Object) bool { return o.Kind == store.StoredFile || !ld.retainedUntil[o.Name].IsZero() })
	if len(objects) == 0 {
		return nil
	}
	if err := ld.store.RetainObjects(ctx, ld.tableID, objects, until); err != nil {
		return err
	}
	for _, o := range objects {
		ld.retainedUntil[o.Name] = until
	}
	return nil
}
