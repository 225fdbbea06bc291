package table

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/metadata"
)

// maxListedGaps limits the gaps that the property frazil.gaps lists.
const maxListedGaps = 20

// A view records the result of one load. It is all that is stored of the load's metadata
// file and manifest list: together with the snapshots that it lists, it determines their bytes.
type view struct {
	Namespace Namespace `json:"namespace"`
	// Listed has the first and last sequence of each run of durable snapshots.
	Listed [][2]int64 `json:"listed,omitempty"`
	// HeadID is the id of the last of them, as a sequence can repeat after a database restore. Release b0d8d4f left it 0.
	HeadID int64 `json:"head,omitempty"`
	// Base, if set, is listed as the parent of the current snapshot's oldest listed ancestor.
	Base       *metadata.Snapshot `json:"base,omitempty"`
	Spec       metadata.Spec      `json:"spec"`
	Tags       map[string]int64   `json:"tags,omitempty"`
	Properties map[string]string  `json:"properties"`
	// Live, if set, is the current snapshot. It has the manifests of the
	// durable snapshot before it, listed or not, and those of Tail.
	Live *metadata.Snapshot   `json:"live,omitempty"`
	Tail []*metadata.Manifest `json:"tail,omitempty"`
	// Unwrapped means that the columns are the new values of change events.
	Unwrapped bool `json:"unwrapped,omitempty"`
}

func newView(ns Namespace, s *State, m *decode.Mapping, live *metadata.Snapshot, tail []*Manifest) *view {
	v := &view{Namespace: ns, HeadID: s.getCurrentID(), Spec: s.Settings.GetSpec(m), Properties: s.GetProperties(), Live: live, Tail: listEntries(tail)}
	for _, snapshot := range s.Snapshots {
		v.Listed = appendToRuns(v.Listed, snapshot.Sequence)
	}
	v.Tags = s.GetTagIDs(s.Snapshots)
	return v
}

// appendToRuns adds the next sequence to runs, each of which is a first and a last sequence.
func appendToRuns(runs [][2]int64, sequence int64) [][2]int64 {
	if last := len(runs) - 1; last >= 0 && runs[last][1] == sequence-1 {
		runs[last][1]++
		return runs
	}
	return append(runs, [2]int64{sequence, sequence})
}

// hasHead reports whether a snapshot id is the one that the view was made from, as far as it records that.
func (v *view) hasHead(id int64) bool { return v.HeadID == 0 || v.HeadID == id }

// GetTagIDs returns the snapshot id of each tag that is on one of the listed snapshots.
func (s *State) GetTagIDs(listed []metadata.RenderedSnapshot) map[string]int64 {
	ids := map[string]int64{}
	for name, sequence := range s.Tags {
		if i := slices.IndexFunc(listed, func(l metadata.RenderedSnapshot) bool { return l.Sequence == sequence }); i >= 0 {
			ids[name] = listed[i].ID
		}
	}
	return ids
}

func listEntries(manifests []*Manifest) []*metadata.Manifest {
	entries := make([]*metadata.Manifest, len(manifests))
	for i, m := range manifests {
		entries[i] = &m.Manifest
	}
	return entries
}

// GetProperties returns the table's Iceberg properties.
func (s *State) GetProperties() map[string]string {
	properties := map[string]string{"frazil.topic": s.Row.Topic, "write.format.default": "parquet"}
	if s.Settings.History > 0 {
		properties["frazil.history"] = s.Settings.History.String()
	}
	var gaps []string
	var lostOffsetCount int64
	for i, g := range s.Gaps {
		lostOffsetCount += g.End - g.Start
		if i < maxListedGaps {
			text := fmt.Sprintf("%d:%d-%d", g.Partition, g.Start, g.End-1)
			if g.Generation > 0 {
				text += fmt.Sprintf("@%d", g.Generation)
			}
			gaps = append(gaps, text)
		}
	}
	if lostOffsetCount > 0 {
		properties["frazil.gaps"], properties["frazil.lost-offsets"] = strings.Join(gaps, ","), strconv.FormatInt(lostOffsetCount, 10)
	}
	return properties
}

const (
	viewSuffix     = ".metadata.json"
	baseViewSuffix = "-base" + viewSuffix
)

// getViewKind hides views with a base from release b0d8d4f, which would render other bytes for them.
func getViewKind(name string) store.Kind {
	if strings.HasSuffix(name, baseViewSuffix) {
		return store.Base
	}
	return store.View
}

// toObject returns v as a store object. A live view is named after its snapshot, and any other after its content hash.
func (v *view) toObject() (store.Object, error) {
	body, err := json.Marshal(v)
	o, suffix := store.Object{Body: body}, viewSuffix
	if v.Base != nil {
		suffix = baseViewSuffix
	}
	if v.Live != nil {
		o.Name = formatLiveViewName(v.Live.Sequence, v.Live.ID)
	} else {
		hash := sha256.Sum256(body)
		o.Name = fmt.Sprintf("%05d-%x%s", v.Listed[len(v.Listed)-1][1], hash[:12], suffix)
	}
	o.Kind = getViewKind(o.Name)
	return o, err
}

func formatLiveViewName(sequence, id int64) string {
	return fmt.Sprintf("%05d-%d%s", sequence, id, viewSuffix)
}
