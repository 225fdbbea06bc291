package decode

import (
	"errors"
	"maps"

	"github.com/frazil-io/frazil/internal/decode/convert"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// compileType compiles the reader of one type of w. It writes each field to the column that binding
// has for it, and then converts the value to the field's primary column if that is another.
func (p *partReader) compileType(w *compiledWriter, typeIndex int, binding schema.Binding) (*compiledType, error) {
	t, err := w.doc.BuildType(typeIndex)
	if err != nil {
		return nil, err
	}
	c := &compiledType{writerNumber: int64(w.Number)}
	if t.Name != "" {
		c.name = []byte(t.Name)
	}
	ids := append([]int{binding.Root}, binding.IDs...)
	p.addScratchColumns(ids)
	c.read, err = t.NewReader(p.builder, binding, format.Columns{Extra: p.extraColumn, Flags: p.flags, Index: p.mapping.Index})
	if conversions := p.compileConversions(ids, w.Source.Language); len(conversions) > 0 && err == nil {
		c.read = appendConversions(c.read, conversions)
	}
	return c, err
}

// addScratchColumns adds the hidden columns among ids, in which parents come first, to the builder.
func (p *partReader) addScratchColumns(ids []int) {
	for _, id := range ids {
		if c := p.mapping.Index.GetColumn(id); c != nil && p.builder.GetColumn(id) == nil {
			var parent *segment.Column
			if definition := p.mapping.Index.GetParent(id); definition != nil {
				parent = p.builder.GetColumn(definition.ID)
			}
			p.builder.AddScratchColumns(parent, c.BuildLayout())
		}
	}
}

// A conversion fills a primary column from a sibling.
type conversion struct {
	source    *segment.Column
	converter *convert.Converter
}

func (p *partReader) compileConversions(boundIDs []int, language schema.Language) (conversions []conversion) {
	index, isBound := p.mapping.Index, make(map[int]bool, len(boundIDs))
	for _, id := range boundIDs {
		isBound[id] = true
	}
	config := &convert.Config{GetSourceColumn: p.builder.GetColumn, Builder: p.builder, Index: index, Flags: p.flags}
	config.Writer = convert.Writer{Language: language, IsBound: maps.Clone(isBound)}
	for _, id := range boundIDs {
		// A writer that binds both columns has them as different fields.
		if c := index.GetColumn(id); c != nil && index.IsVisible(c.PrimaryID) && !isBound[c.PrimaryID] {
			converter := config.NewConverter(convert.NewWriterSource(c, p.builder.GetColumn, config.Writer), index.GetColumn(c.PrimaryID))
			conversions = append(conversions, conversion{p.builder.GetColumn(id), converter})
			isBound[c.PrimaryID] = true
		}
	}
	return conversions
}

func appendConversions(read format.Reader, conversions []conversion) format.Reader {
	return func(payload []byte) error {
		err := read(payload)
		if err != nil && !errors.Is(err, format.ErrNeedsInference) {
			return err
		}
		for _, c := range conversions {
			for i, end := c.source.ListRowValues(); i < end; i++ {
				v := c.source.GetValue(i)
				v.GetParent().WriteWithin(func() { c.converter.Convert(v) })
			}
		}
		return err
	}
}
