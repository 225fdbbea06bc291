package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/parquet/reader"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/latest"
)

// Limits of one rowSearch. maxSegmentBuilds counts the segments that are rebuilt or downloaded
// because they are not cached. maxResultBytes limits the total size of the rendered rows.
const (
	maxOpenedFiles   = 64
	maxSegmentReads  = 256
	maxSegmentBuilds = 16
	maxResultBytes   = 32 << 20
)

// A rowQuery is a query for a table's newest rows.
type rowQuery struct {
	Limit int
	// Undecoded selects only rows that have a decoding error.
	Undecoded bool
	// ValueBytes is the limit of [reader.RenderValue].
	ValueBytes int
}

// A renderedRow has the JSON value of each column of a row.
type renderedRow struct {
	Values []json.RawMessage
	// TruncatedColumns has the indexes of the truncated values.
	TruncatedColumns []int

	key       sortKey
	byteCount int
}

func renderRow(columns []*schema.Column, row reader.Struct, valueBytes int) renderedRow {
	const sliceHeaderBytes = 24
	out := renderedRow{Values: make([]json.RawMessage, len(columns))}
	for i, c := range columns {
		var isTruncated bool
		out.Values[i], isTruncated = reader.RenderValue(c, row[c.ID], valueBytes)
		if isTruncated {
			out.TruncatedColumns = append(out.TruncatedColumns, i)
		}
		out.byteCount += sliceHeaderBytes + len(out.Values[i])
	}
	return out
}

// A sortKey orders rows by timestamp, then offset, then partition. A row without a timestamp sorts as the oldest.
type sortKey [3]int64

func compareNewestFirst(a, b sortKey) int { return slices.Compare(b[:], a[:]) }

// A segmentCandidate is an unread segment. maxKey is an upper bound on the sort keys of its rows.
type segmentCandidate struct {
	datafile.Part
	layout   *segment.Layout // of the result of readRows
	readRows func(context.Context) (*segment.EncodedSegment, error)
	maxKey   sortKey
}

// A rowSearch reads segments in descending order of maxKey, until no remaining segment can have a row within the limit.
type rowSearch struct {
	rowQuery
	table   *table.Table
	columns []*schema.Column
	// files has the unopened files, and queue the unread segments. Both are sorted newest first.
	files     []*table.FileInfo
	queue     []segmentCandidate
	rows      []renderedRow
	byteCount int // of rows

	openedFileCount int
	hasSkippedFiles bool // true if a file that may have newer rows was not opened
}

// findNewestRows returns the newest rows of c, newest first, with the columns of c.Mapping.
// isPartial means that the search reached one of its limits, so rows may be missing.
func findNewestRows(ctx context.Context, t *table.Table, c *table.Contents, q rowQuery) (rows []renderedRow, isPartial bool, err error) {
	s := &rowSearch{rowQuery: q, table: t, columns: c.Mapping.Columns.ListColumns()}
	for _, f := range c.Files() {
		if !q.Undecoded || f.Undecoded > 0 {
			s.files = append(s.files, f)
		}
	}
	slices.SortFunc(s.files, func(a, b *table.FileInfo) int { return cmp.Compare(b.Newest, a.Newest) })
	var tail []datafile.Part
	for _, seg := range slices.Concat(c.Pending, c.Open) {
		tail = append(tail, datafile.Part{Segment: seg})
	}
	if err := s.enqueueParts(ctx, tail); err != nil {
		return nil, false, err
	}
	return s.readCandidates(ctx)
}

// findNewestLiveRows is findNewestRows for the namespace latest.
func findNewestLiveRows(ctx context.Context, t *table.Table, live *latest.LiveSegments, q rowQuery) (rows []renderedRow, isPartial bool, err error) {
	s := &rowSearch{rowQuery: q, table: t, columns: live.Columns}
	for _, seg := range live.Segments {
		m, err := t.Mappings.GetMapping(ctx, seg.Source.Revision)
		if err != nil {
			return nil, false, err
		}
		s.queue = append(s.queue, segmentCandidate{seg.Source, live.Layout, seg.ReadRows, getMaxKey(&seg.Source, datafile.GetLayout(m, seg.Source.Derivation))})
	}
	s.sortQueue()
	return s.readCandidates(ctx)
}

func getMaxKey(p *datafile.Part, layout *segment.Layout) sortKey {
	key := sortKey{math.MinInt64, p.End - 1, int64(p.Partition)}
	if stats := p.Chunks[layout.FindLeafIndex(schema.TimestampID)].Stats; stats.Bounded {
		_, key[0] = stats.GetIntBounds()
	}
	return key
}

func (s *rowSearch) sortQueue() {
	slices.SortFunc(s.queue, func(a, b segmentCandidate) int { return compareNewestFirst(a.maxKey, b.maxKey) })
}

