package schema

import (
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/frazil-io/frazil/internal/parquet/segment"
)

// BuildLayout returns the table's Parquet schema, as the Iceberg specification maps it. appended are columns that only its files have.
func (t *Table) BuildLayout(appended ...*Column) *segment.Layout {
	columns := t.listTopLevelColumns(true)
	if t.IsVersion2 { // engines never see it
		columns = append(columns, &Column{ID: WriterID, Name: writerColumn, Type: Type{Kind: Int}})
	}
	l := buildLayout(append(columns, appended...))
	for i := range l.Leaves {
		leaf := &l.Leaves[i]
		leaf.IsNameReusable = leaf.ID >= firstPayloadID && len(leaf.Path) == 1
	}
	return l
}

// BuildLayout returns the Parquet schema that has only c.
func (c *Column) BuildLayout() *segment.Layout { return buildLayout([]*Column{c}) }

// The field ids that Iceberg gives the columns of a position delete file.
const (
	DeletePathID     = 2147483546
	DeletePositionID = 2147483545
)

// DeletesLayout is the Parquet schema of a position delete file.
var DeletesLayout = buildLayout([]*Column{
	{ID: DeletePathID, Name: "file_path", Type: Type{Kind: String}, Required: true},
	{ID: DeletePositionID, Name: "pos", Type: Type{Kind: Long}, Required: true},
})

func buildLayout(columns []*Column) *segment.Layout {
	elements := []format.SchemaElement{{Name: "table", NumChildren: thrift.New(int32(len(columns)))}}
	return segment.NewLayout(appendElements(elements, columns))
}

func appendElements(out []format.SchemaElement, columns []*Column) []format.SchemaElement {
	for _, c := range columns {
		e := format.SchemaElement{Name: c.Name, FieldID: int32(c.ID), RepetitionType: thrift.New(format.Optional)}
		if c.Required {
			e.RepetitionType.V = format.Required
		}
		childCount := thrift.New(int32(len(c.Children)))
		switch c.Kind {
		case Struct:
			e.NumChildren = childCount
			out = append(out, e)
		case List, Map:
			entry := format.SchemaElement{Name: "list", RepetitionType: thrift.New(format.Repeated), NumChildren: childCount}
			e.NumChildren = thrift.New(int32(1))
			setLogicalType(&e, &format.ListType{}, deprecated.List)
			if c.Kind == Map {
				entry.Name = "key_value"
				setLogicalType(&e, &format.MapType{}, deprecated.Map)
			}
			out = append(out, e, entry)
		default:
			setPrimitiveType(&e, c.Type)
			out = append(out, e)
		}
		out = appendElements(out, c.Children)
	}
	return out
}

func setLogicalType(e *format.SchemaElement, logical format.LogicalTypeValue, converted deprecated.ConvertedType) {
	e.LogicalType.Value, e.ConvertedType = logical, thrift.New(converted)
}

var physicalTypes = map[Kind]format.Type{
	Boolean: format.Boolean, Int: format.Int32, Long: format.Int64, Float: format.Float, Double: format.Double,
	Date: format.Int32, Timestamp: format.Int64, TimestampTZ: format.Int64, String: format.ByteArray, Binary: format.ByteArray,
}

func setPrimitiveType(e *format.SchemaElement, t Type) {
	e.Type = thrift.New(physicalTypes[t.Kind])
	switch t.Kind {
	case String:
		setLogicalType(e, &format.StringType{}, deprecated.UTF8)
	case Date:
		setLogicalType(e, &format.DateType{}, deprecated.Date)
	case Timestamp, TimestampTZ:
		unit := format.TimeUnit{Value: &format.MicroSeconds{}}
		setLogicalType(e, &format.TimestampType{IsAdjustedToUTC: t.Kind == TimestampTZ, Unit: unit}, deprecated.TimestampMicros)
	case Decimal:
		precision, scale := int32(t.Precision), int32(t.Scale)
		setLogicalType(e, &format.DecimalType{Precision: precision, Scale: scale}, deprecated.Decimal)
		e.Precision, e.Scale = thrift.New(precision), thrift.New(scale)
		switch {
		case precision <= 9:
			e.Type.V = format.Int32
		case precision <= 18:
			e.Type.V = format.Int64
		default:
			e.Type.V, e.TypeLength = format.FixedLenByteArray, thrift.New(getDecimalWidth(precision))
		}
	}
}

// getDecimalWidth returns the minimum byte width of a signed integer of precision digits, from 19 to 38.
func getDecimalWidth(precision int32) int32 {
	width := int32(9)
	for _, maxPrecision := range []int32{21, 23, 26, 28, 31, 33, 35} {
		if precision > maxPrecision {
			width++
		}
	}
	return width
}
