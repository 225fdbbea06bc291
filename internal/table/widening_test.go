package table_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/internal/testutil/tabletest"
	"github.com/frazil-io/frazil/server"
)

// countRefetchedBytes returns the bytes that the node has fetched other than to follow the end of the log.
func countRefetchedBytes(f *tabletest.TableFixture) int64 {
	topic := f.GetTable().Table.Topic
	return topic.GetFetchedBytes(kafka.Backfill) + topic.GetFetchedBytes(kafka.Rebuild)
}

// readDataFiles returns the bytes of the current snapshot's files, by path.
func readDataFiles(f *tabletest.TableFixture, loaded *servertest.Table) map[string][]byte {
	files, err := loaded.ListFiles(servertest.CurrentSnapshotID)
	f.RequireNoError(err)
	contents := map[string][]byte{}
	for _, file := range files {
		contents[file.FilePath()], err = f.Node.ReadObject(file.FilePath())
		f.RequireNoError(err)
	}
	return contents
}

func expectUnchangedFiles(t *testing.T, f *tabletest.TableFixture, contents map[string][]byte) {
	t.Helper()
	for path, expected := range contents {
		if actual, err := f.Node.ReadObject(path); err != nil || !bytes.Equal(actual, expected) {
			t.Errorf("%s no longer has its bytes (error %v)", path, err)
		}
	}
}

func TestLongBecomesDoubleWithoutAFetch(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		hasHistory, hasSnapshot bool
		diskCacheSize           server.Bytes
	}{
		"without a snapshot": {},
		"with a snapshot":    {hasSnapshot: true},
		"with history":       {hasSnapshot: true, hasHistory: true},
		"with a disk cache":  {hasSnapshot: true, diskCacheSize: 64 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := tabletest.NewTopic(t, 2)
			f.RunNode(servertest.WithManualJobs, servertest.WithMinimalCache, func(s *servertest.Setup) { s.DiskCacheSize = c.diskCacheSize })
			f.ProduceJSON(0, `{"price":-9007199254740992,"items":[{"qty":1}]}`, `{"price":null}`)
			f.LoadTable("kafka")
			if c.hasHistory {
				f.EnableHistory(table.Forever)
				f.FlushHistory()
				f.DeleteAllRecords()
			} else if c.hasSnapshot {
				f.CommitSnapshot()
			}
			f.ProduceJSON(0, `{"price":2}`)
			f.LoadTable("kafka")
			f.ProduceJSON(0, `{"price":3,"note":"a new column seals the open segment"}`)
			f.ProduceJSON(1, `{"price":4}`)
			before := f.ExpectLiveColumn("price", int64(-1<<53), nil, int64(2), int64(3), int64(4))
			contents := readDataFiles(f, before)
			f.Node.EvictLast()
			fetchedBytes := countRefetchedBytes(f)

			f.ProduceJSON(0, `{"price":10.5}`)
			f.LoadTable("kafka")
			f.ProduceJSON(0, `{"items":[{"qty":0.5}]}`)
			after := f.LoadTable("kafka")

			if actual := countRefetchedBytes(f); actual != fetchedBytes {
				t.Errorf("the changes to double fetched %d bytes, expected 0", actual-fetchedBytes)
			}
			prices := []any{float64(-1 << 53), nil, 2.0, 3.0, 10.5, nil, 4.0}
			f.ExpectColumn(after, "price", prices...)
			f.ExpectColumn(after, "items", []any{servertest.Row{"qty": 1.0}}, nil, nil, nil, nil, []any{servertest.Row{"qty": 0.5}}, nil)
			f.CommitSnapshot()
			f.Node.Restart()
			f.ExpectLiveColumn("price", prices...)
			expectUnchangedFiles(t, f, contents)
		})
	}
}

func TestIntegerThatADoubleCannotHoldIsFlaggedInOldRows(t *testing.T) {
	t.Parallel()
	f := tabletest.New(t, 1)
	f.ProduceJSON(0, `{"price":9007199254740993}`, `{"price":1}`)
	f.CommitSnapshot()
	f.ProduceJSON(0, `{"price":0.5}`)

	loaded := f.ExpectLiveColumn("price", nil, 1.0, 0.5)

	f.ExpectColumn(loaded, "_kafka_extra", `{"price":9007199254740993}`, nil, nil)
	f.ExpectFlags(table.ColumnFlags{Column: "price", Count: 1})
}

// A widened segment has the same checksum as before, but its file has another type and field id.
func TestLoadDoesNotReuseTheFileOfAPendingSegmentThatWasWidened(t *testing.T) {
	t.Parallel()
	f := tabletest.NewTopic(t, 2)
	f.RunNode(servertest.WithManualJobs, func(s *servertest.Setup) { s.IndexMemory = 1 }) // so that every fetch is sealed
	f.ProduceJSON(0, `{"price":1}`)
	f.ExpectLiveColumn("price", int64(1))
	f.ProduceJSON(1, `{"price":0.5}`)
	f.ExpectLiveColumn("price", 1.0, 0.5)
}

