package verify_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/cli/verify"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

func startLatestTable(t *testing.T) (*servertest.Environment, *servertest.Node) {
	t.Parallel()
	w := servertest.NewEnvironment(t)
	w.CreateTopic(topicName, 2)
	n := w.StartNode(servertest.WithManualJobs)
	servertest.RequireNoError(t, n.NewAdminClient().Call(t.Context(), http.MethodPatch, admin.BuildTablePath(topicName), admin.Patch{Latest: new(true)}, new(admin.Status)))
	return w, n
}

func runVerifyLatest(t *testing.T, sources verify.Sources) *verify.Report {
	t.Helper()
	report, err := verify.CompareLatest(t.Context(), topicName, sources, func(_, _ int64) {})
	servertest.RequireNoError(t, err)
	return report
}

func TestLatestIsComparedWithTheNewestRecordOfEachKey(t *testing.T) {
	w, n := startLatestTable(t)
	lsn := 0
	produceEvent := func(op string, id int32, item string) {
		lsn++
		w.Produce(topicName, &kgo.Record{
			Partition: id % 2, Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: fmt.Appendf(nil, `{"op":%q,"source":{"lsn":%d},"after":{"id":%d,"item":%q}}`, op, lsn, id, item),
		})
	}
	produceEvent("c", 21, "truncated")
	produceEvent("t", 0, "")
	for id := range int32(20) {
		produceEvent("c", id, fmt.Sprintf("sled-%04d", id))
	}
	servertest.RequireNoError(t, n.GetTable(topicName).FlushRows(t.Context()))
	produceEvent("u", 1, "updated")
	produceEvent("u", 2, "__debezium_unavailable_value")
	produceEvent("d", 3, "")
	expectExact(t, runVerifyLatest(t, newSources(t, w, n)), 19, map[string]int64{"earlier record": 1})

	removeManifests := func(content int32) func(string, []byte) []byte {
		return editManifestList(t, func(entries []any) []any {
			return slices.DeleteFunc(entries, func(entry any) bool { return entry.(map[string]any)["content"] == content })
		})
	}
	for fault, c := range map[string]struct {
		change   func(string, []byte) []byte
		expected [4]int64
	}{
		"the data files are lost":   {removeManifests(0), [4]int64{19, 0, 0, 0}},
		"the delete files are lost": {removeManifests(1), [4]int64{0, 2, 1, 0}},
		"a value is changed": {func(_ string, body []byte) []byte {
			return bytes.ReplaceAll(body, []byte("updated"), []byte("altered"))
		}, [4]int64{0, 0, 0, 1}},
	} {
		sources := newSources(t, w, n)
		sources.Server = newProxiedClient(t, n, c.change)
		if r := runVerifyLatest(t, sources); [4]int64{r.Missing, r.Doubled, r.Extra, r.Altered} != c.expected {
			t.Errorf("%s: report is %+v, expected %v missing, doubled, extra and altered", fault, r, c.expected)
		}
	}

	servertest.RequireNoError(t, w.Kafka.DeleteRecords(topicName, 0, 11))
	expectExact(t, runVerifyLatest(t, newSources(t, w, n)), 10, map[string]int64{"earlier record": 1, "saved rows": 9, "without a row": 1})
}

func TestMongoDBDocumentsAreComparedInBothNamespaces(t *testing.T) {
	w, n := startLatestTable(t)
	document := strconv.Quote(`{"_id": {"$oid": "5d50"},"n": [{"$numberLong": "7"}],"at": {"$date": 1500}}`)
	w.Produce(topicName, &kgo.Record{Key: []byte("a"), Value: []byte(`{"op":"c","source":{"connector":"mongodb"},"after":` + document + `}`)})
	expectExact(t, runVerify(t, newSources(t, w, n)), 1, nil)
	expectExact(t, runVerifyLatest(t, newSources(t, w, n)), 1, nil)
}
