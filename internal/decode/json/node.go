package json

import (
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// bareFieldName is the name of the only field of a record that is not an object.
const bareFieldName = "value"

// An encoding is the JSON representation of a column's values. Each encoding before asStruct maps to one leaf column.
type encoding uint8

const (
	asText            encoding = iota // any value, stored as JSON text
	asString                          // a string
	asBoolean                         // true or false
	asInteger                         // an integral number, which may count a time unit
	asDouble                          // a number
	asFloat                           // a number
	asTimestamp                       // an RFC 3339 date-time
	asDate                            // an RFC 3339 full-date
	asBytes                           // base64
	asDecimal                         // a number, or the unscaled value in base64
	asVariableDecimal                 // Debezium's {"scale":2,"value":"base64"}
	asLocalTimestamp                  // a date-time without an offset
	asEpoch                           // a number of units since 1970, or a date-time
	asTime                            // a time of day, or its microseconds
	asDigits                          // a number, as a decimal
	asStruct                          // an object with declared keys
	asList                            // an array
	asMap                             // an object with any keys
	asPairs                           // a map written as [[key,value],...]
)

// A node is a field and its encoding. Its children correspond to Field.Children.
// It is immutable once it is in a document.
type node struct {
	schema.Field
	encoding encoding
	children []*node
	factor   int64 // asInteger: the multiplier from the record's unit to the column's
	scale    int   // asDecimal: as declared, even if the column is text
	isClosed bool  // asStruct: the schema allows no other keys
	// allowsInfinity marks a date or timestamp that may have Debezium's encoding of an infinity.
	allowsInfinity bool
	unit           schema.EpochUnit // asEpoch
	columnID       int              // set only by newColumnNode
}

func newLeafNode(f encoding, kind schema.Kind) *node {
	return &node{Field: schema.Field{Type: schema.Type{Kind: kind}}, encoding: f, factor: 1}
}

func newTextNode() *node {
	n := newLeafNode(asText, schema.String)
	n.SemanticType = schema.JSONText
	return n
}

func newStructNode() *node { return newLeafNode(asStruct, schema.Struct) }

func newListNode(element *node) *node { return newLeafNode(asList, schema.List).addChild("", element) }

func newMapNode(value *node) *node {
	return newLeafNode(asMap, schema.Map).addChild("", newLeafNode(asString, schema.String)).addChild("", value)
}

func (n *node) addChild(name string, child *node) *node {
	child.Name = name
	n.children, n.Children = append(n.children, child), append(n.Children, &child.Field)
	return n
}

// replaceWith gives n the type of other. It keeps its name.
func (n *node) replaceWith(other *node) {
	name := n.Name
	*n = *other
	n.Name = name
}

func (n *node) countLeaves() int {
	if n.encoding < asStruct {
		return 1
	}
	sum := 0
	for _, child := range n.children {
		sum += child.countLeaves()
	}
	return sum
}

// A nodeBudget limits the depth and node count to which a schema may expand.
type nodeBudget struct {
	nodeCount int
	err       error
}

// maxNodes allows a few ancestor nodes for every leaf column.
const maxNodes = 4 * schema.MaxColumns

// reserveNode counts one more node at depth, and reports whether the schema is still within the limits.
func (b *nodeBudget) reserveNode(depth int) bool {
	b.nodeCount++
	switch {
	case b.err != nil:
	case depth > schema.MaxDepth:
		b.err = format.ErrSchemaTooDeep
	case b.nodeCount > maxNodes:
		b.err = format.ErrSchemaTooWide
	}
	return b.err == nil
}
