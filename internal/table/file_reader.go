package table

import (
	"context"
	"errors"
	"slices"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// A FileReader opens a table's data files from their stored descriptions.
type FileReader struct {
	tableID   string
	store     *store.Store
	codec     *datafile.FileCodec
	fileCache *datafile.FileCache
	mappings  *evolution.Log
	states    *StateReader
	settings  *settingsCache
}

// OpenFile returns a data file of any snapshot or load.
func (r *FileReader) OpenFile(ctx context.Context, name string) (*datafile.File, error) {
	if f, ok := r.fileCache.GetFile(r.tableID, name); ok {
		return f, nil
	}
	description, err := r.store.GetObjectBody(ctx, r.tableID, datafile.GetObjectKind(name), name)
	if err != nil {
		return nil, err
	}
	f, err := r.codec.DecodeFile(ctx, name, description)
	if err == nil {
		r.fileCache.PutFile(r.tableID, f)
	}
	return f, err
}

// openFiles returns the files for which include returns true.
func (r *FileReader) openFiles(ctx context.Context, s *State, include func(*Manifest, *FileInfo) bool) (files []NewFile, err error) {
	for m, info := range s.Files() {
		if include(m, info) {
			f, err := r.OpenFile(ctx, info.Name)
			if err != nil {
				return nil, err
			}
			files = append(files, NewFile{f, m.Group})
		}
	}
	return files, nil
}

// findSaved implements [datafile.RebuilderConfig.FindSaved].
func (r *FileReader) findSaved(ctx context.Context, seg *segment.Segment) ([]datafile.Part, error) {
	if r.settings.get().History == 0 {
		return nil, nil
	}
	sealed, err := r.states.readSealedState(ctx)
	if errors.Is(err, ErrRetired) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	parts, err := r.listSavedParts(ctx, sealed, seg)
	if err != nil || coversRange(parts, seg) {
		return parts, err
	}
	// A conversion gives saved rows a later revision. The snapshot before it has them in the revision of seg.
	for i := len(sealed.Snapshots) - 2; i >= 0 && sealed.Snapshots[i].Revision >= seg.Revision; i-- {
		epochEnd, err := r.mappings.GetEpochMapping(ctx, sealed.Snapshots[i].Revision)
		if err != nil {
			return nil, err
		}
		if sealed.Snapshots[i+1].Revision <= epochEnd.Revision {
			continue
		}
		_, manifests, err := r.states.readManifests(ctx, sealed.Snapshots[i].Sequence)
		if err != nil {
			return nil, err
		}
		earlierParts, err := r.listSavedParts(ctx, &sealedState{State: &State{Manifests: manifests}}, seg)
		if err != nil || coversRange(earlierParts, seg) {
			return earlierParts, err
		}
	}
	return parts, nil
}

// listSavedParts returns the stored or archived segments of sealed that have the revision of seg and overlap it, in order.
func (r *FileReader) listSavedParts(ctx context.Context, sealed *sealedState, seg *segment.Segment) ([]datafile.Part, error) {
	overlaps := func(other OffsetRange) bool {
		return other.Partition == seg.Partition && other.Generation == seg.Generation && other.Start < seg.End && seg.Start < other.End
	}
	files, err := r.openFiles(ctx, sealed.State, func(_ *Manifest, info *FileInfo) bool { return slices.ContainsFunc(info.Ranges, overlaps) })
	return slices.DeleteFunc(sealed.getPartitionParts(files, seg.Partition), func(p datafile.Part) bool {
		return (!p.IsStored() && !p.Archived) || p.Revision != seg.Revision || !overlaps(getOffsetRange(&p.Segment))
	}), err
}

// coversRange reports whether parts, which are in order, have every offset of seg.
func coversRange(parts []datafile.Part, seg *segment.Segment) bool {
	next := seg.Start
	for _, p := range parts {
		if p.Start <= next {
			next = max(next, p.End)
		}
	}
	return next >= seg.End
}

func (r *FileReader) cacheFile(f *datafile.File) { r.fileCache.PutFile(r.tableID, f) }

// EvictFile removes a file from the cache, so that the next read queries the store.
func (r *FileReader) EvictFile(name string) { r.fileCache.RemoveFile(r.tableID, name) }
