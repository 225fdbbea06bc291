package json

import (
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

var kindEncodings = map[schema.Kind]encoding{
	schema.Boolean: asBoolean, schema.Int: asInteger, schema.Long: asInteger, schema.Float: asFloat, schema.Double: asDouble,
	schema.Decimal: asDigits, schema.Date: asDate, schema.Timestamp: asLocalTimestamp, schema.TimestampTZ: asTimestamp,
	schema.String: asString, schema.Binary: asBytes, schema.Struct: asStruct, schema.List: asList, schema.Map: asMap,
}

// newColumnNode returns the node that reads plain JSON into c, and into the primary columns below it.
func newColumnNode(c *schema.Column) *node {
	n := newLeafNode(kindEncodings[c.Kind], c.Kind)
	n.Type, n.unit, n.columnID = c.Type, c.Unit, c.ID
	switch {
	case c.Unit != "":
		n.encoding = asEpoch
	case c.SemanticType == schema.JSONText:
		n.encoding = asText
	case c.SemanticType == schema.DecimalText:
		n.encoding = asDigits
	case c.SemanticType == schema.TimeOfDay:
		n.encoding = asTime
	case c.Kind == schema.Map && c.Children[0].Kind != schema.String:
		n.encoding = asPairs
	}
	for _, child := range c.Children {
		if child.PrimaryID == 0 {
			n.addChild(child.Source, newColumnNode(child))
		}
	}
	return n
}

// isPlain reports whether the JSON that n reads means the same without its schema.
func (n *node) isPlain() bool {
	switch n.encoding {
	case asInteger:
		return n.SemanticType == "" && (n.Kind == schema.Int || n.Kind == schema.Long)
	case asBytes, asDecimal, asVariableDecimal, asPairs:
		return false
	}
	for _, child := range n.children {
		if !child.isPlain() {
			return false
		}
	}
	return !n.allowsInfinity
}

// An Outcome is how much of a value its column holds.
type Outcome int

// The outcomes.
const (
	// Exact means that the column holds the value.
	Exact Outcome = iota
	// Truncated means that the column lacks only a timestamp's digits past the microsecond, or undeclared members.
	Truncated
	// Rejected means that the value does not convert, and that the column is null.
	Rejected
)

// A ValueWriter converts JSON values to the type of one column, by the rules of [format.Version2].
// It is not safe for concurrent use.
type ValueWriter struct{ reader *reader }

// NewValueWriter returns a writer to the column c of the builder in which getColumn finds columns by id.
func NewValueWriter(c *schema.Column, getColumn func(id int) *segment.Column) *ValueWriter {
	t := &recordType{root: newColumnNode(c), version: format.Version2}
	return &ValueWriter{newReader(t, format.Columns{GetColumnByID: getColumn})}
}

// Write appends the JSON value text to the column, which must be null in its parent's last value.
func (w *ValueWriter) Write(text []byte) Outcome {
	switch isValid, isLossless := w.readText(text); {
	case !isValid || len(w.reader.flags.List) > 0:
		w.reader.root.column.Unset()
		return Rejected
	case isLossless:
		return Exact
	default:
		return Truncated
	}
}

// WriteParts is Write, but keeps the parts of the value that convert, and adds the others to flags. It reports whether text is valid.
func (w *ValueWriter) WriteParts(text []byte, flags *format.Flags) bool {
	isValid, _ := w.readText(text)
	if isValid {
		flags.List = append(flags.List, w.reader.flags.List...)
	} else {
		w.reader.root.column.Unset()
	}
	return isValid
}

func (w *ValueWriter) readText(text []byte) (isValid, isLossless bool) {
	r := w.reader
	r.resetInput(text)
	r.flags.List = r.flags.List[:0]
	next, isLossless := r.readValue(r.root, 0, 0)
	r.removeDiscardedFlags()
	return r.finishInput(next), isLossless
}
