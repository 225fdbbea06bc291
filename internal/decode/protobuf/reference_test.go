package protobuf

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bufbuild/protocompile"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

// testingT has the methods common to testing.TB and rapid.T.
type testingT interface {
	Helper()
	Fatalf(string, ...any)
}

// compileReferenceFile compiles a schema as protoc would, with none of this package's code.
func compileReferenceFile(t testingT, text string) protoreflect.FileDescriptor {
	t.Helper()
	sources := maps.Clone(referenceImports)
	sources["test.proto"] = text
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{
		Accessor: protocompile.SourceAccessorFromMap(sources),
	})}
	files, err := compiler.Compile(context.Background(), "test.proto")
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return files[0]
}

// An oracle builds the expected row for a message that the reference library decoded.
type oracle struct {
	version format.Version
	file    protoreflect.FileDescriptor
	// isUnrepresentable means that the message has a value that no column can store: a Timestamp out of
	// range, or a proto2 string that is not UTF-8.
	isUnrepresentable bool
}

// decodeReferenceRow returns the expected row of payload, or nil if it must be rejected.
// isConclusive is false if the library panics, which it does on a map entry whose
// key occurs again with another wire type.
func decodeReferenceRow(md protoreflect.MessageDescriptor, payload []byte, version format.Version) (row segmenttest.Row, isConclusive bool) {
	m, o := dynamicpb.NewMessage(md), oracle{version: version, file: md.ParentFile()}
	defer func() { isConclusive = recover() == nil }()
	if (proto.UnmarshalOptions{AllowPartial: true}).Unmarshal(payload, m) != nil {
		return nil, true
	}
	row = o.buildRow(m, nil)
	if o.isUnrepresentable {
		return nil, true
	}
	return row, true
}

func diffRows(expected, actual segmenttest.Row) string {
	return gocmp.Diff(expected, actual, cmpopts.EquateNaNs(), gocmp.Transformer("byKey", func(m segmenttest.Map) [][2]any {
		return slices.SortedFunc(slices.Values(m), func(a, b [2]any) int { return cmp.Compare(fmt.Sprint(a[0]), fmt.Sprint(b[0])) })
	}))
}

func (o *oracle) buildRow(m protoreflect.Message, path []protoreflect.FullName) segmenttest.Row {
	row, fields := segmenttest.Row{}, m.Descriptor().Fields()
	if fields.Len() == 0 && path != nil {
		row["_empty"] = nil
	}
	path = append(slices.Clip(path), m.Descriptor().FullName())
	for i := range fields.Len() {
		fd := fields.Get(i)
		var cell any
		switch v := m.Get(fd); {
		case fd.IsMap():
			entries := segmenttest.Map{}
			for key, value := range v.Map().Range {
				entries = append(entries, [2]any{o.buildCell(fd.MapKey(), key.Value(), path), o.buildCell(fd.MapValue(), value, path)})
			}
			cell = entries
		case fd.IsList():
			list := []any{}
			for j := range v.List().Len() {
				list = append(list, o.buildCell(fd, v.List().Get(j), path))
			}
			cell = list
		case o.hasValue(m, fd):
			cell = o.buildCell(fd, v, path)
		}
		row[string(fd.Name())] = cell
	}
	return row
}

func getWellKnownName(m protoreflect.Message) string {
	name, ok := strings.CutPrefix(string(m.Descriptor().FullName()), "google.protobuf.")
	switch {
	case !ok:
		return ""
	case name != "Value" && name != "ListValue" && strings.HasSuffix(name, "Value"):
		return "wrapper"
	default:
		return name
	}
}

func getField(m protoreflect.Message, number protoreflect.FieldNumber) (protoreflect.FieldDescriptor, protoreflect.Value) {
	fd := m.Descriptor().Fields().ByNumber(number)
	return fd, m.Get(fd)
}

func (o *oracle) buildTimestamp(m protoreflect.Message) *timestamppb.Timestamp {
	_, seconds := getField(m, 1)
	_, nanos := getField(m, 2)
	ts := &timestamppb.Timestamp{Seconds: seconds.Int(), Nanos: int32(nanos.Int())}
	o.isUnrepresentable = o.isUnrepresentable || !ts.IsValid()
	return ts
}

