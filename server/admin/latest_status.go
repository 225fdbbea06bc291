package admin

import (
	"time"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/manager"
)

// A LatestStatus has the settings and counters of a table in the namespace latest.
type LatestStatus struct {
	table.LatestSettings
	// TTL is the one in effect. LacksWarehouse means that it is "kafka" because the nodes share no warehouse.
	TTL            table.TTL `json:"ttl"`
	LacksWarehouse bool      `json:"lacks_warehouse,omitempty"`
	SavedRows      int64     `json:"saved_rows"`
	// NullKeys counts the records that are ignored because they have no key.
	NullKeys int64 `json:"null_keys,omitempty"`
	// CompleteSince, if set, is the time before which Kafka deleted records that were never read. A key
	// that has not changed since may be absent, or have an earlier row.
	CompleteSince time.Time `json:"complete_since,omitzero"`
}

func getLatestStatus(m *manager.ManagedTable, s *table.State) *LatestStatus {
	if !m.Table.Offsets.HasLatest() {
		return nil
	}
	summary := m.Latest.GetSummary(s)
	status := &LatestStatus{LatestSettings: s.Settings.LatestSettings, TTL: s.Settings.LatestTTL, SavedRows: s.Latest.CountRows().Count, NullKeys: summary.NullKeyCount}
	if status.TTL != table.KafkaTTL && !m.Table.Offsets.SavesLatestRows() {
		status.TTL, status.LacksWarehouse = table.KafkaTTL, true
	}
	if summary.CompleteSinceMillis != 0 {
		status.CompleteSince = time.UnixMilli(summary.CompleteSinceMillis).UTC()
	}
	return status
}
