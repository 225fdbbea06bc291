package format_test

import (
	"strings"
	"testing"
	"time"

	"github.com/frazil-io/frazil/internal/decode/format"
)

func TestParseTimeAcceptsTheEndOfADay(t *testing.T) {
	for text, expected := range map[string]bool{"24:00:00": true, "24:00:01": false, "24:00:00.5": false} {
		if micros, _, ok := format.ParseTime([]byte(text)); ok != expected || (ok && micros != format.MicrosPerDay) {
			t.Errorf("ParseTime(%q) = %d, %t", text, micros, ok)
		}
	}
}

// FuzzLocalTime compares ParseLocalTimestamp and ParseTime with package time.
func FuzzLocalTime(f *testing.F) {
	for _, seed := range []string{"2024-02-29T01:02:03", "1969-12-31 23:59:59.9999999", "2023-02-29t00:00:00", "2024-01-01T00:00:00Z", "2024-01-01T23:59:60.", "09:30:00.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for prefix, parse := range map[string]func([]byte) (int64, bool, bool){"": format.ParseLocalTimestamp, "1970-01-01T": format.ParseTime} {
			micros, _, ok := parse([]byte(text))
			full := strings.NewReplacer(" ", "T", "t", "T").Replace(prefix + text)
			expected, err := time.Parse("2006-01-02T15:04:05", full)
			// Package time has no leap second or end of day, and accepts a comma and an hour of one digit.
			if len(full) >= 19 && (full[17:19] == "60" || text == "24:00:00") {
				continue
			}
			isValid := err == nil && full[13] == ':' && !strings.Contains(full, ",")
			if ok != isValid || (ok && micros != expected.UnixMicro()) {
				t.Errorf("%q gives %d, %t, expected %d, %v", text, micros, ok, expected.UnixMicro(), err)
			}
		}
	})
}
