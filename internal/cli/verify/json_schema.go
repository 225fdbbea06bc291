package verify

import (
	"cmp"
	"slices"
)

// A subschema is an object of a JSON Schema, with the keywords that affect the meaning of a value.
type subschema struct {
	annotation
	// allOf includes the target of $ref, and choices are the branches of oneOf and anyOf.
	allOf, choices              []*subschema
	properties                  map[string]*subschema
	items, additionalProperties *subschema
}

// An annotation gives a JSON value another meaning than its literal.
type annotation struct {
	connect connectType
	format  temporalKind
}

// appendApplicable appends s and the subschemas that it combines, unless list has them. isCertain excludes the branches of a choice of several.
func appendApplicable(list []*subschema, s *subschema, isCertain bool) []*subschema {
	if s == nil || slices.Contains(list, s) {
		return list
	}
	list = append(list, s)
	for _, child := range s.allOf {
		list = appendApplicable(list, child, isCertain)
	}
	for _, child := range s.choices {
		if !isCertain || len(s.choices) == 1 {
			list = appendApplicable(list, child, isCertain)
		}
	}
	return list
}

// applySubschemas applies the annotations of candidates to value, which it modifies. Any of them may describe it.
func applySubschemas(value any, candidates []*subschema) any {
	if value == nil {
		return nil
	}
	var possible, certain []*subschema
	var annotations []annotation
	for _, candidate := range candidates {
		var merged annotation
		for _, s := range appendApplicable(nil, candidate, false) {
			merged = annotation{cmp.Or(merged.connect, s.connect), cmp.Or(merged.format, s.format)}
		}
		annotations = append(annotations, merged)
		possible, certain = appendApplicable(possible, candidate, false), appendApplicable(certain, candidate, true)
	}
	var a annotation
	annotations = slices.Compact(annotations)
	switch {
	case len(annotations) > 1:
		return opaque{}
	case len(annotations) == 1:
		a = annotations[0]
	}
	switch v := value.(type) {
	case string:
		if a.format != 0 {
			return decodeTemporalText(v, a.format)
		}
	case []any:
		itemSchemas := listChildren(possible, func(s *subschema) *subschema { return s.items })
		for i, item := range v {
			v[i] = applySubschemas(item, itemSchemas)
		}
	case map[string]any:
		if a.connect.name != variableDecimalName {
			applyProperties(v, possible, certain)
		}
	}
	return a.connect.apply(value)
}

func applyProperties(members map[string]any, possible, certain []*subschema) {
	structCount := 0
	for _, s := range possible {
		structCount += min(len(s.properties), 1)
	}
	valueSchemas := listChildren(possible, func(s *subschema) *subschema { return s.additionalProperties })
	for name, member := range members {
		if structCount == 0 && len(valueSchemas) > 0 { // a map
			members[name] = applySubschemas(member, valueSchemas)
			continue
		}
		getProperty := func(s *subschema) *subschema { return s.properties[name] }
		declarations := listChildren(possible, getProperty)
		members[name] = applySubschemas(member, declarations)
		// A property that only some branches of a choice declare may be undeclared in the record's branch.
		if member != nil && len(declarations) < max(structCount, 1) && len(listChildren(certain, getProperty)) == 0 {
			members[name] = undeclared{members[name]}
		}
	}
}

func listChildren(parents []*subschema, getChild func(*subschema) *subschema) (children []*subschema) {
	for _, parent := range parents {
		if child := getChild(parent); child != nil {
			children = append(children, child)
		}
	}
	return children
}
