package verify_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"pgregory.net/rapid"

	"github.com/frazil-io/frazil/internal/cli/verify"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
)

type fields = map[string]any

// expectEachChangeDetected serves the first payload many times, and compares that with a cluster that has each payload once.
func expectEachChangeDetected(t *testing.T, language sr.SchemaType, schema string, payloads [][]byte) {
	t.Helper()
	served, other, at := servertest.NewEnvironment(t), servertest.NewEnvironment(t), time.Now()
	for _, w := range []*servertest.Environment{served, other} {
		w.CreateTopic(topicName, 1)
		id := w.Registry.Register(topicName+"-value", language, schema)
		for _, payload := range payloads {
			if w == served {
				payload = payloads[0]
			}
			w.Produce(topicName, &kgo.Record{Timestamp: at, Value: servertest.FramePayload(id, payload)})
		}
	}
	n := served.StartNode(servertest.WithManualJobs)
	expectExact(t, runVerify(t, newSources(t, served, n)), int64(len(payloads)), nil)
	if r := runVerify(t, newSources(t, other, n)); r.Altered != int64(len(payloads)-1) || r.Examples[0].Offset != 1 {
		t.Errorf("report is %+v, expected all but the first of %d altered", r, len(payloads))
	}
	withoutRegistry := newSources(t, other, n)
	withoutRegistry.Registry = nil
	r := runVerify(t, withoutRegistry)
	expectExact(t, r, int64(len(payloads)), map[string]int64{"--registry": int64(len(payloads))})
	if r.Result != verify.Inconclusive || r.Values != (verify.PartCounts{NotCompared: r.Records}) {
		t.Errorf("report without a registry is %+v, expected an inconclusive result", r)
	}
}

func TestAChangeToAnyAvroFieldIsDetected(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"record","name":"R","fields":[
		{"name":"b","type":"boolean"},{"name":"i","type":"int"},{"name":"f","type":"float"},{"name":"s","type":["null","string"]},
		{"name":"raw","type":"bytes"},{"name":"e","type":{"type":"enum","name":"E","symbols":["A","B"]}},
		{"name":"u","type":["long","string"]},{"name":"m","type":{"type":"map","values":"long"}},
		{"name":"l","type":{"type":"array","items":{"type":"record","name":"Line","fields":[{"name":"n","type":"double"}]}}},
		{"name":"day","type":{"type":"int","logicalType":"date"}},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"ns","type":{"type":"long","logicalType":"timestamp-nanos"}},{"name":"t","type":{"type":"int","logicalType":"time-millis"}},
		{"name":"d","type":{"type":"bytes","logicalType":"decimal","precision":20,"scale":2}},
		{"name":"id","type":{"type":"fixed","name":"Id","size":16,"logicalType":"uuid"}},
		{"name":"span","type":{"type":"fixed","name":"Span","size":12,"logicalType":"duration"}},
		{"name":"connect","type":{"type":"int","connect.name":"org.apache.kafka.connect.data.Time"}},
		{"name":"self","type":["null","R"]}]}`
	values := map[string][2]any{
		"b": {true, false}, "i": {1, 2}, "f": {0.1, 0.2}, "s": {"", nil}, "raw": {[]byte{1}, []byte{}}, "e": {"A", "B"}, "u": {int64(7), "7"},
		"m": {fields{"a": 1}, fields{"b": 1}}, "l": {[]any{fields{"n": 1.5}}, []any{fields{"n": 2.5}}}, "day": {-3, 3}, "at": {int64(5), int64(6)},
		"ns": {int64(5), int64(6)}, "t": {5, 6}, "d": {big.NewRat(-1, 4), big.NewRat(1, 4)}, "id": {[16]byte{1}, [16]byte{2}},
		"span": {avro.Duration{Days: 1}, avro.Duration{Days: 2}},
	}
	encode := func(changed string) []byte {
		inner, record := fields{"connect": 9}, fields{"connect": 9}
		for field, pair := range values {
			inner[field], record[field] = pair[0], pair[0]
			if field == changed {
				record[field] = pair[1]
			}
		}
		record["self"] = inner
		payload, err := avro.MustParse(schema).Encode(record)
		servertest.RequireNoError(t, err)
		return payload
	}
	payloads := [][]byte{encode("")}
	for field := range values {
		payloads = append(payloads, encode(field))
	}
	expectEachChangeDetected(t, sr.TypeAvro, schema, payloads)
}

func TestAChangeToAnyProtobufFieldIsDetected(t *testing.T) {
	t.Parallel()
	const schema = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
		message Unused {}
		message Outer { map<string, string> first = 1; message R {
			int32 i = 1; uint64 u = 2; optional string s = 3; E e = 4; repeated uint32 l = 5; map<int32, bool> m = 6;
			google.protobuf.Timestamp at = 7; google.protobuf.Int64Value w = 8; bytes zero = 9; }}
		enum E { A = 0; B = 1; }`
	const base = "\x04\x02\x00" + // the indexes 1, 0
		"\x08\x01\x10\x02\x20\x01\x28\x03\x32\x04\x08\x01\x10\x01\x3a\x02\x08\x09\x42\x02\x08\x07"
	payloads := [][]byte{[]byte(base)}
	for _, suffix := range []string{
		"\x08\x02", "\x10\x03", "\x1a\x00", "\x20\x09", "\x28\x03", "\x32\x04\x08\x01\x10\x00", "\x3a\x03\x10\xe8\x07", "\x42\x02\x08\x08", "\x4a\x01x",
	} {
		payloads = append(payloads, []byte(base+suffix))
	}
	expectEachChangeDetected(t, sr.TypeProtobuf, schema, payloads)
}

