package decode_test

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

func encodeFile(t testing.TB, rows *decode.Rows) []byte {
	t.Helper()
	data, err := segmenttest.EncodeFile(rows.Mapping.Layout, rows.BuildSegment())
	requireNoError(t, err)
	return data
}

func readRows(t testing.TB, rows *decode.Rows) []segmenttest.Row {
	t.Helper()
	read, err := segmenttest.ReadRows(encodeFile(t, rows))
	requireNoError(t, err)
	return read
}

// Finishing a page allocates, so the measured records fit in one page.
func TestDecodingARecordDoesNotAllocate(t *testing.T) {
	for _, s := range samples {
		t.Run(s.name, func(t *testing.T) {
			const records = 200
			rows, record := makeSampleMapping(t, s.format).NewRows(), s.makeRecord()
			allocations := testing.AllocsPerRun(5, func() {
				rows.Reset()
				for range records {
					rows.Append(0, record)
				}
			})
			if allocations != 0 {
				t.Errorf("%d records caused %v allocations, expected 0", records, allocations)
			}
			if row := readRows(t, rows)[records-1]; row["_kafka_error"] != nil {
				t.Errorf("the sample was not decoded: %v", row)
			}
		})
	}
}

func TestAlternatingSchemasDoNotAllocate(t *testing.T) {
	const other = `{"schema":{"type":"struct","name":"Row","fields":[{"field":"id","type":"int32"}]},"payload":{"id":1}}`
	m := makeSampleMapping(t, decode.JSON)
	records, e := []*kafka.Record{newRecord(nil, []byte(other), nil, nil)}, m.NewEdit()
	requirement := m.NewRows().StageRow(0, records[0])[0]
	e.BindTypes(e.AddWriter(decode.Writer{Name: requirement.WriterName, Source: *requirement.InlineSchema}), 0)
	for _, s := range samples {
		if s.format == decode.Registry || s.format == decode.JSON {
			records = append(records, s.makeRecord())
		}
	}
	rows := applyEdit(t, m, e).NewRows()
	if allocations := testing.AllocsPerRun(5, func() {
		rows.Reset()
		for _, record := range records {
			rows.Append(0, record)
		}
	}); allocations != 0 {
		t.Errorf("%d records caused %v allocations, expected 0", len(records), allocations)
	}
}

func TestTimestampTooLargeForMicrosecondsIsNullWithAnError(t *testing.T) {
	rows := makeSampleMapping(t, decode.Text).NewRows()
	rows.Append(0, &kafka.Record{Value: []byte("a"), Timestamp: math.MaxInt64})
	row := readRows(t, rows)[0]
	if errorText, _ := row["_kafka_error"].(string); row["_kafka_timestamp"] != nil || !strings.Contains(errorText, "9223372036854775807 ms") {
		t.Errorf("row = %v, expected a null _kafka_timestamp and the timestamp in _kafka_error", row)
	}
}

// Otherwise a page could accumulate any number of rows that are each at the cell limit.
func TestListsOfAValueFillItsPageEvenIfTheKeyFails(t *testing.T) {
	const tags = 300_000 // including their bytes, the tags of two rows fill a page
	value := addSchemaID(1, "\x02"+string(binary.AppendVarint(nil, tags))+strings.Repeat("\x00", tags+2))
	for name, key := range map[string][]byte{"decodes": addSchemaID(1, avroData), "fails": addSchemaID(1, "")} {
		rows := makeSampleMapping(t, decode.Registry).NewRows()
		for range 2 {
			rows.Append(0, newRecord(key, value, nil, nil))
		}
		if rows.Size() == 0 {
			t.Errorf("with a key that %s, the page is still open", name)
		}
	}
}

func TestNewerMappingVersionIsRejected(t *testing.T) {
	m := decode.NewMapping()
	if _, err := m.Apply(&decode.Revision{Version: format.MaxVersion + 1, Columns: m.Columns}); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("error = %v, expected it to contain \"upgrade\"", err)
	}
}

// The cells of a key's list count toward the size of a page, even if the key's only column is a string.
func TestPartialBuildHasThePagesOfAKeyWithAFixedType(t *testing.T) {
	const tags = 300_000
	m := editMapping(t, makeSampleMapping(t, decode.Registry), upgradeVersion, fixColumnTypes(map[string]string{schema.KeyColumn: "long"}))
	record := newRecord(addSchemaID(1, "\x02"+encodeAvroLong(tags)+strings.Repeat("\x00", tags+2)), nil, nil, nil)
	complete, partial, selectedLeaves := m.NewRows(), m.NewRows(), make([]bool, len(m.Layout.Leaves))
	selectedLeaves[m.Layout.FindLeafIndex(schema.OffsetID)] = true
	partial.SelectLeaves(selectedLeaves)
	for range 3 {
		complete.Append(0, record)
		partial.Append(0, record)
	}
	if _, isMatch := partial.BuildSegment().BindPartial(&segment.Segment{RowCount: 3, Chunks: complete.BuildSegment().Chunks}); !isMatch {
		t.Error("the offsets differ from those of the complete segment")
	}
}
