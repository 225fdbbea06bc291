// Package json reads JSON records into columns.
//
// There is one reader, driven by a tree of nodes. The tree is compiled from a JSON
// Schema or from the schema in a Kafka Connect envelope, or is inferred from the
// records (see [InferSchema]).
//
// The reader does not validate a record against its schema. It writes each value that
// matches its column's type to that column. All other values (mismatches) go to the
// extra column, as one object that mirrors the record's nesting:
//
//	schema   id: long, user: struct<name: string>, tags: list<string>
//	record   {"id":"x", "user":{"name":"a","age":3}, "tags":["b",4]}
//	row      id NULL, user {name: a}, tags [b, NULL]
//	extra    {"id":"x","tags":["b",4],"user":{"age":3}}
//
// From [format.Version2] on, a mismatch is converted where that is exact, and otherwise also flagged.
//
// An array or a map that contains a mismatch is copied in full, because a fragment
// would not identify its position. JSON text, in the extra column or any other, has no
// whitespace, minimal escapes, and each key once, in byte order. Numbers retain their
// literal text.
//
// A record must be RFC 8259 JSON whose strings are all valid Unicode. An unpaired
// surrogate is an error, since engines fail on it even as an escape in JSON text.
package json

import (
	"fmt"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// Parse parses a schema in the language JSONSchema, Connect or Inferred.
//
// The document has one type, unless it is a JSON Schema whose top level is a union of
// objects. Then it has one type per branch, and a last type, of JSON text, for the
// records that do not match exactly one branch.
func Parse(src schema.Source, version format.Version) (format.Document, error) {
	doc, err := parseSource(src, version)
	if err != nil {
		return nil, err
	}
	types := doc.(*document).types
	for i := range types {
		types[i].version = version
	}
	return doc, nil
}

func parseSource(src schema.Source, version format.Version) (format.Document, error) {
	switch src.Language {
	case schema.JSONSchema:
		return parseJSONSchema(src, version)
	case schema.Connect:
		return parseConnect(src.Text)
	case schema.Inferred:
		root, err := parseInferred(src.Text)
		if err != nil {
			return nil, err
		}
		isVersion2 := version >= format.Version2
		return &document{types: []recordType{{
			root: root, isExtensible: isVersion2 || root.countLeaves() < ExpansionColumnLimit, needsEveryKey: isVersion2, acceptsBareValues: isVersion2,
		}}}, nil
	default:
		return nil, fmt.Errorf("%q is not a schema language for JSON", src.Language)
	}
}

type document struct {
	types    []recordType
	selector *branchSelector // nil if there is one type
}

// A recordType is one of a document's types.
type recordType struct {
	name              string
	isTitled          bool
	isNullable        bool // the record null decodes to a row of nulls, although the type is an object
	isExtensible      bool // InferSchema may add fields to it
	needsEveryKey     bool // a key without a column is flagged
	acceptsBareValues bool // see [reader.readBareValue]
	version           format.Version
	root              *node
	err               error // why the type cannot be used
}

func (d *document) Len() int { return len(d.types) }

func (d *document) ListDefaultTypes() []int {
	indexes := make([]int, max(1, len(d.types)-1))
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

func (d *document) SelectType(f format.Frame) (int, []byte, error) {
	if d.selector == nil {
		return 0, f.Payload, nil
	}
	return d.selector.selectBranch(f.Payload), f.Payload, nil
}

func (d *document) BuildType(index int) (*format.Type, error) {
	if index < 0 || index >= len(d.types) {
		return nil, fmt.Errorf("the schema has no type %d", index)
	}
	t := &d.types[index]
	switch {
	case t.err != nil:
		return nil, t.err
	case t.root.countLeaves() > schema.MaxColumns:
		return nil, format.ErrSchemaTooWide
	}
	definition := schema.RecordType{Name: t.name, NameIsTitle: t.isTitled, IsOpen: true, Fields: t.root.Children}
	if t.root.encoding != asStruct {
		definition.IsSingleValue, definition.Fields = true, []*schema.Field{&t.root.Field}
	}
	return &format.Type{RecordType: definition, Compile: func(c format.Columns) format.Reader { return newReader(t, c).readRecord }}, nil
}
