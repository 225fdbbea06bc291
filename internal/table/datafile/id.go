package datafile

import "github.com/frazil-io/frazil/internal/parquet/segment"

// An ID identifies a segment's bytes.
type ID struct {
	Table      string
	Partition  int32
	Start, End int64
	Checksum   uint64

	isPartial bool
}

// toPartial returns the id under which only some of the segment's leaves are built and cached.
func (id ID) toPartial() ID {
	id.isPartial = true
	return id
}

// GetID returns the id of a segment of the table with tableID.
func GetID(tableID string, seg *segment.Segment) ID {
	return ID{Table: tableID, Partition: seg.Partition, Start: seg.Start, End: seg.End, Checksum: seg.GetChecksum()}
}

// GetSourceIDs returns the ids of the decoded segments that a segment's rows come from.
func GetSourceIDs(tableID string, seg *segment.Segment) (ids []ID) {
	if seg.Derivation == segment.Transformed {
		if t, err := decodeTransformation(seg.Origin); err == nil { // a read of the segment reports the error
			for _, selection := range append(t.Previous, t.RowSelection) {
				ids = append(ids, GetID(tableID, &selection.Part.Segment))
			}
		}
		return ids
	}
	o, _, err := decodeOrigin(seg.Origin)
	if err != nil || len(o.Source) == 0 {
		return []ID{GetID(tableID, seg)}
	}
	sources, _ := segment.Decode(o.Source) // a read of the segment reports the error
	for i := range sources {
		ids = append(ids, GetSourceIDs(tableID, &sources[i])...)
	}
	return ids
}
