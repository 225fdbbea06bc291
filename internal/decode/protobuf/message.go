package protobuf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// A message has the parts of a message descriptor that decoding uses. It is immutable once built.
type message struct {
	name   string
	role   messageRole
	fields []*field // in the order of their numbers
	// declaredFields has the same fields in declaration order, which columns follow.
	declaredFields []*field
	// zeroIfAbsentFields has the fields with zeroIfAbsent set, in the order of their numbers.
	zeroIfAbsentFields []*field
	oneofCount         int
}

// A field is one field of a message.
type field struct {
	name, fullName, doc string
	jsonKey             string // the quoted name and a colon
	number              uint64
	index               int // in message.fields
	oneof               int // the 1-based index of its oneof, or 0
	kind                protoreflect.Kind
	wireType            protowire.Type // of one value that is not packed
	isRepeated          bool           // a list or a map
	isMap               bool
	zeroIfAbsent        bool // when absent it is zero, empty or explicitDefault, not null
	isEncrypted         bool // its strings or bytes are ciphertext
	explicitDefault     *defaultValue
	params              map[string]string // of its confluent.field_meta
	message             *message
	enum                *enum
}

// findField returns the field with a number, or nil.
func (m *message) findField(number uint64) *field {
	if index := number - 1; index < uint64(len(m.fields)) && m.fields[index].number == number {
		return m.fields[index]
	}
	index, ok := slices.BinarySearchFunc(m.fields, number, func(f *field, n uint64) int { return cmp.Compare(f.number, n) })
	if !ok {
		return nil
	}
	return m.fields[index]
}

// isPacked reports whether wireType, which differs from f.wireType, is the packed encoding of f.
func (f *field) isPacked(wireType protowire.Type) bool {
	return f.isRepeated && wireType == protowire.BytesType && f.wireType != protowire.BytesType && f.message == nil
}

// wrapError appends the field's full name to err.
func (f *field) wrapError(err error) error { return fmt.Errorf("%w, in field %s", err, f.fullName) }

// An enum maps numbers to names. If a number has aliases, the first declared name is used.
type enum struct {
	denseNames  [][]byte // by number; nil where there is no name
	sparseNames map[int32][]byte
}

// getName returns the name of number or, if it has none, its decimal digits in buf.
func (e *enum) getName(number int32, buf *[11]byte) []byte {
	if uint(number) < uint(len(e.denseNames)) && e.denseNames[number] != nil {
		return e.denseNames[number]
	}
	if name, ok := e.sparseNames[number]; ok {
		return name
	}
	return strconv.AppendInt(buf[:0], int64(number), 10)
}

// A messageGraph builds each message and enum once, so cycles terminate and repeated uses share one instance.
type messageGraph struct {
	messages   map[protoreflect.FullName]*message
	enums      map[protoreflect.FullName]*enum
	loader     *loader
	encryption *format.EncryptionMatcher
}

// newMessageGraph returns an empty graph for the messages that l has linked.
func newMessageGraph(l *loader, encryption *schema.Encryption) *messageGraph {
	g := &messageGraph{messages: map[protoreflect.FullName]*message{}, enums: map[protoreflect.FullName]*enum{}, loader: l}
	if l.rules.readsOptions {
		g.encryption = format.NewEncryptionMatcher(encryption)
	}
	return g
}

func (g *messageGraph) buildMessage(md protoreflect.MessageDescriptor) (*message, error) {
	if m := g.messages[md.FullName()]; m != nil {
		return m, nil
	}
	if md.IsMapEntry() && !isValidMapEntry(md) {
		return nil, fmt.Errorf("%s is marked as a map entry, but is not a key and a value", md.FullName())
	}
	m := &message{name: string(md.FullName()), role: g.loader.rules.getMessageRole(md), oneofCount: md.Oneofs().Len()}
	g.messages[md.FullName()] = m
	for i := range md.Fields().Len() {
		f, err := g.buildField(md.Fields().Get(i))
		if err != nil {
			return nil, err
		}
		m.declaredFields = append(m.declaredFields, f)
	}
	m.fields = slices.SortedStableFunc(slices.Values(m.declaredFields), func(a, b *field) int { return cmp.Compare(a.number, b.number) })
	for i, f := range m.fields {
		if i > 0 && f.number == m.fields[i-1].number {
			return nil, fmt.Errorf("%s has two fields numbered %d", m.name, f.number)
		}
		f.index = i
		if f.zeroIfAbsent {
			m.zeroIfAbsentFields = append(m.zeroIfAbsentFields, f)
		}
	}
	if m.role == anyRole {
		m.fields[0].jsonKey = `"@type":`
	}
	if m.role == decimalRole && m.fields[0].isEncrypted { // the ciphertext is not a number
		m.role = plainRole
	}
	return m, nil
}