func TestLatestFollowsEachChangeOfType(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"delete", "compact"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			f := tabletest.New(t, 1, "cleanup.policy="+policy)
			f.RequireNoError(f.PatchSettings(`{"latest":true}`))
			producePrice := func(key, price string) {
				f.Produce(tabletest.TopicName, &kgo.Record{Key: []byte(key), Value: []byte(`{"price":` + price + `}`)})
			}
			producePrice("a", "1")
			producePrice("b", "2")
			f.RunMaintenance() // which saves the rows of a compacted topic
			producePrice("a", "3")
			f.CommitSnapshot()
			producePrice("c", "4")
			f.ExpectColumn(f.LoadTable("latest"), "price", int64(2), int64(3), int64(4))
			f.Kafka.Compact()

			producePrice("d", "5.5")
			f.ExpectColumn(f.LoadTable("latest"), "price", 2.0, 3.0, 4.0, 5.5)
			f.RequireNoError(f.GetTable().Latest.FilterRows(t.Context()))
			for range 5 {
				producePrice("b", `"N/A"`)
			}
			f.ExpectColumn(f.LoadTable("latest"), "price", "3", "4", "5.5", "N/A")

			f.Kafka.Compact()
			f.AdvanceAndMaintain(48 * time.Hour)
			f.RequireNoError(f.GetTable().Retention.FollowCompaction(t.Context()))
			f.Node.Restart()
			f.ExpectColumn(f.LoadTable("latest"), "price", "3", "4", "5.5", "N/A")
		})
	}
}

func TestCommittedHasAReplaceAndABaseWithAllRows(t *testing.T) {
	t.Parallel()
	f := tabletest.New(t, 1)
	f.EnableHistory(table.Forever)
	f.ProduceJSON(0, `{"price":1}`)
	f.FlushHistory()
	f.ProduceJSON(0, `{"price":2}`)
	f.CommitSnapshot()
	oldID := f.LoadTable("committed").CurrentSnapshot().SnapshotID

	f.ProduceJSON(0, `{"price":2.5}`)
	f.CommitSnapshot()

	loaded := f.LoadTable("committed")
	var operations []icetable.Operation
	for _, snapshot := range listAncestors(loaded) {
		operations = append(operations, snapshot.Summary.Operation)
		if snapshot.SnapshotID == oldID {
			t.Error("a snapshot with the old field id is still an ancestor, so a stream would continue from it")
		}
	}
	if expected := []icetable.Operation{icetable.OpAppend, icetable.OpReplace, icetable.OpAppend}; !slices.Equal(operations, expected) {
		t.Errorf("the ancestors have the operations %v, expected %v", operations, expected)
	}
	if parentID := listAncestors(loaded)[0].ParentSnapshotID; parentID == nil || loaded.SnapshotByID(*parentID) != nil {
		t.Error("the base has no parent id or a listed one, expected one that is not listed")
	}
	if operation := loaded.SnapshotByID(oldID).Summary.Operation; operation != icetable.OpOverwrite {
		t.Errorf("a snapshot with the old field id has the operation %s, expected one that streams do not replay", operation)
	}
	var prices []any
	for _, row := range scanAsNewStream(f, loaded) {
		prices = append(prices, row["price"])
	}
	if expected := []any{1.0, 2.0, 2.5}; !slices.Equal(prices, expected) {
		t.Errorf("a new stream reads the prices %v, expected %v", prices, expected)
	}
	f.ExpectColumn(loaded.SelectSnapshot(oldID), "price", int64(1), int64(2))
}

func TestWidenedFilesHaveBoundsOfTheNewTypeAndNoFilterOfTheOld(t *testing.T) {
	t.Parallel()
	f := tabletest.New(t, 1)
	f.ProduceJSON(0, `{"price":-3}`, `{"price":7}`)
	f.LoadTable("kafka")
	f.RequireNoError(f.PatchSettings(`{"index":["price"]}`))
	f.CommitSnapshot()
	f.ProduceJSON(0, `{"price":2.5}`)

	f.RunMaintenance()

	loaded := f.ExpectLiveColumn("price", -3.0, 7.0, 2.5)
	field, _ := loaded.CurrentSchema().FindFieldByName("price")
	files, err := loaded.ListFiles(servertest.CurrentSnapshotID)
	f.RequireNoError(err)
	widened := files[slices.IndexFunc(files, func(file iceberg.DataFile) bool { return file.Count() == 2 })]
	for expected, bound := range map[iceberg.Float64Literal][]byte{-3: widened.LowerBoundValues()[field.ID], 7: widened.UpperBoundValues()[field.ID]} {
		if actual, err := iceberg.LiteralFromBytes(field.Type, bound); err != nil || !actual.Equals(expected) {
			t.Errorf("the file has the bound %v, expected %v (error %v)", actual, expected, err)
		}
	}
	for _, info := range f.ReadState().Files() {
		if len(info.Filtered) > 0 {
			t.Errorf("%s has bloom filters for the field ids %v, expected none for a double", info.Name, info.Filtered)
		}
	}
}
