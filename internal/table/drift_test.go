package table_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/internal/testutil/tabletest"
)

var (
	driftSeedCount = flag.Int("drift-seeds", 4, "how many seeds the test of drifting types runs")
	driftStepCount = flag.Int("drift-steps", 16, "how many loads the test of drifting types checks for each seed")
)

// A driftModel produces JSON whose types drift, between random operations on its table.
type driftModel struct {
	*tabletest.TableFixture
	t          *testing.T
	rand       *rand.Rand
	generator  *driftGenerator
	nodes      []*servertest.Node
	hasHistory bool

	sources          [][]map[string]any // by partition and offset
	logStarts        []int64
	checkedSnapshots map[int64]bool
	// snapshotCount counts the checks of snapshots whose records exist.
	snapshotCount int
}

func newDriftModel(t *testing.T, seed uint64) *driftModel {
	random := rand.New(rand.NewPCG(seed, 14))
	partitionCount := 1 + random.IntN(4)
	m := &driftModel{
		TableFixture: tabletest.NewTopic(t, int32(partitionCount)), t: t, rand: random, generator: newDriftGenerator(random), hasHistory: seed%2 == 1,
		sources: make([][]map[string]any, partitionCount), logStarts: make([]int64, partitionCount), checkedSnapshots: map[int64]bool{},
	}
	m.nodes = append(m.nodes, m.RunNode(servertest.WithManualJobs, servertest.WithMinimalCache))
	if servertest.UsesPostgres {
		m.nodes = append(m.nodes, m.RunNode(servertest.WithManualJobs))
	}
	if m.hasHistory {
		m.EnableHistory(table.Forever)
	}
	return m
}

func (m *driftModel) produceBatch() {
	if m.rand.IntN(4) == 0 {
		m.generator.changeUsualKind()
	}
	partition := m.rand.IntN(len(m.sources))
	texts := make([]string, 1+m.rand.IntN(12))
	for i := range texts {
		source := m.generator.makeRecord()
		texts[i], m.sources[partition] = formatSource(source), append(m.sources[partition], source)
	}
	m.ProduceJSON(int32(partition), texts...)
}

func (m *driftModel) deleteRandomPrefix() {
	m.checkNewStream()
	if m.hasHistory {
		m.FlushHistory()
	}
	p := m.rand.IntN(len(m.sources))
	m.logStarts[p] += m.rand.Int64N(int64(len(m.sources[p])) - m.logStarts[p] + 1)
	m.DeleteRecords(int32(p), m.logStarts[p])
}

func (m *driftModel) setRandomColumnType() {
	path, typeName := pickRandom(m.rand, driftingPaths...), pickRandom(m.rand, "long", "double", "decimal(12,2)", "string", "json", "timestamptz", "auto")
	if fixedPaths := slices.Sorted(maps.Keys(m.GetStatus().ColumnTypes)); typeName == "auto" && len(fixedPaths) > 0 {
		path = pickRandom(m.rand, fixedPaths...)
	}
	m.t.Logf("setting column %s to %s", path, typeName)
	err := m.PatchSettings(fmt.Sprintf(`{"columns":{%q:%q}}`, path, typeName))
	if err != nil && !strings.Contains(err.Error(), "the table has no column") { // its parent may be a string
		m.t.Fatal(err)
	}
}

func (m *driftModel) runRandomOperation() {
	m.Node = pickRandom(m.rand, m.nodes...)
	switch choice := m.rand.IntN(16); choice {
	case 0:
		m.Node.Restart()
	case 1, 2:
		m.CommitSnapshot()
	case 3, 4:
		m.AdvanceAndMaintain(pickRandom(m.rand, time.Minute, 2*time.Hour))
	case 5:
		m.deleteRandomPrefix()
	case 6:
		m.setRandomColumnType()
	default:
		m.produceBatch()
	}
}

