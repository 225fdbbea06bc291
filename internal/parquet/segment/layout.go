package segment

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"
)

// A Layout is a Parquet schema with its leaf columns listed in chunk order.
type Layout struct {
	Elements []format.SchemaElement
	Leaves   []Leaf

	getEncodedElements func() ([]byte, error) // Elements in Thrift, for footers
}

// A Leaf is a column that holds values.
type Leaf struct {
	ID       int
	Path     []string
	Type     format.Type
	Width    int  // bytes per value, or 0 for variable length
	Decimal  bool // the values are unscaled decimals
	Repeated bool // it is inside a list or a map
	// IsNameReusable means that a later column may reuse the leaf's name.
	IsNameReusable bool
	// IsWidened means that the leaf is a double in the file and a long in its segments: see widen.go.
	IsWidened bool

	MaxRep, MaxDef uint8
}

// NewLayout lists the leaves of a flattened schema, whose first element is the root.
func NewLayout(elements []format.SchemaElement) *Layout {
	l := &Layout{Elements: elements, getEncodedElements: sync.OnceValues(func() ([]byte, error) { return encodeElements(elements) })}
	next := 1
	var walk func(childCount int32, path []string, rep, def uint8)
	walk = func(childCount int32, path []string, rep, def uint8) {
		for range childCount {
			e := &elements[next]
			next++
			path := append(slices.Clip(path), e.Name)
			rep, def := rep, def
			if e.RepetitionType.V != format.Required {
				def++
			}
			if e.RepetitionType.V == format.Repeated {
				rep++
			}
			if !e.Type.Valid {
				walk(e.NumChildren.V, path, rep, def)
				continue
			}
			l.Leaves = append(l.Leaves, Leaf{
				ID: int(e.FieldID), Path: path, Type: e.Type.V, Width: getValueWidth(e),
				Decimal: e.Precision.Valid, Repeated: rep > 0, MaxRep: rep, MaxDef: def,
			})
		}
	}
	walk(elements[0].NumChildren.V, nil, 0, 0)
	return l
}

func getValueWidth(e *format.SchemaElement) int {
	switch e.Type.V {
	case format.Boolean:
		return 1
	case format.Int32, format.Float:
		return 4
	case format.Int64, format.Double:
		return 8
	default:
		return int(e.TypeLength.V)
	}
}

// FindLeafIndex returns the index in Leaves of the leaf with a field id, or -1.
func (l *Layout) FindLeafIndex(id int) int {
	return slices.IndexFunc(l.Leaves, func(leaf Leaf) bool { return leaf.ID == id })
}

// FindLeafIndexes returns the leaf index of each of ids, omitting ids that are not in the layout.
func (l *Layout) FindLeafIndexes(ids []int) (leafIndexes []int) {
	for _, id := range ids {
		if leafIndex := l.FindLeafIndex(id); leafIndex >= 0 {
			leafIndexes = append(leafIndexes, leafIndex)
		}
	}
	return leafIndexes
}

// IsFloat reports whether the leaf can hold NaN.
func (l *Leaf) IsFloat() bool { return l.Type == format.Float || l.Type == format.Double }

// compare orders two PLAIN values of the leaf. -0 sorts before +0.
func (l *Leaf) compare(a, b []byte) int {
	switch l.Type {
	case format.Int32, format.Int64:
		return cmp.Compare(decodeSignedInt(a), decodeSignedInt(b))
	case format.Float, format.Double:
		return cmp.Compare(toSortableInt(decodeSignedInt(a)), toSortableInt(decodeSignedInt(b)))
	case format.FixedLenByteArray:
		return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
	default:
		return bytes.Compare(a, b)
	}
}

// decodeSignedInt decodes a little-endian integer of 4 or 8 bytes.
func decodeSignedInt(b []byte) int64 {
	if len(b) == 4 {
		return int64(int32(binary.LittleEndian.Uint32(b)))
	}
	return int64(binary.LittleEndian.Uint64(b))
}

// DecodeInt decodes a PLAIN value of an int or long leaf.
func DecodeInt(v []byte) int64 { return decodeSignedInt(v) }

// toSortableInt maps a float's sign-extended bits to an integer that sorts as the float does.
func toSortableInt(bits int64) int64 { return bits ^ (bits >> 63 & math.MaxInt64) }
