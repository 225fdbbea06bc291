package verify

import (
	"encoding/json"
	"math"
	"time"
	"uuid"

	"github.com/twmb/avro"

	"github.com/frazil-io/frazil/internal/schema"
)

// avroOptions make the library pass the underlying value of each type that can have a logical type to applyAvroLogicalType.
var avroOptions = func() []avro.SchemaOpt {
	options := []avro.SchemaOpt{avro.WithLaxNames(nil)}
	for _, name := range []string{"int", "long", "string", "bytes", "fixed", "record"} {
		options = append(options, avro.CustomType{AvroType: name, Decode: applyAvroLogicalType})
	}
	return options
}()

func compileAvro(src schema.Source) decoder {
	var cache avro.SchemaCache
	var parsed *avro.Schema
	for _, part := range append(src.References, schema.Reference{Text: src.Text}) {
		var err error
		parsed, err = cache.Parse(removeFieldAttributes(part.Text), avroOptions...)
		if err != nil {
			return newFailingDecoder(errRejected)
		}
	}
	return decoder{read: func(payload, _ []byte) (value any, err error) {
		if rest, err := parsed.Decode(payload, &value); err != nil || len(rest) > 0 {
			return nil, errRejected
		}
		return value, nil
	}}
}

// removeFieldAttributes returns the schema with only a name and a type in each field. No other attribute affects a
// writer's records, but the library rejects an invalid default, and applies a logicalType that Avro ignores there.
func removeFieldAttributes(text string) string {
	var visit func(node any)
	visit = func(node any) {
		switch node := node.(type) {
		case []any:
			for _, branch := range node {
				visit(branch)
			}
		case map[string]any:
			fields, _ := node["fields"].([]any)
			for i, field := range fields {
				if attributes, ok := field.(map[string]any); ok {
					fields[i] = map[string]any{"name": attributes["name"], "type": attributes["type"]}
				}
			}
			visit([]any{fields, node["type"], node["items"], node["values"]})
		}
	}
	root, err := parseJSON([]byte(text))
	if err != nil {
		return text
	}
	visit(root)
	reduced, _ := json.Marshal(root) // a parsed value has no unsupported type
	return string(reduced)
}

// applyAvroLogicalType applies the logicalType or connect.name of node to its underlying value.
func applyAvroLogicalType(value any, node *avro.SchemaNode) (any, error) {
	connectName, _ := node.Props["connect.name"].(string)
	switch v := value.(type) {
	case int32:
		return applyAvroTimeUnit(int64(v), value, node.LogicalType, connectName), nil
	case int64:
		return applyAvroTimeUnit(v, value, node.LogicalType, connectName), nil
	case string:
		if connectName == zonedTimestampName {
			return decodeTemporalText(v, zonedTimestamp), nil
		}
	case []byte:
		return applyAvroBytesType(v, node, connectName)
	case map[string]any:
		scale, hasScale := v["scale"].(int32)
		unscaled, hasValue := v["value"].([]byte)
		if hasScale && hasValue && len(v) == 2 && (connectName == variableDecimalName || node.Namespace+"."+node.Name == variableDecimalName) {
			return logical{newDecimal(unscaled, int64(scale)), v}, nil
		}
	}
	return value, nil
}

// applyAvroTimeUnit applies the first of names that is valid for encoded, an int32 or int64 whose value is count.
func applyAvroTimeUnit(count int64, encoded any, names ...string) any {
	_, isInt := encoded.(int32)
	for _, name := range names {
		if name == "" {
			continue
		}
		unit, ok := timeUnits[name]
		if needsInt := unit.kind == calendarDate || unit == (timeUnit{timeOfDay, time.Millisecond}); ok && needsInt == isInt {
			return logical{unit.decodeCount(count), encoded}
		}
	}
	return encoded
}

// bigDecimalSchema is the content of a big-decimal.
var bigDecimalSchema = avro.MustParse(`{"type":"record","name":"D","fields":[{"name":"Unscaled","type":"bytes"},{"name":"Scale","type":"int"}]}`)

func applyAvroBytesType(encoded []byte, node *avro.SchemaNode, connectName string) (any, error) {
	isFixed := node.Type == "fixed"
	parameters, hasParameters := node.Props["connect.parameters"].(map[string]any)
	switch {
	case connectName == decimalName && hasParameters && !isFixed:
		scale, _ := toInteger(parameters["scale"])
		return logical{newDecimal(encoded, scale), encoded}, nil
	case connectName == decimalName && !isFixed,
		node.LogicalType == "decimal" && node.Precision > 0 && node.Scale >= 0 && node.Scale <= node.Precision &&
			(!isFixed || float64(node.Precision) <= float64(8*node.Size-1)*math.Log10(2)):
		return logical{newDecimal(encoded, int64(node.Scale)), encoded}, nil
	case node.LogicalType == "big-decimal" && !isFixed:
		var content struct {
			Unscaled []byte
			Scale    int32
		}
		_, err := bigDecimalSchema.Decode(encoded, &content)
		return logical{newDecimal(content.Unscaled, int64(content.Scale)), encoded}, err
	case node.LogicalType == "uuid" && node.Size == 16:
		return logical{uuid.UUID(encoded).String(), encoded}, nil
	case node.LogicalType == "duration" && node.Size == 12:
		d := avro.DurationFromBytes(encoded)
		return logical{map[string]any{"months": int64(d.Months), "days": int64(d.Days), "milliseconds": int64(d.Milliseconds)}, encoded}, nil
	}
	return encoded, nil
}
