package table

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"uuid"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
)

// A MetadataRenderer returns the bytes of a table's metadata files, from stored views and snapshots.
type MetadataRenderer struct {
	tableID  string
	location string
	store    *store.Store
	mappings *evolution.Log
	schemas  *schemaCache
	states   *StateReader
	files    *FileReader

	// lastLoads has the newest load of each Namespace, whose files need no query.
	lastLoads [3]atomic.Pointer[Load]
}

// RenderFile returns the bytes of a file in the table's metadata directory, or [store.ErrNotFound].
func (r *MetadataRenderer) RenderFile(ctx context.Context, name string) ([]byte, error) {
	var sequence, id int64
	if IsSupersededList(name) {
		name = trimSupersededPrefix(name)
	}
	switch {
	case strings.Contains(name, duckDBInfix):
		return r.renderDuckDBMetadata(ctx, name)
	case strings.HasSuffix(name, viewSuffix):
		return r.renderMetadataFile(ctx, name)
	case strings.HasPrefix(name, basePrefix):
		return r.renderBaseFile(ctx, name)
	}
	if _, err := fmt.Sscanf(name, "live-%d-%d.avro", &sequence, &id); err == nil {
		return r.renderLiveManifestList(ctx, name, formatLiveViewName(sequence, id))
	}
	if _, err := fmt.Sscanf(name, "saved-%d-%d.avro", &sequence, &id); err == nil {
		return r.renderSavedManifestList(ctx, name, sequence)
	}
	if _, err := fmt.Sscanf(name, "snap-%d-%d.avro", &sequence, &id); err == nil {
		snapshot, manifests, err := r.states.readManifests(ctx, sequence)
		if err != nil {
			return nil, err
		}
		if snapshot.GetManifestListName() != name {
			return nil, store.ErrNotFound
		}
		if snapshot.OldestFirst {
			manifests = sortOldestFirst(manifests)
		}
		return snapshot.RenderManifestList(r.location, listEntries(manifests))
	}
	return r.store.GetObjectBody(ctx, r.tableID, store.Manifest, name)
}

// findLastLoad returns the last load of any namespace whose metadata file has this name, or nil.
func (r *MetadataRenderer) findLastLoad(name string) *Load {
	for ns := range r.lastLoads {
		if load := r.lastLoads[ns].Load(); load != nil && load.Location == metadata.GetMetadataPath(r.location, name) {
			return load
		}
	}
	return nil
}

func (r *MetadataRenderer) getView(ctx context.Context, name string) (*view, error) {
	if load := r.findLastLoad(name); load != nil {
		return load.view, nil
	}
	body, err := r.store.GetObjectBody(ctx, r.tableID, getViewKind(name), name)
	if err != nil {
		return nil, err
	}
	v := new(view)
	return v, json.Unmarshal(body, v)
}

func (r *MetadataRenderer) renderMetadataFile(ctx context.Context, name string) ([]byte, error) {
	if load := r.findLastLoad(name); load != nil {
		return load.Metadata, nil
	}
	_, doc, err := r.readView(ctx, name)
	if err != nil {
		return nil, err
	}
	return doc.AppendJSON(nil), nil
}

// readView returns a view, and the content of its metadata file.
func (r *MetadataRenderer) readView(ctx context.Context, name string) (v *view, doc metadata.Table, err error) {
	v, err = r.getView(ctx, name)
	if err != nil {
		return nil, doc, err
	}
	var listed []metadata.RenderedSnapshot
	for _, run := range v.Listed {
		bodies, err := r.store.ListSnapshots(ctx, r.tableID, run[0], run[1])
		if err != nil {
			return nil, doc, err
		}
		if int64(len(bodies)) != run[1]-run[0]+1 { // a snapshot is missing, so the file would not have its original bytes
			return nil, doc, store.ErrNotFound
		}
		snapshots, err := unmarshalAll[metadata.Snapshot](bodies)
		if err != nil {
			return nil, doc, err
		}
		for _, s := range snapshots {
			listed = append(listed, s.Render(r.location))
		}
	}
	if len(listed) > 0 && !v.hasHead(listed[len(listed)-1].ID) {
		return nil, doc, store.ErrNotFound
	}
	doc, err = r.expandView(ctx, v, listed)
	return v, doc, err
}

