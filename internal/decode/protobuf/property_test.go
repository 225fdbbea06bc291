package protobuf

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"pgregory.net/rapid"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

// The default seed is fixed. The flag -rapid.seed overrides it, and 0 selects a random seed.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

const wellKnownImports = `
	import "google/protobuf/any.proto";
	import "google/protobuf/duration.proto";
	import "google/protobuf/empty.proto";
	import "google/protobuf/struct.proto";
	import "google/protobuf/timestamp.proto";
	import "google/protobuf/wrappers.proto";
	import "confluent/meta.proto";
	import "confluent/type/decimal.proto";
	import "google/type/date.proto";
	import "google/type/timeofday.proto";
`

var (
	keyTypes       = strings.Fields("string int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool")
	scalarTypes    = append(strings.Fields("E bytes float double"), keyTypes...)
	wellKnownTypes = strings.Fields(`Timestamp Struct Value ListValue Any Duration Empty DoubleValue FloatValue
		Int64Value UInt64Value Int32Value UInt32Value BoolValue StringValue BytesValue`)
	// version2Types are the messages whose values depend on the mapping version.
	version2Types   = strings.Fields("confluent.type.Decimal google.type.Date google.type.TimeOfDay google.protobuf.Any")
	defaultLiterals = map[string][]string{
		"string": {`""`, `"é\"\n"`}, "bytes": {`"\377\0'\\"`}, "bool": {"true", "false"}, "E": {"UNO", "BELOW"},
		"float": {"0.1", "-inf", "nan", "3", "1e39"}, "double": {"-0.0", "inf", "nan", "-7", "1e-300"},
		"int32": {"-2147483648"}, "sint32": {"-2147483648", "017"}, "sfixed32": {"-1"}, "uint32": {"4294967295"}, "fixed32": {"0xffffffff"},
		"int64": {"-9223372036854775808"}, "sint64": {"9223372036854775807", "-3"}, "sfixed64": {"-1"}, "uint64": {"18446744073709551615"}, "fixed64": {"0"},
	}
)

