package tabletest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

// ProduceJSON produces records without keys, which [TableFixture.Records] does not track.
func (f *TableFixture) ProduceJSON(partition int32, values ...string) {
	f.t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Partition: partition, Value: []byte(value)}
	}
	f.Produce(TopicName, records...)
}

// ExpectColumn ends the test unless a top-level column of t has the expected values, by partition and offset.
func (f *TableFixture) ExpectColumn(t *servertest.Table, name string, expected ...any) {
	f.t.Helper()
	rows, err := t.Scan()
	f.RequireNoError(err)
	var actual []any
	for _, row := range rows {
		actual = append(actual, row[name])
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		f.t.Fatalf("the values of column %s differ (-expected +actual):\n%s", name, diff)
	}
}

// ExpectLiveColumn is ExpectColumn for a new load from the namespace kafka, which it returns.
func (f *TableFixture) ExpectLiveColumn(name string, expected ...any) *servertest.Table {
	f.t.Helper()
	t := f.LoadTable("kafka")
	f.ExpectColumn(t, name, expected...)
	return t
}

// GetStatus returns the table's status from the admin API.
func (f *TableFixture) GetStatus() (status admin.Status) {
	f.t.Helper()
	f.RequireNoError(f.Node.NewAdminClient().Call(f.t.Context(), http.MethodGet, admin.BuildTablePath(TopicName), nil, &status))
	return status
}

// PatchSettings sends the JSON text body to the admin API.
func (f *TableFixture) PatchSettings(body string) error {
	f.GetTable()
	return f.Node.NewAdminClient().Call(f.t.Context(), http.MethodPatch, admin.BuildTablePath(TopicName), json.RawMessage(body), new(admin.Status))
}

// FlushHistory saves every record.
func (f *TableFixture) FlushHistory() {
	f.t.Helper()
	f.RequireNoError(f.GetAssemblyWorker().FlushHistory(f.t.Context()))
}

// ProduceMismatches produces the five mismatches after which the column price is a string, and returns its values in those rows.
func (f *TableFixture) ProduceMismatches(partition int32) []any {
	f.t.Helper()
	f.ProduceJSON(partition, slices.Repeat([]string{`{"price":"N/A"}`}, 5)...)
	return slices.Repeat([]any{"N/A"}, 5)
}

// ExpectFlags ends the test unless the table's status has exactly the expected counts of flagged values.
func (f *TableFixture) ExpectFlags(expected ...table.ColumnFlags) {
	f.t.Helper()
	if actual := f.GetStatus().Flagged; !slices.Equal(actual, expected) {
		f.t.Fatalf("the status has flagged_values %v, expected %v", actual, expected)
	}
}

// WaitUntilConverted returns when the table's status no longer has the state converting.
func (f *TableFixture) WaitUntilConverted() {
	f.t.Helper()
	servertest.WaitUntil(f.t, func() error {
		if status := f.GetStatus(); status.State == admin.Converting || len(status.Problems) > 0 {
			return fmt.Errorf("the table has state %s and problems %q", status.State, status.Problems)
		}
		return nil
	})
}
