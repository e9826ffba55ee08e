package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/reverser/reverser/gitops/internal/crdcheck"
	"github.com/reverser/reverser/gitops/internal/folder"
	"github.com/reverser/reverser/internal/openapi"
	"github.com/reverser/reverser/store"
)

const (
	discoveryTimeout = 30 * time.Second
	maxDiscoverySize = 16 << 20
)

// checkSchemas finds the schema for each checked document.
type checkSchemas struct {
	server crdcheck.Server
	given  map[metav1.GroupKind]*crdcheck.Definition
	// found are the definitions among the checked files. Two environments may each have their own.
	found   map[metav1.GroupKind][]foundDefinition
	cluster *clusterSchemas
}

type foundDefinition struct {
	*crdcheck.Definition
	home string
}

func newCheckSchemas(ctx context.Context, options CheckOptions) (s *checkSchemas, err error) {
	s = &checkSchemas{given: map[metav1.GroupKind]*crdcheck.Definition{}, found: map[metav1.GroupKind][]foundDefinition{}}
	release := options.KubernetesVersion
	if options.Cluster != nil {
		var info version.Info
		if s.cluster, err = newClusterSchemas(options.Cluster); err == nil {
			err = s.cluster.get(ctx, "version", &info)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot get schemas from the cluster: %w", err)
		}
		release = cmp.Or(release, info.GitVersion)
	}
	if release != "" {
		if s.server, err = crdcheck.ParseServer(release); err != nil {
			return nil, err
		}
	}
	for _, path := range options.CRDs {
		if err := s.read(path); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// read takes the definitions in a file or under a folder, which may be a chart.
func (s *checkSchemas) read(root string) error {
	count := 0
	start := root
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		start += string(filepath.Separator) // enters a link to a folder
	}
	err := filepath.WalkDir(start, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "templates" && isChart(filepath.Dir(name))):
			return fs.SkipDir
		case entry.IsDir() || name != root && !folder.HasManifestName(name):
			return nil
		}
		file, err := readManifestFile(name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		for _, doc := range file.Documents() {
			if d, ok := crdcheck.FromCRD(doc.Value, s.server); ok {
				s.given[metav1.GroupKind{Group: d.Group, Kind: d.Kind}] = d
				count++
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("cannot read the CRDs: %w", err)
	}
	if count == 0 {
		return fmt.Errorf("%s holds no CustomResourceDefinition of apiextensions.k8s.io/v1; name a file or folder that does", root)
	}
	return nil
}

// offer takes a checked document if it is a definition.
func (s *checkSchemas) offer(m *manifest) {
	if d, ok := crdcheck.FromCRD(m.value, s.server); ok {
		kind := metav1.GroupKind{Group: d.Group, Kind: d.Kind}
		s.found[kind] = append(s.found[kind], foundDefinition{d, m.home()})
	}
}

// of returns a document's schema or, without one, what is known of its API group.
func (s *checkSchemas) of(ctx context.Context, m *manifest) (*crdcheck.Schema, knownGroup, error) {
	want := typeOf(m.value)
	kind := metav1.GroupKind{Group: want.Group, Kind: want.Kind}
	d := s.given[kind]
	if found := s.found[kind]; d == nil && len(found) > 0 {
		home := m.home()
		d = slices.MaxFunc(found, func(a, b foundDefinition) int { return sharedDepth(a.home, home) - sharedDepth(b.home, home) }).Definition
	}
	if d != nil {
		return d.Schema(want.Version), knownGroup{d.Kind: d.Served}, nil
	}
	if s.cluster == nil {
		return nil, nil, nil // files may hold only some of a group's CRDs
	}
	group := knownGroup{}
	schema, err := s.cluster.of(ctx, want, s.server, group)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot get schemas from the cluster: %w", err)
	}
	return schema, group, nil
}

// sharedDepth counts the leading elements that two paths have in common.
func sharedDepth(a, b string) (depth int) {
	x, y := strings.Split(filepath.ToSlash(a), "/"), strings.Split(filepath.ToSlash(b), "/")
	for depth < min(len(x), len(y)) && x[depth] == y[depth] {
		depth++
	}
	return depth
}

// clusterSchemas asks a cluster about each group and each type once.
type clusterSchemas struct {
	http    *http.Client
	base    *url.URL
	openapi *openapi.Client

	groups  map[string][]servedType
	schemas map[store.Type]*crdcheck.Schema
}

type servedType struct {
	store.Type
	traits crdcheck.Traits
}

func newClusterSchemas(config *rest.Config) (c *clusterSchemas, err error) {
	c = &clusterSchemas{groups: map[string][]servedType{}, schemas: map[store.Type]*crdcheck.Schema{}}
	if c.openapi, err = openapi.New(config); err != nil {
		return nil, err
	}
	if c.base, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	c.http, err = rest.HTTPClientFor(config)
	return c, err
}

// of also adds to group the kinds that the cluster serves in it.
func (c *clusterSchemas) of(ctx context.Context, want store.Type, server crdcheck.Server, group knownGroup) (schema *crdcheck.Schema, err error) {
	// A CRD's group has a dot. Checking its form also keeps a file's text from steering the request.
	if !strings.Contains(want.Group, ".") || len(validation.IsDNS1123Subdomain(want.Group)) > 0 {
		return nil, nil
	}
	types, known := c.groups[want.Group]
	if !known {
		if types, err = c.discover(ctx, want.Group); err != nil {
			return nil, err
		}
		c.groups[want.Group] = types
	}
	for _, t := range types {
		group[t.Kind] = append(group[t.Kind], t.Version)
		if t.Kind == want.Kind && t.Version == want.Version {
			t.traits.Server = server
			return c.schema(ctx, t)
		}
	}
	return nil, nil
}

// schema returns nil for a type that no CRD defines.
func (c *clusterSchemas) schema(ctx context.Context, t servedType) (*crdcheck.Schema, error) {
	schema, known := c.schemas[t.Type]
	if !known {
		published, err := c.openapi.Schema(ctx, t.Type, store.Schema{})
		if err != nil && !errors.Is(err, openapi.ErrNotPublished) {
			return nil, err
		}
		if published.Custom {
			schema = crdcheck.FromOpenAPI(published.OpenAPI, t.traits)
		}
		c.schemas[t.Type] = schema
	}
	return schema, nil
}

func (c *clusterSchemas) discover(ctx context.Context, name string) (types []servedType, err error) {
	var group metav1.APIGroup
	if err := c.get(ctx, "apis/"+name, &group); err != nil {
		return nil, err
	}
	for _, version := range group.Versions {
		var list metav1.APIResourceList
		if err := c.get(ctx, "apis/"+version.GroupVersion, &list); err != nil {
			return nil, err
		}
		for _, r := range list.APIResources {
			if !strings.Contains(r.Name, "/") {
				hasStatus := slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/status" })
				types = append(types, servedType{
					store.Type{Group: name, Version: version.Version, Resource: r.Name, Kind: r.Kind},
					crdcheck.Traits{ClusterScoped: !r.Namespaced, StatusSubresource: hasStatus},
				})
			}
		}
	}
	return types, nil
}

// get reads a discovery document, and leaves into alone if there is none. The
// discovery client would link every built-in type into the binary.
func (c *clusterSchemas) get(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base.JoinPath(path).String(), nil)
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return fmt.Errorf("%w; check the kubeconfig, or give the CRDs as files", err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return json.NewDecoder(io.LimitReader(response.Body, maxDiscoverySize)).Decode(into)
	case http.StatusNotFound:
		return nil
	}
	return fmt.Errorf("the API server answered %s for /%s; check the kubeconfig's credentials, or give the CRDs as files", response.Status, path)
}
