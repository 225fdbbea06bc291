package latest

import (
	"context"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/datafile"
)

// LiveSegments are the rows that a load has, for a reader that applies no delete files.
type LiveSegments struct {
	Columns []*schema.Column
	// Layout is that of the segments that [LiveSegment.ReadRows] returns. It may have more leaves than Columns.
	Layout   *segment.Layout
	Segments []LiveSegment
}

// A LiveSegment is a segment that has live rows.
type LiveSegment struct {
	// Source has those rows and dead ones.
	Source   datafile.Part
	ReadRows func(context.Context) (*segment.EncodedSegment, error)
}

// ListLiveSegments returns the newest row of each key, as of the last [Tracker.LoadTable] or later.
func (tr *Tracker) ListLiveSegments(ctx context.Context) (*LiveSegments, error) {
	var live LiveSegments
	return &live, tr.withLock(ctx, func() error {
		l := tr.liveRows
		if l == nil {
			return &table.BusyError{Operation: "finding the newest row of each key"}
		}
		view := l.view
		columns, _ := view.SelectColumns(l.summary.NewestWriter)
		live.Columns, live.Layout = columns.ListColumns(), view.Layout
		for _, state := range l.statesByID {
			if state.liveRowCount > 0 {
				t := l.planTransformation(state)
				live.Segments = append(live.Segments, LiveSegment{t.Part, func(ctx context.Context) (*segment.EncodedSegment, error) {
					return tr.table.Deriver.TransformRows(ctx, view, &t.Transformation, nil)
				}})
			}
		}
		return nil
	})
}
