package table

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table/datafile"
	"github.com/frazil-io/frazil/internal/table/evolution"
	"github.com/frazil-io/frazil/metadata"
)

// SmallSegmentBytes is the size below which assembly re-encodes a segment together with adjacent ones.
const SmallSegmentBytes = 256 << 10

// A State is a table at one version. It is immutable.
type State struct {
	Row      store.Table
	Settings Settings
	// Snapshots are those that have not expired, oldest first.
	Snapshots []metadata.RenderedSnapshot
	// Manifests are those of the newest snapshot.
	Manifests []*Manifest
	// Latest is nil if the newest snapshot has no saved rows of that namespace.
	Latest      *LatestState
	Tags        map[string]int64 // snapshot sequence by tag name
	Gaps        []store.Gap
	Generations store.Generations

	mappingSettings evolution.Settings  // of Settings
	flags           []segment.FlagCount // of all files
	latestManifests []*Manifest
	// lowestOffsets has, by partition, the lowest offset of any file that follows Kafka.
	lowestOffsets map[int32]int64
	// hasDivergedRows is the result of [State.HasDivergedRows].
	hasDivergedRows bool
}

// GetCurrentSnapshot returns the newest snapshot, or nil.
func (s *State) GetCurrentSnapshot() *metadata.Snapshot {
	if len(s.Snapshots) == 0 {
		return nil
	}
	return s.Snapshots[len(s.Snapshots)-1].Snapshot
}

// getCurrentID returns the id of the newest snapshot, or 0.
func (s *State) getCurrentID() int64 {
	if current := s.GetCurrentSnapshot(); current != nil {
		return current.ID
	}
	return 0
}

// Files yields the files of the newest snapshot, each with its manifest.
func (s *State) Files() iter.Seq2[*Manifest, *FileInfo] {
	return func(yield func(*Manifest, *FileInfo) bool) {
		for _, m := range s.Manifests {
			for i := range m.Files {
				if !yield(m, &m.Files[i]) {
					return
				}
			}
		}
	}
}

// A Manifest is a manifest with the file summaries that maintenance plans from.
type Manifest struct {
	metadata.Manifest
	// Millis is the commit time, in Unix milliseconds.
	Millis int64 `json:"ms"`
	// Finalized means that assembly has nothing more to do with its files.
	Finalized bool `json:"settled,omitempty"`
	// HasTypeColumn means that the event type was a column when the manifest was written.
	HasTypeColumn bool       `json:"shows_type,omitempty"`
	Files         []FileInfo `json:"files"`
	// IsLatest marks a manifest of the namespace Latest, which has no Files. The one for data files has LatestState.
	IsLatest    bool         `json:"latest,omitempty"`
	LatestState *LatestState `json:"latest_state,omitempty"`
}

// A FileInfo summarizes a data file.
type FileInfo struct {
	Name     string `json:"name"`
	Snapshot int64  `json:"snapshot"`
	Sequence int64  `json:"sequence"`
	SchemaID int    `json:"schema_id"`
	Bytes    int64  `json:"bytes"`
	Segments int    `json:"segments"`
	// SmallSegmentCount counts its segments below SmallSegmentBytes, and Undecoded its rows with an error other than flags.
	SmallSegmentCount int                 `json:"tiny,omitempty"`
	Undecoded         int64               `json:"undecoded,omitempty"`
	Flags             []segment.FlagCount `json:"flags,omitempty"`
	// Oldest and Newest are record timestamps in milliseconds. Where records
	// have none, they are the file's creation time.
	Oldest int64 `json:"oldest"`
	Newest int64 `json:"newest"`
	// Filtered has the columns with a bloom filter in every segment, and LastID is the highest field id.
	Filtered []int `json:"filtered,omitempty"`
	LastID   int   `json:"last_id"`
	// Ranges has one entry for each generation of each of its partitions.
	Ranges []OffsetRange `json:"ranges"`
	// KafkaBytes has the size in Kafka's log of each range, unless the file is stored or from an earlier release.
	KafkaBytes []int64 `json:"kafka_bytes,omitempty"`
	// Archived means that the file is not stored, and that each of its segments is archived in the warehouse.
	Archived bool `json:"kept,omitempty"`
}

