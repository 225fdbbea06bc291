package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/manager"
	"github.com/frazil-io/frazil/metadata"
)

// The states of a table.
const (
	Live        = "live"
	Backfilling = "backfilling"
	Reindexing  = "reindexing"
	// Converting means that old rows are being converted to a column's new type.
	Converting = "converting"
	Failing    = "failing"
	// Blocked means that the brokers belong to a cluster other than the table's.
	Blocked = "blocked"
)

// A Status has a table's state, settings and counters.
type Status struct {
	Name  string `json:"name"`
	Topic string `json:"topic"`
	UUID  string `json:"uuid"`
	// State is live, backfilling, reindexing, converting, failing or blocked.
	State    string   `json:"state"`
	Problems []string `json:"problems,omitempty"`

	ValueFormat string `json:"value_format"`
	KeyFormat   string `json:"key_format"`
	// ColumnTypes are the types that are fixed, by path.
	ColumnTypes map[string]string `json:"column_types,omitempty"`
	// UnmatchedColumnTypes are those of the paths that no column has yet.
	UnmatchedColumnTypes []string   `json:"unmatched_column_types,omitempty"`
	Since                time.Time  `json:"since,omitzero"`
	Granularity          string     `json:"granularity"`
	TimeColumn           string     `json:"time_column"`
	History              table.Span `json:"history"`
	Index                []string   `json:"index,omitempty"`
	Compacted            bool       `json:"compacted"`
	Latest               bool       `json:"latest"`
	Margin               table.Span `json:"margin"`

	// LatestStatus is set if Latest is.
	LatestStatus *LatestStatus `json:"latest_status,omitempty"`

	Partitions int `json:"partitions"`
	// Offsets counts the offsets that Kafka retains. Lag counts those that are not yet indexed.
	Offsets int64 `json:"offsets"`
	Lag     int64 `json:"lag"`
	// HeldBack counts the offsets that open transactions exclude from the table.
	// HeldBackSeconds is how long this node has observed the oldest of them in that state.
	HeldBack        int64   `json:"held_back_offsets"`
	HeldBackSeconds float64 `json:"held_back_seconds"`
	// Rate is in offsets per second, over about the last 18 seconds. See [activity.Counts].
	Rate float64 `json:"rate"`
	// Rows and Undecoded count sealed rows, so they lag the topic by up to one snapshot interval.
	Rows      int64 `json:"rows"`
	Undecoded int64 `json:"undecoded_rows"`
	Files     int64 `json:"files"`
	Snapshots int   `json:"snapshots"`
	// Flagged counts the flagged values of each column that has any, in sealed rows and in those that this node has indexed since.
	Flagged []table.ColumnFlags `json:"flagged_values,omitempty"`
	// ConvertedPercent is this node's progress in the state converting.
	ConvertedPercent int64 `json:"converted_percent,omitempty"`

	HistoryRows  int64             `json:"history_rows"`
	HistoryBytes int64             `json:"history_bytes"`
	Warehouse    string            `json:"warehouse,omitempty"`
	Gaps         []store.Gap       `json:"gaps,omitempty"`
	Generations  store.Generations `json:"generations,omitempty"`
	Tags         map[string]int64  `json:"tags,omitempty"` // tag name to snapshot ID

	Columns []Column `json:"columns,omitempty"`
}

// A Column is a column of a table.
type Column struct {
	ID       int      `json:"id"`
	Name     string   `json:"name"`
	Type     string   `json:"type"`
	Doc      string   `json:"doc,omitempty"`
	Children []Column `json:"children,omitempty"`
}

func describeColumns(columns []*schema.Column) (out []Column) {
	for _, c := range columns {
		out = append(out, Column{c.ID, c.Name, c.String(), c.FormatDescription(), describeColumns(c.Children)})
	}
	return out
}

func (a *API) listStatuses(ctx context.Context, tables []*manager.ManagedTable, building map[string]*manager.ManagedTable, timeout time.Duration) []*Status {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	statuses := make([]*Status, len(tables))
	var g errgroup.Group
	g.SetLimit(1024) // concurrent getStatus calls share their Kafka requests
	for i, m := range tables {
		g.Go(func() error {
			statuses[i] = a.getStatus(ctx, m, building[m.Name])
			return nil
		})
	}
	_ = g.Wait() // no goroutine returns an error
	return statuses
}

// listCachedProblems returns the problems of m that can be found without I/O.
func listCachedProblems(m *manager.ManagedTable) []string {
	problems, _ := m.Health.ListFailures()
	columns, settings := m.Table.Mappings.GetLatestMapping().Columns, m.Table.GetSettings()
	if _, err := settings.GetTimeColumnID(columns); err != nil && len(columns.Values) > 0 {
		problems = append(problems, err.Error()+"; buckets follow _kafka_timestamp")
	}
	if _, err := settings.GetIndexedColumnIDs(columns); err != nil && len(columns.Values) > 0 {
		problems = append(problems, err.Error())
	}
	return problems
}

