package latest_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

func withSharedWarehouse(t *testing.T) servertest.Option {
	dir := t.TempDir()
	return func(s *servertest.Setup) { s.Warehouse = dir }
}

func enableLatest(t *testing.T, n *servertest.Node, name string) {
	t.Helper()
	servertest.RequireNoError(t, n.NewAdminClient().Call(t.Context(), http.MethodPatch, admin.BuildTablePath(name), admin.Patch{Latest: new(true)}, new(admin.Status)))
}

// startKeyedTable starts a node that has the table "state" in the namespace latest.
func startKeyedTable(t *testing.T, partitionCount int32, options ...servertest.Option) (*servertest.Environment, *servertest.Node) {
	t.Helper()
	t.Parallel()
	env := servertest.NewEnvironment(t)
	env.CreateTopic("state", partitionCount)
	n := env.StartNode(append(options, servertest.WithManualJobs, withSharedWarehouse(t))...)
	enableLatest(t, n, "state")
	return env, n
}

func newRecord(key string, v int) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: fmt.Appendf(nil, `{"v":%d}`, v)}
}

func scanLatest(t *testing.T, n *servertest.Node) (*servertest.Table, []servertest.Row) {
	t.Helper()
	loaded, err := n.LoadTable("latest", "state")
	servertest.RequireNoError(t, err)
	rows, err := loaded.Scan()
	servertest.RequireNoError(t, err)
	return loaded, rows
}

// expectColumn compares one column of the newest rows, in order of partition and offset.
func expectColumn(t *testing.T, n *servertest.Node, column string, expected ...any) {
	t.Helper()
	var actual []any
	_, rows := scanLatest(t, n)
	for _, row := range rows {
		actual = append(actual, row[column])
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", column, diff)
	}
}

func TestUncompactedTopicIsInLatestOnlyIfEnabled(t *testing.T) {
	t.Parallel()
	env := servertest.NewEnvironment(t)
	env.CreateTopic("plain", 1)
	env.CreateTopic("state", 1, "cleanup.policy=compact")
	n := env.StartNode(withSharedWarehouse(t))
	if _, err := n.LoadTable("latest", "plain"); servertest.GetStatus(err) != http.StatusNotFound || !strings.Contains(err.Error(), "--latest") {
		t.Errorf("loading latest.plain returned %v, expected status 404 with a hint about --latest", err)
	}
	listing, err := n.Do(http.MethodGet, "/v1/namespaces/latest/tables", nil)
	if err != nil || strings.Contains(string(listing), "plain") || !strings.Contains(string(listing), "state") {
		t.Errorf("the namespace lists %s (error %v), expected state and not plain", listing, err)
	}
}

func TestRecordWithANullKeyIsOmitted(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	env.Produce("state", &kgo.Record{Value: []byte(`{"v":1}`)}, newRecord("", 2), newRecord("a", 3), &kgo.Record{})
	expectColumn(t, n, "v", int64(2), int64(3))
	if count := patchTable(t, n, admin.Patch{}).LatestStatus.NullKeys; count != 1 {
		t.Errorf("the status counts %d null keys, expected 1", count)
	}
}

func TestKeyThatMovesToAnotherPartitionHasOneRow(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	env.Produce("state", newRecord("moves", 1), newRecord("stays", 2), newRecord("goes", 3))
	expectColumn(t, n, "v", int64(1), int64(2), int64(3))
	env.SetPartitions("state", 2)
	moved := newRecord("moves", 4)
	moved.Partition = 1
	env.Produce("state", moved, &kgo.Record{Key: []byte("goes"), Partition: 1})
	expectColumn(t, n, "v", int64(2), int64(4))
	n.Restart()
	expectColumn(t, n, "v", int64(2), int64(4))
}

func TestHighestOffsetIsNewestRegardlessOfTimestamps(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	late := newRecord("a", 2)
	late.Timestamp = env.Clock.Now().Add(-time.Hour)
	env.Produce("state", newRecord("a", 1), late)
	expectColumn(t, n, "v", int64(2))
}

func TestUndecodedValueIsStillTheNewestRow(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	env.Produce("state", newRecord("a", 1), &kgo.Record{Key: []byte("a"), Value: []byte("hello")})
	expectColumn(t, n, "_kafka_value", []byte("hello"))
}

func TestJSONKeysAreComparedAsValues(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	env.Produce("state", newRecord(`{"a":1,"b":"x"}`, 1), newRecord(`{"a":2,"b":"x"}`, 2), newRecord(`{"a":9007199254740993,"b":"x"}`, 3))
	expectColumn(t, n, "v", int64(1), int64(2), int64(3))
	// The last two keys do not match the column type, and must still be distinct.
	env.Produce("state", newRecord(` {"b":"\u0078", "a":1}`, 4), newRecord(`{"a":9007199254740992,"b":"x"}`, 5),
		newRecord(`{"a":"p","b":"x"}`, 6), newRecord(`{"a":"q","b":"x"}`, 7))
	expectColumn(t, n, "v", int64(2), int64(3), int64(4), int64(5), int64(6), int64(7))
}

