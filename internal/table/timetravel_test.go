package table_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/internal/testutil/tabletest"
)

// findSnapshotAt resolves a time through the snapshot log, as the Iceberg specification says.
func findSnapshotAt(loaded *servertest.Table, at time.Time) (snapshot *icetable.Snapshot) {
	for entry := range loaded.SnapshotLogs() {
		if entry.TimestampMs <= at.UnixMilli() {
			snapshot = loaded.SnapshotByID(entry.SnapshotID)
		}
	}
	return snapshot
}

func expectRecords(t *testing.T, description string, loaded *servertest.Table, snapshot *icetable.Snapshot, expected []record) {
	t.Helper()
	if snapshot == nil {
		t.Fatalf("%s: no snapshot, expected one with %d records", description, len(expected))
	}
	actual, err := tabletest.ReadRecords(loaded, snapshot.SnapshotID)
	if err == nil {
		err = tabletest.CompareRecords(actual, expected)
	}
	if err != nil {
		t.Errorf("%s: %v", description, err)
	}
}

// loadAsDuckDB loads the table with DuckDB's User-Agent, and with its clock in the headers of S3 requests.
func loadAsDuckDB(f *tabletest.TableFixture, namespace string, clock time.Time) *servertest.Table {
	client := *f.Node.Client
	client.Prepare = func(request *http.Request) {
		request.Header.Set("User-Agent", "duckdb/v1.5.5(linux_amd64) python/3.14")
		request.Header.Set("X-Amz-Date", clock.UTC().Format("20060102T150405Z"))
	}
	loaded, err := client.LoadTable(namespace, tabletest.TopicName)
	f.RequireNoError(err)
	return loaded
}

// newTableWithTail returns a table with 2 records at Epoch, 4 after ten minutes, and 6 ten seconds later. The last 2 are not durable.
func newTableWithTail(t *testing.T) *tabletest.TableFixture {
	f := tabletest.New(t, 1)
	for _, interval := range []time.Duration{10 * time.Minute, 10 * time.Second} {
		f.AddRecords(0, 2)
		f.CommitSnapshot()
		f.Clock.Advance(interval)
	}
	f.AddRecords(0, 2)
	return f
}

func TestTimeTravelIntoTheLastMinuteExcludesLaterRecords(t *testing.T) {
	t.Parallel()
	f := newTableWithTail(t)
	for _, namespace := range []string{"kafka", "committed"} {
		loaded := f.LoadTable(namespace)
		for age, count := range map[time.Duration]int{5 * time.Second: 4, 20 * time.Second: 2} {
			expectRecords(t, fmt.Sprint(namespace, " ", age, " ago"), loaded, findSnapshotAt(loaded, f.Clock.Now().Add(-age)), f.Records[:count])
		}
		if snapshot := findSnapshotAt(loaded, tabletest.StartTime.Add(-time.Second)); snapshot != nil {
			t.Errorf("%s has snapshot %d before its first record, expected none", namespace, snapshot.SequenceNumber)
		}
	}
	f.ExpectLive(f.Records)
	f.ChangeSettings(func(s *table.Settings) { s.Latest, s.KeyColumns = true, []string{"id"} })
	if findSnapshotAt(f.LoadTable("latest"), f.Clock.Now().Add(-5*time.Second)) != nil {
		t.Error("latest has a snapshot before the load, expected none")
	}
	f.RequireNoError(f.Node.GetTable(tabletest.TopicName).SaveLatestRows(t.Context()))
	f.Clock.Advance(10 * time.Second)
	f.AddRecords(0, 2)
	loaded, before := f.LoadTable("latest"), f.Clock.Now().Add(-5*time.Second)
	expectRecords(t, "latest as saved", loaded, findSnapshotAt(loaded, before), f.Records[:6])
	loaded = loadAsDuckDB(f, "latest", before)
	expectRecords(t, "latest in DuckDB, whose clock is behind", loaded, findSnapshotAt(loaded, before), f.Records)
}

