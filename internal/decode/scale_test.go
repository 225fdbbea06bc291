//go:build unix

package decode_test

import (
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/schema"
)

func joinNumbered(pattern string, count int) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = strings.ReplaceAll(pattern, "#", fmt.Sprint(i))
	}
	return strings.Join(parts, ",")
}

// measureCost returns the CPU time of run and the bytes that it allocates. Unlike elapsed time, neither depends on other processes.
func measureCost(t *testing.T, run func()) (cpuTime time.Duration, allocatedBytes uint64) {
	readCounters := func() (time.Duration, uint64) {
		var usage syscall.Rusage
		var stats runtime.MemStats
		requireNoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		runtime.ReadMemStats(&stats)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), stats.TotalAlloc
	}
	runtime.GC()
	startTime, startBytes := readCounters()
	run()
	endTime, endBytes := readCounters()
	return endTime - startTime, endBytes - startBytes
}

// decodeAndConvert decodes values with m, and converts their saved rows after edit.
func decodeAndConvert(t *testing.T, m *decode.Mapping, edit func(*decode.Edit), values ...string) {
	later := editMapping(t, m, edit)
	later.GetPlan(m)
	convertRows(decodeRecords(m, makeRecords(values...)), later)
}

func TestCostGrowsLinearly(t *testing.T) {
	const growth = 16 // a quadratic cost grows by 256
	for name, c := range map[string]struct {
		size int
		run  func(size int)
	}{
		"keys of an inferred object": {40_000, func(size int) {
			record := "{" + joinNumbered(`"k#":1`, size) + `,"nested":{` + joinNumbered(`"k#":1`, size) + "}}"
			decodeAndConvert(t, newVersion2Mapping(t, inferVersion2Schema(record)), fixColumnTypes(map[string]string{"k0": "string"}), record)
		}},
		"repeated keys after many flags": {80_000, func(size int) {
			decodeRecords(newVersion2Mapping(t, inferVersion2Schema(`{"n":1,"tags":[1]}`)), makeRecords(`{"tags":[`+joinNumbered(`"x"`, size)+"],"+joinNumbered(`"n":#`, size)+"}"))
		}},
		"flagged elements of a list": {40_000, func(size int) {
			m := newVersion2Mapping(t, pinSchema(makeAvroSource(avroSchema)), fixColumnTypes(map[string]string{"tags.element": "long"}))
			decodeAndConvert(t, m, fixColumnTypes(map[string]string{"tags.element": "double"}), "\x02"+encodeAvroLong(int64(size))+strings.Repeat("\x02x", size)+"\x00\x00")
		}},
		"columns that change their type": {schema.MaxColumns / 2, func(size int) {
			makeSource := func(typeName string) schema.Source {
				return makeAvroSource(`{"type":"record","name":"R","fields":[` + joinNumbered(`{"name":"f#","type":"`+typeName+`"}`, size) + `]}`)
			}
			m := newVersion2Mapping(t, registerSchemas(makeSource("string"), makeSource("long")))
			decodeAndConvert(t, m, fixColumnTypes(map[string]string{"f0": "double"}), string(addSchemaID(1, strings.Repeat("\x02x", size))))
		}},
	} {
		smallTime, smallBytes := measureCost(t, func() { c.run(c.size / growth) })
		largeTime, largeBytes := measureCost(t, func() { c.run(c.size) })
		if largeTime > 4*growth*smallTime+200*time.Millisecond || largeBytes > 2*growth*smallBytes {
			t.Errorf("%d times as many %s take %v and %d bytes, up from %v and %d bytes", growth, name, largeTime, largeBytes, smallTime, smallBytes)
		}
	}
}
