package table

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/metadata"
)

// smallLayerChunks is the largest chunk count at which repacking a layer is cheaper than giving engines another file.
const smallLayerChunks = 2048

// pendingLayers are the files that live loads have referenced for pending segments. Each layer is
// over twice the size of the next, so that there are few, and a segment is repacked
// only a few times regardless of the number of loads.
type pendingLayers struct {
	spec        metadata.Spec
	stack       []*layer
	coveredKeys map[sourceKey]bool
}

type layer struct {
	segments      []segment.Segment
	files         []NewFile
	retainedUntil time.Time
}

// getPendingFiles returns files with the pending segments, and retains them for a load created at createdAt.
func (ld *Loader) getPendingFiles(ctx context.Context, spec metadata.Spec, pending []segment.Segment, createdAt time.Time) (files []NewFile, err error) {
	l := cmp.Or(ld.layers.Load(), new(pendingLayers))
	ld.layers.Store(l)
	uncovered := slices.DeleteFunc(slices.Clone(pending), func(s segment.Segment) bool { return l.coveredKeys[getSourceKey(ld.tableID, &s)] })
	if l.spec != spec || len(pending)-len(uncovered) != len(l.coveredKeys) || l.coveredKeys == nil { // some covered segments have been committed or converted
		*l, uncovered = pendingLayers{spec: spec, coveredKeys: map[sourceKey]bool{}}, pending
	}
	if len(uncovered) > 0 {
		top, below := &layer{segments: uncovered}, l.stack
		for ; len(below) > 0; below = below[:len(below)-1] {
			next := below[len(below)-1].segments
			if len(next) > 2*len(top.segments) && len(next)*len(next[0].Chunks) > smallLayerChunks {
				break
			}
			top.segments = slices.Concat(next, top.segments)
		}
		top.files, err = ld.packer.Pack(ctx, spec, top.segments)
		if err != nil {
			return nil, err
		}
		l.stack = append(below, top)
		for i := range uncovered {
			l.coveredKeys[getSourceKey(ld.tableID, &uncovered[i])] = true
		}
	}
	for _, layer := range l.stack {
		if requiredUntil := ld.getRetainUntil(createdAt); layer.retainedUntil.Before(requiredUntil) {
			objects, until := make([]store.Object, len(layer.files)), requiredUntil.Add(ld.getReuseDuration())
			for i, f := range layer.files {
				objects[i] = f.ToObject()
			}
			if err := ld.store.RetainObjects(ctx, ld.tableID, objects, until); err != nil {
				return nil, err
			}
			layer.retainedUntil = until
		}
		files = append(files, layer.files...)
	}
	return files, nil
}
