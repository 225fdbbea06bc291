package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
)

var renamingDialects = []dialect{avroDialect, protobufDialect}

func newGeoField(children ...field) field { return field{name: "geo", number: 3, children: children} }

var (
	latField = field{name: "lat", kind: "double", number: 1}
	lonField = field{name: "lon", kind: "double", number: 2}
)

func TestAddedFieldsAreColumnsAtAnyDepthAndNullInOlderRows(t *testing.T) {
	runForDialects(t, allDialects, func(_ *testing.T, s *serverFixture, d dialect) {
		v1 := s.registerValueSchema(d, idField, newGeoField(latField))
		s.produceValues(v1.encodeFramed(newIDRow(1)), v1.encodeFramed(Row{"geo": Row{"lat": 1.5}}))
		s.expectRows(newIDRow(1), Row{"geo": Row{"lat": 1.5}})
		full := Row{"note": "n", "geo": Row{"lat": 2.5, "lon": 3.5}}
		s.produceValues(s.registerValueSchema(d, idField, noteField, newGeoField(latField, lonField)).encodeFramed(full))
		s.expectRowsAcrossRestart(newIDRow(1), Row{"geo": Row{"lat": 1.5, "lon": nil}}, full)
	})
}

func TestNewJSONKeysAreColumnsAtAnyDepthAndNullInOlderRows(t *testing.T) {
	s := newServerFixture(t)
	s.produceText(`{"id":1,"geo":null}`, `{"geo":{"lat":1.5}}`)
	s.expectRows(newIDRow(1), Row{"geo": Row{"lat": 1.5}})
	s.produceText(`{"note":"n","geo":{"lon":3.5}}`, `{"id":"x"}`)
	s.expectRowsAcrossRestart(newIDRow(1), Row{"geo": Row{"lat": 1.5, "lon": nil}}, Row{"note": "n", "geo": Row{"lat": nil, "lon": 3.5}},
		Row{"_kafka_extra": `{"id":"x"}`, "_kafka_error": "flagged, see _kafka_extra: id"})
}

func TestDroppedFieldPreservesItsColumn(t *testing.T) {
	runForDialects(t, allDialects, func(t *testing.T, s *serverFixture, d dialect) {
		old := Row{"id": int64(1), "note": "n"}
		s.produceValues(s.registerValueSchema(d, idField, noteField).encodeFramed(old))
		s.loadTable()
		s.produceValues(s.registerValueSchema(d, idField).encodeFramed(newIDRow(2)))
		expectColumns(t, s.expectRowsAcrossRestart(old, newIDRow(2)), "id long", "note string")
	})
}

func TestRenamePreservesOneColumnAndItsFieldID(t *testing.T) {
	runForDialects(t, renamingDialects, func(t *testing.T, s *serverFixture, d dialect) {
		s.produceValues(s.registerValueSchema(d, noteField, newGeoField(latField)).encodeFramed(Row{"note": "a", "geo": Row{"lat": 1.5}}))
		before := s.loadTable()
		v2 := s.registerValueSchema(d, field{name: "remark", kind: "string", number: 2, alias: "note"}, newGeoField(field{name: "north", kind: "double", number: 1, alias: "lat"}))
		s.produceValues(v2.encodeFramed(Row{"remark": "b"}))
		after := s.expectRowsAcrossRestart(Row{"remark": "a", "geo": Row{"north": 1.5}}, Row{"remark": "b"})
		expectColumns(t, after, "remark string", "geo struct")
		if findColumn(t, before, "note").ID != findColumn(t, after, "remark").ID || findColumn(t, before, "geo.lat").ID != findColumn(t, after, "geo.north").ID {
			t.Errorf("the field ids changed from %s to %s", before.CurrentSchema(), after.CurrentSchema())
		}
	})
}

func TestRenamesChainThroughAVersionThatNoRecordUses(t *testing.T) {
	s := newServerFixture(t)
	s.produceValues(s.registerValueSchema(avroDialect, field{name: "a", kind: "long"}).encodeFramed(Row{"a": 1}))
	s.loadTable()
	s.registerValueSchema(avroDialect, field{name: "b", kind: "long", alias: "a"})
	s.produceValues(s.registerValueSchema(avroDialect, field{name: "c", kind: "long", alias: "b"}).encodeFramed(Row{"c": 2}))
	expectColumns(t, s.expectRowsAcrossRestart(Row{"c": int64(1)}, Row{"c": int64(2)}), "c long")
}

