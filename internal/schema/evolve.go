package schema

import (
	"cmp"
	"fmt"
	"slices"
)

var errTooMuchText = fmt.Errorf("its names and docs take more than %d MiB", maxRecordTypeTextBytes>>20)

// A Writer describes how a writer schema relates to the other schemas of its topic.
type Writer struct {
	// Rank orders schema versions. The highest Rank determines column names and docs.
	Rank int64
	// InSubject means that the schema is a version of the topic's own subject.
	InSubject bool
	// ForceStruct puts a new event type in a struct even if it is the table's first.
	ForceStruct bool

	// The remaining fields require mapping version 2.

	// IsProvisional means that no record has used the type. Binding it renames or promotes no column that one has used.
	IsProvisional bool
	// IsOnlyType means that the schema expects its topic to have no other type.
	IsOnlyType bool
}

// A Binding maps the fields of a record type to column ids. It remains valid as the table evolves.
type Binding struct {
	// Root is the id of the struct that contains the fields, or 0 if there is none.
	Root int `json:"root,omitempty"`
	// IDs has the column id of each field, in the order of [RecordType.AllFields].
	IDs []int `json:"ids"`
}

// Bind evolves t so that it has a column for every field of recordType. After an error the caller must discard t.
func (t *Table) Bind(recordType *RecordType, w Writer) (Binding, error) {
	if recordType.countTextBytes() > maxRecordTypeTextBytes {
		return Binding{}, errTooMuchText
	}
	b := t.newBinder(w)
	event := t.findOrAddEvent(recordType, w)
	if event.Column == 0 {
		t.Values = b.bindStructFields(t.Values, recordType.Fields)
	} else {
		eventColumn := t.Values[slices.IndexFunc(t.Values, func(c *Column) bool { return c.ID == event.Column })]
		b.bindChildren(eventColumn, &Field{Children: recordType.Fields})
	}
	t.Extra = t.Extra || recordType.IsOpen
	if !t.IsVersion2 {
		t.assignValueNames()
	}
	return b.buildBinding(recordType, event.Column)
}

// BindKey is Bind for keys, which map to a single top-level column.
func (t *Table) BindKey(recordType *RecordType, w Writer) (Binding, error) {
	if recordType.countTextBytes() > maxRecordTypeTextBytes {
		return Binding{}, errTooMuchText
	}
	b := t.newBinder(w)
	key := &Field{Type: Type{Kind: Struct}, Children: recordType.Fields}
	if recordType.IsSingleValue {
		valueField := *recordType.Fields[0]
		key = &valueField
	}
	key.Name = KeyColumn
	t.Keys = b.bindStructFields(t.Keys, []*Field{key})
	b.assignNames(t.Keys, newNameMatcher(t.Values))
	if recordType.IsSingleValue {
		b.columnIDs[recordType.Fields[0]] = b.columnIDs[key]
		return b.buildBinding(recordType, 0)
	}
	return b.buildBinding(recordType, b.columnIDs[key])
}

func appendMissing(a, b []string) []string {
	for _, s := range b {
		if !slices.Contains(a, s) {
			a = append(slices.Clip(a), s)
		}
	}
	return a
}

type binder struct {
	*Table
	writer    Writer
	columnIDs map[*Field]int
}

func (t *Table) newBinder(w Writer) *binder {
	t.mergeHiddenColumns()
	return &binder{Table: t, writer: w, columnIDs: map[*Field]int{}}
}

// assignNames names columns in mapping version 1. In version 2, that follows the choice of their primaries.
func (b *binder) assignNames(columns []*Column, isUnavailable func(string) bool) {
	if !b.IsVersion2 {
		assignNames(columns, isUnavailable)
	}
}

func (b *binder) buildBinding(recordType *RecordType, rootID int) (Binding, error) {
	if b.IsVersion2 {
		b.resolveColumns(true)
	}
	if leafCount := countLeaves(b.Values) + countLeaves(b.Keys); leafCount > MaxColumns {
		return Binding{}, fmt.Errorf("it would give the table %d columns; the limit is %d", leafCount, MaxColumns)
	}
	binding := Binding{Root: rootID}
	for f := range recordType.AllFields() {
		binding.IDs = append(binding.IDs, b.columnIDs[f])
	}
	return binding, nil
}

// bindStructFields matches fields to columns, and returns columns with any new ones appended. It matches
// by number and name before aliases, so an alias cannot match the column of a field whose name is unchanged.
func (b *binder) bindStructFields(columns []*Column, fields []*Field) []*Column {
	byName, byAlias, byNumber := map[string][]*Column{}, map[string][]*Column{}, map[int][]*Column{}
	for _, c := range slices.SortedStableFunc(slices.Values(columns), func(x, y *Column) int { return x.getUsageOrder() - y.getUsageOrder() }) {
		byName[c.Source] = append(byName[c.Source], c)
		byNumber[c.Number] = append(byNumber[c.Number], c)
		for _, alias := range c.Aliases {
			byAlias[alias] = append(byAlias[alias], c)
		}
	}
	matches, isMatched := map[*Field]*Column{}, map[*Column]bool{}
	matchField := func(f *Field, candidates []*Column) {
		if matches[f] != nil {
			return
		}
		for _, c := range candidates {
			renumbered := f.Number != 0 && c.Number != 0 && f.Number != c.Number
			if !isMatched[c] && !c.Event && !renumbered && b.canBind(c, f) {
				matches[f], isMatched[c] = c, true
				return
			}
		}
	}
	for _, f := range fields {
		if f.Number != 0 {
			matchField(f, byNumber[f.Number])
		}
		matchField(f, byName[f.Name])
	}
	for _, f := range fields {
		matchField(f, byAlias[f.Name])
		for _, alias := range f.Aliases {
			matchField(f, byName[alias])
			matchField(f, byAlias[alias])
		}
	}
	for _, f := range fields {
		c := matches[f]
		if c == nil {
			c = b.newColumn(f)
			c.IsProvisional = b.writer.IsProvisional
			columns = append(columns, c)
		}
		b.updateColumnMetadata(c, f)
		b.bindField(c, f)
	}
	return columns
}

