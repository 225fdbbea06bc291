package json

import (
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

func TestRepeatedKeyDiscardsOnlyItsOwnFlags(t *testing.T) {
	table := newTable(t, makeInferredSource("", `{"a":1,"b":1,"s":{"c":[1]},"l":[{"d":1}]}`))
	for record, expected := range map[string][]string{
		`{"a":"x","b":"x","a":1}`:               {"b"},
		`{"a":1,"b":"x","a":2}`:                 {"b"},
		`{"a":"x","a":"y","a":"z"}`:             {"a"},
		`{"s":{"c":["x","y"]},"a":"x","s":{}}`:  {"a"},
		`{"l":[{"d":"x"},{"d":1,"d":2}]}`:       {"l.d"},
		`{"l":[{"d":"x","d":1},{"d":"x"}]}`:     {"l.d"},
		`{"s":{"c":"x","c":[1]},"s":{"c":[2]}}`: nil,
	} {
		requireNoError(t, table.Append([]byte(record)))
		var paths []string
		for _, flag := range table.Flags.List {
			paths = append(paths, table.Columns.BuildIndex().FormatPath(flag.ColumnID))
		}
		requireEqual(t, []any{record, paths}, []any{record, expected})
	}
}

func TestConnectDecimalThatOverflowsIsNotReadAsItsBase64Digits(t *testing.T) {
	table := newVersionedTable(t, schema.Source{Language: schema.Connect, Text: `{"type":"struct","fields":[{"field":"n","type":"bytes",
		"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"0","connect.decimal.precision":"5"}}]}`}, format.Version2)
	requireNoError(t, table.Append([]byte(`{"n":"1234"}`)))
	rows, err := table.ReadRows()
	requireNoError(t, err)
	requireEqual(t, []any{rows[0], len(table.Flags.List)}, []any{row{"n": nil, extraColumn: `{"n":"1234"}`}, 1})
}
