package verify_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/cli/verify"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

// A scenario serves one topic, and compares its table with that topic and with one that has changed records.
type scenario struct {
	// schemas are the versions of the subject.
	language sr.SchemaType
	schemas  []string
	patch    admin.Patch
	// isKey puts each payload in a record's key, and no value.
	isKey bool
	// A snapshot is committed after each batch. With history, it is saved too.
	batches [][]change
	// fieldCount and flaggedCount are the expected Report.Fields and Report.Flagged.
	fieldCount, flaggedCount int64
	notCompared              map[string]int64
}

// A change is a payload that is served, and one that must be a difference in its place, or "".
type change struct {
	// version is an index into scenario.schemas.
	version         int
	served, changed string
}

// encodeAvro returns the binary encoding of a record given in Avro's JSON encoding, with untagged unions.
func encodeAvro(t *testing.T, schemaText, record string) string {
	t.Helper()
	codec, err := avro.Parse(schemaText)
	servertest.RequireNoError(t, err)
	var value any
	servertest.RequireNoError(t, codec.DecodeJSON([]byte(record), &value))
	payload, err := codec.Encode(value)
	servertest.RequireNoError(t, err)
	return string(payload)
}

func (s *scenario) produce(t *testing.T, w *servertest.Environment, version int, payload string) {
	t.Helper()
	data, subject := []byte(payload), topicName+"-value"
	if s.isKey {
		subject = topicName + "-key"
	}
	if s.schemas != nil {
		if s.language == sr.TypeAvro {
			data = []byte(encodeAvro(t, s.schemas[version], payload))
		}
		data = servertest.FramePayload(w.Registry.Register(subject, s.language, s.schemas[version]), data)
	}
	record := &kgo.Record{Timestamp: scenarioTime, Value: data}
	if s.isKey {
		record.Key, record.Value = data, nil
	}
	w.Produce(topicName, record)
}

var scenarioTime = time.Now()

func (s scenario) run(t *testing.T) {
	t.Parallel()
	served, other := servertest.NewEnvironment(t), servertest.NewEnvironment(t)
	served.CreateTopic(topicName, 1)
	other.CreateTopic(topicName, 1)
	n := served.StartNode(servertest.WithManualJobs)
	var recordCount int64
	var expectedOffsets, actualOffsets []int64
	for i, batch := range s.batches {
		for _, c := range batch {
			s.produce(t, served, c.version, c.served)
			if c.changed == "" {
				c.changed = c.served
			} else {
				expectedOffsets = append(expectedOffsets, recordCount)
			}
			s.produce(t, other, c.version, c.changed)
			recordCount++
		}
		if i == 0 {
			patchTable(t, n, s.patch)
		}
		n.CommitSnapshot(topicName)
		if s.patch.History != nil {
			servertest.RequireNoError(t, n.GetTable(topicName).Assembly.FlushHistory(t.Context()))
		}
	}
	r := runVerify(t, newSources(t, served, n))
	expectExact(t, r, recordCount, s.notCompared)
	if r.Fields != s.fieldCount || r.Flagged != s.flaggedCount || r.Values.Undecoded+r.Keys.Undecoded > 0 || (r.Result == verify.Equal) != (s.notCompared == nil) {
		t.Errorf("report is %+v, expected %d fields, %d of them flagged, and nothing undecoded", r, s.fieldCount, s.flaggedCount)
	}
	r = runVerify(t, newSources(t, other, n))
	for _, d := range r.Examples {
		actualOffsets = append(actualOffsets, d.Offset)
	}
	if !slices.Equal(actualOffsets, expectedOffsets) || r.Result != verify.Different {
		t.Errorf("differences are %+v, expected the offsets %v", r.Examples, expectedOffsets)
	}
}
