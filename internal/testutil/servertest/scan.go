package servertest

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"

	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

// A Row has the values of [segmenttest.Row], under the names of the table's current schema.
type Row = segmenttest.Row

// CurrentSnapshotID is the snapshot ID that selects a table's current snapshot.
const CurrentSnapshotID = 0

// ListManifests returns a snapshot's manifests. A table without a snapshot has none.
func (t *Table) ListManifests(snapshotID int64) ([]iceberg.ManifestFile, error) {
	snapshot := t.CurrentSnapshot()
	if snapshotID != CurrentSnapshotID {
		snapshot = t.SnapshotByID(snapshotID)
		if snapshot == nil {
			return nil, fmt.Errorf("snapshot %d is not listed", snapshotID)
		}
	}
	if snapshot == nil {
		return nil, nil
	}
	list, err := t.Client.ReadObject(snapshot.ManifestList)
	if err != nil {
		return nil, err
	}
	return iceberg.ReadManifestList(bytes.NewReader(list))
}

// ListEntries returns the entries of a snapshot's manifests, deleted ones too.
func (t *Table) ListEntries(snapshotID int64) (all []iceberg.ManifestEntry, err error) {
	manifests, err := t.ListManifests(snapshotID)
	for _, m := range manifests {
		data, err := t.Client.ReadObject(m.FilePath())
		if err != nil {
			return nil, err
		}
		if int64(len(data)) != m.Length() {
			return nil, fmt.Errorf("manifest %s has %d bytes, expected %d from the manifest list", m.FilePath(), len(data), m.Length())
		}
		entries, err := iceberg.ReadManifest(m, bytes.NewReader(data), false)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, err
}

// ListFiles returns a snapshot's files.
func (t *Table) ListFiles(snapshotID int64) (files []iceberg.DataFile, err error) {
	entries, err := t.ListEntries(snapshotID)
	for _, e := range entries {
		if e.Status() != iceberg.EntryStatusDELETED {
			files = append(files, e.DataFile())
		}
	}
	return files, err
}

// Scan returns the rows of the current snapshot, by partition and offset.
func (t *Table) Scan() ([]Row, error) { return t.ScanAt(CurrentSnapshotID) }

// ScanAt is Scan for any listed snapshot.
func (t *Table) ScanAt(snapshotID int64) (all []Row, err error) {
	files, err := t.ListFiles(snapshotID)
	deleted := map[position]bool{}
	for _, f := range files {
		if f.ContentType() == iceberg.EntryContentPosDeletes && err == nil {
			err = t.readDeletes(f, deleted)
		}
	}
	for _, f := range files {
		if f.ContentType() == iceberg.EntryContentPosDeletes {
			continue
		}
		rows, err := t.ScanFile(f)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.FilePath(), err)
		}
		for i, row := range rows {
			if !deleted[position{f.FilePath(), int64(i)}] {
				all = append(all, row)
			}
		}
	}
	SortRows(all)
	return all, err
}

// SortRows sorts rows by partition and offset.
func SortRows(rows []Row) {
	slices.SortStableFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a["_kafka_partition"].(int32), b["_kafka_partition"].(int32)), cmp.Compare(a["_kafka_offset"].(int64), b["_kafka_offset"].(int64)))
	})
}

type position struct {
	path string
	row  int64
}

// readDeletes checks that a position delete file is in order, and within the bounds that engines match it by.
func (t *Table) readDeletes(f iceberg.DataFile, deleted map[position]bool) error {
	const pathID = 2147483546
	data, err := t.Client.ReadObject(f.FilePath())
	if err != nil {
		return err
	}
	rows, err := segmenttest.ReadRows(data)
	last := position{string(f.LowerBoundValues()[pathID]), -1}
	for _, row := range rows {
		p := position{row["file_path"].(string), row["pos"].(int64)}
		if cmp.Or(cmp.Compare(p.path, last.path), cmp.Compare(p.row, last.row)) <= 0 || p.path > string(f.UpperBoundValues()[pathID]) {
			return fmt.Errorf("%s has %v out of order or out of bounds", f.FilePath(), p)
		}
		deleted[p], last = true, p
	}
	return err
}

// ScanFile returns a data file's rows in their order, and checks its size and row count against its manifest.
func (t *Table) ScanFile(f iceberg.DataFile) ([]Row, error) {
	if f.ContentType() != iceberg.EntryContentData {
		return nil, fmt.Errorf("the file has content type %s, expected data", f.ContentType())
	}
	data, err := t.Client.ReadObject(f.FilePath())
	if err != nil {
		return nil, err
	}
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	rows, err := segmenttest.ReadRows(data)
	if err != nil {
		return nil, err
	}
	if int64(len(data)) != f.FileSizeBytes() || int64(len(rows)) != f.Count() {
		return nil, fmt.Errorf("the file has %d bytes and %d rows, expected %d and %d from its manifest", len(data), len(rows), f.FileSizeBytes(), f.Count())
	}
	var p projection
	current := t.CurrentSchema().AsStruct()
	for i, row := range rows {
		rows[i] = p.projectValue(row, file.Root(), &current).(Row)
	}
	return rows, p.err
}

// A projection matches a file's columns to a schema's by field id, and promotes their values.
type projection struct{ err error }

func (p *projection) projectField(v any, stored *parquet.Column, f iceberg.NestedField) any {
	switch {
	case stored != nil && stored.ID() != f.ID:
		p.err = fmt.Errorf("field %s has id %d in the schema and %d in the file", f.Name, f.ID, stored.ID())
	case v != nil:
		return p.projectValue(v, stored, f.Type)
	case f.Required:
		p.err = fmt.Errorf("required field %s is null", f.Name)
	}
	return nil
}

func (p *projection) projectValue(v any, stored *parquet.Column, to iceberg.Type) any {
	switch to := to.(type) {
	case *iceberg.StructType:
		row := Row{}
		for _, f := range to.FieldList {
			if i := slices.IndexFunc(stored.Columns(), func(c *parquet.Column) bool { return c.ID() == f.ID }); i >= 0 {
				row[f.Name] = p.projectField(v.(Row)[stored.Columns()[i].Name()], stored.Columns()[i], f)
			} else {
				row[f.Name] = p.projectField(nil, nil, f)
			}
		}
		return row
	case *iceberg.ListType:
		list := v.([]any)
		for i := range list {
			list[i] = p.projectField(list[i], stored.Columns()[0].Columns()[0], to.ElementField())
		}
	case *iceberg.MapType:
		pairs, columns := v.(segmenttest.Map), stored.Columns()[0].Columns()
		for i, pair := range pairs {
			pairs[i] = [2]any{p.projectField(pair[0], columns[0], to.KeyField()), p.projectField(pair[1], columns[1], to.ValueField())}
		}
	case iceberg.Int64Type:
		if n, ok := v.(int32); ok {
			return int64(n)
		}
	case iceberg.Float64Type:
		if f, ok := v.(float32); ok {
			return float64(f)
		}
	}
	return v
}
