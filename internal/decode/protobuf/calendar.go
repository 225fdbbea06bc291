package protobuf

import (
	"time"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// convertDate returns a google.type.Date as days since 1970. It returns false for a
// date that does not exist, and for a partial one, whose year, month or day is 0.
func convertDate(year, month, day int64) (days int64, ok bool) {
	if year < 1 || year > 9999 || month < 1 || month > 12 || day < 1 || day > 31 {
		return 0, false
	}
	t := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	return t.Unix() / 86400, day <= 28 || t.Day() == int(day)
}

// convertTimeOfDay returns a google.type.TimeOfDay as microseconds since midnight, truncated. It accepts 24:00:00.
// It returns false for a leap second, which has the same number as the following second.
func convertTimeOfDay(hours, minutes, seconds, nanos int64) (micros int64, ok bool) {
	if hours == 24 {
		return format.MicrosPerDay, minutes == 0 && seconds == 0 && nanos == 0
	}
	return (hours*3600+minutes*60+seconds)*1e6 + nanos/1e3,
		uint64(hours) < 24 && uint64(minutes) < 60 && uint64(seconds) < 60 && uint64(nanos) < 1e9
}
