package convert

import (
	"math"
	"math/big"
	"strconv"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/decode/protobuf"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A timeScale is what the integers of a date or time column count from, and their unit.
type timeScale struct {
	origin       string
	nanosPerUnit int64
}

var timeScales = map[schema.Type]timeScale{
	{Kind: schema.Date}:                                       {"local", format.MicrosPerDay * 1000},
	{Kind: schema.Timestamp}:                                  {"local", 1000},
	{Kind: schema.TimestampTZ}:                                {"UTC", 1000},
	{Kind: schema.Long, SemanticType: schema.LocalEpochNanos}: {"local", 1},
	{Kind: schema.Long, SemanticType: schema.EpochNanos}:      {"UTC", 1},
	{Kind: schema.Long, SemanticType: schema.TimeOfDay}:       {"midnight", 1000},
	{Kind: schema.Long, SemanticType: schema.TimeOfDayNanos}:  {"midnight", 1},
}

// writeTime converts n between two scales with one origin.
func (c *Converter) writeTime(n int64, from, to timeScale) json.Outcome {
	if from.nanosPerUnit >= to.nanosPerUnit {
		factor := from.nanosPerUnit / to.nanosPerUnit
		if n > math.MaxInt64/factor || n < math.MinInt64/factor {
			return json.Rejected
		}
		c.output.AppendInt(n * factor)
		return json.Exact
	}
	switch divisor := to.nanosPerUnit / from.nanosPerUnit; {
	case n%divisor == 0:
		c.output.AppendInt(n / divisor)
		return json.Exact
	case c.target.Kind == schema.Timestamp || c.target.Kind == schema.TimestampTZ:
		c.output.AppendInt(n/divisor + n>>63) // rounded down, as text is
		return json.Truncated
	default:
		return json.Rejected
	}
}

// writePrimitive appends v to a target that is a primitive. Apart from the cases here, the
// rules are those by which a JSON value is converted, applied to the JSON text of v.
func (c *Converter) writePrimitive(v segment.Value) json.Outcome {
	source, target := c.source, c.target
	from, to := timeScales[source.Type], timeScales[target.Type]
	switch {
	case source.Type == target.Type && source.Unit == target.Unit, source.ID == target.ID:
		c.output.AppendValue(v)
		return json.Exact
	case isBinary(source.Type) && isPlainString(target.Type), isPlainString(source.Type) && isBinary(target.Type) && !c.isTargetBase64():
		if !format.IsValidUTF8(v.GetBytes()) {
			return json.Rejected
		}
		c.output.AppendBytes(v.GetBytes())
		return json.Exact
	case from.origin != "" && from.origin == to.origin && (!source.isEpochNumber() || target.Unit == ""):
		return c.writeTime(v.GetInt(), from, to)
	case target.Kind == schema.Long && to.origin != "" && !c.Index.IsFixed(target.ID) && source.Kind != schema.String && source.Kind != schema.Struct:
		return json.Rejected // the unit of a plain number is not known
	case source.Kind == schema.Long && from.origin != "" && to.origin != "":
		return json.Rejected // it counts from another origin
	case isBinary(source.Type) && target.SemanticType != schema.JSONText:
		return json.Rejected
	default:
		return c.writeAsJSON(v)
	}
}

// isTargetBase64 reports whether a binary target takes a string as base64, as the JSON reader does for a fixed type.
func (c *Converter) isTargetBase64() bool { return c.Language.IsJSON() && c.Index.IsFixed(c.target.ID) }

func hasInfinities(kind schema.Kind) bool {
	return kind == schema.Date || kind == schema.Timestamp || kind == schema.TimestampTZ
}

// replaceInfinity reports whether v is Debezium's encoding of an infinity. If so, it writes a substitute where the column has one, and flags v.
func (c *Converter) replaceInfinity(v segment.Value) bool {
	if !hasInfinities(c.source.Kind) || c.Language == schema.Protobuf {
		return false
	}
	sign := format.GetInfinitySign(c.source.Kind, v.GetInt())
	if sign == 0 {
		return false
	}
	if c.target.Type == c.source.Type {
		format.AppendInfinity(c.output, c.target.Kind, sign)
	}
	c.addFlag(format.Flag{ColumnID: c.target.ID, Path: v.GetPath(), JSON: []byte(format.FormatInfinity(sign))})
	return true
}

func (c *Converter) writeAsJSON(v segment.Value) json.Outcome {
	isKnownStruct := false
	// Mapping version 1 stored some Protobuf messages as structs, which are now hidden. A struct that is still written becomes an object in a string.
	isObjectText := c.target.Kind == schema.String && c.target.SemanticType != schema.DecimalText && (!c.IsVersion1 || c.Index.IsVisible(c.source.ID))
	if c.source.Kind == schema.Struct && len(c.target.Children) == 0 && !isObjectText {
		c.text, isKnownStruct = protobuf.AppendStructText(c.text[:0], c.source.Column, func(member *schema.Column) (segment.Value, bool) {
			return v.GetChild(c.GetSourceColumn(member.ID))
		})
	}
	if !isKnownStruct {
		c.text = c.source.AppendJSON(c.text[:0], v, nil)
	}
	if bitSize := floatBitSizes[c.target.Kind]; bitSize > 0 && isDecimal(c.source.Type) && !isShortestFloat(c.text, bitSize) {
		return json.Rejected
	}
	return c.writeJSON(c.text)
}

var floatBitSizes = map[schema.Kind]int{schema.Float: 32, schema.Double: 64}

// isShortestFloat reports whether the float that is nearest to a decimal prints as that decimal.
func isShortestFloat(decimal []byte, bitSize int) bool {
	f, err := strconv.ParseFloat(string(decimal), bitSize)
	if err != nil {
		return false
	}
	exact, isNumber := new(big.Rat).SetString(string(decimal))
	printed, isFinite := new(big.Rat).SetString(strconv.FormatFloat(f, 'f', -1, bitSize))
	return isNumber && isFinite && exact.Cmp(printed) == 0
}
