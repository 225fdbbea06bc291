package avro_test

import (
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/frazil-io/frazil/internal/decode/avro"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

type (
	row     = segmenttest.Row
	decimal = segmenttest.Decimal
)

func mustSucceed[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// encodeValues writes an int as a long, a string with a length prefix, and a []byte unchanged.
func encodeValues(values ...any) (b []byte) {
	for _, v := range values {
		switch v := v.(type) {
		case int:
			b = binary.AppendVarint(b, int64(v))
		case string:
			b = append(binary.AppendVarint(b, int64(len(v))), v...)
		default:
			b = mustSucceed(binary.Append(b, binary.LittleEndian, v))
		}
	}
	return b
}

// buildRecordSchema returns the schema of a record R with fields a, b, c and so on.
func buildRecordSchema(types ...string) string {
	var fields []string
	for i, typ := range types {
		fields = append(fields, fmt.Sprintf(`{"name":"%c","type":%s}`, 'a'+i, typ))
	}
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

func newTable(text string, references ...schema.Reference) *formattest.Table {
	return mustSucceed(formattest.NewTable(mustSucceed(avro.Parse(schema.Source{Text: text, References: references}, format.Version1)), 0))
}

func checkRow(t *testing.T, table *formattest.Table, payload []byte, expected row) {
	t.Helper()
	table.Reset()
	if err := table.Append(payload); err != nil {
		t.Fatalf("%x: %v", payload, err)
	}
	if diff := cmp.Diff([]row{expected}, mustSucceed(table.ReadRows())); diff != "" {
		t.Errorf("%x (-expected +actual):\n%s", payload, diff)
	}
}

// checkField checks the column type and the decoded value of a field of Avro type typ.
func checkField(t *testing.T, typ, expectedType string, expected any, values ...any) {
	t.Helper()
	table := newTable(buildRecordSchema(typ))
	if c := table.Columns.FindColumn("a"); strings.TrimSpace(c.String()+" "+c.FormatDescription()) != expectedType {
		t.Errorf("%s is %s %s, expected %s", typ, c.Type, c.FormatDescription(), expectedType)
	}
	checkRow(t, table, encodeValues(values...), row{"a": expected})
}

func buildLogicalSchema(typ, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, typ, name)
}

const (
	pointSchema           = `{"type":"record","name":"Point","namespace":"geo","fields":[{"name":"x","type":"int"}]}`
	variableDecimalSchema = `{"type":"record","name":"VariableScaleDecimal","namespace":"io.debezium.data",
		"fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`
)

func TestUnionWithNullInEitherOrderIsOptional(t *testing.T) {
	table := newTable(buildRecordSchema(`["null","long"]`, `["long","null"]`))
	checkRow(t, table, encodeValues(1, 5, 1), row{"a": int64(5), "b": nil})
	checkRow(t, table, encodeValues(0, 0, 6), row{"a": nil, "b": int64(6)})
}

func TestOtherUnionIsAStructNamedAfterItsBranches(t *testing.T) {
	table := newTable(buildRecordSchema(`["int","null",` + pointSchema + `,{"type":"array","items":"int"}]`))
	checkRow(t, table, encodeValues(0, 7), row{"a": row{"int": int32(7), "Point": nil, "array": nil}})
	checkRow(t, table, encodeValues(1), row{"a": nil})
	checkRow(t, table, encodeValues(2, 7), row{"a": row{"int": nil, "Point": row{"x": int32(7)}, "array": nil}})
	sameShortNames := newTable(buildRecordSchema(`[` + pointSchema + `,` + strings.Replace(pointSchema, "geo", "ui", 1) + `]`))
	checkRow(t, sameShortNames, encodeValues(1, 7), row{"a": row{"geo_Point": nil, "ui_Point": row{"x": int32(7)}}})
}

func TestExplicitNullIsNotReplacedByTheDefault(t *testing.T) {
	checkField(t, `["string","null"],"default":"none"`, "string", nil, 1)
}

func TestDefaultOfTheWrongTypeIsIgnored(t *testing.T) {
	checkField(t, `"long","default":"soon"`, "long", int64(3), 3)
}

func TestNamedTypeUsedTwiceIsTwoStructs(t *testing.T) {
	checkRow(t, newTable(buildRecordSchema(pointSchema, `"geo.Point"`)), encodeValues(1, 2), row{"a": row{"x": int32(1)}, "b": row{"x": int32(2)}})
}

func TestRecursiveTypeIsJSONTextFromThePointOfRecursion(t *testing.T) {
	table := newTable(buildRecordSchema(`{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`, buildLogicalSchema("int", "date"), `["null","R"]`))
	checkRow(t, table, encodeValues("\x01", 1, 1, "\xff", 2, 1, "\x7b", 3, 0),
		row{"a": decimal("0.01"), "b": int32(1), "c": `{"a":"-0.01","b":2,"c":{"a":"1.23","b":3,"c":null}}`})
}

func TestRecordWithNoFieldsHasAPlaceholder(t *testing.T) {
	checkField(t, `{"type":"record","name":"E","fields":[]}`, "struct", row{"_empty": nil})
}

func TestEnumIsTheWritersSymbol(t *testing.T) {
	checkField(t, `{"type":"enum","name":"E","symbols":["B","A"],"default":"B"}`, "string", "A", 1)
}

func TestLogicalTypesAreLossless(t *testing.T) {
	checkField(t, buildLogicalSchema("int", "date"), "date", int32(-1), -1)
	checkField(t, buildLogicalSchema("long", "timestamp-millis"), "timestamptz", int64(-5000), -5)
	checkField(t, buildLogicalSchema("long", "timestamp-micros"), "timestamptz", int64(5), 5)
	checkField(t, buildLogicalSchema("long", "local-timestamp-millis"), "timestamp", int64(5000), 5)
	checkField(t, buildLogicalSchema("long", "local-timestamp-micros"), "timestamp", int64(5), 5)
	checkField(t, buildLogicalSchema("long", "timestamp-nanos"), "long (nanoseconds since 1970-01-01 UTC)", int64(5), 5)
	checkField(t, buildLogicalSchema("long", "local-timestamp-nanos"), "long (nanoseconds since 1970-01-01, local time)", int64(5), 5)
	checkField(t, buildLogicalSchema("int", "time-millis"), "long (microseconds since midnight)", int64(5000), 5)
	checkField(t, buildLogicalSchema("long", "time-micros"), "long (microseconds since midnight)", int64(5), 5)
	checkField(t, `{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, "string", "30313233-3435-3637-3839-616263646566", []byte("0123456789abcdef"))
	checkField(t, `{"type":"fixed","name":"D","size":2,"logicalType":"decimal","precision":4,"scale":1}`, "decimal(4, 1)", decimal("-25.6"), []byte{0xff, 0})
	checkField(t, buildLogicalSchema("bytes", "big-decimal"), "string (exact decimal text)", "0.123", string(encodeValues("\x7b", 3)))
}

func TestInvalidLogicalTypeIsIgnored(t *testing.T) {
	checkField(t, buildLogicalSchema("string", "date"), "string", "x", "x")
	checkField(t, buildLogicalSchema("int", "timestamp-millis"), "int", int32(5), 5)
	checkField(t, `{"type":"bytes","logicalType":"decimal","precision":2,"scale":3}`, "binary", []byte{1}, "\x01")
	checkField(t, `{"type":"fixed","name":"D","size":1,"logicalType":"decimal","precision":3}`, "binary", []byte{1}, []byte{1})
}

func TestDecimalOfPrecision64Has38DigitsAndIsNeverRounded(t *testing.T) {
	const tenTo38 = "\x4b\x3b\x4c\xa8\x5a\x86\xc4\x7a\x09\x8a\x22\x40\x00\x00\x00\x00"
	for _, typ := range []string{
		`{"type":"bytes","logicalType":"decimal","precision":64,"scale":2}`,
		`{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}`,
	} {
		checkField(t, typ, "decimal(38, 2)", decimal(strings.Repeat("9", 36)+".99"), tenTo38[:11]+"\x3f\xff\xff\xff\xff")
		if err := newTable(buildRecordSchema(typ)).Append(encodeValues(tenTo38)); !errors.Is(err, format.ErrDecimalOverflow) {
			t.Errorf("39 digits: %v", err)
		}
	}
}

func TestDebeziumNamesSelectTheTimeUnit(t *testing.T) {
	buildConnectSchema := func(typ, name string) string {
		return fmt.Sprintf(`{"type":%q,"connect.name":"io.debezium.time.%s"}`, typ, name)
	}
	checkField(t, buildConnectSchema("int", "Date"), "date", int32(9), 9)
	checkField(t, buildConnectSchema("long", "Timestamp"), "timestamp", int64(9000), 9)
	checkField(t, buildConnectSchema("long", "MicroTimestamp"), "timestamp", int64(9), 9)
	checkField(t, buildConnectSchema("string", "ZonedTimestamp"), "timestamptz", int64(1_500_000), "1970-01-01T02:00:01.5+02:00")
	checkField(t, variableDecimalSchema, "string (exact decimal text)", "-0.00123", 5, "\x85")
}

func TestArraysAndMapsIncludeEveryBlock(t *testing.T) {
	checkField(t, `{"type":"array","items":"long"}`, "list", []any{int64(1), int64(2), int64(3)}, 1, 1, -2, 2, 2, 3, 0)
	checkField(t, `{"type":"map","values":"long"}`, "map", segmenttest.Map{{"y", int64(2)}, {"x", int64(3)}},
		-1, 3, "x", 1, 2, "y", 2, "x", 3, 0)
}

func TestTopLevelTypeThatIsNotARecordIsOneColumn(t *testing.T) {
	checkRow(t, newTable(`"string"`), encodeValues("hi"), row{"value": "hi"})
	checkRow(t, newTable(`["null","bytes"]`), encodeValues(1, "hi"), row{"value": []byte("hi")})
	checkRow(t, newTable(`{"type":"array","items":"int"}`), encodeValues(0), row{"value": []any{}})
}

func TestTopLevelBytesHaveNoLength(t *testing.T) {
	checkRow(t, newTable(`"bytes"`), []byte("hi"), row{"value": []byte("hi")})
	checkRow(t, newTable(`{"type":"bytes"}`), nil, row{"value": []byte{}})
}

func TestTopLevelUnionOfRecordsIsSeveralEventTypes(t *testing.T) {
	doc := mustSucceed(avro.Parse(schema.Source{Text: `[` + pointSchema + `,"null",` + buildRecordSchema(`"string"`) + `]`}, format.Version1))
	for i, c := range []struct {
		payload  []byte
		expected row
	}{{encodeValues(0, 4), row{"x": int32(4)}}, {encodeValues(2, "x"), row{"a": "x"}}} {
		index, payload, err := doc.SelectType(format.Frame{Payload: c.payload})
		if index != i || err != nil {
			t.Fatalf("type %d, %v; expected %d", index, err, i)
		}
		checkRow(t, mustSucceed(formattest.NewTable(doc, index)), payload, c.expected)
	}
	if index, _, err := doc.SelectType(format.Frame{Payload: encodeValues(1)}); index != -1 || err != nil {
		t.Errorf("null is type %d, %v", index, err)
	}
	for _, payload := range [][]byte{nil, encodeValues(3), encodeValues(-1), encodeValues(1, 1)} {
		if _, _, err := doc.SelectType(format.Frame{Payload: payload}); err == nil {
			t.Errorf("%x was accepted", payload)
		}
	}
}

func TestReferencesDefineTypesForLaterReferences(t *testing.T) {
	table := newTable(buildRecordSchema(`"geo.Line"`), schema.Reference{Name: "p", Text: pointSchema},
		schema.Reference{Name: "l", Text: `{"type":"record","name":"geo.Line","fields":[{"name":"to","type":"Point"}]}`})
	checkRow(t, table, encodeValues(3), row{"a": row{"to": row{"x": int32(3)}}})
}

func TestAliasesAndDocsAreCopiedToColumns(t *testing.T) {
	c := newTable(buildRecordSchema(`"int","doc":"Units sold.","aliases":["qty"]`)).Columns.FindColumn("a")
	if c.FormatDescription() != "Units sold." || fmt.Sprint(c.Aliases) != "[qty]" {
		t.Errorf("column %+v, expected doc %q and alias qty", c, "Units sold.")
	}
}

func TestInvalidSchemaIsRejectedWithTheCause(t *testing.T) {
	exponentialSchema := `"int"`
	for i := range 40 {
		exponentialSchema = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":"R%d"}]}`, i, exponentialSchema, max(i-1, 0))
	}
	for _, c := range [][2]string{
		{`{`, "not JSON"},
		{buildRecordSchema(`"Missing"`), `"Missing" is not defined`},
		{`[["int"]]`, "another union"},
		{`{"type":"fixed","name":"F"}`, "size"},
		{`{"type":"array"}`, "missing"},
		{strings.Repeat(`{"type":"array","items":`, 65) + `"int"` + strings.Repeat("}", 65), "deeper than 64"},
		{exponentialSchema, "more than 10000 columns"},
	} {
		doc, err := avro.Parse(schema.Source{Text: c[0]}, format.Version1)
		if err == nil {
			_, err = doc.BuildType(0)
		}
		if err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("error %v, expected it to contain %q", err, c[1])
		}
	}
}

