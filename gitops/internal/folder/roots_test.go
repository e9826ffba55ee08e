package folder

import (
	"fmt"
	"io/fs"
	"log"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"github.com/reverser/reverser/gitops/internal/kustomize"
	"github.com/reverser/reverser/internal/object"
)

func TestAPathAboveSeveralOverlaysUsesOurs(t *testing.T) {
	t.Parallel()
	m, _ := overlaid(t, "", "", false)
	m = m.clone()
	m.put("loose.yaml", manifestOf("loose"))
	f, before := accepted(t, m, Options{}), m.clone()
	must(t, set(t, f, "Deployment/web", webImage, "web:2"))
	must(t, set(t, f, "ConfigMap/loose", "data.a", "c"))
	must(t, create(f, configMap("new")))
	if got := fmt.Sprint(m.changedSince(before)); got != "[loose.yaml production/configmap-new.yaml production/kustomization.yaml]" {
		t.Error(got)
	}
	refused(t, m, CodeShared, func() error { return set(t, f, "Deployment/web", "spec.paused", true) })
	refused(t, m, CodePlacement, func() error {
		return create(opened(t, m, Options{Placement: Placement{Default: "staging/{name}.yaml"}}), configMap("x"))
	})
}

func TestRootsThatRenderOneObjectTwice(t *testing.T) {
	m := repo("-- base/kustomization.yaml --\nresources: [a.yaml]\n-- base/a.yaml --\n" + manifestOf("a") +
		"-- one/kustomization.yaml --\nresources: [../base]\n-- two/kustomization.yaml --\nresources: [../base]\n")
	f := opened(t, m, Options{})
	refused(t, m, CodeDuplicate, func() error { return f.Remove(identity("ConfigMap/a")) })
	must(t, create(f, configMap("new")))
	if codes(f.Problems()) != CodeDuplicate || m.MapFS["configmaps/new.yaml"] == nil {
		t.Errorf("problems %v\n%s", f.Problems(), m.diffSince(repo("")))
	}
}

func TestSharingFollowsTheRepository(t *testing.T) {
	t.Parallel()
	m := repo("-- app/kustomization.yaml --\nresources: [base]\n-- app/base/kustomization.yaml --\nresources: [a.yaml]\n-- app/base/a.yaml --\n" + manifestOf("a") +
		"-- other/big.yaml --\n" + manifestOf("big"))
	f := accepted(t, m, Options{Path: "app"})
	step := 0
	edit := func() error { step++; return set(t, f, "ConfigMap/a", "data.a", fmt.Sprint("v", step)) }
	other := func(text string) {
		m.put("other/kustomization.yaml", text)
		_, err := f.Refresh(m, []string{"other/kustomization.yaml"})
		must(t, err)
	}
	must(t, edit())
	other("resources: [../app/base, big.yaml]")
	refused(t, m, CodeShared, edit)
	other("resources: [../app, big.yaml]") // a mere listing makes no second object
	must(t, edit())
	other("resources: [../app]\nnamespace: other")
	if codes(f.Refusals()) != CodeShared {
		t.Errorf("refusals: %v", f.Refusals())
	}
	other("resources: [big.yaml]")
	must(t, edit())
	if slices.Contains(m.reads, "other/big.yaml") {
		t.Error("a file outside the path was read")
	}
}

func TestAFileThatIsReachedFromOutsideThePathIsNotPlainAsWell(t *testing.T) {
	m := repo("-- app/sub/kustomization.yaml --\nresources: [../../base]\n-- base/kustomization.yaml --\nresources: [../app/a.yaml]\n-- app/a.yaml --\n" + manifestOf("a"))
	if _, found, err := opened(t, m, Options{Path: "app"}).Lookup(identity("ConfigMap/a")); !found {
		t.Errorf("not found: %v", err)
	}
}

