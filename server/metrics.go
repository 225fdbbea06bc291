package server

import (
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/manager"
)

// metrics collects Prometheus metrics from the node's in-memory state. A scrape does no I/O.
type metrics struct {
	http.Handler
	server      *Server
	loadSeconds *prometheus.HistogramVec
	responses   *prometheus.CounterVec
}

func newMetrics(s *Server) *metrics {
	m := &metrics{server: s, loadSeconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "frazil_load_seconds", Help: "Duration of successful table loads.", Buckets: []float64{.005, .01, .025, .05, .1, .25, 1, 5},
	}, []string{"table"})}
	m.responses = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "frazil_responses_total", Help: "Responses of the catalog and the S3 API, by HTTP status.",
	}, []string{"api", "code"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.loadSeconds, m.responses, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.Handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return m
}

func (m *metrics) observeLoad(table string, duration time.Duration) {
	m.loadSeconds.WithLabelValues(table).Observe(duration.Seconds())
	m.server.activity.RecordLoad(table, duration)
}

// countResponses wraps routes to count the responses of the catalog and the S3 API.
// There is no table label, because arbitrary names in requests would make its cardinality unbounded.
func (m *metrics) countResponses(routes http.Handler) http.Handler {
	handlersByPrefix := map[string]http.Handler{}
	for prefix, api := range map[string]string{"v1": "catalog", table.Bucket: "s3"} {
		handlersByPrefix[prefix] = promhttp.InstrumentHandlerCounter(m.responses.MustCurryWith(prometheus.Labels{"api": api}), routes)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		prefix, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		if handler, ok := handlersByPrefix[prefix]; ok {
			handler.ServeHTTP(w, r)
		} else {
			routes.ServeHTTP(w, r)
		}
	})
}

// A metricSpec is a metric's descriptor and value type.
type metricSpec struct {
	*prometheus.Desc
	valueType prometheus.ValueType
}

func newGauge(name, help string, labels ...string) metricSpec {
	return metricSpec{prometheus.NewDesc("frazil_"+name, help, labels, nil), prometheus.GaugeValue}
}

func newCounter(name, help string, labels ...string) metricSpec {
	return metricSpec{prometheus.NewDesc("frazil_"+name+"_total", help, labels, nil), prometheus.CounterValue}
}

var (
	memoryBytes = newGauge("held_bytes", "Bytes in the segment cache, the disk cache, open segments and key indexes.", "kind")

	fetchedBytes = newCounter("kafka_fetched_bytes", "Bytes of record batches fetched from Kafka.", "table", "purpose")
	cacheReads   = newCounter("cache_reads", "Segment reads on this node, by cache result; a miss causes a rebuild.", "table", "result")
	jobFailures  = newCounter("upkeep_failures", "Runs of background jobs that failed.", "table")
	failingJobs  = newGauge("upkeep_failing_jobs", "Background jobs whose last run failed.", "table")
	lagOffsets   = newGauge("lag_offsets", "Offsets not yet indexed, in the partitions that this node indexes.", "table")

	heldBackOffsets = newGauge("held_back_offsets", "Offsets past the last stable offset, which open transactions exclude from the table.", "table")
	heldBackAge     = newGauge("held_back_age_seconds", "Time since this node first observed the oldest offset that an open transaction excludes.", "table")

	rowCount           = newGauge("rows", "Rows in the newest durable snapshot.", "table")
	undecodedRowCount  = newGauge("undecoded_rows", "Rows in the newest durable snapshot whose key or value was not decoded.", "table")
	flaggedValueCount  = newGauge("flagged_values", "Values in the newest durable snapshot that their column does not hold. The column is empty for values that have none.", "table", "column")
	snapshotAge        = newGauge("snapshot_age_seconds", "Age of the newest durable snapshot.", "table")
	historyBytes       = newGauge("history_bytes", "Bytes of history in the warehouse.", "table")
	historyAtRiskRatio = newGauge("history_at_risk_ratio", "Age of the oldest record not yet saved, as a fraction of Kafka's retention.", "table")
	historyLostOffsets = newGauge("history_lost_offsets", "Offsets that Kafka deleted before they were saved.", "table")
)

