package verify

import (
	"math/big"
	"strconv"
	"strings"
	"time"
)

// The decoders return a source value: nil, bool, int32, int64, float32, float64, json.Number,
// string, []byte, []any, map[string]any, or one of the types in this file.

// A logical is a value of a logical type. A column must have value. JSON text and _kafka_extra may have encoded instead.
type logical struct{ value, encoded any }

// A decimal is an exact number in JSON's notation. Unlike a json.Number, it does not convert to the nearest float.
type decimal string

// An undeclared is a property that the record's schema does not declare. It needs no column and no flag.
type undeclared struct{ value any }

// An opaque replaces a value whose type the schema does not determine.
type opaque struct{}

// A temporalKind is a class of dates and times. Only a date and a local timestamp convert to one another.
type temporalKind int

const (
	calendarDate temporalKind = iota + 1
	timeOfDay
	localTimestamp
	zonedTimestamp
)

// A temporal is a date or time. A kind without a zone is in UTC, and a timeOfDay counts from the Unix epoch.
type temporal struct {
	kind temporalKind
	time time.Time
	// isNanos means that the source counts nanoseconds, and so does its column.
	isNanos bool
}

// toLong returns the value of a temporal whose column is a long: a time of day, or one that counts nanoseconds.
func (t temporal) toLong() (count int64, isLong bool) {
	if t.isNanos {
		return t.time.UnixNano(), true
	}
	return t.time.UnixMicro(), t.kind == timeOfDay
}

// A timeUnit is the meaning of an integer that encodes a temporal.
type timeUnit struct {
	kind     temporalKind
	duration time.Duration
}

const day = 24 * time.Hour

// timeUnits are by logical type name, from the specifications of Avro, Kafka Connect and Debezium.
var timeUnits = map[string]timeUnit{
	"date":                   {calendarDate, day},
	"time-millis":            {timeOfDay, time.Millisecond},
	"time-micros":            {timeOfDay, time.Microsecond},
	"timestamp-millis":       {zonedTimestamp, time.Millisecond},
	"timestamp-micros":       {zonedTimestamp, time.Microsecond},
	"timestamp-nanos":        {zonedTimestamp, time.Nanosecond},
	"local-timestamp-millis": {localTimestamp, time.Millisecond},
	"local-timestamp-micros": {localTimestamp, time.Microsecond},
	"local-timestamp-nanos":  {localTimestamp, time.Nanosecond},

	"org.apache.kafka.connect.data.Date":      {calendarDate, day},
	"org.apache.kafka.connect.data.Time":      {timeOfDay, time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {zonedTimestamp, time.Millisecond},

	"io.debezium.time.Date":           {calendarDate, day},
	"io.debezium.time.Time":           {timeOfDay, time.Millisecond},
	"io.debezium.time.MicroTime":      {timeOfDay, time.Microsecond},
	"io.debezium.time.NanoTime":       {timeOfDay, time.Nanosecond},
	"io.debezium.time.Timestamp":      {localTimestamp, time.Millisecond},
	"io.debezium.time.MicroTimestamp": {localTimestamp, time.Microsecond},
	"io.debezium.time.NanoTimestamp":  {localTimestamp, time.Nanosecond},
}

// The logical type names of Kafka Connect and Debezium that are not in timeUnits.
const (
	decimalName         = "org.apache.kafka.connect.data.Decimal"
	variableDecimalName = "io.debezium.data.VariableScaleDecimal"
	zonedTimestampName  = "io.debezium.time.ZonedTimestamp"
)

// toTemporal returns the value that is count units after the Unix epoch.
func (u timeUnit) toTemporal(count int64) temporal {
	if u.duration >= time.Second {
		return temporal{kind: u.kind, time: time.Unix(count*int64(u.duration/time.Second), 0)}
	}
	perSecond := int64(time.Second / u.duration)
	return temporal{u.kind, time.Unix(count/perSecond, count%perSecond*int64(u.duration)), u.duration == time.Nanosecond}
}

// Postgres's infinite dates and timestamps, as text.
const positiveInfinity, negativeInfinity = "infinity", "-infinity"

// The integers with which Debezium encodes the infinities.
var (
	infiniteDates      = map[int64]string{2146033979: positiveInfinity, -2147472692: positiveInfinity, -2147472691: negativeInfinity}
	infiniteTimestamps = map[int64]string{
		1<<63 - 1: positiveInfinity, 9223372036825200000: positiveInfinity, -1 << 63: negativeInfinity, -9223372036832400000: negativeInfinity,
	}
)

// decodeCount is toTemporal, but returns an infinity as text.
func (u timeUnit) decodeCount(count int64) any {
	var infinity string
	switch {
	case u.kind == calendarDate:
		infinity = infiniteDates[count]
	case u.kind != timeOfDay && u.duration != time.Nanosecond:
		infinity = infiniteTimestamps[count]
	}
	if infinity != "" {
		return infinity
	}
	return u.toTemporal(count)
}

// parseTemporal parses an RFC 3339 date, time or date-time. The offset is optional, and a space may replace the T.
func parseTemporal(text string) (temporal, bool) {
	const dateLength, timeLength = len(time.DateOnly), len(time.TimeOnly)
	switch {
	case len(text) == dateLength && text[4] == '-':
		parsed, err := time.Parse(time.DateOnly, text)
		return temporal{kind: calendarDate, time: parsed}, err == nil
	case len(text) >= timeLength && text[2] == ':':
		parsed, ok := parseTemporal("1970-01-01T" + text)
		return temporal{kind: timeOfDay, time: parsed.time}, ok && parsed.kind == localTimestamp
	case len(text) < len(time.DateTime):
		return temporal{}, false
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	var leapSecond time.Duration
	if end := len(time.DateTime); len(text) >= end && text[end-2:end] == "60" { // time.Parse rejects it
		text, leapSecond = text[:end-2]+"59"+text[end:], time.Second
	}
	if parsed, err := time.Parse(time.RFC3339, text); err == nil {
		return temporal{kind: zonedTimestamp, time: parsed.Add(leapSecond)}, true
	}
	parsed, err := time.Parse("2006-01-02T15:04:05", text)
	return temporal{kind: localTimestamp, time: parsed.Add(leapSecond)}, err == nil
}

// decodeTemporalText returns text as a logical if it is a temporal of the given kind, and otherwise unchanged.
func decodeTemporalText(text string, kind temporalKind) any {
	if parsed, ok := parseTemporal(text); ok && parsed.kind == kind {
		return logical{parsed, text}
	}
	return text
}

// newDecimal returns unscaled, a big-endian two's complement integer, divided by 10 to the power of scale.
func newDecimal(unscaled []byte, scale int64) decimal {
	n := new(big.Int).SetBytes(unscaled)
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 8*uint(len(unscaled))))
	}
	return decimal(n.String() + "e" + strconv.FormatInt(-scale, 10))
}

// unwrapValue removes the logical and undeclared wrappers from a source value.
func unwrapValue(value any) any {
	switch v := value.(type) {
	case logical:
		return v.value
	case undeclared:
		return unwrapValue(v.value)
	}
	return value
}

// isEmpty reports whether value has only nulls, arrays and objects, from which no column type can be inferred.
func isEmpty(value any) bool {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			if !isEmpty(item) {
				return false
			}
		}
		return true
	case map[string]any:
		for _, member := range v {
			if !isEmpty(member) {
				return false
			}
		}
		return true
	}
	return value == nil
}
