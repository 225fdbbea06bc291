package protobuf

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// A jsonWriter converts messages on a tape to JSON text.
//
// Equal messages produce equal text: fields are in the order of their numbers and
// map entries in the order of their keys. Values follow Protobuf's JSON mapping, except
// that fields use their declared names, integers are never quoted, zero values are
// written, and only the types that have a [messageRole] get a special representation.
//
// Its methods take a value as its occurrences: the tape indexes of the tokens that
// merge into the value, in record order. A value with no occurrences is zero or empty.
type jsonWriter struct {
	tape
	record       []byte
	text         []byte
	writtenBytes int // the size of the text of this record's earlier values

	anyTypes       anyTypes
	openAnyCount   int // the number of Any values whose payloads are being written
	discardedBytes int // the size of the text of this record's Any payloads that failed

	// Each message or map pushes onto these stacks while it is being written, and pops afterwards.
	stack   []uint32
	entries []mapEntry

	oneofCases []oneofCase // used by one message at a time
}

// A mapEntry is a map entry with its decoded key.
type mapEntry struct {
	key        uint64 // as token.value
	tokenIndex uint32
}

// An oneofCase identifies the field of a oneof that occurred last.
type oneofCase struct {
	fieldOrdinal uint32 // the field index plus 1, or 0 if none occurred
	// isCleared means that the backward scan has reached another field of the oneof, which cleared all earlier occurrences.
	isCleared bool
}

// reset clears the state of the current record, and releases oversized buffers.
func (w *jsonWriter) reset() {
	*w = jsonWriter{
		tape: resetSlice(w.tape), text: resetSlice(w.text), stack: resetSlice(w.stack), entries: resetSlice(w.entries),
		oneofCases: w.oneofCases, anyTypes: w.anyTypes,
	}
}

func resetSlice[T any](s []T) []T {
	if cap(s) > 1<<16 {
		return nil
	}
	return s[:0]
}

// renderMessage returns the text of a message. It is valid until the next call.
func (w *jsonWriter) renderMessage(m *message, occurrences []uint32, record []byte) ([]byte, error) {
	w.record, w.text = record, w.text[:0]
	err := w.writeMessage(m, occurrences)
	w.writtenBytes += len(w.text)
	return w.text, err
}

func (w *jsonWriter) checkLength() error {
	if w.writtenBytes+len(w.text) > format.MaxTextBytes {
		return format.ErrTooLong
	}
	return nil
}

// collectFieldTokens pushes the token indexes of a message's fields on w.stack and returns them, sorted by
// field and then by record order. It omits the occurrences that a later field of the same oneof cleared.
func (w *jsonWriter) collectFieldTokens(m *message, occurrences []uint32) []uint32 {
	base := len(w.stack)
	for _, occurrence := range occurrences {
		for tokenIndex := occurrence + 1; tokenIndex < w.tape[occurrence].next; tokenIndex = w.tape[tokenIndex].next {
			w.stack = append(w.stack, tokenIndex)
		}
	}
	fieldTokens := w.stack[base:]
	if len(fieldTokens) < 2 {
		return fieldTokens
	}
	if m.oneofCount > 0 {
		fieldTokens = w.dropClearedOneofFields(m, fieldTokens)
	}
	slices.SortFunc(fieldTokens, func(a, b uint32) int {
		return cmp.Or(cmp.Compare(w.tape[a].fieldIndex, w.tape[b].fieldIndex), cmp.Compare(a, b))
	})
	return fieldTokens
}

func (w *jsonWriter) dropClearedOneofFields(m *message, fieldTokens []uint32) []uint32 {
	w.oneofCases = slices.Grow(w.oneofCases[:0], m.oneofCount+1)[:m.oneofCount+1]
	for _, tokenIndex := range fieldTokens {
		w.oneofCases[m.fields[w.tape[tokenIndex].fieldIndex].oneof] = oneofCase{}
	}
	firstRetained := len(fieldTokens)
	for _, tokenIndex := range slices.Backward(fieldTokens) {
		index := w.tape[tokenIndex].fieldIndex
		if oneof := m.fields[index].oneof; oneof != 0 {
			last := &w.oneofCases[oneof]
			if last.fieldOrdinal == 0 {
				last.fieldOrdinal = index + 1
			}
			last.isCleared = last.isCleared || last.fieldOrdinal != index+1
			if last.isCleared {
				continue
			}
		}
		firstRetained--
		fieldTokens[firstRetained] = tokenIndex
	}
	return fieldTokens[firstRetained:]
}

