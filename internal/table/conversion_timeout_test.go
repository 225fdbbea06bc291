//go:build !postgres

package table_test

import (
	"encoding/binary"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/internal/testutil/tabletest"
	"github.com/frazil-io/frazil/server/admin"
)

// newTableWithShortLoadTimeout returns an empty table of two partitions.
func newTableWithShortLoadTimeout(t *testing.T, history table.Span, topicConfigs ...string) *tabletest.TableFixture {
	f := tabletest.NewTopic(t, 2, topicConfigs...)
	f.RunNode(servertest.WithManualJobs, servertest.WithMinimalCache, func(s *servertest.Setup) { s.LoadWait = table.Span(300 * time.Millisecond) })
	f.EnableHistory(history)
	return f
}

// loadWithRetries repeats a load that fails, as one with a short timeout may on a busy machine.
func loadWithRetries(t *testing.T, f *tabletest.TableFixture) (loaded *servertest.Table) {
	t.Helper()
	servertest.WaitUntil(t, func() (err error) {
		loaded, err = f.Node.LoadTable("kafka", tabletest.TopicName)
		return err
	})
	return loaded
}

// startPausedConversion changes price to a string, and pauses the conversion at its read of partition 0. The mismatches go to partition 1.
func startPausedConversion(t *testing.T, f *tabletest.TableFixture) (paused *servertest.PausedFetch, mismatches []any) {
	paused, mismatches = f.PauseFetch(0, 0), f.ProduceMismatches(1)
	loadWithRetries(t, f)
	paused.WaitUntilReceived()
	return paused, mismatches
}

func TestChangeToStringServesTheOldTypeWithFlagsPastTheLoadTimeout(t *testing.T) {
	t.Parallel()
	f := newTableWithShortLoadTimeout(t, 0)
	f.ProduceJSON(0, `{"price":1}`)
	f.CommitSnapshot()
	paused, mismatches := startPausedConversion(t, f)

	f.ProduceJSON(1, `{"price":2}`, `{"price":"late"}`)

	loaded := loadWithRetries(t, f)
	f.ExpectColumn(loaded, "price", int64(1), nil, nil, nil, nil, nil, int64(2), nil)
	f.ExpectColumn(loaded, "_kafka_extra", slices.Concat([]any{nil}, slices.Repeat([]any{`{"price":"N/A"}`}, 5), []any{nil, `{"price":"late"}`})...)
	f.ExpectFlags(table.ColumnFlags{Column: "price", Count: 6})
	if state := f.GetStatus().State; state != admin.Converting {
		t.Errorf("the table has the state %s, expected %s", state, admin.Converting)
	}
	paused.Resume()
	f.WaitUntilConverted()
	f.ExpectColumn(loadWithRetries(t, f), "price", slices.Concat([]any{"1"}, mismatches, []any{"2", "late"})...)
	f.ExpectFlags()
}

func TestDeclaredChangeToStringServesTheOldTypeWithFlagsPastTheLoadTimeout(t *testing.T) {
	t.Parallel()
	f := newTableWithShortLoadTimeout(t, 0)
	registerType := func(name string) int {
		return f.RegisterSchema(tabletest.TopicName+"-value", `{"type":"record","name":"Order","fields":[{"name":"price","type":"`+name+`"}]}`)
	}
	f.ProduceJSON(0, string(servertest.FramePayload(registerType("int"), binary.AppendVarint(nil, 1))))
	f.CommitSnapshot()
	paused, stringID := f.PauseFetch(0, 0), registerType("string")

	for _, price := range []string{"12", "N/A"} {
		f.ProduceJSON(1, string(binary.AppendVarint(servertest.FramePayload(stringID, nil), int64(len(price))))+price)
	}

	f.ExpectColumn(loadWithRetries(t, f), "price", int32(1), int32(12), nil)
	f.ExpectFlags(table.ColumnFlags{Column: "price", Count: 1})
	paused.Resume()
	f.WaitUntilConverted()
	loaded := loadWithRetries(t, f)
	f.ExpectColumn(loaded, "price", "1", "12", "N/A")
	f.ExpectColumn(loaded, "price_int", int32(1), nil, nil)
}

