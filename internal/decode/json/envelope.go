package json

import "github.com/frazil-io/frazil/internal/decode/format"

// SplitEnvelope splits the {"schema":…,"payload":…} that Kafka Connect's JSON converter
// writes. schemaText is nil if the schema is null. Both results are subslices of value.
//
// It does not allocate, and it rejects most other records at their first key.
func SplitEnvelope(value []byte, version format.Version) (schemaText, payload []byte, ok bool) {
	s, i := scanner{input: value, allowsNonFinite: version >= format.Version2}, findFirstToken(value)
	if peekByte(value, i) != '{' {
		return nil, nil, false
	}
	var buf shortBuffer
	i, more := s.openContainer(i, 0, '}')
	for ; more; i, more = s.scanSeparator(i, '}') {
		if first := peekByte(value, i+1); first != 's' && first != 'p' && first != '\\' {
			return nil, nil, false
		}
		raw, escaped, from := s.scanKey(i)
		switch key := buf.unescapeString(raw, escaped); {
		case string(key) == "payload" && payload == nil:
			i = s.skipValue(from, 0)
			payload = value[from:i]
		case string(key) == "schema" && schemaText == nil:
			i, ok = s.skipConnectSchema(from)
			if !ok {
				return nil, nil, false
			}
			schemaText = value[from:i]
		default:
			return nil, nil, false
		}
	}
	if schemaText == nil || payload == nil || !s.finishInput(i) {
		return nil, nil, false
	}
	if schemaText[0] == 'n' {
		return nil, payload, true
	}
	return schemaText, payload, true
}

// skipConnectSchema skips the value at i, and reports whether it is null or could be a Connect schema.
func (s *scanner) skipConnectSchema(i int) (next int, ok bool) {
	if peekByte(s.input, i) != '{' {
		return s.scanLiteral(i, "null"), s.cause == nil
	}
	var keyBuf, typeBuf shortBuffer
	var typ []byte
	var hasFields, hasOptional bool
	i, more := s.openContainer(i, 0, '}')
	for ; more; i, more = s.scanSeparator(i, '}') {
		raw, escaped, from := s.scanKey(i)
		i = s.skipValue(from, 1)
		switch key, c := keyBuf.unescapeString(raw, escaped), peekByte(s.input, from); {
		case string(key) == "type" && c == '"':
			raw, escaped, _ = s.scanString(from)
			typ = typeBuf.unescapeString(raw, escaped)
		case string(key) == "fields":
			hasFields = c == '['
		case string(key) == "optional":
			hasOptional = true
		}
	}
	switch string(typ) {
	case "struct":
		return i, hasFields
	case "string", "boolean", "array", "map", "bytes", "float", "double": // other schema languages have these too
		return i, hasOptional
	default:
		_, ok = connectPrimitives[string(typ)]
		return i, ok
	}
}
