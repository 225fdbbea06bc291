package latest

import (
	"bytes"
	"encoding/binary"
	"encoding/json/jsontext"
	"fmt"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/format"
	"github.com/zeebo/xxh3"

	"github.com/frazil-io/frazil/internal/decode"
	decodeformat "github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/keyindex"
	"github.com/frazil-io/frazil/registry"
)

// nullKey is the hash of a null key. A record with a null key is not indexed.
var nullKey keyindex.Key

// keyRules define key equality. With no field set, keys are equal if their bytes are.
type keyRules struct {
	// comparesColumns compares the decoded key columns, because one key has different bytes under a new schema
	// ID. Nulls are ignored, so a new optional field does not change the hash.
	comparesColumns bool
	// zeroIsNull also ignores zero values, which are the defaults of new Protobuf fields.
	zeroIsNull bool
	// comparesJSON compares entire JSON objects, because their columns may omit properties.
	comparesJSON bool
	// comparesTypes makes keys of different record types differ, in a topic of several event types.
	comparesTypes bool
}

// getID returns text that identifies r in a saved state.
func (r keyRules) getID() string {
	return fmt.Sprint(r.comparesColumns, r.zeroIsNull, r.comparesJSON, r.comparesTypes)
}

func getKeyRules(m *decode.Mapping) (r keyRules) {
	for _, language := range m.ListLanguages(decode.Key) {
		r.comparesColumns = r.comparesColumns || language != schema.Primitive
		r.zeroIsNull = r.zeroIsNull || language == schema.Protobuf
		r.comparesJSON = r.comparesJSON || language.IsJSON()
	}
	r.comparesTypes = r.comparesColumns && len(m.Columns.Events) > 1
	return r
}

// A keyReader hashes a segment's keys, page by page.
type keyReader struct {
	keyRules
	mapping         *decode.Mapping
	typeHashes      map[typeKey]uint64
	rawReader       *columnReader
	leaves          []*segment.Leaf
	pages           []*segment.PageReader
	keys            []keyindex.Key
	rawKeys         [][]byte // of the current page
	hasHashedRawKey bool     // at least one key was hashed by its raw bytes
	buf             []byte
}

// newKeyReader returns a reader of encoded, which has layout and the key columns of m.
func newKeyReader(encoded *segment.EncodedSegment, layout *segment.Layout, m *decode.Mapping, rules keyRules) *keyReader {
	r := &keyReader{keyRules: rules, mapping: m, rawReader: newColumnOpener(encoded, layout, layout)(schema.KeyID)}
	for i := range layout.Leaves {
		if leaf := &layout.Leaves[i]; rules.comparesColumns && isPrimaryKeyColumn(m, leaf.ID) {
			r.leaves, r.pages = append(r.leaves, leaf), append(r.pages, encoded.NewPageReader(layout, i))
		}
	}
	return r
}

// isPrimaryKeyColumn reports whether the column id is in the decoded key, and has the values of every version.
func isPrimaryKeyColumn(m *decode.Mapping, id int) bool {
	for c := m.Index.GetColumn(id); c != nil && c.PrimaryID == 0; c = m.Index.GetParent(c.ID) {
		if slices.Contains(m.Columns.Keys, c) {
			return true
		}
	}
	return false
}

// hashJSONKey returns the hash of a key that is given as JSON, whatever the format of the topic's keys, or nullKey.
func (r *keyReader) hashJSONKey(data []byte) keyindex.Key {
	if object := r.canonicalizeJSON(data); object != nil {
		return xxh3.Hash128(object)
	}
	i := slices.IndexFunc(r.mapping.Columns.Keys, func(c *schema.Column) bool { return c.PrimaryID == 0 })
	if !r.comparesColumns || i < 0 {
		return xxh3.Hash128(data)
	}
	layout := r.mapping.Columns.Keys[i].BuildLayout()
	b := segment.NewBuilder(layout)
	b.BeginRow()
	if json.NewValueWriter(r.mapping.Columns.Keys[i], b.GetColumn).Write(unwrapJSON(data)) == json.Rejected {
		return nullKey
	}
	b.EndRow(0)
	return newKeyReader(b.BuildSegment(), layout, r.mapping, r.keyRules).readPage(1, true)[0]
}

// A typeKey identifies the record type of keys: by their schema id and, for Protobuf and unions, by the first byte after it.
type typeKey struct {
	ref   registry.Ref
	first byte
}

