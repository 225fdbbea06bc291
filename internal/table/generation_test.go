package table_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/internal/testutil/tabletest"
)

// newHistoryTable returns a table of one partition with offsets 0 to 19 saved in two segments,
// 20 to 29 in a snapshot, and 30 to 39 in the open segment.
func newHistoryTable(t *testing.T) *tabletest.TableFixture {
	f := tabletest.New(t, 1)
	f.EnableHistory(table.Forever)
	for range 2 {
		f.AddRecords(0, 10)
		f.RequireNoError(f.GetAssemblyWorker().FlushHistory(t.Context()))
	}
	f.AddRecords(0, 10)
	f.CommitSnapshot()
	f.AddRecords(0, 10)
	f.ExpectLive(f.Records)
	return f
}

// getGenerations returns each row's _kafka_generation by id, and fails if two rows have one position.
func getGenerations(t *testing.T, f *tabletest.TableFixture) map[int64]any {
	t.Helper()
	rows, err := f.LoadTable("kafka").Scan()
	f.RequireNoError(err)
	generations, positions := map[int64]any{}, map[string]bool{}
	for _, row := range rows {
		position := fmt.Sprint(row["_kafka_partition"], row["_kafka_generation"], row["_kafka_offset"])
		if positions[position] {
			t.Fatalf("two rows have the partition, generation and offset %s", position)
		}
		generations[row["id"].(int64)], positions[position] = row["_kafka_generation"], true
	}
	return generations
}

func TestTruncationRetainsSavedRowsAndStartsAGeneration(t *testing.T) {
	for name, c := range map[string]struct {
		from         int64
		elected      bool
		refill       int
		expectedGaps []store.Gap
	}{
		"empty log":                       {from: 0, expectedGaps: []store.Gap{{Start: 20, End: 40}}},
		"empty log refilled short":        {from: 0, refill: 7, expectedGaps: []store.Gap{{Start: 20, End: 40}}},
		"empty log refilled past the end": {from: 0, elected: true, refill: 60, expectedGaps: []store.Gap{{Start: 20, End: 40}}},
		"inside a saved segment":          {from: 15, elected: true, refill: 40, expectedGaps: []store.Gap{{Start: 20, End: 40}}},
		"between saved segments":          {from: 10, refill: 3, expectedGaps: []store.Gap{{Start: 20, End: 40}}},
		"inside an unsaved segment":       {from: 25, elected: true, refill: 15, expectedGaps: []store.Gap{{Start: 25, End: 40}}},
		"inside the open segment":         {from: 35, elected: true, refill: 2, expectedGaps: []store.Gap{{Start: 35, End: 40}}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newHistoryTable(t)
			uuid, surviving := f.LoadTable("kafka").TableUUID(), slices.Clone(f.Records[:max(20, c.from)])
			f.TruncateLog(c.from)
			if c.elected {
				f.ElectLeader()
			}
			expected := slices.Concat(surviving, f.AddRecords(0, c.refill))
			f.ExpectLive(expected)
			expected = append(expected, f.AddRecords(0, 3)...)
			f.RequireNoError(f.GetAssemblyWorker().FlushHistory(t.Context()))
			f.AdvanceAndMaintain(3 * time.Hour)
			f.AdvanceAndMaintain(3 * time.Hour)
			f.Node.Restart()
			f.ExpectLive(expected)
			f.ExpectRecords(f.LoadTable("committed"), expected)
			f.ExpectDirectory(f.GetDirectory(), expected)

			generations := getGenerations(t, f)
			if first, last := generations[expected[0].ID], generations[expected[len(expected)-1].ID]; first != nil || last != int32(1) {
				t.Errorf("the first and last rows have the generations %v and %v, expected null and 1", first, last)
			}
			status := f.GetStatus()
			if len(status.Generations) != 1 || status.Generations[0].Cause != store.Truncated || status.UUID != uuid.String() {
				t.Errorf("the status has the generations %+v and the UUID %s", status.Generations, status.UUID)
			}
			if !slices.Equal(status.Gaps, c.expectedGaps) {
				t.Errorf("the gaps are %+v, expected %+v", status.Gaps, c.expectedGaps)
			}
		})
	}
}

