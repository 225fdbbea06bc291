package json

import (
	"github.com/frazil-io/frazil/internal/decode/format"
)

// A valueStats counts the values that the samples have at one JSON path. An array or object
// counts only if it contains a string, number or boolean at some depth.
type valueStats struct {
	stringCount, numberCount, booleanCount, objectCount, arrayCount int

	// temporalCounts counts the strings that each of temporalEncodings accepts.
	temporalCounts     [len(temporalEncodings)]int
	quotedBooleanCount int
	// classCounts and doubleCount, which counts those that a double holds, include quoted numbers.
	classCounts [otherNumber + 1]int
	doubleCount int

	element *valueStats
	keys    []string // in the order first seen
	members map[string]*valueStats
}

var temporalEncodings = [...]encoding{asTimestamp, asLocalTimestamp, asDate}

// A numberClass is the narrowest kind of column that a number fits.
type numberClass int

const (
	longNumber     numberClass = iota // written as an integer, within 64 bits
	integralNumber                    // likewise, but written with a point or an exponent
	fractionNumber                    // any other double that is not written as an integer
	bigNumber                         // any other integer of at most maxDecimalDigits
	otherNumber
)

const maxDecimalDigits = 38

func classifyNumber(n number, literal []byte) numberClass {
	if n.isNonFinite {
		return fractionNumber
	}
	_, isLong := n.toInt64(literal)
	if isInteger(literal) {
		switch _, _, isDecimal := parseUnscaled(literal, 0, maxDecimalDigits); {
		case isLong:
			return longNumber
		case isDecimal:
			return bigNumber
		}
	} else if isLong {
		return integralNumber
	} else if _, isDouble := n.toFloat64(literal); isDouble {
		return fractionNumber
	}
	return otherNumber
}

func (s *valueStats) getTotalCount() int {
	return s.stringCount + s.numberCount + s.booleanCount + s.objectCount + s.arrayCount
}

func (s *valueStats) getOrAddMember(key string) *valueStats {
	m := s.members[key]
	if m == nil {
		if s.members == nil {
			s.members = map[string]*valueStats{}
		}
		m = &valueStats{}
		s.keys, s.members[key] = append(s.keys, key), m
	}
	return m
}

func (s *valueStats) getOrAddElement() *valueStats {
	if s.element == nil {
		s.element = &valueStats{}
	}
	return s.element
}

// collectStats counts the values of samples. From [format.Version2] on, a sample that
// is not an object counts as the member bareFieldName of one.
func collectStats(samples [][]byte, version format.Version) *valueStats {
	root := &valueStats{}
	for _, sample := range samples {
		s, from := scanner{input: sample, allowsNonFinite: version >= format.Version2}, findFirstToken(sample)
		if IsObject(sample, version) {
			root.observeValue(&s, from)
		} else if version >= format.Version2 && IsValue(sample) {
			root.getOrAddMember(bareFieldName).observeValue(&s, from)
		}
	}
	return root
}

// observeValue counts the valid value at i, and reports whether it was counted. A repeated key counts each time.
func (s *valueStats) observeValue(in *scanner, i int) (next int, counted bool) {
	var more, isChildCounted bool
	switch in.input[i] {
	case '{':
		for i, more = in.openContainer(i, 0, '}'); more; i, more = in.scanSeparator(i, '}') {
			key, escaped, from := in.scanKey(i)
			if escaped {
				key = appendUnescaped(nil, key)
			}
			i, isChildCounted = s.getOrAddMember(string(key)).observeValue(in, from)
			counted = counted || isChildCounted
		}
		s.objectCount += boolToInt(counted)
		return i, counted
	case '[':
		for i, more = in.openContainer(i, 0, ']'); more; i, more = in.scanSeparator(i, ']') {
			i, isChildCounted = s.getOrAddElement().observeValue(in, i)
			counted = counted || isChildCounted
		}
		s.arrayCount += boolToInt(counted)
		return i, counted
	case '"':
		text, escaped, next := in.scanString(i)
		if escaped {
			text = appendUnescaped(nil, text)
		}
		s.observeString(text)
		return next, true
	case 'n':
		return in.skipValue(i, 0), false
	case 't', 'f':
		s.booleanCount++
		return in.skipValue(i, 0), true
	}
	n, next := in.scanNumber(i)
	s.numberCount++
	s.observeNumber(n, in.input[i:next])
	return next, true
}

