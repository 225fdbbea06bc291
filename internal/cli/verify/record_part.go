package verify

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/internal/parquet/reader"
	"github.com/frazil-io/frazil/internal/schema"
)

// singleValueName is the column of a record that is not a struct.
const singleValueName = "value"

// A recordPart is a record's value or its key, with what its row says about it.
type recordPart struct {
	name string
	// data is nil where the columns should be null.
	data           []byte
	header, format string
	columns        *column
	flags          flagList
	isUndecoded    bool
	// expandsDocuments means that the documents of a MongoDB event are objects in the table.
	expandsDocuments bool
	counts           *PartCounts
}

func (p *recordPart) isKey() bool { return p.name == "key" }

// countUndecoded counts a key or value that the table could not decode. If the libraries can, it is also not compared.
// That is not a difference: a table also rejects data that exceeds its limits.
func (r *comparison) countUndecoded(ctx context.Context, part recordPart, record *kgo.Record) error {
	if part.data == nil {
		return nil
	}
	part.counts.Undecoded++
	if part.format == "bytes" {
		return nil
	}
	_, _, err := r.decoders.decodePart(ctx, part, record.Headers)
	switch reason, isUnverifiable := errors.AsType[unverifiableError](err); {
	case err == nil:
		r.addNotCompared("undecoded "+part.name+"s that the libraries can decode (see `frazil head --undecoded`)", 1)
	case !isUnverifiable:
		return err
	case reason != errRejected:
		r.addNotCompared("undecoded "+part.name+"s "+string(reason), 1)
	}
	return nil
}

// describeAlteredField is describeAlteration for the decoded columns of part.
func (r *comparison) describeAlteredField(ctx context.Context, part recordPart, record *kgo.Record, row reader.Struct) (string, error) {
	if part.isUndecoded {
		if err := r.countUndecoded(ctx, part, record); err != nil {
			return "", err
		}
		part.data = nil
	}
	expected, language, err := r.decoders.decodePart(ctx, part, record.Headers)
	if reason, ok := errors.AsType[unverifiableError](err); ok {
		part.counts.NotCompared++
		r.addNotCompared("decoded "+part.name+"s "+string(reason), 1)
		return "", nil
	}
	if err != nil {
		return "", err
	}
	if part.data != nil {
		part.counts.Compared++
	}
	m := matcher{language: language, isKey: part.isKey(), isHistory: r.status.History > 0 || r.status.Compacted, flags: part.flags}
	result := m.matchPart(expected, row, part.columns)
	if result.problem != "" {
		return cmp.Or(result.path, "the decoded "+part.name) + " " + result.problem, nil
	}
	r.addMatchResult(result)
	return "", nil
}

func (r *Report) addMatchResult(result matchResult) {
	r.Fields += result.comparedCount
	r.Flagged += result.flaggedCount
	r.addNotCompared(reasonRenamed, result.renamedCount)
	r.addNotCompared(reasonUnverified, result.unverifiedCount)
}

// matchPart compares a key or value with its columns, _kafka_extra and _kafka_error.
func (m *matcher) matchPart(expected any, row reader.Struct, columns *column) matchResult {
	var at position
	if text, ok := row[schema.ExtraID].(string); ok && !m.isKey {
		at.extra, _ = parseJSON([]byte(text)) // nil if it is invalid
		if at.extra == nil {
			return matchResult{problem: "is not a JSON object", path: "_kafka_extra"}
		}
	}
	// An object is a struct of fields, or else a single value such as a map. The source value does not say which.
	record := expected
	if v, ok := expected.(logical); ok && !m.isKey {
		record = v.encoded
	}
	_, isObject := record.(map[string]any)
	direct := matchResult{problem: problemChanged}
	if isObject || m.isKey {
		direct = m.matchRecord(record, row, columns, at)
	}
	if direct.isExact() {
		return direct
	}
	single := m.matchRecord(map[string]any{singleValueName: expected}, row, columns, at)
	if isBetterMatch(single, direct) || !isObject && !m.isKey {
		return single
	}
	return direct
}

// isExact reports whether every field is in the column of its name.
func (r *matchResult) isExact() bool { return r.problem == "" && r.renamedCount == 0 }

func isBetterMatch(a, b matchResult) bool {
	return a.problem == "" && (b.problem != "" || a.renamedCount < b.renamedCount)
}

// matchRecord compares record with the top-level columns or, if only one struct of them is set, with that as an event type.
func (m *matcher) matchRecord(record any, row reader.Struct, columns *column, at position) matchResult {
	fields, _ := record.(map[string]any)
	if m.isKey {
		fields = map[string]any{schema.KeyColumn: record}
	}
	if at.extra != nil && !m.isPartialCopy(fields, at.extra) {
		return matchResult{problem: problemChanged, path: "_kafka_extra"}
	}
	result := m.matchFields(fields, row, columns, at)
	if !m.isKey && !result.isExact() {
		if event := findEventColumn(row, columns); event != nil {
			_, isField := fields[event.sourceName]
			asEvent := m.matchFields(fields, row[event.ID].(reader.Struct), event, m.enterWrapper(at, event)).prependPath(event.Name)
			if isBetterMatch(asEvent, result) || result.problem != "" && !isField {
				result = asEvent
			}
		}
	}
	if result.problem == "" && !m.flags.hasOnly(result.flaggedPaths) {
		return matchResult{problem: problemUnusedFlag, path: "_kafka_error"}
	}
	return result
}

// findEventColumn returns the only non-null member of columns if it is a struct, or nil.
func findEventColumn(row reader.Struct, columns *column) *column {
	nonNull := slices.DeleteFunc(slices.Clone(columns.Type.Fields), func(c *column) bool { return row[c.ID] == nil })
	if len(nonNull) != 1 {
		return nil
	}
	if _, isStruct := row[nonNull[0].ID].(reader.Struct); !isStruct {
		return nil
	}
	return nonNull[0]
}
