package verify

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/frazil-io/frazil/internal/parquet/reader"
)

// isSameScalar reports whether actual, a non-null value of the primitive column c, is expected or an exact conversion of it.
func (m *matcher) isSameScalar(expected, actual any, c *column) bool {
	value := unwrapValue(expected)
	if source, isTemporal := value.(temporal); isTemporal && c.unit.kind == 0 {
		if count, isLong := source.toLong(); isLong && m.isSameScalar(count, actual, c) {
			return true
		}
	}
	switch actual := actual.(type) {
	case string:
		return m.isSameText(expected, actual, c.isJSONText) || c.isEntry && m.isSameText(expected, actual, true)
	case bool:
		return value == actual || value == strconv.FormatBool(actual)
	case []byte:
		raw, isBytes := value.([]byte)
		return isBytes && bytes.Equal(raw, actual) || value == string(actual) ||
			m.language != binaryEncoding && value == base64.StdEncoding.EncodeToString(actual)
	case float32:
		return isNearestFloat(value, float64(actual), 32) || isSameNumber(value, actual)
	case float64:
		return isNearestFloat(value, actual, 64) || isSameNumber(value, actual)
	case reader.Decimal:
		return isSameNumber(value, decimal(actual))
	case int64:
		return m.isSameInteger(value, actual, c)
	}
	return false
}

// isSameInteger compares the value of an int, long, date or timestamp column.
func (m *matcher) isSameInteger(value any, actual int64, c *column) bool {
	if c.isEntry && strings.HasPrefix(c.Type.Kind, "timestamp") && toRational(value) != nil { // its epoch unit is not in the schema
		return slices.ContainsFunc(slices.Collect(maps.Values(epochUnitsByNote)), func(epochUnit time.Duration) bool {
			return m.isSameInteger(value, actual, &column{unit: c.unit, epochUnit: epochUnit})
		})
	}
	source, isTemporal := convertToTemporal(value, c)
	if !isTemporal {
		n, isInteger := toInteger(value)
		return (c.Type.Kind == "int" || c.Type.Kind == "long") && (isInteger && n == actual || isSameNumber(value, actual))
	}
	_, isDeclared := value.(temporal)
	isLocal := func(kind temporalKind) bool { return kind == calendarDate || kind == localTimestamp }
	isComparable := source.kind == c.unit.kind || isDeclared && isLocal(source.kind) && isLocal(c.unit.kind)
	return isComparable && truncateToUnit(source, c.unit).Equal(c.unit.toTemporal(actual).time)
}

// convertToTemporal returns the date or time that value means in column c.
func convertToTemporal(value any, c *column) (temporal, bool) {
	if source, ok := value.(temporal); ok {
		return source, true
	}
	if text, ok := value.(string); ok {
		if parsed, ok := parseTemporal(text); ok {
			return parsed, true
		}
	}
	if c.epochUnit == 0 {
		return temporal{}, false
	}
	count := toRational(value)
	if count == nil {
		return temporal{}, false
	}
	totalNanos := new(big.Int).Mul(count.Num(), big.NewInt(int64(c.epochUnit)))
	seconds, nanos := totalNanos.DivMod(totalNanos.Div(totalNanos, count.Denom()), big.NewInt(int64(time.Second)), new(big.Int))
	return temporal{kind: c.unit.kind, time: time.Unix(seconds.Int64(), nanos.Int64())}, seconds.IsInt64()
}

// truncateToUnit removes the digits past the microsecond, unless unit counts nanoseconds.
func truncateToUnit(source temporal, unit timeUnit) time.Time {
	return source.time.Truncate(min(unit.duration, time.Microsecond))
}

// isTruncated reports whether expected is a time with more digits than column c stores.
func isTruncated(expected any, c *column) bool {
	if c.unit.kind == 0 {
		return false
	}
	source, ok := convertToTemporal(unwrapValue(expected), c)
	return ok && !truncateToUnit(source, c.unit).Equal(source.time)
}

// substitutes are the values that a date or timestamp column has for the infinities.
var substitutes = map[string]time.Time{
	positiveInfinity: time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
	negativeInfinity: time.Date(1, time.January, 1, 0, 0, 0, 0, time.UTC),
}

// isSubstitute reports whether expected is an infinity, and actual is its substitute in column c.
func (m *matcher) isSubstitute(expected, actual any, c *column) bool {
	text, _ := unwrapValue(expected).(string)
	substitute, isInfinity := substitutes[text]
	if members, ok := actual.(reader.Struct); ok && isInfinity && len(members) == 1 { // a union
		return slices.ContainsFunc(c.Type.Fields, func(member *column) bool { return m.isSubstitute(expected, members[member.ID], member) })
	}
	for _, kind := range []temporalKind{calendarDate, localTimestamp, zonedTimestamp} {
		if isInfinity && m.isSameScalar(temporal{kind: kind, time: substitute}, actual, c) {
			return true
		}
	}
	return false
}

// isSameText reports whether actual, the value of a string column, is expected or its text.
func (m *matcher) isSameText(expected any, actual string, isJSONText bool) bool {
	if !isJSONText {
		switch value := unwrapValue(expected).(type) {
		case string:
			return value == actual || m.isHistory && isCanonicalText(value, actual)
		case []byte:
			return string(value) == actual
		case temporal:
			return isTemporalText(value, actual)
		}
	}
	parsed, err := parseJSON([]byte(actual))
	if _, isQuoted := parsed.(string); isQuoted && !isJSONText && actual[0] == '"' {
		return false
	}
	return err == nil && m.isSameJSON(expected, parsed)
}

func isTemporalText(expected temporal, actual string) bool {
	parsed, ok := parseTemporal(actual)
	return ok && parsed.kind == expected.kind && parsed.time.Equal(expected.time)
}

// isCanonicalText reports whether actual is the text of the number or time to which a column converted expected.
// History is rewritten from its columns, which do not retain the original text.
func isCanonicalText(expected any, actual string) bool {
	if text, ok := expected.(string); ok {
		if source, ok := parseTemporal(text); ok {
			return isTemporalText(source, actual) || isTemporalText(temporal{kind: source.kind, time: source.time.Truncate(time.Microsecond)}, actual)
		}
	}
	_, isNumber := formatNumber(actual)
	return isNumber && isSameJSONNumber(expected, json.Number(actual))
}

// isSameJSONNumber reports whether actual is expected, or the shortest literal of the double nearest to expected.
func isSameJSONNumber(expected any, actual json.Number) bool {
	nearest, err := actual.Float64()
	return isSameNumber(expected, actual) || err == nil && isNearestFloat(expected, nearest, 64) && isSameNumber(nearest, actual)
}
