package server_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

func (s *serverFixture) produceKeyed(key, value []byte) {
	s.t.Helper()
	s.Produce("events", &kgo.Record{Key: key, Value: value})
}

func encodeKafkaLong(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func newKeyedRow(key any) Row { return Row{"_kafka_key_decoded": key, "_kafka_tombstone": true} }

func TestKeyFormatIsDetectedFromTheRecords(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		format   string
		keys     [][]byte
		expected []any
	}{
		"text":                  {"text", [][]byte{[]byte("four"), []byte("eight ch"), []byte("é")}, []any{"four", "eight ch", "é"}},
		"ints":                  {"int", [][]byte{{0, 0, 0, 10}, {255, 255, 255, 255}}, []any{int32(10), int32(-1)}},
		"small longs":           {"long", [][]byte{encodeKafkaLong(0), encodeKafkaLong(7), encodeKafkaLong(-1)}, []any{int64(0), int64(7), int64(-1)}},
		"longs with a known id": {"long", [][]byte{encodeKafkaLong(1<<24 + 5), encodeKafkaLong(1<<24 + 6)}, []any{int64(1<<24 + 5), int64(1<<24 + 6)}},
		"milliseconds":          {"long", [][]byte{encodeKafkaLong(1_800_000_000_000)}, []any{int64(1_800_000_000_000)}},
		"JSON":                  {"json", [][]byte{[]byte(`{"id":1}`)}, []any{newIDRow(1)}},
		"binary":                {"bytes", [][]byte{{0xff, 1, 2}, {0xfe}}, []any{nil, nil}},
		"binary with a zero":    {"bytes", [][]byte{slices.Concat(encodeKafkaLong(0), encodeKafkaLong(1)), slices.Concat(encodeKafkaLong(0), encodeKafkaLong(2))}, []any{nil, nil}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServerFixture(t)
			s.registerSchema(avroDialect, "other-value", "Other", idField)
			var expected []Row
			for i, key := range c.keys {
				s.produceKeyed(key, nil)
				expected = append(expected, newKeyedRow(c.expected[i]))
				if c.expected[i] == nil {
					expected[i] = Row{"_kafka_key": key, "_kafka_tombstone": true}
				}
			}
			s.expectRowsAcrossRestart(expected...)
			s.expectFormats("undecided", c.format)
		})
	}
}

func TestKeysWithASchemaAreDecodedAndEvolve(t *testing.T) {
	runForDialects(t, allDialects, func(_ *testing.T, s *serverFixture, d dialect) {
		s.produceKeyed(s.registerSchema(d, "events-key", "Key", idField).encodeFramed(newIDRow(100)), nil) // in Avro it is 8 bytes, like a serialized long
		s.expectRows(newKeyedRow(newIDRow(100)))
		s.produceKeyed(s.registerSchema(d, "events-key", "Key", idField, noteField).encodeFramed(Row{"note": "n"}), nil)
		s.expectRowsAcrossRestart(newKeyedRow(Row{"id": int64(100), "note": nil}), newKeyedRow(Row{"id": nil, "note": "n"}))
	})
}

func TestKeyThatCannotBeDecodedLeavesTheValueDecoded(t *testing.T) {
	runForDialects(t, allDialects, func(_ *testing.T, s *serverFixture, d dialect) {
		key, value := s.registerSchema(d, "events-key", "Key", idField, noteField).encodeFramed(Row{"id": 1, "note": "long enough"}), s.registerValueSchema(d, idField).encodeFramed(newIDRow(2))
		s.produceKeyed(key, value)
		s.loadTable()
		s.produceKeyed(key[:len(key)-4], value)
		s.expectRowsAcrossRestart(Row{"id": int64(2), "_kafka_key_decoded": Row{"id": int64(1), "note": "long enough"}},
			Row{"id": int64(2), "_kafka_key": key[:len(key)-4], "_kafka_error": "key: "})
	})
}

func TestFormatOfAnEmptyTopicIsDetectedFromItsFirstRecords(t *testing.T) {
	runForDialects(t, allDialects, func(t *testing.T, s *serverFixture, d dialect) {
		expectColumns(t, s.expectRowsAcrossRestart())
		s.expectFormats("undecided", "undecided")
		s.produceKeyed([]byte("k"), s.registerValueSchema(d, idField).encodeFramed(newIDRow(1)))
		s.expectRowsAcrossRestart(Row{"id": int64(1), "_kafka_key_decoded": "k"})
	})
}

