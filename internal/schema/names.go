package schema

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// isReserved reports whether a case-folded top-level name belongs to Frazil, or to
// the metadata columns that Iceberg readers add.
func isReserved(name string) bool {
	switch name {
	case "_kafka_partition", "_kafka_offset", "_kafka_timestamp", "_kafka_key", "_kafka_headers",
		"_kafka_value", "_kafka_error", "_kafka_tombstone", "_kafka_extra", "_kafka_type", KeyColumn,
		"_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number",
		"$path", "$file_modified_time", "$partition", "$row_id", "$last_updated_sequence_number":
		return true
	}
	return bucketNamePattern.MatchString(name)
}

var bucketNamePattern = regexp.MustCompile(`^_kafka_time(stamp|\d+)_(hour|day|month)$`)

// FormatBucketName returns the name of the partition field that buckets column columnID by a time unit.
func FormatBucketName(columnID int, unit string) string {
	if columnID == TimestampID {
		return "_kafka_timestamp_" + unit
	}
	return "_kafka_time" + strconv.Itoa(columnID) + "_" + unit
}

// assignNames gives sibling columns names that are unique under case folding, and
// for which isUnavailable is false.
//
// Primary columns that are not provisional get their source names first, and of those the ones with a higher Rank.
// Within one Rank, a column that already has the name takes priority. The others get a suffix, which later calls preserve
// for a primary. That of any other column follows from the ranks, so it does not depend on the order in which records were read.
func assignNames(columns []*Column, isUnavailable func(string) bool) {
	getPriority := func(c *Column) int {
		switch sanitized := sanitizeName(c.Source); {
		case c.Name == sanitized: // already has the name
			return 0
		case c.Name == "" && sanitized == c.Source: // new, and sanitizing does not change its name
			return 1
		default:
			return 2
		}
	}
	getRoleOrder := func(c *Column) int {
		switch {
		case c.PrimaryID != 0:
			return 2
		case c.IsProvisional:
			return 1
		default:
			return 0
		}
	}
	pending := slices.Clone(columns)
	slices.SortStableFunc(pending, func(a, b *Column) int {
		return cmp.Or(cmp.Compare(getRoleOrder(a), getRoleOrder(b)), cmp.Compare(b.Rank, a.Rank), cmp.Compare(getPriority(a), getPriority(b)))
	})

	columnsByName := make(map[string]*Column, len(columns))
	tryAssignName := func(c *Column, name string) bool {
		folded := foldCase(name)
		if columnsByName[folded] != nil || isUnavailable(folded) {
			return false
		}
		columnsByName[folded], c.Name = c, name
		return true
	}
	pending = slices.DeleteFunc(pending, func(c *Column) bool { return tryAssignName(c, sanitizeName(c.Source)) })
	pending = slices.DeleteFunc(pending, func(c *Column) bool {
		return c.PrimaryID == 0 && strings.HasPrefix(c.Name, sanitizeName(c.Source)+"_") && tryAssignName(c, c.Name)
	})
	if first := slices.IndexFunc(pending, func(c *Column) bool { return c.PrimaryID != 0 }); first >= 0 {
		slices.Reverse(pending[first:]) // oldest first, so that a new type does not renumber the others
	}
	lastSuffixes := map[string]int{} // by case-folded base name, to avoid quadratic time on many collisions
	for _, c := range pending {
		base := sanitizeName(c.Source)
		if owner := columnsByName[foldCase(base)]; owner != nil && owner.Source == c.Source && owner.Kind != c.Kind {
			if tryAssignName(c, base+"_"+string(c.Kind)) {
				continue
			}
		}
		suffix := max(lastSuffixes[foldCase(base)], 2)
		for !tryAssignName(c, base+"_"+strconv.Itoa(suffix)) {
			suffix++
		}
		lastSuffixes[foldCase(base)] = suffix
	}
}

// newNameMatcher returns a predicate that reports whether one of columns has a given case-folded name.
func newNameMatcher(columns []*Column) func(string) bool {
	foldedNames := make(map[string]bool, len(columns))
	for _, c := range columns {
		foldedNames[foldCase(c.Name)] = true
	}
	return func(name string) bool { return foldedNames[name] }
}

// foldCase maps names to the same string if a case-insensitive engine might consider them equal.
func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// sanitizeName replaces control characters and dots, which engines treat as path separators, with underscores.
func sanitizeName(source string) string {
	if source == "" {
		return "_"
	}
	return strings.Map(func(r rune) rune {
		if r == '.' || unicode.IsControl(r) {
			return '_'
		}
		return r
	}, source)
}

// DeriveTableName returns the name of a topic's table, without any suffix for a name collision.
func DeriveTableName(topic string) string {
	return strings.NewReplacer(".", "_", "-", "_").Replace(strings.ToLower(topic))
}
