package main

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// assemblySnapshots is four snapshots for each hour of a day, too few to trigger joining in an open bucket.
const assemblySnapshots = 96

// measureAssembly starts a node on a day of ended buckets that were never joined. The tiny segments of a low-volume
// topic are refetched and merged. Those of a high-volume topic are only listed in the joined file.
func (b *bench) measureAssembly(ctx context.Context) error {
	for _, size := range []struct{ records, partitions int }{{smallRecords, b.partitions}, {b.records, b.partitions}, {b.records, largePartitionCount}} {
		watch := new(stopwatch)
		err := withDataDir(func(dir string) error { return b.timeAssembly(ctx, watch, dir, size.records, size.partitions) })
		b.addFigures(watch.getLabelledFigures(fmt.Sprintf("a day of %s orders, %d partitions", formatCount(size.records), size.partitions))...)
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) timeAssembly(ctx context.Context, watch *stopwatch, dir string, records, partitions int) error {
	t, p, err := b.createPrivateTopic(ctx, orders, 1, partitions)
	if err != nil {
		return err
	}
	defer b.deleteTopics(t.name)
	t, err = b.createSnapshots(ctx, t, p, dir, assemblySnapshots, records/assemblySnapshots)
	if err != nil {
		return err
	}
	size, err := b.getTopicSize(ctx, t)
	if err != nil {
		return err
	}
	var before, after []file
	err = b.withTable(ctx, t, dir, func(ctx context.Context, c client) (err error) {
		before, err = c.waitForFiles(ctx, committedNamespace)
		return err
	}, noAssemblyFlag)
	if err != nil {
		return err
	}
	return b.repeat(func() error {
		return withDataDir(func(copied string) error {
			if err := os.CopyFS(copied, os.DirFS(dir)); err != nil {
				return err
			}
			return b.withTable(ctx, t, copied, func(ctx context.Context, c client) error {
				lastChange, err := c.waitUntilIdle(ctx)
				fetched, fetchedErr := c.getMetric(ctx, rebuildBytes)
				if err == nil {
					after, err = c.waitForFiles(ctx, committedNamespace)
				}
				if err == nil && len(after) >= len(before) {
					err = fmt.Errorf("assembly left %d files of %d", len(after), len(before))
				}
				watch.add(fmt.Sprintf("start, until %d files are joined", len(before)), "ms", toMilliseconds(lastChange.Sub(c.started)))
				watch.add("what is left", "files", float64(len(after)))
				watch.add("fetched from Kafka", "% of the topic", 100*fetched/size)
				return errors.Join(err, fetchedErr)
			}, eagerMaintenanceFlags...)
		})
	})
}