// checkRows applies the oracle to rows, which must have consecutive offsets in each partition.
func (m *driftModel) checkRows(description string, loaded *servertest.Table, rows []servertest.Row) *rowOracle {
	m.t.Helper()
	oracle, nextOffsets := &rowOracle{allowsCanonicalText: m.hasHistory, flagCounts: map[string]int64{}}, map[int32]int64{}
	for _, row := range rows {
		partition, offset := row["_kafka_partition"].(int32), row["_kafka_offset"].(int64)
		if next, hasPrevious := nextOffsets[partition]; offset != next && (hasPrevious || m.hasHistory) {
			m.t.Fatalf("%s has offset %d of partition %d, expected %d", description, offset, partition, next)
		}
		nextOffsets[partition] = offset + 1
		if err := oracle.checkRow(loaded.CurrentSchema(), row, m.sources[partition][offset]); err != nil {
			m.t.Fatalf("%s, partition %d, offset %d: %v\n%s", description, partition, offset, err, loaded.CurrentSchema())
		}
	}
	return oracle
}

func (m *driftModel) checkLiveLoad() *rowOracle {
	loaded, expectedRowCount := m.LoadTable("kafka"), 0
	flagCounts := map[string]int64{}
	for _, flags := range m.GetStatus().Flagged {
		flagCounts[flags.Column] = flags.Count
	}
	rows, err := loaded.Scan()
	m.RequireNoError(err)
	for p, sources := range m.sources {
		expectedRowCount += len(sources)
		if !m.hasHistory {
			expectedRowCount -= int(m.logStarts[p])
		}
	}
	if len(rows) != expectedRowCount {
		m.t.Fatalf("the load has %d rows, expected %d", len(rows), expectedRowCount)
	}
	oracle := m.checkRows("the load", loaded, rows)
	if !maps.Equal(flagCounts, oracle.flagCounts) {
		m.t.Fatalf("the status has flagged_values %v, expected %v", flagCounts, oracle.flagCounts)
	}
	return oracle
}

// checkSnapshots checks each durable snapshot that is not in checkedSnapshots, under its own schema.
func (m *driftModel) checkSnapshots() {
	loaded := m.LoadTable("kafka")
	for _, snapshot := range m.ReadState().Snapshots {
		if m.checkedSnapshots[snapshot.ID] {
			continue
		}
		past := loaded.SelectSnapshot(snapshot.ID)
		rows, err := past.Scan()
		if !tabletest.IsDeleted(err) || slices.Max(m.logStarts) == 0 {
			m.RequireNoError(err)
			m.checkRows(fmt.Sprint("snapshot ", snapshot.Sequence), past, rows)
			m.snapshotCount++
		}
		m.checkedSnapshots[snapshot.ID] = true
	}
}

// checkNewStream checks the rows that a new stream reads from committed, unless Kafka has deleted records that it may need.
func (m *driftModel) checkNewStream() {
	if slices.Max(m.logStarts) > 0 {
		return
	}
	committed := m.LoadTable("committed")
	rows := scanAsNewStream(m.TableFixture, committed)
	m.checkRows("a new stream", committed, rows)
	if expected := m.ReadState().SummarizeFiles().All.RowCount; int64(len(rows)) != expected {
		m.t.Fatalf("a new stream reads %d rows, expected %d", len(rows), expected)
	}
}

func TestEveryValueIsInItsColumnOrFlaggedWhileTypesDrift(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*driftSeedCount) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := newDriftModel(t, seed)
			var valueCount, flagCount int64
			for range *driftStepCount {
				for range 1 + m.rand.IntN(4) {
					m.runRandomOperation()
				}
				oracle := m.checkLiveLoad()
				valueCount += int64(oracle.valueCount)
				for _, count := range oracle.flagCounts {
					flagCount += count
				}
				m.checkSnapshots()
			}
			clear(m.checkedSnapshots)
			m.checkSnapshots()
			m.checkNewStream()
			t.Logf("checked %d values in loads, of which %d were flagged, and %d snapshots; the last schema id is %d",
				valueCount, flagCount, m.snapshotCount, m.LoadTable("kafka").CurrentSchema().ID)
		})
	}
}
