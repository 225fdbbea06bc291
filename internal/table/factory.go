package table

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/frazil-io/frazil/internal/job"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/storage/warehouse"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/internal/table/indexer"
	"github.com/frazil-io/frazil/registry"
)

// A Factory opens tables, and passes each of their parts the dependencies that it uses.
type Factory struct {
	Timing Timing
	// Now is the clock for snapshots, buckets and expiry.
	Now func() time.Time
	Log *slog.Logger

	Store     *store.Store
	Kafka     *kafka.Client
	Registry  *registry.Client
	Warehouse *warehouse.Directory
	// CanStore means that every node can read what this one writes to Warehouse.
	CanStore bool

	SegmentCache *datafile.SegmentCache
	FileCache    *datafile.FileCache
	Builds       *datafile.BuildPool
	Indexers     *indexer.Pool
	// Cluster and Peers are nil on a single node.
	Cluster Cluster
	Peers   datafile.Peers
}

// Open returns the table of a row in the store. It does no I/O.
func (f *Factory) Open(row store.Table) (*Table, error) {
	s := f.Store.PinIncarnation(row.Incarnation)
	return f.open(s, row, f.newMappingLog(s, row))
}

// OpenPreview is Open for a row that is not in the store. The table's mappings exist only in memory.
func (f *Factory) OpenPreview(row store.Table) (*Table, error) {
	return f.open(f.Store.PinIncarnation(row.Incarnation), row, evolution.NewMemoryLog(row.Topic, f.Registry))
}

// OpenUnreadable returns a table for a row that failed [CheckRow] with cause.
// It has a name, a directory and recovered settings, and every read of its state fails.
func (f *Factory) OpenUnreadable(row store.Table, cause error) *Table {
	settings, err := ParseSettings(row.Settings)
	if err != nil {
		settings, _ = RecoverSettings(row.Settings)
	}
	identity, _ := ParseIdentity(row) // cause has the error
	s := f.Store.PinIncarnation(row.Incarnation)
	t := f.newTable(s, row, f.Kafka.NewTopicHandle(row.Topic, identity), f.newMappingLog(s, row), settings)
	t.RowError, t.States.rowError = cause, cause
	return t
}

func (f *Factory) newMappingLog(s *store.Store, row store.Table) *evolution.Log {
	return evolution.NewLog(row.ID, row.Topic, s, f.Registry)
}

func (f *Factory) open(s *store.Store, row store.Table, mappings *evolution.Log) (*Table, error) {
	identity, err := ParseIdentity(row)
	if err != nil {
		return nil, err
	}
	settings, err := ParseSettings(row.Settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", row.Name, err)
	}
	topic := f.Kafka.NewTopicHandle(row.Topic, identity)
	topic.Store = topicStateStore{s, row.ID, row.Binding}
	return f.newTable(s, row, topic, mappings, settings), nil
}

func (f *Factory) newTable(s *store.Store, row store.Table, topic *kafka.Topic, mappings *evolution.Log, settings Settings) *Table {
	ctx, stop := context.WithCancel(context.Background())
	t := &Table{
		ID: row.ID, Name: row.Name, Location: "s3://" + Bucket + "/" + row.ID, OpenedBinding: row.Binding,
		Log: f.Log.With("table", row.Name), Store: s, Topic: topic, Mappings: mappings, Codec: datafile.NewFileCodec(mappings),
		Directory: f.Warehouse.Subdirectory(GetDirectoryName(row.Name, row.ID)),
		settings:  new(settingsCache), schemas: new(schemaCache), factory: f, stop: stop,
	}
	t.settings.current.Store(&versionedSettings{settings, row.Version})
	f.wireReaders(t)
	row.Version, row.Sequence = -1, 0 // nothing is read yet
	t.States.state.Store(&State{Row: row, Settings: settings})
	f.wireWriters(ctx, t)
	f.wireLoader(ctx, t)
	return t
}

