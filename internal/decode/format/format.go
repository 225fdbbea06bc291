// Package format defines the interface between a record format and the decoder,
// and the functions that formats share.
//
// All output of a format is stored in segment bytes, including the text of a [Reader]'s
// errors. It must therefore depend only on the schema and the record: not on map
// iteration order, the CPU, or a library's error text. Any change requires a new [Version].
package format

import (
	"errors"
	"fmt"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A Version identifies the rules by which schemas map to columns and records to values.
type Version int

// The mapping versions.
const (
	// Version1 leaves a column null where a value has another type.
	Version1 Version = 1
	// Version2 converts such a value exactly, or changes the column, or flags it: see [Flags].
	Version2 Version = 2
	// MaxVersion is the highest version that this release reads.
	MaxVersion = Version2
)

// ConnectDecimal is Kafka Connect's logical name for a decimal.
const ConnectDecimal = "org.apache.kafka.connect.data.Decimal"

// Limits on one record, in addition to [segment.MaxRowCells].
const (
	// MaxNesting is the maximum depth of a recursive or undeclared value.
	MaxNesting = 1000
	// MaxTextBytes is the maximum size of the JSON text generated for one value.
	MaxTextBytes = 64 << 20
)

// Errors that any format may return.
var (
	ErrTruncated = errors.New("it ends in the middle of a value")
	ErrNotUTF8   = errors.New("a string is not valid UTF-8")
	ErrTooDeep   = fmt.Errorf("it nests deeper than %d levels", MaxNesting)
	ErrTooLong   = fmt.Errorf("it makes more than %d MiB of JSON text", MaxTextBytes>>20)

	ErrSchemaTooDeep = fmt.Errorf("it nests deeper than %d levels", schema.MaxDepth)
	ErrSchemaTooWide = fmt.Errorf("it has more than %d columns", schema.MaxColumns)

	// ErrNeedsInference is not a failure. The record was fully decoded, but _kafka_extra
	// received values for which schema inference could add or widen columns.
	ErrNeedsInference = errors.New("it has values that the inferred schema lacks")
)

// A Document is a parsed schema. It allows one or more types of record, numbered
// from 0. It is safe for concurrent use.
type Document interface {
	// Len returns the number of types.
	Len() int
	// ListDefaultTypes returns the indexes of the types that a topic is expected to contain, before any record is read.
	ListDefaultTypes() []int
	// SelectType returns the index of a record's type, and the payload for that type's Reader.
	// The index is -1 if the record is a null.
	SelectType(f Frame) (index int, payload []byte, err error)
	// BuildType returns the type at index, or an error if it cannot be mapped to columns.
	BuildType(index int) (*Type, error)
}

// A Frame is a record's key or value with the schema id removed.
type Frame struct {
	Payload []byte
	// IndexLocation is the location of the Protobuf message indexes.
	IndexLocation IndexLocation
	// Header has the bytes after the id in the schema id header.
	Header []byte
}

// An IndexLocation is the part of a record that contains its Protobuf message indexes.
type IndexLocation uint8

// The index locations.
const (
	InPayload IndexLocation = iota
	InHeader
	NoIndexes // the table pins the schema; the record has the default type
)

// A Type is one type of record.
type Type struct {
	schema.RecordType
	// DiffersFromVersion1 means that a record which [Version1] decoded without an error, and without
	// an infinite date or timestamp, may now give other values. Upgrading a table decodes such records again.
	DiffersFromVersion1 bool
	// Compile returns a reader that writes to the columns of one builder.
	Compile func(Columns) Reader
}

// Columns are the output columns of a Reader.
type Columns struct {
	// GetColumn returns the column of any field of the record type. The column's type may
	// have been promoted from the field's; the column's methods convert the values.
	GetColumn func(*schema.Field) *segment.Column
	// Extra receives the undeclared fields of an open record type. It is nil for keys.
	Extra *segment.Column
	// Index has the definitions of the columns. It may be nil if no column has a fixed type.
	Index *schema.ColumnIndex
	// GetColumnByID returns a column of the builder.
	GetColumnByID func(id int) *segment.Column
	// Flags receives the values that their columns do not hold exactly. A reader of [Version1] adds none.
	Flags *Flags
	// SkipValidation means that neither _kafka_error nor _kafka_value is being built. A reader may then
	// stop before trailing fields that are [segment.Column.IsSkipped], if they would reserve no cells.
	SkipValidation bool
}

// A Reader writes one record's fields into the builder's current row. After an
// error the caller removes what was written. It is not safe for concurrent use.
type Reader func(payload []byte) error
