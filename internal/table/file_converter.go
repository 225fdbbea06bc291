package table

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
)

const (
	// maxConvertedBytes is the size of the compressed segments at which a conversion writes them as a file.
	maxConvertedBytes = 256 << 20
	// minConvertedFileRetention is how long a converted file is at least retained, each time, before a snapshot has it.
	minConvertedFileRetention = time.Hour
)

// A fileConverter moves a table to the epoch of its newest mapping. It converts every file that does not
// conform, and commits them all as one snapshot, so a crash at any step leaves the table as it was.
// Its methods must not run concurrently.
type fileConverter struct {
	tableID         string
	store           *store.Store
	mappings        *evolution.Log
	log             *slog.Logger
	now             func() time.Time
	collectionGrace time.Duration
	states          *StateReader
	files           *FileReader
	packer          *FilePacker
	committer       *Committer
	segments        *segmentConverter

	// convertedBytes and totalBytes are the sizes of the files that the current attempt has finished, and of all.
	convertedBytes, totalBytes atomic.Int64

	// The remaining fields are the results so far for the mapping epoch.
	epoch int32
	cache *conversionCache
	// results has an entry for each file that is finished, by name, so that an attempt after a concurrent commit converts only new files.
	results map[string]convertedFile
	// retainedObjects keep the collector from what the results have written to the warehouse, until retainedUntil.
	retainedObjects []store.Object
	retainedUntil   time.Time
}

// A convertedFile is the result of converting one file.
type convertedFile struct {
	// isConforming means that the file remains. The other fields are then empty.
	isConforming bool
	replacements []NewFile
	gaps         []store.Gap
}

// convertFiles returns when the table has no snapshot, or one of the newest mapping's epoch.
func (fc *fileConverter) convertFiles(ctx context.Context) error {
	for {
		err := fc.attemptConversion(ctx)
		if err == nil {
			fc.discardResults()
		}
		if (!errors.Is(err, store.ErrConflict) && !errors.Is(err, ErrFilesChanged)) || ctx.Err() != nil {
			return err
		}
	}
}

// getPercentDone may be called at any time.
func (fc *fileConverter) getPercentDone() int64 {
	return 100 * fc.convertedBytes.Load() / max(fc.totalBytes.Load(), 1)
}

func (fc *fileConverter) discardResults() {
	fc.cache.pruneResults()
	fc.results, fc.retainedObjects = map[string]convertedFile{}, nil
}

func (fc *fileConverter) attemptConversion(ctx context.Context) error {
	s, err := fc.states.ReadState(ctx)
	if err != nil {
		return err
	}
	m, err := fc.mappings.Reload(ctx)
	if err != nil {
		return err
	}
	served, err := getServedMapping(ctx, fc.mappings, s)
	if err != nil || served.Epoch >= m.Epoch {
		return err
	}
	if fc.epoch != m.Epoch {
		fc.epoch = m.Epoch
		fc.discardResults()
	}
	fc.convertedBytes.Store(0)
	fc.totalBytes.Store(s.SummarizeFiles().All.ByteCount)
	c := Change{Operation: metadata.Replace, mapping: m, startsEpoch: true}
	for manifest, info := range s.Files() {
		result, isFinished := fc.results[info.Name]
		if !isFinished {
			result, err = fc.convertFile(ctx, s, manifest.Group, info.Name, m)
			if err != nil { // a later epoch may be the cause, and is then attempted next
				return cmp.Or(fc.checkProgress(ctx, m), err)
			}
			fc.results[info.Name] = result
		}
		if !result.isConforming {
			c.Drop(info.Name, result.replacements...)
			c.Gaps = append(c.Gaps, result.gaps...)
		}
		fc.convertedBytes.Add(info.Bytes)
		if err := fc.checkProgress(ctx, m); err != nil {
			return err
		}
	}
	err = fc.committer.Apply(ctx, s, c)
	if err == nil && len(c.Remove) > 0 {
		fc.log.Info("old rows have been converted to the new columns", "files", len(c.Remove))
	}
	return err
}

// checkProgress extends the retention of the converted files. It fails with [store.ErrConflict] if that has
// lapsed, if m is no longer of the newest epoch, or if another node has completed the conversion.
func (fc *fileConverter) checkProgress(ctx context.Context, m *decode.Mapping) error {
	served, err := getServedMapping(ctx, fc.mappings, fc.states.GetCachedState())
	if err != nil {
		return err
	}
	if served.Epoch >= m.Epoch || fc.mappings.GetLatestMapping().Epoch > m.Epoch {
		return store.ErrConflict
	}
	switch remaining := fc.retainedUntil.Sub(fc.now()); {
	case len(fc.retainedObjects) == 0 || remaining > fc.getRetention()/2:
		return nil
	case remaining < fc.getRetention()/8:
		fc.discardResults()
		return store.ErrConflict
	}
	until := fc.now().Add(fc.getRetention())
	err = fc.store.RetainObjects(ctx, fc.tableID, fc.retainedObjects, until)
	if err == nil {
		fc.retainedUntil = until
	}
	return err
}

