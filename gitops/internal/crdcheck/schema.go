// Package crdcheck says whether an API server would accept a custom resource.
// The judging is done by the server's own libraries; this package gives them a
// schema, from a CRD or from a cluster's OpenAPI, and calls them in the server's order.
package crdcheck

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/reverser/reverser/internal/object"
)

// Schema judges one version of one kind. It is compiled on first use, since a
// folder of CRDs has many versions that nothing uses, and CEL costs megabytes.
type Schema struct {
	traits   Traits
	scale    *apiextensionsv1.CustomResourceSubresourceScale
	compiled func() (*compiled, error)
}

// Traits are what an OpenAPI schema does not say about its type.
type Traits struct {
	ClusterScoped bool
	// StatusSubresource makes the server drop the status of what is applied.
	StatusSubresource bool
	// Existing leaves out the rules with optionalOldSelf, which would take the object for a new one.
	Existing bool
	Server   Server
}

// Server is the release of an API server. The zero value stands for 1.34 and 1.35.
type Server struct {
	// boundsNumbers says that a number must fit its format, such as int32.
	boundsNumbers bool
}

// ParseServer reads a version such as 1.36 or v1.34.2-gke.1.
func ParseServer(text string) (Server, error) {
	release, err := version.ParseGeneric(text)
	if err != nil {
		return Server{}, fmt.Errorf("%q is not a Kubernetes version; write it as 1.34", text)
	}
	return Server{boundsNumbers: release.AtLeast(version.MajorMinor(1, 36))}, nil
}

// dropIgnoredFormat takes out a format that this server pays no heed to.
func (s Server) dropIgnoredFormat(schema *spec.Schema) error {
	if !s.boundsNumbers && (schema.Type.Contains("integer") || schema.Type.Contains("number")) {
		schema.Format = ""
	}
	return validation.StripUnsupportedFormatsPostProcessorForVersion(environment.DefaultCompatibilityVersion())(schema)
}

type compiled struct {
	structure *structural.Structural
	values    validation.SchemaValidator
	// rules is nil if the schema has none.
	rules *cel.Validator
	// messages are the rules' fixed messages. Any other is computed, and may quote values.
	messages map[string]bool
}

// Definition is a CustomResourceDefinition.
type Definition struct {
	Group, Kind string
	// Served lists the versions that can be applied.
	Served  []string
	schemas map[string]*Schema
}

// FromCRD reads a document, if it is a whole CustomResourceDefinition and not, say, a patch to one.
func FromCRD(doc object.Object, server Server) (*Definition, bool) {
	spec := object.Map(doc, "spec")
	d := &Definition{Group: object.String(spec, "group"), Kind: object.String(spec, "names", "kind"), schemas: map[string]*Schema{}}
	versions, _ := spec["versions"].([]any)
	if doc["apiVersion"] != "apiextensions.k8s.io/v1" || doc["kind"] != "CustomResourceDefinition" || d.Group == "" || d.Kind == "" || len(versions) == 0 {
		return nil, false
	}
	for _, item := range versions {
		if version, _ := item.(object.Object); version["served"] == true {
			name := object.String(version, "name")
			d.Served, d.schemas[name] = append(d.Served, name), fromVersion(version, Traits{ClusterScoped: spec["scope"] == "Cluster", Server: server})
		}
	}
	return d, true
}

// Schema returns that of a version, or nil if the version is not served.
func (d *Definition) Schema(version string) *Schema { return d.schemas[version] }

func fromVersion(version object.Object, traits Traits) *Schema {
	traits.StatusSubresource = object.Map(version, "subresources", "status") != nil
	s := &Schema{traits: traits}
	if scale := object.Map(version, "subresources", "scale"); scale != nil {
		s.scale = &apiextensionsv1.CustomResourceSubresourceScale{
			SpecReplicasPath: object.String(scale, "specReplicasPath"), StatusReplicasPath: object.String(scale, "statusReplicasPath"),
		}
		if selector := object.String(scale, "labelSelectorPath"); selector != "" {
			s.scale.LabelSelectorPath = &selector
		}
	}
	s.compiled = sync.OnceValues(func() (*compiled, error) {
		return s.compile(object.Encode(object.Map(version, "schema", "openAPIV3Schema")))
	})
	return s
}

// FromOpenAPI takes a custom type's schema as a cluster publishes it, with references inlined.
func FromOpenAPI(published []byte, traits Traits) *Schema {
	s := &Schema{traits: traits}
	s.compiled = sync.OnceValues(func() (*compiled, error) {
		root, err := object.Decode(published)
		if err != nil {
			return nil, err
		}
		if root["properties"] == nil {
			// That is how a CRD from before structural schemas is published, and nothing is pruned from those.
			root = object.Object{"type": "object", "x-kubernetes-preserve-unknown-fields": true}
		}
		unpublish(root, true)
		return s.compile(object.Encode(root))
	})
	return s
}

// unpublish takes out what was added to a CRD's schema on its way to us.
func unpublish(schema object.Object, isRoot bool) {
	if schema == nil {
		return
	}
	if schema["format"] == "quantity" && schema["x-kubernetes-int-or-string"] == true {
		delete(schema, "format")
	}
	properties := object.Map(schema, "properties")
	if properties["metadata"] != nil && (isRoot || schema["x-kubernetes-embedded-resource"] == true) {
		properties["metadata"] = object.Object{"type": "object"}
	}
	for name := range properties {
		unpublish(object.Map(properties, name), false)
	}
	unpublish(object.Map(schema, "items"), false)
	unpublish(object.Map(schema, "additionalProperties"), false)
}

func (s *Schema) compile(raw []byte) (*compiled, error) {
	var external apiextensionsv1.JSONSchemaProps
	if err := json.Unmarshal(raw, &external); err != nil {
		return nil, err
	}
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, &props, nil); err != nil {
		return nil, err
	}
	structure, err := structural.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	if errs := structural.ValidateStructural(nil, structure); len(errs) > 0 {
		return nil, fmt.Errorf("it is not structural: %w", errs[0])
	}
	c := &compiled{structure: structure.DeepCopy(), messages: map[string]bool{}}
	if err := defaulting.PruneDefaults(c.structure); err != nil {
		return nil, err
	}
	var values spec.Schema
	if err := validation.ConvertJSONSchemaPropsWithPostProcess(&props, &values, s.traits.Server.dropIgnoredFormat); err != nil {
		return nil, err
	}
	c.values = validation.NewSchemaValidatorFromOpenAPI(&values)
	visitor := structural.Visitor{Structural: func(node *structural.Structural) bool {
		node.XValidations = slices.DeleteFunc(slices.Clone(node.XValidations), func(rule apiextensionsv1.ValidationRule) bool {
			return s.traits.Existing && rule.OptionalOldSelf != nil && *rule.OptionalOldSelf
		})
		for _, rule := range node.XValidations {
			c.messages[strings.TrimSpace(rule.Message)], c.messages["failed rule: "+strings.TrimSpace(rule.Rule)] = true, true
		}
		return true
	}}
	visitor.Visit(c.structure)
	c.rules = cel.NewValidator(c.structure, true, celconfig.PerCallLimit)
	return c, nil
}