// splitOccurrences splits fieldTokens after the leading occurrences of the field at index.
func (w *jsonWriter) splitOccurrences(fieldTokens []uint32, index int) (occurrences, rest []uint32) {
	n := 0
	for n < len(fieldTokens) && w.tape[fieldTokens[n]].fieldIndex == uint32(index) {
		n++
	}
	return fieldTokens[:n], fieldTokens[n:]
}

// getLastValue returns the value of a scalar's last occurrence, or 0 if it has none.
func (w *jsonWriter) getLastValue(occurrences []uint32) uint64 {
	if len(occurrences) == 0 {
		return 0
	}
	return w.tape[occurrences[len(occurrences)-1]].value
}

func (w *jsonWriter) writeMessage(m *message, occurrences []uint32) (err error) {
	base := len(w.stack)
	fieldTokens := w.collectFieldTokens(m, occurrences)
	switch m.role {
	case timestampRole:
		seconds, nanos := w.splitOccurrences(fieldTokens, 0)
		err = w.writeTimestamp(int64(w.getLastValue(seconds)), int64(int32(w.getLastValue(nanos))))
	case wrapperRole, collectionRole:
		err = w.writeField(m.fields[0], fieldTokens)
	case valueRole:
		if len(fieldTokens) == 0 || w.tape[fieldTokens[0]].fieldIndex == 0 {
			w.text = append(w.text, "null"...)
		} else {
			err = w.writeField(m.fields[w.tape[fieldTokens[0]].fieldIndex], fieldTokens)
		}
	case anyRole:
		err = w.writeAny(m, occurrences, fieldTokens)
	default:
		err = w.writeObject(m, fieldTokens)
	}
	w.stack = w.stack[:base]
	if err != nil {
		return err
	}
	return w.checkLength()
}

// writeObject writes the fields that occur, along with those that always have a value.
func (w *jsonWriter) writeObject(m *message, fieldTokens []uint32) error {
	w.text = append(w.text, '{')
	for zeroIfAbsentFields, first := m.zeroIfAbsentFields, true; len(zeroIfAbsentFields)+len(fieldTokens) > 0; first = false {
		var f *field
		if len(zeroIfAbsentFields) > 0 && (len(fieldTokens) == 0 || uint32(zeroIfAbsentFields[0].index) <= w.tape[fieldTokens[0]].fieldIndex) {
			f, zeroIfAbsentFields = zeroIfAbsentFields[0], zeroIfAbsentFields[1:]
		} else {
			f = m.fields[w.tape[fieldTokens[0]].fieldIndex]
		}
		if !first {
			w.text = append(w.text, ',')
		}
		w.text = append(w.text, f.jsonKey...)
		var occurrences []uint32
		occurrences, fieldTokens = w.splitOccurrences(fieldTokens, f.index)
		if err := w.writeField(f, occurrences); err != nil {
			return err
		}
	}
	w.text = append(w.text, '}')
	return nil
}

func (w *jsonWriter) writeField(f *field, occurrences []uint32) error {
	switch {
	case f.isMap:
		return w.writeMap(f.message, occurrences)
	case !f.isRepeated:
		return w.writeValue(f, occurrences)
	}
	w.text = append(w.text, '[')
	for i := range occurrences {
		if i > 0 {
			w.text = append(w.text, ',')
		}
		if err := w.writeValue(f, occurrences[i:i+1]); err != nil {
			return err
		}
	}
	w.text = append(w.text, ']')
	return nil
}

func (w *jsonWriter) writeValue(f *field, occurrences []uint32) error {
	if f.message != nil {
		return w.writeMessage(f.message, occurrences)
	}
	if len(occurrences) == 0 && f.explicitDefault != nil {
		w.text = append(w.text, f.explicitDefault.jsonText...)
	} else {
		w.writeScalar(f, w.getLastValue(occurrences))
	}
	return w.checkLength()
}

