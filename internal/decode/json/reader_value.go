package json

import (
	"bytes"
	"encoding/base64"
	"math"
	"math/bits"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// readValue reads the value at i into t's column, and reports whether the column represents it without loss.
func (r *reader) readValue(t *boundNode, i, depth int) (next int, isLossless bool) {
	c := peekByte(r.input, i)
	if t.encoding == asText && c != 'n' {
		return r.readText(t, i, depth), true
	}
	switch c {
	case '"':
		text, escaped, next := r.scanString(i)
		if escaped {
			text = r.unescapeString(text)
		}
		if t.encoding == asString {
			t.column.AppendBytes(text)
			return next, true
		}
		return next, r.writeEncodedString(t, text) || r.convertString(t, text)
	case 'n':
		return r.scanLiteral(i, "null"), true
	case 't', 'f':
		if t.encoding == asBoolean {
			t.column.AppendBool(c == 't')
			if c == 't' {
				return r.scanLiteral(i, "true"), true
			}
			return r.scanLiteral(i, "false"), true
		}
	case '{':
		switch t.encoding {
		case asStruct:
			t.column.Begin()
			return r.readObject(t, i, depth)
		case asMap:
			return r.readMap(t, i, depth)
		case asVariableDecimal:
			next, isLossless = r.readVariableDecimal(t, i, depth)
			return next, isLossless || r.flagValue(t)
		}
	case '[':
		switch t.encoding {
		case asList:
			return r.readList(t, i, depth)
		case asPairs:
			return r.readPairs(t, i, depth)
		}
	default:
		n, next := r.scanNumber(i)
		return next, r.cause != nil || t.writeNumber(n, r.input[i:next]) || r.convertNumber(t, n, r.input[i:next])
	}
	return r.convertOther(t, i, depth)
}

// readText writes the value at i as JSON text.
func (r *reader) readText(t *boundNode, i, depth int) (next int) {
	first := r.rope.startSpan()
	next = r.copyValue(i, depth)
	t.column.AppendBytes(r.popLimitedText(first, i))
	return next
}

func (t *boundNode) writeNumber(n number, literal []byte) bool {
	if n.isNonFinite {
		return t.writeNonFinite(literal)
	}
	switch t.encoding {
	case asInteger, asTime:
		v, ok := n.toInt64(literal)
		if t.isPlainLong {
			if ok {
				t.column.AppendInt(v)
			}
			return ok
		}
		if t.allowsInfinity && format.GetInfinitySign(t.Kind, v) != 0 {
			return false
		}
		if t.factor != 1 {
			unit := format.TimeUnit{Factor: t.factor}
			converted, err := unit.Convert(v)
			v, ok = converted, ok && err == nil
		}
		ok = ok && (v == int64(int32(v)) || (t.Kind != schema.Int && t.Kind != schema.Date))
		ok = ok && (t.encoding != asTime || (v >= 0 && v <= format.MicrosPerDay))
		if ok {
			t.column.AppendInt(v)
		}
		return ok
	case asDouble:
		f, ok := n.toFloat64(literal)
		if ok {
			t.column.AppendDouble(math.Float64bits(f))
		}
		return ok
	case asFloat:
		f, ok := parseFloat(literal, 32)
		ok = ok && (t.columnID == 0 || isFloatLiteral(literal, f)) // a number that is declared as a float is one
		if ok {
			t.column.AppendFloat(math.Float32bits(float32(f)))
		}
		return ok
	case asDecimal, asVariableDecimal, asDigits:
		return t.writeDecimal(literal)
	case asEpoch:
		return t.writeEpoch(literal)
	default:
		return false
	}
}

func (t *boundNode) writeDecimal(literal []byte) bool {
	if t.Kind != schema.Decimal {
		plain := !bytes.ContainsAny(literal, "eE")
		if plain {
			t.column.AppendBytes(literal)
		}
		return plain
	}
	hi, lo, ok := parseUnscaled(literal, t.Scale, t.Precision)
	if literal[0] == '-' {
		var borrow uint64
		lo, borrow = bits.Sub64(0, lo, 0)
		hi = -hi - borrow
	}
	if ok {
		t.column.AppendDecimal(int64(hi), lo)
	}
	return ok
}

// writeEncodedString writes a string that encodes a timestamp, date, binary or decimal value.
func (r *reader) writeEncodedString(t *boundNode, text []byte) bool {
	switch t.encoding {
	case asTime:
		micros, exact, ok := format.ParseTime(text)
		if ok && exact {
			t.column.AppendInt(micros)
		}
		return ok && exact
	case asTimestamp, asLocalTimestamp, asEpoch:
		micros, exact, ok := t.parseTimestamp(text)
		if ok {
			t.column.AppendInt(micros)
		}
		return ok && exact
	case asDate:
		days, ok := format.ParseDate(text)
		if ok {
			t.column.AppendInt(days)
		}
		return ok
	case asBytes:
		ok := r.decodeBase64(text)
		if ok {
			t.column.AppendBytes(r.decodedBytes)
		}
		return ok
	case asDecimal:
		if t.Kind == schema.Decimal {
			return r.decodeBase64(text) && format.WriteDecimal(t.column, r.decodedBytes, t.Precision) == nil
		}
		return r.decodeBase64(text) && r.writeDecimalText(t, int64(t.scale))
	default:
		return false
	}
}

var strictBase64 = base64.StdEncoding.Strict()

func (r *reader) decodeBase64(text []byte) bool {
	var err error
	r.decodedBytes, err = strictBase64.AppendDecode(r.decodedBytes[:0], text)
	return err == nil
}

// writeDecimalText writes the unscaled value in r.decodedBytes as text.
func (r *reader) writeDecimalText(t *boundNode, scale int64) bool {
	var err error
	r.scratch, err = format.AppendDecimalText(r.scratch[:0], r.decodedBytes, scale)
	if err != nil {
		return false
	}
	// A scale of a few bytes can expand to many thousands of zeros.
	if err := t.column.ReserveCells(len(r.scratch)); err != nil {
		r.setError(0, err)
		return true
	}
	t.column.AppendBytes(r.scratch)
	return true
}

func (r *reader) readVariableDecimal(t *boundNode, i, depth int) (next int, isLossless bool) {
	var scale int64
	var hasScale, hasValue, hasOther bool
	i, more := r.openContainer(i, depth, '}')
	for ; more; i, more = r.scanSeparator(i, '}') {
		key, from := r.readKey(i)
		switch c := peekByte(r.input, from); {
		case string(key) == "scale" && (c == '-' || isDigit(c)):
			var n number
			n, i = r.scanNumber(from)
			if r.cause == nil {
				scale, hasScale = n.toInt64(r.input[from:i])
			}
		case string(key) == "value" && c == '"':
			var raw []byte
			raw, _, i = r.scanString(from)
			hasValue = r.decodeBase64(r.unescapeString(raw))
		default:
			i, hasOther = r.skipValue(from, depth+1), true
		}
	}
	return i, r.cause == nil && hasScale && hasValue && !hasOther && r.writeDecimalText(t, scale)
}
