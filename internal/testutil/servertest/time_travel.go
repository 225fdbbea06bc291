package servertest

import (
	"slices"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
)

// SelectSnapshot returns t as time travel reads it: the listed snapshot is current, and so is the schema of that snapshot.
func (t *Table) SelectSnapshot(snapshotID int64) *Table {
	selected := *t
	selected.Metadata = pastMetadata{t.Metadata, t.SnapshotByID(snapshotID)}
	return &selected
}

type pastMetadata struct {
	icetable.Metadata
	snapshot *icetable.Snapshot
}

func (m pastMetadata) CurrentSnapshot() *icetable.Snapshot { return m.snapshot }

func (m pastMetadata) CurrentSchema() *iceberg.Schema {
	schemas := m.Schemas()
	return schemas[slices.IndexFunc(schemas, func(s *iceberg.Schema) bool { return s.ID == *m.snapshot.SchemaID })]
}
