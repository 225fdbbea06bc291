package evolution_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
)

func TestInferredColumnConvertsChangesOrFlags(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ first, later, columnType, firstValue, laterValue string }{
		{`10`, `10.5`, "double", `10`, `10.5`},
		{`10`, `1e30`, "double", `10`, `1e+30`},
		{`10`, `18446744073709551616`, "decimal(38,0)", `10`, `18446744073709551616`},
		{`18446744073709551616`, `-7`, "decimal(38,0)", `18446744073709551616`, `-7`},
		{`18446744073709551616`, `10.5`, "decimal(38,0)", `18446744073709551616`, flagged + `10.5`},
		{`0.5`, `9007199254740993`, "double", `0.5`, flagged + `9007199254740993`},
		{`0.5`, `9007199254740992`, "double", `0.5`, `9.007199254740992e+15`},
		{`"a"`, `1.50`, "string", `"a"`, `"1.50"`},
		{`"a"`, `true`, "string", `"a"`, `"true"`},
		{`"a"`, `{"b": 1, "a": null}`, "string", `"a"`, `"{\"a\":null,\"b\":1}"`},
		{`"a"`, `[1, "b"]`, "string", `"a"`, `"[1,\"b\"]"`},
		{`10`, `"12"`, "long", `10`, `12`},
		{`10`, `"12.50"`, "double", `10`, `12.5`},
		{`10`, `"007"`, "long", `10`, flagged + `"007"`},
		{`10`, `" 12"`, "long", `10`, flagged + `" 12"`},
		{`10`, `"N/A"`, "long", `10`, flagged + `"N/A"`},
		{`10`, `true`, "long", `10`, flagged + `true`},
		{`10`, `{"b":[2]}`, "long", `10`, flagged + `{"b":[2]}`},
		{`false`, `"true"`, "boolean", `false`, `true`},
		{`false`, `"yes"`, "boolean", `false`, flagged + `"yes"`},
		{`false`, `7`, "boolean", `false`, flagged + `7`},
		{`0.5`, `NaN`, "double", `0.5`, `NaN`},
		{`0.5`, `"NaN"`, "double", `0.5`, `NaN`},
		{`0.5`, `Infinity`, "double", `0.5`, `+Inf`},
		{`0.5`, `"Infinity"`, "double", `0.5`, `+Inf`},
		{`0.5`, `-Infinity`, "double", `0.5`, `-Inf`},
		{`0.5`, `"-Infinity"`, "double", `0.5`, `-Inf`},
		{`10`, `NaN`, "double", `10`, `NaN`},
		{`"2026-03-14T09:30:00"`, `"2026-03-14 09:30:00.5"`, "timestamp", `2026-03-14T09:30:00`, `2026-03-14T09:30:00.5`},
		{`"2026-03-14T09:30:00"`, `"2026-03-14T09:30:00Z"`, "timestamp", `2026-03-14T09:30:00`, flagged + `"2026-03-14T09:30:00Z"`},
		{`"2026-03-14T09:30:00+01:00"`, `"2026-03-14T09:30:00"`, "timestamptz", `2026-03-14T08:30:00Z`, flagged + `"2026-03-14T09:30:00"`},
		{`"2026-03-14"`, `"2026-02-30"`, "date", `2026-03-14`, flagged + `"2026-02-30"`},
		{`{"a":1}`, `"N/A"`, "struct<a long>", `{a:1}`, flagged + `"N/A"`},
		{`[1]`, `77`, "list<long>", `[1]`, flagged + `77`},
	} {
		l := layout(allPositions)
		records := l.formatRecords(c.first, c.first, c.later)
		for name, batches := range map[string][][]string{"in the first sample": {records}, "later": {records[:2], records[2:]}} {
			t.Run(c.first+" then "+c.later+" "+name, func(t *testing.T) {
				tp := newTopic(t)
				for _, batch := range batches {
					tp.produceValues(batch...)
				}
				l.checkValues(tp, tp.readRows(), c.columnType, c.firstValue, c.firstValue, c.laterValue)
			})
		}
	}
}

func TestIntegerThatADoubleCannotHoldIsFlaggedWhenItsColumnWidens(t *testing.T) {
	tp, l := newTopic(t), layout(allPositions)
	for _, record := range l.formatRecords(`9007199254740993`, `10`, `10.0`, `10.5`) {
		tp.produceValues(record)
	}
	l.checkValues(tp, tp.readRows(), "double", flagged+`9007199254740993`, `10`, `10`, `10.5`)
	var isConverted []bool
	for _, s := range tp.history {
		isConverted = append(isConverted, s.IsConverted)
	}
	requireEqual(t, "segments that were rewritten", isConverted, []bool{true, false, false, false})
	requireEqual(t, "blocking revision", tp.getMapping().BlockingRevision, tp.getMapping().Revision)
}