func TestChangeOfNumberTypeFailsLoadsWithTheCausePastTheLoadTimeout(t *testing.T) {
	t.Parallel()
	for name, hasSnapshot := range map[string]bool{"with a snapshot": true, "without a snapshot": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newTableWithShortLoadTimeout(t, 0)
			f.ProduceJSON(0, `{"price":1}`)
			loadWithRetries(t, f)
			if hasSnapshot {
				f.CommitSnapshot()
			}
			f.ProduceJSON(1, `{"price":100000000000000000000}`)
			_, err := f.GetTable().Table.Poller.Poll(t.Context(), func(int32) bool { return true })
			f.RequireNoError(err)
			paused := f.PauseFetch(0, 0)

			_, err = f.Node.LoadTable("kafka", tabletest.TopicName)

			if servertest.GetStatus(err) != http.StatusServiceUnavailable || !strings.Contains(err.Error(), "converting old rows to a column's new type") {
				t.Errorf("the load returned %v, expected status 503 and the conversion as its cause", err)
			}
			paused.Resume()
			f.ExpectColumn(loadWithRetries(t, f), "price", segmenttest.Decimal("1"), segmenttest.Decimal("100000000000000000000"))
		})
	}
}

func TestAppendsSavesAndTrimsContinueDuringAConversion(t *testing.T) {
	t.Parallel()
	t.Run("with history", func(t *testing.T) {
		t.Parallel()
		f := newTableWithShortLoadTimeout(t, table.Forever)
		f.ProduceJSON(0, `{"price":1}`)
		f.CommitSnapshot()
		paused, mismatches := startPausedConversion(t, f)

		f.ProduceJSON(1, `{"price":2}`)
		f.FlushHistory()
		f.DeleteAllRecords()

		f.ExpectColumn(f.LoadTable("committed"), "price", int64(1), nil, nil, nil, nil, nil, int64(2))
		paused.Resume()
		f.WaitUntilConverted()
		f.ExpectColumn(loadWithRetries(t, f), "price", slices.Concat([]any{"1"}, mismatches, []any{"2"})...)
		f.ExpectNoGaps()
	})
	t.Run("without history", func(t *testing.T) {
		t.Parallel()
		f := newTableWithShortLoadTimeout(t, 0)
		f.ProduceJSON(0, `{"price":1}`, `{"price":2}`)
		f.CommitSnapshot()
		paused, _ := startPausedConversion(t, f)
		f.ProduceJSON(1, `{"price":3}`, `{"price":4}`)
		loadWithRetries(t, f)
		f.ProduceJSON(1, `{"price":5,"note":"a new column seals the open segment"}`)
		_, err := f.GetTable().Table.Poller.Poll(t.Context(), func(int32) bool { return true })
		f.RequireNoError(err)
		f.ProduceJSON(1, `{"price":6}`, `{"price":7,"comment":"so does this one"}`)
		_, err = f.GetTable().Table.Poller.Poll(t.Context(), func(int32) bool { return true })
		f.RequireNoError(err)

		f.DeleteRecords(0, 1)
		f.DeleteRecords(1, 8) // within a pending segment of the new type
		f.RunMaintenance()

		f.ExpectColumn(loadWithRetries(t, f), "price", int64(2), int64(6), int64(7))
		paused.Resume()
		f.WaitUntilConverted()
		f.ExpectColumn(loadWithRetries(t, f), "price", "2", "6", "7")
	})
}

func TestConversionRecordsAGapForUnsavedRecordsThatKafkaDeletes(t *testing.T) {
	t.Parallel()
	f := newTableWithShortLoadTimeout(t, table.Forever)
	f.ProduceJSON(0, `{"price":1}`, `{"price":2}`)
	f.CommitSnapshot()
	f.Node.Restart() // so that no cache has the rows
	paused, mismatches := startPausedConversion(t, f)

	f.DeleteRecords(0, 1)
	paused.Resume()

	f.WaitUntilConverted()
	f.ExpectColumn(loadWithRetries(t, f), "price", append([]any{"2"}, mismatches...)...)
	if gaps := f.ReadState().Gaps; !slices.Equal(gaps, []store.Gap{{Start: 0, End: 1}}) {
		t.Errorf("the table has the gaps %+v, expected offset 0 of partition 0", gaps)
	}
}

