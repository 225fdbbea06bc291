package latest_test

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

func patchTable(t *testing.T, n *servertest.Node, patch admin.Patch) (status admin.Status) {
	t.Helper()
	servertest.RequireNoError(t, n.NewAdminClient().Call(t.Context(), http.MethodPatch, admin.BuildTablePath("state"), patch, &status))
	return status
}

func saveRows(t *testing.T, n *servertest.Node) {
	t.Helper()
	servertest.RequireNoError(t, n.NewAdminClient().Call(t.Context(), http.MethodPost, admin.BuildTablePath("state", "flush"), nil, new(admin.Status)))
}

// deleteRecords removes every record from Kafka, and restarts the node so that it has none cached.
func deleteRecords(t *testing.T, env *servertest.Environment, n *servertest.Node) {
	t.Helper()
	for _, partition := range env.Kafka.PartitionInfos("state") {
		servertest.RequireNoError(t, env.Kafka.DeleteRecords("state", partition.Partition, partition.HighWatermark))
	}
	n.Restart()
}

func TestSavedRowOutlastsItsRecord(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	env.Produce("state", newRecord("a", 1), newRecord("b", 2), newRecord("b", 3), newRecord("c", 4))
	saveRows(t, n)
	deleteRecords(t, env, n)
	expectColumn(t, n, "v", int64(1), int64(3), int64(4))
	env.Produce("state", newRecord("a", 5), &kgo.Record{Key: []byte("c")})
	expectColumn(t, n, "v", int64(3), int64(5))
	saveRows(t, n)
	deleteRecords(t, env, n)
	expectColumn(t, n, "v", int64(3), int64(5))
	if status := patchTable(t, n, admin.Patch{}).LatestStatus; status.SavedRows != 2 || !status.CompleteSince.IsZero() {
		t.Errorf("the status is %+v, expected 2 saved rows and no missed records", status)
	}
}

func TestSavedRowGetsItsColumnsNewType(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	env.Produce("state", newRecord("a", 1))
	saveRows(t, n)
	deleteRecords(t, env, n)
	env.Produce("state", &kgo.Record{Key: []byte("b"), Value: []byte(`{"v":2.5}`)})
	expectColumn(t, n, "v", 1.0, 2.5)
	saveRows(t, n)
	deleteRecords(t, env, n)
	expectColumn(t, n, "v", 1.0, 2.5)
}

func TestRowsAreSavedBeforeTheTopicReachesItsSizeLimit(t *testing.T) {
	t.Parallel()
	env := servertest.NewEnvironment(t)
	env.CreateTopic("state", 1, "retention.bytes=100000")
	n := env.StartNode(withSharedWarehouse(t), func(s *servertest.Setup) { s.SnapshotInterval = table.Span(time.Hour) })
	enableLatest(t, n, "state")
	for keyCount := int64(1); keyCount <= 3; keyCount++ {
		for range 40 { // a third of the limit, in any compression
			env.ProduceWith(env.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression())), "state",
				&kgo.Record{Key: fmt.Append(nil, keyCount), Value: fmt.Appendf(nil, `{"text":%q}`, strings.Repeat("x", 800))})
		}
		servertest.WaitUntil(t, func() error {
			if savedCount := patchTable(t, n, admin.Patch{}).LatestStatus.SavedRows; savedCount != keyCount {
				return fmt.Errorf("%d rows are saved, expected %d", savedCount, keyCount)
			}
			return nil
		})
	}
}

func TestRowExpiresByAge(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	patchTable(t, n, admin.Patch{LatestTTL: new(table.TTL(24 * time.Hour))})
	old := newRecord("a", 1)
	old.Timestamp = env.Clock.Now().Add(-23 * time.Hour)
	env.Produce("state", old, newRecord("b", 2))
	saveRows(t, n)
	expectColumn(t, n, "v", int64(1), int64(2))
	env.Clock.Advance(2 * time.Hour)
	expectColumn(t, n, "v", int64(2))
}

