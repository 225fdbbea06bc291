package evolution

import (
	"bytes"
	"context"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/kafka"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/registry"
)

// maxSampledSchemas limits the schemas that are fetched to detect a format.
const maxSampledSchemas = 32

// maxSampleContentBytes limits the size of a sample's values once they are decompressed.
const maxSampleContentBytes = 64 << 20

// sampleRecords returns u.Record and the records of [UnmappedRecord.SampleRecords], each
// once and with its value decompressed. It omits those in which part is null.
func (u *mappingUpdate) sampleRecords(part decode.RecordPart, allPartitions bool) ([]kafka.Record, error) {
	sample, err := u.SampleRecords(allPartitions)
	if len(sample) > 0 && sample[0].Offset == u.Record.Offset {
		sample = sample[1:]
	}
	sample = append([]kafka.Record{*u.Record}, sample...)
	contentBytes := 0
	for i := 1; i < len(sample) && part == decode.Value; i++ {
		u.GetBase().ExtractContent(&sample[i])
		contentBytes += len(sample[i].Value)
		if contentBytes > maxSampleContentBytes {
			sample = sample[:i+1]
		}
	}
	return slices.DeleteFunc(sample, func(r kafka.Record) bool { return part.GetBytes(&r) == nil }), err
}

// getMatchingFraction returns the fraction of sample for which predicate is true.
func getMatchingFraction(sample []kafka.Record, predicate func(*kafka.Record) bool) float64 {
	n := 0
	for i := range sample {
		if predicate(&sample[i]) {
			n++
		}
	}
	return float64(n) / float64(len(sample))
}

func isFramed(part decode.RecordPart, r *kafka.Record) bool {
	_, _, framed := decode.ParseFrame(part, r)
	return framed
}

// hasBoundTypeIn reports whether any type that u has bound is an event type of columns.
func (u *mappingUpdate) hasBoundTypeIn(columns *schema.Table) bool {
	for _, w := range u.ListWriters() {
		for _, index := range w.ListMatchingTypes(columns) {
			if _, bound := w.Types[index]; bound {
				return true
			}
		}
	}
	return false
}

// listDistinctFramed returns one framed record per schema and, approximately, per type in that schema.
func listDistinctFramed(sample []kafka.Record, part decode.RecordPart) (framed []kafka.Record) {
	type typeKey struct {
		ref   registry.Ref
		start string // contains the Protobuf message indexes or the Avro union index
	}
	refs, seenTypes := map[registry.Ref]bool{}, map[typeKey]bool{}
	for i := range sample {
		ref, frame, ok := decode.ParseFrame(part, &sample[i])
		k := typeKey{ref, string(frame.Header) + string(frame.Payload[:min(len(frame.Payload), 3)])}
		if ok && !seenTypes[k] && (refs[ref] || len(refs) < maxSampledSchemas) {
			refs[ref], seenTypes[k], framed = true, true, append(framed, sample[i])
		}
	}
	return framed
}

// addSampledWriters binds the types of framed values, and returns the records whose schemas exist.
func (u *mappingUpdate) addSampledWriters(ctx context.Context, framed []kafka.Record) (found []kafka.Record, err error) {
	for i := range framed {
		ok, err := u.addFramedWriter(ctx, decode.Value, &framed[i])
		if err != nil {
			return nil, err
		}
		if ok {
			found = append(found, framed[i])
		}
	}
	return found, nil
}

func (u *mappingUpdate) detectKeyFormat(ctx context.Context) error {
	sample, err := u.sampleRecords(decode.Key, true)
	if err != nil {
		return err
	}
	framed, err := u.hasFramedKeys(ctx, sample)
	isTrueForMostKeys := func(predicate func([]byte) bool) bool {
		return getMatchingFraction(sample, func(r *kafka.Record) bool { return predicate(r.Key) }) >= 0.9
	}
	switch {
	case err != nil:
		return err
	case framed:
		u.SetFormat(decode.Key, decode.Registry)
	case isTrueForMostKeys(func(b []byte) bool { return json.IsObject(b, u.GetBase().Version) }):
		u.SetFormat(decode.Key, decode.JSON)
		u.inferDefaultSchema(decode.Key, sample, decode.Detection{})
	case isTrueForMostKeys(isText):
		u.SetFormat(decode.Key, decode.Text)
	case isTrueForMostKeys(func(b []byte) bool { return len(b) == 4 }):
		u.SetFormat(decode.Key, decode.Int)
	case isTrueForMostKeys(func(b []byte) bool { return len(b) == 8 }):
		u.SetFormat(decode.Key, decode.Long)
	default:
		u.SetFormat(decode.Key, decode.Bytes)
	}
	return nil
}

func isText(b []byte) bool {
	return utf8.Valid(b) && !bytes.ContainsFunc(b, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// hasFramedKeys reports whether at least half the keys start with one of at most maxSampledSchemas
// plausible schema IDs. A small long also starts with a zero byte, so 8-byte keys must also decode.
func (u *mappingUpdate) hasFramedKeys(ctx context.Context, sample []kafka.Record) (bool, error) {
	refs := map[registry.Ref]bool{}
	var framed []*kafka.Record
	for i := range sample {
		if ref, _, ok := decode.ParseFrame(decode.Key, &sample[i]); ok && ref != (registry.Ref{}) && ref.ID < 1<<24 {
			refs[ref], framed = true, append(framed, &sample[i])
		}
	}
	if len(framed)*2 < len(sample) || len(refs) > maxSampledSchemas {
		return false, nil
	}
	if slices.ContainsFunc(framed, func(r *kafka.Record) bool { return len(r.Key) != 8 }) {
		return true, nil
	}
	for _, r := range framed[:min(len(framed), 8)] {
		ref, frame, _ := decode.ParseFrame(decode.Key, r)
		if src, err := u.fetchSchema(ctx, ref); err != nil || src == nil || !decode.CanDecode(*src, frame) {
			return false, err
		}
	}
	return true, nil
}
