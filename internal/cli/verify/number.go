package verify

import (
	"encoding/json"
	"encoding/json/jsontext"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// formatNumber returns value as a JSON number, if it is a finite number or a string that contains
// only a JSON number. A float has the fewest digits that identify it.
func formatNumber(value any) (literal string, ok bool) {
	switch v := value.(type) {
	case json.Number:
		return string(v), true
	case decimal:
		return string(v), true
	case int32:
		return strconv.Itoa(int(v)), true
	case int64:
		return strconv.FormatInt(v, 10), true
	case float32:
		return formatNumber(strconv.FormatFloat(float64(v), 'g', -1, 32))
	case float64:
		return formatNumber(strconv.FormatFloat(v, 'g', -1, 64))
	case string:
		text := jsontext.Value(v)
		return v, text.Kind() == jsontext.KindNumber && text.IsValid() && v == strings.TrimSpace(v)
	}
	return "", false
}

// toRational returns the exact value of the literal that formatNumber returns, or nil.
func toRational(value any) *big.Rat {
	literal, isNumber := formatNumber(value)
	if !isNumber {
		return nil
	}
	exact, _ := new(big.Rat).SetString(literal) // nil if the exponent is too large to expand
	return exact
}

// toInteger returns the value of a number that is an integer of 64 bits.
func toInteger(value any) (int64, bool) {
	literal, isNumber := formatNumber(value)
	if n, err := strconv.ParseInt(literal, 10, 64); err == nil {
		return n, isNumber
	}
	exact := toRational(value)
	if exact == nil || !exact.IsInt() {
		return 0, false
	}
	return exact.Num().Int64(), exact.Num().IsInt64()
}

// toFloat returns the value of a float, or of the text for NaN or an infinity.
func toFloat(value any) (float64, bool) {
	switch v := value.(type) {
	case float32:
		return float64(v), true
	case float64:
		return v, true
	case string:
		f, ok := nonFiniteFloats[v]
		return f, ok
	}
	return 0, false
}

var nonFiniteFloats = map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}

// isSameNumber reports whether a and b are equal numbers. A float equals both its exact value and its shortest literal.
func isSameNumber(a, b any) bool {
	floatA, isFloatA := toFloat(a)
	floatB, isFloatB := toFloat(b)
	if isFloatA && isFloatB && (floatA == floatB || math.IsNaN(floatA) && math.IsNaN(floatB)) {
		return true
	}
	literalA, isNumberA := formatNumber(a)
	literalB, isNumberB := formatNumber(b)
	if !isNumberA || !isNumberB || literalA == literalB {
		return isNumberA && isNumberB
	}
	exactA, exactB := toRational(a), toRational(b)
	switch {
	case exactA == nil || exactB == nil:
		return false
	case isFloatA && new(big.Rat).SetFloat64(floatA).Cmp(exactB) == 0, isFloatB && new(big.Rat).SetFloat64(floatB).Cmp(exactA) == 0:
		return true
	}
	return exactA.Cmp(exactB) == 0
}

// isNearestFloat reports whether expected is JSON's text for a number with a fraction or an exponent, and actual
// is the nearest float of bitSize bits. An integer literal is not rounded, and no number overflows or underflows.
func isNearestFloat(expected any, actual float64, bitSize int) bool {
	switch expected.(type) {
	case json.Number, string:
		literal, isNumber := formatNumber(expected)
		nearest, err := strconv.ParseFloat(literal, bitSize)
		return isNumber && err == nil && nearest == actual && actual != 0 && strings.ContainsAny(literal, ".eE")
	}
	return false
}
