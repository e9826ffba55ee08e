package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/reverser/reverser/api/v1alpha3"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/report"
)

const (
	byCommitter  = "GitOps Reverser"
	byUnresolved = "unknown (attribution unresolved)"
)

// editor is a tenant whose people edit ConfigMaps and save them to the target shop.
// Its windows stay open for an hour, so only a save makes a commit.
type editor struct {
	*tenant
	git       *lab.HTTPGit
	repo      *lab.Repo
	audit     *lab.AuditRoute
	appliance *lab.Process
	dataDir   string
	flags     []string
}

type editorOptions struct {
	noAttribution, noCapture bool
	// webhookDown points admission at a port where nothing listens.
	webhookDown bool
	// grace is a minute by default, so that a busy machine costs no author.
	grace string
	// before runs ahead of the appliance's first start.
	before func(*editor)
}

func newEditor(t *testing.T, opts editorOptions) *editor {
	e := &editor{tenant: newTenant(t), git: lab.GitServer(t), dataDir: lab.TempDir(t)}
	e.repo = e.git.Repo(t, "config")
	e.connect(opts)
	e.putf("GitProvider", "repo", "spec: {url: %q}", e.repo.URL)
	e.target("")
	e.put("WatchRule", "shop", "spec: {gitTargetRef: {name: shop}, rules: [{resources: [configmaps]}]}")
	if opts.before != nil {
		opts.before(e)
	}
	e.restart()
	e.await("WatchRule", "shop", "Ready")
	e.await("GitTarget", "shop", "Ready")
	return e
}

// connect points the API server's audit, batched at 1 s, and its admission at the appliance.
func (e *editor) connect(opts editorOptions) {
	const token = "a-token-of-this-test-alone"
	certs, address := lab.NewCerts(e), lab.FreeAddress(e)
	if !opts.noAttribution || !opts.noCapture {
		e.flags = []string{
			"--listen", address, "--tls-cert", certs.Server.CertFile, "--tls-key", certs.Server.KeyFile,
			"--token-file", lab.WriteFile(e, "token", []byte(token)),
		}
	}
	if !opts.noAttribution {
		e.flags = append(e.flags, "--author-attribution", "--author-attribution-grace", cmp.Or(opts.grace, "1m"))
		e.audit = e.cluster.Audit(e, e.namespace, lab.Webhook{URL: "https://" + address + "/audit-webhook", Token: token, CA: certs.CA})
		e.audit.SetBatchWait(time.Second)
	}
	if opts.webhookDown {
		address = lab.FreeAddress(e)
	}
	if !opts.noCapture {
		e.flags = append(e.flags, "--command-author-capture")
		e.cluster.Admission(e, e.namespace, "https://"+address+"/validate-operator-types/"+token, certs.CA)
	}
}

// target applies the GitTarget, with more fields for its spec.
func (e *editor) target(more string) {
	e.Helper()
	e.putf("GitTarget", "shop", "spec: {providerRef: {name: repo}, branch: main, path: shop, commit: {window: {idleTimeout: 1h, maxDuration: 1h}}, %s}", more)
}

func (e *editor) restart() {
	e.appliance = e.start(e.dataDir, e.flags...)
	e.awaitLog(e.appliance, "status-listen=")
}

// in returns the editor for a subtest.
func (e *editor) in(t *testing.T) *editor {
	sub, n := *e, *e.tenant
	n.T, sub.tenant = t, &n
	return &sub
}

func (e *editor) as(user, kind string) dynamic.ResourceInterface {
	return e.cluster.Dynamic(e, user).Resource(tenantType(kind)).Namespace(e.namespace)
}

