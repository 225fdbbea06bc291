package latest

import (
	"cmp"
	"context"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/keyindex"
	"github.com/frazil-io/frazil/internal/table"
)

// indexNewRows adds the keys of all unread rows to the key index.
func (l *liveRowIndex) indexNewRows(ctx context.Context) error {
	type unreadSegment struct {
		*segmentState
		distanceToEnd int // in segments, within its partition
	}
	var unread []unreadSegment
	var saved []*segmentState
	var rowCount int64
	for _, p := range l.partitions {
		for i, state := range p.states {
			switch {
			case state.getEnd() <= p.nextSequence:
				continue
			case state.isSaved():
				saved = append(saved, state)
			default:
				unread = append(unread, unreadSegment{state, len(p.states) - i})
			}
			rowCount += state.part.RowCount
		}
	}
	// Interleave the partitions, so that reads follow the order in which the indexer fills its cache.
	slices.SortStableFunc(unread, func(a, b unreadSegment) int { return cmp.Compare(b.distanceToEnd, a.distanceToEnd) })
	l.rowsRead.Store(0)
	l.rowsToRead.Store(rowCount)
	if err := l.indexSavedSegments(ctx, saved); err != nil {
		return err
	}
	for i, entry := range unread {
		if i+1 < len(unread) && !unread[i+1].part.IsStored() && l.config.IsSingleNode {
			l.table.Rebuilder.Prefetch(&unread[i+1].part.Segment)
		}
		if err := l.indexSegment(ctx, entry.segmentState); err != nil {
			return err
		}
		l.rowsRead.Add(entry.part.RowCount)
	}
	return nil
}

// A record is one row of a segment, as the index sees it.
type record struct {
	state *segmentState
	row   int
	// Offset is its sequence number, and Timestamp decides between partitions.
	keyindex.RecordPosition
	// order and micros are nullValue if it has none.
	order, micros int64
}

func (r *record) getPosition() rowPosition { return rowPosition{r.Partition, r.Offset} }

// A segmentIndexer adds the rows of one of the table's segments to the index.
type segmentIndexer struct {
	*liveRowIndex
	partition *partitionState
	keys      *keyReader
	valueKeys *valueKeyReader // nil without --key
	headers   *headerReader
	// placeholders has the columns with a placeholder, by row.
	placeholders map[int][]int
	firstRow     int // of the current page
}

// indexSegment adds the keys of a segment's unread rows to the key index, and records its truncations.
func (l *liveRowIndex) indexSegment(ctx context.Context, state *segmentState) error {
	m, plan, err := l.table.Mappings.GetFilePlan(ctx, &state.part.Segment)
	if err != nil {
		return err
	}
	encoded, err := l.table.Rebuilder.GetPart(ctx, &state.part)
	if err == nil {
		err = l.loadOffsetRuns(ctx, state, encoded)
	}
	if err != nil {
		return err
	}
	openColumn, p := newColumnOpener(encoded, m.Layout, plan.Layout), l.partitions[state.id.Partition]
	s := &segmentIndexer{
		liveRowIndex: l, partition: p, keys: newKeyReader(encoded, m.Layout, m, l.rules.keys), headers: newHeaderReader(encoded, m.Layout),
	}
	if l.rules.keyIDs != "" {
		s.valueKeys = newValueKeyReader(&l.rules, l.view.Mapping.Index, openColumn)
	}
	if !l.rules.isVersion1 {
		s.placeholders = l.placeholders.findPlaceholders(encoded, changes.GetView(m))
	}
	offsetReader, timestampReader, writerReader := openColumn(schema.OffsetID), openColumn(schema.TimestampID), new(columnReader)
	if l.rules.IsChangeData() {
		writerReader = openColumn(schema.WriterID)
	}
	orderReader, opReader := newOrderReader(l.rules.Dialect, openColumn), newOpReader(&l.rules, openColumn, s.headers)
	hasLogPosition := l.rules.HasLogPosition() && l.rules.RowID != 0 && !l.rules.isVersion1
	for rowCount := 0; s.firstRow < int(encoded.RowCount); s.firstRow += rowCount {
		offsets := offsetReader.readPage(0)
		rowCount = len(offsets)
		s.headers.readPage(rowCount)
		timestamps, writers := timestampReader.readPage(rowCount), writerReader.readPage(rowCount)
		ops, tombstones := opReader.readPage(rowCount)
		orders := orderReader.readPage(timestamps)
		keys := s.readKeys(ops, state.base+segment.DecodeInt(offsets[rowCount-1]) >= p.nextSequence)
		l.keyIndex.PrefetchSlots(keys)
		for i, key := range keys {
			r := record{state: state, row: s.firstRow + i, order: orders[i], micros: decodeNullableInt(timestamps[i])}
			r.Partition, r.Offset = state.id.Partition, state.base+segment.DecodeInt(offsets[i])
			if r.Offset < p.nextSequence || ops[i] == changes.Ignore || (key == nullKey && tombstones[i][0] != 0) {
				continue
			}
			if s.headers.hasHeaders(i) && tombstones[i][0] == 0 {
				s.countKeyChange(i, r.order)
			}
			if hasLogPosition {
				isRedelivered, err := l.isRedelivered(p, &r, key, s.getOldValueKey(i), ops[i], decodeNullableInt(orderReader.sourceMillis[i]))
				if err != nil {
					return err
				}
				if isRedelivered {
					continue
				}
			}
			if r.order != nullValue {
				p.lastOrder = r.order
			}
			r.Timestamp = p.lastOrder // a tombstone has the order of the delete event before it
			if writers[i] != nil && ops[i] == changes.Upsert && (r.Timestamp >= l.summary.NewestOrder || l.summary.NewestWriter == 0) {
				l.summary.NewestWriter, l.summary.NewestOrder = int(segment.DecodeInt(writers[i])), r.Timestamp
			}
			if err := s.indexRecord(&r, key, ops[i]); err != nil {
				return err
			}
		}
	}
	p.nextSequence = state.getEnd()
	return nil
}

