package avro_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/frazil-io/frazil/internal/decode/avro"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

var allVersions = []format.Version{format.Version1, format.Version2}

func newVersionedTable(src schema.Source, version format.Version) *formattest.Table {
	return mustSucceed(formattest.NewTable(mustSucceed(avro.Parse(src, version)), 0))
}

func buildType(src schema.Source, version format.Version) *format.Type {
	return mustSucceed(mustSucceed(avro.Parse(src, version)).BuildType(0))
}

func buildDebeziumSchema(typ, name string) string {
	return fmt.Sprintf(`{"type":%q,"connect.name":"io.debezium.time.%s"}`, typ, name)
}

func checkFlags(t *testing.T, table *formattest.Table, expected ...string) {
	t.Helper()
	if diff := cmp.Diff(expected, table.DescribeFlags()); diff != "" {
		t.Errorf("flags (-expected +actual):\n%s", diff)
	}
}

var (
	lastDay  = time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)
	firstDay = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC)
)

func getDays(t time.Time) int32 { return int32(t.Unix() / 86400) }

func TestInfinityIsTheLastOrFirstDayAndFlagged(t *testing.T) {
	for _, c := range []struct {
		typ                string
		positive, negative any
	}{
		{buildDebeziumSchema("int", "Date"), 2146033979, -2147472691},
		{buildDebeziumSchema("int", "Date"), -2147472692, -2147472691},
		{buildDebeziumSchema("long", "Timestamp"), 9223372036825200000, -9223372036832400000},
		{buildDebeziumSchema("long", "MicroTimestamp"), 9223372036825200000, -9223372036832400000},
		{buildDebeziumSchema("long", "MicroTimestamp"), math.MaxInt64, math.MinInt64},
		{buildLogicalSchema("long", "timestamp-millis"), 9223372036825200000, -9223372036832400000},
		{buildDebeziumSchema("string", "ZonedTimestamp"), "infinity", "-infinity"},
	} {
		table := newVersionedTable(schema.Source{Text: buildRecordSchema(c.typ, `["null",`+c.typ+`]`)}, format.Version2)
		expected := row{"a": lastDay.UnixMicro(), "b": firstDay.UnixMicro()}
		if table.Columns.FindColumn("a").Kind == schema.Date {
			expected = row{"a": getDays(lastDay), "b": getDays(firstDay)}
		}
		checkRow(t, table, encodeValues(c.positive, 1, c.negative), expected)
		checkFlags(t, table, `a="infinity"`, `b="-infinity"`)
	}
}

func TestOtherLargeValuesAreNotInfinity(t *testing.T) {
	date, micros := buildDebeziumSchema("int", "Date"), buildDebeziumSchema("long", "MicroTimestamp")
	src := schema.Source{Text: buildRecordSchema(date, micros, buildDebeziumSchema("long", "NanoTimestamp"), `"long"`)}
	table := newVersionedTable(src, format.Version2)
	checkRow(t, table, encodeValues(20454, 2146033979, math.MaxInt64, math.MinInt64),
		row{"a": int32(20454), "b": int64(2146033979), "c": int64(math.MaxInt64), "d": int64(math.MinInt64)})
	checkFlags(t, table)

	table = newVersionedTable(schema.Source{Text: buildRecordSchema(date, micros)}, format.Version1)
	checkRow(t, table, encodeValues(2146033979, math.MaxInt64), row{"a": int32(2146033979), "b": int64(math.MaxInt64)})
	checkFlags(t, table)
}

func TestInfinityFlagsFollowListsUnionsAndDuplicateMapKeys(t *testing.T) {
	const infinity = 2146033979
	date, last := buildDebeziumSchema("int", "Date"), getDays(lastDay)
	src := schema.Source{Text: buildRecordSchema(`{"type":"array","items":["string",`+date+`]}`, `{"type":"map","values":`+date+`}`)}
	table := newVersionedTable(src, format.Version2)
	checkRow(t, table, encodeValues(2, 1, 5, 1, infinity, 0, 3, "k", infinity, "j", infinity, "k", 7, 0), row{
		"a": []any{row{"string": nil, "int": int32(5)}, row{"string": nil, "int": last}},
		"b": segmenttest.Map{{"j", last}, {"k", int32(7)}},
	})
	checkFlags(t, table, `a[1].element.int="infinity"`, `b[0].value="infinity"`)
}

