package verify

import (
	"maps"

	"github.com/frazil-io/frazil/internal/parquet/reader"
)

// A position locates a value in _kafka_error and _kafka_extra.
type position struct {
	// columnPath has the names of columns, and fieldPath those of the record's fields, each after a dot. A flag has the
	// second if its value has no column, or if its column was renamed after the row was written. They are empty in a row without flags.
	columnPath, fieldPath string
	// extra is the part of _kafka_extra at the value's path, or nil.
	extra any
}

// findFlag returns the path under which _kafka_error names the value at a position.
func (m *matcher) findFlag(at position) (path string, isFlagged bool) {
	for _, path := range [...]string{at.columnPath, at.fieldPath} {
		if path != "" && m.flags.contains(path[1:]) {
			return path[1:], true
		}
	}
	return "", false
}

// hasCopy reports whether the row retains expected outside its column.
func (m *matcher) hasCopy(expected any, at position) bool {
	return m.isKey || at.extra != nil && m.isSameJSON(expected, at.extra)
}

// enterField returns the position of a struct's field. c is its primary column, or nil.
func (m *matcher) enterField(parent position, name string, c *column) position {
	columnName, sourceName := name, name
	if c != nil {
		columnName, sourceName = c.Name, c.sourceName
	}
	child := position{extra: getMember[any](parent.extra, name)}
	if child.extra == nil {
		child.extra = getMember[any](parent.extra, sourceName)
	}
	if m.flags != "" {
		child.columnPath, child.fieldPath = parent.columnPath+"."+columnName, parent.fieldPath+"."+name
	}
	return child
}

// enterWrapper returns the position of a union's member or an event type's struct.
// The record has no such level, and _kafka_extra has it for some values only.
func (m *matcher) enterWrapper(parent position, c *column) position {
	child := m.enterField(parent, c.sourceName, c)
	outer, _ := parent.extra.(map[string]any)
	if inner, isObject := child.extra.(map[string]any); isObject && len(outer) > 1 {
		merged := maps.Clone(outer)
		maps.Copy(merged, inner)
		child.extra = merged
	}
	if child.extra == nil {
		child.extra = parent.extra
	}
	return child
}

// enterEntry returns the position of actual, the value of entry at index in a list or map. key is nil in a list.
func (m *matcher) enterEntry(parent position, entry *column, actual any, index int, key *string) position {
	child := position{columnPath: parent.columnPath, fieldPath: parent.fieldPath}
	switch actual.(type) {
	case reader.Struct, []any, []reader.MapEntry: // a path omits the entries that contain its value
	default:
		child = m.enterField(child, entry.Name, entry)
	}
	switch extra := parent.extra.(type) {
	case []any:
		if index < len(extra) {
			child.extra = extra[index]
		}
	case map[string]any:
		child.extra = extra[formatIndex(index)]
		if key != nil && extra[*key] != nil {
			child.extra = extra[*key]
		}
	}
	return child
}
