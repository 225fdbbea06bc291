package protobuf

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"github.com/bufbuild/protocompile/sourceinfo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/frazil-io/frazil/internal/schema"
)

// mainFileName names the schema itself in errors. It cannot collide with an import path.
const mainFileName = "<schema>"

// A loader links a file with its imports.
//
// It runs the compiler's stages itself, to leave out protoc's checks of style
// and options. Registries contain schemas that fail them: in particular, Confluent's
// writes a map as a message with "option map_entry = true". What decoding relies
// on is checked in [messageGraph.buildMessage].
type loader struct {
	rules   *versionRules
	texts   map[string]string
	files   map[string]linker.File // nil while the file's imports are being loaded
	symbols linker.Symbols
	// implicitEntries has the entry types that the compiler generates for map<K, V> fields.
	implicitEntries map[protoreflect.FullName]bool
	// options has the options of the fields by full name. It is empty unless rules.readsOptions is set.
	options map[protoreflect.FullName]fieldOptions
}

func newLoader(references []schema.Reference, rules *versionRules) *loader {
	l := &loader{
		rules:           rules,
		texts:           maps.Clone(rules.confluentFiles),
		options:         map[protoreflect.FullName]fieldOptions{},
		files:           map[string]linker.File{},
		implicitEntries: map[protoreflect.FullName]bool{},
	}
	for _, r := range references {
		l.texts[r.Name] = r.Text
	}
	return l
}

// loadImport returns an imported file. A reference takes precedence over a built-in file of the same name.
func (l *loader) loadImport(name string) (file linker.File, err error) {
	if file, isVisited := l.files[name]; isVisited {
		if file == nil {
			return nil, fmt.Errorf("%q imports itself", name)
		}
		return file, nil
	}
	l.files[name] = nil
	if text, ok := l.texts[name]; ok {
		file, err = l.parseAndLink(name, text)
	} else if builtin := loadGoogleFiles()[name]; builtin != nil {
		// It is linked again, since its own imports may be among the references.
		file, err = l.linkParsed(parser.ResultWithoutAST(proto.CloneOf(builtin)))
	} else {
		err = fmt.Errorf("it imports %q, which is not among its references", name)
	}
	l.files[name] = file
	return file, err
}

// loadOptionalImports returns the files with names, without those that fail to load.
func (l *loader) loadOptionalImports(names []string) (files []linker.File) {
	for _, name := range names {
		func() {
			defer func() { _ = recover() }() // as in Parse
			if file, err := l.loadImport(name); err == nil {
				files = append(files, file)
			}
		}()
	}
	return files
}

func (l *loader) parseAndLink(name, text string) (linker.File, error) {
	parsed, err := parseFile(name, text)
	if err != nil {
		return nil, err
	}
	return l.linkParsed(parsed)
}

func parseFile(name, text string) (parser.Result, error) {
	// Text that declares anything has a brace or a semicolon, so it is never base64.
	if serialized, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text)); err == nil {
		file := &descriptorpb.FileDescriptorProto{}
		if err := proto.Unmarshal(serialized, file); err != nil {
			return nil, fmt.Errorf("%s is neither .proto text nor a serialized descriptor: %w", name, err)
		}
		file.Name = &name
		return parser.ResultWithoutAST(file), nil
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), handler)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, err
	}
	parsed.FileDescriptorProto().SourceCodeInfo = sourceinfo.GenerateSourceInfo(tree, nil)
	return parsed, nil
}

func (l *loader) linkParsed(parsed parser.Result) (linker.File, error) {
	file := parsed.FileDescriptorProto()
	var imports linker.Files
	for _, name := range file.Dependency {
		imported, err := l.loadImport(name)
		if err != nil {
			return nil, err
		}
		imports = append(imports, imported)
	}

	file.Service, file.Extension = nil, nil
	if file.Options != nil {
		file.Options.UninterpretedOption = filterFeatureOptions(file.Options.UninterpretedOption)
	}
	stripEnums(file.EnumType)
	entries := l.stripMessages(file.MessageType, protoreflect.FullName(file.GetPackage()), parsed.AST() != nil)

	handler := reporter.NewHandler(nil)
	linked, err := linker.Link(parsed, imports, &l.symbols, handler)
	if err != nil {
		return nil, err
	}
	if _, err := options.InterpretOptions(linked, handler); err != nil {
		return nil, err
	}
	// MapEntry is set after linking, because the linker requires an entry to have the name that protoc generates.
	for _, entry := range entries {
		entry.Options = &descriptorpb.MessageOptions{MapEntry: proto.Bool(true)}
	}
	linked.PopulateSourceCodeInfo()
	return linked, nil
}

// saveOptions retains the options of the first field with fullName. A later one is in a file that fails to link.
func (l *loader) saveOptions(fullName protoreflect.FullName, f *descriptorpb.FieldDescriptorProto) {
	if _, isSaved := l.options[fullName]; l.rules.readsOptions && !isSaved {
		l.options[fullName] = readFieldOptions(f)
	}
}

// stripMessages removes defaults, extensions and all options but features, so that they do not have to resolve.
// It returns the messages that were marked as map entries.
func (l *loader) stripMessages(messages []*descriptorpb.DescriptorProto, scope protoreflect.FullName, isText bool) (entries []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		name := scope.Append(protoreflect.Name(m.GetName()))
		isMapEntry := m.GetOptions().GetMapEntry()
		if isMapEntry && isText {
			l.implicitEntries[name] = true
		}
		if isMapEntry || slices.ContainsFunc(m.GetOptions().GetUninterpretedOption(), isMapEntryOption) {
			entries = append(entries, m)
		}
		m.Options, m.Extension, m.ExtensionRange = nil, nil, nil
		for _, f := range m.Field {
			l.saveOptions(name.Append(protoreflect.Name(f.GetName())), f)
			f.DefaultValue = nil
			if f.Options != nil {
				f.Options.UninterpretedOption = filterFeatureOptions(f.Options.UninterpretedOption)
			}
		}
		for _, oneof := range m.OneofDecl {
			oneof.Options = nil
		}
		stripEnums(m.EnumType)
		entries = append(entries, l.stripMessages(m.NestedType, name, isText)...)
	}
	return entries
}

func stripEnums(enums []*descriptorpb.EnumDescriptorProto) {
	for _, e := range enums {
		e.Options = nil
		for _, v := range e.Value {
			v.Options = nil
		}
	}
}

func isMapEntryOption(o *descriptorpb.UninterpretedOption) bool {
	return len(o.Name) == 1 && !o.Name[0].GetIsExtension() && o.Name[0].GetNamePart() == "map_entry" &&
		o.GetIdentifierValue() == "true"
}

// filterFeatureOptions returns only the options by which an edition sets presence and encoding.
func filterFeatureOptions(all []*descriptorpb.UninterpretedOption) []*descriptorpb.UninterpretedOption {
	return slices.DeleteFunc(all, func(o *descriptorpb.UninterpretedOption) bool {
		return len(o.Name) == 0 || o.Name[0].GetNamePart() != "features" ||
			slices.ContainsFunc(o.Name, (*descriptorpb.UninterpretedOption_NamePart).GetIsExtension)
	})
}