func (w *jsonWriter) writeMap(m *message, occurrences []uint32) error {
	key, value := m.fields[0], m.fields[1]
	base, stackBase := len(w.entries), len(w.stack)
	for i, tokenIndex := range occurrences {
		keys, _ := w.splitOccurrences(w.collectFieldTokens(m, occurrences[i:i+1]), 0)
		w.entries, w.stack = append(w.entries, mapEntry{w.getLastValue(keys), tokenIndex}), w.stack[:stackBase]
	}
	entries := w.entries[base:]
	// Among equal keys the last occurrence sorts first, so CompactFunc retains it.
	slices.SortFunc(entries, func(a, b mapEntry) int {
		return cmp.Or(w.compareKeys(key, a.key, b.key), cmp.Compare(b.tokenIndex, a.tokenIndex))
	})
	entries = slices.CompactFunc(entries, func(a, b mapEntry) bool { return w.compareKeys(key, a.key, b.key) == 0 })

	w.text = append(w.text, '{')
	for i, e := range entries {
		if i > 0 {
			w.text = append(w.text, ',')
		}
		if key.kind == protoreflect.StringKind {
			w.writeScalar(key, e.key)
		} else {
			w.text = append(w.text, '"')
			w.writeScalar(key, e.key)
			w.text = append(w.text, '"')
		}
		w.text = append(w.text, ':')
		_, values := w.splitOccurrences(w.collectFieldTokens(m, []uint32{e.tokenIndex}), 0)
		if err := w.writeValue(value, values); err != nil {
			return err
		}
		w.stack = w.stack[:stackBase]
	}
	w.text, w.entries = append(w.text, '}'), w.entries[:base]
	return nil
}

func (w *jsonWriter) compareKeys(key *field, a, b uint64) int {
	switch getScalarOp(key.kind) {
	case opString:
		return bytes.Compare(token{value: a}.getBytes(w.record), token{value: b}.getBytes(w.record))
	case opUint64:
		return cmp.Compare(a, b)
	case opBool:
		return cmp.Compare(min(a, 1), min(b, 1))
	default:
		return cmp.Compare(decodeInteger(key.kind, a), decodeInteger(key.kind, b))
	}
}

func (w *jsonWriter) writeScalar(f *field, v uint64) {
	switch getScalarOp(f.kind) {
	case opString:
		w.text = format.AppendJSONString(w.text, token{value: v}.getBytes(w.record))
	case opBytes:
		w.text = format.AppendJSONBytes(w.text, token{value: v}.getBytes(w.record))
	case opUint64:
		w.text = strconv.AppendUint(w.text, v, 10)
	case opBool:
		w.text = strconv.AppendBool(w.text, v != 0)
	case opFloat:
		w.text = format.AppendJSONFloat(w.text, float64(math.Float32frombits(uint32(v))), 32)
	case opDouble:
		w.text = format.AppendJSONFloat(w.text, math.Float64frombits(v), 64)
	case opEnum:
		var digits [11]byte
		w.text = format.AppendJSONString(w.text, f.enum.getName(int32(v), &digits))
	default:
		w.text = strconv.AppendInt(w.text, decodeInteger(f.kind, v), 10)
	}
}

// writeTimestamp writes RFC 3339 with 0, 3, 6 or 9 fractional digits: the fewest that are lossless.
func (w *jsonWriter) writeTimestamp(seconds, nanos int64) error {
	if !isValidTimestamp(seconds, nanos) {
		return errTimestamp
	}
	layout := `"2006-01-02T15:04:05.000000000Z"`
	switch {
	case nanos == 0:
		layout = `"2006-01-02T15:04:05Z"`
	case nanos%1e6 == 0:
		layout = `"2006-01-02T15:04:05.000Z"`
	case nanos%1e3 == 0:
		layout = `"2006-01-02T15:04:05.000000Z"`
	}
	w.text = time.Unix(seconds, nanos).UTC().AppendFormat(w.text, layout)
	return nil
}
