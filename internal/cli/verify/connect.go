package verify

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
)

// A connectType is a Kafka Connect type that has one column.
type connectType struct {
	// base is a schema type, such as "int32". name is a logical type name, or "".
	base, name string
	scale      int64
	hasScale   bool
}

// newConnectType ignores a name that is not a logical type's.
func newConnectType(base, name string, parameters any) connectType {
	t := connectType{base: base}
	if _, isTime := timeUnits[name]; isTime && strings.Contains(name, ".") || name == decimalName || name == variableDecimalName || name == zonedTimestampName {
		t.name = name
		t.scale, t.hasScale = toInteger(getMember[any](parameters, "scale"))
	}
	return t
}

// apply returns what encoded, a parsed JSON value, means as type t. It returns encoded itself if t does not change its meaning.
func (t connectType) apply(encoded any) any {
	if unit, isTime := timeUnits[t.name]; isTime {
		if count, ok := toInteger(encoded); ok {
			return logical{unit.decodeCount(count), encoded}
		}
	}
	switch v := encoded.(type) {
	case json.Number:
		if f, err := strconv.ParseFloat(string(v), 32); err == nil && (t.base == "float" || t.base == "float32") {
			return logical{float32(f), encoded}
		}
	case string:
		if t.name == zonedTimestampName {
			return decodeTemporalText(v, zonedTimestamp)
		}
		if t.base != "bytes" {
			break
		}
		switch raw, err := base64.StdEncoding.Strict().DecodeString(v); {
		case err != nil:
		case t.name == decimalName && t.hasScale:
			return logical{newDecimal(raw, t.scale), encoded}
		default:
			return logical{raw, encoded}
		}
	case map[string]any:
		scale, hasScale := toInteger(v["scale"])
		unscaled, err := base64.StdEncoding.DecodeString(getMember[string](v, "value"))
		if t.name == variableDecimalName && hasScale && err == nil && len(unscaled) > 0 && len(v) == 2 {
			return logical{newDecimal(unscaled, scale), encoded}
		}
	}
	return encoded
}

// isConnectSchema distinguishes a Kafka Connect schema from any other member named "schema".
func isConnectSchema(candidate any) bool {
	switch getMember[string](candidate, "type") {
	case "struct":
		return getMember[[]any](candidate, "fields") != nil
	case "int8", "int16", "int32", "int64", "float32", "float64":
		return true
	case "string", "boolean", "array", "map", "bytes", "float", "double": // other schema languages have these too
		return getMember[any](candidate, "optional") != nil
	}
	return false
}

// applyConnectSchema applies the logical types of an envelope's schema to its payload, which it modifies.
func applyConnectSchema(payload, connectSchema any) any {
	base := getMember[string](connectSchema, "type")
	t := newConnectType(base, getMember[string](connectSchema, "name"), getMember[any](connectSchema, "parameters"))
	switch v := payload.(type) {
	case map[string]any:
		switch {
		case base == "map":
			for key, value := range v {
				v[key] = applyConnectSchema(value, getMember[any](connectSchema, "values"))
			}
		case base == "struct" && t.name != variableDecimalName:
			applyConnectFields(v, getMember[[]any](connectSchema, "fields"))
		}
	case []any:
		for i, item := range v {
			if pair, _ := item.([]any); base == "map" && len(pair) == 2 {
				pair[0], pair[1] = applyConnectSchema(pair[0], getMember[any](connectSchema, "keys")), applyConnectSchema(pair[1], getMember[any](connectSchema, "values"))
			} else {
				v[i] = applyConnectSchema(item, getMember[any](connectSchema, "items"))
			}
		}
	}
	return t.apply(payload)
}

func applyConnectFields(members map[string]any, fieldSchemas []any) {
	isDeclared := make(map[string]bool, len(fieldSchemas))
	for _, fieldSchema := range fieldSchemas {
		name := getMember[string](fieldSchema, "field")
		if members[name] != nil && !isDeclared[name] {
			members[name] = applyConnectSchema(members[name], fieldSchema)
		}
		isDeclared[name] = true
	}
	for name, member := range members {
		if !isDeclared[name] && member != nil {
			members[name] = undeclared{member}
		}
	}
}
