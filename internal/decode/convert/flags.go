package convert

import (
	"slices"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// maxFlaggedNames limits the columns that one row's _kafka_error names.
const maxFlaggedNames = 100

// NameFlags returns the distinct paths of the values that flags has, for a row's _kafka_error.
func NameFlags(flags []format.Flag, index *schema.ColumnIndex) (names []string) {
	for i, f := range flags {
		if f.IsTruncation || (i > 0 && f.ColumnID != 0 && f.ColumnID == flags[i-1].ColumnID) {
			continue
		}
		name := f.Name
		if f.ColumnID != 0 {
			name = index.FormatPath(f.ColumnID)
		}
		switch {
		case slices.Contains(names, name):
		case len(names) == maxFlaggedNames:
			return append(names, "and others")
		default:
			names = append(names, name)
		}
	}
	return names
}

// InsertFlag inserts the value of f, if it has one, under the source names of its path.
func (e *Extra) InsertFlag(f format.Flag, index *schema.ColumnIndex) {
	var keys []string
	for i, step := range f.Path {
		switch c := index.GetColumn(step.ID); {
		case step.ID == 0:
			keys = append(keys, FormatEntryKey(step.Index))
		case c != nil && (i == 0 || f.Path[i-1].ID != 0): // an element has no name
			keys = append(keys, c.Source)
		}
	}
	e.Insert(keys, f.JSON)
}

// GetMember returns the value that e has for the column c, or nil.
func (e *Extra) GetMember(c *schema.Column) *Extra { return e.getMember(c.Source) }

// RemoveIfEmpty removes the member for the column c if it is an empty object.
func (e *Extra) RemoveIfEmpty(c *schema.Column) {
	if member := e.GetMember(c); member != nil && member.IsEmpty() {
		delete(e.members, c.Source)
	}
}

// GetSourceID returns the field id of the column that c reads.
func (c *Converter) GetSourceID() int { return c.source.ID }
