package verify

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A column is a field of an Iceberg schema, with the notes in its doc parsed.
type column struct {
	ID        int
	Name, Doc string
	Type      columnType

	// sourceName is the name of the record's field.
	sourceName          string
	isJSONText, isUnion bool
	// isEntry marks a list's element, or a map's key or value. It has no doc, so it may have any note.
	isEntry bool
	// unit is zero unless the column stores dates or times.
	unit timeUnit
	// epochUnit is the unit of the numbers that the column converts to timestamps, or 0.
	epochUnit time.Duration
}

type columnType struct {
	Kind                string `json:"type"`
	Fields              []*column
	Element, Key, Value *columnType

	// entry is a list's element or a map's value, and key is a map's key.
	entry, key *column
	// fieldsBySource groups Fields by sourceName. A field has several columns if its type has changed.
	fieldsBySource map[string][]*column
}

// UnmarshalJSON accepts a primitive's name or a nested type's object.
func (t *columnType) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &t.Kind)
	}
	type nested columnType
	return json.Unmarshal(text, (*nested)(t))
}

// newStructColumn returns a struct of fields, whose notes it parses.
func newStructColumn(fields []*column) *column {
	c := &column{Type: columnType{Kind: "struct", Fields: fields}}
	c.parseNotes()
	return c
}

func newEntryColumn(name string, t *columnType) *column {
	c := &column{Name: name, Type: *t, isEntry: true}
	c.parseNotes()
	return c
}

var (
	unitsByKind = map[string]timeUnit{
		"date": {calendarDate, day}, "timestamp": {localTimestamp, time.Microsecond}, "timestamptz": {zonedTimestamp, time.Microsecond},
	}
	unitsByNote = map[string]timeUnit{
		"(microseconds since midnight)":              {timeOfDay, time.Microsecond},
		"(nanoseconds since midnight)":               {timeOfDay, time.Nanosecond},
		"(nanoseconds since 1970-01-01 UTC)":         {zonedTimestamp, time.Nanosecond},
		"(nanoseconds since 1970-01-01, local time)": {localTimestamp, time.Nanosecond},
	}
	epochUnitsByNote = map[string]time.Duration{
		"(from epoch seconds)": time.Second, "(from epoch milliseconds)": time.Millisecond, "(from epoch microseconds)": time.Microsecond,
	}
)

// emptyNamePattern matches the column of a field whose name is empty. Its doc has no source name.
var emptyNamePattern = regexp.MustCompile(`^_(_\d+)?$`)

// parseNotes sets the unexported fields of c and its descendants. A doc ends with
// a note on the meaning of the values, if any, and then one with the source name, if any.
func (c *column) parseNotes() {
	doc, sourceName, isRenamed := strings.CutLast(c.Doc, "(source name: ")
	c.sourceName = c.Name
	if isRenamed {
		c.sourceName = strings.TrimSuffix(sourceName, ")")
	}
	doc = strings.TrimSpace(doc)
	note := doc[max(strings.LastIndexByte(doc, '('), 0):]
	c.isJSONText, c.isUnion, c.epochUnit = note == "(JSON text)", note == "(one member is set)", epochUnitsByNote[note]
	t := &c.Type
	c.unit = unitsByKind[t.Kind]
	switch t.Kind {
	case "long":
		c.unit = unitsByNote[note]
	case "list":
		t.entry = newEntryColumn("element", t.Element)
	case "map":
		t.key, t.entry = newEntryColumn("key", t.Key), newEntryColumn("value", t.Value)
	}
	t.fieldsBySource = map[string][]*column{}
	for _, field := range t.Fields {
		field.parseNotes()
		t.fieldsBySource[field.sourceName] = append(t.fieldsBySource[field.sourceName], field)
		if field.Name == field.sourceName && emptyNamePattern.MatchString(field.Name) && (field.Name != "_" || t.fieldsBySource[""] == nil) {
			t.fieldsBySource[""] = []*column{field}
		}
	}
}

// hasStruct reports whether the field called name has a struct column in c.
func (c *column) hasStruct(name string) bool {
	return slices.ContainsFunc(c.Type.fieldsBySource[name], func(member *column) bool { return member.Type.Kind == "struct" })
}

// isPlain reports whether c has the primitive type kind, with no note that changes its meaning.
func (c *column) isPlain(kind string) bool {
	return c.Type.Kind == kind && c.unit.kind == 0 && !c.isJSONText
}

// selectPrimaryColumn returns the one of a field's columns that has the field's name, or else the first.
func selectPrimaryColumn(columns []*column) *column {
	return columns[max(slices.IndexFunc(columns, func(c *column) bool { return c.Name == c.sourceName }), 0)]
}
