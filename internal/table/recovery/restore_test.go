package recovery_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/tabletest"
)

const pastCollectionGrace = 72 * time.Hour

// expectAllRows checks that the table and its directory have every record, also after maintenance has collected what it can.
func expectAllRows(t *testing.T, f *tabletest.TableFixture) {
	t.Helper()
	f.ExpectLive(f.Records)
	saveRecords(t, f, 7)
	for range 3 {
		f.AdvanceAndMaintain(pastCollectionGrace)
	}
	f.DeleteAllRecords()
	f.Node.Restart()
	f.ExpectLive(f.Records)
	f.ExpectDirectory(f.GetDirectory(), f.Records)
	if gaps := f.ReadState().Gaps; len(gaps) > 0 {
		t.Errorf("the table has the gaps %v", gaps)
	}
}

func TestRestoredDatabaseCatchesUpFromTheWarehouse(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 2)
	saveRecords(t, f, 100)
	id, directory, backup := f.GetTable().ID, f.GetDirectory(), backUpDatabase(t, f)
	f.Version++
	f.AddRecords(1, 100)
	saveRecords(t, f, 100)
	f.DeleteAllRecords()
	f.AddRecords(1, 5)
	before := readTree(t, directory)

	restoreDatabase(t, f, backup)

	expectAllRows(t, f)
	expectUnchangedObjects(t, before, directory)
	if f.GetTable().ID != id {
		t.Errorf("the table has the UUID %s, expected %s", f.GetTable().ID, id)
	}
}

func TestRestoredDatabaseRetainsItsTagsAndAdoptsNewerSettings(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.EnableHistory(table.Span(time.Hour))
	saveRecords(t, f, 10)
	tagged := slices.Clone(f.Records)
	f.RequireNoError(f.GetTable().Table.Store.CreateTag(t.Context(), f.GetTable().ID, "first", f.ReadState().Row.Sequence))
	backup := backUpDatabase(t, f)
	f.EnableHistory(table.Forever)
	f.RunMaintenance()
	f.DeleteAllRecords()

	restoreDatabase(t, f, backup)

	expectAllRows(t, f)
	actual, err := tabletest.ReadRecords(f.LoadTable("committed"), f.ReadState().GetTagIDs(f.ReadState().Snapshots)["first"])
	f.RequireNoError(errors.Join(err, tabletest.CompareRecords(actual, tagged)))
}

func TestHistoryThatWasTurnedOnAfterTheBackupIsRecovered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.EnableHistory(0)
	f.AddRecords(0, 10)
	f.CommitSnapshot()
	backup := backUpDatabase(t, f)
	f.EnableHistory(table.Forever)
	saveRecords(t, f, 10)
	f.DeleteAllRecords()

	restoreDatabase(t, f, backup)

	expectAllRows(t, f)
}

func TestRecoveryReplacesAMappingThatEvolvedWhileTheCheckpointsWereUnreachable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.EnableHistory(0)
	f.CommitSnapshot()
	backup := backUpDatabase(t, f)
	f.EnableHistory(table.Forever)
	saveRecords(t, f, 10)
	f.DeleteAllRecords()
	directory := f.GetDirectory()
	f.RequireNoError(os.Rename(directory, directory+".moved"))
	restoreDatabase(t, f, backup)
	f.Version++
	f.AddRecords(0, 10)
	f.CommitSnapshot()

	f.RequireNoError(os.Rename(directory+".moved", directory))
	f.Node.Restart()

	expectAllRows(t, f)
}

func TestBackupFromAnyStepOfSavingLosesNoRow(t *testing.T) {
	t.Parallel()
	const firstStepAfterFlush = 100
	for step := range firstStepAfterFlush {
		f := newFixture(t, 1)
		saveRecords(t, f, 10)
		backup, commitCount := "", 0
		f.Node.Server.Store.CommitHook = func(committed bool) error {
			if committed && commitCount == step {
				backup = backUpDatabase(t, f)
			}
			if committed {
				commitCount++
			}
			return nil
		}
		saveRecords(t, f, 10)
		if backup == "" {
			if step < 4 {
				t.Fatalf("a flush made only %d commits", step)
			}
			return
		}
		f.DeleteAllRecords()

		restoreDatabase(t, f, backup)

		// The collector runs first: a backup may have the file's reservation but not its commit.
		f.Clock.Advance(pastCollectionGrace)
		if err := f.GetTable().Retention.CollectGarbage(t.Context()); !table.MustReopen(err) {
			f.RequireNoError(err)
		}
		expectAllRows(t, f)
		f.Node.Stop()
	}
	t.Fatal("the flush did not end")
}

func TestUnsavedRowsBetweenSavedOnesAreRecovered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.RunMaintenance()
	backup, now := backUpDatabase(t, f), f.Clock.Now()
	for _, at := range []time.Time{now.Add(-5 * time.Hour), now.Add(5 * time.Hour), now.Add(-4 * time.Hour), now.Add(6 * time.Hour)} {
		f.AddRecordsAt(0, 10, at)
		f.CommitSnapshot()
	}
	f.AdvanceAndMaintain(time.Hour)
	if summary := f.ReadState().SummarizeFiles(); summary.History.RowCount != 20 {
		t.Fatalf("%d rows are saved, expected 20", summary.History.RowCount)
	}

	restoreDatabase(t, f, backup)

	expectAllRows(t, f)
}

