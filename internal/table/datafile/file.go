// Package datafile serves the bytes of data files. Most files exist only as a
// description: their footers follow from it, and their segments are rebuilt
// from Kafka, checked against it and cached. The rest are in the warehouse.
package datafile

import (
	"crypto/rand"
	"strings"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/storage/store"
)

// A File is a data file.
type File struct {
	Name string
	*segment.File
	// SchemaID is the schema ID of all its segments.
	SchemaID int
	// Description is the encoded list of its segments, which the store persists.
	Description []byte

	accessHistory accessHistory
}

const storedPrefix = "history-"

// NewStoredName returns a name for a file in the warehouse.
func NewStoredName() string { return storedPrefix + strings.ToLower(rand.Text()) + ".parquet" }

// GetObjectKind returns the store's object kind for a file name.
func GetObjectKind(name string) store.Kind {
	if strings.HasPrefix(name, storedPrefix) {
		return store.StoredFile
	}
	return store.File
}

// GetObjectKey returns the path of a stored file relative to its table's directory.
func GetObjectKey(name string) string { return "data/" + name }

// ToObject returns the file's representation in the store.
func (f *File) ToObject() store.Object {
	return store.Object{Kind: GetObjectKind(f.Name), Name: f.Name, Body: f.Description}
}

// A Part is a segment and its location in a data file.
type Part struct {
	segment.Segment
	// File and Offset are the file name and byte offset of the segment. They are read only if it is stored.
	File   string
	Offset int64

	// The remaining fields are read only by [HistoryWriter.WriteFile].

	// Compressed, if set, has the bytes of a stored segment that is in no file yet.
	Compressed *segment.EncodedSegment
	// UnwidenedLayout, if set, is the layout of File, in which fewer leaves are widened than the segment now has.
	UnwidenedLayout *segment.Layout
}

// CompareParts compares parts with [segment.Segment.Compare].
func CompareParts(a, b Part) int { return a.Compare(&b.Segment) }

// ListParts returns the file's segments.
func (f *File) ListParts() []Part {
	parts := make([]Part, len(f.Segments))
	for i, offset := range f.GetSegmentOffsets() {
		parts[i] = Part{Segment: f.Segments[i], File: f.Name, Offset: offset}
	}
	return parts
}
