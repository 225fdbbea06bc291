package latest_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

// keySchemas encode the same key as different bytes.
var keySchemas = []string{
	`{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`,
	`{"type":"record","name":"Key","fields":[{"name":"id","type":"long"}]}`,
	`{"type":"record","name":"Key","fields":[{"name":"region","type":["null","string"],"default":null},{"name":"id","type":"long"}]}`,
}

const modelKeyCount = 400

// A model has the expected newest version of each key in a map, and the node under test.
type model struct {
	*servertest.Environment
	t              *testing.T
	node           *servertest.Node
	random         *rand.Rand
	state          map[int64]int64
	partitionCount int32
	keyCodecs      []*avro.Schema
	keyIDs         []int
	lastVersion    int64
	savesRows      bool

	// The previous load must still return the same rows.
	previousLoad  *servertest.Table
	previousState map[int64]int64
}

func (m *model) addKeySchema() {
	if n := len(m.keyIDs); n < len(keySchemas) {
		m.keyCodecs = append(m.keyCodecs, avro.MustParse(keySchemas[n]))
		m.keyIDs = append(m.keyIDs, m.Registry.Register("state-key", sr.TypeAvro, keySchemas[n]))
	}
}

// generateChanges returns recordCount records with the same timestamp, and applies them to state.
func (m *model) generateChanges(recordCount, keyCount int, state map[int64]int64) (records []*kgo.Record) {
	timestamp := m.Clock.Now()
	for range recordCount {
		id, version := m.random.Int64N(int64(keyCount)), m.random.IntN(len(m.keyIDs))
		key, err := m.keyCodecs[version].Encode(map[string]any{"id": id, "region": nil})
		servertest.RequireNoError(m.t, err)
		r := &kgo.Record{Key: servertest.FramePayload(m.keyIDs[version], key), Partition: int32(id) % m.partitionCount, Timestamp: timestamp}
		delete(state, id)
		if m.random.IntN(4) > 0 {
			m.lastVersion++
			r.Value, state[id] = fmt.Appendf(nil, `{"id":%d,"version":%d}`, id, m.lastVersion), m.lastVersion
		}
		records = append(records, r)
	}
	return records
}

func (m *model) runStep(name string) {
	t, ctx := m.t, m.t.Context()
	switch name {
	case "small batch":
		m.Produce("state", m.generateChanges(1+m.random.IntN(20), 8, m.state)...)
	case "large batch":
		m.Produce("state", m.generateChanges(500+m.random.IntN(1500), modelKeyCount, m.state)...)
	case "commit transaction":
		m.BeginTransaction(fmt.Sprint("t", m.lastVersion), "state", m.generateChanges(30, modelKeyCount, m.state)...)(true)
	case "abort transaction":
		m.BeginTransaction(fmt.Sprint("t", m.lastVersion), "state", m.generateChanges(30, modelKeyCount, maps.Clone(m.state))...)(false)
	case "key schema":
		m.addKeySchema()
	case "add partition":
		m.partitionCount++
		m.SetPartitions("state", m.partitionCount)
		m.Clock.Advance(time.Second)
	case "compact":
		m.Kafka.Compact()
	case "restart":
		m.node.Restart()
	case "snapshot":
		m.node.CommitSnapshot("state")
	case "index keys":
		_, err := m.node.GetTable("state").Latest.IndexKeys(ctx)
		servertest.RequireNoError(t, err)
	case "filter rows":
		m.node.CommitSnapshot("state")
		servertest.RequireNoError(t, m.node.GetTable("state").Latest.FilterRows(ctx))
	case "save":
		servertest.RequireNoError(t, m.node.GetTable("state").SaveLatestRows(ctx))
	case "save and delete":
		if m.savesRows && m.node.GetTable("state").Table.Offsets.GetPolicy().HasRetention() {
			saveRows(t, m.node)
			m.previousLoad = nil
			deleteRecords(t, m.Environment, m.node)
		}
	case "maintenance":
		m.Clock.Advance(40 * time.Minute)
		m.previousLoad = nil
		managedTable := m.node.GetTable("state")
		servertest.RequireNoError(t, managedTable.Assembly.Run(ctx))
		servertest.RequireNoError(t, managedTable.Retention.FollowCompaction(ctx))
		servertest.RequireNoError(t, managedTable.Retention.ExpireSnapshots(ctx))
		servertest.RequireNoError(t, managedTable.Retention.CollectGarbage(ctx))
	}
}

func (m *model) checkLoad(loaded *servertest.Table, expected map[int64]int64, completedSteps []string) {
	m.t.Helper()
	rows, err := loaded.Scan()
	if err != nil {
		m.t.Fatalf("after %q: %v", completedSteps, err)
	}
	actual := map[int64]int64{}
	for _, row := range rows {
		id, _ := row["id"].(int64)
		actual[id], _ = row["version"].(int64)
	}
	if diff := cmp.Diff(expected, actual); diff != "" || len(rows) != len(expected) {
		m.t.Fatalf("after %q there are %d rows for %d keys (-expected +actual):\n%s", completedSteps, len(rows), len(expected), diff)
	}
}

func TestEveryLoadMatchesTheModel(t *testing.T) {
	steps := []string{
		"small batch", "small batch", "small batch", "large batch", "large batch",
		"commit transaction", "abort transaction", "key schema", "add partition", "compact", "restart", "snapshot", "snapshot",
		"index keys", "filter rows", "filter rows", "maintenance", "maintenance", "save", "save", "save and delete",
	}
	for seed := range uint64(6) {
		policy := []string{"compact", "delete"}[seed%2]
		t.Run(fmt.Sprint(policy, seed), func(t *testing.T) {
			t.Parallel()
			m := &model{Environment: servertest.NewEnvironment(t), t: t, random: rand.New(rand.NewPCG(seed, 6)), state: map[int64]int64{}, partitionCount: 2}
			m.CreateTopic("state", m.partitionCount, "cleanup.policy="+policy)
			m.addKeySchema()
			m.node = m.StartNode(servertest.WithManualJobs, withSharedWarehouse(t), func(s *servertest.Setup) {
				s.CompactionCheck, s.SnapshotRetention = table.Span(time.Minute), table.Span(time.Minute)
				if seed >= 2 {
					servertest.WithMinimalCache(s)
				}
			})
			enableLatest(t, m.node, "state")
			m.savesRows = seed < 4
			if !m.savesRows {
				patchTable(t, m.node, admin.Patch{LatestTTL: new(table.KafkaTTL)})
			}
			var completedSteps []string
			for range 45 {
				completedSteps = append(completedSteps, steps[m.random.IntN(len(steps))])
				m.runStep(completedSteps[len(completedSteps)-1])
				if m.random.IntN(3) == 0 {
					continue // so that maintenance also runs on records that no load has indexed
				}
				loaded, err := m.node.LoadTable("latest", "state")
				if err != nil {
					t.Fatalf("after %q: %v", completedSteps, err)
				}
				m.checkLoad(loaded, m.state, completedSteps)
				if m.previousLoad != nil {
					m.checkLoad(m.previousLoad, m.previousState, completedSteps)
				}
				m.previousLoad, m.previousState = loaded, maps.Clone(m.state)
			}
		})
	}
}
