package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/frazil-io/frazil/internal/apierror"
	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
	"github.com/frazil-io/frazil/registry"
)

// A Patch changes the settings whose fields are not nil.
type Patch struct {
	// Topic is set only in a request that adds a table.
	Topic string `json:"topic,omitempty"`

	ValueFormat *string       `json:"value_format,omitempty"`
	KeyFormat   *string       `json:"key_format,omitempty"`
	ValueSchema *PinnedSchema `json:"value_schema,omitempty"`
	KeySchema   *PinnedSchema `json:"key_schema,omitempty"`
	// Columns maps the path of a column to its type. It adds to the earlier entries, and the type "auto" removes one.
	Columns map[string]string `json:"columns,omitempty"`
	// Since is an RFC 3339 time, a date, a duration before now, or "earliest".
	Since       *string     `json:"since,omitempty"`
	Granularity *string     `json:"granularity,omitempty"`
	TimeColumn  *string     `json:"time_column,omitempty"`
	History     *table.Span `json:"history,omitempty"`
	Index       *[]string   `json:"index,omitempty"`
	Latest      *bool       `json:"latest,omitempty"`
	Margin      *table.Span `json:"margin,omitempty"`

	// The settings of the namespace latest. An empty value restores the default.
	KeyColumns *[]string `json:"key_columns,omitempty"`
	DeleteWhen *string   `json:"delete_when,omitempty"`
	// Renames maps a column's earlier name to its later one. It adds to the earlier entries, and an empty later name removes one.
	Renames     map[string]string `json:"renames,omitempty"`
	LatestTTL   *table.TTL        `json:"latest_ttl,omitempty"`
	Placeholder *string           `json:"toast_placeholder,omitempty"`
}

// A PinnedSchema is the schema of records that have no schema ID: either Source, or Version of Subject (the latest if 0).
type PinnedSchema struct {
	*schema.Source
	Subject string `json:"subject,omitempty"`
	Version int    `json:"version,omitempty"`
}

// resolveChange fetches any pinned subjects, and returns a function that applies the patch to a table's settings.
func (p *Patch) resolveChange(ctx context.Context, client *registry.Client, now time.Time) (func(*table.Settings), error) {
	value, err := resolveFormat(ctx, client, p.ValueFormat, p.ValueSchema)
	if err != nil {
		return nil, err
	}
	key, err := resolveFormat(ctx, client, p.KeyFormat, p.KeySchema)
	if err != nil {
		return nil, err
	}
	var since time.Time
	var sinceSpan table.Span
	if p.Since != nil {
		since, sinceSpan, err = parseSince(*p.Since, now)
		if err != nil {
			return nil, err
		}
	}
	return func(s *table.Settings) {
		assignIfSet(&s.Value, value)
		assignIfSet(&s.Key, key)
		assignIfSet(&s.TimeColumn, p.TimeColumn)
		assignIfSet(&s.History, p.History)
		assignIfSet(&s.Index, p.Index)
		if p.Latest != nil {
			s.Latest, s.IsLatestOff = *p.Latest, !*p.Latest && (s.Latest || s.IsLatestOff)
		}
		assignIfSet(&s.KeyColumns, p.KeyColumns)
		assignIfSet(&s.DeleteWhen, p.DeleteWhen)
		assignIfSet(&s.LatestTTL, p.LatestTTL)
		assignIfSet(&s.Placeholder, p.Placeholder)
		if len(p.Renames) > 0 {
			s.Renames = maps.Collect(maps.All(s.Renames))
			maps.Copy(s.Renames, p.Renames)
			maps.DeleteFunc(s.Renames, func(_, newName string) bool { return newName == "" })
		}
		assignIfSet(&s.Margin, p.Margin)
		s.Columns = mergeColumnTypes(s.Columns, p.Columns)
		if p.Since != nil {
			s.Since, s.SinceSpan = since, sinceSpan
		}
		if p.Granularity != nil {
			s.Granularity = metadata.Granularity(strings.ToLower(*p.Granularity))
		}
	}, nil
}

// mergeColumnTypes returns the entries of current and of changes. Like column names, paths match in any case.
func mergeColumnTypes(current, changes map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, current)
	for _, path := range slices.Sorted(maps.Keys(changes)) {
		typeName := strings.ToLower(strings.Join(strings.Fields(changes[path]), ""))
		for existing := range merged {
			if strings.EqualFold(existing, path) {
				path = existing
			}
		}
		merged[path] = typeName
		if typeName == "auto" {
			delete(merged, path)
		}
	}
	if len(merged) == 0 {
		return nil
	}
	return merged
}

func assignIfSet[T any](to, from *T) {
	if from != nil {
		*to = *from
	}
}

// formatAliases maps alternative format names to formats.
var formatAliases = map[string]decode.Format{
	"auto": decode.Undecided, "avro": decode.Registry, "protobuf": decode.Registry, "json-schema": decode.Registry,
	"string": decode.Text, "raw": decode.Bytes,
}

func resolveFormat(ctx context.Context, r *registry.Client, format *string, pin *PinnedSchema) (*evolution.FormatOverride, error) {
	switch {
	case pin == nil && format == nil:
		return nil, nil
	case pin == nil:
		name := strings.ToLower(*format)
		if known, ok := formatAliases[name]; ok {
			return &evolution.FormatOverride{Format: known}, nil
		}
		return &evolution.FormatOverride{Format: decode.Format(name)}, nil
	case format != nil || (pin.Source == nil) == (pin.Subject == ""):
		return nil, apierror.NewBadRequest("give only one of a format, a schema and a subject")
	case pin.Version < 0:
		return nil, apierror.NewBadRequest("a subject's versions count from 1")
	case pin.Source != nil && !slices.Contains([]schema.Language{schema.Avro, schema.Protobuf, schema.JSONSchema}, pin.Language):
		return nil, apierror.NewBadRequest(fmt.Sprintf("a schema's language is avro, protobuf or json-schema, not %q", pin.Language))
	case pin.Source != nil:
		return &evolution.FormatOverride{Format: decode.Pinned, Schema: pin.Source}, nil
	}
	v, err := r.GetVersion(ctx, pin.Subject, cmp.Or(pin.Version, registry.LatestVersion))
	var src schema.Source
	if err == nil {
		src, err = r.GetVersionSchema(ctx, v)
	}
	if errors.Is(err, registry.ErrNotFound) {
		err = apierror.NewBadRequest(fmt.Sprintf("that version of subject %q is not in the registry", pin.Subject))
	}
	return &evolution.FormatOverride{Format: decode.Pinned, Schema: &src}, err
}

// parseSince returns the time that text specifies and, if text is a duration before now, that duration.
func parseSince(text string, now time.Time) (time.Time, table.Span, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "earliest") {
		return time.Time{}, 0, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed.UTC(), 0, nil
		}
	}
	var span table.Span
	if err := span.UnmarshalText([]byte(text)); err != nil || span == table.Forever || strings.EqualFold(text, "off") {
		return now, 0, apierror.NewBadRequest(fmt.Sprintf("since must be like 7d, 2026-01-31 (UTC), 2026-01-31T09:00:00Z or earliest, not %q", text))
	}
	return now.Add(-time.Duration(span)).UTC().Truncate(time.Millisecond), span, nil
}
