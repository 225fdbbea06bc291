package json

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

func makeFlatOrder(i int) string {
	return fmt.Sprintf(`{"order_id":%d,"customer_id":%d,"uuid":"%08x-e89b-12d3-a456-426614174000","sku":"SKU-%d","quantity":%d,`+
		`"price":%d.%02d,"discount":0.%d,"currency":"EUR","country":"DE","status":"shipped","gift":%t,"email":"user%d@example.com",`+
		`"created_at":"2024-03-01T12:%02d:07.123Z","note":"please leave the parcel with the neighbours"}`,
		1e9+i, i*7919%100000, i*40503, i%977, i%9, i%500, i%100, i%30, i%3 == 0, i*31, i%60)
}

func makeNestedOrder(i int) string {
	item := fmt.Sprintf(`{"sku":"SKU-%d","qty":%d,"price":%d.5,"tags":["new","sale"]}`, i%977, i%9, i%500)
	return fmt.Sprintf(`{"id":%d,"customer":{"name":"User %d","address":{"city":"Berlin","zip":"%d","geo":{"lat":52.%d,"lon":13.%d}}},`+
		`"items":[%s],"stock":{"1001":4,"1002":7}}`, i, i, 10000+i, i*37, i*91, item+strings.Repeat(","+item, i%5))
}

func makeLogLine(i int) string {
	return fmt.Sprintf(`{"time":"2024-03-01T12:00:%02dZ","level":"error","host":"web-%d","message":"%s","stack":"%s"}`, i%60, i%20,
		strings.Repeat(`request to \"billing\" timed out after three tries; `, 6),
		strings.Repeat(`\tat com.example.shop.Checkout.pay(Checkout.java:120)\n`, 14))
}

func makeWideRecord(i int) string {
	var members []string
	for c := range 300 {
		members = append(members, fmt.Sprintf([]string{`"col_%d":%d`, `"col_%d":"v%d"`, `"col_%d":%d.25`}[c%3], c, (i+1)*c%9973))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func makeRecords(record func(int) string) (records [][]byte, meanSize int64) {
	for i := range 256 {
		records = append(records, []byte(record(i)))
		meanSize += int64(len(records[i]))
	}
	return records, meanSize / int64(len(records))
}

// BenchmarkRead times only the reader: it resets the columns before they fill a page.
func BenchmarkRead(b *testing.B) {
	for _, c := range []struct {
		name   string
		record func(int) string
		source func(records [][]byte) schema.Source
	}{
		{"flat", makeFlatOrder, inferSource}, {"nested", makeNestedOrder, inferSource}, {"log", makeLogLine, inferSource}, {"wide", makeWideRecord, inferSource},
		{"all-extra", makeFlatOrder, func([][]byte) schema.Source { return makeObjectSource("") }},
	} {
		b.Run(c.name, func(b *testing.B) {
			records, size := makeRecords(c.record)
			typ, table := getFirstType(b, c.source(records)), schema.NewTable()
			binding, err := table.Bind(&typ.RecordType, schema.Writer{})
			requireNoError(b, err)
			builder := segment.NewBuilder(table.BuildLayout())
			read, err := typ.NewReader(builder, binding, format.Columns{Extra: builder.GetColumn(schema.ExtraID)})
			requireNoError(b, err)
			b.SetBytes(size)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%len(records) == 0 {
					builder.Reset()
				}
				builder.BeginRow()
				if err := read(records[i%len(records)]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func inferSource(records [][]byte) schema.Source {
	return schema.Source{Language: schema.Inferred, Text: InferSchema("", records, format.Version2)}
}

// BenchmarkTokenizer is the lower bound for a reader built on jsontext: it converts and stores nothing.
func BenchmarkTokenizer(b *testing.B) {
	records, size := makeRecords(makeFlatOrder)
	d, buf, options := &jsontext.Decoder{}, &bytes.Buffer{}, jsontext.AllowDuplicateNames(true)
	b.SetBytes(size)
	for i := 0; b.Loop(); i++ {
		buf.Reset()
		buf.Write(records[i%len(records)])
		d.Reset(buf, options)
		for more := true; more; more = d.StackDepth() > 0 {
			if _, err := d.ReadToken(); err != nil {
				b.Fatal(err)
			}
		}
	}
}
