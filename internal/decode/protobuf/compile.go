package protobuf

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A messageNode reads a message at one position in the tree of columns. The tree has no
// cycles, so a node reads at most one value at a time and stores that value's state itself.
type messageNode struct {
	targetsByNumber []*fieldTarget // only for low field numbers, the common case
	bitmaps         []fieldBitmaps
	targets         []fieldTarget // in the order of message.fields
	message         *message
}

// A fieldBitmaps has one bit per target in each bitmap, for up to 64 targets.
type fieldBitmaps struct {
	seen         uint64 // the field has occurred in the current message
	zeroIfAbsent uint64 // if not seen, the field is written as zero or empty
	deferred     uint64 // if seen, the field must be finalized
}

// A fieldTarget has the output columns and the decoding state of one field of a messageNode.
type fieldTarget struct {
	op       op
	wireType protowire.Type
	// isSimple means that the field is neither repeated nor in a oneof.
	isSimple  bool
	kind      protoreflect.Kind
	bitmaps   *fieldBitmaps
	bit       uint64
	value     *segment.Column // of one value; nil for a map
	list      *segment.Column // of the list or map, if the field repeats
	node      *messageNode    // for a struct, wrapper or map entry
	field     *field
	oneofCase **fieldTarget // the field of its oneof that was set last, possibly in an earlier record
	cellCount int           // the number of targets in its subtree, including itself

	seconds, nanos int64    // of the current Timestamp
	occurrences    []uint32 // the token indexes of the occurrences of the current JSON text value
	logical        *logicalValue
	flagScope      *flagScope // nil unless values inside this struct or map can be flagged
}

// A flagScope locates the flags of a target's current struct or map. They are
// cancelled when another field of its oneof, or a duplicate map key, replaces their values.
type flagScope struct {
	flags     *format.Flags
	firstFlag int         // the length of flags.List when the struct or map was begun
	keyKind   schema.Kind // of a map
}

// An op selects how a value is decoded.
type op uint8

const (
	opInteger op = iota
	opUint64
	opBool
	opFloat
	opDouble
	opEnum
	opString
	opBytes

	// The remaining ops read messages.
	opStruct
	opInline // a wrapper or map entry, which has no column of its own
	opTimestamp
	opJSON
	opLogical // one of logicalMessages
)

func compileReader(m *message, schemaFields []*schema.Field, columns format.Columns, anyTypes anyTypes) format.Reader {
	r := &reader{root: newMessageNode(m, m.declaredFields, schemaFields, columns), json: jsonWriter{anyTypes: anyTypes}, flags: columns.Flags}
	if !r.root.canFlag() {
		return r.readRecord
	}
	return func(payload []byte) error {
		err := r.readRecord(payload)
		r.flags.RemoveCancelled()
		return err
	}
}

// canFlag reports whether a value of n, at any depth, can be flagged.
func (n *messageNode) canFlag() bool {
	return slices.ContainsFunc(n.targets, func(t fieldTarget) bool { return t.op == opLogical || t.flagScope != nil })
}

// newMessageNode returns a node that writes fields[i] to the column of schemaFields[i].
func newMessageNode(m *message, fields []*field, schemaFields []*schema.Field, columns format.Columns) *messageNode {
	n := &messageNode{message: m, targets: make([]fieldTarget, len(fields)), bitmaps: make([]fieldBitmaps, (len(fields)+63)/64)}
	if len(fields) > 0 {
		// Numbers may be as high as 2^29, so the table is sized by their count too.
		n.targetsByNumber = make([]*fieldTarget, min(m.fields[len(fields)-1].number+1, uint64(128+8*len(fields))))
	}
	oneofCases := make([]*fieldTarget, m.oneofCount)
	for i, f := range fields {
		t := &n.targets[f.index]
		*t = fieldTarget{
			wireType: f.wireType, isSimple: !f.isRepeated && f.oneof == 0, kind: f.kind, field: f,
			bitmaps: &n.bitmaps[f.index/64], bit: 1 << (f.index % 64),
		}
		t.bindColumns(schemaFields[i], columns)
		if f.number < uint64(len(n.targetsByNumber)) {
			n.targetsByNumber[f.number] = t
		}
		if f.oneof != 0 {
			t.oneofCase = &oneofCases[f.oneof-1]
		}
		if f.zeroIfAbsent {
			t.bitmaps.zeroIfAbsent |= t.bit
		}
		if f.isMap || (f.message != nil && !f.isRepeated) {
			t.bitmaps.deferred |= t.bit
		}
	}
	return n
}

func (t *fieldTarget) bindColumns(schemaField *schema.Field, columns format.Columns) {
	m := t.field.message
	if t.field.isRepeated {
		t.list = columns.GetColumn(schemaField)
	}
	if t.field.isMap {
		t.op, t.node = opInline, newMessageNode(m, m.fields, schemaField.Children, columns)
	} else {
		if t.field.isRepeated {
			schemaField = schemaField.Children[0]
		}
		t.value = columns.GetColumn(schemaField)
		switch {
		case m == nil:
			t.op = getScalarOp(t.kind)
		case schemaField.SemanticType == schema.JSONText:
			t.op = opJSON
		case m.role == timestampRole:
			t.op = opTimestamp
		case m.role.isLogical():
			t.op, t.logical = opLogical, &logicalValue{typ: schemaField.Type}
		case m.role == wrapperRole:
			t.op, t.node = opInline, newMessageNode(m, m.fields, []*schema.Field{schemaField}, columns)
		default:
			t.op, t.node = opStruct, newMessageNode(m, m.declaredFields, schemaField.Children, columns)
		}
	}
	if t.node != nil && t.node.canFlag() {
		t.flagScope = &flagScope{flags: columns.Flags}
		if t.field.isMap {
			t.flagScope.keyKind = schemaField.Children[0].Kind
		}
	}
	t.cellCount = 1
	if t.node != nil {
		for i := range t.node.targets {
			t.cellCount += t.node.targets[i].cellCount
		}
	}
}

func getScalarOp(kind protoreflect.Kind) op {
	switch kind {
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return opUint64
	case protoreflect.BoolKind:
		return opBool
	case protoreflect.FloatKind:
		return opFloat
	case protoreflect.DoubleKind:
		return opDouble
	case protoreflect.EnumKind:
		return opEnum
	case protoreflect.StringKind:
		return opString
	case protoreflect.BytesKind:
		return opBytes
	default:
		return opInteger
	}
}
