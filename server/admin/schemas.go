package admin

import (
	"slices"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table"
)

// maxSchemaVersions limits the number of versions in a response.
const maxSchemaVersions = 100

// A SchemaVersion is one of a table's Iceberg schemas, described by its changes from the previous schema.
type SchemaVersion struct {
	SchemaID int `json:"schema_id"`
	// Committed is the time of the first snapshot with this schema or a later one. It is zero if that snapshot is not in the table's state.
	Committed time.Time      `json:"committed,omitzero"`
	Changes   []ColumnChange `json:"changes"`
}

// A ColumnChange is a change to one column. The nested fields of an added or dropped column are not listed.
type ColumnChange struct {
	// Kind is added, renamed, widened, described or dropped.
	Kind string `json:"kind"`
	// Column is the column's dotted path.
	Column string `json:"column"`
	// From and To are the old and new type, name or doc, depending on Kind.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// listSchemaVersions returns the table's schema versions, newest first.
func (a *API) listSchemaVersions(r request) (any, error) {
	state, err := r.managedTable.Table.States.ReadState(r.Context())
	if err != nil {
		return nil, err
	}
	mappings, versions := r.managedTable.Table.Mappings, []SchemaVersion{}
	var previous *decode.Mapping
	m, err := mappings.Reload(r.Context())
	for ; err == nil && m.Revision > 0 && len(versions) < maxSchemaVersions; m = previous {
		previous, err = mappings.GetMapping(r.Context(), m.Revision-1)
		isEmpty := m.Revision == 1 && len(m.Columns.Values)+len(m.Columns.Keys) == 0 // it only sets the mapping version
		if err == nil && previous.SchemaID != m.SchemaID && !isEmpty {
			changes := appendColumnChanges([]ColumnChange{}, "", previous.Columns.ListColumns(), m.Columns.ListColumns())
			versions = append(versions, SchemaVersion{m.SchemaID, findCommitTime(state, m.SchemaID), changes})
		}
	}
	return versions, err
}

func findCommitTime(s *table.State, schemaID int) time.Time {
	var previousSequence int64 // of the last snapshot with an older schema
	for _, snapshot := range s.Snapshots {
		if snapshot.SchemaID < schemaID {
			previousSequence = snapshot.Sequence
		} else if snapshot.Sequence == previousSequence+1 {
			return time.UnixMilli(snapshot.TimestampMillis).UTC()
		}
	}
	return time.Time{}
}

func appendColumnChanges(changes []ColumnChange, parent string, before, after []*schema.Column) []ColumnChange {
	unmatched := make(map[int]*schema.Column, len(before))
	for _, c := range before {
		unmatched[c.ID] = c
	}
	for _, c := range after {
		old, path := unmatched[c.ID], parent+c.Name
		if i := slices.IndexFunc(before, func(b *schema.Column) bool { return b.Name == c.Name }); old == nil && i >= 0 && !containsID(after, before[i].ID) {
			changes = append(changes, ColumnChange{"widened", path, before[i].String(), c.String()}) // under a new field id
			delete(unmatched, before[i].ID)
			continue
		}
		if old == nil {
			changes = append(changes, ColumnChange{Kind: "added", Column: path, To: c.String()})
			continue
		}
		delete(unmatched, c.ID)
		for _, change := range []ColumnChange{
			{"renamed", path, old.Name, c.Name}, {"widened", path, old.String(), c.String()}, {"described", path, old.FormatDescription(), c.FormatDescription()},
		} {
			if change.From != change.To {
				changes = append(changes, change)
			}
		}
		changes = appendColumnChanges(changes, path+".", old.Children, c.Children)
	}
	for _, c := range before {
		if unmatched[c.ID] != nil {
			changes = append(changes, ColumnChange{Kind: "dropped", Column: parent + c.Name, From: c.String()})
		}
	}
	return changes
}

func containsID(columns []*schema.Column, id int) bool {
	return slices.ContainsFunc(columns, func(c *schema.Column) bool { return c.ID == id })
}
