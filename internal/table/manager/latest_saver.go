package manager

import (
	"context"
	"slices"

	"github.com/frazil-io/frazil/internal/job"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/table"
)

// A latestSaver saves the rows of the namespace latest between two maintenance runs: when the
// topic's retention has changed, and when unsaved records approach its limit on size.
type latestSaver struct {
	forecaster *table.RetentionForecaster
	offsets    *table.OffsetTracker
	saveRows   func(context.Context) error

	savedPolicy kafka.Policy // zero if a save is due
	checkedEnds []int64
	hasFailed   bool
}

func (s *latestSaver) saveIfDue(ctx context.Context) (err error) {
	s.hasFailed = false
	ends := s.offsets.GetCachedEndOffsets()
	if !s.forecaster.HasLatestDeadline() || ends == nil {
		s.savedPolicy = kafka.Policy{}
		return nil
	}
	policy := *s.offsets.GetPolicy()
	isDue := policy != s.savedPolicy
	if !isDue && (policy.RetentionBytes == 0 || slices.Equal(ends, s.checkedEnds)) {
		return job.ErrNotDue
	}
	if !isDue {
		isDue, err = s.forecaster.IsLatestSaveDue(ctx)
	}
	if isDue {
		err = s.saveRows(ctx)
	}
	s.savedPolicy, s.checkedEnds = policy, ends
	if err != nil {
		s.savedPolicy, s.hasFailed = kafka.Policy{}, true
	}
	return ignoreBusy(err)
}
