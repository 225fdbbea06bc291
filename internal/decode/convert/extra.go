package convert

import (
	"bytes"
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// An Extra is a row's _kafka_extra, or one value in it. An object is parsed when its members are first needed.
// Methods that only read accept a nil receiver, which is an absent value.
type Extra struct {
	text    []byte // the JSON text, unless members is set
	members map[string]*Extra
	// entryCount exceeds the index in every key of [FormatEntryKey] that members has had. hasNames means that it has had another key.
	entryCount int
	hasNames   bool
}

// NewExtra returns the value whose JSON text is text, which it retains. If that is empty, the value is an empty object.
func NewExtra(text []byte) *Extra {
	if len(text) == 0 {
		return &Extra{members: map[string]*Extra{}}
	}
	return &Extra{text: text}
}

// FormatEntryKey returns the key under which an Extra has the entry of a list or map at index.
func FormatEntryKey(index int) string { return "[" + strconv.Itoa(index) + "]" }

// parseEntryKey is the inverse of [FormatEntryKey].
func parseEntryKey(key string) (index int, isEntryKey bool) {
	if !strings.HasPrefix(key, "[") {
		return 0, false
	}
	n, err := strconv.ParseUint(strings.Trim(key, "[]"), 10, 30)
	return int(n), err == nil && key == FormatEntryKey(int(n))
}

// isObject reports whether e is an object, whose members it then parses.
func (e *Extra) isObject() bool {
	if e == nil || e.members != nil || e.text[0] != '{' {
		return e != nil && e.members != nil
	}
	parsed, d := NewExtra(nil), jsontext.NewDecoder(bytes.NewBuffer(e.text))
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != jsontext.KindEndObject {
		err = parsed.readMember(d, e.text)
	}
	if err == nil { // otherwise it stays text, as when two keys of a map have the same text
		*e = *parsed
	}
	return err == nil
}

// readMember adds the next member of the object text, which d reads.
func (e *Extra) readMember(d *jsontext.Decoder, text []byte) error {
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	key := token.String()
	value, err := d.ReadValue()
	if end := int(d.InputOffset()); err == nil {
		e.setMember(key, NewExtra(text[end-len(value):end]))
	}
	return err
}

// setMember sets a member of the object e, or removes it if member is nil.
func (e *Extra) setMember(key string, member *Extra) {
	if member == nil {
		delete(e.members, key)
		return
	}
	e.members[key] = member
	if index, isEntryKey := parseEntryKey(key); isEntryKey {
		e.entryCount = max(e.entryCount, index+1)
	} else {
		e.hasNames = true
	}
}

// getMember returns the member key, or nil if e is not an object that has it.
func (e *Extra) getMember(key string) *Extra {
	if !e.isObject() {
		return nil
	}
	return e.members[key]
}

// getEntry is getMember for the entry of a list or map at index.
func (e *Extra) getEntry(index int) *Extra {
	if e == nil {
		return nil
	}
	return e.getMember(FormatEntryKey(index))
}

// hasEntries reports whether e has single entries of a list or map, and not a copy of the whole value.
func (e *Extra) hasEntries() bool { return e.isObject() && e.entryCount > 0 && !e.hasNames }

// IsEmpty reports whether e is absent or an empty object.
func (e *Extra) IsEmpty() bool { return e == nil || (e.isObject() && len(e.members) == 0) }

// Insert sets the value at a path of keys, unless e has a copy of a whole value that contains it.
func (e *Extra) Insert(path []string, text []byte) {
	for i, key := range path {
		if _, isEntryKey := parseEntryKey(key); !e.isObject() || (isEntryKey && i > 0 && e.hasNames) {
			return
		}
		if i == len(path)-1 {
			e.setMember(key, e.members[key].fillFrom(text))
		} else if e.members[key] == nil {
			e.setMember(key, NewExtra(nil))
		}
		e = e.members[key]
	}
}

// fillFrom returns e with what it lacks of whole, which is the JSON text of the value as its column has it.
func (e *Extra) fillFrom(whole []byte) *Extra {
	switch other := NewExtra(whole); {
	case e == nil:
		return other
	case e.hasEntries() && len(whole) > 0 && (whole[0] == '[' || whole[0] == '{'):
		return NewExtra(e.replaceEntries(whole))
	case e.isObject() && other.isObject():
		for key, member := range other.members {
			e.setMember(key, e.members[key].fillFrom(member.text))
		}
	}
	return e
}

// replaceEntries returns whole, the valid JSON text of a list or map, with the entries of e in place of its own.
func (e *Extra) replaceEntries(whole []byte) (replaced []byte) {
	d, copiedTo := jsontext.NewDecoder(bytes.NewBuffer(whole), jsontext.AllowDuplicateNames(true)), 0
	_, err := d.ReadToken()
	for index := 0; err == nil && index < e.entryCount; index++ {
		if whole[0] == '{' {
			_ = d.SkipValue() // after the last key, ReadValue fails too
		}
		var value jsontext.Value
		value, err = d.ReadValue()
		if entry, end := e.getEntry(index), int(d.InputOffset()); err == nil && entry != nil {
			start := end - len(value)
			replaced, copiedTo = entry.fillFrom(whole[start:end]).AppendJSON(append(replaced, whole[copiedTo:start]...)), end
		}
	}
	return append(replaced, whole[copiedTo:]...)
}

// AppendJSON appends the JSON text of e.
func (e *Extra) AppendJSON(b []byte) []byte {
	if e.members == nil {
		return append(b, e.text...)
	}
	b = append(b, '{')
	for _, key := range slices.Sorted(maps.Keys(e.members)) {
		b = e.members[key].AppendJSON(appendKey(b, key))
	}
	return append(b, '}')
}

// appendKey starts a member of the object that b ends in.
func appendKey[T string | []byte](b []byte, key T) []byte {
	return append(format.AppendJSONString(appendSeparator(b), key), ':')
}

func appendSeparator(b []byte) []byte {
	if last := b[len(b)-1]; last != '{' && last != '[' {
		return append(b, ',')
	}
	return b
}
