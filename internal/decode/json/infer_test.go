package json

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

func TestObjectsWithoutASchemaGetTypedColumns(t *testing.T) {
	src := makeInferredSource("",
		`{"id":1,"price":2,"at":"2024-01-01T00:00:00Z","when":"2024-01-01T00:00:00Z","mixed":"a","none":null,"tags":[],"user":{}}`,
		`not JSON`, `[1]`, `{"broken":1`,
		`{"id":2,"price":2.5,"when":"soon","mixed":1,"tags":[null,"a"],"user":{"ok":true},"items":[{"a":1},{"b":[[1]]}],"empty":[{}]}`,
		`{"mixed":2,"day":"2024-01-01","local":"2024-01-01 00:00:00","whole":1.0}`)
	requireColumns(t, src, "id long, price double, at timestamptz, when string, mixed long, tags list<string>, "+
		"user struct<ok boolean>, value list<long>, items list<struct<a long, b list<list<long>>>>, day date, local timestamp, whole double")
	requireEqual(t, makeInferredSource("", `{"a":null}`).Text, "")
}

func TestInferenceNeverLosesAnIntegersDigits(t *testing.T) {
	record := `{"a":[9007199254740993,0.5],"b":18446744073709551615,"c":1` + strings.Repeat("0", 38) + `}`
	src := makeInferredSource("", record)
	requireColumns(t, src, "a list<double>, b decimal(38, 0), c string")
	requireRow(t, src, record, row{
		"a": []any{nil, 0.5}, "b": segmenttest.Decimal("18446744073709551615"), "c": "1" + strings.Repeat("0", 38), extraColumn: `{"a":[9007199254740993,0.5]}`,
	})
}

func TestDateTimesAndEpochNumbersInOneSampleGiveAString(t *testing.T) {
	samples := append(slices.Repeat([]string{`{"at":"2024-01-01T00:00:00Z"}`}, 9), `{"at":1704067200}`)
	requireColumns(t, makeInferredSource("", samples...), "at string")
	requireColumns(t, makeInferredSource("", append(samples, samples[0])...), "at timestamptz")
}

func TestNewKeysAddColumnsAndOnlyNumbersChangeTheirType(t *testing.T) {
	first := makeInferredSource("", `{"id":1,"items":[{"a":1}]}`)
	table := newTable(t, first)
	for _, unchanging := range []string{`{"id":"x"}`, `{"id":{"new":1}}`, `{"new":null,"other":[{}]}`, `{"id":2.0}`, `{"id":1e999}`} {
		requireNoError(t, table.Append([]byte(unchanging)))
		requireEqual(t, makeInferredSource(first.Text, unchanging), first)
	}
	const extended = `{"id":1.5,"items":[{"b":true}],"new":"x"}`
	requireErrorIs(t, table.Append([]byte(extended)), format.ErrNeedsInference)
	second := makeInferredSource(first.Text, extended)
	requireColumns(t, second, "id double, items list<struct<a long, b boolean>>, new string")
	requireNoError(t, newTable(t, second).Append([]byte(extended)))
}

func TestKeysPastTheLimitStayInExtra(t *testing.T) {
	var members []string
	for i := range MaxInferredColumns + 1 {
		members = append(members, `"`+makeKey(i)+`":1`)
	}
	record := "{" + strings.Join(members, ",") + "}"
	src := makeInferredSource("", record)
	table := newTable(t, src)
	requireNoError(t, table.Append([]byte(record)))
	requireEqual(t, table.Flags.List, []format.Flag{{Name: "k_1000"}})
	actual := readRows(t, src, record)[0]
	requireEqual(t, []any{len(actual), actual[extraColumn]}, []any{MaxInferredColumns + 1, `{"k_1000":1}`})
	requireEqual(t, makeInferredSource(src.Text, record), src)
}