// wireReaders creates the parts that read the store and Kafka's metadata.
func (f *Factory) wireReaders(t *Table) {
	t.States = &StateReader{
		tableID: t.ID, location: t.Location, binding: t.OpenedBinding, store: t.Store, topic: t.Topic, mappings: t.Mappings, settings: t.settings,
	}
	t.Files = &FileReader{tableID: t.ID, store: t.Store, codec: t.Codec, fileCache: f.FileCache, mappings: t.Mappings, states: t.States, settings: t.settings}
	t.Offsets = &OffsetTracker{topic: t.Topic, kafka: f.Kafka, settings: t.settings, now: f.Now, canStore: f.CanStore}
	t.Forecaster = &RetentionForecaster{
		states: t.States, files: t.Files, offsets: t.Offsets, mappings: t.Mappings, settings: t.settings,
		now: f.Now, snapshotInterval: f.Timing.SnapshotInterval,
	}
	t.SavedRows = &SavedRowCounter{
		tableID: t.ID, store: t.Store, mappings: t.Mappings, now: f.Now, states: t.States, files: t.Files, offsets: t.Offsets,
	}
}

// wireWriters creates the parts that build segments and commit changes. ctx ends when the table is closed.
func (f *Factory) wireWriters(ctx context.Context, t *Table) {
	records, corruptions := datafile.NewRecordReader(t.Topic, t.Mappings), new(corruptionQueue)
	archive := datafile.NewSegmentArchive(datafile.ArchiveConfig{
		TableID: t.ID, Directory: t.Directory, Mappings: t.Mappings,
		IsCompacted: t.Offsets.IsCompacted, GetFilteredLeaves: t.settings.getFilteredLeaves,
	})
	t.Rebuilder = datafile.NewRebuilder(datafile.RebuilderConfig{
		TableID: t.ID, Pool: f.Builds, Cache: f.SegmentCache, Records: records, Archive: archive, Mappings: t.Mappings, Peers: f.Peers,
		OnChanged: func(seg *segment.Segment) { t.Repairer.repairChangedSegment(seg) }, FindSaved: t.Files.findSaved,
	})
	t.Ranges, t.Deriver = datafile.NewRangeReader(t.Directory, t.Rebuilder), datafile.NewSegmentDeriver(t.Rebuilder)
	t.Indexer = f.Indexers.NewIndexer(indexer.Config{
		TableID: t.ID, Store: t.Store, Topic: t.Topic, Mappings: t.Mappings, Archive: archive,
		Policy: &indexPolicy{
			tableID: t.ID, binding: t.OpenedBinding, store: t.Store, topic: t.Topic, mappings: t.Mappings, log: t.Log, cluster: f.Cluster,
			archive: archive, settings: t.settings, states: t.States, offsets: t.Offsets, forecaster: t.Forecaster, corruptions: corruptions,
		},
	})
	t.Packer = &FilePacker{
		tableID: t.ID, store: t.Store, mappings: t.Mappings, codec: t.Codec, now: f.Now, collectionGrace: f.Timing.CollectionGrace,
		history: datafile.NewHistoryWriter(t.Directory, t.Codec, t.Rebuilder),
	}
	t.Committer = &Committer{
		tableID: t.ID, location: t.Location, binding: t.OpenedBinding, store: t.Store, mappings: t.Mappings, schemas: t.schemas,
		states: t.States, files: t.Files, offsets: t.Offsets, now: f.Now,
	}
	t.Reindexer = &Reindexer{mappings: t.Mappings, indexer: t.Indexer, rebuilder: t.Rebuilder}
	t.Repairer = &Repairer{
		tableID: t.ID, store: t.Store, topic: t.Topic, mappings: t.Mappings, log: t.Log, now: f.Now, records: records, archive: archive,
		reindexer: t.Reindexer, states: t.States, files: t.Files, offsets: t.Offsets, packer: t.Packer, committer: t.Committer,
		corruptions: corruptions, ctx: ctx,
	}
	t.Repairer.repairs = job.NewActionCoalescer(ctx, t.Repairer.repairPartitions)
	t.Trimmer = &Trimmer{
		topic: t.Topic, log: t.Log, now: f.Now, rebuilder: t.Rebuilder, archive: archive, states: t.States, files: t.Files,
		offsets: t.Offsets, forecaster: t.Forecaster, packer: t.Packer, committer: t.Committer, repairer: t.Repairer,
	}
	t.Trimmer.trims = job.NewActionCoalescer(ctx, t.Trimmer.trimFiles)
	t.Rewriter = &ManifestRewriter{
		mappings: t.Mappings, states: t.States, files: t.Files, packer: t.Packer, committer: t.Committer, validFilterFiles: map[string]bool{},
	}
	t.Rewriter.manifestRewrites = job.NewActionCoalescer(ctx, t.Rewriter.rewriteManifests)
	t.Rewriter.filterRemovals = job.NewActionCoalescer(ctx, t.Rewriter.removeInvalidFilters)
	f.wireColumnChanger(ctx, t, archive)
	t.Snapshotter = &Snapshotter{
		topic: t.Topic, columns: t.Columns, now: f.Now, cluster: f.Cluster, indexer: t.Indexer, states: t.States, offsets: t.Offsets,
		packer: t.Packer, committer: t.Committer, repairer: t.Repairer, rewriter: t.Rewriter,
	}
	t.Poller = &IndexPoller{
		mappings: t.Mappings, indexer: t.Indexer, states: t.States, offsets: t.Offsets, forecaster: t.Forecaster, repairer: t.Repairer,
		flags: new(flagCounter),
	}
}

