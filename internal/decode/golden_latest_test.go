package decode_test

import (
	"fmt"
	"testing"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/testutil/formattest"
	"github.com/frazil-io/frazil/internal/testutil/segmenttest"
)

func TestGoldenTransformedRowsNeverChange(t *testing.T) {
	newEventSchema := func(rowFields string) schema.Source {
		return schema.Source{Language: schema.Connect, Text: `{"type":"struct","fields":[{"field":"op","type":"string"},
			{"field":"after","type":"struct","optional":true,"fields":[` + rowFields + `]}]}`}
	}
	m := newVersion2Mapping(t, registerSchemas(newEventSchema(`{"field":"name","type":"string"}`), newEventSchema(
		`{"field":"title","type":"string"},{"field":"serial","type":"int32","default":0},{"field":"tier","type":"string","default":"basic"}`)))
	rows := decodeRecords(m, makeRecords(string(addSchemaID(1, `{"op":"c","after":{"name":"a"}}`)),
		string(addSchemaID(2, `{"op":"c","after":{"title":"b","serial":1,"tier":"gold"}}`)), string(addSchemaID(2, `{"op":"u"}`))))
	view := changes.GetView(m)
	transformed := view.Transform(rows.BuildSegment(), view, false, changes.Renames{"name": "title"})
	file, err := segmenttest.EncodeFile(view.Layout, transformed)
	requireNoError(t, err)
	actualRows, err := segmenttest.ReadRows(file)
	requireNoError(t, err)
	var text []byte
	for i, row := range actualRows {
		if errorText, hasError := row["_kafka_error"]; errorText != nil && hasError {
			text = fmt.Appendf(text, "%s%d: %s\n", errorLinePrefix, i, errorText)
			if !decode.HasOnlyFlags(fmt.Sprintf("%s", errorText)) {
				t.Errorf("row %d counts as undecoded: %s", i, errorText)
			}
		}
		text = appendRowValues(text, i, row)
	}
	formattest.CheckGolden(t, version2Directory+"transformed.txt", formattest.AppendChunkDigests(t, text, view.Layout, transformed))
}