func TestTableReportsThatItsTopicHadLostItsStart(t *testing.T) {
	t.Parallel()
	env := servertest.NewEnvironment(t)
	env.CreateTopic("state", 1)
	first := newRecord("b", 2)
	first.Timestamp = env.Clock.Now().Add(-time.Hour).Truncate(time.Second)
	env.Produce("state", newRecord("a", 1), first)
	servertest.RequireNoError(t, env.Kafka.DeleteRecords("state", 0, 1))
	n := env.StartNode(servertest.WithManualJobs, withSharedWarehouse(t))
	enableLatest(t, n, "state")
	saveRows(t, n)
	deleteRecords(t, env, n)
	loaded, _ := scanLatest(t, n)
	property, since := loaded.Properties()["frazil.complete-since"], patchTable(t, n, admin.Patch{}).LatestStatus.CompleteSince
	if !since.Equal(first.Timestamp) || property != first.Timestamp.UTC().Format(time.RFC3339) {
		t.Errorf("the status has %s and the property %q, expected %s", since, property, first.Timestamp)
	}
}

func TestKeyDeletedInAnotherPartitionStaysDeleted(t *testing.T) {
	env, n := startKeyedTable(t, 2)
	env.Produce("state", newRecord("moves", 1), newRecord("stays", 2))
	env.Clock.Advance(time.Second)
	env.Produce("state", &kgo.Record{Key: []byte("moves"), Partition: 1})
	saveRows(t, n)
	servertest.RequireNoError(t, env.Kafka.DeleteRecords("state", 1, 1))
	n.Restart()
	expectColumn(t, n, "v", int64(2))
}

func TestTagHasTheRowsOfItsTime(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	env.Produce("state", newRecord("a", 1), newRecord("b", 2))
	servertest.RequireNoError(t, n.NewAdminClient().Call(t.Context(), http.MethodPut, admin.BuildTablePath("state", "tags", "january"), nil, new(any)))
	env.Produce("state", newRecord("a", 3), &kgo.Record{Key: []byte("b")})
	saveRows(t, n)
	deleteRecords(t, env, n)
	env.Clock.Advance(90 * 24 * time.Hour)
	for range 2 {
		retention := n.GetTable("state").Retention
		servertest.RequireNoError(t, retention.ExpireSnapshots(t.Context()))
		servertest.RequireNoError(t, retention.CollectGarbage(t.Context()))
		env.Clock.Advance(24 * time.Hour)
	}
	n.Restart()
	expectColumn(t, n, "v", int64(3))
	loaded, _ := scanLatest(t, n)
	rows, err := loaded.ScanAt(loaded.Metadata.SnapshotByName("january").SnapshotID)
	if err != nil || len(rows) != 2 || rows[0]["v"] != int64(1) || rows[1]["v"] != int64(2) {
		t.Errorf("the tag has %v (error %v), expected the values 1 and 2", rows, err)
	}
}

func TestSavedValueThatDoesNotConvertIsRetained(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	patchTable(t, n, admin.Patch{KeyColumns: &[]string{"id"}})
	const text = `{"type":"record","name":"Row","fields":[{"name":"id","type":"long"}]}`
	for _, id := range []int64{1, 3e9, 4e9} {
		env.ProduceValues("state", servertest.FramePayload(env.Registry.Register("state-value", sr.TypeAvro, text), binary.AppendVarint(nil, id)))
	}
	expectColumnAlsoWhenSaved(t, env, n, "id", int64(1), int64(3e9), int64(4e9))
	patchTable(t, n, admin.Patch{Columns: map[string]string{"id": "int"}})
	expectColumnAlsoWhenSaved(t, env, n, "_kafka_extra", nil, `{"id":3000000000}`, `{"id":4000000000}`)
	patchTable(t, n, admin.Patch{Columns: map[string]string{"id": "auto"}})
	expectColumnAlsoWhenSaved(t, env, n, "id", int64(1), int64(3e9), int64(4e9))
	expectColumn(t, n, "_kafka_error", nil, nil, nil)
}

func TestFlaggedValueIsStillAKey(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	patchTable(t, n, admin.Patch{KeyColumns: &[]string{"id"}})
	env.ProduceValues("state", []byte(`{"id":1,"v":1}`), []byte(`{"id":"A","v":2}`), []byte(`{"id":"B","v":3}`), []byte(`{"id":"A","v":4}`))
	expectColumnAlsoWhenSaved(t, env, n, "v", int64(1), int64(3), int64(4))
	env.ProduceValues("state", []byte(`{"id":"B","v":5}`))
	expectColumn(t, n, "v", int64(1), int64(4), int64(5))
}
