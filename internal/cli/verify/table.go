package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/frazil-io/frazil/internal/parquet/reader"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/server/admin"
)

// maxCachedChunks limits the cached footers by their total column chunk count. The other footers are read again for each partition.
var maxCachedChunks = 100_000

// loadedTable is one load of a table.
type loadedTable struct {
	uuid string
	// values and keys are the decoded columns, each as a struct.
	values, keys *column
	// groups are by partition, in offset order.
	groups      map[int32][]group
	deleteFiles []*dataFile

	bucket       *bucket
	cachedChunks int       // column chunks in the cached footers
	uncachedFile *dataFile // the only open file whose footer is not cached
}

type dataFile struct {
	object
	parquet *reader.File
}

type group struct {
	reader.RowGroup
	file *dataFile
}

// loadResponse is the subset of the Iceberg REST LoadTableResult that verify uses.
type loadResponse struct {
	Config   map[string]string
	Metadata struct {
		UUID       string `json:"table-uuid"`
		SchemaID   int    `json:"current-schema-id"`
		SnapshotID int64  `json:"current-snapshot-id"`
		Schemas    []struct {
			ID     int `json:"schema-id"`
			Fields []*column
		}
		Snapshots []struct {
			ID           int64  `json:"snapshot-id"`
			ManifestList string `json:"manifest-list"`
		}
	}
}

func loadTable(ctx context.Context, server *admin.Client, namespace, name string) (*loadedTable, error) {
	var response loadResponse
	path := "/v1/namespaces/" + namespace + "/tables/" + url.PathEscape(name)
	if err := server.Call(ctx, http.MethodGet, path, nil, &response); err != nil {
		return nil, err
	}
	t := &loadedTable{uuid: response.Metadata.UUID, groups: map[int32][]group{}, bucket: newBucket(server, path, response.Config)}
	for _, s := range response.Metadata.Schemas {
		firstKafkaColumn := slices.IndexFunc(s.Fields, func(c *column) bool { return c.ID == schema.PartitionID })
		if s.ID == response.Metadata.SchemaID && firstKafkaColumn >= 0 {
			t.values = newStructColumn(s.Fields[:firstKafkaColumn])
			t.keys = newStructColumn(slices.DeleteFunc(s.Fields[firstKafkaColumn:], func(c *column) bool { return !strings.HasPrefix(c.Name, schema.KeyColumn) }))
		}
	}
	if t.values == nil {
		return nil, fmt.Errorf("%s has no current schema with the column _kafka_partition", name)
	}
	for _, s := range response.Metadata.Snapshots {
		if s.ID == response.Metadata.SnapshotID {
			if err := t.readManifests(ctx, s.ManifestList); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	for _, groups := range t.groups {
		slices.SortStableFunc(groups, func(a, b group) int {
			return cmp.Or(cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.MinOffset, b.MinOffset))
		})
	}
	return t, nil
}

type listEntry struct {
	Path string `avro:"manifest_path"`
}

type manifestEntry struct {
	Status int32 `avro:"status"`
	File   struct {
		Content int32  `avro:"content"`
		Path    string `avro:"file_path"`
		Rows    int64  `avro:"record_count"`
		Size    int64  `avro:"file_size_in_bytes"`
	} `avro:"data_file"`
}

func (t *loadedTable) readManifests(ctx context.Context, list string) error {
	const deleted = 2
	return forEachEntry(ctx, t.bucket, list, func(manifest listEntry) error {
		return forEachEntry(ctx, t.bucket, manifest.Path, func(e manifestEntry) error {
			if e.Status == deleted {
				return nil
			}
			f := &dataFile{object: object{bucket: t.bucket, path: e.File.Path, size: e.File.Size}}
			if e.File.Content != 0 {
				t.deleteFiles = append(t.deleteFiles, f)
				return nil
			}
			return t.addFile(ctx, f, e.File.Rows)
		})
	})
}

func forEachEntry[T any](ctx context.Context, b *bucket, path string, visit func(T) error) error {
	data, err := b.getObject(ctx, path, "")
	if err != nil {
		return err
	}
	entries, err := ocf.NewReader(bytes.NewReader(data), ocf.WithDecodeOpts(avro.SkipUnknown()))
	for err == nil {
		var entry T
		err = entries.Decode(&entry)
		if err == nil {
			if err := visit(entry); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) && entries != nil {
		return entries.Close()
	}
	return fmt.Errorf("read %s: %w", path, err)
}

func (t *loadedTable) addFile(ctx context.Context, f *dataFile, manifestRows int64) error {
	if err := t.openFile(ctx, f); err != nil {
		return err
	}
	groups, err := f.parquet.ListRowGroups()
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	var footerRows int64
	for _, g := range groups {
		t.groups[g.Partition], footerRows = append(t.groups[g.Partition], group{g, f}), footerRows+g.RowCount
	}
	if footerRows != manifestRows { // engines compute count(*) from the manifest
		return fmt.Errorf("%s has %d rows, and its manifest says %d", f.path, footerRows, manifestRows)
	}
	return nil
}

func (t *loadedTable) openFile(ctx context.Context, f *dataFile) (err error) {
	f.ctx = ctx
	if f.parquet != nil {
		return nil
	}
	f.parquet, err = reader.Open(f, f.size)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	if chunks := f.parquet.CountChunks(); t.cachedChunks+chunks <= maxCachedChunks {
		t.cachedChunks += chunks
		return nil
	}
	if t.uncachedFile != nil {
		t.uncachedFile.parquet = nil
	}
	t.uncachedFile = f
	return nil
}

// scanGroup buffers the whole row group before it visits a row, so a failed read visits no row.
func (t *loadedTable) scanGroup(ctx context.Context, g group, visit func(reader.Struct) error) error {
	if err := t.openFile(ctx, g.file); err != nil {
		return err
	}
	release, err := g.file.bufferRange(g.StartByte, g.EndByte)
	if err != nil {
		return err
	}
	defer release()
	return g.file.parquet.ScanRowGroup(g.RowGroup, visit)
}
