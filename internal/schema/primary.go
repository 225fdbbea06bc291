package schema

import (
	"cmp"
	"slices"
)

// In mapping version 2, a field has one column for each type that it has had. These are siblings, and form a group.
// The group's primary column has the field's name and every value that converts exactly. Each other column
// has the primary's id as its PrimaryID, and only the values that were written with its type.
//
// A column is hidden, and absent from the Iceberg and Parquet schemas, if its group has a fixed type, or if no
// record needs it. It stays in the table so that bindings remain valid and old segments can be converted.

// A resolver selects the primary column of each group, and separates the hidden columns from the visible ones.
type resolver struct {
	*Table
	// keepsPrimaries leaves a primary in its role if a record has used it, unless it is retired.
	keepsPrimaries bool
	// isChangeData means that the records are Debezium's events.
	isChangeData bool
}

// ResolvePrimaries makes the newest type of each field its primary. [Table.Bind] never replaces a primary that
// a writer still uses, so that one revision can decode a new writer's records into the old column.
func (t *Table) ResolvePrimaries() {
	t.mergeHiddenColumns()
	t.resolveColumns(false)
}

// mergeHiddenColumns appends the hidden columns to their siblings. resolveColumns separates them again.
func (t *Table) mergeHiddenColumns() {
	t.Values, t.HiddenValues = mergeSiblings(t.Values, t.HiddenValues), nil
	t.Keys, t.HiddenKeys = mergeSiblings(t.Keys, t.HiddenKeys), nil
}

func mergeSiblings(visible, hidden []*Column) []*Column {
	all := slices.Concat(visible, hidden)
	for i, c := range all {
		c.wasHidden = i >= len(visible)
		c.Children, c.Hidden = mergeSiblings(c.Children, c.Hidden), nil
	}
	return all
}

func (t *Table) resolveColumns(keepsPrimaries bool) {
	hasField := func(name string) bool {
		return slices.ContainsFunc(t.Values, func(c *Column) bool { return c.Source == name })
	}
	isChangeData := (hasField("op") && hasField("after")) || hasField("__op") || hasField("__deleted")
	r, paths := resolver{t, keepsPrimaries, isChangeData}, newFixedPaths(t.FixedTypes)
	t.Keys, t.HiddenKeys = r.resolveSiblings(t.Keys, paths, func(string) bool { return false })
	isKey := newNameMatcher(t.Keys)
	t.Values, t.HiddenValues = r.resolveSiblings(t.Values, paths, func(name string) bool { return t.isReserved(name) || isKey(name) })
	if c := t.FindColumn(t.TimeColumn); c != nil && (c.Kind == Timestamp || c.Kind == TimestampTZ) {
		c.IsPartitionSource = true
	}
}

func (r *resolver) resolveSiblings(columns []*Column, paths fixedPaths, isUnavailable func(string) bool) (visible, hidden []*Column) {
	groups := groupColumns(columns)
	indexes := make(map[*Column]int, len(columns))
	for i, c := range columns {
		indexes[c] = i
	}
	setPrimary := func(g *group, primary *Column) {
		previous := g.primary
		if previous != nil && previous != primary && previous.Source == primary.Source {
			primary.Name, previous.Name = previous.Name, ""
		}
		if previous != nil && indexes[previous] < indexes[primary] && (primary.IsRetired || !previous.isUsed()) {
			i, j := indexes[previous], indexes[primary] // previous is about to be hidden, so primary takes its position
			columns[i], columns[j], indexes[primary], indexes[previous] = primary, previous, i, j
		}
		g.primary = primary
		for _, c := range g.columns {
			c.PrimaryID = primary.ID
		}
		primary.PrimaryID = 0
	}
	isVisible := map[*Column]bool{}
	selectVisible := func() {
		for _, g := range groups {
			for _, c := range g.columns {
				isVisible[c] = g.isVisible(c)
			}
		}
		visible = slices.DeleteFunc(slices.Clone(columns), func(c *Column) bool { return !isVisible[c] })
		assignNames(visible, isUnavailable)
	}
	for _, g := range groups {
		setPrimary(g, r.selectPrimary(g))
	}
	selectVisible()
	for _, g := range groups { // paths match the names that were just assigned
		fixed := r.findFixedColumn(g, paths.enterChild(g.primary.Name))
		if fixed == nil {
			continue
		}
		if _, exists := indexes[fixed]; !exists {
			indexes[fixed], columns, g.columns = len(columns), append(columns, fixed), append(g.columns, fixed)
		}
		setPrimary(g, fixed)
	}
	if len(r.FixedTypes) > 0 {
		selectVisible()
	}
	for _, c := range columns {
		if isVisible[c] {
			r.resolveChildren(c, paths.enterChild(c.Name))
		} else {
			hidden = append(hidden, c)
			r.resolveChildren(c, nil)
		}
	}
	return visible, hidden
}

