// Package config reads resources from the config file and from the shorthand flags.
package config

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/reverser/reverser/api/v1alpha3"
	"github.com/reverser/reverser/control/internal/plan"
)

// header is what every document starts with.
type header struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
}

type secret struct {
	header
	Type       string            `json:"type"`
	Immutable  bool              `json:"immutable"`
	Data       map[string][]byte `json:"data"`
	StringData map[string]string `json:"stringData"`
}

type configMap struct {
	header
	Immutable  bool              `json:"immutable"`
	Data       map[string]string `json:"data"`
	BinaryData map[string][]byte `json:"binaryData"`
}

// parser holds the part of a file that has been read.
type parser struct {
	dir, namespace string
	resources      plan.Resources
	seen           map[string]bool
}

// Parse reads a config file: YAML documents of the same kinds as in the cluster, and
// Secrets and ConfigMaps. Any fault fails the whole file. Relative paths of
// repositories start at the file's folder.
func Parse(name string, content []byte, namespace string) (plan.Resources, error) {
	p := parser{
		dir: filepath.Dir(name), namespace: namespace, seen: map[string]bool{},
		resources: plan.Resources{Source: plan.File, Data: map[plan.Ref]map[string][]byte{}},
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content)))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return p.resources, nil
		}
		if err != nil {
			err = errors.New("a line that starts with --- must hold nothing else")
		} else {
			err = p.add(document)
		}
		if err != nil {
			return plan.Resources{}, fmt.Errorf("%s, document %d: %w", name, number, err)
		}
	}
}

func (p *parser) add(document []byte) error {
	raw, err := yaml.YAMLToJSONStrict(document)
	if err != nil {
		return withoutValues(err)
	}
	if string(raw) == "null" {
		return nil
	}
	var h header
	if err := kjson.UnmarshalCaseSensitivePreserveInts(raw, &h); err != nil || h.Kind == "" {
		return errors.New("it is not a resource; give it apiVersion, kind and metadata.name")
	}
	id := strings.TrimSpace(h.Kind + " " + h.Metadata.Name)
	if err = p.checkHeader(h, id); err == nil {
		err = p.decode(h, raw)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", id, err)
	}
	return nil
}

func (p *parser) checkHeader(h header, id string) error {
	apiVersion := v1alpha3.GroupVersion.String()
	switch h.Kind {
	case plan.Secret, plan.ConfigMap:
		apiVersion = "v1"
	case "GitProvider", "GitTarget", "WatchRule":
	default:
		return errors.New("the file holds only the kinds GitProvider, GitTarget, WatchRule, Secret and ConfigMap")
	}
	switch {
	case h.APIVersion != apiVersion:
		return fmt.Errorf("apiVersion must be %s", apiVersion)
	case len(validation.IsDNS1123Subdomain(h.Metadata.Name)) > 0:
		return errors.New("metadata.name must be given, in lower-case letters, digits, - and dots")
	case h.Metadata.Namespace != "" && h.Metadata.Namespace != p.namespace:
		return fmt.Errorf("it is for namespace %s and the appliance serves %s; remove metadata.namespace, or change --namespace", h.Metadata.Namespace, p.namespace)
	case p.seen[id]:
		return errors.New("it is defined twice; rename or remove one")
	}
	p.seen[id] = true
	return nil
}

func (p *parser) decode(h header, raw []byte) error {
	// What a server once set, in a document that was exported from it, means nothing here.
	meta := metav1.ObjectMeta{Name: h.Metadata.Name, Namespace: p.namespace}
	r := &p.resources
	switch h.Kind {
	case "GitProvider":
		provider := &v1alpha3.GitProvider{}
		r.Providers = append(r.Providers, provider)
		return strictly(raw, provider, func() error {
			provider.ObjectMeta, provider.Spec.URL = meta, absolute(p.dir, provider.Spec.URL)
			provider.Default()
			return provider.ValidateLocal()
		})
	case "GitTarget":
		target := &v1alpha3.GitTarget{}
		r.Targets = append(r.Targets, target)
		return strictly(raw, target, func() error {
			target.ObjectMeta = meta
			target.Default()
			return target.Validate()
		})
	case "WatchRule":
		rule := &v1alpha3.WatchRule{}
		r.Rules = append(r.Rules, rule)
		return strictly(raw, rule, func() error {
			rule.ObjectMeta = meta
			return rule.Validate()
		})
	case plan.Secret:
		var s secret
		return strictly(raw, &s, func() error { return p.addData(h, s.Data, s.StringData) })
	default:
		var c configMap
		return strictly(raw, &c, func() error { return p.addData(h, c.BinaryData, c.Data) })
	}
}

func (p *parser) addData(h header, binary map[string][]byte, texts map[string]string) error {
	values := map[string][]byte{}
	maps.Copy(values, binary)
	for key, text := range texts {
		values[key] = []byte(text)
	}
	p.resources.Data[plan.Ref{Kind: h.Kind, Name: h.Metadata.Name}] = values
	return nil
}

// strictly decodes JSON in which every field is known, and then calls next.
func strictly[T any](raw []byte, into *T, next func() error) error {
	unknown, err := kjson.UnmarshalStrict(raw, into)
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	if len(unknown) > 0 {
		return fmt.Errorf("%w; correct or remove it", unknown[0])
	}
	return next()
}

var (
	yamlLine   = regexp.MustCompile(`line \d+: [a-z][-a-z ':,]*`)
	yamlRepeat = regexp.MustCompile(`line \d+: key "[-\w./]*" already set`)
)

// withoutValues keeps of a YAML error only what cannot be the file's content, which may be a password.
func withoutValues(err error) error {
	for _, safe := range []*regexp.Regexp{yamlRepeat, yamlLine} {
		if found := safe.FindString(err.Error()); found != "" {
			return fmt.Errorf("it is not valid YAML: %s", strings.TrimSpace(found))
		}
	}
	return errors.New("it is not valid YAML; check its indentation, and quote values that start with *, ! or &")
}

// absolute anchors a relative path, so that it means one repository wherever the appliance is started.
func absolute(dir, url string) string {
	if url == "" || filepath.IsAbs(url) || strings.Contains(url, ":") && !strings.HasPrefix(url, ".") {
		return url
	}
	if path, err := filepath.Abs(filepath.Join(dir, url)); err == nil {
		return path
	}
	return url
}
