package verify_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
)

// A connectField is a Kafka Connect type, in each schema language, with two values in each encoding.
type connectField struct {
	avroType, jsonSchema, connectSchema string
	avroValues, jsonValues              [2]string
}

func newConnectField(name, base string, values ...string) connectField {
	avroType := map[string]string{"int32": "int", "int64": "long", "string": "string"}[base]
	jsonType := map[string]string{"int32": "integer", "int64": "integer", "string": "string"}[base]
	return connectField{
		fmt.Sprintf(`{"type":%q,"connect.version":1,"connect.name":%q}`, avroType, name),
		fmt.Sprintf(`{"type":%q,"connect.type":%q,"title":%q}`, jsonType, base, name),
		fmt.Sprintf(`"type":%q,"name":%q`, base, name),
		[2]string(values), [2]string(values),
	}
}

// listConnectFields has each logical type. The unscaled decimals are 0x04d2 (1234), and 0xfb2e (-1234).
func listConnectFields() []connectField {
	const decimal, variableDecimal = "org.apache.kafka.connect.data.Decimal", "io.debezium.data.VariableScaleDecimal"
	return []connectField{
		newConnectField("org.apache.kafka.connect.data.Date", "int32", "20454", "20455"),
		newConnectField("org.apache.kafka.connect.data.Time", "int32", "1000", "1000000"),
		newConnectField("org.apache.kafka.connect.data.Timestamp", "int64", "-1001", "-1001000"),
		newConnectField("io.debezium.time.Date", "int32", "-1", "1"),
		newConnectField("io.debezium.time.Time", "int32", "86399999", "86399998"),
		newConnectField("io.debezium.time.MicroTime", "int64", "1000", "1"),
		newConnectField("io.debezium.time.NanoTime", "int64", "1001", "1002"),
		newConnectField("io.debezium.time.Timestamp", "int64", "1767225600123", "1767225600123000"),
		newConnectField("io.debezium.time.MicroTimestamp", "int64", "1767225600123456", "1767225600123457"),
		newConnectField("io.debezium.time.NanoTimestamp", "int64", "1767225600123456789", "1767225600123456788"),
		newConnectField("io.debezium.time.ZonedTimestamp", "string", `"2026-01-01T00:00:00.5+02:00"`, `"2026-01-01T00:00:00.5Z"`),
		{
			`{"type":"bytes","connect.name":"` + decimal + `","connect.parameters":{"scale":"2"}}`,
			`{"type":"string","connect.type":"bytes","title":"` + decimal + `","connect.parameters":{"scale":"2"}}`,
			`"type":"bytes","name":"` + decimal + `","parameters":{"scale":"2"}`,
			[2]string{`"\u0004\u00d2"`, `"\u00fb\u002e"`}, [2]string{`"BNI="`, `"+y4="`},
		},
		{
			`{"type":"bytes","logicalType":"decimal","precision":10,"scale":2,"connect.name":"` + decimal + `","connect.parameters":{"scale":"2"}}`,
			`{"type":"number","connect.type":"bytes","title":"` + decimal + `","connect.parameters":{"scale":"2"}}`,
			`"type":"bytes","name":"` + decimal + `","parameters":{"scale":"2","connect.decimal.precision":"10"}`,
			[2]string{`"\u00fb\u002e"`, `"\u0004\u00d2"`}, [2]string{`-12.34`, `-12.35`},
		},
		{
			`{"type":"record","name":"` + variableDecimal + `","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`,
			`{"type":"object","title":"` + variableDecimal + `","properties":{"scale":{"type":"integer"},"value":{"type":"string","connect.type":"bytes"}}}`,
			`"type":"struct","name":"` + variableDecimal + `","fields":[{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}]`,
			[2]string{`{"scale":3,"value":"\u0004\u00d2"}`, `{"scale":2,"value":"\u0004\u00d2"}`},
			[2]string{`{"scale":3,"value":"BNI="}`, `{"scale":2,"value":"BNI="}`},
		},
		{`"bytes"`, `{"type":"string","connect.type":"bytes"}`, `"type":"bytes"`, [2]string{`"\u0001"`, `"AQ=="`}, [2]string{`"AQ=="`, `"Ag=="`}},
	}
}

// joinFields formats each field with its index, and joins the results with commas.
func joinFields(format string, getText func(index int, f connectField) string) string {
	var parts []string
	for i, f := range listConnectFields() {
		parts = append(parts, fmt.Sprintf(format, i, getText(i, f)))
	}
	return strings.Join(parts, ",")
}

