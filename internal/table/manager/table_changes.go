package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
)

// An InvalidError means that a request has invalid arguments, or is invalid in the table's current state.
type InvalidError struct{ Err error }

func (e *InvalidError) Error() string { return e.Err.Error() }
func (e *InvalidError) Unwrap() error { return e.Err }

func newInvalidError(format string, args ...any) error {
	return &InvalidError{fmt.Errorf(format, args...)}
}

// An ExistsError means that [Manager.AddTable] was given settings that differ from those of the topic's table.
type ExistsError struct {
	Topic, Table string
	// Discovered means that --topics created the table, and that all its settings are the defaults.
	Discovered bool
	// Hidden means that the table is not served, because --topics no longer matches it.
	Hidden bool
}

func (e *ExistsError) Error() string {
	next := "change them with"
	if e.Hidden {
		next = "--topics no longer matches it, so serve it again with `frazil table add " + e.Topic + "`, and then " + next
	}
	return fmt.Sprintf("topic %s already has the table %s, with other settings; %s `frazil table set %[2]s` or PATCH /api/tables/%[2]s", e.Topic, e.Table, next)
}

// AddTable creates the table of a topic. An existing table is only marked as added,
// and a change that would alter its settings is an [ExistsError].
func (mgr *Manager) AddTable(ctx context.Context, name string, change func(*table.Settings)) (*ManagedTable, error) {
	t, err := mgr.findEligibleTopic(ctx, name)
	if err != nil {
		return nil, err
	}
	if mgr.GetServingTable(name) != nil { // discovery replaces the table of a recreated topic
		if err := mgr.DiscoverTables(ctx); err != nil {
			return nil, err
		}
	}
	return mgr.applyChange(ctx, func(index *tableIndex) (string, error) { return mgr.storeAddition(ctx, index, t, change) })
}

// storeAddition returns the id of the table that serves the topic afterwards.
func (mgr *Manager) storeAddition(ctx context.Context, index *tableIndex, t *kafka.Topic, change func(*table.Settings)) (string, error) {
	serving, newest := index.serving[t.Name], cmp.Or(index.building[t.Name], index.serving[t.Name])
	current, err := table.ParseSettings(cmp.Or(newest.Settings, "{}"))
	if err != nil {
		return "", err
	}
	settings := current
	change(&settings)
	if err := mgr.validateSettings(ctx, store.Table{}, table.Settings{}, settings); err != nil {
		return "", err
	}
	if serving.ID == "" {
		settings.Added = true
		text, err := settings.FormatJSON()
		if err != nil {
			return "", err
		}
		row := index.newRow(t, text)
		return row.ID, mgr.store.CreateTables(ctx, []store.Table{row}, nil, mgr.now())
	}
	if err := checkIdentity(serving, t); err != nil {
		return "", err
	}
	if !settings.IsEquivalent(current) {
		return "", &ExistsError{
			Topic: t.Name, Table: serving.Name, Discovered: !current.Added && current.IsEquivalent(table.Settings{}),
			Hidden: !current.Added && !MatchesGlobs(mgr.globs, t.Name),
		}
	}
	return serving.ID, errors.Join(mgr.markAdded(ctx, serving), mgr.markAdded(ctx, index.building[t.Name]))
}

func (mgr *Manager) markAdded(ctx context.Context, row store.Table) error {
	if row.ID == "" {
		return nil
	}
	settings, err := table.ParseSettings(row.Settings)
	if err != nil || settings.Added {
		return err
	}
	settings.Added = true
	text, err := settings.FormatJSON()
	if err != nil {
		return err
	}
	return mgr.store.SetSettings(ctx, row.ID, row.Settings, text)
}

// findEligibleTopic returns the topic of a name, and an error if its policy does not allow a table.
func (mgr *Manager) findEligibleTopic(ctx context.Context, name string) (*kafka.Topic, error) {
	t, err := mgr.kafka.FindTopic(ctx, name)
	if errors.Is(err, kafka.ErrTopicDeleted) {
		return nil, &NotFoundError{name, "Kafka has no topic of that name"}
	}
	if err != nil {
		return nil, err
	}
	policies, err := mgr.kafka.DescribePolicies(ctx, name)
	if err != nil {
		return nil, err
	}
	return t, table.ValidatePolicy(name, policies[name], mgr.canStore)
}

