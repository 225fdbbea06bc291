package verify

import (
	"context"
	"encoding/base64"
	"io/fs"
	"maps"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/frazil-io/frazil/internal/schema"
)

// compileProtobuf is as strict as protoc, so it rejects some schemas that registries accept.
func compileProtobuf(ctx context.Context, src schema.Source) decoder {
	const main = "<schema>"
	texts := maps.Clone(confluentFiles)
	texts[main] = src.Text
	for _, r := range src.References {
		texts[r.Name] = r.Text
	}
	compiler := protocompile.Compiler{Resolver: protocompile.ResolverFunc(func(name string) (found protocompile.SearchResult, err error) {
		text, given := texts[name]
		if file := parseDescriptor(text); given && file != nil {
			file.Name, found.Proto = &name, file
		} else if given {
			found.Source = strings.NewReader(text)
		} else {
			found.Desc, err = protoregistry.GlobalFiles.FindFileByPath(name)
			if err != nil {
				return protocompile.SearchResult{}, fs.ErrNotExist
			}
		}
		return found, nil
	})}
	files, err := compiler.Compile(ctx, main)
	if err != nil {
		return newFailingDecoder(errRejected)
	}
	converter := newMessageConverter(files[0])
	isText := parseDescriptor(src.Text) == nil
	return decoder{read: func(payload, indexes []byte) (value any, err error) {
		defer func() {
			if recover() != nil { // the library panics on some malformed map entries
				value, err = nil, errRejected
			}
		}()
		path := []int{0}
		if indexes == nil {
			path, payload, err = new(sr.ConfluentHeader).DecodeIndex(payload, schema.MaxDepth)
		} else if len(indexes) > 0 {
			path, _, err = new(sr.ConfluentHeader).DecodeIndex(indexes, schema.MaxDepth)
		}
		descriptor := findMessage(files[0].Messages(), path, isText)
		if err != nil || descriptor == nil {
			return nil, errRejected
		}
		message := dynamicpb.NewMessage(descriptor)
		if (proto.UnmarshalOptions{AllowPartial: true}).Unmarshal(payload, message) != nil {
			return nil, errRejected
		}
		return converter.convertFields(message), nil
	}}
}

// parseDescriptor parses text as a base64 FileDescriptorProto. It returns nil if text is not one.
func parseDescriptor(text string) *descriptorpb.FileDescriptorProto {
	file := new(descriptorpb.FileDescriptorProto)
	if raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text)); err != nil || proto.Unmarshal(raw, file) != nil {
		return nil
	}
	setJSONNames(file.MessageType)
	return file
}

// setJSONNames sets json_name, which Python's descriptors omit and the compiler requires.
func setJSONNames(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		for _, field := range m.Field {
			field.JsonName = field.Name
		}
		setJSONNames(m.NestedType)
	}
}

// findMessage follows message indexes. In .proto text, they do not count the entry types of maps.
func findMessage(level protoreflect.MessageDescriptors, path []int, isText bool) (found protoreflect.MessageDescriptor) {
	for _, index := range path {
		var declared []protoreflect.MessageDescriptor
		for i := range level.Len() {
			if !isText || !level.Get(i).IsMapEntry() {
				declared = append(declared, level.Get(i))
			}
		}
		if index < 0 || index >= len(declared) {
			return nil
		}
		found, level = declared[index], declared[index].Messages()
	}
	return found
}
