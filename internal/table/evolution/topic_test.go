package evolution_test

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/registry"
)

// TestMain makes the property tests deterministic. Command-line flags override these values.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "30")); err != nil {
		panic(err)
	}
	m.Run()
}

// testingT is the subset of methods that testing.T and rapid.T share.
type testingT interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Fatalf(format string, args ...any)
}

func requireEqual(t testingT, label string, actual, expected any) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Fatalf("%s:\n  actual %v\nexpected %v", label, actual, expected)
	}
}

// A topic indexes records in memory as an indexer does. Its history is only ever converted from its own rows, as if Kafka had deleted them.
type topic struct {
	t        testingT
	log      *evolution.Log
	registry *srfake.Registry
	records  []kafka.Record
	history  []*savedSegment

	overrides  [2]evolution.FormatOverride
	fixedTypes map[string]string
	mismatches evolution.MismatchCounter
	// onConform is called for each segment, with the action that the latest mapping requires of it.
	onConform func(*savedSegment, decode.Action)
}

type savedSegment struct {
	segment.Segment
	mapping *decode.Mapping
	encoded *segment.EncodedSegment
}

// newVersion1Topic returns a topic whose mapping has version 1 until its settings are applied.
func newVersion1Topic(t testingT) *topic {
	fake := srfake.New(srfake.WithGlobalCompat(sr.CompatNone))
	t.Cleanup(fake.Close)
	client, err := registry.NewClient(registry.Config{URL: fake.URL()})
	requireNoError(t, err)
	t.Cleanup(client.Close)
	return &topic{t: t, log: evolution.NewMemoryLog("events", client), registry: fake}
}

func newTopic(t testingT) *topic {
	tp := newVersion1Topic(t)
	tp.applySettings()
	return tp
}

func (tp *topic) getMapping() *decode.Mapping { return tp.log.GetLatestMapping() }

// registerSchema returns the schema ID prefix for the records of a schema.
func (tp *topic) registerSchema(subject string, language sr.SchemaType, text string) string {
	id, _, err := tp.registry.RegisterSchema(subject, sr.Schema{Type: language, Schema: text})
	requireNoError(tp.t, err)
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)))
}

func (tp *topic) syncSubjects() {
	requireNoError(tp.t, tp.log.SyncSubjects(tp.t.Context()))
	tp.conformHistory()
}

func (tp *topic) applySettings() {
	_, err := tp.log.ApplySettings(tp.t.Context(), func(context.Context) (evolution.Settings, error) {
		return evolution.NewSettings(tp.overrides, maps.Clone(tp.fixedTypes), ""), nil
	})
	requireNoError(tp.t, err)
	tp.conformHistory()
}

// setColumnType is --column PATH=TYPE for each of paths.
func (tp *topic) setColumnType(typeName string, paths ...string) {
	if tp.fixedTypes == nil {
		tp.fixedTypes = map[string]string{}
	}
	for _, path := range paths {
		tp.fixedTypes[path] = typeName
	}
	maps.DeleteFunc(tp.fixedTypes, func(_, typeName string) bool { return typeName == "auto" })
	tp.applySettings()
}

func (tp *topic) setValueFormat(override evolution.FormatOverride) {
	tp.overrides[decode.Value] = override
	tp.applySettings()
}

// produceValues is produceRecords for records that have only a value.
func (tp *topic) produceValues(values ...string) {
	records := make([]kafka.Record, len(values))
	for i, value := range values {
		records[i].Value = []byte(value)
	}
	tp.produceRecords(records...)
}

// produceRecords indexes one batch. The sample for a record is the rest of its batch.
func (tp *topic) produceRecords(records ...kafka.Record) {
	first := len(tp.records)
	for _, r := range records {
		r.Offset, r.Size = int64(len(tp.records)), len(r.Key)+len(r.Value)
		tp.records = append(tp.records, r)
	}
	batch := tp.records[first:]
	tp.history = append(tp.history, tp.indexRecords(batch, false, func(rows *decode.Rows, i int) []decode.MappingRequirement { return rows.StageRow(0, &batch[i]) })...)
	tp.conformHistory()
}

