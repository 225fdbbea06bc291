package decode

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/frazil-io/frazil/internal/decode/convert"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A SavedRowReader turns the rows of a segment back into records, so that a later mapping can decode them without Kafka.
//
// A key, and a value that was not decoded, are the original bytes. A value that was read as text or a number is
// encoded again, and one that had no schema becomes its canonical JSON text. Any other is converted from its columns.
type SavedRowReader struct {
	mapping *Mapping
	reader  *segment.RowReader
	rowSize int
	writers map[int]*savedWriter // by number
	// defaultValues reads the columns that defaultWriter binds.
	defaultValues *convert.Source
	defaultWriter *Writer // nil unless its records can be encoded again
}

// A savedWriter reads the value columns of the rows that one writer has written.
type savedWriter struct {
	convert.Writer
	values *convert.Source
}

// A SavedRow is one row of a [SavedRowReader]. It is valid until the next page is read.
type SavedRow struct {
	// Record lacks its Value if that is converted from its columns.
	kafka.Record
	reader    *SavedRowReader
	row       segment.Value
	isEncoded bool // Record is complete
}

// NewSavedRowReader returns a reader of encoded, a segment that m has decoded.
func (m *Mapping) NewSavedRowReader(encoded *segment.EncodedSegment) *SavedRowReader {
	s := &SavedRowReader{mapping: m, reader: encoded.NewRowReader(m.Layout), rowSize: int(encoded.Size() / max(encoded.RowCount, 1))}
	s.writers = map[int]*savedWriter{}
	w := m.GetWriter(Value, DefaultWriterName)
	if w == nil || (w.Source.Language != schema.Inferred && w.Source.Language != schema.Primitive) || w.Types[0].Error != "" {
		return s
	}
	root := cmp.Or(m.Index.GetColumn(w.Types[0].Root), m.getValueRoot())
	s.defaultWriter, s.defaultValues = w, convert.NewWriterSource(root, s.reader.GetColumn, m.describeWriter(w.Number))
	if m.Version == format.Version1 && m.hasUnnamedDeclaredType() { // its rows do not record their writer
		s.defaultWriter = nil
	}
	return s
}

func (s *SavedRowReader) getWriter(number int) *savedWriter {
	if s.writers[number] == nil {
		w := s.mapping.describeWriter(number)
		s.writers[number] = &savedWriter{w, convert.NewWriterSource(s.mapping.getValueRoot(), s.reader.GetColumn, w)}
	}
	return s.writers[number]
}

// describeWriter returns what m knows of the value writer with a number. That is 0 in the rows that mapping version 1 has decoded.
func (m *Mapping) describeWriter(number int) convert.Writer {
	described := convert.Writer{IsVersion1: m.Version == format.Version1}
	for _, w := range m.writers {
		if number == 0 || w.Number != number {
			continue
		}
		described.Language, described.IsBound = w.Source.Language, map[int]bool{}
		for _, bound := range w.Types {
			for _, id := range bound.IDs {
				described.IsBound[id] = true
			}
		}
		return described
	}
	// Of several languages, the first in this order has the rules that convert the least text.
	languages := m.ListLanguages(Value)
	for _, language := range []schema.Language{schema.Connect, schema.Avro, schema.Protobuf, schema.JSONSchema, schema.Inferred} {
		if slices.Contains(languages, language) {
			described.Language = language
			break
		}
	}
	return described
}

// getValueRoot returns a struct whose members are the top-level columns of values.
func (m *Mapping) getValueRoot() *schema.Column {
	return &schema.Column{Type: schema.Type{Kind: schema.Struct}, Children: m.Columns.Values, Hidden: m.Columns.HiddenValues}
}

// hasUnnamedDeclaredType reports whether rows that the default writer did not decode may have no _kafka_type.
func (m *Mapping) hasUnnamedDeclaredType() bool {
	for _, w := range m.writers {
		for index := range w.Types {
			if t, err := w.getType(index); err == nil && w.Part == Value && w.Name != DefaultWriterName && t.Name == "" {
				return true
			}
		}
	}
	return false
}

// ReadPage returns the next rows, or none at the end of the segment.
func (s *SavedRowReader) ReadPage() []SavedRow {
	rows := make([]SavedRow, s.reader.ReadPage())
	for i := range rows {
		rows[i] = SavedRow{reader: s, row: s.reader.GetRow(i)}
		rows[i].readRecord()
	}
	return rows
}

// getValue returns the value of the column id in parent.
func (r *SavedRow) getValue(parent segment.Value, id int) (segment.Value, bool) {
	if c := r.reader.reader.GetColumn(id); c != nil {
		return parent.GetChild(c)
	}
	return segment.Value{}, false
}

// getBytes returns the string or binary value of the column id in parent, or nil for a null.
func (r *SavedRow) getBytes(parent segment.Value, id int) []byte {
	if v, isSet := r.getValue(parent, id); isSet {
		return v.GetBytes()
	}
	return nil
}

