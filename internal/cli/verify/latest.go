package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/parquet/reader"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/registry"
)

// Reasons for not comparing part of the namespace latest. They are keys of [Report.NotCompared].
const (
	reasonSavedRow       = "saved rows whose records Kafka no longer holds"
	reasonChangedKey     = "keys that changed during the load, or are about to expire"
	reasonFlaggedRow     = "decoded values of rows that have a _kafka_error"
	reasonDeletedRecords = "keys without a row, which a record that Kafka has deleted may have removed"
	reasonPlaceholder    = "fields whose value an earlier record has"
)

// A recordPosition locates a record, and orders it among those of other partitions.
type recordPosition struct {
	partition     int32
	offset, order int64
	// sourceMillis is the time of a change that has a log position as its order, or 0.
	sourceMillis int64
}

// precedes reports whether p is earlier than other. Between partitions, it is false for a tie.
func (p recordPosition) precedes(other recordPosition) bool {
	isRedelivered := func(a, b recordPosition) bool {
		return a.sourceMillis != 0 && a.sourceMillis <= b.sourceMillis && a.order < b.order
	}
	if p.partition == other.partition && !isRedelivered(p, other) && !isRedelivered(other, p) {
		return p.offset < other.offset
	}
	return p.order < other.order
}

// A keyState is what the topic and the table have for one key.
type keyState struct {
	newest recordPosition
	// isLive means that the newest record sets a row. isUncertain means that the load may or may not reflect it.
	hasRecord, isLive, isUncertain bool
	rows                           []recordPosition
}

// A latestComparison replays a topic to find each key's newest record. Its memory grows with the number of keys.
type latestComparison struct {
	*comparison
	rows        *liveRows
	keys        map[string]*keyState
	truncations []recordPosition
	placeholder []byte
	// deletedOrder is the highest order that a record which Kafka has deleted may have had. That may have been a truncate event, or a delete.
	deletedOrder int64
}

// compareLatest compares the loaded table of the namespace latest. before has the offsets from before the load.
func (r *comparison) compareLatest(ctx context.Context, partitions []*partition, before map[int32]offsetRange) (err error) {
	if r.status.LatestStatus == nil {
		return fmt.Errorf("%s is no longer in the namespace latest", r.Table)
	}
	c := &latestComparison{comparison: r, keys: map[string]*keyState{}, deletedOrder: math.MinInt64}
	c.placeholder, _ = r.status.LatestStatus.GetPlaceholder() // the server has validated it
	c.rows, err = readLiveRows(ctx, r.table)
	if err != nil {
		return err
	}
	after, err := r.log.listOffsetRanges(ctx)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		p.to = after[p.id].to
		if err := c.replayPartition(ctx, p, before[p.id].to); err != nil {
			return fmt.Errorf("%s, partition %d: %w", r.Table, p.id, err)
		}
	}
	for _, state := range c.keys {
		c.compareKey(state)
	}
	return nil
}

// replayPartition reads the records of p, of which the load must reflect those before loadedEnd, and pairs them with its rows.
func (c *latestComparison) replayPartition(ctx context.Context, p *partition, loadedEnd int64) error {
	p.records = &consumer{log: p.log, partition: p.id, next: p.from, end: p.to}
	defer p.records.close()
	locations, at := c.rows.locations[p.id], recordPosition{partition: p.id}
	for hasRecords := false; ; {
		p.reportProgress()
		record, err := p.records.peekRecord(ctx)
		if err != nil {
			return err
		}
		var rows []reader.Struct
		for ; len(locations) > 0 && (record == nil || locations[0].offset <= record.Offset); locations = locations[1:] {
			location := locations[0]
			row, err := c.rows.readRow(ctx, location)
			if err == nil && record != nil && location.offset == record.Offset && location.offset < c.status.Generations.GetSharedEnd(p.id, location.generation) {
				rows = append(rows, row)
			} else if err == nil {
				err = c.addRowWithoutRecord(ctx, p, location, row)
			}
			if err != nil {
				return err
			}
		}
		if record == nil && !hasRecords && p.from > 0 {
			c.deletedOrder = math.MaxInt64
		}
		if record == nil {
			p.doneOffsets += max(p.to-p.from, 0)
			return nil
		}
		p.records.advanceTo(record.Offset + 1)
		at.offset = record.Offset
		if err := c.addRecord(ctx, record, &at, rows, record.Offset >= loadedEnd); err != nil {
			return err
		}
		if !hasRecords && p.from > 0 {
			c.deletedOrder = max(c.deletedOrder, at.order)
		}
		hasRecords = true
	}
}

