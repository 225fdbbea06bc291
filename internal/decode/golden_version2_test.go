package decode_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

const version2Directory = "testdata/v2/"

// appendRowValues appends a line with the non-null values of the payload columns and _kafka_extra.
func appendRowValues(text []byte, index int, row segmenttest.Row) []byte {
	text = fmt.Appendf(text, "row %d:", index)
	for _, name := range slices.Sorted(maps.Keys(row)) {
		if row[name] != nil && (!strings.HasPrefix(name, "_kafka_") || name == "_kafka_extra") {
			text = fmt.Appendf(text, " %s=%.400s", name, strings.ReplaceAll(fmt.Sprint(row[name]), "\n", `\n`))
		}
	}
	return append(text, '\n')
}

// newVersion2Mapping returns the mapping after edits, with _kafka_extra and with its primary columns resolved.
func newVersion2Mapping(t testing.TB, edits ...func(*decode.Edit)) *decode.Mapping {
	return editMapping(t, decode.NewMapping(), slices.Concat([]func(*decode.Edit){upgradeVersion}, edits, []func(*decode.Edit){(*decode.Edit).ResolvePrimaries})...)
}

func upgradeVersion(e *decode.Edit) {
	e.UpgradeVersion()
	e.AddExtraColumn()
}

// convertRows converts the saved rows of earlier to the mapping m.
func convertRows(earlier *decode.Rows, m *decode.Mapping) *decode.Rows {
	rows, reader := m.NewRows(), earlier.Mapping.NewSavedRowReader(earlier.BuildSegment())
	for page := reader.ReadPage(); len(page) > 0; page = reader.ReadPage() {
		for i := range page {
			rows.StageSavedRow(0, &page[i])
			rows.EndRow(page[i].Size)
		}
	}
	return rows
}

func inferVersion2Schema(samples ...string) func(*decode.Edit) {
	return func(e *decode.Edit) {
		var values [][]byte
		for _, sample := range samples {
			values = append(values, []byte(sample))
		}
		e.SetFormat(decode.Value, decode.JSON)
		e.SetDefaultSchema(decode.Value, schema.Source{Language: schema.Inferred, Text: json.InferSchema("", values, format.Version2)})
	}
}

func fixColumnTypes(fixedTypes map[string]string) func(*decode.Edit) {
	return func(e *decode.Edit) { e.SetColumnSettings(fixedTypes, "") }
}

func compressWithGzip(t testing.TB, content string) string {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write([]byte(content))
	requireNoError(t, errors.Join(err, w.Close()))
	return compressed.String()
}

// makeZstdFrame returns a frame, as RFC 8878 defines it, of blockCount blocks that each repeat a space 128 Ki times, and then text.
func makeZstdFrame(blockCount int, text string) string {
	const repeatedBlockHeader, lastRawBlock = 1<<17<<3 | 1<<1, 1
	frame := []byte("\x28\xb5\x2f\xfd\x00\x38")
	for range blockCount {
		frame = append(binary.LittleEndian.AppendUint32(frame, repeatedBlockHeader)[:len(frame)+3], ' ')
	}
	return string(binary.LittleEndian.AppendUint32(frame, uint32(len(text)<<3|lastRawBlock))[:len(frame)+3]) + text
}

