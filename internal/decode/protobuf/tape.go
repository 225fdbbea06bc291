package protobuf

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// maxTokens bounds the tape, whose tokens are 16 times the size of the smallest value.
const maxTokens = 1 << 23

var errTooManyTokens = errors.New("its JSON text would hold more than 8,388,608 values")

// A token is one occurrence of a field, in a message that becomes JSON text.
// The tokens of a message's own fields follow it.
//
// JSON is written in field number order, but a record may have its fields in any order, so it
// is first scanned into a tape of tokens. Each byte is then parsed once, regardless of its depth.
type token struct {
	// value is a number's bits, or the start<<32 | end of a string or bytes. For a message it is the nesting depth.
	value      uint64
	fieldIndex uint32 // in message.fields
	next       uint32 // the index of the first token after its descendants
}

func (t token) getBytes(record []byte) []byte { return record[t.value>>32 : uint32(t.value)] }

// A tape has the tokens of one record.
type tape []token

func (t *tape) appendToken(f *field, value uint64) error {
	if len(*t) == maxTokens {
		return errTooManyTokens
	}
	*t = append(*t, token{value, uint32(f.index), uint32(len(*t) + 1)})
	return nil
}

// scanMessage appends the tokens of one occurrence of message field f, which is delimited as in [reader.readFields].
func (t *tape) scanMessage(f *field, b []byte, i int, groupNumber uint64, depth int) (_ int, err error) {
	// A map entry or a Value adds no nesting level to the JSON text, and neither can directly contain itself.
	if !f.isMap && f.message.role != valueRole {
		depth++
		if depth > format.MaxNesting {
			return 0, format.ErrTooDeep
		}
	}
	tokenIndex := len(*t)
	err = t.appendToken(f, uint64(depth))
	if err != nil {
		return 0, err
	}
	for i < len(b) || groupNumber != 0 {
		var tag uint64
		tag, i, err = readVarint(b, i)
		if err != nil {
			return 0, err
		}
		if isEndGroupTag(tag, groupNumber) {
			break
		}
		switch child, wireType := f.message.findField(tag>>3), protowire.Type(tag&7); {
		case child != nil && wireType == child.wireType:
			i, err = t.scanValue(child, b, i, depth)
		case child != nil && child.isPacked(wireType):
			i, err = t.scanPacked(child, b, i)
		default:
			i, err = skipField(b, i, tag, 0)
		}
		if err != nil {
			return 0, err
		}
	}
	(*t)[tokenIndex].next = uint32(len(*t))
	return i, nil
}

func (t *tape) scanValue(f *field, b []byte, i, depth int) (int, error) {
	v, i, err := readValueHeader(b, i, f.wireType)
	switch {
	case err != nil:
		return 0, err
	case f.message != nil:
		body, groupNumber := f.sliceMessageBody(b, i, int(v))
		return t.scanMessage(f, body, i, groupNumber, depth)
	case f.wireType != protowire.BytesType:
		return i, t.appendToken(f, v)
	}
	end := i + int(v)
	if f.kind == protoreflect.StringKind && !format.IsValidUTF8(b[i:end]) {
		return 0, format.ErrNotUTF8
	}
	return end, t.appendToken(f, uint64(i)<<32|uint64(end))
}

func (t *tape) scanPacked(f *field, b []byte, i int) (int, error) {
	size, i, err := readValueHeader(b, i, protowire.BytesType)
	if err != nil {
		return 0, err
	}
	for b = b[:i+int(size)]; i < len(b) && err == nil; {
		i, err = t.scanValue(f, b, i, 0)
	}
	return i, err
}