// ChangeSettings changes a table's settings. On a table without history, a change of format or of
// Since reindexes the topic into a new table, which replaces m when it has caught up. Unless confirmed
// is set, a change that deletes saved rows is a [ConfirmationError].
func (mgr *Manager) ChangeSettings(ctx context.Context, m *ManagedTable, change func(*table.Settings), confirmed bool) (*ManagedTable, error) {
	changed, err := mgr.applyChange(ctx, func(index *tableIndex) (string, error) {
		return mgr.storeChange(ctx, index, m.Table.Topic, change, confirmed)
	})
	if err != nil {
		return nil, err
	}
	return changed, changed.exportSettings(ctx)
}

// applyChange retries write on conflicts, and returns the table with the id that write returned.
func (mgr *Manager) applyChange(ctx context.Context, write func(*tableIndex) (string, error)) (*ManagedTable, error) {
	var id string
	err := table.RetryOnConflict(ctx, func() error {
		index, err := mgr.readTableIndex(ctx)
		if err == nil {
			id, err = write(index)
		}
		return err
	})
	if err == nil {
		err = mgr.SyncTables(ctx)
	}
	if err != nil {
		return nil, err
	}
	m, err := mgr.GetTable(ctx, id)
	if err != nil || m.Table.RowError != nil { // its successor may be indexing
		return m, err
	}
	// An explicit format requires no records, so its columns are available immediately.
	_, err = m.Table.Columns.ApplySettings(ctx)
	m.Table.Columns.StartConversion()
	return m, err
}

// storeChange returns the id of the table that serves the topic afterwards.
func (mgr *Manager) storeChange(ctx context.Context, index *tableIndex, t *kafka.Topic, change func(*table.Settings), confirmed bool) (string, error) {
	serving, building := index.serving[t.Name], index.building[t.Name]
	if serving.ID == "" {
		return "", table.ErrRetired
	}
	newest := cmp.Or(building, serving)
	if _, err := table.ParseIdentity(serving); err != nil {
		return "", table.CheckRow(serving)
	}
	served, servedErr := readSettings(serving)
	previous, err := readSettings(newest)
	if cause := cmp.Or(err, servedErr); cause != nil {
		if err := checkRepair(newest, cause, change, confirmed); err != nil {
			return "", err
		}
	}
	settings := previous
	change(&settings)
	if err := mgr.validateSettings(ctx, serving, served, settings); err != nil {
		return "", err
	}
	text, err := settings.FormatJSON()
	if err != nil {
		return "", err
	}

	var effects []tableEffect
	var write func() error
	switch now := mgr.now(); {
	case settings.HasSameRows(previous), building.ID == "" && mgr.hasSavedHistory(serving, served):
		effects = []tableEffect{{row: newest, settings: &settings}}
		write = func() error { return mgr.store.SetSettings(ctx, newest.ID, newest.Settings, text) }
	case settings.HasSameRows(served): // reverts to the serving table's rows
		effects = []tableEffect{{row: serving, settings: &settings}, {row: building}}
		write = func() error {
			if err := mgr.store.CreateTables(ctx, nil, []string{building.ID}, now); err != nil {
				return err
			}
			return mgr.store.SetSettings(ctx, serving.ID, serving.Settings, text)
		}
	default:
		row := index.newRow(t, text)
		row.State, effects = store.Building, []tableEffect{{row: serving}, {row: building}}
		write = func() error {
			return mgr.store.CreateTables(ctx, []store.Table{row}, index.listTableIDs(t.Name)[1:], now)
		}
	}
	if !confirmed {
		if err := mgr.requireConfirmation(ctx, effects...); err != nil {
			return "", err
		}
	}
	return serving.ID, write()
}

// RemoveTable stops serving a table, and excludes its topic from --topics. Its directory
// stays in the warehouse if history is enabled and purge is not set. Unless confirmed
// is set, a removal that deletes saved rows is a [ConfirmationError].
func (mgr *Manager) RemoveTable(ctx context.Context, m *ManagedTable, purge, confirmed bool) error {
	state := store.Retired
	if purge {
		state = store.Purging
	} else if err := m.finalizeDirectory(ctx); err != nil && !confirmed {
		return fmt.Errorf("the directory of %s cannot be brought up to date; --yes or confirm=true removes the table anyway: %w", m.Name, err)
	}
	err := table.RetryOnConflict(ctx, func() error {
		if !confirmed {
			index, err := mgr.readTableIndex(ctx)
			if err == nil {
				err = mgr.requireConfirmation(ctx, tableEffect{row: index.serving[m.Table.Topic.Name], purge: purge}, tableEffect{row: index.building[m.Table.Topic.Name], purge: purge})
			}
			if err != nil {
				return err
			}
		}
		return mgr.store.RemoveTopic(ctx, m.Table.Topic.Name, state, mgr.now())
	})
	if err != nil {
		return err
	}
	return mgr.SyncTables(ctx)
}