func TestEmptyValuesFixNoType(t *testing.T) {
	for _, empty := range []string{`null`, `[]`, `{}`, `[null]`, `{"a":[]}`} {
		tp, l := newTopic(t), layout(allPositions)
		tp.produceValues(l.formatRecords(empty)...)
		tp.checkColumns("")
		tp.produceValues(l.formatRecords(`0.5`)...)
		l.checkValues(tp, tp.readHistory(), "double", `null`, `0.5`)
	}
}

func TestColumnWithTooManyMismatchesBecomesAString(t *testing.T) {
	t.Parallel()
	l := layout(allPositions)
	repeat := func(text string, count int) []string { return slices.Repeat([]string{text}, count) }
	produce := func(tp *topic, numberCount, mismatchCount int) {
		tp.produceValues(l.formatRecords(slices.Concat(repeat(`7`, numberCount), repeat(`"N/A"`, mismatchCount))...)...)
	}
	for _, c := range []struct {
		name     string
		batches  [][2]int
		isString bool
	}{
		{"4 in the first sample", [][2]int{{20, 4}}, false},
		{"5 in the first sample", [][2]int{{20, 5}}, true},
		{"5 in a first sample of 500", [][2]int{{495, 5}}, true},
		{"5 in a first sample of 501", [][2]int{{496, 5}}, false},
		{"10 in the latest 1,000 values", [][2]int{{1000, 0}, {0, 1}, {990, 9}}, true},
		{"10 in the latest 1,001 values", [][2]int{{1000, 0}, {0, 1}, {991, 9}}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			tp, columnType, number, mismatch := newTopic(t), "long", `7`, flagged+`"N/A"`
			if c.isString {
				columnType, number, mismatch = "string", `"7"`, `"N/A"`
			}
			var expected []string
			for _, counts := range c.batches {
				produce(tp, counts[0], counts[1])
				expected = slices.Concat(expected, repeat(number, counts[0]), repeat(mismatch, counts[1]))
			}
			l.checkValues(tp, tp.readHistory(), columnType, expected...)
		})
	}
}

func TestHistoryHasCanonicalTextWhenAColumnBecomesAString(t *testing.T) {
	for _, c := range []struct{ value, fromRecord, fromHistory string }{
		{`1.50`, `"1.50"`, `"1.5"`},
		{`"2026-03-14T09:30:00+01:00"`, `"2026-03-14T09:30:00+01:00"`, `"2026-03-14T08:30:00Z"`},
		{`"2026-03-14T09:30:00.123456789Z"`, `"2026-03-14T09:30:00.123456789Z"`, `"2026-03-14T09:30:00.123456789Z"`},
		{`{"b":1,"a":[true,null],"c":null}`, `"{\"a\":[true,null],\"b\":1,\"c\":null}"`, `"{\"a\":[true,null],\"b\":1}"`},
	} {
		tp, l := newTopic(t), layout(allPositions)
		tp.produceValues(l.formatRecords(c.value)...)
		tp.produceValues(l.formatRecords(slices.Repeat([]string{`"N/A"`}, 15)...)...)
		l.checkValues(tp, tp.readHistory()[:2], "string", c.fromHistory, `"N/A"`)
		l.checkValues(tp, tp.readRecords()[:2], "string", c.fromRecord, `"N/A"`)
	}
}

func TestMostFrequentSpellingHasThePlainName(t *testing.T) {
	l, values := layout(allPositions), []string{`{"NAME":1}`, `{"name":2}`, `{"name":3}`}
	tp := newTopic(t)
	tp.produceValues(l.formatRecords(values...)...)
	l.checkValues(tp, tp.readRows(), "struct<NAME_2 long, name long>", `{NAME_2:1}`, `{name:2}`, `{name:3}`)

	tp = newTopic(t)
	tp.produceValues(values[1:]...)
	tp.produceValues(values[0], values[0], values[0])
	tp.checkColumns("NAME_2 long, name long")
}

