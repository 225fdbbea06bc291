package decode

import "github.com/frazil-io/frazil/internal/schema"

// A MappingRequirement is something that a mapping lacks to decode a record fully.
type MappingRequirement struct {
	Part RecordPart
	Kind RequirementKind
	// WriterName is set for WriterRequired and TypeRequired.
	WriterName string
	// InlineSchema is the writer's schema, if the record embeds it.
	InlineSchema *schema.Source
	// TypeIndex is the index of the unbound type, for TypeRequired.
	TypeIndex int
}

// A RequirementKind identifies what a mapping lacks.
type RequirementKind int

// The kinds of requirement.
const (
	FormatRequired RequirementKind = iota + 1
	WriterRequired
	TypeRequired
	FieldsRequired // new or wider columns for JSON properties
	ExtraRequired  // the column _kafka_extra
)
