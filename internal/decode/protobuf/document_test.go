package protobuf

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

const nestedMessagesSchema = `syntax = "proto3"; package shop;
	enum NotCounted { X = 0; }
	message First { int32 n = 1; }
	message Second {
		map<string, string> labels = 1;
		message A { message Deep {} }
		message B {}
	}`

func selectTypeName(t *testing.T, doc format.Document, f format.Frame) string {
	t.Helper()
	index, payload, err := doc.SelectType(f)
	requireNoError(t, err)
	requireEqual(t, "body", string(payload))
	typ, err := doc.BuildType(index)
	requireNoError(t, err)
	return typ.Name
}

func newPrefixedFrame(indexes string) format.Frame {
	return format.Frame{Payload: []byte(indexes + "body")}
}

func TestIndexesCountMessagesAsTheTextDeclaresThem(t *testing.T) {
	doc := parseSchema(t, nestedMessagesSchema)
	requireEqual(t, 5, doc.Len())
	for indexes, expected := range map[string]string{
		"\x00": "shop.First", "\x80\x00": "shop.First", "\x02\x00": "shop.First", "\x02\x02": "shop.Second",
		"\x04\x02\x00": "shop.Second.A", "\x04\x02\x02": "shop.Second.B", "\x06\x02\x00\x00": "shop.Second.A.Deep",
	} {
		requireEqual(t, expected, selectTypeName(t, doc, newPrefixedFrame(indexes)))
	}
	doc = parseSchema(t, `syntax = "proto2"; message M { optional group G = 1 {} message After {} }`)
	requireEqual(t, "M.After", selectTypeName(t, doc, newPrefixedFrame("\x04\x00\x02")))
}

func TestIndexesInAHeaderConsumeNoPayload(t *testing.T) {
	for header, expected := range map[string]string{"": "shop.First", "\x00": "shop.First", "\x04\x02\x02": "shop.Second.B"} {
		requireEqual(t, expected, selectTypeName(t, parseSchema(t, nestedMessagesSchema), format.Frame{Payload: []byte("body"), IndexLocation: format.InHeader, Header: []byte(header)}))
	}
}

func TestPinnedSchemaReadsItsFirstMessage(t *testing.T) {
	doc := parseSchema(t, nestedMessagesSchema)
	requireEqual(t, "shop.First", selectTypeName(t, doc, format.Frame{Payload: []byte("body"), IndexLocation: format.NoIndexes}))
	requireEqual(t, []int{0}, doc.ListDefaultTypes())
}

func TestInvalidIndexesAreRejected(t *testing.T) {
	doc := parseSchema(t, nestedMessagesSchema)
	for indexes, expected := range map[string]error{
		"": errMalformedIndexes, "\x01": errMalformedIndexes, "\x04\x02": errMalformedIndexes, "\x80": errMalformedIndexes,
		"\x02\x04": errNoSuchMessage, "\x02\x01": errNoSuchMessage, "\xfe\xff\xff\xff\x0f\x00\x00": errNoSuchMessage,
	} {
		if _, _, err := doc.SelectType(format.Frame{Payload: []byte(indexes)}); !errors.Is(err, expected) {
			t.Errorf("%x: error %v, expected %v", indexes, err, expected)
		}
	}
}

// Confluent's registry returns this form for a schema registered from generated code.
func TestExplicitMapEntryIsAMapAndHasAMessageIndex(t *testing.T) {
	const text = `syntax = "proto3"; package p; message M {
		repeated .p.M.labelsEntry labels = 1;
		message labelsEntry { option map_entry = true; string key = 1; int32 value = 2; }
		message After {}
	}`
	checkRow(t, text, encodeDelimited(1, encodeDelimited(1, []byte("k"))), row{"labels": pairs{{"k", int32(0)}}})
	requireEqual(t, "p.M.After", selectTypeName(t, parseSchema(t, text), newPrefixedFrame("\x04\x00\x02")))
}

func TestSerializedDescriptorCountsItsMapEntries(t *testing.T) {
	doc := parseSchema(t, serializeDescriptor(t, compileReferenceFile(t, nestedMessagesSchema)))
	requireEqual(t, "shop.Second.A", selectTypeName(t, doc, newPrefixedFrame("\x04\x02\x02")))
}

