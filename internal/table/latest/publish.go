package latest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/zeebo/xxh3"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/metadata"
)

const (
	// batchSegmentCount is how many segments of filtered files are collected before they are published in a
	// new file.
	batchSegmentCount = 64
	// A data file may have maxRecentDeletes deletes, or 1/16 of its finalized deletes if that is more, in the
	// delete file that each load rewrites.
	maxRecentDeletes = 1024
)

// A publishedFile is a data file of a load, and its position deletes.
type publishedFile struct {
	file   *datafile.File
	states []*segmentState // in the order of its rows
	// hashedPointers references the objects whose addresses are in the file's cache key, so that the addresses
	// are not reused.
	hashedPointers []any
	liveRowCount   int // at the time that the deletes were computed

	// finalizedDeletes has the positions in finalizedDeleteFile, which many loads share. recentDeletes has the
	// later ones.
	finalizedDeletes    *bitset.BitSet
	finalizedDeleteFile *datafile.File
	recentDeletes       *segment.Segment
}

// A loadBuilder collects the published files of one load.
type loadBuilder struct {
	*liveRowIndex
	ctx          context.Context
	filesByHash  map[uint64]*publishedFile
	orderedFiles []*publishedFile
}

func (l *liveRowIndex) publishLoad(ctx context.Context, c *table.Contents) (*table.Load, error) {
	if summary := l.summary; summary.NullKeyCount*2 > summary.RecordCount {
		return nil, &table.RefusedError{Reason: fmt.Sprintf("%d of its %d records have a null key, so its rows cannot be told apart; "+
			"name the columns that identify a row with `frazil table set %s --key COLUMNS`", summary.NullKeyCount, summary.RecordCount, l.table.Name)}
	}
	b := &loadBuilder{liveRowIndex: l, ctx: ctx, filesByHash: map[uint64]*publishedFile{}}
	var batch []*segmentState
	var files []*datafile.File
	for i := 0; l.saved != nil && i < len(l.saved.files); i++ {
		files = append(files, l.saved.files[i].file)
	}
	files = append(files, l.tableFiles...)
	for i, f := range files {
		states := l.getSegmentStates(f.Segments)
		isWhole, err := l.canPublishWhole(ctx, f, states)
		if err != nil {
			return nil, err
		}
		if isWhole {
			if err := b.addFile(states, f); err != nil {
				return nil, err
			}
		} else {
			for _, state := range states {
				if !state.mergedGroup.isValid(l) {
					state.mergedGroup = nil
					if !state.isExcluded {
						batch = append(batch, state)
					}
				} else if state == state.mergedGroup.sources[0] {
					batch = append(batch, state.mergedGroup.sources...)
				}
			}
		}
		if len(batch) >= batchSegmentCount || i == len(files)-1 {
			if err := b.addDerivedFiles(batch); err != nil {
				return nil, err
			}
			batch = nil
		}
	}
	for _, segments := range [][]segment.Segment{c.Pending, c.Open} {
		for states := range slices.Chunk(l.getSegmentStates(segments), batchSegmentCount/2) {
			if err := b.addDerivedFiles(states); err != nil {
				return nil, err
			}
		}
	}
	l.publishedFiles = b.filesByHash
	return b.buildLoad(c)
}

// addDerivedFiles publishes states in new data files, each with one schema.
func (b *loadBuilder) addDerivedFiles(states []*segmentState) error {
	var schemaIDs []int
	groups, layouts := map[int][]*segmentState{}, map[int]*segment.Layout{}
	for _, state := range states {
		if err := b.filterIfRequired(state); err != nil {
			return err
		}
		m, err := b.table.Mappings.GetMapping(b.ctx, state.getPublishedSegment().Revision)
		if err != nil {
			return err
		}
		if !state.isExcluded {
			schemaIDs, groups[m.SchemaID] = append(schemaIDs, m.SchemaID), append(groups[m.SchemaID], state)
			layouts[m.SchemaID] = m.Layout
		}
	}
	slices.Sort(schemaIDs)
	for _, id := range slices.Compact(schemaIDs) {
		segmentLimit := table.GetSegmentLimit(layouts[id])
		for remaining := groups[id]; len(remaining) > 0; {
			count := countFittingStates(remaining, segmentLimit)
			if err := b.addFile(remaining[:count], nil); err != nil {
				return err
			}
			remaining = remaining[count:]
		}
	}
	return nil
}

func (b *loadBuilder) filterIfRequired(state *segmentState) error {
	isRequired, err := b.requiresFiltering(b.ctx, state)
	if err != nil || state.isExcluded || (!isRequired && state.liveRowCount > 0) {
		return err
	}
	task, err := b.newFilterTask(b.ctx, state)
	if err == nil {
		err = task.filterRows(b.ctx, b.liveRowIndex)
	}
	if err == nil {
		task.installResult(b.liveRowIndex)
	}
	return err
}

