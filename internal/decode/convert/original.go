package convert

import (
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// Where a type is fixed, a saved row lacks the column that its writer binds. The JSON text of a value does not
// tell binary data from a string, or a decimal from a double, so the value first gets that column's type again.

// A restorer reads JSON text into a column that the writer binds, in a builder of its own, and converts it from there.
type restorer struct {
	builder   *segment.Builder
	writer    *json.ValueWriter
	converter *Converter
}

func (c *Converter) getRestorer() *restorer {
	if c.restorer == nil {
		config, original := *c.Config, c.source.original
		builder := segment.NewBuilder(original.BuildLayout())
		config.GetSourceColumn = builder.GetColumn
		c.restorer = &restorer{builder, json.NewValueWriter(original, builder.GetColumn), config.NewConverter(NewSource(original, builder.GetColumn), c.target)}
	}
	return c.restorer
}

// writeOriginalText appends the value that a writer has given, whose JSON text is text. If it rejects that, it flags nothing.
func (c *Converter) writeOriginalText(text []byte) json.Outcome {
	if c.source.original != nil && c.Language != schema.JSONSchema && c.source.original.SemanticType != schema.Union {
		r := c.getRestorer()
		r.builder.Reset()
		r.builder.BeginRow()
		if r.writer.Write(text) == json.Exact && r.converter.source.values.IsSet() {
			return r.converter.writeWholeValue(r.converter.source.values.GetLastValue())
		}
	}
	keepsText := c.target.SemanticType == schema.JSONText || (c.target.Kind == schema.String && text[0] != '"')
	if !keepsText && !c.Language.IsJSON() && c.source.containsWrittenType(isBinary) {
		return json.Rejected // base64 must not be read as another type
	}
	if c.target.SemanticType == schema.Union {
		return c.writeBranchText(text)
	}
	return c.writeJSON(text)
}

// writeBranchText writes a JSON value to the first member of a union that has its JSON type, or else to the first to which it converts.
func (c *Converter) writeBranchText(text []byte) json.Outcome {
	c.output.Begin()
	for _, allowsConversion := range []bool{false, true} {
		for _, branch := range c.target.Children {
			if branch.PrimaryID != 0 || ((branch.Kind == schema.String) != (text[0] == '"')) != allowsConversion {
				continue
			}
			converter := c.getConverter(c.source, branch)
			if converter.writeJSON(text) == json.Exact {
				return json.Exact
			}
			converter.output.Unset()
		}
	}
	c.output.Unset()
	return json.Rejected
}
