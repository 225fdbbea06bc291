package evolution_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

// A row has the non-null members of a row or struct, or the entries of a map. A list is a []any, and a primitive is its text: see formatPrimitive.
type row = map[string]any

const (
	errorColumn = "_kafka_error"
	extraColumn = "_kafka_extra"
)

// readSegments reads each segment's file as an engine does: with the latest columns, by field id.
func (tp *topic) readSegments(segments ...*savedSegment) (rows []row) {
	m := tp.getMapping()
	columns := slices.DeleteFunc(m.Columns.ListColumns(), func(c *schema.Column) bool {
		return c.ID == schema.PartitionID || c.ID == schema.OffsetID || c.ID == schema.TimestampID || c.ID == schema.TombstoneID || c.ID == schema.HeadersID
	})
	for _, s := range segments {
		layout := m.GetPlan(s.mapping).Layout
		file, err := segment.NewFile(layout, []segment.Segment{s.Segment})
		requireNoError(tp.t, err)
		var data bytes.Buffer
		requireNoError(tp.t, file.WriteRange(&data, 0, file.Size(), func(_ int, from, to int64) error {
			return s.WriteFileRange(&data, layout, from, to, s.encoded.WriteRange)
		}))
		read, err := segmenttest.ReadRows(data.Bytes())
		requireNoError(tp.t, err)
		names := map[int]string{}
		for _, e := range layout.Elements {
			names[int(e.FieldID)] = e.Name
		}
		for _, r := range read {
			projected := projectValue(&schema.Column{Type: schema.Type{Kind: schema.Struct}, Children: columns}, r, names).(row)
			if text, ok := r[errorColumn].(string); ok {
				projected[errorColumn] = sortFlaggedNames(text)
			}
			if text, ok := r[extraColumn].(string); ok {
				projected[extraColumn] = text
			}
			rows = append(rows, projected)
		}
	}
	return rows
}

// sortFlaggedNames sorts the names in an error. Their order is that of the record's fields, which a saved row does not have.
func sortFlaggedNames(errorText string) string {
	const prefix = "value: flagged, see _kafka_extra: "
	if names, isFlagged := strings.CutPrefix(errorText, prefix); isFlagged {
		names, rest, hasRest := strings.Cut(names, "; ")
		errorText = prefix + strings.Join(slices.Sorted(strings.SplitSeq(names, ", ")), ", ")
		if hasRest {
			errorText += "; " + rest
		}
	}
	return errorText
}

// projectValue converts v, which package segmenttest has read from a file whose columns have names by id, to the column c.
func projectValue(c *schema.Column, v any, names map[int]string) any {
	switch v := v.(type) {
	case nil:
		return nil
	case segmenttest.Row:
		members := row{}
		for _, child := range c.Children {
			if name, isInFile := names[child.ID]; isInFile && v[name] != nil {
				members[child.Name] = projectValue(child, v[name], names)
			}
		}
		return members
	case []any:
		elements := []any{}
		for _, element := range v {
			elements = append(elements, projectValue(c.GetElement(), element, names))
		}
		return elements
	case segmenttest.Map:
		entries := row{}
		for _, entry := range v {
			entries[fmt.Sprint(entry[0])] = projectValue(c.GetElement(), entry[1], names)
		}
		return entries
	default:
		return formatPrimitive(c.Kind, v)
	}
}

// formatPrimitive quotes a string, and writes binary data in hexadecimal and dates and timestamps as RFC 3339 does.
func formatPrimitive(kind schema.Kind, v any) string {
	if f, isFloat := v.(float32); isFloat && kind == schema.Double {
		v = float64(f)
	}
	switch kind {
	case schema.String:
		return formatJSON(v)
	case schema.Binary:
		return fmt.Sprintf("0x%x", v)
	case schema.Date:
		return time.Unix(int64(v.(int32))*86400, 0).UTC().Format(time.DateOnly)
	case schema.Timestamp:
		return time.UnixMicro(v.(int64)).UTC().Format("2006-01-02T15:04:05.999999")
	case schema.TimestampTZ:
		return time.UnixMicro(v.(int64)).UTC().Format(time.RFC3339Nano)
	default:
		return fmt.Sprint(v)
	}
}

// formatValue returns the text of a value in a row, such as {a:1,b:["x",null]}.
func formatValue(v any) string {
	var parts []string
	switch v := v.(type) {
	case nil:
		return "null"
	case row:
		for name, member := range v {
			parts = append(parts, name+":"+formatValue(member))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, element := range v {
			parts = append(parts, formatValue(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	default:
		return fmt.Sprint(v)
	}
}

func formatRows(rows []row) (texts []string) {
	for _, r := range rows {
		texts = append(texts, formatValue(r))
	}
	return texts
}

// checkRows compares the text of each row.
func checkRows(t testingT, rows []row, expected ...string) {
	t.Helper()
	requireEqual(t, "rows", strings.Join(formatRows(rows), "\n         "), strings.Join(expected, "\n         "))
}

func formatType(c *schema.Column) string {
	switch {
	case c.SemanticType == schema.JSONText:
		return "json"
	case c.SemanticType == schema.TimeOfDay:
		return "time"
	case c.Kind == schema.Struct:
		return "struct<" + formatColumns(c.Children) + ">"
	case c.GetElement() != nil:
		return string(c.Kind) + "<" + formatType(c.GetElement()) + ">"
	default:
		return strings.ReplaceAll(c.String(), " ", "")
	}
}

// formatColumns returns the names and types of columns, sorted by name.
func formatColumns(columns []*schema.Column) string {
	var parts []string
	for _, c := range columns {
		parts = append(parts, c.Name+" "+formatType(c))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

func (tp *topic) checkColumns(expected string) {
	tp.t.Helper()
	requireEqual(tp.t, "columns", formatColumns(tp.getMapping().Columns.Values), expected)
}

func formatJSON(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// parseJSON returns the value of valid JSON text, with each number as a [json.Number].
func parseJSON(text string) (v any) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		panic(err)
	}
	return v
}
