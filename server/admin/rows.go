package admin

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/manager"
)

// Limits on a request for rows.
const (
	// MaxRows is the maximum of the limit parameter.
	MaxRows = 1000
	// MaxValueBytes is the maximum of the value_bytes parameter.
	MaxValueBytes = 1 << 20
	// defaultValueBytes is the default of value_bytes.
	defaultValueBytes = 2048
	// maxRowsBytes caps limit times value_bytes. A request above it gets a lower value_bytes.
	maxRowsBytes = 8 << 20
)

// Rows are some rows of a table, newest first.
type Rows struct {
	Columns []Column `json:"columns"`
	// Rows have a value for each column, as [reader.RenderValue] gives it.
	Rows [][]json.RawMessage `json:"rows"`
	// Truncated has the row index and column index of each truncated value.
	Truncated [][2]int `json:"cut,omitempty"`
	// Partial means that the search reached one of its limits, so rows may be missing.
	Partial bool `json:"partial,omitempty"`
}

func newRows(columns []*schema.Column, rows []renderedRow) Rows {
	response := Rows{Columns: describeColumns(columns), Rows: [][]json.RawMessage{}}
	for i, row := range rows {
		response.Rows = append(response.Rows, row.Values)
		for _, column := range row.TruncatedColumns {
			response.Truncated = append(response.Truncated, [2]int{i, column})
		}
	}
	return response
}

func (a *API) listRows(r request) (_ any, err error) {
	q := rowQuery{Undecoded: r.URL.Query().Get("undecoded") == "true"}
	q.Limit, err = r.parseIntParameter("limit", 20, 1, MaxRows)
	if err != nil {
		return nil, err
	}
	q.ValueBytes, err = r.parseIntParameter("value_bytes", defaultValueBytes, 1, MaxValueBytes)
	if err != nil {
		return nil, err
	}
	q.ValueBytes = min(q.ValueBytes, maxRowsBytes/q.Limit)
	search := searchRecords
	if r.URL.Query().Get("latest") == "true" {
		search = searchLatestRows
	}
	response, err := search(r.Context(), r.managedTable, q)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.managedTable.Name, err)
	}
	return response, nil
}

func searchRecords(ctx context.Context, m *manager.ManagedTable, q rowQuery) (Rows, error) {
	contents, err := m.Table.Contents.ReadLiveContents(ctx)
	if err != nil {
		return Rows{}, err
	}
	rows, isPartial, err := findNewestRows(ctx, m.Table, contents, q)
	response := newRows(contents.Mapping.Columns.ListColumns(), rows)
	response.Partial = isPartial
	return response, err
}

func searchLatestRows(ctx context.Context, m *manager.ManagedTable, q rowQuery) (Rows, error) {
	if _, err := m.Load(ctx, table.Latest); err != nil {
		return Rows{}, err
	}
	live, err := m.Latest.ListLiveSegments(ctx)
	if err != nil {
		return Rows{}, err
	}
	rows, isPartial, err := findNewestLiveRows(ctx, m.Table, live, q)
	response := newRows(live.Columns, rows)
	response.Partial = isPartial
	return response, err
}
