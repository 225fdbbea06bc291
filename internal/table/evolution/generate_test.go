package evolution_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/schema"
)

func drawOneOf[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "") }
func drawIntUpTo(t *rapid.T, n int) int        { return rapid.IntRange(0, n).Draw(t, "") }

var memberNames = []string{"a", "b", "c"}

// leafValues has JSON texts for each leaf type. Many of them convert to other types.
var leafValues = map[string][]string{
	"boolean": {`true`, `false`}, "int": {`0`, `-12`}, "long": {`7`, `-3`, `1773480600`, `9007199254740993`},
	"float": {`0.5`, `3`}, "double": {`0.25`, `12`, `-1.125`}, "decimal(10,2)": {`1.25`, `-4`}, "decimal(10,3)": {`1.125`, `2.5`},
	"string": {`"N/A"`, `"12"`, `"0.5"`, `"true"`, `"2026-03-14"`, `""`}, "binary": {`"12"`, `"\u00ff"`},
	"date": {`"2026-03-14"`}, "timestamptz": {`"2026-03-14T09:30:00.5Z"`}, "json": {`{"a":1}`, `"x"`, `[2]`},
}

// drawType returns a type that format can declare. It often has the shape of previous, which may be nil.
func drawType(t *rapid.T, format string, previous *fieldType, depth int) *fieldType {
	name := drawOneOf(t, append([]string{"long", "string", "struct", "list", "map", "double"}, slices.Sorted(maps.Keys(leafValues))...)...)
	switch {
	case depth == 0:
		name = "struct"
	case previous != nil && drawIntUpTo(t, 2) > 0:
		name = previous.name
	case depth > 2 && leafValues[name] == nil:
		name = "long"
	}
	if previous == nil {
		previous = new(fieldType)
	}
	f := newLeafType(name)
	switch name {
	case "struct":
		f.members = map[string]*fieldType{}
		for _, member := range memberNames[:1+drawIntUpTo(t, 2)] {
			f.members[member] = drawType(t, format, previous.members[member], depth+1)
		}
	case "list", "map":
		f.element = drawType(t, format, previous.element, depth+1)
	}
	if format != plainJSONFormat && !f.isDeclarableIn(format) {
		return newLeafType("long")
	}
	return f
}

// drawValue returns the JSON text of a value of f. Where format does not prevent it, any part may have another type.
// Plain JSON has no empty list or object, as that has no type until another value comes.
func (f *fieldType) drawValue(t *rapid.T, format string) string {
	allowsMismatches, minLength := format == plainJSONFormat || format == jsonSchemaFormat, map[string]int{plainJSONFormat: 1}[format]
	drawPart := func(part *fieldType) string {
		if allowsMismatches && drawIntUpTo(t, 9) == 9 {
			part = drawType(t, plainJSONFormat, nil, 2)
		}
		return part.drawValue(t, format)
	}
	var parts []string
	switch f.name {
	case "struct":
		for _, name := range f.listNames() {
			if len(parts) < minLength || drawIntUpTo(t, 5) < 5 {
				parts = append(parts, fmt.Sprintf("%q:%s", name, drawPart(f.members[name])))
			}
		}
	case "list":
		for range drawOneOf(t, 2, 1, minLength, 3) {
			parts = append(parts, drawPart(f.element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case "map":
		for i := range drawOneOf(t, 2, 1, minLength) {
			parts = append(parts, fmt.Sprintf(`"100%d":%s`, i, drawPart(f.element)))
		}
	default:
		return drawOneOf(t, leafValues[f.name]...)
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// listColumnPaths returns the paths of the primary columns among columns, and of those below them.
func listColumnPaths(prefix string, columns ...*schema.Column) (paths []string) {
	for _, c := range columns {
		if c.PrimaryID == 0 && !c.Required {
			paths = slices.Concat(paths, []string{prefix + c.Name}, listColumnPaths(prefix+c.Name+".", c.Children...))
		}
	}
	return paths
}

// A scenario takes random steps in a topic of one format.
type scenario struct {
	*topic
	t        *rapid.T
	format   string
	versions []*version
	// hasFixedType means that a type has been fixed at some time.
	hasFixedType bool
}

// newScenario returns a scenario whose mapping may have version 1 for its first steps.
func newScenario(t *rapid.T, format string) *scenario {
	s := &scenario{topic: newVersion1Topic(t), t: t, format: format}
	if format == protobufFormat || drawIntUpTo(t, 2) < 2 { // version 1 has other columns for its dates and decimals
		s.applySettings()
	}
	s.addVersion()
	return s
}

func (s *scenario) addVersion() {
	var previous *fieldType
	if len(s.versions) > 0 {
		previous = s.versions[len(s.versions)-1].root
	}
	root := drawType(s.t, s.format, previous, 0)
	s.t.Logf("version %d: %s", len(s.versions), root.formatAvro("Row"))
	s.versions = append(s.versions, s.registerVersion(s.format, len(s.versions)+1, root))
}

func (s *scenario) produceBatch(versionIndex int) {
	v := s.versions[versionIndex]
	var records []kafka.Record
	for range 1 + drawIntUpTo(s.t, 3) {
		text := v.root.drawValue(s.t, s.format)
		s.t.Logf("record of version %d: %s", versionIndex, text)
		records = append(records, v.encodeRecord(text))
	}
	s.produceRecords(records...)
}

// runSteps ends with mapping version 2. It fixes types only if allowsFixedTypes is true.
func (s *scenario) runSteps(allowsFixedTypes bool) {
	s.produceBatch(0)
	for range 6 {
		switch paths := listColumnPaths("", s.getMapping().Columns.Values...); drawIntUpTo(s.t, 5) {
		case 0, 1:
			s.addVersion()
			s.produceBatch(len(s.versions) - 1)
		case 2:
			s.addVersion()
			s.syncSubjects()
		case 3:
			s.produceBatch(drawIntUpTo(s.t, len(s.versions)-1))
		default:
			if allowsFixedTypes && len(paths) > 0 {
				path := drawOneOf(s.t, append(slices.Sorted(maps.Keys(s.fixedTypes)), paths...)...)
				typeName := drawOneOf(s.t, "string", "long", "double", "auto", "json", "decimal(12,2)", "boolean", "int", "date", "timestamptz:s")
				s.t.Logf("--column %s=%s", path, typeName)
				s.hasFixedType = true
				s.setColumnType(typeName, path)
			} else {
				s.t.Logf("settings")
				s.applySettings()
			}
		}
	}
	s.applySettings()
}
