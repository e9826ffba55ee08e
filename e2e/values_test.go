package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/yaml"

	"github.com/reverser/reverser/api/v1alpha3"
	"github.com/reverser/reverser/internal/failpoint"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/report"
)

const shopValues = `# The shop in production.
replicas: 2 # enough for a weekday
image:
  repository: shop
  tag: "1.0"

# Passed by --set.
db:
  password: ""
limit: null
banner: Welcome
mode: fast
`

// valuesSite is a site whose target has ValuesFiles and no rule.
type valuesSite struct {
	*site
	// file is the one values file in the repository.
	file string
}

func (s valuesSite) resources(path, valuesSpec string) string {
	return tenantDocument("GitProvider", "repo", "spec: {url: %q}", s.repo.URL) +
		tenantDocument("GitTarget", "shop", "spec: {providerRef: {name: repo}, branch: main, path: %s, commit: {window: {idleTimeout: 0s}}}", path) +
		tenantDocument("ValuesFile", "shop", "spec: {gitTargetRef: {name: shop}, %s}", valuesSpec)
}

func (s valuesSite) awaitValues(what string, holds func(report.ValuesFile) bool) report.ValuesFile {
	s.Helper()
	return awaitReportAt(s.T, s.process, "http://"+s.statusAddress+"/api/v1/status", what, func(r report.Report) bool {
		return len(r.ValuesFiles) == 1 && holds(r.ValuesFiles[0])
	}).ValuesFiles[0]
}

// awaitRefused waits until exactly these are refused, each as its key and its code.
func (s valuesSite) awaitRefused(want ...string) {
	s.Helper()
	s.awaitValues(fmt.Sprint(want, " are refused"), func(v report.ValuesFile) bool {
		return slices.EqualFunc(v.Refusals, want, func(r v1alpha3.Refusal, want string) bool { return r.Field+" "+r.Code == want })
	})
}

func (s valuesSite) inGit() string {
	content, _ := s.repo.Show(s, "main", s.file)
	return content
}

func (s valuesSite) helm(user string, args ...string) (string, error) {
	home := lab.TempDir(s)
	return lab.Command{Path: lab.Program(s, "helm"), Args: args, Env: []string{
		"KUBECONFIG=" + s.cluster.Kubeconfig(s, user, s.namespace), "KUBECACHEDIR=" + home, "HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_DATA_HOME=" + home,
	}}.Output()
}

// echoChart returns a chart that shows every value but the null, which Helm hides from it under --reuse-values.
func echoChart(t *testing.T, version string) string {
	dir := filepath.Dir(lab.WriteFile(t, "Chart.yaml", []byte("{apiVersion: v2, name: shop, version: "+version+"}")))
	template := "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Values.name | default \"shop\" }}\ndata:\n  values: {{ omit .Values \"limit\" | toJson | quote }}\n"
	if err := os.CopyFS(dir, fstest.MapFS{"templates/settings.yaml": {Data: []byte(template)}}); err != nil {
		t.Fatal(err)
	}
	return dir
}

// expectNowhere looks in all that the appliance has written.
func (s valuesSite) expectNowhere(secret, metrics string) {
	s.Helper()
	status := "http://" + s.statusAddress
	places := map[string]string{
		"Git": s.repo.Git(s, "log", "-p", "--all"), "the log": s.process.Logs(), "the metrics": getText(s.T, "http://"+metrics+"/metrics"),
		"the status": getText(s.T, status+"/api/v1/status"), "the page": getText(s.T, status+"/"), "the look-up": s.ask("valuesfile/shop", 1, "Refused"),
		"the cluster": s.kubectl(lab.Admin, "get", "events,reverser", "-o", "yaml"),
	}
	dir := os.DirFS(s.flags[slices.Index(s.flags, "--data-dir")+1])
	err := fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if content, _ := fs.ReadFile(dir, name); err == nil && !entry.IsDir() {
			places[name] = string(content)
		}
		return err
	})
	if err != nil || !strings.Contains(places["store.db"], "production.yaml") {
		s.Fatalf("the store was not read: %v", err)
	}
	for place, text := range places {
		if strings.Contains(text, secret) {
			s.Errorf("%s holds %s", place, secret)
		}
	}
}

