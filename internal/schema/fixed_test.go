package schema_test

import (
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/schema"
)

func TestParseFixedType(t *testing.T) {
	for text, expected := range map[string]schema.FixedType{
		"LONG":             {Type: schema.Type{Kind: schema.Long}},
		"decimal(38, 38)":  {Type: schema.Type{Kind: schema.Decimal, Precision: 38, Scale: 38}},
		"fixed[16]":        {Type: schema.Type{Kind: schema.Binary}},
		"timestamp:us":     {Type: schema.Type{Kind: schema.Timestamp}, Unit: schema.Microseconds},
		" timestamptz: s ": {Type: schema.Type{Kind: schema.TimestampTZ}, Unit: schema.Seconds},
	} {
		if actual, err := schema.ParseFixedType(text); err != nil || actual != expected {
			t.Errorf("%q gives %v and %v, expected %v", text, actual, err, expected)
		}
	}
	for _, text := range []string{"", "auto", "struct", "decimal", "decimal(0,0)", "decimal(39,0)", "decimal(2,3)", "timestamptz:ns", "timestamptz:", "long:ms"} {
		if _, err := schema.ParseFixedType(text); err == nil || !strings.Contains(err.Error(), `"`+text+`"`) {
			t.Errorf("%q gives the error %v, expected one that quotes it", text, err)
		}
	}
}

// FuzzParseFixedType checks that any accepted type gives a field exactly one column, of that type.
func FuzzParseFixedType(f *testing.F) {
	for _, seed := range []string{"decimal(12,2)", "timestamptz:ms", "json", "fixed(4)", "time"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fixed, err := schema.ParseFixedType(text)
		if err != nil {
			return
		}
		table := schema.NewTable()
		table.IsVersion2, table.FixedTypes = true, map[string]string{"a": text}
		_, err = table.Bind(&schema.RecordType{Fields: []*schema.Field{{Name: "a", Type: schema.Type{Kind: schema.Long}}}}, schema.Writer{})
		if err != nil || len(table.Values) != 1 || table.Values[0].Type != fixed.Type || table.BuildLayout().Leaves[0].ID != table.Values[0].ID {
			t.Errorf("columns = %v and error = %v, expected one column of type %v", table.Values, err, fixed)
		}
	})
}
