package latest_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/testutil/servertest"
	"github.com/frazil-io/frazil/server/admin"
)

// newTextRecord returns a record whose key is null if key is empty. headers has names and values in turn.
func newTextRecord(partition int32, key, value string, headers ...string) *kgo.Record {
	r := &kgo.Record{Partition: partition, Value: []byte(value)}
	if key != "" {
		r.Key = []byte(key)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: headers[i], Value: []byte(headers[i+1])})
	}
	return r
}

func formatEvent(op, source, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{%s},"op":%q}`, before, after, source, op)
}

// expectColumnAlsoWhenSaved is expectColumn, before and after the rows are saved and Kafka deletes their records.
func expectColumnAlsoWhenSaved(t *testing.T, env *servertest.Environment, n *servertest.Node, column string, expected ...any) {
	t.Helper()
	expectColumn(t, n, column, expected...)
	saveRows(t, n)
	deleteRecords(t, env, n)
	expectColumn(t, n, column, expected...)
}

func TestDeleteWithoutATombstoneRemovesItsRow(t *testing.T) {
	t.Parallel()
	formatMongoDB := func(op, document string) string {
		return formatEvent(op, `"connector":"mongodb","collection":"c"`, "null", document)
	}
	const maxwell = `{"database":"d","table":"t","type":%q,"data":{"v":%d}}`
	for name, c := range map[string]struct {
		first, second, deletion string
		headers                 []string
		deleteWhen              string
	}{
		"__deleted":        {first: `{"v":1,"__deleted":"false"}`, second: `{"v":2,"__deleted":"false"}`, deletion: `{"v":1,"__deleted":"true"}`},
		"__op":             {first: `{"v":1,"__op":"c"}`, second: `{"v":2,"__op":"c"}`, deletion: `{"v":1,"__op":"d"}`},
		"__op header":      {first: `{"v":1}`, second: `{"v":2}`, deletion: `{"v":1}`, headers: []string{"__op", "d"}},
		"__deleted header": {first: `{"v":1}`, second: `{"v":2}`, deletion: `{"v":1}`, headers: []string{"__deleted", `"true"`}},
		"Flink":            {first: `{"after":{"v":1},"op":"c"}`, second: `{"after":{"v":2},"op":"c"}`, deletion: `{"before":{"v":1},"op":"d"}`},
		"Maxwell":          {first: fmt.Sprintf(maxwell, "insert", 1), second: fmt.Sprintf(maxwell, "insert", 2), deletion: fmt.Sprintf(maxwell, "delete", 1)},
		"MongoDB": {
			first: formatMongoDB("c", strconv.Quote(`{"v": 1}`)), second: formatMongoDB("c", strconv.Quote(`{"v": {"$numberLong": "2"}}`)), deletion: formatMongoDB("d", "null"),
		},
		"--delete-when": {first: `{"v":1,"state":"new"}`, second: `{"v":2,"state":"new"}`, deletion: `{"v":1,"state":"gone"}`, deleteWhen: "state=gone"},
	} {
		t.Run(name, func(t *testing.T) {
			env, n := startKeyedTable(t, 1)
			env.Produce("state", newTextRecord(0, "a", c.first), newTextRecord(0, "b", c.second))
			patchTable(t, n, admin.Patch{DeleteWhen: &c.deleteWhen})
			expectColumn(t, n, "v", int64(1), int64(2))
			env.Produce("state", newTextRecord(0, "a", c.deletion, c.headers...))
			expectColumnAlsoWhenSaved(t, env, n, "v", int64(2))
		})
	}
}

func TestUpdateWithoutANewRowIsFlagged(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	const source = `"connector":"mongodb"`
	env.Produce("state", newTextRecord(0, "a", formatEvent("c", source, "null", `"{\"v\": 1}"`)), newTextRecord(0, "a", formatEvent("u", source, "null", "null")))
	expectColumnAlsoWhenSaved(t, env, n, "_kafka_error", "value: flagged, as the event has no new row in after")
}

func TestPlaceholderTakesTheValueOfTheOldKeyOrOfASavedRow(t *testing.T) {
	env, n := startKeyedTable(t, 2)
	patchTable(t, n, admin.Patch{Placeholder: new("unchanged")})
	env.Produce("state", newTextRecord(1, `{"id":1}`, formatEvent("c", `"lsn":1`, "null", `{"id":1,"bio":"long"}`)))
	expectColumnAlsoWhenSaved(t, env, n, "bio", "long")
	env.Produce("state", newTextRecord(1, `{"id":1}`, formatEvent("u", `"lsn":2`, "null", `{"id":1,"bio":"unchanged"}`)),
		newTextRecord(1, `{"id":1}`, formatEvent("d", `"lsn":3`, `{"id":1}`, "null")), &kgo.Record{Partition: 1, Key: []byte(`{"id":1}`)},
		newTextRecord(0, `{"id":2}`, formatEvent("c", `"lsn":3`, "null", `{"id":2,"bio":"unchanged"}`), "__debezium.oldkey", `{"id":1}`))
	expectColumnAlsoWhenSaved(t, env, n, "bio", "long")
	expectColumn(t, n, "id", int64(2))
}

// formatConnectEvent returns a create event in Connect's envelope. fields are those of the row's schema.
func formatConnectEvent(lsn int, fields, row string) string {
	return `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","optional":true,"fields":[` + fields + `]},
		{"field":"source","type":"struct","fields":[{"field":"lsn","type":"int64"}]},{"field":"op","type":"string"}]},
		"payload":` + fmt.Sprintf(`{"after":%s,"source":{"lsn":%d},"op":"c"}}`, row, lsn)
}

func TestOlderRowsHaveTheFirstDefaultAndOnlyCurrentColumns(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	const added = `{"field":"title","type":"string"},{"field":"serial","type":"int32","default":0},{"field":"tier","type":"string","optional":true,"default":%q}`
	env.Produce("state", newTextRecord(0, "a", formatConnectEvent(1, `{"field":"name","type":"string"},{"field":"dropped","type":"int32"}`, `{"name":"A","dropped":1}`)))
	expectColumnAlsoWhenSaved(t, env, n, "name", "A")
	for i, tier := range []string{"basic", "premium"} {
		r := newTextRecord(0, tier, formatConnectEvent(2+i, fmt.Sprintf(added, tier), `{"title":"B","serial":7,"tier":"gold"}`))
		env.Produce("state", r)
		scanLatest(t, n)
	}
	patchTable(t, n, admin.Patch{Renames: map[string]string{"name": "title"}})
	expectColumnAlsoWhenSaved(t, env, n, "tier", "basic", "gold", "gold")
	expectColumn(t, n, "title", "A", "B", "B")
	expectColumn(t, n, "_kafka_error", "value: flagged, as the row is older than the column, whose default is computed: serial", nil, nil)
	loaded, _ := scanLatest(t, n)
	if _, exists := loaded.Metadata.CurrentSchema().FindFieldByName("dropped"); exists {
		t.Error("latest has the column that the source has dropped")
	}
}

func TestRedeliveredEventDoesNotRestoreANarrowerType(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	const fields = `{"field":"code","type":%q},{"field":"tier","type":"string","optional":true,"default":%q}`
	first, second := fmt.Sprintf(fields, "int32", "a"), fmt.Sprintf(fields, "string", "b")
	for _, r := range []*kgo.Record{
		newTextRecord(0, "1", formatConnectEvent(1, first, `{"code":7}`)), newTextRecord(0, "2", formatConnectEvent(2, second, `{"code":"N1"}`)),
		newTextRecord(0, "1", formatConnectEvent(1, fmt.Sprintf(fields, "int32", "b"), `{"code":7}`)), newTextRecord(0, "2", formatConnectEvent(2, second, `{"code":"N1"}`)),
	} {
		env.Clock.Advance(time.Second)
		env.Produce("state", r)
		scanLatest(t, n)
	}
	saveRows(t, n)
	expectColumn(t, n, "code", "7", "N1")
}

func TestTruncateWithoutALogSequenceNumber(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sources  [4]string // of two rows, the truncate event, and a row
		expected []any
	}{
		"binary log": {[4]string{`"file":"log.01","pos":900`, `"file":"log.02","pos":4`, `"file":"log.02","pos":50`, `"file":"log.03","pos":4`}, []any{nil}},
		"time":       {[4]string{`"ts_ms":1`, `"ts_ms":2`, `"ts_ms":2`, `"ts_ms":3`}, []any{"value: flagged, as the row may be older than this event, which has the same time: truncate", nil}},
	} {
		t.Run(name, func(t *testing.T) {
			env, n := startKeyedTable(t, 2)
			for i, source := range c.sources {
				r := newTextRecord(1, strconv.Itoa(i), formatEvent("c", source, "null", `{"v":1}`))
				if i == 2 {
					r = newTextRecord(0, "", formatEvent("t", source, "null", "null"))
				}
				env.Produce("state", r)
			}
			expectColumnAlsoWhenSaved(t, env, n, "_kafka_error", c.expected...)
		})
	}
}

func TestNullKeysFailTheLoadUntilTheKeyIsTakenFromTheValue(t *testing.T) {
	env, n := startKeyedTable(t, 2)
	env.Produce("state",
		newTextRecord(1, "", formatEvent("c", `"lsn":1`, "null", `{"id":1,"v":1}`)), newTextRecord(1, "", formatEvent("c", `"lsn":2`, "null", `{"id":2,"v":2}`)),
		newTextRecord(0, "", formatEvent("u", `"lsn":3`, `{"id":1,"v":1}`, `{"id":3,"v":3}`)), newTextRecord(0, "", formatEvent("d", `"lsn":4`, `{"id":2,"v":2}`, "null")))
	if _, err := n.LoadTable("latest", "state"); err == nil || !strings.Contains(err.Error(), "--key") {
		t.Errorf("the load returned %v, expected an error that names --key", err)
	}
	saveRows(t, n)
	patchTable(t, n, admin.Patch{KeyColumns: &[]string{"id"}})
	expectColumnAlsoWhenSaved(t, env, n, "v", int64(3))
}

func TestKeysOfDifferentRecordTypesDiffer(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	for _, name := range []string{"User", "Order"} {
		encodeRecord := func(typeName, fieldName string) []byte {
			text := fmt.Sprintf(`{"type":"record","name":%q,"fields":[{"name":%q,"type":"long"}]}`, typeName, fieldName)
			payload, err := avro.MustParse(text).Encode(map[string]any{fieldName: 1})
			servertest.RequireNoError(t, err)
			return servertest.FramePayload(env.Registry.Register(typeName, sr.TypeAvro, text), payload)
		}
		env.Produce("state", &kgo.Record{Key: encodeRecord(name+"Key", "id"), Value: encodeRecord(name, strings.ToLower(name)+"_id")})
	}
	expectColumnAlsoWhenSaved(t, env, n, "_kafka_type", "User", "Order")
}

func TestRedeliveredEventsChangeNothing(t *testing.T) {
	t.Parallel()
	newEvent := func(partition int32, op string, lsn, id int, bio string, headers ...string) *kgo.Record {
		row := fmt.Sprintf(`{"id":%d,"bio":%q}`, id, bio)
		return newTextRecord(partition, fmt.Sprintf(`{"id":%d}`, id), formatEvent(op, fmt.Sprintf(`"lsn":%d,"ts_ms":%[1]d`, lsn), row, row), headers...)
	}
	newChanges := func() []*kgo.Record {
		return []*kgo.Record{
			newEvent(1, "u", 2, 1, toastMarker), newEvent(1, "d", 3, 1, "", "__debezium.newkey", `{"id":2}`), {Partition: 1, Key: []byte(`{"id":1}`)},
			newEvent(0, "c", 3, 2, toastMarker, "__debezium.oldkey", `{"id":1}`), newEvent(1, "c", 4, 1, "reused"),
		}
	}
	for _, isSaved := range []bool{false, true} {
		t.Run(fmt.Sprint("saved ", isSaved), func(t *testing.T) {
			env, n := startKeyedTable(t, 2)
			env.Produce("state", newEvent(1, "c", 1, 1, "long"))
			env.Produce("state", newChanges()...)
			if isSaved {
				expectColumnAlsoWhenSaved(t, env, n, "bio", "long", "reused")
			}
			for _, r := range append([]*kgo.Record{newEvent(1, "t", 0, 0, "")}, newChanges()...) {
				env.Produce("state", r)
				expectColumn(t, n, "bio", "long", "reused")
			}
		})
	}
}

func TestKeyFromTheValueIsUsedAgainAfterItHasChanged(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	patchTable(t, n, admin.Patch{KeyColumns: &[]string{"id"}})
	events := []string{
		formatEvent("c", `"lsn":1,"ts_ms":1`, "null", `{"id":9}`), formatEvent("t", `"lsn":2,"ts_ms":2`, "null", "null"), formatEvent("c", `"lsn":3,"ts_ms":3`, "null", `{"id":1}`),
		formatEvent("u", `"lsn":4,"ts_ms":4`, `{"id":1}`, `{"id":2}`), formatEvent("c", `"lsn":5,"ts_ms":5`, "null", `{"id":1}`),
	}
	for _, delivered := range [][]string{events, events[:4]} {
		for _, event := range delivered {
			env.Produce("state", newTextRecord(0, "", event))
		}
		expectColumn(t, n, "id", int64(2), int64(1))
	}
}

func TestLaterEventWithALowerLogPositionIsApplied(t *testing.T) {
	env, n := startKeyedTable(t, 1)
	for i, source := range []string{`"lsn":900,"ts_ms":1`, `"lsn":5,"ts_ms":2`, `"lsn":6,"ts_ms":2`} { // as after the database is replaced
		env.Produce("state", newTextRecord(0, "a", formatEvent("u", source, "null", fmt.Sprintf(`{"v":%d}`, i))))
		expectColumn(t, n, "v", int64(i))
	}
}

func TestSaveWaitsForBothEventsOfAKeyChange(t *testing.T) {
	env, n := startKeyedTable(t, 2)
	env.Produce("state", newTextRecord(1, `{"id":1}`, formatEvent("c", `"lsn":1`, "null", `{"bio":"long"}`)),
		newTextRecord(1, `{"id":1}`, formatEvent("d", `"lsn":2`, "null", "null"), "__debezium.newkey", `{"id":2}`))
	n.CommitSnapshot("state")
	saved := make(chan error)
	go func() { saved <- n.GetTable("state").Latest.SaveRows(t.Context()) }()
	time.Sleep(200 * time.Millisecond) // in which a save that does not wait would end
	env.Produce("state", newTextRecord(0, `{"id":2}`, formatEvent("c", `"lsn":2`, "null", `{"bio":"`+toastMarker+`"}`), "__debezium.oldkey", `{"id":1}`))
	servertest.RequireNoError(t, <-saved)
	expectColumnAlsoWhenSaved(t, env, n, "bio", "long")
}

func TestRenamedColumnWithAPlaceholderSurvivesSaves(t *testing.T) {
	t.Parallel()
	for name, formatRow := range map[string]func(lsn int, column, value string) string{
		"with a schema": func(lsn int, column, value string) string {
			return formatConnectEvent(lsn, fmt.Sprintf(`{"field":%q,"type":"string"}`, column), fmt.Sprintf(`{%q:%q}`, column, value))
		},
		"without one": func(lsn int, column, value string) string {
			return formatEvent("u", fmt.Sprint(`"lsn":`, lsn), "null", fmt.Sprintf(`{%q:%q}`, column, value))
		},
	} {
		t.Run(name, func(t *testing.T) {
			env, n := startKeyedTable(t, 1)
			env.Produce("state", newTextRecord(0, "a", formatRow(1, "body", "first")), newTextRecord(0, "a", formatRow(2, "body", toastMarker)),
				newTextRecord(0, "b", formatRow(3, "body", "second")))
			expectColumn(t, n, "body", "first", "second")
			patchTable(t, n, admin.Patch{Renames: map[string]string{"body": "content"}})
			env.Produce("state", newTextRecord(0, "b", formatRow(4, "content", toastMarker)))
			expectColumnAlsoWhenSaved(t, env, n, "content", "first", "second")
			patchTable(t, n, admin.Patch{Renames: map[string]string{"content": "text"}})
			env.Produce("state", newTextRecord(0, "c", formatRow(5, "text", "third")))
			expectColumnAlsoWhenSaved(t, env, n, "text", "first", "second", "third")
		})
	}
}
