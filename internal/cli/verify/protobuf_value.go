package verify

import (
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A messageConverter converts the messages of one schema to source values.
type messageConverter struct {
	// messageTypes are the types that an Any may contain: those of the schema and of its imports.
	messageTypes map[protoreflect.FullName]protoreflect.MessageDescriptor
}

func newMessageConverter(file protoreflect.FileDescriptor) messageConverter {
	c := messageConverter{map[protoreflect.FullName]protoreflect.MessageDescriptor{}}
	c.addFile(file, map[string]bool{})
	return c
}

func (c messageConverter) addFile(file protoreflect.FileDescriptor, isAdded map[string]bool) {
	isAdded[file.Path()] = true
	c.addMessages(file.Messages())
	for i := range file.Imports().Len() {
		if imported := file.Imports().Get(i); !isAdded[imported.Path()] {
			c.addFile(imported.FileDescriptor, isAdded)
		}
	}
}

func (c messageConverter) addMessages(messages protoreflect.MessageDescriptors) {
	for i := range messages.Len() {
		c.messageTypes[messages.Get(i).FullName()] = messages.Get(i)
		c.addMessages(messages.Get(i).Messages())
	}
}

func (c messageConverter) convertFields(m protoreflect.Message) map[string]any {
	converted, fields := map[string]any{}, m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch name, v := string(field.Name()), m.Get(field); {
		case field.IsMap():
			entries := map[string]any{}
			for key, value := range v.Map().Range {
				entries[key.String()] = c.convertValue(field.MapValue(), value)
			}
			converted[name] = entries
		case field.IsList():
			list := make([]any, v.List().Len())
			for j := range list {
				list[j] = c.convertValue(field, v.List().Get(j))
			}
			converted[name] = list
		case m.Has(field) || !field.HasPresence() || field.HasDefault() && field.ContainingOneof() == nil:
			converted[name] = c.convertValue(field, v)
		default:
			converted[name] = nil
		}
	}
	return converted
}

func (c messageConverter) convertValue(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch v := value.Interface().(type) {
	case uint32:
		return int64(v)
	case uint64:
		return decimal(strconv.FormatUint(v, 10))
	case protoreflect.EnumNumber:
		if declared := field.Enum().Values().ByNumber(v); declared != nil {
			return string(declared.Name())
		}
		return strconv.Itoa(int(v))
	case protoreflect.Message:
		return c.convertMessage(v)
	}
	return value.Interface()
}

// convertMessage applies the meaning of a well-known type.
func (c messageConverter) convertMessage(m protoreflect.Message) any {
	fields := c.convertFields(m)
	getInt := func(name string) int { return int(getMember[int32](fields, name)) }
	switch name := string(m.Descriptor().FullName()); name {
	case "google.protobuf.Timestamp":
		return logical{temporal{kind: zonedTimestamp, time: time.Unix(getMember[int64](fields, "seconds"), int64(getInt("nanos")))}, fields}
	case "google.protobuf.Struct":
		return fields["fields"]
	case "google.protobuf.ListValue":
		return fields["values"]
	case "google.protobuf.Value":
		delete(fields, "null_value")
		for _, kind := range fields {
			if kind != nil {
				return kind
			}
		}
		return nil
	case "google.protobuf.Any":
		return c.convertAny(getMember[string](fields, "type_url"), getMember[[]byte](fields, "value"))
	case "confluent.type.Decimal":
		return logical{newDecimal(getMember[[]byte](fields, "value"), int64(getInt("scale"))), fields}
	case "google.type.Date":
		date := time.Date(getInt("year"), time.Month(getInt("month")), getInt("day"), 0, 0, 0, 0, time.UTC)
		if date.Year() > 0 && int(date.Month()) == getInt("month") && date.Day() == getInt("day") { // a part is 0 in a partial date
			return logical{temporal{kind: calendarDate, time: date}, fields}
		}
	case "google.type.TimeOfDay":
		return logical{temporal{kind: timeOfDay, time: time.Date(1970, time.January, 1, getInt("hours"), getInt("minutes"), getInt("seconds"), getInt("nanos"), time.UTC)}, fields}
	default:
		if isWrapper(name) {
			return fields["value"]
		}
	}
	return fields
}

// findMessageType returns the type of a message in the schema, its imports or Google's built-in files, or nil.
func (c messageConverter) findMessageType(name protoreflect.FullName) protoreflect.MessageDescriptor {
	if descriptor := c.messageTypes[name]; descriptor != nil {
		return descriptor
	}
	builtin, err := protoregistry.GlobalTypes.FindMessageByName(name)
	if err != nil || !strings.HasPrefix(string(name), "google.protobuf.") && !strings.HasPrefix(string(name), "google.type.") {
		return nil
	}
	return builtin.Descriptor()
}

// convertAny returns the fields of the message in an Any with "@type", or its bytes if it is not a message of a known type.
func (c messageConverter) convertAny(typeURL string, payload []byte) any {
	converted := map[string]any{"@type": typeURL, "value": payload}
	descriptor := c.findMessageType(protoreflect.FullName(typeURL[strings.LastIndexByte(typeURL, '/')+1:]))
	if descriptor == nil {
		return converted
	}
	message := dynamicpb.NewMessage(descriptor)
	if (proto.UnmarshalOptions{AllowPartial: true}).Unmarshal(payload, message) != nil {
		return converted
	}
	if name := string(descriptor.FullName()); isWrapper(name) || name == "google.protobuf.Timestamp" || name == "google.protobuf.Struct" || name == "google.protobuf.Any" {
		converted["value"] = c.convertMessage(message)
		return converted
	}
	converted = c.convertFields(message)
	converted["@type"] = typeURL
	return converted
}

// isWrapper reports whether name is a well-known type such as Int32Value, Value or ListValue.
func isWrapper(name string) bool {
	return strings.HasPrefix(name, "google.protobuf.") && strings.HasSuffix(name, "Value") && name != "google.protobuf.EnumValue"
}
