package manager

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/frazil-io/frazil/assembly"
	"github.com/frazil-io/frazil/internal/job"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/latest"
	"github.com/frazil-io/frazil/internal/table/recovery"
	"github.com/frazil-io/frazil/retention"
)

// A ManagedTable is an open table with its row in the store and its background jobs. It routes loads by namespace.
type ManagedTable struct {
	// ID and Name are those of Table.
	ID, Name  string
	Table     *table.Table
	Assembly  *assembly.Worker
	Retention *retention.Worker
	Latest    *latest.Tracker
	Snapshots *SnapshotJob
	Health    *job.Health

	newExporter    func() *recovery.Exporter
	discoverTables func(context.Context) error
	runner         *job.Runner
	row            atomic.Pointer[store.Table]
	isStopped      atomic.Bool
	// settingsChanged wakes the index job, whose interval depends on the settings.
	settingsChanged chan struct{}
}

// openTable starts a table's background jobs after delay. The table can be loaded at once.
// If rowErr is not nil, it has no jobs and every load fails.
func (mgr *Manager) openTable(row store.Table, rowErr error, delay time.Duration) (*ManagedTable, error) {
	var t *table.Table
	var err error
	if rowErr == nil {
		t, err = mgr.factory.Open(row)
	} else {
		t = mgr.factory.OpenUnreadable(row, rowErr)
	}
	if err != nil {
		return nil, err
	}
	guard := recovery.GuardTable(t, row, mgr.canStore)
	if rowErr != nil { // an unreadable table is not recovered from its directory
		t.States.SetGuard(func(context.Context) error { return rowErr })
	}
	newExporter := func() *recovery.Exporter { return recovery.NewExporter(guard, mgr.timing.CollectionGrace, mgr.now) }
	m := &ManagedTable{
		ID: t.ID, Name: t.Name, Table: t, Health: job.NewHealth(t.Log, table.IsInterruption),
		Assembly:    assembly.New(t, newExporter(), mgr.timing.AssemblyDelay, mgr.now),
		Retention:   retention.New(t, mgr.timing, mgr.now),
		Latest:      latest.New(t, latest.Config{Keys: mgr.keys, LoadTimeout: mgr.timing.LoadTimeout, Now: mgr.now, IsSingleNode: !mgr.store.IsShared()}),
		newExporter: newExporter, discoverTables: mgr.DiscoverTables, settingsChanged: make(chan struct{}, 1),
	}
	m.row.Store(&row)
	m.Snapshots = &SnapshotJob{table: t, getRow: m.GetRow, getServing: mgr.GetServingTable, syncTables: mgr.SyncTables, now: mgr.now}
	m.runner = job.NewRunner(mgr.ctx, m.Health)
	m.Health.Report(mgr.ctx, "opening", rowErr)
	if mgr.ownership != nil && rowErr == nil {
		for _, j := range mgr.listJobs(m) {
			j.Delay = delay
			m.runner.Start(j)
		}
	}
	return m, nil
}

// listJobs returns the background jobs of m.
func (mgr *Manager) listJobs(m *ManagedTable) []job.Job {
	t := m.Table
	checkLease := func(ctx context.Context) (context.Context, bool) { return mgr.ownership.CheckTableLease(ctx, t.ID) }
	ownsPartition := func(partition int32) bool { return mgr.ownership.OwnsPartition(t.ID, partition) }
	maintenance := &MaintenanceJob{
		assembly: m.Assembly, retention: m.Retention, saveLatestRows: m.saveLatestRowsIfAny, collectionInterval: mgr.timing.CollectionGrace / 8,
	}
	saver := latestSaver{forecaster: t.Forecaster, offsets: t.Offsets, saveRows: m.SaveLatestRows}
	return []job.Job{
		(&IndexJob{table: t, ownsPartition: ownsPartition, interval: maxPollInterval / 8}).newJob(m.settingsChanged),
		newLeasedJob(t.Forecaster, checkLease, job.Step{Name: "snapshots", Run: m.Snapshots.Commit}),
		newLeasedJob(t.Forecaster, checkLease, maintenance.listSteps()...),
		(&SavingJob{forecaster: t.Forecaster, offsets: t.Offsets, assembly: m.Assembly, snapshots: m.Snapshots, latest: saver}).newJob(checkLease),
		(&KeyIndexJob{table: t, tracker: m.Latest}).newJob(),
		(&CachePurgeJob{table: t, purgeInterval: mgr.timing.CollectionGrace / 2}).newJob(),
	}
}