func makeVersion2Cases(t *testing.T) []goldenCase {
	const sample = `{"n":1,"x":0.5,"big":18446744073709551616,"ok":true,"s":"a","day":"2024-02-29","local":"2024-02-29 01:02:03","at":"2024-02-29T01:02:03Z",
		"user":{"n":1},"items":[{"n":1}],"tags":[1],"by_id":{"1001":1}}`
	var unknownKeys []string
	for i := range 101 {
		unknownKeys = append(unknownKeys, fmt.Sprintf(`"%d":1`, i))
	}
	const protobufTypes = `syntax = "proto2"; import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "google/type/date.proto";
		import "google/type/timeofday.proto"; import "google/protobuf/any.proto";
		message M {
			optional int32 n = 1 [default = 5]; optional confluent.type.Decimal text = 2; repeated google.type.Date days = 4; optional google.type.TimeOfDay time = 5;
			optional confluent.type.Decimal price = 3 [(confluent.field_meta) = {params: [{key: "precision", value: "4"}, {key: "scale", value: "2"}]}];
			optional google.protobuf.Any any = 6; message Inner { optional int32 i = 1; }
		}`
	encodeDecimal := func(number protowire.Number, scale int64) string {
		return encodeBytes(number, encodeBytes(1, "\x04\xd2"), encodeVarint(3, scale))
	}
	encodeDate := func(day int64) string {
		return encodeBytes(4, encodeVarint(1, 2024), encodeVarint(2, 2), encodeVarint(3, day))
	}
	return []goldenCase{
		{"json_inferred_conversions", inferVersion2Schema(sample), makeRecords(
			sample, `{"n":"12","x":"12.50","big":"-1","ok":"false","s":1.50}`, `{"n":10.0,"x":NaN,"big":1e30,"s":{"b":[NaN],"a":null}}`, `{"x":"-Infinity","s":true,"empty":[{}]}`,
			`{"n":"007","x":9007199254740993,"big":0.5,"ok":1,"day":"2024-02-29T01:02:03","local":"2024-02-29T01:02:03Z","at":"2024-02-29T01:02:03"}`,
			`{"user":{"n":"x","age":3},"items":[{"n":1},{"n":"x"}],"tags":["x","y"],"by_id":{"7":"x"}}`, `{"user":1,"at":"2024-02-29T01:02:03.123456789Z"}`,
			`[1]`, "{"+strings.Join(unknownKeys, ",")+"}",
		)},
		{"json_text_lines", func(e *decode.Edit) {
			inferVersion2Schema(`{"n":1}`, `"line"`)(e)
			e.SetDetection(decode.Detection{HasTextLines: true})
		}, makeRecords(`{"n":1}`, `GET "/a"`, `12`, `{"n":`, "\xff")},
		{"json_key_flags", func(e *decode.Edit) {
			inferVersion2Schema(`{"n":1}`)(e)
			e.SetFormat(decode.Key, decode.JSON)
			e.SetDefaultSchema(decode.Key, e.GetWriter(decode.Value, decode.DefaultWriterName).Source)
		}, []kafka.Record{{Key: []byte(`{"n":"x"}`), Value: []byte(`{"n":"y"}`), Timestamp: math.MaxInt64}, {Key: []byte(`[1]`)}}},
		{"compressed_values", inferVersion2Schema(`{"n":1}`), makeRecords(
			compressWithGzip(t, `{"n":1}`), makeZstdFrame(1, `{"n":2}`), makeZstdFrame(0, `{"n":`), "\x1f\x8b\x08\x00", makeZstdFrame(1025, `{}`),
		)},
		{"protobuf_logical_types", pinSchema(makeProtoSource(protobufTypes)), makeRecords(
			"", encodeDecimal(2, 3)+encodeDecimal(3, 2)+encodeDate(29)+encodeBytes(5, encodeVarint(1, 24))+encodeBytes(6, encodeBytes(1, "t/M.Inner"), encodeBytes(2, encodeVarint(1, 1))),
			encodeDecimal(3, 3)+encodeDate(29)+encodeDate(30)+encodeBytes(5, encodeVarint(1, 25))+encodeBytes(6, encodeBytes(1, "t/Unknown"), encodeBytes(2, "\x08")),
		)},
	}
}

// Version 2 also has the cases of version 1 that have values. Their rows of version 1 are converted too.
func TestGoldenBytesOfVersion2NeverChange(t *testing.T) {
	earlierCases := slices.DeleteFunc(slices.Concat(makeProtobufCases(t), makeJSONCases()), func(c goldenCase) bool {
		return strings.HasSuffix(c.name, "_errors") || c.name == "protobuf_built_in_imports"
	})
	for i, c := range slices.Concat(earlierCases, makeVersion2Cases(t)) {
		t.Run(c.name, func(t *testing.T) {
			var m *decode.Mapping
			var savedText []byte
			if i < len(earlierCases) {
				earlier := editMapping(t, decode.NewMapping(), c.edit)
				m = editMapping(t, earlier, upgradeVersion)
				savedText = append([]byte("\nsaved rows of version 1\n"), describeSegment(t, convertRows(decodeRecords(earlier, c.records), m))...)
			} else {
				m = newVersion2Mapping(t, c.edit)
			}
			formattest.CheckGolden(t, version2Directory+c.name+".txt", append(describeSegment(t, decodeRecords(m, c.records)), savedText...))
		})
	}
}

var fixedTypeNames = []string{
	"boolean", "int", "long", "float", "double", "decimal(12,2)", "date", "time", "timestamp", "timestamptz", "timestamptz:s", "timestamp:ms", "timestamptz:us", "string", "binary", "json",
}

