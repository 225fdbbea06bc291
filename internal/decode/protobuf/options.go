package protobuf

import (
	"errors"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// fieldMetaNumber is the number of the extension confluent.field_meta of FieldOptions.
const fieldMetaNumber = 1088

// A fieldOptions has the options of a field that affect its column. They are read before linking,
// and a malformed one is ignored, so that no schema fails because of an option.
type fieldOptions struct {
	// defaultText is a number, an identifier, or the unescaped content of a string. It is nil if there is no default.
	defaultText *string
	// params and tags are those of confluent.field_meta.
	params map[string]string
	tags   []string
}

// loadMetaDescriptor returns confluent.Meta, the type of the option confluent.field_meta.
var loadMetaDescriptor = sync.OnceValue(func() protoreflect.MessageDescriptor {
	parsed, parseErr := parseFile(metaFileName, confluentFiles[metaFileName])
	file, linkErr := protodesc.NewFile(parsed.FileDescriptorProto(), nil)
	if err := errors.Join(parseErr, linkErr); err != nil {
		panic(err) // the text is constant
	}
	return file.Messages().Get(0)
})

// readFieldOptions returns the options of f, which comes from .proto text or from a serialized descriptor.
func readFieldOptions(f *descriptorpb.FieldDescriptorProto) (o fieldOptions) {
	o.defaultText = f.DefaultValue
	if o.defaultText != nil && f.GetType() == descriptorpb.FieldDescriptorProto_TYPE_BYTES {
		o.defaultText = unescapeBytes(*o.defaultText)
	}
	if f.Options == nil {
		return o
	}
	for _, option := range f.Options.UninterpretedOption {
		switch name := option.Name; {
		case len(name) == 0:
		case len(name) == 1 && !name[0].GetIsExtension() && name[0].GetNamePart() == "default":
			o.defaultText = new(formatOptionValue(option))
		case name[0].GetIsExtension() && strings.TrimPrefix(name[0].GetNamePart(), ".") == "confluent.field_meta":
			o.addMetaOption(option)
		}
	}
	o.addSerializedMeta(f.Options.ProtoReflect().GetUnknown())
	return o
}

// unescapeBytes returns the bytes that a descriptor writes with C escapes, or nil if they are malformed.
func unescapeBytes(escaped string) *string {
	var wrapper wrapperspb.BytesValue
	if err := prototext.Unmarshal([]byte(`value:"`+escaped+`"`), &wrapper); err != nil {
		return nil
	}
	return new(string(wrapper.Value))
}

func formatOptionValue(option *descriptorpb.UninterpretedOption) string {
	switch {
	case option.IdentifierValue != nil:
		return *option.IdentifierValue
	case option.PositiveIntValue != nil:
		return strconv.FormatUint(*option.PositiveIntValue, 10)
	case option.NegativeIntValue != nil:
		return strconv.FormatInt(*option.NegativeIntValue, 10)
	case option.DoubleValue != nil:
		return strconv.FormatFloat(*option.DoubleValue, 'g', -1, 64)
	default:
		return string(option.StringValue)
	}
}

// addMetaOption adds an option that sets confluent.field_meta, or one of its fields, in .proto text.
func (o *fieldOptions) addMetaOption(option *descriptorpb.UninterpretedOption) {
	text := option.GetAggregateValue()
	if len(option.Name) > 1 {
		fieldName := option.Name[1].GetNamePart()
		if fieldName == "tags" {
			o.tags = append(o.tags, formatOptionValue(option))
			return
		}
		text = fieldName + "{" + text + "}"
	}
	meta := dynamicpb.NewMessage(loadMetaDescriptor())
	if err := (prototext.UnmarshalOptions{DiscardUnknown: true}).Unmarshal([]byte(text), meta); err == nil {
		o.addMeta(meta)
	}
}

// addSerializedMeta adds each confluent.field_meta in extensions, the unknown fields of a FieldOptions.
func (o *fieldOptions) addSerializedMeta(extensions []byte) {
	for len(extensions) > 0 {
		number, wireType, size := protowire.ConsumeField(extensions)
		if size < 0 {
			return
		}
		if number == fieldMetaNumber && wireType == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(extensions)
			body, _ := protowire.ConsumeBytes(extensions[tagSize:])
			o.addMetaMessage(body)
		}
		extensions = extensions[size:]
	}
}

func (o *fieldOptions) addMetaMessage(body []byte) {
	// The library panics on a map entry whose key occurs again with another wire type.
	defer func() { _ = recover() }()
	meta := dynamicpb.NewMessage(loadMetaDescriptor())
	if err := proto.Unmarshal(body, meta); err == nil {
		o.addMeta(meta)
	}
}

func (o *fieldOptions) addMeta(meta protoreflect.Message) {
	fields := meta.Descriptor().Fields()
	for key, value := range meta.Get(fields.ByName("params")).Map().Range {
		if o.params == nil {
			o.params = map[string]string{}
		}
		o.params[key.String()] = value.String()
	}
	tags := meta.Get(fields.ByName("tags")).List()
	for i := range tags.Len() {
		o.tags = append(o.tags, tags.Get(i).String())
	}
}
