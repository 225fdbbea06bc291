package json

import (
	"encoding/json/jsontext"
	"fmt"
	"strconv"
	"strings"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

var connectPrimitives = map[string]struct {
	encoding encoding
	kind     schema.Kind
}{
	"boolean": {asBoolean, schema.Boolean},
	"int8":    {asInteger, schema.Int},
	"int16":   {asInteger, schema.Int},
	"int32":   {asInteger, schema.Int},
	"int64":   {asInteger, schema.Long},
	"float":   {asFloat, schema.Float},
	"float32": {asFloat, schema.Float},
	"double":  {asDouble, schema.Double},
	"float64": {asDouble, schema.Double},
	"string":  {asString, schema.String},
	"bytes":   {asBytes, schema.Binary},
}

// A connectBudget limits the nodes and the defaults of one schema.
type connectBudget struct {
	nodeBudget
	defaultEncoder
}

func parseConnect(text string) (format.Document, error) {
	t, err := parseJSONValue(text)
	if err != nil {
		return nil, fmt.Errorf("the Connect schema is not JSON: %w", err)
	}
	if t.getScalar("type") == "" {
		return nil, fmt.Errorf("the Connect schema has no %q", "type")
	}
	var b connectBudget
	root := compileConnectNode(t, 0, &b)
	root.Name = bareFieldName
	typ := recordType{root: root, err: b.err, isNullable: t.getMember("optional").isKind(jsontext.KindTrue)}
	if root.encoding == asStruct { // the name of any other type is a logical type name
		typ.name = t.getScalar("name")
	}
	return &document{types: []recordType{typ}}, nil
}

// compileConnectNode maps an unknown type to JSON text, so that the other fields still get columns.
func compileConnectNode(t *jsonValue, depth int, b *connectBudget) *node {
	if !b.reserveNode(depth) {
		return newTextNode()
	}
	typ := t.getScalar("type")
	n := compileConnectLeaf(typ, t.getScalar("name"), t.getMember("parameters"))
	switch {
	case n != nil:
	case typ == "struct":
		n = newStructNode()
		seen := map[string]bool{}
		for _, field := range t.getMember("fields").getItems() {
			if name := field.getMember("field"); name.isKind(jsontext.KindString) && !seen[name.text] {
				seen[name.text] = true
				n.addChild(name.text, compileConnectNode(field, depth+1, b))
			}
		}
	case typ == "array":
		n = newListNode(compileConnectNode(t.getMember("items"), depth+1, b))
	case typ == "map" && t.getMember("keys").getScalar("type") == "string":
		n = newMapNode(compileConnectNode(t.getMember("values"), depth+1, b))
	case typ == "map":
		key := compileConnectNode(t.getMember("keys"), depth+1, b)
		if key.encoding >= asStruct { // engines cannot compare nested keys, but can compare their JSON text
			key = newTextNode()
		}
		n = newLeafNode(asPairs, schema.Map).addChild("", key).addChild("", compileConnectNode(t.getMember("values"), depth+1, b))
	default:
		n = newTextNode()
	}
	n.Doc = t.getScalar("doc")
	b.setDefault(n, t.getMember("default"))
	return n
}

// compileConnectLeaf returns the node for a Connect type with a logical name, which may be
// "". It returns nil if the type is not a single column.
func compileConnectLeaf(typ, name string, parameters *jsonValue) *node {
	if typ == "struct" && name == format.VariableScaleDecimal {
		n := newLeafNode(asVariableDecimal, schema.String)
		n.SemanticType = schema.DecimalText
		return n
	}
	primitive, ok := connectPrimitives[typ]
	if !ok {
		return nil
	}
	n := newLeafNode(primitive.encoding, primitive.kind)
	unit, isUnit := format.TimeUnits[name]
	scale, scaleErr := strconv.Atoi(parameters.getScalar("scale"))
	switch {
	case n.encoding == asInteger && isUnit && strings.Contains(name, "."): // names without a dot are Avro logical types
		n.Type, n.factor, n.allowsInfinity = unit.Type, unit.Factor, unit.Kind != schema.Long
	case n.encoding == asString && name == format.ZonedTimestamp:
		n.encoding, n.Kind, n.allowsInfinity = asTimestamp, schema.TimestampTZ, true
	case n.encoding == asBytes && name == format.ConnectDecimal && scaleErr == nil:
		precision, err := strconv.Atoi(parameters.getScalar("connect.decimal.precision"))
		if err != nil {
			precision = 38
		}
		n.encoding, n.Type, n.scale = asDecimal, format.NewDecimalType(precision, scale), scale
	}
	return n
}
