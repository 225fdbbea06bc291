package json

import (
	"bytes"
	"math"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// This file has the rules that mapping version 2 adds to the reader. Each applies to a value that its
// column's own encoding has rejected. Like readValue, they report whether the column holds it without loss.

// convertString converts the content of a JSON string.
func (r *reader) convertString(t *boundNode, text []byte) bool {
	if !r.isVersion2 || r.cause != nil {
		return false
	}
	switch t.encoding {
	case asTimestamp, asLocalTimestamp, asEpoch:
		if _, _, ok := t.parseTimestamp(text); ok {
			return false // the column has it to the microsecond
		}
		if sign := format.GetTextInfinitySign(text); sign != 0 && t.allowsInfinity {
			format.AppendInfinity(t.column, t.Kind, sign)
		}
	case asDecimal:
		if r.decodeBase64(text) { // it is an unscaled value that does not fit, even if it has only digits
			return r.flagValue(t)
		}
	case asBoolean:
		if string(text) == "true" || string(text) == "false" {
			t.column.AppendBool(text[0] == 't')
			return true
		}
	}
	if n, ok := parseQuotedNumber(text); ok {
		return t.writeNumber(n, text) || r.convertNumber(t, n, text)
	}
	return r.flagValue(t)
}

// parseQuotedNumber reports whether text is exactly one JSON number, or the name of a non-finite one.
func parseQuotedNumber(text []byte) (number, bool) {
	s := scanner{input: text, allowsNonFinite: true}
	n, next := s.scanNumber(0)
	return n, s.cause == nil && next == len(text)
}

func (r *reader) convertNumber(t *boundNode, n number, literal []byte) bool {
	switch {
	case !r.isVersion2:
		return false
	case t.encoding == asString:
		t.column.AppendBytes(literal)
		return true
	case t.encoding == asEpoch && !n.isNonFinite:
		point := bytes.IndexByte(literal, '.')
		if end := point + 1 + t.unit.GetScale(); point >= 0 && end < len(literal) && !bytes.ContainsAny(literal, "eE") && t.writeEpoch(literal[:end]) {
			return false // as for text, digits past the microsecond are only in the extra column
		}
	case t.allowsInfinity && t.encoding == asInteger:
		if v, ok := n.toInt64(literal); ok && format.GetInfinitySign(t.Kind, v) != 0 {
			format.AppendInfinity(t.column, t.Kind, format.GetInfinitySign(t.Kind, v))
		}
	case t.isExtensible && t.encoding == asInteger:
		class := classifyNumber(n, literal)
		r.needsInference = r.needsInference || class == fractionNumber || class == bigNumber
	}
	return r.flagValue(t)
}

// convertOther converts the boolean, object or array at i.
func (r *reader) convertOther(t *boundNode, i, depth int) (next int, isLossless bool) {
	if r.isVersion2 && t.encoding == asString {
		return r.readText(t, i, depth), true
	}
	return r.skipValue(i, depth), r.flagValue(t)
}

// flagValue records that the column of t does not hold the current value, and returns false.
func (r *reader) flagValue(t *boundNode) bool {
	if r.isVersion2 {
		r.flags.List = append(r.flags.List, format.Flag{ColumnID: t.column.GetID()})
	}
	return false
}

// discardFlags cancels the flags of the value that the member m has in the object objectID, when its key repeats.
func (r *reader) discardFlags(m *boundNode, objectID uint64) {
	if m.flaggedObjectID == objectID {
		r.flags.CancelRange(m.firstFlag, m.endFlag)
		m.flaggedObjectID, r.hasDiscardedFlags = 0, true
	}
}

func (r *reader) removeDiscardedFlags() {
	if r.hasDiscardedFlags {
		r.flags.RemoveCancelled()
		r.hasDiscardedFlags = false
	}
}

// readUnknownMember reads a member of a struct that must have a column for every key.
func (r *reader) readUnknownMember(t *boundNode, key []byte, i, depth int) (next int, isLossless bool) {
	scalarCountBefore := r.scalarCount
	next = r.skipValue(i, depth)
	if r.scalarCount == scalarCountBefore {
		return next, true // it has no type yet
	}
	r.needsInference = r.needsInference || (t.isExtensible && (t != r.root || t.canAddRootKey(key, t.dynamicMemberCount)))
	r.flags.List = append(r.flags.List, format.Flag{Name: t.pathPrefix + string(key)})
	if t.copiesMismatches {
		r.copyMember(key, i, depth)
	}
	return next, false
}

// readBareValue reads a record that is not an object as the member bareFieldName of one.
func (r *reader) readBareValue(i int) (next int) {
	m := r.root.members[bareFieldName]
	if m == nil {
		next, _ = r.readUnknownMember(r.root, []byte(bareFieldName), i, 0)
		return next
	}
	next, isLossless := r.readValue(m, i, 0)
	if !isLossless && r.root.copiesMismatches {
		r.copyMismatch(m, i, 0, 0)
	}
	return next
}

// UnwrapBareValue returns the record that is not an object and is read as object, whose text has no whitespace.
func UnwrapBareValue(object []byte) []byte {
	if value, hasValue := bytes.CutPrefix(object, []byte(`{"`+bareFieldName+`":`)); hasValue {
		return value[:len(value)-1]
	}
	return []byte("null")
}

// writeNonFinite writes NaN or an infinity. A NaN has fixed bits, because CPUs differ in those that they produce.
func (t *boundNode) writeNonFinite(literal []byte) bool {
	bits32, bits64 := uint32(0x7fc<<20), uint64(0x7ff8<<48)
	if literal[0] != 'N' {
		infinity := math.Inf(int(literal[0]) - '0') // only the minus sign is below the digits
		bits32, bits64 = math.Float32bits(float32(infinity)), math.Float64bits(infinity)
	}
	switch t.encoding {
	case asFloat:
		t.column.AppendFloat(bits32)
	case asDouble:
		t.column.AppendDouble(bits64)
	default:
		return false
	}
	return true
}

// writeEpoch writes a number of t.unit since 1970, if it is a whole number of microseconds in the years 1 to 9999.
func (t *boundNode) writeEpoch(literal []byte) bool {
	_, magnitude, ok := parseUnscaled(literal, t.unit.GetScale(), 18)
	micros := int64(magnitude)
	if literal[0] == '-' {
		micros = -micros
	}
	ok = ok && micros >= format.MinDays*format.MicrosPerDay && micros < (format.MaxDays+1)*format.MicrosPerDay
	if ok {
		t.column.AppendInt(micros)
	}
	return ok
}

func (t *boundNode) parseTimestamp(text []byte) (micros int64, exact, ok bool) {
	if t.Kind == schema.Timestamp {
		return format.ParseLocalTimestamp(text)
	}
	return format.ParseTimestamp(text)
}
