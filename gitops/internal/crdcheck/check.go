package crdcheck

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/reverser/reverser/internal/object"
)

// maxNamePrefix is how much of a generateName the server keeps.
const maxNamePrefix = 58

// Check returns what the server would hold against creating the object under
// strict field validation. An error means that the schema is unusable.
func (s *Schema) Check(obj object.Object) ([]Finding, error) {
	v, err := s.judge(obj)
	return v.findings, err
}

type verdict struct {
	findings []Finding
	// rulesSkipped says that the object is too malformed for the server to run CEL on it.
	rulesSkipped bool
}

func (s *Schema) judge(original object.Object) (verdict, error) {
	c, err := s.compiled()
	if err != nil {
		return verdict{}, fmt.Errorf("the schema is unusable: %w", err)
	}
	var v verdict
	obj := runtime.DeepCopyJSON(original)
	meta, unknown, malformed := c.decode(obj)
	for _, path := range unknown {
		v.findings = append(v.findings, unknownField(original, path))
	}
	errs := field.ErrorList{malformed}
	if malformed == nil {
		errs = s.validate(c, obj, meta)
	}
	for _, err := range errs {
		v.findings = append(v.findings, findingOf(original, err))
	}
	if v.rulesSkipped = malformed != nil || slices.ContainsFunc(errs, stopsRules); !v.rulesSkipped && c.rules != nil {
		// The cost limits bound the time that this takes.
		errs, _ = c.rules.Validate(context.Background(), nil, c.structure, obj, nil, celconfig.RuntimeCELCostBudget)
		for _, err := range errs {
			f := findingOf(original, err)
			f.fromRule, f.computed = true, !c.messages[err.Detail]
			v.findings = append(v.findings, f)
		}
	}
	slices.SortFunc(v.findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	})
	return v, nil
}

// decode does to an object what the server does while reading a request: it prunes, then fills in defaults.
func (c *compiled) decode(obj object.Object) (meta *metav1.ObjectMeta, unknown []string, malformed *field.Error) {
	meta, found, unknown, err := objectmeta.GetObjectMetaWithOptions(obj, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return nil, nil, field.Invalid(field.NewPath("metadata"), field.OmitValueType{}, err.Error())
	}
	if !found {
		meta = &metav1.ObjectMeta{}
	}
	unknown = append(unknown, pruning.PruneWithOptions(obj, c.structure, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	defaulting.PruneNonNullableNullsWithoutDefaults(obj, c.structure)
	malformed, embedded := objectmeta.CoerceWithOptions(nil, obj, c.structure, false, objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
	defaulting.Default(obj, c.structure)
	return meta, append(unknown, embedded...), malformed
}

// validate is all of the server's validation but CEL.
func (s *Schema) validate(c *compiled, obj object.Object, meta *metav1.ObjectMeta) field.ErrorList {
	if s.traits.StatusSubresource {
		delete(obj, "status")
	}
	s.completeMeta(meta)
	at := field.NewPath("metadata")
	if err := objectmeta.SetObjectMeta(obj, meta); err != nil {
		return field.ErrorList{field.Invalid(at, field.OmitValueType{}, err.Error())}
	}
	return slices.Concat(
		metavalidation.ValidateObjectMeta(meta, !s.traits.ClusterScoped, metavalidation.NameIsDNSSubdomain, at),
		validation.ValidateCustomResource(nil, obj, c.values),
		s.validateScale(obj),
		objectmeta.Validate(context.Background(), nil, obj, c.structure, false),
		listtype.ValidateListSetsAndMaps(nil, c.structure, obj),
	)
}

// completeMeta fills in what the client and the server would.
func (s *Schema) completeMeta(meta *metav1.ObjectMeta) {
	meta.Generation, meta.ManagedFields = 1, nil
	if meta.Namespace = cmp.Or(meta.Namespace, metav1.NamespaceDefault); s.traits.ClusterScoped {
		meta.Namespace = ""
	}
	if prefix := meta.GenerateName; meta.Name == "" && prefix != "" {
		meta.Name = prefix[:min(len(prefix), maxNamePrefix)] + "xxxxx"
	}
}

// validateScale is the one check that is not the server's code: that is private
// to a package which would bring in etcd and gRPC.
func (s *Schema) validateScale(obj object.Object) (errs field.ErrorList) {
	if s.scale == nil {
		return nil
	}
	keys := func(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }
	for _, path := range []string{s.scale.SpecReplicasPath, s.scale.StatusReplicasPath} {
		switch count, _, err := unstructured.NestedInt64(obj, keys(path)...); {
		case err != nil:
			errs = append(errs, field.Invalid(field.NewPath(path), count, err.Error()))
		case count < 0:
			errs = append(errs, field.Invalid(field.NewPath(path), count, "should be a non-negative integer"))
		case count > math.MaxInt32:
			errs = append(errs, field.Invalid(field.NewPath(path), count, fmt.Sprint("should be less than or equal to ", math.MaxInt32)))
		}
	}
	if path := s.scale.LabelSelectorPath; path != nil {
		if selector, _, err := unstructured.NestedString(obj, keys(*path)...); err != nil {
			errs = append(errs, field.Invalid(field.NewPath(*path), selector, err.Error()))
		}
	}
	return errs
}

func stopsRules(err *field.Error) bool {
	switch err.Type {
	case field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid:
		return true
	}
	return false
}