// tryEdit sets a ConfigMap's value, creating the ConfigMap if need be. Any goroutine may call it.
func (e *editor) tryEdit(user, name, value string) (*unstructured.Unstructured, error) {
	// The body is JSON because the API server cannot encode the audit event of an apply in YAML.
	body := fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q}, "data": {"value": %q}}`, name, value)
	return e.as(user, "ConfigMap").Patch(e.Context(), name, types.ApplyPatchType, []byte(body), metav1.PatchOptions{FieldManager: "editor", Force: new(true)})
}

func (e *editor) edit(user, name, value string) *unstructured.Unstructured {
	e.Helper()
	written, err := e.tryEdit(user, name, value)
	if err != nil {
		e.Fatal(err)
	}
	return written
}

// touch gives a ConfigMap a new version with nothing in it to mirror.
func (e *editor) touch(user, name string) *unstructured.Unstructured {
	e.Helper()
	const mark = `{"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}}`
	written, err := e.as(user, "ConfigMap").Patch(e.Context(), name, types.MergePatchType, []byte(mark), metav1.PatchOptions{})
	if err != nil {
		e.Fatal(err)
	}
	return written
}

// waitFor is the part of a spec that names writes by the API server's answers to them.
func waitFor(writes ...*unstructured.Unstructured) string {
	var list []string
	for _, w := range writes {
		list = append(list, fmt.Sprintf("{apiVersion: v1, kind: %s, name: %s, uid: %q, resourceVersion: %q}", w.GetKind(), w.GetName(), w.GetUID(), w.GetResourceVersion()))
	}
	return "waitFor: {resources: [" + strings.Join(list, ", ") + "]}"
}

// trySave creates a CommitRequest for shop and returns its name. Any goroutine may call it.
func (e *editor) trySave(user, message string, spec ...string) (string, error) {
	request := &unstructured.Unstructured{}
	document := fmt.Sprintf("{apiVersion: %s, kind: CommitRequest, metadata: {generateName: save-}, spec: {gitTargetRef: {name: shop}, message: %q, %s}}",
		v1alpha3.GroupVersion, message, strings.Join(spec, ", "))
	if err := yaml.Unmarshal([]byte(document), request); err != nil {
		return "", err
	}
	created, err := e.as(user, "CommitRequest").Create(e.Context(), request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return created.GetName(), nil
}

func (e *editor) save(user, message string, spec ...string) string {
	e.Helper()
	name, err := e.trySave(user, message, spec...)
	if err != nil {
		e.Fatal(err)
	}
	return name
}

func saveFinished(s v1alpha3.CommitRequestStatus) bool {
	return meta.IsStatusConditionTrue(s.Conditions, "Ready") || meta.IsStatusConditionTrue(s.Conditions, "Stalled")
}

// waiting waits until a request says that it is in progress, and for what.
func (e *editor) waiting(request, text string) {
	e.Helper()
	tenantStatus(e.tenant, "CommitRequest", request, func(s v1alpha3.CommitRequestStatus) error {
		if saveFinished(s) {
			e.Fatalf("the request ended without waiting for %q: %+v", text, s)
		}
		if !strings.Contains(s.WaitingFor, text) {
			return fmt.Errorf("it waits for %q, want %q", s.WaitingFor, text)
		}
		return tenantCondition(s.Conditions, "Reconciling", "WaitingForCloseDelay")
	})
}

// outcome waits for a request's end, and checks its reason, the conditions that go with that, and its message.
func (e *editor) outcome(request, reason string, texts ...string) v1alpha3.CommitRequestStatus {
	e.Helper()
	status := tenantStatus(e.tenant, "CommitRequest", request, func(s v1alpha3.CommitRequestStatus) error {
		if !saveFinished(s) {
			return fmt.Errorf("it still waits for %q", s.WaitingFor)
		}
		return nil
	})
	ready := meta.FindStatusCondition(status.Conditions, "Ready")
	if ready.Reason != reason || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(ready.Message, text) }) {
		e.Fatalf("the request ended as %s: %s\nwant %s with %q", ready.Reason, ready.Message, reason, texts)
	}
	stalled := slices.Contains([]string{"WriteNotObserved", "ObjectRecreated", "WriteRefused", "TargetNotAccepting", "FinalizeFailed"}, reason)
	for kind, want := range map[string]bool{"Ready": !stalled, "Stalled": stalled, "Pushed": reason == "Committed", "Reconciling": false} {
		if meta.IsStatusConditionTrue(status.Conditions, kind) != want {
			e.Errorf("after %s, %s must be %v: %+v", reason, kind, want, status.Conditions)
		}
	}
	if hasCommit := reason == "Committed" || reason == "AlreadyCommitted"; status.WaitingFor != "" || hasCommit != (status.SHA != "") {
		e.Errorf("after %s, the status is %+v", reason, status)
	}
	return status
}

