package datafile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/twmb/avro"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
)

// A RowSelection is some rows of a segment of the table, or of a saved segment of the namespace latest.
type RowSelection struct {
	Part Part
	Rows *bitset.BitSet
}

// A Transformation has the inputs of a [segment.Transformed] segment, apart from the view that its Revision gives it.
type Transformation struct {
	RowSelection
	Renames changes.Renames
	// Patches are in order of Row. Previous has the rows that they take values from.
	Patches  []Patch
	Previous []RowSelection
}

// A storedTransformation is the Origin of a transformed segment. Each selection is an encoded origin.
type storedTransformation struct {
	Selections [][]byte `avro:"selections"` // the transformed rows, and then each of Previous
	Names      []string `avro:"renames"`    // each earlier name, followed by its later one
	Patches    []Patch  `avro:"patches"`
}

var transformationSchema = avro.MustParse(`{"type": "record", "name": "transformation", "fields": [
	{"name": "selections", "type": {"type": "array", "items": "bytes"}}, {"name": "renames", "type": {"type": "array", "items": "string"}},
	{"name": "patches", "type": {"type": "array", "items": {"type": "record", "name": "patch", "fields": [
		{"name": "row", "type": "int"}, {"name": "column", "type": "int"}, {"name": "previous", "type": "int"}, {"name": "previous_row", "type": "int"}]}}}]}`)

// Encode returns t as the Origin of a segment.
func (t *Transformation) Encode() ([]byte, error) {
	stored := storedTransformation{Patches: t.Patches}
	for _, selection := range append([]RowSelection{t.RowSelection}, t.Previous...) {
		var described segment.Segment
		if err := SetOrigin(&described, &selection.Part, selection.Rows); err != nil {
			return nil, err
		}
		stored.Selections = append(stored.Selections, described.Origin)
	}
	for _, oldName := range slices.Sorted(maps.Keys(t.Renames)) {
		stored.Names = append(stored.Names, oldName, t.Renames[oldName])
	}
	return transformationSchema.Encode(&stored)
}

func decodeTransformation(data []byte) (*Transformation, error) {
	var stored storedTransformation
	if _, err := transformationSchema.Decode(data, &stored); err != nil || len(stored.Selections) == 0 {
		return nil, errors.Join(errors.New("origin of a transformed segment has no source segment"), err)
	}
	t := &Transformation{Renames: changes.Renames{}, Patches: stored.Patches}
	for _, encoded := range stored.Selections {
		o, rows, err := decodeOrigin(encoded)
		if err != nil {
			return nil, err
		}
		sources, err := segment.Decode(o.Source)
		if err != nil || len(sources) != 1 {
			return nil, cmp.Or(err, fmt.Errorf("a selection of a transformed segment has %d source segments, expected 1", len(sources)))
		}
		t.Previous = append(t.Previous, RowSelection{Part{Segment: sources[0], File: o.File, Offset: o.Offset}, rows})
	}
	t.RowSelection, t.Previous = t.Previous[0], t.Previous[1:]
	for i := 0; i+1 < len(stored.Names); i += 2 {
		t.Renames[stored.Names[i]] = stored.Names[i+1]
	}
	return t, nil
}

// TransformRows returns the rows that t describes in the layout of view. It does not cache them.
// visitSource, if not nil, is called with the bytes of t.Part.
func (d *SegmentDeriver) TransformRows(ctx context.Context, view *changes.View, t *Transformation, visitSource func(*segment.EncodedSegment)) (*segment.EncodedSegment, error) {
	return d.rebuilder.transformRows(ctx, view, t, func(ctx context.Context, source *Part) (*segment.EncodedSegment, error) {
		encoded, err := d.readSource(ctx, source)
		if err == nil && source == &t.Part && visitSource != nil {
			visitSource(encoded)
		}
		return encoded, err
	})
}

// DescribeTransformed is [SegmentDeriver.TransformRows], but describes and caches the segment.
func (d *SegmentDeriver) DescribeTransformed(ctx context.Context, view *changes.View, t *Transformation) (*segment.Segment, error) {
	encoded, err := d.TransformRows(ctx, view, t, nil)
	if err != nil {
		return nil, err
	}
	source := &t.Part
	seg := &segment.Segment{
		Partition: source.Partition, Start: source.Start, End: source.End, Generation: source.Generation, Revision: view.Mapping.Revision, Epoch: source.Epoch,
		RowCount: encoded.RowCount, Chunks: encoded.Chunks, Derivation: segment.Transformed,
	}
	d.cache.putInMemory(GetID(d.tableID, seg), encoded)
	seg.Origin, err = t.Encode()
	return seg, err
}

// rebuildTransformed rebuilds a transformed segment from its origin. The caller holds a build slot.
func (r *Rebuilder) rebuildTransformed(ctx context.Context, seg *segment.Segment) (*segment.EncodedSegment, error) {
	t, err := decodeTransformation(seg.Origin)
	if err != nil {
		return nil, err
	}
	m, err := r.mappings.GetMapping(ctx, seg.Revision)
	if err != nil {
		return nil, err
	}
	return r.transformRows(ctx, changes.GetView(m), t, r.rebuildSource)
}

type sourceReader func(context.Context, *Part) (*segment.EncodedSegment, error)

func (r *Rebuilder) transformRows(ctx context.Context, view *changes.View, t *Transformation, readSource sourceReader) (*segment.EncodedSegment, error) {
	transform := func(selection *RowSelection) (*segment.EncodedSegment, error) {
		source := &selection.Part
		m, err := r.mappings.GetMapping(ctx, source.Revision)
		if err != nil {
			return nil, err
		}
		encoded, err := readSource(ctx, source)
		if err != nil {
			return nil, err
		}
		from, layout := changes.GetView(m), GetLayout(m, source.Derivation)
		if m.SchemaID == view.Mapping.SchemaID && !view.HasFills(m, layout, &source.Segment, t.Renames) && !view.HasEventWithoutRow(encoded, layout, selection.Rows) {
			return filterRows(encoded, layout, view.Layout, selection.Rows, nil), nil
		}
		if source.Derivation == segment.Saved {
			return view.Transform(filterRows(encoded, layout, from.Layout, selection.Rows, nil), from, true, t.Renames), nil
		}
		return view.Transform(filterRows(encoded, layout, layout, selection.Rows, nil), from, false, t.Renames), nil
	}
	encoded, err := transform(&t.RowSelection)
	if err != nil || len(t.Patches) == 0 {
		return encoded, err
	}
	patcher := newPatcher(view, t.Patches)
	for i := range t.Previous {
		previous, err := transform(&t.Previous[i])
		if err != nil {
			return nil, err
		}
		patcher.collectValues(i, previous)
	}
	return patcher.patchRows(encoded), nil
}
