package table

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
)

// An indexPolicy implements [indexer.Policy].
type indexPolicy struct {
	tableID     string
	binding     int64
	store       *store.Store
	topic       *kafka.Topic
	mappings    *evolution.Log
	log         *slog.Logger
	cluster     Cluster // nil on a single node
	archive     *datafile.SegmentArchive
	settings    *settingsCache
	states      *StateReader
	offsets     *OffsetTracker
	forecaster  *RetentionForecaster
	corruptions *corruptionQueue

	startedPartitionCount atomic.Int64 // how many partitions are known to have a position
	// archiveRetryNanos is the Unix time before which a failed write to the archive is not retried.
	archiveRetryNanos atomic.Int64
}

func (ip *indexPolicy) GetSegmentRowLimit() int64 { return ip.offsets.GetSegmentRowLimit() }

func (ip *indexPolicy) HasSaveDeadline() bool { return ip.forecaster.HasSaveDeadline() }

func (ip *indexPolicy) GetSpec(m *decode.Mapping) metadata.Spec { return ip.settings.get().GetSpec(m) }

func (ip *indexPolicy) HasHistory() bool { return ip.settings.get().History > 0 }

func (ip *indexPolicy) GetLease(partition int32) store.Lease {
	if ip.cluster == nil {
		return store.Lease{}
	}
	return ip.cluster.GetLease(ip.tableID, partition)
}

func (ip *indexPolicy) ReportTruncation(truncated *kafka.TruncatedError, sealedSegments store.Position, end int64) {
	ip.corruptions.addReports(corruptionReport{TruncatedError: *truncated, sealedPosition: sealedSegments, openEnd: end})
}

func (ip *indexPolicy) GetPositions(ctx context.Context, partitionCount int) ([]store.Position, error) {
	if err := ip.states.CheckGuard(ctx); err != nil {
		return nil, err
	}
	if err := ip.startPartitions(ctx, partitionCount); err != nil {
		return nil, err
	}
	positions, err := ip.store.ListPositions(ctx, ip.tableID)
	if err != nil {
		return nil, err
	}
	// The row is read second, so positions in a log that the table has just moved to are never used.
	row, err := ip.store.GetTable(ctx, ip.tableID)
	if err != nil {
		return nil, mapNotFoundToRetired(err)
	}
	if row.Binding != ip.binding || len(positions) < partitionCount {
		return nil, ErrOutdated
	}
	_, err = ip.mappings.GetMapping(ctx, row.Revision) // a generation's column is stored before its position
	return positions, err
}

// startPartitions initializes the table's mapping, and stores a position for each of partitionCount partitions that has none.
func (ip *indexPolicy) startPartitions(ctx context.Context, partitionCount int) error {
	if ip.startedPartitionCount.Load() >= int64(partitionCount) {
		return nil
	}
	settings := ip.settings.get()
	if _, err := applySettings(ctx, ip.store, ip.tableID, ip.mappings); err != nil {
		return err
	}
	positions, err := ip.store.ListPositions(ctx, ip.tableID)
	if err != nil || len(positions) >= partitionCount {
		ip.startedPartitionCount.Store(int64(len(positions)))
		return err
	}
	starts, err := ip.offsets.getStartOffsets(ctx)
	if err != nil {
		return err
	}
	if settings.Since.IsZero() && len(positions) > 0 {
		clear(starts) // the partition was added after the table, so every offset that it has lost is a gap
	}
	positions = make([]store.Position, len(starts))
	for p, start := range starts {
		positions[p] = store.Position{Partition: int32(p), Next: start, Epoch: -1}
		if start > 0 { // the epoch detects a log that is emptied and refilled before a batch is read
			positions[p].Epoch = ip.topic.GetLeaderEpoch(int32(p))
		}
	}
	return ip.store.StartPartitions(ctx, ip.tableID, positions)
}

func (ip *indexPolicy) IsSealDue(kafkaBytes int64, openDuration time.Duration) bool {
	f := ip.forecaster.getForecast()
	if f == nil || !ip.forecaster.HasSaveDeadline() || openDuration < minOpenDuration {
		return false
	}
	return (f.policy.RetentionBytes > 0 && float64(kafkaBytes) > float64(f.policy.RetentionBytes)*saveUsage) ||
		(f.policy.Retention > 0 && float64(openDuration) > float64(f.policy.Retention)*saveUsage)
}

func (ip *indexPolicy) ArchiveIfExpiring(ctx context.Context, seg *segment.Segment, layout *segment.Layout, encoded *segment.EncodedSegment, isDeleted bool) {
	f := ip.forecaster.getForecast()
	if f == nil || !ip.forecaster.HasSaveDeadline() {
		return
	}
	if e := newSegmentExtent(seg, layout, f.now.UnixMilli()); !isDeleted && !ip.forecaster.isSaveDue(f, &e) {
		return
	}
	// Indexing and loads continue without the warehouse. Assembly saves the segment later, and reports the failure.
	if time.Now().UnixNano() < ip.archiveRetryNanos.Load() {
		return
	}
	if err := ip.archive.ArchiveSegment(ctx, seg, encoded); err != nil && ctx.Err() == nil {
		ip.archiveRetryNanos.Store(time.Now().Add(archiveRetryDelay).UnixNano())
		ip.log.Warn("cannot write a segment that Kafka may soon delete to the warehouse", "partition", seg.Partition, "offset", seg.Start, "error", err)
	}
}
