//go:build !postgres

package table_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/internal/testutil/tabletest"
	"github.com/frazil-io/frazil/server"
)

// newTableWithPrices returns a table in which the price 1 is only in history, 2 in a snapshot and 3 in the open segment.
func newTableWithPrices(t *testing.T, options ...servertest.Option) *tabletest.TableFixture {
	f := tabletest.NewTopic(t, 1)
	f.RunNode(append(options, servertest.WithManualJobs, servertest.WithMinimalCache)...)
	f.EnableHistory(table.Forever)
	f.ProduceJSON(0, `{"price":1}`)
	f.FlushHistory()
	f.DeleteAllRecords()
	f.ProduceJSON(0, `{"price":2}`)
	f.CommitSnapshot()
	f.ProduceJSON(0, `{"price":3}`)
	f.LoadTable("kafka")
	return f
}

// priceChanges has, by the new type, a function that changes the column of newTableWithPrices and returns its expected values.
var priceChanges = map[string]func(*tabletest.TableFixture) []any{
	"double": func(f *tabletest.TableFixture) []any {
		f.ProduceJSON(0, `{"price":3.5}`)
		return []any{1.0, 2.0, 3.0, 3.5}
	},
	"string": func(f *tabletest.TableFixture) []any { return append([]any{"1", "2", "3"}, f.ProduceMismatches(0)...) },
}

// expectOnlyReferencedFiles expires and collects everything that it can, and then checks the table's directory.
func expectOnlyReferencedFiles(t *testing.T, f *tabletest.TableFixture, prices []any) {
	t.Helper()
	f.FlushHistory()
	f.DeleteAllRecords()
	f.ProduceJSON(0, `{}`) // the last append does not expire
	for range 3 {
		f.AdvanceAndMaintain(30 * time.Hour)
	}
	prices = append(slices.Clip(prices), nil)
	f.ExpectLiveColumn("price", prices...)
	exported, err := tabletest.OpenDirectory(f.GetDirectory())
	f.RequireNoError(err)
	f.ExpectColumn(exported, "price", prices...)
	loaded, isReferenced := f.LoadTable("kafka"), map[string]bool{}
	for _, snapshot := range loaded.Snapshots() {
		files, err := loaded.ListFiles(snapshot.SnapshotID)
		f.RequireNoError(err)
		for _, file := range files {
			isReferenced[path.Base(file.FilePath())] = true
		}
	}
	entries, err := os.ReadDir(filepath.Join(f.GetDirectory(), "data"))
	f.RequireNoError(err)
	for _, entry := range entries {
		if !isReferenced[entry.Name()] {
			t.Errorf("the directory has %s, which no snapshot references", entry.Name())
		}
	}
}

// interruptConversion fails the store's step with index failingStep, of a conversion and the append after it. isCrash
// also fails all later steps, and restarts the node. It reports whether there were that many steps.
func interruptConversion(t *testing.T, changeType func(*tabletest.TableFixture) []any, failingStep int64, isCrash bool) (isInterrupted bool) {
	var remainingSteps atomic.Int64
	remainingSteps.Store(noCrash)
	failStep := func(bool) error {
		if remaining := remainingSteps.Add(-1); remaining == -1 || isCrash && remaining < 0 {
			return errCrash
		}
		return nil
	}
	f := newTableWithPrices(t, func(s *servertest.Setup) {
		s.BeforeRun = func(s *server.Server) { s.Store.CommitHook = failStep }
	})
	managed, prices := f.GetTable(), changeType(f)

	remainingSteps.Store(failingStep)
	err := managed.Table.Snapshotter.CommitSnapshot(t.Context())
	if isCrash {
		managed.Table.Close() // so that stopping saves nothing
	}
	isInterrupted = remainingSteps.Swap(noCrash) < 0

	if !isInterrupted && (err != nil || failingStep < 4) {
		t.Fatalf("the snapshot ended within %d steps with error %v, expected more than 4 steps and no error", failingStep, err)
	}
	if isCrash {
		f.Node.Restart()
	}
	f.AdvanceAndMaintain(2 * time.Hour)
	f.WaitUntilConverted()
	f.ExpectLiveColumn("price", prices...)
	expectOnlyReferencedFiles(t, f, prices)
	return isInterrupted
}

