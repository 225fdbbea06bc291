package protobuf

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// A schemaBuilder expands the graph of messages into a tree of fields. It stops at the first
// exceeded limit, because the tree grows exponentially if each message uses the next one twice.
type schemaBuilder struct {
	ancestors map[*message]bool // the messages on the path from the root to the current field
	leafCount int

	setsDefaults     bool
	defaultBudget    format.DefaultBudget
	hasLogicalColumn bool // a column has one of logicalMessages
}

// buildFields returns the fields of m in declaration order. depth is 1 for top-level fields.
func (b *schemaBuilder) buildFields(m *message, depth int) ([]*schema.Field, error) {
	b.ancestors[m] = true
	defer delete(b.ancestors, m)
	schemaFields := make([]*schema.Field, len(m.declaredFields))
	for i, f := range m.declaredFields {
		schemaField, err := b.buildField(f, depth)
		if err != nil {
			return nil, err
		}
		schemaField.Name, schemaField.Number, schemaField.Doc = f.name, int(f.number), f.doc
		if f.hasCiphertext() {
			schemaField.Doc = format.AddEncryptionNote(f.doc)
		}
		if text := f.formatAbsentValue(); b.setsDefaults && b.defaultBudget.ReserveBytes(len(text)) {
			schemaField.Default = text
		}
		schemaFields[i] = schemaField
	}
	return schemaFields, nil
}

func (b *schemaBuilder) buildField(f *field, depth int) (*schema.Field, error) {
	if !f.isRepeated {
		return b.buildValue(f, f.params, depth)
	}
	collection, childFields := &schema.Field{Type: schema.Type{Kind: schema.List}}, []*field{f}
	if f.isMap {
		collection.Kind, childFields = schema.Map, f.message.fields
	}
	for _, childField := range childFields {
		params := childField.params
		if params == nil { // map<K, V> has no syntax for the options of its value
			params = f.params
		}
		child, err := b.buildValue(childField, params, depth+1)
		if err != nil {
			return nil, err
		}
		collection.Children = append(collection.Children, child)
	}
	return collection, nil
}

// buildValue describes one value of a field, whether or not the field repeats. params are those of confluent.field_meta.
func (b *schemaBuilder) buildValue(f *field, params map[string]string, depth int) (out *schema.Field, err error) {
	if depth > schema.MaxDepth {
		return nil, format.ErrSchemaTooDeep
	}
	out = &schema.Field{}
	switch m := f.message; {
	case m == nil:
		out.Type = getScalarType(f.kind)
	case m.role == timestampRole:
		out.Kind = schema.TimestampTZ
	case m.role == wrapperRole:
		out.Type = getScalarType(m.fields[0].kind)
	case m.role.isLogical():
		out.Type, b.hasLogicalColumn = getLogicalType(m.role, params), true
	case m.role != plainRole || b.ancestors[m]:
		out.Type = schema.Type{Kind: schema.String, SemanticType: schema.JSONText}
	default:
		out.Kind = schema.Struct
		out.Children, err = b.buildFields(m, depth+1)
		if err != nil {
			return nil, err
		}
	}
	// A struct with no fields gets a placeholder column, so it counts as a leaf.
	if len(out.Children) == 0 {
		b.leafCount++
		if b.leafCount > schema.MaxColumns {
			return nil, format.ErrSchemaTooWide
		}
	}
	return out, nil
}

func getScalarType(kind protoreflect.Kind) schema.Type {
	switch kind {
	case protoreflect.BoolKind:
		return schema.Type{Kind: schema.Boolean}
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return schema.Type{Kind: schema.Int}
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return format.NewDecimalType(20, 0)
	case protoreflect.FloatKind:
		return schema.Type{Kind: schema.Float}
	case protoreflect.DoubleKind:
		return schema.Type{Kind: schema.Double}
	case protoreflect.StringKind, protoreflect.EnumKind:
		return schema.Type{Kind: schema.String}
	case protoreflect.BytesKind:
		return schema.Type{Kind: schema.Binary}
	default:
		return schema.Type{Kind: schema.Long}
	}
}
