package protobuf

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/sourcecontextpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

func buildType(t testingT, src schema.Source, version format.Version) *format.Type {
	t.Helper()
	doc, err := Parse(src, version)
	requireNoError(t, err)
	typ, err := doc.BuildType(0)
	requireNoError(t, err)
	return typ
}

// readVersion2Row returns the row of one record, and its flags.
func readVersion2Row(t testingT, text string, record []byte, references ...schema.Reference) (row, []string) {
	t.Helper()
	table := newVersionedTable(t, schema.Source{Text: text, References: references}, format.Version2)
	requireNoError(t, table.Append(record))
	return readRows(t, table, 1)[0], table.DescribeFlags()
}

func checkVersion2Row(t testingT, text string, record []byte, expected row, expectedFlags ...string) {
	t.Helper()
	actual, flags := readVersion2Row(t, text, record)
	requireEqual(t, expected, actual)
	requireEqual(t, expectedFlags, flags)
}

func listDefaults(t testingT, text string, version format.Version) (defaults []string) {
	for f := range buildType(t, schema.Source{Text: text}, version).AllFields() {
		defaults = append(defaults, f.Default)
	}
	return defaults
}

func TestUnsetFieldHasItsExplicitDefault(t *testing.T) {
	const text = `syntax = "proto2"; message M {
		optional sint32 n = 1 [default = -0x10]; required string s = 2 [default = "é\n"]; optional bytes raw = 3 [default = "\377\"\0"];
		optional E e = 4 [default = B]; optional float f = 5 [default = -inf]; optional uint64 big = 6 [default = 18446744073709551615];
		optional int32 none = 7; oneof o { int32 arm = 8 [default = 1]; } optional Inner inner = 9; repeated Inner items = 10;
	}
	message Inner { optional bool ok = 1 [default = true]; }
	enum E { A = 1; B = 2; }`
	for _, text := range []string{text, serializeDescriptor(t, compileReferenceFile(t, text))} {
		checkVersion2Row(t, text, []byte("\x52\x00\x52\x02\x08\x00"), row{
			"n": int32(-16), "s": "é\n", "raw": []byte("\xff\"\x00"), "e": "B", "f": float32(math.Inf(-1)), "big": segmenttest.Decimal("18446744073709551615"),
			"none": nil, "arm": nil, "inner": nil, "items": []any{row{"ok": true}, row{"ok": false}},
		})
		requireEqual(t, []string{`-16`, `"é\u000a"`, `"/yIA"`, `"B"`, `"-Infinity"`, `18446744073709551615`, ``, ``, ``, `true`, `[]`, ``, `true`}, listDefaults(t, text, format.Version2))
		requireEqual(t, make([]string, 13), listDefaults(t, text, format.Version1))
	}
}

func TestInvalidOrProto3DefaultIsIgnored(t *testing.T) {
	checkVersion2Row(t, `syntax = "proto2"; message M {
		optional int32 a = 1 [default = 2147483648]; optional string b = 2 [default = "\xff"]; optional E c = 3 [default = MISSING];
		optional bool d = 4 [default = 2]; repeated int32 e = 5 [default = 1]; optional M f = 6 [default = 1];
	} enum E { A = 1; }`, nil, row{"a": nil, "b": nil, "c": nil, "d": nil, "e": []any{}, "f": nil})
	checkVersion2Row(t, `syntax = "proto3"; message M { int32 a = 1 [default = 5]; optional int32 b = 2 [default = 5]; }`, nil, row{"a": int32(0), "b": nil})
}

func TestFieldWithoutPresenceHasItsZeroAsDefault(t *testing.T) {
	const text = proto3 + `message M {
		int64 a = 1; string b = 2; bytes c = 3; bool d = 4; E e = 5; double f = 6; map<string, int32> g = 7;
		optional int32 h = 8; google.protobuf.Int32Value i = 9;
	} enum E { NONE = 0; }`
	requireEqual(t, []string{`0`, `""`, `""`, `false`, `"NONE"`, `0`, `{}`, ``, ``, ``, ``}, listDefaults(t, text, format.Version2))
}

