package decode

import (
	"encoding/hex"
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/registry"
)

// A partReader decodes either the keys or the values of records into one builder.
type partReader struct {
	part        RecordPart
	format      Format
	mapping     *Mapping
	builder     *segment.Builder
	extraColumn *segment.Column
	flags       *format.Flags
	lineText    []byte // the last line of text, as JSON

	// Each writer is compiled once, and cached under the identifier that records use for it.
	defaultWriter *compiledWriter
	writersByRef  map[registry.Ref]*compiledWriter
	writersByHash map[[16]byte]*compiledWriter // by the hash of a Connect envelope's schema
	lastRef       registry.Ref
	lastWriter    *compiledWriter // the writer of lastRef

	// decodedType is the type of the last decoded record, or nil.
	decodedType *compiledType
}

type compiledWriter struct {
	*Writer
	doc   format.Document
	types []*compiledType
}

type compiledType struct {
	read         format.Reader
	name         []byte
	writerNumber int64
}

// A decodeResult is the result of decoding a key or value. It is nil if there is no error and no requirement.
type decodeResult struct {
	errorText   string // why decoding failed, or ""
	requirement *MappingRequirement
}

// decodeRecordPart decodes data, which is not null. If the result has an errorText, the caller removes what was written.
func (p *partReader) decodeRecordPart(r *kafka.Record, data []byte) *decodeResult {
	p.decodedType = nil
	// Fast path: a record without headers usually has the same writer as the previous record.
	if len(r.Headers) == 0 {
		if p.format == Registry || p.format == JSON {
			if p.lastWriter != nil && p.lastRef.IsPrefixOf(data) {
				return p.decodePayload(p.lastWriter, data[registry.PrefixBytes:], format.InPayload, nil)
			}
		} else if p.defaultWriter != nil && !p.isTentative() {
			return p.decodePayload(p.defaultWriter, data, format.NoIndexes, nil)
		}
	}
	return p.resolveAndDecode(r, data)
}

// resolveAndDecode is the slow path of decodeRecordPart: it looks up the writer of data, and decodes data with it.
func (p *partReader) resolveAndDecode(r *kafka.Record, data []byte) *decodeResult {
	ref, frame, framed := ParseFrame(p.part, r)
	switch {
	case p.format == Undecided:
		return p.rejectUndecided(data, ref, framed)
	case p.isTentative() && p.contradictsFormat(data, framed):
		result := p.decodeWithFormat(data, ref, frame, framed)
		if result == nil {
			result = new(decodeResult)
		}
		result.requirement = &MappingRequirement{Part: p.part, Kind: FormatRequired}
		return result
	default:
		return p.decodeWithFormat(data, ref, frame, framed)
	}
}

func (p *partReader) isTentative() bool { return p.part == Value && p.mapping.Detection.IsTentative }

// contradictsFormat reports whether data is of a kind that the sample for a tentative format did not have.
func (p *partReader) contradictsFormat(data []byte, framed bool) bool {
	return framed || json.IsObject(data, p.mapping.Version) || (p.format == JSON && IsTextLine(data) && !json.IsValue(data))
}

func (p *partReader) decodeWithFormat(data []byte, ref registry.Ref, frame format.Frame, framed bool) *decodeResult {
	switch {
	case framed && (p.format == Registry || p.format == JSON || frame.IndexLocation == format.InHeader):
		if p.lastWriter == nil || ref != p.lastRef {
			w := p.writersByRef[ref]
			if w == nil {
				w = p.compileWriter(ref.String())
				if w == nil {
					return &decodeResult{
						errorText:   formatMissingSchemaError(ref),
						requirement: &MappingRequirement{Part: p.part, Kind: WriterRequired, WriterName: ref.String()},
					}
				}
				p.writersByRef[ref] = w
			}
			p.lastRef, p.lastWriter = ref, w
		}
		return p.decodePayload(p.lastWriter, frame.Payload, frame.IndexLocation, frame.Header)
	case p.format == Registry:
		return &decodeResult{errorText: "it has no schema id, in front or in a header"}
	case p.format == JSON:
		if text, payload, ok := json.SplitEnvelope(data, p.mapping.Version); ok {
			data = payload
			if text != nil {
				return p.decodeEnvelope(text, payload)
			}
			if string(payload) == "null" { // Connect's encoding of a null without a schema
				return nil
			}
		} else if p.part == Value && p.mapping.Detection.HasTextLines && IsTextLine(data) {
			p.lineText = format.AppendJSONString(p.lineText[:0], data)
			data = p.lineText
		}
	}
	if p.defaultWriter == nil {
		p.defaultWriter = p.compileWriter(DefaultWriterName)
		if p.defaultWriter == nil {
			return p.rejectUninferred(data)
		}
	}
	return p.decodePayload(p.defaultWriter, data, format.NoIndexes, nil)
}