func pickRandom[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// generateSchema returns up to three messages that use each other, in any syntax.
func generateSchema(r *rand.Rand) string {
	var b strings.Builder
	syntax := pickRandom(r, "proto2", "proto3", "proto3", "2023")
	presence := pickRandom(r, "EXPLICIT", "IMPLICIT")
	if syntax == "2023" {
		fmt.Fprintf(&b, `edition = "2023"; option features.field_presence = %s; option features.message_encoding = %s;`,
			presence, pickRandom(r, "LENGTH_PREFIXED", "DELIMITED"))
	} else {
		fmt.Fprintf(&b, "syntax = %q;", syntax)
	}
	b.WriteString(wellKnownImports + "enum E { option allow_alias = true; ZERO = 0; ONE = 1; UNO = 1; FAR = 128; BELOW = -1; }\n")
	messageCount := 1 + r.IntN(3)
	pickType := func() string {
		scalar := pickRandom(r, scalarTypes...)
		return pickRandom(r, scalar, scalar, fmt.Sprint("M", r.IntN(messageCount)), "google.protobuf."+pickRandom(r, wellKnownTypes...), pickRandom(r, version2Types...))
	}
	// declareField declares a field of a random type, which may have an option.
	declareField := func(number int, isRepeated bool) string {
		typ, option := pickType(), ""
		allowsDefault := !isRepeated && (syntax == "proto2" || (syntax == "2023" && presence == "EXPLICIT"))
		switch literals := defaultLiterals[typ]; {
		case r.IntN(3) == 0:
		case typ == "confluent.type.Decimal":
			option = decimalOption
		case allowsDefault && literals != nil:
			option = "[default = " + pickRandom(r, literals...) + "]"
		}
		return fmt.Sprintf("%s f%d = %[2]d %s;", typ, number, option)
	}
	labels := map[string][]string{"proto2": {"optional", "required"}, "proto3": {"", "optional"}, "2023": {""}}[syntax]
	for m := range messageCount {
		fmt.Fprintf(&b, "message M%d {\n", m)
		order := r.Perm(30)
		nextNumber := func() (number int) {
			number, order = 1+order[0]+pickRandom(r, 0, 0, 0, 100, 5000, 1<<29-31), order[1:]
			return number
		}
		for range 1 + r.IntN(7) {
			switch n, form := nextNumber(), r.IntN(8); {
			case form == 0:
				fmt.Fprintf(&b, "map<%s, %s> f%d = %[3]d;\n", pickRandom(r, keyTypes...), pickType(), n)
			case form == 1:
				fmt.Fprintf(&b, "oneof o%d { %s %s %s }\n", n, declareField(n, false), declareField(nextNumber(), false), declareField(nextNumber(), false))
			case form == 2 && syntax == "proto2":
				fmt.Fprintf(&b, "%s group G%d = %[2]d { optional %s a = 1; repeated %s b = 2; }\n", pickRandom(r, "optional", "repeated"), n, pickType(), pickType())
			case form <= 4:
				fmt.Fprintf(&b, "repeated %s\n", declareField(n, true))
			default:
				fmt.Fprintf(&b, "%s %s\n", pickRandom(r, labels...), declareField(n, false))
			}
		}
		b.WriteString("}\n")
	}
	return b.String()
}

// generateRecord encodes fields in any order and any number of times, packed or
// not, among unknown fields and known ones of the wrong wire type.
func generateRecord(r *rand.Rand, md protoreflect.MessageDescriptor, depth int) (b []byte) {
	if md.Fields().Len() == 0 || depth > 5 {
		return nil
	}
	for range r.IntN(max(4, 14-5*depth)) {
		fd := md.Fields().Get(r.IntN(md.Fields().Len()))
		wireType := getWireType(fd.Kind())
		switch variant := r.IntN(12); {
		case variant == 0:
			b = protowire.AppendGroup(protowire.AppendTag(b, 77, protowire.StartGroupType), 77, generateRecord(r, md, depth+3))
		case variant == 1 && wireType != protowire.Fixed32Type:
			b = protowire.AppendFixed32(protowire.AppendTag(b, fd.Number(), protowire.Fixed32Type), 7)
		case variant < 7 && fd.IsList() && wireType != protowire.BytesType && wireType != protowire.StartGroupType:
			var packed []byte
			for range r.IntN(4) {
				packed = appendRandomValue(r, packed, fd, depth)
			}
			b = protowire.AppendBytes(protowire.AppendTag(b, fd.Number(), protowire.BytesType), packed)
		default:
			b = appendRandomValue(r, protowire.AppendTag(b, fd.Number(), wireType), fd, depth)
		}
	}
	return b
}

func appendRandomValue(r *rand.Rand, b []byte, fd protoreflect.FieldDescriptor, depth int) []byte {
	bits := pickRandom(r, pickRandom(r, boundaryValues...), r.Uint64(), r.Uint64N(3))
	if fd.ContainingMessage().Name() == "Timestamp" { // the reference decoder has no range to compare with
		bits = pickRandom(r, r.Uint64N(1e9), r.Uint64N(1e6)*1e3, r.Uint64N(1e3)*1e6)
	}
	if parent := fd.ParentFile().Package(); (parent == "google.type" || parent == "confluent.type") && r.IntN(8) > 0 {
		bits = pickRandom(r, 1+r.Uint64N(4), 1+r.Uint64N(12), r.Uint64N(62), -r.Uint64N(3))
	}
	switch wireType := getWireType(fd.Kind()); {
	case wireType == protowire.BytesType && fd.Message() != nil && fd.Message().Name() == "Any" && r.IntN(3) > 0:
		url := pickRandom(r, "x/M0", "M0", "x/google.protobuf."+pickRandom(r, wellKnownTypes...))
		var payload []byte
		if md := findAnyType(fd.ParentFile(), url); md != nil {
			payload = generateRecord(r, md, depth+1)
		}
		return protowire.AppendBytes(b, encodeAny(url, payload[:pickRandom(r, len(payload), len(payload), len(payload)/2)]))
	case wireType == protowire.StartGroupType:
		return protowire.AppendGroup(b, fd.Number(), generateRecord(r, fd.Message(), depth+1))
	case fd.Message() != nil:
		return protowire.AppendBytes(b, generateRecord(r, fd.Message(), depth+1))
	case wireType == protowire.BytesType:
		return protowire.AppendString(b, pickRandom(r, "", "a", "b", "naïve \"☃\"\n\\", strings.Repeat("long", 40)))
	case wireType == protowire.Fixed32Type:
		return protowire.AppendFixed32(b, uint32(bits))
	case wireType == protowire.Fixed64Type:
		return protowire.AppendFixed64(b, bits)
	default:
		return protowire.AppendVarint(b, bits)
	}
}

func TestRandomRecordsMatchTheReferenceDecoder(t *testing.T) {
	for _, version := range allVersions {
		t.Run(fmt.Sprint("version=", version), func(t *testing.T) { checkRandomRecords(t, version) })
	}
}

func checkRandomRecords(t *testing.T, version format.Version) {
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), rapid.Uint64().Draw(t, "stream")))
		text := generateSchema(r)
		file := compileReferenceFile(t, text)
		md := file.Messages().Get(0)
		table := newVersionedTable(t, schema.Source{Text: pickRandom(r, text, text, serializeDescriptor(t, file))}, version)

		var records [][]byte
		for range 8 {
			a, b := generateRecord(r, md, 0), generateRecord(r, md, 0)
			records = append(records, a, a[:r.IntN(len(a)+1)], append(b, a...))
			if row, _ := decodeReferenceRow(md, a, version); row != nil {
				records = append(records, canonicalizeRecord(t, md, a))
			}
		}
		var expected []segmenttest.Row
		var accepted [][]byte
		var flags [][]format.Flag
		for _, record := range records {
			row, isConclusive := decodeReferenceRow(md, record, version)
			if !isConclusive {
				continue
			}
			if err := table.Append(record); (err == nil) != (row != nil) {
				t.Fatalf("record %x: error %v, but the reference decoder returns %v\n%s", record, err, row, text)
			}
			if row != nil {
				expected, accepted, flags = append(expected, row), append(accepted, record), append(flags, table.Flags.List)
			}
		}
		for i, actual := range readRows(t, table, len(expected)) {
			if diff := diffRows(expected[i], insertFlags(t, table, actual, flags[i])); diff != "" {
				t.Fatalf("record %x (-expected +actual):\n%s\n%s", accepted[i], diff, text)
			}
		}
	})
}

// canonicalizeRecord returns a record as the reference library would have written it.
func canonicalizeRecord(t testingT, md protoreflect.MessageDescriptor, record []byte) []byte {
	m := dynamicpb.NewMessage(md)
	requireNoError(t, proto.UnmarshalOptions{AllowPartial: true, DiscardUnknown: true}.Unmarshal(record, m))
	out, err := proto.MarshalOptions{AllowPartial: true, Deterministic: true}.Marshal(m)
	requireNoError(t, err)
	return out
}
