package latest

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go/format"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// nullValue represents a null timestamp or order.
const nullValue = math.MinInt64

// A columnReader reads one non-repeated column, page by page. A value is nil if it is null or if the column
// does not exist.
type columnReader struct {
	pages  *segment.PageReader
	leaf   *segment.Leaf
	values [][]byte
}

// newColumnOpener returns a function that opens a column of encoded by the id that it has in fileLayout.
func newColumnOpener(encoded *segment.EncodedSegment, layout, fileLayout *segment.Layout) func(id int) *columnReader {
	return func(id int) *columnReader {
		if i := fileLayout.FindLeafIndex(id); i >= 0 && !layout.Leaves[i].Repeated && encoded.Chunks[i].Stats.NullCount < encoded.RowCount {
			return &columnReader{pages: encoded.NewPageReader(layout, i), leaf: &layout.Leaves[i]}
		}
		return new(columnReader)
	}
}

// readPage returns the values of the next page, one per row. rowCount is used only if the page has nulls or
// the column does not exist.
func (r *columnReader) readPage(rowCount int) [][]byte {
	if r.pages == nil && len(r.values) >= rowCount {
		return r.values[:rowCount]
	}
	var page segment.Page
	if r.pages != nil {
		page = *r.pages.Next()
		if len(page.Values) == len(page.Defs) {
			return page.Values
		}
	}
	r.values = slices.Grow(r.values[:0], rowCount)[:rowCount]
	clear(r.values)
	for row, def := range page.Defs {
		if def == r.leaf.MaxDef {
			r.values[row], page.Values = page.Values[0], page.Values[1:]
		}
	}
	return r.values
}

// hasText reports whether value, which is of the column, is what text denotes.
func (r *columnReader) hasText(value []byte, text string) bool {
	switch {
	case value == nil:
		return false
	case r.leaf.Type == format.Boolean:
		expected, err := strconv.ParseBool(text)
		return err == nil && expected == (value[0] != 0)
	case r.leaf.Type == format.Int32 || r.leaf.Type == format.Int64:
		expected, err := strconv.ParseInt(text, 10, 64)
		return err == nil && expected == segment.DecodeInt(value)
	case r.leaf.Type == format.Double:
		expected, err := strconv.ParseFloat(text, 64)
		return err == nil && expected == math.Float64frombits(binary.LittleEndian.Uint64(value))
	default:
		return string(value) == text
	}
}

func decodeNullableInt(v []byte) int64 {
	if v == nil {
		return nullValue
	}
	return segment.DecodeInt(v)
}

// An orderReader reads the order of each record: its position in its database's log if records have
// one, or else its time in that database in microseconds, or else its timestamp.
type orderReader struct {
	changes.Dialect
	positions, files, times *columnReader
	orders                  []int64
	sourceMillis            [][]byte // of the current page
}

func newOrderReader(d changes.Dialect, openColumn func(id int) *columnReader) *orderReader {
	return &orderReader{Dialect: d, positions: openColumn(max(d.LSNID, d.LogOffsetID)), files: openColumn(d.LogFileID), times: openColumn(d.TimeID)}
}

// readPage returns the orders of the next page, whose timestamps are given. An order is nullValue if its record lacks a position.
func (r *orderReader) readPage(timestamps [][]byte) []int64 {
	r.orders, r.sourceMillis = r.orders[:0], r.times.readPage(len(timestamps))
	if !r.HasLogPosition() {
		for i, millis := range r.sourceMillis {
			r.orders = append(r.orders, decodeNullableInt(timestamps[i]))
			if millis != nil {
				r.orders[i] = segment.DecodeInt(millis) * 1000
			}
		}
		return r.orders
	}
	files := r.files.readPage(len(timestamps))
	for i, position := range r.positions.readPage(len(timestamps)) {
		r.orders = append(r.orders, decodeNullableInt(position))
		if r.LSNID == 0 && position != nil { // a binary log's name ends in its number, and it has less than 2^40 bytes
			number, _ := strconv.ParseInt(string(files[i][bytes.LastIndexByte(files[i], '.')+1:]), 10, 23)
			r.orders[i] += number << 40
		}
	}
	return r.orders
}