func TestABaseThatIsIncludedTwice(t *testing.T) {
	t.Parallel()
	m := repo("-- kustomization.yaml --\nresources: [one, two]\n-- base/kustomization.yaml --\nresources: [a.yaml]\n-- base/a.yaml --\n" + manifestOf("a") +
		"-- one/kustomization.yaml --\nnamespace: shop\nresources: [../base]\n-- two/kustomization.yaml --\nnamespace: other\nresources: [../base]\n")
	refused(t, m, CodeShared, func() error { return set(t, opened(t, m, Options{}), "ConfigMap/a", "data.a", "c") })
	f := accepted(t, m, Options{AuthorPatches: true})
	must(t, set(t, f, "ConfigMap/a", "data.a", "c"))
	must(t, f.Remove(identity("ConfigMap/a")))
	if built := realBuild(t, m, "."); len(built) != 1 || object.String(built["other ConfigMap/a"], "data", "a") != "b" {
		t.Errorf("built %v", built)
	}
}

func TestRefusedFolders(t *testing.T) {
	const secret = "c2VjcmV0LXZhbHVl"
	for name, c := range map[string]struct{ kustomization, file, code string }{
		"another namespace": {"namespace: other", "", "namespace"},
		"a typo":            {"resource: [a.yaml]", "", "resource"},
		"a nested typo":     {"images: [{name: a, newtags: b}]", "", CodeBrokenFile},
		"a number as a tag": {"images: [{name: a, newTag: 2}]", "", CodeBrokenFile},
		"broken":            {"resources: [", "", CodeBrokenFile},
		"a broken resource": {"resources: [a.yaml]", "a: [", CodeBrokenFile},
		"no name":           {"resources: [a.yaml]", "{kind: Secret, data: {a: " + secret + "}}", CodeBrokenFile},
		"itself":            {"resources: [.]", "", kustomize.CodeCycle},
		"an absolute path":  {"resources: [/app/a.yaml]", "", kustomize.CodeOutside},
		"a link":            {"resources: [link]", "", kustomize.CodeSymlink},
		"behind a link":     {"resources: [link/a.yaml]", "", kustomize.CodeMissingFile},
		"a token":           {"resources: ['https://me:" + secret + "@git.invalid/a/b?t=" + secret + "']", "", kustomize.CodeRemoteBase},
		"unmatched patch":   {"patches: [{path: a.yaml}]", manifestOf("a"), kustomize.CodeBuildFailed},
		"a conflict": {
			"namespace: shop\nresources: [a.yaml]",
			"{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: b}, data: {a: " + secret + "}}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: c}}",
			kustomize.CodeBuildFailed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := repo("-- app/kustomization.yaml --\n" + c.kustomization + "\n-- app/a.yaml --\n" + c.file)
			m.MapFS["app/link"] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(".")}
			f := opened(t, m, Options{Path: "app"})
			if r := refused(t, m, c.code, func() error { return create(f, configMap("new")) }); strings.Contains(r.Error(), secret) {
				t.Errorf("the refusal quotes a secret: %v", r)
			} else {
				t.Log(r)
			}
			m.put("app/kustomization.yaml", "resources: []\n")
			_, err := f.Refresh(m, []string{"app/kustomization.yaml"})
			must(t, err)
			must(t, create(f, configMap("new")))
		})
	}
}

