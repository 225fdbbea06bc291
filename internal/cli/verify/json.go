package verify

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"regexp"
)

// decodeJSON decodes a record that has no schema id.
func decodeJSON(text []byte) (any, language, error) {
	value, err := parseJSON(text)
	envelope, _ := value.(map[string]any)
	connectSchema, hasSchema := envelope["schema"]
	payload, hasPayload := envelope["payload"]
	switch {
	case !hasSchema || !hasPayload || len(envelope) > 2:
	case connectSchema == nil:
		return payload, inferredJSON, nil
	case isConnectSchema(connectSchema):
		return applyConnectSchema(payload, connectSchema), declaredJSON, nil
	}
	return value, inferredJSON, err
}

// stringOrNonFinite matches a JSON string, or a token that Python writes for a float that is not finite.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// parseJSON reads a bare NaN or Infinity as a string. It rejects duplicate names and invalid UTF-8, on which parsers differ.
func parseJSON(text []byte) (value any, err error) {
	if !jsontext.Value(text).IsValid() {
		text = stringOrNonFinite.ReplaceAllFunc(text, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return []byte(`"` + string(token) + `"`)
		})
		if !jsontext.Value(text).IsValid() {
			return nil, errRejected
		}
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if d.Decode(&value) != nil {
		return nil, errRejected
	}
	return value, nil
}

// getMember returns the member of a parsed JSON object, or the zero value if there is none of type T.
func getMember[T any](object any, name string) T {
	members, _ := object.(map[string]any)
	member, _ := members[name].(T)
	return member
}
