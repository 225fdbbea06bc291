package recovery_test

import (
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/testutil/tabletest"
)

func TestTableIsRecoveredFromACheckpointAtAnyStageOfAConversion(t *testing.T) {
	t.Parallel()
	for _, stage := range []string{"before", "during", "after"} {
		for _, method := range []string{"attach", "older backup"} {
			t.Run(method+" "+stage, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, 2)
				f.ProduceJSON(1, `{"price":1,"weight":1}`)
				f.FlushHistory()
				backup, directory := backUpDatabase(t, f), f.GetDirectory()
				f.ProduceJSON(1, `{"price":2,"weight":1.5}`) // which widens a saved file
				f.FlushHistory()
				f.DeleteAllRecords()
				f.ProduceJSON(0, `{"price":3}`)
				f.CommitSnapshot()

				mismatches := f.ProduceMismatches(1)
				switch stage {
				case "during":
					paused := f.PauseFetch(0, 0)
					_, err := f.GetTable().Table.Poller.Poll(t.Context(), func(partition int32) bool { return partition == 1 })
					f.RequireNoError(err)
					f.RequireNoError(f.PatchSettings(`{"columns":{"price":"string"}}`)) // which writes a checkpoint
					paused.WaitUntilReceived()
				case "after":
					f.FlushHistory()
					f.DeleteAllRecords()
				}
				if method == "attach" {
					restoreDatabase(t, f, "")
					_, err := attachTable(t, f, directory)
					f.RequireNoError(err)
				} else {
					restoreDatabase(t, f, backup)
				}

				prices := append([]any{"3", "1", "2"}, mismatches...)
				f.ExpectColumn(f.ExpectLiveColumn("price", prices...), "weight", nil, 1.0, 1.5, nil, nil, nil, nil, nil)
				f.FlushHistory()
				exported, err := tabletest.OpenDirectory(directory)
				f.RequireNoError(err)
				f.ExpectColumn(exported, "price", prices...)
			})
		}
	}
}

func TestMappingVersion2IsNotRecoveredWhileAnOldNodeIsLive(t *testing.T) {
	t.Parallel()
	f, _, directory := newFixtureAfterDatabaseLoss(t)
	executeSQL(t, f, `INSERT INTO frazil_nodes (id, url, certificate, expires_ms) VALUES ('old', 'http://127.0.0.1:1', '', $1)`, int64(1)<<60)

	_, err := attachTable(t, f, directory)

	if err == nil || !strings.Contains(err.Error(), "the node at http://127.0.0.1:1") {
		t.Errorf("the attachment returned %v, expected an error that names the old node", err)
	}
}
