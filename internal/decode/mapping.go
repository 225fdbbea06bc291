// Package decode turns Kafka records into rows.
//
// A row depends only on its record and a [Mapping], which stores every decision:
// the formats, the writer schemas, and the column of each field. A segment refers to
// its mapping by revision, so a rebuild uses no registry and produces the same bytes.
package decode

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/schema/debezium"
)

// A RecordPart is a record's value or its key.
type RecordPart int

// The record parts. Their numbers are stored in revisions.
const (
	Value RecordPart = iota
	Key
)

func (p RecordPart) String() string { return [...]string{"value", "key"}[p] }

// A Format specifies how the keys or the values of a topic are decoded. In every format
// except Bytes, a schema ID in a header takes precedence.
type Format string

// The formats.
const (
	Undecided Format = ""
	Registry  Format = "registry" // a schema ID, then the payload
	JSON      Format = "json"     // JSON without a schema, in a Connect envelope, or framed like Registry
	Pinned    Format = "pinned"   // an unframed payload of the table's default schema
	Text      Format = "text"
	Int       Format = "int"  // 4 bytes, big-endian
	Long      Format = "long" // 8 bytes, big-endian
	Bytes     Format = "bytes"
)

// A Mapping is all the state that decoding depends on. It is immutable.
type Mapping struct {
	Revision int32
	// Version is the Version of the last applied revision.
	Version format.Version
	// SchemaID identifies the table's set of columns. Revisions with the same SchemaID can share a file.
	SchemaID int
	Formats  [2]Format
	Columns  *schema.Table
	Layout   *segment.Layout
	Index    *schema.ColumnIndex

	// Epoch is the last revision that has a [Conversion], or 0. The segments of one epoch have each value in the
	// column where any mapping of that epoch expects it. Those of an earlier epoch may not: see [Mapping.GetPlan].
	Epoch int32
	// BlockingRevision is the last revision that has a [BlockingConversion], or 0.
	BlockingRevision int32
	Overrides        [2]string
	Detection        Detection

	// Derived caches values that other packages compute from the mapping, each under a key of its own type.
	Derived sync.Map

	// IsUnwrapped marks the result of [Mapping.GetUnwrapped].
	IsUnwrapped bool

	writers                map[WriterKey]*Writer
	rowsPool               sync.Pool
	unwrapped              atomic.Pointer[Mapping]
	formatRevision         int32    // the last revision with ChangesFormat
	epochStart             *Mapping // the mapping at revision Epoch
	hasUnresolvedPrimaries func() bool
	listChangeableColumns  func() map[int]bool
	plans                  sync.Map // by the revision of the earlier mapping, only in epochStart
}

// GetUnwrapped returns a mapping whose top-level columns are the new values of a change event. It cannot decode records.
func (m *Mapping) GetUnwrapped() *Mapping {
	if m.unwrapped.Load() == nil {
		columns := debezium.UnwrapEnvelope(m.Columns)
		m.unwrapped.CompareAndSwap(nil, &Mapping{Revision: m.Revision, SchemaID: m.SchemaID, Columns: columns, Layout: columns.BuildLayout(), IsUnwrapped: true})
	}
	return m.unwrapped.Load()
}

// NewMapping returns revision 0, which has no formats and no writers.
func NewMapping() *Mapping {
	columns := schema.NewTable()
	m := &Mapping{Version: format.Version1, Columns: columns, Layout: columns.BuildLayout(), Index: columns.BuildIndex(), writers: map[WriterKey]*Writer{}}
	m.epochStart = m
	return m
}

// Apply returns the mapping that results from applying r to m.
func (m *Mapping) Apply(r *Revision) (*Mapping, error) {
	if r.Version < 1 || r.Version > format.MaxVersion {
		return nil, fmt.Errorf("the table uses mapping version %d and this release knows %d; upgrade Frazil", r.Version, format.MaxVersion)
	}
	next := &Mapping{
		Revision: m.Revision + 1, Version: r.Version, SchemaID: m.SchemaID, Formats: r.Formats,
		Columns: r.Columns, Layout: m.Layout, Index: r.Columns.BuildIndex(), writers: maps.Clone(m.writers),
		Epoch: m.Epoch, BlockingRevision: m.BlockingRevision, Overrides: r.Overrides, Detection: r.Detection,
		formatRevision: m.formatRevision, epochStart: m.epochStart,
	}
	if r.Conversion != NoConversion {
		next.Epoch, next.epochStart = next.Revision, next
	}
	if r.Conversion == BlockingConversion {
		next.BlockingRevision = next.Revision
	}
	if r.ChangesFormat {
		next.formatRevision = next.Revision
	}
	next.hasUnresolvedPrimaries = sync.OnceValue(func() bool {
		resolved := r.Columns.Clone()
		resolved.ResolvePrimaries()
		return classifyConversion(r.Columns, resolved) != NoConversion
	})
	next.listChangeableColumns = sync.OnceValue(next.findChangeableColumns)
	for _, key := range r.RemovedWriters {
		delete(next.writers, key)
	}
	if r.Conversion != NoConversion || !r.Columns.HasSameColumns(m.Columns) {
		next.SchemaID, next.Layout = m.SchemaID+1, r.Columns.BuildLayout()
	}
	if r.ResetsValueColumns {
		maps.DeleteFunc(next.writers, func(k WriterKey, _ *Writer) bool { return k.Part == Value })
	}
	for _, w := range r.Writers {
		w.initCaches(r.Version)
		next.writers[WriterKey{w.Part, w.Name}] = w
	}
	return next, nil
}

// HasUnresolvedPrimaries reports whether [Edit.ResolvePrimaries] would change a field's primary column.
func (m *Mapping) HasUnresolvedPrimaries() bool {
	return m.Version >= format.Version2 && m.hasUnresolvedPrimaries()
}

// NewProbeEdit returns an edit of an empty mapping with the version of m, to find what columns some schemas would give.
func (m *Mapping) NewProbeEdit() *Edit {
	empty := NewMapping()
	empty.Version, empty.Columns.IsVersion2 = m.Version, m.Columns.IsVersion2
	return empty.NewEdit()
}

// GetWriter returns the writer for part and name, or nil.
func (m *Mapping) GetWriter(part RecordPart, name string) *Writer {
	return m.writers[WriterKey{part, name}]
}

// HasWritersOf reports whether m has columns for every type of record that other has.
func (m *Mapping) HasWritersOf(other *Mapping) bool {
	for key, w := range other.writers {
		for index, bound := range w.Types {
			if own := m.writers[key]; !bound.IsProvisional && key.Name != DefaultWriterName && (own == nil || !own.isTypeUsed(index)) {
				return false
			}
		}
	}
	return true
}

// ListLanguages returns the sorted, distinct schema languages of the writers of part.
func (m *Mapping) ListLanguages(part RecordPart) (languages []schema.Language) {
	for _, w := range m.writers {
		if w.Part == part && !slices.Contains(languages, w.Source.Language) {
			languages = append(languages, w.Source.Language)
		}
	}
	slices.Sort(languages)
	return languages
}

// DescribeFormat returns the format of part for display, such as "json" or "registry (avro)".
func (m *Mapping) DescribeFormat(part RecordPart) string {
	var languageNames []string
	for _, l := range m.ListLanguages(part) {
		if l != schema.Primitive && l != schema.Inferred {
			languageNames = append(languageNames, string(l))
		}
	}
	if m.Formats[part] == Undecided || len(languageNames) == 0 {
		return cmp.Or(string(m.Formats[part]), "undecided")
	}
	return fmt.Sprintf("%s (%s)", m.Formats[part], strings.Join(languageNames, ", "))
}
