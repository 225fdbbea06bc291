// Package changes defines the row that a record gives its key in the namespace latest. It
// unwraps change events, and fills in the columns that an older record's schema lacks.
//
// A transformed segment is rebuilt from its source, so the rules are part of mapping version 2.
package changes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// The field ids of the columns that only saved rows have. Engines never see them.
const (
	KeyHashID = iota + schema.WriterID + 1
	OrderID
)

// A View is the columns that the rows of one mapping have in the namespace latest. It is safe for concurrent use.
type View struct {
	Dialect
	Mapping *decode.Mapping
	// Columns has the members of the struct Dialect.RowID, if there is one, as its Values.
	Columns *schema.Table
	// Layout is that of Columns. SavedLayout has the leaves KeyHashID and OrderID after those.
	Layout, SavedLayout *segment.Layout

	// root is the struct whose members are the row's columns, with the id 0.
	root *schema.Column
	// index has the columns of Layout, and their hidden siblings.
	index      *schema.ColumnIndex
	getWriters func() map[int]*decode.Writer // of values, by number
}

type viewKey struct{}

// GetView returns the view of m.
func GetView(m *decode.Mapping) *View {
	if v, ok := m.Derived.Load(viewKey{}); ok {
		return v.(*View)
	}
	v := &View{Dialect: detectDialect(m.Columns), Mapping: m, Columns: m.Columns, Layout: m.Layout}
	v.root = &schema.Column{Type: schema.Type{Kind: schema.Struct}, Children: m.Columns.Values, Hidden: m.Columns.HiddenValues}
	if row := m.Index.GetColumn(v.RowID); row != nil {
		v.Columns = m.Columns.WithValues(row.Children)
		v.Layout, v.root.Children, v.root.Hidden = v.Columns.BuildLayout(), v.Columns.Values, row.Hidden
	}
	v.SavedLayout = v.Columns.BuildLayout(
		&schema.Column{ID: KeyHashID, Name: "_kafka_key_hash", Type: schema.Type{Kind: schema.Binary}},
		&schema.Column{ID: OrderID, Name: "_kafka_order", Type: schema.Type{Kind: schema.Long}})
	v.index = (&schema.Table{Values: v.Columns.ListColumns(), HiddenValues: v.root.Hidden, HiddenKeys: m.Columns.HiddenKeys}).BuildIndex()
	v.getWriters = sync.OnceValue(func() map[int]*decode.Writer {
		writers := map[int]*decode.Writer{}
		for _, w := range m.NewEdit().ListWriters() {
			if w.Part == decode.Value {
				writers[w.Number] = w
			}
		}
		return writers
	})
	stored, _ := m.Derived.LoadOrStore(viewKey{}, v)
	return stored.(*View)
}

// FindColumn returns the row's top-level column with name, in any case, or nil.
func (v *View) FindColumn(name string) *schema.Column {
	if i := slices.IndexFunc(v.root.Children, func(c *schema.Column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		return v.root.Children[i]
	}
	return nil
}

// listBoundPrimaries returns the ids of the primary columns that bound gives values.
func (v *View) listBoundPrimaries(bound decode.BoundType) map[int]bool {
	ids := make(map[int]bool, len(bound.IDs))
	for _, id := range bound.IDs {
		if primary := v.Mapping.Index.GetPrimary(id); primary != nil {
			ids[primary.ID] = true
		}
	}
	return ids
}

// writerBits is the number of low bits of a schema id in [View.SelectColumns] that identify its writer.
const writerBits = 12

// SelectColumns returns the columns that engines see, and their schema id. For change data, those are
// the columns that the writer of the newest event has, whose number is newestWriter, or 0 if it is not known.
func (v *View) SelectColumns(newestWriter int) (columns *schema.Table, schemaID int) {
	schemaID = v.Mapping.SchemaID << writerBits
	if !v.IsChangeData() {
		return v.Columns, schemaID
	}
	var isBound map[int]bool
	if w := v.getWriters()[newestWriter]; w != nil && len(w.Types) == 1 && newestWriter > 0 && newestWriter < 1<<writerBits {
		for _, bound := range w.Types {
			isBound, schemaID = v.listBoundPrimaries(bound), schemaID|newestWriter
		}
	}
	selected := *v.Columns
	selected.Values = slices.DeleteFunc(slices.Clone(selected.Values), func(c *schema.Column) bool {
		return c.PrimaryID != 0 || (isBound != nil && !isBound[c.ID])
	})
	return &selected, schemaID
}

// Renames maps the earlier name of a top-level column to a later one. Change events do not show that those are one column.
type Renames map[string]string

// resolveRenames returns, by the id of each column that is renamed, the column that has its last name.
func (v *View) resolveRenames(renames Renames) map[int]*schema.Column {
	targets := map[int]*schema.Column{}
	for oldName, newName := range renames {
		source, target := v.FindColumn(oldName), v.FindColumn(newName)
		for range len(renames) { // the bound ends a cycle
			if later := v.FindColumn(renames[newName]); later != nil && later != source {
				newName, target = renames[newName], later
			}
		}
		if source != nil && target != nil && source != target {
			targets[source.ID] = target
		}
	}
	return targets
}

// MapColumns returns a function that gives the id of the column in v that has the values of the top-level column id of any earlier mapping.
func (v *View) MapColumns(renames Renames) func(id int) int {
	targets := v.resolveRenames(renames)
	return func(id int) int {
		if primary := v.Mapping.Index.GetPrimary(id); primary != nil {
			return cmp.Or(targets[primary.ID], primary).ID
		}
		return id
	}
}

// GetSignature returns a hash that is equal for two views if a row that was transformed for one is right for the other.
func (v *View) GetSignature(renames Renames) uint64 {
	hash := xxh3.New()
	_, _ = fmt.Fprintln(hash, v.Mapping.Epoch, v.RowID, v.IsChangeData()) // a write to a hash cannot fail
	visitMembers(v.root, func(_, c *schema.Column) bool {
		if c.Default != "" {
			_, _ = fmt.Fprintln(hash, c.ID, c.Default)
		}
		return true
	})
	targets := v.resolveRenames(renames)
	for _, id := range slices.Sorted(maps.Keys(targets)) {
		_, _ = fmt.Fprintln(hash, id, targets[id].ID)
	}
	return hash.Sum64()
}

// visitMembers calls visit for each primary member of a struct in parent, and for those below it if visit returns true.
func visitMembers(parent *schema.Column, visit func(parent, member *schema.Column) bool) {
	for _, c := range parent.Children {
		if parent.Kind != schema.Struct || (c.PrimaryID == 0 && visit(parent, c)) {
			visitMembers(c, visit)
		}
	}
}
