package evolution_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// sampleValues has, for some types, a value's JSON text and its text in a row.
var sampleValues = map[string][2]string{
	"boolean": {`false`, `false`}, "long": {`3`, `3`}, "float": {`0.25`, `0.25`}, "double": {`0.25`, `0.25`}, "string": {`"z"`, `"z"`},
	"binary": {`"z"`, `0x7a`}, "decimal(10,2)": {`0.25`, `0.25`}, "decimal(10,3)": {`0.125`, `0.125`}, "date": {`"2001-02-03"`, `2001-02-03`},
	"timestamptz": {`"2001-02-03T04:05:06Z"`, `2001-02-03T04:05:06Z`}, "struct<a long>": {`{"a":3}`, `{a:3}`}, "map<long>": {`{"a":3}`, `{a:3}`},
}

func TestFieldWhoseTypeChangesHasEveryValueThatConverts(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ from, to, value, converted string }{
		{"int", "string", `12`, `"12"`},
		{"long", "double", `12`, `12`},
		{"long", "double", `9007199254740993`, flagged + `9007199254740993`},
		{"long", "decimal(10,2)", `-12`, `-12.00`},
		{"double", "long", `12.0`, `12`},
		{"double", "long", `12.5`, flagged + `12.5`},
		{"double", "string", `0.1`, `"0.1"`},
		{"float", "long", `123456792`, `123456792`},
		{"string", "long", `"12"`, `12`},
		{"string", "long", `"007"`, flagged + `"007"`},
		{"string", "double", `"12.50"`, `12.5`},
		{"string", "float", `"0.123456789"`, flagged + `"0.123456789"`},
		{"string", "boolean", `"true"`, `true`},
		{"string", "binary", `"abcd"`, `0x61626364`},
		{"string", "date", `"2026-03-14"`, `2026-03-14`},
		{"string", "timestamptz", `"2026-03-14T09:30:00+01:00"`, `2026-03-14T08:30:00Z`},
		{"string", "timestamptz", `"2026-03-14T09:30:00"`, flagged + `"2026-03-14T09:30:00"`},
		{"string", "struct<a long>", `"N/A"`, flagged + `"N/A"`},
		{"boolean", "string", `true`, `"true"`},
		{"boolean", "long", `true`, flagged + `true`},
		{"binary", "string", `"abc"`, `"abc"`},
		{"binary", "string", `"\u00ff"`, flagged + `"/w=="`},
		{"decimal(10,2)", "decimal(10,3)", `-1.25`, `-1.250`},
		{"decimal(10,3)", "decimal(10,2)", `1.255`, flagged + `1.255`},
		{"decimal(10,2)", "double", `0.1`, `0.1`},
		{"decimal(30,20)", "double", `0.12345678901234567891`, flagged + `0.12345678901234567891`},
		{"date", "string", `"2026-03-14"`, `"2026-03-14"`},
		{"timestamptz", "string", `"2026-03-14T09:30:00.5Z"`, `"2026-03-14T09:30:00.5Z"`},
		{"timestamptz", "long", `"2026-03-14T09:30:00Z"`, flagged + `"2026-03-14T09:30:00Z"`},
		{"struct<a long>", "string", `{"a":1}`, `"{\"a\":1}"`},
		{"struct<a long>", "map<long>", `{"a":1}`, `{a:1}`},
		{"map<long>", "struct<a long>", `{"a":1}`, `{a:1}`},
		{"map<long>", "string", `{"k":1}`, `"{\"k\":1}"`},
		{"list<long>", "string", `[1,2]`, `"[1,2]"`},
		{"list<long>", "long", `[1,2]`, flagged + `[1,2]`},
		{"json", "struct<a long>", `{"a":1}`, `{a:1}`},
		{"json", "long", `"N/A"`, flagged + `"N/A"`},
	} {
		for _, format := range declaredFormats {
			l := selectLayout(format, c.from, c.to)
			if len(l) == 0 {
				continue
			}
			t.Run(fmt.Sprintf("%s %s to %s in %s", c.from, c.value, c.to, format), func(t *testing.T) {
				oldRecord, newRecord, newValue := l.formatRecords(c.value)[0], l.formatRecords(sampleValues[c.to][0])[0], sampleValues[c.to][1]
				live := newTopic(t)
				first := live.registerVersion(format, 1, l.buildType(c.from))
				live.produceRecords(first.encodeRecord(oldRecord))
				writtenValue := live.readHistory()[0]["x"]
				second := live.registerVersion(format, 2, l.buildType(c.to))
				live.produceRecords(second.encodeRecord(newRecord), first.encodeRecord(oldRecord))
				rows := live.readRows()
				l.checkValues(live, rows, c.to, c.converted, newValue, c.converted)
				secondary := live.getMapping().Columns.Values[slices.IndexFunc(live.getMapping().Columns.Values, func(c *schema.Column) bool { return c.Source == "x" && c.Name != "x" })]
				requireEqual(t, secondary.Name, []any{rows[0][secondary.Name], rows[1][secondary.Name], rows[2][secondary.Name]}, []any{writtenValue, nil, writtenValue})

				backfill := newTopic(t)
				first, second = backfill.registerVersion(format, 1, l.buildType(c.from)), backfill.registerVersion(format, 2, l.buildType(c.to))
				backfill.produceRecords(second.encodeRecord(newRecord), first.encodeRecord(oldRecord))
				requireEqual(t, "rows of a backfill", backfill.readHistory(), rows[1:])
				backfill.checkColumns(formatColumns(live.getMapping().Columns.Values))
			})
		}
	}
}

