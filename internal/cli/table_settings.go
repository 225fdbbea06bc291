package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/server/admin"
)

// tableSettings has the flags of add and set. An omitted flag leaves its setting unchanged.
type tableSettings struct {
	ValueFormat      *string            `placeholder:"FORMAT" help:"auto, registry, json, text, int, long or bytes."`
	KeyFormat        *string            `placeholder:"FORMAT" help:"The same, for keys."`
	ValueSchema      string             `placeholder:"FILE" predictor:"file" help:"Schema of values that carry no schema id: a .avsc, .proto or .json file."`
	KeySchema        string             `placeholder:"FILE" predictor:"file" help:"The same, for keys."`
	ValueSubject     string             `placeholder:"SUBJECT[@VERSION]" help:"Read the value schema from this registry subject instead of a file."`
	KeySubject       string             `placeholder:"SUBJECT[@VERSION]" help:"The same, for keys."`
	Column           []string           `sep:"none" placeholder:"PATH=TYPE" help:"Fix a column's type: an Iceberg primitive such as decimal(12,2), json, or timestamptz:s, :ms or :us for epoch numbers. It repeats, and adds to earlier uses. PATH=auto undoes one."`
	Since            *string            `placeholder:"WHEN" help:"Index only records from this time on: 7d, 2026-01-31, an RFC 3339 time, or earliest."`
	Granularity      *string            `placeholder:"UNIT" help:"Length of a time bucket: hour, day, month or none."`
	TimeColumn       *string            `placeholder:"COLUMN" help:"Timestamp column for time buckets, instead of _kafka_timestamp."`
	History          *table.HistorySpan `placeholder:"SPAN" help:"Retain records in the warehouse past Kafka's retention: forever, a span such as 90d, or off."`
	Index            []string           `placeholder:"COLUMN" help:"Columns that get bloom filters, for lookups by value, or none. Replaces the previous list."`
	Latest           *bool              `negatable:"" help:"Also show the newest row of each key, in the namespace latest. Compacted topics always do."`
	Key              []string           `placeholder:"COLUMN" help:"Columns of the value that identify a row in latest, instead of the record's key, or none."`
	DeleteWhen       *string            `placeholder:"FIELD=VALUE" help:"A record with this value deletes its row from latest. none undoes it."`
	Rename           []string           `sep:"none" placeholder:"OLD=NEW" help:"In latest, older rows have the value of the column OLD in NEW. It repeats, and adds to earlier uses. OLD= undoes one."`
	LatestTTL        *table.TTL         `name:"latest-ttl" placeholder:"SPAN" help:"How long a row that does not change stays in latest: forever, a span such as 30d, or kafka for as long as its record."`
	ToastPlaceholder *string            `placeholder:"TEXT" help:"Debezium's unavailable.value.placeholder, if that is not its default."`
	Margin           *table.Span        `placeholder:"SPAN" help:"Hide records that Kafka will delete this soon, so that long scans finish."`
}

func (f *tableSettings) buildPatch(topic string) (*admin.Patch, error) {
	p := &admin.Patch{
		Topic: topic, ValueFormat: f.ValueFormat, KeyFormat: f.KeyFormat, Since: f.Since,
		Granularity: f.Granularity, TimeColumn: f.TimeColumn, History: (*table.Span)(f.History), Latest: f.Latest, Margin: f.Margin,
	}
	if f.Index != nil {
		p.Index = new(slices.DeleteFunc(f.Index, func(column string) bool { return column == "none" }))
	}
	for _, assignment := range f.Column {
		separator := strings.LastIndexByte(assignment, '=')
		if separator < 0 {
			return nil, fmt.Errorf("--column must be PATH=TYPE, such as price=double, not %q", assignment)
		}
		if p.Columns == nil {
			p.Columns = map[string]string{}
		}
		p.Columns[strings.TrimSpace(assignment[:separator])] = assignment[separator+1:]
	}
	if err := f.setLatestSettings(p); err != nil {
		return nil, err
	}
	var valueErr, keyErr error
	p.ValueSchema, valueErr = readPinnedSchema(f.ValueSchema, f.ValueSubject)
	p.KeySchema, keyErr = readPinnedSchema(f.KeySchema, f.KeySubject)
	return p, errors.Join(valueErr, keyErr)
}

