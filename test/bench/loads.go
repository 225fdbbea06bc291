package main

import (
	"context"
	"fmt"
	"time"
)

const (
	maxInitialRecords  = 200_000 // orders in the table at the start, at most
	recordsPerSnapshot = 100     // in each snapshot of a day
	loadInterval       = 10 * time.Millisecond
	// loadTarget is the maximum factor by which producing, more partitions or more snapshots may increase the median latency.
	loadTarget = 3
	// These are the latency targets for a busy table.
	medianTargetMillis, p99TargetMillis = 10, 50
)

// A latency is the load latencies of one table, idle or busy, with a sample for each repeat.
type latency struct {
	medians, p99s series // milliseconds
	rates         series // records acknowledged a second
}

// A loadCase is the load latencies of one table.
type loadCase struct {
	name       string
	idle, busy latency
}

// An agedTable has a day of snapshots, and its ended buckets are joined.
type agedTable struct {
	topicSpec
	producer *producer
	dir      string
}

func (b *bench) createAgedTable(ctx context.Context) (*agedTable, error) {
	dir, err := b.createSharedDataDir()
	if err != nil {
		return nil, err
	}
	t, p, err := b.createPrivateTopic(ctx, orders, min(b.records, maxInitialRecords), b.partitions)
	if err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, func() { b.deleteTopics(t.name) })
	t, err = b.createSnapshots(ctx, t, p, dir, b.snapshots, recordsPerSnapshot)
	if err != nil {
		return nil, err
	}
	return &agedTable{t, p, dir}, b.withTable(ctx, t, dir, waitForIndexAndMaintenance, eagerMaintenanceFlags...)
}

func (b *bench) measureLoads(ctx context.Context) error {
	base, err := b.loadNewTable(ctx, b.partitions)
	if err != nil {
		return err
	}
	b.addLoadFigures(base, nil)
	wide, err := b.loadNewTable(ctx, largePartitionCount)
	if err != nil {
		return err
	}
	b.addLoadFigures(wide, base)
	old, err := b.getAgedTable()
	if err != nil {
		return err
	}
	day := &loadCase{name: fmt.Sprintf("%d snapshots", b.snapshots)}
	if err := b.timeLoads(ctx, old.topicSpec, old.producer, old.dir, b.snapshots, day); err != nil {
		return err
	}
	b.addLoadFigures(day, base)
	return nil
}

func (b *bench) loadNewTable(ctx context.Context, partitions int) (*loadCase, error) {
	t, p, err := b.createPrivateTopic(ctx, orders, min(b.records, maxInitialRecords), partitions)
	if err != nil {
		return nil, err
	}
	// Deleting it sooner would keep the broker busy during the next table's loads.
	b.cleanups = append(b.cleanups, func() { b.deleteTopics(t.name) })
	l := &loadCase{name: fmt.Sprintf("%d partitions", partitions)}
	return l, withDataDir(func(dir string) error { return b.timeLoads(ctx, t, p, dir, 1, l) })
}

// timeLoads starts measuring once a load lists at least the given number of snapshots.
func (b *bench) timeLoads(ctx context.Context, t topicSpec, p *producer, dir string, snapshots int, into *loadCase) error {
	logProgress("loading with %s", into.name)
	return b.withTable(ctx, t, dir, func(ctx context.Context, c client) error {
		err := pollUntil(ctx, time.Second, func() (bool, error) {
			response, err := c.loadTable(ctx, liveNamespace)
			return len(response.Metadata.Snapshots) >= snapshots, err
		})
		if err == nil {
			err = b.repeat(func() error { return into.idle.measure(ctx, c, p, b.window) })
		}
		if err == nil {
			err = runWhileProducing(ctx, []*producer{p}, func() error {
				// A producer is slow until it has written to each partition, so wait for one second's worth of records first.
				if err := pollUntil(ctx, loadInterval, func() (bool, error) { return p.acknowledged.Load() >= produceRate, p.getError() }); err != nil {
					return err
				}
				return b.repeat(func() error { return into.busy.measure(ctx, c, p, b.window) })
			})
		}
		if err == nil {
			c.table.records += int(p.acknowledged.Load())
			_, err = c.waitForFiles(ctx, liveNamespace)
		}
		return err
	})
}

// measure appends one sample. Each load must have every record that was acknowledged before it.
func (l *latency) measure(ctx context.Context, c client, p *producer, window time.Duration) error {
	var durations series
	start, before := time.Now(), p.acknowledged.Load()
	for time.Since(start) < window {
		time.Sleep(loadInterval)
		expected := c.table.records + int(p.acknowledged.Load())
		response, err := c.loadTable(ctx, liveNamespace)
		if err != nil {
			return err
		}
		s, err := response.getCurrentSnapshot()
		if err != nil {
			return err
		}
		durations = append(durations, toMilliseconds(response.elapsed))
		if s.Summary.Rows < expected {
			return fmt.Errorf("a load has %d rows, though %d records were acknowledged before it", s.Summary.Rows, expected)
		}
	}
	l.medians, l.p99s = append(l.medians, durations.getMedian()), append(l.p99s, durations.getPercentile(99))
	l.rates = append(l.rates, float64(p.acknowledged.Load()-before)/time.Since(start).Seconds())
	return nil
}

// addLoadFigures compares l with base, the new table with few partitions. base is nil if l is that table.
func (b *bench) addLoadFigures(l, base *loadCase) {
	name := "load, " + l.name
	busy := newFigure(name+", busy", "ms", l.busy.medians)
	b.addFigures(busy.withPeerSeries("itself, idle", l.idle.medians, compareRatio).withTarget(loadTarget))
	tail := newFigure(name+", busy, p99", "ms", l.busy.p99s)
	if base == nil {
		b.addFigures(busy.withTarget(medianTargetMillis), tail.withTarget(p99TargetMillis))
	} else {
		b.addFigures(busy.withPeerSeries(base.name+", busy", base.busy.medians, compareRatio).withTarget(loadTarget), tail,
			newFigure(name+", idle", "ms", l.idle.medians).withPeerSeries(base.name+", idle", base.idle.medians, compareRatio).withTarget(loadTarget))
	}
	b.addFigures(newFigure(name+", busy: records that arrived", "a second", l.busy.rates))
}

func toMilliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