func TestIntAndFloatArePromotedInPlace(t *testing.T) {
	runForDialects(t, allDialects, func(t *testing.T, s *serverFixture, d dialect) {
		narrow := s.registerValueSchema(d, field{name: "id", kind: "int", number: 1}, field{name: "x", kind: "float", number: 2})
		s.produceValues(narrow.encodeFramed(Row{"id": -1, "x": 0.5}))
		before := s.expectRows(Row{"id": int32(-1), "x": float32(0.5)})
		wide := Row{"id": int64(1 << 40), "x": 0.1}
		s.produceValues(s.registerValueSchema(d, idField, field{name: "x", kind: "double", number: 2}).encodeFramed(wide), narrow.encodeFramed(Row{"id": -2, "x": float32(0.1)}))
		after := s.expectRowsAcrossRestart(Row{"id": int64(-1), "x": 0.5}, wide, Row{"id": int64(-2), "x": float64(float32(0.1))})
		expectColumns(t, after, "id long", "x double")
		if findColumn(t, before, "id").ID != findColumn(t, after, "id").ID || findColumn(t, before, "x").ID != findColumn(t, after, "x").ID {
			t.Errorf("the field ids changed from %s to %s", before.CurrentSchema(), after.CurrentSchema())
		}
	})
}

func TestWiderDecimalIsPromotedInPlace(t *testing.T) {
	s := newServerFixture(t)
	var records [][]byte
	var expected []Row
	for _, precision := range []int{4, 12, 30} { // each has its own physical type
		id := s.Registry.Register("events-value", sr.TypeAvro, fmt.Sprintf(
			`{"type":"record","name":"Order","fields":[{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":%d,"scale":2}}]}`, precision))
		records = append(records, servertest.FramePayload(id, []byte{2, 0x85}))
		s.produceValues(records...)
		for range records {
			expected = append(expected, Row{"price": segmenttest.Decimal("-1.23")})
		}
		expectColumns(t, s.expectRows(expected...), fmt.Sprintf("price decimal(%d, 2)", precision))
	}
	s.expectRowsAcrossRestart(expected...)
}

func TestOtherChangeOfTypeMakesANewColumnAndSuffixesTheOld(t *testing.T) {
	runForDialects(t, allDialects, func(t *testing.T, s *serverFixture, d dialect) {
		v1 := s.registerValueSchema(d, idField)
		s.produceValues(v1.encodeFramed(newIDRow(1)))
		before := s.loadTable()
		s.produceValues(s.registerValueSchema(d, textIDField).encodeFramed(Row{"id": "x"}), v1.encodeFramed(newIDRow(2)))
		after := s.expectRowsAcrossRestart(Row{"id": "1", "id_long": int64(1)}, Row{"id": "x"}, Row{"id": "2", "id_long": int64(2)})
		if findColumn(t, before, "id").ID != findColumn(t, after, "id_long").ID {
			t.Errorf("the old column lost its field id: %s", after.CurrentSchema())
		}
	})
}

func TestNewestVersionsNamesTakePrecedenceInAnyRecordOrder(t *testing.T) {
	t.Parallel()
	for _, subject := range []string{"events-value", "Order"} {
		for _, idLocation := range []string{"prefix", "header"} {
			t.Run(subject+" "+idLocation, func(t *testing.T) {
				runForDialects(t, renamingDialects, func(t *testing.T, s *serverFixture, d dialect) {
					v1 := s.registerSchema(d, subject, "Order", idField, noteField)
					v2 := s.registerSchema(d, subject, "Order", textIDField, field{name: "remark", kind: "string", number: 2, alias: "note"})
					produceAndLoad := func(v *schemaVersion, value Row) {
						if idLocation == "header" {
							s.Produce("events", v.buildHeaderRecord(value))
						} else {
							s.produceValues(v.encodeFramed(value))
						}
						s.loadTable()
					}
					newer, older := Row{"id": "x", "remark": "new"}, Row{"id": "1", "id_long": int64(1), "remark": "old"}
					produceAndLoad(v2, newer)
					produceAndLoad(v1, Row{"id": 1, "note": "old"})
					produceAndLoad(v2, newer)
					s.expectRowsAcrossRestart(newer, older, newer)
				})
			})
		}
	}
}

func TestNamesThatCollideAreMadeUniqueAndRecordTheirSourceInTheDoc(t *testing.T) {
	runForDialects(t, allDialects, func(t *testing.T, s *serverFixture, d dialect) {
		fields := []field{{name: "sku", kind: "string", number: 1}, {name: "SKU", kind: "string", number: 2}, {name: "_kafka_offset", kind: "long", number: 4}}
		value, expected := Row{"sku": "a", "SKU": "b", "_kafka_offset": 9}, Row{"sku": "a", "SKU_2": "b", "_kafka_offset_2": int64(9), "_kafka_offset": int64(0)}
		sources := map[string]string{"SKU_2": "SKU", "_kafka_offset_2": "_kafka_offset"}
		if d.language != sr.TypeAvro && d.language != sr.TypeProtobuf { // their names have no dots
			fields = append(fields, field{name: "geo.lat", kind: "double"}, newGeoField(latField))
			value["geo.lat"], value["geo"], expected["geo_lat"], expected["geo"], sources["geo_lat"] = 1.5, Row{"lat": 2.5}, 1.5, Row{"lat": 2.5}, "geo.lat"
		}
		s.produceValues(s.registerValueSchema(d, fields...).encodeFramed(value))
		table := s.expectRowsAcrossRestart(expected)
		for name, source := range sources {
			if doc := findColumn(t, table, name).Doc; !strings.Contains(doc, source) {
				t.Errorf("the doc of %s is %q", name, doc)
			}
		}
	})
}

