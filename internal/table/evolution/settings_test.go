package evolution_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// Each case fixes the type between two records, and then undoes that.
func TestFixedTypeConvertsOldAndNewRows(t *testing.T) {
	t.Parallel()
	all, binaryFormats := append([]string{plainJSONFormat}, declaredFormats...), []string{avroFormat, protobufFormat}
	jsonFormats, typedFormats := []string{plainJSONFormat, jsonSchemaFormat, connectFormat}, []string{avroFormat, protobufFormat, connectFormat}
	for _, c := range []struct {
		formats                          []string
		from, value, fixedType, expected string
	}{
		{all, "string", `"true"`, "boolean", `true`},
		{all, "long", `77`, "boolean", flagged + `77`},
		{all, "long", `12`, "int", `12`},
		{all, "long", `2147483648`, "int", flagged + `2147483648`},
		{all, "double", `12`, "long", `12`},
		{all, "double", `12.5`, "long", flagged + `12.5`},
		{all, "string", `"12"`, "long", `12`},
		{all, "string", `"abcd"`, "long", flagged + `"abcd"`},
		{all, "double", `0.1`, "float", `0.1`},
		{all, "double", `0.123456789`, "float", flagged + `0.123456789`},
		{all, "long", `12`, "double", `12`},
		{all, "long", `9007199254740993`, "double", flagged + `9007199254740993`},
		{all, "double", `19.99`, "decimal(12,2)", `19.99`},
		{all, "double", `19.999`, "decimal(12,2)", flagged + `19.999`},
		{all, "string", `"19.99"`, "decimal(12,2)", `19.99`},
		{all, "long", `-5`, "decimal(12,2)", `-5.00`},
		{all, "string", `"2026-03-14"`, "date", `2026-03-14`},
		{all, "long", `34200000000`, "time", `34200000000`},
		{all, "string", `"2026-03-14T09:30:00"`, "timestamp", `2026-03-14T09:30:00`},
		{all, "string", `"2026-03-14T09:30:00Z"`, "timestamptz", `2026-03-14T09:30:00Z`},
		{all, "string", `"2026-03-14T09:30:00Z"`, "timestamp", flagged + `"2026-03-14T09:30:00Z"`},
		{all, "long", `1773480600`, "timestamptz", flagged + `1773480600`},
		{all, "long", `1773480600`, "timestamptz:s", `2026-03-14T09:30:00Z`},
		{all, "double", `1773480600.5`, "timestamptz:s", `2026-03-14T09:30:00.5Z`},
		{all, "long", `1773480600123`, "timestamptz:ms", `2026-03-14T09:30:00.123Z`},
		{all, "long", `1773480600123`, "timestamptz:s", flagged + `1773480600123`},
		{all, "string", `"1773480600123456"`, "timestamptz:us", `2026-03-14T09:30:00.123456Z`},
		{all, "long", `-1000`, "timestamp:ms", `1969-12-31T23:59:59`},
		{all, "timestamptz", `"2026-03-14T09:30:00Z"`, "timestamptz:ms", `2026-03-14T09:30:00Z`},
		{all, "long", `12`, "string", `"12"`},
		{all, "date", `"2026-03-14"`, "string", `"2026-03-14"`},
		{all, "struct<a long>", `{"a":1}`, "string", `"{\"a\":1}"`},
		{all, "string", `"123e4567-e89b-12d3-a456-426614174000"`, "uuid", `"123e4567-e89b-12d3-a456-426614174000"`},
		{all, "string", `"abcd"`, "json", `"\"abcd\""`},
		{all, "list<long>", `[1,2]`, "json", `"[1,2]"`},
		{all, "struct<a long>", `{"a":1}`, "long", flagged + `{"a":1}`},
		{jsonFormats, "string", `"YWJj"`, "binary", `0x616263`},
		{binaryFormats, "string", `"YWJj"`, "fixed[4]", `0x59574a6a`},
		{typedFormats, "binary", `"abcd"`, "string", `"abcd"`},
		{typedFormats, "binary", `"\u00ff"`, "string", flagged + `"/w=="`},
		{typedFormats, "binary", `"abc"`, "json", `"\"YWJj\""`},
		{typedFormats, "binary", `"\u00d7m\u00f8"`, "long", flagged + `"1234"`},
		{typedFormats, "decimal(10,2)", `0.1`, "double", `0.1`},
		{typedFormats, "decimal(10,3)", `1.25`, "decimal(12,2)", `1.25`},
		{binaryFormats, "decimal(30,20)", `0.12345678901234567891`, "double", flagged + `0.12345678901234567891`},
		{typedFormats, "date", `"2026-03-14"`, "timestamp", `2026-03-14T00:00:00`},
	} {
		for _, format := range c.formats {
			t.Run(fmt.Sprintf("%s %s as %s in %s", c.from, c.value, c.fixedType, format), func(t *testing.T) {
				tp, l := newTopic(t), selectLayout(format, c.from)
				record := tp.registerVersion(format, 1, l.buildType(c.from)).encodeRecord(l.formatRecords(c.value)[0])
				tp.produceRecords(record)
				columns, original := formatColumns(tp.getMapping().Columns.Values), tp.readHistory()[0]

				tp.setColumnType(c.fixedType, l.listPaths()...)
				tp.produceRecords(record)
				columnType, _, _ := strings.Cut(c.fixedType, ":")
				columnType = cmp.Or(map[string]string{"uuid": "string", "fixed[4]": "binary"}[columnType], columnType)
				l.checkValues(tp, tp.readHistory(), columnType, c.expected, c.expected)
				requireEqual(t, "rows that are converted to the same mapping", tp.readSegments(tp.convertSegment(tp.history[1])...), tp.readSegments(tp.history[1]))

				tp.setColumnType("auto", l.listPaths()...)
				tp.checkColumns(columns)
				requireEqual(t, "rows after auto", tp.readHistory(), []row{original, original})
			})
		}
	}
}

