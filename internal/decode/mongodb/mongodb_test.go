package mongodb_test

import (
	"bytes"
	"encoding/json/jsontext"
	"strconv"
	"testing"

	"github.com/frazil-io/frazil/internal/decode/mongodb"
)

func TestDocumentBecomesPlainJSON(t *testing.T) {
	for document, expected := range map[string]string{
		`{"_id": {"$oid": "5d505646cf6d4fe581014ab2"}}`:                        `{"_id":"5d505646cf6d4fe581014ab2"}`,
		`{"n": [{"$numberLong": "-9007199254740993"},{"$numberInt": "0"}]}`:    `{"n":[-9007199254740993,0]}`,
		`{"p": {"$numberDecimal": "1.50"},"x": {"$numberDouble": "NaN"}}`:      `{"p":"1.50","x":"NaN"}`,
		`{"a": {"$date": 1500},"b": {"$date": {"$numberLong": "-1000"}}}`:      `{"a":"1970-01-01T00:00:01.5Z","b":"1969-12-31T23:59:59Z"}`,
		`{"far": {"$date": 999999999999999}}`:                                  `{"far":{"$date":999999999999999}}`,
		`{"b": {"$binary": "AA==","$type": "00"},"s": "{\"$oid\": \"text\"}"}`: `{"b":{"$binary":"AA==","$type":"00"},"s":"{\"$oid\": \"text\"}"}`,
	} {
		payload := `{"after":` + strconv.Quote(document) + `,"before":null,"op":"c","source":{"connector":"mongodb"}}`
		for _, event := range []string{payload, `{"schema":{"type":"struct","fields":[]},"payload":` + payload + `}`} {
			actual := string(mongodb.ExpandEvent([]byte(event)))
			if !mongodb.IsEvent([]byte(event)) || actual != `{"after":`+expected+`,"before":null,"op":"c","source":{"connector":"mongodb"}}` {
				t.Errorf("%s expands to %s, expected an event whose document is %s", event, actual, expected)
			}
		}
	}
}

func FuzzExpandEvent(f *testing.F) {
	f.Add(`{"a": {"$date": {"$numberLong": "1"}},"b": {"$oid": "x"}}`)
	f.Add(`{"a": {"$numberLong": "01"}`)
	f.Fuzz(func(t *testing.T, document string) {
		quoted, _ := jsontext.AppendQuote(nil, document)
		event := []byte(`{"after":` + string(quoted) + `}`)
		expanded := mongodb.ExpandEvent(event)
		// A saved row is turned back into an expanded event, which is then expanded again.
		if !jsontext.Value(expanded).IsValid() || !bytes.Equal(mongodb.ExpandEvent(expanded), expanded) {
			t.Errorf("%s expands to %s, which is invalid or expands further", event, expanded)
		}
	})
}
