package segment

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// A Builder collects the rows of one segment. It is not safe for concurrent use.
//
// Pages are encoded as they fill and are immutable afterwards, so
// [Builder.BuildSegment] encodes only the open page, and reuses the dictionary
// indexes and bounds that an earlier call computed for it.
type Builder struct {
	root        Column
	columns     []*Column // all except the root, in preorder and then the scratch columns
	columnsByID map[int]*Column

	rowCount           int64
	size               int64 // bytes in finished pages
	pageWeight         int
	rowCellCount       int
	rowCountAtLastGrow int      // the open page's row count at the last growBuffers
	mapScratch         []uint32 // scratch memory of [Column.EndMap]
}

// NewBuilder returns an empty builder.
func NewBuilder(layout *Layout) *Builder {
	b := &Builder{columnsByID: make(map[int]*Column, len(layout.Elements))}
	b.addColumns(&b.root, layout, false)
	return b
}

// addColumns adds the top-level columns of layout to the children of root.
func (b *Builder) addColumns(root *Column, layout *Layout, isScratch bool) {
	nextElement, nextLeaf := 1, 0
	storage := make([]Column, len(layout.Elements)-1) // contiguous, because each row accesses them in order
	var addChildren func(parent *Column, childCount int32)
	addChildren = func(parent *Column, childCount int32) {
		for range childCount {
			e := &layout.Elements[nextElement]
			nextElement++
			c := &storage[nextElement-2]
			*c = Column{id: int(e.FieldID), parent: parent, repetition: e.RepetitionType.V, builder: b, isScratch: isScratch}
			if e.Type.Valid {
				c.leaf = &layout.Leaves[nextLeaf]
				nextLeaf++
				c.width, c.leafCount = c.leaf.Width, 1
				c.chunk.reset(c.leaf)
			}
			b.columns = append(b.columns, c)
			b.columnsByID[int(e.FieldID)] = c
			addChildren(c, e.NumChildren.V)
			parent.children = append(parent.children, c)
			if parent != root || !isScratch {
				parent.leafCount += c.leafCount
			}
		}
	}
	addChildren(root, layout.Elements[0].NumChildren.V)
}

// AddScratchColumns adds the columns of layout to the struct parent, or to the row if that is nil.
// They take values as other columns do, so that those can be read back, and are never encoded.
func (b *Builder) AddScratchColumns(parent *Column, layout *Layout) {
	b.addColumns(cmp.Or(parent, &b.root), layout, true)
}

// GetColumn returns the column with a field id, or nil.
func (b *Builder) GetColumn(id int) *Column { return b.columnsByID[id] }

// BeginRow starts a row, to be finished by EndRow or dropped by AbortRow.
func (b *Builder) BeginRow() {
	b.root.slots = append(b.root.slots, slot{})
	b.rowCellCount = 0
}

// AbortRow discards every value added since the last BeginRow.
func (b *Builder) AbortRow() { b.root.truncate(len(b.root.slots) - 1) }

// EndRow finishes a row. The row's weight is recordSize, the size in bytes of its
// Kafka record, plus the number of cells in its lists and maps.
func (b *Builder) EndRow(recordSize int) {
	b.rowCount++
	b.pageWeight += recordSize + b.rowCellCount
	pageRowCount := len(b.root.slots)
	if pageRowCount == maxPageRows || b.pageWeight >= maxPageWeight {
		b.size = 0
		b.encodePage(false, func(c *Column, next chunk) {
			c.chunk = next
			b.size += next.size
		})
		b.clearPage()
	} else if pageRowCount&(pageRowCount-1) == 0 && pageRowCount > b.rowCountAtLastGrow {
		b.growBuffers()
	}
}

// growBuffers doubles the capacity of every column. With append only, buffers
// would grow by 25% at a time and allocate five times their final size in total.
func (b *Builder) growBuffers() {
	b.rowCountAtLastGrow = len(b.root.slots)
	for _, c := range b.columns {
		c.slots, c.data = slices.Grow(c.slots, len(c.slots)), slices.Grow(c.data, len(c.data)+len(c.data)/16)
	}
}

// GetRowCount returns the number of finished rows.
func (b *Builder) GetRowCount() int64 { return b.rowCount }

// Size returns the size in bytes of the finished pages.
func (b *Builder) Size() int64 { return b.size }

