package decode

import (
	"fmt"
	"slices"
	"sync"

	"github.com/frazil-io/frazil/internal/decode/avro"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/decode/protobuf"
	"github.com/frazil-io/frazil/internal/schema"
)

// DefaultWriterName is the name of the writer of records that identify no schema.
const DefaultWriterName = "of the table"

// A Writer is a schema that records are written with.
type Writer struct {
	Part RecordPart `json:"side"`
	// Name is DefaultWriterName, a registry reference as text, or the hash of a Connect schema.
	Name      string        `json:"name"`
	Source    schema.Source `json:"source"`
	Rank      int64         `json:"rank,omitempty"`
	InSubject bool          `json:"in_subject,omitempty"`
	// Number identifies the writer in _kafka_writer, from mapping version 2 on.
	Number int `json:"number,omitempty"`
	// Error is the reason that Source cannot be used, or "".
	Error string `json:"error,omitempty"`
	// Types has the record types that have been bound to columns, by type index.
	Types map[int]BoundType `json:"types,omitempty"`

	document func() (format.Document, error)
	// shortNameCounts counts the types by unqualified name.
	shortNameCounts func() map[string]int
}

// A BoundType is the binding of one record type's fields to columns, or the error that prevented it.
type BoundType struct {
	schema.Binding
	Error string `json:"error,omitempty"`
	// IsProvisional means that no record has used the type. It is bound again for the first that does.
	IsProvisional bool `json:"provisional,omitempty"`
}

// GetDocument returns the parsed source.
func (w *Writer) GetDocument() (format.Document, error) { return w.document() }

func (w *Writer) initCaches(version format.Version) {
	src := w.Source
	document := sync.OnceValues(func() (format.Document, error) { return ParseSchema(src, version) })
	w.document, w.shortNameCounts = document, sync.OnceValue(func() map[string]int {
		counts := map[string]int{}
		doc, err := document()
		for index := 0; err == nil && index < doc.Len(); index++ {
			if t, err := doc.BuildType(index); err == nil {
				counts[schema.TrimNamespace(t.Name)]++
			}
		}
		return counts
	})
}

// getBindOptions returns the rank of t, the type at index, and whether it counts as a version of the topic's subject. Within
// a subject, types are matched by unqualified name, so that name must be unique in the writer's schema.
func (w *Writer) getBindOptions(t *format.Type, index int) schema.Writer {
	doc, _ := w.GetDocument() // t is from it
	return schema.Writer{
		Rank: w.Rank, InSubject: w.InSubject && w.shortNameCounts()[schema.TrimNamespace(t.Name)] == 1,
		IsOnlyType: slices.Equal(doc.ListDefaultTypes(), []int{index}),
	}
}

// ParseSchema parses src in any supported schema language.
func ParseSchema(src schema.Source, version format.Version) (format.Document, error) {
	switch src.Language {
	case schema.Avro:
		return avro.Parse(src, version)
	case schema.Protobuf:
		return protobuf.Parse(src, version)
	case schema.JSONSchema, schema.Connect, schema.Inferred:
		return json.Parse(src, version)
	case schema.Primitive:
		return primitiveDocument(src.Text), nil
	}
	return nil, fmt.Errorf("its language %q is not known", src.Language)
}

// A WriterKey identifies a writer in a mapping.
type WriterKey struct {
	Part RecordPart `json:"part"`
	Name string     `json:"name"`
}

func (w *Writer) isTypeUsed(index int) bool {
	bound, isBound := w.Types[index]
	return isBound && !bound.IsProvisional
}

func (w *Writer) getType(index int) (*format.Type, error) {
	doc, err := w.GetDocument()
	if err != nil {
		return nil, err
	}
	return doc.BuildType(index)
}

// ListMatchingTypes returns the indexes of the writer's types that are versions of an event type in columns.
func (w *Writer) ListMatchingTypes(columns *schema.Table) (types []int) {
	doc, err := w.GetDocument()
	if err != nil {
		return nil
	}
	for index := range doc.Len() {
		if t, err := doc.BuildType(index); err == nil && columns.HasEventType(&t.RecordType, w.getBindOptions(t, index)) {
			types = append(types, index)
		}
	}
	return types
}