// The repair compares segments from the newest back to the first that matches the log. A
// newest segment that was encoded again from the new log would hide the divergence before it.
func TestMergingSegmentsBeforeARepairDoesNotHideATruncation(t *testing.T) {
	for _, history := range []table.Span{0, table.Forever} {
		t.Run(history.String(), func(t *testing.T) {
			f := tabletest.NewTopic(t, 1)
			f.RunNode(servertest.WithManualJobs)
			f.EnableHistory(history)
			f.AddRecords(0, 20)
			f.CommitSnapshot()
			f.AdvanceAndMaintain(3 * time.Hour)
			for range 2 {
				f.AddRecords(0, 2)
				f.CommitSnapshot()
			}
			surviving := slices.Clone(f.Records[:10])
			if history > 0 { // assembly saves the last two segments from the cache
				surviving = slices.Clone(f.Records)
			}

			f.TruncateLog(10)
			f.ElectLeader()
			expected := slices.Concat(surviving, f.AddRecords(0, 20))
			f.Clock.Advance(3 * time.Hour)
			_ = f.GetAssemblyWorker().Run(t.Context()) // it may fail because of the truncation
			f.ExpectLive(expected)
		})
	}
}

func TestElectionThatLosesNothingStartsNoGeneration(t *testing.T) {
	f := newHistoryTable(t)
	f.ElectLeader()
	f.AddRecords(0, 5)
	f.ExpectLive(f.Records)
	if status := f.GetStatus(); len(status.Generations)+len(status.Gaps) > 0 {
		t.Errorf("the status has the generations %+v and the gaps %+v, expected none", status.Generations, status.Gaps)
	}
}

func TestSecondTruncationReachesIntoTheFirstGeneration(t *testing.T) {
	f := newHistoryTable(t)
	expected := slices.Clone(f.Records[:20])
	for _, from := range []int64{15, 5} {
		f.TruncateLog(from)
		expected = append(expected, f.AddRecords(0, 2)...)
		f.RequireNoError(f.GetAssemblyWorker().FlushHistory(t.Context()))
		f.ExpectLive(expected)
	}
	if generation := getGenerations(t, f)[expected[len(expected)-1].ID]; generation != int32(2) {
		t.Errorf("the last row has the generation %v, expected 2", generation)
	}
}

func TestEmptiedLogIsIndexedFromItsStartBelowTheOldestRow(t *testing.T) {
	for _, history := range []table.Span{0, table.Forever} {
		t.Run(history.String(), func(t *testing.T) {
			f := tabletest.NewTopic(t, 1)
			f.AddRecords(0, 50)
			f.DeleteRecords(0, 40)
			f.RunNode(servertest.WithManualJobs, servertest.WithMinimalCache)
			f.EnableHistory(history)
			f.CommitSnapshot()
			var expected []tabletest.Record
			if history > 0 {
				f.RequireNoError(f.GetAssemblyWorker().FlushHistory(t.Context()))
				expected = f.ListKafkaRecords()
			}
			f.TruncateLog(0)
			f.ExpectLive(append(expected, f.AddRecords(0, 5)...))
		})
	}
}

func TestReadsOfLostFilesDoNotStartMoreGenerations(t *testing.T) {
	f := newHistoryTable(t)
	old, expected := f.LoadTable("kafka"), slices.Clone(f.Records[:20])
	f.TruncateLog(20)
	expected = append(expected, f.AddRecords(0, 20)...) // with no election, only a checksum detects the change
	for range 3 {
		f.Node.EvictLast()
		if _, err := old.Scan(); servertest.GetStatus(err) != http.StatusGone {
			t.Fatalf("a read of the old files returned error %v, expected 410", err)
		}
		f.ExpectLive(expected)
		f.CommitSnapshot()
	}
	if generations := f.GetStatus().Generations; len(generations) != 1 {
		t.Errorf("the status has the generations %+v, expected 1 generation", generations)
	}
}

