package convert

import (
	"cmp"
	"slices"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A member is a column of a source struct, with the columns of the target struct that its values go to.
type member struct {
	*Source
	// converter writes to the column that the writer binds if that is visible, and else to the field's primary. It is nil if neither is.
	converter *Converter
	// primaryConverter fills the primary from the target of converter, if that is another column.
	primaryConverter *Converter
	// names are the keys under which _kafka_extra may have the field, and newName the key that it has from now on.
	names   []string
	newName string
}

// getMembers returns the members of the source struct. Those that keep their column are first, so that no other takes it.
func (c *Converter) getMembers() []member {
	if c.members != nil {
		return c.members
	}
	isName, targetsByName := map[string]bool{}, map[string]*schema.Column{}
	for _, source := range c.source.children {
		isName[source.Source] = true
	}
	for _, target := range slices.Backward(c.target.Children) {
		if target.PrimaryID == 0 {
			targetsByName[target.Source] = target
		}
	}
	var moved []member
	for _, source := range c.source.children {
		m := member{Source: source, newName: source.Source}
		m.names = append([]string{source.Source}, slices.DeleteFunc(slices.Clone(source.Aliases), func(alias string) bool { return isName[alias] })...)
		if c.source.ID == c.target.ID {
			c.selectColumns(&m)
		} else if target := targetsByName[source.Source]; target != nil {
			m.converter = c.NewConverter(source, target)
		}
		if m.converter != nil && m.converter.target.ID == source.ID && m.primaryConverter == nil {
			c.members = append(c.members, m)
		} else {
			moved = append(moved, m)
		}
	}
	c.members = append(c.members, moved...)
	return c.members
}

// selectColumns sets the converters of a member of a struct that the target has too.
func (c *Converter) selectColumns(m *member) {
	primary, bound := c.Index.GetPrimary(m.ID), c.Index.GetColumn(cmp.Or(m.original, m.Column).ID)
	if primary == nil || !c.Index.IsVisible(primary.ID) {
		return
	}
	m.newName, m.converter = bound.Source, c.NewConverter(m.Source, primary)
	if bound != primary && c.Index.IsVisible(bound.ID) {
		config := *c.Config
		config.GetSourceColumn = c.Builder.GetColumn
		m.converter, m.primaryConverter = c.NewConverter(m.Source, bound), config.NewConverter(NewWriterSource(bound, c.Builder.GetColumn, c.Writer), primary)
	}
}

// convertMembers converts each field of the struct v, and updates extra, which has that struct's members in _kafka_extra.
func (c *Converter) convertMembers(v segment.Value, extra *Extra) {
	members := c.getMembers()
	var remaining map[string]*Extra // by new name, which may be the old name of another field
	convert := func(m *member, value segment.Value, isSet bool) {
		flagged := m.takeExtra(extra)
		if !isSet && flagged == nil {
			return
		}
		if rest := c.convertMember(m, value, isSet, flagged); rest != nil {
			if remaining == nil {
				remaining = map[string]*Extra{}
			}
			remaining[m.newName] = rest
		}
	}
	for i := range members {
		if value, isSet := members[i].getWrittenValue(v); isSet {
			convert(&members[i], value, true)
		}
	}
	if extra == nil {
		return
	}
	for i := range members {
		if members[i].PrimaryID == 0 {
			convert(&members[i], segment.Value{}, false)
		}
	}
	for _, retired := range c.source.Hidden {
		if retired.PrimaryID == 0 && extra.getMember(retired.Source) != nil {
			c.addFlag(format.Flag{Name: retired.Source})
		}
	}
	for name, rest := range remaining {
		extra.setMember(name, rest)
	}
}

// takeExtra removes the field's value from parent, and returns it. It returns nil if there is none.
func (m *member) takeExtra(parent *Extra) *Extra {
	for _, name := range m.names {
		if flagged := parent.getMember(name); flagged != nil {
			parent.setMember(name, nil)
			return flagged
		}
	}
	return nil
}

// convertMember is [Converter.mergeValue] for all the columns of m.
func (c *Converter) convertMember(m *member, v segment.Value, isSet bool, extra *Extra) *Extra {
	// In mapping version 1 each column is a field by itself, so the primary may have a value of its own.
	switch isAvailable := m.converter != nil && !m.converter.output.IsSet(); {
	case !isAvailable && extra != nil:
		c.addFlag(format.Flag{Name: m.newName})
		return NewExtra(m.appendWholeValue(nil, v, isSet, extra))
	case !isAvailable:
		c.addFlag(format.Flag{Name: m.newName, Path: v.GetPath(), JSON: m.AppendJSON(nil, v, nil)})
		return nil
	}
	rest := m.converter.mergeValue(v, isSet, extra)
	if m.primaryConverter != nil && m.converter.output.IsSet() && !m.primaryConverter.output.IsSet() {
		m.primaryConverter.Convert(m.converter.output.GetLastValue())
	}
	return rest
}