func TestDecimalTypeComesFromFieldMetaInEachSyntax(t *testing.T) {
	for option, expected := range map[string]string{
		decimalOption: "decimal(30, 2)",
		`[(.confluent.field_meta).params = {key: "scale" value: "3"}, (confluent.field_meta).params = {key: "precision" value: "5"}]`: "decimal(5, 3)",
		`[(confluent.field_meta) = {doc: "x", params {key: "scale", value: "0"}, rules: [{name: "r"}]}]`:                              "decimal(38, 0)",
		`[(confluent.field_meta) = {params: [{key: "precision", value: "10"}]}]`:                                                      "string",
		`[(confluent.field_meta) = {params: [{key: "scale", value: "-2"}]}]`:                                                          "string",
		`[(confluent.field_meta) = {params: 1}]`:                                                                                      "string",
		``:                                                                                                                            "string",
	} {
		text := proto3 + `message M { confluent.type.Decimal a = 1 ` + option + `; map<int32, confluent.type.Decimal> b = 2 ` + option + `; }`
		fields := buildType(t, schema.Source{Text: text}, format.Version2).Fields
		requireEqual(t, []string{expected, expected}, []string{fields[0].String(), fields[1].Children[1].String()})
	}
}

func TestDecimalIsRescaledExactlyOrFlagged(t *testing.T) {
	const text = proto3 + `message M {
		repeated confluent.type.Decimal a = 1 [(confluent.field_meta) = {params: [{key: "precision", value: "4"}, {key: "scale", value: "2"}]}];
		confluent.type.Decimal b = 2;
	}`
	type decimal = segmenttest.Decimal
	record := encodeRecord(t, text, `a { value: "\x04\xd2" scale: 2 } a { value: "\xfb" } a { value: "\x04\xce" scale: 3 } a {} a { value: "\x01" scale: -1 }
		a { value: "\x04\xd2" scale: 3 } a { value: "\x27\x10" scale: 2 } a { value: "\x01" scale: 2000000 } b { value: "\x2a\x7b" precision: 5 scale: 4 }`)
	checkVersion2Row(t, text, record,
		row{"a": []any{decimal("12.34"), decimal("-5.00"), decimal("1.23"), decimal("0.00"), decimal("10.00"), nil, nil, nil}, "b": "1.0875"},
		`a[5].element=1.234`, `a[6].element=100.00`, `a[7].element={"value":"AQ==","precision":0,"scale":2000000}`)
}

func TestCommonTypesAndTheirInvalidValues(t *testing.T) {
	const text = proto3 + `import "google/type/money.proto";
		message M { google.type.Date booked_on = 1; google.type.TimeOfDay starts = 2; google.type.Money fee = 3; google.protobuf.Duration length = 4; }`
	checkVersion2Row(t, text, []byte("\x0a\x07\x08\xea\x0f\x10\x03\x18\x0e\x12\x04\x08\x09\x10\x1e\x1a\x07\x0a\x03EUR\x10\x0c\x22\x04\x08\x5a\x10\x05"), row{
		"booked_on": int32(20526), "starts": int64(34_200_000_000),
		"fee": row{"currency_code": "EUR", "units": int64(12), "nanos": int32(0)}, "length": row{"seconds": int64(90), "nanos": int32(5)},
	})
	checkVersion2Row(t, text, []byte("\x0a\x04\x10\x03\x18\x0e\x12\x02\x18\x3c"), row{"booked_on": nil, "starts": nil, "fee": nil, "length": nil},
		`booked_on={"year":0,"month":3,"day":14}`, `starts={"hours":0,"minutes":0,"seconds":60,"nanos":0}`)
}