const (
	valuesRules = `
  - {apiGroups: [configbutler.ai], resources: [valuesfiles], verbs: [get, list, watch, patch]}
  - {apiGroups: [configbutler.ai], resources: [valuesfiles/status], verbs: [patch]}`
	releaseRules = `
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}`
)

// serveResources has the appliance serve the cluster's resources with exactly the documented rights.
func (s valuesSite) serveResources(extraRules string) {
	tenantCRDs.Do(func() { s.cluster.InstallCRDFiles(s, filepath.Join(lab.Root(s), "helm", "platform", "crds")) })
	n := &tenant{T: s.T, cluster: s.cluster, client: s.cluster.Dynamic(s, lab.Admin), namespace: s.namespace}
	n.grant("appliance", tenantRules+valuesRules+extraRules)
	s.flags[slices.Index(s.flags, "--kubeconfig")+1] = s.cluster.Kubeconfig(s, lab.Nobody, s.namespace)
}

func TestHelmUpgradesReachGit(t *testing.T) {
	s := valuesSite{newSite(t), "shop/values/production.yaml"}
	s.repo.Commit(t, "main", "Start", map[string]string{s.file: shopValues})
	s.serveResources(releaseRules)
	s.cluster.Apply(t, "alice", s.namespace, s.resources("shop", "path: values/production.yaml, helmRelease: shop, allowNewKeys: [labels]"))
	metrics, chart, revision := lab.FreeAddress(t), echoChart(t, "1.0.0"), int64(0)
	s.startWith("--metrics-listen", metrics, "--log-level", "debug")
	s.awaitValues("it is ready", func(v report.ValuesFile) bool { return report.HealthOf(v.Conditions).Level == report.Good })

	run := func(user string, args ...string) string {
		t.Helper()
		out, err := s.helm(user, args...)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	deploy := func(user string, args ...string) {
		t.Helper()
		run(user, args...)
		revision++
		s.awaitValues("it has seen the revision", func(v report.ValuesFile) bool { return v.HelmRevision == revision })
	}
	file := func(content string) string { return "--values=" + lab.WriteFile(t, "values.yaml", []byte(content)) }
	// Each expect also shows that nothing was committed since the last.
	written := func(author string, lines ...string) lab.Commit {
		t.Helper()
		c := s.expect(author, lines...)
		rendered, live := run(author, "template", "shop", chart, file(s.inGit())), run(author, "get", "manifest", "shop")
		if strings.TrimSpace(rendered) != strings.TrimSpace(live) {
			t.Fatalf("Git renders\n%s\nand the release is\n%s", rendered, live)
		}
		return c
	}

	deploy("alice", "install", "shop", chart, file(shopValues))
	deploy("alice", "upgrade", "shop", chart, file(shopValues), "--set", "replicas=3")
	c := written("alice", "-replicas: 2 # enough for a weekday", "+replicas: 3 # enough for a weekday")
	if got := fmt.Sprint(c.Subject, c.Trailers["Helm-Release"], c.Trailers["Helm-Chart"]); got != "Update ValuesFile shop[shop, revision 2] []" {
		t.Errorf("the commit says %s", got)
	}

	deploy("bob", "upgrade", "shop", chart, file(strings.NewReplacer(`"1.0"`, `"1.1"`, "mode: fast\n", "").Replace(s.inGit())))
	written("bob", `-tag: "1.0"`, `+tag: "1.1"`, "-mode: fast")

	if _, err := s.helm("alice", "upgrade", "shop", chart, "--reuse-values", "--set", "replicas=9,name=Not_A_Name"); err == nil {
		t.Fatal("the upgrade has not failed")
	}
	revision++
	deploy("carol", "rollback", "shop", "2")
	written("carol", `-tag: "1.1"`, `+tag: "1.0"`, "+mode: fast")

	chart = echoChart(t, "1.1.0")
	deploy("bob", "upgrade", "shop", chart, "--reuse-values", "--set", "labels.tier=web")
	if c := written("bob", "+labels:", "+tier: web"); !slices.Equal(c.Trailers["Helm-Chart"], []string{"shop 1.1.0, was shop 1.0.0"}) {
		t.Errorf("the trailers are %v", c.Trailers)
	}

	// A pipeline deploys a colleague's commit before the appliance has fetched it.
	s.repo.Commit(t, "main", "Add a cache", map[string]string{s.file: s.inGit() + "cache: small\n"})
	deploy("carol", "upgrade", "shop", chart, file(s.inGit()))

	deploy("alice", "upgrade", "shop", chart, "--reuse-values", "--set", "db.password=swordfish-1,extra=swordfish-2,labels.apiToken=swordfish-3,replicas=4")
	s.expect("alice", "-replicas: 3 # enough for a weekday", "+replicas: 4 # enough for a weekday")
	s.awaitRefused("spec.values.db.password Credential", "spec.values.extra NewKey", "spec.values.labels.apiToken Credential")
	awaitStatus(t, 1, []string{"--address", s.statusAddress}, "VALUES FILE", "shop Ready shop values/production.yaml shop 3", "spec.values.db.password: shop/values/production.yaml:")

	deploy("bob", "upgrade", "shop", chart, "--set", "banner=Sale")
	s.expect("bob", "-banner: Welcome", "+banner: Sale")
	s.awaitRefused("spec.helmRelease ValuesDropped")
	s.expectNowhere("swordfish", metrics)

	deploy("alice", "upgrade", "shop", chart, file(s.inGit()), "--set", "cache=large")
	written("alice", "-cache: small", "+cache: large")
	s.awaitRefused()
	s.awaitShown()

	s.cluster.Apply(t, "alice", s.namespace, fmt.Sprintf("{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, stringData: {release: H4sI}, "+
		"metadata: {name: sh.helm.release.v1.shop.v%d, labels: {owner: helm, name: shop, status: deployed, version: '%[1]d'}}}", revision+1))
	s.awaitValues("the damage is reported", func(v report.ValuesFile) bool { return report.HealthOf(v.Conditions).Reason == "ReleaseUnreadable" })
	s.commits(0)
}

func TestHelmUpgradesNeedNoCRDs(t *testing.T) {
	t.Parallel()
	s := valuesSite{&site{T: t, cluster: lab.Cluster(t), repo: lab.NewRepo(t)}, "values.yaml"}
	s.namespace = s.cluster.Namespace(t)
	s.repo.Commit(t, "main", "Start", map[string]string{s.file: shopValues})
	config, chart := lab.WriteFile(t, "config.yaml", []byte(s.resources(".", "path: values.yaml, helmRelease: shop"))), echoChart(t, "1.0.0")
	flags := s.flagsAs(lab.Reverser, "--config", config)
	once := append([]string{"run", "--once", "--data-dir", lab.TempDir(t)}, flags...)
	for _, mode := range []string{"slow", "slower"} {
		if _, err := s.helm("alice", "upgrade", "--install", "shop", chart, "-f", lab.WriteFile(t, "values.yaml", []byte(shopValues)), "--set", "mode="+mode+",replicas=2"); err != nil {
			t.Fatal(err)
		}
		if s.process = lab.Appliance(t, once...); s.process.Wait(t) != 0 {
			t.Fatal(s.process.Logs())
		}
		if mode == "slow" { // the release's first revision differs from nothing
			s.commits(0)
			s.repo.Commit(t, "main", "Slow down", map[string]string{s.file: strings.Replace(shopValues, "fast", "slow", 1)})
		}
	}
	s.expect(committer, "-mode: slow", "+mode: slower")
	diagnose(t, flags, "ok values ValuesFile shop", "ok types GitTarget shop may list and watch secrets")
	diagnose(t, s.flagsAs(lab.Nobody, "--config", config), `FAIL types ValuesFile shop: .*"secrets"`)
}

func (s valuesSite) edit(user, values string) {
	s.kubectl(user, "patch", "valuesfile/shop", "--type=merge", "-p", "spec: {values: "+values+"}")
}

// awaitShown waits until the object shows the file at the branch's head, and says so.
func (s valuesSite) awaitShown() {
	s.Helper()
	s.process.Await(s, func() error {
		var shown v1alpha3.ValuesFile
		inGit, errGit := yaml.YAMLToJSON([]byte(s.inGit()))
		if err := cmp.Or(errGit, yaml.Unmarshal([]byte(s.kubectl(lab.Admin, "get", "valuesfile/shop", "-o", "json")), &shown)); err != nil {
			return err
		}
		if shown.Spec.Values == nil || !bytes.Equal(shown.Spec.Values.Raw, inGit) || shown.Status.Commit != s.repo.Head(s, "main") {
			return fmt.Errorf("Git has %s, and the object %s", inGit, object.Encode(shown))
		}
		return nil
	})
}

func TestAValuesFileIsEditedLikeAnObject(t *testing.T) {
	// The target's path is a chart, of which nothing else could be written.
	s := valuesSite{newSite(t), "charts/shop/values.yaml"}
	const override = "charts/shop/.argocd-source-shop.yaml"
	s.repo.Commit(t, "main", "Start", map[string]string{
		s.file: shopValues, "charts/shop/Chart.yaml": "name: shop\n", override: "helm: {parameters: [{name: image.tag, value: '2'}]}\n",
	})
	s.serveResources("")
	resources := s.resources("charts/shop", "path: values.yaml, values: {banner: Mine}")
	s.cluster.Apply(t, "alice", s.namespace, resources)
	s.startWith()
	s.kubectl("alice", "wait", "--for=condition=Ready", "--timeout=2m", "valuesfile/shop", "gittarget/shop")
	s.awaitShown()

	s.edit("alice", "{replicas: 3}")
	s.expect("alice", "-replicas: 2 # enough for a weekday", "+replicas: 3 # enough for a weekday")
	s.kubectl("bob", "patch", "valuesfile/shop", "--type=json", "-p", "- {op: replace, path: /spec/values/mode, value: null}")
	s.expect("bob", "-mode: fast", "+mode: null")

	// A colleague's commit and two edits that are on their way all stay.
	s.audit.Hold()
	s.edit("alice", "{replicas: 4}")
	s.edit("bob", "{replicas: 3, image: {tag: '3'}}")
	s.repo.Rewrite(t, "Announce the sale", s.file, func(file string) string { return strings.Replace(file, "Welcome", "Sale", 1) })
	s.process.Stop(t)
	s.startWith() // it fetches at its start
	s.await("it has read the commit", func(t report.Target) bool { return t.Health().Level == report.Good })
	if tag := s.kubectl("bob", "get", "valuesfile/shop", "-o", "jsonpath={.spec.values.image.tag}"); tag != "3" {
		t.Fatalf("the edit was overwritten by %s", tag)
	}
	s.audit.Release()
	if c := s.commits(2); c[0].Author != "alice" || c[1].Author != "bob" || !strings.Contains(s.inGit(), "banner: Sale") {
		t.Fatalf("the log is\n%s", s.repo.Git(t, "log", "-p", "main"))
	}

	// A refused key stays in the object, and is written once the override has gone.
	s.awaitRefused("spec.values.image.tag ArgoCDSource")
	s.kubectl("bob", "wait", "--timeout=2m", "--for=jsonpath={.spec.values.banner}=Sale", "valuesfile/shop")
	s.repo.Commit(t, "main", "Stop updating", map[string]string{override: "helm: {}\n"})
	s.expect("bob", `-tag: "1.0"`, `+tag: "3"`)
	s.awaitShown()
	s.ask("valuesfile/shop", 0, "ValuesFile/shop: Mirrored", s.file, "bob")

	// Neither emptying the object nor deleting it touches the file.
	s.kubectl("alice", "patch", "valuesfile/shop", "--type=json", "-p", "- {op: replace, path: /spec/values, value: {}}")
	s.awaitShown()
	s.kubectl("alice", "delete", "valuesfile/shop")
	s.cluster.Apply(t, "alice", s.namespace, resources)
	s.awaitShown()

	s.kubectl("alice", "patch", "gittarget/shop", "--type=merge", "-p", "spec: {commit: {window: {idleTimeout: 1h}}}")
	s.kubectl("alice", "wait", "--timeout=2m", "--for=jsonpath={.status.observedGeneration}=2", "gittarget/shop")
	s.edit("carol", "{banner: Closed}")
	s.edit("carol", "{replicas: 1}")
	s.await("both are in a window", func(t report.Target) bool { return len(t.Windows) == 1 && t.Windows[0].Changes == 2 })
	s.process.Stop(t)
	s.expect("carol", "-replicas: 3 # enough for a weekday", "+replicas: 1 # enough for a weekday", "-banner: Sale", "+banner: Closed")
}

func TestKillingLosesNoValue(t *testing.T) {
	s := valuesSite{newSite(t), "values.yaml"}
	s.repo.Commit(t, "main", "Start", map[string]string{s.file: shopValues})
	s.serveResources(releaseRules)
	s.cluster.Apply(t, "alice", s.namespace, s.resources(".", "path: values.yaml, helmRelease: shop"))
	// A revision that is seen late has no author, and this test is about content.
	s.flags[slices.Index(s.flags, "--author-attribution-grace")+1] = "100ms"
	points, chart := lab.TempDir(t), echoChart(t, "1.0.0")
	start := func() {
		s.process = lab.Start(t, lab.Command{Path: lab.FailpointBinary(t), Args: s.flags, Env: []string{"REVERSER_FAILPOINTS=" + points}})
	}
	helm := func(args ...string) {
		if _, err := s.helm("bob", append([]string{"upgrade", "--install", "shop", chart, "--reuse-values"}, args...)...); err != nil {
			t.Fatal(err)
		}
	}
	helm("-f", lab.WriteFile(t, "values.yaml", []byte(shopValues)))
	start()
	s.awaitShown()
	s.awaitValues("it has seen the release", func(v report.ValuesFile) bool { return v.HelmRevision == 1 })

	want := shopValues
	for i, point := range failpoint.Steps() {
		if err := os.WriteFile(filepath.Join(points, string(point)), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		byHelm, byEdit := func() { helm("--set", "mode="+string(point)) }, func() { s.edit("alice", fmt.Sprintf("{replicas: %d}", 10+i)) }
		first, second := byHelm, byEdit
		if i%2 == 1 {
			first, second = byEdit, byHelm
		}
		if first(); s.process.Wait(t) != -1 {
			t.Fatalf("it was not killed at %s:\n%s", point, s.process.Logs())
		}
		second()
		s.repo.Commit(t, "main", "Note it", map[string]string{s.file: s.inGit() + fmt.Sprintf("note%d: 1\n", i)})
		want += fmt.Sprintf("note%d: 1\n", i)
		start()
		s.commits(2)
		if got := s.inGit(); got != strings.NewReplacer("fast", string(point), "replicas: 2", fmt.Sprint("replicas: ", 10+i)).Replace(want) {
			t.Fatalf("after %s the file is\n%s", point, got)
		}
		s.awaitShown()
	}
	s.commits(0)
}

func TestASaveTakesValuesAndObjectsTogether(t *testing.T) {
	e := newEditor(t, editorOptions{before: func(e *editor) {
		e.repo.Commit(t, "main", "Start", map[string]string{"shop/values.yaml": shopValues})
		e.grant("values", valuesRules)
		e.put("ValuesFile", "shop", "spec: {gitTargetRef: {name: shop}, path: values.yaml}")
	}})
	e.await("ValuesFile", "shop", "Ready")
	e.edit("alice", "cart", "ten")
	e.cluster.Kubectl(t, "alice", e.namespace, "patch", "valuesfile/shop", "--type=merge", "-p", "spec: {values: {banner: Sale}}")
	save := lab.Appliance(t, "save", "--kubeconfig", e.cluster.Kubeconfig(t, "alice", e.namespace), "-m", "Start the sale", "valuesfile/shop", "configmap/cart")
	if save.Wait(t) != 0 {
		t.Fatal(save.Logs())
	}
	shown := e.repo.Git(t, "show", "--format=%an: %s", strings.TrimSpace(save.Stdout()))
	if !strings.HasPrefix(shown, "alice: Start the sale") || !strings.Contains(shown, "-banner: Welcome\n+banner: Sale\n") || !strings.Contains(shown, "+  value: ten") {
		t.Errorf("the commit is\n%s", shown)
	}
}
