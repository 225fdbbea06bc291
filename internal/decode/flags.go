package decode

import (
	"regexp"
	"slices"
	"strings"

	"github.com/frazil-io/frazil/internal/decode/convert"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
)

// flagCounts are the totals of a segment's finished rows.
type flagCounts struct {
	byColumn []segment.FlagCount
	rowCount int64
}

// DescribeFlags sets the flag counts of seg, which has the finished rows.
func (r *Rows) DescribeFlags(seg *segment.Segment) {
	seg.Flags, seg.FlaggedRowCount = slices.Clone(r.flagCounts.byColumn), r.flagCounts.rowCount
}

// ListFlags returns the flags of the row that is staged.
func (r *Rows) ListFlags() []format.Flag { return r.flags.List }

func (r *Rows) countFlags() {
	for _, f := range r.flags.List {
		r.flagCounts.byColumn = segment.AddFlagCounts(r.flagCounts.byColumn, segment.FlagCount{ColumnID: int32(f.ColumnID), Count: 1})
	}
	if !r.hasUndecodedPart {
		r.flagCounts.rowCount++
	}
}

// finishValueFlags writes the values that have flags to _kafka_extra, and names them in _kafka_error.
// extra is the rest of that column's content, unless the reader has written it.
func (r *Rows) finishValueFlags(extra *convert.Extra) {
	column := r.partReaders[Value].extraColumn
	if column == nil {
		r.requirements = append(r.requirements, MappingRequirement{Kind: ExtraRequired})
	} else if extra != nil || slices.ContainsFunc(r.flags.List, func(f format.Flag) bool { return f.Path != nil }) {
		var written []byte
		if column.IsSet() {
			written = slices.Clone(column.GetLastValue().GetBytes())
			column.Unset()
		}
		if extra == nil {
			extra = convert.NewExtra(written)
		}
		for _, f := range r.flags.List {
			extra.InsertFlag(f, r.Mapping.Index)
		}
		if !extra.IsEmpty() {
			column.AppendBytes(extra.AppendJSON(nil))
		}
	}
	r.nameFlags(Value, 0, "_kafka_extra")
}

// nameFlags adds the flags from index first on to the row's error. columnName is the column that has their values.
func (r *Rows) nameFlags(part RecordPart, first int, columnName string) {
	flags := slices.DeleteFunc(r.flags.List[first:], func(f format.Flag) bool { return f.IsTruncation })
	r.flags.List = r.flags.List[:first+len(flags)]
	if names := convert.NameFlags(flags, r.Mapping.Index); len(names) > 0 {
		r.appendErrorText(part.String(), "flagged, see "+columnName+": "+strings.Join(names, ", "))
	}
}

var flagsOnlyPattern = regexp.MustCompile(`^((value|key): flagged, [^;]*(; |$))+$`)

// HasOnlyFlags reports whether a row with this _kafka_error is decoded.
func HasOnlyFlags(errorText string) bool { return flagsOnlyPattern.MatchString(errorText) }
