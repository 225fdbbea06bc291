package schema

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// The field ids of the columns that Frazil adds.
const (
	PartitionID = iota + 1
	OffsetID
	TimestampID
	KeyID
	HeadersID
	HeaderID
	HeaderKeyID
	HeaderValueID
	ValueID
	ErrorID
	TombstoneID
	ExtraID
	TypeID
	GenerationID
	WriterID

	firstPayloadID = 101
)

// KeyColumn is the name of the decoded key.
const KeyColumn = "_kafka_key_decoded"

const (
	generationColumn = "_kafka_generation"
	writerColumn     = "_kafka_writer"
	// emptyStructMember is the only member of a struct that has no fields.
	emptyStructMember = "_empty"
)

// A Column is a column of a table, at any depth.
type Column struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	Type
	Required bool      `json:"required,omitempty"`
	Children []*Column `json:"children,omitempty"`

	// The next fields come from the highest-ranked writer schema that has the column.
	// Source is the field's name in that schema.
	Source  string   `json:"source,omitempty"`
	Aliases []string `json:"aliases,omitempty"`
	Number  int      `json:"number,omitempty"`
	Doc     string   `json:"doc,omitempty"`
	Rank    int64    `json:"rank,omitempty"`
	// Event marks a struct that contains the fields of one event type. It corresponds to no schema field.
	Event bool `json:"event,omitempty"`

	// The remaining fields require mapping version 2. The comment in primary.go defines their terms.

	// Hidden are the members of a struct that engines do not see.
	Hidden []*Column `json:"hidden,omitempty"`
	// PrimaryID is the id of the sibling that has this column's values converted, or 0 if this is the primary.
	PrimaryID int `json:"primary,omitempty"`
	// IsProvisional means that only schema versions which no record has used have the field with this type.
	IsProvisional bool `json:"provisional,omitempty"`
	// IsRetired means that no current writer has the field with this type.
	IsRetired bool `json:"retired,omitempty"`
	// IsPartitionSource means that a partition spec may refer to the column, so it is never hidden.
	IsPartitionSource bool `json:"partition_source,omitempty"`
	// FixedPath is the key in [Table.FixedTypes] that fixes the type of the column, or of its element at FixedDepth.
	FixedPath  string `json:"fixed_path,omitempty"`
	FixedDepth int    `json:"fixed_depth,omitempty"`
	// Unit is set if a timestamp column takes numbers.
	Unit EpochUnit `json:"unit,omitempty"`
	// Default is the [Field.Default] of the first schema version that has the field, whose rank is FirstRank.
	Default   string `json:"default,omitempty"`
	FirstRank int64  `json:"first_rank,omitempty"`

	wasHidden bool // before the last call of [Table.mergeHiddenColumns]
}

// GetElement returns the element of a list or the value of a map. It returns nil for any other column.
func (c *Column) GetElement() *Column {
	if c.Kind != List && c.Kind != Map {
		return nil
	}
	return c.Children[len(c.Children)-1]
}

// An Event is one type of record in a topic.
type Event struct {
	Names     []string `json:"names"`
	InSubject bool     `json:"in_subject,omitempty"`
	// Column is the id of the struct that contains its fields, or 0 if they are top-level columns.
	Column int `json:"column,omitempty"`

	// The remaining fields require mapping version 2.

	// UsedNames are the Names that records have had.
	UsedNames []string `json:"used_names,omitempty"`
	// Fields are the top-level field names of its newest version that is its schema's only type, and Rank is that version's.
	Fields []string `json:"fields,omitempty"`
	Rank   int64    `json:"rank,omitempty"`
}

