package evolution_test

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/frazil-io/frazil/internal/kafka"
)

// A fieldType is a type that each format declares in its own way. Its values are parsed JSON,
// in which binary data is a string with one character for each byte.
type fieldType struct {
	name    string // a key of leafDeclarations, "struct", "list" or "map"
	members map[string]*fieldType
	element *fieldType
}

func newLeafType(name string) *fieldType { return &fieldType{name: name} }

func newStructType(members map[string]*fieldType) *fieldType {
	return &fieldType{name: "struct", members: members}
}

// parseFieldType parses a leaf's name, list<T>, map<T>, or struct<NAME T> with one member.
func parseFieldType(text string) *fieldType {
	name, inner, isContainer := strings.Cut(strings.TrimSuffix(text, ">"), "<")
	if member, memberType, _ := strings.Cut(inner, " "); name == "struct" {
		return newStructType(map[string]*fieldType{member: parseFieldType(memberType)})
	}
	if isContainer {
		return &fieldType{name: name, element: parseFieldType(inner)}
	}
	return newLeafType(name)
}

func (f *fieldType) listNames() []string { return slices.Sorted(maps.Keys(f.members)) }

// The formats.
const (
	avroFormat       = "avro"
	protobufFormat   = "protobuf"
	jsonSchemaFormat = "json-schema"
	connectFormat    = "connect"
	plainJSONFormat  = "json"
)

var declaredFormats = []string{avroFormat, protobufFormat, jsonSchemaFormat, connectFormat}

// A leafDeclaration has a type in each schema language, or "" where there is none.
type leafDeclaration struct {
	avro, protobuf, jsonSchema, connect string
	scale                               int
}

func declareDecimal(precision, scale int) leafDeclaration {
	return leafDeclaration{
		avro:     fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, precision, scale),
		protobuf: fmt.Sprintf(`confluent.type.Decimal [(confluent.field_meta) = {params: [{key: "precision", value: "%d"}, {key: "scale", value: "%d"}]}]`, precision, scale),
		connect:  fmt.Sprintf(`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"connect.decimal.precision":"%d","scale":"%d"}`, precision, scale),
		scale:    scale,
	}
}

var leafDeclarations = map[string]leafDeclaration{
	"boolean": {`"boolean"`, "bool", `"type":"boolean"`, `"type":"boolean"`, 0},
	"int":     {`"int"`, "int32", "", `"type":"int32"`, 0},
	"long":    {`"long"`, "int64", `"type":"integer"`, `"type":"int64"`, 0},
	"float":   {`"float"`, "float", "", `"type":"float"`, 0},
	"double":  {`"double"`, "double", `"type":"number"`, `"type":"double"`, 0},
	"string":  {`"string"`, "string", `"type":"string"`, `"type":"string"`, 0},
	"binary":  {`"bytes"`, "bytes", "", `"type":"bytes"`, 0},
	"json":    {"", "", `"description":"Any value."`, "", 0},
	"date": {
		`{"type":"int","logicalType":"date"}`, "google.type.Date", `"type":"string","format":"date"`, `"type":"int32","name":"org.apache.kafka.connect.data.Date"`, 0,
	},
	"timestamptz": {
		`{"type":"long","logicalType":"timestamp-millis"}`, "google.protobuf.Timestamp", `"type":"string","format":"date-time"`,
		`"type":"int64","name":"org.apache.kafka.connect.data.Timestamp"`, 0,
	},
	"decimal(10,2)": declareDecimal(10, 2), "decimal(10,3)": declareDecimal(10, 3), "decimal(30,20)": declareDecimal(30, 20),
}

// isDeclarableIn reports whether a format has the type.
func (f *fieldType) isDeclarableIn(format string) bool {
	leaf := leafDeclarations[f.name]
	switch {
	case f.element != nil:
		return f.element.isDeclarableIn(format) && (format != protobufFormat || f.element.element == nil)
	case f.members != nil:
		return !slices.ContainsFunc(f.listNames(), func(name string) bool { return !f.members[name].isDeclarableIn(format) })
	default:
		return map[string]string{avroFormat: leaf.avro, protobufFormat: leaf.protobuf, jsonSchemaFormat: leaf.jsonSchema, connectFormat: leaf.connect}[format] != ""
	}
}

// A version is one schema of a topic.
type version struct {
	format string
	root   *fieldType
	prefix string
	number int64
}

// registerVersion adds root to the topic's subject, unless format has no registry. number must increase with each version.
func (tp *topic) registerVersion(format string, number int, root *fieldType) *version {
	v := &version{format: format, root: root, number: int64(number)}
	const subject = "events-value"
	switch format {
	case avroFormat:
		v.prefix = tp.registerSchema(subject, sr.TypeAvro, root.formatAvro("Row"))
	case protobufFormat:
		const header = `syntax = "proto3"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
			import "google/type/date.proto"; import "google/protobuf/timestamp.proto"; `
		v.prefix = tp.registerSchema(subject, sr.TypeProtobuf, header+root.formatProtobuf("Row")) + "\x00"
	case jsonSchemaFormat:
		v.prefix = tp.registerSchema(subject, sr.TypeJSON, "{"+root.formatJSONSchema()+"}")
	}
	return v
}