// DuckDB 1.5.5 resolves a plain query through the snapshot log at its own clock. It
// rejects time travel to a snapshot whose timestamp is after that clock.
func TestDuckDBGetsEveryRecordOrAnErrorWhateverItsClock(t *testing.T) {
	t.Parallel()
	f := newTableWithTail(t)
	now := f.Clock.Now()
	for lag, isRejected := range map[time.Duration]bool{
		-time.Hour: false, 0: false, 55 * time.Second: false, 80 * time.Second: true, 5 * time.Minute: true, time.Hour: false,
	} {
		loaded := loadAsDuckDB(f, "kafka", now.Add(-lag))
		snapshot := findSnapshotAt(loaded, now.Add(-lag))
		if !isRejected {
			expectRecords(t, fmt.Sprint("clock lag ", lag), loaded, snapshot, f.Records)
		} else if _, err := loaded.ScanAt(snapshot.SnapshotID); servertest.GetStatus(err) != http.StatusForbidden || !strings.Contains(err.Error(), "clock") {
			t.Errorf("clock lag %s: the error is %v, expected a 403 that names the clock", lag, err)
		}
	}

	loaded := loadAsDuckDB(f, "kafka", now)
	expectRecords(t, "five minutes ago", loaded, findSnapshotAt(loaded, now.Add(-5*time.Minute)), f.Records[:2])
	for _, age := range []time.Duration{5 * time.Second, time.Hour} {
		if snapshot := findSnapshotAt(loaded, now.Add(-age)); snapshot.TimestampMs <= now.Add(24*time.Hour).UnixMilli() {
			t.Errorf("time travel %s back reaches snapshot %d, expected an unreachable timestamp", age, snapshot.SequenceNumber)
		}
	}
	// Earlier releases of DuckDB ignore the log, and take the highest timestamp that is not after their clock.
	reachable := slices.DeleteFunc(slices.Clone(loaded.Snapshots()), func(s icetable.Snapshot) bool {
		return s.TimestampMs > now.Add(-time.Second).UnixMilli()
	})
	newest := slices.MaxFunc(reachable, func(a, b icetable.Snapshot) int { return int(a.TimestampMs - b.TimestampMs) })
	expectRecords(t, "the highest timestamp", loaded, &newest, f.Records)

	f.Node.Restart()
	data, err := f.Node.ReadObject(loaded.MetadataLocation)
	f.RequireNoError(err)
	if string(data) != string(loaded.Raw) {
		t.Errorf("%s differs from the metadata in the load", loaded.MetadataLocation)
	}
}

func TestDuckDBReadsAFirstSnapshotThatIsMadeDuringItsTransaction(t *testing.T) {
	t.Parallel()
	f := tabletest.New(t, 1)
	f.AddRecords(0, 2)
	transactionStart := f.Clock.Now().Add(-time.Second)
	loaded := loadAsDuckDB(f, "committed", transactionStart)
	expectRecords(t, "committed", loaded, findSnapshotAt(loaded, transactionStart), f.Records)
}

func TestMetadataLocationDependsOnSnapshotIDs(t *testing.T) {
	t.Parallel()
	f := tabletest.New(t, 1)
	f.AddRecords(0, 2)
	f.CommitSnapshot()
	before := f.LoadTable("committed")
	// After a database restore, the same sequence number can belong to another snapshot.
	body, err := f.Node.Server.Store.ListSnapshots(t.Context(), f.GetTable().ID, 1, 1)
	f.RequireNoError(err)
	otherBody := strings.Replace(string(body[0]), fmt.Sprint(before.CurrentSnapshot().SnapshotID), "7", 1)
	f.Node.ExecSQL(`UPDATE frazil_snapshots SET body = $1`, []byte(otherBody))
	f.Node.Restart()

	if _, err := f.Node.ReadObject(before.MetadataLocation); servertest.GetStatus(err) != http.StatusNotFound {
		t.Errorf("the old location returned error %v, expected 404", err)
	}
	if after := f.LoadTable("committed"); after.MetadataLocation == before.MetadataLocation {
		t.Errorf("snapshots with different ids share the location %s", after.MetadataLocation)
	}
}
