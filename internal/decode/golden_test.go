package decode_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

var goldenDirectory = fmt.Sprintf("testdata/v%d/", format.Version1)

// A goldenCase is one segment: a mapping, and the records that it decodes.
type goldenCase struct {
	name    string
	edit    func(*decode.Edit)
	records []kafka.Record
}

// pinSchema returns an edit that decodes unframed values with src.
func pinSchema(src schema.Source) func(*decode.Edit) {
	return func(e *decode.Edit) {
		e.SetFormat(decode.Value, decode.Pinned)
		e.SetDefaultSchema(decode.Value, src)
	}
}

// registerSchemas returns an edit that gives the sources the registry IDs 1, 2, ..., and binds their default types.
func registerSchemas(sources ...schema.Source) func(*decode.Edit) {
	return func(e *decode.Edit) {
		e.SetFormat(decode.Value, decode.Registry)
		for i, src := range sources {
			w := e.AddWriter(decode.Writer{Part: decode.Value, Name: fmt.Sprint("id ", i+1), Source: src, Rank: int64(i)})
			if doc, err := w.GetDocument(); err == nil {
				e.BindTypes(w, doc.ListDefaultTypes()...)
			}
		}
	}
}

func makeRecords(values ...string) (records []kafka.Record) {
	for _, value := range values {
		records = append(records, kafka.Record{Value: []byte(value)})
	}
	return records
}

// makeSchemaCase returns a case with one record for each source. The records matter only for their schema IDs.
func makeSchemaCase(name string, sources ...schema.Source) goldenCase {
	c := goldenCase{name: name, edit: registerSchemas(sources...)}
	for i := range sources {
		c.records = append(c.records, kafka.Record{Value: addSchemaID(uint32(i+1), "\x00")})
	}
	return c
}

// editMapping returns base after each of edits, in a revision of its own.
func editMapping(t testing.TB, base *decode.Mapping, edits ...func(*decode.Edit)) *decode.Mapping {
	for _, edit := range edits {
		e := base.NewEdit()
		edit(e)
		if e.GetRevision() != nil {
			base = applyEdit(t, base, e)
		}
	}
	return base
}

func appendColumns(text []byte, prefix string, columns []*schema.Column) []byte {
	for _, c := range columns {
		if !strings.HasPrefix(c.Name, "_kafka_") {
			text = fmt.Appendf(text, "column %d %.80s %v %q\n", c.ID, prefix+c.Name, c.Type, c.Doc)
			text = appendColumns(text, prefix+c.Name+".", c.Children)
		}
	}
	return text
}

// errorLinePrefix starts each line of a golden file that has a row's _kafka_error.
const errorLinePrefix = "error in row "

func decodeRecords(m *decode.Mapping, records []kafka.Record) *decode.Rows {
	rows := m.NewRows()
	for i, r := range records {
		r.Offset, r.Size = int64(i), len(r.Key)+len(r.Value)
		rows.Append(0, &r)
	}
	return rows
}

// describeSegment lists the mapping's columns, each row's _kafka_error, and a digest of each column chunk.
// From mapping version 2 on, it also lists the values of each row, and the flag counts.
func describeSegment(t *testing.T, builder *decode.Rows) []byte {
	m, built := builder.Mapping, builder.BuildSegment()
	file, err := segmenttest.EncodeFile(m.Layout, built)
	requireNoError(t, err)
	rows, err := segmenttest.ReadRows(file)
	requireNoError(t, err)
	text := appendColumns(nil, "", m.Columns.ListColumns())
	for i, row := range rows {
		if row["_kafka_error"] != nil {
			text = fmt.Appendf(text, "%s%d: %s\n", errorLinePrefix, i, row["_kafka_error"])
		}
		if m.Version >= format.Version2 {
			text = appendRowValues(text, i, row)
		}
	}
	var seg segment.Segment
	builder.DescribeFlags(&seg)
	for _, f := range seg.Flags {
		text = fmt.Appendf(text, "flags in column %d: %d\n", f.ColumnID, f.Count)
	}
	return formattest.AppendChunkDigests(t, text, m.Layout, built)
}

func TestGoldenBytesAndErrorTextsNeverChange(t *testing.T) {
	for _, c := range slices.Concat(makeProtobufCases(t), makeJSONCases(), makeFramingCases(), makeInvalidSchemaCases(t)) {
		t.Run(c.name, func(t *testing.T) {
			formattest.CheckGolden(t, goldenDirectory+c.name+".txt", describeSegment(t, decodeRecords(editMapping(t, decode.NewMapping(), c.edit), c.records)))
		})
	}
}

// A parser library's message reaches _kafka_error only through [decode.Writer.Error], which is stored in the
// revision. So a rebuild repeats the wording of the build that stored it, regardless of the current library's wording.
func TestGoldenLibraryMessagesComeFromTheStoredRevision(t *testing.T) {
	c := makeLibraryMessageCase(t)
	e := decode.NewMapping().NewEdit()
	c.edit(e)
	for _, w := range e.GetRevision().Writers {
		if w.Error == "" {
			t.Errorf("schema %s was accepted: %s", w.Name, w.Source.Text)
		}
	}
	body, err := json.MarshalIndent(e.GetRevision(), "", " ")
	requireNoError(t, err)
	var stored decode.Revision
	requireNoError(t, json.Unmarshal(formattest.ReadGolden(t, goldenDirectory+c.name+".revision.json", body), &stored))
	m, err := decode.NewMapping().Apply(&stored)
	requireNoError(t, err)
	formattest.CheckGolden(t, goldenDirectory+c.name+".txt", describeSegment(t, decodeRecords(m, c.records)))
}
