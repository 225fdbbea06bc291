package upgrade_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

const mismatchesSuffix = "-mismatches"

var mismatchTables = []string{"sales", "ledger"}

// releasedColumns and convertedColumns are the values of each table of the fixture, as JSON, before and after the conversion.
var (
	releasedColumns = map[string]string{
		"price": `[10,null,null,null,null,null,null,null,null,null]`,
		"size":  `[1,2,null,null,null,null,null,null,null,null]`,
	}
	convertedColumns = map[string]string{
		"price":        `[10,10.5,12,null,null,null,null,null,0.25,0.75]`,
		"size":         `["1","2",null,"XL","XL","XL","XL","XL",null,null]`,
		"items":        `[[{"qty":1}],[{"qty":2},{"qty":3}],[{"qty":null}],null,null,null,null,null,null,null]`,
		"_kafka_error": `[null,null,"value: flagged, see _kafka_extra: items.qty",null,null,null,null,null,null,null]`,
		"_kafka_extra": `[null,null,"{\"items\":[{\"qty\":\"many\"}]}",null,null,null,null,null,null,null]`,
	}
)

// compareColumns returns an error unless each of tables has the expected columns in namespace.
func (u *upgradedNode) compareColumns(namespace string, expected map[string]string, tables ...string) error {
	for _, name := range tables {
		loaded, err := u.client.LoadTable(namespace, name)
		if err != nil {
			return err
		}
		rows, err := loaded.Scan()
		servertest.RequireNoError(u.t, err)
		actual := map[string]string{}
		for column := range expected {
			var values []any
			for _, row := range rows {
				values = append(values, row[column])
			}
			text, err := json.Marshal(values)
			servertest.RequireNoError(u.t, err)
			actual[column] = string(text)
		}
		if diff := cmp.Diff(expected, actual); diff != "" {
			return fmt.Errorf("the columns of %s.%s differ (-expected +actual):\n%s", namespace, name, diff)
		}
	}
	return nil
}

func TestValuesInExtraMoveToTheirColumnsWithoutALoad(t *testing.T) {
	t.Parallel()
	u := openFixture(t, release+mismatchesSuffix, false)

	u.restart(func(s *servertest.Setup) { s.Manual, s.SnapshotInterval = false, table.Span(time.Second) })

	// A load of committed starts no conversion.
	servertest.WaitUntil(t, func() error { return u.compareColumns("committed", convertedColumns, mismatchTables...) })
	u.restart(servertest.WithManualJobs)
	servertest.RequireNoError(t, u.compareColumns("kafka", convertedColumns, mismatchTables...))
	u.checkPaths()
	u.checkWarehouseFiles(false)
}

func TestLoadsSucceedWhileReleasedRowsAreConverted(t *testing.T) {
	t.Parallel()
	u := openFixture(t, release+mismatchesSuffix, false)
	u.restart(func(s *servertest.Setup) { s.LoadWait = table.Span(300 * time.Millisecond) })
	paused := u.env.PauseFetch(0, 0) // of sales, as ledger has no offset 0

	// The short timeout may fail a load on a busy machine.
	servertest.WaitUntil(t, func() error { return u.compareColumns("kafka", releasedColumns, "sales") })

	paused.WaitUntilReceived()
	paused.Resume()
	servertest.WaitUntil(t, func() error { return u.compareColumns("kafka", convertedColumns, mismatchTables...) })
}

func TestTablesRemainOnMappingVersion1WhileAnOldNodeIsLive(t *testing.T) {
	t.Parallel()
	u := openFixture(t, release+mismatchesSuffix, false)
	u.node.ExecSQL(`INSERT INTO frazil_nodes (id, url, certificate, expires_ms) VALUES ('old', 'http://127.0.0.1:1', '', $1)`, int64(1)<<60)

	servertest.RequireNoError(t, u.compareColumns("kafka", releasedColumns, mismatchTables...))
	_, err := u.client.Do(http.MethodPatch, admin.BuildTablePath("sales"), []byte(`{"columns":{"price":"double"}}`))

	if servertest.GetStatus(err) != http.StatusServiceUnavailable || !strings.Contains(err.Error(), "the node at http://127.0.0.1:1") {
		t.Errorf("setting a column's type returned %v, expected a 503 that names the old node", err)
	}
	for _, name := range mismatchTables {
		u.node.CommitSnapshot(name)
		if version := u.node.GetTable(name).Table.Mappings.GetLatestMapping().Version; version != 1 {
			t.Errorf("%s has mapping version %d, expected 1", name, version)
		}
	}
	u.node.ExecSQL(`DELETE FROM frazil_nodes WHERE id = 'old'`)
	u.restart()
	servertest.WaitUntil(t, func() error { return u.compareColumns("kafka", convertedColumns, mismatchTables...) })
}
