package table

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
)

// Settings are a user's configuration of a table. The zero value is the defaults.
type Settings struct {
	// Added means that the table was added by name, and exists regardless of --topics.
	Added bool `json:"added,omitempty"`

	Value evolution.FormatOverride `json:"value,omitzero"`
	Key   evolution.FormatOverride `json:"key,omitzero"`
	// Columns maps the path of a column to the type that it is fixed to. The map is immutable.
	Columns map[string]string `json:"columns,omitempty"`
	// Since excludes each partition's records before its first at or after this time.
	Since time.Time `json:"since,omitzero"`
	// SinceSpan is the span that Since was computed from, if it was given as one.
	SinceSpan Span `json:"since_span,omitempty"`

	Granularity metadata.Granularity `json:"granularity,omitempty"`
	TimeColumn  string               `json:"time_column,omitempty"`
	// History is how long records are retained in the warehouse.
	History Span `json:"history,omitempty"`
	// Index has the paths of columns that get bloom filters.
	Index []string `json:"index,omitempty"`
	// Latest puts the table in that namespace even if its topic is not compacted.
	Latest bool `json:"latest,omitempty"`
	// IsLatestOff means that a user has turned Latest off, and so agreed to delete its saved rows.
	IsLatestOff bool `json:"latest_off,omitempty"`
	LatestSettings
	// Margin hides records that Kafka's time retention will delete this soon.
	Margin Span `json:"margin,omitempty"`
}

// FormatJSON returns the stored form, which [ParseSettings] reads.
func (s Settings) FormatJSON() (string, error) {
	text, err := json.Marshal(s)
	return string(text), err
}

// GetMappingSettings returns the settings that the table's mapping follows.
func (s Settings) GetMappingSettings() evolution.Settings {
	return evolution.NewSettings([2]evolution.FormatOverride{decode.Value: s.Value, decode.Key: s.Key}, s.Columns, s.TimeColumn)
}

// HasSameRows reports whether s and o select the same records, and decode them with the same formats.
func (s Settings) HasSameRows(o Settings) bool {
	return reflect.DeepEqual(s.Value, o.Value) && reflect.DeepEqual(s.Key, o.Key) && s.Since.Equal(o.Since)
}

// IsEquivalent reports whether two settings have the same effect on a table. It
// ignores Added, and compares Since by its span where both were given as one.
func (s Settings) IsEquivalent(o Settings) bool {
	if s.SinceSpan > 0 && s.SinceSpan == o.SinceSpan {
		s.Since = o.Since
	}
	return s.HasSameRows(o) && reflect.DeepEqual(s.normalize(), o.normalize())
}

// normalize makes the defaults explicit, and clears Added and the fields that HasSameRows compares.
func (s Settings) normalize() Settings {
	s.Added, s.Value, s.Key, s.Since, s.SinceSpan = false, evolution.FormatOverride{}, evolution.FormatOverride{}, time.Time{}, 0
	s.IsLatestOff = false
	s.Granularity, s.TimeColumn = cmp.Or(s.Granularity, metadata.Hour), cmp.Or(s.TimeColumn, "_kafka_timestamp")
	s.Index = slices.Sorted(slices.Values(s.Index))
	return s
}

// Validate returns an error for the first invalid setting.
func (s Settings) Validate() error {
	if err := s.validateValues(); err != nil {
		return err
	}
	for recordPart, override := range []evolution.FormatOverride{decode.Value: s.Value, decode.Key: s.Key} {
		if override.Schema == nil {
			continue
		}
		if err := validateSchema(*override.Schema); err != nil {
			return fmt.Errorf("the %s schema cannot be used: %w", decode.RecordPart(recordPart), err)
		}
	}
	return nil
}

