package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// A definition is a parsed Avro type. Named ones are shared, and may form cycles.
type definition struct {
	kind     string // "record", "int", "union", ...
	name     string // the full name of a named type
	aliases  []string
	doc      string
	fields   []recordField
	items    *definition // of an array or map
	branches []*definition
	symbols  [][]byte
	size     int

	logicalType, connectName string // logicalType and connect.name
	precision, scale         int
	connectDefault           any // connect.default
}

type recordField struct {
	name, doc    string
	aliases      []string
	tags         []string // confluent:tags
	defaultValue any
	*definition
}

// A parser reads only the attributes that affect columns. It does not validate defaults, which
// do not apply to a writer's records and are often invalid in real schemas.
type parser struct {
	namedTypes  map[string]*definition
	keepsDigits bool // numbers are json.Number, since a float64 cannot represent every long default
}

func (p *parser) parseText(schemaText string) (*definition, error) {
	var v any
	if err := json.Unmarshal([]byte(schemaText), &v); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	if p.keepsDigits {
		decoder := json.NewDecoder(strings.NewReader(schemaText))
		decoder.UseNumber()
		v = nil
		_ = decoder.Decode(&v) // Unmarshal has validated the text
	}
	return p.parseType(v, "")
}

func (p *parser) parseType(v any, namespace string) (*definition, error) {
	switch v := v.(type) {
	case string:
		return p.resolveName(v, namespace)
	case []any:
		d := &definition{kind: "union"}
		for _, branch := range v {
			b, err := p.parseType(branch, namespace)
			if err != nil {
				return nil, err
			}
			if b.kind == "union" {
				return nil, errors.New("a union holds another union")
			}
			d.branches = append(d.branches, b)
		}
		return d, nil
	case map[string]any:
		return p.parseObject(v, namespace)
	default:
		return nil, errors.New("a type is missing, or is not a name, an object or a union")
	}
}

func (p *parser) resolveName(name, namespace string) (*definition, error) {
	switch name {
	case "null", "boolean", "int", "long", "float", "double", "bytes", "string":
		return &definition{kind: name}, nil
	}
	for _, fullName := range []string{qualifyName(name, namespace), name} {
		if d := p.namedTypes[fullName]; d != nil {
			return d, nil
		}
	}
	return nil, fmt.Errorf("type %q is not defined", name)
}

func qualifyName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (p *parser) parseObject(o map[string]any, namespace string) (d *definition, err error) {
	switch kind := toString(o["type"]); kind {
	case "record", "error", "enum", "fixed":
		d, err = p.parseNamed(o, kind, namespace)
	case "array":
		d = &definition{kind: kind}
		d.items, err = p.parseType(o["items"], namespace)
	case "map":
		d = &definition{kind: kind}
		d.items, err = p.parseType(o["values"], namespace)
	default:
		d, err = p.parseType(o["type"], namespace)
		if kind == "" || err != nil || d.name != "" {
			return d, err
		}
	}
	if err != nil {
		return nil, err
	}
	d.logicalType, d.connectName = toString(o["logicalType"]), toString(o["connect.name"])
	d.precision, d.scale = toInt(o["precision"]), toInt(o["scale"])
	d.connectDefault = o["connect.default"]
	if parameters, ok := o["connect.parameters"].(map[string]any); ok && d.connectName == format.ConnectDecimal {
		d.scale = toInt(parameters["scale"])
		if d.precision == 0 {
			d.precision = toInt(parameters["connect.decimal.precision"])
		}
	}
	return d, nil
}

func (p *parser) parseNamed(o map[string]any, kind, namespace string) (*definition, error) {
	if toString(o["name"]) == "" {
		return nil, fmt.Errorf("a %s has no name", kind)
	}
	if declaredNamespace, ok := o["namespace"].(string); ok {
		namespace = declaredNamespace
	}
	d := &definition{kind: kind, name: qualifyName(toString(o["name"]), namespace), doc: toString(o["doc"])}
	namespace = d.name[:max(strings.LastIndexByte(d.name, '.'), 0)]
	p.namedTypes[d.name] = d
	for _, alias := range toStrings(o["aliases"]) {
		d.aliases = append(d.aliases, qualifyName(alias, namespace))
	}
	switch kind {
	case "enum":
		for _, symbol := range toStrings(o["symbols"]) {
			d.symbols = append(d.symbols, []byte(symbol))
		}
	case "fixed":
		d.size = toInt(o["size"])
		if d.size < 0 || o["size"] == nil {
			return nil, fmt.Errorf("fixed %s has no valid size", d.name)
		}
	default:
		d.kind = "record"
		return d, p.parseFields(d, o["fields"], namespace)
	}
	return d, nil
}

func (p *parser) parseFields(d *definition, v any, namespace string) error {
	fields, ok := v.([]any)
	if !ok {
		return fmt.Errorf("record %s has no list of fields", d.name)
	}
	seen := make(map[string]bool, len(fields))
	for _, field := range fields {
		o, _ := field.(map[string]any)
		name := toString(o["name"])
		if name == "" || seen[name] {
			return fmt.Errorf("record %s has a field with no name, or two with the same", d.name)
		}
		seen[name] = true
		typ, err := p.parseType(o["type"], namespace)
		if err != nil {
			return err
		}
		d.fields = append(d.fields, recordField{
			name: name, doc: toString(o["doc"]), aliases: toStrings(o["aliases"]),
			tags: toStrings(o["confluent:tags"]), defaultValue: o["default"], definition: typ,
		})
	}
	return nil
}

func toString(v any) string {
	s, _ := v.(string)
	return s
}

func toStrings(v any) (out []string) {
	list, _ := v.([]any)
	for _, item := range list {
		out = append(out, toString(item))
	}
	return out
}

// toInt converts a JSON number, or a numeric string as Connect writes. It returns 0 for any other value.
func toInt(v any) int {
	if number, ok := v.(json.Number); ok {
		v, _ = number.Float64()
	}
	if f, ok := v.(float64); ok && f > -1<<31 && f < 1<<31 {
		return int(f)
	}
	n, _ := strconv.ParseInt(toString(v), 10, 32)
	return int(n)
}
