package protobuf

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

func TestUnsetFieldsAreNullAndPlainScalarsAreZero(t *testing.T) {
	const text = proto3 + `
		message M {
			optional int32 maybe = 1; Inner inner = 2; oneof choice { string a = 3; Inner b = 4; }
			int64 n = 5; string s = 6; bytes raw = 7; bool flag = 8; E e = 9;
		}
		message Inner { double x = 1; }
		enum E { NONE = 0; }`
	expected := row{"maybe": nil, "inner": nil, "a": nil, "b": nil, "n": int64(0), "s": "", "raw": []byte{}, "flag": false, "e": "NONE"}
	checkRow(t, text, nil, expected)
	expected["maybe"], expected["inner"], expected["a"] = int32(0), row{"x": 0.0}, ""
	checkRow(t, text, encodeRecord(t, text, `maybe: 0 inner {} a: ""`), expected)
}

func TestUnsetProto2FieldsAreNullRegardlessOfDefault(t *testing.T) {
	const text = `syntax = "proto2"; message M {
		optional int32 n = 1 [default = 7]; required string s = 2;
		repeated group Item = 3 { optional bool ok = 4 [default = true]; }
		extensions 100 to 200;
	}
	extend M { optional int32 more = 100; }`
	record := append(encodeRecord(t, text, `Item {} Item { ok: false }`), 0xa0, 0x06, 1)
	checkRow(t, text, record, row{"n": nil, "s": nil, "item": []any{row{"ok": nil}, row{"ok": false}}})
}

func TestEditionFeaturesSetPresenceAndEncoding(t *testing.T) {
	const text = `edition = "2023"; message M {
		int32 explicit = 1; int32 implicit = 2 [features.field_presence = IMPLICIT];
		Inner inner = 3 [features = { message_encoding: DELIMITED }];
	}
	message Inner { int32 x = 1; }`
	checkRow(t, text, encodeRecord(t, text, `inner { x: 4 }`), row{"explicit": nil, "implicit": int32(0), "inner": row{"x": int32(4)}})
}

func TestEmptyPayloadIsAnEmptyMessage(t *testing.T) {
	checkRow(t, proto3+`message M { int32 n = 1; repeated string list = 2; map<int32, M> by = 3; }`, []byte{},
		row{"n": int32(0), "list": []any{}, "by": pairs{}})
	checkRow(t, proto3+`message M {}`, []byte{}, row{})
}

func TestUnsignedIntegersPreserveTheirFullRange(t *testing.T) {
	const text = proto3 + `message M { uint64 a = 1; fixed64 b = 2; uint32 c = 3; fixed32 d = 4; }`
	checkRow(t, text, encodeRecord(t, text, `a: 18446744073709551615 b: 9223372036854775808 c: 4294967295 d: 4294967295`), row{
		"a": segmenttest.Decimal("18446744073709551615"), "b": segmenttest.Decimal("9223372036854775808"),
		"c": int64(math.MaxUint32), "d": int64(math.MaxUint32),
	})
	requireEqual(t, []string{"decimal(20, 0)", "decimal(20, 0)", "long", "long"}, listColumnTypes(t, text))
}

func listColumnTypes(t *testing.T, text string) (types []string) {
	typ, err := parseSchema(t, text).BuildType(0)
	requireNoError(t, err)
	for f := range typ.AllFields() {
		if f.SemanticType == schema.JSONText {
			types = append(types, "json")
		} else {
			types = append(types, f.String())
		}
	}
	return types
}

func TestTimestampsAndWrappersAreScalars(t *testing.T) {
	const text = proto3 + `message M {
		google.protobuf.Timestamp at = 1; google.protobuf.Int32Value zero = 2;
		google.protobuf.StringValue unset = 3; google.protobuf.Duration took = 4;
	}`
	requireEqual(t, []string{"timestamptz", "int", "string", "struct", "long", "int"}, listColumnTypes(t, text))
	checkRow(t, text, encodeRecord(t, text, `at { seconds: -1 nanos: 123456999 } zero {} took { seconds: 3 }`), row{
		"at":   time.Date(1969, 12, 31, 23, 59, 59, 123456000, time.UTC).UnixMicro(),
		"zero": int32(0), "unset": nil, "took": row{"seconds": int64(3), "nanos": int32(0)},
	})
}

