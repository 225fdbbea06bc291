package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/frazil-io/frazil/server/admin"
)

const (
	latestNamespace = "latest"
	// updatesPerKey makes 2M keys of 20M records.
	updatesPerKey = 10
	// maintenanceDelay is the wait for the maintenance that follows a backfill, so that it does not compete with the scans for CPU.
	maintenanceDelay = 10 * time.Second
	// These are the maximum indexing and scan times with latest enabled, as multiples of a plain table's.
	latestIndexTarget, latestScanTarget = 1.5, 1.3
	// latestRestartTarget is the maximum time in seconds from a node's start to a load.
	latestRestartTarget = 2
	// latestWarehouseTarget is the maximum size of the warehouse, as a multiple of the history of as many rows as are live.
	latestWarehouseTarget = 3
)

var latestScans = [...]scan{aggregateScan, fullScan}

// A keyedRun is the samples of one kind of table.
type keyedRun struct {
	seconds, peak, restartSeconds, warehouseSize series
	scans                                        [len(latestScans)]series
}

// measureLatest uses 2/3 of -records as its key count, which is 2M by default.
func (b *bench) measureLatest(ctx context.Context) error {
	w, keys := orders, b.records*2/3
	w.KeyCount = int64(keys)
	updates, baseline := b.specifyTopic(w, keys*updatesPerKey, b.partitions), b.specifyTopic(w, keys, b.partitions)
	if err := errors.Join(b.ensureSharedTopic(ctx, updates), b.ensureSharedTopic(ctx, baseline)); err != nil {
		return err
	}
	var plain, keyed, small keyedRun
	err := b.withPeer(ctx, "duck", func(engine *peer) error {
		return b.repeat(func() error {
			return errors.Join(b.measureKeyedTable(ctx, updates, liveNamespace, nil, &plain), b.measureKeyedTable(ctx, updates, latestNamespace, engine, &keyed),
				b.measureKeyedTable(ctx, baseline, liveNamespace, engine, &small))
		})
	})
	if err != nil {
		return err
	}
	name := fmt.Sprintf("latest, %s keys of %s orders: ", formatCount(keys), formatCount(updates.records))
	b.addFigures(newFigure(name+"index", "s", keyed.seconds).withPeerSeries("without --latest", plain.seconds, compareRatio).withTarget(latestIndexTarget),
		newFigure(name+"peak resident memory", "MiB", keyed.peak).withPeerSeries("without --latest", plain.peak, compareRatio),
		newFigure(name+"from a restart to a load", "s", keyed.restartSeconds).withTarget(latestRestartTarget),
		newFigure(name+"warehouse", "MiB", keyed.warehouseSize).
			withPeerSeries("history of "+formatCount(keys)+" rows", small.warehouseSize, compareRatio).withTarget(latestWarehouseTarget))
	for i, s := range latestScans {
		b.addFigures(newFigure(name+s.name+" in DuckDB", "s", keyed.scans[i]).
			withPeerSeries(formatCount(keys)+" plain rows", small.scans[i], compareRatio).withTarget(latestScanTarget))
	}
	return nil
}

// measureKeyedTable indexes a topic, and then scans it unless engine is nil.
func (b *bench) measureKeyedTable(ctx context.Context, t topicSpec, namespace string, engine *peer, into *keyedRun) error {
	logProgress("measuring %s.%s", namespace, t.name)
	return withDataDir(func(dir string) error {
		used, err := b.runServer(ctx, dir, func(ctx context.Context, n node) error {
			startTime, c := time.Now(), client{node: n, table: t}
			if err := c.addTable(ctx, admin.Patch{Latest: new(namespace == latestNamespace)}); err != nil {
				return err
			}
			if err := c.waitForMaxRows(ctx, namespace, t.records); err != nil {
				return err
			}
			into.seconds = append(into.seconds, time.Since(startTime).Seconds())
			if engine == nil {
				return nil
			}
			if namespace == latestNamespace {
				if err := b.timeCommands(ctx, new(stopwatch), dir, t.name, "table flush TABLE"); err != nil {
					return err
				}
			}
			time.Sleep(maintenanceDelay)
			if err := timeKeyedScans(engine, namespace, t, into); err != nil || namespace == latestNamespace {
				return err
			}
			return b.saveHistory(ctx, c, dir)
		})
		into.peak = append(into.peak, toMebibytes(used.peak))
		if err != nil || engine == nil {
			return err
		}
		size, err := getDirectorySize(filepath.Join(dir, "warehouse"))
		into.warehouseSize = append(into.warehouseSize, toMebibytes(size))
		if err != nil || namespace != latestNamespace {
			return err
		}
		return b.timeLatestRestart(ctx, t, dir, into)
	})
}

func (b *bench) timeLatestRestart(ctx context.Context, t topicSpec, dir string, into *keyedRun) error {
	startTime := time.Now()
	_, err := b.runServer(ctx, dir, func(ctx context.Context, n node) error {
		err := client{node: n, table: t}.waitForMaxRows(ctx, latestNamespace, t.records)
		into.restartSeconds = append(into.restartSeconds, time.Since(startTime).Seconds())
		return err
	})
	return err
}

func getDirectorySize(dir string) (byteCount int64, err error) {
	err = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			byteCount += info.Size()
		}
		return err
	})
	return byteCount, err
}

// waitForMaxRows waits for a load whose data files have at most maxRows rows.
func (c client) waitForMaxRows(ctx context.Context, namespace string, maxRows int) error {
	return pollUntil(ctx, 100*time.Millisecond, func() (bool, error) {
		s, err := c.loadSnapshot(ctx, namespace)
		if errors.Is(err, errNotReady) {
			return false, nil
		}
		return s.Summary.Rows <= maxRows, err
	})
}

func timeKeyedScans(engine *peer, namespace string, t topicSpec, into *keyedRun) error {
	table := getQualifiedName(namespace, t)
	counts, err := engine.query("SELECT count(*), count(DISTINCT _kafka_key) FROM " + table)
	if err != nil {
		return err
	}
	// Keys are drawn at random, so a few never occur.
	if rows, keys := toFloat(counts.Rows[0][0]), toFloat(counts.Rows[0][1]); rows < 0.999*float64(t.KeyCount) || (namespace == latestNamespace && rows != keys) {
		return fmt.Errorf("%s has %.0f rows for %.0f keys", table, rows, keys)
	}
	for i, s := range latestScans {
		if err := engine.timeWarmQuery(fmt.Sprintf(s.sql, table), new(resultChecker), &into.scans[i]); err != nil {
			return err
		}
	}
	return nil
}
