package json

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// A compiler compiles a JSON Schema to nodes. It treats drafts 4 to 2020-12 alike:
// no keyword that affects a column has different semantics in two drafts.
type compiler struct {
	nodeBudget
	resolver      *refResolver
	declaredTypes map[*jsonValue]typeSet
	stepCount     int

	// The next fields are set from format.Version2 on.
	readsDefaults bool
	defaults      defaultEncoder
	encryption    *format.EncryptionMatcher
}

// A position is where a value is in a record, for the registry's encryption rules.
type position struct {
	// path is like $.items[0].sku. It is "" where no rule applies, as inside a map.
	path string
	// isSelected means that a rule selects the property that has the value, or an array of it.
	isSelected bool
}

// newCompiler also returns the constraints on the top-level value.
func newCompiler(src schema.Source) (*compiler, *constraints, error) {
	root, err := parseJSONValue(src.Text)
	if err != nil {
		return nil, nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	if !root.isKind(jsontext.KindBeginObject) && !root.isKind(jsontext.KindTrue) && !root.isKind(jsontext.KindFalse) {
		return nil, nil, errors.New("a JSON Schema must be an object or a boolean")
	}
	c := &compiler{resolver: newRefResolver(), declaredTypes: map[*jsonValue]typeSet{}}
	c.resolver.addDocument("", root)
	for _, ref := range src.References {
		t, err := parseJSONValue(ref.Text)
		if err != nil {
			return nil, nil, fmt.Errorf("the reference %q is not JSON: %w", ref.Name, err)
		}
		c.resolver.addDocument(ref.Name, t)
	}
	return c, c.mergeConstraints(&subschema{jsonValue: root}), nil
}

func parseJSONSchema(src schema.Source, version format.Version) (format.Document, error) {
	c, merged, err := newCompiler(src)
	if err != nil {
		return nil, err
	}
	if version != format.Version1 {
		c.readsDefaults, c.encryption = true, format.NewEncryptionMatcher(src.Encryption)
	}
	if d := c.compileUnion(merged); d != nil {
		return d, nil
	}
	t := c.compileRecord(merged)
	t.name, t.isTitled = merged.getString("title"), true
	return &document{types: []recordType{t}}, nil
}

func (c *compiler) compileRecord(merged *constraints) recordType {
	var at position
	if c.encryption != nil {
		at.path = "$"
	}
	root := c.compileNode(merged, 0, at)
	root.Name = bareFieldName
	nullable := merged.isNullable || (merged.types != anyType && merged.types&nullType != 0)
	return recordType{root: root, isNullable: nullable, err: c.err}
}

func (c *compiler) compileNode(merged *constraints, depth int, at position) *node {
	if !c.reserveNode(depth) {
		return newTextNode()
	}
	var n *node
	switch types := merged.getNonNullTypes(); types {
	case objectType:
		n = c.compileObject(merged, depth, at)
	case arrayType:
		if merged.findKeyword("prefixItems") != nil || merged.findKeyword("items").isKind(jsontext.KindBeginArray) { // a tuple
			n = newTextNode()
		} else {
			n = newListNode(c.compileNode(c.mergeConstraints(merged.listSubschemas("items")...), depth+1, at.enterArray()))
		}
	case booleanType, integerType, numberType, stringType:
		n = compilePrimitive(merged, types)
		if at.isSelected && types == stringType { // its format does not apply to the ciphertext
			n = newLeafNode(asString, schema.String)
		}
	default:
		n = newTextNode()
	}
	n.Doc = merged.getString("description")
	return n
}

func (c *compiler) compileObject(merged *constraints, depth int, at position) *node {
	n := newStructNode()
	n.isClosed = merged.findKeyword("additionalProperties").isKind(jsontext.KindFalse)
	names, subschemas := c.listProperties(merged)
	for _, name := range names {
		n.addChild(name, c.compileProperty(subschemas[name], depth+1, c.enterProperty(at, name, subschemas[name])))
	}
	values, patterned := merged.listSubschemas("additionalProperties"), merged.findKeyword("patternProperties") != nil
	switch {
	case depth > 0 && merged.getString("title") == format.VariableScaleDecimal:
		return compileConnectLeaf("struct", format.VariableScaleDecimal, nil)
	case len(names) > 0:
		return n
	case patterned || merged.branches != nil:
		return newTextNode()
	case values != nil:
		return newMapNode(c.compileNode(c.mergeConstraints(values...), depth+1, position{}))
	case depth == 0 || n.isClosed:
		return n
	default: // free-form
		return newTextNode()
	}
}

// compileProperty returns the node of a property that has subschemas, with its default and its note on encryption.
func (c *compiler) compileProperty(subschemas []*subschema, depth int, at position) *node {
	merged := c.mergeConstraints(subschemas...)
	n := c.compileNode(merged, depth, at)
	element := n
	for element.encoding == asList {
		element = element.children[0]
	}
	if at.isSelected && element.encoding == asString {
		n.Doc = format.AddEncryptionNote(n.Doc)
	}
	if c.readsDefaults {
		c.defaults.setDefault(n, merged.findKeyword("default"))
	}
	return n
}

// enterProperty returns the position of the property name, which has subschemas, in the object at parent.
func (c *compiler) enterProperty(parent position, name string, subschemas []*subschema) position {
	if parent.path == "" || !c.reserveSteps(len(parent.path)/64) {
		return position{}
	}
	var tags []string
	for _, sub := range subschemas {
		for _, tag := range sub.getMember("confluent:tags").getItems() {
			tags = append(tags, tag.text)
		}
	}
	path := parent.path + "." + name
	return position{path, c.encryption.MatchField(path, tags)}
}

// enterArray returns the position of the first item of the array at p.
func (p position) enterArray() position {
	if p.path != "" {
		p.path += "[0]"
	}
	return p
}

// compilePrimitive returns a leaf node, applying the annotations that Confluent's Connect converter writes.
func compilePrimitive(merged *constraints, types typeSet) *node {
	typ, title := merged.getString("connect.type"), merged.getString("title")
	switch annotated := connectPrimitives[typ].encoding; {
	case types == booleanType:
		typ = "boolean"
	case title == format.ConnectDecimal && annotated == asBytes && merged.findKeyword("connect.parameters") != nil:
	case types == integerType && annotated != asInteger:
		typ = "int64"
	case types == numberType && annotated != asFloat:
		typ = "float64"
	case types == stringType && merged.getString("format") == "date-time":
		return newLeafNode(asTimestamp, schema.TimestampTZ)
	case types == stringType && merged.getString("format") == "date":
		return newLeafNode(asDate, schema.Date)
	case types == stringType && annotated != asBytes:
		typ = "string"
	}
	return compileConnectLeaf(typ, title, merged.findKeyword("connect.parameters"))
}
