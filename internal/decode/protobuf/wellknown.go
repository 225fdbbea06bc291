package protobuf

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

var errTimestamp = errors.New("a Timestamp is outside the years 1 to 9999, or its nanos are outside 0 to 999,999,999")

// A messageRole selects how a message maps to columns. With plainRole it is a struct of its fields.
type messageRole uint8

const (
	plainRole      messageRole = iota
	timestampRole              // seconds and nanos
	wrapperRole                // its one scalar
	collectionRole             // Struct and ListValue: JSON text of their one field
	valueRole                  // JSON text of the oneof field that is set
	anyRole                    // JSON text of the type's URL and the payload

	// The remaining roles are those of logicalMessages.
	decimalRole
	dateRole
	timeOfDayRole
)

// A knownMessage is the role of a message, and the fields that it must have for that role.
type knownMessage struct {
	role      messageRole
	signature string // as formatSignature returns it
}

var wellKnownMessages = map[protoreflect.FullName]knownMessage{
	"google.protobuf.Timestamp":   {timestampRole, "1 int64;2 int32;"},
	"google.protobuf.DoubleValue": {wrapperRole, "1 double;"},
	"google.protobuf.FloatValue":  {wrapperRole, "1 float;"},
	"google.protobuf.Int64Value":  {wrapperRole, "1 int64;"},
	"google.protobuf.UInt64Value": {wrapperRole, "1 uint64;"},
	"google.protobuf.Int32Value":  {wrapperRole, "1 int32;"},
	"google.protobuf.UInt32Value": {wrapperRole, "1 uint32;"},
	"google.protobuf.BoolValue":   {wrapperRole, "1 bool;"},
	"google.protobuf.StringValue": {wrapperRole, "1 string;"},
	"google.protobuf.BytesValue":  {wrapperRole, "1 bytes;"},
	"google.protobuf.Struct":      {collectionRole, "1 map;"},
	"google.protobuf.ListValue":   {collectionRole, "1 repeated Value;"},
	"google.protobuf.Value":       {valueRole, "1 oneof enum;2 oneof double;3 oneof string;4 oneof bool;5 oneof Struct;6 oneof ListValue;"},
	"google.protobuf.Any":         {anyRole, "1 string;2 bytes;"},
}

// getMessageRole matches a message's fields as well as its name, since a reference may
// declare anything under google.protobuf.
func (r *versionRules) getMessageRole(md protoreflect.MessageDescriptor) messageRole {
	known, ok := r.knownMessages[md.FullName()]
	if !ok || formatSignature(md) != known.signature {
		return plainRole
	}
	return known.role
}

func formatSignature(md protoreflect.MessageDescriptor) string {
	var b []byte
	for i := range md.Fields().Len() {
		fd := md.Fields().Get(i)
		typ := fd.Kind().String()
		if fd.Message() != nil {
			typ = strings.TrimPrefix(string(fd.Message().FullName()), "google.protobuf.")
		}
		switch {
		case fd.IsMap():
			typ = "map"
		case fd.IsList():
			typ = "repeated " + typ
		case fd.ContainingOneof() != nil && md.Oneofs().Len() == 1:
			typ = "oneof " + typ
		case fd.HasPresence():
			typ = "optional " + typ
		}
		b = fmt.Appendf(b, "%d %s;", fd.Number(), typ)
	}
	return string(b)
}

// isValidTimestamp applies the range that timestamp.proto states.
func isValidTimestamp(seconds, nanos int64) bool {
	const year1, year10000 = -62_135_596_800, 253_402_300_800
	return seconds >= year1 && seconds < year10000 && nanos >= 0 && nanos < 1e9
}