func isValidMapEntry(md protoreflect.MessageDescriptor) bool {
	key, value := md.Fields().ByNumber(1), md.Fields().ByNumber(2)
	if md.Fields().Len() != 2 || key == nil || value == nil || md.Oneofs().Len() > 0 ||
		key.Cardinality() == protoreflect.Repeated || value.Cardinality() == protoreflect.Repeated {
		return false
	}
	switch key.Kind() {
	case protoreflect.FloatKind, protoreflect.DoubleKind, protoreflect.BytesKind,
		protoreflect.EnumKind, protoreflect.MessageKind, protoreflect.GroupKind:
		return false
	default:
		return value.Message() == nil || !value.Message().IsMapEntry()
	}
}

func (g *messageGraph) buildField(fd protoreflect.FieldDescriptor) (f *field, err error) {
	if !fd.FullName().IsValid() || !fd.Number().IsValid() || !fd.Kind().IsValid() {
		return nil, fmt.Errorf("field %q has a name, number or type that Protobuf does not allow", fd.FullName())
	}
	f = &field{
		name:       string(fd.Name()),
		fullName:   string(fd.FullName()),
		doc:        getFieldDoc(fd),
		jsonKey:    string(format.AppendJSONString(nil, string(fd.Name()))) + ":",
		number:     uint64(fd.Number()),
		kind:       fd.Kind(),
		wireType:   getWireType(fd.Kind()),
		isRepeated: fd.Cardinality() == protoreflect.Repeated,
		isMap:      fd.IsMap(),
	}
	f.zeroIfAbsent = f.isRepeated || !fd.HasPresence() || fd.ContainingMessage().IsMapEntry()
	if oneof := fd.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		f.oneof = oneof.Index() + 1
		if f.zeroIfAbsent {
			return nil, fmt.Errorf("field %s cannot be in a oneof", f.fullName)
		}
	}
	switch f.kind {
	case protoreflect.EnumKind:
		f.enum, err = g.buildEnum(fd.Enum())
	case protoreflect.MessageKind, protoreflect.GroupKind:
		f.message, err = g.buildMessage(fd.Message())
	}
	if err != nil {
		return nil, err
	}
	options := g.loader.options[fd.FullName()]
	if options.defaultText != nil {
		f.applyDefault(fd, *options.defaultText)
	}
	f.params = options.params
	isMapKey := fd.ContainingMessage().IsMapEntry() && f.number == 1
	f.isEncrypted = f.wireType == protowire.BytesType && f.message == nil && !isMapKey && g.encryption.MatchField(f.fullName, options.tags)
	return f, nil
}

// hasCiphertext reports whether the field is encrypted, or the value of its map or wrapper is.
func (f *field) hasCiphertext() bool {
	if m := f.message; m != nil && (f.isMap || m.role == wrapperRole) {
		return m.fields[len(m.fields)-1].hasCiphertext()
	}
	return f.isEncrypted
}

func (g *messageGraph) buildEnum(ed protoreflect.EnumDescriptor) (*enum, error) {
	if e := g.enums[ed.FullName()]; e != nil {
		return e, nil
	}
	values := ed.Values()
	e := &enum{denseNames: make([][]byte, values.Len()+1), sparseNames: map[int32][]byte{}}
	for i := values.Len() - 1; i >= 0; i-- {
		name, number := values.Get(i).Name(), int32(values.Get(i).Number())
		switch {
		case !name.IsValid():
			return nil, fmt.Errorf("enum %s has a value named %q", ed.FullName(), name)
		case uint(number) < uint(len(e.denseNames)):
			e.denseNames[number] = []byte(name)
		default:
			e.sparseNames[number] = []byte(name)
		}
	}
	g.enums[ed.FullName()] = e
	return e, nil
}

// getFieldDoc returns the comment before a field, with the whitespace around each line trimmed.
func getFieldDoc(fd protoreflect.FieldDescriptor) string {
	comment := fd.ParentFile().SourceLocations().ByDescriptor(fd).LeadingComments
	// The second star of /** is part of the comment's text.
	lines := strings.Split(strings.TrimPrefix(comment, "*"), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	return strings.ToValidUTF8(strings.TrimSpace(strings.Join(lines, "\n")), "\uFFFD")
}
