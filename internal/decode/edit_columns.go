package decode

import (
	"cmp"
	"maps"
	"slices"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/schema"
)

// This file has the edits that require mapping version 2.

// changeColumns calls change on a copy of the draft's columns, which replaces them.
func (e *Edit) changeColumns(change func(*schema.Table)) {
	e.draft.Columns = e.draft.Columns.Clone()
	change(e.draft.Columns)
}

// UpgradeVersion moves the draft to [format.Version2], unless it has that version.
func (e *Edit) UpgradeVersion() {
	if e.draft.Version >= format.Version2 {
		return
	}
	writers := e.ListWriters()
	slices.SortFunc(writers, func(a, b *Writer) int {
		return cmp.Or(cmp.Compare(a.Part, b.Part), cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Name, b.Name))
	})
	e.draft.Version = format.Version2
	e.changeColumns(func(t *schema.Table) { t.IsVersion2 = true })
	for _, earlier := range writers {
		w := e.AddWriter(Writer{Part: earlier.Part, Name: earlier.Name, Source: earlier.Source, Rank: earlier.Rank, InSubject: earlier.InSubject})
		for _, index := range slices.Sorted(maps.Keys(earlier.Types)) {
			switch t, err := w.getType(index); {
			case w.Error != "":
			case err != nil || t.DiffersFromVersion1 || earlier.Types[index].Error != "":
				e.BindTypes(w, index)
			default: // binding it again could select other columns, if fields have exchanged names since
				w.Types[index] = earlier.Types[index]
				e.draft.Columns.AdoptBinding(&t.RecordType, w.Types[index].Binding, w.getBindOptions(t, index))
			}
		}
	}
	e.retireUnboundColumns(writers...)
	e.ResolvePrimaries()
}

// retireUnboundColumns retires the columns that replaced writers have bound, and that no writer of the draft binds.
func (e *Edit) retireUnboundColumns(replaced ...*Writer) {
	isUnbound := map[int]bool{}
	setUnbound := func(writers []*Writer, value bool) {
		for _, w := range writers {
			for _, bound := range w.Types {
				for _, id := range append([]int{bound.Root}, bound.IDs...) {
					isUnbound[id] = value || (bound.IsProvisional && isUnbound[id])
				}
			}
		}
	}
	setUnbound(replaced, true)
	setUnbound(e.ListWriters(), false)
	e.changeColumns(func(t *schema.Table) {
		t.RetireColumns(func(c *schema.Column) bool { return isUnbound[c.ID] && !c.Event })
	})
}

// ResolvePrimaries makes the newest type that a record has used the primary column of each field.
func (e *Edit) ResolvePrimaries() { e.changeColumns((*schema.Table).ResolvePrimaries) }

// AddGenerationColumn adds _kafka_generation.
func (e *Edit) AddGenerationColumn() { e.draft.Columns = e.draft.Columns.WithGeneration() }

// AddExtraColumn adds _kafka_extra.
func (e *Edit) AddExtraColumn() { e.changeColumns(func(t *schema.Table) { t.Extra = true }) }

// SetColumnSettings sets the types that a user has fixed, by path, and the path of the column that determines buckets.
func (e *Edit) SetColumnSettings(fixedTypes map[string]string, timeColumn string) {
	e.changeColumns(func(t *schema.Table) { t.FixedTypes, t.TimeColumn = fixedTypes, timeColumn })
	e.ResolvePrimaries()
}

// SetOverride records the identifier of the setting from which the format of part has been set.
func (e *Edit) SetOverride(part RecordPart, id string) { e.draft.Overrides[part] = id }

// SetDetection records what the detection of the value's format has found, apart from that format.
func (e *Edit) SetDetection(d Detection) { e.draft.Detection = d }

// ClearFormat makes the format of part undecided, and requires that all earlier rows are decoded again.
// Columns are retired where their values can be turned back into records.
func (e *Edit) ClearFormat(part RecordPart) {
	var removed []*Writer
	for _, w := range e.ListWriters() {
		if w.Part == part && (part == Key || w.Name == DefaultWriterName) {
			e.draft.RemovedWriters = append(e.draft.RemovedWriters, WriterKey{w.Part, w.Name})
			e.draft.Writers = slices.DeleteFunc(e.draft.Writers, func(added *Writer) bool { return added == w })
			if part == Key || w.Source.Language == schema.Inferred || w.Source.Language == schema.Primitive {
				removed = append(removed, w)
			}
		}
	}
	e.draft.Formats[part], e.draft.ChangesFormat = Undecided, true
	e.retireUnboundColumns(removed...)
	if part == Value {
		e.draft.Detection = Detection{}
		if events := e.draft.Columns.Events; len(events) == 1 && events[0].Column == 0 { // the next type takes the top-level columns
			events[0] = schema.Event{Names: []string{""}}
		}
	}
}

// listInferredWriters returns the writers whose schemas are inferred.
func listInferredWriters(getWriter func(RecordPart, string) *Writer) (writers []*Writer) {
	for _, part := range []RecordPart{Value, Key} {
		if w := getWriter(part, DefaultWriterName); w != nil && w.Source.Language == schema.Inferred {
			writers = append(writers, w)
		}
	}
	return writers
}

// CanChangeToString reports whether the column id becomes a string if it has too many flagged values.
func (m *Mapping) CanChangeToString(id int) bool {
	return m.Version >= format.Version2 && m.listChangeableColumns()[id]
}

// findChangeableColumns returns the ids for which [Mapping.CanChangeToString] is true.
func (m *Mapping) findChangeableColumns() map[int]bool {
	isChangeable := map[int]bool{}
	for _, w := range listInferredWriters(m.GetWriter) {
		for _, id := range w.Types[0].IDs {
			c := m.Index.GetColumn(id)
			isChangeable[id] = m.Index.IsVisible(id) && c.Kind != schema.String && !m.Index.IsFixed(id) && !containsFixedColumn(c)
		}
	}
	return isChangeable
}

func containsFixedColumn(c *schema.Column) bool {
	return c.FixedPath != "" || slices.ContainsFunc(c.Children, containsFixedColumn)
}

// ChangeToString replaces the column id, for which [Mapping.CanChangeToString] must be true, with a string.
func (e *Edit) ChangeToString(id int) error {
	for _, w := range listInferredWriters(e.GetWriter) {
		if fieldIndex := slices.Index(w.Types[0].IDs, id); fieldIndex >= 0 {
			text, err := json.ChangeToString(w.Source.Text, fieldIndex)
			if err != nil {
				return err
			}
			e.SetDefaultSchema(w.Part, schema.Source{Language: schema.Inferred, Text: text})
		}
	}
	return nil
}
