package format

import (
	"errors"
	"math"
	"time"

	"github.com/frazil-io/frazil/internal/schema"
)

// Errors in dates and times.
var (
	ErrTimeRange  = errors.New("a timestamp is too far from 1970 for its column")
	ErrTimeSyntax = errors.New("a timestamp is not in RFC 3339 form")
)

// A TimeUnit is the unit of an integer date or time, with the column type that stores it.
type TimeUnit struct {
	schema.Type
	// Factor is the multiplier to the column's unit. It is 1 or 1000.
	Factor int64
}

// Convert returns v in the column's unit, or [ErrTimeRange] on overflow.
func (u *TimeUnit) Convert(v int64) (int64, error) {
	if u.Factor != 1 && (v > math.MaxInt64/1000 || v < math.MinInt64/1000) {
		return 0, ErrTimeRange
	}
	return v * u.Factor, nil
}

func newTimeUnit(kind schema.Kind, semanticType schema.SemanticType, factor int64) TimeUnit {
	return TimeUnit{schema.Type{Kind: kind, SemanticType: semanticType}, factor}
}

// TimeUnits are the integer time types, by their names in Avro, Kafka Connect and Debezium.
var TimeUnits = map[string]TimeUnit{
	"date":                   newTimeUnit(schema.Date, "", 1),
	"time-millis":            newTimeUnit(schema.Long, schema.TimeOfDay, 1000),
	"time-micros":            newTimeUnit(schema.Long, schema.TimeOfDay, 1),
	"timestamp-millis":       newTimeUnit(schema.TimestampTZ, "", 1000),
	"timestamp-micros":       newTimeUnit(schema.TimestampTZ, "", 1),
	"timestamp-nanos":        newTimeUnit(schema.Long, schema.EpochNanos, 1),
	"local-timestamp-millis": newTimeUnit(schema.Timestamp, "", 1000),
	"local-timestamp-micros": newTimeUnit(schema.Timestamp, "", 1),
	"local-timestamp-nanos":  newTimeUnit(schema.Long, schema.LocalEpochNanos, 1),

	"org.apache.kafka.connect.data.Date":      newTimeUnit(schema.Date, "", 1),
	"org.apache.kafka.connect.data.Time":      newTimeUnit(schema.Long, schema.TimeOfDay, 1000),
	"org.apache.kafka.connect.data.Timestamp": newTimeUnit(schema.TimestampTZ, "", 1000),

	"io.debezium.time.Date":           newTimeUnit(schema.Date, "", 1),
	"io.debezium.time.Time":           newTimeUnit(schema.Long, schema.TimeOfDay, 1000),
	"io.debezium.time.MicroTime":      newTimeUnit(schema.Long, schema.TimeOfDay, 1),
	"io.debezium.time.NanoTime":       newTimeUnit(schema.Long, schema.TimeOfDayNanos, 1),
	"io.debezium.time.Timestamp":      newTimeUnit(schema.Timestamp, "", 1000),
	"io.debezium.time.MicroTimestamp": newTimeUnit(schema.Timestamp, "", 1),
	"io.debezium.time.NanoTimestamp":  newTimeUnit(schema.Long, schema.LocalEpochNanos, 1),
}

// Debezium's names for the types that are not integers.
const (
	ZonedTimestamp       = "io.debezium.time.ZonedTimestamp"
	VariableScaleDecimal = "io.debezium.data.VariableScaleDecimal"
)

// ParseDate reads an RFC 3339 full-date as days since 1970.
func ParseDate(s []byte) (days int64, ok bool) {
	if len(s) != 10 || s[4] != '-' || s[7] != '-' {
		return 0, false
	}
	century, year, month, day := parseTwoDigits(s), parseTwoDigits(s[2:]), parseTwoDigits(s[5:]), parseTwoDigits(s[8:])
	if century > 99 || year > 99 || month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	t := time.Date(century*100+year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return t.Unix() / 86400, day <= 28 || t.Day() == day
}

// ParseTimestamp reads an RFC 3339 date-time as microseconds since 1970. It accepts
// the variants that the time package rejects: a lower-case t or z, a space instead
// of the T, and a leap second, which maps to the following second.
// Digits past the microsecond are truncated, and exact reports whether all were 0.
func ParseTimestamp(s []byte) (micros int64, exact, ok bool) {
	micros, exact, zone, ok := parseDateTime(s)
	secondsEast, hasZone := parseZone(zone)
	return micros - int64(secondsEast)*1e6, exact, ok && hasZone
}

// ParseLocalTimestamp is [ParseTimestamp] for a date-time that has no offset.
func ParseLocalTimestamp(s []byte) (micros int64, exact, ok bool) {
	micros, exact, rest, ok := parseDateTime(s)
	return micros, exact, ok && len(rest) == 0
}

// ParseTime reads an RFC 3339 partial-time, or ISO 8601's 24:00:00 for the end of a day, as microseconds since midnight.
func ParseTime(s []byte) (micros int64, exact, ok bool) {
	if string(s) == "24:00:00" {
		return MicrosPerDay, true, true
	}
	micros, exact, rest, ok := parseTimePrefix(s)
	return micros, exact, ok && len(rest) == 0
}

func parseDateTime(s []byte) (micros int64, exact bool, rest []byte, ok bool) {
	if len(s) < 11 || (s[10] != 'T' && s[10] != 't' && s[10] != ' ') {
		return 0, false, nil, false
	}
	days, isDate := ParseDate(s[:10])
	micros, exact, rest, ok = parseTimePrefix(s[11:])
	return days*MicrosPerDay + micros, exact, rest, ok && isDate
}

func parseTimePrefix(s []byte) (micros int64, exact bool, rest []byte, ok bool) {
	if len(s) < 8 || s[2] != ':' || s[5] != ':' {
		return 0, false, nil, false
	}
	hour, minute, second := parseTwoDigits(s), parseTwoDigits(s[3:]), parseTwoDigits(s[6:])
	micros, exact, ok = int64(hour*3600+minute*60+second)*1e6, true, hour <= 23 && minute <= 59 && second <= 60
	s = s[8:]
	if len(s) == 0 || s[0] != '.' {
		return micros, exact, s, ok
	}
	i := 1
	for digitWeight := int64(100_000); i < len(s) && s[i]-'0' <= 9; i, digitWeight = i+1, digitWeight/10 {
		micros += int64(s[i]-'0') * digitWeight
		exact = exact && (digitWeight > 0 || s[i] == '0')
	}
	return micros, exact, s[i:], ok && i > 1
}

func parseZone(s []byte) (secondsEast int, ok bool) {
	if len(s) == 1 {
		return 0, s[0] == 'Z' || s[0] == 'z'
	}
	if len(s) != 6 || (s[0] != '+' && s[0] != '-') || s[3] != ':' {
		return 0, false
	}
	hours, minutes := parseTwoDigits(s[1:]), parseTwoDigits(s[4:])
	secondsEast = hours*3600 + minutes*60
	if s[0] == '-' {
		secondsEast = -secondsEast
	}
	return secondsEast, hours <= 23 && minutes <= 59
}

// parseTwoDigits returns the value of the first two bytes of s, or 100 if they are not both digits.
func parseTwoDigits(s []byte) int {
	a, b := s[0]-'0', s[1]-'0'
	if a > 9 || b > 9 {
		return 100
	}
	return int(a)*10 + int(b)
}
