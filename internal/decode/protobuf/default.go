package protobuf

import (
	"errors"
	"math"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A defaultValue is the value of an unset scalar field that has the option default.
type defaultValue struct {
	bits     uint64 // of a number, as on the wire
	data     []byte // of a string or bytes
	jsonText string
}

// applyDefault gives f the default whose literal is text. It does nothing if the literal is invalid for the
// field's type, or if the field's absence has another meaning: it is repeated, in a oneof, or in a proto3 file.
func (f *field) applyDefault(fd protoreflect.FieldDescriptor, text string) {
	if f.zeroIfAbsent || f.oneof != 0 || f.message != nil || fd.Syntax() == protoreflect.Proto3 {
		return
	}
	value := new(defaultValue)
	var isValid bool
	if f.wireType == protowire.BytesType {
		value.data, isValid = []byte(text), f.kind == protoreflect.BytesKind || utf8.ValidString(text)
	} else {
		value.bits, isValid = parseNumericDefault(fd, text)
	}
	if isValid {
		value.jsonText = formatScalarJSON(f, value.bits, value.data)
		f.explicitDefault, f.zeroIfAbsent = value, true
	}
}

// parseNumericDefault returns the bits that encode the literal text in the field fd.
func parseNumericDefault(fd protoreflect.FieldDescriptor, text string) (bits uint64, ok bool) {
	bitSize := 64
	switch fd.Kind() {
	case protoreflect.BoolKind:
		return protowire.EncodeBool(text == "true"), text == "true" || text == "false"
	case protoreflect.EnumKind:
		value := fd.Enum().Values().ByName(protoreflect.Name(text))
		if value == nil {
			return 0, false
		}
		return uint64(value.Number()), true
	case protoreflect.FloatKind:
		return parseFloatDefault(text, 32)
	case protoreflect.DoubleKind:
		return parseFloatDefault(text, 64)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		bitSize = 32
		fallthrough
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		v, err := strconv.ParseUint(text, 10, bitSize)
		return v, err == nil
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		bitSize = 32
	}
	v, err := strconv.ParseInt(text, 10, bitSize)
	if fd.Kind() == protoreflect.Sint32Kind || fd.Kind() == protoreflect.Sint64Kind {
		return protowire.EncodeZigZag(v), err == nil
	}
	return uint64(v), err == nil
}

// parseFloatDefault returns an infinity for a literal that is out of range, as protoc does.
func parseFloatDefault(text string, bitSize int) (bits uint64, ok bool) {
	v, err := strconv.ParseFloat(text, bitSize)
	switch {
	case err != nil && !errors.Is(err, strconv.ErrRange):
		return 0, false
	case math.IsNaN(v) && bitSize == 32: // CPUs differ in how they narrow a NaN's payload
		return 0x7fc << 20, true
	case math.IsNaN(v):
		return 0x7ff8 << 48, true
	case bitSize == 32:
		return uint64(math.Float32bits(float32(v))), true
	default:
		return math.Float64bits(v), true
	}
}

// formatAbsentValue returns the JSON text of the value that f has in a message that omits it, or "" for a null.
func (f *field) formatAbsentValue() string {
	switch {
	case f.explicitDefault != nil:
		return f.explicitDefault.jsonText
	case f.isMap:
		return "{}"
	case f.isRepeated:
		return "[]"
	case f.zeroIfAbsent && f.message == nil:
		return formatScalarJSON(f, 0, nil)
	default:
		return ""
	}
}

// formatScalarJSON returns the JSON text of a value of f: data if it is a string or bytes, else bits.
func formatScalarJSON(f *field, bits uint64, data []byte) string {
	w := jsonWriter{record: data}
	if f.wireType == protowire.BytesType {
		bits = uint64(len(data))
	}
	w.writeScalar(f, bits)
	return string(w.text)
}

// writeDefault writes the explicit default of an absent field.
func (r *reader) writeDefault(t *fieldTarget) error {
	value := t.field.explicitDefault
	if t.wireType != protowire.BytesType {
		return r.writeScalar(t, value.bits)
	}
	t.value.AppendBytes(value.data)
	return t.value.ReserveCells(len(value.data) / 32) // the value occupies no bytes in the record
}
