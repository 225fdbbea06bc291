package table_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
	"github.com/frazil-io/frazil/internal/testutil/servertest"
)

// A rowOracle checks that each value of a source record is in its column or flagged. It uses only the standard library and a table's Iceberg schema.
type rowOracle struct {
	// allowsCanonicalText accepts another notation of a value in a string column, as rows that are converted from history have.
	allowsCanonicalText bool
	// flagCounts has the totals of the checked rows by column path, and under "" for values that have no column.
	flagCounts map[string]int64
	valueCount int

	// errorNames are the columns that the current row's _kafka_error names, and flaggedNames those that it must name.
	errorNames   []string
	flaggedNames map[string]bool
}

var (
	numberPattern        = regexp.MustCompile(`^(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|NaN|-?Infinity)$`)
	bareNonFinitePattern = regexp.MustCompile(`([:,\[])(NaN|-?Infinity)`)
)

// parseText returns the source value in JSON text, with its bare non-finite numbers as strings.
func parseText(text string) (value any, isValid bool) {
	text = bareNonFinitePattern.ReplaceAllString(text, `$1"$2"`)
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	isValid = json.Valid([]byte(text)) && decoder.Decode(&value) == nil
	return value, isValid
}

// normalizeScalar returns a text that is equal for all notations of one value.
func normalizeScalar(value any) string {
	text := fmt.Sprint(value)
	if exact, isFinite := new(big.Rat).SetString(text); isFinite && numberPattern.MatchString(text) {
		return exact.RatString()
	}
	for _, layout := range []string{time.RFC3339Nano, "2006-01-02T15:04:05.999999999", "2006-01-02 15:04:05.999999999"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at.UTC().Format(strings.Replace(layout, " ", "T", 1))
		}
	}
	return text
}

// hasScalar reports whether value has anything but nulls and empty containers.
func hasScalar(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, hasScalar)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), hasScalar)
	}
	return value != nil
}

// areEquivalent reports whether source and actual have the same scalars at the same paths. actual may have JSON text for a container.
func areEquivalent(source, actual any) bool {
	if text, isText := actual.(string); isText && text != source {
		if parsed, isValid := parseText(text); isValid && areEquivalent(source, parsed) {
			return true
		}
	}
	if !hasScalar(source) || !hasScalar(actual) {
		return hasScalar(source) == hasScalar(actual)
	}
	switch source := source.(type) {
	case []any:
		elements, _ := actual.([]any)
		return slices.EqualFunc(source, elements, areEquivalent)
	case map[string]any:
		members, _ := actual.(map[string]any)
		keys := slices.Concat(slices.Collect(maps.Keys(source)), slices.Collect(maps.Keys(members)))
		return !slices.ContainsFunc(keys, func(key string) bool { return !areEquivalent(source[key], members[key]) })
	}
	return normalizeScalar(source) == normalizeScalar(actual)
}

// holdsValue reports whether cell, which is of a primitive columnType, is exactly source.
func (o *rowOracle) holdsValue(columnType iceberg.Type, cell, source any) bool {
	switch columnType.(type) {
	case iceberg.StringType:
		if text, isText := source.(string); isText && !o.allowsCanonicalText {
			parsed, _ := parseText(cell.(string))
			return cell == text || parsed == text
		}
		return areEquivalent(source, cell)
	case iceberg.Float64Type:
		text := fmt.Sprint(source)
		expected, err := strconv.ParseFloat(text, 64)
		if _, isInteger := new(big.Int).SetString(text, 10); isInteger && strconv.FormatFloat(expected, 'f', 0, 64) != text {
			return false
		}
		return err == nil && numberPattern.MatchString(text) && (cell == expected || math.IsNaN(expected) && math.IsNaN(cell.(float64)))
	case iceberg.TimestampTzType:
		cell = time.UnixMicro(cell.(int64)).UTC().Format(time.RFC3339Nano)
	case iceberg.TimestampType:
		cell = time.UnixMicro(cell.(int64)).UTC().Format("2006-01-02T15:04:05.999999")
	case iceberg.DateType:
		cell = time.Unix(int64(cell.(int32))*24*3600, 0).UTC().Format(time.DateOnly)
	}
	return normalizeScalar(cell) == normalizeScalar(source)
}

// A cellLocation is where a row has a source value.
type cellLocation struct {
	// path is the column's name in _kafka_error. parentPath is the prefix of its children's, which omits elements.
	path, parentPath string
	// columnType is nil if there is no column.
	columnType iceberg.Type
	// extra is the content of _kafka_extra at the value's path.
	cell, extra any
}