// validateValues is the part of Validate that parses no schema.
func (s Settings) validateValues() error {
	formats := []decode.Format{decode.Undecided, decode.Registry, decode.JSON, decode.Pinned, decode.Text, decode.Int, decode.Long, decode.Bytes}
	for recordPart, override := range []evolution.FormatOverride{decode.Value: s.Value, decode.Key: s.Key} {
		switch {
		case !slices.Contains(formats, override.Format):
			return fmt.Errorf("the %s format %q is not one of auto, registry, json, text, int, long and bytes", decode.RecordPart(recordPart), override.Format)
		case (override.Format == decode.Pinned) != (override.Schema != nil):
			return fmt.Errorf("the %s format is pinned only by giving a schema", decode.RecordPart(recordPart))
		}
	}
	if !slices.Contains([]metadata.Granularity{"", metadata.Hour, metadata.Day, metadata.Month, metadata.None}, s.Granularity) {
		return fmt.Errorf("the granularity %q is not one of hour, day, month and none", s.Granularity)
	}
	for _, path := range slices.Sorted(maps.Keys(s.Columns)) {
		if _, err := schema.ParseFixedType(s.Columns[path]); err != nil {
			return fmt.Errorf("the column %q: %w", path, err)
		}
		if path == "" || strings.HasPrefix(strings.ToLower(path), schema.KeyColumn) {
			return fmt.Errorf("the path %q is not that of a value's column, so its type cannot be set", path)
		}
	}
	if err := s.validate(); err != nil {
		return err
	}
	if s.Margin == Forever {
		return fmt.Errorf("the margin cannot be %s", Forever)
	}
	return nil
}

func validateSchema(src schema.Source) error {
	doc, err := decode.ParseSchema(src, format.MaxVersion)
	if err != nil {
		return err
	}
	for _, index := range doc.ListDefaultTypes() {
		if _, err := doc.BuildType(index); err != nil {
			return err
		}
	}
	return nil
}

// GetTimeColumnID returns the id of the column that determines buckets. If TimeColumn is missing or is
// not a timestamp, it returns the id of the record's timestamp together with an error.
func (s Settings) GetTimeColumnID(columns *schema.Table) (int, error) {
	if s.TimeColumn == "" {
		return schema.TimestampID, nil
	}
	switch c := columns.FindColumn(s.TimeColumn); {
	case c == nil:
		return schema.TimestampID, fmt.Errorf("the table has no column %q to take its time from", s.TimeColumn)
	case c.Kind != schema.Timestamp && c.Kind != schema.TimestampTZ:
		return schema.TimestampID, fmt.Errorf("the time column %q is of type %s, not a timestamp", s.TimeColumn, c.Type)
	default:
		return c.ID, nil
	}
}

// GetIndexedColumnIDs returns the ids of the columns that get bloom filters. The error names one that cannot get one.
//
// A filter hashes a value in the file's type, and some engines probe it
// with the table's type. So types that can be promoted get no filter.
func (s Settings) GetIndexedColumnIDs(columns *schema.Table) (ids []int, err error) {
	for _, path := range s.Index {
		switch c := columns.FindColumn(path); {
		case c == nil:
			err = fmt.Errorf("the table has no column %q to index", path)
		case c.Kind != schema.Long && c.Kind != schema.String && c.Kind != schema.Binary:
			err = fmt.Errorf("the column %q is of type %s; only long, string and binary columns can be indexed", path, c.Type)
		default:
			ids = append(ids, c.ID)
		}
	}
	return ids, err
}

// CheckFixedColumns returns an error if a path in Columns matches no column of m, which must follow s.
func (s Settings) CheckFixedColumns(m *decode.Mapping) error {
	for _, path := range slices.Sorted(maps.Keys(s.Columns)) {
		if m.Index.FindFixedColumn(path) == nil {
			return fmt.Errorf("the table has no column %q to give the type %s", path, s.Columns[path])
		}
	}
	return nil
}

// GetSpec returns the partition spec of new files.
func (s Settings) GetSpec(m *decode.Mapping) metadata.Spec {
	column, _ := s.GetTimeColumnID(m.Columns) // the table's status shows the error
	return metadata.NewSpec(column, cmp.Or(s.Granularity, metadata.Hour))
}