func (o *oracle) buildCell(fd protoreflect.FieldDescriptor, value protoreflect.Value, path []protoreflect.FullName) any {
	switch v := value.Interface().(type) {
	case uint32:
		return int64(v)
	case uint64:
		return segmenttest.Decimal(strconv.FormatUint(v, 10))
	case []byte:
		return append([]byte{}, v...)
	case string:
		o.isUnrepresentable = o.isUnrepresentable || !utf8.ValidString(v)
	case protoreflect.EnumNumber:
		if named := fd.Enum().Values().ByNumber(v); named != nil {
			return string(named.Name())
		}
		return strconv.Itoa(int(v))
	case protoreflect.Message:
		if o.version == format.Version2 {
			if cell := o.buildLogicalCell(fd, v); cell != nil {
				return cell
			}
		}
		switch getWellKnownName(v) {
		case "Timestamp":
			return o.buildTimestamp(v).AsTime().UnixMicro()
		case "wrapper":
			inner, wrapped := getField(v, 1)
			return o.buildCell(inner, wrapped, path)
		case "Struct", "Value", "ListValue", "Any":
			return o.formatMessageJSON(v)
		}
		if slices.Contains(path, v.Descriptor().FullName()) {
			return o.formatMessageJSON(v)
		}
		return o.buildRow(v, path)
	}
	return value.Interface()
}

func (o *oracle) formatMessageJSON(m protoreflect.Message) string {
	switch getWellKnownName(m) {
	case "Timestamp":
		text, _ := protojson.Marshal(o.buildTimestamp(m))
		return string(text)
	case "wrapper", "Struct", "ListValue":
		return o.formatFieldJSON(getField(m, 1))
	case "Any":
		if o.version == format.Version2 {
			if text := o.formatAnyPayload(m); text != "" {
				return text
			}
		}
		return `{"@type":` + o.formatFieldJSON(getField(m, 1)) + `,"value":` + o.formatFieldJSON(getField(m, 2)) + "}"
	case "Value":
		if oneofCase := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); oneofCase != nil && oneofCase.Name() != "null_value" {
			return o.formatFieldJSON(oneofCase, m.Get(oneofCase))
		}
		return "null"
	}
	var numbers []protoreflect.FieldNumber
	for i := range m.Descriptor().Fields().Len() {
		if fd := m.Descriptor().Fields().Get(i); o.hasValue(m, fd) {
			numbers = append(numbers, fd.Number())
		}
	}
	slices.Sort(numbers)
	var parts []string
	for _, number := range numbers {
		fd, v := getField(m, number)
		parts = append(parts, fmt.Sprintf("%q:%s", fd.Name(), o.formatFieldJSON(fd, v)))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func (o *oracle) formatFieldJSON(fd protoreflect.FieldDescriptor, v protoreflect.Value) string {
	var parts []string
	switch {
	case fd.IsList():
		for i := range v.List().Len() {
			parts = append(parts, o.formatValueJSON(fd, v.List().Get(i)))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case fd.IsMap():
		var keys []protoreflect.MapKey
		for key := range v.Map().Range {
			keys = append(keys, key)
		}
		slices.SortFunc(keys, func(a, b protoreflect.MapKey) int {
			switch a.Interface().(type) {
			case int32, int64:
				return cmp.Compare(a.Int(), b.Int())
			case uint32, uint64:
				return cmp.Compare(a.Uint(), b.Uint())
			default:
				return cmp.Compare(a.String(), b.String())
			}
		})
		for _, key := range keys {
			parts = append(parts, o.formatValueJSON(fd, protoreflect.ValueOfString(key.String()))+":"+o.formatValueJSON(fd.MapValue(), v.Map().Get(key)))
		}
		return "{" + strings.Join(parts, ",") + "}"
	default:
		return o.formatValueJSON(fd, v)
	}
}

func (o *oracle) formatValueJSON(fd protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch v := value.Interface().(type) {
	case protoreflect.Message:
		return o.formatMessageJSON(v)
	case string, protoreflect.EnumNumber:
		return string(format.AppendJSONString(nil, o.buildCell(fd, value, nil).(string)))
	case []byte:
		return string(format.AppendJSONBytes(nil, v))
	case float32:
		return string(format.AppendJSONFloat(nil, float64(v), 32))
	case float64:
		return string(format.AppendJSONFloat(nil, v, 64))
	default:
		return fmt.Sprint(v)
	}
}

// boundaryValues are the values at which some kind of number changes its behaviour.
var boundaryValues = []uint64{0, 1, 2, 127, 128, math.MaxInt32, 1 << 31, math.MaxUint32, 1 << 32, math.MaxInt64, 1 << 63, math.MaxUint64}
