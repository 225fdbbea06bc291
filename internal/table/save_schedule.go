package table

import (
	"cmp"
	"context"
	"time"
)

const (
	// saveUsage is the fraction of a retention limit after which records are written to the warehouse.
	saveUsage = 0.25
	// minSaveHorizon is the minimum time that maintenance is allowed to commit and save a segment.
	minSaveHorizon = time.Minute
	// minOpenDuration limits how often one partition is sealed because of retention.
	minOpenDuration = 250 * time.Millisecond
	// archiveRetryDelay is how long segments are sealed without the warehouse after a write to it has failed.
	archiveRetryDelay = 10 * time.Second
	// burstBytesPerSecond is the produce rate that an idle partition is assumed to be capable of.
	burstBytesPerSecond = 64 << 20
	minRetentionPoll    = 100 * time.Millisecond
)

// HasSaveDeadline reports whether the table has history and its topic has a retention limit,
// so that rows must be saved before Kafka deletes their records.
func (r *RetentionForecaster) HasSaveDeadline() bool {
	policy := r.offsets.GetPolicy()
	return policy != nil && policy.HasRetention() && r.settings.get().History > 0
}

// HasLatestDeadline is [RetentionForecaster.HasSaveDeadline] for the rows of the namespace Latest.
func (r *RetentionForecaster) HasLatestDeadline() bool {
	policy := r.offsets.GetPolicy()
	return policy != nil && policy.HasRetention() && r.offsets.SavesLatestRows()
}

// defaultRecordBytes is assumed as the size of a record until a segment is sealed.
const defaultRecordBytes = 1024

// IsLatestSaveDue reports whether the records after the saved rows of the namespace Latest
// take more than saveUsage of a partition's retention.bytes. It does not query Kafka.
func (r *RetentionForecaster) IsLatestSaveDue(ctx context.Context) (bool, error) {
	f := r.getForecast()
	if f == nil {
		return false, nil
	}
	c, err := r.states.ReadSealedContents(ctx)
	if err != nil {
		return false, err
	}
	extents, err := r.listExtents(ctx, f, c, func(*extent) bool { return true })
	var recordBytes float64
	for i := range extents {
		recordBytes = max(recordBytes, extents[i].getBytesPerOffset())
	}
	for partition, end := range f.offsets.End {
		start := f.offsets.Start[partition]
		if c.Latest != nil && partition < len(c.Latest.Positions) {
			start = c.Latest.Positions[partition].NextSequence - c.Latest.Positions[partition].SequenceBase
		}
		if float64(end-start)*cmp.Or(recordBytes, defaultRecordBytes) > saveUsage*float64(f.policy.RetentionBytes) {
			return true, nil
		}
	}
	return false, err
}

// GetMaintenanceInterval returns the snapshot interval, shortened if rows are saved from a topic with a short retention.ms.
func (r *RetentionForecaster) GetMaintenanceInterval() time.Duration {
	if policy := r.offsets.GetPolicy(); policy != nil && (r.HasSaveDeadline() || r.HasLatestDeadline()) && policy.Retention > 0 {
		return min(r.snapshotInterval, max(policy.Retention/8, time.Second))
	}
	return r.snapshotInterval
}

// LimitPollInterval shortens interval so that no record passes a retention limit between two polls.
func (r *RetentionForecaster) LimitPollInterval(interval time.Duration) time.Duration {
	if !r.HasSaveDeadline() && !r.HasLatestDeadline() {
		return interval
	}
	policy, seconds := r.offsets.GetPolicy(), interval.Seconds()
	if policy.Retention > 0 {
		seconds = min(seconds, policy.Retention.Seconds()/8)
	}
	if policy.RetentionBytes > 0 {
		seconds = min(seconds, float64(policy.RetentionBytes)*saveUsage/burstBytesPerSecond)
	}
	return min(interval, max(time.Duration(seconds*float64(time.Second)), minRetentionPoll))
}

// isSaveDue reports whether e has used saveUsage of a limit, or may be deleted before maintenance would save it.
func (r *RetentionForecaster) isSaveDue(f *forecast, e *extent) bool {
	return f.getUsage(e, 0) > saveUsage || f.getUsage(e, max(3*r.GetMaintenanceInterval(), minSaveHorizon)) >= 1
}

// DueRows identifies the rows of a table with history that must be saved now, because of Kafka's retention.
type DueRows struct {
	// Files has the names of those in the newest snapshot.
	Files map[string]bool
	// HasPending means that some are in sealed segments that no snapshot has yet.
	HasPending bool
}

// FindDueRows returns the rows that must be saved now, excluding archived segments. It does not query Kafka.
func (r *RetentionForecaster) FindDueRows(ctx context.Context) (DueRows, error) {
	f := r.getForecast()
	if f == nil || !r.HasSaveDeadline() {
		return DueRows{}, nil
	}
	c, err := r.states.ReadSealedContents(ctx)
	if err != nil {
		return DueRows{}, err
	}
	extents, err := r.listExtents(ctx, f, c, func(e *extent) bool { return r.isSaveDue(f, e) })
	due := DueRows{Files: map[string]bool{}}
	for _, e := range extents {
		if e.file == nil {
			due.HasPending = true
		} else {
			due.Files[e.file.Name] = true
		}
	}
	return due, err
}
