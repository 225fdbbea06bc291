// Package verify compares a table with an independent read of its topic.
//
// The expected values come from franz-go's own read_committed consumer. The actual values come from
// the table as an engine reads it: a REST load, then manifests and Parquet over S3, parsed by
// libraries. Neither uses the code that indexes records or builds files.
//
// Partitions are compared one at a time, in offset order. Memory use is one row group, one fetch,
// a limited number of footers, and a small descriptor for each row group.
package verify

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/registry"
	"github.com/frazil-io/frazil/server/admin"
)

const (
	maxExamples      = 20
	progressInterval = 100 * time.Millisecond
)

// Sources are the services that a comparison reads.
type Sources struct {
	Server *admin.Client
	Kafka  kafka.Config
	// Registry may be nil.
	Registry *registry.Client
}

// A Kind classifies a [Difference].
type Kind string

// The kinds.
const (
	Missing Kind = "missing" // a record has no row
	Doubled Kind = "doubled" // an offset has a second row
	Extra   Kind = "extra"   // a row has no record
	Altered Kind = "altered"
)

// A Difference is one wrong row. It names columns, and never quotes a value.
type Difference struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Kind      Kind   `json:"kind"`
	Detail    string `json:"detail"`
}

// PartCounts counts the values, or the keys, of records.
type PartCounts struct {
	// Compared counts those that the table decoded, and that were compared field by field.
	Compared int64 `json:"compared"`
	// NotCompared counts those that the table decoded, and that verify cannot decode.
	NotCompared int64 `json:"not_compared"`
	// Undecoded counts those that the table has only as bytes, which were compared.
	Undecoded int64 `json:"undecoded"`
}

// A Result is the outcome of a comparison.
type Result string

// The results.
const (
	Equal        Result = "equal"        // there is no difference, and everything was compared
	PartlyEqual  Result = "partly_equal" // there is no difference in what was compared
	Inconclusive Result = "inconclusive" // no record was compared, or no decoded value, although there are some
	Different    Result = "different"
)

// A Report lists what was compared and what differed.
type Report struct {
	Namespace  string `json:"namespace"`
	Table      string `json:"table"`
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	// Result summarizes the other fields.
	Result Result `json:"result"`
	// Records counts the records that were compared with a row.
	Records int64 `json:"records"`
	// Values and Keys count the non-null values and keys of those records.
	Values PartCounts `json:"values"`
	Keys   PartCounts `json:"keys"`
	// Fields counts the non-null fields of both that were compared, at any depth. Flagged counts those of them that are flagged.
	Fields  int64 `json:"fields"`
	Flagged int64 `json:"flagged"`
	// NotCompared counts the skipped offsets, rows and fields, by reason.
	NotCompared map[string]int64 `json:"not_compared"`
	// Lost are the offsets that Kafka deleted before they were saved as history. Neither the topic nor the table has them.
	Lost []store.Gap `json:"lost"`

	Missing int64 `json:"missing"`
	Doubled int64 `json:"doubled"`
	Extra   int64 `json:"extra"`
	Altered int64 `json:"altered"`
	// Examples are the first maxExamples differences.
	Examples []Difference `json:"examples"`
}

// CountDifferences returns the number of differences of all kinds.
func (r *Report) CountDifferences() int64 { return r.Missing + r.Doubled + r.Extra + r.Altered }

func (r *Report) computeResult() Result {
	switch {
	case r.CountDifferences() > 0:
		return Different
	case len(r.NotCompared) == 0:
		return Equal
	case r.Records == 0, r.Values.Compared == 0 && r.Values.NotCompared > 0:
		return Inconclusive
	}
	return PartlyEqual
}

func (r *Report) addDifference(partition int32, offset int64, kind Kind, detail string) {
	*map[Kind]*int64{Missing: &r.Missing, Doubled: &r.Doubled, Extra: &r.Extra, Altered: &r.Altered}[kind]++
	if len(r.Examples) < maxExamples {
		r.Examples = append(r.Examples, Difference{partition, offset, kind, detail})
	}
}

func (r *Report) addNotCompared(reason string, count int64) {
	if count > 0 {
		r.NotCompared[reason] += count
	}
}

// A comparison is the state of one [CompareTable] call.
type comparison struct {
	*Report
	status   admin.Status
	log      *kafkaLog
	table    *loadedTable
	decoders *decoders

	doneOffsets, totalOffsets int64
	progress                  func(done, total int64)
	lastProgressTime          time.Time
}