func (r *resolver) resolveChildren(c *Column, paths fixedPaths) {
	if element := c.GetElement(); element != nil {
		r.resolveChildren(element, paths.enterElement(element))
	}
	if c.Kind != Struct {
		return
	}
	c.Children, c.Hidden = r.resolveSiblings(c.Children, paths, func(string) bool { return false })
	if len(c.Children) == 0 { // Parquet has no empty groups
		r.LastID++
		c.Children = []*Column{{ID: r.LastID, Name: emptyStructMember, Source: emptyStructMember, Type: Type{Kind: Boolean}}}
	}
}

// selectPrimary returns the primary of g, disregarding any path that is not yet applied to g.
func (r *resolver) selectPrimary(g *group) *Column {
	for _, c := range g.columns {
		if r.FixedTypes[c.FixedPath] == "" {
			c.FixedPath, c.FixedDepth = "", 0
		}
	}
	if g.primary != nil && (g.primary.FixedPath != "" || (r.keepsPrimaries && g.primary.isUsed())) {
		return g.primary
	}
	// After a crash, Debezium sends old events again. Their schema is a new version if it has a newer
	// default, and no version follows it. So a field returns to an earlier type only if that is not narrower.
	newest := g.columns[0]
	for _, c := range g.columns[1:] {
		if r.isChangeData && c.isUsed() && newest.FirstRank < c.FirstRank && containsType(c.Type, newest.Type) {
			newest = c
		}
	}
	return newest
}

// containsType reports whether every value of the primitive type narrow converts exactly to wide.
func containsType(wide, narrow Type) bool {
	integerDigits := map[Kind]int{Int: 10, Long: 19, Decimal: narrow.Precision - narrow.Scale}
	digitCount, isExactNumber := integerDigits[narrow.Kind]
	switch wide.Kind {
	case String:
		return wide.SemanticType != JSONText && (isExactNumber || wide.SemanticType == "") && !slices.Contains([]Kind{Struct, List, Map}, narrow.Kind)
	case Decimal:
		return isExactNumber && wide.Scale >= narrow.Scale && wide.Precision-wide.Scale >= digitCount
	default:
		return (wide.Kind == Double && narrow.Kind == Int) || (wide.Kind == Timestamp && narrow.Kind == Date)
	}
}

// findFixedColumn returns the column that has the fixed type of g, creating it if necessary, or nil if g has no such type.
func (r *resolver) findFixedColumn(g *group, paths fixedPaths) *Column {
	newest := g.columns[0]
	path, depth := paths.findPath(newest)
	if path == "" { // a path stays in effect after its column is renamed
		path, depth = g.primary.FixedPath, g.primary.FixedDepth
	}
	fixedType, err := ParseFixedType(r.FixedTypes[path])
	if err != nil || newest.Event {
		return nil
	}
	fixed := buildFixedColumn(newest, depth, fixedType)
	if i := slices.IndexFunc(g.columns, func(c *Column) bool { return hasSameType(c, fixed) }); i >= 0 {
		fixed = g.columns[i]
	} else {
		fixed.IsRetired = true
		r.assignIDs(fixed)
	}
	g.primary.FixedPath, g.primary.FixedDepth = "", 0
	fixed.FixedPath, fixed.FixedDepth = path, depth
	if fixed.IsRetired {
		fixed.Source, fixed.Aliases, fixed.Number, fixed.Doc, fixed.Rank = newest.Source, newest.Aliases, newest.Number, newest.Doc, newest.Rank
	}
	return fixed
}

