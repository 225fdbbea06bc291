package verify

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/parquet/reader"
	"github.com/frazil-io/frazil/internal/schema"
)

// Reasons for not comparing a row or an offset. They are keys of [Report.NotCompared].
const (
	reasonOlderThanLog        = "rows of history that Kafka no longer holds"
	reasonDeletedConcurrently = "rows in ranges that Kafka deleted from meanwhile"
	reasonCompacted           = "rows whose records compaction may have erased"
	reasonBeforeStart         = "offsets before --since or within --margin"
)

// A partition iterates over its rows and its records together, in offset order.
type partition struct {
	*comparison
	id     int32
	groups []group
	// offsetRange is the range of records to consume.
	offsetRange
	// logStart is the log start offset before the load.
	logStart  int64
	compacted bool

	records       *consumer
	lastRowOffset int64 // the highest offset of a row so far
}

func (p *partition) compare(ctx context.Context) error {
	p.records = &consumer{log: p.log, partition: p.id, next: p.from, end: p.to}
	defer p.records.close()
	p.addNotCompared(reasonBeforeStart, min(p.from, p.to)-p.logStart)
	for _, g := range p.groups {
		sharedEnd := p.getSharedEnd(g)
		if g.MinOffset >= sharedEnd {
			p.addNotCompared(reasonOlderThanLog, g.RowCount)
			continue
		}
		if p.status.History > 0 && g.MinOffset > p.lastRowOffset && g.MaxOffset < min(p.logStart, sharedEnd) {
			p.addNotCompared(reasonOlderThanLog, g.RowCount)
			p.lastRowOffset = g.MaxOffset
			continue
		}
		err := p.table.scanGroup(ctx, g, func(row reader.Struct) error { return p.compareRow(ctx, row, sharedEnd) })
		if errors.Is(err, errRecordsDeleted) {
			err = p.skipDeletedGroup(ctx, g, err)
		}
		if err != nil {
			return err
		}
	}
	_, err := p.seekRecord(ctx, math.MaxInt64)
	p.doneOffsets += max(p.to-p.from, 0)
	return err
}

// getSharedEnd returns the offset from which a group's rows belong to an earlier generation of the log, which Kafka no longer has.
func (p *partition) getSharedEnd(g group) int64 {
	return p.status.Generations.GetSharedEnd(p.id, g.Generation)
}

func (p *partition) reportProgress() {
	if time.Since(p.lastProgressTime) > progressInterval {
		p.lastProgressTime = time.Now()
		p.progress(p.doneOffsets+max(min(p.records.next, p.to)-p.from, 0), p.totalOffsets)
	}
}

// seekRecord returns the record at offset, or nil. It reports each unconsumed record before offset as missing.
func (p *partition) seekRecord(ctx context.Context, offset int64) (*kgo.Record, error) {
	for {
		p.reportProgress()
		record, err := p.records.peekRecord(ctx)
		if record == nil || record.Offset > offset {
			return nil, err
		}
		p.records.advanceTo(record.Offset + 1)
		if record.Offset == offset {
			return record, nil
		}
		p.addDifference(p.id, record.Offset, Missing, "a committed record has no row")
	}
}

func (p *partition) compareRow(ctx context.Context, row reader.Struct, sharedEnd int64) error {
	offset, ok := row[schema.OffsetID].(int64)
	if !ok || row[schema.PartitionID] != int64(p.id) {
		return fmt.Errorf("the row after offset %d has no offset, or is of another partition", p.lastRowOffset)
	}
	if offset >= sharedEnd {
		p.addNotCompared(reasonOlderThanLog, 1)
		return nil
	}
	if offset <= p.lastRowOffset {
		p.addDifference(p.id, offset, Doubled, "earlier rows have covered this offset already")
		return nil
	}
	p.lastRowOffset = offset
	record, err := p.seekRecord(ctx, offset)
	switch {
	case err != nil:
		return err
	case record != nil && isOverLimit(record, row):
		p.addNotCompared(reasonOverLimit, 1)
	case record != nil:
		detail, err := p.describeAlteration(ctx, record, row)
		p.Records++
		if detail != "" {
			p.addDifference(p.id, offset, Altered, detail)
		}
		return err
	case offset < p.logStart && p.status.History > 0:
		p.addNotCompared(reasonOlderThanLog, 1)
	case offset < p.logStart:
		p.addDifference(p.id, offset, Extra, "Kafka had deleted the record before the load, and the table keeps no history")
	case offset < p.records.deletedTo:
		p.addNotCompared(reasonDeletedConcurrently, 1)
	case p.compacted && offset < p.to:
		p.addNotCompared(reasonCompacted, 1)
	default:
		p.addDifference(p.id, offset, Extra, "Kafka has no committed record at this offset")
	}
	return nil
}

// skipDeletedGroup skips a row group that the server cannot build, if the log start offset confirms that part of its
// range was deleted after the load. Otherwise it returns readErr, since the load had to exclude earlier deletions. The
// range may start before the group's first row, with transaction markers and aborted records.
func (p *partition) skipDeletedGroup(ctx context.Context, g group, readErr error) error {
	ranges, err := p.log.listOffsetRanges(ctx)
	if err != nil {
		return err
	}
	if start := ranges[p.id].from; start <= p.logStart || start <= min(p.lastRowOffset+1, g.MinOffset) {
		return readErr
	}
	p.addNotCompared(reasonDeletedConcurrently, g.RowCount)
	_, err = p.seekRecord(ctx, g.MinOffset)
	p.records.advanceTo(g.MaxOffset + 1)
	p.lastRowOffset = max(p.lastRowOffset, g.MaxOffset)
	return err
}
