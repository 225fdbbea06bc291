package avro

import (
	"encoding/binary"
	"encoding/hex"
	"errors"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/kafka/zigzag"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

var (
	errTrailingBytes  = errors.New("bytes are left over after the value")
	errBranchIndex    = errors.New("a union has no such branch")
	errSymbolIndex    = errors.New("an enum has no such symbol")
	errInvalidBoolean = errors.New("a boolean is neither 0 nor 1")
	errIntOverflow    = errors.New("an int has more than 32 bits")
)

// cellsPerZeroWidthItem is the number of cells reserved for an item that is encoded in zero bytes.
// The record size does not bound the number of such items; only [segment.MaxRowCells] does.
const cellsPerZeroWidthItem = 256

// textBytesPerCell is the number of output bytes per reserved cell, for text that can be much larger than its encoding.
const textBytesPerCell = 32

// A reader owns the buffer that is reused between records. Its methods take pos, a byte position
// in the record b, and return the position after the value. That is -1 if the record is truncated.
type reader struct {
	text     []byte
	flags    *format.Flags
	hasFlags bool // the current record has added to flags
}

func readLengthPrefixed(b []byte, pos int) ([]byte, int) {
	n, pos := zigzag.Read(b, pos)
	return readFixed(b, pos, n)
}

func readFixed(b []byte, pos int, size int64) ([]byte, int) {
	if pos < 0 || uint64(size) > uint64(len(b)-pos) {
		return nil, -1
	}
	return b[pos : pos+int(size)], pos + int(size)
}

// readBlockHeader returns the number of items in the next block of an array or map.
func readBlockHeader(b []byte, pos int) (int64, int) {
	itemCount, pos := zigzag.Read(b, pos)
	if itemCount < 0 {
		_, pos = zigzag.Read(b, pos) // the block's size in bytes
		itemCount = -itemCount
		if itemCount < 0 {
			return 0, -1
		}
	}
	return itemCount, pos
}

func (r *reader) readSteps(steps []step, b []byte, pos int) (int, error) {
	for i := range steps {
		s := &steps[i]
		var n int64
		var v []byte
		var err error
		if s.nullBranch >= 0 {
			n, pos = zigzag.Read(b, pos)
			if pos < 0 {
				return 0, format.ErrTruncated
			}
			if n == int64(s.nullBranch) {
				continue
			}
			if uint64(n) > 1 {
				return 0, errBranchIndex
			}
		}
		switch s.op {
		case opNull:
		case opLong:
			n, pos = zigzag.Read(b, pos)
			s.column.AppendInt(n)
		case opInt:
			n, pos = zigzag.Read(b, pos)
			if n != int64(int32(n)) {
				return 0, errIntOverflow
			}
			s.column.AppendInt(n)
		case opString:
			if uint(pos) < uint(len(b)) && b[pos]&0x81 == 0 { // fast path for a one-byte length
				n, pos = int64(b[pos]>>1), pos+1
			} else {
				n, pos = zigzag.Read(b, pos)
			}
			v, pos = readFixed(b, pos, n)
			if !s.column.IsDiscarding() {
				if !format.IsValidUTF8(v) {
					return 0, format.ErrNotUTF8
				}
				s.column.AppendBytes(v)
			}
		case opDouble:
			v, pos = readFixed(b, pos, 8)
			if pos >= 0 {
				s.column.AppendDouble(binary.LittleEndian.Uint64(v))
			}
		case opFloat:
			v, pos = readFixed(b, pos, 4)
			if pos >= 0 {
				s.column.AppendFloat(binary.LittleEndian.Uint32(v))
			}
		case opBoolean:
			v, pos = readFixed(b, pos, 1)
			if pos >= 0 {
				if v[0] > 1 {
					return 0, errInvalidBoolean
				}
				s.column.AppendBool(v[0] == 1)
			}
		case opEnum:
			n, pos = zigzag.Read(b, pos)
			if uint64(n) >= uint64(len(s.def.symbols)) {
				return 0, errSymbolIndex
			}
			s.column.AppendBytes(s.def.symbols[n])
			err = s.column.ReserveCells(len(s.def.symbols[n]) / textBytesPerCell)
		case opTime:
			n, pos = zigzag.Read(b, pos)
			if (n^n>>63)>>(s.uncheckedBits&63) == 0 {
				s.column.AppendInt(n * s.unit.Factor)
			} else {
				err = r.writeLargeTime(s, n)
			}
		case opRecord:
			s.column.Begin()
			pos, err = r.readSteps(s.children, b, pos)
		case opArray, opMap:
			pos, err = r.readItems(s, b, pos)
		case opUnion:
			pos, err = r.readUnion(s, b, pos)
		default:
			pos, err = r.readUncommonType(s, b, pos)
		}
		if err != nil {
			return 0, err
		}
		if pos < 0 {
			return 0, format.ErrTruncated
		}
	}
	return pos, nil
}

// writeLargeTime writes a date or time that may overflow, or encode an infinity.
func (r *reader) writeLargeTime(s *step, n int64) error {
	if n != int64(int32(n)) && s.def.kind == "int" {
		return errIntOverflow
	}
	if sign := format.GetInfinitySign(s.unit.Kind, n); sign != 0 && s.allowsInfinity {
		r.writeInfinity(s, sign)
		return nil
	}
	n, err := s.unit.Convert(n)
	s.column.AppendInt(n)
	return err
}

// writeInfinity writes and flags the substitute for the infinity with sign.
func (r *reader) writeInfinity(s *step, sign int) {
	r.flags.FlagLastValue(s.column, format.AppendInfinity(s.column, s.field.Kind, sign))
	r.hasFlags = true
}

func (r *reader) readUnion(s *step, b []byte, pos int) (int, error) {
	branch, pos := zigzag.Read(b, pos)
	switch {
	case pos < 0:
		return pos, nil
	case uint64(branch) >= uint64(len(s.children)):
		return 0, errBranchIndex
	case s.children[branch].op != opNull:
		s.column.Begin()
	}
	return r.readSteps(s.children[branch:branch+1], b, pos)
}

func (r *reader) readItems(s *step, b []byte, pos int) (int, error) {
	s.column.Begin()
	firstFlag := 0
	if r.hasFlags {
		firstFlag = len(r.flags.List)
	}
	for {
		var itemCount int64
		itemCount, pos = readBlockHeader(b, pos)
		if itemCount == 0 || pos < 0 {
			break
		}
		switch {
		case !s.column.HasCapacity(itemCount):
			return 0, segment.ErrTooManyCells
		case s.hasZeroWidthItems:
			if err := s.column.ReserveCells(int(itemCount) * cellsPerZeroWidthItem); err != nil {
				return 0, err
			}
		case itemCount > int64(len(b)-pos):
			return 0, format.ErrTruncated
		}
		for ; itemCount > 0; itemCount-- {
			err := s.column.BeginEntry()
			if err != nil {
				return 0, err
			}
			if s.key != nil {
				var key []byte
				key, pos, err = readString(b, pos)
				if err != nil {
					return 0, err
				}
				s.key.AppendBytes(key)
			}
			pos, err = r.readSteps(s.children, b, pos)
			if err != nil {
				return 0, err
			}
		}
	}
	switch {
	case s.key == nil:
	case r.hasFlags:
		r.flags.EndMap(s.column, s.key, schema.String, firstFlag)
	default:
		s.column.EndMap()
	}
	return pos, nil
}

// readString reads a length-prefixed string and validates its UTF-8.
func readString(b []byte, pos int) ([]byte, int, error) {
	v, pos := readLengthPrefixed(b, pos)
	switch {
	case pos < 0:
		return nil, 0, format.ErrTruncated
	case !format.IsValidUTF8(v):
		return nil, 0, format.ErrNotUTF8
	}
	return v, pos, nil
}

// readUncommonType handles the steps that readSteps does not implement in its hot loop.
func (r *reader) readUncommonType(s *step, b []byte, pos int) (_ int, err error) {
	var v []byte
	switch {
	case s.op == opJSON:
		r.text = r.text[:0]
		pos, err = r.appendJSON(s.column, s.def, b, pos, 0)
		s.column.AppendBytes(r.text)
		return pos, err
	case s.op == opVariableDecimal:
		var scale int64
		scale, pos = zigzag.Read(b, pos)
		v, pos = readLengthPrefixed(b, pos)
		if pos < 0 {
			return pos, nil
		}
		return pos, r.writeDecimalText(s.column, v, scale)
	case s.isUnprefixed:
		v, pos = b[pos:], len(b)
	case s.def.kind == "fixed":
		v, pos = readFixed(b, pos, int64(s.def.size))
	default:
		v, pos = readLengthPrefixed(b, pos)
	}
	if pos < 0 {
		return pos, nil
	}
	return pos, r.writeBytesValue(s, v)
}

func (r *reader) writeBytesValue(s *step, v []byte) error {
	switch s.op {
	case opDecimal:
		return format.WriteDecimal(s.column, v, s.field.Precision)
	case opDecimalText:
		return r.writeDecimalText(s.column, v, int64(s.def.scale))
	case opBigDecimal:
		unscaled, scale, ok := splitBigDecimal(v)
		if !ok {
			return format.ErrTruncated
		}
		return r.writeDecimalText(s.column, unscaled, scale)
	case opZonedTimestamp:
		micros, _, ok := format.ParseTimestamp(v)
		if ok {
			s.column.AppendInt(micros)
		} else if sign := format.GetTextInfinitySign(v); sign != 0 && s.allowsInfinity {
			r.writeInfinity(s, sign)
		} else {
			return format.ErrTimeSyntax
		}
	case opUUID:
		r.text = appendUUID(r.text[:0], v)
		s.column.AppendBytes(r.text)
	case opDuration:
		s.column.Begin()
		for i := range s.children {
			s.children[i].column.AppendInt(int64(binary.LittleEndian.Uint32(v[4*i:])))
		}
	default:
		s.column.AppendBytes(v)
	}
	return nil
}

// splitBigDecimal decodes the bytes of a big-decimal.
func splitBigDecimal(v []byte) (unscaled []byte, scale int64, ok bool) {
	unscaled, pos := readLengthPrefixed(v, 0)
	scale, pos = zigzag.Read(v, pos)
	return unscaled, scale, pos == len(v)
}

// appendUUID appends the text of the 16 bytes v.
func appendUUID(b, v []byte) []byte {
	for _, part := range [][]byte{v[:4], v[4:6], v[6:8], v[8:10], v[10:]} {
		b = append(hex.AppendEncode(b, part), '-')
	}
	return b[:len(b)-1]
}

func (r *reader) writeDecimalText(c *segment.Column, unscaled []byte, scale int64) (err error) {
	r.text, err = format.AppendDecimalText(r.text[:0], unscaled, scale)
	if err != nil {
		return err
	}
	c.AppendBytes(r.text)
	return c.ReserveCells(len(r.text) / textBytesPerCell)
}
