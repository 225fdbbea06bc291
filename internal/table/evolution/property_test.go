package evolution_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
)

// checkEachFormat checks a property for each of formats, in parallel.
func checkEachFormat(t *testing.T, formats []string, property func(t *rapid.T, format string)) {
	t.Parallel()
	for _, format := range formats {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(t *rapid.T) { property(t, format) })
		})
	}
}

// normalizeValue removes what a saved row need not keep: the notation of a number, even
// in a string or in JSON text, and members that have no string, number or boolean.
func normalizeValue(v any) any {
	switch v := v.(type) {
	case row:
		members := row{}
		for name, member := range v {
			if member := normalizeValue(member); member != nil {
				members[name] = member
			}
		}
		if len(members) > 0 {
			return members
		}
	case []any:
		elements := make([]any, len(v))
		for i := range v {
			elements[i] = normalizeValue(v[i])
		}
		if slices.ContainsFunc(elements, func(element any) bool { return element != nil }) {
			return elements
		}
	case json.Number:
		exact, _ := new(big.Rat).SetString(string(v))
		return exact.RatString()
	case string:
		if json.Valid([]byte(v)) {
			return normalizeValue(parseJSON(v))
		}
		return v
	case bool:
		return fmt.Sprint(v)
	}
	return nil
}

func normalizeRows(rows []row) (texts []string) {
	for _, r := range rows {
		texts = append(texts, formatValue(normalizeValue(r)))
	}
	return texts
}

// listLeaves returns the primitives in v, which is normalized.
func listLeaves(v any) []string {
	var leaves []string
	switch v := v.(type) {
	case row:
		for _, member := range v {
			leaves = append(leaves, listLeaves(member)...)
		}
	case []any:
		for _, element := range v {
			leaves = append(leaves, listLeaves(element)...)
		}
	case string:
		return []string{v}
	}
	return leaves
}

// checkNoValueIsLost checks that converted has every primitive of decoded somewhere,
// and that it has the same value in each top-level primary column unless either row is flagged.
func (s *scenario) checkNoValueIsLost(converted, decoded row) {
	label := fmt.Sprintf("%s, compared with %s", formatValue(converted), formatValue(decoded))
	isFlagged := converted[errorColumn] != nil || decoded[errorColumn] != nil
	converted, decoded = maps.Clone(converted), maps.Clone(decoded)
	delete(decoded, errorColumn)
	leaves := listLeaves(normalizeValue(converted))
	for _, leaf := range listLeaves(normalizeValue(decoded)) {
		if !slices.Contains(leaves, leaf) {
			s.t.Fatalf("%s is lost: %s", leaf, label)
		}
	}
	for _, c := range s.getMapping().Columns.Values {
		if !isFlagged && c.PrimaryID == 0 && decoded[extraColumn] == nil {
			requireEqual(s.t, c.Name+" in "+label, listLeavesSorted(converted[c.Name]), listLeavesSorted(decoded[c.Name]))
		}
	}
}

func listLeavesSorted(v any) []string {
	return slices.Compact(slices.Sorted(slices.Values(listLeaves(normalizeValue(v)))))
}

// A segment that is kept or widened must have exactly the rows that its records decode to. One that is converted has them
// too, except that a JSON reader's mismatch may now convert, and that a fixed type may have normalized a value.
func TestHistoryHasTheRowsThatItsRecordsDecodeTo(t *testing.T) {
	checkEachFormat(t, append([]string{plainJSONFormat}, declaredFormats...), func(t *rapid.T, format string) {
		s := newScenario(t, format)
		type conformance struct {
			*savedSegment
			revision int32
		}
		isChecked := map[conformance]bool{}
		s.onConform = func(seg *savedSegment, action decode.Action) {
			key := conformance{seg, s.getMapping().Epoch}
			if action != decode.Rewrite && !seg.IsConverted && !isChecked[key] && seg.mapping.Epoch < s.getMapping().Epoch {
				isChecked[key] = true
				requireEqual(t, fmt.Sprint("rows of a segment with the action ", action), normalizeRows(s.readSegments(seg)), normalizeRows(s.readSegments(s.decodeRange(seg.Start, seg.End))))
			}
		}
		s.runSteps(rapid.Bool().Draw(t, "allowsFixedTypes"))
		converted, decoded := s.readHistory(), s.readRecords()
		if s.hasFixedType || format == jsonSchemaFormat {
			for i := range decoded {
				s.checkNoValueIsLost(converted[i], decoded[i])
			}
			return
		}
		requireEqual(t, "rows", strings.Join(normalizeRows(converted), "\n"), strings.Join(normalizeRows(decoded), "\n"))
		requireEqual(t, "flag counts", s.countFlags(s.history...), s.countFlags(s.decodeRange(0, int64(len(s.records)))))
	})
}

func TestSelectedLeavesMatchTheCompleteSegment(t *testing.T) {
	checkEachFormat(t, append([]string{plainJSONFormat}, declaredFormats...), func(t *rapid.T, format string) {
		s := newScenario(t, format)
		s.runSteps(true)
		complete, m := s.decodeRange(0, int64(len(s.records))), s.getMapping()
		for leafIndex, leaf := range m.Layout.Leaves {
			selectedLeaves := make([]bool, len(m.Layout.Leaves))
			selectedLeaves[leafIndex] = true
			rows := m.AcquireRows()
			rows.SelectLeaves(selectedLeaves)
			for i := range s.records {
				rows.Append(0, &s.records[i])
			}
			if _, isMatch := rows.BuildSegment().BindPartial(&complete.Segment); !isMatch {
				t.Fatalf("the segment that has only %v differs from the complete one", leaf.Path)
			}
			rows.Release()
		}
	})
}

func TestColumnsDoNotDependOnTheOrderOfRegistrationAndUse(t *testing.T) {
	checkEachFormat(t, declaredFormats, func(t *rapid.T, format string) {
		roots := []*fieldType{drawType(t, format, nil, 0)}
		for range 1 + drawIntUpTo(t, 3) {
			roots = append(roots, drawType(t, format, roots[len(roots)-1], 0))
		}
		for _, root := range roots {
			t.Log(root.formatAvro("Row"))
		}
		usedIndexes := rapid.SliceOfNDistinct(rapid.IntRange(0, len(roots)-1), 1, -1, rapid.ID).Draw(t, "usedIndexes")

		live := newTopic(t)
		for i, root := range roots {
			v := live.registerVersion(format, i+1, root)
			if rapid.Bool().Draw(t, "isLoaded") {
				live.syncSubjects()
			}
			if slices.Contains(usedIndexes, i) {
				live.produceRecords(v.encodeRecord(`{}`))
			}
		}
		live.syncSubjects()

		backfill, records := newTopic(t), make([]kafka.Record, len(usedIndexes))
		for i, root := range roots {
			if v := backfill.registerVersion(format, i+1, root); slices.Contains(usedIndexes, i) {
				records[slices.Index(usedIndexes, i)] = v.encodeRecord(`{}`)
			}
		}
		for batch := range slices.Chunk(records, 1+drawIntUpTo(t, 3)) {
			backfill.produceRecords(batch...)
		}
		backfill.syncSubjects()
		backfill.checkColumns(formatColumns(live.getMapping().Columns.Values))
	})
}
