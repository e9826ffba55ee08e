package folder

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/reverser/reverser/internal/object"
)

// A removal is proven on a part of the build. In each case here, the harm lies outside the object's own file.
func TestARemovalThatHarmsTheRestIsRefused(t *testing.T) {
	t.Parallel()
	web := workload("Deployment", "web", "web:1")
	for name, tc := range map[string]struct{ archive, object, code string }{
		"a shared patch would lose its object": {
			"-- shop/kustomization.yaml --\nresources: [sub]\npatches: [{path: patch.yaml}]\n-- shop/patch.yaml --\n" + manifestOf("a") +
				"-- shop/sub/kustomization.yaml --\nresources: [a.yaml]\n-- shop/sub/a.yaml --\n" + manifestOf("a") +
				"-- other/kustomization.yaml --\nresources: [../shop/patch.yaml]\n",
			"ConfigMap/a", "BuildFailed",
		},
		"a replica count would lose its object": {
			"-- shop/kustomization.yaml --\nresources: [web.yaml]\nreplicas: [{name: web, count: 1}, {name: web, count: 2}]\n-- shop/web.yaml --\n" + web,
			"Deployment/web", "BuildFailed",
		},
		"a binding would name another account": {
			"-- shop/kustomization.yaml --\nnamespace: shop\nresources: [account.yaml, binding.yaml]\n" +
				"-- shop/account.yaml --\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}\n-- shop/binding.yaml --\n" +
				"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, subjects: [{kind: ServiceAccount, name: robot, namespace: default}]}\n",
			"ServiceAccount/robot", CodeUnproven,
		},
		"its patch also matches another name": {
			"-- shop/kustomization.yaml --\nresources: [a.yaml, b.yaml]\npatches: [{path: patch.yaml, target: {name: a.b}}]\n" +
				"-- shop/patch.yaml --\n" + manifestOf("any", "labels: {stage: one}") + "-- shop/a.yaml --\n" + manifestOf("a.b") + "-- shop/b.yaml --\n" + manifestOf("a-b"),
			"ConfigMap/a.b", CodeUnproven,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := repo(tc.archive)
			f := accepted(t, m, Options{Path: "shop"})
			refused(t, m, tc.code, func() error { return f.Remove(identity(tc.object)) })
		})
	}
}

func TestRemovalsInAnyOrderAgreeWithAWholeBuild(t *testing.T) {
	t.Parallel()
	service := func(name string) string { return "{apiVersion: v1, kind: Service, metadata: {name: " + name + "}}\n" }
	start := repo("-- base/kustomization.yaml --\nresources: [web.yaml, settings.yaml]\nreplicas: [{name: web, count: 2}]\n" +
		"-- base/web.yaml --\n" + workload("Deployment", "web", "web:1") + "---\n" + service("web") +
		"-- base/settings.yaml --\n" + manifestOf("web") + "---\n" + manifestOf("inherited") + `-- shop/kustomization.yaml --
namespace: shop
resources: [../base, db, a.yaml, twin.yaml]
replicas: [{name: web, count: 3}, {name: db, count: 3}]
images: [{name: db, newTag: "2"}, {name: web, newTag: "2"}]
patches:
- path: patches.yaml
- {path: all.yaml, target: {kind: ConfigMap}}
-- shop/all.yaml --
` + manifestOf("any", "labels: {all: here}") +
		"-- shop/patches.yaml --\n" + manifestOf("a", "labels: {own: a}") + "---\n" + manifestOf("inherited", "labels: {own: b}") +
		"-- shop/a.yaml --\n" + manifestOf("a") + "-- shop/twin.yaml --\n" + workload("StatefulSet", "web", "web:1") +
		"-- shop/db/kustomization.yaml --\nresources: [db.yaml]\n-- shop/db/db.yaml --\n" + workload("StatefulSet", "db", "db:1") + "---\n" + service("db"))
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m := start.clone()
			f := accepted(t, m, Options{Path: "shop"})
			check := func(err error) {
				t.Helper()
				must(t, err)
				whole := opened(t, m, Options{Path: "shop"})
				if len(whole.Refusals()) > 0 || !maps.EqualFunc(whole.roots[0].render, f.roots[0].render, func(a, b object.Object) bool { return object.Equal(a, b, nil) }) {
					t.Fatalf("the whole build differs: %v\n%s", whole.Refusals(), m.diffSince(start))
				}
			}
			all := map[object.Identity]bool{}
			f.collect(all)
			ids := sorted(all)
			rand.New(rand.NewPCG(seed, 1)).Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
			for _, id := range ids {
				check(f.Remove(id))
			}
			for _, id := range slices.Backward(ids) {
				_, err := f.Restore(id)
				check(err)
			}
			if n := len(f.roots[0].render); n != 4 {
				t.Errorf("%d objects came back, want the 4 of the base", n)
			}
		})
	}
}