func TestProtobufKeyIsUnchangedWhenItsSchemaGainsAField(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	first := env.Registry.Register("state-key", sr.TypeProtobuf, `syntax = "proto3"; message Key { int32 id = 1; }`)
	encodeKey := func(id int, fields ...byte) string {
		return string(servertest.FramePayload(id, append([]byte{0}, fields...)))
	}
	env.Produce("state", newRecord(encodeKey(first, 8, 7), 1), newRecord(encodeKey(first), 2))
	expectColumn(t, n, "v", int64(1), int64(2))
	second := env.Registry.Register("state-key", sr.TypeProtobuf, `syntax = "proto3"; message Key { int64 id = 1; int32 shard = 2; }`)
	env.Produce("state", newRecord(encodeKey(second, 8, 7), 3), newRecord(encodeKey(second, 8, 7, 16, 1), 4))
	expectColumn(t, n, "v", int64(2), int64(3), int64(4))
}

func TestKeyIsRemovedWithItsNewestRecordIfTheTTLIsKafka(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	patchTable(t, n, admin.Patch{LatestTTL: new(table.KafkaTTL)})
	env.Produce("state", newRecord("a", 1), newRecord("b", 2), newRecord("b", 3), newRecord("c", 4))
	expectColumn(t, n, "v", int64(1), int64(3), int64(4))
	n.CommitSnapshot("state")
	servertest.RequireNoError(t, env.Kafka.DeleteRecords("state", 0, 1))
	expectColumn(t, n, "v", int64(3), int64(4))
}

func summarizeFiles(t *testing.T, loaded *servertest.Table) (paths []string, rowCount, deleteCount int64) {
	t.Helper()
	files, err := loaded.ListFiles(servertest.CurrentSnapshotID)
	servertest.RequireNoError(t, err)
	for _, f := range files {
		switch f.ContentType() {
		case iceberg.EntryContentData:
			paths, rowCount = append(paths, f.FilePath()), rowCount+f.Count()
		case iceberg.EntryContentPosDeletes:
			deleteCount += f.Count()
		default:
			t.Errorf("%s has the unexpected content type %s", f.FilePath(), f.ContentType())
		}
	}
	slices.Sort(paths)
	return paths, rowCount, deleteCount
}

func TestFewUpdatesArePositionDeletesOverTheSameDataFiles(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	env.Produce("state", newRecord("a", 1), newRecord("b", 2), newRecord("a", 3))
	n.CommitSnapshot("state")
	servertest.RequireNoError(t, n.GetTable("state").Latest.FilterRows(t.Context()))
	all, err := n.LoadTable("kafka", "state")
	servertest.RequireNoError(t, err)
	expected, _, _ := summarizeFiles(t, all)
	newest, _ := scanLatest(t, n)
	if actual, _, deleteCount := summarizeFiles(t, newest); !slices.Equal(actual, expected) || deleteCount != 1 {
		t.Errorf("latest has %q and %d deletes, expected %q and 1", actual, deleteCount, expected)
	}
}

func TestScanReadsOnlyLiveRowsAfterFiltering(t *testing.T) {
	env, n := startKeyedTable(t, 1, servertest.WithMinimalCache)
	patchTable(t, n, admin.Patch{LatestTTL: new(table.KafkaTTL)})
	const keyCount = 1000
	for round := range 8 {
		var records []*kgo.Record
		for key := range keyCount - 100*round { // each round updates 100 fewer keys
			records = append(records, newRecord(fmt.Sprint("key", key), round))
		}
		env.Produce("state", records...)
		n.CommitSnapshot("state")
	}
	servertest.RequireNoError(t, n.GetTable("state").Latest.FilterRows(t.Context()))
	loaded, expected := scanLatest(t, n)
	if _, rowCount, deleteCount := summarizeFiles(t, loaded); len(expected) != keyCount || rowCount != keyCount || deleteCount != 0 {
		t.Errorf("%d keys have %d rows and %d deletes, expected %d keys, as many rows and 0 deletes", len(expected), rowCount, deleteCount, keyCount)
	}
	files, err := loaded.ListFiles(servertest.CurrentSnapshotID)
	servertest.RequireNoError(t, err)
	rowGroupCount := 0
	for _, f := range files {
		rowGroupCount += len(f.SplitOffsets())
	}
	if rowGroupCount != 2 {
		t.Errorf("there are %d row groups, expected 2: one for the last round and one merged from the other rounds", rowGroupCount)
	}
	n.Restart()
	actual, err := loaded.Scan()
	servertest.RequireNoError(t, err)
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("the rows differ after a restart without the index (-expected +actual):\n%s", diff)
	}
}

func TestKeyWhoseSchemaWasMissingIsSupersededByItsUpdate(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	key := string(servertest.FramePayload(1, []byte{14}))
	env.Produce("state", newRecord(key, 1))
	expectColumn(t, n, "_kafka_error", "key: schema id 1 is not in the registry")
	env.Registry.Register("state-key", sr.TypeAvro, keySchemas[0])
	env.Produce("state", newRecord(key, 2))
	expectColumn(t, n, "v", int64(2))
}
