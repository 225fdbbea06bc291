package json

import (
	"cmp"
	"slices"
	"strings"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// Limits on an inferred schema.
const (
	// ExpansionColumnLimit is the number of leaf columns up to which objects become structs. Any other is one column of JSON text.
	ExpansionColumnLimit = 500
	// nestedColumnLimit is the number of leaf columns up to which a nested struct gains members. Then it becomes one column.
	nestedColumnLimit = 900
	// MaxInferredColumns is the maximum number of leaf columns. Later top-level keys are flagged.
	MaxInferredColumns = 1000
	// MaxInferredDepth is the level at which arrays and objects become JSON text.
	MaxInferredDepth = 16
)

// An object's keys are dynamic (data, not field names) if there are more than dynamicKeyThreshold
// of them, and on average a key occurs in fewer than 1 in dynamicKeySparsity objects.
const (
	dynamicKeyThreshold = 64
	dynamicKeySparsity  = 10
	// sparseMemberLimit replaces dynamicKeyThreshold for a struct whose members arrived a few at a time.
	sparseMemberLimit = 200
	// maxDynamicMembers limits the members of a struct whose names satisfy isDynamicKey.
	maxDynamicMembers = 16
	maxNameBytes      = 256
)

// InferSchema returns the text of a schema in the language Inferred that covers previous
// ("" at first) and samples. It returns previous itself if the samples change nothing.
//
// A long may become a double or a decimal, and a struct a map or JSON text. A reader returns
// [format.ErrNeedsInference] for a record if InferSchema would change its schema for that record.
//
// In [format.Version1], which is written only while older nodes run, no field changes its type.
func InferSchema(previous string, samples [][]byte, version format.Version) string {
	root, err := parseInferred(previous)
	if err != nil {
		return previous
	}
	unchanged := string(appendSchema(nil, root))
	in := inference{columnCount: root.countLeaves(), isVersion1: version == format.Version1}
	in.extendNode(root, collectStats(samples, version), 0)
	in.expandContainers()
	root.isClosed = !in.isVersion1 && in.columnCount >= MaxInferredColumns
	if text := string(appendSchema(nil, root)); text != unchanged {
		return text
	}
	return previous
}

type inference struct {
	columnCount int // the number of leaf columns
	isVersion1  bool
	// containers are the new nodes for arrays and objects. Each is JSON text until it is expanded.
	containers []container
}

type container struct {
	node  *node
	stats *valueStats
	depth int
}

// extendNode adds the members of s that n lacks and widens its numbers, at any depth.
func (in *inference) extendNode(n *node, s *valueStats, depth int) {
	if s == nil {
		return
	}
	switch n.encoding {
	case asInteger:
		if e, _ := s.selectNumberEncoding(0); !in.isVersion1 && (e == asDouble || e == asDigits) {
			n.replaceWith(newInferredLeaf(e))
		}
	case asList:
		in.extendNode(n.children[0], s.element, depth+1)
	case asMap:
		in.extendNode(n.children[1], s.mergeMembers(), depth+1)
	case asStruct:
		children, keys := n.children, s.listNewKeys(n)
		if depth == 0 {
			keys = in.selectRootKeys(n, s, keys)
		} else if len(keys) > 0 && !in.canAddMembers(n, s, keys) {
			if !in.isVersion1 {
				in.collapseStruct(n, s, depth)
				return
			}
			n.isClosed, keys = true, nil
		}
		in.addMembers(n, s, keys, depth)
		for _, child := range children {
			in.extendNode(child, s.members[child.Name], depth+1)
		}
	}
}

// listNewKeys returns the keys that have a value and that the struct n lacks, in the order first seen.
func (s *valueStats) listNewKeys(n *node) (keys []string) {
	isKnown := make(map[string]bool, len(n.children))
	for _, child := range n.children {
		isKnown[child.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(s.keys), func(key string) bool { return isKnown[key] || s.members[key].getTotalCount() == 0 })
}

// compareFrequency orders the more frequent of two keys first.
func (s *valueStats) compareFrequency(a, b string) int {
	return cmp.Compare(s.members[b].getTotalCount(), s.members[a].getTotalCount())
}

// selectRootKeys returns the most frequent of keys that the limits allow, in their order.
func (in *inference) selectRootKeys(root *node, s *valueStats, keys []string) []string {
	isSelected, dynamicCount := map[string]bool{}, root.countDynamicMembers()
	for _, key := range slices.SortedStableFunc(slices.Values(keys), s.compareFrequency) {
		isDynamic := isDynamicKey([]byte(key))
		if in.columnCount+len(isSelected) < MaxInferredColumns && len(key) <= maxNameBytes && (!isDynamic || dynamicCount < maxDynamicMembers) {
			isSelected[key], dynamicCount = true, dynamicCount+boolToInt(isDynamic)
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool { return !isSelected[key] })
}

// canAddRootKey reports whether selectRootKeys would select key. dynamicCount is the result of countDynamicMembers.
func (n *node) canAddRootKey(key []byte, dynamicCount int) bool {
	return !n.isClosed && len(key) <= maxNameBytes && (!isDynamicKey(key) || dynamicCount < maxDynamicMembers)
}

func (n *node) countDynamicMembers() (count int) {
	for _, child := range n.children {
		count += boolToInt(isDynamicKey([]byte(child.Name)))
	}
	return count
}

// canAddMembers reports whether keys are field names for which the nested struct n has capacity.
func (in *inference) canAddMembers(n *node, s *valueStats, keys []string) bool {
	dynamicCount, newOccurrenceCount, occurrenceCount := n.countDynamicMembers(), 0, 0
	for _, key := range keys {
		if len(key) > maxNameBytes {
			return false
		}
		dynamicCount, newOccurrenceCount = dynamicCount+boolToInt(isDynamicKey([]byte(key))), newOccurrenceCount+s.members[key].getTotalCount()
	}
	for _, member := range s.members {
		occurrenceCount += member.getTotalCount()
	}
	isSparse := func(keyCount, limit, occurrenceCount int) bool {
		return keyCount > limit && occurrenceCount*dynamicKeySparsity < keyCount*s.objectCount
	}
	return !n.isClosed && dynamicCount <= maxDynamicMembers && in.columnCount+len(keys) <= nestedColumnLimit &&
		!isSparse(len(keys), dynamicKeyThreshold, newOccurrenceCount) && !isSparse(len(n.children)+len(keys), sparseMemberLimit, occurrenceCount)
}

// collapseStruct replaces a nested struct that cannot gain members with a map, if its values have one type, or else with JSON text.
func (in *inference) collapseStruct(n *node, s *valueStats, depth int) {
	all, collapsed := s.mergeMembers(), newTextNode()
	value := n.children[0]
	if value.encoding == all.selectEncoding() && all.hasMajorityKind() && !slices.ContainsFunc(n.children, func(c *node) bool { return c.encoding != value.encoding }) {
		collapsed = newMapNode(value)
	}
	in.columnCount += collapsed.countLeaves() - n.countLeaves()
	n.replaceWith(collapsed)
	in.extendNode(n, s, depth)
}

// hasMajorityKind reports whether more than half of the values have one JSON type.
func (s *valueStats) hasMajorityKind() bool {
	return max(s.stringCount, s.numberCount, s.booleanCount, s.objectCount, s.arrayCount)*2 > s.getTotalCount()
}

// addMembers gives each of keys one column. Of keys that differ only by case, the most frequent is first and so keeps its name.
func (in *inference) addMembers(n *node, s *valueStats, keys []string, depth int) {
	spellings := map[string][]string{}
	for _, key := range slices.SortedStableFunc(slices.Values(keys), s.compareFrequency) {
		spellings[strings.ToLower(key)] = append(spellings[strings.ToLower(key)], key)
	}
	for _, key := range keys {
		folded := strings.ToLower(key)
		key, spellings[folded] = spellings[folded][0], spellings[folded][1:]
		n.addChild(key, in.inferNode(s.members[key], depth+1))
	}
	in.columnCount += len(keys)
}

// isDynamicKey reports whether key is data rather than a field name, by its text: a number, date,
// address, UUID or hash, or longer than maxNameBytes.
func isDynamicKey(key []byte) bool {
	const minHashDigits = 16
	if len(key) > maxNameBytes {
		return true
	}
	digits, letters := 0, 0
	for _, c := range key {
		switch {
		case isDigit(c):
			digits++
		case isHexLetter(c):
			letters++
		case c != '-' && c != '.' && c != ':':
			return false
		}
	}
	return digits > 0 && (letters == 0 || digits+letters >= minHashDigits)
}

// inferNode returns a node with one leaf column for s, which must have a value.
func (in *inference) inferNode(s *valueStats, depth int) *node {
	e := s.selectEncoding()
	if in.isVersion1 && (e == asDigits || e == asDate || e == asLocalTimestamp) {
		e = asString
	}
	n := newInferredLeaf(e)
	if e == asList && depth < MaxInferredDepth && s.element.selectEncoding() < asStruct {
		return newListNode(in.inferNode(s.element, depth+1))
	}
	if e >= asStruct && depth < MaxInferredDepth {
		in.containers = append(in.containers, container{n, s, depth})
	}
	return n
}

// expandContainers gives columns to the members of the shallowest, and then the most frequent, new containers.
func (in *inference) expandContainers() {
	for len(in.containers) > 0 {
		slices.SortStableFunc(in.containers, func(a, b container) int {
			return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(b.stats.getTotalCount(), a.stats.getTotalCount()))
		})
		end := 1
		for end < len(in.containers) && in.containers[end].depth == in.containers[0].depth {
			end++
		}
		level := in.containers[:end]
		in.containers = slices.Clone(in.containers[end:])
		for _, c := range level {
			if expanded := in.expandContainer(c.stats, c.depth); expanded != nil {
				c.node.replaceWith(expanded)
			}
		}
	}
}

// expandContainer returns a list, map or struct for s, which has one column so far, or nil if s stays JSON text.
func (in *inference) expandContainer(s *valueStats, depth int) *node {
	switch e := s.selectEncoding(); {
	case e < asStruct:
		return in.inferNode(s, depth)
	case depth >= MaxInferredDepth:
		return nil
	case e == asList:
		if element := in.expandContainer(s.element, depth+1); element != nil {
			return newListNode(element)
		}
		return nil
	}
	n := newStructNode()
	keys, dynamicCount := s.listNewKeys(n), 0
	for _, key := range keys {
		dynamicCount += boolToInt(isDynamicKey([]byte(key)))
	}
	if dynamicCount*2 <= len(keys) && len(keys) <= ExpansionColumnLimit && new(inference).canAddMembers(n, s, keys) {
		if len(keys) > 1 && in.columnCount+len(keys)-1 > ExpansionColumnLimit {
			return nil
		}
		in.columnCount--
		in.addMembers(n, s, keys, depth)
		return n
	}
	all := s.mergeMembers()
	if in.columnCount >= ExpansionColumnLimit || !all.hasMajorityKind() {
		return nil
	}
	in.columnCount++
	if value := in.expandContainer(all, depth+1); value != nil {
		return newMapNode(value)
	}
	in.columnCount-- // a map of JSON text has no more type information than JSON text
	return nil
}
