package latest_test

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/frazil-io/frazil/internal/testutil/servertest"
)

const toastMarker = "__debezium_unavailable_value"

// A changeEvent is a change to one row of a table with the columns id and bio.
type changeEvent struct {
	op  string
	id  int64
	bio string
	lsn int64
}

func (e changeEvent) hasAfter() bool { return strings.Contains("cru", e.op) }

func (e changeEvent) encodeJSON() string {
	after := "null"
	if e.hasAfter() {
		after = fmt.Sprintf(`{"id":%d,"bio":%q}`, e.id, e.bio)
	}
	return fmt.Sprintf(`{"before":null,"after":%s,"source":{"lsn":%d},"op":%q}`, after, e.lsn, e.op)
}

const (
	avroEnvelope = `{"type":"record","name":"Envelope","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"long"},{"name":"bio","type":["null","string"]}]}]},
		{"name":"after","type":["null","Value"]},
		{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"lsn","type":["null","long"]}]}},
		{"name":"op","type":"string"}]}`
	protoEnvelope = `syntax = "proto3"; message Envelope { Value before = 1; Value after = 2; Source source = 3; string op = 4;
		message Value { int64 id = 1; string bio = 2; } message Source { int64 lsn = 1; } }`
	jsonEnvelope = `{"type":"object","properties":{
		"after":{"oneOf":[{"type":"null"},{"type":"object","properties":{"id":{"type":"integer"},"bio":{"type":"string"}}}]},
		"before":{"type":"null"},"source":{"type":"object","properties":{"lsn":{"type":"integer"}}},"op":{"type":"string"}}}`
	connectRow      = `"type":"struct","optional":true,"fields":[{"field":"id","type":"int64"},{"field":"bio","type":"string","optional":true}]`
	connectEnvelope = `{"type":"struct","name":"Envelope","fields":[{"field":"before",` + connectRow + `},{"field":"after",` + connectRow + `},
		{"field":"source","type":"struct","fields":[{"field":"lsn","type":"int64"}]},{"field":"op","type":"string"}]}`
)

var encoders = map[string]func(*testing.T, *servertest.Environment, changeEvent) []byte{
	"avro": func(t *testing.T, env *servertest.Environment, e changeEvent) []byte {
		value := map[string]any{"before": nil, "after": nil, "source": map[string]any{"lsn": e.lsn}, "op": e.op}
		if e.hasAfter() {
			value["after"] = map[string]any{"id": e.id, "bio": e.bio}
		}
		payload, err := avro.MustParse(avroEnvelope).Encode(value)
		servertest.RequireNoError(t, err)
		return servertest.FramePayload(env.Registry.Register("state-value", sr.TypeAvro, avroEnvelope), payload)
	},
	"protobuf": func(_ *testing.T, env *servertest.Environment, e changeEvent) []byte {
		appendField := func(b []byte, number protowire.Number, v []byte) []byte {
			return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), v)
		}
		payload := appendField(appendField([]byte{0}, 4, []byte(e.op)), 3, binary.AppendUvarint([]byte{8}, uint64(e.lsn)))
		if e.hasAfter() {
			payload = appendField(payload, 2, appendField(binary.AppendUvarint([]byte{8}, uint64(e.id)), 2, []byte(e.bio)))
		}
		return servertest.FramePayload(env.Registry.Register("state-value", sr.TypeProtobuf, protoEnvelope), payload)
	},
	"json schema": func(_ *testing.T, env *servertest.Environment, e changeEvent) []byte {
		return servertest.FramePayload(env.Registry.Register("state-value", sr.TypeJSON, jsonEnvelope), []byte(e.encodeJSON()))
	},
	"connect": func(_ *testing.T, _ *servertest.Environment, e changeEvent) []byte {
		return []byte(`{"schema":` + connectEnvelope + `,"payload":` + e.encodeJSON() + `}`)
	},
	"plain json": func(_ *testing.T, _ *servertest.Environment, e changeEvent) []byte { return []byte(e.encodeJSON()) },
}

