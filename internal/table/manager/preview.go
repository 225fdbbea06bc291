package manager

import (
	"context"
	"slices"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// A preview samples the newest previewOffsetCount offsets of up to previewPartitionCount partitions.
const (
	previewPartitionCount = 4
	previewOffsetCount    = 25
	previewFetchBytes     = 256 << 10
)

// ListCandidateTopics lists the topics that are not tables, in order.
func (mgr *Manager) ListCandidateTopics(ctx context.Context) ([]string, error) {
	topics, err := mgr.kafka.ListExistingTopics(ctx)
	names := []string{}
	for _, t := range topics {
		if m := mgr.GetServingTable(t.Name); m == nil || m.Table.Topic.Name != t.Name {
			names = append(names, t.Name)
		}
	}
	slices.Sort(names)
	return names, err
}

// A TablePreview is the table that a topic would get, with sample rows. It exists only in memory.
type TablePreview struct {
	Table *table.Table
	// Sample has some of the newest records, and the mapping derived from them and from the topic's subjects.
	Sample *table.Contents
	// OffsetCount is the number of offsets that Kafka retains, over all partitions.
	OffsetCount int64
}

// PreviewTable calls visit with a preview of the table that [Manager.AddTable] would create. It stores nothing.
func (mgr *Manager) PreviewTable(ctx context.Context, name string, change func(*table.Settings), visit func(*TablePreview) error) error {
	t, err := mgr.findEligibleTopic(ctx, name)
	if err != nil {
		return err
	}
	var settings table.Settings
	change(&settings)
	if err := mgr.validateSettings(ctx, store.Table{}, table.Settings{}, settings); err != nil {
		return err
	}
	index, err := mgr.readTableIndex(ctx)
	if err != nil {
		return err
	}
	preview := &TablePreview{Sample: &table.Contents{State: new(table.State)}}
	preview.Table, err = mgr.factory.OpenPreview(index.newRow(t, "{}"))
	if err != nil {
		return err
	}
	defer preview.Table.PurgeCaches()
	defer preview.Table.Close()
	if err := preview.readSample(ctx, settings); err != nil {
		return err
	}
	return visit(preview)
}

// readSample sets Sample and OffsetCount. It does not give the table its topic's cleanup policy, so no segment is archived.
func (preview *TablePreview) readSample(ctx context.Context, settings table.Settings) error {
	offsets, err := preview.Table.Topic.ListOffsets(ctx)
	if err != nil {
		return err
	}
	mappings := preview.Table.Mappings
	if _, err := mappings.ApplySettings(ctx, func(context.Context) (evolution.Settings, error) { return settings.GetMappingSettings(), nil }); err != nil {
		return err
	}
	var ranges []segment.Segment
	for p, end := range offsets.End {
		start := offsets.Start[p]
		preview.OffsetCount += end - start
		if start < end && len(ranges) < previewPartitionCount {
			ranges = append(ranges, segment.Segment{Partition: int32(p), Start: max(start, end-previewOffsetCount), End: end, KafkaBytes: previewFetchBytes})
		}
	}
	for epoch := int32(-1); epoch != mappings.GetLatestMapping().Epoch; { // a later range may change the columns of an earlier one
		epoch, preview.Sample.Open = mappings.GetLatestMapping().Epoch, nil
		for i := range ranges {
			segments, err := preview.Table.Indexer.Reindex(ctx, &ranges[i])
			if err != nil {
				return err
			}
			preview.Sample.Open = append(preview.Sample.Open, segments...)
		}
	}
	if mappings.IsBehindRegistry(ctx) {
		err = mappings.SyncSubjects(ctx)
	}
	preview.Sample.Mapping = mappings.GetLatestMapping()
	return err
}
