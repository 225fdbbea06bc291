package json

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// An inferred schema is stored as a small subset of JSON Schema. Mapping version 2 adds the last three leaves.
var inferredLeaves = []struct {
	typeName, formatName string
	encoding             encoding
	columnType           schema.Type
}{
	{"string", "", asString, schema.Type{Kind: schema.String}},
	{"boolean", "", asBoolean, schema.Type{Kind: schema.Boolean}},
	{"integer", "", asInteger, schema.Type{Kind: schema.Long}},
	{"number", "", asDouble, schema.Type{Kind: schema.Double}},
	{"string", "date-time", asTimestamp, schema.Type{Kind: schema.TimestampTZ}},
	{"string", "date", asDate, schema.Type{Kind: schema.Date}},
	{"string", "local-date-time", asLocalTimestamp, schema.Type{Kind: schema.Timestamp}},
	{"integer", "decimal", asDigits, schema.Type{Kind: schema.Decimal, Precision: maxDecimalDigits}},
}

// newInferredLeaf returns the leaf with an encoding, or one of JSON text if inference does not use that encoding.
func newInferredLeaf(e encoding) *node {
	for _, leaf := range inferredLeaves {
		if leaf.encoding == e {
			return &node{Field: schema.Field{Type: leaf.columnType}, encoding: e, factor: 1}
		}
	}
	return newTextNode()
}

func parseInferred(text string) (*node, error) {
	value, err := parseJSONValue(cmp.Or(text, `{"type":"object"}`))
	if err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	var budget nodeBudget
	root := compileInferredNode(value, 0, &budget)
	if budget.err == nil && root.encoding != asStruct {
		return nil, errors.New("an inferred schema must describe an object")
	}
	return root, budget.err
}

func compileInferredNode(value *jsonValue, depth int, budget *nodeBudget) *node {
	typeName, otherKeys := value.getScalar("type"), value.getMember("additionalProperties")
	switch {
	case !budget.reserveNode(depth):
	case typeName == "array":
		return newListNode(compileInferredNode(value.getMember("items"), depth+1, budget))
	case typeName == "object" && otherKeys.isKind(jsontext.KindBeginObject):
		return newMapNode(compileInferredNode(otherKeys, depth+1, budget))
	case typeName == "object":
		n, properties := newStructNode(), value.getMember("properties")
		n.isClosed = otherKeys.isKind(jsontext.KindFalse)
		for _, name := range properties.getKeys() {
			n.addChild(name, compileInferredNode(properties.getMember(name), depth+1, budget))
		}
		return n
	}
	for _, leaf := range inferredLeaves {
		if leaf.typeName == typeName && leaf.formatName == value.getScalar("format") {
			return newInferredLeaf(leaf.encoding)
		}
	}
	return newTextNode()
}

// appendSchema writes an inferred node as the text that compiles back to it.
func appendSchema(b []byte, n *node) []byte {
	b = append(b, '{')
	switch n.encoding {
	case asList:
		b = appendSchema(append(b, `"type":"array","items":`...), n.children[0])
	case asMap:
		b = appendSchema(append(b, `"type":"object","additionalProperties":`...), n.children[1])
	case asStruct:
		b = append(b, `"type":"object","properties":{`...)
		for i, child := range n.children {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendSchema(append(format.AppendJSONString(b, child.Name), ':'), child)
		}
		b = append(b, '}')
		if n.isClosed {
			b = append(b, `,"additionalProperties":false`...)
		}
	}
	for _, leaf := range inferredLeaves {
		if leaf.encoding == n.encoding {
			b = format.AppendJSONString(append(b, `"type":`...), leaf.typeName)
		}
		if leaf.encoding == n.encoding && leaf.formatName != "" {
			b = format.AppendJSONString(append(b, `,"format":`...), leaf.formatName)
		}
	}
	return append(b, '}')
}

// ChangeToString returns the inferred schema text in which one field is a string. fieldIndex is that
// field's index in [schema.RecordType.AllFields].
func ChangeToString(text string, fieldIndex int) (string, error) {
	root, err := parseInferred(text)
	if err != nil {
		return "", err
	}
	var visit func(n *node)
	visit = func(n *node) {
		for _, child := range n.children {
			fieldIndex--
			if fieldIndex == -1 {
				child.replaceWith(newInferredLeaf(asString))
			}
			visit(child)
		}
	}
	visit(root)
	return string(appendSchema(nil, root)), nil
}
