package table

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/frazil-io/frazil/internal/job"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/metadata"
)

// A Namespace selects which rows of a table a load returns. Each is an Iceberg namespace.
type Namespace int

// The namespaces.
const (
	// Live has every record, as of the load.
	Live Namespace = iota
	// Committed has the records of the last durable snapshot.
	Committed
	// Latest has the newest row of each key, as of the load. Its loads come from [Loader.PublishLatest].
	Latest
)

// Namespaces lists the names of the namespaces, in order.
var Namespaces = []string{"kafka", "committed", "latest"}

// maxReuseDuration is the longest time for which loads of an unchanged table get the same response.
const maxReuseDuration = 10 * time.Second

var fingerprintSeed = maphash.MakeSeed()

// A Load is the response to a load-table request. Every file that it references can be read,
// from any node, for [Timing.CollectionGrace].
type Load struct {
	// Location is the path of Metadata, and changes whenever that does.
	Location string
	Metadata []byte

	view        *view
	doc         metadata.Table // Metadata, before it was rendered
	forDuckDB   atomic.Pointer[duckDBLoad]
	fingerprint uint64
	createdAt   time.Time
}

// A Loader serves and caches a table's loads.
type Loader struct {
	tableID         string
	location        string
	store           *store.Store
	schemas         *schemaCache
	now             func() time.Time
	loadTimeout     time.Duration
	collectionGrace time.Duration
	files           *FileReader
	packer          *FilePacker
	committer       *Committer
	rewriter        *ManifestRewriter
	contentsReader  *ContentsReader
	renderer        *MetadataRenderer
	bases           *baseBuilder
	upgrades        *upgradeChecker

	loads         [2]*job.Coalescer[*Load]      // by Namespace
	layers        atomic.Pointer[pendingLayers] // only a live load changes what it points to
	retainedUntil map[string]time.Time          // by name, for the objects of PublishLatest
}

// Load returns the table's metadata in Live or Committed. Concurrent loads share their work.
func (ld *Loader) Load(ctx context.Context, ns Namespace) (*Load, error) {
	return ld.loads[ns].Do(ctx)
}

func (ld *Loader) runLoad(parent context.Context, ns Namespace) (*Load, error) {
	c, err := ld.contentsReader.GetPinnedContents(parent, ns)
	if err != nil {
		return nil, err
	}
	// The contents are ready, so building the response gets a new timeout.
	ctx, cancel := context.WithTimeout(parent, ld.loadTimeout)
	defer cancel()
	if !ld.rewriter.isRewriteRequired(c.State, c.Mapping) {
		return ld.buildLoad(ctx, ns, c)
	}
	_, err = ld.rewriter.manifestRewrites.Do(ctx)
	if errors.Is(err, context.DeadlineExceeded) && !isDependencyUnavailable(err) {
		return nil, &BusyError{"adding _kafka_type to older files"}
	}
	if err != nil {
		return nil, err
	}
	return ld.runLoad(parent, ns)
}

// buildLoad creates and publishes the view of c, unless the last load of ns can be reused.
func (ld *Loader) buildLoad(ctx context.Context, ns Namespace, c *Contents) (*Load, error) {
	m := c.Mapping
	var hash maphash.Hash
	hash.SetSeed(fingerprintSeed)
	maphash.WriteComparable(&hash, [3]int64{c.Row.Version, c.getCurrentID(), int64(m.SchemaID)})
	for _, seg := range slices.Concat(c.Pending, c.Open) {
		maphash.WriteComparable(&hash, datafile.GetID(ld.tableID, &seg))
	}
	load, isReused := ld.reuseOrCreateLoad(ns, hash.Sum64())
	if isReused {
		return load, nil
	}

	var objects []store.Object
	var live *metadata.Snapshot
	var tail []*Manifest
	current := c.GetCurrentSnapshot()
	if ns == Live && (len(c.Pending)+len(c.Open) > 0 || current == nil || current.SchemaID != m.SchemaID) {
		// The live snapshot is not part of the table's lineage. It is an overwrite
		// with no parent, so incremental readers fail instead of reading wrong rows.
		builder := ld.committer.newSnapshotBuilder(c.State, m, metadata.Overwrite, load.createdAt)
		live = builder.snapshot
		live.Live, live.ParentID, live.OldestFirst = true, 0, ld.committer.canListOldestFirst(ctx)
		if current != nil { // another node's clock may be ahead
			live.TimestampMillis = max(live.TimestampMillis, current.TimestampMillis+1)
		}
		// Sealed segments have files of their own, which later loads reuse.
		pending, err := ld.getPendingFiles(ctx, c.Settings.GetSpec(m), c.Pending, load.createdAt)
		if err != nil {
			return nil, err
		}
		open, err := ld.packer.Pack(ctx, c.Settings.GetSpec(m), c.Open)
		if err != nil {
			return nil, err
		}
		builder.addFiles(pending)
		objects = builder.addFiles(open)
		manifests, bodies, err := builder.renderManifests()
		if err != nil {
			return nil, err
		}
		for i, manifest := range manifests {
			objects = append(objects, store.Object{Kind: store.Manifest, Name: manifest.Name, Body: bodies[i]})
		}
		tail = manifests
	}

	v := newView(ns, c.State, m, live, tail)
	if ns == Committed {
		var err error
		v.Base, objects, err = ld.bases.getBase(ctx, c.State)
		if kafka.IsOffsetDeleted(err) || (errors.Is(err, context.DeadlineExceeded) && !isDependencyUnavailable(err)) {
			err = &BusyError{"selecting the rows of expired snapshots"}
		}
		if err != nil {
			return nil, err
		}
	}
	return load, ld.publishLoad(ctx, load, v, c.Snapshots, objects)
}

// reuseOrCreateLoad returns the last load of ns and true if it is recent and has the same fingerprint.
// Otherwise it returns a new load, which the caller must publish.
func (ld *Loader) reuseOrCreateLoad(ns Namespace, fingerprint uint64) (*Load, bool) {
	now := ld.now()
	if last := ld.renderer.lastLoads[ns].Load(); last != nil && last.fingerprint == fingerprint && now.Sub(last.createdAt).Abs() < ld.getReuseDuration() {
		return last, true
	}
	return &Load{fingerprint: fingerprint, createdAt: now}, false
}

func (ld *Loader) getReuseDuration() time.Duration {
	return min(maxReuseDuration, ld.collectionGrace/4)
}

// getRetainUntil returns the time until which the objects of a load created at createdAt must be retained.
func (ld *Loader) getRetainUntil(createdAt time.Time) time.Time {
	return createdAt.Add(ld.collectionGrace + ld.getReuseDuration())
}

// publishLoad stores v and the objects that it references, and sets the location and metadata of load.
func (ld *Loader) publishLoad(ctx context.Context, load *Load, v *view, listed []metadata.RenderedSnapshot, objects []store.Object) error {
	object, err := v.toObject()
	if err != nil {
		return err
	}
	load.view, load.Location = v, metadata.GetMetadataPath(ld.location, object.Name)
	load.doc, err = ld.renderer.expandView(ctx, v, listed)
	if err != nil {
		return err
	}
	load.Metadata = load.doc.AppendJSON(nil)
	if err := ld.store.RetainObjects(ctx, ld.tableID, append(objects, object), ld.getRetainUntil(load.createdAt)); err != nil {
		return err
	}
	ld.renderer.lastLoads[v.Namespace].Store(load)
	return nil
}
