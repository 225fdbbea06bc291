package changes

import (
	"slices"

	"github.com/frazil-io/frazil/internal/schema"
)

// A Dialect has the field ids of the columns by which a topic's records describe changes to rows.
// An id is 0 if there is no such column. The zero value describes plain records, each of which is its key's row.
type Dialect struct {
	// RowID and BeforeID are the structs with a row's new and old values. Without RowID, the new values are top-level columns.
	RowID, BeforeID int
	// OpID has the name of an [Op], and DeletedID is true for a delete.
	OpID, DeletedID int
	// The position of a change in its database's log is LSNID, or else LogFileID and LogOffsetID.
	// TimeID has its time in milliseconds.
	LSNID, LogFileID, LogOffsetID, TimeID int
	// IsMaxwell means that BeforeID has only the columns that have changed.
	IsMaxwell bool
}

// IsChangeData reports whether the records are events of a database's table.
func (d Dialect) IsChangeData() bool { return d.OpID != 0 || d.DeletedID != 0 }

// HasLogPosition reports whether events have their position in their database's log.
func (d Dialect) HasLogPosition() bool { return d.LSNID != 0 || d.LogOffsetID != 0 }

func findColumn(columns []*schema.Column, name string, kinds ...schema.Kind) *schema.Column {
	if i := slices.IndexFunc(columns, func(c *schema.Column) bool { return c.Name == name && slices.Contains(kinds, c.Kind) }); i >= 0 {
		return columns[i]
	}
	return nil
}

func findID(columns []*schema.Column, name string, kinds ...schema.Kind) int {
	if c := findColumn(columns, name, kinds...); c != nil {
		return c.ID
	}
	return 0
}

// detectDialect inspects a table's columns, so it works for every record format.
func detectDialect(t *schema.Table) Dialect {
	columns, integers := t.Values, []schema.Kind{schema.Int, schema.Long}
	debezium := Dialect{RowID: findID(columns, "after", schema.Struct), BeforeID: findID(columns, "before", schema.Struct), OpID: findID(columns, "op", schema.String)}
	source := findColumn(columns, "source", schema.Struct)
	// Flink writes no source, so its events are told from other records by having no other field.
	hasOtherField := slices.ContainsFunc(columns, func(c *schema.Column) bool {
		return !slices.Contains([]string{"before", "after", "op", "ts_ms"}, c.Source)
	})
	// MongoDB's documents are text unless the format is JSON. Their events then stay whole.
	hasTextRow := source != nil && findID(source.Children, "collection", schema.String) != 0 && findID(columns, "after", schema.String) != 0
	if (debezium.RowID != 0 || hasTextRow) && debezium.OpID != 0 && (source != nil || !hasOtherField) {
		if source != nil {
			debezium.LSNID, debezium.TimeID = findID(source.Children, "lsn", integers...), findID(source.Children, "ts_ms", integers...)
		}
		if source != nil && debezium.LSNID == 0 && findID(source.Children, "file", schema.String) != 0 {
			debezium.LogFileID, debezium.LogOffsetID = findID(source.Children, "file", schema.String), findID(source.Children, "pos", integers...)
		}
		return debezium
	}
	maxwell := Dialect{
		RowID: findID(columns, "data", schema.Struct), OpID: findID(columns, "type", schema.String),
		IsMaxwell: true,
	}
	if maxwell.RowID != 0 && maxwell.OpID != 0 && findID(columns, "database", schema.String) != 0 && findID(columns, "table", schema.String) != 0 {
		maxwell.BeforeID = findID(columns, "old", schema.Struct)
		return maxwell
	}
	unwrapped := Dialect{OpID: findID(columns, "__op", schema.String), DeletedID: findID(columns, "__deleted", schema.String, schema.Boolean)}
	if unwrapped.IsChangeData() {
		unwrapped.LSNID = max(findID(columns, "__lsn", integers...), findID(columns, "__source_lsn", integers...))
	}
	return unwrapped
}

// An Op is the operation that a change event applies to the row of its key.
type Op int

// The operations.
const (
	Upsert Op = iota
	Delete
	Truncate
	Ignore
)

// ParseOp parses Debezium's or Maxwell's name of an operation. An undecodable event
// has none and is an Upsert: it is still the newest row for its key.
func ParseOp(name []byte) Op {
	switch string(name) {
	case "d", "delete":
		return Delete
	case "t":
		return Truncate
	case "m", "bootstrap-start", "bootstrap-complete": // m is a logical decoding message
		return Ignore
	}
	return Upsert
}
