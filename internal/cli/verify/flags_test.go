package verify_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/cli/verify"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
)

const priceFlag = "value: flagged, see _kafka_extra: price"

// expectDetailAfterReplacing replaces original with corrupted, padded to its length, in the
// Parquet that n serves. It expects one difference from the topic of w, with the given detail.
func expectDetailAfterReplacing(t *testing.T, w *servertest.Environment, n *servertest.Node, original, corrupted, detail string) {
	t.Helper()
	sources := newSources(t, w, n)
	sources.Server = newProxiedClient(t, n, func(_ string, body []byte) []byte {
		return bytes.ReplaceAll(body, []byte(original), fmt.Appendf(nil, "%-*s", len(original), corrupted))
	})
	if r := runVerify(t, sources); r.Altered != 1 || r.Examples[0].Detail != detail {
		t.Errorf("differences are %+v, expected %q", r.Examples, detail)
	}
}

func TestCorruptedFlagsAndExtraValuesAreDifferences(t *testing.T) {
	t.Parallel()
	w := servertest.NewEnvironment(t)
	w.CreateTopic(topicName, 1)
	id := w.Registry.Register(topicName+"-value", sr.TypeJSON, `{"type":"object","properties":{"price":{"type":"integer"},"total":{"type":"integer"}}}`)
	w.ProduceValues(topicName, servertest.FramePayload(id, []byte(`{"note":"fragile","price":"N/A","total":7}`)))
	n := w.StartNode(servertest.WithManualJobs)
	r := runVerify(t, newSources(t, w, n))
	if r.Result != verify.Equal || r.Fields != 3 || r.Flagged != 1 || r.Values != (verify.PartCounts{Compared: 1}) {
		t.Fatalf("report is %+v, expected three fields, one of them flagged", r)
	}
	const copied = `,"price":"N/A"`
	for fault, c := range map[string]struct{ original, corrupted, detail string }{
		"no flag":                {priceFlag, "value:", "price is null, and the record's value is not flagged"},
		"flag of another column": {priceFlag, "value: flagged, see _kafka_extra: total", "price is null, and the record's value is not flagged"},
		"no copy":                {copied, "", "price is flagged, but _kafka_extra lacks its value"},
		"changed copy":           {copied, `,"price":"N/B"`, "_kafka_extra is not what the record has"},
		"no undeclared property": {`"note":"fragile",`, "", "note has no column, and is not flagged"},
		"invalid JSON":           {copied, ",", "_kafka_extra is not a JSON object"},
	} {
		t.Run(fault, func(t *testing.T) { expectDetailAfterReplacing(t, w, n, c.original, c.corrupted, c.detail) })
	}
}

func TestFlagOfAFieldThatTheRecordLacksIsADifference(t *testing.T) {
	t.Parallel()
	served, other := servertest.NewEnvironment(t), servertest.NewEnvironment(t)
	s := scenario{language: sr.TypeJSON, schemas: []string{`{"type":"object","properties":{"price":{"type":"integer"}}}`}}
	for w, payload := range map[*servertest.Environment]string{served: `{"price":"N/A"}`, other: "{}"} {
		w.CreateTopic(topicName, 1)
		s.produce(t, w, 0, payload)
	}
	n := served.StartNode(servertest.WithManualJobs)
	expectDetailAfterReplacing(t, other, n, `"price":"N/A"`, "", "_kafka_error flags a column that has no flagged value")
}

func TestValueInOnlyASuffixedColumnIsADifference(t *testing.T) {
	t.Parallel()
	const record = `{"type":"record","name":"R","fields":[{"name":"price","type":%q}]}`
	w := servertest.NewEnvironment(t)
	w.CreateTopic(topicName, 1)
	s := scenario{language: sr.TypeAvro, schemas: []string{fmt.Sprintf(record, "string"), fmt.Sprintf(record, "long")}}
	s.produce(t, w, 0, `{"price":"N/A"}`)
	s.produce(t, w, 1, `{"price":1}`)
	expectDetailAfterReplacing(t, w, w.StartNode(servertest.WithManualJobs), priceFlag, "value:", "price is null, and the record's value is not flagged")
}
