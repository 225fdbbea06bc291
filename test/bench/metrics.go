package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
)

// These match the samples of a metric.
var (
	rebuiltSegments = regexp.MustCompile(`(?m)^frazil_cache_reads_total\{result="miss".*\} (\S+)$`)
	rebuildBytes    = regexp.MustCompile(`(?m)^frazil_kafka_fetched_bytes_total\{purpose="rebuild".*\} (\S+)$`)
	fetchedBytes    = regexp.MustCompile(`(?m)^frazil_kafka_fetched_bytes_total\{.*\} (\S+)$`)
	budgetedBytes   = regexp.MustCompile(`(?m)^frazil_held_bytes\{.*\} (\S+)$`)
)

// getMetric returns the sum of a metric's samples.
func (c client) getMetric(ctx context.Context, samples *regexp.Regexp) (sum float64, err error) {
	metrics, err := c.getBody(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	matches := samples.FindAllSubmatch(metrics, -1)
	if matches == nil {
		return 0, fmt.Errorf("no metric matches %s", samples)
	}
	for _, match := range matches {
		value, err := strconv.ParseFloat(string(match[1]), 64)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}
