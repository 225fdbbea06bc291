// Package table implements one Iceberg table: its snapshots, the changes that
// commit them, and the view that each load returns.
//
// The store is the source of truth. A [State] is a copy of it at one version, and a
// change based on a stale one fails with [store.ErrConflict]. So any node can run any
// operation; leases only prevent nodes from doing the same work twice.
//
// A [Factory] opens a [Table], whose parts each have one job.
package table

import (
	"context"
	"log/slog"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/storage/warehouse"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/internal/table/indexer"
	"github.com/frazil-io/frazil/metadata"
)

// Bucket is the S3 bucket that every path is in.
const Bucket = "frazil"

// Timing has the intervals, retention periods and timeouts of tables.
type Timing struct {
	SnapshotInterval  time.Duration
	SnapshotRetention time.Duration
	AssemblyDelay     time.Duration
	CollectionGrace   time.Duration
	// CompactionCheck is the interval between reads of a compacted topic that find the records which the log cleaner has deleted.
	CompactionCheck time.Duration
	// LoadTimeout is how long a load waits for the indexers.
	LoadTimeout time.Duration
}

// GetDirectoryName returns the name of a table's directory in the warehouse.
func GetDirectoryName(name, id string) string { return name + "-" + id }

// A Cluster is the set of nodes that share the indexing of a table.
type Cluster interface {
	// CollectTails is [indexer.Indexer.CollectTails] across all nodes. local indexes the partitions that no other node serves.
	CollectTails(ctx context.Context, local *indexer.Indexer, req indexer.Request, seal bool) ([]indexer.Tail, error)
	// GetLease returns this node's lease on a partition, if it has one.
	GetLease(table string, partition int32) store.Lease
	// Pin is [datafile.Rebuilder.Pin] across all nodes. local pins the segments that no other node takes.
	Pin(ctx context.Context, local *datafile.Rebuilder, segments []segment.Segment, urgentCount int) (isDeleted bool)
}

// A Table is a table's identity and settings, and the parts that read and change it.
// It and its parts are safe for concurrent use.
type Table struct {
	ID, Name string
	// Location is the table's path. It does not contain Name, because some engines truncate paths at certain words.
	Location string
	// OpenedBinding is the [store.Table.Binding] that Topic belongs to.
	OpenedBinding int64
	// RowError is set only by [Factory.OpenUnreadable].
	RowError error

	Log *slog.Logger
	// Store is pinned to the database incarnation that the table's cached state is from.
	Store     *store.Store
	Topic     *kafka.Topic
	Directory *warehouse.Directory
	Mappings  *evolution.Log

	// The parts that make the bytes of data files.
	Codec     *datafile.FileCodec
	Rebuilder *datafile.Rebuilder
	Ranges    *datafile.RangeReader
	Deriver   *datafile.SegmentDeriver

	// Each of these parts calls only those above it.
	States      *StateReader
	Files       *FileReader
	Offsets     *OffsetTracker
	Forecaster  *RetentionForecaster
	Indexer     *indexer.Indexer
	Packer      *FilePacker
	Committer   *Committer
	Reindexer   *Reindexer
	Repairer    *Repairer
	Trimmer     *Trimmer
	Rewriter    *ManifestRewriter
	Columns     *ColumnChanger
	Snapshotter *Snapshotter
	Poller      *IndexPoller
	Contents    *ContentsReader
	Renderer    *MetadataRenderer
	Loader      *Loader
	SavedRows   *SavedRowCounter

	settings *settingsCache
	schemas  *schemaCache
	factory  *Factory
	stop     context.CancelFunc
}

// GetSettings returns the settings as this node last read them.
func (t *Table) GetSettings() Settings { return t.settings.get() }

// GetSchema returns a mapping's columns as an Iceberg schema.
func (t *Table) GetSchema(m *decode.Mapping) *metadata.Schema { return t.schemas.getSchema(m) }

// GetSegmentID returns the id of one of the table's segments.
func (t *Table) GetSegmentID(seg *segment.Segment) datafile.ID { return datafile.GetID(t.ID, seg) }

// OpenDuplicate opens the same table again, with no cached state and no guard.
func (t *Table) OpenDuplicate() (*Table, error) {
	row := t.States.GetCachedState().Row
	return t.factory.open(t.Store, row, t.factory.newMappingLog(t.Store, row))
}

// PurgeCaches removes the table's segments and files from the node's caches.
func (t *Table) PurgeCaches() {
	t.factory.SegmentCache.PurgeTable(t.ID)
	t.factory.FileCache.PurgeTable(t.ID)
}

// Close stops the table's work on this node.
func (t *Table) Close() {
	t.stop()
	t.Indexer.Close()
	for _, loads := range t.Loader.loads {
		loads.Wait()
	}
	t.Columns.conversions.Wait()
	t.Trimmer.trims.Wait()
	t.Repairer.repairs.Wait()
	t.Rewriter.manifestRewrites.Wait()
	t.Rewriter.filterRemovals.Wait()
}
