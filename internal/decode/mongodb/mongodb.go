// Package mongodb expands the documents in Debezium's MongoDB events, which are strings of Extended JSON, to plain JSON objects.
//
// A row is rebuilt from its record, so the rules are part of mapping version 2.
package mongodb

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"regexp"
	"strconv"
	"time"

	"github.com/frazil-io/frazil/internal/decode/format"
	jsonreader "github.com/frazil-io/frazil/internal/decode/json"
)

func getPayload(value []byte) []byte {
	if _, payload, isEnvelope := jsonreader.SplitEnvelope(value, format.Version2); isEnvelope {
		return payload
	}
	return value
}

// IsEvent reports whether value is an event as Kafka Connect's JSON converter writes it, with or without a schema.
func IsEvent(value []byte) bool {
	var event struct {
		Op     string `json:"op"`
		Source struct {
			Connector string `json:"connector"`
		} `json:"source"`
	}
	return json.Unmarshal(getPayload(value), &event) == nil && event.Op != "" && event.Source.Connector == "mongodb"
}

// ExpandEvent returns the payload of an event, with objects for the strings "before" and "after".
// It returns value itself if that is not a JSON object, or has a document that is not valid JSON.
func ExpandEvent(value []byte) []byte {
	var members map[string]jsontext.Value
	if json.Unmarshal(getPayload(value), &members) != nil || members == nil {
		return value
	}
	for _, name := range []string{"before", "after"} {
		if text, err := jsontext.AppendUnquote(nil, members[name]); err == nil && bytes.HasPrefix(text, []byte("{")) {
			members[name] = unwrapTypes(text)
		}
	}
	expanded, err := json.Marshal(members, json.Deterministic(true))
	if err != nil {
		return value
	}
	return expanded
}

// wrapperStart starts each of Extended JSON's type wrappers. Valid JSON cannot have it within a string.
const wrapperStart = `{"$`

// wrapperPattern matches a wrapper of a string, of an integer, or of a time in milliseconds, and captures that value.
var wrapperPattern = regexp.MustCompile(`^\{"\$(?:` +
	`(?:oid|numberDecimal|numberDouble|date)": ?("[^"\\]*")|number(?:Int|Long)": ?"(-?(?:0|[1-9]\d*))"|date": ?(?:(-?\d+)|\{"\$numberLong": ?"(-?\d+)"\}))\}`)

// unwrapTypes replaces the wrappers of ids, numbers and dates in document with their values. A decimal stays a string, so that it loses no digit.
func unwrapTypes(document []byte) (plain []byte) {
	for {
		start := bytes.Index(document, []byte(wrapperStart))
		if start < 0 {
			return append(plain, document...)
		}
		plain, document = append(plain, document[:start]...), document[start:]
		replacement, length := []byte(wrapperStart), len(wrapperStart)
		if match := wrapperPattern.FindSubmatch(document); match != nil {
			replacement, length = getWrappedValue(match), len(match[0])
		}
		plain, document = append(plain, replacement...), document[length:]
	}
}

// getWrappedValue takes a match of wrapperPattern. A time that RFC 3339 cannot express keeps its wrapper.
func getWrappedValue(match [][]byte) []byte {
	if value := bytes.Join(match[1:3], nil); len(value) > 0 {
		return value
	}
	millis, err := strconv.ParseInt(string(bytes.Join(match[3:], nil)), 10, 64)
	if err != nil {
		return match[0]
	}
	text, err := time.UnixMilli(millis).UTC().MarshalJSON()
	if err != nil {
		return match[0]
	}
	return text
}