func TestSmallRecordWithOversizedLengthFailsInBoundedMemory(t *testing.T) {
	buildArraySchema := func(items string) string { return `{"type":"array","items":` + items + `}` }
	for _, c := range []struct {
		typ      string
		payload  []byte
		expected error
	}{
		{buildArraySchema(`"long"`), encodeValues(1 << 40), segment.ErrTooManyCells},
		{buildArraySchema(`"long"`), encodeValues(1<<20, 1), format.ErrTruncated},
		{buildArraySchema(`"long"`), encodeValues(math.MinInt64, 1), format.ErrTruncated},
		{buildArraySchema(`"null"`), encodeValues(1<<23, 0), segment.ErrTooManyCells},
		{buildArraySchema(buildArraySchema(`{"type":"record","name":"E","fields":[]}`)), encodeValues(2, 60000, 0, 60000, 0, 0), segment.ErrTooManyCells},
		{`{"type":"map","values":"null"}`, encodeValues(1 << 20), format.ErrTruncated},
		{`"string"`, encodeValues(math.MaxInt64), format.ErrTruncated},
		{`["R",` + buildArraySchema(`"null"`) + `]`, encodeValues(0, 1, math.MaxInt64), segment.ErrTooManyCells},
		{`"R"`, nil, format.ErrTooDeep},
		{variableDecimalSchema, encodeValues(math.MaxInt32, "\x01"), format.ErrDecimalOverflow},
	} {
		table := newTable(buildRecordSchema(c.typ))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := table.Append(c.payload)
		runtime.ReadMemStats(&after)
		if allocatedBytes := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, c.expected) || allocatedBytes > 8<<20 {
			t.Errorf("%s: %v after allocating %d bytes, expected %v", c.typ, err, allocatedBytes, c.expected)
		}
	}
}
