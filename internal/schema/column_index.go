package schema

import (
	"slices"
	"strings"
)

// A ColumnIndex finds the columns of a table's keys and values by field id, at any depth. It is immutable.
type ColumnIndex struct{ entries map[int]indexEntry }

type indexEntry struct {
	column, parent *Column
	isHidden       bool
}

// BuildIndex returns an index of the columns of t, which must not be modified afterwards.
func (t *Table) BuildIndex() *ColumnIndex {
	index := &ColumnIndex{map[int]indexEntry{}}
	index.addColumns(nil, slices.Concat(t.Values, t.Keys), false)
	index.addColumns(nil, slices.Concat(t.HiddenValues, t.HiddenKeys), true)
	return index
}

func (x *ColumnIndex) addColumns(parent *Column, columns []*Column, isHidden bool) {
	for _, c := range columns {
		x.entries[c.ID] = indexEntry{c, parent, isHidden}
		x.addColumns(c, c.Children, isHidden)
		x.addColumns(c, c.Hidden, true)
	}
}

// GetColumn returns the column with id, hidden or not, or nil.
func (x *ColumnIndex) GetColumn(id int) *Column { return x.entries[id].column }

// GetParent returns the column that contains the column with id, or nil if that is a top-level column.
func (x *ColumnIndex) GetParent(id int) *Column { return x.entries[id].parent }

// IsVisible reports whether the table has a column with id that engines see.
func (x *ColumnIndex) IsVisible(id int) bool {
	return x.entries[id].column != nil && !x.entries[id].isHidden
}

// IsFixed reports whether a user has fixed the type of the column with id, or of a list or map that contains it.
func (x *ColumnIndex) IsFixed(id int) bool {
	for c := x.GetColumn(id); c != nil; c = x.GetParent(c.ID) {
		if c.FixedPath != "" {
			return true
		}
	}
	return false
}

// GetPrimary returns the primary column of the field that has a column with id, or nil if there is no such column.
func (x *ColumnIndex) GetPrimary(id int) *Column {
	c := x.GetColumn(id)
	if c != nil && c.PrimaryID != 0 {
		return x.GetColumn(c.PrimaryID)
	}
	return c
}

// FormatPath returns the dotted names of a column and its ancestors, without the elements that contain it.
func (x *ColumnIndex) FormatPath(id int) string {
	var names []string
	for c := x.GetColumn(id); c != nil; c = x.GetParent(c.ID) {
		if parent := x.GetParent(c.ID); c.ID == id || parent == nil || parent.Kind == Struct {
			names = append(names, x.GetPrimary(c.ID).Name)
		}
	}
	slices.Reverse(names)
	return strings.Join(names, ".")
}

// FindFixedColumn returns the visible column whose type the path in [Table.FixedTypes] fixes, or nil.
func (x *ColumnIndex) FindFixedColumn(path string) *Column {
	for _, e := range x.entries {
		if e.column.FixedPath == path && !e.isHidden {
			return e.column
		}
	}
	return nil
}
