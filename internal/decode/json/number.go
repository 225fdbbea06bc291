package json

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"
)

// A number is the result of one pass over a literal. It is sufficient for the fast paths.
type number struct {
	digits         uint64 // the digits without the decimal point; valid only if isShort
	fractionDigits int    // the number of digits after the decimal point
	isNegative     bool
	isShort        bool // at most 19 digits and no exponent
	isNonFinite    bool // NaN, Infinity or -Infinity
}

// scanNumber validates and parses the number at i.
func (s *scanner) scanNumber(i int) (n number, next int) {
	b := s.input
	n.isNegative = peekByte(b, i) == '-'
	if n.isNegative {
		i++
	}
	from := i
	if peekByte(b, i) == '0' {
		i++
	} else {
		n.digits, i = readDigits(b, i, 0)
	}
	if i == from {
		return s.scanNonFinite(n, i)
	}
	count := i - from
	if peekByte(b, i) == '.' {
		from = i + 1
		n.digits, i = readDigits(b, from, n.digits)
		if i == from {
			return n, s.setError(i, errDigit)
		}
		n.fractionDigits = i - from
	}
	if peekByte(b, i)|0x20 != 'e' {
		n.isShort = count+n.fractionDigits <= 19
		return n, i
	}
	from = i + 1
	if peekByte(b, from) == '+' || peekByte(b, from) == '-' {
		from++
	}
	_, i = readDigits(b, from, 0)
	if i == from {
		return n, s.setError(i, errDigit)
	}
	return n, i
}

// scanNonFinite continues scanNumber at i, where a digit was expected.
func (s *scanner) scanNonFinite(n number, i int) (_ number, next int) {
	n.isNonFinite = true
	switch rest := s.input[min(i, len(s.input)):]; {
	case s.allowsNonFinite && bytes.HasPrefix(rest, []byte("Infinity")):
		return n, i + len("Infinity")
	case n.isNegative:
		return n, s.setError(i, errDigit)
	case s.allowsNonFinite && bytes.HasPrefix(rest, []byte("NaN")):
		return n, i + len("NaN")
	default:
		return n, s.setError(i, errValue)
	}
}

func readDigits(b []byte, i int, v uint64) (uint64, int) {
	for ; uint(i) < uint(len(b)) && b[i]-'0' <= 9; i++ {
		v = v*10 + uint64(b[i]-'0')
	}
	return v, i
}

// toInt64 returns the number if it is integral, in any notation, and in the range of int64.
func (n number) toInt64(literal []byte) (int64, bool) {
	if !n.isShort || n.fractionDigits > 0 {
		hi, lo, ok := parseUnscaled(literal, 0, 19)
		n.digits = lo
		if !ok || hi != 0 || n.isNonFinite {
			return 0, false
		}
	}
	if n.isNegative {
		return -int64(n.digits), n.digits <= 1<<63
	}
	return int64(n.digits), n.digits < 1<<63
}

var powersOfTen = [...]float64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
}

// toFloat64 is parseFloat for 64 bits, with a fast path.
func (n number) toFloat64(literal []byte) (float64, bool) {
	if !n.isShort || n.digits > 1<<53 {
		return parseFloat(literal, 64)
	}
	// Both operands are exact, so the quotient is correctly rounded on every CPU.
	f := float64(int64(n.digits)) / powersOfTen[n.fractionDigits]
	if n.isNegative {
		f = -f
	}
	return f, true
}

// maxFloatLiteralBytes limits literals to the lengths for which strconv is exact in every Go release.
const maxFloatLiteralBytes = 768

// parseFloat returns the nearest float of bitSize bits. It rejects a number that is out
// of range, and an integer literal that the float does not represent exactly.
func parseFloat(literal []byte, bitSize int) (float64, bool) {
	if len(literal) > maxFloatLiteralBytes {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(literal), bitSize)
	switch {
	case err != nil:
		return 0, false
	case f == 0:
		_, _, isZero := parseUnscaled(literal, 0, 0)
		return f, isZero
	case math.Abs(f) >= 1<<24 && isInteger(literal):
		var buf [32]byte
		return f, bytes.Equal(strconv.AppendFloat(buf[:0], f, 'f', 0, 64), literal)
	default:
		return f, true
	}
}

// isFloatLiteral reports whether literal has no more precision than f, its nearest 32-bit float: it is f or f's shortest text, as a double.
func isFloatLiteral(literal []byte, f float64) bool {
	double, _ := parseFloat(literal, 64)
	shortest, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'e', -1, 32), 64) // f is finite
	return double == f || double == shortest
}

// isInteger reports whether a number is written with neither a point nor an exponent.
func isInteger(literal []byte) bool {
	_, end := readDigits(literal, 1, 0)
	return end == len(literal)
}

// parseUnscaled returns the magnitude of a validated literal times 10^scale, if that is an
// integer of at most precision digits. The precision is at most 38.
func parseUnscaled(literal []byte, scale, precision int) (hi, lo uint64, ok bool) {
	// Zeros are only counted until a non-zero digit follows, so that any number of them
	// may lead, trail or be cancelled by the exponent.
	digits, zeros, shift, fraction := 0, 0, int64(scale), false
	for i := 0; i < len(literal); i++ {
		c := literal[i]
		if c|0x20 == 'e' {
			shift += parseExponent(literal[i+1:])
			break
		}
		if fraction {
			shift--
		}
		switch {
		case c == '.':
			fraction = true
		case c == '0' && digits > 0:
			zeros++
		case c > '0':
			digits += zeros + 1
			if digits > precision {
				return 0, 0, false
			}
			for ; zeros > 0; zeros-- {
				hi, lo = appendDigit(hi, lo, 0)
			}
			hi, lo = appendDigit(hi, lo, c-'0')
		}
	}
	shift += int64(zeros)
	if digits == 0 || shift < 0 || shift > int64(precision-digits) {
		return 0, 0, digits == 0
	}
	for range shift {
		hi, lo = appendDigit(hi, lo, 0)
	}
	return hi, lo, true
}

func appendDigit(hi, lo uint64, digit byte) (uint64, uint64) {
	overflow, lo := bits.Mul64(lo, 10)
	lo, carry := bits.Add64(lo, uint64(digit), 0)
	return hi*10 + overflow + carry, lo
}

// parseExponent parses the bytes after the e. It saturates at 2^40, far beyond any record's length.
func parseExponent(b []byte) (e int64) {
	for _, c := range b {
		if isDigit(c) {
			e = min(e*10+int64(c-'0'), 1<<40)
		}
	}
	if b[0] == '-' {
		return -e
	}
	return e
}
