package protobuf

import (
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

func TestStructTextOfVersion1Columns(t *testing.T) {
	for _, c := range []struct{ typ, body, expected string }{
		{"confluent.type.Decimal", "\x0a\x02\x04\xd2\x10\x0a\x18\x02", "12.34"},
		{"confluent.type.Decimal", "\x0a\x01\xde\x18\x03", "-0.034"},
		{"confluent.type.Decimal", "", "0"},
		{"confluent.type.Decimal", "\x0a\x01\x01\x18\xff\xff\xff\x7f", ""},
		{"google.type.Date", "\x08\xea\x0f\x10\x03\x18\x0e", `"2026-03-14"`},
		{"google.type.Date", "\x08\x01\x10\x01\x18\x01", `"0001-01-01"`},
		{"google.type.Date", "\x08\xea\x0f\x10\x02\x18\x1d", ""},
		{"google.type.Date", "\x10\x03\x18\x0e", ""},
		{"google.type.TimeOfDay", "\x08\x09\x10\x1e\x20\x81\xca\xb5\xee\x01", `"09:30:00.5"`},
		{"google.type.TimeOfDay", "", `"00:00:00"`},
		{"google.type.TimeOfDay", "\x08\x18", `"24:00:00"`},
		{"google.type.TimeOfDay", "\x10\x3c", ""},
		{"OtherNumbers", "\x08\x01\x10\x01\x18\x01", ""},
		{"OtherTypes", "\x08\x01\x10\x01\x18\x01", ""},
	} {
		typ, err := parseSchema(t, proto3+`message M { `+c.typ+` a = 1; }
			message OtherNumbers { int32 day = 1; int32 month = 2; int32 year = 3; }
			message OtherTypes { int64 year = 1; int32 month = 2; int32 day = 3; }`).BuildType(0)
		requireNoError(t, err)
		table := schema.NewTable()
		binding, err := table.Bind(&typ.RecordType, schema.Writer{})
		requireNoError(t, err)
		builder := segment.NewBuilder(table.BuildLayout())
		read, err := typ.NewReader(builder, binding, format.Columns{})
		requireNoError(t, err)
		builder.BeginRow()
		requireNoError(t, read(encodeDelimited(1, []byte(c.body))))

		source := table.FindColumn("a")
		text, ok := AppendStructText([]byte("prefix:"), source, func(child *schema.Column) (segment.Value, bool) {
			return builder.GetColumn(source.ID).GetLastValue().GetChild(builder.GetColumn(child.ID))
		})
		if string(text) != "prefix:"+c.expected || ok != (c.expected != "") {
			t.Errorf("%s %x: %s, %t, expected %q", c.typ, c.body, text, ok, c.expected)
		}
	}
}
