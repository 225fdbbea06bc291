package verify

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"
)

// expandMongoDBEvent replaces the documents of a MongoDB event, which are strings of Extended JSON, with objects. It returns any other value unchanged.
func expandMongoDBEvent(value []byte) []byte {
	if !bytes.Contains(value, []byte(`"mongodb"`)) {
		return value
	}
	parsed, _ := parseJSON(value) // nil if it is invalid
	event := getMember[map[string]any](parsed, "payload")
	if event == nil {
		event, _ = parsed.(map[string]any)
	}
	if getMember[string](event["source"], "connector") != "mongodb" {
		return value
	}
	for _, name := range []string{"before", "after"} {
		if document, err := parseJSON([]byte(getMember[string](event, name))); err == nil {
			event[name] = unwrapExtendedJSON(document)
		}
	}
	expanded, _ := json.Marshal(event) // it has only parsed JSON
	return expanded
}

// unwrapExtendedJSON replaces the type wrappers of ids, numbers and dates with their values. It modifies value.
func unwrapExtendedJSON(value any) any {
	switch v := value.(type) {
	case []any:
		for i := range v {
			v[i] = unwrapExtendedJSON(v[i])
		}
	case map[string]any:
		for name, member := range v {
			v[name] = unwrapExtendedJSON(member)
			text, isText := member.(string)
			millis, isInteger := toInteger(v[name])
			switch at := time.UnixMilli(millis).UTC(); {
			case len(v) > 1:
			case isText && (name == "$numberLong" || name == "$numberInt"):
				return json.Number(text)
			case isText && slices.Contains([]string{"$oid", "$numberDecimal", "$numberDouble", "$date"}, name):
				return text
			case isInteger && name == "$date" && at.Year() >= 0 && at.Year() <= 9999:
				return at.Format(time.RFC3339Nano)
			}
		}
	}
	return value
}