// EstimateMemory returns the approximate number of bytes that the builder retains.
func (b *Builder) EstimateMemory() int64 {
	const columnOverhead = 512
	n := b.size + int64(cap(b.root.slots))*8 + int64(cap(b.mapScratch))*4
	for _, c := range b.columns {
		n += int64(columnOverhead + cap(c.slots)*8 + cap(c.data) + cap(c.progress.indexes)*2 + c.chunk.dictionary.estimateMemory())
	}
	return n
}

// BuildSegment encodes the finished rows. The bytes do not depend on earlier
// calls, and the builder accepts more rows afterwards.
func (b *Builder) BuildSegment() *EncodedSegment { return b.buildSegment(false) }

// BuildInterimSegment is BuildSegment for an open segment that will soon be built
// again. It copies less, but the result retains the builder's buffers, whose
// capacity may exceed the segment's size.
func (b *Builder) BuildInterimSegment() *EncodedSegment { return b.buildSegment(true) }

func (b *Builder) buildSegment(shareBuffers bool) *EncodedSegment {
	encoded := &EncodedSegment{RowCount: b.rowCount, Chunks: make([]Chunk, 0, b.root.leafCount), buffers: make([][][]byte, 0, b.root.leafCount)}
	b.encodePage(shareBuffers, func(c *Column, next chunk) {
		if c.skipped {
			encoded.Chunks, encoded.buffers = append(encoded.Chunks, Chunk{}), append(encoded.buffers, nil)
			return
		}
		encoded.UnsharedBytes += next.size - c.chunk.size
		if len(next.buffers) > len(c.chunk.buffers)+1 { // the first segment to share c.data is charged its whole capacity
			encoded.UnsharedBytes -= int64(len(c.data))
			if c.sharedData != &c.data[0] {
				encoded.UnsharedBytes, c.sharedData = encoded.UnsharedBytes+int64(cap(c.data)), &c.data[0]
			}
		}
		if shareBuffers {
			next.dictionary.shared = true
		} else {
			next.entries = bytes.Clone(next.entries)
		}
		encoded.appendChunk(&next)
	})
	return encoded
}

// SelectLeaves restricts an empty builder, until Reset, to each leaf i for which
// selectedLeaves[i] is true. Its segments must be passed through
// [EncodedSegment.BindPartial].
func (b *Builder) SelectLeaves(selectedLeaves []bool) {
	for _, c := range b.columns {
		if c.leaf != nil && !c.isScratch {
			c.skipped, selectedLeaves = !selectedLeaves[0], selectedLeaves[1:]
			// Map keys are still collected: EndMap uses them to drop duplicate entries.
			c.discardsValues = c.skipped && (c.repetition != format.Required || !c.leaf.Repeated)
		}
	}
}

// RetainValues makes the leaves that [Builder.SelectLeaves] has excluded collect their values, though they are not encoded.
func (b *Builder) RetainValues() {
	for _, c := range b.columns {
		c.discardsValues = false
	}
}

// Reset empties the builder and retains its buffers. Segments built earlier stay valid.
func (b *Builder) Reset() {
	b.clearPage()
	b.rowCount, b.size = 0, 0
	for _, c := range b.columns {
		c.skipped, c.discardsValues = false, false
		if c.leaf != nil {
			c.chunk.reset(c.leaf)
		}
	}
}

func (b *Builder) clearPage() {
	b.root.slots, b.pageWeight = b.root.slots[:0], 0
	for _, c := range b.columns {
		c.clearPage()
	}
}

// encodePage calls visit for each leaf, with its chunk extended by the open page.
func (b *Builder) encodePage(shareBuffers bool, visit func(*Column, chunk)) {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	var walk func(parent *Column, parentLevels levels, depth int)
	walk = func(parent *Column, parentLevels levels, depth int) {
		for _, c := range parent.children {
			if c.isScratch {
				continue
			}
			l := parentLevels
			if c.repetition != format.Required && !c.skipped {
				l = parentLevels.deriveChildLevels(c, s.getLevelBuffers(depth))
			}
			switch {
			case c.leaf == nil:
				walk(c, l, depth+1)
			case l.count == 0 || c.skipped:
				visit(c, c.chunk)
			default:
				visit(c, c.chunk.appendPage(c, l, s, shareBuffers))
			}
		}
	}
	walk(&b.root, levels{count: len(b.root.slots)}, 0)
}