func encodeAvroLong(n int64) string    { return string(binary.AppendVarint(nil, n)) }
func encodeAvroString(s string) string { return encodeAvroLong(int64(len(s))) + s }

// avroValues has a type and the encodings of some values, for each kind of source column.
var avroValues = [][]string{
	{`"boolean"`, "\x01"},
	{`"long"`, encodeAvroLong(12), encodeAvroLong(1<<53 + 1)},
	{`"float"`, "\xcd\xcc\xcc\x3d", "\xa3\x79\xeb\x4c"},
	{`"double"`, "\x00\x00\x00\x00\x00\x00\x29\x40", "\x00\x00\x00\x00\x00\x00\xf0\xff"},
	{`"string"`, encodeAvroString("12.50"), encodeAvroString("true"), encodeAvroString("2024-02-29"), encodeAvroString("24:00:00"), encodeAvroString("2024-02-29T01:02:03.1234567Z")},
	{`"bytes"`, encodeAvroString("12"), encodeAvroString("\xff")},
	{`{"type":"bytes","logicalType":"decimal","precision":9,"scale":3}`, encodeAvroString("\x04\xce"), encodeAvroString("\x04\xd2")},
	{`{"type":"int","logicalType":"date"}`, encodeAvroLong(-1)},
	{`{"type":"int","logicalType":"time-millis"}`, encodeAvroLong(1500)},
	{`{"type":"long","logicalType":"timestamp-millis"}`, encodeAvroLong(1500)},
	{`{"type":"long","logicalType":"local-timestamp-micros"}`, encodeAvroLong(format.MicrosPerDay)},
	{`{"type":"long","logicalType":"timestamp-nanos"}`, encodeAvroLong(1500)},
	{`["long","string"]`, "\x00\x02"},
	{`{"type":"array","items":"bytes"}`, "\x02\x02a\x00"},
	{`{"type":"map","values":"long"}`, "\x02\x02k\x02\x00"},
}

// describeConversions appends the values of rows, and a digest of their bytes.
func describeConversions(t *testing.T, text []byte, label string, rows *decode.Rows) []byte {
	for i, row := range readRows(t, rows) {
		text = appendRowValues(fmt.Appendf(text, "%s, ", label), i, row)
	}
	return fmt.Appendf(text, "%s: sha256 %.8x\n", label, sha256.Sum256(getSegmentBytes(t, rows)))
}

func getSegmentBytes(t testing.TB, rows *decode.Rows) []byte {
	var data bytes.Buffer
	encoded := rows.BuildSegment()
	requireNoError(t, encoded.WriteRange(&data, 0, encoded.Size()))
	return data.Bytes()
}

// Each source type is converted to each of fixedTypeNames, and back.
func TestGoldenConversionsNeverChange(t *testing.T) {
	fixedTypes, replacer := map[string]string{}, strings.NewReplacer(":", "_", "(12,2)", "")
	for _, typeName := range fixedTypeNames {
		fixedTypes[replacer.Replace(typeName)] = typeName
	}
	var text []byte
	for _, values := range avroValues {
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(fixedTypes)) {
			fields = append(fields, fmt.Sprintf(`{"name":%q,"type":%s}`, name, values[0]))
		}
		var records []kafka.Record
		for _, value := range values[1:] {
			records = append(records, kafka.Record{Value: []byte(strings.Repeat(value, len(fields)))})
		}
		original := newVersion2Mapping(t, pinSchema(makeAvroSource(`{"type":"record","name":"R","fields":[`+strings.Join(fields, ",")+`]}`)))
		fixed := editMapping(t, original, fixColumnTypes(fixedTypes))
		rows := decodeRecords(fixed, records)
		text = describeConversions(t, fmt.Appendf(text, "\n%s\n", values[0]), "fixed", rows)
		text = describeConversions(t, text, "auto", convertRows(rows, editMapping(t, fixed, fixColumnTypes(nil))))
		for _, earlier := range []*decode.Rows{decodeRecords(original, records), rows} {
			if converted := convertRows(earlier, fixed); !bytes.Equal(getSegmentBytes(t, converted), getSegmentBytes(t, rows)) {
				t.Errorf("saved rows of %s differ from decoded ones:\n%s", values[0], describeConversions(t, nil, "saved", converted))
			}
		}
	}
	formattest.CheckGolden(t, version2Directory+"conversions.txt", text)
}