func TestDeepValuesBecomeText(t *testing.T) {
	requireColumns(t, makeInferredSource("", `{"a":`+strings.Repeat("[", 100)+"1"+strings.Repeat("]", 100)+"}"), "a json")
	src := makeInferredSource("", strings.Repeat(`{"a":`, 100)+"1"+strings.Repeat("}", 100))
	requireColumns(t, src, strings.Repeat("a struct<", MaxInferredDepth-1)+"a json"+strings.Repeat(">", MaxInferredDepth-1))
}

func TestDynamicKeysDoNotBecomeColumns(t *testing.T) {
	requireColumns(t, makeInferredSource("", `{"a":{"1001":{"n":1}},"b":{"123e4567-e89b-12d3-a456-426614174000":1,"2024-01-01":"x"},"c":{"e2e":1},"d":{"1":1,"2":2,"3":"x"}}`),
		"a map<string, struct<n long>>, b json, c struct<e2e long>, d map<string, long>")

	var samples []string
	for i := range 200 {
		samples = append(samples, fmt.Sprintf(`{"by":{"user_%d":1}}`, i))
	}
	requireColumns(t, makeInferredSource("", samples...), "by map<string, long>")
	requireColumns(t, makeInferredSource(makeInferredSource("", samples[0]).Text, samples...), "by map<string, long>")
	requireColumns(t, makeInferredSource(makeInferredSource("", `{"by":{"total":"x"}}`).Text, samples...), "by json")
}

func TestChangeToStringReplacesOneField(t *testing.T) {
	text := makeInferredSource("", `{"a":{"b":[1]},"c":true}`).Text
	for fieldIndex, expected := range []string{"a string, c boolean", "a struct<b string>, c boolean", "a struct<b list<string>>, c boolean", "a struct<b list<long>>, c string"} {
		changed, err := ChangeToString(text, fieldIndex)
		requireNoError(t, err)
		requireColumns(t, schema.Source{Language: schema.Inferred, Text: changed}, expected)
	}
}

// checkFieldsAreKept checks that later starts with the fields of earlier, with the same types, at any depth.
func checkFieldsAreKept(t testingT, earlier, later []*schema.Field) {
	for i, f := range earlier {
		requireEqual(t, []any{later[i].Name, later[i].Type}, []any{f.Name, f.Type})
		checkFieldsAreKept(t, f.Children, later[i].Children)
	}
}

// A release that has only mapping version 1 compiles an inferred schema as a JSON Schema, and has no dates or decimals in one.
func TestVersion1InferenceSuitsOlderNodesAndChangesNoType(t *testing.T) {
	var dynamicKeys []string
	for i := range 20 {
		dynamicKeys = append(dynamicKeys, fmt.Sprintf(`"%d":1`, i))
	}
	version2Records := []string{
		`{"day":"2024-01-01","local":"2024-01-01T00:00:00","big":18446744073709551616,"n":1,"by":{"total":1,"inner":{"a":1}}}`,
		`{"n":0.5,"by":{` + strings.Join(dynamicKeys, ",") + `,"inner":{"b":1}}}`, `{"n":NaN,"nan":NaN}`, `[1]`,
	}
	extend := func(t testingT, previous, record string) string {
		text := InferSchema(previous, [][]byte{[]byte(record)}, format.Version1)
		if text != "" {
			fields := getFirstType(t, makeJSONSchemaSource(text)).Fields
			requireColumns(t, schema.Source{Language: schema.Inferred, Text: text}, describeFields(fields))
			checkFieldsAreKept(t, getFirstType(t, schema.Source{Language: schema.Inferred, Text: previous}).Fields, fields)
		}
		return text
	}
	text := ""
	for _, record := range version2Records {
		text = extend(t, text, record)
	}
	requireColumns(t, makeJSONSchemaSource(text), "day string, local string, big string, n long, by struct<total long, inner struct<a long, b long>>")
	rapid.Check(t, func(t *rapid.T) {
		m, text := drawModel(t, 0), ""
		for range 3 {
			text = extend(t, text, m.drawValue(t, 0))
		}
	})
}