func TestNothingIsFetchedOrRun(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	peers := make(chan string, 100)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			peers <- conn.RemoteAddr().String()
			conn.Close()
		}
	}()
	dir := t.TempDir()
	script, trace := filepath.Join(dir, "plugin"), filepath.Join(dir, "ran")
	must(t, os.WriteFile(script, []byte("#!/bin/sh\ntouch "+trace+"\n"), 0o755))
	plugin := "{apiVersion: example.com/v1, kind: P, metadata: {name: p, annotations: {config.kubernetes.io/function: 'exec: {path: " + script + "}'}}}"

	for text, code := range map[string]string{
		"resources: [http://HOST/a.yaml]":                              kustomize.CodeRemoteBase,
		"resources: ['HTTPS://HOST/org/repo//base?ref=v1']":            kustomize.CodeRemoteBase,
		"bases: ['ssh://git@HOST/org/repo']":                           kustomize.CodeRemoteBase,
		"resources: ['git::http://HOST/org/repo']":                     kustomize.CodeRemoteBase,
		"Resources: [http://HOST/a.yaml]":                              kustomize.CodeRemoteBase,
		"resources: [../inner]":                                        kustomize.CodeRemoteBase,
		"components: [http://HOST/org/repo]":                           kustomize.CodeRemoteBase,
		"patches: [{path: 'http://HOST/a'}]":                           kustomize.CodeRemoteBase,
		"patchesStrategicMerge: ['http://HOST/a']":                     kustomize.CodeRemoteBase,
		"patchesJson6902: [{path: 'http://HOST/a'}]":                   kustomize.CodeRemoteBase,
		"replacements: [{path: 'http://HOST/a'}]":                      kustomize.CodeRemoteBase,
		"configMapGenerator: [{name: a, files: ['a=http://HOST/a']}]":  kustomize.CodeRemoteBase,
		"secretGenerator: [{name: a, env: 'http://HOST/a'}]":           kustomize.CodeRemoteBase,
		"crds: ['http://HOST/a']":                                      kustomize.CodeRemoteBase,
		"configurations: ['http://HOST/a']":                            kustomize.CodeRemoteBase,
		"openapi: {path: 'http://HOST/a'}":                             kustomize.CodeRemoteBase,
		"helmCharts: [{name: a, repo: 'http://HOST'}]":                 "helmCharts",
		"transformers: [builtin.yaml]":                                 "transformers",
		"transformers: [plugin.yaml]":                                  "transformers",
		"generators: [plugin.yaml]":                                    "generators",
		"validators: [\"" + strings.ReplaceAll(plugin, `"`, "") + `"]`: "validators",
	} {
		m := repo(strings.ReplaceAll("-- app/kustomization.yaml --\n"+text+"\n-- app/plugin.yaml --\n"+plugin+
			"\n-- app/builtin.yaml --\n{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: 'http://HOST/a'}"+
			"\n-- inner/kustomization.yaml --\nresources: [http://HOST/org/repo]", "HOST", listener.Addr().String()))
		builds, err := Builds(m, "app")
		must(t, err)
		if got := codes(opened(t, m, Options{Path: "app"}).Refusals()); !strings.Contains(got, code) || !strings.Contains(codes(builds[0].Failures), code) {
			t.Errorf("%s: refused as %q, and built with %v", text, got, builds[0].Failures)
		}
	}

	// Connections are accepted in order, so any earlier one would come before ours.
	ours, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer ours.Close()
	if first := <-peers; first != ours.LocalAddr().String() {
		t.Errorf("%s connected", first)
	}
	if _, err := os.Stat(trace); err == nil {
		t.Error("the plugin ran")
	}
}

func TestBuildsTraceRenamedObjectsQuietly(t *testing.T) {
	m := repo(`-- app/kustomization.yaml --
bases: [../base]
namePrefix: shop-
commonLabels: {team: shop}
imageTags: [{name: a, newTag: b}]
sortOptions: {order: fifo}
configMapGenerator: [{name: made, literals: [a=b], options: {disableNameSuffixHash: true}}]
patchesStrategicMerge: [merge.yaml]
patchesJson6902: [{target: {kind: ConfigMap, name: a}, patch: '[{"op": "add", "path": "/data/j", "value": "6902"}]'}]
transformers: [suffix.yaml]
vars: [{name: UNUSED, objref: {apiVersion: v1, kind: ConfigMap, name: a}}]
-- app/merge.yaml --
{apiVersion: v1, kind: ConfigMap, metadata: {name: aa}, data: {merged: here}}
-- app/suffix.yaml --
{apiVersion: builtin, kind: SuffixTransformer, metadata: {name: s}, suffix: -x, fieldSpecs: [{path: metadata/name}]}
-- base/kustomization.yaml --
resources: [all.yaml]
-- base/all.yaml --
` + manifestOf("a") + "---\n" + manifestOf("aa"))

	noise, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	must(t, err)
	defer noise.Close()
	stderr := os.Stderr
	os.Stderr = noise
	log.SetOutput(noise)
	builds, err := Builds(m, ".")
	os.Stderr = stderr
	log.SetOutput(stderr)
	must(t, err)
	if printed, _ := os.ReadFile(noise.Name()); len(printed) > 0 || len(builds) != 1 || len(builds[0].Failures) > 0 {
		t.Fatalf("printed %q, built %+v", printed, builds[0].Failures)
	}

	var got []string
	want := realBuild(t, m, "app")
	for _, doc := range builds[0].Objects {
		id := object.Identify(doc.Object)
		got = append(got, fmt.Sprintf("%s %s:%d", id.Name, doc.File, doc.Line))
		if !object.Equal(doc.Object, want[" "+id.String()], nil) {
			t.Errorf("rendered %s", object.Encode(doc.Object))
		}
	}
	if fmt.Sprint(got) != "[shop-a-x base/all.yaml:1 shop-aa-x base/all.yaml:8 shop-made-x app/kustomization.yaml:0]" || !builds[0].Reads("app/merge.yaml") {
		t.Error(got)
	}
}