// countFittingStates returns how many of the first states form segmentLimit segments. A merged row group is
// one segment.
func countFittingStates(states []*segmentState, segmentLimit int) (count int) {
	for segmentCount := 0; segmentCount < segmentLimit && count < len(states); segmentCount++ {
		if group := states[count].mergedGroup; group != nil {
			count += len(group.sources)
		} else {
			count++
		}
	}
	return min(count, len(states))
}

// addFile publishes states as one data file. They must be all the segments of file; if file is nil, a new file
// is built.
func (b *loadBuilder) addFile(states []*segmentState, file *datafile.File) (err error) {
	var hashedPointers []any
	hash, liveRowCount := xxh3.New(), 0
	for _, state := range states {
		_, _ = fmt.Fprintf(hash, "%p %p %p %s;", state, state.filtered, state.mergedGroup, state.part.File) // writing to a hash never fails
		for i := 0; state.transformation != nil && i < len(state.transformation.previousStates); i++ {
			_, _ = hash.WriteString(state.transformation.previousStates[i].part.File)
		}
		hashedPointers, liveRowCount = append(hashedPointers, state.filtered, state.mergedGroup), liveRowCount+state.liveRowCount
	}
	if liveRowCount == 0 {
		return nil
	}
	published := b.publishedFiles[hash.Sum64()]
	if published == nil {
		published = &publishedFile{file: file, states: states, hashedPointers: hashedPointers, liveRowCount: -1, finalizedDeletes: new(bitset.BitSet)}
		if file == nil {
			published.file, err = b.buildFile(states)
			if err != nil {
				return err
			}
		}
	}
	b.filesByHash[hash.Sum64()], b.orderedFiles = published, append(b.orderedFiles, published)
	if published.liveRowCount == liveRowCount {
		return nil
	}
	err = b.buildDeletes(published)
	if err == nil {
		published.liveRowCount = liveRowCount
	}
	return err
}

func (b *loadBuilder) buildFile(states []*segmentState) (*datafile.File, error) {
	var segments []segment.Segment
	for len(states) > 0 {
		seg, err := states[0].describeSegment()
		stateCount := 1
		if group := states[0].mergedGroup; group != nil && err == nil {
			var sources []segment.Segment
			sources, err = group.describeSources()
			if err == nil {
				seg, stateCount = *group.merged, len(sources)
				err = datafile.SetConcatenatedOrigin(&seg, sources)
			}
		}
		if err != nil {
			return nil, err
		}
		segments, states = append(segments, seg), states[stateCount:]
	}
	return b.table.Codec.NewFile(b.ctx, segments)
}

func (b *loadBuilder) getDataPath(f *datafile.File) string {
	return metadata.GetDataPath(b.table.Location, f.Name)
}

func (b *loadBuilder) buildDeletes(published *publishedFile) error {
	dead, firstPosition := bitset.New(uint(metadata.GetFileCounts(published.file.File).RowCount)), uint(0)
	for _, state := range published.states {
		state.markDeadPositions(dead, firstPosition)
		firstPosition += uint(state.getPublishedSegment().RowCount)
	}
	recent := dead.Difference(published.finalizedDeletes)
	shouldFinalize := recent.Count() > max(maxRecentDeletes, published.finalizedDeletes.Count()/16)
	published.recentDeletes = nil
	if shouldFinalize {
		recent = dead
	} else if recent.None() {
		return nil
	}
	seg, err := b.table.Deriver.BuildDeletes(b.getDataPath(published.file), recent)
	if err != nil || !shouldFinalize {
		published.recentDeletes = &seg
		return err
	}
	file, err := b.table.Codec.NewFile(b.ctx, []segment.Segment{seg})
	if err == nil {
		published.finalizedDeletes, published.finalizedDeleteFile = dead, file
	}
	return err
}

func (b *loadBuilder) buildLoad(c *table.Contents) (*table.Load, error) {
	// A delete file's rows must be in order of path.
	slices.SortFunc(b.orderedFiles, func(x, y *publishedFile) int { return cmp.Compare(x.file.Name, y.file.Name) })
	var files []table.LatestFile
	var withRecentDeletes []*publishedFile
	for _, published := range b.orderedFiles {
		path := b.getDataPath(published.file)
		files = append(files, table.LatestFile{File: published.file})
		if published.finalizedDeleteFile != nil {
			files = append(files, table.LatestFile{File: published.finalizedDeleteFile, Paths: [2]string{path, path}})
		}
		if published.recentDeletes != nil {
			withRecentDeletes = append(withRecentDeletes, published)
		}
	}
	for chunk := range slices.Chunk(withRecentDeletes, table.FileSegments) {
		segments := make([]segment.Segment, len(chunk))
		for i, published := range chunk {
			segments[i] = *published.recentDeletes
		}
		file, err := b.table.Codec.NewFile(b.ctx, segments)
		if err != nil {
			return nil, err
		}
		files = append(files, table.LatestFile{File: file, Paths: [2]string{b.getDataPath(chunk[0].file), b.getDataPath(chunk[len(chunk)-1].file)}})
	}
	return b.table.Loader.PublishLatest(b.ctx, c, files, b.summary)
}