// newLeasedJob returns a job that runs steps once in each maintenance interval, while this node has the table's lease.
func newLeasedJob(forecaster *table.RetentionForecaster, checkLease leaseCheck, steps ...job.Step) job.Job {
	return job.Job{Steps: steps, Interval: forecaster.GetMaintenanceInterval, FixedRate: true, Jitter: true, CheckLease: checkLease}
}

// A leaseCheck is [Ownership.CheckTableLease] for one table.
type leaseCheck = func(context.Context) (context.Context, bool)

func (m *ManagedTable) updateRow(row store.Table) {
	previous := m.row.Swap(&row)
	m.Table.States.AdoptRow(row)
	if row.State == store.Retired || row.State == store.Purging {
		m.isStopped.Store(true)
		m.runner.Cancel()
	}
	if row.Settings != previous.Settings {
		select {
		case m.settingsChanged <- struct{}{}:
		default:
		}
	}
}

func (m *ManagedTable) close() {
	m.isStopped.Store(true)
	m.runner.Cancel()
	m.Table.Close()
	m.runner.Stop()
	if err := m.Latest.Close(); err != nil {
		m.Table.Log.Warn("cannot delete the key index", "error", err)
	}
}

// saveLatestRowsIfAny is [latest.Tracker.SaveRows], but does no I/O for a table that has no such rows.
func (m *ManagedTable) saveLatestRowsIfAny(ctx context.Context) error {
	if !m.Table.Offsets.SavesLatestRows() && m.Table.States.GetCachedState().Latest == nil {
		return job.ErrNotDue
	}
	return ignoreBusy(m.Latest.SaveRows(ctx))
}

// ignoreBusy returns nil for a [table.BusyError], as a backfill is not a failure of the job that waits for it.
func ignoreBusy(err error) error {
	if _, isBusy := errors.AsType[*table.BusyError](err); isBusy {
		return nil
	}
	return err
}

// FlushRows saves every record committed so far as history, and the rows of the namespace latest, as far as the table keeps those.
func (m *ManagedTable) FlushRows(ctx context.Context) error {
	hasHistory := m.Table.GetSettings().History > 0
	if !hasHistory && !m.Table.Offsets.SavesLatestRows() {
		return newInvalidError("%s keeps no history; turn it on with `frazil table set %[1]s --history forever`", m.Name)
	}
	err := m.SaveLatestRows(ctx)
	if err != nil || !hasHistory {
		return cmp.Or(err, m.writeCheckpoint(ctx))
	}
	return m.Assembly.FlushHistory(ctx)
}

// SaveLatestRows saves the rows of the namespace latest as of now, if the table keeps those.
func (m *ManagedTable) SaveLatestRows(ctx context.Context) error {
	if !m.Table.Offsets.SavesLatestRows() {
		return nil
	}
	if err := m.Table.Snapshotter.CommitSnapshot(ctx); err != nil {
		return err
	}
	return m.Latest.SaveRows(ctx)
}

// GetRow returns the table's row as of the last sync.
func (m *ManagedTable) GetRow() store.Table { return *m.row.Load() }

// HasName reports whether a name is exactly the table's or its topic's.
func (m *ManagedTable) HasName(name string) bool { return name == m.Name || name == m.Table.Topic.Name }

// Load returns the table's metadata in any namespace.
func (m *ManagedTable) Load(ctx context.Context, ns table.Namespace) (*table.Load, error) {
	if m.Table.RowError != nil {
		return nil, m.Table.RowError
	}
	if ns != table.Latest {
		return m.Table.Loader.Load(ctx, ns)
	}
	if !m.Table.Offsets.HasLatest() { // this node's settings or topic policy may be stale
		if err := m.discoverTables(ctx); err != nil {
			return nil, err
		}
	}
	if !m.Table.Offsets.HasLatest() {
		return nil, &NotFoundError{"latest." + m.Name, "its topic is not compacted; turn it on with `frazil table set " + m.Name + " --latest`"}
	}
	return m.Latest.LoadTable(ctx)
}
