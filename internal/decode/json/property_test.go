package json

import (
	stdjson "encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/big"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// TestMain makes the property tests deterministic. Command-line flags override these values.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "400")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func parseWithStandardLibrary(t testingT, text string) (v any) {
	t.Helper()
	d := stdjson.NewDecoder(strings.NewReader(strings.TrimPrefix(text, "\ufeff")))
	d.UseNumber()
	requireNoError(t, d.Decode(&v))
	return v
}

// canStore reports whether a column of the model should store the non-null value v.
func (m *model) canStore(v any) bool {
	switch v := v.(type) {
	case string:
		return m.typ == "string"
	case bool:
		return m.typ == "boolean"
	case []any:
		return m.typ == "array"
	case stdjson.Number:
		exact, _ := new(big.Rat).SetString(string(v))
		_, isDouble := exact.Float64()
		return (m.typ == "integer" && exact.IsInt() && exact.Num().IsInt64()) ||
			(m.typ == "number" && (isDouble || strings.ContainsAny(string(v), ".eE")))
	default:
		return m.typ == "object" || m.typ == "map"
	}
}

// checkColumn compares a column's value with the reference parser's, and reports whether it is complete.
func (m *model) checkColumn(t testingT, actual, expected any) (isComplete bool) {
	switch {
	case expected != nil && m.typ == "any":
		requireEqual(t, parseWithStandardLibrary(t, actual.(string)), expected)
		return true
	case expected == nil || !m.canStore(expected):
		requireEqual(t, actual, nil)
		return expected == nil
	}
	isComplete = true
	switch m.typ {
	case "integer":
		exact, _ := new(big.Rat).SetString(string(expected.(stdjson.Number)))
		requireEqual(t, actual, exact.Num().Int64())
	case "number":
		f, err := expected.(stdjson.Number).Float64()
		requireNoError(t, err)
		requireEqual(t, actual, f)
	case "array":
		requireEqual(t, len(actual.([]any)), len(expected.([]any)))
		for i, v := range expected.([]any) {
			isComplete = m.inner.checkColumn(t, actual.([]any)[i], v) && isComplete
		}
	case "map":
		requireEqual(t, len(actual.(pairs)), len(expected.(row)))
		for _, entry := range actual.(pairs) {
			v, present := expected.(row)[entry[0].(string)]
			requireEqual(t, present, true)
			isComplete = m.inner.checkColumn(t, entry[1], v) && isComplete
		}
	case "object":
		for _, name := range m.names {
			isComplete = m.members[name].checkColumn(t, actual.(row)[name], expected.(row)[name]) && isComplete
		}
		for key := range expected.(row) {
			isComplete = isComplete && m.members[key] != nil
		}
	default:
		requireEqual(t, actual, expected)
	}
	return isComplete
}

// checkExtra checks that extraValues contains exactly what the columns lack.
func (m *model) checkExtra(t testingT, actual, expected, nested row) {
	for key := range nested {
		_, present := expected[key]
		requireEqual(t, present, true)
	}
	for key, v := range expected {
		inner := m.members[key]
		k, isKept := nested[key]
		switch {
		case inner == nil:
			requireEqual(t, []any{isKept, k}, []any{true, v})
		case inner.typ == "object" && v != nil && inner.canStore(v):
			subschema, _ := k.(row)
			requireEqual(t, isKept, len(subschema) > 0)
			inner.checkExtra(t, actual[key].(row), v.(row), subschema)
		case !inner.checkColumn(t, actual[key], v):
			requireEqual(t, k, v)
		case isKept: // only for a mismatch that a repeated key overwrote, inside a list or map
			requireEqual(t, []any{inner.inner != nil, k}, []any{true, v})
		}
	}
}

func TestColumnsAndExtraRoundTripTheRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t, 0)
		var records []string
		for range 4 {
			records = append(records, drawOneOf(t, "", "\ufeff")+drawWhitespace(t)+m.drawValue(t, 0)+drawWhitespace(t))
		}
		for i, actual := range readRows(t, makeJSONSchemaSource(m.drawSchema(t)), records...) {
			expected, nested := parseWithStandardLibrary(t, records[i]).(row), row{}
			if text, ok := actual[extraColumn].(string); ok {
				nested = parseWithStandardLibrary(t, text).(row)
				requireEqual(t, len(nested) > 0, true)
			}
			m.checkColumn(t, actual, expected)
			m.checkExtra(t, actual, expected, nested)
		}
	})
}

func TestJSONTextDoesNotDependOnInputFormatting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		record := drawModel(t, 0).drawValue(t, 0)
		reformatted, err := stdjson.MarshalIndent(parseWithStandardLibrary(t, record), "", " ")
		requireNoError(t, err)
		rows := readRows(t, makeJSONSchemaSource(`true`), record, string(reformatted))
		requireEqual(t, rows[0], rows[1])
	})
}

// checkSchemaExtension tests the contract between the reader and InferSchema, and returns the next schema.
func checkSchemaExtension(t testingT, previous, record string) string {
	before, after := makeInferredSource(previous), makeInferredSource(previous, record)
	err := newTable(t, before).Append([]byte(record))
	requireEqual(t, errors.Is(err, format.ErrNeedsInference), after.Text != before.Text)
	requireEqual(t, errors.Is(newTable(t, after).Append([]byte(record)), format.ErrNeedsInference), false)
	requireEqual(t, makeInferredSource(after.Text, record), after)
	return after.Text
}

func TestReaderNeedsInferenceExactlyWhenThatChangesTheSchema(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, text := drawModel(t, 0), ""
		for range 4 {
			record := m.drawValue(t, 0)
			if drawIntUpTo(t, 3) == 3 {
				value := drawOneOf(t, `1`, `"1.5"`, `NaN`, `"-Infinity"`, `1e30`, `"18446744073709551616"`, `2.0`, `1e999`, `"007"`, `[]`, `null`)
				record = fmt.Sprintf(drawOneOf(t, `%s`, `[%s]`, `{"a":%s}`, `{"value":%s}`, `{"b":[%s]}`, `{"b":{"7":%s}}`), value)
			}
			text = checkSchemaExtension(t, text, record)
		}
	})
}
