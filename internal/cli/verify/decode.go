package verify

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"unicode/utf8"
	"uuid"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/registry"
)

// decoderCacheSize is the maximum number of compiled schemas in memory.
const decoderCacheSize = 256

// An unverifiableError is the reason that the libraries cannot decode a key or value
// independently. Its text completes a key of [Report.NotCompared].
type unverifiableError string

func (e unverifiableError) Error() string { return "cannot verify records " + string(e) }

const (
	errNoSchema unverifiableError = "whose schema verify cannot get (is --registry set?)"
	errPinned   unverifiableError = "whose schema is pinned to the table"
	errRejected unverifiableError = "that the libraries refuse, or whose schema they do"
)

// A language determines which rules of the mapping apply to a source value.
type language int

const (
	binaryEncoding language = iota // Avro, Protobuf and primitives
	declaredJSON                   // JSON Schema and Kafka Connect's envelope
	inferredJSON
)

// A decoder reads a payload as a source value. indexes is nil unless the schema id was in a header.
type decoder struct {
	read     func(payload, indexes []byte) (any, error)
	language language
}

func newFailingDecoder(reason unverifiableError) decoder {
	return decoder{read: func(_, _ []byte) (any, error) { return nil, reason }}
}

// decoders are the libraries' generic decoders, by schema.
type decoders struct {
	registry *registry.Client
	compiled *lru.Cache[registry.Ref, decoder]
}

func newDecoders(client *registry.Client) *decoders {
	compiled, _ := lru.New[registry.Ref, decoder](decoderCacheSize) // it fails only for a size below 1
	return &decoders{client, compiled}
}

// parseSchemaID parses the schema ID or GUID at the start of b, and returns a copy of the remaining bytes.
func parseSchemaID(b []byte) (ref registry.Ref, rest []byte, ok bool) {
	id, guid, rest, err := new(sr.ConfluentHeader).DecodeIDOrGUID(b)
	ref.ID = uint32(id)
	if err == nil && guid != "" {
		ref.GUID, err = uuid.Parse(guid)
	}
	return ref, append([]byte{}, rest...), err == nil
}

// decodePart decodes a value or a key. Any error other than an [unverifiableError] comes from the registry.
func (d *decoders) decodePart(ctx context.Context, part recordPart, headers []kgo.RecordHeader) (any, language, error) {
	if part.data == nil {
		return nil, binaryEncoding, nil
	}
	if !part.isKey() {
		part.data = decompressValue(part.data)
	}
	var header []byte
	for _, h := range headers {
		if h.Key == part.header {
			header = h.Value
		}
	}
	if ref, indexes, ok := parseSchemaID(header); ok {
		return d.decodePayload(ctx, ref, part.data, indexes)
	}
	format, _, _ := strings.Cut(part.format, " ")
	if ref, payload, ok := parseSchemaID(part.data); ok && part.data[0] == 0 && (format == "registry" || format == "json") {
		return d.decodePayload(ctx, ref, payload, nil)
	}
	switch {
	case format == "json" && part.expandsDocuments:
		return decodeJSON(expandMongoDBEvent(part.data))
	case format == "json":
		return decodeJSON(part.data)
	case format == "text" && utf8.Valid(part.data):
		return string(part.data), binaryEncoding, nil
	case format == "int" && len(part.data) == 4:
		return int32(binary.BigEndian.Uint32(part.data)), binaryEncoding, nil
	case format == "long" && len(part.data) == 8:
		return int64(binary.BigEndian.Uint64(part.data)), binaryEncoding, nil
	case format == "pinned":
		return nil, binaryEncoding, errPinned
	case format == "bytes": // no column stores it, so it will be reported as a difference
		return part.data, binaryEncoding, nil
	}
	return nil, binaryEncoding, errRejected
}

func (d *decoders) decodePayload(ctx context.Context, ref registry.Ref, payload, indexes []byte) (any, language, error) {
	compiled, ok := d.compiled.Get(ref)
	if !ok {
		src, err := d.registry.GetSchema(ctx, ref)
		switch {
		case errors.Is(err, registry.ErrNotFound):
			compiled = newFailingDecoder(errNoSchema)
		case err != nil:
			return nil, binaryEncoding, err
		default:
			compiled = compileDecoder(ctx, src)
		}
		d.compiled.Add(ref, compiled)
	}
	value, err := compiled.read(payload, indexes)
	return value, compiled.language, err
}

func compileDecoder(ctx context.Context, src schema.Source) decoder {
	switch src.Language {
	case schema.Avro:
		return compileAvro(src)
	case schema.Protobuf:
		return compileProtobuf(ctx, src)
	case schema.JSONSchema:
		return compileJSONSchema(src)
	}
	return newFailingDecoder(errRejected)
}

// maxDecompressedBytes is the documented limit on a decompressed batch, which no value exceeds.
const maxDecompressedBytes = 128 << 20

// decompressValue returns the content of a gzip or zstd value, and any other value unchanged.
func decompressValue(data []byte) []byte {
	var content io.Reader
	var err error
	switch {
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		content, err = gzip.NewReader(bytes.NewReader(data))
	case bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")):
		// With a concurrency of 1 the decoder starts no goroutine, so it needs no Close.
		content, err = zstd.NewReader(bytes.NewReader(data), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxDecompressedBytes))
	default:
		return data
	}
	if err != nil {
		return data
	}
	decompressed, err := io.ReadAll(io.LimitReader(content, maxDecompressedBytes+1))
	if err != nil || len(decompressed) > maxDecompressedBytes {
		return data
	}
	return decompressed
}