func (c *latestComparison) addRowWithoutRecord(ctx context.Context, p *partition, location rowLocation, row reader.Struct) error {
	isShared := location.offset < c.status.Generations.GetSharedEnd(p.id, location.generation)
	if isShared && location.offset >= max(p.from, p.records.deletedTo) && !p.compacted {
		c.addDifference(p.id, location.offset, Extra, "Kafka has no committed record at this offset")
		return nil
	}
	c.addNotCompared(reasonSavedRow, 1)
	data, _ := row[schema.KeyID].([]byte)
	key, err := c.formatRecordKey(ctx, &kgo.Record{Key: data})
	if key != "" && isShared && len(c.status.LatestStatus.KeyColumns) == 0 { // a record that Kafka has may supersede it
		state := c.getKeyState(key)
		state.rows = append(state.rows, recordPosition{partition: p.id, offset: location.offset})
	}
	return err
}

func (c *latestComparison) getKeyState(key string) *keyState {
	if c.keys[key] == nil {
		c.keys[key] = new(keyState)
	}
	return c.keys[key]
}

// formatRecordKey returns "" for a null key.
func (c *latestComparison) formatRecordKey(ctx context.Context, record *kgo.Record) (string, error) {
	key, _, err := c.decoders.decodePart(ctx, recordPart{name: "key", data: record.Key, header: registry.KeyHeader, format: c.status.KeyFormat}, record.Headers)
	if _, isUnverifiable := errors.AsType[unverifiableError](err); isUnverifiable {
		return "bytes " + string(record.Key), nil
	}
	if record.Key == nil {
		return "", err
	}
	return formatKey(key), err
}

// addRecord applies a record, and compares it with the rows that have its offset. at has the order of the previous record.
func (c *latestComparison) addRecord(ctx context.Context, record *kgo.Record, at *recordPosition, rows []reader.Struct, isConcurrent bool) error {
	part := recordPart{name: "value", data: record.Value, header: registry.ValueHeader, format: c.status.ValueFormat, expandsDocuments: true}
	value, language, err := c.decoders.decodePart(ctx, part, record.Headers)
	reason, isUnverifiable := errors.AsType[unverifiableError](err)
	if isUnverifiable && reason != errRejected {
		return fmt.Errorf("the newest row of each key cannot be found: %w", err)
	} else if err != nil && !isUnverifiable {
		return err
	}
	settings := c.status.LatestStatus
	event := parseChange(record, value, settings.DeleteWhen)
	at.order = *cmp.Or(event.order, new(at.order))
	if event.order != nil {
		at.sourceMillis = event.sourceMillis
	}
	key, err := c.formatRecordKey(ctx, record)
	if err != nil {
		return err
	}
	var oldKey string
	if paths := listKeyColumns(settings.KeyColumns, record); len(paths) > 0 {
		oldKey = formatValueKey(event.oldRow, paths)
		key = cmp.Or(formatValueKey(event.row, paths), oldKey)
	}
	if event.isTruncate && isConcurrent {
		return errors.New("its source table was truncated during the load; try again")
	}
	if event.isTruncate {
		c.truncations = append(c.truncations, *at)
	}
	if key == "" || event.isTruncate || event.isIgnored {
		for range rows {
			c.addDifference(at.partition, at.offset, Extra, "the record sets no key's row")
		}
		return nil
	}
	if oldKey != "" && oldKey != key {
		c.getKeyState(oldKey).applyRecord(*at, false, isConcurrent)
	}
	state, age := c.getKeyState(key), time.Since(record.Timestamp)
	// The server's cutoff advances in steps of up to a minute.
	hasExpired := settings.TTL > 0 && age > time.Duration(settings.TTL)-time.Minute
	state.applyRecord(*at, !event.isDelete, isConcurrent || hasExpired)
	for _, row := range rows {
		state.rows = append(state.rows, *at)
		c.Records++
		if detail := c.describeAlteredRow(record, event, value, language, row); detail != "" {
			c.addDifference(at.partition, at.offset, Altered, detail)
		}
	}
	return nil
}

