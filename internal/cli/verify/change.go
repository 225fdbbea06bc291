package verify

import (
	"cmp"
	"crypto/md5" //nolint:gosec // as below
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"uuid"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A change is what one record does to the namespace latest.
type change struct {
	isDelete, isTruncate, isIgnored bool
	// row and oldRow have the new and old values. isEvent means that those are members of the record's value.
	row, oldRow map[string]any
	isEvent     bool
	// sourceMillis is the time of the change if order is a position in a log, and otherwise 0.
	sourceMillis int64
	// order is its position in its database's log, or else its time there, or else its timestamp. It is nil for a tombstone.
	order *int64
}

// parseChange interprets a record whose decoded value is value. deleteWhen is the table's setting.
func parseChange(record *kgo.Record, value any, deleteWhen string) change {
	fields, _ := unwrapValue(value).(map[string]any)
	if record.Value == nil {
		return change{isDelete: true}
	}
	c := change{row: fields, order: new(record.Timestamp.UnixMilli())}
	markers := map[string]any{"__op": fields["__op"], "__deleted": fields["__deleted"]}
	for _, h := range record.Headers {
		if _, isMarker := markers[h.Key]; isMarker {
			markers[h.Key] = strings.Trim(string(h.Value), `"`)
		}
	}
	op := formatScalar(markers["__op"])
	_, hasAfter := fields["after"]
	_, hasBefore := fields["before"]
	switch {
	case fields["op"] != nil && (hasAfter || hasBefore):
		op, c.row, c.oldRow, c.isEvent = formatScalar(fields["op"]), getObject(fields["after"]), getObject(fields["before"]), true
	case fields["type"] != nil && fields["database"] != nil && fields["table"] != nil && fields["data"] != nil:
		op, c.row, c.isEvent = formatScalar(fields["type"]), getObject(fields["data"]), true
		c.oldRow = map[string]any{}
		maps.Copy(c.oldRow, c.row)
		maps.Copy(c.oldRow, getObject(fields["old"]))
	}
	source := getObject(fields["source"])
	if position, ok := toInteger(unwrapValue(cmp.Or(source["lsn"], source["pos"], source["ts_ms"]))); ok && c.isEvent {
		_, fileNumber, _ := strings.CutLast(formatScalar(source["file"]), ".")
		number, _ := strconv.ParseInt(fileNumber, 10, 23) // 0 without a binary log
		*c.order = number<<40 + position
		if source["lsn"] != nil || source["pos"] != nil {
			c.sourceMillis, _ = toInteger(unwrapValue(source["ts_ms"]))
		}
	}
	path, deleteValue, hasCondition := strings.Cut(deleteWhen, "=")
	isMatched := hasCondition && (formatScalar(getPath(c.row, path)) == deleteValue || formatScalar(getPath(fields, path)) == deleteValue)
	c.isDelete = op == "d" || op == "delete" || formatScalar(markers["__deleted"]) == "true" || isMatched
	c.isTruncate, c.isIgnored = op == "t", op == "m" || op == "bootstrap-start" || op == "bootstrap-complete"
	return c
}

func getObject(value any) map[string]any {
	object, _ := unwrapValue(value).(map[string]any)
	return object
}

// getPath returns the value at a dotted path, whose names are in any case, or nil.
func getPath(value any, path string) any {
	for name := range strings.SplitSeq(strings.TrimSpace(path), ".") {
		object := getObject(value)
		value = object[name]
		for key, member := range object {
			if value == nil && strings.EqualFold(key, name) {
				value = member
			}
		}
	}
	return value
}

func formatScalar(value any) string { return fmt.Sprint(unwrapValue(value)) }

// formatKey returns text that is equal for equal decoded keys. It omits null fields, which a new version of a schema may add.
func formatKey(value any) string {
	object := getObject(value)
	if object == nil {
		return strconv.Quote(formatScalar(value))
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if unwrapValue(object[name]) != nil {
			fmt.Fprintf(&text, "%q:%s,", name, formatKey(object[name]))
		}
	}
	return "{" + text.String() + "}"
}

// formatValueKey returns the key that paths select from row, or "" if all its parts are null.
func formatValueKey(row map[string]any, paths []string) string {
	parts := map[string]any{}
	for _, path := range paths {
		parts[path] = getPath(row, path)
	}
	return strings.TrimPrefix(formatKey(parts), "{}")
}

// hasPlaceholder reports whether value contains Debezium's placeholder for an unchanged value, as text, as bytes, in base64 or as a UUID.
func hasPlaceholder(value any, placeholder []byte) bool {
	text, id := formatScalar(value), uuid.UUID(md5.Sum(placeholder)) //nolint:gosec // a name-based UUID is defined by it
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	return slices.ContainsFunc([]string{string(placeholder), fmt.Sprintf("%d", placeholder), base64.StdEncoding.EncodeToString(placeholder), id.String()},
		func(form string) bool { return strings.Contains(text, form) })
}
