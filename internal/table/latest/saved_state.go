package latest

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"runtime"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/keyindex"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/metadata"
)

// A savedState is a [table.LatestState] with its files open. Its segments take the place of the table's up to its positions.
type savedState struct {
	*table.LatestState
	files []*savedFile
}

type savedFile struct {
	table.SavedLatestFile
	file *datafile.File
	// deletedRows has the positions in each of DeleteFiles, and deadRows those in any.
	deletedRows []*bitset.BitSet
	deadRows    *bitset.BitSet
}

// openSavedState opens the files of state that previous, which may be nil, does not have with the same deletes.
func openSavedState(ctx context.Context, t *table.Table, state *table.LatestState, previous *savedState) (*savedState, error) {
	known := map[string]*savedFile{}
	for i := 0; previous != nil && i < len(previous.files); i++ {
		known[previous.files[i].Name] = previous.files[i]
	}
	opened := &savedState{LatestState: state}
	for _, listed := range state.Files {
		f := known[listed.Name]
		if f != nil && slices.Equal(f.DeleteFiles, listed.DeleteFiles) {
			opened.files = append(opened.files, f)
			continue
		}
		file, err := t.Files.OpenFile(ctx, listed.Name)
		if err != nil {
			return nil, err
		}
		f = &savedFile{SavedLatestFile: listed, file: file, deadRows: bitset.New(uint(metadata.GetFileCounts(file.File).RowCount))}
		for _, name := range listed.DeleteFiles {
			deleteFile, err := t.Files.OpenFile(ctx, name)
			if err != nil {
				return nil, err
			}
			rows, err := datafile.ListDeletedRows(deleteFile)
			if err != nil {
				return nil, err
			}
			f.deletedRows = append(f.deletedRows, rows)
			f.deadRows.InPlaceUnion(rows)
		}
		opened.files = append(opened.files, f)
	}
	return opened, nil
}

// A savedPart is a segment of a savedFile.
type savedPart struct {
	datafile.Part
	file     *savedFile
	firstRow uint // its position in the file
}

// listParts returns the segments of s, which may be nil, by partition and in order.
func (s *savedState) listParts(partitionCount int) [][]savedPart {
	parts := make([][]savedPart, partitionCount)
	for i := 0; s != nil && i < len(s.files); i++ {
		firstRow := uint(0)
		for _, p := range s.files[i].file.ListParts() {
			if int(p.Partition) < partitionCount {
				parts[p.Partition] = append(parts[p.Partition], savedPart{p, s.files[i], firstRow})
			}
			firstRow += uint(p.RowCount)
		}
	}
	getStart := func(p savedPart) int64 { return datafile.GetSequenceBase(&p.Segment) + p.Start }
	for _, partition := range parts {
		slices.SortFunc(partition, func(a, b savedPart) int { return cmp.Compare(getStart(a), getStart(b)) })
	}
	return parts
}

// adoptSavedState makes next the saved state of l. It returns errIndexStale if the index does not number or compare rows as next does.
func (l *liveRowIndex) adoptSavedState(ctx context.Context, next *table.LatestState, positions []store.Position) error {
	if next.GetID() == l.getSavedID() {
		return nil
	}
	if next == nil || (!l.isNew && next.KeyRules != l.rules.savedID) {
		return errIndexStale
	}
	for number, saved := range next.Positions {
		if l.isNew || number >= len(positions) {
			break
		}
		p := l.partitions[number]
		if base, isNumbered := p.generationBases[saved.Generation]; !isNumbered || base != saved.SequenceBase || p.rewindCount != saved.Rewinds {
			return errIndexStale
		}
	}
	opened, err := openSavedState(ctx, l.table, next, l.saved)
	if err != nil {
		return err
	}
	for _, t := range next.Truncations {
		if l.isNew {
			l.appliedTruncations.add(t)
		}
		l.seenTruncations.add(t)
	}
	for number, saved := range next.Positions {
		if number < len(l.partitions) {
			l.partitions[number].adoptPosition(saved, l.isNew)
		}
	}
	maps.DeleteFunc(l.removals, func(_ keyindex.Key, removals []removal) bool {
		last := removals[len(removals)-1].deleter
		return last.sequence < l.partitions[last.partition].savedEnd
	})
	if l.isNew || next.RecordCount > l.summary.RecordCount {
		l.summary = next.LatestSummary
	}
	if next.KeyRules != l.rules.savedID { // the table's records are read again, and counted by the new rules
		l.summary.RecordCount, l.summary.NullKeyCount, l.summary.NewestWriter = 0, 0, 0
		for _, p := range l.partitions {
			p.newest = table.SourcePosition{}
		}
	}
	l.saved = opened
	return nil
}

func (l *liveRowIndex) getSavedID() int64 {
	if l.saved == nil {
		return 0
	}
	return l.saved.ID
}

func (p *partitionState) adoptPosition(saved table.LatestPosition, isNew bool) {
	if isNew || p.nextSequence < saved.NextSequence {
		p.lastOrder, p.newest = saved.LastOrder, saved.Newest
	}
	p.savedEnd = saved.NextSequence
	p.links = slices.DeleteFunc(p.links, func(k link) bool { return k.sequence < p.savedEnd })
	maps.DeleteFunc(p.tiedSequences, func(sequence int64, _ bool) bool { return sequence < p.savedEnd })
}

// savedKeys are the columns of a saved segment that the index needs, by row.
type savedKeys struct {
	keys           []keyindex.Key
	offsets        []int64
	orders, micros []int64
}

// maxConcurrentKeyReads is how many saved segments have their keys read ahead of the index.
const maxConcurrentKeyReads = 8

