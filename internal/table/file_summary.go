package table

import (
	"maps"
	"slices"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/metadata"
)

// A FileSummary summarizes a table's files.
type FileSummary struct {
	// All counts the files of the newest snapshot, and History those of them that are stored.
	All, History metadata.Counts
	Undecoded    int64
	Flags        []segment.FlagCount
	LostOffsets  int64
	// OldestUnsaved is the time of the oldest record that is only in Kafka, or zero.
	OldestUnsaved time.Time
}

// SummarizeFiles returns the totals of the files and gaps of s.
func (s *State) SummarizeFiles() (summary FileSummary) {
	for _, m := range s.Manifests {
		summary.All = summary.All.Add(m.GetLiveCounts())
		if m.Stored {
			summary.History = summary.History.Add(m.GetLiveCounts())
		}
	}
	for m, f := range s.Files() {
		oldest := time.UnixMilli(f.Oldest)
		summary.Undecoded += f.Undecoded
		if !m.Stored && (summary.OldestUnsaved.IsZero() || oldest.Before(summary.OldestUnsaved)) {
			summary.OldestUnsaved = oldest
		}
	}
	summary.Flags = slices.Clone(s.flags)
	for _, g := range s.Gaps {
		summary.LostOffsets += g.End - g.Start
	}
	return summary
}

// A ColumnFlags counts the flagged values of one column.
type ColumnFlags struct {
	// Column is its path, or "" for the values that have no column.
	Column string `json:"column"`
	Count  int64  `json:"count"`
}

// NameFlaggedColumns returns flags with the paths that m gives their columns, in order of path.
func NameFlaggedColumns(m *decode.Mapping, flags []segment.FlagCount) (named []ColumnFlags) {
	counts := map[string]int64{}
	for _, flag := range flags {
		counts[m.Index.FormatPath(int(flag.ColumnID))] += flag.Count
	}
	for _, path := range slices.Sorted(maps.Keys(counts)) {
		named = append(named, ColumnFlags{path, counts[path]})
	}
	return named
}