// A Table is the columns of a table at one time. Columns are added, renamed,
// widened and hidden, and a field id is never used for another field or an incompatible type.
type Table struct {
	Values []*Column `json:"values,omitempty"`
	Keys   []*Column `json:"keys,omitempty"`
	Events []Event   `json:"events,omitempty"`
	Extra  bool      `json:"extra,omitempty"`
	LastID int       `json:"last_id"`

	// IsVersion2 selects the rules of mapping version 2, which the remaining fields require.
	IsVersion2 bool `json:"version2,omitempty"`
	// HasGeneration adds the column _kafka_generation.
	HasGeneration    bool      `json:"generation,omitempty"`
	LastWriterNumber int       `json:"last_writer,omitempty"`
	HiddenValues     []*Column `json:"hidden_values,omitempty"`
	HiddenKeys       []*Column `json:"hidden_keys,omitempty"`
	// FixedTypes maps the dotted path of a column to a type that [ParseFixedType] accepts. The map is immutable.
	FixedTypes map[string]string `json:"fixed_types,omitempty"`
	// TimeColumn is the path of the column that determines buckets, if that is not the record's timestamp.
	TimeColumn string `json:"time_column,omitempty"`
}

// NewTable returns a table that has only the _kafka_* columns.
func NewTable() *Table { return &Table{LastID: firstPayloadID - 1} }

// Clone returns a copy that the caller may modify.
func (t *Table) Clone() *Table {
	c := *t
	c.Values, c.Keys, c.Events = cloneColumns(t.Values), cloneColumns(t.Keys), slices.Clone(t.Events)
	c.HiddenValues, c.HiddenKeys = cloneColumns(t.HiddenValues), cloneColumns(t.HiddenKeys)
	return &c
}

func cloneColumns(columns []*Column) []*Column {
	var out []*Column
	for _, c := range columns {
		clone := *c
		clone.Children, clone.Hidden = cloneColumns(c.Children), cloneColumns(c.Hidden)
		out = append(out, &clone)
	}
	return out
}

// WithValues returns a table that has the same Keys, and copies of columns as its Values.
func (t *Table) WithValues(columns []*Column) *Table {
	c := &Table{Values: cloneColumns(columns), Keys: t.Keys, Extra: t.Extra, LastID: t.LastID, IsVersion2: t.IsVersion2, HasGeneration: t.HasGeneration}
	sources := make([]string, len(columns))
	for i, column := range c.Values { // assign names from Name only, which is what engines have seen
		sources[i], column.Source, column.Rank = column.Source, column.Name, 0
	}
	assignNames(c.Values, c.isReserved)
	for i, column := range c.Values {
		column.Source = sources[i]
	}
	return c
}

// WithGeneration returns a copy that has the column _kafka_generation. A field of that name gets a suffix.
func (t *Table) WithGeneration() *Table {
	c := t.Clone()
	c.HasGeneration = true
	c.assignValueNames()
	return c
}

func (t *Table) assignValueNames() {
	isKey := newNameMatcher(t.Keys)
	assignNames(t.Values, func(name string) bool { return t.isReserved(name) || isKey(name) })
}

func (t *Table) isReserved(name string) bool {
	return isReserved(name) || (t.HasGeneration && name == generationColumn) || (t.IsVersion2 && name == writerColumn)
}

// ListColumns returns the top-level columns that engines see.
func (t *Table) ListColumns() []*Column { return t.listTopLevelColumns(t.HasTypeColumn()) }

// HasTypeColumn reports whether [Table.ListColumns] includes _kafka_type.
func (t *Table) HasTypeColumn() bool {
	return len(t.Events) > 1 || (len(t.Events) == 1 && len(t.Events[0].UsedNames) > 1)
}

