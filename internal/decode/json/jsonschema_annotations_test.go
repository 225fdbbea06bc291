package json

import (
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
)

func listJSONSchemaFields(t *testing.T, src schema.Source, version format.Version) []*schema.Field {
	t.Helper()
	doc, err := parseJSONSchema(src, version)
	requireNoError(t, err)
	typ, err := doc.BuildType(0)
	requireNoError(t, err)
	return typ.Fields
}

func TestJSONSchemaDefaultsHaveTheFormOfTheirColumn(t *testing.T) {
	const decimal = `"type":"number","title":"org.apache.kafka.connect.data.Decimal","connect.type":"bytes","connect.parameters":{"scale":"2"}`
	for keywords, expected := range map[string]string{
		`"type":"boolean","default":false`:                                                                     `false`,
		`"type":"integer","default":-9007199254740993`:                                                         `-9007199254740993`,
		`"type":"integer","default":4.0e1`:                                                                     `40`,
		`"type":"number","default":1.5`:                                                                        `1.5`,
		`"oneOf":[{"type":"null"},{"type":"string","default":"\u00e9\""}]`:                                     `"é\""`,
		`"type":"string","format":"date","default":"2026-03-14"`:                                               `"2026-03-14"`,
		`"type":"string","format":"date-time","default":"2026-01-01T01:00:00.5+01:00"`:                         `"2026-01-01T00:00:00.5Z"`,
		`"type":"integer","title":"io.debezium.time.Date","default":20526`:                                     `"2026-03-14"`,
		`"type":"integer","title":"io.debezium.time.Time","default":1500`:                                      `1500000`,
		`"type":"string","connect.type":"bytes","default":"/wA="`:                                              `"/wA="`,
		decimal + `,"default":12.34`:                                                                           `12.34`,
		decimal + `,"default":-1E+1`:                                                                           `-10.00`,
		decimal + `,"default":"BNI="`:                                                                          `12.34`,
		`"type":"object","title":"io.debezium.data.VariableScaleDecimal","default":{"scale":1,"value":"Dw=="}`: `1.5`,
		`"items":{"type":"integer"},"default":[1.0,null]`:                                                      `[1,null]`,
		`"properties":{"x":{"type":"integer"}},"default":{"a":1,"x":2}`:                                        `{"x":2}`,
		`"type":"object","additionalProperties":{"type":"integer"},"default":{"k":1,"j":2}`:                    `{"j":2,"k":1}`,
		`"default":{"b":[true,1.50],"a":"x"}`:                                                                  `{"a":"x","b":[true,1.50]}`,

		`"type":["null","string"],"default":null`:           ``,
		`"type":"string"`:                                   ``,
		`"type":"integer","default":1.5`:                    ``,
		`"type":"integer","default":"1"`:                    ``,
		`"type":"string","default":[]`:                      ``,
		`"type":"string","format":"date","default":"today"`: ``,
		`"items":{"type":"integer"},"default":[1,"x"]`:      ``,
	} {
		src := makeObjectSource(`"list":{"items":{"properties":{"a":{` + keywords + `}}}}`)
		for version, expected := range map[format.Version]string{format.Version1: "", format.Version2: expected} {
			if actual := listJSONSchemaFields(t, src, version)[0].Children[0].Children[0].Default; actual != expected {
				t.Errorf("version %d, %s: %s, expected %s", version, keywords, actual, expected)
			}
		}
	}
}

func TestEncryptedPropertiesAreStringsWithADoc(t *testing.T) {
	src := makeObjectSource(`
		"born": {"type":"string", "format":"date", "description":"Birth date.", "confluent:tags":["PII"]},
		"phones": {"items":{"type":"string"}, "confluent:tags":["PII"]},
		"age": {"type":"integer", "confluent:tags":["PII"]},
		"city": {"type":"string", "confluent:tags":["other"]},
		"cards": {"items":{"properties":{"number":{"type":"string"}, "brand":{"type":"string"}}}, "confluent:tags":["PII"]}`)
	src.Encryption = &schema.Encryption{Tags: []string{"PII"}, Paths: []string{"$.cards*.number"}}
	listDocs := func(version format.Version) (docs []string) {
		for f := range (&schema.RecordType{Fields: listJSONSchemaFields(t, src, version)}).AllFields() {
			if f.Doc != "" {
				docs = append(docs, f.Name+" "+f.String()+": "+f.Doc)
			}
		}
		return docs
	}
	const note = schema.EncryptedFieldDoc
	requireEqual(t, listDocs(format.Version2), []string{"born string: Birth date. " + note, "phones list: " + note, "number string: " + note})
	requireEqual(t, listDocs(format.Version1), []string{"born date: Birth date."})
}

func FuzzJSONSchemaDefault(f *testing.F) {
	f.Add(`"a":{"items":{"properties":{"x":{"type":"integer"}}},"default":[{"x":1e2}]},"b":{"default":{"k":["\n"]},"confluent:tags":["PII"]}`)
	f.Fuzz(func(t *testing.T, properties string) {
		src := makeObjectSource(properties)
		src.Encryption = &schema.Encryption{Tags: []string{"PII"}}
		doc, err := parseJSONSchema(src, format.Version2)
		if err != nil {
			return
		}
		if typ, err := doc.BuildType(0); err == nil {
			formattest.CheckDefaults(t, typ)
		}
	})
}
