package segment

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/avro"
)

// MaxVersion is the highest version of descriptions that this release reads. Version 2 adds the
// generation, the flags and the fields of conversions, and its row groups follow the same rules as those of version 1.
const MaxVersion = 2

// Descriptions are stored as a byte with their version, then an Avro array with that version's schema.
var descriptionSchemas = [MaxVersion + 1]*avro.Schema{
	1: avro.MustParse(version1Fields + `]}}`),
	2: avro.MustParse(version1Fields + `, {"name": "generation", "type": "int"},
	{"name": "widened_revision", "type": "int"}, {"name": "converted", "type": "boolean"}, {"name": "flagged_rows", "type": "long"},
	{"name": "flags", "type": {"type": "array", "items": {"type": "record", "name": "flag_count", "fields": [
		{"name": "column", "type": "int"}, {"name": "count", "type": "long"}]}}}]}}`),
}

const version1Fields = `{"type": "array", "items": {"type": "record", "name": "segment", "fields": [
	{"name": "partition", "type": "int"}, {"name": "start", "type": "long"}, {"name": "end", "type": "long"},
	{"name": "revision", "type": "int"}, {"name": "kafka_bytes", "type": "long"}, {"name": "epoch", "type": "int"},
	{"name": "rows", "type": "long"},
	{"name": "chunks", "type": {"type": "array", "items": {"type": "record", "name": "chunk", "fields": [
		{"name": "size", "type": "long"}, {"name": "dictionary_size", "type": "long"},
		{"name": "dictionary_pages", "type": "int"}, {"name": "plain_pages", "type": "int"},
		{"name": "checksum", "type": "long"}, {"name": "filter", "type": "bytes"},
		{"name": "stored_size", "type": "long"}, {"name": "stored_dictionary_size", "type": "long"},
		{"name": "stats", "type": {"type": "record", "name": "stats", "fields": [
			{"name": "values", "type": "long"}, {"name": "nulls", "type": "long"}, {"name": "nans", "type": "long"},
			{"name": "min", "type": "bytes"}, {"name": "max", "type": "bytes"},
			{"name": "bounded", "type": "boolean"}, {"name": "unbounded", "type": "boolean"}]}}]}}},
	{"name": "kept", "type": "boolean"}, {"name": "derivation", "type": "int"}, {"name": "origin", "type": "bytes"}`

// Encode returns the stored form of descriptions, in the lowest version that can represent them.
// A file's name is a hash of that form, so it does not change with the release.
func Encode(segments ...Segment) ([]byte, error) {
	version := byte(1)
	if slices.ContainsFunc(segments, func(s Segment) bool {
		return s.Generation > 0 || s.WidenedRevision > 0 || s.IsConverted || len(s.Flags) > 0
	}) {
		version = 2
	}
	return descriptionSchemas[version].AppendEncode([]byte{version}, &segments)
}

// Decode is the inverse of [Encode].
func Decode(data []byte) ([]Segment, error) {
	if len(data) == 0 || data[0] < 1 || data[0] > MaxVersion {
		return nil, errors.New("a segment has a layout that this release does not know; upgrade Frazil")
	}
	var segments []Segment
	rest, err := descriptionSchemas[data[0]].Decode(data[1:], &segments)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%d trailing bytes", len(rest))
	}
	if err != nil {
		return nil, fmt.Errorf("read segment descriptions: %w", err)
	}
	return segments, nil
}
