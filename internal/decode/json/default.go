package json

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"strings"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// A defaultEncoder converts the defaults of one schema to the form of [schema.Field]'s Default.
type defaultEncoder struct{ format.DefaultBudget }

// setDefault makes v, which may be nil, the default of n, if it is a value of that type.
func (d *defaultEncoder) setDefault(n *node, v *jsonValue) {
	if v == nil || v.kind == jsontext.KindNull {
		return
	}
	if text, ok := d.appendDefault(nil, n, v); ok {
		n.Default = string(text)
	}
}

// appendDefault appends v, a value of n, in the form of [schema.Field]'s Default. It omits undeclared
// properties. It returns false if v has another type than n, or exceeds the budget.
func (d *defaultEncoder) appendDefault(b []byte, n *node, v *jsonValue) (_ []byte, ok bool) {
	if !d.ReserveBytes(1 + len(v.text) + len(v.keys)) {
		return b, false
	}
	isText := n.encoding == asText
	switch {
	case v.kind == jsontext.KindNull:
		return append(b, "null"...), true
	case v.kind == jsontext.KindBeginArray && (isText || n.encoding == asList):
		return d.appendArrayDefault(b, n, v)
	case v.kind == jsontext.KindBeginObject && (isText || n.encoding == asMap || n.encoding == asStruct):
		return d.appendObjectDefault(b, n, v)
	}
	start := len(b)
	b, ok = appendScalarDefault(b, n, v)
	return b, ok && d.ReserveBytes(len(b)-start)
}

func (d *defaultEncoder) appendArrayDefault(b []byte, n *node, v *jsonValue) (_ []byte, ok bool) {
	if n.encoding == asList {
		n = n.children[0]
	}
	b, ok = append(b, '['), true
	for i := 0; ok && i < len(v.items); i++ {
		if i > 0 {
			b = append(b, ',')
		}
		b, ok = d.appendDefault(b, n, v.items[i])
	}
	return append(b, ']'), ok
}

func (d *defaultEncoder) appendObjectDefault(b []byte, n *node, v *jsonValue) (_ []byte, ok bool) {
	b, ok = append(b, '{'), true
	for _, key := range slices.Sorted(slices.Values(v.keys)) {
		member := n
		switch n.encoding {
		case asMap:
			member = n.children[1]
		case asStruct:
			i := slices.IndexFunc(n.children, func(child *node) bool { return child.Name == key })
			if !d.ReserveBytes(len(n.children) / 64) {
				return b, false
			}
			if i < 0 {
				continue
			}
			member = n.children[i]
		}
		if b[len(b)-1] != '{' {
			b = append(b, ',')
		}
		b, ok = d.appendDefault(append(format.AppendJSONString(b, key), ':'), member, v.byKey[key])
		if !ok || !d.ReserveBytes(len(key)) {
			return b, false
		}
	}
	return append(b, '}'), ok
}

func appendScalarDefault(b []byte, n *node, v *jsonValue) ([]byte, bool) {
	switch v.kind {
	case jsontext.KindTrue, jsontext.KindFalse:
		return append(b, v.text...), n.encoding == asBoolean || n.encoding == asText
	case jsontext.KindNumber:
		return appendNumberDefault(b, n, v.text)
	case jsontext.KindString:
		return appendStringDefault(b, n, v.text)
	}
	scale, err := strconv.ParseInt(v.getScalar("scale"), 10, 64)
	if n.encoding != asVariableDecimal || err != nil {
		return b, false
	}
	return appendUnscaledDefault(b, v.getScalar("value"), scale)
}

func appendNumberDefault(b []byte, n *node, literal string) ([]byte, bool) {
	switch n.encoding {
	case asText, asDouble, asFloat:
		return append(b, literal...), true
	case asDecimal, asVariableDecimal:
		if !strings.ContainsAny(literal, "eE") {
			return append(b, literal...), true
		}
		hi, lo, ok := parseUnscaled([]byte(literal), n.Scale, n.Precision)
		if literal[0] == '-' {
			b = append(b, '-')
		}
		b, err := format.AppendDecimalText(b, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, hi), lo), int64(n.Scale))
		return b, ok && err == nil && n.Kind == schema.Decimal
	case asInteger:
		v, ok := number{isNegative: literal[0] == '-'}.toInt64([]byte(literal))
		if n.Kind == schema.Int {
			return strconv.AppendInt(b, v, 10), ok && v == int64(int32(v))
		}
		b, isInRange := format.AppendTimeDefault(b, format.TimeUnit{Type: n.Type, Factor: n.factor}, v)
		return b, ok && isInRange
	default:
		return b, false
	}
}

func appendStringDefault(b []byte, n *node, text string) ([]byte, bool) {
	switch n.encoding {
	case asText, asString:
		return format.AppendJSONString(b, text), true
	case asTimestamp:
		return format.AppendZonedDefault(b, text)
	case asDate:
		_, ok := format.ParseDate([]byte(text))
		return format.AppendJSONString(b, text), ok
	case asBytes:
		data, err := base64.StdEncoding.DecodeString(text)
		return format.AppendJSONBytes(b, data), err == nil
	case asDecimal:
		return appendUnscaledDefault(b, text, int64(n.scale))
	default:
		return b, false
	}
}

// appendUnscaledDefault appends a decimal whose unscaled value is encoded, in base64.
func appendUnscaledDefault(b []byte, encoded string, scale int64) ([]byte, bool) {
	unscaled, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil {
		b, err = format.AppendDecimalText(b, unscaled, scale)
	}
	return b, err == nil
}