// encodeRecord returns the record whose fields are the JSON object text.
func (v *version) encodeRecord(text string) kafka.Record {
	data := []byte(v.prefix)
	switch v.format {
	case avroFormat:
		data = v.root.appendAvro(data, parseJSON(text))
	case protobufFormat:
		data = v.root.appendProtobufFields(data, parseJSON(text))
	case connectFormat:
		data = fmt.Appendf(nil, `{"schema":{"name":"Row",%s},"payload":%s}`, v.root.formatConnect(), formatJSON(v.root.convertToConnect(parseJSON(text))))
	default:
		data = append(data, text...)
	}
	return kafka.Record{Value: data, Timestamp: v.number} // a Connect schema is ranked by its first timestamp
}

func (f *fieldType) joinMembers(separator string, formatMember func(name string, member *fieldType) string) string {
	var parts []string
	for _, name := range f.listNames() {
		parts = append(parts, formatMember(name, f.members[name]))
	}
	return strings.Join(parts, separator)
}

func (f *fieldType) formatAvro(typeName string) string {
	switch f.name {
	case "struct":
		return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, typeName, f.joinMembers(",", func(name string, member *fieldType) string {
			return fmt.Sprintf(`{"name":%q,"type":["null",%s]}`, name, member.formatAvro(typeName+"_"+name))
		}))
	case "list":
		return `{"type":"array","items":` + f.element.formatAvro(typeName) + "}"
	case "map":
		return `{"type":"map","values":` + f.element.formatAvro(typeName) + "}"
	default:
		return leafDeclarations[f.name].avro
	}
}

// getFieldNumber derives a Protobuf field number from the first and last letters of name.
func getFieldNumber(name string) protowire.Number {
	return protowire.Number(name[0]%32)*32 + protowire.Number(name[len(name)-1]%32)
}

func (f *fieldType) formatProtobuf(typeName string) string {
	return fmt.Sprintf("message %s { %s }", typeName, f.joinMembers(" ", func(name string, member *fieldType) string {
		pattern, nested := "optional %s", ""
		if member.element != nil {
			pattern, member = map[string]string{"list": "repeated %s", "map": "map<string, %s>"}[member.name], member.element
		}
		memberType, options, _ := strings.Cut(leafDeclarations[member.name].protobuf, " ")
		if member.members != nil {
			memberType, nested = "T_"+name, member.formatProtobuf("T_"+name)
		}
		return fmt.Sprintf("%s "+pattern+" %s = %d %s;", nested, memberType, name, getFieldNumber(name), options)
	}))
}

func (f *fieldType) formatJSONSchema() string {
	switch f.name {
	case "struct":
		return `"type":"object","properties":{` + f.joinMembers(",", func(name string, member *fieldType) string {
			return fmt.Sprintf(`%q:{%s}`, name, member.formatJSONSchema())
		}) + "}"
	case "list":
		return `"type":"array","items":{` + f.element.formatJSONSchema() + "}"
	case "map":
		return `"type":"object","additionalProperties":{` + f.element.formatJSONSchema() + "}"
	default:
		return leafDeclarations[f.name].jsonSchema
	}
}

func (f *fieldType) formatConnect() string {
	switch f.name {
	case "struct":
		return `"type":"struct","fields":[` + f.joinMembers(",", func(name string, member *fieldType) string {
			return fmt.Sprintf(`{"field":%q,%s}`, name, member.formatConnect())
		}) + "]"
	case "list":
		return `"type":"array","items":{` + f.element.formatConnect() + "}"
	case "map":
		return `"type":"map","keys":{"type":"string"},"values":{` + f.element.formatConnect() + "}"
	default:
		return leafDeclarations[f.name].connect
	}
}

// convertLeaf returns a leaf's value as Avro and Connect have it: a bool, int64, float32, float64, string or []byte.
func (f *fieldType) convertLeaf(v any) any {
	text := fmt.Sprint(v)
	number, _ := new(big.Rat).SetString(text)
	switch f.name {
	case "boolean", "string":
		return v
	case "int", "long":
		return number.Num().Int64()
	case "float":
		value, _ := number.Float32()
		return value
	case "double":
		value, _ := number.Float64()
		return value
	case "binary":
		data := []byte{}
		for _, r := range text {
			data = append(data, byte(r))
		}
		return data
	case "date":
		return parseTime(time.DateOnly, text).Unix() / 86400
	case "timestamptz":
		return parseTime(time.RFC3339, text).UnixMilli()
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(leafDeclarations[f.name].scale)), nil)
	unscaled := number.Mul(number, new(big.Rat).SetInt(power)).Num()
	return unscaled.Mod(unscaled, new(big.Int).Lsh(big.NewInt(1), 128)).FillBytes(make([]byte, 16))
}

