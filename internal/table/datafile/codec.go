package datafile

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/table/evolution"
)

// A FileCodec converts between the data files of one table and their stored descriptions.
type FileCodec struct{ mappings *evolution.Log }

// NewFileCodec returns a codec that takes each segment's layout from mappings.
func NewFileCodec(mappings *evolution.Log) *FileCodec { return &FileCodec{mappings} }

// NewFile describes a file of segments with one schema. Its name is a hash of its description
// and footer, which determine its bytes, so a name always identifies the same bytes.
func (c *FileCodec) NewFile(ctx context.Context, segments []segment.Segment) (*File, error) {
	description, err := segment.Encode(segments...)
	if err != nil {
		return nil, err
	}
	f, err := c.buildFile(ctx, segments)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	hash.Write(description)
	hash.Write(f.GetFooter())
	f.Name, f.Description = fmt.Sprintf("v%d-%x.parquet", segment.Version, hash.Sum(nil)[:16]), description
	return f, nil
}

// DecodeFile returns the file that has name and a stored description.
func (c *FileCodec) DecodeFile(ctx context.Context, name string, description []byte) (*File, error) {
	segments, err := segment.Decode(description)
	if err != nil {
		return nil, err
	}
	f, err := c.buildFile(ctx, segments)
	if err != nil {
		return nil, err
	}
	f.Name, f.Description = name, description
	return f, nil
}

func (c *FileCodec) buildFile(ctx context.Context, segments []segment.Segment) (*File, error) {
	if len(segments) == 0 {
		return nil, errors.New("data file description has 0 segments, expected at least 1")
	}
	m, plan, err := c.mappings.GetFilePlan(ctx, &segments[0])
	if err != nil {
		return nil, err
	}
	layout := plan.Layout
	switch segments[0].Derivation {
	case segment.Unwrapped:
		layout = plan.GetUnwrappedLayout()
	case segment.Transformed, segment.Joined, segment.Saved:
		layout = GetLayout(m, segments[0].Derivation)
	case segment.Deletes:
		layout = schema.DeletesLayout
	}
	file, err := segment.NewFile(layout, segments)
	return &File{File: file, SchemaID: m.SchemaID, accessHistory: make(accessHistory, len(segments))}, err
}