func TestOutlierFirstRecordDoesNotDetermineTheFormat(t *testing.T) {
	t.Parallel()
	for name, outlier := range map[string][]byte{"text": []byte("hello"), "empty": {}, "unknown id": servertest.FramePayload(999, []byte{2})} {
		t.Run(name, func(t *testing.T) {
			runForDialects(t, []dialect{avroDialect, connectDialect}, func(t *testing.T, s *serverFixture, d dialect) {
				s.produceValues(outlier)
				if name == "text" { // a topic of plain lines, so far
					s.expectRows(Row{"value": "hello"})
				} else {
					s.expectRows(newUndecodedRow(outlier, "value: "))
				}
				s.produceValues(s.registerValueSchema(d, idField).encodeFramed(newIDRow(1)))
				expectColumns(t, s.expectRowsAcrossRestart(newUndecodedRow(outlier, "value: "), newIDRow(1)), "id long")
			})
		})
	}
}

func TestMajorityOfFramedRecordsOverridesAJSONAndTextKeyOutlier(t *testing.T) {
	s := newServerFixture(t)
	v, outlier := s.registerValueSchema(avroDialect, idField), []byte(`{"test":true}`)
	s.produceKeyed([]byte("try"), outlier)
	expected := []Row{newUndecodedRow(outlier, "key: ")}
	for i := range int64(30) {
		s.produceKeyed(encodeKafkaLong(i), v.encodeFramed(newIDRow(i)))
		expected = append(expected, Row{"id": i, "_kafka_key_decoded": i})
	}
	expectColumns(t, s.expectRowsAcrossRestart(expected...), "id long")
	s.expectFormats("registry (avro)", "long")
}

func TestTopicThatMovesFromPlainJSONToASchemaPreservesItsColumns(t *testing.T) {
	runForDialects(t, allDialects, func(t *testing.T, s *serverFixture, d dialect) {
		s.produceText(`{"id":1}`)
		s.loadTable()
		s.produceValues(s.registerValueSchema(d, idField).encodeFramed(newIDRow(2)))
		s.produceText(`{"id":3,"note":"n"}`)
		s.expectRowsAcrossRestart(newIDRow(1), newIDRow(2), Row{"id": int64(3), "note": "n"})
		if d.name != connectDialect.name {
			s.registerValueSchema(d, idField, newGeoField(latField))
			expectColumns(t, s.loadTable(), "id long", "note string", "geo struct")
		}
	})
}

func TestBinaryValuesThatStartWithZeroAreDetectedAsBytes(t *testing.T) {
	s := newServerFixture(t)
	var values [][]byte
	for i := range 300 {
		values = append(values, servertest.FramePayload(1000+i, []byte{1, 2, 3}))
	}
	s.produceValues(values...)
	rows := s.scanRows(s.loadTable())
	for i, row := range rows {
		if !slices.Equal(row["_kafka_value"].([]byte), values[i]) {
			t.Fatalf("row %d is %v", i, row)
		}
	}
	if len(rows) != len(values) || rows[len(rows)-1]["_kafka_error"] != nil {
		t.Fatalf("row count is %d, and the last is %v", len(rows), rows[len(rows)-1])
	}
	s.expectFormats("bytes", "undecided")
}

func TestConfiguredFormatOverridesDetection(t *testing.T) {
	t.Parallel()
	for format, c := range map[string]struct {
		good, bad []byte
		expected  any
	}{
		"text": {[]byte(`{"id":1}`), []byte{0xff}, `{"id":1}`},
		"int":  {[]byte("abcd"), []byte("abc"), int32(0x61626364)},
		"long": {encodeKafkaLong(1 << 24), []byte("abc"), int64(1 << 24)},
	} {
		t.Run(format, func(t *testing.T) {
			s := newServerFixture(t, withoutTopicGlobs)
			s.registerValueSchema(avroDialect, idField)
			s.produceKeyed(c.good, c.good)
			s.produceValues(c.bad)
			s.callAdmin("POST", "/api/tables", admin.Patch{Topic: "events", ValueFormat: &format, KeyFormat: &format})
			s.expectRowsAcrossRestart(Row{"value": c.expected, "_kafka_key_decoded": c.expected}, newUndecodedRow(c.bad, "value: "))
			s.expectFormats(format, format)
		})
	}
}