func TestDisablingHistoryLeavesOnlyRecordsInKafka(t *testing.T) {
	f := newHistoryTable(t)
	f.TruncateLog(15)
	f.AddRecords(0, 2)
	f.RequireNoError(f.GetAssemblyWorker().FlushHistory(t.Context()))
	f.EnableHistory(0)
	f.ExpectLive(f.Records)
}

func TestSpanDropsAnOlderGenerationWhoseOffsetsAreInUseAgain(t *testing.T) {
	f := newHistoryTable(t)
	f.EnableHistory(table.Span(24 * time.Hour))
	saved := slices.Clone(f.Records[:20])
	f.TruncateLog(0)
	f.Clock.Advance(12 * time.Hour)
	f.ExpectLive(slices.Concat(saved, f.AddRecords(0, 30)))
	f.AdvanceAndMaintain(14 * time.Hour)
	f.ExpectLive(f.Records)
}

func TestLatestOrdersByGenerationThenOffset(t *testing.T) {
	f := tabletest.New(t, 1)
	f.ChangeSettings(func(s *table.Settings) { s.History, s.Latest = table.Forever, true })
	sendKeyed := func(keys ...string) []tabletest.Record {
		records := f.MakeRecords(0, len(keys), 8)
		encoded := f.EncodeRecords(records)
		for i, key := range keys {
			encoded[i].Key = []byte(key)
		}
		f.Produce(tabletest.TopicName, encoded...)
		f.TrackRecords(records, encoded)
		return slices.Clone(records)
	}
	old := sendKeyed("a", "b", "c", "a")
	f.RequireNoError(f.GetAssemblyWorker().FlushHistory(t.Context()))
	f.ExpectRecords(f.LoadTable("latest"), old[1:])
	f.TruncateLog(0)
	updated := sendKeyed("a", "d")
	expected := slices.Concat(old[1:3], updated)
	f.ExpectRecords(f.LoadTable("latest"), expected)
	expected[0] = sendKeyed("b")[0]
	f.ExpectRecords(f.LoadTable("latest"), expected)
	f.RequireNoError(f.GetAssemblyWorker().FlushHistory(t.Context()))
	f.RequireNoError(f.GetTable().Latest.FilterRows(t.Context()))
	f.ExpectRecords(f.LoadTable("latest"), expected)
	f.Node.Restart()
	f.ExpectRecords(f.LoadTable("latest"), expected)
}

func TestFieldNamedLikeTheGenerationColumnIsRenamed(t *testing.T) {
	f := tabletest.New(t, 1)
	f.EnableHistory(table.Forever)
	produceValue := func(n int) {
		f.Produce(tabletest.TopicName, &kgo.Record{Value: fmt.Appendf(nil, `{"_kafka_generation":%d}`, n)})
	}
	produceValue(7)
	produceValue(8)
	f.RequireNoError(f.GetAssemblyWorker().FlushHistory(t.Context()))
	f.TruncateLog(0)
	produceValue(9)
	rows, err := f.LoadTable("kafka").Scan()
	f.RequireNoError(err)
	var actual []string
	for _, row := range rows {
		actual = append(actual, fmt.Sprint(row["_kafka_generation_2"], " ", row["_kafka_generation"]))
	}
	slices.Sort(actual)
	const expected = "7 <nil>,8 <nil>,9 1"
	if text := strings.Join(actual, ","); text != expected {
		t.Errorf("the rows are %s, expected %s", text, expected)
	}
}

func TestEmptiedLogThatPassesAnUnreadPositionIsIndexedFromItsStart(t *testing.T) {
	f := tabletest.NewTopic(t, 1)
	f.AddRecords(0, 10)
	f.DeleteAllRecords()
	f.RunNode(servertest.WithManualJobs, servertest.WithMinimalCache)
	f.ExpectLive(nil)
	f.TruncateLog(0)
	f.ElectLeader()
	f.ExpectLive(f.AddRecords(0, 25))
}
