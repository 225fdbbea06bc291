package decode

import (
	"bytes"
	"math"
	"strconv"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/kafka"
)

// StageRow writes the row for record and leaves it open, for EndRow or AbortRow. It returns
// what the mapping lacks to decode record fully, in a slice that the next call reuses.
func (r *Rows) StageRow(partition int32, record *kafka.Record) []MappingRequirement {
	r.beginRecord()
	if record.Value != nil {
		r.stageValue(record)
	}
	return r.finishRecord(partition, record, record.Value == nil && record.UnreadableReason == "")
}

func (r *Rows) beginRecord() {
	r.requirements, r.errorText, r.flags.List, r.hasUndecodedPart, r.extraWeight = r.requirements[:0], r.errorText[:0], r.flags.List[:0], false, 0
	r.BeginRow()
}

// Parts of the errors in _kafka_error that [SavedRow] reads back.
const (
	timestampErrorSuffix = " ms is too far from 1970"
	unreadableLabel      = "record"
)

// finishRecord writes everything but the value.
func (r *Rows) finishRecord(partition int32, record *kafka.Record, isTombstone bool) []MappingRequirement {
	if record.Key != nil {
		r.stageKey(record)
	}
	r.partition.AppendInt(int64(partition))
	r.offset.AppendInt(record.Offset)
	if r.Generation > 0 {
		r.generation.AppendInt(int64(r.Generation))
	}
	if ms := record.Timestamp; ms > math.MaxInt64/1000 || ms < math.MinInt64/1000 {
		r.appendError("timestamp", strconv.FormatInt(ms, 10)+timestampErrorSuffix)
	} else if ms != -1 {
		r.timestamp.AppendInt(ms * 1000)
	}
	if record.UnreadableReason == "" {
		r.stageHeaders(record.Headers)
	} else {
		r.appendError(unreadableLabel, record.UnreadableReason)
	}
	r.tombstone.AppendBool(isTombstone)
	if len(r.errorText) > 0 {
		r.kafkaError.AppendBytes(r.errorText)
	}
	return r.requirements
}

func (r *Rows) stageValue(record *kafka.Record) {
	if p := &r.partReaders[Value]; p.format != Bytes {
		var result *decodeResult
		switch codec := kafka.GetValueCodec(record.Value); {
		case r.Mapping.Detection.IsMongoDB:
			result = r.decodeMongoDBEvent(record)
		case codec != 0 && r.Mapping.decompressesValues():
			result = r.decodeCompressedValue(record, codec)
		default:
			result = p.decodeRecordPart(record, record.Value)
		}
		if result == nil || r.applyResult(Value, result) {
			if t := p.decodedType; t != nil && t.name != nil {
				r.typeName.AppendBytes(t.name)
			}
			if t := p.decodedType; t != nil && r.writer != nil {
				r.writer.AppendInt(t.writerNumber)
			}
			if len(r.flags.List) > 0 {
				r.finishValueFlags(nil)
			}
			return
		}
		r.flags.List = r.flags.List[:0]
		r.AbortRow()
		r.BeginRow()
	}
	r.value.AppendBytes(record.Value)
}

func (r *Rows) stageKey(record *kafka.Record) {
	r.key.AppendBytes(record.Key)
	if r.partReaders[Key].format == Bytes || r.skipKeyDecoding {
		return
	}
	firstFlag := len(r.flags.List)
	result := r.partReaders[Key].decodeRecordPart(record, record.Key)
	if result != nil && !r.applyResult(Key, result) {
		r.flags.List = r.flags.List[:firstFlag]
		for _, c := range r.keyColumns {
			c.Unset()
		}
	} else if len(r.flags.List) > firstFlag {
		r.nameFlags(Key, firstFlag, "_kafka_key")
	}
}

// applyResult collects the requirement and error text of result, and reports whether part was decoded.
func (r *Rows) applyResult(part RecordPart, result *decodeResult) bool {
	if result.requirement != nil {
		r.requirements = append(r.requirements, *result.requirement)
	}
	if result.errorText != "" {
		r.appendError(part.String(), result.errorText)
	}
	return result.errorText == ""
}

func (r *Rows) appendError(label, errorText string) {
	r.hasUndecodedPart = true
	r.appendErrorText(label, errorText)
}

func (r *Rows) appendErrorText(label, errorText string) {
	if len(r.errorText) > 0 {
		r.errorText = append(r.errorText, "; "...)
	}
	r.errorText = append(append(append(r.errorText, label...), ": "...), errorText...)
	if !format.IsValidUTF8(r.errorText) {
		r.errorText = bytes.ToValidUTF8(r.errorText, []byte("\uFFFD"))
	}
}

func (r *Rows) stageHeaders(headers []kafka.Header) {
	r.headers.Begin()
	for _, h := range headers {
		// The cell limit does not apply to headers: the size limit of their batch bounds them.
		_ = r.headers.BeginEntry()
		r.header.Begin()
		if !format.IsValidUTF8(h.Key) { // as Kafka's own consumer does
			h.Key = bytes.ToValidUTF8(h.Key, []byte("\uFFFD"))
		}
		r.headerKey.AppendBytes(h.Key)
		if h.Value != nil {
			r.headerValue.AppendBytes(h.Value)
		}
	}
}