func TestImportsComeFromReferencesInEitherForm(t *testing.T) {
	const unit = `syntax = "proto3"; package lib; message Unit { string name = 1; }`
	for _, text := range []string{unit, serializeDescriptor(t, compileReferenceFile(t, unit))} {
		checkRow(t, `syntax = "proto3"; import "lib/v1/all.proto"; message M { lib.Unit unit = 1; }`,
			encodeDelimited(1, encodeDelimited(1, []byte("kg"))), row{"unit": row{"name": "kg"}},
			schema.Reference{Name: "lib/v1/unit.proto", Text: text},
			schema.Reference{Name: "lib/v1/all.proto", Text: `syntax = "proto3"; import public "lib/v1/unit.proto";`})
	}
}

func TestRegistryBuiltInFilesRequireNoReference(t *testing.T) {
	const text = `syntax = "proto3";
		import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "confluent/types/decimal.proto";
		import "google/type/date.proto"; import "google/type/interval.proto"; import "google/protobuf/descriptor.proto";
		option (confluent.file_meta) = { tags: ["a"] };
		message M {
			confluent.type.Decimal price = 1 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];
			google.type.Date day = 2 [(not.declared).anywhere = 1];
			google.type.Interval span = 3;
		}`
	requireEqual(t, strings.Fields("struct binary long int struct int int int struct timestamptz timestamptz"), listColumnTypes(t, text))
	for path := range loadGoogleFiles() {
		parseSchema(t, `syntax = "proto3"; import "`+path+`"; message M {}`)
	}
}

func TestBuiltInDescriptorSetNeverChanges(t *testing.T) {
	requireEqual(t, "5adfedc5f597a335ef9c2e2dd67e43173cb26de76d50c2cba2bd38ff42c0a310", fmt.Sprintf("%x", sha256.Sum256(googleDescriptorSet)))
}

func TestWellKnownNameWithOtherFieldsIsAPlainMessage(t *testing.T) {
	checkRow(t, `syntax = "proto3"; import "google/protobuf/timestamp.proto"; message M { google.protobuf.Timestamp at = 1; }`,
		encodeDelimited(1, nil), row{"at": row{"text": ""}},
		schema.Reference{Name: "google/protobuf/timestamp.proto", Text: `syntax = "proto3"; package google.protobuf; message Timestamp { string text = 1; }`})
}

func TestFieldsHaveTheirNumbersAndLeadingComments(t *testing.T) {
	typ, err := parseSchema(t, `syntax = "proto3"; message M {
		// Not about any field.

		// The price,
		// in cents.
		int64 price = 7; // Not leading.
		/** The labels. */
		map<string, bool> labels = 2;
	}`).BuildType(0)
	requireNoError(t, err)
	requireEqual(t, []*schema.Field{
		{Name: "price", Number: 7, Doc: "The price,\nin cents.", Type: schema.Type{Kind: schema.Long}},
		{Name: "labels", Number: 2, Doc: "The labels.", Type: schema.Type{Kind: schema.Map}, Children: []*schema.Field{
			{Type: schema.Type{Kind: schema.String}}, {Type: schema.Type{Kind: schema.Boolean}},
		}},
	}, typ.Fields)
}

func TestInvalidSchemaIsRejectedWithTheCause(t *testing.T) {
	for text, expected := range map[string]string{
		`message M {`:                             "syntax error",
		`enum E { A = 0; }`:                       "declares no message",
		`import "go.mod"; message M {}`:           `imports "go.mod", which is not among its references`,
		`import "loop.proto"; message M {}`:       `"loop.proto" imports itself`,
		`message M { optional Missing m = 1; }`:   "unknown type Missing",
		`message M { option map_entry = true; }`:  "not a key and a value",
		`message M { int32 a = 1; bool b = 1; }`:  "two fields numbered 1",
		`message M { optional int32 none = 0; } `: "tag number 0",
		`////`: "neither .proto text nor a serialized descriptor",
	} {
		_, err := Parse(schema.Source{Text: text, References: []schema.Reference{{Name: "loop.proto", Text: `import "loop.proto";`}}}, format.Version1)
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: error %v, expected it to contain %q", text, err, expected)
		}
	}
}
