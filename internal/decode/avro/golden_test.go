package avro_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/frazil-io/frazil/internal/decode/avro"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
)

// typeSamples pair a type with encoded values: the first is valid, and the rest are invalid.
var typeSamples = []struct {
	typ    string
	values [][]byte
}{
	{`"boolean"`, [][]byte{{1}, {2}}},
	{`"int"`, [][]byte{encodeValues(-7), encodeValues(1 << 31)}},
	{`["null","long"]`, [][]byte{encodeValues(1, math.MinInt64), encodeValues(2), append(encodeValues(1), bytes.Repeat([]byte{0xff}, 11)...)}},
	{`"float"`, [][]byte{encodeValues(float32(0.1))}},
	{`"double"`, [][]byte{encodeValues(1e-7)}},
	{`"string"`, [][]byte{encodeValues("é\"\n"), encodeValues("\xff"), encodeValues(-1)}},
	{`"bytes"`, [][]byte{encodeValues("\xff\x00")}},
	{`{"type":"enum","name":"E","symbols":["A","B"]}`, [][]byte{encodeValues(1), encodeValues(2)}},
	{`{"type":"array","items":` + pointSchema + `}`, [][]byte{encodeValues(2, 1, 2, 0), encodeValues(1 << 30)}},
	{`{"type":"map","values":"int"}`, [][]byte{slices.Concat(encodeValues(20), bytes.Repeat(encodeValues("k", 1, "j", 2), 10), encodeValues(0)), encodeValues(1, "\xff", 1, 0)}},
	{`["int","string"]`, [][]byte{encodeValues(1, "x"), encodeValues(2)}},
	{buildLogicalSchema("long", "timestamp-millis"), [][]byte{encodeValues(1_700_000_000_000), encodeValues(math.MaxInt64 - 1)}},
	{`{"type":"string","connect.name":"io.debezium.time.ZonedTimestamp"}`, [][]byte{encodeValues("2024-02-29T01:02:03.5Z"), encodeValues("today")}},
	{`{"type":"bytes","logicalType":"decimal","precision":20,"scale":2}`, [][]byte{encodeValues("\x85"), encodeValues(""), encodeValues("0123456789")}},
	{variableDecimalSchema, [][]byte{encodeValues(4, "\x85")}},
	{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, [][]byte{[]byte("0123456789abcdef")}},
	{`{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`, [][]byte{encodeValues(uint32(1), uint32(2), uint32(math.MaxUint32))}},
}

// buildAllTypesFixture returns a recursive schema with a field for each sample, one valid record, and invalid records.
func buildAllTypesFixture() (text string, validRecord []byte, invalidRecords [][]byte) {
	var types []string
	var fields [][]byte
	for _, s := range typeSamples {
		types, fields = append(types, s.typ), append(fields, s.values[0])
	}
	validFields := slices.Concat(fields...)
	for i, s := range typeSamples {
		for _, v := range s.values[1:] {
			invalidRecords = append(invalidRecords, encodeValues(slices.Concat(fields[:i]...), v, slices.Concat(fields[i+1:]...), 0))
		}
	}
	validRecord = encodeValues(validFields, 1, validFields, 0)
	invalidRecords = append(invalidRecords, validRecord[:len(validRecord)-1], encodeValues(validRecord, 0), bytes.Repeat(encodeValues(validFields, 1), format.MaxNesting+2))
	return buildRecordSchema(append(types, `["null","R"]`)...), validRecord, invalidRecords
}

// newRowStager returns a builder, and a function that decodes a record into a new row without ending the row.
func newRowStager(text string, version format.Version) (*segment.Layout, *segment.Builder, format.Reader) {
	typ, table := buildType(schema.Source{Text: text}, version), schema.NewTable()
	binding := mustSucceed(table.Bind(&typ.RecordType, schema.Writer{}))
	b := segment.NewBuilder(table.BuildLayout())
	readRecord := mustSucceed(typ.NewReader(b, binding, format.Columns{Flags: new(format.Flags)}))
	return table.BuildLayout(), b, func(payload []byte) error {
		b.BeginRow()
		b.GetColumn(schema.PartitionID).AppendInt(0)
		b.GetColumn(schema.OffsetID).AppendInt(0)
		b.GetColumn(schema.TombstoneID).AppendBool(false)
		return readRecord(payload)
	}
}

func TestGoldenBytesAndErrorTextsNeverChange(t *testing.T) {
	for _, version := range allVersions {
		checkGolden(t, version)
	}
}

