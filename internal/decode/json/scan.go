package json

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// Record errors. The texts are stored in rows: do not reword them.
var (
	errNotObject = errors.New("it is not a JSON object")
	errValue     = errors.New("expected a JSON value")
	errKey       = errors.New("expected a key in double quotes")
	errColon     = errors.New("expected a colon after the key")
	errComma     = errors.New("expected a comma or a closing bracket")
	errDigit     = errors.New("expected a digit")
	errTrailing  = errors.New("more follows the JSON value")
	errControl   = errors.New("a string has a control character that is not escaped")
	errEscape    = errors.New("a string has an invalid escape")
	errSurrogate = errors.New("a string has half of a surrogate pair")
)

// A scanner checks JSON syntax. Its methods take the position of a token and
// return the position after it, which keeps the position in a register.
//
// A method that fails records the cause and returns len(input). Every later call fails at
// that position too, so callers unwind without checking, and only the first cause is recorded.
type scanner struct {
	input       []byte
	cause       error
	errorOffset int
	scalarCount int // the number of strings, numbers and booleans skipped so far
	// allowsNonFinite accepts NaN, Infinity and -Infinity as numbers, as Python writes them.
	allowsNonFinite bool
}

func (s *scanner) setError(i int, cause error) int {
	if s.cause == nil {
		s.cause, s.errorOffset = cause, i
	}
	return len(s.input)
}

func (s *scanner) getError() error {
	switch {
	case s.cause == nil:
		return nil
	case s.errorOffset >= len(s.input):
		return format.ErrTruncated
	default:
		return fmt.Errorf("%w (at byte %d)", s.cause, s.errorOffset)
	}
}

// peekByte returns b[i]. If i is out of range it returns 0, which starts no token.
func peekByte(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

// skipSpace returns the position of the first byte from i on that is not whitespace.
func skipSpace(b []byte, i int) int {
	const whitespaceMask = uint64(1<<' ' | 1<<'\t' | 1<<'\n' | 1<<'\r')
	for uint(i) < uint(len(b)) && b[i] <= ' ' && whitespaceMask>>b[i]&1 != 0 {
		i++
	}
	return i
}

// findFirstToken returns the position of the first token.
func findFirstToken(b []byte) int {
	const byteOrderMark = "\xef\xbb\xbf"
	if bytes.HasPrefix(b, []byte(byteOrderMark)) {
		return skipSpace(b, len(byteOrderMark))
	}
	return skipSpace(b, 0)
}

// finishInput reports whether there was no error and only whitespace follows i.
func (s *scanner) finishInput(i int) bool {
	i = skipSpace(s.input, i)
	if i < len(s.input) {
		s.setError(i, errTrailing)
	}
	return s.cause == nil
}

// openContainer enters the object or array at i, which is nested in depth others, and reports whether it is non-empty.
func (s *scanner) openContainer(i, depth int, closing byte) (next int, more bool) {
	if depth >= format.MaxNesting {
		return s.setError(i, format.ErrTooDeep), false
	}
	i = skipSpace(s.input, i+1)
	if peekByte(s.input, i) == closing {
		return i + 1, false
	}
	return i, true
}

// scanSeparator consumes the comma or closing bracket after a member or element, and reports whether another follows.
func (s *scanner) scanSeparator(i int, closing byte) (next int, more bool) {
	i = skipSpace(s.input, i)
	switch peekByte(s.input, i) {
	case ',':
		return skipSpace(s.input, i+1), true
	case closing:
		return i + 1, false
	default:
		return s.setError(i, errComma), false
	}
}

// scanKey is like scanString, but also consumes the colon, so next is the position of the value.
func (s *scanner) scanKey(i int) (raw []byte, escaped bool, next int) {
	if peekByte(s.input, i) != '"' {
		return nil, false, s.setError(i, errKey)
	}
	raw, escaped, i = s.scanString(i)
	i = skipSpace(s.input, i)
	if peekByte(s.input, i) != ':' {
		return nil, false, s.setError(i, errColon)
	}
	return raw, escaped, skipSpace(s.input, i+1)
}

func (s *scanner) scanLiteral(i int, literal string) int {
	if end := i + len(literal); end <= len(s.input) && string(s.input[i:end]) == literal {
		return end
	}
	return s.setError(i, errValue)
}

// skipValue validates and skips the value at i.
func (s *scanner) skipValue(i, depth int) int {
	var more bool
	switch peekByte(s.input, i) {
	case '{':
		for i, more = s.openContainer(i, depth, '}'); more; i, more = s.scanSeparator(i, '}') {
			_, _, i = s.scanKey(i)
			i = s.skipValue(i, depth+1)
		}
		return i
	case '[':
		for i, more = s.openContainer(i, depth, ']'); more; i, more = s.scanSeparator(i, ']') {
			i = s.skipValue(i, depth+1)
		}
		return i
	case 'n':
		return s.scanLiteral(i, "null")
	case 't':
		i = s.scanLiteral(i, "true")
	case 'f':
		i = s.scanLiteral(i, "false")
	case '"':
		_, _, i = s.scanString(i)
	default:
		_, i = s.scanNumber(i)
	}
	s.scalarCount++
	return i
}

// IsObject reports whether value is one valid JSON object, optionally after a byte-order mark.
func IsObject(value []byte, version format.Version) bool {
	s, i := scanner{input: value, allowsNonFinite: version >= format.Version2}, findFirstToken(value)
	return peekByte(value, i) == '{' && s.finishInput(s.skipValue(i, 0))
}

// IsValue is [IsObject] in [format.Version2] for any JSON value.
func IsValue(value []byte) bool {
	s := scanner{input: value, allowsNonFinite: true}
	return s.finishInput(s.skipValue(findFirstToken(value), 0))
}

// IsContainer is [IsValue] for an object or an array.
func IsContainer(value []byte) bool {
	return (peekByte(value, 0) == '{' || peekByte(value, 0) == '[') && IsValue(value)
}

// StartsAsObject reports whether the first token of value is an opening brace.
func StartsAsObject(value []byte) bool { return peekByte(value, findFirstToken(value)) == '{' }
