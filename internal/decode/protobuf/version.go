package protobuf

import (
	"maps"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// A versionRules has everything in this package that depends on the mapping version.
type versionRules struct {
	confluentFiles map[string]string
	knownMessages  map[protoreflect.FullName]knownMessage
	// readsOptions means that defaults, confluent.field_meta and the registry's encryption rules apply.
	readsOptions bool
	// decodesAny means that the payload of an Any is decoded if its type is known.
	decodesAny bool
}

var (
	version1Rules = &versionRules{confluentFiles: confluentFiles, knownMessages: wellKnownMessages}
	version2Rules = &versionRules{
		confluentFiles: mergeMaps(confluentFiles, confluentFilesOfVersion2),
		knownMessages:  mergeMaps(wellKnownMessages, logicalMessages),
		readsOptions:   true,
		decodesAny:     true,
	}
)

func getVersionRules(version format.Version) *versionRules {
	if version == format.Version1 {
		return version1Rules
	}
	return version2Rules
}

func mergeMaps[K comparable, V any](base, overrides map[K]V) map[K]V {
	merged := maps.Clone(base)
	maps.Copy(merged, overrides)
	return merged
}

// differsFromVersion1 reports whether the values of m, in columns or in JSON text, depend on a rule that
// [format.Version1] lacks, other than the columns of logicalMessages. It skips the messages in visited.
func (m *message) differsFromVersion1(visited map[*message]bool) bool {
	visited[m] = true
	for _, f := range m.fields {
		switch child := f.message; {
		case f.explicitDefault != nil:
			return true
		case child == nil:
		case child.role == anyRole, child.name == ruleMessageName && m.name == metaMessageName:
			return true
		case !visited[child] && child.differsFromVersion1(visited):
			return true
		}
	}
	return false
}
