//go:build !postgres

package table_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/internal/testutil/tabletest"
	"github.com/frazil-io/frazil/server/admin"
)

func TestTimeTravelReadsRecordsThatWereSavedConvertedAndDeleted(t *testing.T) {
	t.Parallel()
	f := tabletest.New(t, 1)
	f.EnableHistory(table.Forever)
	var snapshotIDs []int64
	for _, value := range []string{`{"price":1}`, `{"price":2}`} {
		f.ProduceJSON(0, value)
		f.CommitSnapshot()
		snapshotIDs = append(snapshotIDs, f.ReadState().GetCurrentSnapshot().ID)
	}
	contents := readDataFiles(f, f.LoadTable("committed"))
	f.FlushHistory()
	for _, typeName := range []string{"double", "decimal(12,2)", "string"} {
		f.RequireNoError(f.PatchSettings(fmt.Sprintf(`{"columns":{"price":%q}}`, typeName)))
		f.RunMaintenance()
	}

	f.DeleteAllRecords()
	f.Node.Restart()

	loaded := f.ExpectLiveColumn("price", "1", "2")
	f.ExpectColumn(loaded.SelectSnapshot(snapshotIDs[0]), "price", int64(1))
	f.ExpectColumn(loaded.SelectSnapshot(snapshotIDs[1]), "price", int64(1), int64(2))
	expectUnchangedFiles(t, f, contents)
}

func TestTruncationRetainsConvertedHistoryOnce(t *testing.T) {
	t.Parallel()
	f := tabletest.New(t, 1)
	f.EnableHistory(table.Forever)
	saved := f.AddRecords(0, 4)
	f.FlushHistory()
	f.RequireNoError(f.PatchSettings(`{"columns":{"id":"string"}}`))
	f.ExpectLiveColumn("id", "1", "2", "3", "4")

	f.TruncateLog(saved[2].Offset)
	f.Clock.Advance(time.Second)
	f.AddRecords(0, 1)

	loaded := f.LoadTable("kafka")
	rows, err := loaded.Scan()
	f.RequireNoError(err)
	generationsByID := map[any]any{}
	for _, row := range rows {
		generationsByID[row["id"]] = row["_kafka_generation"]
	}
	if expected := (map[any]any{"1": nil, "2": nil, "3": nil, "4": nil, "5": int32(1)}); len(rows) != 5 || !maps.Equal(generationsByID, expected) {
		t.Errorf("%d rows have the generations %v by id, expected %v", len(rows), generationsByID, expected)
	}
}

