package format

import "github.com/frazil-io/frazil/internal/parquet/segment"

// A Flag is a value that a record has and that its column does not hold exactly.
type Flag struct {
	// ColumnID is the field id of that column, or 0 if the value has none.
	ColumnID int
	// Name is the dotted path of a value that has no column.
	Name string
	// Path and JSON are the value's position and text for _kafka_extra. They are
	// empty if the reader has written the value to that column itself.
	Path []segment.PathStep
	JSON []byte
	// IsTruncation means that the value only goes to _kafka_extra, and is not
	// flagged: its column lacks nothing but a timestamp's digits past the microsecond.
	IsTruncation bool
}

// Flags collects the flags of one key or value. Only mapping version 2 has flags.
type Flags struct{ List []Flag }

// FlagLastValue flags the value that was just appended to c as a substitute for the one whose JSON text is original.
func (f *Flags) FlagLastValue(c *segment.Column, original string) {
	if !c.IsDiscarding() {
		f.List = append(f.List, Flag{ColumnID: c.GetID(), Path: c.GetLastValue().GetPath(), JSON: []byte(original)})
	}
}

// An inferred column becomes a string once MinMismatchCount of its values are
// flagged, and those are 1% of its latest MismatchWindow values or, if it has fewer, of all.
const (
	MinMismatchCount = 5
	MismatchWindow   = 1000
)

// HasTooManyMismatches reports whether an inferred column becomes a string, if mismatchCount of valueCount values are flagged.
func HasTooManyMismatches(mismatchCount, valueCount int64) bool {
	return mismatchCount >= MinMismatchCount && mismatchCount*100 >= valueCount
}
