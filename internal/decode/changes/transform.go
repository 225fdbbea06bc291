package changes

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"

	"github.com/frazil-io/frazil/internal/decode/convert"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

// A transformer writes the rows of one segment to a builder with a view's layout.
type transformer struct {
	*View
	from    *View
	renames Renames
	reader  *segment.RowReader
	builder *segment.Builder
	flags   format.Flags

	// sourceRow is the source's struct that has the row's columns, or nil if those are top-level or absent.
	sourceRow *segment.Column
	// values converts the row's columns, and is nil if the source has none. metadata converts the _kafka_* columns.
	values, metadata *convert.Converter
	config           *convert.Config
	// retriesFlags means that the source's flagged values may convert to the view's columns.
	retriesFlags bool
	fillsByType  map[writerType][]compiledFill
}

type writerType struct {
	number int64
	name   string
}

type compiledFill struct {
	fill
	output        *segment.Column
	defaultWriter *json.ValueWriter
	renamed       *convert.Converter
}

// Transform returns the rows of encoded in v.Layout, with their fills. encoded has the layout of from's
// mapping or, if isUnwrapped is set, that of from.
func (v *View) Transform(encoded *segment.EncodedSegment, from *View, isUnwrapped bool, renames Renames) *segment.EncodedSegment {
	columns, layout := from.Mapping.Columns, from.Mapping.Layout
	root := &schema.Column{Type: v.root.Type, Children: columns.Values, Hidden: columns.HiddenValues}
	if isUnwrapped {
		columns, layout, root = from.Columns, from.Layout, from.root
	}
	t := &transformer{
		View: v, from: from, renames: renames, reader: encoded.NewRowReader(layout), builder: segment.NewBuilder(v.Layout),
		retriesFlags: isUnwrapped && from.Mapping.Epoch < v.Mapping.Epoch, fillsByType: map[writerType][]compiledFill{},
	}
	t.compileConverters(columns, root, isUnwrapped && from.RowID != 0)
	rowSize := int(encoded.Size() / max(encoded.RowCount, 1))
	for rowCount := t.reader.ReadPage(); rowCount > 0; rowCount = t.reader.ReadPage() {
		for i := range rowCount {
			t.builder.BeginRow()
			t.writeRow(t.reader.GetRow(i))
			t.builder.EndRow(rowSize)
		}
	}
	return t.builder.BuildSegment()
}

// HasEventWithoutRow reports whether one of the selected rows of encoded, which has layout, is an event whose new values are null.
func (v *View) HasEventWithoutRow(encoded *segment.EncodedSegment, layout *segment.Layout, selected *bitset.BitSet) (isFound bool) {
	row := v.Mapping.Index.GetColumn(v.RowID)
	if row == nil || layout.FindLeafIndex(KeyHashID) >= 0 { // a saved row has its flag
		return false
	}
	leafIndex := slices.IndexFunc(layout.Leaves, func(leaf segment.Leaf) bool { return leaf.Path[0] == row.Name })
	pages, rowIndex := encoded.NewPageReader(layout, leafIndex), uint(0)
	for page := pages.Next(); page != nil; page = pages.Next() {
		for i, def := range page.Defs {
			if len(page.Reps) == 0 || page.Reps[i] == 0 {
				isFound = isFound || (def == 0 && selected.Test(rowIndex))
				rowIndex++
			}
		}
	}
	return isFound
}

