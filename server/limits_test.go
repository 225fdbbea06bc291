package server_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
)

func buildAvroOrderSchema(kind string) string {
	return `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"more","type":` + kind + `}]}`
}

func TestRecordExceedingALimitIsAnUndecodedRowAndTheNextIsRead(t *testing.T) {
	t.Parallel()
	const depth = format.MaxNesting + 10
	var nestedMessage []byte
	for range depth {
		nestedMessage = protowire.AppendBytes([]byte{0x12}, nestedMessage)
	}
	hugeArray := slices.Concat([]byte{2}, binary.AppendVarint(nil, 1<<40), []byte{0})
	for name, c := range map[string]struct {
		language          sr.SchemaType
		schema, errorText string
		bad, good         []byte
		more              any
	}{
		"array that claims 2^40 longs": {sr.TypeAvro, buildAvroOrderSchema(`{"type":"array","items":"long"}`), "value: ", hugeArray, []byte{2, 0}, []any{}},
		"array of 2^40 nulls":          {sr.TypeAvro, buildAvroOrderSchema(`{"type":"array","items":"null"}`), "value: ", hugeArray, []byte{2, 0}, []any{}},
		"avro nesting":                 {sr.TypeAvro, buildAvroOrderSchema(`["null","Order"]`), "nests deeper", append(bytes.Repeat([]byte{2, 2}, depth), 2, 0), []byte{2, 0}, nil},
		"protobuf nesting": {
			sr.TypeProtobuf, `syntax = "proto3"; message Order { int64 id = 1; Order more = 2; }`, "nests deeper", append([]byte{0}, nestedMessage...), []byte{0, 8, 1}, nil,
		},
		"json nesting": {
			sr.TypeJSON, `{"type":"object","properties":{"id":{"type":"integer"},"more":{}}}`, "nests deeper",
			[]byte(`{"more":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}"), encodeIDValue(1), nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServerFixture(t)
			id := s.Registry.Register("events-value", c.language, c.schema)
			s.produceValues(servertest.FramePayload(id, c.bad), servertest.FramePayload(id, c.good))
			s.expectRowsAcrossRestart(newUndecodedRow(servertest.FramePayload(id, c.bad), c.errorText), Row{"id": int64(1), "more": c.more})
		})
	}
}

func TestSchemaExceedingALimitGivesUndecodedRowsAndNoColumns(t *testing.T) {
	t.Parallel()
	var wide []field
	for i := range schema.MaxColumns + 1 {
		wide = append(wide, field{name: fmt.Sprint("f", i), kind: "int"})
	}
	deep := `"int"`
	for range schema.MaxDepth + 1 {
		deep = `{"type":"array","items":` + deep + "}"
	}
	for errorText, text := range map[string]string{"columns": buildAvroSchema("Order", wide), "nests deeper": buildAvroOrderSchema(deep)} {
		t.Run(errorText, func(t *testing.T) {
			s := newServerFixture(t)
			good := s.registerValueSchema(avroDialect, idField).encodeFramed(newIDRow(1))
			bad := servertest.FramePayload(s.Registry.Register("events-value", sr.TypeAvro, text), []byte{2, 0})
			s.produceValues(bad, good)
			expectColumns(t, s.expectRowsAcrossRestart(newUndecodedRow(bad, errorText), newIDRow(1)), "id long")
		})
	}
}

func TestJSONKeysPastTheColumnLimitAreFlagged(t *testing.T) {
	s := newServerFixture(t)
	full := Row{}
	for i := range int64(json.MaxInferredColumns) {
		full[fmt.Sprint("key_", i)] = i
	}
	s.produceText(marshalJSON(full))
	s.loadTable()
	s.produceText(`{"key_1":1,"one_more":2}`)
	s.expectRows(full, Row{"key_1": int64(1), "_kafka_extra": `{"one_more":2}`, "_kafka_error": "flagged, see _kafka_extra: one_more"})
}

func TestBatchThatDecompressesPastTheLimitGivesUndecodedRows(t *testing.T) {
	s := newServerFixture(t)
	encoder, err := zstd.NewWriter(nil)
	servertest.RequireNoError(t, err)
	batch := servertest.NewBatch(s.Clock.Now().UnixMilli(), kmsg.Record{}, kmsg.Record{})
	batch.Attributes, batch.Records = 4, bytes.Repeat(encoder.EncodeAll(make([]byte, 1<<20), nil), kafka.MaxBatchBytes>>20+1)
	s.produceIDs(1)
	s.loadTable()
	s.ProduceBatch("events", 0, batch)
	s.produceIDs(2)
	unread := Row{"_kafka_error": "decompresses to more than"}
	s.expectRows(newIDRow(1), unread, unread, newIDRow(2))
}
