package schema

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// An EpochUnit is the unit of the numbers that a timestamp column converts.
type EpochUnit string

// The epoch units. These strings are persisted in revisions and in column descriptions.
const (
	Seconds      EpochUnit = "seconds"
	Milliseconds EpochUnit = "milliseconds"
	Microseconds EpochUnit = "microseconds"
)

// GetScale returns the number of decimal digits between u and a microsecond.
func (u EpochUnit) GetScale() int {
	switch u {
	case Seconds:
		return 6
	case Milliseconds:
		return 3
	default:
		return 0
	}
}

// A FixedType is a type that a user gives a column.
type FixedType struct {
	Type
	Unit EpochUnit
}

var (
	decimalPattern = regexp.MustCompile(`^decimal\((\d{1,2}),(\d{1,2})\)$`)
	fixedPattern   = regexp.MustCompile(`^fixed[(\[]\d+[)\]]$`)
	epochUnits     = map[string]EpochUnit{"s": Seconds, "ms": Milliseconds, "us": Microseconds}
)

// ParseFixedType parses an Iceberg primitive type, "json", or a timestamp type with a unit, such as "timestamptz:ms".
func ParseFixedType(text string) (FixedType, error) {
	name := strings.ToLower(strings.Join(strings.Fields(text), ""))
	switch kind := Kind(name); kind {
	case Boolean, Int, Long, Float, Double, Date, Timestamp, TimestampTZ, String, Binary:
		return FixedType{Type: Type{Kind: kind}}, nil
	case "json":
		return FixedType{Type: Type{Kind: String, SemanticType: JSONText}}, nil
	case "time":
		return FixedType{Type: Type{Kind: Long, SemanticType: TimeOfDay}}, nil
	case "uuid":
		return FixedType{Type: Type{Kind: String}}, nil
	}
	if fixedPattern.MatchString(name) {
		return FixedType{Type: Type{Kind: Binary}}, nil
	}
	if kind, unit, _ := strings.Cut(name, ":"); epochUnits[unit] != "" && (Kind(kind) == Timestamp || Kind(kind) == TimestampTZ) {
		return FixedType{Type{Kind: Kind(kind)}, epochUnits[unit]}, nil
	}
	if match := decimalPattern.FindStringSubmatch(name); match != nil {
		precision, _ := strconv.Atoi(match[1]) // the pattern allows only two digits
		scale, _ := strconv.Atoi(match[2])
		if precision < 1 || precision > 38 || scale > precision {
			return FixedType{}, fmt.Errorf("the type %q needs a precision from 1 to 38, and a scale of at most that", text)
		}
		return FixedType{Type: Type{Kind: Decimal, Precision: precision, Scale: scale}}, nil
	}
	return FixedType{}, fmt.Errorf("the type %q is not one of boolean, int, long, float, double, decimal(P,S), date, time, timestamp, "+
		"timestamptz, string, uuid, binary, json, and timestamptz:s, :ms or :us", text)
}

// fixedPaths maps the case-folded rest of each path in [Table.FixedTypes], below some column, to that whole path.
type fixedPaths map[string]string

func newFixedPaths(fixedTypes map[string]string) fixedPaths {
	paths := fixedPaths{}
	for path := range fixedTypes {
		paths["."+foldCase(path)] = path
	}
	return paths
}

// enterChild returns the paths at and below the child called name. The key "" is the child itself.
func (p fixedPaths) enterChild(name string) (child fixedPaths) {
	for rest, path := range p {
		if after, ok := strings.CutPrefix(rest, "."+foldCase(name)); ok && (after == "" || after[0] == '.') {
			if child == nil {
				child = fixedPaths{}
			}
			child[after] = path
		}
	}
	return child
}

// enterElement is enterChild for the element of a list or the value of a map. As in Iceberg,
// a path to a member of that element may omit its name.
func (p fixedPaths) enterElement(element *Column) fixedPaths {
	child := p.enterChild(element.Name)
	for rest, path := range p {
		if _, exists := child[rest]; rest != "" && !exists && len(element.Children) > 0 {
			if child == nil {
				child = fixedPaths{}
			}
			child[rest] = path
		}
	}
	return child
}

// findPath returns the path that fixes the type of c or of an element that is nested in it, and that element's depth.
func (p fixedPaths) findPath(c *Column) (path string, depth int) {
	for ; len(p) > 0; depth++ {
		if path := p[""]; path != "" || c.GetElement() == nil {
			return path, depth
		}
		c = c.GetElement()
		p = p.enterElement(c)
	}
	return "", 0
}

// buildFixedColumn returns a column without ids that is like c, except that its element at depth has the type fixed.
func buildFixedColumn(c *Column, depth int, fixed FixedType) *Column {
	if depth == 0 || c.GetElement() == nil {
		return &Column{Name: c.Name, Type: fixed.Type, Unit: fixed.Unit}
	}
	built := &Column{Name: c.Name, Type: c.Type}
	if c.Kind == Map {
		built.Children = []*Column{{Name: "key", Type: c.Children[0].Type, Required: true}}
	}
	built.Children = append(built.Children, buildFixedColumn(c.GetElement(), depth-1, fixed))
	return built
}