func TestStructValueAndAnyAreJSONTextInAFixedOrder(t *testing.T) {
	const text = proto3 + `message M {
		google.protobuf.Struct s = 1; google.protobuf.Value v = 2; google.protobuf.ListValue l = 3; google.protobuf.Any a = 4;
	}`
	requireEqual(t, []string{"json", "json", "json", "json"}, listColumnTypes(t, text))
	record := encodeRecord(t, text,
		`s { fields { key: "z" value { number_value: 1 } } fields { key: "m" value { bool_value: true } } } a { value: "\x01\x02" }`,
		`s { fields { key: "z" value { number_value: 2.5 } } fields { key: "a" value { struct_value {} } } } a { type_url: "x/y.Z" }`,
		`v { null_value: NULL_VALUE } l { values { string_value: "\"" } values { list_value {} } }`)
	checkRow(t, text, record, row{"s": `{"a":{},"m":true,"z":2.5}`, "v": "null", "l": `["\"",[]]`, "a": `{"@type":"x/y.Z","value":"AQI="}`})
}

func TestRecursiveMessagesAreJSONTextFromThePointOfRecursion(t *testing.T) {
	const text = proto3 + `message Node { repeated Node kids = 3; optional google.protobuf.Timestamp at = 2; int64 id = 1; }`
	requireEqual(t, []string{"list", "json", "timestamptz", "long"}, listColumnTypes(t, text))
	checkRow(t, text, encodeRecord(t, text, `id: 1 kids { id: 9007199254740993 kids { at { nanos: 5000000 } } }`), row{
		"id": int64(1), "at": nil,
		"kids": []any{`{"id":9007199254740993,"kids":[{"id":0,"at":"1970-01-01T00:00:00.005Z","kids":[]}]}`},
	})
}

func TestUnknownEnumNumberIsText(t *testing.T) {
	record := encodeRecord(t, proto3+`message M { int32 one = 1; repeated int32 many = 2; }`, `one: -2147483648 many: [1, 7]`)
	for _, syntax := range []string{`syntax = "proto2";`, proto3} {
		checkRow(t, syntax+`message M { optional E one = 1; repeated E many = 2; } enum E { A = 0; B = 1; }`, record,
			row{"one": "-2147483648", "many": []any{"B", "7"}})
	}
}

func TestDuplicateMapKeyHasTheLastValue(t *testing.T) {
	const text = proto3 + `message M { map<sint32, Inner> m = 1; } message Inner { int32 a = 1; int32 b = 2; }`
	record := slices.Concat(
		encodeRecord(t, text, `m { key: -1 value { a: 1 } }`, `m { key: 5 value { a: 2 } }`, `m { key: -1 value { b: 3 } }`),
		encodeDelimited(1, nil)) // an entry with neither key nor value
	checkRow(t, text, record, row{"m": pairs{
		{int32(5), row{"a": int32(2), "b": int32(0)}},
		{int32(-1), row{"a": int32(0), "b": int32(3)}},
		{int32(0), row{"a": int32(0), "b": int32(0)}},
	}})
}

func TestFieldsOutOfOrderRepeatedPackedOrUnpacked(t *testing.T) {
	const text = proto3 + `
		message M { int32 n = 1; repeated int32 list = 2; Inner inner = 3; oneof o { Inner arm = 4; bool other = 5; } }
		message Inner { int32 a = 1; int32 b = 2; }`
	record := slices.Concat(
		encodeRecord(t, text, `arm { a: 1 }`, `inner { a: 1 }`, `list: [1, 2]`, `n: 1`, `other: true`),
		[]byte{2 << 3, 3},               // an element that is not packed
		[]byte{9 << 3, 1},               // an unknown field
		encodeDelimited(1, []byte("x")), // a known field with another wire type
		encodeRecord(t, text, `n: 2 inner { b: 2 } arm { b: 2 }`))
	checkRow(t, text, record, row{
		"n": int32(2), "list": []any{int32(1), int32(2), int32(3)}, "inner": row{"a": int32(1), "b": int32(2)},
		"arm": row{"a": int32(0), "b": int32(2)}, "other": nil,
	})
}

func TestFieldsPastTheFirst64AreTrackedToo(t *testing.T) {
	text, record := buildWideWorkload(t)
	record = append(record[:len(record):len(record)], record...)
	for _, record := range [][]byte{nil, record} {
		expected, _ := decodeReferenceRow(compileReferenceFile(t, text).Messages().Get(0), record, format.Version1)
		checkRow(t, text, record, expected)
	}
}
