package json

import (
	"bytes"
	stdjson "encoding/json"
	"encoding/json/jsontext"
	"errors"
	"regexp"
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
)

var seedRecords = []string{
	`{"id":4e0,"price":-1.5,"name":"\ud83d\ude00é","ok":true,"user":{"name":1,"z":[{}]},"tags":["a",null],"counts":{"a":1,"a":2},"any":{"b":1,"a":2}}`,
	`{"small":1,"ratio":1e3,"raw":"AP8=","price":"BNI=","big":1.0e9,"exact":{"scale":3,"value":"+y4="},"ids":[[1,"a"],[1]],"at":"2024-01-01T00:00:00Z"}`,
	"\ufeff{ \"schema\": {\"type\":\"struct\",\"fields\":[]}, \"payload\": {\"12\":{\"a\":1}} }",
	`{"id":"12","price":-Infinity,"name":{"a":NaN},"ok":"true","id":"x","id":1,"ratio":"0.5","at":"infinity"}`,
}

var nonFinitePattern = regexp.MustCompile("NaN|Infinity")

func trimByteOrderMark(b []byte) []byte { return bytes.TrimPrefix(b, []byte("\ufeff")) }

func FuzzReader(f *testing.F) {
	for _, seed := range seedRecords {
		f.Add([]byte(seed))
	}
	versions := map[*formattest.Table]format.Version{}
	for _, version := range []format.Version{format.Version1, format.Version2} {
		versions[newVersionedTable(f, shopSource, version)], versions[newVersionedTable(f, connectSource, version)] = version, version
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		v := jsontext.Value(trimByteOrderMark(record))
		for table, version := range versions {
			valid := v.IsValid(jsontext.AllowDuplicateNames(true)) && v.Kind() == '{'
			if version >= format.Version2 && nonFinitePattern.Match(record) { // the reference parser rejects those
				valid = IsObject(record, version)
			}
			table.Reset()
			err := table.Append(record)
			if errors.Is(err, format.ErrTooDeep) || (valid && errors.Is(err, segment.ErrTooManyCells)) {
				return
			}
			requireEqual(t, []bool{err == nil, IsObject(record, version)}, []bool{valid, valid})
			hasFlags := valid && len(table.Flags.List) > 0

			// No value of a record may leak into the next row.
			requireNoError(t, table.Append([]byte(`{}`)))
			rows, err := table.ReadRows()
			requireNoError(t, err)
			requireEqual(t, len(rows), 1+boolToInt(valid))
			for _, v := range rows[len(rows)-1] {
				requireEqual(t, v, nil)
			}
			if text, ok := rows[0][extraColumn].(string); ok || hasFlags {
				requireEqual(t, jsontext.Value(text).IsValid(), true)
			}
		}
	})
}

func FuzzEnvelope(f *testing.F) {
	for _, seed := range seedRecords {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		text, payload, ok := SplitEnvelope(value, format.Version1)
		if !ok {
			return
		}
		if text == nil {
			text = []byte("null")
		} else {
			parseDocument(t, schema.Source{Language: schema.Connect, Text: string(text)})
		}
		var expected map[string]stdjson.RawMessage
		requireNoError(t, stdjson.Unmarshal(trimByteOrderMark(value), &expected))
		requireEqual(t, map[string]stdjson.RawMessage{"schema": text, "payload": payload}, expected)
	})
}

func FuzzInfer(f *testing.F) {
	f.Add(seedRecords[0], seedRecords[1])
	f.Add(seedRecords[2], seedRecords[0])
	f.Fuzz(func(t *testing.T, first, second string) {
		checkSchemaExtension(t, checkSchemaExtension(t, "", first), second)
	})
}

func FuzzParse(f *testing.F) {
	for _, src := range []schema.Source{shopSource, eventsSource, connectSource, makeInferredSource("", seedRecords...), makeJSONSchemaSource(`{"$id":"a/b","items":{"$ref":"b#x"},"$anchor":"x"}`)} {
		f.Add(src.Text, []byte(seedRecords[0]))
	}
	f.Fuzz(func(t *testing.T, text string, record []byte) {
		for _, language := range []schema.Language{schema.JSONSchema, schema.Connect, schema.Inferred} {
			for _, version := range []format.Version{format.Version1, format.Version2} {
				doc, err := Parse(schema.Source{Language: language, Text: text}, version)
				if err != nil {
					continue
				}
				index, payload, err := doc.SelectType(format.Frame{Payload: record})
				requireNoError(t, err)
				if table, err := formattest.NewTable(doc, index); err == nil && table.Append(payload) == nil {
					_, err = table.ReadRows()
					requireNoError(t, err)
				}
			}
		}
	})
}

// FuzzInferredSchema checks that a stored schema's text means the same after it is written again.
func FuzzInferredSchema(f *testing.F) {
	f.Add(makeInferredSource("", seedRecords...).Text, uint8(3))
	f.Add(makeInferredSource("", `{"a":"2024-01-01","b":["2024-01-01 00:00:00"],"c":{"1":18446744073709551616}}`).Text, uint8(5))
	f.Fuzz(func(t *testing.T, text string, fieldIndex uint8) {
		root, err := parseInferred(text)
		if err != nil {
			return
		}
		reparsed, err := parseInferred(string(appendSchema(nil, root)))
		requireNoError(t, err)
		requireEqual(t, reparsed, root)
		changed, err := ChangeToString(text, int(fieldIndex))
		requireNoError(t, err)
		_, err = parseInferred(changed)
		requireNoError(t, err)
	})
}
