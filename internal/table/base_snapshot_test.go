package table_test

import (
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/internal/testutil/tabletest"
)

// listAncestors returns the current snapshot and its listed ancestors, oldest first.
func listAncestors(loaded *servertest.Table) (ancestors []*icetable.Snapshot) {
	for s := loaded.CurrentSnapshot(); s != nil; s = loaded.SnapshotByID(*s.ParentSnapshotID) {
		ancestors = append(ancestors, s)
		if s.ParentSnapshotID == nil {
			break
		}
	}
	slices.Reverse(ancestors)
	return ancestors
}

// scanAsNewStream returns what Spark's stream reads: the rows that each ancestor appends, by partition and offset.
func scanAsNewStream(f *tabletest.TableFixture, loaded *servertest.Table) (all []servertest.Row) {
	for _, s := range listAncestors(loaded) {
		entries, err := loaded.ListEntries(s.SnapshotID)
		f.RequireNoError(err)
		for _, e := range entries {
			if s.Summary.Operation == icetable.OpAppend && e.Status() == iceberg.EntryStatusADDED && e.SnapshotID() == s.SnapshotID {
				rows, err := loaded.ScanFile(e.DataFile())
				f.RequireNoError(err)
				all = append(all, rows...)
			}
		}
	}
	servertest.SortRows(all)
	return all
}

func readAsNewStream(f *tabletest.TableFixture, loaded *servertest.Table) []record {
	records, err := tabletest.ParseRecords(scanAsNewStream(f, loaded))
	f.RequireNoError(err)
	return records
}

func TestNewStreamReadsTheRowsOfExpiredSnapshotsOnce(t *testing.T) {
	t.Parallel()
	for name, history := range map[string]table.Span{"from Kafka": 0, "from history": table.Forever} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := tabletest.New(t, 3)
			f.EnableHistory(history)
			f.AddRecords(0, 10)
			f.AddRecords(2, 10)
			f.AdvanceAndMaintain(time.Minute)
			f.AdvanceAndMaintain(2 * time.Hour)
			bucketTime := f.Clock.Now()
			f.AddRecords(0, 10)
			f.AddRecords(1, 10)
			f.AdvanceAndMaintain(time.Minute)
			f.AddRecords(1, 1)
			f.AdvanceAndMaintain(2 * time.Hour)
			// Assembly joins these late records into a file and a segment that also have rows of expired appends.
			f.Clock.Advance(20 * time.Hour)
			f.AddRecordsAt(0, 10, bucketTime)
			f.AdvanceAndMaintain(time.Minute)
			f.AdvanceAndMaintain(2 * time.Hour)
			f.AddRecords(0, 1)
			f.AdvanceAndMaintain(6 * time.Hour)
			f.DeleteRecords(0, 13)
			expected := f.ListKafkaRecords()
			if history > 0 {
				expected = f.Records
			}

			loaded := f.LoadTable("committed")
			f.Node.Restart()
			f.RequireNoError(tabletest.CompareRecords(readAsNewStream(f, loaded), expected))

			data, err := f.Node.ReadObject(loaded.MetadataLocation)
			f.RequireNoError(err)
			if string(data) != string(loaded.Raw) {
				t.Errorf("%s differs from the metadata in the load", loaded.MetadataLocation)
			}
			// A stream's first checkpoint stays valid across later appends.
			expected = slices.Concat(expected, f.AddRecords(1, 1), f.AddRecords(2, 1))
			f.CommitSnapshot()
			later := f.LoadTable("committed")
			f.RequireNoError(tabletest.CompareRecords(readAsNewStream(f, later), expected))
			if actualID, expectedID := listAncestors(later)[0].SnapshotID, listAncestors(loaded)[0].SnapshotID; actualID != expectedID {
				t.Errorf("the oldest ancestor is %d, expected %d", actualID, expectedID)
			}
		})
	}
}
