package decode

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/registry"
)

// ParseFrame finds the schema ID of a record's key or value: in a header, or else in the payload's prefix.
func ParseFrame(part RecordPart, r *kafka.Record) (ref registry.Ref, frame format.Frame, ok bool) {
	data := part.GetBytes(r)
	if len(r.Headers) > 0 {
		name := registry.ValueHeader
		if part == Key {
			name = registry.KeyHeader
		}
		if ref, rest, ok := registry.ParseSchemaID(registry.GetLastHeader(r.Headers, name)); ok {
			return ref, format.Frame{Payload: data, IndexLocation: format.InHeader, Header: rest}, true
		}
	}
	if len(data) > 0 && data[0] == 0 {
		ref, frame.Payload, ok = registry.ParseSchemaID(data)
	}
	return ref, frame, ok
}

// GetBytes returns the key or the value of r.
func (p RecordPart) GetBytes(r *kafka.Record) []byte {
	if p == Key {
		return r.Key
	}
	return r.Value
}

// IsTextLine reports whether value is UTF-8 text that is not meant as a JSON object. It allows white space and terminal escapes as control characters.
func IsTextLine(value []byte) bool {
	isBinary := func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) && r != '\x1b' }
	return len(value) > 0 && utf8.Valid(value) && !json.StartsAsObject(value) && !bytes.ContainsFunc(value, isBinary)
}
