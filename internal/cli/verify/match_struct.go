package verify

import (
	"maps"
	"slices"

	"github.com/frazil-io/frazil/internal/parquet/reader"
)

func (m *matcher) matchStruct(expected any, actual reader.Struct, c *column, at position) matchResult {
	result := matchResult{problem: problemChanged}
	if fields, isRecord := unwrapValue(expected).(map[string]any); isRecord && !c.isUnion {
		result = m.matchFields(fields, actual, c, at)
	}
	if (result.problem != "" || result.renamedCount > 0) && (c.isUnion || c.isEntry && m.language == binaryEncoding) {
		if asUnion := m.matchUnion(expected, actual, c, at); asUnion.problem == "" || c.isUnion {
			return asUnion
		}
	}
	return result
}

// matchUnion requires expected in one member of union c. That is the member of its type, if there is one.
func (m *matcher) matchUnion(expected any, actual reader.Struct, c *column, at position) matchResult {
	kind := getIcebergKind(expected)
	hasOwnMember := slices.ContainsFunc(c.Type.Fields, func(member *column) bool { return member.isPlain(kind) })
	members := m.listUsedColumns(actual, c.Type.Fields, at)
	if len(members) == 0 {
		return m.matchValue(expected, nil, c, at)
	}
	members = slices.DeleteFunc(members, func(member *column) bool { return actual[member.ID] == nil && len(actual) > 0 })
	if len(actual) > 1 || len(members) == 0 || hasOwnMember && !members[0].isPlain(kind) {
		return matchResult{problem: problemChanged}
	}
	return m.matchValue(expected, actual[members[0].ID], members[0], m.enterWrapper(at, members[0])).prependPath(members[0].Name)
}

// getIcebergKind returns the column type of an Avro or Protobuf primitive, or "".
func getIcebergKind(value any) string {
	switch value.(type) {
	case bool:
		return "boolean"
	case int32:
		return "int"
	case int64:
		return "long"
	case float32:
		return "float"
	case float64:
		return "double"
	case string:
		return "string"
	case []byte:
		return "binary"
	}
	return ""
}

// listUsedColumns returns those of columns, the members of a struct at position at, that are non-null or flagged.
func (m *matcher) listUsedColumns(actual reader.Struct, columns []*column, at position) (used []*column) {
	for _, c := range columns {
		if m.isUsed(actual, c, at) {
			used = append(used, c)
		}
	}
	return used
}

func (m *matcher) isUsed(actual reader.Struct, member *column, at position) bool {
	if actual[member.ID] != nil {
		return true
	}
	_, isFlagged := m.findFlag(m.enterField(at, member.Name, member))
	return isFlagged
}

// matchField compares a field with its columns. The primary one must have the value or flag it. The others may be null.
func (m *matcher) matchField(name string, expected any, actual reader.Struct, columns []*column, parent position) matchResult {
	if len(columns) == 0 {
		return m.matchValue(expected, nil, nil, m.enterField(parent, name, nil)).prependPath(name)
	}
	primary, used := columns[0], columns[:0]
	if len(columns) > 1 {
		used = m.listUsedColumns(actual, columns, parent)
		primary = selectPrimaryColumn(slices.Concat(used, columns))
	}
	at := m.enterField(parent, name, primary)
	matchColumn := func(c *column) matchResult { return m.matchValue(expected, actual[c.ID], c, at).prependPath(c.Name) }
	total := matchColumn(primary)
	for _, c := range used {
		if c == primary || total.problem != "" {
			continue
		}
		result := matchColumn(c)
		if result.problem != "" {
			return result
		}
		total.add(matchResult{flaggedPaths: result.flaggedPaths})
	}
	return total
}

// matchFields pairs fields with the members of struct c: by source name and then, in a declared schema, by value.
func (m *matcher) matchFields(fields map[string]any, actual reader.Struct, c *column, at position) (total matchResult) {
	failures := map[string]matchResult{}
	for name, expected := range fields {
		result := m.matchField(name, expected, actual, c.Type.fieldsBySource[name], at)
		// A flag without a column may be from before a rename.
		if result.problem == "" && (result.flaggedCount == 0 || len(c.Type.fieldsBySource[name]) > 0) {
			total.add(result)
		} else {
			failures[name] = result
		}
	}
	unpaired := m.listUnpairedNames(fields, failures, actual, c, at)
	if len(failures) == 0 && len(unpaired) == 0 {
		return total
	}
	// pairRenamed adds a field to total as renamed, if the columns of another source name have its value.
	pairRenamed := func(name, sourceName string) bool {
		if m.language == inferredJSON || name == sourceName || fields[name] == nil {
			return false
		}
		result := m.matchField(name, fields[name], actual, c.Type.fieldsBySource[sourceName], at)
		if result.problem == "" {
			total.add(matchResult{renamedCount: 1, flaggedCount: result.flaggedCount, flaggedPaths: result.flaggedPaths})
		}
		return result.problem == ""
	}
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		if i := slices.IndexFunc(unpaired, func(sourceName string) bool { return pairRenamed(name, sourceName) }); i >= 0 {
			unpaired = slices.Delete(unpaired, i, i+1)
		} else if failures[name].problem == "" {
			total.add(failures[name])
		} else if fields[name] != nil {
			return failures[name]
		}
	}
	names := slices.Sorted(maps.Keys(fields))
	for _, sourceName := range unpaired {
		// A field that was renamed with another type keeps its column, and is converted into the new one.
		columns := c.Type.fieldsBySource[sourceName]
		_, isField := fields[sourceName]
		isConverted := !isField && m.language == binaryEncoding && slices.ContainsFunc(names, func(name string) bool {
			return len(c.Type.fieldsBySource[name]) > 0 && pairRenamed(name, sourceName)
		})
		if !isConverted && slices.ContainsFunc(columns, func(member *column) bool { return actual[member.ID] != nil }) {
			return matchResult{problem: problemChanged, path: selectPrimaryColumn(columns).Name}
		}
	}
	return total
}

// listUnpairedNames returns the source names of the used members of struct c that have no field, or a field in failures.
func (m *matcher) listUnpairedNames(fields map[string]any, failures map[string]matchResult, actual reader.Struct, c *column, at position) (unpaired []string) {
	for _, member := range c.Type.Fields {
		name := member.sourceName
		if _, hasEmptyName := fields[""]; hasEmptyName && slices.Contains(c.Type.fieldsBySource[""], member) {
			name = ""
		}
		_, isField := fields[name]
		_, hasFailed := failures[name]
		if ((!isField && (!m.allowsFills || len(failures) > 0)) || hasFailed) && !slices.Contains(unpaired, name) && m.isUsed(actual, member, at) {
			unpaired = append(unpaired, name)
		}
	}
	return unpaired
}
