package avro

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// A defaultWriter converts a default from Avro's JSON encoding to the form of schema.Field's Default.
// Its methods append to text, and return false if the value is invalid for the step or exceeds the budget.
type defaultWriter struct {
	budget format.DefaultBudget
	text   []byte
}

// formatDefault returns the default of s, which is declared or else its type's connect.default.
// It returns "" if there is none, or it is null or invalid.
func (w *defaultWriter) formatDefault(s *step, declared any) string {
	if declared == nil {
		declared = s.def.connectDefault
	}
	w.text = w.text[:0]
	if declared == nil || !w.writeValue(s, declared) {
		return ""
	}
	return string(w.text)
}

func (w *defaultWriter) writeValue(s *step, v any) bool {
	if text, _ := v.(string); !w.budget.ReserveBytes(1 + len(text)) {
		return false
	}
	if v == nil {
		w.text = append(w.text, "null"...)
		return s.nullBranch >= 0 || s.op == opNull || (s.op == opUnion && slices.ContainsFunc(s.children, func(branch step) bool { return branch.op == opNull }))
	}
	switch s.op {
	case opRecord:
		return w.writeRecord(s, v)
	case opArray:
		return w.writeArray(s, v)
	case opMap:
		return w.writeMap(s, v)
	case opUnion:
		return w.writeUnion(s, v)
	}
	start := len(w.text)
	var ok bool
	w.text, ok = appendScalarDefault(w.text, s, v)
	return ok && w.budget.ReserveBytes(len(w.text)-start)
}

// writeMember writes a member of the object that is open at the end of w.text.
func (w *defaultWriter) writeMember(name string, s *step, v any) bool {
	if w.text[len(w.text)-1] != '{' {
		w.text = append(w.text, ',')
	}
	w.text = append(format.AppendJSONString(w.text, name), ':')
	return w.budget.ReserveBytes(len(name)) && w.writeValue(s, v)
}

// writeRecord gives a field that v omits its own default.
func (w *defaultWriter) writeRecord(s *step, v any) bool {
	members, ok := v.(map[string]any)
	w.text = append(w.text, '{')
	for i := 0; ok && i < len(s.children); i++ {
		field := &s.def.fields[i]
		member, isPresent := members[field.name]
		if !isPresent {
			member = field.defaultValue
		}
		ok = w.writeMember(field.name, &s.children[i], member)
	}
	w.text = append(w.text, '}')
	return ok
}

func (w *defaultWriter) writeArray(s *step, v any) bool {
	items, ok := v.([]any)
	w.text = append(w.text, '[')
	for i := 0; ok && i < len(items); i++ {
		if i > 0 {
			w.text = append(w.text, ',')
		}
		ok = w.writeValue(&s.children[0], items[i])
	}
	w.text = append(w.text, ']')
	return ok
}

func (w *defaultWriter) writeMap(s *step, v any) bool {
	entries, ok := v.(map[string]any)
	if !ok || !w.budget.ReserveBytes(len(entries)) {
		return false
	}
	w.text = append(w.text, '{')
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		ok = ok && w.writeMember(key, &s.children[0], entries[key])
	}
	w.text = append(w.text, '}')
	return ok
}

// writeUnion selects the first branch for which v is valid, as the specification does.
func (w *defaultWriter) writeUnion(s *step, v any) bool {
	start := len(w.text)
	for i := range s.children {
		w.text = append(w.text[:start], '{')
		if branch := &s.children[i]; branch.field != nil && w.writeMember(branch.field.Name, branch, v) {
			w.text = append(w.text, '}')
			return true
		}
	}
	return false
}

// appendScalarDefault appends the default v of a step that has no child steps to read. A recursive value has no default.
func appendScalarDefault(b []byte, s *step, v any) ([]byte, bool) {
	text, isString := v.(string)
	number, _ := v.(json.Number)
	switch s.op {
	case opNull, opJSON:
		return b, false
	case opBoolean:
		value, ok := v.(bool)
		return strconv.AppendBool(b, value), ok
	case opInt, opLong, opTime:
		n, err := number.Int64()
		switch {
		case err != nil || (s.def.kind == "int" && n != int64(int32(n))):
			return b, false
		case s.unit != nil:
			return format.AppendTimeDefault(b, *s.unit, n)
		}
		return strconv.AppendInt(b, n, 10), true
	case opFloat, opDouble:
		return appendFloatDefault(b, s.op, number, text)
	case opString:
		return format.AppendJSONString(b, text), isString
	case opEnum:
		return format.AppendJSONString(b, text), isString && slices.ContainsFunc(s.def.symbols, func(symbol []byte) bool { return string(symbol) == text })
	case opZonedTimestamp:
		return format.AppendZonedDefault(b, text)
	case opVariableDecimal:
		members, _ := v.(map[string]any)
		unscaled, _ := decodeBytesDefault(members[s.def.fields[1].name])
		b, err := format.AppendDecimalText(b, unscaled, int64(toInt(members[s.def.fields[0].name])))
		return b, err == nil
	}
	data, ok := decodeBytesDefault(v)
	if !ok || (s.def.kind == "fixed" && len(data) != s.def.size) {
		return b, false
	}
	return appendBytesDefault(b, s, data)
}

// appendFloatDefault appends number or, as Java's implementation writes them, the text of NaN or an infinity.
func appendFloatDefault(b []byte, op op, number json.Number, text string) ([]byte, bool) {
	if text == "NaN" || text == "Infinity" || text == "-Infinity" {
		return format.AppendJSONString(b, text), true
	}
	bitSize := 64
	if op == opFloat {
		bitSize = 32
	}
	f, err := strconv.ParseFloat(string(number), bitSize)
	return format.AppendJSONFloat(b, f, bitSize), err == nil || errors.Is(err, strconv.ErrRange)
}

func appendBytesDefault(b []byte, s *step, data []byte) (_ []byte, ok bool) {
	scale := int64(s.def.scale)
	switch s.op {
	case opBytes:
		return format.AppendJSONBytes(b, data), true
	case opUUID:
		return format.AppendJSONString(b, appendUUID(nil, data)), true
	case opDuration:
		separator := byte('{')
		for i, part := range s.field.Children {
			b = append(format.AppendJSONString(append(b, separator), part.Name), ':')
			b, separator = strconv.AppendUint(b, uint64(binary.LittleEndian.Uint32(data[4*i:])), 10), ','
		}
		return append(b, '}'), true
	case opBigDecimal:
		data, scale, ok = splitBigDecimal(data)
		if !ok {
			return b, false
		}
	}
	b, err := format.AppendDecimalText(b, data, scale)
	return b, err == nil
}

// decodeBytesDefault decodes a string in which each code point, from 0 to 255, is one byte.
func decodeBytesDefault(v any) (data []byte, ok bool) {
	text, ok := v.(string)
	for _, codePoint := range text {
		if codePoint > 0xff {
			return nil, false
		}
		data = append(data, byte(codePoint))
	}
	return data, ok
}
