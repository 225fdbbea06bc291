package segment

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go/format"
)

// A RowReader reads the rows of an encoded segment as [Value]s, one page at a time.
type RowReader struct {
	builder *Builder
	leaves  []leafLoader
}

// A leafLoader turns the pages of one leaf back into the values of its columns.
type leafLoader struct {
	pages *PageReader
	// path has the columns from the root to the leaf. Those from firstOwned on have no earlier leaf.
	path       []*Column
	firstOwned int
	// definitionLevels has the level at which each column of path has a value.
	definitionLevels []uint8
	// repeatedIndexes has, for each repetition level, the index in path of the column that repeats.
	repeatedIndexes []int
}

// NewRowReader returns a reader that is positioned before the first page.
func (b *EncodedSegment) NewRowReader(layout *Layout) *RowReader {
	r := &RowReader{builder: NewBuilder(layout)}
	isOwned := map[*Column]bool{}
	var walk func(c *Column, l leafLoader, def uint8)
	walk = func(c *Column, l leafLoader, def uint8) {
		if c.repetition != format.Required {
			def++
		}
		if c.repetition == format.Repeated || c.parent == nil {
			l.repeatedIndexes = append(l.repeatedIndexes[:len(l.repeatedIndexes):len(l.repeatedIndexes)], len(l.path))
		}
		depth := len(l.path)
		l.path, l.definitionLevels = append(l.path[:depth:depth], c), append(l.definitionLevels[:depth:depth], def)
		for _, child := range c.children {
			walk(child, l, def)
		}
		if c.leaf == nil {
			return
		}
		for i, ancestor := range l.path {
			if isOwned[ancestor] {
				l.firstOwned = i + 1
			}
			isOwned[ancestor] = true
		}
		l.pages = b.NewPageReader(layout, len(r.leaves))
		r.leaves = append(r.leaves, l)
	}
	walk(&r.builder.root, leafLoader{}, 0)
	return r
}

// GetColumn returns the column with a field id, or nil.
func (r *RowReader) GetColumn(id int) *Column { return r.builder.GetColumn(id) }

// GetRow returns the row at index in the current page.
func (r *RowReader) GetRow(index int) Value { return Value{&r.builder.root, index} }

// ReadPage replaces the current page with the next. It returns that page's row count, or 0 after the last page.
func (r *RowReader) ReadPage() int {
	r.builder.clearPage()
	for i := range r.leaves {
		page := r.leaves[i].pages.Next()
		if page == nil {
			return 0
		}
		r.leaves[i].loadPage(page)
	}
	return len(r.builder.root.slots)
}

func (l *leafLoader) loadPage(page *Page) {
	valueCounts, values := make([]uint32, len(l.path)+1), page.Values // valueCounts[i+1] is of path[i]
	for i, def := range page.Defs {
		for depth := l.repeatedIndexes[page.Reps[i]]; depth < len(l.path) && def >= l.definitionLevels[depth]; depth++ {
			valueCounts[depth+1]++
			if depth < l.firstOwned {
				continue
			}
			c := l.path[depth]
			c.slots = append(c.slots, slot{valueCounts[depth], uint32(len(c.data))})
			if c.leaf == nil {
				continue
			}
			if c.width == 0 {
				c.data = binary.LittleEndian.AppendUint32(c.data, uint32(len(values[0])))
			}
			c.data, values = append(c.data, values[0]...), values[1:]
		}
	}
}
