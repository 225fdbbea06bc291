package protobuf

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
)

const allTypesSchema = `edition = "2023";` + wellKnownImports + `
	message M {
		int32 a = 1 [features.field_presence = IMPLICIT]; string s = 2; repeated sint64 list = 3; repeated E es = 4;
		map<string, Inner> by_name = 5; map<bool, google.protobuf.Timestamp> by_flag = 6;
		oneof o { Inner inner = 7; M self = 8; google.protobuf.UInt64Value wrapped = 9; float f = 10; }
		sint32 retries = 15 [default = -5]; repeated confluent.type.Decimal prices = 16 ` + decimalOption + `;
		map<string, google.type.Date> days = 17; google.type.TimeOfDay time = 18 [features.message_encoding = DELIMITED];
		repeated Inner groups = 11 [features.message_encoding = DELIMITED];
		M next = 12 [features.message_encoding = DELIMITED];
		google.protobuf.Value value = 13; google.protobuf.Any any = 14; repeated fixed32 far = 100000;
	}
	message Inner { bytes raw = 1; map<sint32, double> m = 2; google.protobuf.Timestamp at = 3; repeated M more = 4; repeated confluent.type.Decimal rates = 5; string unit = 6 [default = "kg"]; }
	enum E { ZERO = 0; ONE = 1; }`

func FuzzReader(f *testing.F) {
	md := compileReferenceFile(f, allTypesSchema).Messages().Get(0)
	tables := map[format.Version]*formattest.Table{}
	for _, version := range allVersions {
		tables[version] = newVersionedTable(f, schema.Source{Text: allTypesSchema}, version)
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		f.Add(generateRecord(r, md, 0))
	}
	f.Add(encodeDelimited(14, encodeAny("x/M", encodeDelimited(14, encodeAny("x/Inner", nil)))))
	nextRecord := encodeRecord(f, allTypesSchema, `s: "x" inner { m { key: 1 } } next { a: 1 }`)
	f.Fuzz(func(t *testing.T, record []byte) {
		for _, version := range allVersions {
			checkFuzzedRecord(t, tables[version], version, md, record, nextRecord)
		}
	})
}

// checkFuzzedRecord compares record, and the valid nextRecord after it, with the reference decoder.
func checkFuzzedRecord(t *testing.T, table *formattest.Table, version format.Version, md protoreflect.MessageDescriptor, record, nextRecord []byte) {
	table.Reset()
	err := table.Append(record)
	flags := table.Flags.List
	requireNoError(t, table.Append(nextRecord))
	rowCount := 1
	if err == nil {
		rowCount++
	}
	rows := readRows(t, table, rowCount)
	expectedNextRow, _ := decodeReferenceRow(md, nextRecord, version)
	requireEqual(t, "", diffRows(expectedNextRow, rows[rowCount-1]))

	switch expected, isConclusive := decodeReferenceRow(md, record, version); {
	case !isConclusive:
	case err == nil:
		requireEqual(t, "", diffRows(expected, insertFlags(t, table, rows[0], flags)))
	// The library nests deeper, and allows an unknown group to contain higher field numbers.
	case errors.Is(err, format.ErrTooDeep), errors.Is(err, errFieldNumber) && len(record) > 6:
	// The library checks neither of these, and the oracle never sees a value that a later one replaced.
	case errors.Is(err, errTimestamp), errors.Is(err, format.ErrNotUTF8) && !isASCII(record):
	case expected != nil:
		t.Fatalf("error %v, but the reference decoder returns %v", err, expected)
	}
}

func isASCII(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c >= 0x80 }) }

func FuzzSelect(f *testing.F) {
	doc := parseSchema(f, nestedMessagesSchema)
	f.Add([]byte("\x06\x02\x00\x00body"))
	f.Fuzz(func(t *testing.T, b []byte) {
		index, payload, err := doc.SelectType(format.Frame{Payload: b})
		if err != nil {
			return
		}
		if index < 0 || index >= doc.Len() || len(payload) >= len(b) || !bytes.HasSuffix(b, payload) {
			t.Fatalf("type index %d or payload %x is invalid", index, payload)
		}
		headerIndex, _, err := doc.SelectType(format.Frame{IndexLocation: format.InHeader, Header: b[:len(b)-len(payload)]})
		requireNoError(t, err)
		requireEqual(t, index, headerIndex)
	})
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{nestedMessagesSchema, allTypesSchema, generateSchema(rand.New(rand.NewPCG(1, 2)))} {
		file := compileReferenceFile(f, text)
		record := generateRecord(rand.New(rand.NewPCG(3, 4)), file.Messages().Get(0), 0)
		descriptor, err := base64.StdEncoding.DecodeString(serializeDescriptor(f, file))
		requireNoError(f, err)
		f.Add([]byte(text), false, record)
		f.Add(descriptor, true, record)
	}
	f.Fuzz(func(t *testing.T, source []byte, isDescriptor bool, record []byte) {
		text := string(source)
		if isDescriptor {
			text = base64.StdEncoding.EncodeToString(source)
		}
		src := schema.Source{Text: text, Encryption: &schema.Encryption{Tags: []string{"PII"}}}
		_, version1Err := Parse(src, format.Version1)
		for _, version := range allVersions {
			doc, err := Parse(src, version)
			if err == nil {
				checkFuzzedDocument(t, doc, record)
			} else if version1Err == nil {
				t.Fatalf("only version %d rejects the schema: %v", version, err)
			}
		}
	})
}

func checkFuzzedDocument(t *testing.T, doc format.Document, record []byte) {
	for index := range min(doc.Len(), 4) {
		table, err := formattest.NewTable(doc, index)
		if err != nil {
			continue
		}
		typ, err := doc.BuildType(index)
		requireNoError(t, err)
		formattest.CheckDefaults(t, typ)
		rowCount := 1
		if table.Append(record) == nil {
			rowCount++
		}
		requireNoError(t, table.Append(nil))
		readRows(t, table, rowCount)
	}
}
