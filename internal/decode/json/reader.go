package json

import (
	"cmp"
	"encoding/binary"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A reader writes records of one type to the columns of one builder.
type reader struct {
	scanner
	root              *boundNode
	isNullable        bool
	extra             *segment.Column
	rope              rope   // between values, its members are the pending content of the extra column
	scratch           []byte // the last string that had escapes
	decodedBytes      []byte // the last base64 value
	objectCount       uint64 // the number of objects read into structs
	flags             *format.Flags
	isVersion2        bool
	acceptsBareValues bool // see [reader.readBareValue]
	hasDiscardedFlags bool
	needsInference    bool // InferSchema would change the schema for this record
}

// A boundNode is a node bound to a column.
type boundNode struct {
	encoding encoding
	// copiesMismatches is true if a struct copies its own mismatches to the rope. Inside a list
	// or map it only reports them, and the outermost list or map is copied once.
	copiesMismatches bool
	isExtensible     bool // InferSchema may add members to the struct, or widen the number
	allowsInfinity   bool
	isPlainLong      bool // every int64 is stored as it is
	column           *segment.Column

	// Producers repeat their key order, so a struct caches its first member and each member
	// caches its successor. This only predicts the next key: it never changes a result.
	firstMember, nextMember *boundNode
	keyLiteral              string    // "name": without whitespace or optional escapes
	keyWords, keyMask       [2]uint64 // the first 16 bytes of keyLiteral
	lastObjectID            uint64    // reader.objectCount for the last object that had this member

	*node
	name          []byte
	needsEveryKey bool
	pathPrefix    string // of the struct's members, if needsEveryKey is set
	boundChildren []*boundNode
	members       map[string]*boundNode
	// dynamicMemberCount is the result of countDynamicMembers.
	dynamicMemberCount int
	// The member's value in the object flaggedObjectID has the flags [firstFlag, endFlag).
	flaggedObjectID    uint64
	firstFlag, endFlag int
	// flagCount is the number of flags before the member that the struct is reading. Only a mismatch changes it.
	flagCount int
}

func newReader(t *recordType, columns format.Columns) *reader {
	r := &reader{
		isNullable: t.isNullable, isVersion2: t.version >= format.Version2, acceptsBareValues: t.acceptsBareValues && columns.Extra != nil,
		extra: columns.Extra, flags: cmp.Or(columns.Flags, new(format.Flags)),
	}
	var bind func(n *node, copiesMismatches bool, pathPrefix string) *boundNode
	bind = func(n *node, copiesMismatches bool, pathPrefix string) *boundNode {
		isRecord := n == t.root && n.encoding == asStruct && n.columnID == 0
		if !isRecord && n.columnID == 0 {
			if fixed := columns.GetFixedColumn(&n.Field); fixed != nil && n.isPlain() { // so that a decimal is read from its digits
				name := n.Name
				n = newColumnNode(fixed)
				n.Name = name
			}
		}
		b := &boundNode{
			node: n, encoding: n.encoding, name: []byte(n.Name), pathPrefix: pathPrefix, needsEveryKey: t.needsEveryKey,
			copiesMismatches: copiesMismatches && n.encoding == asStruct, allowsInfinity: n.allowsInfinity && r.isVersion2,
			isPlainLong:  n.Type == schema.Type{Kind: schema.Long} && n.factor == 1,
			isExtensible: t.isExtensible && n.columnID == 0 && (r.isVersion2 || !n.isClosed),
		}
		if n.columnID != 0 {
			b.column = columns.GetColumnByID(n.columnID)
		} else if !isRecord {
			b.column = columns.GetColumn(&n.Field)
		}
		if n.encoding == asStruct {
			b.members, b.dynamicMemberCount = make(map[string]*boundNode, len(n.children)), n.countDynamicMembers()
		}
		for _, child := range n.children {
			childPrefix := pathPrefix
			if n.encoding == asStruct && t.needsEveryKey && child.encoding >= asStruct {
				childPrefix += child.Name + "."
			}
			boundChild := bind(child, b.copiesMismatches, childPrefix)
			b.boundChildren = append(b.boundChildren, boundChild)
			if n.encoding == asStruct {
				b.members[child.Name] = boundChild
				boundChild.initKeyLiteral()
			}
		}
		return b
	}
	r.root = bind(t.root, columns.Extra != nil, "")
	return r
}

func (t *boundNode) initKeyLiteral() {
	t.keyLiteral = string(format.AppendJSONString(nil, t.name)) + ":"
	for i := range min(len(t.keyLiteral), 16) {
		t.keyWords[i/8] |= uint64(t.keyLiteral[i]) << (i % 8 * 8)
		t.keyMask[i/8] |= 0xff << (i % 8 * 8)
	}
}

func (r *reader) resetInput(input []byte) {
	r.scanner, r.needsInference = scanner{input: input, allowsNonFinite: r.isVersion2}, false
	r.rope.reset()
}

func (r *reader) readRecord(payload []byte) error {
	r.resetInput(payload)
	from := findFirstToken(payload)
	var i int
	switch c := peekByte(payload, from); {
	case r.root.encoding != asStruct:
		var isLossless bool
		i, isLossless = r.readValue(r.root, from, 0)
		if !isLossless && r.extra != nil {
			r.copyMember(r.root.name, from, 0)
		}
	case c == '{':
		i, _ = r.readObject(r.root, from, 0)
	case c == 'n' && r.isNullable:
		i = r.scanLiteral(from, "null")
	case r.acceptsBareValues && IsValue(payload):
		i = r.readBareValue(from)
	default:
		return errNotObject
	}
	r.removeDiscardedFlags()
	if r.finishInput(i) && len(r.rope.members) > 0 {
		first := r.rope.startSpan()
		if r.rope.encloseMembers(0) {
			r.extra.AppendBytes(r.popLimitedText(first, from))
		}
	}
	err := r.getError()
	r.input = nil // the payload may pin a whole fetch response in memory
	if err == nil && r.needsInference {
		return format.ErrNeedsInference
	}
	return err
}

// readObject reads a struct's members. Like readValue, it reports whether there was no mismatch.
func (r *reader) readObject(t *boundNode, i, depth int) (next int, isLossless bool) {
	r.objectCount++
	b, objectID, base, predicted := r.input, r.objectCount, len(r.rope.members), &t.firstMember
	t.flagCount = len(r.flags.List)
	i, more := r.openContainer(i, depth, '}')
	for isLossless = true; more; {
		m, hit := *predicted, false
		switch {
		case m == nil:
		case len(m.keyLiteral) <= 16 && i+16 <= len(b):
			w := b[i : i+16]
			hit = binary.LittleEndian.Uint64(w)&m.keyMask[0] == m.keyWords[0] && binary.LittleEndian.Uint64(w[8:])&m.keyMask[1] == m.keyWords[1]
		default:
			hit = len(m.keyLiteral) <= len(b)-i && string(b[i:i+len(m.keyLiteral)]) == m.keyLiteral
		}
		if hit {
			i = skipSpace(b, i+len(m.keyLiteral))
		} else {
			var key []byte
			key, i = r.readKey(i)
			m = t.members[string(key)]
			if m == nil {
				end, ok := r.readUndeclaredMember(t, key, i, depth+1)
				i, more = r.scanSeparator(end, '}')
				isLossless, t.flagCount = isLossless && ok, len(r.flags.List)
				continue
			}
			*predicted = m
		}
		if m.lastObjectID == objectID {
			r.discardMember(m, base)
			r.discardFlags(m, objectID)
		}
		m.lastObjectID, predicted = objectID, &m.nextMember

		mark := len(r.rope.members)
		end, ok := r.readValue(m, i, depth+1)
		if !ok || len(r.rope.members) > mark {
			m.flaggedObjectID, m.firstFlag, m.endFlag = objectID, t.flagCount, len(r.flags.List)
			isLossless, t.flagCount = false, len(r.flags.List)
			if t.copiesMismatches {
				r.copyMismatch(m, i, depth+1, mark)
			}
		}
		if peekByte(b, end) == ',' {
			i = skipSpace(b, end+1)
		} else {
			i, more = r.scanSeparator(end, '}')
		}
	}
	return i, isLossless
}

// copyMismatch adds member m to the extra column: either the nested mismatches that it left in
// rope.members from index mark on or, if there are none, its whole value, which is at i.
func (r *reader) copyMismatch(m *boundNode, i, depth, mark int) {
	if len(r.rope.members) == mark {
		r.copyMember(m.name, i, depth)
		return
	}
	nested := r.rope.beginMember(m.name)
	nested.isTombstone = !r.rope.encloseMembers(mark)
	r.rope.endMember(nested)
}

// discardMember discards the earlier value of m when its key repeats. The mismatches of its
// object start at index base of rope.members.
func (r *reader) discardMember(m *boundNode, base int) {
	m.column.Unset()
	if len(r.rope.members) > base {
		tombstone := r.rope.beginMember(m.name)
		tombstone.isTombstone = true
		r.rope.endMember(tombstone)
	}
}

func (r *reader) readUndeclaredMember(t *boundNode, key []byte, i, depth int) (next int, isLossless bool) {
	if t.needsEveryKey {
		return r.readUnknownMember(t, key, i, depth)
	}
	canAddColumn, scalarCountBefore := t.isExtensible && !isDynamicKey(key), r.scalarCount
	if t.copiesMismatches {
		i = r.copyMember(key, i, depth)
	} else {
		i = r.skipValue(i, depth)
	}
	r.needsInference = r.needsInference || (canAddColumn && r.scalarCount > scalarCountBefore)
	return i, false
}

func (r *reader) readList(t *boundNode, i, depth int) (next int, isLossless bool) {
	t.column.Begin()
	i, more := r.openContainer(i, depth, ']')
	for isLossless = true; more; i, more = r.scanSeparator(i, ']') {
		if err := t.column.BeginEntry(); err != nil {
			return r.setError(i, err), true
		}
		var ok bool
		i, ok = r.readValue(t.boundChildren[0], i, depth+1)
		isLossless = isLossless && ok
	}
	return i, isLossless
}

func (r *reader) readMap(t *boundNode, i, depth int) (next int, isLossless bool) {
	t.column.Begin()
	i, more := r.openContainer(i, depth, '}')
	for isLossless = true; more; i, more = r.scanSeparator(i, '}') {
		if err := t.column.BeginEntry(); err != nil {
			return r.setError(i, err), true
		}
		key, from := r.readKey(i)
		t.boundChildren[0].column.AppendBytes(key)
		var ok bool
		i, ok = r.readValue(t.boundChildren[1], from, depth+1)
		isLossless = isLossless && ok
	}
	t.column.EndMap()
	return i, isLossless
}

// readPairs reads a map written as an array of pairs. Map keys are required, so an
// entry without a valid key makes the whole map null.
func (r *reader) readPairs(t *boundNode, i, depth int) (next int, isLossless bool) {
	t.column.Begin()
	hasAllKeys := true
	i, more := r.openContainer(i, depth, ']')
	for isLossless = true; more; i, more = r.scanSeparator(i, ']') {
		if err := t.column.BeginEntry(); err != nil {
			return r.setError(i, err), true
		}
		var ok bool
		i, ok = r.readPair(t, i, depth+1)
		isLossless, hasAllKeys = isLossless && ok, hasAllKeys && t.boundChildren[0].column.IsSet()
	}
	if !hasAllKeys {
		t.column.Unset()
		return i, r.flagValue(t)
	}
	t.column.EndMap()
	return i, isLossless
}

func (r *reader) readPair(t *boundNode, i, depth int) (next int, isLossless bool) {
	if peekByte(r.input, i) != '[' {
		return r.skipValue(i, depth), false
	}
	count := 0
	i, more := r.openContainer(i, depth, ']')
	for isLossless = true; more; i, more = r.scanSeparator(i, ']') {
		ok := false
		if count < len(t.boundChildren) {
			i, ok = r.readValue(t.boundChildren[count], i, depth+1)
		} else {
			i = r.skipValue(i, depth+1)
		}
		isLossless, count = isLossless && ok, count+1
	}
	if count != len(t.boundChildren) {
		return i, r.flagValue(t)
	}
	return i, isLossless
}

// readKey returns the unescaped key at i, and the position of its value.
func (r *reader) readKey(i int) (key []byte, next int) {
	key, escaped, next := r.scanKey(i)
	if escaped {
		key = r.unescapeString(key)
	}
	return key, next
}

// unescapeString returns the text of raw, which is valid until the next call.
func (r *reader) unescapeString(raw []byte) []byte {
	r.scratch = appendUnescaped(r.scratch[:0], raw)
	return r.scratch
}
