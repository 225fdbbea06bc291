package table

import (
	"cmp"
	"context"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/internal/table/indexer"
)

// An IndexPoller advances this node's indexer between loads, and measures its lag.
type IndexPoller struct {
	mappings   *evolution.Log
	indexer    *indexer.Indexer
	states     *StateReader
	offsets    *OffsetTracker
	forecaster *RetentionForecaster
	repairer   *Repairer
	flags      *flagCounter
}

// Poll advances this node's indexer to the end of each partition for which isOwned returns true.
// It returns their total lag in offsets before the poll.
func (ip *IndexPoller) Poll(ctx context.Context, isOwned func(partition int32) bool) (int64, error) {
	offsets, err := ip.offsets.FetchOffsets(ctx)
	if err != nil {
		return 0, err
	}
	req, reached, lag := indexer.Request{Offsets: offsets}, ip.indexer.GetIndexedOffsets(), int64(0)
	for p := range offsets.End {
		if isOwned(int32(p)) {
			req.Partitions = append(req.Partitions, int32(p))
			if p < len(reached) {
				lag += offsets.CountOffsetsFrom(p, reached[p])
			}
		}
	}
	err = ip.indexer.CatchUp(ctx, req)
	if ip.forecaster.HasSaveDeadline() { // one partition's failure must not leave the others unsaved
		err = cmp.Or(err, ip.indexer.SealDueSegments(ctx, req.Partitions))
	}
	isRepairAttempted, repairErr := ip.repairer.repairTruncation(ctx, err)
	if isRepairAttempted {
		return lag, repairErr
	}
	return lag, err
}

// GetLag returns how many offsets this node has yet to index, of the partitions
// that it indexes, as of the last query of Kafka.
func (ip *IndexPoller) GetLag() (lag int64) {
	if offsets := ip.offsets.lastOffsets.Load(); offsets != nil {
		for p, reached := range ip.indexer.GetIndexedOffsets() {
			if reached >= 0 && p < len(offsets.End) {
				lag += offsets.CountOffsetsFrom(p, reached)
			}
		}
	}
	return lag
}

// Progress is how far a table is behind its topic.
type Progress struct {
	*State
	Partitions int
	// Offsets counts the offsets in Kafka's log, and Lag those of them that are
	// neither sealed nor indexed on this node.
	Offsets, Lag int64
	// Pending are the sealed segments that no snapshot has yet.
	Pending []segment.Segment
	// Flags counts the flagged values of the files, of Pending, and of the open segments that this node has indexed or loaded.
	Flags []segment.FlagCount
}

// GetProgress queries the store and Kafka. If only Kafka fails, it returns both a result and an error.
func (ip *IndexPoller) GetProgress(ctx context.Context) (*Progress, error) {
	sealed, err := ip.states.readSealedState(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := ip.mappings.GetMapping(ctx, sealed.revision); err != nil {
		return nil, err
	}
	m, err := getServedMapping(ctx, ip.mappings, sealed.State)
	if err != nil {
		return nil, err
	}
	offsets, err := ip.offsets.FetchOffsets(ctx)
	progress, reached := &Progress{State: sealed.State, Partitions: len(offsets.End), Pending: sealed.pending}, ip.indexer.GetIndexedOffsets()
	progress.Flags = ip.flags.countFlags(m, sealed, ip.indexer.ListOpenFlags(sealed.positions))
	if err != nil {
		return progress, err
	}
	for p := range offsets.End {
		var indexedOffset int64
		if p < len(sealed.positions) {
			indexedOffset = sealed.positions[p].Next
		}
		if p < len(reached) {
			indexedOffset = max(indexedOffset, reached[p])
		}
		progress.Offsets, progress.Lag = progress.Offsets+offsets.CountOffsetsFrom(p, 0), progress.Lag+offsets.CountOffsetsFrom(p, indexedOffset)
	}
	return progress, nil
}