func TestGenerationsAndGapsAreRecovered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	saveRecords(t, f, 10)
	backup := backUpDatabase(t, f)
	saveRecords(t, f, 10)
	expected := slices.Clone(f.Records)
	f.AddRecords(0, 5)
	f.CommitSnapshot()
	f.DeleteTopic(tabletest.TopicName)
	f.CreateTopic(tabletest.TopicName, 1, "retention.ms=-1")
	expected = append(expected, f.AddRecords(0, 30)...)
	f.ExpectLive(expected)
	f.RequireNoError(f.GetAssemblyWorker().FlushHistory(t.Context()))
	generations := f.ReadState().Generations
	f.DeleteRecords(0, 25)

	restoreDatabase(t, f, backup)

	f.ExpectLive(append(expected, f.AddRecords(0, 3)...))
	s := f.ReadState()
	if len(generations) != 1 || !slices.Equal(s.Generations, generations) || !slices.Equal(s.Gaps, []store.Gap{{Start: 20, End: 25}}) {
		t.Errorf("the table has the generations %v and gaps %v, expected %v and offsets 20 to 24", s.Generations, s.Gaps, generations)
	}
}

func TestRunningNodeDetectsARestoredDatabase(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	saveRecords(t, f, 10)
	backup := backUpDatabase(t, f)
	f.Version++
	saveRecords(t, f, 10)
	f.DeleteAllRecords()
	f.ExpectLive(f.Records)

	statements := []string{fmt.Sprintf(`ATTACH '%s' AS backup`, backup)}
	for _, name := range []string{"tables", "revisions", "partitions", "segments", "snapshots", "objects", "exports"} {
		statements = append(statements, fmt.Sprintf(`DELETE FROM frazil_%[1]s; INSERT INTO frazil_%[1]s SELECT * FROM backup.frazil_%[1]s`, name))
	}
	f.Node.ExecSQL(strings.Join(statements, ";"))

	expectAllRows(t, f)
}

// saveUnderOlderCheckpoints restores backup and saves rows as a release without checkpoints would. It then puts the checkpoints back.
func saveUnderOlderCheckpoints(t *testing.T, f *tabletest.TableFixture, backup string) {
	state, moved := filepath.Join(f.GetDirectory(), "state"), filepath.Join(t.TempDir(), "state")
	f.RequireNoError(os.Rename(state, moved))
	restoreDatabase(t, f, backup)
	f.Clock.Advance(time.Minute)
	saveRecords(t, f, 10)
	f.Node.Stop()
	f.RequireNoError(errors.Join(os.RemoveAll(state), os.Rename(moved, state)))
	f.Node.Restart()
}

func TestDatabaseThatIsAheadOfAnUnknownCheckpointRetainsItsRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.CommitSnapshot()
	backup := backUpDatabase(t, f)
	saveRecords(t, f, 10)

	saveUnderOlderCheckpoints(t, f, backup)
	f.DeleteAllRecords()

	expectAllRows(t, f)
}

func TestDivergedDatabaseAndDirectoryAreBothLeftUnchanged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	f.CommitSnapshot()
	backup, directory := backUpDatabase(t, f), f.GetDirectory()
	saveRecords(t, f, 10)
	f.DeleteAllRecords()
	saveUnderOlderCheckpoints(t, f, backup)
	before := readTree(t, directory)

	_, err := f.Node.LoadTable("kafka", tabletest.TopicName)
	f.Clock.Advance(pastCollectionGrace)

	for _, err := range []error{err, f.GetAssemblyWorker().Run(t.Context()), f.GetTable().Retention.CollectGarbage(t.Context())} {
		if err == nil || !strings.Contains(err.Error(), "each have saved rows that the other lacks") {
			t.Errorf("the error is %v, expected the divergence as the cause", err)
		}
	}
	if after := readTree(t, directory); len(after) != len(before) {
		t.Errorf("the directory has %d objects, expected %d", len(after), len(before))
	}
}

func TestRandomRestoresLoseNoSavedRow(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, f := rand.New(rand.NewPCG(seed, 0)), newFixture(t, 3)
			backups := []string{backUpDatabase(t, f)}
			for range 25 {
				f.AddRecordsAt(random.Int32N(3), 1+random.IntN(20), f.Clock.Now().Add(time.Duration(random.IntN(7)-3)*time.Hour))
				switch random.IntN(6) {
				case 0:
					backups = append(backups, backUpDatabase(t, f))
				case 1:
					restoreDatabase(t, f, backups[random.IntN(len(backups))])
				case 2:
					f.RequireNoError(f.GetAssemblyWorker().FlushHistory(t.Context()))
					f.DeleteAllRecords()
				case 3:
					f.Version = min(f.Version+1, 3)
					f.CommitSnapshot()
				default:
					f.AdvanceAndMaintain(time.Duration(random.IntN(90)) * time.Minute)
				}
				f.ExpectLive(f.Records)
			}
			expectAllRows(t, f)
		})
	}
}

func TestTimeBetweenBackupAndRecoveryHasNoSnapshot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	saveRecords(t, f, 10)
	backup := backUpDatabase(t, f)
	f.Clock.Advance(time.Minute)
	saveRecords(t, f, 10)
	between := f.Clock.Now().Add(time.Minute)
	f.Clock.Advance(2 * time.Minute)

	restoreDatabase(t, f, backup)

	loaded, appendedCount := f.LoadTable("committed"), 0
	for entry := range loaded.SnapshotLogs() {
		if entry.TimestampMs <= between.UnixMilli() {
			t.Errorf("time travel would read snapshot %d, which lacks the rows saved after the backup", entry.SnapshotID)
		}
	}
	for s := loaded.CurrentSnapshot(); s != nil; s = loaded.SnapshotByID(*s.ParentSnapshotID) {
		if s.Summary.Operation == "append" {
			appendedCount += s.Summary.Properties.GetInt("added-records", 0)
		}
		if s.ParentSnapshotID == nil {
			break
		}
	}
	if appendedCount != len(f.Records) {
		t.Errorf("a new stream would read %d rows, expected %d", appendedCount, len(f.Records))
	}
}