// compileConverters takes the source's columns, and the struct of its top-level ones, which isRow tells from an envelope.
func (t *transformer) compileConverters(columns *schema.Table, root *schema.Column, isRow bool) {
	t.config = &convert.Config{GetSourceColumn: t.reader.GetColumn, Builder: t.builder, Index: t.index, Flags: &t.flags}
	if t.RowID != 0 && !isRow {
		members := root.Children
		root = nil
		for _, c := range members {
			if primary := t.Mapping.Index.GetPrimary(c.ID); primary != nil && primary.ID == t.RowID && c.Kind == schema.Struct {
				root, t.sourceRow = &schema.Column{Type: t.root.Type, Children: c.Children, Hidden: c.Hidden}, t.reader.GetColumn(c.ID)
			}
		}
	}
	if root != nil {
		t.values = t.config.NewConverter(convert.NewSource(root, t.reader.GetColumn), t.root)
	}
	metadata := slices.DeleteFunc(columns.ListColumns()[len(columns.Values):], func(c *schema.Column) bool {
		return c.ID == schema.ErrorID || c.ID == schema.ExtraID || c.ID == schema.TypeID
	})
	t.metadata = t.config.NewConverter(convert.NewSource(&schema.Column{Type: t.root.Type, Children: metadata}, t.reader.GetColumn), t.root)
}

func (t *transformer) getValue(parent segment.Value, id int) (segment.Value, bool) {
	if c := t.reader.GetColumn(id); c != nil {
		return parent.GetChild(c)
	}
	return segment.Value{}, false
}

func (t *transformer) getBytes(row segment.Value, id int) []byte {
	if v, isSet := t.getValue(row, id); isSet {
		return v.GetBytes()
	}
	return nil
}

var valueFlagsPattern = regexp.MustCompile(`^value: flagged, see _kafka_extra: .*?(; |$)`)

func (t *transformer) writeRow(row segment.Value) {
	t.metadata.ConvertRow(row, nil)
	t.flags.List = t.flags.List[:0] // a key is whole in _kafka_key
	for _, id := range []int{schema.TypeID, schema.WriterID} {
		if v, isSet := t.getValue(row, id); isSet {
			t.builder.GetColumn(id).AppendValue(v)
		}
	}
	errorText, extraText := t.getBytes(row, schema.ErrorID), t.getBytes(row, schema.ExtraID)
	var extra, rowExtra *convert.Extra
	if t.retriesFlags && extraText != nil {
		extra, errorText = convert.NewExtra(extraText), valueFlagsPattern.ReplaceAll(errorText, nil)
		rowExtra = extra
		if t.RowID != 0 {
			rowExtra = extra.GetMember(t.Mapping.Index.GetColumn(t.RowID))
		}
	}
	values, hasValues := row, t.values != nil && t.getBytes(row, schema.ValueID) == nil
	if t.sourceRow != nil {
		values, hasValues = row.GetChild(t.sourceRow)
	}
	var unknownNames []string
	if hasValues {
		t.values.ConvertRow(values, rowExtra)
		unknownNames = t.writeFills(row, values)
	}
	if len(t.flags.List) > 0 && extra == nil {
		extra = convert.NewExtra(extraText)
	}
	if extra != nil {
		extraText = t.insertFlaggedValues(extra)
	}
	errorText = AppendError(errorText, "flagged, see _kafka_extra: ", convert.NameFlags(t.flags.List, t.index))
	errorText = AppendError(errorText, "flagged, as the row is older than the column, whose default is computed: ", unknownNames)
	if t.sourceRow != nil && !hasValues && len(errorText) == 0 { // as for MongoDB's updates, unless it is set to send whole documents
		errorText = AppendError(nil, "flagged, as the event has no new row in ", []string{t.Mapping.Index.FormatPath(t.RowID)})
	}
	if len(errorText) > 0 {
		t.builder.GetColumn(schema.ErrorID).AppendBytes(errorText)
	}
	if c := t.builder.GetColumn(schema.ExtraID); c != nil && extraText != nil {
		c.AppendBytes(extraText)
	}
}

// insertFlaggedValues returns the text of extra with the values that have flags, or nil if that is empty.
func (t *transformer) insertFlaggedValues(extra *convert.Extra) []byte {
	for _, f := range t.flags.List {
		if f.Path != nil && t.RowID != 0 && t.sourceRow == nil {
			f.Path = slices.Insert(f.Path, 0, segment.PathStep{ID: t.RowID})
		}
		extra.InsertFlag(f, t.Mapping.Index)
	}
	if t.RowID != 0 {
		extra.RemoveIfEmpty(t.Mapping.Index.GetColumn(t.RowID))
	}
	if extra.IsEmpty() {
		return nil
	}
	return extra.AppendJSON(nil)
}

