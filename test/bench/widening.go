package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/frazil-io/frazil/test/bench/workload"
)

const (
	// wideningTimeTarget is the maximum time in seconds to widen a column of rows that are only in Kafka.
	wideningTimeTarget = 10
	// wideningFetchTarget is the maximum of the fetched bytes, as a multiple of the new record's batch. It allows
	// one fetch of that batch for each of the two schemas. Any batch of orders is larger than both together.
	wideningFetchTarget = 2
)

// A widening is the measurements of one change from long to double.
type widening struct {
	// seconds runs from producing the fraction to the end of the first load that has the double column.
	seconds float64
	// fetchedBytes is what the node fetched from Kafka in that time, and batchBytes is the size of the fraction's batch.
	fetchedBytes, batchBytes float64
}

// measureWidening changes one long column of the largest JSON topic to double, saves the table as
// history, and changes another. A change is permanent, so each is measured once.
func (b *bench) measureWidening(ctx context.Context) error {
	logProgress("producing %s JSON orders", formatCount(largeFactor*b.records))
	t, _, err := b.createPrivateTopic(ctx, workload.GetSchemalessOrders(), largeFactor*b.records, mediumPartitionCount)
	if err != nil {
		return err
	}
	defer b.deleteTopics(t.name)
	name := fmt.Sprintf("long to double, %s JSON orders", formatCount(t.records))
	return withDataDir(func(dir string) error {
		if err := b.withTable(ctx, t, dir, waitForIndexAndMaintenance, eagerMaintenanceFlags...); err != nil {
			return err
		}
		inKafka, err := b.widenColumn(ctx, t, dir, "quantity")
		if err != nil {
			return err
		}
		t.records++
		b.addFigures(inKafka.newTimeFigure(name).withTarget(wideningTimeTarget), inKafka.newFetchFigure(name))

		if err := b.withTable(ctx, t, dir, func(ctx context.Context, c client) error { return b.saveHistory(ctx, c, dir) }); err != nil {
			return err
		}
		inHistory, err := b.widenColumn(ctx, t, dir, "order_number")
		if err != nil {
			return err
		}
		b.addFigures(inHistory.newTimeFigure(name+" in history"), inHistory.newFetchFigure(name+" in history"))
		return nil
	})
}

func (w widening) newTimeFigure(name string) figure {
	return newFigure(name+": until a load has it", "s", series{w.seconds})
}

func (w widening) newFetchFigure(name string) figure {
	return newFigure(name+": fetched from Kafka", "bytes", series{w.fetchedBytes}).
		withPeerSeries("the new record", series{w.batchBytes}, compareRatio).withTarget(wideningFetchTarget)
}

// saveHistory writes every row of the table to the warehouse.
func (b *bench) saveHistory(ctx context.Context, c client, dir string) error {
	logProgress("saving the history of %s", c.table.name)
	return b.timeHistory(ctx, new(stopwatch), c, dir)
}

// widenColumn produces a record whose long column is 0.5, on a node with an empty cache.
// It fails if that changes the sum of the column's integer parts.
func (b *bench) widenColumn(ctx context.Context, t topicSpec, dir, column string) (w widening, err error) {
	logProgress("widening %s of %s", column, t.name)
	sql := fmt.Sprintf("SELECT sum(floor(%s)::BIGINT)::VARCHAR FROM %s", column, getQualifiedName(liveNamespace, t))
	err = b.withPeer(ctx, "duck", func(engine *peer) error {
		var sums resultChecker
		checkSum := func(context.Context, client) error {
			r, err := engine.query(sql)
			if err != nil {
				return err
			}
			return sums.check(r)
		}
		if err := b.withTable(ctx, t, dir, checkSum); err != nil {
			return err
		}
		return b.withTable(ctx, t, dir, func(ctx context.Context, c client) (err error) {
			w, err = b.timeWidening(ctx, c, column)
			if err != nil {
				return err
			}
			return checkSum(ctx, c)
		})
	})
	return w, err
}

func (b *bench) timeWidening(ctx context.Context, c client, column string) (widening, error) {
	_, idleErr := c.waitUntilIdle(ctx)
	_, typeErr := c.loadWithColumnType(ctx, column, "long")
	sizeBefore, sizeErr := b.getTopicSize(ctx, c.table)
	fetchedBefore, fetchedErr := c.getMetric(ctx, fetchedBytes)
	if err := errors.Join(idleErr, typeErr, sizeErr, fetchedErr); err != nil {
		return widening{}, err
	}

	startTime := time.Now()
	record := &kgo.Record{Topic: c.table.name, Value: fmt.Appendf(nil, `{%q:0.5}`, column)}
	if err := b.client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return widening{}, fmt.Errorf("produce to %s: %w", c.table.name, err)
	}
	c.table.records++
	loaded, err := c.loadWithColumnType(ctx, column, "double")
	if err != nil {
		return widening{}, err
	}
	seconds := time.Since(startTime).Seconds()

	fetchedAfter, fetchedErr := c.getMetric(ctx, fetchedBytes)
	sizeAfter, sizeErr := b.getTopicSize(ctx, c.table)
	_, rowsErr := c.listFiles(ctx, loaded)
	return widening{seconds, fetchedAfter - fetchedBefore, sizeAfter - sizeBefore}, errors.Join(fetchedErr, sizeErr, rowsErr)
}

// loadWithColumnType returns the current snapshot of the first load that succeeds. It fails unless a top-level column has expectedType in that load.
func (c client) loadWithColumnType(ctx context.Context, column, expectedType string) (snapshot, error) {
	var response loadResponse
	err := pollUntil(ctx, 10*time.Millisecond, func() (done bool, err error) {
		response, err = c.loadTable(ctx, liveNamespace)
		if errors.Is(err, errNotReady) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return snapshot{}, err
	}
	for _, s := range response.Metadata.Schemas {
		if s.ID == response.Metadata.CurrentSchema && slices.ContainsFunc(s.Fields, func(f schemaField) bool { return f.Name == column && f.Type == expectedType }) {
			return response.getCurrentSnapshot()
		}
	}
	return snapshot{}, fmt.Errorf("a load of %s has no column %s of type %s", c.table.name, column, expectedType)
}
