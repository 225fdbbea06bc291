package table

import (
	"context"
	"slices"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/internal/table/indexer"
)

// A segment conforms to a mapping if its file has each value in the column where that mapping expects it. Every
// file of a snapshot conforms to the snapshot's mapping, and so to all of its epoch. While the newest mapping is
// of a later epoch, the table is still served with the last mapping of its snapshot's: the *served mapping*.

// getServedMapping returns the served mapping of s, which is the newest if s has no snapshot.
func getServedMapping(ctx context.Context, mappings *evolution.Log, s *State) (*decode.Mapping, error) {
	if current := s.GetCurrentSnapshot(); current != nil {
		return mappings.GetEpochMapping(ctx, current.Revision)
	}
	return mappings.GetLatestMapping(), nil
}

// selectAction returns what seg needs to conform to m.
func selectAction(ctx context.Context, mappings *evolution.Log, seg *segment.Segment, m *decode.Mapping) (decode.Action, error) {
	from, filePlan, err := mappings.GetFilePlan(ctx, seg)
	switch {
	case err != nil || from.Epoch == m.Epoch && seg.WidenedRevision == 0:
		return decode.Keep, err
	case from.Epoch > m.Epoch || seg.WidenedRevision > m.Revision:
		return decode.Rewrite, nil
	}
	plan := m.GetPlan(from)
	switch action := plan.SelectAction(seg); {
	case action == decode.Rewrite || !plan.WidensAllOf(filePlan):
		return decode.Rewrite, nil
	case plan.HasLayoutOf(filePlan):
		return decode.Keep, nil
	default:
		return decode.Widen, nil
	}
}

// areConforming reports whether all of segments conform to m.
func areConforming(ctx context.Context, mappings *evolution.Log, segments []segment.Segment, m *decode.Mapping) (bool, error) {
	for i := range segments {
		if action, err := selectAction(ctx, mappings, &segments[i], m); err != nil || action != decode.Keep {
			return false, err
		}
	}
	return true, nil
}

// widenSegment returns seg with the file layout that it has under m, for which its action must be [decode.Widen].
func widenSegment(seg segment.Segment, plan *decode.Plan, m *decode.Mapping) segment.Segment {
	seg.WidenedRevision, seg.Chunks = m.Epoch, slices.Clone(seg.Chunks)
	for i := range seg.Chunks {
		if plan.Layout.Leaves[i].IsWidened {
			seg.Chunks[i].Filter = nil // it has the hashes of longs
		}
	}
	return seg
}

// A Reindexer decodes ranges of a topic again, for a commit that does not change the table's epoch.
type Reindexer struct {
	mappings  *evolution.Log
	indexer   *indexer.Indexer
	rebuilder *datafile.Rebuilder
}

// Reindex is [indexer.Indexer.Reindex], but its segments conform to the served mapping of s.
func (r *Reindexer) Reindex(ctx context.Context, s *State, old *segment.Segment) ([]segment.Segment, error) {
	segments, err := r.indexer.Reindex(ctx, old)
	if err != nil {
		return nil, err
	}
	m, err := getServedMapping(ctx, r.mappings, s)
	for i := 0; i < len(segments) && err == nil; i++ {
		var isConforming bool
		isConforming, err = areConforming(ctx, r.mappings, segments[i:i+1], m)
		if err == nil && !isConforming {
			segments[i], err = r.encodeWithMapping(ctx, segments[i], m)
		}
	}
	return segments, err
}

// encodeWithMapping decodes the records of seg with m, which is not evolved. It flags
// the values that m has no column for, but fails if m cannot decode a record that seg has decoded.
func (r *Reindexer) encodeWithMapping(ctx context.Context, seg segment.Segment, m *decode.Mapping) (segment.Segment, error) {
	from, err := r.mappings.GetMapping(ctx, seg.Revision)
	if err != nil {
		return seg, err
	}
	template := seg
	template.Revision, template.WidenedRevision = m.Revision, 0
	encoded, err := r.rebuilder.EncodeRange(ctx, template)
	if err != nil {
		return seg, err
	}
	lacksWriter := !m.HasWritersOf(from) && CountUndecodedRows(m.Layout, &encoded) > CountUndecodedRows(from.Layout, &seg)
	if lacksWriter || encoded.RowCount != seg.RowCount || (seg.Generation > 0 && !m.Columns.HasGeneration) {
		return seg, &BusyError{convertingOperation}
	}
	return encoded, nil
}
