package latest

import (
	"bytes"
	"crypto/md5" //nolint:gosec // a name-based UUID is defined by it
	"encoding/base64"
	"fmt"
	"slices"
	"sort"
	"uuid"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/keyindex"
)

// A placeholderMatcher recognizes what Debezium sends for a Postgres TOAST value that an update did not change.
type placeholderMatcher struct {
	placeholder []byte
	// texts has the placeholder, and its forms in binary columns of JSON that has no schema, in an array of UUIDs, in JSON text and in an hstore.
	texts [][]byte
}

func newPlaceholderMatcher(placeholder []byte, isChangeData bool) *placeholderMatcher {
	m := &placeholderMatcher{placeholder: placeholder, texts: [][]byte{placeholder}}
	if isChangeData {
		id := uuid.UUID(md5.Sum(placeholder)) //nolint:gosec // as above
		id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
		quoted := format.AppendJSONString(nil, placeholder)
		m.texts = append(m.texts, base64.StdEncoding.AppendEncode(nil, placeholder), []byte(id.String()), quoted, fmt.Appendf(nil, "{%s:%[1]s}", quoted))
	}
	return m
}

// mayMatch reports whether any row of a leaf may have the placeholder.
func (m *placeholderMatcher) mayMatch(encoded *segment.EncodedSegment, leaf *segment.Leaf, leafIndex int) bool {
	if leaf.Width == 0 {
		return slices.ContainsFunc(m.texts[:min(len(m.texts), 3)], func(text []byte) bool { return encoded.MayContain(leafIndex, text) })
	}
	return leaf.Repeated && len(m.texts) > 1 && !leaf.IsFloat() && leaf.Width >= 4 && leaf.Width <= 8 && encoded.Chunks[leafIndex].Stats.Bounded
}

// matches reports whether a leaf's values in one row are the placeholder. In an array of integers, each element is one of its bytes.
func (m *placeholderMatcher) matches(leaf *segment.Leaf, values [][]byte) bool {
	if leaf.Width == 0 {
		return len(values) == 1 && slices.ContainsFunc(m.texts, func(text []byte) bool { return bytes.Equal(values[0], text) })
	}
	return slices.EqualFunc(values, m.placeholder, func(v []byte, b byte) bool { return segment.DecodeInt(v) == int64(int8(b)) })
}

// findPlaceholders returns, by row, the ids of the top-level columns of view that have the placeholder.
func (m *placeholderMatcher) findPlaceholders(encoded *segment.EncodedSegment, view *changes.View) map[int][]int {
	var columnIDs map[int][]int
	mapping := view.Mapping
	for leafIndex := range mapping.Layout.Leaves {
		leaf := &mapping.Layout.Leaves[leafIndex]
		column := findTopLevelColumn(view, leaf.ID)
		if column == nil || !m.mayMatch(encoded, leaf, leafIndex) {
			continue
		}
		pages, row := encoded.NewPageReader(mapping.Layout, leafIndex), 0
		for page := pages.Next(); page != nil; page = pages.Next() {
			page.VisitRows(leaf, func(_ int, cells segment.Page) {
				if m.matches(leaf, cells.Values) && !slices.Contains(columnIDs[row], column.ID) {
					if columnIDs == nil {
						columnIDs = map[int][]int{}
					}
					columnIDs[row] = append(columnIDs[row], column.ID)
				}
				row++
			})
		}
	}
	return columnIDs
}

// findTopLevelColumn returns the column of a row that is, or is a list or map of, the leaf id. It returns nil if there is none.
func findTopLevelColumn(view *changes.View, id int) *schema.Column {
	index := view.Mapping.Index
	for c := index.GetColumn(id); c != nil; c = index.GetParent(c.ID) {
		switch parent := index.GetParent(c.ID); {
		case parent == nil && view.RowID == 0 && c.Source != schema.KeyColumn, parent != nil && parent.ID == view.RowID:
			return c
		case parent != nil && parent.Kind == schema.Struct:
			return nil
		}
	}
	return nil
}

// A rowPosition is a row's partition and sequence number.
type rowPosition struct {
	partition int32
	sequence  int64
}

// noPosition is the position of a row that does not exist.
var noPosition = rowPosition{partition: -1}

// A link records that a row depends on an earlier one, for the values of its placeholders.
type link struct {
	sequence  int64
	columnIDs []int
	// previous is the row that this one has replaced, or noPosition.
	previous rowPosition
	// oldKey, if set, is the key that the row had before this record. Its delete may be in a partition that is read later.
	oldKey keyindex.Key
	order  int64
}

// findLink returns the link of the row at sequence, or nil.
func (p *partitionState) findLink(sequence int64) *link {
	if i := sort.Search(len(p.links), func(i int) bool { return p.links[i].sequence >= sequence }); i < len(p.links) && p.links[i].sequence == sequence {
		return &p.links[i]
	}
	return nil
}

// findValue returns the row that has the value for the placeholder that the row of k has in a column, or noPosition.
// mapColumn gives the id that a column has now. isFinal is false if a delete that is not yet read may change the result.
func (l *liveRowIndex) findValue(k *link, columnID int, mapColumn func(int) int) (position rowPosition, isFinal bool) {
	isFinal = true
	for range l.linkCount { // the bound ends a cycle of keys that were exchanged
		position = k.previous
		if k.oldKey != nullKey {
			var isMatched bool
			position, isMatched = l.findOldKeyRow(k.oldKey, k.order)
			isFinal = isFinal && isMatched
		}
		if position == noPosition {
			break
		}
		k = l.partitions[position.partition].findLink(position.sequence)
		if k == nil || !slices.ContainsFunc(k.columnIDs, func(id int) bool { return mapColumn(id) == columnID }) {
			return position, isFinal
		}
	}
	return noPosition, isFinal
}