// getStatus returns the status of m, and reports any error in Status.Problems. successor is the table that is reindexing m's topic, or nil.
func (a *API) getStatus(ctx context.Context, m, successor *manager.ManagedTable) *Status {
	s := &Status{Name: m.Name, Topic: m.Table.Topic.Name, UUID: m.ID, State: Live, Rate: a.Activity.GetRate(m.Name)}
	progress, err := m.Table.Poller.GetProgress(ctx)
	if (errors.Is(err, table.ErrRetired) || table.MustReopen(err)) && a.Manager.SyncTables(ctx) == nil {
		if replacement := a.Manager.GetServingTable(m.Name); replacement != nil && replacement != m && replacement.Name == m.Name {
			return a.getStatus(ctx, replacement, nil)
		}
	}
	s.Problems = listCachedProblems(m)
	if err != nil && !slices.ContainsFunc(s.Problems, func(known string) bool { return strings.HasSuffix(known, err.Error()) }) {
		s.Problems = append(s.Problems, err.Error())
	}
	if progress != nil {
		s.setProgress(ctx, m, progress)
	}
	mapping, settings := m.Table.Mappings.GetLatestMapping(), m.Table.GetSettings()
	s.ValueFormat, s.KeyFormat = mapping.DescribeFormat(decode.Value), mapping.DescribeFormat(decode.Key)
	s.Index, s.Compacted, s.Latest = settings.Index, m.Table.Offsets.IsCompacted(), m.Table.Offsets.HasLatest()
	s.Since, s.History, s.Margin, s.ColumnTypes = settings.Since, settings.History, settings.Margin, settings.Columns
	s.Granularity, s.TimeColumn = string(cmp.Or(settings.Granularity, metadata.Hour)), cmp.Or(settings.TimeColumn, "_kafka_timestamp")
	if a.Registry == nil {
		if missing, err := m.Table.Store.ListMissingSchemas(ctx, m.ID); err == nil && len(missing) > 0 {
			s.Problems = append(s.Problems, "its records name schemas, such as "+missing[0]+", and the server has no --registry")
		}
	}
	next := s
	if successor != nil {
		next = a.getStatus(ctx, successor, nil) // returns the status of m if the reindex was abandoned
	}
	if next.UUID != s.UUID {
		s.State, s.Offsets, s.Lag = Reindexing, next.Offsets, next.Lag
		for _, problem := range next.Problems {
			s.Problems = append(s.Problems, fmt.Sprint("indexing again: ", problem))
		}
	}
	if len(s.Problems) > 0 {
		s.State = Failing
	}
	if _, blocked := errors.AsType[*kafka.BlockedError](err); blocked {
		s.State, s.Problems = Blocked, []string{err.Error()} // every job fails for this one cause
	}
	return s
}

func (s *Status) setProgress(ctx context.Context, m *manager.ManagedTable, p *table.Progress) {
	summary, heldBack := p.SummarizeFiles(), m.Table.Offsets.GetHeldBack()
	s.HeldBack, s.HeldBackSeconds = heldBack.Offsets, heldBack.Age.Seconds()
	s.Partitions, s.Offsets, s.Lag, s.Snapshots, s.Gaps = p.Partitions, p.Offsets, p.Lag, len(p.Snapshots), p.Gaps
	s.Rows, s.Files, s.Undecoded = summary.All.RowCount, summary.All.FileCount, summary.Undecoded
	s.HistoryRows, s.HistoryBytes = summary.History.RowCount, summary.History.ByteCount
	for i := range p.Pending {
		s.Rows += p.Pending[i].RowCount
		if mapping, err := m.Table.Mappings.GetMapping(ctx, p.Pending[i].Revision); err == nil {
			s.Undecoded += table.CountUndecodedRows(mapping.Layout, &p.Pending[i])
		}
	}
	if p.GetCurrentSnapshot() == nil && s.Lag > 0 {
		s.State = Backfilling
	}
	s.setConversion(ctx, m, p)
	s.LatestStatus = getLatestStatus(m, p.State)
	if p.Settings.History > 0 || p.Row.Exported > 0 {
		s.Warehouse = m.Table.Directory.Location
	}
	s.Generations = p.Generations
	s.Tags = p.GetTagIDs(p.Snapshots)
}

func (s *Status) setConversion(ctx context.Context, m *manager.ManagedTable, p *table.Progress) {
	conversion, err := m.Table.Columns.GetStatus(ctx, p.State)
	if err != nil {
		s.Problems = append(s.Problems, err.Error())
		return
	}
	s.Flagged = table.NameFlaggedColumns(conversion.Mapping, p.Flags)
	if conversion.IsPending {
		s.State, s.ConvertedPercent = Converting, conversion.PercentDone
	}
	if conversion.Err != nil {
		s.Problems = append(s.Problems, "converting old rows: "+conversion.Err.Error())
	}
	for _, path := range slices.Sorted(maps.Keys(p.Settings.Columns)) {
		if m.Table.Mappings.GetLatestMapping().Index.FindFixedColumn(path) == nil {
			s.UnmatchedColumnTypes = append(s.UnmatchedColumnTypes, path)
		}
	}
}