func (r *resolver) assignIDs(c *Column) {
	r.LastID++
	c.ID = r.LastID
	for _, child := range c.Children {
		r.assignIDs(child)
	}
}

// hasSameType compares a with b, which contains no struct.
func hasSameType(a, b *Column) bool {
	return a.Type == b.Type && a.Unit == b.Unit && slices.EqualFunc(a.Children, b.Children, hasSameType)
}

// isUsed reports whether a current writer that some record has used binds c.
func (c *Column) isUsed() bool { return !c.IsProvisional && !c.IsRetired }

// getUsageOrder is lower for a column that a field should rather be bound to, or be named after.
func (c *Column) getUsageOrder() int {
	switch {
	case c.IsRetired:
		return 2
	case c.IsProvisional:
		return 1
	default:
		return 0
	}
}

// A group is the columns of one field, with the newest type that a record has used first.
type group struct {
	columns []*Column
	primary *Column // nil if no column of the group has been visible
}

func (g *group) isVisible(c *Column) bool {
	if c == g.primary {
		return !c.IsRetired || c.FixedPath != "" || c.containsPartitionSource()
	}
	return (c.isUsed() && g.primary.FixedPath == "") || c.containsPartitionSource()
}

// containsPartitionSource reports whether hiding c would leave a partition spec without its source column.
func (c *Column) containsPartitionSource() bool {
	return c.IsPartitionSource || (c.Kind == Struct && slices.ContainsFunc(c.Children, (*Column).containsPartitionSource))
}

// groupColumns groups siblings by field: by number, by name, or by an alias that joins two different types.
func groupColumns(columns []*Column) (groups []*group) {
	ordered := slices.Clone(columns)
	slices.SortStableFunc(ordered, func(a, b *Column) int {
		return cmp.Or(cmp.Compare(a.getUsageOrder(), b.getUsageOrder()), cmp.Compare(b.Rank, a.Rank), cmp.Compare(b.ID, a.ID))
	})
	byNumber, byName, byAlias := map[int]*group{}, map[string]*group{}, map[string]*group{}
	for _, c := range ordered {
		var g *group
		if !c.Event {
			g = cmp.Or(byNumber[c.Number], byName[c.Source])
		}
		aliased := []*group{byAlias[c.Source]}
		for _, alias := range c.Aliases {
			aliased = append(aliased, byName[alias])
		}
		for _, candidate := range aliased {
			if g == nil && candidate != nil && c.isRenamedFrom(candidate.columns[0]) {
				g = candidate
			}
		}
		if g == nil {
			g = new(group)
			groups = append(groups, g)
		}
		g.columns = append(g.columns, c)
		if g.primary == nil && c.PrimaryID == 0 && c.Name != "" && !c.wasHidden {
			g.primary = c
		}
		if c.Event {
			continue
		}
		byName[c.Source] = cmp.Or(byName[c.Source], g)
		if c.Number != 0 {
			byNumber[c.Number] = cmp.Or(byNumber[c.Number], g)
		}
		for _, alias := range c.Aliases {
			byAlias[alias] = cmp.Or(byAlias[alias], g)
		}
	}
	return groups
}

// isRenamedFrom reports whether c and other, one of which has the name of the other as an alias, are one field.
// If they are of one version or have one type, then a record can have both, or else they would be one column.
func (c *Column) isRenamedFrom(other *Column) bool {
	return !c.Event && (!c.isUsed() || (c.Rank != other.Rank && !hasSameType(c, other)))
}

// RetireColumns marks the outermost columns for which shouldRetire returns true as no longer written.
func (t *Table) RetireColumns(shouldRetire func(*Column) bool) {
	t.mergeHiddenColumns()
	var retire func(columns []*Column)
	retire = func(columns []*Column) {
		for _, c := range columns {
			if !c.IsRetired && shouldRetire(c) {
				c.IsRetired = true
			} else if !c.IsRetired {
				retire(c.Children)
			}
		}
	}
	retire(t.Values)
	retire(t.Keys)
	t.resolveColumns(true)
}
