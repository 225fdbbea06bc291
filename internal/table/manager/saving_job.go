package manager

import (
	"context"
	"slices"
	"time"

	"github.com/frazil-io/frazil/assembly"
	"github.com/frazil-io/frazil/internal/job"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/table"
)

// saveRetryDelay is the pause after a failure to save rows that are due.
const saveRetryDelay = 2 * time.Second

// A SavingJob saves history between two maintenance runs, when the produce rate, the topic's
// retention or the table's settings have changed so that Kafka may delete unsaved rows first.
// It is needed only for segments that were not yet expiring when they were sealed.
type SavingJob struct {
	forecaster *table.RetentionForecaster
	offsets    *table.OffsetTracker
	assembly   *assembly.Worker
	snapshots  *SnapshotJob
	latest     latestSaver

	checkedPolicy kafka.Policy // zero if a check is due
	checkedEnds   []int64
	checkedAt     time.Time
	hasFailed     bool
}

func (j *SavingJob) newJob(checkLease leaseCheck) job.Job {
	return job.Job{
		Steps: []job.Step{{Name: "saving before retention", Run: j.saveIfDue}, {Name: "saving latest rows before retention", Run: j.latest.saveIfDue}}, Interval: j.getInterval,
		CheckLease: func(ctx context.Context) (context.Context, bool) {
			ctx, hasLease := checkLease(ctx)
			if !hasLease {
				j.checkedPolicy, j.hasFailed = kafka.Policy{}, false
				j.latest.savedPolicy, j.latest.hasFailed = kafka.Policy{}, false
			}
			return ctx, hasLease
		},
	}
}

func (j *SavingJob) getInterval() time.Duration {
	if j.hasFailed || j.latest.hasFailed {
		return saveRetryDelay
	}
	return j.forecaster.LimitPollInterval(time.Second)
}

func (j *SavingJob) saveIfDue(ctx context.Context) error {
	j.hasFailed = false
	ends := j.offsets.GetCachedEndOffsets()
	if !j.forecaster.HasSaveDeadline() || ends == nil {
		j.checkedPolicy = kafka.Policy{}
		return nil
	}
	policy := *j.offsets.GetPolicy()
	hasGrown := policy.RetentionBytes > 0 && !slices.Equal(ends, j.checkedEnds) &&
		time.Since(j.checkedAt) >= j.forecaster.LimitPollInterval(j.forecaster.GetMaintenanceInterval())
	if policy == j.checkedPolicy && !hasGrown {
		return job.ErrNotDue
	}
	j.checkedPolicy, j.checkedEnds, j.checkedAt = policy, ends, time.Now()
	err := j.saveDueRows(ctx)
	if err != nil {
		j.checkedPolicy, j.hasFailed = kafka.Policy{}, true
	}
	return err
}

// saveDueRows saves committed rows first, because a snapshot waits until every partition is indexed.
func (j *SavingJob) saveDueRows(ctx context.Context) error {
	due, err := j.forecaster.FindDueRows(ctx)
	if err == nil && len(due.Files) > 0 {
		err = j.assembly.Run(ctx)
	}
	if err != nil || !due.HasPending {
		return err
	}
	if err := j.snapshots.Commit(ctx); err != nil {
		return err
	}
	return j.assembly.Run(ctx)
}