// state is all that a caller can learn from a folder.
func state(f *Folder) map[string]string {
	all := map[string]string{"refusals": fmt.Sprint(f.Refusals()), "problems": fmt.Sprint(f.Problems()), "ids": fmt.Sprint(f.Identities("", "ConfigMap"))}
	for _, name := range []string{"a", "b", "c"} {
		doc, found, err := f.Lookup(identity("ConfigMap/" + name))
		all[name] = fmt.Sprint(doc, found, err)
	}
	return all
}

func TestRefreshAndEditsLeaveWhatOpenWouldFind(t *testing.T) {
	t.Parallel()
	documents := []string{"", manifestOf("a"), manifestOf("b"), manifestOf("a", "labels: {x: z}") + "---\n" + manifestOf("c"), manifestOf("c") + "\t[", manifestOf("b", "namespace: other")}
	contents := map[string][]string{
		"app/one.yaml": documents, "app/sub/two.yaml": documents, "base/three.yaml": documents,
		"app/kustomization.yaml":     {"", "resources: [one.yaml]\n", "resources:\n- sub\n", "namespace: shop\nresources:\n- ../base\n"},
		"app/sub/kustomization.yaml": {"", "resources: [two.yaml]\n", "resources: [../../base]\n"},
		"base/kustomization.yaml":    {"", "resources: [three.yaml]\n", "resources: [../app/one.yaml]\n"},
		"app/sub/Chart.yaml":         {"", "", "name: sub\n"},
	}
	rapid.Check(t, func(rt *rapid.T) {
		m := repo("")
		f := opened(t, m, Options{Path: "app"})
		for range 12 {
			before, was := m.clone(), state(f)
			name := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(rt, "name")
			var err error
			switch rapid.IntRange(0, 5).Draw(rt, "step") {
			case 0:
				err = create(f, configMap(name))
			case 1:
				err = f.Remove(identity("ConfigMap/" + name))
			default:
				file := rapid.SampledFrom(slices.Sorted(maps.Keys(contents))).Draw(rt, "file")
				if m.put(file, rapid.SampledFrom(contents[file]).Draw(rt, "content")); m.text(file) == "" {
					delete(m.MapFS, file)
				}
				var affected []object.Identity
				affected, err = f.Refresh(m, m.changedSince(before))
				doc, found, _ := f.Lookup(identity("ConfigMap/" + name))
				if found && strings.HasSuffix(was[name], "<nil>") && !strings.Contains(was[name], fmt.Sprint(doc.Object)) && !slices.Contains(affected, identity("ConfigMap/"+name)) {
					rt.Fatalf("%s changed, but only %v are affected", name, affected)
				}
			}
			if err != nil && (!isRefusal(err) || len(m.changedSince(before)) > 0) {
				rt.Fatalf("%v\n%s", err, m.diffSince(before))
			}
			if got, want := state(f), state(opened(t, m, Options{Path: "app"})); !maps.Equal(got, want) {
				rt.Fatalf("kept  %v\nfresh %v\n%s", got, want, m.diffSince(repo("")))
			}
		}
	})
}
