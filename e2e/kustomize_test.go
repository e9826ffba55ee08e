package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/report"
)

const production = "overlays/production"

// newOverlaySite has a base with two overlays in Git, and production in the cluster.
func newOverlaySite(t *testing.T) *site {
	s := newSite(t)
	s.repo.Commit(t, "main", "Start", map[string]string{
		"base/kustomization.yaml": "resources:\n- web.yaml\n- banner.yaml\n",
		"base/banner.yaml":        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: banner\ndata:\n  text: hello\n",
		"base/web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: example.com/web:1
        ports: [{containerPort: 80}]
        env:
        - {name: MODE, value: calm}
`,
		"overlays/staging/kustomization.yaml": "namespace: staging\nresources:\n- ../../base\n",
		production + "/kustomization.yaml":    s.productionKustomization(),
	})
	s.kubectl("alice", "apply", "-k", filepath.Join(s.checkout(), production))
	t.Cleanup(func() {
		if touched := s.repo.Git(t, "log", "--committer="+committer, "--oneline", "main", "--", ".", ":!"+production); touched != "" {
			t.Errorf("these commits left the overlay:\n%s", touched)
		}
	})
	return s
}

func (s *site) productionKustomization() string {
	return "# What customers use.\nnamespace: " + s.namespace + "\n\nlabels:\n- pairs: {stage: production}\n\nresources:\n- ../../base\n"
}

// wantRenderToMatch checks that the real kustomize builds just what the cluster has.
func (s *site) wantRenderToMatch() {
	s.Helper()
	built, err := lab.Command{Path: lab.Program(s, "kustomize"), Args: []string{"build", filepath.Join(s.checkout(), production)}}.Output()
	if err != nil {
		s.Fatal(err)
	}
	const view = `{{.metadata.name}} {{.spec}} {{.data}}{{"\n"}}`
	// A dry run of replace fills in the defaults, and keeps nothing of the live object.
	replace := s.cluster.KubectlCommand(s, "alice", s.namespace, "replace", "--dry-run=server", "-f", "-", "-o", "go-template="+view)
	replace.Stdin = built
	rendered, err := replace.Output()
	if err != nil {
		s.Fatal(err)
	}
	live := s.kubectl("alice", "get", "deploy,cm", "--field-selector=metadata.name!=kube-root-ca.crt", "-o", "go-template={{range .items}}"+view+"{{end}}")
	if !slices.Equal(slices.Sorted(strings.Lines(live)), slices.Sorted(strings.Lines(rendered))) {
		s.Errorf("the cluster has\n%s\nand Git builds\n%s", live, rendered)
	}
}

func TestAnOverlayTakesEditsInItsOwnTerms(t *testing.T) {
	s := newOverlaySite(t)
	s.start(production, "--watch", "deploy,cm")
	s.quiet()

	s.kubectl("bob", "scale", "deploy/web", "--replicas=4")
	s.expect("bob", "+replicas:", "+- name: web", "+count: 4")
	s.kubectl("carol", "set", "image", "deploy/web", "web=example.com/web:2")
	s.expect("carol", "+images:", "+- name: example.com/web", `+newTag: "2"`)
	s.kubectl("bob", "set", "image", "deploy/web", "web=example.com/fork:2")
	s.expect("bob", "+newName: example.com/fork")
	digest := "sha256:" + strings.Repeat("ab", 32)
	s.kubectl("carol", "set", "image", "deploy/web", "web=example.com/fork@"+digest)
	s.expect("carol", `-newTag: "2"`, "+digest: "+digest)
	s.kubectl("bob", "create", "configmap", "sale", "--from-literal=off=10")
	s.expect("bob", "+apiVersion: v1", "+kind: ConfigMap", "+metadata:", "+name: sale", "+data:", `+"off": "10"`, "+- configmap-sale.yaml")
	s.kubectl("carol", "delete", "cm/banner")
	s.expectLike("carol", `(?s).*\+\$patch: delete.*`)
	s.wantRenderToMatch()
}

func (s *site) overlayConfig(authorPatches bool) string {
	const header = "---\napiVersion: configbutler.ai/v1alpha3\nmetadata: {name: shop}\nkind: "
	return lab.WriteFile(s, "config.yaml", fmt.Appendf(nil,
		header+"GitProvider\nspec: {url: %q, allowedBranches: [main]}\n"+
			header+"GitTarget\nspec: {providerRef: {name: shop}, branch: main, path: %s, kustomize: {authorPatches: %v}, commit: {window: {idleTimeout: 2s}}}\n"+
			header+"WatchRule\nspec: {gitTargetRef: {name: shop}, rules: [{resources: [deployments, configmaps]}]}\n",
		s.repo.URL, production, authorPatches))
}

func TestAnInheritedFieldIsRefusedUntilPatchesAreAllowed(t *testing.T) {
	s := newOverlaySite(t)
	s.startWith("--config", s.overlayConfig(false))
	s.kubectl("bob", "patch", "deploy/web", "-p", `{"spec": {"replicas": 2, "template": {"spec": {"containers": [{"name": "web", "env": [{"name": "MODE", "value": "wild"}]}]}}}}`)
	s.expect("bob", "+replicas:", "+- name: web", "+count: 2")
	s.await("the edit is refused", func(t report.Target) bool { return strings.Contains(fmt.Sprintf("%+v", t.Refusals), "authorPatches") })
	before := s.server.Requests()
	s.quiet()
	if after := s.server.Requests(); after.Pushes != before.Pushes+1 || after.Fetches != before.Fetches {
		t.Errorf("the refusal keeps the appliance busy: %+v, then %+v", before, after)
	}

	s.process.Stop(t)
	s.startWith("--config", s.overlayConfig(true))
	if patch := s.expectLike("bob", `(?s).*\+- name: MODE\n\+value: wild.*`); len(s.changedLines(patch.ID)) > 15 {
		t.Errorf("the patch is not small:\n%s", s.repo.Diff(t, patch.ID))
	}
	s.kubectl("carol", "set", "env", "deploy/web", "MODE=tame")
	s.expect("carol", "-value: wild", "+value: tame")
	s.wantRenderToMatch()
}

func TestARefusedFolderResumesWhenGitIsFixed(t *testing.T) {
	s := newOverlaySite(t)
	file := production + "/kustomization.yaml"
	s.repo.Commit(t, "main", "Generate", map[string]string{file: s.productionKustomization() + "configMapGenerator: [{name: x}]\n"})
	s.start(production, "--watch", "deploy,cm")
	s.await("it stalls", func(t report.Target) bool {
		return tenantCondition(t.Conditions, "Stalled", "configMapGenerator") == nil
	})
	s.kubectl("bob", "scale", "deploy/web", "--replicas=2")
	s.kubectl("carol", "scale", "deploy/web", "--replicas=3")

	s.repo.Commit(t, "main", "Do not generate", map[string]string{file: s.productionKustomization()})
	if commits := s.commits(2); commits[0].Author != "bob" || commits[1].Author != "carol" {
		t.Errorf("the commits are %+v", commits)
	}
	s.await("it is ready", func(t report.Target) bool { return tenantCondition(t.Conditions, "Ready") == nil })
	s.wantRenderToMatch()
}
