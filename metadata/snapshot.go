package metadata

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strconv"
)

// An Operation is what a snapshot did.
type Operation string

// The operations.
const (
	Append    Operation = "append"
	Replace   Operation = "replace" // rewrites files without changing rows
	Delete    Operation = "delete"
	Overwrite Operation = "overwrite"
)

// A Snapshot is a table's files at one time.
type Snapshot struct {
	ID              int64     `json:"id"`
	ParentID        int64     `json:"parent,omitempty"`
	Sequence        int64     `json:"sequence"`
	TimestampMillis int64     `json:"ms"`
	Operation       Operation `json:"operation"`
	SchemaID        int       `json:"schema_id"`
	// Revision is the mapping revision that defines its columns.
	Revision int32 `json:"revision"`
	// Specs are all partition specs that the table has used up to this snapshot, in order.
	Specs []Spec `json:"specs"`
	// Live marks a snapshot created for one load. It is never the parent of another snapshot.
	Live bool `json:"live,omitempty"`
	// OldestFirst means that its manifest list starts with the oldest records, and not with the newest manifest.
	OldestFirst bool `json:"oldest_first,omitempty"`
	// Base marks a synthetic first ancestor, which appends the rows of expired snapshots.
	Base bool `json:"base,omitempty"`
	// ListID, if set, is the id of another snapshot whose manifest list this one shares.
	ListID int64 `json:"-"`

	Added   Counts `json:"added,omitzero"`
	Deleted Counts `json:"deleted,omitzero"`
	Total   Counts `json:"total,omitzero"`
	// Deletes counts its position delete files, which Total excludes.
	Deletes Counts `json:"deletes,omitzero"`

	// Latest, if set, describes the saved rows of the namespace latest as of this snapshot.
	Latest *LatestRows `json:"latest,omitempty"`
	// IsView marks a snapshot of that namespace, whose columns are those that Revision has there for the writer Writer.
	IsView bool `json:"view,omitempty"`
	Writer int  `json:"writer,omitempty"`
}

// LatestRows describes the saved rows of the namespace latest.
type LatestRows struct {
	// Sequence is that of the snapshot that has saved them.
	Sequence int64  `json:"sequence"`
	SchemaID int    `json:"schema_id"`
	Revision int32  `json:"revision"`
	Writer   int    `json:"writer,omitempty"`
	Total    Counts `json:"total,omitzero"`
	Deletes  Counts `json:"deletes,omitzero"`
}

// ToLatest returns the snapshot that the namespace latest lists for s, which must have saved rows.
// It has no parent and is an overwrite, so incremental readers fail instead of reading wrong rows.
func (s *Snapshot) ToLatest() *Snapshot {
	return &Snapshot{
		ID: s.ID, Sequence: s.Sequence, TimestampMillis: s.TimestampMillis, Operation: Overwrite, Specs: []Spec{Unpartitioned}, IsView: true,
		SchemaID: s.Latest.SchemaID, Revision: s.Latest.Revision, Writer: s.Latest.Writer, Total: s.Latest.Total, Deletes: s.Latest.Deletes,
	}
}

// GetDataPath returns the path of a data file of the table at location.
func GetDataPath(location, name string) string { return location + "/data/" + name }

const metadataDirectory = "/metadata/"

// GetMetadataPath returns the path of a metadata file of the table at location.
func GetMetadataPath(location, name string) string { return location + metadataDirectory + name }

// GetManifestListName returns the name of the snapshot's manifest list.
func (s *Snapshot) GetManifestListName() string {
	kind := "snap-"
	if s.Live {
		kind = "live-"
	} else if s.Base {
		kind = "base-"
	} else if s.IsView {
		kind = "saved-"
	}
	return kind + strconv.FormatInt(s.Sequence, 10) + "-" + strconv.FormatInt(cmp.Or(s.ListID, s.ID), 10) + ".avro"
}

type manifestListEntry struct {
	Path          string          `avro:"manifest_path"`
	Length        int64           `avro:"manifest_length"`
	Spec          int32           `avro:"partition_spec_id"`
	Content       int32           `avro:"content"`
	Sequence      int64           `avro:"sequence_number"`
	MinSequence   int64           `avro:"min_sequence_number"`
	SnapshotID    int64           `avro:"added_snapshot_id"`
	AddedFiles    int32           `avro:"added_files_count"`
	ExistingFiles int32           `avro:"existing_files_count"`
	DeletedFiles  int32           `avro:"deleted_files_count"`
	AddedRows     int64           `avro:"added_rows_count"`
	ExistingRows  int64           `avro:"existing_rows_count"`
	DeletedRows   int64           `avro:"deleted_rows_count"`
	Partitions    *[]fieldSummary `avro:"partitions"`
	KeyMetadata   *[]byte         `avro:"key_metadata"`
}

type fieldSummary struct {
	HasNull bool    `avro:"contains_null"`
	HasNaN  *bool   `avro:"contains_nan"`
	Lower   *[]byte `avro:"lower_bound"`
	Upper   *[]byte `avro:"upper_bound"`
}