func formatMissingSchemaError(ref registry.Ref) string {
	return "schema " + ref.String() + " is not in the registry"
}

func (p *partReader) rejectUndecided(data []byte, ref registry.Ref, framed bool) *decodeResult {
	result := &decodeResult{errorText: "it has no schema id and is not a JSON object"}
	if framed {
		result.errorText = formatMissingSchemaError(ref)
	}
	isCandidateText := p.mapping.Version >= format.Version2 && !p.isTentative() && IsTextLine(data)
	if framed || p.part == Key || json.IsObject(data, p.mapping.Version) || isCandidateText {
		result.requirement = &MappingRequirement{Part: p.part, Kind: FormatRequired}
	}
	return result
}

func (p *partReader) rejectUninferred(data []byte) *decodeResult {
	if !json.IsObject(data, p.mapping.Version) && (p.mapping.Version == format.Version1 || p.part == Key || !json.IsValue(data)) {
		return &decodeResult{errorText: "it is not a JSON object"}
	}
	return &decodeResult{errorText: "no columns are inferred yet", requirement: &MappingRequirement{Part: p.part, Kind: FieldsRequired}}
}

func (p *partReader) decodeEnvelope(text, payload []byte) *decodeResult {
	hash := xxh3.Hash128(text).Bytes()
	w := p.writersByHash[hash]
	if w == nil {
		name := "in envelope " + hex.EncodeToString(hash[:])
		w = p.compileWriter(name)
		if w == nil {
			inline := &schema.Source{Language: schema.Connect, Text: string(text)}
			return &decodeResult{
				errorText:   "the topic has too many different schemas in its envelopes",
				requirement: &MappingRequirement{Part: p.part, Kind: WriterRequired, WriterName: name, InlineSchema: inline},
			}
		}
		p.writersByHash[hash] = w
	}
	return p.decodePayload(w, payload, format.NoIndexes, nil)
}

// compileWriter compiles the mapping's writer called name. It returns nil if there is none.
func (p *partReader) compileWriter(name string) *compiledWriter {
	w := p.mapping.GetWriter(p.part, name)
	if w == nil {
		return nil
	}
	c := &compiledWriter{Writer: w}
	if doc, err := w.GetDocument(); err == nil && w.Error == "" {
		c.doc, c.types = doc, make([]*compiledType, doc.Len())
	}
	return c
}

// decodePayload takes the fields of a [format.Frame] as separate parameters, so that they stay in registers.
func (p *partReader) decodePayload(w *compiledWriter, data []byte, indexes format.IndexLocation, header []byte) *decodeResult {
	if w.doc == nil {
		return w.newSchemaErrorResult(w.Error)
	}
	index, payload, err := w.doc.SelectType(format.Frame{Payload: data, IndexLocation: indexes, Header: header})
	if err != nil {
		return w.newRecordErrorResult(err)
	}
	if index < 0 {
		return nil
	}
	t := w.types[index]
	if t == nil {
		bound, ok := w.Types[index]
		if !ok || bound.IsProvisional {
			return &decodeResult{
				errorText:   "its type has no columns",
				requirement: &MappingRequirement{Part: p.part, Kind: TypeRequired, WriterName: w.Name, TypeIndex: index},
			}
		}
		if bound.Error != "" {
			return w.newSchemaErrorResult(bound.Error)
		}
		t, err = p.compileType(w, index, bound.Binding)
		if err != nil {
			return w.newSchemaErrorResult(err.Error())
		}
		w.types[index] = t
	}
	switch err := t.read(payload); {
	case err == nil:
		p.decodedType = t
		return nil
	case errors.Is(err, format.ErrNeedsInference):
		p.decodedType = t
		return &decodeResult{requirement: &MappingRequirement{Part: p.part, Kind: FieldsRequired}}
	default:
		return w.newRecordErrorResult(err)
	}
}

func (w *compiledWriter) newSchemaErrorResult(reason string) *decodeResult {
	return &decodeResult{errorText: "schema " + w.Name + " cannot be used: " + reason}
}

func (w *compiledWriter) newRecordErrorResult(err error) *decodeResult {
	if language := w.Source.Language; language == schema.Primitive || language == schema.Inferred {
		return &decodeResult{errorText: err.Error()}
	}
	return &decodeResult{errorText: "it does not match schema " + w.Name + ": " + err.Error()}
}
