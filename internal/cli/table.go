package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/storage/warehouse"
	"github.com/frazil-io/frazil/server/admin"
)

type tableCommand struct {
	remoteFlags

	Add    tableAdd    `cmd:"" help:"Create a table for a topic."`
	Set    tableSet    `cmd:"" help:"Change a table's settings."`
	Wait   tableWait   `cmd:"" help:"Wait until a table is indexed, and show the progress."`
	List   tableList   `cmd:"" help:"List the tables."`
	Show   tableShow   `cmd:"" help:"Show a table's state, settings and columns."`
	Flush  tableFlush  `cmd:"" help:"Save a table's history up to now."`
	Tag    tableTag    `cmd:"" help:"Tag a table's current contents, for time travel."`
	Untag  tableUntag  `cmd:"" help:"Remove a tag."`
	Attach tableAttach `cmd:"" help:"Serve a table's directory in the warehouse again, and continue from its topic."`
	Rebind tableRebind `cmd:"" help:"Continue a table on the cluster that the server now reads, after a migration."`
	Remove tableRemove `cmd:"" help:"Stop serving a table. Its topic is not modified."`
}

// callAndPrintStatus sends a request whose response is the table's status, waits as w specifies, and prints the status.
func (c *tableCommand) callAndPrintStatus(s *session, method, path string, request any, w waitFlags) error {
	s, cancel := s.withTimeout(time.Duration(w.Timeout))
	defer cancel()
	var status admin.Status
	if err := c.callAPI(s, method, path, request, &status); err != nil {
		return err
	}
	if err := w.waitIfRequested(s, &c.remoteFlags, &status); err != nil {
		return err
	}
	return c.printResult(s, status, func(g *grid) {
		describeTable(g, &status)
		if method == http.MethodGet && w == noWait {
			g.addRow()
			g.addRow("COLUMN", "TYPE", "DOC")
			describeColumns(g, status.Columns, "")
		}
	})
}

func describeState(t *admin.Status) string {
	if t.State == admin.Converting {
		return fmt.Sprintf("%s %d%%", t.State, t.ConvertedPercent)
	}
	if isIndexing(t) {
		return fmt.Sprintf("%s %d%%", t.State, computePercent(t.Offsets-t.Lag, t.Offsets))
	}
	return t.State
}

func describeTable(g *grid, t *admin.Status) {
	if t.Latest {
		g.addRow("Table", fmt.Sprintf("%s (kafka.%[1]s and latest.%[1]s to engines)", t.Name))
	} else {
		g.addRow("Table", fmt.Sprintf("%s (kafka.%[1]s to engines)", t.Name))
	}
	g.addRow("Topic", t.Topic+" ("+formatCount(t.Partitions, "partition")+")")
	g.addRow("State", describeState(t))
	for _, problem := range t.Problems {
		g.addRow("Problem", problem)
	}
	if t.HeldBack > 0 {
		age := time.Duration(t.HeldBackSeconds) * time.Second
		g.addRow("Held back", fmt.Sprintf("%s behind an open transaction, for %s", formatCount(int(t.HeldBack), "offset"), age))
	}
	g.addRow("Value format", t.ValueFormat)
	g.addRow("Key format", t.KeyFormat)
	g.addRow("Sealed rows", fmt.Sprintf("%s, of which %s undecoded", humanize.Comma(t.Rows), humanize.Comma(t.Undecoded)))
	for _, flags := range t.Flagged {
		g.addRow("Flagged", formatCount(flags.Count, "value")+" of "+cmp.Or(flags.Column, "keys that have no column"))
	}
	for _, path := range slices.Sorted(maps.Keys(t.ColumnTypes)) {
		text := path + "=" + t.ColumnTypes[path]
		if slices.Contains(t.UnmatchedColumnTypes, path) {
			text += " (no column has that path yet)"
		}
		g.addRow("Column type", text)
	}
	g.addRow("Buckets", t.Granularity+" of "+t.TimeColumn)
	if !t.Since.IsZero() {
		g.addRow("Since", t.Since.Format(time.RFC3339))
	}
	if len(t.Index) > 0 {
		g.addRow("Indexed", strings.Join(t.Index, ", "))
	}
	if t.Margin > 0 {
		g.addRow("Margin", t.Margin)
	}
	describeLatest(g, t.LatestStatus)
	g.addRow("History", t.History)
	if t.Warehouse != "" {
		g.addRow("Saved", fmt.Sprintf("%s rows, %s, in %s", humanize.Comma(t.HistoryRows), humanize.IBytes(uint64(t.HistoryBytes)), t.Warehouse))
	}
	for _, generation := range t.Generations {
		g.addRow("Generation", fmt.Sprintf("%d of partition %d, from offset %d (%s at %s)",
			generation.Number, generation.Partition, generation.Start, generation.Cause, generation.Time.Format(time.RFC3339)))
	}
	describeGaps(g, t.Gaps)
	if len(t.Tags) > 0 {
		g.addRow("Tags", strings.Join(slices.Sorted(maps.Keys(t.Tags)), ", "))
	}
}