func (fc *fileConverter) getRetention() time.Duration {
	return max(fc.collectionGrace, minConvertedFileRetention)
}

// retainFiles retains those of files that are stored or have archived segments.
func (fc *fileConverter) retainFiles(ctx context.Context, files []NewFile) error {
	var objects []store.Object
	for _, f := range files {
		if f.Group.Stored {
			objects = append(objects, store.Object{Kind: store.StoredFile, Name: f.Name})
		} else if hasArchivedSegment(f.Segments) {
			objects = append(objects, f.ToObject())
		}
	}
	if len(objects) == 0 {
		return nil
	}
	until := fc.now().Add(fc.getRetention())
	if err := fc.store.RetainObjects(ctx, fc.tableID, objects, until); err != nil {
		return err
	}
	if len(fc.retainedObjects) == 0 {
		fc.retainedUntil = until
	}
	fc.retainedObjects = append(fc.retainedObjects, objects...)
	return nil
}

// convertFile makes the named file of s conform to m.
func (fc *fileConverter) convertFile(ctx context.Context, s *State, group metadata.Group, name string, m *decode.Mapping) (result convertedFile, err error) {
	f, err := fc.files.OpenFile(ctx, name)
	if err != nil {
		return result, err
	}
	result.isConforming, err = areConforming(ctx, fc.mappings, f.Segments, m)
	if err != nil || result.isConforming {
		return result, err
	}
	spec := s.Settings.GetSpec(m)
	if group.Stored {
		result.replacements, err = fc.convertStoredFile(ctx, s, f, spec, m)
		return result, err
	}
	converted, err := fc.segments.conformSegments(ctx, fc.cache, s, f.Segments, m)
	if err != nil {
		return result, err
	}
	result.gaps = converted.gaps
	result.replacements, err = fc.packer.Pack(ctx, spec, converted.segments)
	if err != nil {
		return result, err
	}
	return result, fc.retainFiles(ctx, result.replacements)
}

// convertStoredFile writes the rows of f to new files in the warehouse, and retains those.
func (fc *fileConverter) convertStoredFile(ctx context.Context, s *State, f *datafile.File, spec metadata.Spec, m *decode.Mapping) (files []NewFile, err error) {
	var unsaved []datafile.Part
	var bufferedBytes int64
	for parts := f.ListParts(); len(parts) > 0; {
		batch := parts[:min(len(parts), runtime.GOMAXPROCS(0))]
		parts = parts[len(batch):]
		converted, err := fc.convertStoredParts(ctx, s, f, batch, m)
		if err != nil {
			return nil, err
		}
		for _, p := range converted {
			if p.Compressed != nil {
				bufferedBytes += p.Size()
			}
		}
		unsaved = append(unsaved, converted...)
		if len(parts) > 0 && bufferedBytes < maxConvertedBytes {
			continue
		}
		saved, err := fc.packer.Save(ctx, spec, unsaved)
		if err != nil {
			return nil, err
		}
		if err := fc.retainFiles(ctx, saved); err != nil {
			return nil, err
		}
		files, unsaved, bufferedBytes = append(files, saved...), nil, 0
	}
	return files, nil
}

// convertStoredParts returns parts for [FilePacker.Save] that conform to m, and that have the rows of some parts of f.
func (fc *fileConverter) convertStoredParts(ctx context.Context, s *State, f *datafile.File, parts []datafile.Part, m *decode.Mapping) ([]datafile.Part, error) {
	results := make([][]datafile.Part, len(parts))
	var g errgroup.Group
	for i, p := range parts {
		g.Go(func() error {
			action, err := selectAction(ctx, fc.mappings, &p.Segment, m)
			if err != nil {
				return err
			}
			if action == decode.Rewrite {
				return fc.segments.convertSavedPart(ctx, s, &p, m, func(m *decode.Mapping, seg *segment.Segment, encoded *segment.EncodedSegment) error {
					compressed := encoded.Compress(m.Layout)
					seg.Chunks = compressed.Chunks
					fc.segments.archive.AddFilters(m, seg, encoded)
					results[i] = append(results[i], datafile.Part{Segment: *seg, Compressed: compressed})
					return nil
				})
			}
			from, err := fc.mappings.GetMapping(ctx, p.Revision)
			if err == nil && action == decode.Widen {
				p.Segment, p.UnwidenedLayout = widenSegment(p.Segment, m.GetPlan(from), m), f.Layout
			}
			results[i] = []datafile.Part{p}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	if fc.mappings.GetLatestMapping().Epoch > m.Epoch { // the rows have changed another column
		return nil, store.ErrConflict
	}
	return slices.Concat(results...), nil
}
