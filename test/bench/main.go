// Bench compares the frazil binary with its alternatives, on the broker in FRAZIL_TEST_BROKERS. README.md describes each figure.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A part is one benchmark, which -only can select.
type part struct {
	name, group, description string
	run                      func(*bench, context.Context) error
}

// The groups of parts.
const mainTable, timings, others = "table", "timings", "others"

var parts = []part{
	{"cpu", mainTable, "CPU to index and to rebuild, beside a consumer that decodes nothing", (*bench).measureCPU},
	{"trino", mainTable, "an aggregate in Trino, beside its Kafka connector", (*bench).measureTrino},
	{"spark", mainTable, "an aggregate in Spark, beside its Kafka source", (*bench).measureSpark},
	{"duckdb", mainTable, "queries in DuckDB, beside a static zstd table on an S3 server", (*bench).measureDuckDB},
	{"sink", mainTable, "records for a second of CPU, beside the Iceberg sink for Kafka Connect", (*bench).measureSink},
	{"loads", mainTable, "idle and busy, at 256 partitions, and with a day of snapshots", (*bench).measureLoads},
	{"memory", mainTable, "resident memory at 1,000 partitions and 200 tables", (*bench).measureMemory},
	{"lookups", mainTable, "what one key, one id and 500 offsets fetch from Kafka", (*bench).measureLookups},
	{"widening", mainTable, "a column that changes from long to double, in Kafka and in history", (*bench).measureWidening},
	{"commands", timings, "each command, start-up and history writes, on a small and a large table", (*bench).measureCommands},
	{"tables", timings, "start-up and listing with 10 and 5,000 tables", (*bench).measureTables},
	{"assembly", timings, "joining a day's files", (*bench).measureAssembly},
	{"auth", timings, "requests with authentication, beside the same without", (*bench).measureAuth},
	{"grid", others, "CPU for small and usual topics, on 1, 16 and 256 partitions", (*bench).measureGrid},
	{"large-grid", others, "the same for the largest topics", (*bench).measureLargeGrid},
	{"latest", others, "the newest row of each key, beside plain tables", (*bench).measureLatest},
	{"scan-memory", others, "resident memory over indexing and scanning the largest topic", (*bench).measureScanMemory},
	{"held-out", "", "CPU on a schema and seed that are excluded from tuning; for final figures only", (*bench).measureHeldOut},
}

// A bench is one run of the program.
type bench struct {
	options
	*kafkaEnvironment
	// address is the listen address of every node, so that an engine's configuration is valid across node restarts.
	address string
	// indexedDirs are data directories that parts share, by topic.
	indexedDirs map[string]string
	// getAgedTable returns the table that has a day of snapshots.
	getAgedTable func() (*agedTable, error)
	// cleanups run in reverse order at the end of the run.
	cleanups []func()
	figures  []figure
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	debug.SetGCPercent(400) // this process shares the cores with what it measures
	o, err := parseFlags()
	switch {
	case err != nil:
	case o.report || o.chart != "":
		err = reportSavedFigures(o)
	default:
		err = runParts(ctx, o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runParts(ctx context.Context, o options) error {
	address, err := findFreeAddress()
	if err != nil {
		return err
	}
	k, err := connectKafka(getBrokers())
	if err != nil {
		return err
	}
	b := &bench{options: o, kafkaEnvironment: k, address: address, indexedDirs: map[string]string{}, cleanups: []func(){k.close}}
	defer func() {
		for _, cleanup := range slices.Backward(b.cleanups) {
			cleanup()
		}
	}()
	fmt.Printf("%s/%s, %d cores, %s; seed %d, %d orders, %d partitions; median of %d, ± half the range\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), o.seed, o.records, o.partitions, o.repeats)
	b.getAgedTable = sync.OnceValues(func() (*agedTable, error) { return b.createAgedTable(ctx) })
	if slices.ContainsFunc(o.parts, func(p part) bool { return p.name == "loads" }) {
		// A load lists only snapshots that are a minute old, so they are made first.
		_, _ = b.getAgedTable() // the part reports any error
	}
	var errs []error
	for _, p := range o.parts {
		if ctx.Err() == nil {
			errs = append(errs, b.runPart(ctx, p))
		}
	}
	if targeted := slices.DeleteFunc(b.figures, func(f figure) bool { return f.Target == 0 }); len(o.parts) > 1 && len(targeted) > 0 {
		printFigures("The figures that have targets", targeted)
	}
	return errors.Join(append(errs, ctx.Err())...)
}

// runPart prints and saves a part's figures, even those of one that fails halfway.
func (b *bench) runPart(ctx context.Context, p part) error {
	startTime, first := time.Now(), len(b.figures)
	err := b.runRecovering(ctx, p)
	if err != nil {
		fmt.Fprintf(os.Stderr, "bench: %s: %v\n", p.name, err)
		err = fmt.Errorf("the part %s failed; the cause is above", p.name)
	}
	figures := b.figures[first:]
	if len(figures) == 0 {
		return err
	}
	printFigures(fmt.Sprintf("%s: %s (took %s)", p.name, p.description, time.Since(startTime).Round(time.Second)), figures)
	return errors.Join(err, saveFigures(b.results, p.name, figures))
}

// runRecovering runs a part and converts a panic to an error, so that the other parts still run.
func (b *bench) runRecovering(ctx context.Context, p part) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
	}()
	return p.run(b, ctx)
}

func (b *bench) addFigures(figures ...figure) { b.figures = append(b.figures, figures...) }

// repeat calls measure -repeats times, or until it fails.
func (b *bench) repeat(measure func() error) error { return repeatN(b.repeats, measure) }

func repeatN(n int, measure func() error) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = measure()
	}
	return err
}

func logProgress(format string, arguments ...any) {
	fmt.Fprintf(os.Stderr, time.Now().Format(time.TimeOnly)+" "+format+"\n", arguments...)
}

// pollUntil calls done until it reports true or fails.
func pollUntil(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
