package latest

import (
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go/format"
	"github.com/zeebo/xxh3"

	"github.com/frazil-io/frazil/internal/decode/convert"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/keyindex"
)

// A valueKeyReader hashes the keys that --key takes from a segment's values, page by page.
type valueKeyReader struct {
	// columns and oldColumns read each part of the key from a row's new and old values.
	columns, oldColumns []*columnReader
	values, oldValues   [][][]byte
	// hasPartialOldValues means that old values are present only for the columns that have changed.
	hasPartialOldValues bool
	buf                 []byte
	// extras has each row's _kafka_extra, in which index locates the flagged values of the columns ids and oldIDs.
	extraColumn *columnReader
	extras      [][]byte
	index       *schema.ColumnIndex
	ids, oldIDs []int
}

func newValueKeyReader(rules *livenessRules, index *schema.ColumnIndex, openColumn func(id int) *columnReader) *valueKeyReader {
	r := &valueKeyReader{
		hasPartialOldValues: rules.IsMaxwell, extraColumn: openColumn(schema.ExtraID), index: index, ids: rules.keyIDs.getIDs(), oldIDs: rules.oldKeyIDs.getIDs(),
	}
	for i, id := range r.ids {
		r.columns, r.oldColumns = append(r.columns, openColumn(id)), append(r.oldColumns, openColumn(r.oldIDs[i]))
	}
	r.values, r.oldValues = make([][][]byte, len(r.columns)), make([][][]byte, len(r.columns))
	return r
}

func (r *valueKeyReader) readPage(rowCount int) {
	r.extras = r.extraColumn.readPage(rowCount)
	for i := range r.columns {
		r.values[i], r.oldValues[i] = r.columns[i].readPage(rowCount), r.oldColumns[i].readPage(rowCount)
	}
}

// getKey returns the hash of the key in a row's new or old values, or nullKey if all its parts are null there.
func (r *valueKeyReader) getKey(row int, isOld bool) keyindex.Key {
	r.buf = r.buf[:0]
	hasValue := false
	for i, column := range r.columns {
		value, id := r.values[i][row], r.ids[i]
		if isOld && (r.oldValues[i][row] != nil || !r.hasPartialOldValues) {
			column, value, id = r.oldColumns[i], r.oldValues[i][row], r.oldIDs[i]
		}
		if value != nil {
			r.buf, hasValue = appendKeyPart(binary.AppendUvarint(r.buf, uint64(i)), column.leaf, value), true
		} else if flagged := r.findFlaggedValue(row, id); flagged != nil {
			r.buf, hasValue = flagged.AppendJSON(binary.AppendUvarint(r.buf, uint64(len(r.columns)+i))), true
		}
	}
	if !hasValue {
		return nullKey
	}
	return xxh3.Hash128(r.buf)
}

// findFlaggedValue returns what a row's _kafka_extra has for the column id, or nil.
func (r *valueKeyReader) findFlaggedValue(row, id int) *convert.Extra {
	c := r.index.GetColumn(id)
	if r.extras[row] == nil || c == nil {
		return nil
	}
	if parent := r.index.GetParent(id); parent != nil {
		return r.findFlaggedValue(row, parent.ID).GetMember(c)
	}
	return convert.NewExtra(r.extras[row]).GetMember(c)
}

// appendKeyPart is appendWidened, except that an integral double equals that integer, as a long may have become one.
func appendKeyPart(b []byte, leaf *segment.Leaf, value []byte) []byte {
	if leaf.Type == format.Double {
		if f := math.Float64frombits(binary.LittleEndian.Uint64(value)); f == math.Trunc(f) && math.Abs(f) <= 1<<53 {
			return appendInteger(b, int64(f))
		}
	}
	return appendWidened(b, leaf, value)
}