// countKeyChange records a row of the current page if it is either event of a key change.
func (s *segmentIndexer) countKeyChange(pageRow int, order int64) {
	if s.headers.getValue(pageRow, newKeyHeader) != nil {
		s.keyChanges.addEvent(order, 1)
	} else if s.headers.getValue(pageRow, oldKeyHeader) != nil {
		s.keyChanges.addEvent(order, -1)
	}
}

// getOldValueKey returns the key that --key takes from the old values of a row of the current page, or nullKey.
func (s *segmentIndexer) getOldValueKey(pageRow int) keyindex.Key {
	if s.valueKeys == nil {
		return nullKey
	}
	return s.valueKeys.getKey(pageRow, true)
}

// readKeys advances to the next page, which has ops, and returns its key hashes, or nil if shouldHash is false.
func (s *segmentIndexer) readKeys(ops []changes.Op, shouldHash bool) []keyindex.Key {
	if s.valueKeys == nil {
		return s.keys.readPage(len(ops), shouldHash)
	}
	s.valueKeys.readPage(len(ops))
	s.keys.keys = s.keys.keys[:0]
	for row := 0; row < len(ops) && shouldHash; row++ {
		key := s.valueKeys.getKey(row, false)
		if key == nullKey && ops[row] == changes.Delete {
			key = s.valueKeys.getKey(row, true)
		}
		s.keys.keys = append(s.keys.keys, key)
	}
	return s.keys.keys
}

func (s *segmentIndexer) indexRecord(r *record, key keyindex.Key, op changes.Op) error {
	if op == changes.Truncate {
		s.seenTruncations.add(table.Truncation{Partition: r.Partition, Sequence: r.Offset, Order: r.order, Micros: r.micros})
		return nil
	}
	s.summary.RecordCount++
	if key == nullKey {
		s.summary.NullKeyCount++
		return nil
	}
	if s.isTruncated(s.appliedTruncations, r) {
		return nil
	}
	pageRow, k := r.row-s.firstRow, link{sequence: r.Offset, previous: noPosition, order: r.Timestamp}
	replacedKey := nullKey
	switch {
	case s.valueKeys != nil && op == changes.Upsert:
		replacedKey = s.valueKeys.getKey(pageRow, true)
	case s.valueKeys == nil && s.rules.keys.comparesColumns && (s.summary.HasRawKeys || s.keys.hasHashedRawKey):
		// An undecoded key is indexed by the hash of its bytes. A decoded key with the same bytes must supersede it.
		s.summary.HasRawKeys, replacedKey = true, xxh3.Hash128(s.keys.rawKeys[pageRow])
	}
	if replacedKey != nullKey && replacedKey != key {
		removed, _, err := s.upsertRow(r, replacedKey, false)
		if err != nil {
			return err
		}
		k.previous = removed
	}
	removed, removedOrder, err := s.upsertRow(r, key, op == changes.Upsert)
	if k.previous == noPosition {
		k.previous = removed
	}
	if op == changes.Delete && removed != noPosition && s.rules.IsChangeData() && !s.rules.isVersion1 {
		s.removals[key] = append(s.removals[key], removal{removed: removed, deleter: r.getPosition(), order: r.Timestamp})
		s.removalCount++
	}
	if len(s.placeholders) > 0 && op == changes.Upsert && s.placeholders[r.row] != nil {
		k.columnIDs = s.placeholders[r.row]
		isRepeated := removed != noPosition && removedOrder == r.Timestamp // so the row that it replaces has the values
		if oldKey := s.headers.getValue(pageRow, oldKeyHeader); oldKey != nil && s.valueKeys == nil && !isRepeated {
			k.oldKey = s.keys.hashJSONKey(oldKey)
		}
		s.partition.links = append(s.partition.links, k)
		s.linkCount++
	}
	return err
}

// isTruncated reports whether r precedes one of ts. If that is not known, it marks the row to be flagged.
func (l *liveRowIndex) isTruncated(ts truncations, r *record) bool {
	if len(ts) == 0 {
		return false
	}
	precedes, isTied := ts.compareRecord(r.getPosition(), r.order, r.micros, l.rules.HasLogPosition())
	if isTied {
		l.partitions[r.Partition].tiedSequences[r.Offset] = true
	}
	return precedes
}

// noSequence is the offset that the key index has for a deleted key.
const noSequence = -1

// upsertRow makes r the newest record of key, unless the index has a newer one. It marks the displaced row dead,
// and returns it with its order if it was live. A deletion has isLive false: it displaces the previous row but is never live.
func (l *liveRowIndex) upsertRow(r *record, key keyindex.Key, isLive bool) (removed rowPosition, removedOrder int64, err error) {
	position := r.RecordPosition
	if !isLive {
		position.Offset = noSequence // r may be the live row of another key
	}
	isNewest, displaced, hasDisplaced, err := l.keyIndex.Upsert(key, position)
	if err != nil {
		return noPosition, 0, &indexError{err}
	}
	removed = noPosition
	if hasDisplaced && displaced.Offset != noSequence {
		if old := findSegmentState(l.partitions[displaced.Partition].states, displaced.Offset); old != nil && old.markOffsetDead(displaced.Offset) {
			removed = rowPosition{displaced.Partition, displaced.Offset}
		}
	}
	if isNewest && isLive {
		r.state.markRowLive(r.row)
	}
	return removed, displaced.Timestamp, nil
}