func TestUnusedVersionOnlyAddsColumns(t *testing.T) {
	t.Parallel()
	for _, format := range []string{avroFormat, protobufFormat, jsonSchemaFormat} {
		for _, types := range [][2]string{{"long", "string"}, {"int", "long"}, {"long", "struct<a long>"}} {
			l := selectLayout(format, types[0], types[1])
			if len(l) == 0 {
				continue
			}
			t.Run(fmt.Sprint(format, types), func(t *testing.T) {
				tp := newTopic(t)
				first := tp.registerVersion(format, 1, l.buildType(types[0]))
				tp.produceRecords(first.encodeRecord(l.formatRecords(`12`)[0]))
				columns, epoch := formatColumns(tp.getMapping().Columns.Values), tp.getMapping().Epoch
				root := l.buildType(types[1])
				root.members["added"] = newLeafType("boolean")
				tp.registerVersion(format, 2, root)
				tp.syncSubjects()
				tp.produceRecords(first.encodeRecord(l.formatRecords(`13`)[0]))
				tp.checkColumns("added boolean, " + columns)
				l.checkValues(tp, tp.readRows(), types[0], `12`, `13`)
				requireEqual(t, "epoch", tp.getMapping().Epoch, epoch)
			})
		}
	}
}

func formatAvroRecord(name string, fields ...string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func (tp *topic) registerAvro(name string, fields ...string) string {
	return tp.registerSchema("events-value", sr.TypeAvro, formatAvroRecord(name, fields...))
}

func (tp *topic) registerProtobuf(text string) string {
	return tp.registerSchema("events-value", sr.TypeProtobuf, text) + "\x00"
}

func TestUnusedVersionRenamesNoColumn(t *testing.T) {
	tp := newTopic(t)
	tp.produceValues(tp.registerAvro("Row", `{"name":"old","type":"long"}`) + "\x02")
	renamed := tp.registerAvro("Row", `{"name":"new","type":"long","aliases":["old"]}`)
	tp.syncSubjects()
	tp.checkColumns("old long")
	tp.produceValues(renamed + "\x04")
	checkRows(t, tp.readRows(), `{new:1}`, `{new:2}`)
}

func TestFieldThatTheWriterLacksIsNullDespiteItsDefault(t *testing.T) {
	tp := newTopic(t)
	const id = `{"name":"id","type":"long"}`
	tp.produceValues(tp.registerAvro("Row", id)+"\x02", tp.registerAvro("Row", id, `{"name":"n","type":"long","default":5}`)+"\x04\x06")
	checkRows(t, tp.readRows(), `{id:1}`, `{id:2,n:3}`)
}

func TestRenamedRecordWithAllEarlierFieldsKeepsItsColumns(t *testing.T) {
	const id, added = `{"name":"id","type":"long"}`, `{"name":"n","type":"long"}`
	for name, register := range map[string]func(tp *topic, isLater bool) string{
		avroFormat: func(tp *topic, isLater bool) string {
			if isLater {
				return tp.registerAvro("b.New", id, added) + "\x04\x06"
			}
			return tp.registerAvro("a.Old", id) + "\x02"
		},
		protobufFormat: func(tp *topic, isLater bool) string {
			if isLater {
				return tp.registerProtobuf(`syntax = "proto3"; package b; message New { int64 id = 1; int64 n = 2; }`) + "\x08\x02\x10\x03"
			}
			return tp.registerProtobuf(`syntax = "proto3"; package a; message Old { int64 id = 1; }`) + "\x08\x01"
		},
	} {
		t.Run(name, func(t *testing.T) {
			live, backfill := newTopic(t), newTopic(t)
			live.produceValues(register(live, false))
			live.produceValues(register(live, true))
			backfill.produceValues(register(backfill, false), register(backfill, true))
			for _, tp := range []*topic{live, backfill} {
				checkRows(t, tp.readRows(), `{_kafka_type:"a.Old",id:1}`, `{_kafka_type:"b.New",id:2,n:3}`)
			}
		})
	}
}

func TestRenamedRecordThatLacksAFieldIsAnotherEventType(t *testing.T) {
	tp := newTopic(t)
	tp.produceValues(tp.registerAvro("Old", `{"name":"id","type":"long"}`) + "\x02")
	tp.produceValues(tp.registerAvro("New", `{"name":"n","type":"long"}`) + "\x04")
	tp.checkColumns("New struct<n long>, id long")
}

func TestValueConvertsToAndFromAUnion(t *testing.T) {
	tp := newTopic(t)
	tp.produceValues(tp.registerAvro("Row", `{"name":"x","type":"long"}`) + "\x02")
	union := tp.registerAvro("Row", `{"name":"x","type":["string","long"]}`)
	tp.produceValues(union+"\x00\x02a", union+"\x02\x04")
	checkRows(t, tp.readRows(), `{x:{long:1},x_long:1}`, `{x:{string:"a"}}`, `{x:{long:2}}`)
	tp.produceValues(tp.registerAvro("Row", `{"name":"x","type":"string"}`) + "\x02b")
	checkRows(t, tp.readRows(), `{x:"1",x_long:1}`, `{x:"a",x_struct:{string:"a"}}`, `{x:"2",x_struct:{long:2}}`, `{x:"b"}`)
}

func TestMapIsFlaggedIfTwoKeysConvertToOne(t *testing.T) {
	tp := newTopic(t)
	encodeEntry := func(key string) string {
		return string(appendProtobufBytes(nil, 1, append(appendProtobufBytes(nil, 1, []byte(key)), 0x10, 5)))
	}
	byText := tp.registerProtobuf(`syntax = "proto3"; message Row { map<string, int64> m = 1; }`)
	tp.produceValues(byText+encodeEntry("1")+encodeEntry("2"), byText+encodeEntry("1")+encodeEntry("1.0"))
	tp.produceValues(tp.registerProtobuf(`syntax = "proto3"; message Row { map<int64, int64> m = 1; }`))
	checkRows(t, tp.readRows(), `{m:{1:5,2:5},m_2:{1:5,2:5}}`,
		`{_kafka_error:value: flagged, see _kafka_extra: m,_kafka_extra:{"m":{"1":5,"1.0":5}},m_2:{1.0:5,1:5}}`, `{m:{}}`)
}

// The first version's fields both have a column in the group of the second version's: one by number, and one by name.
func TestRenumberedFieldsLoseNoValueInHistory(t *testing.T) {
	tp := newTopic(t)
	tp.produceValues(tp.registerProtobuf(`syntax = "proto3"; message Row { int64 a = 1; int64 b = 2; }`) + "\x08\x01\x10\x02")
	tp.produceValues(tp.registerProtobuf(`syntax = "proto3"; message Row { string b = 1; }`) + "\x0a\x01x")
	tp.produceValues(tp.registerProtobuf(`syntax = "proto3"; message Row { double b = 1; }`))
	checkRows(t, tp.readRows()[:1], `{a:1,b:1,b_long:2}`)
}

func TestVersion1TableGainsTheRulesOfProtobuf(t *testing.T) {
	tp := newVersion1Topic(t)
	id := tp.registerProtobuf(`syntax = "proto2"; import "confluent/type/decimal.proto"; import "google/type/date.proto"; import "google/type/timeofday.proto";
		import "google/type/money.proto"; import "google/protobuf/duration.proto"; import "google/protobuf/any.proto";
		message Row {
			optional confluent.type.Decimal price = 1; repeated google.type.Date days = 2; map<string, google.type.TimeOfDay> times = 3;
			optional google.type.Money money = 4; optional google.protobuf.Duration took = 5; optional google.protobuf.Any any = 6; optional int32 n = 7 [default = 5];
			message Inner { optional int32 i = 1; }
		}`)
	value := id + "\x0a\x06\x0a\x02\x04\xd2\x18\x02" + "\x12\x07\x08\xea\x0f\x10\x03\x18\x0e" + "\x1a\x07\x0a\x01k\x12\x02\x08\x18" + "\x22\x02\x10\x09" + "\x2a\x02\x08\x03"
	tp.produceValues(value)
	tp.applySettings()
	tp.checkColumns("any json, days list<date>, money struct<currency_code string, nanos int, units long>, n int, price string, times map<time>, took struct<nanos int, seconds long>")
	const columns = `days:[2026-03-14],money:{currency_code:"",nanos:0,units:9},%sprice:"12.34",times:{k:86400000000},took:{nanos:0,seconds:3}`
	checkRows(t, tp.readHistory(), fmt.Sprintf("{"+columns+"}", ""))
	tp.produceValues(value + "\x32\x11\x0a\x0bt/Row.Inner\x12\x02\x08\x01")
	checkRows(t, tp.readRecords(), fmt.Sprintf("{"+columns+"}", "n:5,"), fmt.Sprintf(`{any:"{\"@type\":\"t/Row.Inner\",\"i\":1}",`+columns+"}", "n:5,"))
}

func TestDebeziumInfinityIsReplacedAndFlagged(t *testing.T) {
	t.Parallel()
	const maxDate, minDate = "9999-12-31", "0001-01-01"
	for _, c := range []struct {
		logicalName, avroType, connectType string
		value                              any
		columnType, expected               string
	}{
		{"Date", "int", "int32", int64(2146033979), "date", maxDate},
		{"Date", "int", "int32", int64(-2147472692), "date", maxDate},
		{"Date", "int", "int32", int64(-2147472691), "date", minDate},
		{"MicroTimestamp", "long", "int64", int64(math.MaxInt64), "timestamp", maxDate + "T00:00:00"},
		{"MicroTimestamp", "long", "int64", int64(math.MinInt64), "timestamp", minDate + "T00:00:00"},
		{"Timestamp", "long", "int64", int64(9223372036825200000), "timestamp", maxDate + "T00:00:00"},
		{"Timestamp", "long", "int64", int64(-9223372036832400000), "timestamp", minDate + "T00:00:00"},
		{"ZonedTimestamp", "string", "string", "infinity", "timestamptz", maxDate + "T00:00:00Z"},
		{"ZonedTimestamp", "string", "string", "-infinity", "timestamptz", minDate + "T00:00:00Z"},
	} {
		for format, encode := range map[string]func(*topic) string{
			avroFormat: func(tp *topic) string {
				typ, value := fmt.Sprintf(`{"type":%q,"connect.name":"io.debezium.time.%s"}`, c.avroType, c.logicalName), appendAvroBytes(nil, fmt.Sprint(c.value))
				if n, isNumber := c.value.(int64); isNumber {
					value = binary.AppendVarint(nil, n)
				}
				return tp.registerAvro("Row", `{"name":"x","type":`+typ+`}`, `{"name":"list","type":{"type":"array","items":`+typ+`}}`) + fmt.Sprintf("%s\x02%[1]s\x00", value)
			},
			connectFormat: func(*topic) string {
				return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"field":"x",%s},{"field":"list","type":"array","items":{%[1]s}}]},"payload":{"x":%s,"list":[%[2]s]}}`,
					fmt.Sprintf(`"type":%q,"name":"io.debezium.time.%s"`, c.connectType, c.logicalName), formatJSON(c.value))
			},
		} {
			t.Run(fmt.Sprint(c.logicalName, " ", c.value, " in ", format), func(t *testing.T) {
				tp := newVersion1Topic(t)
				tp.produceValues(encode(tp))
				tp.applySettings()
				tp.produceValues(encode(tp))
				tp.checkColumns(fmt.Sprintf("list list<%s>, x %[1]s", c.columnType))
				tp.history = slices.Concat(tp.history, tp.convertSegment(tp.history[0]), tp.convertSegment(tp.history[1]))
				for i, r := range tp.readHistory() {
					requireEqual(t, fmt.Sprint("row ", i), []any{r["x"], r[errorColumn], r[extraColumn] != nil},
						[]any{c.expected, "value: flagged, see _kafka_extra: list.element, x", true})
					if isFromVersion1 := i%2 == 0; format == avroFormat || !isFromVersion1 { // its JSON reader may have left the element null
						requireEqual(t, fmt.Sprint("list in row ", i), r["list"], []any{c.expected})
					}
				}
			})
		}
	}
}

func TestInfinityStaysInExtraWhenItsStructBecomesText(t *testing.T) {
	tp := newTopic(t)
	inner := formatAvroRecord("Inner", `{"name":"days","type":{"type":"array","items":{"type":"int","logicalType":"date"}}}`)
	tp.produceValues(tp.registerAvro("Row", `{"name":"x","type":`+inner+`}`) + string(binary.AppendVarint([]byte("\x04\x00"), 2146033979)) + "\x00")
	tp.setColumnType("json", "x")
	checkRows(t, tp.readHistory(), `{x:"{\"days\":[\"1970-01-01\",\"infinity\"]}"}`)
}

func TestEncryptedFieldHasItsCiphertextAndADoc(t *testing.T) {
	tp := newTopic(t)
	tp.setValueFormat(evolution.FormatOverride{Format: decode.Pinned, Schema: &schema.Source{
		Language: schema.Avro, Text: formatAvroRecord("Row", `{"name":"ssn","type":"string","confluent:tags":["PII"]}`), Encryption: &schema.Encryption{Tags: []string{"PII"}},
	}})
	tp.produceValues("\x08AQID")
	checkRows(t, tp.readRows(), `{ssn:"AQID"}`)
	requireEqual(t, "doc", tp.getMapping().Columns.FindColumn("ssn").Doc, schema.EncryptedFieldDoc)
}

func TestSuffixesFollowTheOrderOfVersions(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 2, 0}} {
		tp := newTopic(t)
		var versions []*version
		for i, typeName := range []string{"date", "boolean", "long"} {
			versions = append(versions, tp.registerVersion(avroFormat, i+1, parseFieldType("struct<a list<"+typeName+">>")))
		}
		for _, i := range order {
			tp.produceRecords(versions[i].encodeRecord(`{}`))
		}
		tp.checkColumns("a list<long>, a_2 list<date>, a_3 list<boolean>")
	}
}

func TestFlaggedMemberSurvivesChangesOfItsStructsType(t *testing.T) {
	for _, format := range declaredFormats {
		tp := newTopic(t)
		tp.setColumnType("long", "a.b.element")
		tp.produceRecords(tp.registerVersion(format, 1, parseFieldType("struct<a struct<b list<string>>>")).encodeRecord(`{"a":{"b":["1","N/A"]}}`))
		for i, typeName := range []string{"string", "long", "boolean"} {
			tp.produceRecords(tp.registerVersion(format, i+2, parseFieldType("struct<a "+typeName+">")).encodeRecord(`{}`))
			if r := tp.readHistory()[0]; !strings.Contains(fmt.Sprint(r[extraColumn]), "N/A") || r[errorColumn] == nil {
				t.Errorf("in %s, after a change to %s, the row is %s, expected N/A to be flagged", format, typeName, formatValue(r))
			}
		}
	}
}

func TestVersion1DateStructBecomesItsTextInAString(t *testing.T) {
	tp := newVersion1Topic(t)
	tp.produceRecords(tp.registerVersion(protobufFormat, 1, parseFieldType("struct<a date>")).encodeRecord(`{"a":"2026-03-14"}`))
	tp.setColumnType("string", "a")
	checkRows(t, tp.readRows(), `{a:"2026-03-14"}`)
}
