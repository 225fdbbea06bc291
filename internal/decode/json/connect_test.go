package json

import (
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

const connectOrder = `{"type":"struct","name":"shop.Order","optional":false,"fields":[
	{"field":"small","type":"int16"},{"field":"ratio","type":"float"},{"field":"raw","type":"bytes"},
	{"field":"note","type":"string","optional":true,"default":"none"},
	{"field":"at","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},
	{"field":"on","type":"int32","name":"io.debezium.time.Date"},
	{"field":"zoned","type":"string","name":"io.debezium.time.ZonedTimestamp"},
	{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"4"}},
	{"field":"big","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"0"}},
	{"field":"exact","type":"struct","name":"io.debezium.data.VariableScaleDecimal","fields":[]},
	{"field":"list","type":"array","items":{"type":"boolean"}},
	{"field":"names","type":"map","keys":{"type":"string"},"values":{"type":"float64"}},
	{"field":"ids","type":"map","keys":{"type":"int32"},"values":{"type":"string"}}]}`

var connectSource = schema.Source{Language: schema.Connect, Text: connectOrder}

func TestConnectEnvelopeGivesThePayloadTypedByItsSchema(t *testing.T) {
	text, payload, ok := SplitEnvelope([]byte(`{"schema":`+connectOrder+`,"payload":{"small":7,"ratio":0.1,"raw":"AP8=","note":null,
		"at":1500,"on":3,"zoned":"1970-01-01T01:00:01+01:00","price":"BNI=","big":-99999999999999999999999999999999999999,
		"exact":{"scale":3,"value":"+y4="},"list":[true],"names":{"a":1},"ids":[[1,"a"],[2,null],[1,"b"]]}}`), format.Version1)
	requireEqual(t, ok, true)
	src := schema.Source{Language: schema.Connect, Text: string(text)}
	requireEqual(t, getFirstType(t, src).Name, "shop.Order")
	requireRow(t, src, string(payload), row{
		"small": int32(7), "ratio": float32(0.1), "raw": []byte{0, 255}, "at": int64(1_500_000), "on": int32(3),
		"zoned": int64(1_000_000), "price": segmenttest.Decimal("12.34"), "exact": "-1.234", "list": []any{true},
		"big":   segmenttest.Decimal("-99999999999999999999999999999999999999"),
		"names": pairs{{"a", 1.0}}, "ids": pairs{{int32(2), nil}, {int32(1), "b"}},
	})
}

func TestMismatchedConnectValuesGoToExtra(t *testing.T) {
	for _, record := range []string{
		`{"small":2147483648}`, `{"ratio":16777217}`, `{"ratio":"NaN"}`, `{"raw":"!"}`, `{"at":9223372036854775807}`,
		`{"price":100}`, `{"price":0.001}`, `{"price":"JxA="}`, `{"exact":{"scale":1}}`, `{"ids":[[1,"a"],[null,"b"]]}`, `{"ids":[7]}`,
	} {
		requireRow(t, connectSource, record, row{extraColumn: record})
	}
}

func TestSplitEnvelopeAcceptsOnlyConnectEnvelopes(t *testing.T) {
	const int32Schema = `{"type":"int32"}`
	for value, expected := range map[string][2]string{
		"\ufeff { \"payload\" : [ 1 ] ,\n\"schema\" : " + int32Schema + " } ": {int32Schema, "[ 1 ]"},
		`{"\u0073chema":` + int32Schema + `,"payload":null}`:                  {int32Schema, "null"},
		`{"schema":null,"payload":{"a":1}}`:                                   {"", `{"a":1}`},
	} {
		text, payload, ok := SplitEnvelope([]byte(value), format.Version1)
		requireEqual(t, []any{string(text), text == nil, string(payload), ok}, []any{expected[0], expected[0] == "", expected[1], true})
	}
	for _, value := range []string{
		``, `{}`, `[]`, `{"id":1}`, `{"payload":1}`, `{"schema":null}`, `{"schema":"v1","payload":1}`,
		`{"schema":{"type":"object"},"payload":1}`, `{"schema":{"type":"string"},"payload":1}`, `{"schema":{"type":"struct"},"payload":1}`,
		`{"schema":null,"payload":1,"source":2}`, `{"schema":null,"payload":1,"payload":2}`, `{"schema":null,"payload":1}x`, `{"schema":null,"payload":`,
	} {
		if _, _, ok := SplitEnvelope([]byte(value), format.Version1); ok {
			t.Errorf("%s was accepted as an envelope", value)
		}
	}
}
