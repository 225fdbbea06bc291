// Package avro decodes Avro's binary encoding directly into columns.
package avro

import (
	"fmt"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/kafka/zigzag"
	"github.com/frazil-io/frazil/internal/schema"
)

// A document's types are the branches of a top-level union of records, or else its one type.
type document struct {
	types       []*definition
	branchTypes []int // the index in types of each branch, -1 for null; nil if there is no such union
	rules       versionRules
}

// Parse reads an Avro schema and its references.
func Parse(src schema.Source, version format.Version) (format.Document, error) {
	rules := newVersionRules(src, version)
	p := parser{namedTypes: map[string]*definition{}, keepsDigits: rules.readsDefaults}
	for _, ref := range src.References {
		if _, err := p.parseText(ref.Text); err != nil {
			return nil, fmt.Errorf("reference %s: %w", ref.Name, err)
		}
	}
	root, err := p.parseText(src.Text)
	if err != nil {
		return nil, err
	}
	singleType, eventTypes := &document{types: []*definition{root}, rules: rules}, &document{rules: rules}
	for _, branch := range root.branches {
		switch branch.kind {
		case "null":
			eventTypes.branchTypes = append(eventTypes.branchTypes, -1)
		case "record":
			eventTypes.branchTypes = append(eventTypes.branchTypes, len(eventTypes.types))
			eventTypes.types = append(eventTypes.types, branch)
		default:
			return singleType, nil
		}
	}
	if len(eventTypes.types) == 0 {
		return singleType, nil
	}
	return eventTypes, nil
}

func (d *document) Len() int { return len(d.types) }

func (d *document) ListDefaultTypes() []int {
	indexes := make([]int, len(d.types))
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

func (d *document) SelectType(f format.Frame) (int, []byte, error) {
	if d.branchTypes == nil {
		return 0, f.Payload, nil
	}
	branch, pos := zigzag.Read(f.Payload, 0)
	if pos < 0 {
		return 0, nil, format.ErrTruncated
	}
	if uint64(branch) >= uint64(len(d.branchTypes)) {
		return 0, nil, errBranchIndex
	}
	if d.branchTypes[branch] < 0 && pos < len(f.Payload) {
		return 0, nil, errTrailingBytes
	}
	return d.branchTypes[branch], f.Payload[pos:], nil
}

func (d *document) BuildType(index int) (*format.Type, error) {
	def := d.types[index]
	p := planner{rules: d.rules}
	root, err := p.planField(def, "value", 0, false)
	if err != nil {
		return nil, err
	}
	t := &format.Type{DiffersFromVersion1: p.ignoredLogicalType}
	steps := root.children
	if root.op == opRecord && root.nullBranch < 0 {
		t.RecordType = schema.RecordType{Name: def.name, Aliases: def.aliases, Fields: root.field.Children}
	} else {
		t.RecordType = schema.RecordType{IsSingleValue: true, Fields: []*schema.Field{root.field}}
		// Serializers write top-level bytes without a length prefix.
		root.isUnprefixed = def.kind == "bytes"
		steps = []step{root}
	}
	t.Compile = func(columns format.Columns) format.Reader {
		r, steps := &reader{flags: columns.Flags}, bindSteps(steps, columns)
		requiredSteps := steps
		for columns.SkipValidation && len(requiredSteps) > 0 && requiredSteps[len(requiredSteps)-1].isSkippable() {
			requiredSteps = requiredSteps[:len(requiredSteps)-1]
		}
		readsAllFields := len(requiredSteps) == len(steps)
		return func(payload []byte) error {
			pos, err := r.readSteps(requiredSteps, payload, 0)
			if r.hasFlags {
				r.hasFlags = false
				r.flags.RemoveCancelled()
			}
			if err == nil && readsAllFields && pos != len(payload) {
				return errTrailingBytes
			}
			return err
		}
	}
	return t, nil
}