func TestChangeEventsProduceTheSourceTablesRows(t *testing.T) {
	t.Parallel()
	for name, encode := range encoders {
		t.Run(name, func(t *testing.T) {
			env, n := startKeyedTable(t, 2, servertest.WithMinimalCache)
			lsn, timestamp := int64(0), env.Clock.Now()
			sendEvents := func(events ...changeEvent) {
				for _, e := range events {
					lsn++
					e.lsn = lsn
					r := &kgo.Record{Value: encode(t, env, e), Partition: int32(e.id % 2), Timestamp: timestamp}
					if e.op != "t" {
						r.Key = fmt.Appendf(nil, `{"id":%d}`, e.id)
					}
					env.Produce("state", r)
				}
			}
			sendEvents(changeEvent{op: "r", id: 2, bio: "read"}, changeEvent{op: "c", id: 4, bio: "made"}, changeEvent{op: "c", id: 1, bio: "old"})
			n.CommitSnapshot("state")
			sendEvents(changeEvent{op: "u", id: 1, bio: "new"}, changeEvent{op: "d", id: 4})
			expectColumn(t, n, "bio", "read", "new")

			sendEvents(changeEvent{op: "u", id: 2, bio: toastMarker}, changeEvent{op: "u", id: 2, bio: toastMarker}, changeEvent{op: "u", id: 6, bio: toastMarker})
			expectColumn(t, n, "bio", "read", nil, "new")
			expectColumn(t, n, "_kafka_error", nil, "value: Debezium did not send the unchanged TOAST value of bio", nil)
			saveRows(t, n)

			// All records have the same timestamp, so only the LSN determines which ones the truncate event
			// covers.
			sendEvents(changeEvent{op: "t"}, changeEvent{op: "c", id: 3, bio: "after"})
			expectColumn(t, n, "id", int64(3))
			n.Restart()
			expectColumn(t, n, "id", int64(3))

			events, err := n.ScanTable("state")
			servertest.RequireNoError(t, err)
			if len(events) != int(lsn) || events[0]["op"] != "r" || events[0]["after"].(servertest.Row)["bio"] != "read" {
				t.Errorf("kafka.state has %d events, expected %d; the first is %v", len(events), lsn, events[0])
			}
		})
	}
}

func TestToastMarkerInAnArrayOrInBase64TakesThePreviousValue(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	numbers, encoded := strings.ReplaceAll(fmt.Sprintf("%d", []byte(toastMarker)), " ", ","), base64.StdEncoding.EncodeToString([]byte(toastMarker))
	for _, after := range []string{
		`{"tags":["a"],"scores":[1,2],"photo":"AA=="}`, `{"tags":["` + toastMarker + `"],"scores":` + numbers + `,"photo":"` + encoded + `"}`,
	} {
		env.Produce("state", &kgo.Record{Key: []byte("a"), Value: []byte(`{"op":"u","source":{"db":"shop"},"after":` + after + `}`)})
	}
	expectColumn(t, n, "photo", "AA==")
	expectColumn(t, n, "tags", []any{"a"})
	expectColumn(t, n, "scores", []any{int64(1), int64(2)})
}

func TestTruncatesWithDecreasingLogPositionsAreAllApplied(t *testing.T) {
	env, n := startKeyedTable(t, 2)
	for _, e := range []changeEvent{{op: "t", lsn: 100}, {op: "t", lsn: 50}, {op: "t", id: 1, lsn: 75}, {op: "c", id: 2, lsn: 60}, {op: "c", id: 4, lsn: 80}} {
		env.Produce("state", &kgo.Record{Key: fmt.Append(nil, e.id), Value: []byte(e.encodeJSON()), Partition: int32(e.id % 2)})
	}
	expectColumn(t, n, "id", int64(4))
}