func TestConversionSurvivesACrashOrAFailureOfTheStoreAtEachStep(t *testing.T) {
	t.Parallel()
	for typeName, changeType := range priceChanges {
		for fault, isCrash := range map[string]bool{"crash": true, "failure": false} {
			t.Run(typeName+" "+fault, func(t *testing.T) {
				t.Parallel()
				for step, isInterrupted := int64(0), true; isInterrupted && !t.Failed(); step++ {
					t.Run(fmt.Sprint("step ", step), func(t *testing.T) { isInterrupted = interruptConversion(t, changeType, step, isCrash) })
				}
			})
		}
	}
}

// disableDirectory makes reads and writes in directory fail until restore is called.
func disableDirectory(f *tabletest.TableFixture, directory string) (restore func()) {
	f.RequireNoError(errors.Join(os.Rename(directory, directory+"-renamed"), os.WriteFile(directory, nil, 0o600)))
	return func() {
		f.RequireNoError(errors.Join(os.Remove(directory), os.Rename(directory+"-renamed", directory)))
	}
}

func TestConversionReportsAFailingWarehouseAndContinuesAfterIt(t *testing.T) {
	t.Parallel()
	for typeName, changeType := range priceChanges {
		t.Run(typeName, func(t *testing.T) {
			t.Parallel()
			f := newTableWithPrices(t)
			restore, prices := disableDirectory(f, filepath.Join(f.GetDirectory(), "data")), changeType(f)

			loaded, err := f.Node.LoadTable("kafka", tabletest.TopicName)

			if typeName == "string" {
				f.RequireNoError(err)
				if field, _ := loaded.CurrentSchema().FindFieldByName("price"); field.Type.String() != "long" {
					t.Errorf("price has the type %s, expected the old one", field.Type)
				}
			} else if servertest.GetStatus(err) != http.StatusServiceUnavailable || !strings.Contains(err.Error(), "converting old rows to a column's new type: the warehouse") {
				t.Errorf("the load returned %v, expected status 503 and the cause", err)
			}
			if problems := f.GetStatus().Problems; len(problems) != 1 || !strings.Contains(problems[0], "converting old rows: the warehouse") {
				t.Errorf("the status has the problems %q, expected the warehouse's failure", problems)
			}
			restore()
			f.WaitUntilConverted()
			f.ExpectLiveColumn("price", prices...)
			expectOnlyReferencedFiles(t, f, prices)
		})
	}
}

func TestReplacedHistoryRemainsUntilTheDirectoryNoLongerReferencesIt(t *testing.T) {
	t.Parallel()
	f := newTableWithPrices(t)
	prices := priceChanges["string"](f)
	f.CommitSnapshot()

	for range 2 { // without assembly, which exports
		f.Clock.Advance(30 * time.Hour)
		f.RequireNoError(errors.Join(f.GetTable().Retention.ExpireSnapshots(t.Context()), f.GetTable().Retention.CollectGarbage(t.Context())))
	}

	exported, err := tabletest.OpenDirectory(f.GetDirectory())
	f.RequireNoError(err)
	f.ExpectColumn(exported, "price", int64(1))
	expectOnlyReferencedFiles(t, f, prices)
}

func TestTwoInstancesOfATableConvertAtOnceAndCommitOnce(t *testing.T) {
	t.Parallel()
	f := newTableWithPrices(t)
	f.CommitSnapshot()
	paused := f.PauseFetch(0, 1)
	f.RequireNoError(f.PatchSettings(`{"columns":{"price":"string"}}`))
	paused.WaitUntilReceived()
	duplicate, err := f.GetTable().Table.OpenDuplicate() // it shares only the store, Kafka and the warehouse, as another node would
	f.RequireNoError(err)
	defer duplicate.Close()

	f.RequireNoError(duplicate.Snapshotter.CommitSnapshot(t.Context()))
	sequence := f.ReadState().Row.Sequence
	paused.Resume()

	f.ExpectLiveColumn("price", "1", "2", "3")
	f.Node.Restart() // which waits for the first conversion
	if actual := f.ReadState().Row.Sequence; actual != sequence {
		t.Errorf("the table has sequence %d, expected %d from the first commit", actual, sequence)
	}
	expectOnlyReferencedFiles(t, f, []any{"1", "2", "3"})
}
