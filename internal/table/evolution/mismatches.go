package evolution

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
)

// maxWindowMismatches is the number of flagged values, within [format.MismatchWindow], at which a column becomes a string.
const maxWindowMismatches = format.MismatchWindow / 100

// A MismatchCounter finds the inferred columns with too many flags among their latest values, in the
// order in which rows are decoded. The zero value is ready for use, and it is safe for concurrent use.
type MismatchCounter struct {
	hasColumns atomic.Bool
	mu         sync.Mutex
	// columns has, by field id, those that have a flag within their last format.MismatchWindow values.
	columns map[int]*mismatchHistory
}

type mismatchHistory struct {
	valueCount int64
	// positions has the valueCount of each of the latest flags, oldest first.
	positions []int64
}

// CountRow counts the values of the row that is staged in rows. It returns the id of a column that must become a string, or 0.
func (c *MismatchCounter) CountRow(rows *decode.Rows) (columnID int) {
	if len(rows.ListFlags()) == 0 && !c.hasColumns.Load() {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, flag := range rows.ListFlags() {
		h := c.columns[flag.ColumnID]
		if h == nil && !rows.Mapping.CanChangeToString(flag.ColumnID) {
			continue
		}
		if h == nil {
			if c.columns == nil {
				c.columns = map[int]*mismatchHistory{}
			}
			h = new(mismatchHistory)
			c.columns[flag.ColumnID] = h
		}
		h.valueCount++
		h.positions = append(h.positions[max(len(h.positions)+1-maxWindowMismatches, 0):], h.valueCount)
		if len(h.positions) == maxWindowMismatches && h.valueCount-h.positions[0] < format.MismatchWindow {
			columnID = flag.ColumnID
		}
	}
	for id, h := range c.columns {
		if column := rows.GetColumn(id); column != nil {
			first, end := column.ListRowValues()
			h.valueCount += int64(end - first)
		}
		if h.valueCount-h.positions[len(h.positions)-1] >= format.MismatchWindow || !rows.Mapping.CanChangeToString(id) {
			delete(c.columns, id)
		}
	}
	c.hasColumns.Store(len(c.columns) > 0)
	return columnID
}

// RequireExtraColumn stores a revision that has _kafka_extra, unless the newest has it.
func (l *Log) RequireExtraColumn(ctx context.Context) (err error) {
	for m := l.GetLatestMapping(); err == nil && !m.Columns.Extra; {
		m, err = l.commitEdit(ctx, m, func(e *decode.Edit) error {
			e.AddExtraColumn()
			return nil
		})
	}
	return err
}

// ChangeToString stores a revision in which an inferred column of m is a string. Like [Log.EvolveMapping], it returns the newest mapping.
func (l *Log) ChangeToString(ctx context.Context, m *decode.Mapping, columnID int) (*decode.Mapping, error) {
	return l.commitEdit(ctx, m, func(e *decode.Edit) error {
		if !m.CanChangeToString(columnID) {
			return nil
		}
		return e.ChangeToString(columnID)
	})
}