func TestConnectEnvelopesWithNullsAreRowsOfNulls(t *testing.T) {
	s := newServerFixture(t)
	v := s.registerValueSchema(connectDialect, idField)
	s.produceText(`{"schema":null,"payload":null}`)
	s.expectRows(Row{})
	s.produceValues(v.encodeFramed(newIDRow(1)), v.encodeFramed(nil))
	s.produceText(`{"schema":null,"payload":{"id":2}}`, `{"payload": null , "schema": null}`)
	s.expectRowsAcrossRestart(Row{}, newIDRow(1), Row{}, newIDRow(2), Row{})
	s.expectFormats("json (connect)", "undecided")
}

func TestSchemalessJSONGetsTypedColumnsAndFlagsMismatchedValues(t *testing.T) {
	s := newServerFixture(t)
	s.produceText(`{"n":9007199254740993,"x":3,"at":"2026-01-02T03:04:05+01:00","tags":["a"]}`, "\ufeff{ \"\\u0078\": 0.5, \"n\": 4 }", `{"n":"many","x":1}`, `[1]`)
	table := s.expectRowsAcrossRestart(
		Row{"n": int64(9007199254740993), "x": 3.0, "at": int64(1767319445e6), "tags": []any{"a"}}, Row{"n": int64(4), "x": 0.5},
		Row{"x": 1.0, "_kafka_extra": `{"n":"many"}`, "_kafka_error": "flagged, see _kafka_extra: n"}, Row{"value": []any{int64(1)}})
	expectColumns(t, table, "n long", "x double", "at timestamptz", "tags list", "value list")
}

func TestJSONSchemaTypesReadBackThroughALoad(t *testing.T) {
	s := newServerFixture(t)
	id := s.Registry.Register("events-value", jsonDialect.language, `{"type":"object","properties":{
		"n":{"type":"integer"}, "maybe":{"oneOf":[{"type":"null"},{"type":"number"}]}, "either":{"oneOf":[{"type":"string"},{"type":"integer"}]},
		"next":{"$ref":"#"}, "counts":{"type":"object","additionalProperties":{"type":"integer"}}, "day":{"type":"string","format":"date"}}}`)
	s.produceValues(servertest.FramePayload(id, []byte(`{"n":4.0,"maybe":3,"either":"a","next":{"n":1},"counts":{"a":1},"day":"1970-01-03","other":[1]}`)))
	s.expectRowsAcrossRestart(Row{
		"n": int64(4), "maybe": 3.0, "either": `"a"`, "next": `{"n":1}`, "counts": segmenttest.Map{{"a", int64(1)}}, "day": int32(2), "_kafka_extra": `{"other":[1]}`,
	})
}

func TestProtobufTypesReadBackThroughALoad(t *testing.T) {
	s := newServerFixture(t)
	id := s.Registry.Register("events-value", protobufDialect.language, `syntax = "proto3"; import "google/protobuf/timestamp.proto";
		message Order { uint64 big = 1; optional int32 maybe = 2; Colour colour = 3; google.protobuf.Timestamp at = 4; map<string, int32> counts = 5;
			repeated uint32 list = 6; enum Colour { RED = 0; } }`)
	s.produceValues(servertest.FramePayload(id, []byte{0}), servertest.FramePayload(id, []byte("\x00"+
		"\x30\x01"+"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"+"\x10\x00"+"\x18\x09"+"\x22\x02\x08\x02"+
		"\x2a\x05\x0a\x01a\x10\x01"+"\x2a\x05\x0a\x01a\x10\x02"+"\x32\x02\x02\x03")))
	s.expectRowsAcrossRestart(
		Row{"big": segmenttest.Decimal("0"), "colour": "RED", "counts": segmenttest.Map{}, "list": []any{}},
		Row{
			"big": segmenttest.Decimal("18446744073709551615"), "maybe": int32(0), "colour": "9", "at": int64(2e6),
			"counts": segmenttest.Map{{"a", int32(2)}}, "list": []any{int64(1), int64(2), int64(3)},
		})
}
