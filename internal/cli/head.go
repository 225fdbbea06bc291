package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/server/admin"
)

// maxCellWidth is the maximum width of a value in table output, in terminal columns.
const maxCellWidth = 40

type headCommand struct {
	tableArgument
	Rows      int  `short:"n" default:"10" placeholder:"COUNT" help:"Number of rows, up to 1000."`
	Undecoded bool `help:"Only rows that could not be decoded, with the cause."`
	Long      bool `short:"l" help:"Print a line for each column, and do not truncate values to fit."`
	remoteFlags
}

func (c *headCommand) Run(s *session) error {
	if c.Rows < 1 || c.Rows > admin.MaxRows {
		return newExitError(exitUsage, "--rows must be from 1 to %d; for more, query the table (see `frazil connect --help`)", admin.MaxRows)
	}
	name, isLatest, err := c.findCurrentTable(s, c.Name)
	if err != nil {
		return err
	}
	var response admin.Rows
	query := fmt.Sprintf("?limit=%d&undecoded=%t&latest=%t&value_bytes=%d", c.Rows, c.Undecoded, isLatest, admin.MaxValueBytes)
	if err := c.callAPI(s, http.MethodGet, admin.BuildTablePath(name, "rows")+query, nil, &response); err != nil {
		return err
	}
	jsonRows := make([]json.RawMessage, len(response.Rows))
	for i, row := range response.Rows {
		if len(row) != len(response.Columns) {
			return fmt.Errorf("the server sent a row of %d values for %d columns", len(row), len(response.Columns))
		}
		jsonRows[i] = encodeRowObject(response.Columns, row)
	}
	if len(response.Truncated) > 0 && (c.JSON || c.Long) {
		s.printMessage("The server truncated %s. A lower --rows raises the size limit per value.", formatCount(len(response.Truncated), "large value"))
	}
	if response.Partial {
		s.printMessage("The search stopped early, so there may be newer rows than these.")
	}
	return c.printResult(s, jsonRows, func(g *grid) { c.formatRows(g, &response, getTerminalWidth(s.stdout)) })
}

// encodeRowObject encodes row as a JSON object in column order, which a map would not preserve.
func encodeRowObject(columns []admin.Column, row []json.RawMessage) json.RawMessage {
	fields := make([]string, len(row))
	for i, value := range row {
		name, _ := json.Marshal(columns[i].Name) // marshaling a string cannot fail
		fields[i] = string(name) + ":" + string(value)
	}
	return json.RawMessage("{" + strings.Join(fields, ",") + "}")
}

// formatRows adds the rows to g as a table. With --long, or if the table is wider than a
// nonzero terminalWidth, it adds one block of name and value lines per row.
func (c *headCommand) formatRows(g *grid, response *admin.Rows, terminalWidth int) {
	if len(response.Rows) == 0 {
		g.addRow("There are no such rows.")
		return
	}
	visibleColumns := selectVisibleColumns(response)
	if !c.Long {
		g.addRow(buildCells(visibleColumns, func(i int) string { return response.Columns[i].Name })...)
		for _, row := range response.Rows {
			g.addRow(buildCells(visibleColumns, func(i int) string { return truncateText(formatCell(row[i]), maxCellWidth) })...)
		}
		if terminalWidth == 0 || !slices.ContainsFunc(strings.Split(g.String(), "\n"), func(line string) bool { return uniseg.StringWidth(line) > terminalWidth }) {
			return
		}
		*g = grid{}
	}
	for n, row := range response.Rows {
		if n > 0 {
			g.addRow()
		}
		for _, i := range visibleColumns {
			if text := formatCell(row[i]); c.Long {
				g.addRow(response.Columns[i].Name, text)
			} else {
				g.addRow(response.Columns[i].Name, truncateText(text, max(maxCellWidth, terminalWidth-maxCellWidth/2-4)))
			}
		}
	}
}

// selectVisibleColumns returns the indexes of the columns to print. It omits each _kafka_* column that is null, false or [] in every row.
func selectVisibleColumns(response *admin.Rows) (indexes []int) {
	for i, column := range response.Columns {
		hasValue := func(row []json.RawMessage) bool {
			return !slices.Contains([]string{"null", "false", "[]"}, string(row[i]))
		}
		if column.ID > schema.WriterID || slices.ContainsFunc(response.Rows, hasValue) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func buildCells(columns []int, getText func(column int) string) []any {
	row := make([]any, len(columns))
	for i, column := range columns {
		row[i] = getText(column)
	}
	return row
}

// formatCell returns a JSON string without its quotes, and any other value as JSON.
func formatCell(value json.RawMessage) string {
	var text *string
	if json.Unmarshal(value, &text) != nil || text == nil {
		return sanitizeText(string(value))
	}
	return sanitizeText(*text)
}