func (s *rowSearch) readCandidates(ctx context.Context) (rows []renderedRow, isPartial bool, err error) {
	limit := s.Limit
	for readCount, buildCount := 0, 0; ; readCount++ {
		next, err := s.popCandidate(ctx)
		if err != nil || next == nil {
			return s.rows, s.hasSkippedFiles || s.Limit < limit, err
		}
		if !s.table.Rebuilder.IsCached(&next.Segment) {
			buildCount++
		}
		if readCount == maxSegmentReads || buildCount > maxSegmentBuilds {
			return s.rows, true, nil
		}
		if err := s.readSegment(ctx, next); err != nil {
			return nil, false, err
		}
	}
}

// isWithinLimit reports whether a row with this key would be among the Limit newest rows so far.
func (s *rowSearch) isWithinLimit(key sortKey) bool {
	return len(s.rows) < s.Limit || compareNewestFirst(key, s.rows[len(s.rows)-1].key) < 0
}

func (s *rowSearch) enqueueParts(ctx context.Context, parts []datafile.Part) error {
	for _, p := range parts {
		_, plan, err := s.table.Mappings.GetFilePlan(ctx, &p.Segment)
		if err != nil {
			return err
		}
		readRows := func(ctx context.Context) (*segment.EncodedSegment, error) { return s.table.Rebuilder.GetPart(ctx, &p) }
		if !s.Undecoded || table.CountUndecodedRows(plan.Layout, &p.Segment) > 0 {
			s.queue = append(s.queue, segmentCandidate{p, plan.Layout, readRows, getMaxKey(&p, plan.Layout)})
		}
	}
	s.sortQueue()
	return nil
}

// popCandidate returns the next segment to read, or nil. It opens only the files that may contain that segment.
func (s *rowSearch) popCandidate(ctx context.Context) (*segmentCandidate, error) {
	for ; len(s.files) > 0; s.files = s.files[1:] {
		maxKey := sortKey{s.files[0].Newest * 1000, math.MaxInt64}
		if !s.isWithinLimit(maxKey) || len(s.queue) > 0 && compareNewestFirst(s.queue[0].maxKey, maxKey) < 0 {
			break
		}
		if s.openedFileCount == maxOpenedFiles { // without timestamps, no file can be ruled out
			s.files, s.hasSkippedFiles = nil, true
			break
		}
		s.openedFileCount++
		f, err := s.table.Files.OpenFile(ctx, s.files[0].Name)
		if err == nil {
			err = s.enqueueParts(ctx, f.ListParts())
		}
		if err != nil {
			return nil, err
		}
	}
	if len(s.queue) == 0 || !s.isWithinLimit(s.queue[0].maxKey) {
		return nil, nil
	}
	next := s.queue[0]
	s.queue = s.queue[1:]
	return &next, nil
}

// readSegment first reads only the columns needed to sort and filter c's rows, and then all columns of the rows within the limit.
func (s *rowSearch) readSegment(ctx context.Context, c *segmentCandidate) error {
	encoded, err := c.readRows(ctx)
	if err != nil {
		return err
	}
	file, err := reader.OpenSegment(c.layout, encoded)
	if err != nil {
		return err
	}
	keys, rowIndexes := make([]sortKey, encoded.RowCount), []int64{}
	err = file.Scan(reader.Selection{Columns: []int{schema.OffsetID, schema.TimestampID, schema.ErrorID}}, func(i int64, row reader.Struct) error {
		keys[i] = sortKey{math.MinInt64, row[schema.OffsetID].(int64), int64(c.Partition)}
		if micros, ok := row[schema.TimestampID].(int64); ok {
			keys[i][0] = micros
		}
		errorText, hasError := row[schema.ErrorID].(string)
		if (!s.Undecoded || (hasError && !decode.HasOnlyFlags(errorText))) && s.isWithinLimit(keys[i]) {
			rowIndexes = append(rowIndexes, i)
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortFunc(rowIndexes, func(a, b int64) int { return compareNewestFirst(keys[a], keys[b]) })
	rowIndexes = rowIndexes[:min(len(rowIndexes), s.Limit)]
	slices.Sort(rowIndexes)
	return file.Scan(reader.Selection{Rows: rowIndexes}, func(i int64, row reader.Struct) error {
		s.insertRow(renderRow(s.columns, row, s.ValueBytes), keys[i])
		return ctx.Err()
	})
}

// insertRow inserts row in sort order, and drops the oldest rows beyond Limit. It lowers Limit if the rows exceed maxResultBytes.
func (s *rowSearch) insertRow(row renderedRow, key sortKey) {
	row.key, s.byteCount = key, s.byteCount+row.byteCount
	index, _ := slices.BinarySearchFunc(s.rows, key, func(other renderedRow, key sortKey) int { return compareNewestFirst(other.key, key) })
	s.rows = slices.Insert(s.rows, index, row)
	for last := len(s.rows) - 1; last >= s.Limit || s.byteCount > maxResultBytes && last > 0; last-- {
		s.byteCount -= s.rows[last].byteCount
		s.rows, s.Limit = slices.Delete(s.rows, last, last+1), last
	}
}