// formatWideObject returns an object with keyCount keys that start with prefix.
func formatWideObject(prefix string, keyCount int) string {
	members := make([]string, keyCount)
	for i := range members {
		members[i] = fmt.Sprintf(`"%s_%d":%d`, prefix, i, i)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestColumnLimitGoesToTheShallowestAndMostFrequentKeys(t *testing.T) {
	t.Parallel()
	object := formatWideObject("k", 300)
	tp := newTopic(t)
	tp.produceValues(`{"deep":{"inner":`+object+`},"rare":`+object+`,"frequent":`+object+`}`, `{"frequent":`+object+`}`)
	tp.produceValues(`{"late":` + object + `,"scalar":1}`)
	rows, columns := tp.readRows(), tp.getMapping().Columns
	requireEqual(t, "members of frequent", len(columns.FindColumn("frequent").Children), 300)
	for path, text := range map[string]any{"rare": rows[0]["rare"], "deep.inner": rows[0]["deep"].(row)["inner"], "late": rows[2]["late"]} {
		requireEqual(t, "type of "+path, formatType(columns.FindColumn(path)), "json")
		requireEqual(t, path, parseJSON(parseJSON(text.(string)).(string)), parseJSON(object))
	}
	requireEqual(t, "scalar", rows[2]["scalar"], "1")
	requireEqual(t, "flags", tp.countFlags(tp.history...), map[string]int64{})
}

func TestTopLevelKeyPastTheLimitIsFlagged(t *testing.T) {
	t.Parallel()
	tp := newTopic(t)
	tp.produceValues(formatWideObject("k", json.MaxInferredColumns))
	tp.produceValues(`{"k_0":5,"late":true}`)
	checkRows(t, tp.readHistory()[1:], `{_kafka_error:value: flagged, see _kafka_extra: late,_kafka_extra:{"late":true},k_0:5}`)
}

func TestRecordsThatAreNotObjectsHaveOneColumn(t *testing.T) {
	for _, c := range []struct {
		values  []string
		format  decode.Format
		columns string
		rows    []string
	}{
		{[]string{`[1,2]`, `[0.5]`}, decode.JSON, "value list<double>", []string{`{value:[1,2]}`, `{value:[0.5]}`}},
		{[]string{`7`, `7.5`}, decode.JSON, "value double", []string{`{value:7}`, `{value:7.5}`}},
		{[]string{`"a"`, `7`}, decode.JSON, "value string", []string{`{value:"a"}`, `{value:"7"}`}},
		{[]string{`GET /a 200`, `7`}, decode.Text, "value string", []string{`{value:"GET /a 200"}`, `{value:"7"}`}},
		{[]string{`7`, `GET /a 200`}, decode.Text, "value string", []string{`{value:"7"}`, `{value:"GET /a 200"}`}},
		{[]string{`{"id":1}`, `[2]`}, decode.JSON, "id long, value list<long>", []string{`{id:1}`, `{value:[2]}`}},
	} {
		for name, batches := range map[string][][]string{"in the first sample": {c.values}, "later": {c.values[:1], c.values[1:]}} {
			t.Run(strings.Join(c.values, " then ")+" "+name, func(t *testing.T) {
				tp := newTopic(t)
				for _, batch := range batches {
					tp.produceValues(batch...)
				}
				requireEqual(t, "format", tp.getMapping().Formats[decode.Value], c.format)
				tp.checkColumns(c.columns)
				checkRows(t, tp.readRows(), c.rows...)
			})
		}
	}
}

func compressValue(t *testing.T, codec string, content []byte) []byte {
	var compressed bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&compressed)
	if codec == "zstd" {
		encoder, err := zstd.NewWriter(&compressed, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<10))
		requireNoError(t, err)
		w = encoder
	}
	_, err := w.Write(content)
	requireNoError(t, errors.Join(err, w.Close()))
	return compressed.Bytes()
}

func TestCompressedValueIsDecodedAsItsContent(t *testing.T) {
	t.Parallel()
	for _, format := range append([]string{plainJSONFormat}, declaredFormats...) {
		for _, codec := range []string{"gzip", "zstd"} {
			t.Run(format+" "+codec, func(t *testing.T) {
				tp, l := newTopic(t), layout(allPositions)
				encode := func(v *version, value string) kafka.Record {
					r := v.encodeRecord(l.formatRecords(value)[0])
					r.Value = compressValue(t, codec, r.Value)
					return r
				}
				tp.produceRecords(encode(tp.registerVersion(format, 1, l.buildType("long")), `10`))
				later := tp.registerVersion(format, 2, l.buildType("double"))
				tp.produceRecords(encode(later, `10.5`), later.encodeRecord(l.formatRecords(`11.5`)[0]))
				l.checkValues(tp, tp.readRows(), "double", `10`, `10.5`, `11.5`)
			})
		}
	}
}

func TestInferredKeyWidensAndIsFlagged(t *testing.T) {
	tp := newTopic(t)
	for _, key := range []string{`{"id":1}`, `{"id":1.5}`, `{"id":"x"}`} {
		tp.produceRecords(kafka.Record{Key: []byte(key)})
	}
	rows := tp.readRows()
	for _, r := range rows {
		delete(r, "_kafka_key")
	}
	checkRows(t, rows, `{_kafka_key_decoded:{id:1}}`, `{_kafka_key_decoded:{id:1.5}}`,
		`{_kafka_error:key: flagged, see _kafka_key: _kafka_key_decoded.id,_kafka_key_decoded:{}}`)
}
