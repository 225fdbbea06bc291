package main

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table/indexer"
	"github.com/frazil-io/frazil/registry"
	"github.com/frazil-io/frazil/test/bench/workload"
)

func makeRecords(w workload.Workload, seed uint64, count int) []kafka.Record {
	records, stream := make([]kafka.Record, count), w.NewStream(seed)
	for i := range records {
		key, value := stream.Next(workload.GetTimestamp(i))
		records[i] = kafka.Record{Offset: int64(i), Timestamp: workload.GetTimestamp(i).UnixMilli(), Key: key, Value: value, Size: len(key) + len(value)}
	}
	return records
}

// inferMapping returns the mapping that an indexer would derive from a workload's records.
func inferMapping(tb testing.TB, w workload.Workload) *decode.Mapping {
	base := decode.NewMapping()
	e := base.NewEdit()
	e.UpgradeVersion()
	e.SetFormat(decode.Key, decode.Text)
	if w.SchemaID == 0 {
		var objects [][]byte
		for _, r := range makeRecords(w, 1, 1000) {
			objects = append(objects, r.Value)
		}
		e.SetFormat(decode.Value, decode.JSON)
		e.SetDefaultSchema(decode.Value, schema.Source{Language: schema.Inferred, Text: json.InferSchema("", objects, format.Version2)})
	} else {
		languages := map[sr.SchemaType]schema.Language{sr.TypeAvro: schema.Avro, sr.TypeProtobuf: schema.Protobuf, sr.TypeJSON: schema.JSONSchema}
		e.SetFormat(decode.Value, decode.Registry)
		writer := e.AddWriter(decode.Writer{
			Name: registry.Ref{ID: uint32(w.SchemaID)}.String(), Source: schema.Source{Language: languages[w.Schema.Type], Text: w.Schema.Schema},
		})
		if writer.Error != "" {
			tb.Fatal(writer.Error)
		}
		e.BindTypes(writer, 0)
	}
	m, err := base.Apply(e.GetRevision())
	if err != nil {
		tb.Fatal(err)
	}
	return m
}

func TestWorkloadsFillEveryColumnAndLeaveNothingUndecoded(t *testing.T) {
	columns := map[string]int{"orders": 14, "events": 6, "wide": 300, "logs": 13, "heldout": 15}
	for _, w := range append(workload.ListAll(), workload.ListHeldOut()...) {
		t.Run(w.Name(), func(t *testing.T) {
			m := inferMapping(t, w)
			if actual := len(m.Columns.Values); actual != columns[w.RecordType] {
				t.Errorf("%d columns, expected %d", actual, columns[w.RecordType])
			}
			rows := m.NewRows()
			for _, r := range makeRecords(w, 2, 500) {
				rows.Append(0, &r)
			}
			for i, chunk := range rows.BuildSegment().Chunks {
				leaf, set := m.Layout.Leaves[i], chunk.Stats.ValueCount-chunk.Stats.NullCount
				unused := undecodedColumns[leaf.ID] != "" || leaf.Path[0] == "_kafka_headers"
				if leaf.ID != schema.TypeID && unused != (set == 0) {
					t.Errorf("%v has %d values, from %q", leaf.Path, set, chunk.Stats.Min)
				}
			}
		})
	}
}

func TestSeedDeterminesTheRecords(t *testing.T) {
	same := func(a, b kafka.Record) bool { return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) }
	for _, w := range workload.ListAll() {
		first := makeRecords(w, 1, 20)
		if !slices.EqualFunc(first, makeRecords(w, 1, 20), same) || slices.EqualFunc(first, makeRecords(w, 2, 20), same) {
			t.Errorf("the records of %s are not determined by the seed", w.Name())
		}
	}
}

func TestWorkloadsHaveTheirDocumentedSizes(t *testing.T) {
	expectedSizes := map[string]int{"orders_avro": 177, "logs_json": 1200}
	for _, w := range workload.ListAll() {
		if actual, expected := w.EstimateValueSize(), expectedSizes[w.Name()]; expected != 0 && (actual < expected*97/100 || actual > expected*103/100) {
			t.Errorf("%s has values of %d bytes, expected about %d", w.Name(), actual, expected)
		}
	}
}

// BenchmarkDecode encodes in-memory records as segments, with the indexer's segment size limits. An operation is one record.
func BenchmarkDecode(b *testing.B) {
	for _, w := range workload.ListAll() {
		b.Run(w.Name(), func(b *testing.B) {
			// No segment gets a record twice, which would make its dictionaries unrealistically small.
			records := makeRecords(w, 1, min(indexer.MaxSegmentRows, 8*indexer.MaxSegmentBytes/w.EstimateValueSize()))
			size := 0
			for _, r := range records {
				size += r.Size
			}
			rows := inferMapping(b, w).NewRows()
			b.SetBytes(int64(size / len(records)))
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				rows.Append(0, &records[i%len(records)])
				if rows.GetRowCount() >= indexer.MaxSegmentRows || rows.Size() >= indexer.MaxSegmentBytes {
					rows.BuildSegment()
					rows.Reset()
				}
			}
		})
	}
}
