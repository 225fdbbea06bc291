package decode

import (
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// CanDecode reports whether frame decodes with the schema src.
func CanDecode(src schema.Source, frame format.Frame) bool {
	doc, err := ParseSchema(src, format.MaxVersion)
	if err != nil {
		return false
	}
	index, payload, err := doc.SelectType(frame)
	if err != nil || index < 0 {
		return err == nil
	}
	t, err := doc.BuildType(index)
	if err != nil {
		return false
	}
	columns := schema.NewTable()
	binding, err := columns.Bind(&t.RecordType, schema.Writer{})
	if err != nil {
		return false
	}
	b := segment.NewBuilder(columns.BuildLayout())
	read, err := t.NewReader(b, binding, format.Columns{Flags: new(format.Flags)})
	b.BeginRow()
	return err == nil && read(payload) == nil
}

// ListTypeNames returns the full names of the types in the schema src.
func ListTypeNames(src schema.Source) (names []string) {
	doc, err := ParseSchema(src, format.MaxVersion)
	for index := 0; err == nil && index < doc.Len(); index++ {
		if t, err := doc.BuildType(index); err == nil {
			names = append(names, t.Name)
		}
	}
	return names
}
