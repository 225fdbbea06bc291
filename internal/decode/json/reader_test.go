package json

import (
	"math"
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

var shopSource = makeObjectSource(`"id":{"type":"integer"},"price":{"type":"number"},"name":{"type":"string"},"ok":{"type":"boolean"},
	"user":{"type":"object","properties":{"name":{"type":"string"}}},"tags":{"type":"array","items":{"type":"string"}},
	"counts":{"type":"object","additionalProperties":{"type":"integer"}},"any":{},"at":{"type":"string","format":"date-time"}`)

func TestUndeclaredPropertiesAndMismatchedTypesGoToExtra(t *testing.T) {
	requireRow(t, shopSource, `{"id":"x","user":{"name":"a","age":3},"tags":["b",4],"new":null,"counts":{"a":1,"b":true}}`, row{
		"user": row{"name": "a"}, "tags": []any{"b", nil}, "counts": pairs{{"a", int64(1)}, {"b", nil}},
		extraColumn: `{"counts":{"a":1,"b":true},"id":"x","new":null,"tags":["b",4],"user":{"age":3}}`,
	})
	requireRow(t, shopSource, `{"id":null,"any":null,"tags":[null],"user":{}}`, row{"tags": []any{nil}, "user": row{"name": nil}})
}

func TestIntegersAndNumbersAcceptEveryLosslessNotation(t *testing.T) {
	for literal, expected := range map[string]int64{
		"4.0": 4, "4e0": 4, "400E-2": 4, "0.04e+2": 4, "-0": 0, "0e999999999999999999999": 0,
		"9007199254740993": 1<<53 + 1, "9007199254740993.000000000": 1<<53 + 1,
		"9223372036854775807": math.MaxInt64, "-9223372036854775808": math.MinInt64,
	} {
		requireRow(t, shopSource, `{"id":`+literal+`}`, row{"id": expected})
	}
	for literal, expected := range map[string]float64{
		"3": 3, "0.1": 0.1, "-1.5e300": -1.5e300, "5e-324": 5e-324, "9007199254740994": 1<<53 + 2, "18446744073709551616": 1 << 64,
	} {
		requireRow(t, shopSource, `{"price":`+literal+`}`, row{"price": expected})
	}
	for _, record := range []string{
		`{"id":4.5}`, `{"id":9223372036854775808}`, `{"id":18446744073709551617}`, `{"id":1e19}`, `{"id":1e-999999999999999999999}`,
		`{"price":9007199254740993}`, `{"price":1e400}`, `{"price":1e-400}`,
	} {
		requireRow(t, shopSource, record, row{extraColumn: record})
	}
}

func TestDateTimesAndDatesAcceptEveryRFC3339Notation(t *testing.T) {
	expected := parseMicros(t, "2024-03-01T00:00:00Z")
	for _, text := range []string{
		"2024-03-01T00:00:00Z", "2024-03-01t00:00:00z", "2024-03-01 00:00:00-00:00", "2024-03-01T05:30:00.000000000+05:30",
		"2024-02-29T23:59:60Z", `2024-03-01T00:00:00\u005a`,
	} {
		requireRow(t, shopSource, `{"at":"`+text+`"}`, row{"at": expected})
	}
	nanosecondRecord := `{"at":"2024-03-01T00:00:00.123456789Z"}`
	requireRow(t, shopSource, nanosecondRecord, row{"at": expected + 123456, extraColumn: nanosecondRecord})
	requireRow(t, shopSource, `{"at":"2024-03-01T00:00:00"}`, row{extraColumn: `{"at":"2024-03-01T00:00:00"}`})

	day := makeObjectSource(`"on":{"type":"string","format":"date"}`)
	requireRow(t, day, `{"on":"1969-12-31"}`, row{"on": int32(-1)})
	requireRow(t, day, `{"on":"2023-02-29"}`, row{extraColumn: `{"on":"2023-02-29"}`})
}

func TestKeyOrderSpaceEscapesAndByteOrderMarkGiveTheSameRow(t *testing.T) {
	for _, actual := range readRows(t, shopSource,
		`{"id":1,"name":"é😀/","any":{"a":"\n","b":[1,2]},"x":1,"y":"é"}`,
		"\ufeff \r\n{ \"y\" : \"\\u00E9\",\t\"x\":1, \"any\": {\"b\": [ 1 , 2 ], \"\\u0061\": \"\\u000A\"},"+
			`"n\u0061me" : "\u00e9\ud83d\ude00\/" , "id": 1 } `,
	) {
		requireEqual(t, actual, row{"id": int64(1), "name": "é😀/", "any": `{"a":"\u000a","b":[1,2]}`, extraColumn: `{"x":1,"y":"é"}`})
	}
}

func TestLastOfRepeatedKeysWins(t *testing.T) {
	for record, expected := range map[string]row{
		`{"id":1,"id":2}`:                              {"id": int64(2)},
		`{"id":1,"id":null}`:                           {},
		`{"id":"x","id":2}`:                            {"id": int64(2)},
		`{"id":1,"id":"x"}`:                            {extraColumn: `{"id":"x"}`},
		`{"z":1,"z":2}`:                                {extraColumn: `{"z":2}`},
		`{"user":{"name":"a","z":1},"user":{}}`:        {"user": row{"name": nil}},
		`{"user":{"name":1,"name":"a"}}`:               {"user": row{"name": "a"}},
		`{"tags":["a"],"tags":["b"]}`:                  {"tags": []any{"b"}},
		`{"counts":{"a":1,"b":2,"a":3}}`:               {"counts": pairs{{"b", int64(2)}, {"a", int64(3)}}},
		`{"any":{"a":1,"b":{"c":1,"c":2},"a":[true]}}`: {"any": `{"a":[true],"b":{"c":2}}`},
	} {
		requireRow(t, shopSource, record, expected)
	}
}

func TestInvalidRecordsNameTheCauseAndPosition(t *testing.T) {
	table := newTable(t, shopSource)
	for record, expected := range map[string]string{
		``:                     "it is not a JSON object",
		`[1]`:                  "it is not a JSON object",
		`null`:                 "it is not a JSON object",
		`{"id":1`:              "it ends in the middle of a value",
		`{"name":"a`:           "it ends in the middle of a value",
		`{"id":1} x`:           "more follows the JSON value (at byte 9)",
		`{"id":1,}`:            "expected a key in double quotes (at byte 8)",
		`{"id" 1}`:             "expected a colon after the key (at byte 6)",
		`{"id":01}`:            "expected a comma or a closing bracket (at byte 7)",
		`{"id":1.}`:            "expected a digit (at byte 8)",
		`{"ok":tru}`:           "expected a JSON value (at byte 6)",
		"{\"name\":\"\n\"}":    "a string has a control character that is not escaped (at byte 9)",
		`{"name":"\x"}`:        "a string has an invalid escape (at byte 9)",
		`{"name":"\ud83d"}`:    "a string has half of a surrogate pair (at byte 9)",
		`{"z":"\ude00\ud83d"}`: "a string has half of a surrogate pair (at byte 6)",
		"{\"name\":\"\xff\"}":  "a string is not valid UTF-8 (at byte 8)",
		`{"z":` + strings.Repeat("[", format.MaxNesting): "it nests deeper than 1000 levels (at byte 1004)",
	} {
		if err := table.Append([]byte(record)); err == nil || err.Error() != expected {
			t.Errorf("%.40s: error = %v, expected %s", record, err, expected)
		}
		requireEqual(t, IsObject([]byte(record), format.Version1), false)
	}
}

func TestListPastTheCellLimitIsAnError(t *testing.T) {
	var wide []string
	for i := range 1000 {
		wide = append(wide, `"`+makeKey(i)+`":{"type":"integer"}`)
	}
	table := newTable(t, makeObjectSource(`"l":{"items":{"properties":{`+strings.Join(wide, ",")+`}}}`))
	requireErrorIs(t, table.Append([]byte(`{"l":[`+strings.Repeat("{},", segment.MaxRowCells/1000)+`{}]}`)), segment.ErrTooManyCells)
}

func TestWithoutAnExtraColumnMismatchesAreDropped(t *testing.T) {
	typ, table := getFirstType(t, shopSource), schema.NewTable()
	binding, err := table.BindKey(&typ.RecordType, schema.Writer{})
	requireNoError(t, err)
	b := segment.NewBuilder(table.BuildLayout())
	readKey, err := typ.NewReader(b, binding, format.Columns{})
	requireNoError(t, err)
	b.BeginRow()
	requireNoError(t, readKey([]byte(`{"z":1,"id":7,"price":"x","user":{"z":1},"any":{"b":1,"a":2}}`)))
	requireEqual(t, []bool{b.GetColumn(binding.IDs[0]).IsSet(), b.GetColumn(binding.IDs[1]).IsSet()}, []bool{true, false})
}

func TestReadingDoesNotAllocate(t *testing.T) {
	table := newTable(t, shopSource)
	record := []byte(`{"name":"a\n","id":4e0,"price":1.5e-9,"tags":["a",1],"user":{"z":{"b":1,"a":2}},"any":[{"b":1,"a":2}],"counts":{"a":1,"b":2}}`)
	requireEqual(t, testing.AllocsPerRun(2000, func() { requireNoError(t, table.Append(record)) }), 0.0)

	envelope := []byte(`{"p\u0061yload":{"a":"\n"},"schema":{"type":"struct","fields":[]}}`)
	doc := parseDocument(t, eventsSource)
	requireEqual(t, testing.AllocsPerRun(10, func() {
		SplitEnvelope(envelope, format.Version1)
		SplitEnvelope(record, format.Version1)
		IsObject(record, format.Version1)
		_, _, err := doc.SelectType(format.Frame{Payload: envelope})
		requireNoError(t, err)
	}), 0.0)
}
