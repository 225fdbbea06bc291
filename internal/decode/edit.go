package decode

import (
	"maps"
	"slices"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// An Edit builds the next revision of a mapping.
type Edit struct {
	// ForceStruct puts each event type in its own struct column, including the first.
	ForceStruct bool
	// IsForOldRows means that the edit is made while old rows are converted, so that it never blocks loads.
	IsForOldRows bool

	base  *Mapping
	draft Revision
}

// NewEdit returns an empty edit based on m.
func (m *Mapping) NewEdit() *Edit {
	return &Edit{base: m, draft: Revision{Version: m.Version, Formats: m.Formats, Columns: m.Columns, Overrides: m.Overrides, Detection: m.Detection}}
}

// GetRevision returns the draft, or nil if it changes nothing.
func (e *Edit) GetRevision() *Revision {
	draft, base := &e.draft, e.base
	if draft.Formats == base.Formats && len(draft.Writers) == 0 && !draft.ChangesFormat && draft.Overrides == base.Overrides &&
		draft.Detection == base.Detection && draft.Columns.Equal(base.Columns) {
		return nil
	}
	if draft.Version >= format.Version2 {
		draft.Conversion = classifyConversion(base.Columns, draft.Columns)
	}
	if draft.ChangesFormat || draft.Version > base.Version || (draft.Conversion != NoConversion && e.IsForOldRows) {
		draft.Conversion = BackgroundConversion
	}
	return draft
}

// GetBase returns the mapping that the edit is based on.
func (e *Edit) GetBase() *Mapping { return e.base }

// GetColumns returns the draft's columns, which the caller must not modify.
func (e *Edit) GetColumns() *schema.Table { return e.draft.Columns }

// SetFormat sets the format of part.
func (e *Edit) SetFormat(part RecordPart, f Format) {
	e.draft.Formats[part] = f
	if f == Text || f == Int || f == Long {
		e.SetDefaultSchema(part, schema.Source{Language: schema.Primitive, Text: string(f)})
	}
}

// SetDefaultSchema sets the schema of records that carry neither a schema ID nor a schema.
func (e *Edit) SetDefaultSchema(part RecordPart, src schema.Source) {
	replaced, added := e.GetWriter(part, DefaultWriterName), Writer{Part: part, Name: DefaultWriterName, Source: src}
	if replaced != nil {
		added.Rank = replaced.Rank
	} else if e.draft.ChangesFormat && src.Language != schema.Inferred {
		added.Rank = e.draft.Columns.GetMaxRank() + 1
	}
	w := e.AddWriter(added)
	if doc, err := w.GetDocument(); err == nil {
		e.ForceStruct = e.ForceStruct || (part == Value && len(doc.ListDefaultTypes()) > 1)
		e.BindTypes(w, doc.ListDefaultTypes()...)
	}
	if replaced != nil && e.draft.Version >= format.Version2 {
		e.retireUnboundColumns(replaced)
	}
}

// ResetValueColumns drops the value's columns and writers. Their field IDs are not reused.
// It does nothing once the format has been changed, as rows may then have values in those columns.
func (e *Edit) ResetValueColumns() {
	if e.draft.ChangesFormat || e.base.formatRevision > 0 {
		return
	}
	columns := e.draft.Columns.Clone()
	columns.Values, columns.HiddenValues, columns.Events = nil, nil, nil
	e.draft.Columns, e.draft.ResetsValueColumns = columns, true
}

// GetWriter returns the draft's writer for part and name, or nil.
func (e *Edit) GetWriter(part RecordPart, name string) *Writer {
	if i := e.findWriterIndex(part, name); i >= 0 {
		return e.draft.Writers[i]
	}
	if (e.draft.ResetsValueColumns && part == Value) || slices.Contains(e.draft.RemovedWriters, WriterKey{part, name}) {
		return nil
	}
	return e.base.GetWriter(part, name)
}

// ListWriters returns all the draft's writers, in unspecified order.
func (e *Edit) ListWriters() []*Writer {
	all := slices.Clone(e.draft.Writers)
	for _, w := range e.base.writers {
		if e.GetWriter(w.Part, w.Name) == w {
			all = append(all, w)
		}
	}
	return all
}

func (e *Edit) findWriterIndex(part RecordPart, name string) int {
	return slices.IndexFunc(e.draft.Writers, func(w *Writer) bool { return w.Part == part && w.Name == name })
}

// AddWriter adds w to the draft, replacing any writer with the same part and name. None of its types is bound yet.
func (e *Edit) AddWriter(w Writer) *Writer {
	w.Types = map[int]BoundType{}
	if w.document == nil {
		w.initCaches(e.draft.Version)
	}
	if replaced := e.GetWriter(w.Part, w.Name); replaced != nil {
		w.Number = replaced.Number
	}
	if w.Number == 0 && e.draft.Version >= format.Version2 {
		columns := *e.draft.Columns
		columns.LastWriterNumber++
		e.draft.Columns, w.Number = &columns, columns.LastWriterNumber
	}
	if _, err := w.GetDocument(); err != nil {
		w.Error = err.Error()
	}
	if i := e.findWriterIndex(w.Part, w.Name); i >= 0 {
		e.draft.Writers[i] = &w
	} else {
		e.draft.Writers = append(e.draft.Writers, &w)
	}
	return &w
}

// BindTypes assigns columns to the types of w with the given indexes. The source of w must parse.
func (e *Edit) BindTypes(w *Writer, typeIndexes ...int) { e.bindTypes(w, typeIndexes, false) }

// BindUnusedTypes is BindTypes for types that no record has used. From mapping version 2 on, it only adds columns.
func (e *Edit) BindUnusedTypes(w *Writer, typeIndexes ...int) {
	e.bindTypes(w, typeIndexes, e.draft.Version >= format.Version2)
}

func (e *Edit) bindTypes(w *Writer, typeIndexes []int, isProvisional bool) {
	for _, index := range typeIndexes {
		w = e.GetWriter(w.Part, w.Name)
		if bound, isBound := w.Types[index]; isBound && (isProvisional || !bound.IsProvisional) {
			continue
		}
		if e.findWriterIndex(w.Part, w.Name) < 0 {
			bound := w.Types
			w = e.AddWriter(*w)
			maps.Copy(w.Types, bound)
		}
		binding, err := e.bindType(w, index, isProvisional)
		w.Types[index] = BoundType{Binding: binding, IsProvisional: isProvisional}
		if err != nil {
			w.Types[index] = BoundType{Error: err.Error(), IsProvisional: isProvisional}
		}
	}
}

func (e *Edit) bindType(w *Writer, index int, isProvisional bool) (schema.Binding, error) {
	t, err := w.getType(index)
	if err != nil {
		return schema.Binding{}, err
	}
	columns := e.draft.Columns.Clone()
	bind := columns.Bind
	if w.Part == Key {
		bind = columns.BindKey
	}
	options := w.getBindOptions(t, index)
	options.ForceStruct, options.IsProvisional = e.ForceStruct, isProvisional
	binding, err := bind(&t.RecordType, options)
	if err == nil {
		e.draft.Columns = columns
	}
	return binding, err
}