func TestReplacedValueHasNoFlag(t *testing.T) {
	const text = proto3 + `message M { map<int32, google.type.Date> by_id = 1; oneof o { Dates dates = 2; bool none = 3; } }
		message Dates { repeated google.type.Date all = 1; }`
	record := encodeRecord(t, text, `dates { all {} }`, `by_id { key: 1 value {} }`, `by_id { key: 2 value { day: 2 } }`, `none: true`,
		`by_id { key: 1 value { year: 1970 month: 1 day: 2 } }`)
	checkVersion2Row(t, text, record, row{"by_id": pairs{{int32(2), nil}, {int32(1), int32(1)}}, "dates": nil, "none": true},
		`by_id[0].value={"year":0,"month":0,"day":2}`)
}

func TestConfluentFilesOfVersion2NeverChange(t *testing.T) {
	checkVersion2Row(t, `syntax = "proto3"; import "confluent/type/variant.proto"; message M { confluent.type.Variant v = 1; }`,
		[]byte("\x0a\x06\x0a\x01m\x12\x01v"), row{"v": row{"metadata": []byte("m"), "value": []byte("v")}})
	requireEqual(t, "76616b53b2aef72afc2f428889240491", fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, version2Rules.confluentFiles))))
}

const anySchema = proto3 + `message M { google.protobuf.Any a = 1; }`

func encodeAny(url string, payload []byte) []byte {
	return append(encodeDelimited(1, []byte(url)), encodeDelimited(2, payload)...)
}

func readAnyText(t *testing.T, anyBytes []byte, references ...schema.Reference) string {
	t.Helper()
	actual, _ := readVersion2Row(t, anySchema, encodeDelimited(1, anyBytes), references...)
	return actual["a"].(string)
}

func TestAnyMatchesTheJSONMapping(t *testing.T) {
	packMessage := func(m proto.Message) *anypb.Any {
		packed, err := anypb.New(m)
		requireNoError(t, err)
		return packed
	}
	for _, m := range []proto.Message{
		&sourcecontextpb.SourceContext{FileName: "a.proto"}, &apipb.Mixin{Name: "n"}, wrapperspb.String("x"), &timestamppb.Timestamp{Seconds: 1, Nanos: 5e8},
		packMessage(packMessage(wrapperspb.Bool(true))),
	} {
		expectedText, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(packMessage(m))
		requireNoError(t, err)
		anyBytes, err := proto.Marshal(packMessage(m))
		requireNoError(t, err)
		var expected, actual any
		requireNoError(t, json.Unmarshal(expectedText, &expected))
		requireNoError(t, json.Unmarshal([]byte(readAnyText(t, anyBytes)), &actual))
		requireEqual(t, expected, actual)
	}
}

func TestAnyTypeComesFromAReferenceOrKeepsItsBytes(t *testing.T) {
	references := []schema.Reference{
		{Name: "unparsable.proto", Text: `message {`},
		{Name: "invalid.proto", Text: `syntax = "proto3"; message Outer { Bad b = 1; } message Bad { int32 a = 1; bool b = 1; }`},
		{Name: "shop.proto", Text: `syntax = "proto3"; package shop; message Refund { int32 cents = 1; message None {} }`},
	}
	for anyBytes, expected := range map[string]string{
		string(encodeAny("x/shop.Refund", []byte{8, 1})):                                     `{"@type":"x/shop.Refund","cents":1}`,
		string(encodeAny("shop.Refund.None", nil)):                                           `{"@type":"shop.Refund.None"}`,
		string(encodeAny("x/google.type.Money", nil)):                                        `{"@type":"x/google.type.Money","currency_code":"","units":0,"nanos":0}`,
		string(encodeAny("x/shop.Refund", []byte{8})):                                        `{"@type":"x/shop.Refund","value":"CA=="}`,
		string(encodeAny("x/shop.Unknown", []byte{8, 1})):                                    `{"@type":"x/shop.Unknown","value":"CAE="}`,
		string(encodeAny("x/Outer", nil)):                                                    `{"@type":"x/Outer","value":""}`,
		string(encodeAny("x/google.protobuf.Timestamp", []byte("\x10\xff\xff\xff\xff\x07"))): `{"@type":"x/google.protobuf.Timestamp","value":"EP////8H"}`,
	} {
		requireEqual(t, expected, readAnyText(t, []byte(anyBytes), references...))
	}
}