// hashTypeName returns a hash of the unqualified name of a key's record type, or 0 if that is not known.
func (r *keyReader) hashTypeName(data []byte) uint64 {
	ref, frame, isFramed := decode.ParseFrame(decode.Key, &kafka.Record{Key: data})
	if !isFramed || len(frame.Payload) == 0 {
		return 0
	}
	key := typeKey{ref, frame.Payload[0]}
	if hash, isKnown := r.typeHashes[key]; isKnown {
		return hash
	}
	if r.typeHashes == nil {
		r.typeHashes = map[typeKey]uint64{}
	}
	r.typeHashes[key] = 0
	if name := r.mapping.GetTypeName(decode.Key, ref.String(), frame); name != "" {
		r.typeHashes[key] = xxh3.HashString(schema.TrimNamespace(name))
	}
	return r.typeHashes[key]
}

// readPage advances to the next page, and returns its key hashes, or nil if shouldHash is false.
func (r *keyReader) readPage(rowCount int, shouldHash bool) []keyindex.Key {
	r.rawKeys = r.rawReader.readPage(rowCount)
	r.keys = slices.Grow(r.keys[:0], rowCount)[:rowCount]
	clear(r.keys)
	for i, leaf := range r.leaves {
		if page := r.pages[i].Next(); shouldHash {
			page.VisitRows(leaf, func(row int, part segment.Page) { r.addLeafHash(&r.keys[row], leaf, part) })
		}
	}
	if !shouldHash {
		return nil
	}
	for row, data := range r.rawKeys {
		switch object := r.canonicalizeJSON(data); {
		case data == nil:
		case object != nil:
			r.keys[row] = xxh3.Hash128(object)
		case r.keys[row] == nullKey: // the key was not decoded, or has no schema
			r.keys[row], r.hasHashedRawKey = xxh3.Hash128(data), true
			continue
		}
		if r.comparesTypes && data != nil {
			r.keys[row].Hi += r.hashTypeName(data)
		}
	}
	return r.keys
}

// addLeafHash adds the hash of one leaf's values to key. The key hash is a sum, so a null leaf does not change
// it.
func (r *keyReader) addLeafHash(key *keyindex.Key, leaf *segment.Leaf, part segment.Page) {
	if *key == nullKey && part.Defs[0] > 0 { // a decoded key, even if all its fields are null
		key.Lo = 1
	}
	if len(part.Values) == 0 || (r.zeroIsNull && !leaf.Repeated && isZero(leaf, part.Values[0])) {
		return
	}
	r.buf = binary.AppendUvarint(r.buf[:0], uint64(leaf.ID))
	if leaf.Repeated {
		r.buf = append(append(binary.AppendUvarint(r.buf, uint64(len(part.Defs))), part.Reps...), part.Defs...)
	}
	for _, v := range part.Values {
		r.buf = appendWidened(r.buf, leaf, v)
	}
	hash := xxh3.Hash128(r.buf)
	key.Hi, key.Lo = key.Hi+hash.Hi, key.Lo+hash.Lo
}

func isZero(leaf *segment.Leaf, v []byte) bool {
	return len(v) == 0 || (leaf.Width > 0 && len(bytes.Trim(v, "\x00")) == 0)
}

// appendWidened appends v in an encoding that is the same before and after a type promotion of its column.
func appendWidened(b []byte, leaf *segment.Leaf, v []byte) []byte {
	switch leaf.Type {
	case format.Int32, format.Int64:
		return appendInteger(b, segment.DecodeInt(v))
	case format.FixedLenByteArray:
		for range 16 - len(v) {
			b = append(b, byte(int8(v[0])>>7))
		}
		return append(b, v...)
	case format.Float:
		return binary.LittleEndian.AppendUint64(append(b, 8), math.Float64bits(float64(math.Float32frombits(binary.LittleEndian.Uint32(v)))))
	default:
		return append(binary.AppendUvarint(b, uint64(len(v))), v...)
	}
}

func appendInteger(b []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(n>>63)), uint64(n))
}

// unwrapJSON returns data without any schema id or Connect envelope.
func unwrapJSON(data []byte) []byte {
	if _, payload, framed := registry.ParseSchemaID(data); framed {
		return payload
	}
	if _, payload, ok := json.SplitEnvelope(data, decodeformat.Version1); ok {
		return payload
	}
	return data
}

// canonicalizeJSON returns the canonical form of a key that is a JSON object, or nil. Number literals are not
// normalized.
func (r *keyReader) canonicalizeJSON(data []byte) []byte {
	if !r.comparesJSON {
		return nil
	}
	data = unwrapJSON(data)
	if !json.IsObject(data, decodeformat.Version1) {
		return nil
	}
	value := jsontext.Value(append(r.buf[:0], bytes.TrimPrefix(data, []byte("\uFEFF"))...))
	err := value.Format(jsontext.ReorderRawObjects(true))
	r.buf = value
	if err != nil {
		return nil
	}
	return value
}