func (r *MetadataRenderer) renderLiveManifestList(ctx context.Context, name, viewName string) ([]byte, error) {
	v, err := r.getView(ctx, viewName)
	if err != nil {
		return nil, err
	}
	if v.Live == nil || v.Live.GetManifestListName() != name {
		return nil, store.ErrNotFound
	}
	var durable []*Manifest
	if sequence := v.Live.Sequence - 1; sequence > 0 && v.Namespace != Latest {
		var head *metadata.Snapshot
		head, durable, err = r.states.readManifests(ctx, sequence)
		if err != nil {
			return nil, err
		}
		if !v.hasHead(head.ID) {
			return nil, store.ErrNotFound
		}
	}
	// A manifest with nothing but deleted entries matters only to its own snapshot.
	durable = slices.DeleteFunc(slices.Clone(durable), func(m *Manifest) bool { return m.GetLiveCounts().FileCount == 0 })
	if v.Live.OldestFirst {
		return v.Live.RenderManifestList(r.location, slices.Concat(listEntries(sortOldestFirst(durable)), v.Tail))
	}
	return v.Live.RenderManifestList(r.location, slices.Concat(v.Tail, listEntries(durable)))
}

// expandView returns the content of a view's metadata file, given the durable snapshots that it lists.
func (r *MetadataRenderer) expandView(ctx context.Context, v *view, listed []metadata.RenderedSnapshot) (metadata.Table, error) {
	doc := metadata.Table{UUID: r.tableID, Location: r.location, Snapshots: listed, Spec: v.Spec, Tags: v.Tags, Properties: v.Properties}
	if v.Namespace != Live { // engines treat tables with equal UUIDs as the same table
		doc.UUID = deriveUUID(uuid.MustParse(r.tableID), Namespaces[v.Namespace]).String()
	}
	if len(v.Listed) > 0 {
		run := v.Listed[len(v.Listed)-1]
		doc.TimelineLength = int(run[1] - run[0] + 1)
	}
	if v.Namespace == Latest {
		listed, doc.TimelineLength = r.listLatestSnapshots(v, listed)
	}
	if v.Base != nil { // it is not a past state of the table, so it is excluded from the timeline
		doc.Snapshots = r.insertBase(listed, len(listed)-doc.TimelineLength, *v.Base)
	}
	if v.Live != nil {
		doc.Snapshots, doc.TimelineLength = append(slices.Clip(listed), v.Live.Render(r.location)), doc.TimelineLength+1
	}
	for _, snapshot := range doc.Snapshots {
		if !snapshot.Base && (len(doc.Schemas) == 0 || snapshot.SchemaID != doc.Schemas[len(doc.Schemas)-1].ID) { // a base has its child's schema
			m, err := r.mappings.GetMapping(ctx, snapshot.Revision)
			if err != nil {
				return doc, err
			}
			if v.Unwrapped {
				m = m.GetUnwrapped()
			}
			if !snapshot.IsView {
				doc.Schemas = append(doc.Schemas, r.schemas.getSchema(m))
				continue
			}
			// A writer may return, and the current schema is the last.
			doc.Schemas = slices.DeleteFunc(doc.Schemas, func(s *metadata.Schema) bool { return s.ID == snapshot.SchemaID })
			doc.Schemas = append(doc.Schemas, r.schemas.getViewSchema(changes.GetView(m), snapshot.Writer))
		}
	}
	return doc, nil
}

// insertBase returns listed with base at index, as the parent of the snapshot that has the next sequence.
//
// The snapshots before that one are no ancestors. A Spark stream whose checkpoint is in one of them must fail with that cause, which
// requires a parent id in every ancestor. It must not replay a batch from there with the current schema, so none is listed as an append.
func (r *MetadataRenderer) insertBase(listed []metadata.RenderedSnapshot, index int, base metadata.Snapshot) []metadata.RenderedSnapshot {
	snapshots := slices.Clone(listed)
	for i := 0; i < len(listed) && listed[i].Sequence <= base.Sequence+1; i++ {
		changed := *listed[i].Snapshot
		if changed.Sequence > base.Sequence {
			changed.ParentID = base.ID
		} else if changed.Operation == metadata.Append {
			changed.Operation = metadata.Overwrite
		}
		snapshots[i] = changed.Render(r.location)
	}
	base.ParentID = base.ID - 1 // which is not listed, as after an expiry
	return slices.Insert(snapshots, index, base.Render(r.location))
}
