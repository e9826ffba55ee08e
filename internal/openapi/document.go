package openapi

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

const (
	referencePrefix = "#/components/schemas/"
	quantityName    = "io.k8s.apimachinery.pkg.api.resource.Quantity"
	intOrStringName = "io.k8s.apimachinery.pkg.util.intstr.IntOrString"
	// quantityPattern starts the pattern that controller-gen gives a resource.Quantity.
	quantityPattern = `^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|`
)

// document holds the named schemas of one group and version, still undecoded.
type document struct {
	schemas map[string]json.RawMessage
	byKind  map[groupVersionKind]string
}

type groupVersionKind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// readDocument streams past the paths, which are most of a document.
func readDocument(body io.Reader) (*document, error) {
	doc := &document{schemas: map[string]json.RawMessage{}, byKind: map[groupVersionKind]string{}}
	dec := json.NewDecoder(body)
	skip := func(string) error { return dec.Decode(&skipped{}) }
	err := eachEntry(dec, func(section string) error {
		switch section {
		case "paths":
			return eachEntry(dec, skip)
		case "components":
			return eachEntry(dec, func(component string) error {
				if component != "schemas" {
					return skip(component)
				}
				return eachEntry(dec, func(name string) error { return doc.readSchema(dec, name) })
			})
		}
		return skip(section)
	})
	return doc, err
}

type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// eachEntry calls read for each key of the next object; read must consume the value.
func eachEntry(dec *json.Decoder, read func(key string) error) error {
	open, err := dec.Token()
	if err != nil || open == nil {
		return err
	}
	if open != json.Delim('{') {
		return errors.New("a JSON object was expected")
	}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if err := read(key); err != nil {
			return err
		}
	}
	_, err = dec.Token()
	return err
}

func (d *document) readSchema(dec *json.Decoder, name string) error {
	var raw json.RawMessage
	if err := dec.Decode(&raw); err != nil {
		return err
	}
	var head struct {
		Kinds []groupVersionKind `json:"x-kubernetes-group-version-kind"`
	}
	if err := json.Unmarshal(raw, &head); err != nil {
		return err
	}
	d.schemas[name] = raw
	for _, kind := range head.Kinds {
		d.byKind[kind] = name
	}
	return nil
}

func (d *document) schemaOf(t store.Type) (store.Schema, error) {
	name, found := d.byKind[groupVersionKind{t.Group, t.Version, t.Kind}]
	if !found {
		return store.Schema{}, ErrNotPublished
	}
	in := inliner{doc: d}
	root := in.named(name)
	return store.Schema{Custom: name == customName(t), OpenAPI: object.Encode(root)}, in.err
}

// customName is what the server calls a CRD's schema. Types that are compiled into
// a server are named after their Go package instead.
func customName(t store.Type) string {
	parts := strings.Split(t.Group, ".")
	slices.Reverse(parts)
	return strings.Join(append(parts, t.Version, t.Kind), ".")
}

// inliner makes one self-contained schema.
type inliner struct {
	doc *document
	// open names the schemas being inlined, to cut those that contain themselves.
	open []string
	err  error
}

func (in *inliner) named(name string) object.Object {
	switch raw := in.doc.schemas[name]; {
	case name == quantityName:
		return object.Object{"format": "quantity", "x-kubernetes-int-or-string": true}
	case name == intOrStringName:
		return object.Object{"x-kubernetes-int-or-string": true}
	case raw == nil || slices.Contains(in.open, name):
		return object.Object{"x-kubernetes-preserve-unknown-fields": true}
	default:
		schema, err := object.Decode(raw)
		if err != nil || schema == nil {
			in.err = errors.New("the schema " + name + " is unreadable")
			return object.Object{}
		}
		in.open = append(in.open, name)
		defer func() { in.open = in.open[:len(in.open)-1] }()
		return in.inline(schema)
	}
}

// inline rewrites a freshly decoded schema in place. It enters only the keywords
// that hold schemas, since a property or a default may be called "description" too.
func (in *inliner) inline(schema object.Object) object.Object {
	reference := takeReference(schema)
	for keyword, value := range schema {
		switch keyword {
		case "description", "title", "example", "externalDocs", "x-kubernetes-group-version-kind", "x-kubernetes-selectable-fields":
			delete(schema, keyword)
		case "properties":
			properties, _ := value.(object.Object)
			for name, property := range properties {
				properties[name] = in.nested(property)
			}
		case "items", "additionalProperties", "not", "allOf", "anyOf", "oneOf":
			schema[keyword] = in.nested(value)
		}
	}
	if schema["x-kubernetes-int-or-string"] == true && strings.HasPrefix(object.String(schema, "pattern"), quantityPattern) {
		schema["format"] = "quantity"
	}
	if reference == "" {
		return schema
	}
	target := in.named(strings.TrimPrefix(reference, referencePrefix))
	maps.Copy(target, schema)
	return target
}

func (in *inliner) nested(value any) any {
	switch value := value.(type) {
	case object.Object:
		return in.inline(value)
	case []any:
		for i, item := range value {
			value[i] = in.nested(item)
		}
	}
	return value
}

// takeReference removes a $ref, or the allOf that wraps one to give it a default.
// Any other allOf is validation, and stays.
func takeReference(schema object.Object) string {
	if all, _ := schema["allOf"].([]any); len(all) == 1 {
		if only, _ := all[0].(object.Object); only["$ref"] != nil {
			delete(schema, "allOf")
			return object.String(only, "$ref")
		}
	}
	reference := object.String(schema, "$ref")
	delete(schema, "$ref")
	return reference
}
