package protobuf

import (
	"fmt"
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

func buildFlatWorkload(t testingT) (string, []byte) {
	const text = proto3 + `message Order {
		int64 id = 1; string order_uuid = 2; int64 customer_id = 3; string email = 4; string sku = 5; int32 quantity = 6;
		double price = 7; string currency = 8; string country = 9; Status status = 10; bool gift = 11;
		google.protobuf.Timestamp created = 12; optional string coupon = 13; string city = 14;
	}
	enum Status { NEW = 0; PAID = 1; }`
	return text, encodeRecord(t, text, `id: 81234567 order_uuid: "3f2b8c1e-9d4a-4c7b-a1e5-6f0d2b9c8e71" customer_id: 412345
		email: "someone.long@example.com" sku: "SKU-0012345" quantity: 3 price: 59.9 currency: "EUR" country: "DE" status: PAID
		gift: true created { seconds: 1767225600 nanos: 123000000 } coupon: "WINTER-10" city: "Hamburg"`)
}

func buildNestedWorkload(t testingT) (string, []byte) {
	const text = proto3 + `
		message Order { int64 id = 1; Customer customer = 2; repeated Line lines = 3; map<string, string> labels = 4; repeated int32 scores = 5; }
		message Customer { string name = 1; Address address = 2; oneof contact { string email = 3; string phone = 4; } }
		message Address { string street = 1; string city = 2; double lat = 3; double lon = 4; }
		message Line { string sku = 1; int32 quantity = 2; double price = 3; repeated string tags = 4; }`
	return text, encodeRecord(t, text, `id: 81234567 scores: [1, 20, 300, 4000]
		customer { name: "Ada Example" email: "ada@example.com" address { street: "1 Harbour Road" city: "Hamburg" lat: 53.5 lon: 10 } }
		labels { key: "channel" value: "web" } labels { key: "campaign" value: "winter" }`+
		strings.Repeat(`lines { sku: "SKU-0012345" quantity: 2 price: 9.5 tags: ["sale", "fragile"] }`, 4))
}

func buildWideWorkload(t testingT) (string, []byte) {
	types := [][2]string{{"int64", "1234567"}, {"string", `"some value"`}, {"double", "1.5"}, {"int32", "42"}, {"bool", "true"}}
	text, value := proto3+"message Wide {", ""
	for i := 1; i <= 300; i++ {
		text += fmt.Sprintf("%s f%d = %[2]d;", types[i%len(types)][0], i)
		value += fmt.Sprintf("f%d: %s ", i, types[i%len(types)][1])
	}
	text += "}"
	return text, encodeRecord(t, text, value)
}

func buildJSONWorkload(t testingT) (string, []byte) {
	const text = proto3 + `message Event { google.protobuf.Struct properties = 1; }`
	value := ""
	for _, key := range strings.Fields("page referrer browser locale campaign") {
		value += fmt.Sprintf(`fields { key: %q value { string_value: "some value or other" } }`, key)
	}
	return text, encodeRecord(t, text, "properties {"+value+"}")
}

func buildLogicalWorkload(t testingT) (string, []byte) {
	const text = proto3 + `message Payment {
		confluent.type.Decimal amount = 1 ` + decimalOption + `; confluent.type.Decimal fee = 2 ` + decimalOption + `;
		google.type.Date day = 3; google.type.TimeOfDay time = 4;
	}`
	return text, encodeRecord(t, text, `amount { value: "\x04\xd2" precision: 4 scale: 2 } fee { value: "\x05" precision: 1 scale: 1 }
		day { year: 2026 month: 3 day: 14 } time { hours: 9 minutes: 30 }`)
}

var workloads = []struct {
	name  string
	build func(testingT) (string, []byte)
}{{"flat", buildFlatWorkload}, {"nested", buildNestedWorkload}, {"wide", buildWideWorkload}, {"json", buildJSONWorkload}, {"logical", buildLogicalWorkload}}

// newRecordReader returns a function that selects and reads one record. It never ends
// a row, so no page is encoded and only the reader is measured.
func newRecordReader(t testingT, text string, record []byte, version format.Version) func() {
	doc, err := Parse(schema.Source{Text: text}, version)
	requireNoError(t, err)
	table := schema.NewTable()
	typ, err := doc.BuildType(0)
	requireNoError(t, err)
	binding, err := table.Bind(&typ.RecordType, schema.Writer{})
	requireNoError(t, err)
	builder := segment.NewBuilder(table.BuildLayout())
	read, err := typ.NewReader(builder, binding, format.Columns{Flags: new(format.Flags)})
	requireNoError(t, err)
	frame, rowCount := format.Frame{Payload: append([]byte{2, 0}, record...)}, 0
	return func() {
		rowCount++
		if rowCount%512 == 0 {
			builder.Reset()
		}
		builder.BeginRow()
		_, payload, err := doc.SelectType(frame)
		if err == nil {
			err = read(payload)
		}
		if err != nil {
			t.Fatalf("%v", err)
		}
	}
}

func BenchmarkReader(b *testing.B) {
	for _, workload := range workloads {
		for _, version := range allVersions {
			b.Run(fmt.Sprint(workload.name, "/version=", version), func(b *testing.B) {
				text, record := workload.build(b)
				readRecord := newRecordReader(b, text, record, version)
				b.SetBytes(int64(len(record)))
				b.ReportAllocs()
				for b.Loop() {
					readRecord()
				}
				b.ReportMetric(float64(len(record)), "bytes/record")
			})
		}
	}
}

func TestSelectingAndReadingAllocateNothing(t *testing.T) {
	for _, workload := range workloads {
		text, record := workload.build(t)
		readRecord := newRecordReader(t, text, record, format.MaxVersion)
		for range 1024 { // until the columns have grown
			readRecord()
		}
		if n := testing.AllocsPerRun(100, readRecord); n != 0 {
			t.Errorf("%s: %v allocations per record, expected 0", workload.name, n)
		}
	}
}