func TestAChangeToAnyConnectLogicalTypeIsDetected(t *testing.T) {
	t.Parallel()
	avroSchema := `{"type":"record","name":"Envelope","fields":[{"name":"before","type":["null",{"type":"record","name":"Value","fields":[` +
		joinFields(`{"name":"f%d","type":["null",%s]}`, func(_ int, f connectField) string { return f.avroType }) +
		`]}]},{"name":"after","type":["null","Value"]}]}`
	jsonSchema := `{"type":"object","properties":{"before":{"$ref":"#/definitions/Value"},"after":{"oneOf":[{"type":"null"},{"$ref":"#/definitions/Value"}]}},
		"definitions":{"Value":{"type":"object","properties":{` +
		joinFields(`"f%d":{"oneOf":[{"type":"null"},%s]}`, func(_ int, f connectField) string { return f.jsonSchema }) + `}}}}`
	connectSchema := `{"type":"struct","name":"Envelope","fields":[{"field":"before","type":"string"},{"field":"after","type":"struct","fields":[` +
		joinFields(`{"field":"f%d",%s}`, func(_ int, f connectField) string { return f.connectSchema }) + `]}]}`
	for name, format := range map[string]struct {
		language       sr.SchemaType
		schemas        []string
		prefix, suffix string
	}{
		"Avro":        {language: sr.TypeAvro, schemas: []string{avroSchema}},
		"JSON Schema": {language: sr.TypeJSON, schemas: []string{jsonSchema}},
		"envelope":    {language: sr.TypeJSON, prefix: `{"schema":` + connectSchema + `,"payload":`, suffix: "}"},
	} {
		formatRecord := func(changedIndex int) string {
			return format.prefix + `{"before":null,"after":{` + joinFields(`"f%d":%s`, func(i int, f connectField) string {
				values := f.jsonValues
				if format.language == sr.TypeAvro {
					values = f.avroValues
				}
				if i == changedIndex {
					return values[1]
				}
				return values[0]
			}) + "}}" + format.suffix
		}
		changes := []change{{served: formatRecord(-1)}}
		for i := range listConnectFields() {
			changes = append(changes, change{served: formatRecord(-1), changed: formatRecord(i)})
		}
		s := scenario{language: format.language, schemas: format.schemas, batches: [][]change{changes}, fieldCount: int64(len(changes) * (len(changes) - 1))}
		t.Run(name+" value", s.run)
		s.isKey = true
		t.Run(name+" key", s.run)
	}
}

func TestConnectTypesInCollectionsAndReferencesAreCompared(t *testing.T) {
	t.Parallel()
	const timeType = `"type":"int32","name":"io.debezium.time.Time"`
	formatEnvelope := func(payload string) string {
		return `{"schema":{"type":"struct","optional":true,"fields":[{"field":"list","type":"array","items":{` + timeType + `}},
			{"field":"map","type":"map","keys":{"type":"string"},"values":{` + timeType + `}},
			{"field":"pairs","type":"map","keys":{"type":"int32","name":"io.debezium.time.Date"},"values":{` + timeType + `}},
			{"field":"ratio","type":"float"}]},"payload":` + payload + "}"
	}
	t.Run("envelope", scenario{fieldCount: 6, batches: [][]change{{
		{served: formatEnvelope(`{"list":[1]}`), changed: formatEnvelope(`{"list":[1000]}`)},
		{served: formatEnvelope(`{"map":{"a":1}}`), changed: formatEnvelope(`{"map":{"a":1000}}`)},
		{served: formatEnvelope(`{"pairs":[[1,2]]}`), changed: formatEnvelope(`{"pairs":[[2,2]]}`)},
		{served: formatEnvelope(`{"pairs":[[1,2]]}`), changed: formatEnvelope(`{"pairs":[[1,2000]]}`)},
		{served: formatEnvelope(`{"ratio":0.1}`), changed: formatEnvelope(`{"ratio":0.2}`)},
		{served: formatEnvelope(`{"undeclared":1}`), changed: formatEnvelope(`{"undeclared":2}`)},
		{served: formatEnvelope(`null`), changed: formatEnvelope(`{"list":[]}`)},
	}}}.run)
	t.Run("single value", scenario{fieldCount: 1, isKey: true, batches: [][]change{{
		{served: `{"schema":{` + timeType + `},"payload":1}`, changed: `{"schema":{` + timeType + `},"payload":1000}`},
	}}}.run)
	t.Run("no schema", scenario{fieldCount: 1, batches: [][]change{{
		{served: `{"schema":null,"payload":{"n":1}}`, changed: `{"schema":null,"payload":{"n":2}}`},
	}}}.run)
	t.Run("JSON Schema", scenario{
		language: sr.TypeJSON, fieldCount: 4,
		schemas: []string{`{"$id":"https://example.com/order","type":"object","allOf":[{"properties":{"anchor":{"$ref":"#time"}}}],
			"properties":{"list":{"type":"array","items":{"$ref":"#/$defs/a~1b"}},"map":{"type":"object","additionalProperties":{"$ref":"day"}},"self":{"$ref":"#"}},
			"$defs":{"a/b":{"$anchor":"time","type":"integer","connect.type":"int32","title":"io.debezium.time.Time"},
			"day":{"$id":"day","type":"integer","connect.type":"int32","title":"io.debezium.time.Date"}}}`},
		batches: [][]change{{
			{served: `{"anchor":1}`, changed: `{"anchor":1000}`},
			{served: `{"list":[1]}`, changed: `{"list":[1000]}`},
			{served: `{"map":{"a":1}}`, changed: `{"map":{"a":2}}`},
			{served: `{"self":{"anchor":1}}`, changed: `{"self":{"anchor":2}}`},
		}},
	}.run)
}