func (f *Factory) wireColumnChanger(ctx context.Context, t *Table, archive *datafile.SegmentArchive) {
	segments := &segmentConverter{
		mappings: t.Mappings, rebuilder: t.Rebuilder, archive: archive, indexer: t.Indexer, offsets: t.Offsets,
		reindexer: t.Reindexer, repairer: t.Repairer, trimmer: t.Trimmer,
	}
	newCache := func() *conversionCache {
		return &conversionCache{tableID: t.ID, now: f.Now, archiveTTL: f.Timing.CollectionGrace / 2}
	}
	t.Columns = &ColumnChanger{
		tableID: t.ID, store: t.Store, mappings: t.Mappings, loadTimeout: f.Timing.LoadTimeout, segments: segments, tailCache: newCache(),
		mismatches: &mismatchChecker{mappings: t.Mappings, files: t.Files},
		files: &fileConverter{
			tableID: t.ID, store: t.Store, mappings: t.Mappings, log: t.Log, now: f.Now, collectionGrace: f.Timing.CollectionGrace,
			states: t.States, files: t.Files, packer: t.Packer, committer: t.Committer, segments: segments, cache: newCache(),
		},
	}
	t.Columns.conversions = job.NewActionCoalescer(ctx, t.Columns.runConversion)
}

// wireLoader creates the parts that serve loads and metadata files.
func (f *Factory) wireLoader(ctx context.Context, t *Table) {
	t.Contents = &ContentsReader{
		topic: t.Topic, mappings: t.Mappings, log: t.Log, now: f.Now, loadTimeout: f.Timing.LoadTimeout, states: t.States, offsets: t.Offsets,
		trimmer: t.Trimmer, rewriter: t.Rewriter, snapshotter: t.Snapshotter, columns: t.Columns, flags: t.Poller.flags,
		pinner: &segmentPinner{tableID: t.ID, cache: f.SegmentCache, rebuilder: t.Rebuilder, cluster: f.Cluster, forecaster: t.Forecaster},
	}
	t.Renderer = &MetadataRenderer{
		tableID: t.ID, location: t.Location, store: t.Store, mappings: t.Mappings, schemas: t.schemas, states: t.States, files: t.Files,
	}
	upgrades := &upgradeChecker{store: t.Store, cluster: f.Cluster}
	bases := &baseBuilder{
		upgrades: upgrades,
		splitter: splitter{tableID: t.ID, store: t.Store, codec: t.Codec, rebuilder: t.Rebuilder, deriver: t.Deriver, files: t.Files},
	}
	loader := &Loader{
		tableID: t.ID, location: t.Location, store: t.Store, schemas: t.schemas, now: f.Now,
		loadTimeout: f.Timing.LoadTimeout, collectionGrace: f.Timing.CollectionGrace, files: t.Files, packer: t.Packer, committer: t.Committer,
		rewriter: t.Rewriter, contentsReader: t.Contents, renderer: t.Renderer, bases: bases, upgrades: upgrades, retainedUntil: map[string]time.Time{},
	}
	for ns := range loader.loads {
		loader.loads[ns] = job.NewCoalescer(ctx, func(ctx context.Context) (*Load, error) { return loader.runLoad(ctx, Namespace(ns)) })
	}
	t.Loader = loader
	t.States.onNewVersion = func() { loader.layers.Store(nil) } // the cached layers may be large
}
