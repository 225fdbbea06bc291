package server_test

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/testutil/servertest"
)

var textIDField = field{name: "id", kind: "string", number: 1}

// newEventRow returns the row of an event type that has its own struct column.
func newEventRow(typeName string, fields Row) Row {
	return Row{"_kafka_type": typeName, typeName: fields}
}

// newMainEventRow returns the row of the event type whose fields are top-level columns.
func newMainEventRow(typeName string, fields Row) Row {
	row := maps.Clone(fields)
	row["_kafka_type"] = typeName
	return row
}

func TestEventTypesSeenTogetherEachGetAStruct(t *testing.T) {
	runForDialects(t, registryDialects, func(t *testing.T, s *serverFixture, d dialect) {
		placed, voided := s.registerSchema(d, "Placed", "Placed", idField), s.registerSchema(d, "Voided", "Voided", textIDField)
		s.produceValues(placed.encodeFramed(newIDRow(1)), voided.encodeFramed(Row{"id": "x"}), placed.encodeFramed(newIDRow(2)))
		table := s.expectRowsAcrossRestart(newEventRow("Placed", newIDRow(1)), newEventRow("Voided", Row{"id": "x"}), newEventRow("Placed", newIDRow(2)))
		expectColumns(t, table, "Placed struct", "Voided struct")
	})
}

func TestSecondEventTypePreservesExistingColumnsAndSetsTheTypeOfOlderRows(t *testing.T) {
	runForDialects(t, allDialects, func(t *testing.T, s *serverFixture, d dialect) {
		s.produceValues(s.registerSchema(d, "events-Placed", "Placed", idField).encodeFramed(newIDRow(1)))
		s.expectRows(newIDRow(1))
		s.CommitSnapshot("events")
		before, err := s.LoadTable("committed", "events")
		servertest.RequireNoError(t, err)
		s.produceValues(s.registerSchema(d, "events-Refunded", "Refunded", idField).encodeFramed(newIDRow(2)))
		expectManifestsRewritten(t, before, s.expectRowsAcrossRestart(newMainEventRow("Placed", newIDRow(1)), newEventRow("Refunded", newIDRow(2))))
	})
}

func TestSnapshotThatAddsTheEventTypeRewritesManifestsOfHundredsOfFilesInBatches(t *testing.T) {
	const files = 520
	s := newServerFixture(t)
	placed := s.registerSchema(registryDialects[0], "events-Placed", "Placed", idField)
	for id := range int64(files) {
		s.produceValues(placed.encodeFramed(newIDRow(id)))
		s.CommitSnapshot("events")
	}
	before, err := s.LoadTable("committed", "events")
	servertest.RequireNoError(t, err)
	s.produceValues(s.registerSchema(registryDialects[0], "events-Refunded", "Refunded", idField).encodeFramed(newIDRow(files)))
	s.CommitSnapshot("events")
	if actual := len(s.GetTable("events").Table.States.GetCachedState().Snapshots); actual != files+3 {
		t.Errorf("%d snapshots followed, expected two that rewrite manifests and one that appends", actual-files)
	}
	after, err := s.LoadTable("committed", "events")
	servertest.RequireNoError(t, err)
	if actual := len(s.scanRows(after)); actual != files+1 {
		t.Errorf("%d rows, expected %d", actual, files+1)
	}
	expectManifestsRewritten(t, before, after)
}

func expectManifestsRewritten(t *testing.T, before, after *servertest.Table) {
	entries, err := after.ListEntries(servertest.CurrentSnapshotID)
	servertest.RequireNoError(t, err)
	for _, e := range entries {
		if before.SnapshotByID(e.SnapshotID()) != nil {
			t.Errorf("the manifest entry of %s refers to a snapshot that has no _kafka_type", e.DataFile().FilePath())
		}
	}
}

func TestEachEventTypeEvolvesIndependently(t *testing.T) {
	runForDialects(t, registryDialects, func(_ *testing.T, s *serverFixture, d dialect) {
		s.produceValues(s.registerSchema(d, "Placed", "Placed", idField).encodeFramed(newIDRow(1)), s.registerSchema(d, "Voided", "Voided", idField).encodeFramed(newIDRow(2)))
		s.loadTable()
		s.produceValues(s.registerSchema(d, "Voided", "Voided", idField, noteField).encodeFramed(Row{"id": 3, "note": "late"}))
		s.expectRowsAcrossRestart(newEventRow("Placed", newIDRow(1)), newEventRow("Voided", Row{"id": int64(2), "note": nil}), newEventRow("Voided", Row{"id": int64(3), "note": "late"}))
	})
}

const (
	avroPlaced = `{"type":"record","name":"Placed","fields":[{"name":"id","type":"long"}]}`
	avroVoided = `{"type":"record","name":"Voided","fields":[{"name":"id","type":"long"}]}`
	jsonPlaced = `{"title":"Placed","type":"object","properties":{"id":{"type":"integer"}},"additionalProperties":false}`
	jsonVoided = `{"title":"Voided","type":"object","properties":{"id":{"type":"integer"},"why":{"type":"string"}},"required":["why"]}`
)

