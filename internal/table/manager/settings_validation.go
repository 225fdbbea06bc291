package manager

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/latest"
)

func (mgr *Manager) validateSettings(ctx context.Context, serving store.Table, served, settings table.Settings) error {
	if err := settings.Validate(); err != nil {
		return &InvalidError{err}
	}
	if settings.History > 0 && !mgr.canStore {
		return newInvalidError("history needs a warehouse that every node can read; start the nodes with --warehouse")
	}
	if settings.RequiresWriteVersion2() && !served.RequiresWriteVersion2() {
		if err := mgr.store.RequireWriteVersion(ctx, 2); err != nil { // an older node could not read the settings
			return err
		}
	}
	if serving.ID == "" {
		return nil
	}
	hasHistory := mgr.hasSavedHistory(serving, served)
	if !settings.Since.Equal(served.Since) && hasHistory {
		return newInvalidError("%s has saved rows, so --since cannot change; to start over, "+
			"remove the table (its history stays in the warehouse) and add it again", serving.Name)
	}
	m := mgr.GetServingTable(serving.Name)
	if m == nil || m.Table.RowError != nil || (!settings.HasSameRows(served) && !hasHistory) {
		return nil
	}
	if !settings.HasSameRows(served) {
		// A mapping of version 1 does not record its formats' settings, so it is upgraded before they change.
		err := mgr.store.RequireWriteVersion(ctx, 2)
		if err == nil {
			_, err = m.Table.Columns.ApplySettings(ctx)
		}
		return err
	}
	return validateColumnSettings(ctx, m, served, settings)
}

// hasSavedHistory reports whether the table serving, which has settings, has rows that Kafka may no longer have.
func (mgr *Manager) hasSavedHistory(serving store.Table, settings table.Settings) bool {
	m := mgr.GetServingTable(serving.Name)
	if m != nil && m.Table.States.GetCachedState().Latest.CountRows().Count > 0 {
		return true
	}
	return settings.History > 0 && (serving.Exported > 0 || (m != nil && m.Table.States.GetCachedState().SummarizeFiles().History.RowCount > 0))
}

// validateColumnSettings checks the paths in settings that served lacks against the columns that m would have.
// It also rejects a type that the time column or an indexed column cannot have.
func validateColumnSettings(ctx context.Context, m *ManagedTable, served, settings table.Settings) error {
	mapping, err := m.Table.Mappings.Reload(ctx)
	if err != nil || len(mapping.Columns.Values) == 0 {
		return err
	}
	_, servedTimeErr := served.GetTimeColumnID(mapping.Columns)
	_, servedIndexErr := served.GetIndexedColumnIDs(mapping.Columns)
	mapping, err = settings.GetMappingSettings().PreviewMapping(mapping)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(settings.LatestSettings, served.LatestSettings) {
		if err := latest.ValidateSettings(mapping, settings.LatestSettings); err != nil {
			return &InvalidError{err}
		}
	}
	added := table.Settings{Columns: maps.Clone(settings.Columns)}
	maps.DeleteFunc(added.Columns, func(path, _ string) bool { return served.Columns[path] != "" })
	if err := added.CheckFixedColumns(mapping); err != nil {
		return &InvalidError{err}
	}
	if _, err := settings.GetTimeColumnID(mapping.Columns); err != nil && (servedTimeErr == nil || settings.TimeColumn != served.TimeColumn) {
		return &InvalidError{err}
	}
	if _, err := settings.GetIndexedColumnIDs(mapping.Columns); err != nil && (servedIndexErr == nil || !slices.Equal(settings.Index, served.Index)) {
		return &InvalidError{err}
	}
	return nil
}
