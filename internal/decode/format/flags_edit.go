package format

import (
	"slices"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// cancelledID is the ColumnID of a flag whose value the record has replaced. Such a flag stays in
// the list until [Flags.RemoveCancelled], so that the indexes which a reader has saved remain valid.
const cancelledID = -1

// FlagNull flags the value whose JSON text is original, for which c stays null in its parent's last value.
func (f *Flags) FlagNull(c *segment.Column, original string) {
	c.Begin()
	f.FlagLastValue(c, original)
	c.Unset()
}

// CancelWithin cancels the flags inside the last value of c, which the reader is about to unset.
// firstFlag is the length of f.List when that value was begun.
func (f *Flags) CancelWithin(c *segment.Column, firstFlag int) {
	if firstFlag == len(f.List) || !c.IsSet() {
		return
	}
	path := c.GetLastValue().GetPath()
	for i := firstFlag; i < len(f.List); i++ {
		if f.List[i].isWithin(path) {
			f.List[i].ColumnID = cancelledID
		}
	}
}

// EndMap calls [segment.Column.EndMap] on c, whose keys have keyKind. It cancels the flags of the entries that
// a duplicate key replaces, and renumbers the others. firstFlag is the length of f.List when the map was begun.
func (f *Flags) EndMap(c *segment.Column, keys *segment.Column, keyKind schema.Kind, firstFlag int) {
	if firstFlag < len(f.List) {
		path, newIndexes := c.GetLastValue().GetPath(), listRetainedIndexes(c.GetLastValue(), keys, keyKind)
		for i := firstFlag; i < len(f.List); i++ {
			if flag := &f.List[i]; flag.ColumnID != cancelledID && flag.isWithin(path) {
				entry := &flag.Path[len(path)]
				entry.Index = newIndexes[entry.Index]
				if entry.Index < 0 {
					flag.ColumnID = cancelledID
				}
			}
		}
	}
	c.EndMap()
}

// CancelRange cancels the flags with the indexes [first, end).
func (f *Flags) CancelRange(first, end int) {
	for i := first; i < end; i++ {
		f.List[i].ColumnID = cancelledID
	}
}

// RemoveCancelled removes the cancelled flags. A reader calls it at the end of a record.
func (f *Flags) RemoveCancelled() {
	f.List = slices.DeleteFunc(f.List, func(flag Flag) bool { return flag.ColumnID == cancelledID })
}

func (f *Flag) isWithin(path []segment.PathStep) bool {
	return len(f.Path) > len(path) && slices.Equal(f.Path[:len(path)], path)
}

// listRetainedIndexes returns the index that each entry of mapValue has once duplicate keys are removed, or -1.
func listRetainedIndexes(mapValue segment.Value, keys *segment.Column, keyKind schema.Kind) []int {
	_, first, end := mapValue.ListEntries()
	indexes, lastIndexByKey := make([]int, end-first), map[any]int{}
	for i := range indexes {
		key := getMapKey(keys.GetValue(first+i), keyKind)
		if previous, isDuplicate := lastIndexByKey[key]; isDuplicate {
			indexes[previous] = -1
		}
		lastIndexByKey[key] = i
	}
	retainedCount := 0
	for i, index := range indexes {
		if index == 0 {
			indexes[i] = retainedCount
			retainedCount++
		}
	}
	return indexes
}

func getMapKey(v segment.Value, kind schema.Kind) any {
	switch kind {
	case schema.String:
		return string(v.GetBytes())
	case schema.Boolean:
		return v.GetBool()
	case schema.Decimal:
		hi, lo := v.GetDecimal()
		return [2]uint64{uint64(hi), lo}
	default:
		return v.GetInt()
	}
}
