// Package debezium has the rules of mapping version 1 for Debezium's change events. The
// unwrapped segments of that version are rebuilt by them, so they must not change.
package debezium

import (
	"bytes"
	"slices"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/schema"
)

func findColumn(columns []*schema.Column, name string, kind schema.Kind) *schema.Column {
	if i := slices.IndexFunc(columns, func(c *schema.Column) bool { return c.Name == name && c.Kind == kind }); i >= 0 {
		return columns[i]
	}
	return nil
}

// IsEnvelope reports whether the values of t are change events.
func IsEnvelope(t *schema.Table) bool {
	return findColumn(t.Values, "op", schema.String) != nil && findColumn(t.Values, "source", schema.Struct) != nil && findColumn(t.Values, "after", schema.Struct) != nil
}

// UnwrapEnvelope returns a table whose values are the fields of "after", with their field ids.
func UnwrapEnvelope(t *schema.Table) *schema.Table {
	var afterColumns []*schema.Column
	if after := findColumn(t.Values, "after", schema.Struct); after != nil {
		afterColumns = after.Children
	}
	return t.WithValues(afterColumns)
}

// placeholder replaces a Postgres TOAST value that an update did not change, and therefore did not log.
const placeholder = "__debezium_unavailable_value"

// placeholderBase64 is the placeholder in binary columns of JSON that has no schema.
const placeholderBase64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="

// placeholderUUID is the placeholder in an array of UUIDs: the version 3 UUID of its bytes.
const placeholderUUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a"

// IsUnavailableValue reports whether a leaf's values in one row are Debezium's placeholder for an
// unchanged TOAST value. In an array of integers, each element is one byte of the placeholder.
func IsUnavailableValue(leaf *segment.Leaf, values [][]byte) bool {
	if leaf.Width == 0 {
		return len(values) == 1 && (string(values[0]) == placeholder || string(values[0]) == placeholderBase64 || (leaf.Repeated && string(values[0]) == placeholderUUID))
	}
	return len(values) == len(placeholder) && slices.EqualFunc(values, []byte(placeholder), func(v []byte, b byte) bool {
		return v[0] == b && len(bytes.Trim(v[1:], "\x00")) == 0
	})
}
