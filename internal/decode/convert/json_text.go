package convert

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// AppendJSON appends v as JSON text, without null members. The values in extra, which may be nil, replace v or parts of it.
func (s *Source) AppendJSON(b []byte, v segment.Value, extra *Extra) []byte {
	switch {
	case extra != nil && !s.isExtendedBy(v, extra):
		return extra.AppendJSON(b)
	case s.SemanticType == schema.Union:
		return s.appendBranch(b, v, extra)
	case s.Kind == schema.Struct:
		return s.appendObject(b, v, extra)
	case s.GetElement() != nil:
		return s.appendEntries(b, v, extra)
	default:
		return s.appendPrimitive(b, v)
	}
}

// isExtendedBy reports whether extra has members or entries of v, and is not a whole value.
func (s *Source) isExtendedBy(v segment.Value, extra *Extra) bool {
	if s.GetElement() == nil {
		return s.Kind == schema.Struct && extra.isObject()
	}
	_, first, end := v.ListEntries()
	return extra.hasEntries() && extra.entryCount <= end-first
}

func (s *Source) appendBranch(b []byte, v segment.Value, extra *Extra) []byte {
	if branch, value, isSet := s.findBranch(v); isSet {
		return branch.AppendJSON(b, value, extra.getMember(branch.Source))
	}
	for _, branch := range s.children {
		if flagged := extra.getMember(branch.Source); flagged != nil {
			return flagged.AppendJSON(b)
		}
	}
	return append(b, "null"...)
}

func (s *Source) appendObject(b []byte, v segment.Value, extra *Extra) []byte {
	b = append(b, '{')
	var remaining map[string]*Extra
	if extra != nil {
		remaining = maps.Clone(extra.members)
	}
	for _, member := range s.children {
		if value, isSet := member.getWrittenValue(v); isSet {
			b = member.AppendJSON(appendKey(b, member.Source), value, remaining[member.Source])
			delete(remaining, member.Source)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(remaining)) {
		b = remaining[key].AppendJSON(appendKey(b, key))
	}
	return append(b, '}')
}

// appendEntries appends a list as an array, and a map as an object whose keys are its keys' text.
func (s *Source) appendEntries(b []byte, v segment.Value, extra *Extra) []byte {
	brackets, element := "[]", s.getElement()
	if s.Kind == schema.Map {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	entries, first, end := v.ListEntries()
	for i := first; i < end; i++ {
		entry := entries.GetValue(i)
		b = appendSeparator(b)
		if s.Kind == schema.Map {
			key, _ := entry.GetChild(s.children[0].values)
			start := len(b)
			b = s.children[0].appendPrimitive(b, key)
			if b[start] != '"' {
				b = format.AppendJSONString(b[:start], bytes.Clone(b[start:]))
			}
			b = append(b, ':')
		}
		flagged := extra.getEntry(i - first)
		switch value, isSet := entry.GetChild(element.values); {
		case isSet:
			b = element.AppendJSON(b, value, flagged)
		case flagged != nil:
			b = flagged.AppendJSON(b)
		default:
			b = append(b, "null"...)
		}
	}
	return append(b, brackets[1])
}

// isEpochNumber reports whether the writer of a timestamp has given it as a number.
func (s *Source) isEpochNumber() bool {
	return s.Unit != "" && (s.original == nil || timeScales[s.original.Type].origin == "")
}

// appendPrimitive appends v in the notation of the type that its writer has given it.
func (s *Source) appendPrimitive(b []byte, v segment.Value) []byte {
	const dateTimeLayout = "2006-01-02T15:04:05.999999"
	switch {
	case s.isEpochNumber():
		b = appendScaled(b, v.GetInt()>>63, uint64(v.GetInt()), s.Unit.GetScale())
		for trimmed := 0; trimmed < s.Unit.GetScale() && b[len(b)-1] == '0'; trimmed++ {
			b = b[:len(b)-1]
		}
		return bytes.TrimSuffix(b, []byte("."))
	case s.SemanticType == schema.JSONText || s.SemanticType == schema.DecimalText:
		return append(b, v.GetBytes()...)
	case s.original == nil:
	case isBinary(s.Type) && isPlainString(s.original.Type) && !s.language.IsJSON() && format.IsValidUTF8(v.GetBytes()):
		return format.AppendJSONString(b, v.GetBytes())
	case s.Kind == schema.String && isBinary(s.original.Type):
		return format.AppendJSONBytes(b, v.GetBytes())
	case s.Kind == schema.String && (len(s.original.Children) > 0 || s.original.SemanticType == schema.JSONText) && json.IsContainer(v.GetBytes()):
		return append(b, v.GetBytes()...)
	}
	switch s.Kind {
	case schema.Boolean:
		return strconv.AppendBool(b, v.GetBool())
	case schema.Float:
		return appendFloat(b, v.GetFloat(), 32, 1<<24)
	case schema.Double:
		return appendFloat(b, v.GetFloat(), 64, 1<<53)
	case schema.Decimal:
		hi, lo := v.GetDecimal()
		return appendScaled(b, hi, lo, s.Scale)
	case schema.Date:
		return time.Unix(v.GetInt()*86400, 0).UTC().AppendFormat(b, `"2006-01-02"`)
	case schema.Timestamp:
		return time.UnixMicro(v.GetInt()).UTC().AppendFormat(b, `"`+dateTimeLayout+`"`)
	case schema.TimestampTZ:
		return time.UnixMicro(v.GetInt()).UTC().AppendFormat(b, `"`+dateTimeLayout+`Z"`)
	case schema.String:
		return format.AppendJSONString(b, v.GetBytes())
	case schema.Binary:
		return format.AppendJSONBytes(b, v.GetBytes())
	default:
		return strconv.AppendInt(b, v.GetInt(), 10)
	}
}

// appendFloat appends a number that reads back as f at bitSize. A literal that is written as an integer must
// have its exact digits, which the shortest text may lack above maxExactInteger.
func appendFloat(b []byte, f float64, bitSize int, maxExactInteger float64) []byte {
	switch magnitude := math.Abs(f); {
	case magnitude > maxExactInteger && magnitude <= 1<<63:
		return strconv.AppendFloat(b, f, 'f', 0, 64)
	case magnitude > 1<<63 && !math.IsInf(f, 0):
		return strconv.AppendFloat(b, f, 'e', -1, bitSize)
	default:
		return format.AppendJSONFloat(b, f, bitSize)
	}
}

// appendScaled appends the unscaled value hi<<64 | lo in plain notation.
func appendScaled(b []byte, hi int64, lo uint64, scale int) []byte {
	var unscaled [16]byte
	binary.BigEndian.PutUint64(unscaled[:], uint64(hi))
	binary.BigEndian.PutUint64(unscaled[8:], lo)
	b, _ = format.AppendDecimalText(b, unscaled[:], int64(scale)) // 16 bytes and a column's scale are within its limits
	return b
}
