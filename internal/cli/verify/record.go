package verify

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/parquet/reader"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/registry"
)

// Reasons for not comparing part of a row. They are keys of [Report.NotCompared].
const (
	reasonOverLimit  = "records past a limit on batch size or headers, of which a row has only the position"
	reasonRenamed    = "fields whose value is in a column of another name, as after a rename"
	reasonUnverified = "undeclared fields of keys, and fields whose type a JSON Schema leaves ambiguous"
)

// isOverLimit reports whether a row omits its record because of one of the two documented limits. A consumer does
// not expose the batch size, so that limit is accepted from _kafka_error without a check.
func isOverLimit(record *kgo.Record, row reader.Struct) bool {
	const maxHeaders = 1 << 20
	errorText, _ := row[schema.ErrorID].(string)
	return strings.HasSuffix(errorText, "record: its batch decompresses to more than 128 MiB") ||
		strings.HasSuffix(errorText, "record: it has more than 1,048,576 headers") && len(record.Headers) > maxHeaders
}

// describeAlteration returns the [Difference.Detail] for a column that disagrees with the record, or "" if there is none.
func (r *comparison) describeAlteration(ctx context.Context, record *kgo.Record, row reader.Struct) (string, error) {
	errorText, _ := row[schema.ErrorID].(string)
	if name := findAlteredKafkaColumn(record, row, errorText); name != "" {
		return name + " " + problemChanged, nil
	}
	value := recordPart{
		name: "value", data: record.Value, header: registry.ValueHeader, format: r.status.ValueFormat, columns: r.table.values,
		flags: parseFlags(errorText, "value", "_kafka_extra"), isUndecoded: row[schema.ValueID] != nil, counts: &r.Values,
		expandsDocuments: r.table.values.hasStruct("after") || r.table.values.hasStruct("before"),
	}
	key := recordPart{
		name: "key", data: record.Key, header: registry.KeyHeader, format: r.status.KeyFormat, columns: r.table.keys,
		flags: parseFlags(errorText, "key", "_kafka_key"), counts: &r.Keys,
	}
	key.isUndecoded = key.format == "bytes" || hasErrorFor(errorText, "key") && key.flags == ""
	inValue, valueErr := r.describeAlteredField(ctx, value, record, row)
	inKey, keyErr := r.describeAlteredField(ctx, key, record, row)
	return cmp.Or(inValue, inKey), cmp.Or(valueErr, keyErr)
}

// findAlteredKafkaColumn returns the name of a column that disagrees with the record before decoding, or "".
func findAlteredKafkaColumn(record *kgo.Record, row reader.Struct, errorText string) string {
	raw, isUndecoded := row[schema.ValueID]
	switch {
	case !isSameTimestamp(record, row[schema.TimestampID], hasErrorFor(errorText, "timestamp")):
		return "_kafka_timestamp"
	case hasErrorFor(errorText, "record") && !isUndecoded && row[schema.KeyID] == nil:
		return "_kafka_error" // the row reports an unreadable record, but the consumer has read it
	case !isSameBytes(record.Key, row[schema.KeyID]):
		return "_kafka_key"
	case !isSameHeaders(record.Headers, row[schema.HeadersID]):
		return "_kafka_headers"
	case row[schema.TombstoneID] != (record.Value == nil):
		return "_kafka_tombstone"
	case isUndecoded && !isSameBytes(record.Value, raw):
		return "_kafka_value"
	}
	return ""
}

// isSameTimestamp compares nanoseconds. After the year 2262, both values overflow identically.
func isSameTimestamp(record *kgo.Record, cell any, outOfRange bool) bool {
	const noTimestamp = -1_000_000
	if micros, ok := cell.(int64); ok {
		return micros*1000 == record.Timestamp.UnixNano() && micros*1000 != noTimestamp
	}
	return record.Timestamp.UnixNano() == noTimestamp || outOfRange
}

// isSameBytes distinguishes null from empty.
func isSameBytes(expected []byte, cell any) bool {
	actual, ok := cell.([]byte)
	return ok == (expected != nil) && bytes.Equal(expected, actual)
}

func isSameHeaders(expected []kgo.RecordHeader, cell any) bool {
	actual, _ := cell.([]any)
	return slices.EqualFunc(expected, actual, func(h kgo.RecordHeader, item any) bool {
		header, _ := item.(reader.Struct)
		return header[schema.HeaderKeyID] == strings.ToValidUTF8(h.Key, "\uFFFD") && isSameBytes(h.Value, header[schema.HeaderValueID])
	})
}