func describeLatest(g *grid, s *admin.LatestStatus) {
	if s == nil {
		return
	}
	if s.LacksWarehouse {
		g.addRow("Latest TTL", "kafka, because the nodes have no --warehouse: a row leaves latest when Kafka deletes its record")
	} else {
		g.addRow("Latest TTL", fmt.Sprintf("%s (%s saved)", s.TTL, formatCount(s.SavedRows, "row")))
	}
	if !s.CompleteSince.IsZero() {
		g.addRow("Complete since", s.CompleteSince.Format(time.RFC3339)+"; a key that has not changed since then may be absent or out of date")
	}
	if len(s.KeyColumns) > 0 {
		g.addRow("Key", strings.Join(s.KeyColumns, ", "))
	}
	if s.NullKeys > 0 {
		g.addRow("Null keys", formatCount(s.NullKeys, "record")+" ignored in latest")
	}
	if s.DeleteWhen != "" {
		g.addRow("Delete when", s.DeleteWhen)
	}
	for _, oldName := range slices.Sorted(maps.Keys(s.Renames)) {
		g.addRow("Renamed", oldName+"="+s.Renames[oldName])
	}
	if s.Placeholder != "" {
		g.addRow("TOAST placeholder", s.Placeholder)
	}
}

func describeGaps(g *grid, gaps []store.Gap) {
	for _, gap := range gaps {
		text := fmt.Sprintf("offsets %d to %d of partition %d", gap.Start, gap.End-1, gap.Partition)
		if gap.Generation > 0 {
			text += fmt.Sprintf(", generation %d", gap.Generation)
		}
		g.addRow("Lost", text)
	}
}

func describeColumns(g *grid, columns []admin.Column, indent string) {
	for _, c := range columns {
		g.addRow(indent+c.Name, c.Type, c.Doc)
		describeColumns(g, c.Children, indent+"  ")
	}
}

type tableList struct{}

func (tableList) Run(s *session, parent *tableCommand) error {
	tables, err := parent.listTables(s)
	if err != nil {
		return err
	}
	return parent.printResult(s, tables, func(g *grid) {
		if len(tables) == 0 {
			g.addRow("There are no tables. `frazil table add TOPIC` makes one.")
			return
		}
		g.addRow("TABLE", "TOPIC", "STATE", "FORMAT", "ROWS", "UNDECODED", "HISTORY")
		for i := range tables {
			t := &tables[i]
			g.addRow(t.Name, t.Topic, describeState(t), t.ValueFormat, humanize.Comma(t.Rows), humanize.Comma(t.Undecoded), t.History)
		}
	})
}

type tableShow struct{ tableArgument }

func (c *tableShow) Run(s *session, parent *tableCommand) error {
	return parent.callAndPrintStatus(s, http.MethodGet, admin.BuildTablePath(c.Name), nil, noWait)
}

type tableFlush struct{ tableArgument }

func (c *tableFlush) Run(s *session, parent *tableCommand) error {
	parent.isTimeoutDisabled = true
	return parent.callAndPrintStatus(s, http.MethodPost, admin.BuildTablePath(c.Name, "flush"), nil, noWait)
}

type tableAttach struct {
	Location string `arg:"" help:"The table's directory in the warehouse: its URL, path or name."`
	confirmationFlags
}

func (c *tableAttach) Run(s *session, parent *tableCommand) (err error) {
	parent.isTimeoutDisabled = true
	attachment := admin.AttachRequest{Location: c.Location}
	if directory, isPath := warehouse.ParseLocalPath(c.Location); isPath && strings.Contains(strings.TrimRight(directory, "/"), "/") {
		attachment.Location, err = filepath.Abs(directory)
		if err != nil {
			return err
		}
	}
	return c.callConfirmed(s, func(confirmed bool) error {
		return parent.callAndPrintStatus(s, http.MethodPost, fmt.Sprint("/api/attach?confirm=", confirmed), attachment, noWait)
	})
}

type tableRebind struct {
	tableArgument
	FromStart bool `help:"Index the new topic from its start, without looking for copies of saved rows."`
}

func (c *tableRebind) Run(s *session, parent *tableCommand) error {
	parent.isTimeoutDisabled = true
	return parent.callAndPrintStatus(s, http.MethodPost, fmt.Sprint(admin.BuildTablePath(c.Name, "rebind"), "?from_start=", c.FromStart), nil, noWait)
}

type tableTag struct {
	tableArgument
	Tag string `arg:"" help:"The tag."`
}

func (c *tableTag) Run(s *session, parent *tableCommand) error {
	parent.isTimeoutDisabled = true
	return parent.callAndPrintStatus(s, http.MethodPut, admin.BuildTablePath(c.Name, "tags", c.Tag), nil, noWait)
}

type tableUntag tableTag

func (c *tableUntag) Run(s *session, parent *tableCommand) error {
	return parent.callAndPrintStatus(s, http.MethodDelete, admin.BuildTablePath(c.Name, "tags", c.Tag), nil, noWait)
}

type tableRemove struct {
	tableArgument
	DeleteHistory bool `help:"Also delete its history from the warehouse, after the collection grace."`
	confirmationFlags
}

func (c *tableRemove) Run(s *session, parent *tableCommand) error {
	parent.isTimeoutDisabled = true
	var removed admin.RemoveResponse
	err := c.callConfirmed(s, func(confirmed bool) error {
		path := fmt.Sprintf("%s?delete_history=%t&confirm=%t", admin.BuildTablePath(c.Name), c.DeleteHistory, confirmed)
		return parent.callAPI(s, http.MethodDelete, path, nil, &removed)
	})
	if err != nil {
		return err
	}
	return parent.printResult(s, removed, func(g *grid) {
		g.addRow("Removed " + removed.Name + ".")
		if removed.History != "" {
			g.addRow("Its history stays in " + removed.History)
		}
	})
}