func TestFixedTypeThatIsSetFirstReadsDigitsAndNeverChanges(t *testing.T) {
	tp, l := newTopic(t), layout(allPositions)
	tp.setColumnType("decimal(30,20)", l.listPaths()...)
	tp.produceValues(l.formatRecords(`0.12345678901234567891`)...)
	tp.produceValues(l.formatRecords(slices.Repeat([]string{`"N/A"`}, 12)...)...)
	l.checkValues(tp, tp.readRows()[:2], "decimal(30,20)", `0.12345678901234567891`, flagged+`"N/A"`)
	tp.setColumnType("auto", l.listPaths()...)
	l.checkValues(tp, tp.readHistory()[1:2], "string", `"N/A"`)
}

func TestFixedTypeReplacesAnother(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ format, from, value, first, second, columnType, expected string }{
		{plainJSONFormat, "long", `1773480600`, "timestamptz:ms", "timestamptz:s", "timestamptz", `2026-03-14T09:30:00Z`},
		{avroFormat, "long", `1773480600`, "timestamptz:ms", "timestamptz:s", "timestamptz", `2026-03-14T09:30:00Z`},
		{avroFormat, "timestamptz", `"1970-01-02T00:00:00Z"`, "timestamptz:ms", "timestamptz:s", "timestamptz", `1970-01-02T00:00:00Z`},
		{avroFormat, "binary", `"abc"`, "long", "string", "string", `"abc"`},
		{avroFormat, "binary", `"abcd"`, "string", "long", "long", flagged + `"YWJjZA=="`},
		{avroFormat, "string", `"abcd"`, "long", "binary", "binary", `0x61626364`},
		{avroFormat, "string", `"abcd"`, "json", "binary", "binary", `0x61626364`},
		{jsonSchemaFormat, "string", `"YWJj"`, "long", "binary", "binary", `0x616263`},
		{protobufFormat, "string", `"09:30:00.5"`, "long", "time", "time", `34200500000`},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			tp, l := newTopic(t), layout(allPositions)
			tp.setColumnType(c.first, l.listPaths()...)
			tp.produceRecords(tp.registerVersion(c.format, 1, l.buildType(c.from)).encodeRecord(l.formatRecords(c.value)[0]))
			tp.setColumnType(c.second, l.listPaths()...)
			l.checkValues(tp, tp.readRows(), c.columnType, c.expected)
		})
	}
}

func TestNanosecondsAreTruncatedToAFixedTimestamp(t *testing.T) {
	tp := newTopic(t)
	tp.produceValues(tp.registerAvro("Row", `{"name":"x","type":{"type":"long","logicalType":"timestamp-nanos"}}`) + string(binary.AppendVarint(nil, -1500)))
	tp.setColumnType("timestamptz", "x")
	const truncated = `{_kafka_extra:{"x":-1500},x:1969-12-31T23:59:59.999998Z}`
	checkRows(t, tp.readRows(), truncated)
	checkRows(t, tp.readSegments(tp.convertSegment(tp.history[0])...), truncated)
	tp.setColumnType("auto", "x")
	checkRows(t, tp.readRows(), `{x:-1500}`)
}

func TestFixedTypeAndItsFlagsFollowARename(t *testing.T) {
	tp := newTopic(t)
	tp.setColumnType("long", "OLD")
	first := tp.registerProtobuf(`syntax = "proto3"; message Row { string old = 1; int64 n = 2; }`)
	tp.produceValues(first+"\x0a\x012", first+"\x0a\x01x")
	tp.produceValues(tp.registerProtobuf(`syntax = "proto3"; message Row { string new = 1; int64 n = 2; }`) + "\x0a\x013")
	for _, typeName := range []string{"string", "int"} {
		tp.setColumnType(typeName, "n")
	}
	checkRows(t, tp.readRows(), `{n:0,new:2}`, `{_kafka_error:value: flagged, see _kafka_extra: new,_kafka_extra:{"new":"x"},n:0}`, `{n:0,new:3}`)
	tp.setColumnType("auto", "OLD")
	checkRows(t, tp.readRows(), `{n:0,new:"2"}`, `{n:0,new:"x"}`, `{n:0,new:"3"}`)
}

