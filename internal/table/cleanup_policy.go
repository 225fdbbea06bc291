package table

import (
	"fmt"
	"slices"
	"strings"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/table/indexer"
)

// IsCompacted reports whether Kafka rewrites the topic's old ranges, according to the last policy that could be read.
func (ot *OffsetTracker) IsCompacted() bool { return ot.isCompacted.Load() }

// HasLatest reports whether the table is in the namespace Latest.
func (ot *OffsetTracker) HasLatest() bool { return ot.settings.get().Latest || ot.isCompacted.Load() }

// SavesLatestRows reports whether the rows of the namespace Latest are saved, so that they outlast their records.
func (ot *OffsetTracker) SavesLatestRows() bool {
	return ot.HasLatest() && ot.canStore && ot.settings.get().LatestTTL != KafkaTTL
}

// HasDroppedLatestRows reports whether the table's own settings say that no rows of the namespace Latest are kept.
// Neither a missing warehouse nor a change of the topic's policy does.
func (ot *OffsetTracker) HasDroppedLatestRows() bool {
	return ot.settings.get().LatestTTL == KafkaTTL || (ot.settings.get().IsLatestOff && !ot.HasLatest() && ot.GetPolicy() != nil)
}

// SetPolicy caches the topic's cleanup policy. It ignores a p that has a transient error.
func (ot *OffsetTracker) SetPolicy(p kafka.Policy) {
	if p.IsUnavailable() {
		return
	}
	if p.Err == nil {
		ot.isCompacted.Store(p.Compacted)
	}
	ot.policy.Store(&p)
}

// FollowsCompaction reports whether records that compaction deletes must be removed from the table too.
func (ot *OffsetTracker) FollowsCompaction() bool {
	return ot.isCompacted.Load() && ot.settings.get().History == 0
}

// GetPolicy returns the topic's cleanup policy, or nil if it is not known yet.
func (ot *OffsetTracker) GetPolicy() *kafka.Policy { return ot.policy.Load() }

// ValidatePolicy returns an error if the named topic cannot be a table with policy p.
// The error is a [kafka.UnavailableError] if the policy is not known yet, and otherwise a [RefusedError].
// canStore is [Factory.CanStore].
func ValidatePolicy(name string, p kafka.Policy, canStore bool) error {
	switch {
	case p.IsUnavailable():
		return p.Err
	case p.Err != nil:
		return &RefusedError{fmt.Sprintf("the cleanup.policy of topic %s cannot be read (%v); allow Frazil to DescribeConfigs on it", name, p.Err)}
	case p.Compacted && !canStore:
		return &RefusedError{fmt.Sprintf("topic %s is compacted, so its rows must be stored in a warehouse that every node can read; "+
			"start the nodes with --warehouse", name)}
	}
	return nil
}

// keyedSegmentRows is the row limit of a segment when lookups by key are served from Kafka. A key's
// records are spread over its partition, and reading each one fetches its whole segment.
const keyedSegmentRows = indexer.MaxSegmentRows / 8

// GetSegmentRowLimit returns the maximum row count of a new segment.
func (ot *OffsetTracker) GetSegmentRowLimit() int64 {
	s := ot.settings.get()
	isKey := func(path string) bool { return strings.HasPrefix(strings.ToLower(path), "_kafka_key") }
	if slices.ContainsFunc(s.Index, isKey) && s.History == 0 && !ot.HasLatest() {
		return keyedSegmentRows
	}
	return indexer.MaxSegmentRows
}
