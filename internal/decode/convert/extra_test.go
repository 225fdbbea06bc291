package convert_test

import (
	"encoding/json"
	"encoding/json/jsontext"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/frazil-io/frazil/internal/decode/convert"
)

func TestInsertKeepsWhatExtraAlreadyHas(t *testing.T) {
	for _, c := range []struct{ before, path, value, expected string }{
		{``, "a.[2].b", `1`, `{"a":{"[2]":{"b":1}}}`},
		{`{"a":{"[0]":1}}`, "a.[1]", `2`, `{"a":{"[0]":1,"[1]":2}}`},
		{`{"a":[1,2]}`, "a.[1]", `2`, `{"a":[1,2]}`},
		{`{"a":{"key":1}}`, "a.[0]", `1`, `{"a":{"key":1}}`},
		{`{"a":{"[x]":1}}`, "a.[y]", `2`, `{"a":{"[x]":1,"[y]":2}}`},
		{`{"a":{"undeclared":1,"b":"x"}}`, "a", `{"b":null,"c":2}`, `{"a":{"b":"x","c":2,"undeclared":1}}`},
		{`{"a":{"[1]":"x"}}`, "a", `[1,null,3]`, `{"a":[1,"x",3]}`},
		{`{"a":{"[1]":{"b":"x"}}}`, "a", `{"z":{},"k":{"c":1}}`, `{"a":{"z":{},"k":{"b":"x","c":1}}}`},
		{`{"a":{"1":1,"1":2}}`, "a.b", `3`, `{"a":{"1":1,"1":2}}`},
	} {
		extra := convert.NewExtra([]byte(c.before))
		extra.Insert(strings.Split(c.path, "."), []byte(c.value))
		if actual := string(extra.AppendJSON(nil)); actual != c.expected {
			t.Errorf("%s with %s at %s is %s, expected %s", c.before, c.value, c.path, actual, c.expected)
		}
	}
}

// FuzzExtra checks that an insertion gives valid JSON, in which the other top-level members are unchanged.
func FuzzExtra(f *testing.F) {
	f.Add(`{"a":{"[1]":{"b":"x"}},"\u0001":[{}]}`, "a", `[1,{"c":2}]`)
	f.Add(` { "a" : { "b" : 1 } } `, "a.[0].c", `{"d":1}`)
	f.Fuzz(func(t *testing.T, text, path, value string) {
		extra, keys := convert.NewExtra([]byte(text)), strings.Split(path, ".")
		isEmpty := extra.IsEmpty() // it must not panic for any text
		var before, after map[string]any
		if !jsontext.Value(text).IsValid() || json.Unmarshal([]byte(text), &before) != nil || text[0] != '{' ||
			!jsontext.Value(value).IsValid() || !utf8.ValidString(path) || len(keys) > 64 {
			return
		}
		extra.Insert(keys, []byte(value))
		result := extra.AppendJSON(nil)
		_ = json.Unmarshal(result, &after) // a number may be out of range
		if !json.Valid(result) || isEmpty != (len(before) == 0) {
			t.Fatalf("the result is %s, and IsEmpty was %t", result, isEmpty)
		}
		delete(before, keys[0])
		delete(after, keys[0])
		if !reflect.DeepEqual(before, after) {
			t.Errorf("other members have changed in %s", result)
		}
	})
}
