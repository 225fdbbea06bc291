package json

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// A rope builds canonical JSON text.
//
// Sorting an object's members by moving their bytes would move the innermost ones
// once per enclosing level. So bytes are written once, in the record's order, and
// split into spans where members begin. Sorting only relinks the spans.
type rope struct {
	buf       []byte
	spans     []span       // the last one is open: it grows with buf
	members   []ropeMember // a stack of the members of the objects that are not yet closed
	flattened []byte
}

// A span is rope.buf[from:to]. next is the index of the span that follows it in the output.
type span struct{ from, to, next int }

// A ropeMember is the chain of spans, from head to tail, that contains ,"key":value.
type ropeMember struct {
	keyFrom, keyTo int
	head, tail     int
	isTombstone    bool // it only cancels earlier members with the same key
}

func (t *rope) reset() {
	t.buf, t.spans, t.members = t.buf[:0], append(t.spans[:0], span{}), t.members[:0]
}

// startSpan closes the open span and returns the index of a new one, which follows it unless relinked.
func (t *rope) startSpan() int {
	n := len(t.spans)
	t.spans[n-1].to, t.spans[n-1].next = len(t.buf), n
	t.spans = append(t.spans, span{from: len(t.buf)})
	return n
}

// beginMember writes a key. The caller writes the value, and then calls endMember.
func (t *rope) beginMember(key []byte) ropeMember {
	m := ropeMember{head: t.startSpan(), keyFrom: len(t.buf) + len(`,"`)}
	t.buf = append(format.AppendJSONString(append(t.buf, ','), key), ':')
	m.keyTo = len(t.buf) - len(`":`)
	return m
}

func (t *rope) endMember(m ropeMember) {
	m.tail = len(t.spans) - 1
	t.members = append(t.members, m)
}

func (t *rope) getKey(m ropeMember) []byte { return t.buf[m.keyFrom:m.keyTo] }

// closeObject links members[base:] into an object after the span at index opening, which
// ends in the opening brace. It reports whether the object is non-empty.
func (t *rope) closeObject(opening, base int) bool {
	members, last, closing := t.members[base:], opening, t.startSpan()
	slices.SortFunc(members, func(a, b ropeMember) int {
		return cmp.Or(bytes.Compare(t.getKey(a), t.getKey(b)), a.head-b.head)
	})
	for i, m := range members {
		if m.isTombstone || (i+1 < len(members) && bytes.Equal(t.getKey(m), t.getKey(members[i+1]))) {
			continue
		}
		if last == opening {
			t.spans[m.head].from++ // skip the comma of the first member
		}
		t.spans[last].next, last = m.head, m.tail
	}
	t.spans[last].next = closing
	t.buf, t.members = append(t.buf, '}'), t.members[:base]
	return last != opening
}

// encloseMembers is closeObject for members that were written before the opening brace.
func (t *rope) encloseMembers(base int) bool {
	t.buf = append(t.buf, '{')
	return t.closeObject(len(t.spans)-1, base)
}

// popText removes the text that starts at span first, and returns it. It is valid until the next write.
func (t *rope) popText(first int) []byte {
	from, end := t.spans[first].from, t.startSpan()
	t.flattened = t.flattened[:0]
	for i := first; i != end; i = t.spans[i].next {
		t.flattened = append(t.flattened, t.buf[t.spans[i].from:t.spans[i].to]...)
	}
	t.buf, t.spans = t.buf[:from], t.spans[:first]
	return t.flattened
}

// copyValue is like skipValue, but also writes the value to the rope.
func (r *reader) copyValue(i, depth int) int {
	t := &r.rope
	if len(t.buf) > format.MaxTextBytes {
		return r.setError(i, format.ErrTooLong)
	}
	var more bool
	switch peekByte(r.input, i) {
	case '{':
		t.buf = append(t.buf, '{')
		opening, base := len(t.spans)-1, len(t.members)
		for i, more = r.openContainer(i, depth, '}'); more; i, more = r.scanSeparator(i, '}') {
			var key []byte
			key, i = r.readKey(i)
			i = r.copyMember(key, i, depth+1)
		}
		t.closeObject(opening, base)
	case '[':
		t.buf = append(t.buf, '[')
		for i, more = r.openContainer(i, depth, ']'); more; {
			i, more = r.scanSeparator(r.copyValue(i, depth+1), ']')
			if more {
				t.buf = append(t.buf, ',')
			}
		}
		t.buf = append(t.buf, ']')
	case '"':
		raw, escaped, next := r.scanString(i)
		if escaped {
			t.buf = format.AppendJSONString(t.buf, r.unescapeString(raw))
		} else {
			t.buf = append(t.buf, r.input[i:next]...)
		}
		r.scalarCount++
		return next
	default:
		next := r.skipValue(i, depth)
		if literal := r.input[i:next]; r.cause == nil && (literal[0] == 'N' || literal[len(literal)-1] == 'y') {
			t.buf = format.AppendJSONString(t.buf, literal) // JSON has no NaN or Infinity
		} else {
			t.buf = append(t.buf, literal...)
		}
		return next
	}
	return i
}

// copyMember adds the value at i to the object that is being built.
func (r *reader) copyMember(key []byte, i, depth int) int {
	m := r.rope.beginMember(key)
	i = r.copyValue(i, depth)
	r.rope.endMember(m)
	return i
}

// popLimitedText is rope.popText limited to [format.MaxTextBytes] bytes. An error is reported at errorOffset.
func (r *reader) popLimitedText(first, errorOffset int) []byte {
	text := r.rope.popText(first)
	if len(text) > format.MaxTextBytes {
		r.setError(errorOffset, format.ErrTooLong)
		return nil
	}
	return text
}
