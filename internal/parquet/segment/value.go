package segment

import (
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/parquet-go/parquet-go/format"
)

// A Value is one non-null value of a [Column] in the open page: a row, struct, list, map, entry or primitive.
// It is valid until the column's values are removed or the page ends.
type Value struct {
	Column *Column
	index  int
}

// GetID returns the column's field id. It is 0 for the root and for the entries of a list or map.
func (c *Column) GetID() int { return c.id }

// GetLastValue returns the value that was appended to c last. There must be one.
func (c *Column) GetLastValue() Value { return Value{c, len(c.slots) - 1} }

// ListRowValues returns the index range of the values that c has in the builder's current row.
func (c *Column) ListRowValues() (first, end int) {
	if c.parent == nil {
		return len(c.slots) - 1, len(c.slots)
	}
	firstParent, _ := c.parent.ListRowValues()
	return c.countValuesInParents(firstParent), len(c.slots)
}

// GetValueCount returns the number of values that c has in the open page.
func (c *Column) GetValueCount() int { return len(c.slots) }

// GetValue returns the value of c at index.
func (c *Column) GetValue(index int) Value { return Value{c, index} }

// findFirstValue returns the index of the first value of c whose parent value has at least parentIndex.
func (c *Column) findFirstValue(parentIndex int) int {
	if parentIndex < len(c.slots) && int(c.slots[parentIndex].parentNumber) == parentIndex+1 && c.repetition != format.Repeated {
		return parentIndex
	}
	return sort.Search(len(c.slots), func(i int) bool { return int(c.slots[i].parentNumber) > parentIndex })
}

// GetChild returns the value that child, a child of v.Column, has in v. It returns false for a null.
func (v Value) GetChild(child *Column) (Value, bool) {
	i := child.findFirstValue(v.index)
	return Value{child, i}, i < len(child.slots) && int(child.slots[i].parentNumber) == v.index+1
}

// GetParent returns the value that contains v, which must not be a row.
func (v Value) GetParent() Value {
	return Value{v.Column.parent, int(v.Column.slots[v.index].parentNumber) - 1}
}

// ListEntries returns the entries of a list or map: the values [first, end) of the column entries.
func (v Value) ListEntries() (entries *Column, first, end int) {
	entries = v.Column.children[0]
	return entries, entries.findFirstValue(v.index), entries.findFirstValue(v.index + 1)
}

// GetBytes returns a string or binary value. The result aliases the column's buffer.
func (v Value) GetBytes() []byte { return v.Column.getValue(v.index)[4:] }

// GetBool returns a boolean value.
func (v Value) GetBool() bool { return v.Column.getValue(v.index)[0] != 0 }

// GetInt returns an int, long, date or timestamp value.
func (v Value) GetInt() int64 { return decodeSignedInt(v.Column.getValue(v.index)) }

// GetFloat returns a float or double value.
func (v Value) GetFloat() float64 {
	if v.Column.width == 4 {
		return float64(math.Float32frombits(uint32(v.GetInt())))
	}
	return math.Float64frombits(uint64(v.GetInt()))
}

// GetDecimal returns the unscaled value of a decimal, as hi<<64 | lo.
func (v Value) GetDecimal() (hi int64, lo uint64) {
	if v.Column.leaf.Type != format.FixedLenByteArray {
		return v.GetInt() >> 63, uint64(v.GetInt())
	}
	plain := v.Column.getValue(v.index)
	var b [16]byte
	for i := range 16 - len(plain) {
		b[i] = byte(int8(plain[0]) >> 7)
	}
	copy(b[16-len(plain):], plain)
	return int64(binary.BigEndian.Uint64(b[:])), binary.BigEndian.Uint64(b[8:])
}

// AppendValue adds a copy of the primitive v, whose type is that of c or one that Iceberg promotes to it.
func (c *Column) AppendValue(v Value) {
	switch source := v.Column.leaf; {
	case source.Type == c.leaf.Type && source.Width == c.width:
		if !c.discardsValues {
			c.Begin()
			c.data = append(c.data, v.Column.getValue(v.index)...)
		}
	case source.Decimal:
		c.AppendDecimal(v.GetDecimal())
	case source.Type == format.Float:
		c.AppendFloat(uint32(v.GetInt()))
	default:
		c.AppendInt(v.GetInt())
	}
}

// WriteWithin calls write with v in the role of its column's last value, so that values which write appends
// to a child column belong to v. That child must have no value in a later value of v.Column.
func (v Value) WriteWithin(write func()) {
	all := v.Column.slots
	v.Column.slots = all[:v.index+1]
	write()
	v.Column.slots = all
}

// A PathStep is one level of a value's position in its row.
type PathStep struct {
	// ID is a column's field id, or 0 for an entry of a list or map.
	ID int
	// Index is the entry's index in its list or map.
	Index int
}

// GetPath returns the steps from the row down to v.
func (v Value) GetPath() (path []PathStep) {
	for v.Column.parent != nil {
		step, parent := PathStep{ID: v.Column.id}, v.GetParent()
		if v.Column.repetition == format.Repeated {
			step.Index = v.index - v.Column.findFirstValue(parent.index)
		}
		path, v = append(path, step), parent
	}
	slices.Reverse(path)
	return path
}