func parseTime(layout, text string) time.Time {
	parsed, err := time.Parse(layout, text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func (f *fieldType) convertToConnect(v any) any {
	switch v := v.(type) {
	case []any:
		for i := range v {
			v[i] = f.element.convertToConnect(v[i])
		}
		return v
	case row:
		for key := range v {
			v[key] = cmp.Or(f.element, f.members[key]).convertToConnect(v[key])
		}
		return v
	}
	if leaf, isFloat := f.convertLeaf(v).(float32); isFloat {
		return json.Number(strconv.FormatFloat(float64(leaf), 'E', -1, 32)) // as Java writes a large one
	}
	return f.convertLeaf(v)
}

func appendAvroBytes[T string | []byte](b []byte, data T) []byte {
	return append(binary.AppendVarint(b, int64(len(data))), data...)
}

func (f *fieldType) appendAvro(b []byte, v any) []byte {
	switch f.name {
	case "struct":
		for _, name := range f.listNames() {
			if member := v.(row)[name]; member != nil {
				b = f.members[name].appendAvro(append(b, 2), member)
			} else {
				b = append(b, 0)
			}
		}
		return b
	case "list":
		for _, element := range v.([]any) {
			b = f.element.appendAvro(append(b, 2), element)
		}
		return append(b, 0)
	case "map":
		for _, key := range slices.Sorted(maps.Keys(v.(row))) {
			b = f.element.appendAvro(appendAvroBytes(append(b, 2), key), v.(row)[key])
		}
		return append(b, 0)
	}
	switch leaf := f.convertLeaf(v).(type) {
	case int64:
		return binary.AppendVarint(b, leaf)
	case string:
		return appendAvroBytes(b, leaf)
	case []byte:
		return appendAvroBytes(b, leaf)
	default:
		b, _ = binary.Append(b, binary.LittleEndian, leaf) // it is a bool or a float
		return b
	}
}

func (f *fieldType) appendProtobufFields(b []byte, v any) []byte {
	for _, name := range f.listNames() {
		if member := v.(row)[name]; member != nil {
			b = f.members[name].appendProtobuf(b, getFieldNumber(name), member)
		}
	}
	return b
}

func appendProtobufBytes(b []byte, number protowire.Number, data []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), data)
}

// appendProtobufVarints appends values as the fields first, first+1, and so on.
func appendProtobufVarints(b []byte, first protowire.Number, values ...int64) []byte {
	for i, v := range values {
		b = protowire.AppendVarint(protowire.AppendTag(b, first+protowire.Number(i), protowire.VarintType), uint64(v))
	}
	return b
}

func (f *fieldType) appendProtobuf(b []byte, number protowire.Number, v any) []byte {
	switch f.name {
	case "struct":
		return appendProtobufBytes(b, number, f.appendProtobufFields(nil, v))
	case "list":
		for _, element := range v.([]any) {
			b = f.element.appendProtobuf(b, number, element)
		}
		return b
	case "map":
		for _, key := range slices.Sorted(maps.Keys(v.(row))) {
			b = appendProtobufBytes(b, number, f.element.appendProtobuf(appendProtobufBytes(nil, 1, []byte(key)), 2, v.(row)[key]))
		}
		return b
	case "date":
		year, month, day := parseTime(time.DateOnly, v.(string)).Date()
		return appendProtobufBytes(b, number, appendProtobufVarints(nil, 1, int64(year), int64(month), int64(day)))
	case "timestamptz":
		at := parseTime(time.RFC3339, v.(string))
		return appendProtobufBytes(b, number, appendProtobufVarints(nil, 1, at.Unix(), int64(at.Nanosecond())))
	}
	switch leaf := f.convertLeaf(v).(type) {
	case bool:
		return appendProtobufVarints(b, number, int64(protowire.EncodeBool(leaf)))
	case int64:
		return appendProtobufVarints(b, number, leaf)
	case float32:
		return protowire.AppendFixed32(protowire.AppendTag(b, number, protowire.Fixed32Type), math.Float32bits(leaf))
	case float64:
		return protowire.AppendFixed64(protowire.AppendTag(b, number, protowire.Fixed64Type), math.Float64bits(leaf))
	case string:
		return appendProtobufBytes(b, number, []byte(leaf))
	default:
		data := leaf.([]byte)
		if scale := leafDeclarations[f.name].scale; scale > 0 {
			data = appendProtobufVarints(appendProtobufBytes(nil, 1, data), 3, int64(scale))
		}
		return appendProtobufBytes(b, number, data)
	}
}
