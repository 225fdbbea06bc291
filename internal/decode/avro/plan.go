package avro

import (
	"math"
	"slices"
	"strings"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

type op uint8

const (
	opNull op = iota
	opBoolean
	opInt
	opLong
	opFloat
	opDouble
	opString
	opEnum
	opRecord
	opArray
	opMap
	opUnion
	opTime
	opJSON // a recursive value, as JSON
	opDuration
	opVariableDecimal

	// The value of each remaining op is a byte string, of fixed size or length-prefixed.
	opBytes
	opDecimal
	opDecimalText
	opBigDecimal
	opUUID
	opZonedTimestamp
)

// A step reads one field.
type step struct {
	op                op
	nullBranch        int8  // for a union of null and one type, the index of null; else -1
	isUnprefixed      bool  // the bytes have no length prefix, and extend to the end of the record
	hasZeroWidthItems bool  // an array whose items are encoded in zero bytes
	hasCiphertext     bool  // it is encrypted, or an item or a branch of it is
	allowsInfinity    bool  // for a date or timestamp
	uncheckedBits     uint8 // for opTime: a magnitude of this many bits neither overflows nor encodes an infinity
	column            *segment.Column
	key               *segment.Column // of a map
	children          []step
	def               *definition
	unit              *format.TimeUnit
	field             *schema.Field
}

// bindSteps returns a copy of steps that writes to one builder's columns.
func bindSteps(steps []step, columns format.Columns) []step {
	steps = slices.Clone(steps)
	for i := range steps {
		s := &steps[i]
		if s.field == nil {
			continue
		}
		s.column, s.children = columns.GetColumn(s.field), bindSteps(s.children, columns)
		if s.op == opMap {
			s.key = columns.GetColumn(s.field.Children[0])
		}
	}
	return steps
}

// isSkippable reports whether a bound step has no effect on the columns being built. A step that
// reserves cells is never skippable: the cell count determines the page boundaries of every column.
func (s *step) isSkippable() bool {
	switch s.op {
	case opArray, opMap, opJSON, opVariableDecimal, opDecimalText, opBigDecimal:
		return false
	case opEnum:
		if slices.ContainsFunc(s.def.symbols, func(symbol []byte) bool { return len(symbol) >= textBytesPerCell }) {
			return false
		}
	}
	return s.column == nil || (s.column.IsSkipped() && !slices.ContainsFunc(s.children, func(child step) bool { return !child.isSkippable() }))
}

// A planner expands a definition into a tree of fields and the steps that decode them.
type planner struct {
	ancestors  []*definition // the records being expanded, from the root down
	fieldCount int
	rules      versionRules
	defaults   defaultWriter
	// ignoredLogicalType means that an encrypted field has a logical type, which does not apply to its ciphertext.
	ignoredLogicalType bool
}

var primitives = map[string]struct {
	op   op
	kind schema.Kind
}{
	"null": {opNull, schema.String}, "boolean": {opBoolean, schema.Boolean},
	"int": {opInt, schema.Int}, "long": {opLong, schema.Long},
	"float": {opFloat, schema.Float}, "double": {opDouble, schema.Double},
	"string": {opString, schema.String}, "enum": {opEnum, schema.String},
	"bytes": {opBytes, schema.Binary}, "fixed": {opBytes, schema.Binary},
}

// planField plans a value of type def. isSelected means that an encryption rule selects the record field that contains it.
func (p *planner) planField(def *definition, name string, depth int, isSelected bool) (step, error) {
	if depth > schema.MaxDepth {
		return step{}, format.ErrSchemaTooDeep
	}
	// Structs count too, which bounds the expansion of any chain of named types.
	p.fieldCount++
	if p.fieldCount > 4*schema.MaxColumns {
		return step{}, format.ErrSchemaTooWide
	}
	s := step{nullBranch: -1, allowsInfinity: p.rules.flagsInfinity, field: &schema.Field{Name: name}}
	if b := def.branches; len(b) == 2 && (b[0].kind == "null") != (b[1].kind == "null") {
		s.nullBranch = int8(slices.IndexFunc(b, func(d *definition) bool { return d.kind == "null" }))
		def = b[1-s.nullBranch]
	}
	s.def = def
	s.hasCiphertext = isSelected && (def.kind == "string" || def.kind == "bytes")
	if s.planLogicalType() {
		if !s.hasCiphertext {
			return s, nil
		}
		s.field.Type, p.ignoredLogicalType = schema.Type{}, true
	}
	var err error
	switch def.kind {
	case "record":
		err = p.planRecord(&s, depth)
	case "union":
		err = p.planUnion(&s, depth, isSelected)
	case "array":
		s.op, s.field.Kind = opArray, schema.List
		err = p.addChild(&s, def.items, "", depth, isSelected)
		if err == nil {
			s.hasZeroWidthItems = s.children[0].isZeroWidth()
		}
	case "map":
		s.op, s.field.Kind = opMap, schema.Map
		s.field.Children = []*schema.Field{{Type: schema.Type{Kind: schema.String}}}
		err = p.addChild(&s, def.items, "", depth, isSelected)
	default:
		s.op, s.field.Kind = primitives[def.kind].op, primitives[def.kind].kind
	}
	return s, err
}

func (p *planner) addChild(parent *step, def *definition, name string, depth int, isSelected bool) error {
	child, err := p.planField(def, name, depth+1, isSelected)
	parent.hasCiphertext = parent.hasCiphertext || (child.hasCiphertext && parent.op != opRecord)
	parent.children, parent.field.Children = append(parent.children, child), append(parent.field.Children, child.field)
	return err
}

func (p *planner) planRecord(s *step, depth int) error {
	if slices.Contains(p.ancestors, s.def) {
		s.op, s.field.Type = opJSON, schema.Type{Kind: schema.String, SemanticType: schema.JSONText}
		return nil
	}
	p.ancestors = append(p.ancestors, s.def)
	defer func() { p.ancestors = p.ancestors[:len(p.ancestors)-1] }()
	s.op, s.field.Kind = opRecord, schema.Struct
	for i, m := range s.def.fields {
		isSelected := p.rules.encryption != nil && p.rules.encryption.MatchField(s.def.name+"."+m.name, m.tags)
		if err := p.addChild(s, m.definition, m.name, depth, isSelected); err != nil {
			return err
		}
		child := &s.children[i]
		child.field.Doc, child.field.Aliases = m.doc, m.aliases
		if child.hasCiphertext {
			child.field.Doc = format.AddEncryptionNote(m.doc)
		}
		if p.rules.readsDefaults {
			child.field.Default = p.defaults.formatDefault(child, m.defaultValue)
		}
	}
	return nil
}

func (p *planner) planUnion(s *step, depth int, isSelected bool) error {
	s.op, s.field.Type = opUnion, schema.Type{Kind: schema.Struct, SemanticType: schema.Union}
	nameCounts := map[string]int{}
	for _, branch := range s.def.branches {
		nameCounts[branch.getShortName()]++
	}
	for _, branch := range s.def.branches {
		if branch.kind == "null" {
			s.children = append(s.children, step{nullBranch: -1})
			continue
		}
		name := branch.getShortName()
		if nameCounts[name] > 1 && branch.name != "" {
			name = branch.name
		}
		if err := p.addChild(s, branch, name, depth, isSelected); err != nil {
			return err
		}
	}
	return nil
}

func (d *definition) getShortName() string {
	if d.name == "" {
		return d.kind
	}
	return d.name[strings.LastIndexByte(d.name, '.')+1:]
}

func (s *step) isZeroWidth() bool {
	switch {
	case s.nullBranch >= 0:
		return false
	case s.op == opRecord:
		return !slices.ContainsFunc(s.children, func(c step) bool { return !c.isZeroWidth() })
	default:
		return s.op == opNull || (s.def.kind == "fixed" && s.def.size == 0)
	}
}

// planLogicalType applies the logical type of s.def, and reports whether it has one. As the
// specification requires, a logical type that is invalid for its underlying type is ignored.
func (s *step) planLogicalType() bool {
	d := s.def
	decimalText := schema.Type{Kind: schema.String, SemanticType: schema.DecimalText}
	switch unit := d.findTimeUnit(); {
	case unit != nil:
		s.op, s.unit, s.field.Type = opTime, unit, unit.Type
		s.uncheckedBits = countUncheckedBits(d, unit)
	case d.isDecimal():
		precision := d.precision
		if precision == 0 {
			precision = 64 // Connect's default
		}
		s.op, s.field.Type = opDecimal, format.NewDecimalType(precision, d.scale)
		if s.field.Kind != schema.Decimal {
			s.op = opDecimalText
		}
	case d.kind == "bytes" && d.logicalType == "big-decimal":
		s.op, s.field.Type = opBigDecimal, decimalText
	case d.isVariableDecimal():
		s.op, s.field.Type = opVariableDecimal, decimalText
	case d.kind == "string" && d.connectName == format.ZonedTimestamp:
		s.op, s.field.Kind = opZonedTimestamp, schema.TimestampTZ
	case d.kind == "fixed" && d.size == 16 && d.logicalType == "uuid":
		s.op, s.field.Kind = opUUID, schema.String
	case d.kind == "fixed" && d.size == 12 && d.logicalType == "duration":
		s.op, s.field.Kind = opDuration, schema.Struct
		for _, name := range []string{"months", "days", "milliseconds"} {
			part := &schema.Field{Name: name, Type: schema.Type{Kind: schema.Long}}
			s.children, s.field.Children = append(s.children, step{field: part}), append(s.field.Children, part)
		}
	default:
		return false
	}
	return true
}

func countUncheckedBits(d *definition, unit *format.TimeUnit) uint8 {
	switch {
	case d.kind == "int":
		return 30
	case unit.Factor == 1:
		return 62
	default:
		return 53 // 2^53 * 1000 < 2^63
	}
}

func (d *definition) findTimeUnit() *format.TimeUnit {
	for _, name := range []string{d.logicalType, d.connectName} {
		unit, ok := format.TimeUnits[name]
		underlying := "long"
		if unit.Kind == schema.Date || (unit.SemanticType == schema.TimeOfDay && unit.Factor == 1000) {
			underlying = "int"
		}
		if ok && d.kind == underlying {
			return &unit
		}
	}
	return nil
}

func (d *definition) isDecimal() bool {
	if d.kind == "bytes" && d.connectName == format.ConnectDecimal {
		return true
	}
	hasValidStorage := d.kind == "bytes" || (d.kind == "fixed" && d.precision <= int(float64(8*d.size-1)*(math.Ln2/math.Ln10)))
	return hasValidStorage && d.logicalType == "decimal" && d.precision > 0 && d.scale >= 0 && d.scale <= d.precision
}

func (d *definition) isVariableDecimal() bool {
	return (d.connectName == format.VariableScaleDecimal || d.name == format.VariableScaleDecimal) &&
		len(d.fields) == 2 && d.fields[0].kind == "int" && d.fields[1].kind == "bytes"
}