// CompareTable compares the named table, in the namespace kafka, with its
// topic. It calls progress at most once per progressInterval.
func CompareTable(ctx context.Context, name string, sources Sources, progress func(done, total int64)) (*Report, error) {
	return compareNamespace(ctx, "kafka", name, sources, progress)
}

const latestNamespace = "latest"

// CompareLatest is [CompareTable] for the namespace latest. Its memory grows with the number of keys.
func CompareLatest(ctx context.Context, name string, sources Sources, progress func(done, total int64)) (*Report, error) {
	return compareNamespace(ctx, latestNamespace, name, sources, progress)
}

func compareNamespace(ctx context.Context, namespace, name string, sources Sources, progress func(done, total int64)) (*Report, error) {
	r := &comparison{progress: progress, decoders: newDecoders(sources.Registry)}
	err := sources.Server.Call(ctx, http.MethodGet, admin.BuildTablePath(name), nil, &r.status)
	if err != nil {
		return nil, err
	}
	r.log, err = openLog(sources.Kafka, r.status.Topic)
	if err != nil {
		return nil, err
	}
	defer r.log.close()
	// The table must have the records committed before the load, and may have those committed after it.
	before, err := r.log.listOffsetRanges(ctx)
	if err != nil {
		return nil, err
	}
	r.table, err = loadTable(ctx, sources.Server, namespace, r.status.Name)
	if err != nil {
		return nil, err
	}
	// A format is chosen when the first records are indexed, which may have been for this load.
	if err := sources.Server.Call(ctx, http.MethodGet, admin.BuildTablePath(r.status.Name), nil, &r.status); err != nil {
		return nil, err
	}
	if namespace != latestNamespace && r.table.uuid != r.status.UUID {
		return nil, fmt.Errorf("%s has just been replaced by a new table; try again", r.status.Name)
	}
	partitions, err := r.planPartitions(ctx, before)
	if err != nil {
		return nil, err
	}
	r.Report = &Report{
		Namespace: namespace, Table: r.status.Name, Topic: r.status.Topic, Partitions: len(partitions),
		NotCompared: map[string]int64{}, Lost: append([]store.Gap{}, r.status.Gaps...), Examples: []Difference{},
	}
	if namespace == latestNamespace {
		err = r.compareLatest(ctx, partitions, before)
	} else {
		err = r.comparePartitions(ctx, partitions)
	}
	if err != nil {
		return nil, err
	}
	r.Result = r.computeResult()
	return r.Report, nil
}

func (r *comparison) comparePartitions(ctx context.Context, partitions []*partition) error {
	if len(r.table.deleteFiles) > 0 {
		return fmt.Errorf("%s is a delete file, which no table in the namespace kafka has", r.table.deleteFiles[0].path)
	}
	for _, p := range partitions {
		if err := p.compare(ctx); err != nil {
			return fmt.Errorf("%s, partition %d: %w", r.Table, p.id, err)
		}
	}
	return nil
}

// planPartitions computes the offset range to consume in each partition.
func (r *comparison) planPartitions(ctx context.Context, before map[int32]offsetRange) ([]*partition, error) {
	after, err := r.log.listOffsetRanges(ctx)
	if err != nil {
		return nil, err
	}
	policy, err := r.log.describePolicy(ctx)
	if err != nil {
		return nil, err
	}
	since := r.status.Since
	if r.status.Margin > 0 && r.status.History == 0 && policy.retention > 0 {
		if marginStart := time.Now().Add(time.Duration(r.status.Margin) - policy.retention); marginStart.After(since) {
			since = marginStart
		}
	}
	startOffsets, err := r.log.listOffsetsAfter(ctx, since)
	if err != nil {
		return nil, err
	}
	ids := slices.AppendSeq(slices.Collect(maps.Keys(after)), maps.Keys(r.table.groups))
	slices.Sort(ids)
	var partitions []*partition
	for _, id := range slices.Compact(ids) {
		p := &partition{comparison: r, id: id, groups: r.table.groups[id], logStart: before[id].from, compacted: policy.compacted, lastRowOffset: -1}
		p.offsetRange = offsetRange{startOffsets[id], before[id].to}
		for _, g := range p.groups {
			if end := p.getSharedEnd(g); g.MinOffset < end {
				p.offsetRange = offsetRange{min(p.from, g.MinOffset), max(p.to, min(g.MaxOffset+1, end))}
			}
		}
		p.offsetRange = offsetRange{max(p.from, p.logStart), min(p.to, after[id].to)}
		partitions, r.totalOffsets = append(partitions, p), r.totalOffsets+max(p.to-p.from, 0)
	}
	return partitions, nil
}
