package decode_test

import (
	"strings"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/schema"
)

func makeJSONSource(text string, references ...schema.Reference) schema.Source {
	return schema.Source{Language: schema.JSONSchema, Text: text, References: references}
}

const everyJSONType = `{"$id":"https://schemas.example/event.json","type":"object","properties":{
	"flag":{"type":"boolean","description":"A description is the column's doc."},"count":{"type":"integer"},"ratio":{"type":"number"},
	"text":{"type":["null","string"]},"at":{"type":"string","format":"date-time"},"day":{"type":"string","format":"date"},
	"level":{"enum":["low","high"]},"points":{"type":"array","items":{"$ref":"point.json"}},
	"counts":{"type":"object","additionalProperties":{"type":"integer"}},
	"merged":{"allOf":[{"$ref":"#/$defs/a%20base"},{"properties":{"b":{"type":"string"}}}]},
	"either":{"oneOf":[{"type":"integer"},{"type":"string"}]},"free":{"type":"object"},"next":{"$ref":"#"},"Count":{"type":"integer"},"a.b":{"type":"integer"}},
	"$defs":{"a base":{"type":"object","properties":{"a":{"type":"integer"}}}}}`

const everyConnectType = `{"type":"struct","name":"Row","fields":[
	{"field":"i8","type":"int8"},{"field":"i64","type":"int64"},{"field":"f32","type":"float"},{"field":"raw","type":"bytes"},
	{"field":"day","type":"int32","name":"org.apache.kafka.connect.data.Date"},{"field":"time","type":"int32","name":"org.apache.kafka.connect.data.Time"},
	{"field":"at","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},{"field":"micros","type":"int64","name":"io.debezium.time.MicroTimestamp"},
	{"field":"zoned","type":"string","name":"io.debezium.time.ZonedTimestamp"},
	{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"9"}},
	{"field":"exact","type":"struct","name":"io.debezium.data.VariableScaleDecimal","fields":[{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}]},
	{"field":"list","type":"array","items":{"type":"string"}},{"field":"by_name","type":"map","keys":{"type":"string"},"values":{"type":"int32"}},
	{"field":"by_number","type":"map","keys":{"type":"int32"},"values":{"type":"boolean"}}]}`

func wrapInEnvelope(schemaText, payload string) string {
	return `{"schema":` + schemaText + `,"payload":` + payload + `}`
}

// bindEnvelope returns an edit for the format JSON that binds the schema of one Connect envelope.
func bindEnvelope(envelope string) func(*decode.Edit) {
	return func(e *decode.Edit) {
		e.SetFormat(decode.Value, decode.JSON)
		m, err := decode.NewMapping().Apply(e.GetRevision())
		if err != nil {
			panic(err)
		}
		for _, requirement := range m.NewRows().StageRow(0, &kafka.Record{Value: []byte(envelope)}) {
			e.BindTypes(e.AddWriter(decode.Writer{Part: requirement.Part, Name: requirement.WriterName, Source: *requirement.InlineSchema}), 0)
		}
	}
}

// bindUnmatchedType is pinSchema for a top-level oneOf. It also binds the last type, of the records that match no branch.
func bindUnmatchedType(src schema.Source) func(*decode.Edit) {
	return func(e *decode.Edit) {
		pinSchema(src)(e)
		w := e.GetWriter(decode.Value, decode.DefaultWriterName)
		e.BindTypes(w, len(w.Types))
	}
}

// inferSchema returns an edit for the format JSON with the columns inferred from samples.
func inferSchema(samples ...string) func(*decode.Edit) {
	return func(e *decode.Edit) {
		var values [][]byte
		for _, sample := range samples {
			values = append(values, []byte(sample))
		}
		e.SetFormat(decode.Value, decode.JSON)
		e.SetDefaultSchema(decode.Value, schema.Source{Language: schema.Inferred, Text: json.InferSchema("", values, format.Version1)})
	}
}

func makeJSONCases() []goldenCase {
	everyType := pinSchema(makeJSONSource(everyJSONType, schema.Reference{Name: "point.json", Text: `{"type":"object","properties":{"x":{"type":"number"}}}`}))
	const full = `{"flag":true,"count":-9223372036854775808,"ratio":1e-7,"text":"é\"\n\ud83d\ude00\u0000","at":"2024-02-29T01:02:03.5+01:00","day":"1969-12-31",
		"level":"high","points":[{"x":0.1},null,{}],"counts":{"b":1,"a":2,"b":3},"merged":{"a":1,"b":"c"},"either":"x",
		"free":{"z": [1.50, "\u00e9<"], "a":null},"next":{"count":1},"Count":2,"a.b":3}`
	const sample = `{"id":1,"ratio":0.5,"at":"2024-02-29T01:02:03Z","tags":["a"],"user":{"name":"x","admin":false},"by_id":{"1001":1,"1002":2}}`
	connectRecord := wrapInEnvelope(everyConnectType, `{"i8":-128,"i64":9007199254740993,"f32":0.1,"raw":"/wA=","day":-1,"time":1000,"at":1700000000000,
		"micros":1,"zoned":"2024-02-29T01:02:03.123456789Z","price":"hQ==","exact":{"scale":4,"value":"hQ=="},"list":["a"],"by_name":{"k":1},"by_number":[[1,true]]}`)
	return []goldenCase{
		{"json_schema_values", everyType, makeRecords(
			full, `{}`, "\ufeff"+` { "count" : 4.0 , "count" : 5e2, "te\u0078t":null } `, `{"ratio":-0.0,"count":9223372036854775808}`, `{"ratio":1e999}`,
			`{"flag":1,"count":"x","text":2,"at":"today","day":"2023-02-29","points":[1],"counts":{"k":"v"},"merged":{"c":1},"undeclared":{"a":[1]}}`,
			`{"at":"2024-02-29T01:02:03.123456789Z","ratio":0.30000000000000004}`,
		)},
		{"json_record_errors", everyType, makeRecords(
			`[1]`, `{"count":?}`, `{count:1}`, `{"count" 1}`, `{"count":1 "flag":true}`, `{"count":-x}`, `{} {}`, "{\"text\":\"\x01\"}",
			`{"text":"\x"}`, `{"text":"\ud800"}`, "{\"text\":\"\xff\"}", `{"count":1`, `{"free":`+strings.Repeat("[", 1002), full,
		)},
		{"json_schema_event_types", bindUnmatchedType(makeJSONSource(`{"oneOf":[
			{"title":"Placed","type":"object","properties":{"kind":{"const":"placed"},"id":{"type":"integer"}}},
			{"title":"Voided","type":"object","required":["reason"],"properties":{"kind":{"const":"voided"},"reason":{"type":"string"}}}]}`)),
			makeRecords(`{"kind":"placed","id":1}`, `{"reason":"late"}`, `{"kind":"other"}`)},
		{"json_inferred", inferSchema(sample), makeRecords(sample, `{"id":"text","added":true,"user":{"age":3}}`, wrapInEnvelope("null", sample), wrapInEnvelope("null", "null"))},
		{"json_connect", bindEnvelope(connectRecord), makeRecords(
			connectRecord, wrapInEnvelope(everyConnectType, `{"price":12.5,"raw":"not base64","i8":1e10,"at":9223372036854775807}`),
			wrapInEnvelope(`{"type":"struct","fields":[]}`, `{}`), `{"not":"inferred"}`, `not JSON`, wrapInEnvelope(everyConnectType, `7`),
		)},
	}
}
