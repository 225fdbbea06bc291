package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/frazil-io/frazil/internal/parquet/reader"
)

// The problems of a column. Each completes a [Difference.Detail].
const (
	problemChanged    = "is not what the record has"
	problemNull       = "is null, and the record's value is not flagged"
	problemNoColumn   = "has no column, and is not flagged"
	problemNoCopy     = "is flagged, but _kafka_extra lacks its value"
	problemTruncated  = "is truncated, and _kafka_extra lacks its text"
	problemUnusedFlag = "flags a column that has no flagged value"
)

// A matchResult counts the fields of a value by result. The counts are not valid if problem is set.
type matchResult struct {
	comparedCount, flaggedCount, renamedCount, unverifiedCount int64
	// flaggedPaths are the names in _kafka_error of the flagged values.
	flaggedPaths []string

	problem string
	// path is the dotted path of the field that has the problem.
	path string
}

func (r *matchResult) add(other matchResult) {
	r.comparedCount += other.comparedCount
	r.flaggedCount += other.flaggedCount
	r.renamedCount += other.renamedCount
	r.unverifiedCount += other.unverifiedCount
	for _, path := range other.flaggedPaths {
		if !slices.Contains(r.flaggedPaths, path) {
			r.flaggedPaths = append(r.flaggedPaths, path)
		}
	}
}

func (r matchResult) prependPath(name string) matchResult {
	if r.problem != "" {
		r.path = strings.TrimSuffix(name+"."+r.path, ".")
	}
	return r
}

// A matcher compares a decoded key or value with a row. Each non-null value must be in its
// column, exactly or after an exact conversion, or else be flagged. All other columns must be null.
//
// It finds a field's columns by the names and docs in the Iceberg schema. It does
// not compute the mapping, since that would duplicate the code that it checks.
type matcher struct {
	language language
	// isKey means that _kafka_key has the flagged values, instead of _kafka_extra.
	isKey bool
	// isHistory means that the row may have been rewritten from its columns, without the record.
	isHistory bool
	// allowsFills means that a column whose field the record lacks may have a value, such as its default.
	allowsFills bool
	flags       flagList
}

// matchValue compares expected with actual, the value of column c. c is nil if the value has no column.
func (m *matcher) matchValue(expected, actual any, c *column, at position) matchResult {
	value := unwrapValue(expected)
	_, isUndeclared := expected.(undeclared)
	flaggedPath, isFlagged := m.findFlag(at)
	switch {
	case value == nil && (actual == nil || actual == "null" && (c.isJSONText || c.isEntry && m.language == binaryEncoding)):
		return matchResult{}
	case value == opaque{}:
		return matchResult{unverifiedCount: 1}
	case isFlagged && value != nil && (actual == nil || m.isSubstitute(expected, actual, c)):
		if !m.hasCopy(expected, at) {
			return matchResult{problem: problemNoCopy}
		}
		return matchResult{comparedCount: 1, flaggedCount: 1, flaggedPaths: []string{flaggedPath}}
	case m.flags.isTruncated() && !isEmpty(value) && !isUndeclared && (actual == nil || m.isSubstitute(expected, actual, c)) && m.hasCopy(expected, at):
		return matchResult{comparedCount: 1, flaggedCount: 1}
	case actual != nil:
		return m.matchNonNull(expected, actual, c, at)
	case m.language == inferredJSON && isEmpty(value):
		return matchResult{}
	case isUndeclared && m.isKey:
		return matchResult{unverifiedCount: 1}
	case isUndeclared && m.hasCopy(expected, at):
		return matchResult{comparedCount: 1}
	case c == nil:
		return matchResult{problem: problemNoColumn}
	}
	return matchResult{problem: problemNull}
}

func (m *matcher) matchNonNull(expected, actual any, c *column, at position) matchResult {
	switch actual := actual.(type) {
	case reader.Struct:
		return m.matchStruct(expected, actual, c, at)
	case []any:
		if list, ok := unwrapValue(expected).([]any); ok && len(list) == len(actual) && c.Type.Kind == "list" {
			return m.matchList(list, actual, c.Type.entry, at)
		}
	case []reader.MapEntry:
		if c.Type.Kind == "map" {
			return m.matchMap(unwrapValue(expected), actual, c, at)
		}
	default:
		switch {
		case !m.isSameScalar(expected, actual, c):
		case m.language != binaryEncoding && isTruncated(expected, c) && !m.hasCopy(expected, at):
			return matchResult{problem: problemTruncated}
		default:
			return matchResult{comparedCount: 1}
		}
	}
	return matchResult{problem: problemChanged}
}

func (m *matcher) matchList(expected, actual []any, element *column, at position) (total matchResult) {
	for i := range actual {
		result := m.matchValue(expected[i], actual[i], element, m.enterEntry(at, element, actual[i], i, nil))
		if result.problem != "" {
			return result
		}
		total.add(result)
	}
	return total
}

// matchMap compares a map with an object, or with Kafka Connect's array of [key, value] arrays.
func (m *matcher) matchMap(expected any, actual []reader.MapEntry, c *column, at position) (total matchResult) {
	entries, isObject := expected.(map[string]any)
	pairs, isArray := expected.([]any)
	if !isObject && !isArray || len(entries)+len(pairs) != len(actual) {
		return matchResult{problem: problemChanged}
	}
	seenKeys := make(map[string]bool, len(actual))
	for i, entry := range actual {
		key := fmt.Sprint(entry.Key)
		entryAt := m.enterEntry(at, c.Type.entry, entry.Value, i, &key)
		value, hasKey := entries[key]
		if isArray {
			pair, _ := pairs[i].([]any)
			hasKey = len(pair) == 2 && m.isSameScalar(pair[0], entry.Key, c.Type.key)
			if hasKey {
				value = pair[1]
			}
			if copied, _ := entryAt.extra.([]any); len(copied) == 2 {
				entryAt.extra = copied[1]
			}
		}
		if !hasKey || seenKeys[key] {
			return matchResult{problem: problemChanged}
		}
		seenKeys[key] = true
		result := m.matchValue(value, entry.Value, c.Type.entry, entryAt)
		if result.problem != "" {
			return result
		}
		total.add(result)
	}
	return total
}
