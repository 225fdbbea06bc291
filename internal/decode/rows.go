package decode

import (
	"slices"

	"github.com/frazil-io/frazil/internal/decode/convert"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/registry"
)

// Rows builds one segment from records. Indexing and rebuilding both use it.
// It is not safe for concurrent use.
type Rows struct {
	*segment.Builder
	Mapping *Mapping
	// Generation is the value of _kafka_generation. Unless it is 0, the mapping must have that column.
	Generation int32

	partReaders [2]partReader
	keyColumns  []*segment.Column
	isPartial   bool // only some columns are being built
	// skipKeyDecoding is true if none of the columns that decoding the key writes to is being built.
	skipKeyDecoding bool
	requirements    []MappingRequirement
	errorText       []byte

	// flags and hasUndecodedPart are of the staged row.
	flags            format.Flags
	hasUndecodedPart bool
	flagCounts       flagCounts
	// content is the staged record after [Mapping.ExtractContent], and extraWeight the size of a value that was decompressed.
	content     kafka.Record
	extraWeight int
	// savedRowConverters has a converter for each writer of the saved rows that were staged.
	savedRowConverters map[*savedWriter]*convert.Converter

	partition, offset, timestamp, key, headers, header, headerKey, headerValue,
	value, kafkaError, tombstone, typeName, generation, writer *segment.Column
}

// AcquireRows is like NewRows, but reuses the readers and buffers that [Rows.Release] has pooled, if any.
func (m *Mapping) AcquireRows() *Rows {
	if r, ok := m.rowsPool.Get().(*Rows); ok {
		return r
	}
	return m.NewRows()
}

// NewRows returns an empty segment. Each reader is compiled for the first record that uses it.
func (m *Mapping) NewRows() *Rows {
	b := segment.NewBuilder(m.Layout)
	r := &Rows{
		Builder: b, Mapping: m,
		partition: b.GetColumn(schema.PartitionID), offset: b.GetColumn(schema.OffsetID), timestamp: b.GetColumn(schema.TimestampID),
		key: b.GetColumn(schema.KeyID), headers: b.GetColumn(schema.HeadersID), header: b.GetColumn(schema.HeaderID),
		headerKey: b.GetColumn(schema.HeaderKeyID), headerValue: b.GetColumn(schema.HeaderValueID), value: b.GetColumn(schema.ValueID),
		kafkaError: b.GetColumn(schema.ErrorID), tombstone: b.GetColumn(schema.TombstoneID), typeName: b.GetColumn(schema.TypeID),
		generation: b.GetColumn(schema.GenerationID), writer: b.GetColumn(schema.WriterID),
	}
	for _, c := range m.Columns.Keys {
		r.keyColumns = append(r.keyColumns, b.GetColumn(c.ID))
	}
	r.resetReaders()
	return r
}

// resetReaders discards the compiled readers, so that they are recompiled for the selected columns.
func (r *Rows) resetReaders() {
	for part := range r.partReaders {
		r.partReaders[part] = partReader{
			part: RecordPart(part), format: r.Mapping.Formats[part], mapping: r.Mapping, builder: r.Builder, flags: &r.flags,
			writersByRef: map[registry.Ref]*compiledWriter{}, writersByHash: map[[16]byte]*compiledWriter{},
		}
	}
	r.partReaders[Value].extraColumn = r.GetColumn(schema.ExtraID)
	// Only leaves are muted. A key that contains a list must be decoded, because its cells determine page boundaries.
	// A hidden key column may contain one too.
	r.skipKeyDecoding = r.kafkaError.IsDiscarding() && len(r.Mapping.Columns.HiddenKeys) == 0 && !slices.ContainsFunc(r.keyColumns, func(c *segment.Column) bool { return !c.IsDiscarding() })
}

// SelectLeaves is [segment.Builder.SelectLeaves], and also resets the readers. It adds the leaves that are converted to others.
func (r *Rows) SelectLeaves(selectedLeaves []bool) {
	selectedLeaves = slices.Clone(selectedLeaves)
	for i := range r.Mapping.Layout.Leaves {
		for c := r.Mapping.Index.GetColumn(r.Mapping.Layout.Leaves[i].ID); c != nil; c = r.Mapping.Index.GetParent(c.ID) {
			selectedLeaves[i] = selectedLeaves[i] || c.PrimaryID != 0
		}
	}
	// Errors and flags depend on the values of every column.
	reportLeaves := r.Mapping.Layout.FindLeafIndexes([]int{schema.ErrorID, schema.ExtraID})
	hasReports := selectedLeaves[reportLeaves[0]] || (r.Mapping.Version >= format.Version2 && selectedLeaves[reportLeaves[len(reportLeaves)-1]])
	selectedLeaves[reportLeaves[0]] = hasReports
	r.Builder.SelectLeaves(selectedLeaves)
	if hasReports {
		r.RetainValues()
	}
	r.isPartial = true
	r.resetReaders()
}

// Release returns r to the mapping's pool. Segments that were built from r stay valid.
func (r *Rows) Release() {
	r.Generation, r.flagCounts, r.content, r.savedRowConverters = 0, flagCounts{}, kafka.Record{}, nil
	r.Reset()
	if r.isPartial {
		r.isPartial = false
		r.resetReaders()
	}
	r.Mapping.rowsPool.Put(r)
}

// Append adds the row for record, ignoring any requirement that the mapping does not satisfy.
func (r *Rows) Append(partition int32, record *kafka.Record) {
	r.StageRow(partition, record)
	r.EndRow(record.Size)
}

// EndRow finishes the staged row. recordSize is the size in bytes of its Kafka record.
func (r *Rows) EndRow(recordSize int) {
	if len(r.flags.List) > 0 {
		r.countFlags()
	}
	r.Builder.EndRow(recordSize + r.extraWeight)
}