func (r *SavedRow) readRecord() {
	offset, _ := r.getValue(r.row, schema.OffsetID)
	r.Offset, r.Timestamp, r.Size, r.Key = offset.GetInt(), -1, r.reader.rowSize, r.getBytes(r.row, schema.KeyID)
	errorText := r.getBytes(r.row, schema.ErrorID)
	if micros, isSet := r.getValue(r.row, schema.TimestampID); isSet {
		r.Timestamp = micros.GetInt() / 1000
	} else if before, _, isTooFar := bytes.Cut(errorText, []byte(timestampErrorSuffix)); isTooFar {
		r.Timestamp, _ = strconv.ParseInt(string(before[bytes.LastIndexByte(before, ' ')+1:]), 10, 64) // StageRow wrote the digits
	}
	headers, isReadable := r.getValue(r.row, schema.HeadersID)
	if !isReadable {
		_, reason, _ := bytes.Cut(errorText, []byte(unreadableLabel+": "))
		r.UnreadableReason, r.isEncoded = string(reason), true
		return
	}
	entries, first, end := headers.ListEntries()
	for i := first; i < end; i++ {
		header, _ := r.getValue(entries.GetValue(i), schema.HeaderID)
		r.Headers = append(r.Headers, kafka.Header{Key: r.getBytes(header, schema.HeaderKeyID), Value: r.getBytes(header, schema.HeaderValueID)})
	}
	tombstone, _ := r.getValue(r.row, schema.TombstoneID)
	r.Value = r.getBytes(r.row, schema.ValueID)
	if r.Value == nil && !tombstone.GetBool() && r.isOfDefaultWriter() {
		r.Value = r.encodeValue()
	}
	r.isEncoded = r.Value != nil || tombstone.GetBool()
}

func (r *SavedRow) isOfDefaultWriter() bool {
	if r.reader.defaultWriter == nil {
		return false
	}
	if r.reader.mapping.Version == format.Version1 {
		return r.getBytes(r.row, schema.TypeID) == nil
	}
	return r.getWriterNumber() == r.reader.defaultWriter.Number
}

// getWriterNumber returns the row's _kafka_writer, or 0 for a null.
func (r *SavedRow) getWriterNumber() int {
	if number, isSet := r.getValue(r.row, schema.WriterID); isSet {
		return int(number.GetInt())
	}
	return 0
}

// encodeValue returns the value of a row of the default writer, or nil if its columns do not determine that.
func (r *SavedRow) encodeValue() []byte {
	w, root, isSet := r.reader.defaultWriter, r.row, true
	if w.Types[0].Root != 0 {
		root, isSet = r.getValue(r.row, w.Types[0].Root)
	}
	if isSet && w.Source.Language == schema.Inferred {
		text := r.reader.defaultValues.AppendJSON(make([]byte, 0, r.Size), root, r.readExtra())
		if r.reader.mapping.Detection.IsTentative { // no record has been an object
			return json.UnwrapBareValue(text)
		}
		return text
	}
	var v segment.Value
	if isSet {
		v, isSet = r.getValue(root, w.Types[0].IDs[0])
	}
	switch {
	case !isSet:
		return nil
	case Format(w.Source.Text) == Int:
		return binary.BigEndian.AppendUint32(nil, uint32(v.GetInt()))
	case Format(w.Source.Text) == Long:
		return binary.BigEndian.AppendUint64(nil, uint64(v.GetInt()))
	default:
		return v.GetBytes()
	}
}

func (r *SavedRow) readExtra() *convert.Extra {
	if text := r.getBytes(r.row, schema.ExtraID); text != nil {
		return convert.NewExtra(text)
	}
	return nil
}

// StageSavedRow is [Rows.StageRow] for a saved row of an earlier mapping.
func (r *Rows) StageSavedRow(partition int32, saved *SavedRow) []MappingRequirement {
	if saved.isEncoded {
		return r.StageRow(partition, &saved.Record)
	}
	r.beginRecord()
	extra := saved.readExtra()
	r.getSavedRowConverter(saved).ConvertRow(saved.row, extra)
	if extra != nil || len(r.flags.List) > 0 {
		r.finishValueFlags(extra)
	}
	for _, c := range []*segment.Column{r.typeName, r.writer} {
		if v, isSet := saved.getValue(saved.row, c.GetID()); isSet {
			c.AppendValue(v)
		}
	}
	return r.finishRecord(partition, &saved.Record, false)
}

func (r *Rows) getSavedRowConverter(saved *SavedRow) *convert.Converter {
	w := saved.reader.getWriter(saved.getWriterNumber())
	if r.savedRowConverters[w] == nil {
		if r.savedRowConverters == nil {
			r.savedRowConverters = map[*savedWriter]*convert.Converter{}
		}
		config := &convert.Config{GetSourceColumn: saved.reader.reader.GetColumn, Builder: r.Builder, Index: r.Mapping.Index, Flags: &r.flags, Writer: w.Writer}
		r.savedRowConverters[w] = config.NewConverter(w.values, r.Mapping.getValueRoot())
	}
	return r.savedRowConverters[w]
}
