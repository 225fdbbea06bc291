package verify

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// isSameJSON reports whether actual, which is parsed from a column's JSON text or from _kafka_extra,
// represents expected. An absent member equals a null one.
func (m *matcher) isSameJSON(expected, actual any) bool {
	if actual == nil && m.language == inferredJSON {
		return isEmpty(expected)
	}
	if text, ok := actual.(string); ok && m.isHistory && m.isSameText(expected, text, false) {
		return true // the text was rendered from a string column
	}
	switch expected := expected.(type) {
	case opaque:
		return true
	case undeclared:
		return m.isSameJSON(expected.value, actual)
	case logical:
		return m.isSameJSON(expected.value, actual) || m.isSameJSON(expected.encoded, actual)
	case map[string]any:
		members, ok := actual.(map[string]any)
		return ok && m.isSameObject(expected, members)
	case []any:
		items, ok := actual.([]any)
		return ok && slices.EqualFunc(expected, items, m.isSameJSON)
	case nil, bool:
		return expected == actual
	case []byte:
		return actual == base64.StdEncoding.EncodeToString(expected)
	case temporal:
		text, _ := actual.(string)
		count, isLong := expected.toLong()
		return isTemporalText(expected, text) || isLong && m.isSameJSON(count, actual)
	case string:
		if !m.isHistory {
			return expected == actual
		}
	}
	switch actual := actual.(type) {
	case json.Number:
		return isSameJSONNumber(expected, actual)
	case string: // JSON has no number for NaN and the infinities, and a decimal is quoted to keep its digits
		_, isDecimal := expected.(decimal)
		_, isNonFinite := nonFiniteFloats[actual]
		return (isDecimal || isNonFinite) && isSameNumber(expected, actual)
	case bool:
		return expected == strconv.FormatBool(actual)
	}
	return false
}

func (m *matcher) isSameObject(expected, actual map[string]any) bool {
	for name, member := range expected {
		if !m.isSameJSON(member, actual[name]) {
			return false
		}
	}
	for name := range actual {
		if _, ok := expected[name]; !ok {
			return false
		}
	}
	return true
}

// isPartialCopy reports whether extra, a part of _kafka_extra, has nothing but parts of expected under their paths.
func (m *matcher) isPartialCopy(expected, extra any) bool {
	if m.isSameJSON(expected, extra) {
		return true
	}
	copies, ok := extra.(map[string]any)
	for name, copied := range copies {
		ok = ok && slices.ContainsFunc(m.listNamedParts(expected, name), func(part any) bool { return m.isPartialCopy(part, copied) })
	}
	return ok
}

// listNamedParts returns the parts of value that name may identify in _kafka_extra.
func (m *matcher) listNamedParts(value any, name string) (parts []any) {
	index, err := strconv.Atoi(strings.Trim(name, "[]"))
	isIndex := err == nil && index >= 0 && name == formatIndex(index)
	switch v := unwrapValue(value).(type) {
	case []any:
		if isIndex && index < len(v) {
			return v[index : index+1]
		}
	case map[string]any:
		if member, ok := v[name]; ok {
			parts = []any{member}
		} else if isIndex || m.language == binaryEncoding { // a map's order is not retained, and a field may have been renamed
			parts = slices.Collect(maps.Values(v))
		}
	}
	if m.language != inferredJSON && !isIndex { // the name of a union's member or of an event type
		parts = append(parts, value)
	}
	return parts
}

// formatIndex returns the name of a list's or map's entry in _kafka_extra.
func formatIndex(index int) string { return "[" + strconv.Itoa(index) + "]" }
