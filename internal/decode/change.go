package decode

import (
	"slices"

	"github.com/frazil-io/frazil/internal/schema"
)

// A Conversion is how a revision affects the rows that earlier revisions have decoded. One
// that affects them starts an epoch: see [Mapping.Epoch]. The values are stored in revisions.
type Conversion string

// The conversions.
const (
	NoConversion Conversion = ""
	// BackgroundConversion means that the previous epoch's columns may be served until old rows are converted.
	BackgroundConversion Conversion = "background"
	// BlockingConversion means that they may not: a number has changed its type, so a sum over the old column would be wrong.
	BlockingConversion Conversion = "blocking"
)

// A ColumnChange is a field whose values move to another column, or to none.
type ColumnChange struct {
	From *schema.Column
	// To is nil if the field has no column any more.
	To *schema.Column
}

// listColumnChanges returns the primary columns in from that to does not have in that role, outermost first.
func listColumnChanges(from []*schema.Column, to *schema.ColumnIndex) (changes []ColumnChange) {
	for _, c := range from {
		primary := to.GetPrimary(c.ID)
		switch {
		case primary == nil || !to.IsVisible(primary.ID):
			changes = append(changes, ColumnChange{From: c})
		case c.PrimaryID == 0 && primary.ID != c.ID, !to.IsVisible(c.ID):
			changes = append(changes, ColumnChange{c, primary})
		default:
			changes = append(changes, listColumnChanges(c.Children, to)...)
		}
	}
	return changes
}

// ListColumnChanges returns the columns of earlier that a reader of its schema would find null in the rows of m.
func (m *Mapping) ListColumnChanges(earlier *Mapping) []ColumnChange {
	return listColumnChanges(slices.Concat(earlier.Columns.Values, earlier.Columns.Keys), m.Index)
}

// classifyConversion returns what a revision with the columns to requires of the rows that have the columns from.
func classifyConversion(from, to *schema.Table) Conversion {
	index, conversion := to.BuildIndex(), NoConversion
	for path := range from.FixedTypes {
		if to.FixedTypes[path] == "" { // a column may now change, for values that it has flagged
			conversion = BackgroundConversion
		}
	}
	for _, change := range listColumnChanges(slices.Concat(from.Values, from.Keys), index) {
		if change.To != nil && isNumber(getInnermostElement(change.From)) && isNumber(getInnermostElement(change.To)) {
			return BlockingConversion
		}
		conversion = BackgroundConversion
	}
	return conversion
}

func isNumber(c *schema.Column) bool {
	return slices.Contains([]schema.Kind{schema.Int, schema.Long, schema.Float, schema.Double, schema.Decimal}, c.Kind)
}
