package format

import (
	"errors"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// NewReader compiles a reader that writes each field of t to the column of b that binding specifies.
// It sets the fields GetColumn, GetColumnByID and SkipValidation of output.
func (t *Type) NewReader(b *segment.Builder, binding schema.Binding, output Columns) (Reader, error) {
	columns := make(map[*schema.Field]*segment.Column, len(binding.IDs))
	for f := range t.AllFields() {
		if len(columns) == len(binding.IDs) || b.GetColumn(binding.IDs[len(columns)]) == nil {
			return nil, errors.New("the schema does not match the columns stored for it")
		}
		columns[f] = b.GetColumn(binding.IDs[len(columns)])
	}
	output.GetColumn, output.GetColumnByID = func(f *schema.Field) *segment.Column { return columns[f] }, b.GetColumn
	output.SkipValidation = b.GetColumn(schema.ErrorID).IsSkipped() && b.GetColumn(schema.ValueID).IsSkipped()
	read := t.Compile(output)
	if binding.Root == 0 {
		return read, nil
	}
	root := b.GetColumn(binding.Root)
	return func(payload []byte) error {
		root.Begin()
		return read(payload)
	}, nil
}

// GetFixedColumn returns the column that receives the values of f because a user has fixed
// its type, or nil. A reader may write to it instead of to the field's own column.
func (c *Columns) GetFixedColumn(f *schema.Field) *schema.Column {
	if c.Index == nil {
		return nil
	}
	if primary := c.Index.GetPrimary(c.GetColumn(f).GetID()); primary.FixedPath != "" && c.Index.IsVisible(primary.ID) {
		return primary
	}
	return nil
}
