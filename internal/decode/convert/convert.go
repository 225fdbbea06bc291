// Package convert converts the values of one column to the type of another, exactly or not at all. The decoder
// uses it to fill a field's primary column, and to move saved rows to the columns of a later mapping.
//
// Its results are stored in segment bytes, so they are part of [format.Version2].
package convert

import (
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// Config has what all the converters from one writer to one builder share.
type Config struct {
	// GetSourceColumn finds the values of a source column by id.
	GetSourceColumn func(id int) *segment.Column
	// Builder has the target columns, and Index their definitions.
	Builder *segment.Builder
	Index   *schema.ColumnIndex
	// Flags receives the values that do not convert.
	Flags *format.Flags
	Writer
}

// A Converter writes the values of one source column to one target column. It is not safe for concurrent use.
type Converter struct {
	*Config
	source *Source
	target *schema.Column
	output *segment.Column

	// The remaining fields are created on first use.
	converters  map[[2]int]*Converter // by source and target id
	members     []member
	valueWriter *json.ValueWriter
	restorer    *restorer
	text        []byte
}

// NewConverter returns a converter from source to target. To convert a row, both are structs with the id 0.
func (config *Config) NewConverter(source *Source, target *schema.Column) *Converter {
	return &Converter{Config: config, source: source, target: target, output: config.Builder.GetColumn(target.ID)}
}

func (c *Converter) getConverter(source *Source, target *schema.Column) *Converter {
	key := [2]int{source.ID, target.ID}
	if c.converters[key] == nil {
		if c.converters == nil {
			c.converters = map[[2]int]*Converter{}
		}
		c.converters[key] = c.NewConverter(source, target)
	}
	return c.converters[key]
}

func (c *Converter) getValueWriter() *json.ValueWriter {
	if c.valueWriter == nil {
		c.valueWriter = json.NewValueWriter(c.target, c.Builder.GetColumn)
	}
	return c.valueWriter
}

// writeJSON appends a JSON value by the rules of the JSON reader.
func (c *Converter) writeJSON(text []byte) json.Outcome {
	outcome := c.getValueWriter().Write(text)
	if outcome == json.Truncated && len(c.target.Children) > 0 && !c.Language.IsJSON() { // only JSON may have undeclared members
		c.output.Unset()
		return json.Rejected
	}
	return outcome
}

// Convert appends v to the target column, or flags it.
func (c *Converter) Convert(v segment.Value) {
	if c.IsVersion1 && c.replaceInfinity(v) {
		return
	}
	switch c.writeValue(v, nil) {
	case json.Rejected:
		c.addFlag(format.Flag{ColumnID: c.target.ID, Path: v.GetPath(), JSON: c.source.AppendJSON(nil, v, nil)})
	case json.Truncated:
		c.addFlag(format.Flag{IsTruncation: true, Path: v.GetPath(), JSON: c.source.AppendJSON(nil, v, nil)})
	}
}

// ConvertRow appends the values of a saved row to the builder's current row. It removes those that
// now have a column from extra, the row's _kafka_extra, and flags those that still have none.
func (c *Converter) ConvertRow(row segment.Value, extra *Extra) { c.convertMembers(row, extra) }

func (c *Converter) addFlag(f format.Flag) { c.Flags.List = append(c.Flags.List, f) }

// writeValue appends v, and flags the parts of it that do not convert. extra, if not nil, has members or entries of v.
// If the result is [json.Rejected], it has appended and flagged nothing.
func (c *Converter) writeValue(v segment.Value, extra *Extra) json.Outcome {
	isSourceUnion, isTargetUnion := c.source.SemanticType == schema.Union, c.target.SemanticType == schema.Union
	switch {
	case isSourceUnion && c.source.ID != c.target.ID:
		if branch, value, isSet := c.source.findBranch(v); isSet {
			return c.getConverter(branch, c.target).writeValue(value, nil)
		}
		return json.Exact
	case c.source.original != nil && c.source.ID != c.target.ID && (c.source.Kind == schema.String || c.source.Kind == schema.Binary):
		c.text = c.source.appendPrimitive(c.text[:0], v)
		return c.writeOriginalText(c.text)
	case isTargetUnion && !isSourceUnion:
		return c.writeBranch(v)
	case len(c.target.Children) == 0:
		return c.writePrimitive(v)
	case c.source.Kind != c.target.Kind:
		return c.writeOtherContainer(v)
	}
	flagCount := len(c.Flags.List)
	c.output.Begin()
	if c.target.Kind == schema.Struct {
		c.convertMembers(v, extra)
	} else if !c.convertEntries(v, extra) {
		c.discardValue(flagCount)
		return json.Rejected
	}
	return json.Exact
}

// discardValue removes the value that was appended last, and the flags from index firstFlag on.
func (c *Converter) discardValue(firstFlag int) {
	c.output.Unset()
	c.Flags.List = c.Flags.List[:firstFlag]
}

// writeWholeValue is writeValue, but rejects v if a part of it does not convert.
func (c *Converter) writeWholeValue(v segment.Value) json.Outcome {
	flagCount := len(c.Flags.List)
	outcome := c.writeValue(v, nil)
	if len(c.Flags.List) > flagCount {
		c.discardValue(flagCount)
		return json.Rejected
	}
	return outcome
}

// writeOtherContainer writes v to a struct, list or map when it has another kind. That requires their JSON to have the same form.
func (c *Converter) writeOtherContainer(v segment.Value) json.Outcome {
	if (c.source.SemanticType != schema.JSONText && len(c.source.children) == 0) || c.source.containsWrittenType(isBinary) {
		return json.Rejected
	}
	return c.writeAsJSON(v)
}

// writeBranch writes v to the member of a union that has its type, or else to the first to which it converts.
func (c *Converter) writeBranch(v segment.Value) json.Outcome {
	c.output.Begin()
	for _, requiresSameType := range []bool{true, false} {
		for _, branch := range c.target.Children {
			if branch.PrimaryID != 0 || (branch.Type == c.source.Type) != requiresSameType {
				continue
			}
			converter := c.getConverter(c.source, branch)
			if converter.writeWholeValue(v) == json.Exact {
				return json.Exact
			}
			converter.output.Unset()
		}
	}
	c.output.Unset()
	return json.Rejected
}

// convertEntries reports whether the list or map fits the row, and its keys convert to distinct keys.
func (c *Converter) convertEntries(v segment.Value, extra *Extra) bool {
	element := c.getConverter(c.source.getElement(), c.target.GetElement())
	entries, first, end := v.ListEntries()
	for i := first; i < end; i++ {
		entry := entries.GetValue(i)
		if c.output.BeginEntry() != nil {
			return false
		}
		if c.target.Kind == schema.Map {
			key, _ := entry.GetChild(c.source.children[0].values)
			if c.getConverter(c.source.children[0], c.target.Children[0]).writeValue(key, nil) != json.Exact {
				return false
			}
		}
		value, isSet := entry.GetChild(element.source.values)
		if flagged := extra.getEntry(i - first); flagged != nil {
			extra.setMember(FormatEntryKey(i-first), element.mergeValue(value, isSet, flagged))
		} else if isSet {
			element.Convert(value)
		}
	}
	if c.target.Kind == schema.List {
		return true
	}
	c.output.EndMap()
	_, firstOutput, endOutput := c.output.GetLastValue().ListEntries()
	return endOutput-firstOutput == end-first
}