var manifestListSchema = formatRecord("manifest_file",
	formatRequiredField(500, "manifest_path", "string"), formatRequiredField(501, "manifest_length", "long"),
	formatRequiredField(502, "partition_spec_id", "int"), formatRequiredField(517, "content", "int"),
	formatRequiredField(515, "sequence_number", "long"), formatRequiredField(516, "min_sequence_number", "long"),
	formatRequiredField(503, "added_snapshot_id", "long"),
	formatRequiredField(504, "added_files_count", "int"), formatRequiredField(505, "existing_files_count", "int"), formatRequiredField(506, "deleted_files_count", "int"),
	formatRequiredField(512, "added_rows_count", "long"), formatRequiredField(513, "existing_rows_count", "long"), formatRequiredField(514, "deleted_rows_count", "long"),
	formatOptionalField(507, "partitions", formatArray(508, formatRecord("r508",
		formatRequiredField(509, "contains_null", "boolean"), formatOptionalField(518, "contains_nan", "boolean"),
		formatOptionalField(510, "lower_bound", "bytes"), formatOptionalField(511, "upper_bound", "bytes")))),
	formatOptionalField(519, "key_metadata", "bytes"))

// RenderManifestList returns the bytes of the snapshot's manifest list.
func (s *Snapshot) RenderManifestList(location string, manifests []*Manifest) ([]byte, error) {
	records := make([]manifestListEntry, len(manifests))
	for i, m := range manifests {
		summaries := []fieldSummary{}
		if m.Spec != Unpartitioned {
			bucket := binary.LittleEndian.AppendUint32(nil, uint32(m.Bucket))
			summaries = append(summaries, fieldSummary{HasNaN: new(bool), Lower: &bucket, Upper: &bucket})
		}
		added, existing, deleted := m.Counts[Added], m.Counts[Existing], m.Counts[Deleted]
		content, _ := m.getContentType()
		records[i] = manifestListEntry{
			Content: content, Path: GetMetadataPath(location, m.Name), Length: m.Length, Spec: int32(m.Spec),
			Sequence: m.Sequence, MinSequence: m.MinSequence, SnapshotID: m.SnapshotID,
			AddedFiles: int32(added.FileCount), ExistingFiles: int32(existing.FileCount), DeletedFiles: int32(deleted.FileCount),
			AddedRows: added.RowCount, ExistingRows: existing.RowCount, DeletedRows: deleted.RowCount, Partitions: &summaries,
		}
	}
	parent := "null"
	if s.ParentID != 0 {
		parent = strconv.FormatInt(s.ParentID, 10)
	}
	return encodeContainer(manifestListSchema, records,
		"snapshot-id", strconv.FormatInt(s.ID, 10), "parent-snapshot-id", parent, "sequence-number", strconv.FormatInt(s.Sequence, 10))
}

// A RenderedSnapshot is a snapshot with its JSON for table metadata. Every load lists
// a day of snapshots, so each is rendered only once.
type RenderedSnapshot struct {
	*Snapshot
	snapshotJSON, logEntryJSON []byte
}

// Render returns the snapshot's entries in "snapshots" and "snapshot-log".
func (s *Snapshot) Render(location string) RenderedSnapshot {
	b := fmt.Appendf(nil, `{"snapshot-id":%d,`, s.ID)
	if s.ParentID != 0 {
		b = fmt.Appendf(b, `"parent-snapshot-id":%d,`, s.ParentID)
	}
	b = fmt.Appendf(b, `"sequence-number":%d,"timestamp-ms":%d,"schema-id":%d,"manifest-list":`, s.Sequence, s.TimestampMillis, s.SchemaID)
	b = fmt.Appendf(appendString(b, GetMetadataPath(location, s.GetManifestListName())), `,"summary":{"operation":"%s"`, s.Operation)
	if c := s.Added; c.FileCount > 0 {
		b = fmt.Appendf(b, `,"added-data-files":"%d","added-records":"%d","added-files-size":"%d"`, c.FileCount, c.RowCount, c.ByteCount)
	}
	if c := s.Deleted; c.FileCount > 0 {
		b = fmt.Appendf(b, `,"deleted-data-files":"%d","deleted-records":"%d","removed-files-size":"%d"`, c.FileCount, c.RowCount, c.ByteCount)
	}
	b = fmt.Appendf(b, `,"total-data-files":"%d","total-records":"%d","total-files-size":"%d"`, s.Total.FileCount, s.Total.RowCount, s.Total.ByteCount)
	b = fmt.Appendf(b, `,"total-delete-files":"%d","total-position-deletes":"%d","total-equality-deletes":"0"}}`, s.Deletes.FileCount, s.Deletes.RowCount)
	return RenderedSnapshot{s, b, appendLogEntry(nil, LogEntry{s.TimestampMillis, s.ID})}
}

// A LogEntry records the time at which a snapshot became current.
type LogEntry struct{ TimestampMillis, SnapshotID int64 }

func appendLogEntry(b []byte, e LogEntry) []byte {
	b = strconv.AppendInt(append(b, `{"timestamp-ms":`...), e.TimestampMillis, 10)
	return append(strconv.AppendInt(append(b, `,"snapshot-id":`...), e.SnapshotID, 10), '}')
}
