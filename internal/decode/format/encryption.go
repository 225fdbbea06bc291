package format

import (
	"regexp"
	"slices"
	"strings"

	"github.com/frazil-io/frazil/internal/schema"
)

// An EncryptionMatcher identifies the fields that a [schema.Encryption] selects. A nil matcher selects none.
// The caller checks the field's type: only strings and bytes are encrypted.
type EncryptionMatcher struct {
	tags  []string
	paths []*regexp.Regexp
}

// wildcardReplacer translates a path pattern to a regular expression. As in Confluent's
// clients, * and ? do not match a dot, ** matches any text, and brackets enclose a character class.
var wildcardReplacer = strings.NewReplacer(
	"**.*", ".*", "**", ".*", "*", "[^.]*", "?", "[^.]",
	".", `\.`, "+", `\+`, "{", `\{`, "}", `\}`, "(", `\(`, ")", `\)`, "|", `\|`, "^", `\^`, "$", `\$`, `\`, `\\`,
)

// NewEncryptionMatcher returns the matcher for encryption, or nil if that is nil. A malformed pattern matches nothing.
func NewEncryptionMatcher(encryption *schema.Encryption) *EncryptionMatcher {
	if encryption == nil {
		return nil
	}
	m := &EncryptionMatcher{tags: encryption.Tags}
	for _, path := range encryption.Paths {
		if pattern, err := regexp.Compile("(?s)^" + wildcardReplacer.Replace(path) + "$"); err == nil {
			m.paths = append(m.paths, pattern)
		}
	}
	return m
}

// MatchField reports whether a rule selects the field with fullName, whose tags in the schema's text are inlineTags.
func (m *EncryptionMatcher) MatchField(fullName string, inlineTags []string) bool {
	return m != nil && (slices.ContainsFunc(inlineTags, func(tag string) bool { return slices.Contains(m.tags, tag) }) ||
		slices.ContainsFunc(m.paths, func(pattern *regexp.Regexp) bool { return pattern.MatchString(fullName) }))
}

// AddEncryptionNote returns doc followed by [schema.EncryptedFieldDoc].
func AddEncryptionNote(doc string) string {
	return strings.TrimSpace(doc + " " + schema.EncryptedFieldDoc)
}
