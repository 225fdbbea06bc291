// Package protobuf reads Protobuf records into columns.
//
// [Parse] links a schema and reduces it to a graph of messages. A record type is
// that graph expanded into a tree of fields, and its reader is the same tree with
// a column for each field. Where the graph has a cycle, or a message has no fixed
// structure, the tree ends in a column of JSON text.
//
// The wire format allows any field to occur repeatedly, to replace a scalar, extend a
// list or merge into a message. A message is therefore read in two steps. First, values
// are written to their columns as they occur. After its last occurrence the message is
// finalized, which writes the zero values of absent fields, and the values that depend
// on every occurrence: maps, timestamps, decimals, dates, times and JSON text.
package protobuf

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

var (
	errMalformedIndexes = errors.New("its Protobuf message indexes are cut short or malformed")
	errNoSuchMessage    = errors.New("its Protobuf message indexes name a message that the schema lacks")
)

// Parse reads a schema that is .proto text or a FileDescriptorProto in base64.
// The document's types are the messages of that file, each before those nested in it.
func Parse(src schema.Source, version format.Version) (doc format.Document, err error) {
	// The linker can panic on a malformed descriptor, and src is untrusted input.
	defer func() {
		if cause := recover(); cause != nil {
			doc, err = nil, fmt.Errorf("it is not a well-formed Protobuf schema: %v", cause)
		}
	}()
	rules := getVersionRules(version)
	l := newLoader(src.References, rules)
	file, err := l.parseAndLink(mainFileName, src.Text)
	if err != nil {
		return nil, err
	}
	d, g := &document{rules: rules}, newMessageGraph(l, src.Encryption)
	d.topLevel, err = d.declareMessages(file.Messages(), g, l.implicitEntries)
	if err != nil {
		return nil, err
	}
	if len(d.types) == 0 {
		return nil, errors.New("it declares no message")
	}
	if rules.decodesAny {
		d.anyTypes = buildAnyTypes(file, src.References, l, g)
	}
	return d, nil
}

type document struct {
	rules    *versionRules
	anyTypes anyTypes
	types    []*message
	topLevel []declaration
}

// A declaration is a node in the tree that message indexes traverse.
type declaration struct {
	index  int // in document.types
	nested []declaration
}

// declareMessages numbers messages in declaration order. The entry type that a
// map<K, V> field implies is omitted, as in Confluent's Java deserializer. An explicitly
// declared entry type is counted, as are all those of a serialized descriptor, because
// the serializer counted them when it registered the schema. A group declares a
// message, so it is counted too.
func (d *document) declareMessages(list protoreflect.MessageDescriptors, g *messageGraph, implicitEntries map[protoreflect.FullName]bool) ([]declaration, error) {
	var declared []declaration
	for i := range list.Len() {
		md := list.Get(i)
		if implicitEntries[md.FullName()] {
			continue
		}
		m, err := g.buildMessage(md)
		if err != nil {
			return nil, err
		}
		next := declaration{index: len(d.types)}
		d.types = append(d.types, m)
		next.nested, err = d.declareMessages(md.Messages(), g, implicitEntries)
		if err != nil {
			return nil, err
		}
		declared = append(declared, next)
	}
	return declared, nil
}

func (d *document) Len() int { return len(d.types) }

func (d *document) ListDefaultTypes() []int { return []int{0} }

func (d *document) SelectType(f format.Frame) (int, []byte, error) {
	switch {
	case f.IndexLocation == format.InPayload:
		return d.resolveIndexes(f.Payload)
	case f.IndexLocation == format.InHeader && len(f.Header) > 0:
		index, _, err := d.resolveIndexes(f.Header)
		return index, f.Payload, err
	default:
		return 0, f.Payload, nil
	}
}

// resolveIndexes reads the message indexes at the start of b.
// It returns the index in d.types that they select, and the remaining bytes.
func (d *document) resolveIndexes(b []byte) (index int, rest []byte, err error) {
	if len(b) > 0 && b[0] == 0 {
		return 0, b[1:], nil
	}
	count, i, err := readVarint(b, 0)
	if err != nil || protowire.DecodeZigZag(count) < 0 {
		return 0, nil, errMalformedIndexes
	}
	siblings := d.topLevel
	for range protowire.DecodeZigZag(count) {
		var v uint64
		v, i, err = readVarint(b, i)
		if err != nil {
			return 0, nil, errMalformedIndexes
		}
		siblingIndex := protowire.DecodeZigZag(v)
		if siblingIndex < 0 || siblingIndex >= int64(len(siblings)) {
			return 0, nil, errNoSuchMessage
		}
		index, siblings = siblings[siblingIndex].index, siblings[siblingIndex].nested
	}
	return index, b[i:], nil
}

func (d *document) BuildType(index int) (*format.Type, error) {
	m := d.types[index]
	builder := schemaBuilder{ancestors: map[*message]bool{}, setsDefaults: d.rules.readsOptions}
	fields, err := builder.buildFields(m, 1)
	if err != nil {
		return nil, err
	}
	return &format.Type{
		RecordType:          schema.RecordType{Name: m.name, Fields: fields},
		DiffersFromVersion1: builder.hasLogicalColumn || (d.rules != version1Rules && m.differsFromVersion1(map[*message]bool{})),
		Compile:             func(columns format.Columns) format.Reader { return compileReader(m, fields, columns, d.anyTypes) },
	}, nil
}