func TestAnyPastALimitKeepsItsBytes(t *testing.T) {
	var nested []byte
	for range format.MaxNesting + 5 {
		nested = encodeAny("google.protobuf.Any", nested)
	}
	requireEqual(t, format.MaxNesting, strings.Count(readAnyText(t, nested), "@type"))

	wide := schema.Reference{Name: "wide.proto", Text: `syntax = "proto3"; message Wide { repeated Item items = 1; }
		message Item { bool ` + strings.Repeat("a", 1<<16) + ` = 1; }`}
	text := readAnyText(t, encodeAny("google.protobuf.Any", encodeAny("Wide", slices.Repeat(encodeDelimited(1, nil), 2000))), wide)
	if !strings.HasPrefix(text, `{"@type":"google.protobuf.Any","value":"`) || len(text) > 8000 {
		t.Errorf("%d bytes of text that starts with %.80s, expected the payload in base64", len(text), text)
	}
}

func TestEncryptedFieldsHaveADoc(t *testing.T) {
	const text = `syntax = "proto3"; package shop;` + wellKnownImports + `message M {
		string a = 1 [(confluent.field_meta).tags = "PII"];
		repeated bytes b = 2 [(confluent.field_meta) = {tags: ["other", "PII"]}];
		int32 c = 3 [(confluent.field_meta).tags = "PII"];
		string d = 4 [(confluent.field_meta).tags = "other"];
		map<string, string> e = 5;
		Card f = 6 [(confluent.field_meta).tags = "PII"];
		confluent.type.Decimal g = 7;
	}
	message Card { string number = 1; string brand = 2; }`
	encryption := &schema.Encryption{Tags: []string{"PII"}, Paths: []string{"shop.*.number", "shop.M.EEntry.*", "confluent.**"}}
	for _, text := range []string{text, serializeDescriptor(t, compileReferenceFile(t, text))} {
		for version, expected := range map[format.Version][]string{format.Version1: nil, format.Version2: {"a", "b", "e", "number", "value"}} {
			var names []string
			for f := range buildType(t, schema.Source{Text: text, Encryption: encryption}, version).AllFields() {
				if f.Doc == schema.EncryptedFieldDoc {
					names = append(names, f.Name)
				}
			}
			requireEqual(t, expected, names)
		}
	}
}

func TestDiffersFromVersion1OnlyWhereValuesDo(t *testing.T) {
	for fields, expected := range map[string]bool{
		`optional int32 a = 1; optional google.protobuf.Duration b = 2; optional google.protobuf.Struct c = 3; optional M d = 4;`: false,
		`oneof o { int32 a = 1 [default = 1]; } message Unused { optional google.protobuf.Any a = 1; }`:                           false,
		`map<int32, N> a = 1; message N { optional int32 n = 1 [default = 0]; }`:                                                  true,
		`repeated google.protobuf.Any a = 1;`:    true,
		`optional confluent.type.Decimal a = 1;`: true,
		`map<int32, google.type.Date> a = 1;`:    true,
		`optional google.type.TimeOfDay a = 1;`:  true,
		`optional confluent.Meta a = 1;`:         true,
	} {
		src := schema.Source{Text: `syntax = "proto2";` + wellKnownImports + `message M {` + fields + `}`}
		if actual := buildType(t, src, format.Version2).DiffersFromVersion1; actual != expected || buildType(t, src, format.Version1).DiffersFromVersion1 {
			t.Errorf("%s: %t in version 2, expected %t, and false in version 1", fields, actual, expected)
		}
	}
}
