package protobuf

import (
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// A reader writes the records of one type to the columns of one builder.
type reader struct {
	root        *messageNode
	json        jsonWriter
	digits      [11]byte // for an enum number that has no name
	flags       *format.Flags
	decimalText []byte
}

func (r *reader) readRecord(payload []byte) error {
	r.root.resetSeen()
	_, err := r.readFields(r.root, payload, 0, 0)
	if err == nil {
		err = r.finalizeFields(r.root, payload)
	}
	if len(r.json.tape) > 0 || r.json.writtenBytes > 0 {
		r.json.reset()
	}
	return err
}

func (n *messageNode) resetSeen() {
	for i := range n.bitmaps {
		n.bitmaps[i].seen = 0
	}
}

// readFields reads one occurrence of a message: up to the end of b or, if groupNumber is
// not 0, that group's end tag.
func (r *reader) readFields(n *messageNode, b []byte, i int, groupNumber uint64) (_ int, err error) {
	for uint(i) < uint(len(b)) {
		tag := uint64(b[i])
		if tag < 0x80 {
			i++
		} else if i+1 < len(b) && b[i+1] < 0x80 {
			tag, i = tag&0x7f|uint64(b[i+1])<<7, i+2
		} else {
			tag, i, err = readVarint(b, i)
			if err != nil {
				return 0, err
			}
		}

		var t *fieldTarget
		if tag>>3 < uint64(len(n.targetsByNumber)) {
			t = n.targetsByNumber[tag>>3]
		} else if f := n.message.findField(tag >> 3); f != nil {
			t = &n.targets[f.index]
		}
		wireType := protowire.Type(tag & 7)
		if t == nil || wireType != t.wireType {
			switch {
			case isEndGroupTag(tag, groupNumber):
				return i, nil
			case t != nil && t.field.isPacked(wireType):
				i, err = r.readPacked(t, b, i)
			default: // a known field of another wire type is an unknown field too
				i, err = skipField(b, i, tag, 0)
			}
			if err != nil {
				return 0, err
			}
			continue
		}

		var v uint64 // as readValueHeader returns it; usually one byte long
		if i < len(b) && b[i] < 0x80 && (wireType == protowire.VarintType || (wireType == protowire.BytesType && int(b[i]) < len(b)-i)) {
			v, i = uint64(b[i]), i+1
		} else {
			v, i, err = readValueHeader(b, i, wireType)
			if err != nil {
				return 0, t.field.wrapError(err)
			}
		}

		isNewValue := true
		if t.isSimple && t.bitmaps.seen&t.bit == 0 {
			t.bitmaps.seen |= t.bit
		} else {
			isNewValue, err = t.prepareOccurrence()
			if err != nil {
				return 0, t.field.wrapError(err)
			}
		}

		switch t.op {
		case opInteger:
			t.value.AppendInt(decodeInteger(t.kind, v))
		case opDouble:
			t.value.AppendDouble(v)
		case opString, opBytes:
			data := b[i : i+int(v)]
			if t.op == opString && !t.value.IsDiscarding() && !format.IsValidUTF8(data) {
				return 0, t.field.wrapError(format.ErrNotUTF8)
			}
			t.value.AppendBytes(data)
			i += len(data)
		case opStruct, opInline, opTimestamp, opJSON, opLogical:
			i, err = r.readMessage(t, b, i, int(v), isNewValue)
			if err != nil {
				return 0, err
			}
		default:
			err = r.writeScalar(t, v)
			if err != nil {
				return 0, t.field.wrapError(err)
			}
		}
	}
	if groupNumber != 0 {
		return 0, format.ErrTruncated
	}
	return i, nil
}

// prepareOccurrence prepares the columns for an occurrence of the field. It reports whether
// the occurrence starts a new value, rather than merging into an earlier message.
func (t *fieldTarget) prepareOccurrence() (isNewValue bool, err error) {
	wasSeen := t.bitmaps.seen&t.bit != 0
	t.bitmaps.seen |= t.bit
	switch {
	case t.list != nil:
		if !wasSeen {
			t.list.Begin()
			t.beginFlagScope()
		}
		return true, t.list.BeginEntry()
	case wasSeen && t.op >= opStruct:
		return false, nil
	case wasSeen:
		t.value.Unset()
	case t.oneofCase != nil:
		previous := *t.oneofCase
		*t.oneofCase = t
		if previous != nil && previous != t && previous.bitmaps.seen&previous.bit != 0 {
			previous.bitmaps.seen &^= previous.bit
			if scope := previous.flagScope; scope != nil {
				scope.flags.CancelWithin(previous.value, scope.firstFlag)
			}
			previous.value.Unset()
			// Reserving cells bounds the work of a record that alternates between two wide oneof fields, at a few bytes each.
			return true, t.value.ReserveCells(previous.cellCount)
		}
	}
	return true, nil
}

// writeScalar writes the numeric value whose bits are v. For a string or bytes field it writes the empty value.
func (r *reader) writeScalar(t *fieldTarget, v uint64) error {
	switch t.op {
	case opInteger:
		t.value.AppendInt(decodeInteger(t.kind, v))
	case opUint64:
		t.value.AppendDecimal(0, v)
	case opBool:
		t.value.AppendBool(v != 0)
	case opFloat:
		t.value.AppendFloat(uint32(v))
	case opDouble:
		t.value.AppendDouble(v)
	case opEnum:
		name := t.field.enum.getName(int32(v), &r.digits)
		t.value.AppendBytes(name)
		// One byte of a record can expand to an enum name of any length.
		return t.value.ReserveCells(len(name) / 32)
	default:
		t.value.AppendBytes(nil)
	}
	return nil
}

func (r *reader) readPacked(t *fieldTarget, b []byte, i int) (int, error) {
	v, i, err := readValueHeader(b, i, protowire.BytesType)
	if err != nil {
		return 0, t.field.wrapError(err)
	}
	if t.bitmaps.seen&t.bit == 0 {
		t.bitmaps.seen |= t.bit
		t.list.Begin()
	}
	for b = b[:i+int(v)]; i < len(b); {
		if t.wireType == protowire.VarintType && b[i] < 0x80 {
			v, i = uint64(b[i]), i+1
		} else {
			v, i, err = readValueHeader(b, i, t.wireType)
			if err != nil {
				return 0, t.field.wrapError(err)
			}
		}
		err = t.list.BeginEntry()
		if err == nil {
			err = r.writeScalar(t, v)
		}
		if err != nil {
			return 0, t.field.wrapError(err)
		}
	}
	return i, nil
}

// readMessage reads one occurrence of a group field, or of a message field of size bytes.
func (r *reader) readMessage(t *fieldTarget, b []byte, i, size int, isNewValue bool) (_ int, err error) {
	b, groupNumber := t.field.sliceMessageBody(b, i, size)
	if isNewValue {
		t.beginMessage()
	}
	switch t.op {
	case opTimestamp:
		i, err = t.readTimestamp(b, i, groupNumber)
		if err != nil {
			err = t.field.wrapError(err)
		}
	case opJSON:
		t.occurrences = append(t.occurrences, uint32(len(r.json.tape)))
		i, err = r.json.scanMessage(t.field, b, i, groupNumber, 0)
		if err != nil {
			err = t.field.wrapError(err)
		}
	case opLogical:
		i, err = t.logical.readOccurrence(t.field.message, b, i, groupNumber)
		if err != nil {
			err = t.field.wrapError(err)
		}
	default:
		i, err = r.readFields(t.node, b, i, groupNumber)
	}
	if err == nil && t.list != nil {
		err = r.endMessage(t, b) // later occurrences never merge into a list element or map entry
	}
	return i, err
}

// beginMessage starts a value that is a message.
func (t *fieldTarget) beginMessage() {
	switch t.op {
	case opTimestamp:
		t.seconds, t.nanos = 0, 0
	case opJSON:
		t.occurrences = t.occurrences[:0]
	case opLogical:
		t.logical.fields = [4]uint64{}
	case opStruct:
		t.value.Begin()
		t.beginFlagScope()
		t.node.resetSeen()
	default:
		t.node.resetSeen()
	}
}

func (t *fieldTarget) beginFlagScope() {
	if t.flagScope != nil {
		t.flagScope.firstFlag = len(t.flagScope.flags.List)
	}
}

// endMap removes the entries of the current map that a duplicate key replaces.
func (t *fieldTarget) endMap() {
	if scope := t.flagScope; scope != nil {
		scope.flags.EndMap(t.list, t.node.targets[0].value, scope.keyKind, scope.firstFlag)
	} else {
		t.list.EndMap()
	}
}

// endMessage completes a value that is a message. b contains all its occurrences.
func (r *reader) endMessage(t *fieldTarget, b []byte) error {
	switch t.op {
	case opTimestamp:
		if !isValidTimestamp(t.seconds, t.nanos) {
			return t.field.wrapError(errTimestamp)
		}
		t.value.AppendInt(t.seconds*1e6 + t.nanos/1e3)
	case opJSON:
		text, err := r.json.renderMessage(t.field.message, t.occurrences, b)
		t.occurrences = resetSlice(t.occurrences)
		if err == nil {
			t.value.AppendBytes(text)
			err = t.value.ReserveCells(len(text) / 32) // JSON keys and zero values occupy no bytes in the record
		}
		if err != nil {
			return t.field.wrapError(err)
		}
	case opLogical:
		if err := r.writeLogicalValue(t, b); err != nil {
			return t.field.wrapError(err)
		}
	default:
		return r.finalizeFields(t.node, b)
	}
	return nil
}

// finalizeFields writes the absent and deferred fields of n, after the last occurrence of its message.
func (r *reader) finalizeFields(n *messageNode, b []byte) (err error) {
	for i := range n.bitmaps {
		bitmaps := &n.bitmaps[i]
		for pending := bitmaps.zeroIfAbsent&^bitmaps.seen | bitmaps.deferred&bitmaps.seen; pending != 0; pending &= pending - 1 {
			t := &n.targets[i*64+bits.TrailingZeros64(pending)]
			seen := bitmaps.seen&t.bit != 0
			switch {
			case t.list != nil && seen:
				t.endMap()
			case t.list != nil:
				t.list.Begin()
			case t.op < opStruct && t.field.explicitDefault != nil:
				err = r.writeDefault(t)
			case t.op < opStruct:
				err = r.writeScalar(t, 0)
			case seen:
				err = r.endMessage(t, b)
			default: // a map entry with no value has an empty message
				t.beginMessage()
				err = r.endMessage(t, b)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// readTimestamp reads an occurrence of a Timestamp, delimited as in [reader.readFields].
func (t *fieldTarget) readTimestamp(b []byte, i int, groupNumber uint64) (_ int, err error) {
	const secondsTag, nanosTag = 1 << 3, 2 << 3
	for i < len(b) {
		var v uint64
		tag := uint64(b[i])
		if tag < 0x80 {
			i++
		} else {
			tag, i, err = readVarint(b, i)
			if err != nil {
				return 0, err
			}
		}
		switch {
		case tag == secondsTag:
			v, i, err = readVarint(b, i)
			t.seconds = int64(v)
		case tag == nanosTag:
			v, i, err = readVarint(b, i)
			t.nanos = int64(int32(v))
		case isEndGroupTag(tag, groupNumber):
			return i, nil
		default:
			i, err = skipField(b, i, tag, 0)
		}
		if err != nil {
			return 0, err
		}
	}
	if groupNumber != 0 {
		return 0, format.ErrTruncated
	}
	return i, nil
}
