package schema

import (
	"slices"
	"strings"
)

// HasEventType reports whether recordType is a version of an event type that the table already has.
func (t *Table) HasEventType(recordType *RecordType, w Writer) bool {
	return t.findEvent(recordType, w) >= 0
}

// HasNamedEvent reports whether any event type has a name. If none has, the next
// record type binds to the table's top-level columns, regardless of its name.
func (t *Table) HasNamedEvent() bool {
	return slices.ContainsFunc(t.Events, func(e Event) bool { return e.Names[0] != "" })
}

// findEvent returns the index in t.Events of recordType's event type, or -1. The rules are in order of precedence.
func (t *Table) findEvent(recordType *RecordType, w Writer) int {
	for _, isMatch := range []func(Event) bool{
		func(e Event) bool { return slices.Contains(e.Names, recordType.Name) },
		func(e Event) bool {
			return slices.ContainsFunc(recordType.Aliases, func(alias string) bool { return slices.Contains(e.Names, alias) })
		},
		// Within one subject, a type may move to another namespace.
		func(e Event) bool {
			return e.InSubject && w.InSubject && TrimNamespace(e.Names[0]) == TrimNamespace(recordType.Name)
		},
		// An unnamed type, or a titled one within the subject, matches the event type that has the top-level columns.
		func(e Event) bool {
			return e.Column == 0 && (recordType.Name == "" || e.Names[0] == "" || (recordType.NameIsTitle && e.InSubject && w.InSubject))
		},
		// A later version of the subject may have any name, if it has all the fields of the earlier one.
		func(e Event) bool {
			if !e.InSubject || !w.InSubject || !w.IsOnlyType || len(e.Fields) == 0 || len(recordType.Fields) == 0 {
				return false
			}
			if w.Rank > e.Rank {
				return isSubset(e.Fields, recordType.listFieldNames())
			}
			return isSubset(recordType.listFieldNames(), e.Fields)
		},
	} {
		if i := slices.IndexFunc(t.Events, isMatch); i >= 0 {
			return i
		}
	}
	return -1
}

// findOrAddEvent returns the event type of recordType, adding it if necessary. The first event
// type has the top-level columns, so that existing queries still work after a second is added.
func (t *Table) findOrAddEvent(recordType *RecordType, w Writer) *Event {
	i := t.findEvent(recordType, w)
	if i < 0 {
		i = len(t.Events)
		t.Events = append(t.Events, Event{})
		if i > 0 || w.ForceStruct {
			t.LastID++
			t.Events[i].Column = t.LastID
			name := TrimNamespace(recordType.Name)
			if name == "" {
				name = "event"
			}
			t.Values = append(t.Values, &Column{ID: t.LastID, Type: Type{Kind: Struct}, Source: name, Event: true})
		}
	}
	e := &t.Events[i]
	if recordType.Name != "" && slices.Equal(e.Names, []string{""}) {
		e.Names = nil
	}
	e.Names = appendMissing(e.Names, append([]string{recordType.Name}, recordType.Aliases...))
	e.InSubject = e.InSubject || w.InSubject
	if t.IsVersion2 && w.IsOnlyType && w.Rank >= e.Rank {
		e.Fields, e.Rank = recordType.listFieldNames(), w.Rank
	}
	if t.IsVersion2 && !w.IsProvisional && recordType.Name != "" && !recordType.NameIsTitle {
		e.UsedNames = appendMissing(e.UsedNames, []string{recordType.Name})
	}
	return e
}

// listFieldNames returns the sorted names of the top-level fields.
func (s *RecordType) listFieldNames() []string {
	names := make([]string, len(s.Fields))
	for i, f := range s.Fields {
		names[i] = f.Name
	}
	slices.Sort(names)
	return names
}

// isSubset reports whether the sorted slice superset has every element of subset.
func isSubset(subset, superset []string) bool {
	return !slices.ContainsFunc(subset, func(name string) bool {
		_, found := slices.BinarySearch(superset, name)
		return !found
	})
}

// TrimNamespace returns a type's name without its namespace.
func TrimNamespace(fullName string) string { return fullName[strings.LastIndexByte(fullName, '.')+1:] }