// AppendError returns a _kafka_error that has errorText, and cause followed by columnNames unless those are none.
func AppendError(errorText []byte, cause string, columnNames []string) []byte {
	if len(columnNames) == 0 {
		return errorText
	}
	text := []byte("value: " + cause + strings.Join(columnNames, ", "))
	switch {
	case len(errorText) == 0:
		return text
	case bytes.Contains(errorText, text):
		return errorText
	default:
		return slices.Concat(text, []byte("; "), errorText)
	}
}

// writeFills returns the names of the columns whose value is not known. values has the row's columns.
func (t *transformer) writeFills(row, values segment.Value) (unknownNames []string) {
	for _, f := range t.getFills(row) {
		switch {
		case f.renamed != nil:
			v, isSet := t.getValue(values, f.renamed.GetSourceID())
			if isSet || f.column.Default != "" { // a saved row may have got the default before the rename was set
				f.output.Unset()
			}
			if isSet {
				f.renamed.Convert(v)
			}
		case f.defaultWriter == nil:
			unknownNames = append(unknownNames, t.index.FormatPath(f.column.ID))
		case f.parent == t.root:
			f.writeDefault()
		default:
			parent := t.builder.GetColumn(f.parent.ID)
			first, end := parent.ListRowValues()
			if firstSet, endSet := f.output.ListRowValues(); firstSet < endSet {
				continue
			}
			for i := first; i < end; i++ {
				parent.GetValue(i).WriteWithin(f.writeDefault)
			}
		}
	}
	return unknownNames
}

func (f *compiledFill) writeDefault() {
	if !f.output.IsSet() {
		f.defaultWriter.Write([]byte(f.column.Default))
	}
}

// getFills returns the fills for the writer and type of row.
func (t *transformer) getFills(row segment.Value) []compiledFill {
	var number int64
	if v, isSet := t.getValue(row, schema.WriterID); isSet {
		number = v.GetInt()
	}
	typeName := t.getBytes(row, schema.TypeID)
	if compiled, ok := t.fillsByType[writerType{number, string(typeName)}]; ok {
		return compiled
	}
	var compiled []compiledFill
	for _, f := range t.findFills(int(number), string(typeName)) {
		c := compiledFill{fill: f, output: t.builder.GetColumn(f.column.ID)}
		if f.renamedID != 0 {
			source := t.findSourceColumn(f.renamedID)
			if source == nil {
				continue
			}
			c.renamed = t.config.NewConverter(convert.NewSource(source, t.reader.GetColumn), f.column)
		} else if !t.IsChangeData() || !isComputedDefault(f.column) {
			c.defaultWriter = json.NewValueWriter(f.column, t.builder.GetColumn)
		}
		compiled = append(compiled, c)
	}
	t.fillsByType[writerType{number, string(typeName)}] = compiled
	return compiled
}

// findSourceColumn returns the source's primary column for the view's column id, or nil.
func (t *transformer) findSourceColumn(id int) *schema.Column {
	for _, c := range t.from.root.Children {
		if primary := t.Mapping.Index.GetPrimary(c.ID); c.PrimaryID == 0 && primary != nil && primary.ID == id {
			return c
		}
	}
	return nil
}

func (t *transformer) findFills(writerNumber int, typeName string) []fill {
	w := t.getWriters()[writerNumber]
	if writerNumber == 0 || w == nil {
		return t.listUnknownWriterFills(t.from.Mapping, t.renames)
	}
	doc, err := w.GetDocument()
	for index := 0; err == nil && index < doc.Len(); index++ {
		bound, isBound := w.Types[index]
		if !isBound {
			continue
		}
		if recordType, err := doc.BuildType(index); err == nil && recordType.Name == typeName {
			return t.listTypeFills(w, bound, t.renames)
		}
	}
	return nil
}
