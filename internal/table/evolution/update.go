package evolution

import (
	"context"
	"errors"
	"slices"
	"time"
	"uuid"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/registry"
)

const (
	// maxEnvelopeSchemas limits the schemas that are embedded in records.
	maxEnvelopeSchemas = 1000
	// maxStoredMissingSchemas limits the missing schemas that are stored for a later lookup.
	maxStoredMissingSchemas = 100
	// maxCachedMissingSchemas limits Log.missingAt, which avoids repeated registry lookups for the records of one fetch.
	maxCachedMissingSchemas = 10_000
)

// An UnmappedRecord is a record that a mapping cannot decode fully.
type UnmappedRecord struct {
	Record       *kafka.Record
	Requirements []decode.MappingRequirement
	// FetchedAt is a time at which the record was already in Kafka.
	FetchedAt time.Time
	// IsOld means that the record has been indexed before, and is being decoded again.
	IsOld bool
	// SampleRecords returns the records from this one on and, if allPartitions is true, some before it and the newest of each partition.
	SampleRecords func(allPartitions bool) ([]kafka.Record, error)
}

// A mappingUpdate is one attempt to satisfy the requirements of an UnmappedRecord.
type mappingUpdate struct {
	*Log
	UnmappedRecord
	*decode.Edit
}

// EvolveMapping returns the mapping with which to decode the record again. If that is m, the
// caller accepts the row as m decodes it. After an error, the caller must retry the record later.
func (l *Log) EvolveMapping(ctx context.Context, m *decode.Mapping, record UnmappedRecord) (*decode.Mapping, error) {
	return l.commitEdit(ctx, m, func(e *decode.Edit) error {
		content := *record.Record
		m.ExtractContent(&content)
		record.Record, e.IsForOldRows = &content, record.IsOld
		u := mappingUpdate{l, record, e}
		if u.detectMongoDB() {
			return nil
		}
		for _, requirement := range record.Requirements {
			if err := u.satisfyRequirement(ctx, requirement); err != nil {
				return err
			}
		}
		return nil
	})
}

func (u *mappingUpdate) satisfyRequirement(ctx context.Context, requirement decode.MappingRequirement) error {
	switch {
	case requirement.Kind == decode.FormatRequired && requirement.Part == decode.Key:
		return u.detectKeyFormat(ctx)
	case requirement.Kind == decode.FormatRequired:
		return u.detectValueFormat(ctx)
	case requirement.Kind == decode.TypeRequired:
		u.BindTypes(u.GetWriter(requirement.Part, requirement.WriterName), requirement.TypeIndex)
	case requirement.Kind == decode.FieldsRequired:
		sample, err := u.sampleRecords(requirement.Part, false)
		if err != nil {
			return err
		}
		u.inferDefaultSchema(requirement.Part, sample, u.GetBase().Detection)
	case requirement.Kind == decode.ExtraRequired:
		u.AddExtraColumn()
	case requirement.InlineSchema != nil:
		u.addInlineWriter(requirement)
	default:
		_, err := u.addFramedWriter(ctx, requirement.Part, u.Record)
		return err
	}
	return nil
}

func (u *mappingUpdate) addInlineWriter(requirement decode.MappingRequirement) {
	count := 0
	for _, w := range u.ListWriters() {
		if w.Source.Language == schema.Connect {
			count++
		}
	}
	if count < maxEnvelopeSchemas {
		bindSelectedType(u.Edit, u.AddWriter(decode.Writer{
			Part: requirement.Part, Name: requirement.WriterName, Source: *requirement.InlineSchema, Rank: getTimestampRank(u.Record),
		}), format.Frame{})
	}
}

// getTimestampRank ranks a writer that has neither a subject version nor an ID by the timestamp of its first record.
func getTimestampRank(r *kafka.Record) int64 { return min(r.Timestamp, subjectBaseRank-1) }

// bindDefaultTypes binds the types of w if the schema determines which of them the topic contains:
// its only type, or the branches of a union. The types of a Protobuf file with several
// messages are bound when records use them.
func bindDefaultTypes(e *decode.Edit, w *decode.Writer) {
	if doc, err := w.GetDocument(); err == nil && (doc.Len() == 1 || len(doc.ListDefaultTypes()) > 1) {
		e.BindUnusedTypes(w, doc.ListDefaultTypes()...)
	}
}

// inferDefaultSchema extends the default schema of part to cover the records in sample that identify no schema.
func (u *mappingUpdate) inferDefaultSchema(part decode.RecordPart, sample []kafka.Record, detection decode.Detection) {
	var values [][]byte
	version := u.GetBase().Version
	acceptsAnyValue := part == decode.Value && version >= format.Version2
	for i := range sample {
		data := part.GetBytes(&sample[i])
		if text, payload, ok := json.SplitEnvelope(data, version); ok {
			data = payload
			if text != nil || string(payload) == "null" {
				continue
			}
		} else if acceptsAnyValue && detection.HasTextLines && decode.IsTextLine(data) {
			data = format.AppendJSONString(nil, data)
		}
		if !isFramed(part, &sample[i]) && (json.IsObject(data, version) || (acceptsAnyValue && json.IsValue(data))) {
			values = append(values, data)
		}
	}
	if len(values) == 0 {
		return
	}
	defaultWriter, previous := u.GetWriter(part, decode.DefaultWriterName), ""
	if defaultWriter != nil {
		previous = defaultWriter.Source.Text
	}
	if text := json.InferSchema(previous, values, version); text != previous || defaultWriter == nil {
		u.SetDefaultSchema(part, schema.Source{Language: schema.Inferred, Text: text})
	}
}

