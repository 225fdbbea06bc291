// Package workload generates the records that Frazil is measured on.
//
// A record type is a tree of fields, each of which draws its own values. A format walks the tree to write a
// schema or a record, so one seed gives a record type the same values in every format.
package workload

import (
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
)

// A Workload is one record type in one format.
type Workload struct {
	RecordType, Format string
	// SchemaID is the id in front of each value, or 0 if values have no schema.
	SchemaID int
	Schema   sr.Schema
	// KeyCount is the number of distinct keys that records are drawn from.
	KeyCount int64

	root   *field
	encode func(b []byte, f *field, s *Stream) []byte
}

// ListAll returns every workload. The first is the flat orders in Avro.
func ListAll() (all []Workload) {
	for _, root := range []*field{orders, events, newWideRecord()} {
		all = append(all, newWorkloads(root, len(all)+1)...)
	}
	return append(all, newSchemalessWorkload(logs))
}

// GetSchemalessOrders returns the flat orders as JSON with no schema, whose column types are inferred.
func GetSchemalessOrders() Workload { return newSchemalessWorkload(orders) }

func newSchemalessWorkload(root *field) Workload {
	return Workload{RecordType: root.name, Format: "json", KeyCount: defaultKeyCount, root: root, encode: appendJSON}
}

func newWorkloads(root *field, firstID int) []Workload {
	return []Workload{
		{root.name, "avro", firstID, sr.Schema{Type: sr.TypeAvro, Schema: buildAvroSchema(root)}, defaultKeyCount, root, appendAvro},
		{root.name, "protobuf", firstID + 1, sr.Schema{Type: sr.TypeProtobuf, Schema: buildProtobufSchema(root)}, defaultKeyCount, root, appendProtobuf},
		{root.name, "json", firstID + 2, sr.Schema{Type: sr.TypeJSON, Schema: buildJSONSchema(root)}, defaultKeyCount, root, appendJSON},
	}
}

// Name returns a name such as "orders_avro".
func (w Workload) Name() string { return w.RecordType + "_" + w.Format }

// EstimateValueSize returns the mean size in bytes of a sample of values.
func (w Workload) EstimateValueSize() int {
	const sampleCount = 1000
	stream, total := w.NewStream(0), 0
	for i := range sampleCount {
		_, value := stream.Next(GetTimestamp(i))
		total += len(value)
	}
	return total / sampleCount
}

// GetTimestamp returns the timestamp of a pre-produced record. Consecutive records are 1 ms apart.
func GetTimestamp(recordIndex int) time.Time {
	return time.Date(2026, time.March, 2, 9, 30, 0, 0, time.UTC).Add(time.Duration(recordIndex) * time.Millisecond)
}

// A Stream is an infinite sequence of a workload's records.
type Stream struct {
	workload Workload
	random   *rand.Rand
	// These are the values of the current record.
	serial, customer, millis int64

	record, text []byte
}

// NewStream returns the stream that seed determines.
func (w Workload) NewStream(seed uint64) *Stream {
	return &Stream{workload: w, random: rand.New(rand.NewPCG(seed, 0))}
}

// Next returns a record with the timestamp at. The caller owns the returned bytes.
func (s *Stream) Next(at time.Time) (key, value []byte) {
	s.serial, s.customer, s.millis = s.serial+1, s.random.Int64N(s.workload.KeyCount), at.UnixMilli()
	b := appendCustomerID(s.record[:0], s)
	keyLen := len(b)
	if id := s.workload.SchemaID; id != 0 {
		b = binary.BigEndian.AppendUint32(append(b, 0), uint32(id))
	}
	s.record = s.workload.encode(b, s.workload.root, s)
	b = append([]byte(nil), s.record...)
	return b[:keyLen:keyLen], b[keyLen:]
}
