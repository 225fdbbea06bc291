package segment

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// ErrTooManyCells is returned when a row's lists and maps exceed [MaxRowCells].
// Its text is written to _kafka_error, so it must not change.
var ErrTooManyCells = errors.New("its lists and maps hold more than 16,777,216 values")

// A Column is one node of a [Builder]'s schema: a struct, list, map or leaf.
//
// Decoders write only the values that are present, in any order, and never handle
// nulls or levels. A value belongs to the last value of the parent column, and a
// column that receives no value is null there. Therefore:
//
//   - a struct, list or map is begun with [Column.Begin] before its children;
//   - each element or entry is begun with [Column.BeginEntry];
//   - a column gets at most one value for each value of its parent: a decoder
//     that may encounter a field twice calls [Column.Unset] first.
type Column struct {
	slots          []slot
	data           []byte // the PLAIN values of the open page; booleans take a byte each
	parent         *Column
	width          int
	discardsValues bool // appended values are dropped: see [Builder.SelectLeaves]

	id         int
	children   []*Column
	repetition format.FieldRepetitionType
	leafCount  int
	builder    *Builder
	leaf       *Leaf
	chunk      chunk
	progress   pageProgress
	skipped    bool  // no pages are encoded: see [Builder.SelectLeaves]
	isScratch  bool  // see [Builder.AddScratchColumns]
	sharedData *byte // &data[0], if an interim segment aliases data
}

// A slot is one value of a column in the open page.
type slot struct {
	parentNumber uint32 // the 1-based index of the parent's value that contains it
	byteOffset   uint32 // its byte offset in Column.data
}

// IsDiscarding reports whether the column drops its values, so that a decoder can skip validating them.
func (c *Column) IsDiscarding() bool { return c.discardsValues }

// IsSkipped reports whether [Builder.SelectLeaves] excluded the leaf, or every leaf under the column.
func (c *Column) IsSkipped() bool {
	return c.skipped || (c.leaf == nil && !slices.ContainsFunc(c.children, func(child *Column) bool { return !child.IsSkipped() }))
}

// Begin starts a non-null struct, list or map.
func (c *Column) Begin() {
	c.slots = append(c.slots, slot{uint32(len(c.parent.slots)), uint32(len(c.data))})
}

// BeginEntry starts an element of the current list, or an entry of the current map.
func (c *Column) BeginEntry() error {
	c.children[0].Begin()
	return c.ReserveCells(c.leafCount)
}

// ReserveCells counts cellCount against the row's [MaxRowCells]. [Column.BeginEntry] does so
// for entries; a decoder calls it for any other output that can be far larger than its input.
func (c *Column) ReserveCells(cellCount int) error {
	c.builder.rowCellCount += cellCount
	if c.builder.rowCellCount > MaxRowCells {
		return ErrTooManyCells
	}
	return nil
}

// HasCapacity reports whether entryCount more entries of this list or map fit in the row's [MaxRowCells].
func (c *Column) HasCapacity(entryCount int64) bool {
	return entryCount <= int64((MaxRowCells-c.builder.rowCellCount)/c.leafCount)
}

// AppendBool adds a boolean.
func (c *Column) AppendBool(v bool) {
	if c.discardsValues {
		return
	}
	c.Begin()
	var b byte
	if v {
		b = 1
	}
	c.data = append(c.data, b)
}

// AppendInt adds an int, long, date or timestamp. It must fit the column.
func (c *Column) AppendInt(v int64) {
	if c.discardsValues {
		return
	}
	c.Begin()
	n := len(c.data)
	c.data = append(c.data, byte(v), byte(v>>8), byte(v>>16), byte(v>>24), byte(v>>32), byte(v>>40), byte(v>>48), byte(v>>56))
	c.data = c.data[:n+c.width]
}

// AppendFloat adds a float, given by its bits, to a float or double column.
func (c *Column) AppendFloat(bits uint32) {
	switch f := math.Float32frombits(bits); {
	case c.width == 4:
		c.AppendInt(int64(bits))
	case math.IsNaN(float64(f)): // CPUs differ in how they widen a NaN's payload
		c.AppendInt(0x7ff8 << 48)
	default:
		c.AppendDouble(math.Float64bits(float64(f)))
	}
}

// AppendDouble adds a double, given by its bits.
func (c *Column) AppendDouble(bits uint64) { c.AppendInt(int64(bits)) }

// AppendDecimal adds the unscaled 128-bit value hi<<64 | lo. It must fit the column.
func (c *Column) AppendDecimal(hi int64, lo uint64) {
	if c.leaf.Type != format.FixedLenByteArray || c.discardsValues {
		c.AppendInt(int64(lo))
		return
	}
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], uint64(hi))
	binary.BigEndian.PutUint64(b[8:], lo)
	c.Begin()
	c.data = append(c.data, b[16-c.width:]...)
}

// AppendBytes adds a copy of a binary value or a string. A string must be valid UTF-8.
func (c *Column) AppendBytes(v []byte) {
	if c.discardsValues {
		return
	}
	c.Begin()
	n := len(v)
	c.data = append(c.data, byte(n), byte(n>>8), byte(n>>16), byte(n>>24))
	c.data = append(c.data, v...)
}

// IsSet reports whether this column has a value in the parent's last value.
func (c *Column) IsSet() bool {
	n := len(c.slots)
	return n > 0 && c.slots[n-1].parentNumber == uint32(len(c.parent.slots))
}

// GetRowInt returns the current row's integer, or false if it is null. The column must be outside any list or map.
func (c *Column) GetRowInt() (int64, bool) {
	for ancestor := c; ancestor.parent != nil; ancestor = ancestor.parent {
		if !ancestor.IsSet() {
			return 0, false
		}
	}
	return decodeSignedInt(c.data[len(c.data)-c.width:]), true
}

// Unset resets the column to null in the parent's last value.
func (c *Column) Unset() {
	if c.IsSet() {
		c.truncate(len(c.slots) - 1)
	}
}

// truncate removes all values after the first n, with their descendants.
func (c *Column) truncate(n int) {
	if n == len(c.slots) {
		return
	}
	c.data = c.data[:c.slots[n].byteOffset]
	c.slots = c.slots[:n]
	for _, child := range c.children {
		child.truncate(child.countValuesInParents(n))
	}
}

// countValuesInParents returns how many values belong to the parent's first n values.
func (c *Column) countValuesInParents(n int) int {
	i := len(c.slots)
	for i > 0 && c.slots[i-1].parentNumber > uint32(n) {
		i--
	}
	return i
}

func (c *Column) clearPage() {
	if c.sharedData != nil {
		c.data, c.sharedData = make([]byte, 0, cap(c.data)), nil
	}
	c.slots, c.data, c.progress = c.slots[:0], c.data[:0], pageProgress{indexes: c.progress.indexes[:0]}
}

// getValue returns the PLAIN bytes of the i-th value.
func (c *Column) getValue(i int) []byte {
	if i+1 < len(c.slots) {
		return c.data[c.slots[i].byteOffset:c.slots[i+1].byteOffset]
	}
	return c.data[c.slots[i].byteOffset:]
}