// The conversion starts with the newest file, whose records Kafka has deleted, and pauses at the older one.
func TestCollectorRetainsWhatALongConversionHasWritten(t *testing.T) {
	t.Parallel()
	for name, saveRows := range map[string]func(*tabletest.TableFixture){
		"stored files": func(f *tabletest.TableFixture) {
			f.Clock.Advance(10 * time.Minute)
			f.RunMaintenance()
		},
		"archived segments": (*tabletest.TableFixture).CommitSnapshot,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := tabletest.NewTopic(t, 3)
			f.RunNode(servertest.WithManualJobs, func(s *servertest.Setup) { s.CollectionGrace = table.Span(time.Minute) })
			f.EnableHistory(table.Forever)
			f.ProduceJSON(0, `{"price":1}`)
			f.RunMaintenance()
			f.Produce(tabletest.TopicName, &kgo.Record{Partition: 2, Timestamp: tabletest.StartTime.Add(-48 * time.Hour), Value: []byte(`{"price":2}`)})
			f.CommitSnapshot()
			saveRows(f)
			f.DeleteRecords(2, 1)
			paused := f.PauseFetch(0, 0)
			f.RequireNoError(f.PatchSettings(`{"columns":{"price":"string"}}`))
			paused.WaitUntilReceived()

			f.Clock.Advance(20 * time.Minute)
			f.RequireNoError(f.GetTable().Retention.CollectGarbage(t.Context()))
			paused.Resume()

			f.WaitUntilConverted()
			f.Node.Restart()
			f.ExpectLiveColumn("price", "1", "2")
			f.ExpectNoGaps()
		})
	}
}

func TestConversionUsesTheArchiveOfASegmentThatKafkaDeletesAfterItsRewrite(t *testing.T) {
	t.Parallel()
	f := tabletest.NewTopic(t, 2, "retention.ms=86400000")
	f.RunNode(servertest.WithManualJobs)
	f.EnableHistory(table.Forever)
	f.ProduceJSON(0, `{"price":1}`)
	f.CommitSnapshot()
	f.ProduceJSON(1, `{"price":2}`)
	f.CommitSnapshot()
	paused := f.PauseFetch(0, 0) // the newer file is rewritten first
	f.RequireNoError(f.PatchSettings(`{"columns":{"price":"string"}}`))
	paused.WaitUntilReceived()

	f.DeleteRecords(1, 1)
	f.RequireNoError(f.GetTable().Retention.TrimTable(t.Context())) // which archives the segment from memory
	paused.Resume()

	f.WaitUntilConverted()
	f.Node.Restart()
	f.ExpectLiveColumn("price", "1", "2")
	f.ExpectNoGaps()
}

func TestSegmentThatIsAppendedWithTheOldTypeRemainsArchived(t *testing.T) {
	t.Parallel()
	f := newTableWithShortLoadTimeout(t, table.Forever, "retention.ms=86400000")
	f.ProduceJSON(0, `{"price":1}`)
	f.CommitSnapshot()
	startPausedConversion(t, f)
	f.CommitSnapshot()
	expiring := &kgo.Record{Partition: 1, Timestamp: f.Clock.Now().Add(-24*time.Hour + time.Minute), Value: []byte(`{"price":2}`)}
	f.Produce(tabletest.TopicName, expiring)

	f.CommitSnapshot()

	for _, info := range f.ReadState().Files() {
		if info.Ranges[0].Start == expiring.Offset && info.Archived {
			return
		}
	}
	t.Errorf("no archived file starts at offset %d, which Kafka is about to delete", expiring.Offset)
}

func TestColumnThatChangesAgainDuringAConversionGetsItsLastType(t *testing.T) {
	t.Parallel()
	f := tabletest.New(t, 1)
	f.ProduceJSON(0, `{"price":1}`)
	f.CommitSnapshot()
	paused := f.PauseFetch(0, 0)
	f.RequireNoError(f.PatchSettings(`{"columns":{"price":"string"}}`))
	paused.WaitUntilReceived()

	f.RequireNoError(f.PatchSettings(`{"columns":{"price":"decimal(12,2)"}}`))
	paused.Resume()

	f.ExpectLiveColumn("price", segmenttest.Decimal("1.00"))
}
