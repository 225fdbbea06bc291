package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/frazil-io/frazil/test/bench/workload"
)

// specifyTopic returns a workload's topic with as many bytes as that number of orders, or as many records with -unscaled.
func (b *bench) specifyTopic(w workload.Workload, records, partitions int) topicSpec {
	if !b.unscaled {
		records = scaleRecordCount(w, records)
	}
	return newTopicSpec(w, b.seed, records, partitions)
}

// specifyLargeTopic returns the topic of 30M orders. It is also a cell of the grid, so one run produces it once.
func (b *bench) specifyLargeTopic() topicSpec {
	return b.specifyTopic(orders, largeFactor*b.records, mediumPartitionCount)
}

// ensureSharedTopic produces a topic unless it exists, and retains it for the rest of the run.
func (b *bench) ensureSharedTopic(ctx context.Context, t topicSpec) error {
	startTime := time.Now()
	created, err := b.ensureTopic(ctx, t)
	if created {
		logProgress("produced %s in %s", t.name, time.Since(startTime).Round(100*time.Millisecond))
	}
	if created && !b.retainTopics {
		b.cleanups = append(b.cleanups, func() { b.deleteTopics(t.name) })
	}
	return err
}

// createPrivateTopic creates a uniquely named topic, and returns a producer for it. The caller deletes the topic.
func (b *bench) createPrivateTopic(ctx context.Context, w workload.Workload, records, partitions int) (topicSpec, *producer, error) {
	t := newTopicSpec(w, b.seed, records, partitions)
	t.name += fmt.Sprint("_", time.Now().UnixNano())
	_, err := b.ensureTopic(ctx, t)
	return t, b.newProducer(t.name, t.NewStream(b.seed+1)), err
}

// createSharedDataDir returns a directory that lasts for the rest of the run.
func (b *bench) createSharedDataDir() (string, error) {
	dir, err := os.MkdirTemp("", "frazil-bench-")
	if err == nil {
		b.cleanups = append(b.cleanups, func() { _ = os.RemoveAll(dir) }) // it is only a temporary directory
	}
	return dir, err
}

// getIndexedDataDir returns a data directory in which a shared topic is indexed and its
// maintenance is complete. The first call for a topic creates it.
func (b *bench) getIndexedDataDir(ctx context.Context, t topicSpec) (dir string, err error) {
	dir = b.indexedDirs[t.name]
	if dir != "" {
		return dir, nil
	}
	dir, err = b.createSharedDataDir()
	if err != nil {
		return "", err
	}
	if err := b.ensureSharedTopic(ctx, t); err != nil {
		return "", err
	}
	if err := b.withTable(ctx, t, dir, waitForIndexAndMaintenance, eagerMaintenanceFlags...); err != nil {
		return "", err
	}
	b.indexedDirs[t.name] = dir
	return dir, nil
}

func waitForIndexAndMaintenance(ctx context.Context, c client) error {
	err := c.waitUntilIndexed(ctx)
	if err == nil {
		_, err = c.waitUntilIdle(ctx)
	}
	return err
}

// eagerMaintenanceFlags make a node immediately run the maintenance that is otherwise due within ten minutes.
var eagerMaintenanceFlags = []string{"--snapshot-interval=250ms", "--assembly-delay=1ms"}

// waitUntilIdle waits until a node with eagerMaintenanceFlags has no new snapshot and uses less than
// maxIdleCPU for idleWindow. It returns the time at which it first saw the last snapshot.
func (c client) waitUntilIdle(ctx context.Context) (lastChange time.Time, err error) {
	const idleWindow, maxIdleCPU = time.Second, 300 * time.Millisecond
	var last int64
	pollSnapshots := func() error {
		startTime := time.Now()
		return pollUntil(ctx, 100*time.Millisecond, func() (bool, error) {
			s, err := c.loadSnapshot(ctx, committedNamespace)
			if s.ID != last {
				last, lastChange = s.ID, time.Now()
			}
			return time.Since(startTime) > idleWindow, err
		})
	}
	err = pollUntil(ctx, 0, func() (bool, error) {
		before := last
		used, err := c.measureUsage(pollSnapshots)
		return last == before && used.cpu < maxIdleCPU, err
	})
	return lastChange, err
}

// noAssemblyFlag prevents assembly of the past day's ended buckets.
const noAssemblyFlag = "--assembly-delay=2d"

// createSnapshots produces records with a short --snapshot-interval until the table has the given number of durable snapshots. Their
// timestamps span the past day, whose hourly buckets are not joined. It returns t with the new record count.
func (b *bench) createSnapshots(ctx context.Context, t topicSpec, p *producer, dir string, snapshots, recordsPerSnapshot int) (topicSpec, error) {
	const day = 24 * time.Hour
	logProgress("making %d snapshots of %s", snapshots, t.name)
	start := time.Now().Add(-day)
	err := b.withTable(ctx, t, dir, func(ctx context.Context, c client) error {
		return pollUntil(ctx, 5*time.Millisecond, func() (bool, error) {
			status, err := c.getStatus(ctx)
			if err != nil || status.Rows < int64(t.records) {
				return false, err
			}
			if status.Snapshots >= snapshots {
				return true, nil
			}
			for range recordsPerSnapshot {
				p.send(ctx, start.Add(day/time.Duration(snapshots)*time.Duration(status.Snapshots)))
			}
			t.records += recordsPerSnapshot
			return false, p.flush(ctx)
		})
	}, "--snapshot-interval=10ms", noAssemblyFlag)
	p.acknowledged.Store(0)
	return t, err
}