func TestAChangeToAnyJSONSchemaFieldIsDetected(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"object","properties":{"i":{"type":"integer"},"f":{"type":"number"},"at":{"type":"string","format":"date-time"},
		"day":{"type":"string","format":"date"},"any":{},"m":{"type":"object","additionalProperties":{"type":"string"}}}}`
	values := []any{"4.0", "0.1", `"2026-01-31T09:00:00+01:00"`, `"2026-01-31"`, `[1,"a"]`, `"x"`, "true"}
	encode := func(values []any) []byte {
		return fmt.Appendf(nil, `{"i":%s,"f":%s,"at":%s,"day":%s,"any":%s,"m":{"k":%s},"undeclared":%s}`, values...)
	}
	payloads := [][]byte{encode(values)}
	for i, changed := range []string{"5", "0.10001", `"2026-01-31T09:00:00Z"`, `"2026-02-01"`, `[1,"b"]`, `"y"`, "false"} {
		payloads = append(payloads, encode(slices.Replace(slices.Clone(values), i, i+1, any(changed))))
	}
	expectEachChangeDetected(t, sr.TypeJSON, schema, payloads)
}

func TestRenamedFieldsAndEventTypesAreNotDifferences(t *testing.T) {
	t.Parallel()
	w := servertest.NewEnvironment(t)
	w.CreateTopic(topicName, 1)
	key := w.Registry.Register(topicName+"-key", sr.TypeAvro, `{"type":"record","name":"K","fields":[{"name":"id","type":"int"}]}`)
	for subject, schema := range [][2]string{
		{topicName + "-value", `{"type":"record","name":"R","fields":[{"name":"a","type":"int"},{"name":"b","type":"int"}]}`},
		{topicName + "-value", `{"type":"record","name":"R","fields":[{"name":"c","aliases":["a"],"type":"long"},{"name":"b","type":"int"}]}`},
		{"Voided", `{"type":"record","name":"Voided","fields":[{"name":"b","type":"int"},{"name":"why","type":"int"}]}`},
	} {
		id := w.Registry.Register(schema[0], sr.TypeAvro, schema[1])
		w.Produce(topicName, &kgo.Record{Key: servertest.FramePayload(key, []byte{byte(2 * subject)}), Value: servertest.FramePayload(id, []byte{2, 4})})
	}
	expectExact(t, runVerify(t, newSources(t, w, w.StartNode(servertest.WithManualJobs))), 3, map[string]int64{"rename": 1})
}

func generateJSON(depth int) *rapid.Generator[any] {
	choices := []*rapid.Generator[any]{
		rapid.SampledFrom([]any{nil, true, "", "7", "null", "2026-01-31T09:00:00.1234567Z", "2026-01-31T09:00:00Z", json.Number("1e400"), json.Number("2.0")}),
		rapid.Int64().AsAny(), rapid.Float64().AsAny(), rapid.String().AsAny(),
	}
	if depth > 0 {
		choices = append(choices, rapid.SliceOfN(generateJSON(depth-1), 0, 3).AsAny(), generateObject(depth-1).AsAny())
	}
	return rapid.OneOf(choices...)
}

func generateObject(depth int) *rapid.Generator[fields] {
	return rapid.MapOfN(rapid.SampledFrom([]string{"a", "A", "a.b", "a_b", "value", "", "_kafka_key", "_kafka_key_decoded"}), generateJSON(depth), 0, 3)
}

func TestRandomJSONKeysAndValuesAreNotDifferences(t *testing.T) {
	t.Parallel()
	const topics, records = 40, 12
	w := servertest.NewEnvironment(t)
	n := w.StartNode(servertest.WithManualJobs)
	for i := range topics {
		if i > 0 {
			w.DeleteTopic(topicName)
		}
		w.CreateTopic(topicName, 1)
		var texts []string
		for j := range records {
			key, _ := json.Marshal(generateObject(2).Example(2 * (i*records + j)))
			value, _ := json.Marshal(generateObject(3).Example(2*(i*records+j) + 1))
			w.Produce(topicName, &kgo.Record{Key: key, Value: value})
			texts = append(texts, fmt.Sprintf("%d: %s %s\n", j, key, value))
			if j == i%records { // columns are inferred in two steps
				_, err := n.ScanTable(topicName)
				servertest.RequireNoError(t, err)
			}
		}
		if r := runVerify(t, newSources(t, w, n)); r.CountDifferences() > 0 || r.Records != records || r.Fields == 0 {
			t.Errorf("report is %+v for the records\n%s", r, texts)
		}
	}
}
