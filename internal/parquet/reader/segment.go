package reader

import (
	"bytes"
	"io"

	"github.com/frazil-io/frazil/internal/parquet/segment"
)

// OpenSegment opens a segment's bytes as a file of one row group.
func OpenSegment(layout *segment.Layout, encoded *segment.EncodedSegment) (*File, error) {
	file, err := segment.NewFile(layout, []segment.Segment{{RowCount: encoded.RowCount, Chunks: encoded.Chunks}})
	if err != nil {
		return nil, err
	}
	return Open(segmentReader{file, encoded}, file.Size())
}

type segmentReader struct {
	file    *segment.File
	encoded *segment.EncodedSegment
}

func (r segmentReader) ReadAt(p []byte, offset int64) (int, error) {
	buf := bytes.NewBuffer(p[:0:len(p)])
	err := r.file.WriteRange(buf, offset, offset+int64(len(p)), func(_ int, from, to int64) error {
		return r.file.Segments[0].WriteFileRange(buf, r.file.Layout, from, to, r.encoded.WriteRange)
	})
	if err == nil && buf.Len() < len(p) {
		err = io.EOF
	}
	return buf.Len(), err
}
