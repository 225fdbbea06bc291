package cli

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/frazil-io/frazil/internal/cli/verify"
	"github.com/frazil-io/frazil/server"
)

type verifyCommand struct {
	configFileFlag
	tableArgument
	remoteFlags
	Brokers        []string              `group:"Sources" placeholder:"HOST:PORT" help:"Kafka bootstrap brokers."`
	Registry       string                `group:"Sources" placeholder:"URL" help:"Schema Registry. Without it, fields that need a schema are not compared."`
	Kafka          server.KafkaConfig    `group:"Kafka" embed:"" prefix:"kafka-"`
	RegistryAccess server.RegistryConfig `group:"Schema Registry" embed:"" prefix:"registry-"`
}

func (c *verifyCommand) Run(s *session) error {
	if len(c.Brokers) == 0 {
		return newExitError(exitUsage, "verify reads the topic by itself, so it needs --brokers, or the server's file in --config")
	}
	config := server.Config{Brokers: c.Brokers, Registry: c.Registry, Kafka: c.Kafka, RegistryAccess: c.RegistryAccess}
	kafka, schemas, err := config.ResolveUpstream(s.ctx)
	if err != nil {
		return err
	}
	defer schemas.Close()
	name, isLatest, err := c.findCurrentTable(s, c.Name)
	if err != nil {
		return err
	}
	client, err := c.newClient()
	if err != nil {
		return err
	}
	defer client.HTTP.CloseIdleConnections()
	line := statusLine{session: s, lastDrawTime: time.Now()}
	var estimator etaEstimator
	compare := verify.CompareTable
	if isLatest {
		compare = verify.CompareLatest
	}
	report, err := compare(s.ctx, name, verify.Sources{Server: client, Kafka: kafka, Registry: schemas}, func(done, total int64) {
		estimator.addSample(time.Now(), total-done)
		line.draw(func(width int) string { return formatProgress("verifying "+name, done, total, &estimator, width) })
	})
	line.clear()
	if err != nil {
		return err
	}
	if err := c.printResult(s, report, func(g *grid) { describeReport(g, report) }); err != nil {
		return err
	}
	switch report.Result {
	case verify.Different:
		return newExitError(exitFaultsFound, "found %s between %s and its topic", formatCount(report.CountDifferences(), "difference"), report.Table)
	case verify.Inconclusive:
		return newExitError(exitFailed, "%s is not verified: no decoded value was compared with its topic", report.Table)
	default:
		return nil
	}
}

func describeReport(g *grid, r *verify.Report) {
	g.addRow("Table", fmt.Sprintf("%s.%s, against the topic %s (%s)", r.Namespace, r.Table, r.Topic, formatCount(r.Partitions, "partition")))
	g.addRow("Compared", formatCount(r.Records, "record")+" with their rows: timestamp, key, headers, tombstone flag and undecoded value")
	g.addRow("", formatCount(r.Fields, "decoded field")+", with what the Avro, Protobuf and JSON libraries read")
	g.addRow("Values", formatPartCounts(r.Values))
	g.addRow("Keys", formatPartCounts(r.Keys))
	g.addRow("Flagged", formatCount(r.Flagged, "field"))
	label := "Not compared"
	for _, reason := range slices.Sorted(maps.Keys(r.NotCompared)) {
		g.addRow(label, reason+": "+humanize.Comma(r.NotCompared[reason]))
		label = ""
	}
	describeGaps(g, r.Lost)
	if r.CountDifferences() == 0 {
		result := "no differences"
		switch r.Result {
		case verify.Inconclusive:
			result = "inconclusive: no decoded value was compared"
		case verify.PartlyEqual:
			result = "partly compared, with no differences"
		}
		if len(r.Lost) > 0 {
			result += "; the history has lost " + formatCount(len(r.Lost), "range") + " of offsets"
		}
		g.addRow("Result", result)
		return
	}
	g.addRow("Result", fmt.Sprintf("%s missing, %s doubled, %s extra, %s altered",
		humanize.Comma(r.Missing), humanize.Comma(r.Doubled), humanize.Comma(r.Extra), humanize.Comma(r.Altered)))
	g.addRow()
	g.addRow("PARTITION", "OFFSET", "ROW", "DETAIL")
	for _, d := range r.Examples {
		g.addRow(d.Partition, d.Offset, d.Kind, d.Detail)
	}
}

func formatPartCounts(counts verify.PartCounts) string {
	return fmt.Sprintf("%s compared field by field, %s not compared, %s undecoded",
		humanize.Comma(counts.Compared), humanize.Comma(counts.NotCompared), humanize.Comma(counts.Undecoded))
}
