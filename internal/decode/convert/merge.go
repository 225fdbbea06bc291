package convert

import (
	"bytes"
	"strconv"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// This file converts the values that a saved row has wholly or partly in _kafka_extra.

// mergeValue writes one value, which is in the source column as v, or in extra, or in both.
// It returns what _kafka_extra must still have of extra, or nil.
func (c *Converter) mergeValue(v segment.Value, isSet bool, extra *Extra) *Extra {
	if extra == nil || (isSet && c.source.isCopy(v, extra)) {
		c.Convert(v)
		return nil
	}
	whole := c.source.appendWholeValue(nil, v, isSet, extra)
	hasSameShape := c.source.ID == c.target.ID || (c.source.Kind == c.target.Kind && c.source.SemanticType == "" && c.target.SemanticType == "")
	if isSet && hasSameShape && c.source.isExtendedBy(v, extra) {
		if c.writeValue(v, extra) == json.Rejected {
			c.addFlag(format.Flag{ColumnID: c.target.ID})
			return NewExtra(whole)
		}
		if extra.IsEmpty() {
			return nil
		}
		return extra
	}
	switch c.writeExtraText(whole) {
	case json.Exact:
		return nil
	case json.Rejected:
		c.keepFlaggedValue(v, isSet, whole)
	}
	return NewExtra(whole)
}

// isCopy reports whether extra has nothing but v, as when v did not convert to a sibling.
func (s *Source) isCopy(v segment.Value, extra *Extra) bool {
	return bytes.Equal(s.AppendJSON(nil, v, nil), extra.AppendJSON(nil))
}

// appendWholeValue appends the JSON text of a value that is in the column as v, or in extra, or in both.
func (s *Source) appendWholeValue(b []byte, v segment.Value, isSet bool, extra *Extra) []byte {
	if !isSet {
		return extra.AppendJSON(b)
	}
	return s.AppendJSON(b, v, extra)
}

// keepFlaggedValue writes what the source column has of a value whose text stays in _kafka_extra, and flags what it lacks.
func (c *Converter) keepFlaggedValue(v segment.Value, isSet bool, text []byte) {
	flagCount, flagged := len(c.Flags.List), c.target
	isCopiedWhole := isSet && c.Language.IsJSON() && len(c.source.children) > 0 && c.source.Kind == c.target.Kind
	switch {
	case isCopiedWhole && !c.hasConnectEncoding(text) && c.getValueWriter().WriteParts(text, c.Flags):
		return // reading the list or map again has flagged its elements
	case isSet:
		c.writeValue(v, nil)
		c.Flags.List = c.Flags.List[:flagCount]
	case c.IsVersion1 && c.Language == schema.Connect && c.target.Type == c.source.Type:
		c.replaceInfinityText(text)
	}
	for isCopiedWhole && flagged.GetElement() != nil {
		flagged = flagged.GetElement()
	}
	c.addFlag(format.Flag{ColumnID: flagged.ID})
}

// replaceInfinityText writes a substitute if text is one of Debezium's encodings of an infinity.
func (c *Converter) replaceInfinityText(text []byte) {
	sign := format.GetTextInfinitySign(bytes.Trim(text, `"`))
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		sign = format.GetInfinitySign(c.target.Kind, n)
	}
	if sign != 0 && hasInfinities(c.target.Kind) {
		format.AppendInfinity(c.output, c.target.Kind, sign)
	}
}

// writeExtraText is writeOriginalText for text that is wholly or partly from _kafka_extra.
func (c *Converter) writeExtraText(text []byte) json.Outcome {
	if c.hasConnectEncoding(text) {
		return json.Rejected
	}
	return c.writeOriginalText(text)
}

// hasConnectEncoding reports whether text may have a decimal in base64, or a date or time as a number, which the JSON rules would misread.
func (c *Converter) hasConnectEncoding(text []byte) bool {
	isContainer := text[0] == '[' || text[0] == '{'
	if isContainer && c.target.Kind == schema.String {
		return false
	}
	return c.Language == schema.Connect && (isContainer || text[0] == '"') && c.source.containsWrittenType(func(t schema.Type) bool {
		return isDecimal(t) || t.SemanticType == schema.TimeOfDay || (isContainer && timeScales[t].origin != "")
	})
}
