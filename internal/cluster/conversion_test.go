//go:build postgres

package cluster_test

import (
	"slices"
	"testing"

	"github.com/frazil-io/frazil/internal/table"
)

func (f *clusterFixture) producePrices(price string) {
	for p := range int32(partitionCount) {
		f.ProduceJSON(p, `{"price":`+price+`}`)
	}
}

func TestWidenedFilesAreServedFromOtherNodesCaches(t *testing.T) {
	t.Parallel()
	f := newClusterFixture(t, 2)
	f.waitUntilBalanced()
	f.producePrices("1")
	f.CommitSnapshot()
	f.producePrices("2")
	f.LoadTable("kafka")

	f.ProduceJSON(partitionCount-1, `{"price":2.5}`, `{"price":"N/A"}`)

	for _, n := range f.nodes {
		f.Node = n
		f.ExpectLiveColumn("price", append(slices.Repeat([]any{1.0, 2.0}, partitionCount), 2.5, nil)...)
		f.ExpectFlags(table.ColumnFlags{Column: "price", Count: 1})
		if rebuildCount := f.GetTable().Table.Rebuilder.Stats.Misses.Load(); rebuildCount > 0 {
			t.Errorf("a node rebuilt %d segments, expected 0", rebuildCount)
		}
	}
}

func TestAnotherNodeCompletesAConversionThatIsInProgress(t *testing.T) {
	t.Parallel()
	f := newClusterFixture(t, 2)
	f.producePrices("1")
	f.CommitSnapshot()
	paused := f.PauseFetch(0, 0)
	f.RequireNoError(f.PatchSettings(`{"columns":{"price":"string"}}`))
	paused.WaitUntilReceived()

	for _, n := range f.nodes { // the last one has the paused conversion
		f.Node = n
		f.ExpectLiveColumn("price", slices.Repeat([]any{"1"}, partitionCount)...)
		paused.Resume()
	}

	f.Node.Restart() // which waits for its conversion
	if snapshotCount := len(f.ReadState().Snapshots); snapshotCount != 2 {
		t.Errorf("the table has %d snapshots, expected the append and one replace", snapshotCount)
	}
}