func TestSettingsChangeSavedHistoryInPlace(t *testing.T) {
	t.Parallel()
	pinSchema := func(fields string) string {
		return fmt.Sprintf(`{"value_schema":{"language":"avro","text":%q}}`, `{"type":"record","name":"R","fields":[`+fields+`]}`)
	}
	twoLongs := string(binary.AppendVarint(binary.AppendVarint(nil, 7), 8))
	for name, c := range map[string]struct {
		value, before, after, column string
		// fromKafka is the expected value while Kafka has the record, and fromHistory after that.
		fromKafka, fromHistory any
	}{
		"text to json":      {`{"n":7}`, `{"value_format":"text"}`, `{"value_format":"json"}`, "n", int64(7), int64(7)},
		"json to text":      {`{"n": 7}`, `{}`, `{"value_format":"text"}`, "value", `{"n": 7}`, `{"n":7}`},
		"bytes to a schema": {twoLongs, `{"value_format":"bytes"}`, pinSchema(`{"name":"a","type":"long"},{"name":"b","type":"long"}`), "b", int64(8), int64(8)},
		"another schema": {
			twoLongs, pinSchema(`{"name":"a","type":"long"},{"name":"b","type":"long"}`), pinSchema(`{"name":"b","type":"long"},{"name":"a","type":"long"}`),
			"b", int64(7), int64(8),
		},
		"money":         {`{"price":19.90}`, `{}`, `{"columns":{"price":"decimal(12,2)"}}`, "price", segmenttest.Decimal("19.90"), segmenttest.Decimal("19.90")},
		"epoch numbers": {`{"at":1700000000123}`, `{}`, `{"columns":{"at":"timestamptz:ms"}}`, "at", int64(1700000000123000), int64(1700000000123000)},
		"auto":          {`{"price":"N/A"}`, `{"columns":{"price":"long"}}`, `{"columns":{"price":"auto"}}`, "price", "N/A", "N/A"},
	} {
		for source, expected := range map[string]any{"Kafka": c.fromKafka, "history": c.fromHistory} {
			t.Run(name+" from "+source, func(t *testing.T) {
				t.Parallel()
				f := tabletest.NewTopic(t, 1)
				f.RunNode(servertest.WithManualJobs, func(s *servertest.Setup) { s.Topics = nil })
				patch := admin.Patch{Topic: tabletest.TopicName, History: new(table.Forever)}
				f.RequireNoError(json.Unmarshal([]byte(c.before), &patch))
				f.RequireNoError(f.Node.NewAdminClient().Call(t.Context(), http.MethodPost, admin.BuildTablePath(), patch, new(admin.Status)))
				f.ProduceJSON(0, c.value)
				f.FlushHistory()
				id := f.GetTable().ID
				if source == "history" {
					f.DeleteAllRecords()
				}

				f.RequireNoError(f.PatchSettings(c.after))

				f.ExpectLiveColumn(c.column, expected)
				f.DeleteAllRecords()
				f.RunMaintenance()
				f.Node.Restart()
				f.ExpectLiveColumn(c.column, expected)
				if f.GetTable().ID != id {
					t.Error("the table has a new id, expected it to remain")
				}
			})
		}
	}
}

func TestTimeColumnAndIndexedColumnFollowTheirNewFieldIDs(t *testing.T) {
	t.Parallel()
	f := tabletest.New(t, 1)
	f.ProduceJSON(0, `{"at":"2030-01-01T00:00:00Z","sku":7}`)
	f.LoadTable("kafka")
	f.RequireNoError(f.PatchSettings(`{"time_column":"at","index":["sku"]}`))
	f.CommitSnapshot()
	for _, columns := range []string{`{"at":"string"}`, `{"sku":"double"}`} {
		if err := f.PatchSettings(`{"columns":` + columns + `}`); err == nil || !strings.Contains(err.Error(), "is of type") {
			t.Errorf("the types %s returned %v, expected an error that names the type", columns, err)
		}
	}

	f.RequireNoError(f.PatchSettings(`{"columns":{"at":"timestamp","sku":"string"}}`))
	f.ProduceJSON(0, `{"at":"2030-01-02 00:00:00","sku":"x"}`)
	f.RunMaintenance()

	loaded := f.ExpectLiveColumn("sku", "7", "x")
	at, _ := loaded.CurrentSchema().FindFieldByName("at")
	sku, _ := loaded.CurrentSchema().FindFieldByName("sku")
	if spec := loaded.PartitionSpec(); len(spec.FieldsBySourceID(at.ID)) != 1 {
		t.Errorf("the partition spec is %s, expected it to have the source id %d", spec, at.ID)
	}
	for _, info := range f.ReadState().Files() {
		if !slices.Equal(info.Filtered, []int{sku.ID}) {
			t.Errorf("%s has bloom filters for the field ids %v, expected %d", info.Name, info.Filtered, sku.ID)
		}
	}
}

func TestChangeOfSchemaWaitsForKafkaInsteadOfConvertingSavedRows(t *testing.T) {
	t.Parallel()
	f := tabletest.New(t, 1)
	f.EnableHistory(table.Forever)
	f.ProduceJSON(0, `{"n": 7}`)
	f.FlushHistory()
	fault := f.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	f.RequireNoError(f.PatchSettings(`{"value_format":"text"}`))
	servertest.WaitUntil(t, func() error {
		if status := f.GetStatus(); len(status.Problems) == 0 {
			return fmt.Errorf("the table has the state %s and no problem, expected a failed conversion", status.State)
		}
		return nil
	})

	fault.Remove()

	f.WaitUntilConverted()
	f.ExpectLiveColumn("value", `{"n": 7}`)
}
