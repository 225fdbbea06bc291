package protobuf

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// anyTypes maps the full name of each message that an Any may contain to a field of that type.
type anyTypes map[string]*field

// loadBuiltinAnyTypes returns the messages of the built-in files of [format.Version2].
var loadBuiltinAnyTypes = sync.OnceValue(func() anyTypes {
	l := newLoader(nil, version2Rules)
	names := slices.Concat(slices.Sorted(maps.Keys(loadGoogleFiles())), slices.Sorted(maps.Keys(l.texts)))
	return collectAnyTypes(newMessageGraph(l, nil), l.loadOptionalImports(names))
})

// buildAnyTypes returns the messages of file, of its references and of the built-in files, in that order
// of precedence. It returns nil if no message in g, the graph of file, is an Any.
func buildAnyTypes(file linker.File, references []schema.Reference, l *loader, g *messageGraph) anyTypes {
	if m := g.messages["google.protobuf.Any"]; m == nil || m.role != anyRole {
		return nil
	}
	var names []string
	for _, reference := range references {
		names = append(names, reference.Name)
	}
	return mergeMaps(loadBuiltinAnyTypes(), collectAnyTypes(g, append([]linker.File{file}, l.loadOptionalImports(names)...)))
}

// collectAnyTypes adds the messages of files to g, and returns all of its messages. It omits a file that has an invalid message.
func collectAnyTypes(g *messageGraph, files []linker.File) anyTypes {
	for _, file := range files {
		validMessages := maps.Clone(g.messages)
		if !g.addMessages(file.Messages()) {
			g.messages = validMessages
		}
	}
	types := anyTypes{}
	for _, m := range g.messages {
		types[m.name] = &field{message: m}
	}
	return types
}

// addMessages builds the messages of list and those nested in them, and reports whether all are valid.
func (g *messageGraph) addMessages(list protoreflect.MessageDescriptors) (isValid bool) {
	defer func() { _ = recover() }() // as in Parse
	for i := range list.Len() {
		if _, err := g.buildMessage(list.Get(i)); err != nil || !g.addMessages(list.Get(i).Messages()) {
			return false
		}
	}
	return true
}

// writeAny writes an Any, which is m, as its decoded payload with the member "@type". If the payload's type is
// unknown, or the payload is malformed or exceeds a limit, it writes the type's URL and the bytes.
func (w *jsonWriter) writeAny(m *message, occurrences, fieldTokens []uint32) error {
	urls, payloads := w.splitOccurrences(fieldTokens, 0)
	url := token{value: w.getLastValue(urls)}.getBytes(w.record)
	payloadField := w.anyTypes[string(url[bytes.LastIndexByte(url, '/')+1:])]
	if payloadField == nil || w.discardedBytes > format.MaxTextBytes {
		return w.writeObject(m, fieldTokens)
	}
	textSize, tapeSize, entryCount := len(w.text), len(w.tape), len(w.entries)
	w.text = format.AppendJSONString(append(append(w.text, '{'), m.fields[0].jsonKey...), url)
	w.openAnyCount++
	err := w.writeAnyPayload(payloadField, w.getLastValue(payloads), int(w.getLastValue(occurrences)))
	w.openAnyCount--
	w.tape = w.tape[:tapeSize]
	if err == nil {
		return nil
	}
	w.discardedBytes += len(w.text) - textSize
	w.text, w.entries = w.text[:textSize], w.entries[:entryCount]
	if w.discardedBytes > format.MaxTextBytes && w.openAnyCount > 0 {
		return err // only the outermost Any is written again, which bounds the work on one record
	}
	return w.writeObject(m, fieldTokens)
}

// writeAnyPayload writes the rest of an Any's object. payload locates its bytes, as token.value.
func (w *jsonWriter) writeAnyPayload(f *field, payload uint64, depth int) error {
	occurrences := []uint32{uint32(len(w.tape))}
	if _, err := w.scanMessage(f, w.record[:uint32(payload)], int(payload>>32), 0, depth); err != nil {
		return err
	}
	role := f.message.role
	isObject := role == plainRole || role.isLogical()
	if !isObject {
		w.text = append(w.text, `,"value":`...)
	}
	start := len(w.text)
	if err := w.writeMessage(f.message, occurrences); err != nil {
		return err
	}
	switch {
	case !isObject:
		w.text = append(w.text, '}')
	case len(w.text) == start+len("{}"):
		w.text = append(w.text[:start], '}')
	default: // the payload's members follow "@type"
		w.text[start] = ','
	}
	return w.checkLength()
}