func TestTopLevelAvroUnionOfReferencesHasATypeForEachBranch(t *testing.T) {
	s := newServerFixture(t)
	s.Registry.Register("Placed", sr.TypeAvro, avroPlaced)
	s.Registry.Register("Voided", sr.TypeAvro, avroVoided)
	id := s.Registry.Register("events-value", sr.TypeAvro, `["Placed","Voided"]`,
		sr.SchemaReference{Name: "Placed", Subject: "Placed", Version: 1}, sr.SchemaReference{Name: "Voided", Subject: "Voided", Version: 1})
	s.produceValues(servertest.FramePayload(id, []byte{2, 2}))
	s.expectRows(newEventRow("Voided", newIDRow(1)))
	s.produceValues(servertest.FramePayload(id, []byte{0, 4}))
	s.expectRowsAcrossRestart(newEventRow("Voided", newIDRow(1)), newEventRow("Placed", newIDRow(2)))
}

func TestSubjectThatEvolvesIntoAUnionSeparatesItsTypes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		language      sr.SchemaType
		one, both     string
		first, second string
		voided        Row
	}{
		"avro":        {sr.TypeAvro, avroPlaced, "[" + avroVoided + "," + avroPlaced + "]", "\x02", "\x00\x04", newIDRow(2)},
		"json-schema": {sr.TypeJSON, jsonPlaced, `{"oneOf":[` + jsonVoided + "," + jsonPlaced + "]}", `{"id":1}`, `{"id":2,"why":"x"}`, Row{"id": int64(2), "why": "x"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServerFixture(t)
			s.produceValues(servertest.FramePayload(s.Registry.Register("events-value", c.language, c.one), []byte(c.first)))
			s.expectRows(newIDRow(1))
			s.produceValues(servertest.FramePayload(s.Registry.Register("events-value", c.language, c.both), []byte(c.second)))
			s.expectRowsAcrossRestart(newMainEventRow("Placed", newIDRow(1)), newEventRow("Voided", c.voided))
		})
	}
}

func TestTypesOfOneSchemaThatShareAShortNameGetSeparateColumns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		language              sr.SchemaType
		schema, first, second string
	}{
		"avro": {sr.TypeAvro, `[{"type":"record","name":"Order.Created","fields":[{"name":"id","type":"long"}]},
			{"type":"record","name":"Payment.Created","fields":[{"name":"id","type":"long"}]}]`, "\x00\x02", "\x02\x04"},
		"protobuf": {sr.TypeProtobuf, `syntax = "proto3"; message Order { message Created { int64 id = 1; } }
			message Payment { message Created { int64 id = 1; } }`, "\x04\x00\x00\x08\x01", "\x04\x02\x00\x08\x02"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServerFixture(t)
			id := s.Registry.Register("events-value", c.language, c.schema)
			s.produceValues(servertest.FramePayload(id, []byte(c.first)), servertest.FramePayload(id, []byte(c.second)))
			s.expectRowsAcrossRestart(Row{"_kafka_type": "Order.Created", "Created": newIDRow(1)}, Row{"_kafka_type": "Payment.Created", "Created_2": newIDRow(2)})
		})
	}
}

func TestTypeThatMovesToAnotherNamespacePreservesItsColumns(t *testing.T) {
	s := newServerFixture(t)
	s.produceValues(s.registerSchema(avroDialect, "events-value", "old.Order", idField).encodeFramed(newIDRow(1)))
	s.loadTable()
	s.produceValues(s.registerSchema(avroDialect, "events-value", "new.Order", idField).encodeFramed(newIDRow(2)))
	s.expectRowsAcrossRestart(Row{"id": int64(1), "_kafka_type": "old.Order"}, Row{"id": int64(2), "_kafka_type": "new.Order"})
}

func TestUnusedFirstVersionOfAnotherTypeGetsNoColumns(t *testing.T) {
	runForDialects(t, []dialect{avroDialect, protobufDialect}, func(t *testing.T, s *serverFixture, d dialect) {
		s.registerSchema(d, "events-value", "Test", noteField)
		s.produceValues(s.registerValueSchema(d, idField).encodeFramed(newIDRow(1)))
		expectColumns(t, s.expectRowsAcrossRestart(newIDRow(1)), "id long")
	})
}

func TestRecordsOverrideTheInferredProtobufMessageType(t *testing.T) {
	s := newServerFixture(t)
	id := s.Registry.Register("events-value", sr.TypeProtobuf, `syntax = "proto3"; message Money { string code = 1; } message Order { int64 id = 1; }`)
	expectColumns(t, s.expectRows(), "code string")
	s.CommitSnapshot("events")
	s.produceValues(servertest.FramePayload(id, []byte{2, 2, 8, 5}))
	expectColumns(t, s.expectRowsAcrossRestart(newIDRow(5)), "id long")
}

func TestFirstRecordsOfAnotherTypeReplaceColumnsInferredFromTheSubject(t *testing.T) {
	s := newServerFixture(t)
	s.registerValueSchema(avroDialect, noteField)
	expectColumns(t, s.expectRows(), "note string")
	s.produceText(`{"id":1}`)
	expectColumns(t, s.expectRowsAcrossRestart(newIDRow(1)), "id long")
}