func summarizeFile(f *datafile.File, s *metadata.Snapshot) FileInfo {
	info := FileInfo{
		Name: f.Name, Snapshot: s.ID, Sequence: s.Sequence, SchemaID: f.SchemaID, Bytes: f.Size(), Segments: len(f.Segments),
		Oldest: s.TimestampMillis, Newest: s.TimestampMillis,
	}
	for i, leaf := range f.Layout.Leaves {
		info.LastID = max(info.LastID, leaf.ID)
		if !slices.ContainsFunc(f.Segments, func(s segment.Segment) bool { return len(s.Chunks[i].Filter) == 0 }) {
			info.Filtered = append(info.Filtered, leaf.ID)
		}
	}
	if times, _ := f.GetLeafStats(f.Layout.FindLeafIndex(schema.TimestampID)); times.Bounded {
		oldest, newest := times.GetIntBounds()
		info.Oldest, info.Newest = oldest/1000, newest/1000
	}
	for i := range f.Segments {
		seg := &f.Segments[i] // they are in order
		info.Undecoded += CountUndecodedRows(f.Layout, seg)
		info.Flags = segment.AddFlagCounts(info.Flags, seg.Flags...)
		if seg.Size() < SmallSegmentBytes {
			info.SmallSegmentCount++
		}
		if last := len(info.Ranges) - 1; last >= 0 && info.Ranges[last].Partition == seg.Partition && info.Ranges[last].Generation == seg.Generation {
			info.Ranges[last].End = seg.End
			info.KafkaBytes[last] += seg.KafkaBytes
		} else {
			info.Ranges, info.KafkaBytes = append(info.Ranges, getOffsetRange(seg)), append(info.KafkaBytes, seg.KafkaBytes)
		}
	}
	if f.Segments[0].IsStored() {
		info.KafkaBytes = nil
	} else {
		info.Archived = !slices.ContainsFunc(f.Segments, func(s segment.Segment) bool { return !s.Archived })
	}
	return info
}

// CountUndecodedRows counts a segment's rows that have an error other than flags.
func CountUndecodedRows(layout *segment.Layout, seg *segment.Segment) int64 {
	return seg.RowCount - seg.Chunks[layout.FindLeafIndex(schema.ErrorID)].Stats.NullCount - seg.FlaggedRowCount
}

// FollowsKafka reports whether a manifest's rows are removed from the table when Kafka deletes them.
func (s *State) FollowsKafka(m *Manifest) bool { return !m.Stored || s.Settings.History == 0 }

// isTrimmable is FollowsKafka for one file. Archived segments of a table with history remain until assembly saves them.
func (s *State) isTrimmable(m *Manifest, f *FileInfo) bool {
	return s.FollowsKafka(m) && (!f.Archived || s.Settings.History == 0)
}

// isTrimRequired reports whether any file that follows Kafka has an offset below starts, or one that Kafka's log does not share.
func (s *State) isTrimRequired(starts []int64) bool {
	for partition, lowest := range s.lowestOffsets {
		if int(partition) < len(starts) && lowest < starts[partition] {
			return true
		}
	}
	return s.hasDivergedRows
}

// sortManifests puts the newest first, as other writers do. The order is part of a manifest list's bytes.
func sortManifests(manifests []*Manifest) {
	slices.SortFunc(manifests, func(a, b *Manifest) int {
		return cmp.Or(cmp.Compare(b.Sequence, a.Sequence), cmp.Compare(a.Name, b.Name))
	})
}

func unmarshalAll[T any](bodies [][]byte) ([]*T, error) {
	values := make([]*T, len(bodies))
	for i, body := range bodies {
		if err := json.Unmarshal(body, &values[i]); err != nil {
			return nil, err
		}
	}
	return values, nil
}