func (o *rowOracle) checkValue(source any, at cellLocation) error {
	if at.cell == nil {
		return o.checkFlagged(source, at)
	}
	members, isObject := source.(map[string]any)
	elements, isArray := source.([]any)
	extraMembers, _ := at.extra.(map[string]any)
	extraElements, _ := at.extra.([]any)
	var sources []any
	var children []cellLocation
	switch columnType := at.columnType.(type) {
	case *iceberg.StructType:
		for key, member := range members {
			child := cellLocation{path: at.parentPath + key, parentPath: at.parentPath + key + ".", cell: at.cell.(servertest.Row)[key], extra: extraMembers[key]}
			if i := slices.IndexFunc(columnType.FieldList, func(f iceberg.NestedField) bool { return f.Name == key }); i >= 0 {
				child.columnType = columnType.FieldList[i].Type
			}
			sources, children = append(sources, member), append(children, child)
		}
		for name, cell := range at.cell.(servertest.Row) {
			if _, hasMember := members[name]; !hasMember && cell != nil && !strings.HasPrefix(name, "_kafka_") {
				return fmt.Errorf("column %s%s has %v, which the record lacks", at.parentPath, name, cell)
			}
		}
		isArray = false
	case *iceberg.ListType:
		cells := at.cell.([]any)
		isObject, isArray = false, isArray && len(cells) == len(elements)
		for i := 0; i < len(cells) && isArray; i++ {
			child := cellLocation{at.parentPath + "element", at.parentPath, columnType.Element, cells[i], nil}
			if i < len(extraElements) {
				child.extra = extraElements[i]
			}
			sources, children = append(sources, elements[i]), append(children, child)
		}
	case *iceberg.MapType:
		cells := map[any]any{}
		for _, entry := range at.cell.(segmenttest.Map) {
			cells[entry[0]] = entry[1]
		}
		for key, member := range members {
			sources, children = append(sources, member), append(children, cellLocation{at.parentPath + "value", at.parentPath, columnType.ValueType, cells[key], extraMembers[key]})
		}
		isArray = false
	default:
		o.valueCount++
		isObject, isArray = o.holdsValue(columnType, at.cell, source), false
	}
	if !isObject && !isArray {
		return fmt.Errorf("column %s of type %s has %#v, expected %s", at.path, at.columnType, at.cell, formatSource(source))
	}
	for i, child := range children {
		if err := o.checkValue(sources[i], child); err != nil {
			return err
		}
	}
	return nil
}

// checkFlagged is checkValue for a null cell.
func (o *rowOracle) checkFlagged(source any, at cellLocation) error {
	if source == nil || !hasScalar(source) && at.extra == nil {
		return nil
	}
	if !areEquivalent(source, at.extra) {
		return fmt.Errorf("column %s is null and _kafka_extra has %v there, expected %s", at.path, at.extra, formatSource(source))
	}
	if !hasScalar(source) && !slices.Contains(o.errorNames, at.path) {
		return nil // _kafka_extra has it only as part of a list or map
	}
	o.valueCount++
	o.flaggedNames[at.path] = true
	if at.columnType == nil {
		at.path = ""
	}
	o.flagCounts[at.path]++
	return nil
}

// checkRow compares a row of a table that has columns with its record.
func (o *rowOracle) checkRow(columns *iceberg.Schema, row servertest.Row, source map[string]any) error {
	extraText, _ := row["_kafka_extra"].(string)
	errorText, _ := row["_kafka_error"].(string)
	extra, _ := parseText(extraText)
	o.errorNames, o.flaggedNames = nil, map[string]bool{}
	if errorText != "" {
		o.errorNames = strings.Split(strings.TrimPrefix(errorText, "value: flagged, see _kafka_extra: "), ", ")
	}
	root := columns.AsStruct()
	err := o.checkValue(source, cellLocation{columnType: &root, cell: row, extra: extra})
	if expected := slices.Sorted(maps.Keys(o.flaggedNames)); err == nil && !slices.Equal(slices.Sorted(slices.Values(o.errorNames)), expected) {
		err = fmt.Errorf("_kafka_error is %q, expected it to name %q", errorText, expected)
	}
	if err != nil {
		return fmt.Errorf("%w\nrecord: %s\nrow: %v", err, formatSource(source), row)
	}
	return nil
}
