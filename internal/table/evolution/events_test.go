package evolution_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/registry"
)

const (
	avroPlaced = `{"type":"record","name":"Placed","fields":[{"name":"id","type":"long"}]}`
	avroVoided = `{"type":"record","name":"Voided","fields":[{"name":"why","type":"string"}]}`
	jsonPlaced = `{"title":"Placed","properties":{"id":{"type":"integer"}},"required":["id"]}`
	jsonVoided = `{"title":"Voided","properties":{"why":{"type":"string"}},"required":["why"]}`
	jsonUnion  = `{"oneOf":[` + jsonPlaced + "," + jsonVoided + "]}"
)

// newLogWithRegistry returns the log of the topic "events", and a function that registers
// a schema and returns the schema ID prefix for its records.
func newLogWithRegistry(t *testing.T) (*evolution.Log, func(subject string, language sr.SchemaType, text string) string) {
	fake := srfake.New(srfake.WithGlobalCompat(sr.CompatNone))
	t.Cleanup(fake.Close)
	client, err := registry.NewClient(registry.Config{URL: fake.URL()})
	requireNoError(t, err)
	t.Cleanup(client.Close)
	log := evolution.NewMemoryLog("events", client)
	applyValueOverride(t, log, evolution.FormatOverride{})
	return log, func(subject string, language sr.SchemaType, text string) string {
		id, _, err := fake.RegisterSchema(subject, sr.Schema{Type: language, Schema: text})
		requireNoError(t, err)
		return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)))
	}
}

func evolveMappingForAll(t *testing.T, log *evolution.Log, values ...string) {
	t.Helper()
	for _, value := range values {
		_, err := evolveMapping(t, log, value)
		requireNoError(t, err)
	}
}

// checkColumnNames checks the names of the value's top-level columns.
func checkColumnNames(t *testing.T, log *evolution.Log, expected string) {
	t.Helper()
	var names []string
	for _, c := range log.GetLatestMapping().Columns.Values {
		names = append(names, c.Name)
	}
	if actual := strings.Join(names, " "); actual != expected {
		t.Errorf("columns = %q, expected %q", actual, expected)
	}
}

func TestEachTypeOfAPinnedUnionGetsAStruct(t *testing.T) {
	for language, text := range map[schema.Language]string{schema.Avro: "[" + avroPlaced + "," + avroVoided + "]", schema.JSONSchema: jsonUnion} {
		log, _ := newLogWithRegistry(t)
		applyValueOverride(t, log, evolution.FormatOverride{Format: decode.Pinned, Schema: &schema.Source{Language: language, Text: text}})
		checkColumnNames(t, log, "Placed Voided")
	}
}

func TestEachBranchOfAJSONUnionGetsAStructEvenIfRecordsUseOnlyOne(t *testing.T) {
	for _, subject := range []string{"events-value", "elsewhere"} {
		log, register := newLogWithRegistry(t)
		evolveMappingForAll(t, log, register(subject, sr.TypeJSON, jsonUnion)+`{"id":1}`)
		checkColumnNames(t, log, "Placed Voided")
	}
}

func TestNewBranchOfAJSONUnionGetsColumnsBeforeAnyRecordUsesIt(t *testing.T) {
	log, register := newLogWithRegistry(t)
	evolveMappingForAll(t, log, register("events-value", sr.TypeJSON, jsonPlaced)+`{"id":1}`)
	register("events-value", sr.TypeJSON, jsonUnion)
	requireNoError(t, log.SyncSubjects(t.Context()))
	checkColumnNames(t, log, "id Voided")
}

func TestJSONWithItsSchemaIDInAHeaderIsNotDetectedAsPlainJSON(t *testing.T) {
	log, register := newLogWithRegistry(t)
	record := func(id, value string) kafka.Record {
		return kafka.Record{Value: []byte(value), Headers: []kafka.Header{{Key: []byte(registry.ValueHeader), Value: []byte(id)}}}
	}
	placed, voided := record(register("Placed", sr.TypeJSON, jsonPlaced), `{"id":1}`), record(register("Voided", sr.TypeJSON, jsonVoided), `{"why":"x"}`)
	m, err := evolveMappingForRecord(t, log, &placed, placed, voided)
	requireNoError(t, err)
	if m.Formats[decode.Value] != decode.Registry {
		t.Errorf("value format = %q, expected %q", m.Formats[decode.Value], decode.Registry)
	}
	checkColumnNames(t, log, "Placed Voided")
}

func TestPlainJSONColumnsAreReusedByTheTypeThatRecordsUse(t *testing.T) {
	t.Run("and not by another message of its file", func(t *testing.T) {
		log, register := newLogWithRegistry(t)
		id := register("events-value", sr.TypeProtobuf, `syntax = "proto3"; message Money { string code = 1; } message Order { int64 id = 1; }`)
		evolveMappingForAll(t, log, `{"id":1}`, id+"\x02\x02\x08\x05")
		checkColumnNames(t, log, "id")
	})
	t.Run("and not by an experiment at the start of its subject", func(t *testing.T) {
		log, register := newLogWithRegistry(t)
		register("events-value", sr.TypeAvro, avroVoided)
		evolveMappingForAll(t, log, `{"id":1}`, register("events-value", sr.TypeAvro, avroPlaced)+"\x02")
		checkColumnNames(t, log, "id")
	})
}

func TestPlainJSONColumnsAreReusedByTheBranchThatRecordsUse(t *testing.T) {
	for _, subject := range []string{"events-value", "elsewhere"} {
		log, register := newLogWithRegistry(t)
		evolveMappingForAll(t, log, `{"why":"late"}`, register(subject, sr.TypeJSON, jsonUnion)+`{"why":"lost"}`)
		checkColumnNames(t, log, "why Placed")
	}
}

func TestSubjectThatFirstNamesItsTypeGivesNoColumnsToNestedMessages(t *testing.T) {
	log, register := newLogWithRegistry(t)
	evolveMappingForAll(t, log, register("events-value", sr.TypeJSON, `{"properties":{"id":{"type":"integer"}}}`)+`{"id":1}`)
	register("events-value", sr.TypeProtobuf, `syntax = "proto3"; message Order { int64 id = 1; Line line = 2; message Line { string sku = 1; } }`)
	requireNoError(t, log.SyncSubjects(t.Context()))
	checkColumnNames(t, log, "id line")
}
