package protobuf

import (
	"bytes"
	"math/bits"
	"strconv"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

const maxDecimalPrecision = 38

var unscaledZero = []byte{0}

// normalizeUnscaled returns the field value of a confluent.type.Decimal with at least one byte. An empty field is 0.
func normalizeUnscaled(value []byte) []byte {
	if len(value) == 0 {
		return unscaledZero
	}
	return value
}

// getDecimalType returns the column type of a confluent.type.Decimal whose confluent.field_meta has params.
func getDecimalType(params map[string]string) schema.Type {
	scale, err := strconv.Atoi(params["scale"])
	if err != nil {
		return schema.Type{Kind: schema.String, SemanticType: schema.DecimalText}
	}
	precision, err := strconv.Atoi(params["precision"])
	if err != nil || precision <= 0 {
		precision = maxDecimalPrecision
	}
	return format.NewDecimalType(precision, scale)
}

// writeDecimal writes a confluent.type.Decimal to the column of t, or flags it. Its field precision
// is ignored, since it only describes the digits.
func (r *reader) writeDecimal(t *fieldTarget, unscaled []byte, scale int64) (err error) {
	typ := t.logical.typ
	if typ.Kind == schema.Decimal && scale == int64(typ.Scale) && format.WriteDecimal(t.value, unscaled, typ.Precision) == nil {
		return nil
	}
	r.decimalText, err = format.AppendDecimalText(r.decimalText[:0], unscaled, scale)
	if err != nil {
		return r.flagFields(t, unscaled)
	}
	if typ.Kind != schema.Decimal {
		t.value.AppendBytes(r.decimalText)
	} else if hi, lo, ok := rescaleDecimalText(r.decimalText, typ); ok {
		t.value.AppendDecimal(hi, lo)
	} else {
		return r.flagValue(t, r.decimalText)
	}
	return t.value.ReserveCells(len(r.decimalText) / 32) // a few bytes of scale expand to any number of zeros
}

// rescaleDecimalText returns the unscaled value, hi<<64 | lo, that text in plain notation has in
// the decimal type typ. It returns false if typ cannot represent the value exactly.
func rescaleDecimalText(text []byte, typ schema.Type) (_ int64, _ uint64, ok bool) {
	text, isNegative := bytes.CutPrefix(text, []byte("-"))
	integer, fraction, _ := bytes.Cut(text, []byte("."))
	integer, fraction = bytes.TrimLeft(integer, "0"), bytes.TrimRight(fraction, "0")
	if len(integer) > typ.Precision-typ.Scale || len(fraction) > typ.Scale {
		return 0, 0, false
	}
	var hi, lo, carry uint64
	for i := range len(integer) + typ.Scale {
		digit := byte('0')
		if i < len(integer) {
			digit = integer[i]
		} else if i-len(integer) < len(fraction) {
			digit = fraction[i-len(integer)]
		}
		productHi, productLo := bits.Mul64(lo, 10)
		lo, carry = bits.Add64(productLo, uint64(digit-'0'), 0)
		hi = hi*10 + productHi + carry
	}
	if isNegative {
		lo, carry = bits.Sub64(0, lo, 0)
		hi, _ = bits.Sub64(0, hi, carry)
	}
	return int64(hi), lo, true
}