// indexSavedSegments adds the unread rows of states, which are in order within each partition, to the key index.
func (l *liveRowIndex) indexSavedSegments(ctx context.Context, states []*segmentState) error {
	unapplied := maps.Clone(l.appliedTruncations)
	for i := 0; l.saved != nil && i < len(l.saved.Truncations); i++ {
		maps.DeleteFunc(unapplied, func(_ int32, t table.Truncation) bool { return t == l.saved.Truncations[i] })
	}
	for batch := range slices.Chunk(states, max(maxConcurrentKeyReads, runtime.GOMAXPROCS(0))) {
		columns := make([]savedKeys, len(batch))
		var g errgroup.Group
		for i, state := range batch {
			g.Go(func() (err error) {
				columns[i], err = l.readSavedKeys(ctx, state)
				return err
			})
		}
		if err := g.Wait(); err != nil {
			return err
		}
		for i, state := range batch {
			if err := l.indexSavedSegment(state, &columns[i], unapplied); err != nil {
				return err
			}
		}
	}
	for _, p := range l.partitions {
		p.nextSequence = max(p.nextSequence, p.savedEnd)
	}
	return nil
}

func (l *liveRowIndex) indexSavedSegment(state *segmentState, columns *savedKeys, unapplied truncations) error {
	const prefetchRowCount = 1024
	p := l.partitions[state.id.Partition]
	state.setOffsetRuns(slices.Values(columns.offsets))
	for row, key := range columns.keys {
		if row%prefetchRowCount == 0 {
			l.keyIndex.PrefetchSlots(columns.keys[row:min(row+prefetchRowCount, len(columns.keys))])
		}
		r := record{state: state, row: row, order: columns.orders[row], micros: columns.micros[row]}
		r.Partition, r.Offset, r.Timestamp = state.id.Partition, state.base+columns.offsets[row], r.order
		if r.Offset < p.nextSequence || key == nullKey || state.savedFile.deadRows.Test(state.savedRow+uint(row)) || l.isTruncated(unapplied, &r) {
			continue
		}
		if _, _, err := l.upsertRow(&r, key, true); err != nil {
			return err
		}
	}
	p.nextSequence = state.getEnd()
	l.rowsRead.Add(state.part.RowCount)
	return nil
}

// readSavedKeys reads the stored key hashes, or computes them if they were saved under other rules.
func (l *liveRowIndex) readSavedKeys(ctx context.Context, state *segmentState) (columns savedKeys, err error) {
	encoded, layout, err := l.table.Deriver.ReadKeyColumns(ctx, &state.part)
	if err != nil {
		return columns, err
	}
	openColumn := newColumnOpener(encoded, layout, layout)
	offsets, timestamps, hashes, orders := openColumn(schema.OffsetID), openColumn(schema.TimestampID), openColumn(changes.KeyHashID), openColumn(changes.OrderID)
	for len(columns.offsets) < int(encoded.RowCount) {
		page := offsets.readPage(0)
		pageTimestamps, pageHashes, pageOrders := timestamps.readPage(len(page)), hashes.readPage(len(page)), orders.readPage(len(page))
		for i, offset := range page {
			columns.offsets, columns.keys = append(columns.offsets, segment.DecodeInt(offset)), append(columns.keys, decodeKeyHash(pageHashes[i]))
			columns.orders, columns.micros = append(columns.orders, decodeNullableInt(pageOrders[i])), append(columns.micros, decodeNullableInt(pageTimestamps[i]))
		}
	}
	if l.saved.KeyRules == l.rules.savedID {
		return columns, nil
	}
	all := datafile.RowSelection{Part: state.part, Rows: bitset.New(uint(encoded.RowCount)).SetAll()}
	encoded, err = l.table.Deriver.TransformRows(ctx, l.view, &datafile.Transformation{RowSelection: all, Renames: l.renames}, nil)
	if err == nil {
		columns.keys = hashKeys(encoded, l.view, &l.rules)
	}
	return columns, err
}

// hashKeys returns the key of each row of encoded, which has the layout of view. That is nullKey for a row that --delete-when matches.
func hashKeys(encoded *segment.EncodedSegment, view *changes.View, rules *livenessRules) (keys []keyindex.Key) {
	openColumn := newColumnOpener(encoded, view.Layout, view.Layout)
	offsets, conditions := openColumn(schema.OffsetID), openColumn(rules.deleteID)
	recordKeys, valueKeys := newKeyReader(encoded, view.Layout, view.Mapping, rules.keys), newValueKeyReader(rules, view.Mapping.Index, openColumn)
	for len(keys) < int(encoded.RowCount) {
		rowCount := len(offsets.readPage(0))
		valueKeys.readPage(rowCount)
		pageKeys := recordKeys.readPage(rowCount, rules.keyIDs == "")
		for row, condition := range conditions.readPage(rowCount) {
			switch {
			case conditions.hasText(condition, rules.deleteValue):
				keys = append(keys, nullKey)
			case rules.keyIDs == "":
				keys = append(keys, pageKeys[row])
			default:
				keys = append(keys, valueKeys.getKey(row, false))
			}
		}
	}
	return keys
}

// keyHashBytes is the stored size of a key's hash: the 96 bits that an index uses.
const keyHashBytes = 12

func appendKeyHash(b []byte, key keyindex.Key) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(b, key.Hi), uint32(key.Lo))
}

func decodeKeyHash(b []byte) keyindex.Key {
	return keyindex.Key{Hi: binary.BigEndian.Uint64(b), Lo: uint64(binary.BigEndian.Uint32(b[8:]))}
}
