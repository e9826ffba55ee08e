package watcher

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	apidiscovery "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reverser/reverser/store"
)

const acceptAggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"

// resource is one served version of a type.
type resource struct {
	store.Type
	singular   string
	shortNames []string
	categories []string
	namespaced bool
	watchable  bool
}

// catalog is what the API server serves, in its order of preference. It is never changed.
type catalog struct {
	resources []resource
	// failing lists the group versions that did not answer.
	failing []string
}

func (c *catalog) serves(typeKey string) bool {
	return slices.ContainsFunc(c.resources, func(r resource) bool { return r.Key() == typeKey })
}

// fail notes a group version that did not answer, and keeps what was known of it.
func (c *catalog) fail(group, version string, previous catalog) {
	c.failing = append(c.failing, group+"/"+version)
	for _, r := range previous.resources {
		if r.Group == group && r.Version == version {
			c.resources = append(c.resources, r)
		}
	}
}

// discoverer keeps the catalog current. It is used by one goroutine.
type discoverer struct {
	client       *client
	core, groups discoveryRoot
}

type discoveryRoot struct {
	etag string
	catalog
}

// refresh costs two empty answers when nothing changed.
func (d *discoverer) refresh(ctx context.Context) (*catalog, error) {
	if err := d.core.refresh(ctx, d.client, "/api"); err != nil {
		return nil, err
	}
	if err := d.groups.refresh(ctx, d.client, "/apis"); err != nil {
		return nil, err
	}
	return &catalog{resources: slices.Concat(d.core.resources, d.groups.resources), failing: slices.Concat(d.core.failing, d.groups.failing)}, nil
}

// discoveryDocument is the union of what /api and /apis answer with and without aggregated discovery.
type discoveryDocument struct {
	Kind     string                           `json:"kind"`
	Items    []apidiscovery.APIGroupDiscovery `json:"items"`
	Versions []string                         `json:"versions"`
	Groups   []metav1.APIGroup                `json:"groups"`
}

func (r *discoveryRoot) refresh(ctx context.Context, c *client, path string) error {
	reqCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	header := http.Header{"Accept": {acceptAggregated}}
	if r.etag != "" {
		header.Set("If-None-Match", r.etag)
	}
	resp, err := c.open(reqCtx, path, nil, header)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotModified {
		return nil
	}
	var doc discoveryDocument
	if err := json.NewDecoder(resp.Body).Decode(&doc); err != nil {
		return err
	}
	if doc.Kind == "APIGroupDiscoveryList" {
		r.catalog, r.etag = fromAggregated(doc.Items, r.catalog), resp.Header.Get("ETag")
	} else {
		r.catalog, r.etag = fromGroups(ctx, c, doc, r.catalog), ""
	}
	return nil
}

func fromAggregated(groups []apidiscovery.APIGroupDiscovery, previous catalog) catalog {
	var found catalog
	for _, group := range groups {
		for _, version := range group.Versions {
			if version.Freshness == apidiscovery.DiscoveryFreshnessStale {
				found.fail(group.Name, version.Version, previous)
				continue
			}
			for _, r := range version.Resources {
				if r.ResponseKind == nil {
					continue // only its subresources exist
				}
				found.resources = append(found.resources, resource{
					Type:     store.Type{Group: group.Name, Version: version.Version, Resource: r.Resource, Kind: r.ResponseKind.Kind},
					singular: r.SingularResource, shortNames: r.ShortNames, categories: r.Categories,
					namespaced: r.Scope == apidiscovery.ScopeNamespace, watchable: canWatch(r.Verbs),
				})
			}
		}
	}
	return found
}

// fromGroups asks each group version in turn, for servers older than Kubernetes 1.30.
func fromGroups(ctx context.Context, c *client, doc discoveryDocument, previous catalog) catalog {
	var found catalog
	add := func(group, version string) {
		list, err := get[metav1.APIResourceList](ctx, c, groupVersionPath(group, version), nil)
		if err != nil {
			found.fail(group, version, previous)
			return
		}
		for _, r := range list.APIResources {
			if !strings.Contains(r.Name, "/") {
				found.resources = append(found.resources, resource{
					Type:     store.Type{Group: group, Version: version, Resource: r.Name, Kind: r.Kind},
					singular: r.SingularName, shortNames: r.ShortNames, categories: r.Categories,
					namespaced: r.Namespaced, watchable: canWatch(r.Verbs),
				})
			}
		}
	}
	for _, version := range doc.Versions {
		add("", version)
	}
	for _, group := range doc.Groups {
		for _, version := range group.Versions {
			add(group.Name, version.Version)
		}
	}
	return found
}

func canWatch(verbs []string) bool {
	return slices.Contains(verbs, "list") && slices.Contains(verbs, "watch")
}
