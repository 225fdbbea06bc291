package table

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/frazil-io/frazil/internal/decode/changes"
)

// LatestSettings are the settings of the namespace Latest. The zero value is the defaults.
type LatestSettings struct {
	// KeyColumns are the paths of the columns that identify a row, in place of the record's key.
	KeyColumns []string `json:"key_columns,omitempty"`
	// DeleteWhen is FIELD=VALUE. A record that has that value deletes its key's row.
	DeleteWhen string `json:"delete_when,omitempty"`
	// Renames is immutable.
	Renames changes.Renames `json:"renames,omitempty"`
	// LatestTTL is the age at which a row expires.
	LatestTTL TTL `json:"latest_ttl,omitempty"`
	// Placeholder is Debezium's unavailable.value.placeholder, if that is not its default.
	Placeholder string `json:"toast_placeholder,omitempty"`
}

// A TTL is how long a row stays in the namespace Latest: a span, or one of the constants.
type TTL Span

const (
	// NoTTL keeps a row until a record replaces or deletes it.
	NoTTL TTL = 0
	// KafkaTTL keeps a row while the table has its record, so that nothing is saved.
	KafkaTTL TTL = -1
)

func (t TTL) String() string {
	switch t {
	case NoTTL:
		return Forever.String()
	case KafkaTTL:
		return "kafka"
	default:
		return Span(t).String()
	}
}

// MarshalText implements [encoding.TextMarshaler].
func (t TTL) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *TTL) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), KafkaTTL.String()) {
		*t = KafkaTTL
		return nil
	}
	var span HistorySpan
	if err := span.UnmarshalText(text); err != nil {
		return err
	}
	*t = TTL(span)
	if Span(span) == Forever {
		*t = NoTTL
	}
	return nil
}

// GetCutoff returns the time before which rows have expired, or the zero time. It advances in steps, so that rows are not read for each load.
func (t TTL) GetCutoff(now time.Time) time.Time {
	if t <= 0 {
		return time.Time{}
	}
	return now.Add(-time.Duration(t)).Truncate(min(time.Duration(t)/100, time.Minute))
}

// defaultPlaceholder replaces a Postgres TOAST value that an update did not change, and therefore did not log.
const defaultPlaceholder = "__debezium_unavailable_value"

// GetPlaceholder returns the bytes of the placeholder. As in Debezium, the prefix "hex:" gives them in hexadecimal.
func (s LatestSettings) GetPlaceholder() ([]byte, error) {
	if digits, isHex := strings.CutPrefix(s.Placeholder, "hex:"); isHex && digits != "" {
		return hex.DecodeString(digits)
	}
	if s.Placeholder == "" {
		return []byte(defaultPlaceholder), nil
	}
	return []byte(s.Placeholder), nil
}

// ParseDeleteWhen returns the path and the value in DeleteWhen.
func (s LatestSettings) ParseDeleteWhen() (path, value string) {
	path, value, _ = strings.Cut(s.DeleteWhen, "=")
	return strings.TrimSpace(path), value
}

// isDefault reports whether s is the defaults.
func (s LatestSettings) isDefault() bool {
	return len(s.KeyColumns)+len(s.DeleteWhen)+len(s.Renames)+len(s.Placeholder) == 0 && s.LatestTTL == NoTTL
}

func (s LatestSettings) validate() error {
	if _, err := s.GetPlaceholder(); err != nil {
		return fmt.Errorf("the TOAST placeholder %q: %w", s.Placeholder, err)
	}
	if path, _ := s.ParseDeleteWhen(); s.DeleteWhen != "" && (path == "" || !strings.Contains(s.DeleteWhen, "=")) {
		return fmt.Errorf("--delete-when must be FIELD=VALUE, such as state=removed, not %q", s.DeleteWhen)
	}
	if slices.Contains(s.KeyColumns, "") {
		return errors.New("--key has an empty column name")
	}
	for oldName, newName := range s.Renames {
		if oldName == "" || newName == "" || strings.EqualFold(oldName, newName) {
			return fmt.Errorf("--rename needs two different column names, not %q and %q", oldName, newName)
		}
	}
	return nil
}

// RequiresWriteVersion2 reports whether a node that supports only write version 1 would fail to read s.
func (s Settings) RequiresWriteVersion2() bool {
	return len(s.Columns) > 0 || s.IsLatestOff || !s.isDefault()
}
