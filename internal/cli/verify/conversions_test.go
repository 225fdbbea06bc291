package verify_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

// changeMember returns a change of the only member of a JSON object. changed may be "".
func changeMember(served, changed string) change {
	c := change{served: `{"x":` + served + "}"}
	if changed != "" {
		c.changed = `{"x":` + changed + "}"
	}
	return c
}

// formatWideObject returns an object of 120 members that are all value.
func formatWideObject(value string) string {
	members := make([]string, 120)
	for i := range members {
		members[i] = fmt.Sprintf(`"f%d":%s`, i, value)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func compressGzip(t *testing.T, text string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write([]byte(text))
	servertest.RequireNoError(t, err)
	servertest.RequireNoError(t, writer.Close())
	return compressed.String()
}

func compressZstd(text string) string { return string(zstd.EncodeTo(nil, []byte(text))) }

func TestInferredValuesAreComparedAfterConversion(t *testing.T) {
	t.Parallel()
	x := changeMember
	mismatches := slices.Repeat([]change{x(`"N/A"`, "")}, 5)
	for name, s := range map[string]scenario{
		"long to double": {fieldCount: 4, flaggedCount: 1, batches: [][]change{
			{x("10", "11"), x("9007199254740992", "9007199254740993")}, {x("10.5", "10")}, {x("9007199254740993", "9007199254740992")},
		}},
		"long to decimal": {fieldCount: 2, batches: [][]change{{x("5", "5.5")}, {x("36893488147419103233", "36893488147419103232")}}},
		"JSON text in a string": {fieldCount: 6, batches: [][]change{
			{x(`"1.0"`, `"1"`), x(`"\"a\""`, `"a"`)}, {x("42", "43"), x("true", "false"), x(`{"a":[1]}`, `{"a":["1"]}`), x("[NaN]", "[null]")},
		}},
		"quoted numbers":  {fieldCount: 5, flaggedCount: 1, batches: [][]change{{x("7", `"007"`), x("7", `"+7"`)}, {x(`"12"`, `"13"`), x("10.0", "10.1"), x(`"007"`, "7")}}},
		"quoted booleans": {fieldCount: 2, batches: [][]change{{x("true", `"TRUE"`)}, {x(`"false"`, `"true"`)}}},
		"non-finite doubles": {fieldCount: 5, batches: [][]change{
			{x("0.0", "1e-400"), x("1.5", "")}, {x("NaN", "Infinity"), x(`"Infinity"`, "1e400"), x("-Infinity", "Infinity")},
		}},
		"timestamps without a zone": {fieldCount: 4, flaggedCount: 1, batches: [][]change{
			{x(`"2026-03-01T10:00:00"`, `"2026-03-01T10:00:00Z"`), x(`"2026-03-02 11:30:00.250"`, `"2026-03-02 11:30:00"`)},
			{x(`"2026-03-01T10:00:00Z"`, `"2026-03-01T10:00:00"`), x(`"2026-03-01T10:00:00.0000001"`, `"2026-03-01T10:00:00"`)},
		}},
		"timestamps with a zone": {fieldCount: 3, batches: [][]change{{
			x(`"2026-03-01T10:00:00Z"`, `"2026-03-01T10:00:00"`), x(`"2026-03-01T10:00:00Z"`, `"2026-03-01T10:00:00.0000001Z"`), x(`"2016-12-31t23:59:60z"`, `"2016-12-31T23:59:59Z"`),
		}}},
		"dates":         {fieldCount: 2, batches: [][]change{{x(`"2026-03-04"`, `"2026-03-05"`), x(`"1970-01-02"`, "1")}}},
		"empty values":  {fieldCount: 1, batches: [][]change{{x("null", "0"), x("[]", "[0]"), x(`{"a":{}}`, `{"a":{"b":0}}`), {served: "{}"}}, {x(`{"a":{"b":3}}`, "{}")}}},
		"names by case": {fieldCount: 3, batches: [][]change{{{served: `{"NAME":"a"}`, changed: `{"name":"a"}`}, {served: `{"name":"a"}`, changed: `{"NAME":"a"}`}, {served: `{"name":"b"}`}}}},
		"flags in collections": {fieldCount: 10, flaggedCount: 3, batches: [][]change{
			{{served: `{"tags":[1],"items":[{"qty":1}],"attrs":{"17":1}}`}},
			{
				{served: `{"tags":[1,"a"]}`, changed: `{"tags":[1,"b"]}`},
				{served: `{"items":[{"qty":"many"},{"qty":2},{"qty":3}]}`, changed: `{"items":[{"qty":"few"},{"qty":2},{"qty":3}]}`},
				{served: `{"attrs":{"18":"a","19":1}}`, changed: `{"attrs":{"18":"b","19":1}}`},
			},
		}},
		"flags in a key":       {isKey: true, fieldCount: 2, flaggedCount: 1, batches: [][]change{{x("1", "2")}, {x(`"N/A"`, "")}}},
		"mismatches to string": {fieldCount: 7, batches: [][]change{{x("30", "31"), x("1e2", "1e3")}, mismatches}},
		"canonical text in history": {patch: admin.Patch{History: new(table.Forever)}, fieldCount: 8, batches: [][]change{
			{x("1.50", "1.51"), x("0.10000000000000000001", "0.11")}, {x(`"12.50"`, `"12.51"`)}, mismatches,
		}},
		"JSON text in history": {patch: admin.Patch{History: new(table.Forever)}, fieldCount: 7, batches: [][]change{
			{x(`{"b":1.50,"a":null,"c":[],"s":"a","at":"2026-03-01T10:00:00+01:00"}`, `{"b":1.50,"a":0,"c":[],"s":"a","at":"2026-03-01T10:00:00+01:00"}`)},
			{x(`{"b":"2.50","s":[7]}`, `{"b":"2.50","s":[8]}`)}, mismatches,
		}},
		"the column value": {fieldCount: 3, batches: [][]change{{{served: "[1,2]", changed: "[2,1]"}, {served: "[4]", changed: "4"}}}},
		"lines of text":    {fieldCount: 2, batches: [][]change{{{served: "GET /", changed: "GET /a"}, {served: "PUT /"}}}},
		"compressed values": {fieldCount: 2, batches: [][]change{{
			{served: compressGzip(t, `{"x":1}`), changed: compressGzip(t, `{"x":2}`)}, {served: compressZstd(`{"x":1}`), changed: compressZstd(`{"x":2}`)},
		}}},
	} {
		t.Run(name, s.run)
	}
}

func TestValuesOfFixedColumnTypesAreCompared(t *testing.T) {
	t.Parallel()
	x := changeMember
	for columnType, c := range map[string]struct {
		changes      []change
		flaggedCount int64
	}{
		"decimal(12,2)":  {[]change{x("0.10", "0.101"), x(`"19.99"`, "19.98"), x("0.001", "0")}, 1},
		"int":            {[]change{x("1.0", "2"), x("2147483648", "-2147483648")}, 1},
		"float":          {[]change{x("0.1", "0.2"), x("16777216", "16777217")}, 0},
		"timestamptz:s":  {[]change{x("1767225600", "1767225600000000"), x("-1.5", "-1"), x(`"2026-01-01T00:00:00Z"`, "1767225601")}, 0},
		"timestamptz:ms": {[]change{x("1767225600123", "1767225600.123"), x(`"5"`, "6"), x("true", "false")}, 1},
		"timestamp:us":   {[]change{x("1767225600123456", "1767225600123457")}, 0},
		"timestamptz":    {[]change{x(`"1970-01-01T00:00:00.000005Z"`, "5")}, 0},
		"date":           {[]change{x(`"2026-01-01"`, `"2026-01-01T00:00:00Z"`)}, 0},
		"time":           {[]change{x(`"10:00:00.5"`, `"10:00:00"`)}, 0},
		"json":           {[]change{x(`"7"`, "7"), x(`{"a":1}`, `{"a":2}`)}, 0},
		"string":         {[]change{x("1.50", "1.6"), x("[1]", "[]")}, 0},
		"binary":         {[]change{x(`"AQ=="`, `"Ag=="`)}, 0},
	} {
		t.Run(columnType, scenario{
			patch: admin.Patch{Columns: map[string]string{"x": columnType}}, batches: [][]change{c.changes}, fieldCount: int64(len(c.changes)), flaggedCount: c.flaggedCount,
		}.run)
	}
	t.Run("list element", scenario{
		patch: admin.Patch{Columns: map[string]string{"x.element": "timestamptz:ms"}}, batches: [][]change{{x("[5]", "[6]")}}, fieldCount: 1,
	}.run)
}

func TestValuesOfAChangedAvroTypeAreComparedInEveryColumn(t *testing.T) {
	t.Parallel()
	formatDecimal := func(scale int) string {
		return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":12,"scale":%d}`, scale)
	}
	const item = `{"type":"array","items":{"type":"record","name":"Item","fields":[{"name":"qty","type":%q}]}}`
	for name, c := range map[string]struct {
		// The record of version 0 is first served, then changed. The record of version 1 has newValue.
		oldType, served, changed, newType, newValue string
		flaggedCount                                int64
	}{
		"int to string":        {`"int"`, "10115", "10116", `"string"`, `"EC1A"`, 0},
		"long to double":       {`"long"`, "9007199254740992", "9007199254740993", `"double"`, "10.5", 0},
		"inexact double":       {`"long"`, "9007199254740993", "9007199254740995", `"double"`, "10.5", 1},
		"float to string":      {`"float"`, "0.1", "0.2", `"string"`, `"a"`, 0},
		"string to long":       {`"string"`, `"12"`, `"12.0"`, `"long"`, "30", 0},
		"text that is flagged": {`"string"`, `"many"`, `"few"`, `"long"`, "30", 1},
		"decimal scale":        {formatDecimal(2), `"\u0004\u00d2"`, `"\u0004\u00d3"`, formatDecimal(4), `"\u0001"`, 0},
		"lost decimal digits":  {formatDecimal(4), `"\u0001"`, `"\u0002"`, formatDecimal(2), `"\u0001"`, 1},
		"bytes to string":      {`"bytes"`, `"abc"`, `"abd"`, `"string"`, `"a"`, 0},
		"invalid UTF-8":        {`"bytes"`, `"\u00ff"`, `"\u00fe"`, `"string"`, `"a"`, 1},
		"value to union":       {`"long"`, "1", "2", `["long","string"]`, `"a"`, 0},
		"union to value":       {`["long","string"]`, `"1"`, "1", `"long"`, "2", 0},
		"timestamp to string":  {`{"type":"long","logicalType":"timestamp-millis"}`, "5", "6", `"string"`, `"a"`, 0},
		"time to string":       {`{"type":"int","logicalType":"time-millis"}`, "5", "6", `"string"`, `"a"`, 0},
		"string to date":       {`"string"`, `"2026-01-01"`, `"2026-01-02"`, `{"type":"int","logicalType":"date"}`, "1", 0},
		"date to timestamp":    {`{"type":"int","logicalType":"date"}`, "1", "2", `{"type":"long","logicalType":"local-timestamp-millis"}`, "5", 0},
		"member of a union":    {`["null","long",` + fmt.Sprintf(item, "string") + "]", `[{"qty":"many"}]`, `[{"qty":"few"}]`, `["null","long",` + fmt.Sprintf(item, "long") + "]", "1", 1},
		"infinity to union":    {`{"type":"int","connect.name":"io.debezium.time.Date"}`, "2146033979", "-2147472691", `["long","string"]`, "1", 1},
		"zone is not guessed":  {`{"type":"long","logicalType":"local-timestamp-millis"}`, "5", "6", `{"type":"long","logicalType":"timestamp-millis"}`, "5", 1},
		"list to string":       {fmt.Sprintf(item, "double"), `[{"qty":0.5}]`, `[{"qty":1.5}]`, `"string"`, `"a"`, 0},
		"member in a list":     {fmt.Sprintf(item, "string"), `[{"qty":"many"}]`, `[{"qty":"few"}]`, fmt.Sprintf(item, "long"), `[{"qty":1}]`, 1},
		"map value":            {`{"type":"map","values":"string"}`, `{"a":"b"}`, `{"a":"c"}`, `{"type":"map","values":"long"}`, `{"a":1}`, 1},
	} {
		const record = `{"type":"record","name":"R","fields":[{"name":"x","type":%s}]}`
		newRecord := changeMember(c.newValue, "")
		newRecord.version = 1
		t.Run(name, scenario{
			language: sr.TypeAvro, schemas: []string{fmt.Sprintf(record, c.oldType), fmt.Sprintf(record, c.newType)},
			batches: [][]change{{changeMember(c.served, c.changed)}, {newRecord}}, fieldCount: 2, flaggedCount: c.flaggedCount,
		}.run)
	}
}

func TestDeclaredValuesAreComparedUnderEachRule(t *testing.T) {
	t.Parallel()
	x := changeMember
	const (
		record   = `{"type":"record","name":%q,"fields":[{"name":%q,"aliases":["old"],"type":%q}]}`
		infinite = `{"type":"record","name":"R","fields":[{"name":"day","type":{"type":"int","connect.name":"io.debezium.time.Date"}},
			{"name":"at","type":{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}},
			{"name":"zoned","type":{"type":"string","connect.name":"io.debezium.time.ZonedTimestamp"}}]}`
		positive = `{"day":2146033979,"at":9223372036854775807,"zoned":"infinity"}`
		negative = `{"day":-2147472691,"at":-9223372036832400000,"zoned":"-infinity"}`
		finite   = `{"day":2932896,"at":253402214400000000,"zoned":"9999-12-31T00:00:00Z"}`
		envelope = `{"schema":{"type":"struct","fields":[{"field":"day","type":"int32","name":"io.debezium.time.Date"},
			{"field":"at","type":"int64","name":"io.debezium.time.MicroTimestamp"},{"field":"zoned","type":"string","name":"io.debezium.time.ZonedTimestamp"}]},"payload":`
	)
	infinities := []change{{served: positive, changed: negative}, {served: negative, changed: positive}, {served: positive, changed: finite}, {served: finite, changed: positive}}
	var inEnvelopes []change
	for _, c := range infinities {
		inEnvelopes = append(inEnvelopes, change{served: envelope + c.served + "}", changed: envelope + c.changed + "}"})
	}
	for name, s := range map[string]scenario{
		"infinities in Avro":      {language: sr.TypeAvro, schemas: []string{infinite}, batches: [][]change{infinities}, fieldCount: 12, flaggedCount: 9},
		"infinities in keys":      {language: sr.TypeAvro, schemas: []string{infinite}, batches: [][]change{infinities}, fieldCount: 12, flaggedCount: 9, isKey: true},
		"infinities in envelopes": {batches: [][]change{inEnvelopes}, fieldCount: 12, flaggedCount: 9},
		"renamed record type": {
			language: sr.TypeAvro, schemas: []string{fmt.Sprintf(record, "east.Value", "x", "long"), fmt.Sprintf(record, "west.Order", "x", "long")},
			batches: [][]change{{x("1", "2")}, {{1, `{"x":3}`, `{"x":4}`}}}, fieldCount: 2,
		},
		"renamed field of another type": {
			language: sr.TypeAvro, schemas: []string{fmt.Sprintf(record, "R", "old", "string"), fmt.Sprintf(record, "R", "x", "long")},
			batches:    [][]change{{{0, `{"old":"1"}`, `{"old":"2"}`}, {0, `{"old":"many"}`, `{"old":"few"}`}}, {{1, `{"x":3}`, `{"x":4}`}}},
			fieldCount: 3, flaggedCount: 1, notCompared: map[string]int64{"rename": 2},
		},
		"infinities in an event type": {
			language: sr.TypeAvro, schemas: []string{"[" + infinite + "," + fmt.Sprintf(record, "Other", "x", "long") + "]"},
			batches: [][]change{infinities}, fieldCount: 12, flaggedCount: 9,
		},
		"infinity in a renamed field": {
			language: sr.TypeAvro, schemas: []string{infinite, strings.Replace(infinite, `"name":"day"`, `"name":"due","aliases":["day"]`, 1)},
			batches:    [][]change{{infinities[0]}, {{version: 1, served: strings.Replace(finite, "day", "due", 1)}}},
			fieldCount: 5, flaggedCount: 3, notCompared: map[string]int64{"rename": 1},
		},
		"more flags than _kafka_error names": {
			language: sr.TypeJSON, schemas: []string{`{"type":"object","properties":` + formatWideObject(`{"type":"integer"}`) + "}"},
			batches: [][]change{{{served: formatWideObject(`"a"`), changed: formatWideObject(`"b"`)}}}, fieldCount: 120, flaggedCount: 120,
		},
		"flag in an event type": {
			language: sr.TypeJSON, fieldCount: 3, flaggedCount: 1,
			schemas: []string{`{"oneOf":[{"title":"Placed","type":"object","properties":{"id":{"type":"integer"},"at":{"type":"string","format":"date"}}},
				{"title":"Voided","type":"object","properties":{"reason":{"type":"string"}}}]}`},
			batches: [][]change{{{served: `{"id":1,"at":"soon"}`, changed: `{"id":1,"at":"later"}`}, {served: `{"reason":"a"}`, changed: `{"reason":"b"}`}}},
		},
		"JSON Schema": {
			language: sr.TypeJSON, fieldCount: 5, flaggedCount: 1,
			schemas: []string{`{"type":"object","properties":{"x":{"type":"integer"}}}`, `{"type":"object","properties":{"x":{"type":"integer"},"y":{"type":"integer"}}}`},
			batches: [][]change{{x(`"12"`, "13"), x(`"N/A"`, "null"), {0, `{"y":1}`, `{"y":2}`}, {0, "{}", `{"y":2}`}, {0, `{"z":1}`, "{}"}}, {{1, `{"y":1}`, `{"y":2}`}}},
		},
		"proto2 default": {
			language: sr.TypeProtobuf, fieldCount: 3,
			schemas: []string{`syntax = "proto2"; message Job { optional int32 retries = 1 [default = 5]; optional int32 priority = 2; }`},
			batches: [][]change{{{served: "\x00", changed: "\x00\x08\x00"}, {served: "\x00\x08\x00", changed: "\x00"}, {served: "\x00", changed: "\x00\x10\x00"}}},
		},
		"Protobuf's common types": {
			language: sr.TypeProtobuf, fieldCount: 11, flaggedCount: 2,
			schemas: []string{`syntax = "proto3"; package shop; import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "google/type/date.proto";
				import "google/type/timeofday.proto"; import "google/protobuf/any.proto"; import "google/protobuf/struct.proto"; import "google/protobuf/duration.proto";
				message Event {
					confluent.type.Decimal amount = 1 [(confluent.field_meta) = {params: [{key: "precision", value: "10"}, {key: "scale", value: "2"}]}];
					confluent.type.Decimal rate = 2; google.type.Date day = 3; google.type.TimeOfDay starts = 4; google.protobuf.Any detail = 5;
					google.protobuf.Value attribute = 6; google.protobuf.Duration length = 7; }
				message Refund { int32 cents = 1; }`},
			batches: [][]change{{
				{served: "\x00\x0a\x06\x0a\x02\x04\xd2\x18\x02", changed: "\x00\x0a\x06\x0a\x02\x04\xd2\x18\x01"},
				{served: "\x00\x0a\x06\x0a\x02\x04\xd2\x18\x04", changed: "\x00\x0a\x06\x0a\x02\x04\xd2\x18\x05"}, // more digits than the scale
				{served: "\x00\x12\x06\x0a\x02\x04\xd2\x18\x04", changed: "\x00\x12\x06\x0a\x02\x04\xd2\x18\x03"},
				{served: "\x00\x1a\x07\x08\xea\x0f\x10\x03\x18\x0e", changed: "\x00\x1a\x07\x08\xea\x0f\x10\x02\x18\x2a"}, // March 14, and February 42
				{served: "\x00\x1a\x04\x10\x03\x18\x0e", changed: "\x00\x1a\x04\x10\x03\x18\x0f"},                         // no year
				{served: "\x00\x22\x04\x08\x09\x10\x1e", changed: "\x00\x22\x04\x08\x09\x10\x1f"},
				{served: "\x00\x2a\x12\x0a\x0c/shop.Refund\x12\x02\x08\x01", changed: "\x00\x2a\x12\x0a\x0c/shop.Refund\x12\x02\x08\x02"},
				{served: "\x00\x2a\x12\x0a\x0c/shop.Hidden\x12\x02\x08\x01", changed: "\x00\x2a\x12\x0a\x0c/shop.Hidden\x12\x02\x08\x02"},
				{served: "\x00\x32\x06\x1a\x04true", changed: "\x00\x32\x02\x20\x01"},
				{served: "\x00\x3a\x02\x08\x5a", changed: "\x00\x3a\x02\x08\x5b"},
			}},
		},
	} {
		t.Run(name, s.run)
	}
}