func (f *tableSettings) setLatestSettings(p *admin.Patch) error {
	p.DeleteWhen, p.LatestTTL, p.Placeholder = f.DeleteWhen, f.LatestTTL, f.ToastPlaceholder
	if f.DeleteWhen != nil && *f.DeleteWhen == "none" {
		p.DeleteWhen = new("")
	}
	if f.Key != nil {
		p.KeyColumns = &[]string{}
		for _, path := range f.Key {
			if path != "none" {
				*p.KeyColumns = append(*p.KeyColumns, strings.TrimSpace(path))
			}
		}
	}
	for _, rename := range f.Rename {
		oldName, newName, hasSeparator := strings.Cut(rename, "=")
		if !hasSeparator {
			return fmt.Errorf("--rename must be OLD=NEW, such as town=city, not %q", rename)
		}
		if p.Renames == nil {
			p.Renames = map[string]string{}
		}
		p.Renames[strings.TrimSpace(oldName)] = strings.TrimSpace(newName)
	}
	return nil
}

var schemaLanguages = map[string]schema.Language{".avsc": schema.Avro, ".proto": schema.Protobuf, ".json": schema.JSONSchema}

func readPinnedSchema(file, subject string) (*admin.PinnedSchema, error) {
	if file == "" && subject == "" {
		return nil, nil
	}
	p := &admin.PinnedSchema{Subject: subject}
	if atIndex := strings.LastIndexByte(subject, '@'); atIndex >= 0 {
		if version, err := strconv.Atoi(subject[atIndex+1:]); err == nil {
			p.Subject, p.Version = subject[:atIndex], version
		}
	}
	if file == "" {
		return p, nil
	}
	language, ok := schemaLanguages[strings.ToLower(filepath.Ext(file))]
	if !ok {
		return nil, fmt.Errorf("%s must end in .avsc (Avro), .proto (Protobuf) or .json (JSON Schema)", file)
	}
	data, err := os.ReadFile(file)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	}
	if err == nil && language != schema.Protobuf {
		// Avro's own parser allows comments, so files have them.
		data, err = hujson.Standardize(append(data, '\n'))
		if err != nil {
			err = fmt.Errorf("%s is not JSON: %s", file, strings.TrimPrefix(err.Error(), "hujson: "))
		}
	}
	p.Source = &schema.Source{Language: language, Text: string(data)}
	return p, err
}

type tableAdd struct {
	Topic         string `arg:"" help:"The topic."`
	tableSettings `embed:""`
	waitFlags
	confirmationFlags
}

func (c *tableAdd) Run(s *session, parent *tableCommand) error {
	patch, err := c.buildPatch(c.Topic)
	if err != nil {
		return err
	}
	err = parent.callAndPrintStatus(s, http.MethodPost, admin.BuildTablePath(), patch, c.waitFlags)
	if !hasErrorType(err, admin.AlreadyDiscovered) {
		return err
	}
	// The table's settings must not depend on whether --topics discovery or this command creates it first.
	var status admin.Status
	if err := parent.callAPI(s, http.MethodPost, admin.BuildTablePath(), admin.Patch{Topic: c.Topic}, &status); err != nil {
		return err
	}
	s.printMessage("--topics has already created the table %s; applying these settings to it.", status.Name)
	patch.Topic = ""
	return parent.applyPatch(s, status.Name, patch, c.waitFlags, c.confirmationFlags)
}

type tableSet struct {
	tableArgument
	tableSettings `embed:""`
	waitFlags
	confirmationFlags
}

func (c *tableSet) Run(s *session, parent *tableCommand) error {
	if reflect.ValueOf(c.tableSettings).IsZero() {
		return newExitError(exitUsage, "give a setting to change; `frazil table set --help` lists them")
	}
	patch, err := c.buildPatch("")
	if err != nil {
		return err
	}
	return parent.applyPatch(s, c.Name, patch, c.waitFlags, c.confirmationFlags)
}

func (c *tableCommand) applyPatch(s *session, name string, patch *admin.Patch, w waitFlags, confirmation confirmationFlags) error {
	return confirmation.callConfirmed(s, func(confirmed bool) error {
		return c.callAndPrintStatus(s, http.MethodPatch, fmt.Sprintf("%s?confirm=%t", admin.BuildTablePath(name), confirmed), patch, w)
	})
}
