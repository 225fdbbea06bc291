package manager

import (
	"context"
	"time"

	"github.com/frazil-io/frazil/assembly"
	"github.com/frazil-io/frazil/internal/job"
	"github.com/frazil-io/frazil/retention"
)

// A MaintenanceJob rewrites a table's files, and removes what has expired.
type MaintenanceJob struct {
	assembly           *assembly.Worker
	retention          *retention.Worker
	saveLatestRows     func(context.Context) error
	collectionInterval time.Duration

	collectedAt time.Time
}

// listSteps returns the steps in order. Their names appear in logs and in the table's status.
func (j *MaintenanceJob) listSteps() []job.Step {
	return []job.Step{
		{Name: "saving latest rows", Run: j.saveLatestRows},
		{Name: "trimming", Run: j.retention.TrimTable},
		{Name: "decoding again", Run: j.assembly.RedecodeRows},
		{Name: "assembly", Run: j.assembly.Run},
		{Name: "following compaction", Run: j.retention.FollowCompaction},
		{Name: "expiry", Run: j.retention.ExpireSnapshots},
		{Name: "collection", Run: j.collectIfDue},
	}
}

func (j *MaintenanceJob) collectIfDue(ctx context.Context) error {
	if time.Since(j.collectedAt) <= j.collectionInterval {
		return job.ErrNotDue
	}
	start := time.Now()
	err := j.retention.CollectGarbage(ctx)
	if err == nil { // a failure is retried in the next run, so that the table's status recovers promptly
		j.collectedAt = start
	}
	return err
}