func TestJSONKeysThatCollideAreMadeUnique(t *testing.T) {
	s := newServerFixture(t)
	s.produceText(`{"sku":"a","geo":{"lat":2.5}}`)
	s.loadTable()
	s.produceText(`{"SKU":"b","sku":"c","geo.lat":1.5,"_kafka_offset":9}`)
	s.expectRowsAcrossRestart(Row{"sku": "a", "geo": Row{"lat": 2.5}}, Row{"sku": "c", "SKU_2": "b", "geo_lat": 1.5, "_kafka_offset_2": int64(9)})
}

func TestFieldDocsAreColumnDocs(t *testing.T) {
	runForDialects(t, allDialects, func(t *testing.T, s *serverFixture, d dialect) {
		for _, doc := range []string{"Degrees north.", "Degrees north of the equator."} {
			s.produceValues(s.registerValueSchema(d, newGeoField(field{name: "lat", kind: "double", number: 1, doc: doc})).encodeFramed(Row{}))
			if actual := findColumn(t, s.loadTable(), "geo.lat").Doc; actual != doc {
				t.Errorf("the doc is %q, expected %q", actual, doc)
			}
		}
	})
}

func TestVersionIsVisibleBeforeAnyRecordUsesIt(t *testing.T) {
	runForDialects(t, registryDialects, func(t *testing.T, s *serverFixture, d dialect) {
		v1, key := s.registerValueSchema(d, idField), s.registerSchema(d, "events-key", "Key", idField)
		expectColumns(t, s.expectRows(), "id long")
		s.produceKeyed(key.encodeFramed(newIDRow(5)), v1.encodeFramed(newIDRow(1)))
		s.loadTable()
		s.registerValueSchema(d, idField, noteField)
		s.registerSchema(d, "events-key", "Key", idField, noteField)
		expectColumns(t, s.expectRowsAcrossRestart(Row{"id": int64(1), "_kafka_key_decoded": Row{"id": int64(5), "note": nil}}), "id long", "note string")
	})
}

func TestOldFilesAreByteIdenticalAfterEveryKindOfChange(t *testing.T) {
	runForDialects(t, allDialects, func(t *testing.T, s *serverFixture, d dialect) {
		s.produceValues(s.registerValueSchema(d, field{name: "id", kind: "int", number: 1}, noteField).encodeFramed(Row{"id": 1, "note": "a"}))
		s.CommitSnapshot("events")
		before := readDataFiles(t, s.loadTable())
		s.produceValues(s.registerValueSchema(d, idField, field{name: "remark", kind: "string", number: 2, alias: "note"}, newGeoField(latField)).encodeFramed(newIDRow(2)))
		s.produceValues(s.registerValueSchema(d, textIDField).encodeFramed(Row{"id": "x"}))
		s.CommitSnapshot("events")
		s.Restart()
		s.loadTable()
		for path, data := range before {
			after, err := s.ReadObject(path)
			servertest.RequireNoError(t, err)
			if diff := cmp.Diff(data, after); diff != "" {
				t.Errorf("%s: %s", path, diff)
			}
		}
	})
}

func TestRecordWithNoFieldsCanGainThem(t *testing.T) {
	runForDialects(t, renamingDialects, func(_ *testing.T, s *serverFixture, d dialect) {
		s.produceValues(s.registerValueSchema(d, newGeoField()).encodeFramed(Row{"geo": Row{}}))
		s.expectRows(Row{"geo": Row{"_empty": nil}})
		s.produceValues(s.registerValueSchema(d, newGeoField(latField)).encodeFramed(Row{"geo": Row{"lat": 1.5}}))
		s.expectRowsAcrossRestart(Row{"geo": Row{"_empty": nil, "lat": nil}}, Row{"geo": Row{"_empty": nil, "lat": 1.5}})
	})
}

func TestTopicThatChangesLanguagePreservesItsColumns(t *testing.T) {
	s := newServerFixture(t)
	var expected []Row
	for i, d := range registryDialects {
		s.produceValues(s.registerValueSchema(d, idField).encodeFramed(newIDRow(int64(i))))
		expected = append(expected, newIDRow(int64(i)))
		s.expectRows(expected...)
	}
	s.expectRowsAcrossRestart(expected...)
	s.expectFormats("registry (avro, json-schema, protobuf)", "undecided")
}
