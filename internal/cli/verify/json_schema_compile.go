package verify

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/frazil-io/frazil/internal/schema"
)

func compileJSONSchema(src schema.Source) decoder {
	c := schemaCompiler{documents: map[string]any{}, resources: map[string]resource{}, compiled: map[string]*subschema{}}
	documents := append([]schema.Reference{{Text: src.Text}}, src.References...)
	for _, document := range documents {
		parsed, err := parseJSON([]byte(document.Text))
		if err != nil {
			return newFailingDecoder(errRejected)
		}
		c.documents[document.Name] = parsed
		c.indexResources(parsed, resolveURI(rootURI, document.Name), true)
	}
	root := c.compileReference("", rootURI)
	return decoder{language: declaredJSON, read: func(payload, _ []byte) (any, error) {
		value, err := parseJSON(payload)
		return applySubschemas(value, []*subschema{root}), err
	}}
}

// rootURI is the base URI of a schema that has no $id.
const rootURI = "schema:///"

// resolveURI resolves reference against base. It returns an invalid reference unchanged.
func resolveURI(base, reference string) string {
	baseURL, err := url.Parse(base)
	if err != nil {
		return reference
	}
	baseURL.Fragment = ""
	resolved, err := baseURL.Parse(reference)
	if err != nil {
		return reference
	}
	return resolved.String()
}

// getResourceURI returns the base URI inside node, whose parent has the base URI base.
func getResourceURI(node any, base string) string {
	return resolveURI(base, cmp.Or(getMember[string](node, "$id"), getMember[string](node, "id"))) // draft 4 has no $
}

// A resource is a subschema that a URI identifies, with the base URI of its parent.
type resource struct {
	node any
	base string
}

// A schemaCompiler resolves $ref within a schema and its references.
type schemaCompiler struct {
	// documents are by the name that the registry gives a reference, which is the literal text of a $ref.
	documents map[string]any
	resources map[string]resource
	compiled  map[string]*subschema // by URI
}

func (c *schemaCompiler) indexResources(node any, base string, isDocument bool) {
	uri := getResourceURI(node, base)
	names := []string{uri}
	if anchor := getMember[string](node, "$anchor"); anchor != "" {
		names = append(names, resolveURI(uri, "#"+anchor))
	}
	if isDocument {
		names = append(names, base)
	}
	for _, name := range names {
		if _, exists := c.resources[name]; !exists {
			c.resources[name] = resource{node, base}
		}
	}
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			c.indexResources(child, uri, false)
		}
	case map[string]any:
		for _, child := range node {
			c.indexResources(child, uri, false)
		}
	}
}

// compileReference returns an empty subschema for a reference that has no target.
func (c *schemaCompiler) compileReference(reference, base string) *subschema {
	uri := resolveURI(base, reference)
	if c.compiled[uri] != nil {
		return c.compiled[uri]
	}
	s := new(subschema)
	c.compiled[uri] = s // before its content, which may refer to it
	target, isResource := c.resources[uri]
	if !isResource {
		document, _, _ := strings.Cut(uri, "#")
		name, pointer, _ := strings.Cut(reference, "#")
		target, isResource = c.resources[document]
		if !isResource {
			target = resource{c.documents[name], resolveURI(rootURI, name)}
		}
		target = followPointer(target, pointer)
	}
	*s = *c.compileSubschema(target.node, target.base)
	return s
}

var pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

// followPointer evaluates a JSON Pointer in a URI's fragment.
func followPointer(target resource, pointer string) resource {
	if unescaped, err := url.PathUnescape(pointer); err == nil {
		pointer = unescaped
	}
	for _, step := range strings.Split(pointer, "/")[1:] {
		child := getMember[any](target.node, pointerUnescaper.Replace(step))
		items, _ := target.node.([]any)
		if index, err := strconv.Atoi(step); err == nil && index >= 0 && index < len(items) {
			child = items[index]
		}
		target = resource{child, getResourceURI(target.node, target.base)}
	}
	return target
}

func (c *schemaCompiler) compileSubschema(node any, base string) *subschema {
	base = getResourceURI(node, base)
	s := &subschema{annotation: annotation{
		connect: newConnectType(getMember[string](node, "connect.type"), getMember[string](node, "title"), getMember[any](node, "connect.parameters")),
		format:  map[string]temporalKind{"date": calendarDate, "date-time": zonedTimestamp}[getMember[string](node, "format")],
	}}
	if reference := getMember[string](node, "$ref"); reference != "" {
		s.allOf = append(s.allOf, c.compileReference(reference, base))
	}
	for _, child := range getMember[[]any](node, "allOf") {
		s.allOf = append(s.allOf, c.compileSubschema(child, base))
	}
	for _, child := range slices.Concat(getMember[[]any](node, "oneOf"), getMember[[]any](node, "anyOf")) {
		if getMember[string](child, "type") != "null" {
			s.choices = append(s.choices, c.compileSubschema(child, base))
		}
	}
	s.properties = map[string]*subschema{}
	for name, child := range getMember[map[string]any](node, "properties") {
		s.properties[name] = c.compileSubschema(child, base)
	}
	if child := getMember[map[string]any](node, "items"); child != nil {
		s.items = c.compileSubschema(child, base)
	}
	if child := getMember[map[string]any](node, "additionalProperties"); child != nil {
		s.additionalProperties = c.compileSubschema(child, base)
	}
	return s
}