// listKeyColumns returns paths if it is set, and otherwise the columns that a key of Maxwell names.
func listKeyColumns(paths []string, record *kgo.Record) []string {
	if len(paths) > 0 || !strings.Contains(string(record.Key), `"pk.`) {
		return paths
	}
	key, _ := parseJSON(record.Key) // nil if it is invalid
	for name := range getObject(key) {
		if column, isKeyColumn := strings.CutPrefix(name, "pk."); isKeyColumn {
			paths = append(paths, column)
		}
	}
	return paths
}

// applyRecord must be called in order of partition, and then of offset.
func (s *keyState) applyRecord(at recordPosition, isLive, isUncertain bool) {
	s.isUncertain = s.isUncertain || isUncertain
	if !s.hasRecord || !at.precedes(s.newest) {
		s.newest, s.hasRecord, s.isLive = at, true, isLive
	}
}

func (c *latestComparison) compareKey(s *keyState) {
	isLive := s.isLive && !slices.ContainsFunc(c.truncations, s.newest.precedes)
	// If the connector has sent the newest event twice, either copy may be the row.
	isNewest := func(row recordPosition) bool {
		return row == s.newest || (row.sourceMillis != 0 && row.order == s.newest.order && row.partition != s.newest.partition)
	}
	isTied := slices.ContainsFunc(c.truncations, func(t recordPosition) bool { return t.partition != s.newest.partition && t.order == s.newest.order })
	switch {
	case len(s.rows) > 1:
		c.addDifference(s.rows[1].partition, s.rows[1].offset, Doubled, "another row has the same key")
	case s.isUncertain || isTied:
		c.addNotCompared(reasonChangedKey, 1)
	case len(s.rows) == 0 && isLive && s.newest.order <= c.deletedOrder:
		c.addNotCompared(reasonDeletedRecords, 1)
	case len(s.rows) == 0 && isLive:
		c.addDifference(s.newest.partition, s.newest.offset, Missing, "the newest record of a key has no row")
	case len(s.rows) == 1 && s.hasRecord && (!isNewest(s.rows[0]) || !isLive):
		c.addDifference(s.rows[0].partition, s.rows[0].offset, Extra, "a later record has replaced or deleted the row")
	}
}

// describeAlteredRow is [comparison.describeAlteration] for a row of the namespace latest. It compares the fields that have a column and a value.
func (c *latestComparison) describeAlteredRow(record *kgo.Record, event change, value any, language language, row reader.Struct) string {
	errorText, _ := row[schema.ErrorID].(string)
	if name := findAlteredKafkaColumn(record, row, errorText); name != "" {
		return name + " " + problemChanged
	}
	if errorText != "" || row[schema.ValueID] != nil {
		c.Values.NotCompared++
		c.addNotCompared(reasonFlaggedRow, 1)
		return ""
	}
	if event.isEvent {
		fields := maps.Clone(event.row)
		maps.DeleteFunc(fields, func(name string, _ any) bool { return c.table.values.Type.fieldsBySource[name] == nil }) // dropped or renamed
		value = fields
	}
	if fields, isObject := value.(map[string]any); isObject {
		fieldCount := len(fields)
		maps.DeleteFunc(fields, func(_ string, field any) bool { return hasPlaceholder(field, c.placeholder) })
		c.addNotCompared(reasonPlaceholder, int64(fieldCount-len(fields)))
	}
	row = maps.Clone(row)
	delete(row, schema.ExtraID) // it has the nesting of the whole event
	m := matcher{language: language, isHistory: true, allowsFills: true}
	result := m.matchPart(value, row, c.table.values)
	if result.problem != "" {
		return cmp.Or(result.path, "the decoded value") + " " + result.problem
	}
	c.Values.Compared++
	c.addMatchResult(result)
	return ""
}