// Describe sends no descriptors, which makes this an unchecked collector: tables are added and removed at run time.
func (*metrics) Describe(chan<- *prometheus.Desc) {}

type sampleWriter chan<- prometheus.Metric

func (w sampleWriter) writeSample(m metricSpec, value float64, labels ...string) {
	w <- prometheus.MustNewConstMetric(m.Desc, m.valueType, value, labels...)
}

func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	out, node := sampleWriter(ch), m.server
	out.writeSample(memoryBytes, float64(node.SegmentCache.GetMemoryBytes()), "cache")
	out.writeSample(memoryBytes, float64(node.SegmentCache.GetDiskBytes()), "disk")
	out.writeSample(memoryBytes, float64(node.Indexers.GetOpenBytes()), "open")
	out.writeSample(memoryBytes, float64(node.Keys.GetMemoryBytes()), "keys")
	for _, t := range m.server.manager.ListTables() {
		if t.GetRow().State != store.Serving {
			continue
		}
		out.writeNodeSamples(t)
		// Only the owner of the table's lease reports its state, so that sums over nodes count it once.
		if c := m.server.cluster; c == nil || c.GetLease(t.ID, store.WholeTable).Epoch != 0 {
			out.writeStateSamples(t, t.Table.States.GetCachedState(), node.Now())
		}
	}
}

// writeNodeSamples reports this node's work on t.
func (w sampleWriter) writeNodeSamples(t *manager.ManagedTable) {
	fetched := t.Table.Topic.GetFetchedBytes
	w.writeSample(fetchedBytes, float64(fetched(kafka.Tail)+fetched(kafka.Backfill)), t.Name, "index")
	w.writeSample(fetchedBytes, float64(fetched(kafka.Rebuild)), t.Name, "rebuild")
	w.writeSample(cacheReads, float64(t.Table.Rebuilder.Stats.Hits.Load()), t.Name, "hit")
	w.writeSample(cacheReads, float64(t.Table.Rebuilder.Stats.Misses.Load()), t.Name, "miss")
	w.writeSample(lagOffsets, float64(t.Table.Poller.GetLag()), t.Name)
	failing, failureCount := t.Health.ListFailures()
	w.writeSample(jobFailures, float64(failureCount), t.Name)
	w.writeSample(failingJobs, float64(len(failing)), t.Name)
}

// writeStateSamples reports the state of t, which is the same on all nodes.
func (w sampleWriter) writeStateSamples(t *manager.ManagedTable, state *table.State, now time.Time) {
	heldBackState := t.Table.Offsets.GetHeldBack()
	w.writeSample(heldBackOffsets, float64(heldBackState.Offsets), t.Name)
	w.writeSample(heldBackAge, heldBackState.Age.Seconds(), t.Name)
	if state.GetCurrentSnapshot() == nil {
		return
	}
	summary := state.SummarizeFiles()
	w.writeSample(rowCount, float64(summary.All.RowCount), t.Name)
	w.writeSample(undecodedRowCount, float64(summary.Undecoded), t.Name)
	for _, flags := range table.NameFlaggedColumns(t.Table.Mappings.GetLatestMapping(), summary.Flags) {
		w.writeSample(flaggedValueCount, float64(flags.Count), t.Name, flags.Column)
	}
	w.writeSample(snapshotAge, now.Sub(time.UnixMilli(state.GetCurrentSnapshot().TimestampMillis)).Seconds(), t.Name)
	if state.Settings.History == 0 {
		return
	}
	riskRatio := 0.0
	if p := t.Table.Offsets.GetPolicy(); p != nil && p.Retention > 0 && !summary.OldestUnsaved.IsZero() {
		riskRatio = max(now.Sub(summary.OldestUnsaved).Seconds(), 0) / p.Retention.Seconds()
	}
	w.writeSample(historyAtRiskRatio, riskRatio, t.Name)
	w.writeSample(historyBytes, float64(summary.History.ByteCount), t.Name)
	w.writeSample(historyLostOffsets, float64(summary.LostOffsets), t.Name)
}
