package protobuf

import (
	"slices"
	"time"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A structMember describes the column that [format.Version1] gives a field of a message.
type structMember struct {
	name string
	kind schema.Kind
}

// The members of confluent.type.Decimal, google.type.Date and google.type.TimeOfDay, by field number minus 1.
var (
	decimalMembers   = []structMember{{"value", schema.Binary}, {"precision", schema.Long}, {"scale", schema.Int}}
	dateMembers      = []structMember{{"year", schema.Int}, {"month", schema.Int}, {"day", schema.Int}}
	timeOfDayMembers = []structMember{{"hours", schema.Int}, {"minutes", schema.Int}, {"seconds", schema.Int}, {"nanos", schema.Int}}
)

// AppendStructText appends the JSON text of a value that [format.Version1] stored in the struct column source, if
// its children are the fields of a confluent.type.Decimal, google.type.Date or google.type.TimeOfDay. The text is
// a plain number, "2026-03-14", or "09:30:00.5" truncated to microseconds. getMember returns a child's value, or
// false for a null. For any other column, or an invalid value, AppendStructText returns b and false.
func AppendStructText(b []byte, source *schema.Column, getMember func(*schema.Column) (segment.Value, bool)) ([]byte, bool) {
	isDecimal, isDate := hasMembers(source, decimalMembers), hasMembers(source, dateMembers)
	if !isDecimal && !isDate && !hasMembers(source, timeOfDayMembers) {
		return b, false
	}
	var numbers [4]int64
	var unscaled []byte
	for _, child := range source.Children {
		switch v, isSet := getMember(child); {
		case !isSet: // the fields of these messages have no presence, so they are never null
			return b, false
		case child.Kind == schema.Binary:
			unscaled = v.GetBytes()
		default:
			numbers[child.Number-1] = v.GetInt()
		}
	}
	switch {
	case isDecimal:
		text, err := format.AppendDecimalText(b, normalizeUnscaled(unscaled), numbers[2])
		return text, err == nil
	case isDate:
		days, ok := convertDate(numbers[0], numbers[1], numbers[2])
		if !ok {
			return b, false
		}
		return time.Unix(days*86400, 0).UTC().AppendFormat(b, `"2006-01-02"`), true
	}
	switch micros, ok := convertTimeOfDay(numbers[0], numbers[1], numbers[2], numbers[3]); {
	case !ok:
		return b, false
	case micros == format.MicrosPerDay:
		return append(b, `"24:00:00"`...), true
	default:
		return time.UnixMicro(micros).UTC().AppendFormat(b, `"15:04:05.999999"`), true
	}
}

// hasMembers reports whether the children of source are exactly members, in any order.
func hasMembers(source *schema.Column, members []structMember) bool {
	if source.Kind != schema.Struct || len(source.Children) != len(members) {
		return false
	}
	for i, member := range members {
		if !slices.ContainsFunc(source.Children, func(c *schema.Column) bool {
			return c.Number == i+1 && c.Source == member.name && c.Type == schema.Type{Kind: member.kind}
		}) {
			return false
		}
	}
	return true
}