// An opReader reads the operation of each record, from its columns and headers.
type opReader struct {
	rules                              *livenessRules
	names, deleted, condition, isEmpty *columnReader
	headers                            *headerReader
	ops                                []changes.Op
}

func newOpReader(rules *livenessRules, openColumn func(id int) *columnReader, headers *headerReader) *opReader {
	return &opReader{
		rules: rules, names: openColumn(rules.OpID), deleted: openColumn(rules.DeletedID), condition: openColumn(rules.deleteID),
		isEmpty: openColumn(schema.TombstoneID), headers: headers,
	}
}

// readPage returns the operations of the next page, and whether each of its records is a tombstone. It must follow that of r.headers.
func (r *opReader) readPage(rowCount int) (ops []changes.Op, tombstones [][]byte) {
	names, deleted, conditions := r.names.readPage(rowCount), r.deleted.readPage(rowCount), r.condition.readPage(rowCount)
	tombstones, r.ops = r.isEmpty.readPage(rowCount), r.ops[:0]
	for i := range rowCount {
		op, isDeleted := changes.ParseOp(names[i]), false
		if r.headers.hasHeaders(i) {
			op = max(op, changes.ParseOp(r.headers.getText(i, "__op")))
			isDeleted = string(r.headers.getText(i, "__deleted")) == "true"
		}
		if op == changes.Upsert && (isDeleted || tombstones[i][0] != 0 || r.deleted.hasText(deleted[i], "true") || r.condition.hasText(conditions[i], r.rules.deleteValue)) {
			op = changes.Delete
		}
		r.ops = append(r.ops, op)
	}
	return r.ops, tombstones
}

// A headerReader reads a segment's headers, page by page, if any has a name that starts as those of change events do.
type headerReader struct {
	layout        *segment.Layout
	names, values *segment.PageReader
	// headers has the name and then the value of each header, by row. A null value is nil.
	headers [][][]byte
}

func newHeaderReader(encoded *segment.EncodedSegment, layout *segment.Layout) *headerReader {
	r, nameLeaf := &headerReader{layout: layout}, layout.FindLeafIndex(schema.HeaderKeyID)
	for _, prefix := range []string{"__op", "__de"} {
		if encoded.MayContain(nameLeaf, []byte(prefix)) {
			r.names, r.values = encoded.NewPageReader(layout, nameLeaf), encoded.NewPageReader(layout, nameLeaf+1)
		}
	}
	return r
}

func (r *headerReader) readPage(rowCount int) {
	if r.names == nil {
		return
	}
	r.headers = make([][][]byte, rowCount)
	nameLeaf := r.layout.FindLeafIndex(schema.HeaderKeyID)
	r.names.Next().VisitRows(&r.layout.Leaves[nameLeaf], func(row int, cells segment.Page) {
		for _, name := range cells.Values {
			r.headers[row] = append(r.headers[row], name, nil)
		}
	})
	valueLeaf := &r.layout.Leaves[nameLeaf+1]
	r.values.Next().VisitRows(valueLeaf, func(row int, cells segment.Page) {
		for i, def := range cells.Defs {
			if def == valueLeaf.MaxDef {
				r.headers[row][2*i+1], cells.Values = cells.Values[0], cells.Values[1:]
			}
		}
	})
}

func (r *headerReader) hasHeaders(row int) bool { return r.names != nil && len(r.headers[row]) > 0 }

// getValue returns the value of a row's last header called name, or nil.
func (r *headerReader) getValue(row int, name string) (value []byte) {
	for i := 0; r.names != nil && i < len(r.headers[row]); i += 2 {
		if string(r.headers[row][i]) == name {
			value = r.headers[row][i+1]
		}
	}
	return value
}

// getText is getValue for a string, which Connect's JSON converter would put in quotes and in an envelope.
func (r *headerReader) getText(row int, name string) []byte {
	return bytes.Trim(unwrapJSON(r.getValue(row, name)), `"`)
}
