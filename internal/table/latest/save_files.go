package latest

import (
	"context"
	"encoding/binary"
	"runtime"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/metadata"
)

const (
	// maxSavedFileBytes limits a saved file, all of which is written again once enough of its rows are dead.
	maxSavedFileBytes = 128 << 20
	// maxDeleteFiles is the number of delete files of one data file at which some are joined.
	maxDeleteFiles = 4
)

// writeFiles writes the runs to the warehouse, and returns the change that commits them.
func (plan *savePlan) writeFiles(ctx context.Context, t *table.Table) (table.LatestChange, error) {
	change := table.LatestChange{State: &plan.state, Files: map[string]*datafile.File{}}
	for _, f := range plan.retainedFiles {
		if err := addRetainedFile(ctx, t, &change, f); err != nil {
			return change, err
		}
	}
	var parts []datafile.Part
	var byteCount int64
	segmentLimit := table.GetSegmentLimit(plan.view.SavedLayout)
	for runs := plan.runs; len(runs) > 0; {
		batch := make([]datafile.Part, min(len(runs), runtime.GOMAXPROCS(0), segmentLimit-len(parts)))
		var g errgroup.Group
		for i := range batch {
			g.Go(func() (err error) {
				batch[i], err = plan.buildPart(ctx, t, &runs[i])
				return err
			})
		}
		if err := g.Wait(); err != nil {
			return change, err
		}
		for i := range batch {
			byteCount += batch[i].Size()
		}
		parts, runs = append(parts, batch...), runs[len(batch):]
		if len(runs) > 0 && byteCount < maxSavedFileBytes && len(parts) < segmentLimit {
			continue
		}
		f, err := t.Packer.SaveFile(ctx, parts)
		if err != nil {
			return change, err
		}
		change.Files[f.Name], parts, byteCount = f, nil, 0
		plan.state.Files = append(plan.state.Files, table.SavedLatestFile{Name: f.Name, LiveRows: summarizeRows(f)})
	}
	return change, nil
}

func summarizeRows(f *datafile.File) table.SavedRows {
	rows := table.SavedRows{Count: metadata.GetFileCounts(f.File).RowCount}
	if times, _ := f.GetLeafStats(f.Layout.FindLeafIndex(schema.TimestampID)); times.Bounded {
		oldest, newest := times.GetIntBounds()
		rows.Oldest, rows.Newest = oldest/1000, newest/1000
	}
	return rows
}

// addRetainedFile adds f to change, with a delete file for its new dead rows. That also takes the rows
// of the last delete files, unless those are larger, so that each position is written only a few times.
func addRetainedFile(ctx context.Context, t *table.Table, change *table.LatestChange, f retainedFile) error {
	listed := f.SavedLatestFile
	if f.newDeadRows.Any() {
		rows, retainedCount := f.newDeadRows.Clone(), len(f.deletedRows)
		for retainedCount > 0 && (retainedCount >= maxDeleteFiles || f.deletedRows[retainedCount-1].Count() <= rows.Count()) {
			retainedCount--
			rows.InPlaceUnion(f.deletedRows[retainedCount])
		}
		deletes, err := t.Deriver.BuildDeletes(metadata.GetDataPath(t.Location, f.Name), rows)
		if err != nil {
			return err
		}
		deleteFile, err := t.Codec.NewFile(ctx, []segment.Segment{deletes})
		if err != nil {
			return err
		}
		change.Files[deleteFile.Name] = deleteFile
		listed.DeleteFiles = append(slices.Clone(f.DeleteFiles[:retainedCount]), deleteFile.Name)
		listed.LiveRows.Count -= int64(f.newDeadRows.Count())
	}
	change.State.Files = append(change.State.Files, listed)
	return nil
}

// buildPart returns the saved segment that has the rows of run.
func (plan *savePlan) buildPart(ctx context.Context, t *table.Table, run *rowRun) (datafile.Part, error) {
	pieces := make([]datafile.SavedRows, len(run.transformations))
	for i, transformation := range run.transformations {
		source, piece := &transformation.Part, &pieces[i]
		m, filePlan, err := t.Mappings.GetFilePlan(ctx, &source.Segment)
		if err != nil {
			return datafile.Part{}, err
		}
		piece.Encoded, err = t.Deriver.TransformRows(ctx, plan.view, &transformation.Transformation, func(encoded *segment.EncodedSegment) {
			layout, fileLayout := m.Layout, filePlan.Layout
			if source.Derivation == segment.Saved {
				layout, fileLayout = changes.GetView(m).SavedLayout, changes.GetView(m).SavedLayout
			}
			piece.Orders = plan.readOrders(encoded, newColumnOpener(encoded, layout, fileLayout), source.Derivation, transformation.Rows)
		})
		if err != nil {
			return datafile.Part{}, err
		}
		hashes := make([]byte, 0, piece.Encoded.RowCount*keyHashBytes)
		for _, key := range hashKeys(piece.Encoded, plan.view, &plan.rules) {
			hashes = appendKeyHash(hashes, key)
			piece.KeyHashes = append(piece.KeyHashes, hashes[len(hashes)-keyHashBytes:])
		}
	}
	first := &run.transformations[0].Part
	return datafile.BuildSavedPart(plan.view, pieces, segment.Segment{Partition: first.Partition, Generation: first.Generation, Start: run.start, End: run.end}, run.base), nil
}

// readOrders returns the PLAIN orders of the selected rows of encoded, with nil for a null.
func (plan *savePlan) readOrders(encoded *segment.EncodedSegment, openColumn func(int) *columnReader, derivation segment.Derivation, selected *bitset.BitSet) (orders [][]byte) {
	offsets, timestamps, reader := openColumn(schema.OffsetID), openColumn(schema.TimestampID), newOrderReader(plan.rules.Dialect, openColumn)
	if derivation == segment.Saved {
		reader = newOrderReader(changes.Dialect{LSNID: changes.OrderID}, openColumn)
	}
	buf := make([]byte, 0, 8*selected.Count())
	for firstRow, rowCount := 0, 0; firstRow < int(encoded.RowCount); firstRow += rowCount {
		rowCount = len(offsets.readPage(0))
		for i, order := range reader.readPage(timestamps.readPage(rowCount)) {
			if selected.Test(uint(firstRow+i)) && order == nullValue {
				orders = append(orders, nil)
			} else if selected.Test(uint(firstRow + i)) {
				buf = binary.LittleEndian.AppendUint64(buf, uint64(order))
				orders = append(orders, buf[len(buf)-8:])
			}
		}
	}
	return orders
}
