package convert

import (
	"cmp"
	"slices"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A Source is a column that values are read from, with the columns below it.
type Source struct {
	*schema.Column
	values *segment.Column
	// children are the key and value of a map, the element of a list, or the members of a struct by source name.
	children []*Source
	// origins are the siblings of a primary column from which its values may have been converted.
	origins []*Source
	// original is the hidden column that the writer binds, if this one has its values because of a fixed type.
	original *schema.Column
	language schema.Language
}

// A Writer is what is known of the schema that some values were written with.
type Writer struct {
	Language schema.Language
	// IsBound has the ids of the columns that it binds. It is nil if those are not known.
	IsBound map[int]bool
	// IsVersion1 means that [format.Version1] has decoded the values, so that no infinity is replaced yet.
	IsVersion1 bool
}

// NewSource is [NewWriterSource] for values whose writer is not known.
func NewSource(c *schema.Column, getColumn func(id int) *segment.Column) *Source {
	return NewWriterSource(c, getColumn, Writer{})
}

// NewWriterSource returns the source for c. getColumn finds the values of columns by id, and returns nil for one that has none.
// To read a row, c is a struct with the id 0 whose children are top-level columns.
func NewWriterSource(c *schema.Column, getColumn func(id int) *segment.Column, w Writer) *Source {
	s, isBound := &Source{Column: c, values: getColumn(c.ID), language: w.Language}, w.IsBound
	sourcesByID := map[int]*Source{}
	for _, child := range slices.Concat(c.Children, c.Hidden) {
		if getColumn(child.ID) != nil {
			sourcesByID[child.ID] = NewWriterSource(child, getColumn, w)
			s.children = append(s.children, sourcesByID[child.ID])
		}
	}
	if c.Kind != schema.Struct {
		return s
	}
	slices.SortFunc(s.children, func(a, b *Source) int { return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.ID, b.ID)) })
	for _, child := range s.children {
		if primary := sourcesByID[child.PrimaryID]; primary != nil && !isBound[primary.ID] { // a writer that binds both has them as different fields
			primary.origins = append(primary.origins, child)
		}
	}
	candidates := map[*Source][]*schema.Column{}
	for _, hidden := range c.Hidden {
		primary := sourcesByID[hidden.PrimaryID]
		if primary == nil || isBound[primary.ID] {
			continue
		}
		if isBound[hidden.ID] || (isBound == nil && primary.IsRetired && !hidden.IsRetired && !hidden.IsProvisional) {
			candidates[primary] = append(candidates[primary], hidden)
		}
	}
	for primary, originals := range candidates {
		if len(originals) == 1 {
			primary.setOriginal(originals[0])
		}
	}
	return s
}

func (s *Source) setOriginal(original *schema.Column) {
	s.original = original
	if s.GetElement() != nil && s.Kind == original.Kind {
		s.getElement().setOriginal(original.GetElement())
	}
}

// getElement returns the element of a list or the value of a map.
func (s *Source) getElement() *Source { return s.children[len(s.children)-1] }

// isDerived reports whether the value of s in the struct parent has been converted from a sibling.
func (s *Source) isDerived(parent segment.Value) bool {
	return slices.ContainsFunc(s.origins, func(origin *Source) bool {
		_, isSet := parent.GetChild(origin.values)
		return isSet
	})
}

// getWrittenValue returns the value of s in the struct parent, unless that is null or has been converted from a sibling.
func (s *Source) getWrittenValue(parent segment.Value) (segment.Value, bool) {
	v, isSet := parent.GetChild(s.values)
	return v, isSet && !s.isDerived(parent)
}

// findBranch returns the member of the union v that is set.
func (s *Source) findBranch(v segment.Value) (*Source, segment.Value, bool) {
	for _, branch := range s.children {
		if value, isSet := branch.getWrittenValue(v); isSet {
			return branch, value, true
		}
	}
	return nil, v, false
}

// containsWrittenType is containsType for the columns that the writer binds.
func (s *Source) containsWrittenType(isMatch func(schema.Type) bool) bool {
	if s.original != nil {
		return containsType(s.original, isMatch)
	}
	return isMatch(s.Type) || slices.ContainsFunc(s.children, func(child *Source) bool { return child.containsWrittenType(isMatch) })
}

// containsType reports whether isMatch is true for the type of c or of any column below it.
func containsType(c *schema.Column, isMatch func(schema.Type) bool) bool {
	return isMatch(c.Type) || slices.ContainsFunc(c.Children, func(child *schema.Column) bool { return containsType(child, isMatch) })
}

func isBinary(t schema.Type) bool { return t.Kind == schema.Binary }

func isDecimal(t schema.Type) bool {
	return t.Kind == schema.Decimal || t.SemanticType == schema.DecimalText
}

func isPlainString(t schema.Type) bool { return t == schema.Type{Kind: schema.String} }