func TestFieldWithAFixedTypeHasOneColumnUntilAuto(t *testing.T) {
	for _, typeName := range []string{"string", "long", "double", "int"} {
		t.Run(typeName, func(t *testing.T) {
			tp := newTopic(t)
			first, second := tp.registerAvro("Row", `{"name":"x","type":"long"}`), tp.registerAvro("Row", `{"name":"x","type":"string"}`)
			tp.registerAvro("Row", `{"name":"x","type":"double"}`) // no record uses it
			tp.setColumnType(typeName, "x")
			tp.produceValues(first+"\x02", second+"\x022")
			tp.checkColumns("x " + typeName)
			tp.setColumnType("auto", "x")
			checkRows(t, tp.readRows(), `{x:"1",x_long:1}`, `{x:"2"}`)
		})
	}
}

func TestFixedTypeThatAnUnusedVersionHasIsReplaced(t *testing.T) {
	tp := newTopic(t)
	first := tp.registerAvro("Row", `{"name":"x","type":"long"}`)
	tp.registerAvro("Row", `{"name":"x","type":"double"}`)
	tp.setColumnType("double", "x")
	tp.produceValues(first + "\x02")
	tp.setColumnType("string", "x")
	checkRows(t, tp.readRows(), `{x:"1"}`)
}

func TestChangeOfFormatDecodesHistoryAgain(t *testing.T) {
	pin := func(language schema.Language, text string) evolution.FormatOverride {
		return evolution.FormatOverride{Format: decode.Pinned, Schema: &schema.Source{Language: language, Text: text}}
	}
	asText, asJSON, asBytes := evolution.FormatOverride{Format: decode.Text}, evolution.FormatOverride{Format: decode.JSON}, evolution.FormatOverride{Format: decode.Bytes}
	const longField = `{"name":"id","type":"long"}`
	for name, c := range map[string]struct {
		from, to        evolution.FormatOverride
		value, expected string
	}{
		"text to JSON":         {asText, asJSON, `{"id":1}`, `{id:1}`},
		"JSON to text":         {asJSON, asText, `{"id":1}`, `{value:"{\"id\":1}"}`},
		"JSON to bytes":        {asJSON, asBytes, `{"a":1}`, `{_kafka_value:0x7b2261223a317d}`},
		"text to detection":    {asText, evolution.FormatOverride{}, `{"id":1}`, `{id:1}`},
		"long to bytes":        {evolution.FormatOverride{Format: decode.Long}, asBytes, "12345678", `{_kafka_value:0x3132333435363738}`},
		"bytes to Avro":        {asBytes, pin(schema.Avro, formatAvroRecord("Row", longField)), "\x02", `{id:1}`},
		"JSON to JSON Schema":  {asJSON, pin(schema.JSONSchema, `{"properties":{"id":{"type":"string"}}}`), `{"id":1,"n":2}`, `{_kafka_extra:{"n":2},id:"1"}`},
		"Avro to renamed Avro": {pin(schema.Avro, formatAvroRecord("Row", longField)), pin(schema.Avro, formatAvroRecord("New", `{"name":"n","type":"long","aliases":["id"]}`)), "\x02", `{n:1}`},
		"wrong to right Avro":  {pin(schema.Avro, formatAvroRecord("Row", longField)), pin(schema.Avro, formatAvroRecord("Row", longField, `{"name":"n","type":"long"}`)), "\x02\x04", `{id:1,n:2}`},
	} {
		t.Run(name, func(t *testing.T) {
			tp := newTopic(t)
			tp.setValueFormat(c.from)
			tp.produceValues(c.value)
			tp.setValueFormat(c.to)
			checkRows(t, tp.readRows(), c.expected)
		})
	}
}

func TestUpgradeMovesValuesFromExtraToTheirColumns(t *testing.T) {
	l := layout(allPositions)
	for format, expected := range map[string][]string{
		plainJSONFormat:  {"double", `10`, `12`, `10.5`, flagged + `"N/A"`},
		jsonSchemaFormat: {"long", `10`, `12`, flagged + `10.5`, flagged + `"N/A"`},
	} {
		t.Run(format, func(t *testing.T) {
			tp := newVersion1Topic(t)
			v := tp.registerVersion(format, 1, l.buildType("long"))
			for _, record := range l.formatRecords(`10`, `"12"`, `10.5`, `"N/A"`) {
				tp.produceRecords(v.encodeRecord(record))
			}
			l.checkValues(tp, tp.readHistory(), "long", `10`, `null`, `null`, `null`)
			tp.applySettings()
			l.checkValues(tp, tp.readRows(), expected[0], expected[1:]...)
			requireEqual(t, "whether the first segment was rewritten, and the blocking revision", []any{tp.history[0].IsConverted, tp.getMapping().BlockingRevision}, []any{false, int32(0)})
		})
	}
}