// fetchSchema fetches the schema for ref. It returns nil if the registry does not have it.
func (u *mappingUpdate) fetchSchema(ctx context.Context, ref registry.Ref) (*schema.Source, error) {
	// A schema is registered before it is used. So a cached ErrNotFound is valid only for
	// records that were already in Kafka when the lookup started.
	requestedAt, isMissing := u.missingAt[ref]
	if isMissing && requestedAt.After(u.FetchedAt) {
		return nil, nil
	}
	requestedAt = time.Now()
	src, err := u.registry.GetSchema(ctx, ref)
	if !errors.Is(err, registry.ErrNotFound) {
		delete(u.missingAt, ref)
		return &src, err
	}
	if len(u.missingAt) >= maxCachedMissingSchemas {
		clear(u.missingAt)
	}
	u.missingAt[ref] = requestedAt
	return nil, nil
}

// storeMissingSchema records that a row was not decoded because the schema for ref is missing.
func (u *mappingUpdate) storeMissingSchema(ctx context.Context, ref registry.Ref) error {
	if u.storedMissing[ref] || len(u.storedMissing) >= maxStoredMissingSchemas {
		return nil
	}
	err := u.store.SetSchemaMissing(ctx, u.tableID, ref.String(), true)
	if err == nil {
		u.storedMissing[ref] = true
	}
	return err
}

// addFramedWriter adds the writer that the schema ID of r refers to, and binds the record's type.
// It reports whether the registry has that schema.
func (u *mappingUpdate) addFramedWriter(ctx context.Context, part decode.RecordPart, r *kafka.Record) (bool, error) {
	ref, frame, _ := decode.ParseFrame(part, r)
	if u.GetWriter(part, ref.String()) == nil {
		src, err := u.fetchSchema(ctx, ref)
		if err != nil {
			return false, err
		}
		if src == nil {
			return false, u.storeMissingSchema(ctx, ref)
		}
		if err := u.addSubjectVersions(ctx, u.Edit, part, u.getExpectedEventTypes(part, *src, frame)); err != nil {
			return false, err
		}
		if u.GetWriter(part, ref.String()) == nil {
			w := decode.Writer{Part: part, Name: ref.String(), Source: *src}
			if err := u.assignRank(ctx, &w, ref, r); err != nil {
				return false, err
			}
			u.AddWriter(w)
		}
	}
	bindRecordTypes(u.Edit, u.GetWriter(part, ref.String()), frame)
	return true, nil
}

// getExpectedEventTypes returns the event types that a subject's versions are matched against:
// the table's or, while none has a name, the type of the record in frame.
func (u *mappingUpdate) getExpectedEventTypes(part decode.RecordPart, src schema.Source, frame format.Frame) *schema.Table {
	if part == decode.Key || u.GetColumns().HasNamedEvent() {
		return u.GetColumns()
	}
	probeEdit := u.GetBase().NewProbeEdit()
	w := probeEdit.AddWriter(decode.Writer{Source: src})
	if hasOnlyUnnamedEvents(u.GetColumns()) {
		bindSelectedType(probeEdit, w, frame)
	} else {
		bindRecordTypes(probeEdit, w, frame)
	}
	u.ForceStruct = u.ForceStruct || len(probeEdit.GetColumns().Events) > 1
	return probeEdit.GetColumns()
}

// hasOnlyUnnamedEvents reports whether t has event types but no named one. The next named type reuses their columns.
func hasOnlyUnnamedEvents(t *schema.Table) bool { return len(t.Events) > 0 && !t.HasNamedEvent() }

// bindRecordTypes binds the type of the record in frame, and the default types of w.
func bindRecordTypes(e *decode.Edit, w *decode.Writer, frame format.Frame) {
	if hasOnlyUnnamedEvents(e.GetColumns()) {
		bindSelectedType(e, w, frame)
	}
	bindDefaultTypes(e, w)
	bindSelectedType(e, w, frame)
}

func bindSelectedType(e *decode.Edit, w *decode.Writer, frame format.Frame) {
	if doc, err := w.GetDocument(); err == nil {
		if index, _, err := doc.SelectType(frame); err == nil && index >= 0 {
			e.BindTypes(w, index)
		}
	}
}

// assignRank ranks a writer that the subject does not list under its name. A GUID may still
// refer to one of the subject's versions. Otherwise the rank is the schema ID, since IDs
// increase over time, or the timestamp of r if there is no ID.
func (u *mappingUpdate) assignRank(ctx context.Context, w *decode.Writer, ref registry.Ref, r *kafka.Record) (err error) {
	for _, known := range u.ListWriters() {
		if known.Part == w.Part && known.InSubject && known.Source.Text == w.Source.Text &&
			slices.Equal(known.Source.References, w.Source.References) {
			w.Rank, w.InSubject = max(w.Rank, known.Rank), true
		}
	}
	if w.InSubject {
		return nil
	}
	if ref.GUID != uuid.Nil() {
		ref.ID, err = u.registry.GetIDByGUID(ctx, ref.GUID)
	}
	w.Rank = int64(ref.ID)
	if errors.Is(err, registry.ErrNotFound) {
		w.Rank, err = getTimestampRank(r), nil
	}
	return err
}
