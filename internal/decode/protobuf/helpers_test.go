package protobuf

import (
	"encoding/base64"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

type (
	row   = segmenttest.Row
	pairs = segmenttest.Map
)

const proto3 = `syntax = "proto3";` + wellKnownImports

func requireNoError(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func requireEqual[T any](t testingT, expected, actual T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Fatalf("(-expected +actual):\n%s", diff)
	}
}

func parseSchema(t testingT, text string, references ...schema.Reference) format.Document {
	t.Helper()
	doc, err := Parse(schema.Source{Language: schema.Protobuf, Text: text, References: references}, format.Version1)
	requireNoError(t, err)
	return doc
}

func newTable(t testingT, text string, references ...schema.Reference) *formattest.Table {
	t.Helper()
	return newVersionedTable(t, schema.Source{Text: text, References: references}, format.Version1)
}

func newVersionedTable(t testingT, src schema.Source, version format.Version) *formattest.Table {
	t.Helper()
	doc, err := Parse(src, version)
	requireNoError(t, err)
	table, err := formattest.NewTable(doc, 0)
	requireNoError(t, err)
	return table
}

// insertFlags returns r, a row of table, with a flagged in the cell of each of its flags.
func insertFlags(t testingT, table *formattest.Table, r row, flags []format.Flag) row {
	t.Helper()
	for _, flag := range flags {
		insertFlag(t, r, table.Columns.Values, flag.Path, flag)
	}
	return r
}

func readRows(t testingT, table *formattest.Table, expectedCount int) []row {
	t.Helper()
	rows, err := table.ReadRows()
	requireNoError(t, err)
	requireEqual(t, expectedCount, len(rows))
	return rows
}

// checkRow decodes one record of a schema's first message.
func checkRow(t testingT, text string, record []byte, expected row, references ...schema.Reference) {
	t.Helper()
	table := newTable(t, text, references...)
	requireNoError(t, table.Append(record))
	requireEqual(t, expected, readRows(t, table, 1)[0])
}

// encodeRecord concatenates the reference library's encodings of values,
// which are text-format instances of the schema's first message.
func encodeRecord(t testingT, text string, values ...string) (record []byte) {
	t.Helper()
	md := compileReferenceFile(t, text).Messages().Get(0)
	for _, value := range values {
		m := dynamicpb.NewMessage(md)
		requireNoError(t, prototext.UnmarshalOptions{AllowPartial: true}.Unmarshal([]byte(value), m))
		var err error
		record, err = proto.MarshalOptions{AllowPartial: true, Deterministic: true}.MarshalAppend(record, m)
		requireNoError(t, err)
	}
	return record
}

// serializeDescriptor returns a schema as Confluent's Python serializer registers it.
func serializeDescriptor(t testingT, file protoreflect.FileDescriptor) string {
	t.Helper()
	b, err := proto.Marshal(protodesc.ToFileDescriptorProto(file))
	requireNoError(t, err)
	return base64.StdEncoding.EncodeToString(b)
}

// encodeDelimited encodes a field of the length-prefixed wire type.
func encodeDelimited(number protowire.Number, body []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), body)
}
