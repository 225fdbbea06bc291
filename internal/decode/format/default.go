package format

import (
	"strconv"
	"time"

	"github.com/frazil-io/frazil/internal/schema"
)

// maxDefaultBytes limits the total size of one record type's defaults. Each use of a named type repeats them.
const maxDefaultBytes = 4 << 20

// A DefaultBudget bounds the size of the [schema.Field] defaults of one record type, and the work to build them.
// Once it is exceeded, further fields have no default.
type DefaultBudget struct{ usedBytes int }

// ReserveBytes counts size more bytes, and reports whether the total is within the limit.
func (b *DefaultBudget) ReserveBytes(size int) bool {
	b.usedBytes += size
	return b.usedBytes <= maxDefaultBytes
}

// AppendTimeDefault appends v, a value in unit, in the form of [schema.Field]'s Default: RFC 3339 text for a date or
// timestamp, else a number in the column's unit. An infinity becomes its substitute, as in [AppendInfinity].
// It returns false if the value is out of range.
func AppendTimeDefault(b []byte, unit TimeUnit, v int64) ([]byte, bool) {
	if sign := GetInfinitySign(unit.Kind, v); sign != 0 {
		return appendInfinityDefault(b, unit.Kind, sign)
	}
	v, err := unit.Convert(v)
	switch {
	case err != nil:
		return b, false
	case unit.Kind == schema.Long:
		return strconv.AppendInt(b, v, 10), true
	case unit.Kind != schema.Date:
		return appendInstantDefault(b, unit.Kind, v)
	case v < MinDays || v > MaxDays:
		return b, false
	}
	return appendInstantDefault(b, unit.Kind, v*MicrosPerDay)
}

// AppendZonedDefault is [AppendTimeDefault] for a timestamptz that is encoded as text.
func AppendZonedDefault(b []byte, text string) ([]byte, bool) {
	if sign := GetTextInfinitySign([]byte(text)); sign != 0 {
		return appendInfinityDefault(b, schema.TimestampTZ, sign)
	}
	micros, _, ok := ParseTimestamp([]byte(text))
	if !ok {
		return b, false
	}
	return appendInstantDefault(b, schema.TimestampTZ, micros)
}

func appendInfinityDefault(b []byte, kind schema.Kind, sign int) ([]byte, bool) {
	if sign < 0 {
		return appendInstantDefault(b, kind, MinDays*MicrosPerDay)
	}
	return appendInstantDefault(b, kind, MaxDays*MicrosPerDay)
}

var defaultLayouts = map[schema.Kind]string{
	schema.Date:        `"2006-01-02"`,
	schema.Timestamp:   `"2006-01-02T15:04:05.999999"`,
	schema.TimestampTZ: `"2006-01-02T15:04:05.999999Z"`,
}

func appendInstantDefault(b []byte, kind schema.Kind, micros int64) ([]byte, bool) {
	if micros < MinDays*MicrosPerDay || micros >= (MaxDays+1)*MicrosPerDay {
		return b, false
	}
	return time.UnixMicro(micros).UTC().AppendFormat(b, defaultLayouts[kind]), true
}