func (s *valueStats) observeString(text []byte) {
	_, _, isTimestamp := format.ParseTimestamp(text)
	_, _, isLocalTimestamp := format.ParseLocalTimestamp(text)
	_, isDate := format.ParseDate(text)
	for i, isAccepted := range [...]bool{isTimestamp, isLocalTimestamp, isDate} {
		s.temporalCounts[i] += boolToInt(isAccepted)
	}
	s.stringCount++
	s.quotedBooleanCount += boolToInt(string(text) == "true" || string(text) == "false")
	if n, ok := parseQuotedNumber(text); ok {
		s.observeNumber(n, text)
	}
}

func (s *valueStats) observeNumber(n number, literal []byte) {
	_, isDouble := n.toFloat64(literal)
	s.classCounts[classifyNumber(n, literal)]++
	s.doubleCount += boolToInt(isDouble)
}

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (s *valueStats) merge(other *valueStats) {
	s.stringCount += other.stringCount
	s.numberCount += other.numberCount
	s.booleanCount += other.booleanCount
	s.objectCount += other.objectCount
	s.arrayCount += other.arrayCount
	s.quotedBooleanCount += other.quotedBooleanCount
	s.doubleCount += other.doubleCount
	for i, count := range other.temporalCounts {
		s.temporalCounts[i] += count
	}
	for i, count := range other.classCounts {
		s.classCounts[i] += count
	}
	if other.element != nil {
		s.getOrAddElement().merge(other.element)
	}
	for _, key := range other.keys {
		s.getOrAddMember(key).merge(other.members[key])
	}
}

// mergeMembers returns the combined statistics of an object's values under all keys.
func (s *valueStats) mergeMembers() *valueStats {
	all := &valueStats{}
	for _, key := range s.keys {
		all.merge(s.members[key])
	}
	return all
}

// selectEncoding returns the encoding for the most frequent kind of value in s, which must have a value.
// That is asString if too many values would not convert to it. An object gives asStruct.
func (s *valueStats) selectEncoding() encoding {
	selected, matchCount := asString, s.getTotalCount()
	switch max(s.stringCount, s.numberCount, s.booleanCount, s.objectCount, s.arrayCount) {
	case s.stringCount:
		for i, count := range s.temporalCounts {
			if count*2 > s.getTotalCount() {
				selected, matchCount = temporalEncodings[i], count
			}
		}
	case s.numberCount:
		selected, matchCount = s.selectNumberEncoding(s.classCounts[integralNumber])
	case s.booleanCount:
		selected, matchCount = asBoolean, s.booleanCount+s.quotedBooleanCount
	case s.objectCount:
		selected, matchCount = asStruct, s.objectCount
	default:
		selected, matchCount = asList, s.arrayCount
	}
	if format.HasTooManyMismatches(int64(s.getTotalCount()-matchCount), int64(s.getTotalCount())) || s.mixesTimeNotations() {
		return asString
	}
	return selected
}

// mixesTimeNotations reports whether a tenth of the values or more are date-times, and as many are numbers.
// Both are then notations of that field, such as text and epoch seconds, and neither is a stray value.
func (s *valueStats) mixesTimeNotations() bool {
	return min(s.temporalCounts[0]+s.temporalCounts[1], s.numberCount)*10 >= s.getTotalCount()
}

// selectNumberEncoding returns the encoding for the numbers in s, and how many of them it accepts.
// extraFractionCount is the number of other values that count as fractions.
func (s *valueStats) selectNumberEncoding(extraFractionCount int) (e encoding, matchCount int) {
	fractionCount, bigCount := s.classCounts[fractionNumber]+extraFractionCount, s.classCounts[bigNumber]
	longCount := s.classCounts[longNumber] + s.classCounts[integralNumber]
	switch {
	case fractionCount > 0 && fractionCount >= bigCount:
		return asDouble, s.doubleCount
	case bigCount > 0:
		return asDigits, longCount + bigCount
	case longCount > 0:
		return asInteger, longCount
	default:
		return asString, s.getTotalCount()
	}
}