func checkGolden(t *testing.T, version format.Version) {
	text, validRecord, invalidRecords := buildAllTypesFixture()
	layout, b, stageRow := newRowStager(text, version)
	var actual []byte
	for i, payload := range invalidRecords {
		mustSucceed(0, stageRow(validRecord))
		b.EndRow(len(validRecord))
		err := stageRow(payload)
		b.AbortRow()
		if err == nil {
			t.Errorf("invalid record %d was accepted", i)
		}
		actual = fmt.Appendf(actual, "bad record %d: %v\n", i, err)
	}
	formattest.CheckGolden(t, fmt.Sprintf("testdata/v%d.txt", version), formattest.AppendChunkDigests(t, actual, layout, b.BuildSegment()))
}

func TestReadingARecordDoesNotAllocate(t *testing.T) {
	text, validRecord, _ := buildAllTypesFixture()
	_, b, stageRow := newRowStager(text, format.MaxVersion)
	readRecord := func() {
		mustSucceed(0, stageRow(validRecord))
		b.AbortRow()
	}
	readRecord()
	if n := testing.AllocsPerRun(100, readRecord); n != 0 {
		t.Errorf("%v allocations per record, expected 0", n)
	}
}

func BenchmarkReader(b *testing.B) {
	text, validRecord, _ := buildAllTypesFixture()
	for _, version := range allVersions {
		b.Run(fmt.Sprint("version=", version), func(b *testing.B) {
			_, builder, stageRow := newRowStager(text, version)
			for b.Loop() {
				mustSucceed(0, stageRow(validRecord))
				builder.AbortRow()
			}
		})
	}
}

func FuzzReader(f *testing.F) {
	text, validRecord, invalidRecords := buildAllTypesFixture()
	for _, payload := range append(invalidRecords[:len(invalidRecords)-1], validRecord) {
		f.Add(payload)
	}
	f.Add(bytes.Replace(validRecord, encodeValues(1_700_000_000_000), encodeValues(9223372036825200000), 1))
	var tables []*formattest.Table
	for _, version := range allVersions {
		tables = append(tables, newVersionedTable(schema.Source{Text: text}, version))
	}
	mustSucceed(0, tables[0].Append(validRecord))
	expected := mustSucceed(tables[0].ReadRows())[0]
	f.Fuzz(func(t *testing.T, payload []byte) {
		var unflaggedResults []string
		for _, table := range tables {
			table.Reset()
			rowCount := 1
			if table.Append(payload) == nil {
				rowCount++
			}
			isFlagged := len(table.Flags.List) > 0
			mustSucceed(0, table.Append(validRecord))
			rows := mustSucceed(table.ReadRows())
			if len(rows) != rowCount || fmt.Sprint(rows[rowCount-1]) != fmt.Sprint(expected) {
				t.Errorf("the payload changed the row count or the next row: %v", rows)
			}
			if !isFlagged {
				unflaggedResults = append(unflaggedResults, fmt.Sprint(rows))
			}
		}
		if len(slices.Compact(unflaggedResults)) > 1 {
			t.Errorf("the versions differ on a record that has no flag: %q", unflaggedResults)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, s := range typeSamples {
		f.Add(s.typ, s.values[0])
		f.Add(buildRecordSchema(s.typ, `["null","R"]`), encodeValues(s.values[0], 1, s.values[0], 0))
		for _, declared := range []string{`1`, `"0123456789abcdef"`, `[{"x":1}]`, `{"scale":1,"value":"a"}`} {
			f.Add(buildRecordSchema(s.typ+`,"confluent:tags":["other"],"default":`+declared), s.values[0])
		}
		f.Add(buildRecordSchema(s.typ+`,"confluent:tags":["PII"]`), s.values[0])
	}
	f.Fuzz(func(t *testing.T, text string, payload []byte) {
		for _, version := range allVersions {
			doc, err := avro.Parse(schema.Source{Text: text, Encryption: &schema.Encryption{Tags: []string{"PII"}}}, version)
			if err != nil {
				continue
			}
			index, payload, err := doc.SelectType(format.Frame{Payload: payload})
			if err != nil || index < 0 {
				continue
			}
			table, err := formattest.NewTable(doc, index)
			if err != nil {
				continue
			}
			formattest.CheckDefaults(t, mustSucceed(doc.BuildType(index)))
			if table.Append(payload) != nil {
				continue
			}
			if rows, err := table.ReadRows(); err != nil || len(rows) != 1 {
				t.Errorf("%d rows, %v", len(rows), err)
			}
		}
	})
}
