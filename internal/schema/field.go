// Package schema defines a table's columns and the rules by which they evolve with
// writer schemas. The rules are the same for every format: a format describes its
// records as a [RecordType], and [Table.Bind] finds or creates a column for each field.
package schema

import (
	"fmt"
	"iter"
)

// Limits on a table's columns.
const (
	MaxDepth   = 64
	MaxColumns = 10_000
	// maxRecordTypeTextBytes limits the total size of a record type's names, aliases and docs.
	// Each use of a named type repeats them, so they can be far larger than the schema text.
	maxRecordTypeTextBytes = 32 << 20
)

// A Kind is an Iceberg type, without its parameters.
type Kind string

// The kinds that Frazil emits. They are those that all common engines read.
const (
	Boolean     Kind = "boolean"
	Int         Kind = "int"
	Long        Kind = "long"
	Float       Kind = "float"
	Double      Kind = "double"
	Decimal     Kind = "decimal"
	Date        Kind = "date"        // days since 1970
	Timestamp   Kind = "timestamp"   // microseconds, no zone
	TimestampTZ Kind = "timestamptz" // microseconds, UTC
	String      Kind = "string"
	Binary      Kind = "binary"
	Struct      Kind = "struct"
	List        Kind = "list"
	Map         Kind = "map"
)

// A SemanticType distinguishes values that have the same Kind but must not share a column.
type SemanticType string

// The semantic types. The zero value means that Kind describes the value fully.
// These strings are persisted in revisions and in column descriptions.
const (
	JSONText        SemanticType = "JSON text"
	DecimalText     SemanticType = "exact decimal text"
	TimeOfDay       SemanticType = "microseconds since midnight"
	TimeOfDayNanos  SemanticType = "nanoseconds since midnight"
	EpochNanos      SemanticType = "nanoseconds since 1970-01-01 UTC"
	LocalEpochNanos SemanticType = "nanoseconds since 1970-01-01, local time"
	Union           SemanticType = "one member is set"
)

// A Type is a kind with its parameters.
type Type struct {
	Kind         Kind         `json:"kind"`
	Precision    int          `json:"precision,omitempty"`
	Scale        int          `json:"scale,omitempty"`
	SemanticType SemanticType `json:"meaning,omitempty"`
}

// String returns the type in Iceberg's notation.
func (t Type) String() string {
	if t.Kind == Decimal {
		return fmt.Sprintf("decimal(%d, %d)", t.Precision, t.Scale)
	}
	return string(t.Kind)
}

// A Field is a field of a writer schema, at any depth. Every field is nullable, except a map's key.
type Field struct {
	Name    string
	Aliases []string // previous names
	Number  int      // if not 0, it identifies the field instead of Name
	Doc     string
	// Default is the field's default value as JSON text, or "" if it has none or that is null.
	Default string
	Type
	// Children are a struct's fields, a list's element, or a map's key and
	// value. Only struct fields require a Name.
	Children []*Field
}

// A RecordType describes one type of record that a writer schema allows.
type RecordType struct {
	Name    string   // the type's full name, if it has one
	Aliases []string // previous full names
	// NameIsTitle means that Name is a display title, which a new schema version may change freely.
	NameIsTitle bool
	Fields      []*Field
	// IsSingleValue means that the record is not a struct. Fields has one element, named "value".
	IsSingleValue bool
	// IsOpen means that records may contain undeclared fields: see [ExtraID].
	IsOpen bool
}

// AllFields yields every field at every depth, parents first.
func (s *RecordType) AllFields() iter.Seq[*Field] {
	return func(yield func(*Field) bool) { walkFields(s.Fields, yield) }
}

func (s *RecordType) countTextBytes() (size int) {
	for f := range s.AllFields() {
		size += len(f.Name) + len(f.Doc)
		for _, alias := range f.Aliases {
			size += len(alias)
		}
	}
	return size
}

func walkFields(fields []*Field, yield func(*Field) bool) bool {
	for _, f := range fields {
		if !yield(f) || !walkFields(f.Children, yield) {
			return false
		}
	}
	return true
}

// A Source is the text of a writer schema, with the schemas that it references.
type Source struct {
	Language Language `json:"language"`
	Text     string   `json:"text"`
	// References are transitive, in dependency order: each follows the schemas that it imports.
	References []Reference `json:"references,omitempty"`
	// Encryption is nil unless a registry rule encrypts fields of this schema.
	Encryption *Encryption `json:"encryption,omitempty"`
}

// An Encryption selects the fields that producers encrypt under a registry's rules.
type Encryption struct {
	// Tags selects the fields for which the schema's text has one of these tags.
	Tags []string `json:"tags,omitempty"`
	// Paths selects the fields whose full name matches one of these wildcard patterns.
	Paths []string `json:"paths,omitempty"`
}

// EncryptedFieldDoc ends the Doc of an encrypted field. It is persisted in revisions.
const EncryptedFieldDoc = "A registry rule encrypts this field, so the column has its ciphertext."

// A Reference is a schema that another one imports by name.
type Reference struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// A Language is a schema definition language.
type Language string

// The schema languages.
const (
	Avro       Language = "avro"
	Protobuf   Language = "protobuf"
	JSONSchema Language = "json-schema"
	Connect    Language = "connect"  // the "schema" of a Kafka Connect JSON envelope
	Inferred   Language = "inferred" // inferred from JSON records that have no schema
	Primitive  Language = "primitive"
)

// IsJSON reports whether the records that l describes are JSON.
func (l Language) IsJSON() bool { return l == JSONSchema || l == Connect || l == Inferred }