func (tp *topic) indexRecords(records []kafka.Record, isOld bool, stageRow func(*decode.Rows, int) []decode.MappingRequirement) (segments []*savedSegment) {
	rows, mismatches := tp.getMapping().NewRows(), &tp.mismatches
	if isOld {
		mismatches = new(evolution.MismatchCounter)
	}
	seal := func(end int) {
		if rows.GetRowCount() > 0 {
			segments = append(segments, sealSegment(rows, records[end-1].Offset+1))
		}
		rows = tp.getMapping().NewRows()
	}
	for i := 0; i < len(records); {
		if requirements := stageRow(rows, i); len(requirements) > 0 {
			_, err := tp.log.EvolveMapping(tp.t.Context(), rows.Mapping, evolution.UnmappedRecord{
				Record: &records[i], Requirements: requirements, IsOld: isOld, FetchedAt: time.Now(),
				SampleRecords: func(bool) ([]kafka.Record, error) { return records[i:], nil },
			})
			requireNoError(tp.t, err)
		}
		if rows.Mapping == tp.getMapping() {
			if columnID := mismatches.CountRow(rows); columnID != 0 {
				_, err := tp.log.ChangeToString(tp.t.Context(), rows.Mapping, columnID)
				requireNoError(tp.t, err)
			}
		}
		if rows.Mapping == tp.getMapping() {
			rows.EndRow(records[i].Size)
			i++
			continue
		}
		if tp.getMapping().Revision > 500 {
			tp.t.Fatalf("the mapping does not stop changing for the value %q", records[i].Value)
		}
		rows.AbortRow()
		seal(i)
	}
	seal(len(records))
	return segments
}

func sealSegment(rows *decode.Rows, endOffset int64) *savedSegment {
	encoded := rows.BuildSegment()
	s := &savedSegment{segment.Segment{Start: endOffset - encoded.RowCount, End: endOffset, RowCount: encoded.RowCount, Chunks: encoded.Chunks}, rows.Mapping, encoded}
	rows.DescribeFlags(&s.Segment)
	return s
}

// conformHistory converts the segments that the latest mapping can neither keep nor widen.
func (tp *topic) conformHistory() {
	for m := (*decode.Mapping)(nil); m != tp.getMapping(); {
		m = tp.getMapping()
		var conformed []*savedSegment
		for _, s := range tp.history {
			action := tp.getMapping().GetPlan(s.mapping).SelectAction(&s.Segment)
			if tp.onConform != nil {
				tp.onConform(s, action)
			}
			if action == decode.Rewrite {
				conformed = append(conformed, tp.convertSegment(s)...)
			} else {
				conformed = append(conformed, s)
			}
		}
		tp.history = conformed
	}
}

func (tp *topic) convertSegment(s *savedSegment) (segments []*savedSegment) {
	reader := s.mapping.NewSavedRowReader(s.encoded)
	for saved := reader.ReadPage(); len(saved) > 0; saved = reader.ReadPage() {
		records := make([]kafka.Record, len(saved))
		for i := range saved {
			records[i] = saved[i].Record
		}
		segments = append(segments, tp.indexRecords(records, true, func(rows *decode.Rows, i int) []decode.MappingRequirement { return rows.StageSavedRow(0, &saved[i]) })...)
	}
	for _, converted := range segments {
		converted.IsConverted = true
	}
	return segments
}

// decodeRange decodes the records [start, end) with the latest mapping.
func (tp *topic) decodeRange(start, end int64) *savedSegment {
	rows := tp.getMapping().NewRows()
	for i := start; i < end; i++ {
		rows.Append(0, &tp.records[i])
	}
	return sealSegment(rows, end)
}

// readRecords returns the rows that all the records decode to now.
func (tp *topic) readRecords() []row {
	return tp.readSegments(tp.decodeRange(0, int64(len(tp.records))))
}

func (tp *topic) readHistory() []row { return tp.readSegments(tp.history...) }

// readRows returns the rows of the history, which must be those that the records decode to now.
func (tp *topic) readRows() []row {
	tp.t.Helper()
	rows := tp.readHistory()
	checkRows(tp.t, rows, formatRows(tp.readRecords())...)
	requireEqual(tp.t, "flag counts of the history, compared with the records", tp.countFlags(tp.history...), tp.countFlags(tp.decodeRange(0, int64(len(tp.records)))))
	return rows
}

// countFlags returns the number of flagged values by column path. The path "" is for values that have no column.
func (tp *topic) countFlags(segments ...*savedSegment) map[string]int64 {
	counts := map[string]int64{}
	for _, s := range segments {
		for _, f := range s.Flags {
			counts[tp.getMapping().Index.FormatPath(int(f.ColumnID))] += f.Count
		}
	}
	return counts
}
