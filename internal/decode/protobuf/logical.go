package protobuf

import (
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// logicalMessages map to one primitive column, which cannot represent all of their values.
// The fields of each are numbered from 1. Inside JSON text they are plain messages.
var logicalMessages = map[protoreflect.FullName]knownMessage{
	"confluent.type.Decimal": {decimalRole, "1 bytes;2 uint32;3 int32;"},
	"google.type.Date":       {dateRole, "1 int32;2 int32;3 int32;"},
	"google.type.TimeOfDay":  {timeOfDayRole, "1 int32;2 int32;3 int32;4 int32;"},
}

// cellsPerFlag is the number of cells reserved for a flag, which takes far more memory than a value.
const cellsPerFlag = 4

// A logicalValue is the state of a target whose message is one of logicalMessages.
type logicalValue struct {
	typ schema.Type // of the column
	// fields has the last occurrence of each field of the current message, as token.value.
	fields [4]uint64
}

func (r messageRole) isLogical() bool { return r >= decimalRole }

// getLogicalType returns the column type of a message of logicalMessages, in a field whose confluent.field_meta has params.
func getLogicalType(role messageRole, params map[string]string) schema.Type {
	switch role {
	case decimalRole:
		return getDecimalType(params)
	case dateRole:
		return schema.Type{Kind: schema.Date}
	default:
		return schema.Type{Kind: schema.Long, SemanticType: schema.TimeOfDay}
	}
}

// readOccurrence reads an occurrence of m, delimited as in [reader.readFields].
func (l *logicalValue) readOccurrence(m *message, b []byte, i int, groupNumber uint64) (_ int, err error) {
	for i < len(b) || groupNumber != 0 {
		var tag, v uint64
		tag, i, err = readVarint(b, i)
		if err != nil {
			return 0, err
		}
		switch f := m.findField(tag >> 3); {
		case f != nil && protowire.Type(tag&7) == f.wireType:
			v, i, err = readValueHeader(b, i, f.wireType)
			if f.wireType == protowire.BytesType {
				v, i = uint64(i)<<32|(uint64(i)+v), i+int(v)
			}
			l.fields[f.index] = v
		case isEndGroupTag(tag, groupNumber):
			return i, nil
		default:
			i, err = skipField(b, i, tag, 0)
		}
		if err != nil {
			return 0, err
		}
	}
	return i, nil
}

func (l *logicalValue) getInt32(index int) int64 { return int64(int32(l.fields[index])) }

// writeLogicalValue writes or flags the current message of t. b contains all its occurrences.
func (r *reader) writeLogicalValue(t *fieldTarget, b []byte) error {
	var v int64
	var isValid bool
	switch l := t.logical; t.field.message.role {
	case decimalRole:
		return r.writeDecimal(t, normalizeUnscaled(token{value: l.fields[0]}.getBytes(b)), l.getInt32(2))
	case dateRole:
		v, isValid = convertDate(l.getInt32(0), l.getInt32(1), l.getInt32(2))
	default:
		v, isValid = convertTimeOfDay(l.getInt32(0), l.getInt32(1), l.getInt32(2), l.getInt32(3))
	}
	if !isValid {
		return r.flagFields(t, nil)
	}
	t.value.AppendInt(v)
	return nil
}

// flagFields flags the current message of t as a JSON object of its fields. data is the value of its bytes field.
func (r *reader) flagFields(t *fieldTarget, data []byte) error {
	text := []byte{'{'}
	for i, f := range t.field.message.fields {
		text = append(text, f.jsonKey...)
		if f.wireType == protowire.BytesType {
			text = format.AppendJSONBytes(text, data)
		} else {
			text = strconv.AppendInt(text, decodeInteger(f.kind, t.logical.fields[i]), 10)
		}
		text = append(text, ',')
	}
	text[len(text)-1] = '}'
	return r.flagValue(t, text)
}

// flagValue leaves the column of t null, and flags the value whose JSON text is text.
func (r *reader) flagValue(t *fieldTarget, text []byte) error {
	r.flags.FlagNull(t.value, string(text))
	return t.value.ReserveCells(cellsPerFlag + len(text)/32)
}