// committed checks that a request ended in a commit on the remote, by that author and with that
// subject, which changes exactly the given ConfigMaps: each a name and its new value, "" for a removal.
func (e *editor) committed(request, author, subject string, values ...string) v1alpha3.CommitRequestStatus {
	e.Helper()
	status := e.outcome(request, "Committed")
	if status.Branch != "main" {
		e.Errorf("status.branch is %q", status.Branch)
	}
	e.expectCommit(status.SHA, author, subject, values...)
	return status
}

func (e *editor) expectCommit(sha, author, subject string, values ...string) {
	e.Helper()
	log := e.repo.Log(e, "main")
	at := slices.IndexFunc(log, func(c lab.Commit) bool { return c.ID == sha })
	if at < 0 || log[at].Author != author || log[at].Subject != subject || len(log[at].Files) != len(values)/2 {
		e.Fatalf("want %s by %s, %q, with %q in:\n%s", sha, author, subject, values, e.history())
	}
	for pair := range slices.Chunk(values, 2) {
		path := "shop/configmaps/" + pair[0] + ".yaml"
		content, _ := e.repo.Show(e, sha, path)
		var document struct{ Data struct{ Value string } }
		if err := yaml.Unmarshal([]byte(content), &document); err != nil || document.Data.Value != pair[1] || !slices.Contains(log[at].Files, path) {
			e.Errorf("%q must set %s to %q (%v):\n%s", subject, pair[0], pair[1], err, e.repo.Diff(e, sha))
		}
	}
}

func (e *editor) history() string {
	var lines []string
	for _, c := range e.repo.Log(e, "main") {
		lines = append(lines, fmt.Sprintf("%.8s %s: %s %v", c.ID, c.Author, c.Subject, c.Files))
	}
	return strings.Join(lines, "\n")
}

// expectSubjects checks the remote's whole history.
func (e *editor) expectSubjects(want ...string) {
	e.Helper()
	var got []string
	for _, c := range e.repo.Log(e, "main") {
		got = append(got, c.Subject)
	}
	if !slices.Equal(got, want) {
		e.Errorf("want the commits %q, and the remote has:\n%s", want, e.history())
	}
}

// awaitWindow waits until there is a window of that author, which no save has taken.
func (e *editor) awaitWindow(author string) {
	e.Helper()
	e.awaitReport(e.appliance, author+" has a window", func(r report.Report) bool {
		return len(r.Targets) > 0 && slices.ContainsFunc(r.Targets[0].Windows, func(w report.Window) bool { return w.Author == author && !w.Saved })
	})
}

// saveLocally posts a spec, given in YAML, to the loopback route.
func (n *tenant) saveLocally(p *lab.Process, spec string) (status v1alpha3.CommitRequestStatus) {
	n.Helper()
	body, err := yaml.YAMLToJSON([]byte(spec))
	if err != nil {
		n.Fatal(err)
	}
	code, answer := n.call(http.MethodPost, n.url(p, "status-listen", "/api/v1/commitrequests"), string(body))
	if err := json.Unmarshal([]byte(answer), &status); err != nil || code != http.StatusOK {
		n.Fatalf("%d %s", code, answer)
	}
	return status
}

// newLoneTenant is a tenant on a control plane of its own, which has no CRDs.
func newLoneTenant(t *testing.T, opts lab.ClusterOptions) *tenant {
	t.Parallel()
	cluster := lab.NewCluster(t, opts)
	return &tenant{T: t, cluster: cluster, client: cluster.Dynamic(t, lab.Admin), namespace: cluster.Namespace(t)}
}
