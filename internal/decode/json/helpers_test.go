package json

import (
	"errors"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

type (
	row   = segmenttest.Row
	pairs = segmenttest.Map
)

const extraColumn = "_kafka_extra"

// testingT is the subset of methods that testing.T and rapid.T share.
type testingT interface {
	Helper()
	Fatalf(format string, args ...any)
}

func requireNoError(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func requireEqual(t testingT, actual, expected any) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Fatalf("\n  actual %#v\nexpected %#v", actual, expected)
	}
}

func makeJSONSchemaSource(text string) schema.Source {
	return schema.Source{Language: schema.JSONSchema, Text: text}
}

func makeObjectSource(properties string) schema.Source {
	return makeJSONSchemaSource(`{"type":"object","properties":{` + properties + `}}`)
}

func makeInferredSource(previous string, samples ...string) schema.Source {
	var records [][]byte
	for _, s := range samples {
		records = append(records, []byte(s))
	}
	return schema.Source{Language: schema.Inferred, Text: InferSchema(previous, records, format.Version2)}
}

// parseDocument reads an inferred schema by the rules of version 2, and any other by those of version 1.
func parseDocument(t testingT, src schema.Source) format.Document {
	t.Helper()
	version := format.Version1
	if src.Language == schema.Inferred {
		version = format.Version2
	}
	doc, err := Parse(src, version)
	requireNoError(t, err)
	return doc
}

func getFirstType(t testingT, src schema.Source) *format.Type {
	t.Helper()
	typ, err := parseDocument(t, src).BuildType(0)
	requireNoError(t, err)
	return typ
}

func newVersionedTable(t testingT, src schema.Source, version format.Version) *formattest.Table {
	t.Helper()
	doc, err := Parse(src, version)
	requireNoError(t, err)
	table, err := formattest.NewTable(doc, 0)
	requireNoError(t, err)
	return table
}

func newTable(t testingT, src schema.Source) *formattest.Table {
	t.Helper()
	table, err := formattest.NewTable(parseDocument(t, src), 0)
	requireNoError(t, err)
	return table
}

// readRows returns the records' rows, without the top-level columns that are null.
func readRows(t testingT, src schema.Source, records ...string) []row {
	t.Helper()
	table := newTable(t, src)
	for _, record := range records {
		if err := table.Append([]byte(record)); err != nil && !errors.Is(err, format.ErrNeedsInference) {
			t.Fatalf("%s: %v", record, err)
		}
	}
	rows, err := table.ReadRows()
	requireNoError(t, err)
	for _, r := range rows {
		for name, v := range r {
			if v == nil {
				delete(r, name)
			}
		}
	}
	return rows
}

func requireRow(t testingT, src schema.Source, record string, expected row) {
	t.Helper()
	requireEqual(t, readRows(t, src, record)[0], expected)
}

func requireColumns(t testingT, src schema.Source, expected string) {
	t.Helper()
	requireEqual(t, describeFields(getFirstType(t, src).Fields), expected)
}

func describeFields(fields []*schema.Field) string {
	var parts []string
	for _, f := range fields {
		s := f.String()
		switch {
		case f.SemanticType == schema.JSONText:
			s = "json"
		case f.Kind == schema.Struct || f.Children != nil:
			s += "<" + describeFields(f.Children) + ">"
		}
		parts = append(parts, strings.TrimSpace(f.Name+" "+s))
	}
	return strings.Join(parts, ", ")
}

func parseMicros(t *testing.T, text string) int64 {
	t.Helper()
	v, err := time.Parse(time.RFC3339Nano, text)
	requireNoError(t, err)
	return v.UnixMicro()
}

func requireErrorIs(t testingT, actual, expected error) {
	t.Helper()
	if !errors.Is(actual, expected) {
		t.Fatalf("error = %v, expected %v", actual, expected)
	}
}

// makeKey returns a distinct key for each i. isDynamicKey is false for it.
func makeKey(i int) string { return "k_" + strconv.Itoa(i) }
