package table

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
)

// Limits on one file. [GetSegmentLimit] lowers the count for a wide table.
const (
	FileBytes    = 512 << 20
	FileSegments = 2048
)

// A NewFile is a file for a change to add.
type NewFile struct {
	*datafile.File
	Group metadata.Group
}

// A FilePacker groups segments into data files.
type FilePacker struct {
	tableID         string
	store           *store.Store
	mappings        *evolution.Log
	codec           *datafile.FileCodec
	history         *datafile.HistoryWriter
	now             func() time.Time
	collectionGrace time.Duration
}

// A bin is the segments of one future file.
type bin struct {
	group metadata.Group
	parts []datafile.Part
}

// groupIntoBins groups segments by bucket and schema, and splits each group into files.
func (fp *FilePacker) groupIntoBins(ctx context.Context, spec metadata.Spec, parts []datafile.Part) (bins []bin, err error) {
	type key struct {
		spec     metadata.Spec
		bucket   int32
		schemaID int
	}
	groups, layouts := map[key][]datafile.Part{}, map[key]*segment.Layout{}
	for _, p := range parts {
		m, err := fp.mappings.GetMapping(ctx, p.Revision)
		if err != nil {
			return nil, err
		}
		g := spec.GetGroup(m.Layout, &p.Segment)
		k := key{g.Spec, g.Bucket, m.SchemaID}
		groups[k], layouts[k] = append(groups[k], p), m.Layout
	}
	for _, k := range slices.SortedFunc(maps.Keys(groups), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.spec, b.spec), cmp.Compare(a.bucket, b.bucket), cmp.Compare(a.schemaID, b.schemaID))
	}) {
		group, timeLeaf, segmentLimit := groups[k], layouts[k].FindLeafIndex(schema.TimestampID), GetSegmentLimit(layouts[k])
		slices.SortFunc(group, datafile.CompareParts)
		if k.spec == metadata.Unpartitioned { // only their bounds prune these files
			slices.SortStableFunc(group, func(a, b datafile.Part) int {
				return cmp.Compare(getMinMicros(&a.Chunks[timeLeaf].Stats), getMinMicros(&b.Chunks[timeLeaf].Stats))
			})
		}
		for len(group) > 0 {
			partCount := countFittingParts(group, segmentLimit)
			slices.SortFunc(group[:partCount], datafile.CompareParts)
			bins, group = append(bins, bin{metadata.Group{Spec: k.spec, Bucket: k.bucket}, group[:partCount]}), group[partCount:]
		}
	}
	return bins, nil
}

func getMinMicros(s *segment.Stats) (micros int64) {
	if s.Bounded {
		micros, _ = s.GetIntBounds()
	}
	return micros
}

// countFittingParts returns how many leading parts fit in one file.
func countFittingParts(parts []datafile.Part, segmentLimit int) int {
	const footerBytesPerChunk = 256
	size := int64(1 << 20)
	for n := range parts {
		size += parts[n].Size() + int64(len(parts[n].Chunks))*footerBytesPerChunk
		if n > 0 && (size > FileBytes || n == segmentLimit) {
			return n
		}
	}
	return len(parts)
}

// Pack describes files for segments that are rebuilt from Kafka. It reads no records.
func (fp *FilePacker) Pack(ctx context.Context, spec metadata.Spec, segments []segment.Segment) ([]NewFile, error) {
	parts := make([]datafile.Part, len(segments))
	for i := range segments {
		parts[i].Segment = segments[i]
	}
	bins, err := fp.groupIntoBins(ctx, spec, parts)
	files := make([]NewFile, len(bins))
	for i, b := range bins {
		files[i].File, err = fp.codec.NewFile(ctx, extractSegments(b.parts))
		if err != nil {
			return nil, err
		}
		files[i].Group = b.group
	}
	return files, err
}

// Save writes segments, stored or not, to new files in the warehouse.
func (fp *FilePacker) Save(ctx context.Context, spec metadata.Spec, parts []datafile.Part) ([]NewFile, error) {
	bins, err := fp.groupIntoBins(ctx, spec, parts)
	files := make([]NewFile, len(bins))
	for i, b := range bins {
		files[i].File, err = fp.SaveFile(ctx, b.parts)
		if err != nil {
			return nil, err
		}
		files[i].Group, files[i].Group.Stored = b.group, true
	}
	return files, err
}

// SaveFile writes parts with one layout to one new file in the warehouse. It is reserved
// first, so that it is collected if no snapshot ever references it.
func (fp *FilePacker) SaveFile(ctx context.Context, parts []datafile.Part) (*datafile.File, error) {
	reservation := store.Object{Kind: store.StoredFile, Name: datafile.NewStoredName()}
	if err := fp.store.RetainObjects(ctx, fp.tableID, []store.Object{reservation}, fp.now().Add(fp.collectionGrace)); err != nil {
		return nil, err
	}
	return fp.history.WriteFile(ctx, reservation.Name, parts)
}

// Repack calls Save if g is stored, and otherwise Pack.
func (fp *FilePacker) Repack(ctx context.Context, g metadata.Group, parts []datafile.Part) ([]NewFile, error) {
	if g.Stored {
		return fp.Save(ctx, g.Spec, parts)
	}
	return fp.Pack(ctx, g.Spec, extractSegments(parts))
}

func extractSegments(parts []datafile.Part) []segment.Segment {
	segments := make([]segment.Segment, len(parts))
	for i := range parts {
		segments[i] = parts[i].Segment
	}
	return segments
}

// replaceParts adds to c a rewrite of each of files in which replace returns true for a part.
// The segments that replace returns are substituted for that part.
func (fp *FilePacker) replaceParts(ctx context.Context, c *Change, files []NewFile, replace func(datafile.Part) ([]segment.Segment, bool, error)) error {
	for _, file := range files {
		var parts []datafile.Part
		isChanged := false
		for _, p := range file.ListParts() {
			segments, isReplaced, err := replace(p)
			if err != nil {
				return err
			}
			if !isReplaced {
				parts = append(parts, p)
			}
			for _, seg := range segments {
				parts = append(parts, datafile.Part{Segment: seg})
			}
			isChanged = isChanged || isReplaced
		}
		if isChanged {
			repacked, err := fp.Repack(ctx, file.Group, parts)
			if err != nil {
				return err
			}
			c.Drop(file.Name, repacked...)
		}
	}
	return nil
}