// listTopLevelColumns returns the payload and _kafka_* columns in schema order. Segments always
// store _kafka_type, so that existing rows have a value when a second event type exposes the column.
func (t *Table) listTopLevelColumns(includeTypeColumn bool) []*Column {
	newColumn := func(id int, name string, kind Kind, doc string, children ...*Column) *Column {
		return &Column{ID: id, Name: name, Type: Type{Kind: kind}, Doc: doc, Children: children}
	}
	markRequired := func(c *Column) *Column {
		c.Required = true
		return c
	}
	errorDoc := "Why the key or value was not decoded."
	if t.IsVersion2 {
		errorDoc = "Why the key or value was not decoded, or which of its values are flagged."
	}
	all := append(slices.Clone(t.Values),
		markRequired(newColumn(PartitionID, "_kafka_partition", Int, "The record's partition.")),
		markRequired(newColumn(OffsetID, "_kafka_offset", Long, "The record's offset.")),
		newColumn(TimestampID, "_kafka_timestamp", TimestampTZ, "The record's timestamp, if it has one."),
		newColumn(KeyID, "_kafka_key", Binary, "The raw key."))
	all = append(append(all, t.Keys...),
		newColumn(HeadersID, "_kafka_headers", List, "The headers, in order.",
			markRequired(newColumn(HeaderID, "element", Struct, "",
				markRequired(newColumn(HeaderKeyID, "key", String, "")),
				newColumn(HeaderValueID, "value", Binary, "")))),
		newColumn(ValueID, "_kafka_value", Binary, "The raw value, where it was not decoded."),
		newColumn(ErrorID, "_kafka_error", String, errorDoc),
		markRequired(newColumn(TombstoneID, "_kafka_tombstone", Boolean, "Whether the value was null.")))
	if t.Extra {
		all = append(all, newColumn(ExtraID, "_kafka_extra", String, "What fitted no column, as a JSON object."))
	}
	if t.HasGeneration {
		all = append(all, newColumn(GenerationID, generationColumn, Int,
			"How many times the partition's log had been discontinuous when the record was read, or null if never."))
	}
	if includeTypeColumn {
		all = append(all, newColumn(TypeID, "_kafka_type", String, "The record's event type."))
	}
	return all
}

// FindColumn returns the column at a dotted path through structs, or nil.
func (t *Table) FindColumn(path string) *Column {
	c := &Column{Type: Type{Kind: Struct}, Children: t.ListColumns()}
	for name := range strings.SplitSeq(path, ".") {
		i := slices.IndexFunc(c.Children, func(child *Column) bool { return foldCase(child.Name) == foldCase(name) })
		if i < 0 || c.Kind != Struct {
			return nil
		}
		c = c.Children[i]
	}
	return c
}

// FormatDescription returns Doc, followed by the semantic type, if any, and the source name, if it differs from Name.
func (c *Column) FormatDescription() string {
	text := c.Doc
	appendNote := func(s string) {
		if text != "" {
			text += " "
		}
		text += "(" + s + ")"
	}
	if c.SemanticType != "" {
		appendNote(string(c.SemanticType))
	}
	if c.Unit != "" {
		appendNote("from epoch " + string(c.Unit))
	}
	if c.Source != "" && c.Source != c.Name {
		appendNote("source name: " + c.Source)
	}
	return text
}

// Equal reports whether t and o have the same stored form.
func (t *Table) Equal(o *Table) bool {
	if t == o {
		return true
	}
	a, _ := json.Marshal(t) // a Table has no value that fails
	b, _ := json.Marshal(o)
	return bytes.Equal(a, b)
}

// GetMaxRank returns the highest Rank of a top-level column.
func (t *Table) GetMaxRank() (rank int64) {
	for _, c := range slices.Concat(t.Values, t.Keys) {
		rank = max(rank, c.Rank)
	}
	return rank
}

// HasSameColumns reports whether t and o have identical Iceberg and Parquet schemas.
func (t *Table) HasSameColumns(o *Table) bool {
	return t.IsVersion2 == o.IsVersion2 && areColumnsEqual(t.ListColumns(), o.ListColumns())
}

func areColumnsEqual(a, b []*Column) bool {
	return slices.EqualFunc(a, b, func(x, y *Column) bool {
		return x.ID == y.ID && x.Name == y.Name && x.Type == y.Type &&
			x.FormatDescription() == y.FormatDescription() && areColumnsEqual(x.Children, y.Children)
	})
}

func countLeaves(columns []*Column) (count int) {
	for _, c := range columns {
		count += max(1, countLeaves(c.Children))
	}
	return count
}
