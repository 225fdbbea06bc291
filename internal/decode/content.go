package decode

import (
	"slices"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/mongodb"
	"github.com/frazil-io/frazil/internal/kafka"
)

// decompressesValues reports whether a value that starts as gzip or zstd does is decoded as its content.
func (m *Mapping) decompressesValues() bool {
	return m.Version >= format.Version2 && !slices.Contains([]Format{Int, Long, Bytes}, m.Formats[Value])
}

// ExtractContent replaces the value of record with what m decodes in its place, if that differs.
func (m *Mapping) ExtractContent(record *kafka.Record) {
	if codec := kafka.GetValueCodec(record.Value); codec != 0 && m.decompressesValues() {
		if content, err := kafka.DecompressValue([]byte{}, codec, record.Value); err == nil {
			record.Value = content
		}
	}
	if m.Detection.IsMongoDB {
		record.Value = mongodb.ExpandEvent(record.Value)
	}
}

func (r *Rows) decodeMongoDBEvent(record *kafka.Record) *decodeResult {
	r.content = *record
	r.Mapping.ExtractContent(&r.content)
	return r.partReaders[Value].decodeRecordPart(&r.content, r.content.Value)
}

func (r *Rows) decodeCompressedValue(record *kafka.Record, codec byte) *decodeResult {
	content, err := kafka.DecompressValue(r.content.Value[:0], codec, record.Value)
	if err == nil {
		r.content = *record
		r.content.Value, r.extraWeight = content, len(content)
		return r.partReaders[Value].decodeRecordPart(&r.content, content)
	}
	result := r.partReaders[Value].decodeRecordPart(record, record.Value) // a payload without a prefix may start with those bytes by chance
	if result != nil && result.errorText != "" && result.requirement == nil {
		result.errorText = err.Error()
	}
	return result
}