func (b *binder) newColumn(f *Field) *Column {
	b.LastID++
	return &Column{ID: b.LastID, Type: f.Type, Rank: b.writer.Rank}
}

// updateColumnMetadata copies f's name, number and doc to c, unless c has a higher Rank, or only f is provisional.
// The aliases of f, and the superseded name of an unnumbered field, are added to c.Aliases.
func (b *binder) updateColumnMetadata(c *Column, f *Field) {
	previousName := f.Name
	isFirstUse := !b.writer.IsProvisional && !c.isUsed()
	if isFirstUse || (b.writer.IsProvisional == c.IsProvisional && b.writer.Rank >= c.Rank) {
		previousName = c.Source
		c.Source, c.Number, c.Doc, c.Rank = f.Name, f.Number, f.Doc, b.writer.Rank
		c.IsProvisional, c.IsRetired = b.writer.IsProvisional, false
	}
	if b.IsVersion2 {
		c.updateDefault(f, b.writer.Rank)
	}
	c.Aliases = appendMissing(c.Aliases, f.Aliases)
	if previousName != "" && previousName != c.Source && f.Number == 0 {
		c.Aliases = appendMissing(c.Aliases, []string{previousName})
	}
}

// updateDefault takes the default of f, unless an earlier version than rank has the column.
func (c *Column) updateDefault(f *Field, rank int64) {
	if rank <= cmp.Or(c.FirstRank, c.Rank) {
		c.Default, c.FirstRank = f.Default, rank
	}
}

// AdoptBinding records what mapping version 2 stores about a record type that version 1 has bound.
func (t *Table) AdoptBinding(recordType *RecordType, binding Binding, w Writer) {
	index, ids := t.BuildIndex(), binding.IDs
	for f := range recordType.AllFields() {
		if c := index.GetColumn(ids[0]); c != nil {
			c.updateDefault(f, w.Rank)
		}
		ids = ids[1:]
	}
	if i := t.findEvent(recordType, w); i >= 0 && w.IsOnlyType && t.Events[i].Column == binding.Root {
		t.Events[i].Fields, t.Events[i].Rank = recordType.listFieldNames(), w.Rank
	}
}

func (b *binder) bindField(c *Column, f *Field) {
	b.columnIDs[f] = c.ID
	c.Type, _ = promoteType(c.Type, f.Type)
	b.bindChildren(c, f)
}

func (b *binder) bindChildren(c *Column, f *Field) {
	switch c.Kind {
	case Struct:
		c.Children = b.bindStructFields(c.Children, f.Children)
		if len(c.Children) == 0 {
			// Parquet has no empty groups.
			c.Children = b.bindStructFields(nil, []*Field{{Name: emptyStructMember, Type: Type{Kind: Boolean}}})
		}
		b.assignNames(c.Children, func(string) bool { return false })
	case List, Map:
		names := []string{"element"}
		if c.Kind == Map {
			names = []string{"key", "value"}
		}
		for i, child := range f.Children {
			if i == len(c.Children) {
				c.Children = append(c.Children, b.newColumn(child))
				c.Children[i].Name, c.Children[i].Required = names[i], names[i] == "key"
			}
			b.bindField(c.Children[i], child)
		}
	}
}

// canBind reports whether c can store the values of f. Only a writer that a record has used promotes a column
// that one has used, so that the result does not depend on whether a version was registered before or after those records.
func (b *binder) canBind(c *Column, f *Field) bool {
	switch {
	case c.IsRetired && b.writer.IsProvisional:
		return false
	case c.IsRetired || (c.IsProvisional && !b.writer.IsProvisional):
		return isCompatible(c, f, func(column, field Type) bool { return column == field })
	}
	mayPromote := c.FixedPath == "" && c.IsProvisional == b.writer.IsProvisional
	return isCompatible(c, f, func(column, field Type) bool {
		promoted, ok := promoteType(column, field)
		return ok && (mayPromote || promoted == column)
	})
}

// isCompatible reports whether canStore is true for the types of c and f, and for those of their elements.
func isCompatible(c *Column, f *Field, canStore func(column, field Type) bool) bool {
	if c.Unit != "" || !canStore(c.Type, f.Type) {
		return false
	}
	switch c.Kind {
	case List:
		return isCompatible(c.Children[0], f.Children[0], canStore)
	case Map: // Iceberg cannot change a key's type
		return c.Children[0].Type == f.Children[0].Type && isCompatible(c.Children[1], f.Children[1], canStore)
	default:
		return true
	}
}

// promoteType returns the wider of a and b, and whether Iceberg can promote one to the other.
func promoteType(a, b Type) (Type, bool) {
	switch {
	case a.SemanticType != b.SemanticType || a.Scale != b.Scale:
		return a, false
	case a.Kind == b.Kind:
		a.Precision = max(a.Precision, b.Precision)
		return a, true
	case a.Kind == Int && b.Kind == Long, a.Kind == Float && b.Kind == Double:
		return b, true
	default:
		return a, (a.Kind == Long && b.Kind == Int) || (a.Kind == Double && b.Kind == Float)
	}
}