// The defaults are encoded as the table "field default values" in Avro's specification gives.
func TestDefaultsHaveTheFormOfTheirColumn(t *testing.T) {
	const pair = `{"type":"record","name":"P","fields":[{"name":"x","type":"bytes"},{"name":"y","type":["int","null"],"default":3}]}`
	for _, c := range []struct{ typ, declared, expected string }{
		{`"boolean"`, `false`, `false`},
		{`"long"`, `-9007199254740993`, `-9007199254740993`},
		{`"float"`, `0.100000001`, `0.1`},
		{`"double"`, `"NaN"`, `"NaN"`},
		{`"string"`, `""`, `""`},
		{`"bytes"`, `"\u00ff\u0000"`, `"/wA="`},
		{`{"type":"enum","name":"E","symbols":["A","B"]}`, `"B"`, `"B"`},
		{`["null","string"]`, `null`, ``},
		{`["string","null"]`, `"é"`, `"é"`},
		{`["null",{"type":"int","connect.default":4}]`, `null`, `4`},
		{`{"type":"int","connect.default":4}`, `5`, `5`},
		{`["null","int","string"]`, `"x"`, `{"string":"x"}`},
		{`{"type":"array","items":["null",` + pair + `]}`, `[{"x":"a"},null]`, `[{"x":"YQ==","y":3},null]`},
		{`{"type":"map","values":"int"}`, `{"k":1,"j":2}`, `{"j":2,"k":1}`},
		{buildLogicalSchema("int", "date"), `20526`, `"2026-03-14"`},
		{buildLogicalSchema("int", "time-millis"), `1500`, `1500000`},
		{buildLogicalSchema("long", "timestamp-millis"), `1767225600500`, `"2026-01-01T00:00:00.5Z"`},
		{buildDebeziumSchema("long", "MicroTimestamp"), `0`, `"1970-01-01T00:00:00"`},
		{buildDebeziumSchema("int", "Date"), `-2147472692`, `"9999-12-31"`},
		{buildDebeziumSchema("string", "ZonedTimestamp"), `"2026-01-01T01:00:00+01:00"`, `"2026-01-01T00:00:00Z"`},
		{buildDebeziumSchema("string", "ZonedTimestamp"), `"-infinity"`, `"0001-01-01T00:00:00Z"`},
		{`{"type":"bytes","logicalType":"decimal","precision":10,"scale":2}`, `"\u0004\u00d2"`, `12.34`},
		{buildLogicalSchema("bytes", "big-decimal"), `"\u0002\u00ff\u0004"`, `-0.01`},
		{variableDecimalSchema, `{"scale":1,"value":"\u000f"}`, `1.5`},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, `"0123456789abcdef"`, `"30313233-3435-3637-3839-616263646566"`},
		{`{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`, `"\u0001\u0000\u0000\u0000\u0002\u0000\u0000\u0000\u0000\u0001\u0000\u0000"`, `{"months":1,"days":2,"milliseconds":256}`},

		{`"int"`, `2147483648`, ``},
		{`"int"`, `"1"`, ``},
		{`"string"`, `1`, ``},
		{`"bytes"`, `"\u0100"`, ``},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, `"short"`, ``},
		{`{"type":"enum","name":"E","symbols":["A"]}`, `"B"`, ``},
		{pair, `{"y":1}`, ``},
		{buildLogicalSchema("int", "date"), `3000000`, ``},
	} {
		// The record R is nested in a list, and its field has the default.
		src := schema.Source{Text: `{"type":"array","items":` + buildRecordSchema(c.typ+`,"default":`+c.declared) + `}`}
		for version, expected := range map[format.Version]string{format.Version1: "", format.Version2: c.expected} {
			typ := buildType(src, version)
			if actual := typ.Fields[0].Children[0].Children[0].Default; actual != expected || typ.DiffersFromVersion1 {
				t.Errorf("version %d, %s with default %s: %s, expected %s; DiffersFromVersion1 is %t", version, c.typ, c.declared, actual, expected, typ.DiffersFromVersion1)
			}
		}
	}
}

func TestDefaultThatExpandsExponentiallyIsOmitted(t *testing.T) {
	typ := `{"type":"record","name":"T","fields":[]}`
	for i := range 20 {
		typ = fmt.Sprintf(`{"type":"record","name":"T%d","fields":[{"name":"a","type":{"type":"array","items":%s},"default":[{},{},{},{}]}]}`, i, typ)
	}
	if actual := buildType(schema.Source{Text: typ}, format.Version2).Fields[0].Default; actual != "" {
		t.Errorf("the default has %d bytes, expected none", len(actual))
	}
}

func TestEncryptedFieldsHaveTheirCiphertextAndADoc(t *testing.T) {
	const tagged = `,"confluent:tags":["PII"]`
	src := schema.Source{Encryption: &schema.Encryption{Tags: []string{"PII"}, Paths: []string{"geo.*.x", "R.g"}}, Text: buildRecordSchema(
		`["null","string"],"doc":"The name."`+tagged,
		`{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`+tagged,
		`{"type":"map","values":["int","string"]}`+tagged,
		`"long"`+tagged,
		`"string","confluent:tags":["other"]`,
		`{"type":"record","name":"geo.Place","fields":[{"name":"x","type":"string"},{"name":"y","type":"string"}]}`+tagged,
		buildDebeziumSchema("string", "ZonedTimestamp"),
	)}
	table := newVersionedTable(src, format.Version2)
	checkRow(t, table, encodeValues(1, "AQID", "\x01\x02\x03\x04\x05", 0, 1, "e", "x", "y", "BAUG"), row{
		"a": "AQID", "b": []byte{1, 2, 3, 4, 5}, "c": segmenttest.Map{}, "d": int64(1), "e": "e", "f": row{"x": "x", "y": "y"}, "g": "BAUG",
	})
	const note = schema.EncryptedFieldDoc
	for path, expected := range map[string]string{"a": "The name. " + note, "b": note, "c": note, "d": "", "e": "", "f": "", "f.x": note, "f.y": "", "g": note} {
		if actual := table.Columns.FindColumn(path).Doc; actual != expected {
			t.Errorf("%s has the doc %q, expected %q", path, actual, expected)
		}
	}
	if !buildType(src, format.Version2).DiffersFromVersion1 {
		t.Error("DiffersFromVersion1 is false, although a decimal became binary")
	}
	if typ := buildType(src, format.Version1); typ.Fields[0].Doc != "The name." || typ.Fields[1].Kind != schema.Decimal {
		t.Errorf("version 1 applied the rule: %+v, %+v", typ.Fields[0], typ.Fields[1])
	}
}
