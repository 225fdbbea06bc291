package decode_test

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

// FuzzRecords puts an arbitrary record between two valid ones, in each mapping version. Its row must be consistent, and
// the segment's bytes must not depend on the records that the readers decoded earlier.
func FuzzRecords(f *testing.F) {
	var mappings, rebuildMappings []*decode.Mapping
	for i, s := range slices.Concat(samples, samples) {
		mappings, rebuildMappings = append(mappings, makeSampleMapping(f, s.format)), append(rebuildMappings, makeSampleMapping(f, s.format))
		if i >= len(samples) {
			edits := []func(*decode.Edit){upgradeVersion, fixColumnTypes(map[string]string{"id": "date", "tags.element": "long", schema.KeyColumn + ".tags": "json"})}
			mappings[i], rebuildMappings[i] = editMapping(f, mappings[i], edits...), editMapping(f, rebuildMappings[i], edits...)
			f.Add(uint8(i), s.data, []byte(compressWithGzip(f, string(s.data))), s.header, s.header)
			f.Add(uint8(i), s.data, []byte(makeZstdFrame(0, string(s.data))), s.header, s.header)
		}
		f.Add(uint8(i), s.data, s.data, s.header, s.header)
		f.Add(uint8(i), s.data[:len(s.data)-1], s.data, s.header, s.header)
		f.Add(uint8(i), s.data, s.data[:len(s.data)-1], s.header, s.header)
	}
	f.Fuzz(func(t *testing.T, sampleIndex uint8, key, value, keyHeader, valueHeader []byte) {
		i := int(sampleIndex) % len(mappings)
		s := samples[i%len(samples)]
		valid, record := s.makeRecord(), newRecord(key, value, keyHeader, valueHeader)

		// Like the indexer: pooled readers, and an aborted row.
		pooled := mappings[i].AcquireRows()
		defer pooled.Release()
		pooled.StageRow(0, record)
		pooled.AbortRow()
		// Like a rebuild on another node: new readers.
		fresh := rebuildMappings[i].NewRows()
		for _, rows := range []*decode.Rows{pooled, fresh} {
			rows.Append(0, valid)
			rows.Append(0, record)
			rows.Append(0, valid)
		}
		if !bytes.Equal(encodeFile(t, pooled), encodeFile(t, fresh)) {
			t.Fatal("pooled and new readers produced different bytes for the same records")
		}

		rows := readRows(t, fresh)
		if len(rows) != 3 || !reflect.DeepEqual(rows[0], rows[2]) {
			t.Fatalf("the record changed the adjacent rows: %v", rows)
		}
		checkRowConsistency(t, rows[1], key, value, s.format)
		if fresh.Mapping.Version >= format.Version2 {
			checkSavedRows(t, rows, readRows(t, convertRows(fresh, fresh.Mapping)))
		}
	})
}

// checkRowConsistency checks that the key and the value are each either decoded, or raw with no decoded column.
func checkRowConsistency(t *testing.T, row segmenttest.Row, key, value []byte, f decode.Format) {
	rawKey, _ := row["_kafka_key"].([]byte)
	rawValue, undecoded := row["_kafka_value"].([]byte)
	errorText, _ := row["_kafka_error"].(string)
	if !bytes.Equal(rawKey, key) || (undecoded && !bytes.Equal(rawValue, value)) || row["_kafka_tombstone"] != (value == nil) {
		t.Fatalf("_kafka_key, _kafka_value or _kafka_tombstone does not match the record: %v", row)
	}
	errorText = strings.NewReplacer("value: flagged, ", "", "key: flagged, ", "").Replace(errorText)
	if f != decode.Bytes && undecoded != strings.HasPrefix(errorText, "value: ") {
		t.Fatalf("_kafka_value and _kafka_error are inconsistent: %v", row)
	}
	keyFailed := strings.HasPrefix(errorText, "key: ") || strings.Contains(errorText, "; key: ")
	for name, v := range row {
		isValueColumn := !strings.HasPrefix(name, "_kafka_") || slices.Contains([]string{"_kafka_extra", "_kafka_type"}, name)
		if v != nil && ((undecoded && isValueColumn) || (keyFailed && strings.HasPrefix(name, "_kafka_key_decoded"))) {
			t.Fatalf("column %s is set although its record part failed to decode: %v", name, row)
		}
	}
}

// checkSavedRows checks that converting rows to their own mapping has kept the last, and has neither added nor removed an error.
func checkSavedRows(t *testing.T, rows, converted []segmenttest.Row) {
	for _, row := range slices.Concat(rows, converted) {
		row["_kafka_error"] = row["_kafka_error"] != nil // it may name the columns in another order
	}
	if len(converted) != 3 || !reflect.DeepEqual(converted[2], rows[2]) || converted[1]["_kafka_error"] != rows[1]["_kafka_error"] {
		t.Fatalf("the saved rows %v became %v", rows, converted)
	}
}
