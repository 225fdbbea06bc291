package evolution_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/frazil-io/frazil/internal/schema"
)

// A position is where a record has the value under test. Each record has it at every position.
type position struct {
	// path is for --column, and in _kafka_error.
	path string
	// typePattern and valuePattern wrap the value's type and JSON text in a top-level field.
	typePattern, valuePattern string
}

var allPositions = []position{
	{"in_list.x", "list<struct<x %s>>", `[{"x":%s}]`},
	{"list.element", "list<%s>", `[%s]`},
	{"map.value", "map<%s>", `{"1001":%s}`},
	{"struct.x", "struct<x %s>", `{"x":%s}`},
	{"x", "%s", `%s`},
}

func (p position) getFieldName() string {
	name, _, _ := strings.Cut(p.path, ".")
	return name
}

// A layout is the positions that a test uses.
type layout []position

// selectLayout returns the positions at which format can declare each of typeNames.
func selectLayout(format string, typeNames ...string) layout {
	return slices.DeleteFunc(slices.Clone(allPositions), func(p position) bool {
		return format != plainJSONFormat && slices.ContainsFunc(typeNames, func(name string) bool {
			return !parseFieldType(fmt.Sprintf(p.typePattern, name)).isDeclarableIn(format)
		})
	})
}

func (l layout) listPaths() (paths []string) {
	for _, p := range l {
		paths = append(paths, p.path)
	}
	return paths
}

func (l layout) buildType(typeName string) *fieldType {
	root := newStructType(map[string]*fieldType{})
	for _, p := range l {
		root.members[p.getFieldName()] = parseFieldType(fmt.Sprintf(p.typePattern, typeName))
	}
	return root
}

// formatRecords returns a JSON object for each of values.
func (l layout) formatRecords(values ...string) (records []string) {
	for _, value := range values {
		var members []string
		for _, p := range l {
			members = append(members, fmt.Sprintf("%q:"+p.valuePattern, p.getFieldName(), value))
		}
		records = append(records, "{"+strings.Join(members, ",")+"}")
	}
	return records
}

// findValue returns the column at p and its value in r.
func (p position) findValue(columns []*schema.Column, r row) (*schema.Column, any) {
	c, v := &schema.Column{Type: schema.Type{Kind: schema.Struct}, Children: columns}, any(r)
	for name := range strings.SplitSeq(p.path, ".") {
		if element := c.GetElement(); element != nil {
			c = element
			if elements, isList := v.([]any); isList && len(elements) == 1 {
				v = elements[0]
			} else if entries, isMap := v.(row); isMap {
				v = entries["1001"]
			}
			if name == element.Name {
				continue
			}
		}
		i := slices.IndexFunc(c.Children, func(child *schema.Column) bool { return child.Name == name })
		if i < 0 {
			return new(schema.Column), nil
		}
		members, _ := v.(row)
		c, v = c.Children[i], members[name]
	}
	return c, v
}

// flagged is the prefix of an expected value that is flagged. The rest is its JSON text in _kafka_extra.
const flagged = "flagged "

// checkValues checks the column at each position, and its value in each of rows.
func (l layout) checkValues(tp *topic, rows []row, expectedType string, expectedValues ...string) {
	t := tp.t
	t.Helper()
	requireEqual(t, "row count", len(rows), len(expectedValues))
	for i, expected := range expectedValues {
		var expectedError any
		if original, isFlagged := strings.CutPrefix(expected, flagged); isFlagged {
			expected, expectedError = "null", "value: flagged, see _kafka_extra: "+strings.Join(l.listPaths(), ", ")
			extra, _ := rows[i][extraColumn].(string)
			requireEqual(t, fmt.Sprintf("occurrences of %s in %s", original, extra), strings.Count(extra, original), len(l))
		}
		requireEqual(t, fmt.Sprintf("error of row %d, %s", i, formatValue(rows[i])), rows[i][errorColumn], expectedError)
		for _, p := range l {
			c, v := p.findValue(tp.getMapping().Columns.Values, rows[i])
			requireEqual(t, "type of "+p.path, formatType(c), expectedType)
			requireEqual(t, fmt.Sprintf("%s in row %d", p.path, i), formatValue(v), expected)
		}
	}
}
