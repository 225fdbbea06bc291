package protobuf

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

var allVersions = []format.Version{format.Version1, format.Version2}

// referenceImports are the files that the reference compiler does not have built in.
var referenceImports = map[string]string{
	"confluent/meta.proto": `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
		extend google.protobuf.FieldOptions { Meta field_meta = 1088; }`,
	"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	"google/type/date.proto":       `syntax = "proto3"; package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
	"google/type/timeofday.proto": `syntax = "proto3"; package google.type;
		message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
}

// A flagged is the JSON text of a flagged value. It stands for a null cell that has that flag.
type flagged string

// insertFlag replaces the null cell at the path of flag, in value of a column that has children, by a flagged.
func insertFlag(t testingT, value any, children []*schema.Column, path []segment.PathStep, flag format.Flag) any {
	t.Helper()
	if len(path) == 0 {
		requireEqual(t, nil, value)
		return flagged(flag.JSON)
	}
	switch v := value.(type) {
	case row:
		c := children[slices.IndexFunc(children, func(c *schema.Column) bool { return c.ID == path[0].ID })]
		v[c.Name] = insertFlag(t, v[c.Name], c.Children, path[1:], flag)
	case []any:
		v[path[0].Index] = insertFlag(t, v[path[0].Index], children[0].Children, path[2:], flag)
	case pairs:
		v[path[0].Index][1] = insertFlag(t, v[path[0].Index][1], children[1].Children, path[2:], flag)
	default:
		t.Fatalf("flag %+v is inside the value %v", flag, value)
	}
	return value
}

func (o *oracle) hasValue(m protoreflect.Message, fd protoreflect.FieldDescriptor) bool {
	return m.Has(fd) || !fd.HasPresence() || (o.version == format.Version2 && fd.HasDefault() && fd.ContainingOneof() == nil)
}

// buildLogicalCell returns the cell of a decimal, date or time of day, or nil for any other message.
// Every decimal field that has options has those of decimalOption.
func (o *oracle) buildLogicalCell(fd protoreflect.FieldDescriptor, m protoreflect.Message) any {
	getInt := func(number protoreflect.FieldNumber) int {
		_, v := getField(m, number)
		return int(v.Int())
	}
	switch m.Descriptor().FullName() {
	case "google.type.Date":
		date, err := time.Parse(time.DateOnly, fmt.Sprintf("%04d-%02d-%02d", getInt(1), getInt(2), getInt(3)))
		if err == nil && date.Year() > 0 {
			return int32(date.Unix() / 86400)
		}
	case "google.type.TimeOfDay":
		text := fmt.Sprintf("%02d:%02d:%02d.%09d", getInt(1), getInt(2), getInt(3), getInt(4))
		if text == "24:00:00.000000000" {
			return (24 * time.Hour).Microseconds()
		}
		if instant, err := time.Parse("2006 15:04:05.000000000", "1970 "+text); err == nil {
			return instant.UnixMicro()
		}
	case "confluent.type.Decimal":
		_, value := getField(m, 1)
		if scale := getInt(3); max(scale, -scale) <= 131072+16383 {
			return buildDecimalCell(value.Bytes(), scale, proto.Size(fd.Options()) > 0)
		}
		if len(value.Bytes()) == 0 {
			m = proto.Clone(m.Interface()).ProtoReflect()
			m.Set(m.Descriptor().Fields().ByNumber(1), protoreflect.ValueOfBytes([]byte{0}))
		}
	default:
		return nil
	}
	return flagged(o.formatMessageJSON(m))
}

// decimalOption declares the type decimal(30, 2).
const decimalOption = `[(confluent.field_meta) = {params: [{value: "30", key: "precision"}, {key: "scale", value: "2"}]}]`

func buildDecimalCell(twosComplement []byte, scale int, hasDecimalOption bool) any {
	unscaled := new(big.Int).SetBytes(twosComplement)
	if len(twosComplement) > 0 && twosComplement[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(twosComplement))))
	}
	value, _ := new(big.Rat).SetString(unscaled.String() + "e" + strconv.Itoa(-scale))
	text := value.FloatString(max(scale, 0))
	switch cents := new(big.Rat).Mul(value, big.NewRat(100, 1)); {
	case !hasDecimalOption:
		return text
	case cents.IsInt() && len(strings.TrimPrefix(cents.Num().String(), "-")) <= 30:
		return segmenttest.Decimal(value.FloatString(2))
	default:
		return flagged(text)
	}
}

// findAnyType returns the message that url names among the top-level messages of file and the well-known types.
func findAnyType(file protoreflect.FileDescriptor, url string) protoreflect.MessageDescriptor {
	name := url[strings.LastIndexByte(url, '/')+1:]
	if known, err := protoregistry.GlobalTypes.FindMessageByURL(url); err == nil && strings.HasPrefix(name, "google.protobuf.") {
		return known.Descriptor()
	}
	return file.Messages().ByName(protoreflect.Name(name))
}

// formatAnyPayload returns the text of an Any with its payload decoded, or "" if that is not possible.
func (o *oracle) formatAnyPayload(m protoreflect.Message) string {
	_, url := getField(m, 1)
	_, value := getField(m, 2)
	md := findAnyType(o.file, url.String())
	if md == nil {
		return ""
	}
	payload, inner := dynamicpb.NewMessage(md), oracle{version: o.version, file: o.file}
	if (proto.UnmarshalOptions{AllowPartial: true}).Unmarshal(value.Bytes(), payload) != nil {
		return ""
	}
	prefix, text := `{"@type":`+o.formatFieldJSON(getField(m, 1)), inner.formatMessageJSON(payload)
	switch {
	case inner.isUnrepresentable:
		return ""
	case slices.Contains([]string{"Timestamp", "wrapper", "Struct", "Value", "ListValue", "Any"}, getWellKnownName(payload)):
		return prefix + `,"value":` + text + "}"
	case text == "{}":
		return prefix + "}"
	default:
		return prefix + "," + text[1:]
	}
}
