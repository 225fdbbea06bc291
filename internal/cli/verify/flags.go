package verify

import (
	"slices"
	"strings"
)

// A flagList is the column paths that _kafka_error names for a key or value, each between two
// flagSeparators. It is not split, since a column's name may contain the separator.
type flagList string

const (
	flagSeparator = ", "
	// truncationMarker follows the first maxFlagCount paths, if there are more.
	truncationMarker = "and others"
	maxFlagCount     = 100
)

// errorLabels start the parts of _kafka_error.
var errorLabels = []string{"value", "key", "timestamp", "record"}

// hasErrorFor reports whether errorText, the value of _kafka_error, has a part with the given label.
func hasErrorFor(errorText, label string) bool {
	return strings.HasPrefix(errorText, label+": ") || strings.Contains(errorText, "; "+label+": ")
}

// parseFlags returns the paths in the part of errorText that has label and refers to the column copyName.
func parseFlags(errorText, label, copyName string) flagList {
	if errorText == "" {
		return ""
	}
	_, paths, isFlagged := strings.Cut("; "+errorText, "; "+label+": flagged, see "+copyName+": ")
	if !isFlagged {
		return ""
	}
	for _, nextLabel := range errorLabels {
		paths, _, _ = strings.Cut(paths, "; "+nextLabel+": ")
	}
	return flagList(flagSeparator + paths + flagSeparator)
}

func (l flagList) contains(path string) bool {
	return l != "" && strings.Contains(string(l), flagSeparator+path+flagSeparator)
}

// isTruncated reports whether l ends at maxFlagCount paths, so that other columns may be flagged too.
func (l flagList) isTruncated() bool {
	return strings.HasSuffix(string(l), flagSeparator+truncationMarker+flagSeparator) && strings.Count(string(l), flagSeparator) > maxFlagCount+1
}

// hasOnly reports whether l names nothing but paths.
func (l flagList) hasOnly(paths []string) bool {
	if l.isTruncated() {
		paths = append(slices.Clip(paths), truncationMarker)
	}
	for _, path := range paths {
		l = flagList(strings.ReplaceAll(string(l), flagSeparator+path+flagSeparator, flagSeparator))
	}
	return l == "" || l == flagSeparator
}
