package format

import (
	"math"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// The dates that every engine can represent, 0001-01-01 to 9999-12-31, in days since 1970.
const (
	MinDays = -719162
	MaxDays = 2932896
)

// MicrosPerDay is the length of a day in microseconds.
const MicrosPerDay = 86400 * 1_000_000

// GetInfinitySign returns 1 or -1 if v, a date or timestamp before its conversion to the column's unit,
// is Debezium's encoding of Postgres's infinity or -infinity. Otherwise it returns 0.
func GetInfinitySign(kind schema.Kind, v int64) int {
	switch {
	case v > math.MinInt32/2 && v < math.MaxInt32/2:
	case kind == schema.Date && (v == 2146033979 || v == -2147472692):
		return 1
	case kind == schema.Date && v == -2147472691:
		return -1
	case kind != schema.Timestamp && kind != schema.TimestampTZ:
	case v == math.MaxInt64 || v == 9223372036825200000:
		return 1
	case v == math.MinInt64 || v == -9223372036832400000:
		return -1
	}
	return 0
}

// GetTextInfinitySign is [GetInfinitySign] for a timestamp that is encoded as text.
func GetTextInfinitySign(text []byte) int {
	switch string(text) {
	case "infinity":
		return 1
	case "-infinity":
		return -1
	}
	return 0
}

// AppendInfinity appends the start of 9999-12-31 or, if sign is negative, of 0001-01-01 to c,
// whose kind is a date or a timestamp. It returns the JSON text of the value that this replaces.
func AppendInfinity(c *segment.Column, kind schema.Kind, sign int) (original string) {
	v := int64(MaxDays)
	if sign < 0 {
		v = MinDays
	}
	if kind != schema.Date {
		v *= MicrosPerDay
	}
	c.AppendInt(v)
	return FormatInfinity(sign)
}

// FormatInfinity returns the JSON text of the infinity with sign.
func FormatInfinity(sign int) string {
	if sign < 0 {
		return `"-infinity"`
	}
	return `"infinity"`
}
