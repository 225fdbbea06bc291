package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/frazil-io/frazil/internal/table/manager"
	"github.com/frazil-io/frazil/server/activity"
)

// trendSteps is the number of activity steps in each table's trend.
const trendSteps = 20

// An Overview has one page of the tables that a client may read, and totals over all of them.
// Only the tables on the page need I/O, so polling it is cheap for any number of tables.
type Overview struct {
	// States counts the tables in each state.
	States   map[string]int   `json:"states"`
	Activity []activity.Point `json:"activity"`
	// Matching counts the tables that match the filter. Tables lists those that are not live first.
	Matching int               `json:"matching"`
	Tables   []StatusWithTrend `json:"tables"`
}

// A StatusWithTrend is a status, with the offset count of each of the last trendSteps activity steps.
type StatusWithTrend struct {
	*Status
	Trend []int64 `json:"trend"`
}

var sortOrderByState = map[string]int{Failing: 0, Blocked: 0, Backfilling: 1, Reindexing: 1, Converting: 1, Live: 2}

func (a *API) getOverview(r request) (any, error) {
	p, err := r.parsePage()
	if err != nil {
		return nil, err
	}
	tables, building := a.listReadableTables(r)
	overview := Overview{States: map[string]int{}, Tables: []StatusWithTrend{}}
	names, states := make([]string, len(tables)), make(map[string]string, len(tables))
	for i, m := range tables {
		names[i], states[m.Name] = m.Name, getCachedState(m, building[m.Name])
	}
	tables = slices.DeleteFunc(tables, func(m *manager.ManagedTable) bool {
		return !strings.Contains(m.Name, p.filter) && !strings.Contains(strings.ToLower(m.Table.Topic.Name), p.filter)
	})
	slices.SortStableFunc(tables, func(a, b *manager.ManagedTable) int {
		return cmp.Compare(sortOrderByState[states[a.Name]], sortOrderByState[states[b.Name]])
	})
	for _, s := range a.listStatuses(r.Context(), selectPage(p, tables), building, a.LoadTimeout) {
		entry := StatusWithTrend{s, []int64{}}
		for _, point := range a.Activity.GetSeries(trendSteps, s.Name) {
			entry.Trend = append(entry.Trend, point.Offsets)
		}
		overview.Tables, states[s.Name] = append(overview.Tables, entry), s.State
	}
	slices.SortStableFunc(overview.Tables, func(a, b StatusWithTrend) int {
		return cmp.Compare(sortOrderByState[a.State], sortOrderByState[b.State])
	})
	for _, state := range states {
		overview.States[state]++
	}
	overview.Matching, overview.Activity = len(tables), a.Activity.GetSeries(activity.RetainedSteps, names...)
	return overview, nil
}

// getCachedState returns a table's state from what this node has in memory.
func getCachedState(m, successor *manager.ManagedTable) string {
	switch {
	case m.Table.Topic.IsBlocked():
		return Blocked
	case len(listCachedProblems(m)) > 0 || successor != nil && len(listCachedProblems(successor)) > 0:
		return Failing
	case successor != nil:
		return Reindexing
	case m.GetRow().Sequence == 0 && m.Table.States.GetCachedState().GetCurrentSnapshot() == nil && m.Table.Poller.GetLag() > 0:
		return Backfilling
	}
	return Live
}

func (a *API) getActivity(r request) (any, error) {
	return a.Activity.GetSeries(activity.RetainedSteps, r.managedTable.Name), nil
}
