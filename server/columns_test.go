package server_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/server/admin"
)

func TestFlaggedValuesAreCountedByColumnInTheStatusAndTheMetric(t *testing.T) {
	s := newServerFixture(t)
	s.produceText(`{"price":1,"items":[{"qty":1}]}`)
	s.loadTable()
	s.produceText(`{"price":"N/A","items":[{"qty":"a"},{"qty":"b"}]}`)
	s.loadTable()

	status := s.callAdmin("GET", eventsPath, nil)

	expectEqual(t, []table.ColumnFlags{{Column: "items.qty", Count: 2}, {Column: "price", Count: 1}}, status.Flagged)
	s.CommitSnapshot("events")
	expectEqual(t, int64(0), s.callAdmin("GET", eventsPath, nil).Undecoded)
	sendRequest(t, s.Node.Client, "GET", "/metrics").expectStatus(t, "the metrics", http.StatusOK,
		`frazil_flagged_values{column="items.qty",table="events"} 2`, `frazil_flagged_values{column="price",table="events"} 1`)
}

func TestStatusOmitsTheFlagsOfUncommittedRowsThatWereConverted(t *testing.T) {
	s := newServerFixture(t)
	s.produceText(`{"price":1}`)
	s.loadTable()
	s.produceText(`{"price":"N/A"}`)
	s.loadTable()

	status := s.callAdmin("PATCH", eventsPath, admin.Patch{Columns: map[string]string{"price": "string"}})

	expectEqual(t, map[string]string{"price": "string"}, status.ColumnTypes)
	expectEqual(t, 0, len(status.Flagged))
	expectColumnValues(t, getJSON[admin.Rows](s, eventsPath+"/rows"), "price", `"N/A"`, `"1"`)
}

func TestRowsOfAWidenedFileHaveTheNewType(t *testing.T) {
	s := newServerFixture(t)
	s.produceText(`{"price":7}`)
	s.CommitSnapshot("events")

	s.produceText(`{"price":0.5}`)

	expectColumnValues(t, getJSON[admin.Rows](s, eventsPath+"/rows"), "price", `0.5`, `7`)
}

func TestPreviewHasEveryPartitionsValuesInTheFinalColumns(t *testing.T) {
	s := newServerFixture(t, withoutTopicGlobs)
	s.CreateTopic("orders", 2)
	s.Produce("orders", &kgo.Record{Value: []byte(`{"price":10,"at":1700000000}`)})
	s.Produce("orders", &kgo.Record{Partition: 1, Timestamp: s.Clock.Now().Add(time.Second), Value: []byte(`{"price":10.5}`)})

	expectColumnValues(t, s.requestPreview(admin.Patch{Topic: "orders"}).Rows, "price", `10.5`, `10`)

	preview := s.requestPreview(admin.Patch{Topic: "orders", Columns: map[string]string{"price": "string", "at": "timestamptz:s"}})
	expectColumnValues(t, preview.Rows, "price", `"10.5"`, `"10"`)
	expectColumnValues(t, preview.Rows, "at", `null`, `"2023-11-14T22:13:20Z"`)
}
