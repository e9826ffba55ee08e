package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reverser/reverser/api/v1alpha3"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/report"
)

func TestResourcesBecomeReadyAndMirror(t *testing.T) {
	n := newTenant(t)
	git := lab.GitServer(t)
	repo := git.Repo(t, "config")
	n.put("ConfigMap", "cart", "data: {limit: ten}")
	p := n.start(lab.TempDir(t))

	n.cluster.Apply(t, "alice", n.namespace,
		tenantDocument("GitProvider", "repo", "spec: {url: %q}", repo.URL)+
			tenantDocument("GitTarget", "shop", "spec: {providerRef: {name: repo}, branch: main, path: shop, commit: {window: {idleTimeout: 0s}}}")+
			tenantDocument("WatchRule", "shop", "spec: {gitTargetRef: {name: shop}, rules: [{resources: [configmaps]}]}"))
	n.cluster.Kubectl(t, "alice", n.namespace, "wait", "--for=condition=Ready", "--timeout=2m", "gitprovider/repo", "watchrule/shop", "gittarget/shop")
	n.awaitFile(repo, "shop/configmaps/cart.yaml", "ten")

	n.put("ConfigMap", "cart", "data: {limit: twenty}")
	n.awaitFile(repo, "shop/configmaps/cart.yaml", "twenty")
	tenantStatus(n, "GitTarget", "shop", func(s v1alpha3.GitTargetStatus) error {
		if s.LastCommit != repo.Head(t, "main") || s.Backlog.Changes != 0 {
			return fmt.Errorf("the status is behind: %+v", s)
		}
		return tenantCondition(s.Conditions, "GitPathAccepted")
	})
	n.awaitEvent("shop", "Succeeded")
	for path, want := range map[string]string{
		"/healthz": "ok", "/readyz": "ok",
		"/metrics": `gitopsreverser_resource_condition{condition="Ready",kind="GitTarget",name="shop",source="cluster"} 1`,
	} {
		if _, body := n.call(http.MethodGet, n.url(p, "metrics-listen", path), ""); !strings.Contains(body, want) {
			t.Errorf("%s lacks %q:\n%s", path, want, body)
		}
	}

	// A target that is deleted during an outage, and with its provider, still delivers.
	git.SetDown(true)
	n.put("ConfigMap", "cart", "data: {limit: thirty}")
	n.await("GitTarget", "shop", "Reconciling", "GitUnavailable")
	n.await("GitProvider", "repo", "Reconciling", "GitUnavailable")
	n.remove("GitProvider", "repo")
	n.remove("GitTarget", "shop")
	n.awaitReport(p, "the deleted target shows its backlog", func(r report.Report) bool { return len(r.Deleted) == 1 })
	git.SetDown(false)
	n.awaitLog(p, "forgot a deleted target")
	n.awaitFile(repo, "shop/configmaps/cart.yaml", "thirty")
	if code := p.Stop(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestWrongSetUpsStallWithTheirFixAndRecover(t *testing.T) {
	n := newTenant(t)
	ssh := lab.SSHServer(t)
	repo := ssh.Repo(t, "config")
	provider := func(branches string) {
		n.putf("GitProvider", "repo", "spec: {url: %q, secretRef: {name: git-creds}, knownHostsRef: {name: hosts}, allowedBranches: [%s]}", repo.URL, branches)
	}
	p := n.start(lab.TempDir(t))

	n.mirror("shop", "repo", "0s")
	n.await("GitTarget", "shop", "Stalled", "ProviderNotFound", "create it")
	n.await("WatchRule", "shop", "Ready")
	n.put("ConfigMap", "cart", "data: {limit: journalled-while-stalled}")
	provider("live/*")
	n.await("GitTarget", "shop", "Stalled", "BranchNotAllowed", "add main to its spec.allowedBranches")
	provider("main")
	n.await("GitTarget", "shop", "Stalled", "SecretNotFound", "Secret git-creds", "create it")
	n.awaitEvent("repo", "SecretNotFound")

	n.putf("Secret", "git-creds", "stringData: {ssh-privatekey: %q}", ssh.ReadOnlyKey.Private)
	n.await("GitProvider", "repo", "Stalled", "ConfigMapNotFound", "known_hosts")
	host, _, _ := strings.Cut(string(ssh.KnownHosts("ed25519")), " ")
	n.putf("ConfigMap", "hosts", "data: {known_hosts: %q}", host+" "+lab.NewSSHKey(t, "ed25519", "").Public)
	n.await("GitProvider", "repo", "Stalled", "host key", "known_hosts")
	n.putf("ConfigMap", "hosts", "data: {ssh_known_hosts: %q}", ssh.KnownHosts())
	n.await("GitProvider", "repo", "Stalled", "read-only")
	if head := repo.Head(t, "main"); head != "" {
		t.Fatalf("a stalled target wrote %s", head)
	}
	n.putf("Secret", "git-creds", "stringData: {ssh-privatekey: %q}", ssh.Key.Private)
	n.await("GitProvider", "repo", "Ready")
	n.await("GitTarget", "shop", "Ready")
	n.awaitFile(repo, "shop/configmaps/cart.yaml", "journalled-while-stalled")

	// The fix may also be on the Git host, where no watch sees it.
	rotated := lab.NewSSHKey(t, "ed25519", "")
	n.putf("Secret", "git-creds", "stringData: {ssh-privatekey: %q}", rotated.Private)
	n.await("GitProvider", "repo", "Stalled", "AccessDenied")
	n.put("ConfigMap", "cart", "data: {limit: under-the-new-key}")
	ssh.Authorize(t, rotated.Public)
	n.await("GitProvider", "repo", "Ready")
	n.awaitFile(repo, "shop/configmaps/cart.yaml", "under-the-new-key")

	n.put("ServiceAccount", "robot", "")
	n.put("WatchRule", "accounts", "spec: {gitTargetRef: {name: shop}, rules: [{resources: [serviceaccounts]}]}")
	n.await("WatchRule", "accounts", "Stalled", "Forbidden", "serviceaccounts", "watch")
	n.put("ConfigMap", "cart", "data: {limit: beside-a-forbidden-type}")
	n.awaitFile(repo, "shop/configmaps/cart.yaml", "beside-a-forbidden-type")
	n.grant("accounts", `[{apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch]}]`)
	n.await("WatchRule", "accounts", "Ready")
	n.awaitFile(repo, "shop/serviceaccounts/robot.yaml", "robot")

	n.put("GitTarget", "inner", "spec: {providerRef: {name: repo}, branch: main, path: shop/inner}")
	n.await("GitTarget", "inner", "Stalled", "PathOverlap", "older GitTarget shop")
	n.await("GitTarget", "shop", "Ready")
	n.remove("GitTarget", "shop")
	n.await("GitTarget", "inner", "Ready")
	n.await("WatchRule", "shop", "Stalled", "TargetNotFound")
	if strings.Contains(p.Logs(), strings.Split(string(ssh.Key.Private), "\n")[3]) {
		t.Error("the log holds the private key")
	}
}

func TestKeysAreGeneratedOnlyIntoAnExistingSecret(t *testing.T) {
	n := newTenant(t)
	repo := lab.GitServer(t).Repo(t, "config")
	n.grant("secrets", `[{apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}]`)
	n.put("Secret", "db", "stringData: {password: correct-horse}")
	n.put("Secret", "mounted", "stringData: {token: audit}")
	n.putf("GitProvider", "repo", "spec: {url: %q, commit: {signing: {secretRef: {name: keys}, generateWhenMissing: true}}}", repo.URL)
	n.put("GitTarget", "shop", "spec: {providerRef: {name: repo}, branch: main, path: shop, encryption: {secretRef: {name: keys}, age: {recipients: {generateWhenMissing: true}}}}")
	n.put("WatchRule", "shop", "spec: {gitTargetRef: {name: shop}, rules: [{resources: [secrets]}]}")
	n.start(lab.TempDir(t), "--own-secrets", "mounted")

	n.await("GitProvider", "repo", "Stalled", "SecretNotFound", "create it empty")
	n.put("Secret", "keys", "")
	n.await("GitProvider", "repo", "Stalled", "KeyNotGenerated", "resourceNames: [keys], verbs: [update]")
	n.grant("keys", `[{apiGroups: [""], resources: [secrets], resourceNames: [keys], verbs: [update]}]`)
	n.await("GitTarget", "shop", "Ready")
	n.awaitFile(repo, "shop/secrets/db.sops.yaml", "ENC[")
	if files := repo.Files(t, "main"); len(files) != 1 {
		t.Errorf("want only db, and never the appliance's own Secrets: %v", files)
	}

	status := tenantStatus(n, "GitProvider", "repo", func(s v1alpha3.GitProviderStatus) error { return tenantCondition(s.Conditions, "Ready") })
	signers := lab.WriteFile(t, "signers", []byte("* "+status.SigningPublicKey+"\n"))
	repo.Git(t, "-c", "gpg.ssh.allowedSignersFile="+signers, "verify-commit", "main")

	keys, err := n.resource("Secret").Get(t.Context(), "keys", metav1.GetOptions{})
	if err != nil || keys.GetAnnotations()["configbutler.ai/backup-warning"] == "" {
		t.Fatalf("no back-up warning: %v", err)
	}
	encoded, _, _ := unstructured.NestedString(keys.Object, "data", "identity.agekey")
	identity, _ := base64.StdEncoding.DecodeString(encoded)
	file, _ := repo.Show(t, "main", "shop/secrets/db.sops.yaml")
	plain, err := lab.Command{
		Path: lab.Program(t, "sops"), Args: []string{"-d", lab.WriteFile(t, "db.sops.yaml", []byte(file))}, Env: []string{"SOPS_AGE_KEY=" + string(identity)},
	}.Output()
	if err != nil || !strings.Contains(plain, base64.StdEncoding.EncodeToString([]byte("correct-horse"))) {
		t.Errorf("the generated identity does not decrypt the file: %v\n%s", err, plain)
	}
}

func TestOneApplianceServesTheResources(t *testing.T) {
	n := newTenant(t)
	repo := lab.GitServer(t).Repo(t, "config")
	n.putf("GitProvider", "repo", "spec: {url: %q}", repo.URL)
	n.mirror("shop", "repo", "0s")
	serving := func(r report.Report) bool { return r.ClusterResources.Served && len(r.Targets) == 1 }
	standingBy := func(r report.Report) bool {
		return strings.Contains(r.ClusterResources.Message, "holds Lease") && len(r.Targets) == 0
	}
	acquired := func() string {
		lease, err := n.resource("Lease").Get(t.Context(), "gitops-reverser", metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		at, _, _ := unstructured.NestedString(lease.Object, "spec", "acquireTime")
		return at
	}

	n.put("Lease", "gitops-reverser", "spec: {holderIdentity: crashed, leaseDurationSeconds: 1}")
	data := lab.TempDir(t)
	first := n.start(data)
	n.await("GitTarget", "shop", "Ready")
	before := acquired()
	first.Kill()
	first = n.start(data)
	n.awaitReport(first, "it serves again", serving)
	if after := acquired(); after != before {
		t.Errorf("the restarted appliance waited for its own Lease to expire: acquired %s, then %s", before, after)
	}

	second := n.start(lab.TempDir(t))
	n.awaitReport(second, "it stands by", standingBy)
	first.Stop(t)
	n.put("ConfigMap", "cart", "data: {limit: after-the-handover}")
	n.awaitReport(second, "it takes over", serving)
	n.awaitFile(repo, "shop/configmaps/cart.yaml", "after-the-handover")

	n.put("Lease", "gitops-reverser", "spec: {holderIdentity: another, leaseDurationSeconds: 3600}")
	n.awaitReport(second, "it steps back", func(r report.Report) bool { return standingBy(r) && len(r.Deleted) == 0 })
}

func TestConfigFileIsReloaded(t *testing.T) {
	n := newTenant(t)
	git := lab.GitServer(t, lab.GitOptions{Auth: true})
	old, moved := git.Repo(t, "old"), git.Repo(t, "moved")
	config := func(repo *lab.Repo) string {
		return tenantDocument("Secret", "login", "stringData: {username: %s, password: %q}", git.Username, git.Password()) +
			tenantDocument("GitProvider", "repo", "spec: {url: %q, secretRef: {name: login}}", repo.URL) +
			tenantDocument("GitTarget", "shop", "spec: {providerRef: {name: repo}, branch: main, path: shop, commit: {window: {idleTimeout: 0s}}}") +
			tenantDocument("WatchRule", "shop", "spec: {gitTargetRef: {name: shop}, rules: [{resources: [configmaps]}]}")
	}
	file := lab.WriteFile(t, "reverser.yaml", []byte(config(old)))
	rewrite := func(content string) {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	n.put("ConfigMap", "untouched", "data: {a: b}")
	p := n.start(lab.TempDir(t), "--config", file)
	n.awaitFile(old, "shop/configmaps/untouched.yaml", "a: b")

	rewrite(strings.Replace(config(old), "branch:", "brunch:", 1))
	n.awaitReport(p, "it says what is broken", func(r report.Report) bool { return strings.Contains(r.ConfigError, `unknown field "spec.brunch"`) })
	n.put("ConfigMap", "cart", "data: {limit: under-a-broken-file}")
	n.awaitFile(old, "shop/configmaps/cart.yaml", "under-a-broken-file")

	rewrite(config(moved))
	n.awaitFile(moved, "shop/configmaps/untouched.yaml", "a: b")
	n.awaitReport(p, "the error is gone", func(r report.Report) bool { return r.ConfigError == "" })

	n.put("GitTarget", "shop", "spec: {providerRef: {name: repo}, branch: main, path: other}")
	n.await("GitTarget", "shop", "Stalled", "NameConflict", "config file")
}

func TestAHangingRemoteHoldsUpNoOtherTarget(t *testing.T) {
	n := newTenant(t)
	hanging := lab.GitServer(t)
	slow, quick := hanging.Repo(t, "slow"), lab.GitServer(t).Repo(t, "quick")
	n.putf("GitProvider", "slow", "spec: {url: %q}", slow.URL)
	n.putf("GitProvider", "quick", "spec: {url: %q}", quick.URL)
	n.mirror("slow", "slow", "0s")
	n.mirror("quick", "quick", "0s")
	n.start(lab.TempDir(t))
	n.await("GitTarget", "slow", "Ready")

	// The other target does all its work inside one unanswered request.
	entered, release := make(chan *http.Request, 16), make(chan struct{})
	hanging.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		select {
		case entered <- r:
		default:
		}
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return false
	})
	n.put("ConfigMap", "cart", "data: {limit: first}")
	var held *http.Request
	select {
	case held = <-entered:
	case <-time.After(lab.Patience):
		t.Fatal("the slow target never called its remote")
	}
	for i := range 3 {
		n.putf("ConfigMap", "cart", "data: {limit: edit-%d}", i)
		n.awaitFile(quick, "quick/configmaps/cart.yaml", fmt.Sprintf("edit-%d", i))
	}
	if held.Context().Err() != nil {
		t.Error("the other target got through only after the hanging request was given up")
	}
	close(release)
	n.awaitFile(slow, "slow/configmaps/cart.yaml", "edit-2")
}

func TestSavesThroughEveryDoor(t *testing.T) {
	n := newTenant(t)
	git := lab.GitServer(t)
	repo := git.Repo(t, "config")
	n.putf("GitProvider", "repo", "spec: {url: %q}", repo.URL)
	n.mirror("shop", "repo", "1h")
	data := lab.TempDir(t)
	p := n.start(data)
	n.await("WatchRule", "shop", "Ready")
	n.await("GitTarget", "shop", "Ready")
	expectTip := func(sha, subject string) {
		t.Helper()
		log := repo.Log(t, "main")
		if len(log) == 0 || log[len(log)-1].ID != sha || log[len(log)-1].Subject != subject {
			t.Fatalf("want %s %q at the tip of %+v", sha, subject, log)
		}
	}
	save := func(args ...string) *lab.Process {
		return lab.Appliance(t, append([]string{"save", "--kubeconfig", n.cluster.Kubeconfig(t, "alice", n.namespace), "--close-delay", "0s"}, args...)...)
	}

	n.put("ConfigMap", "cart", "data: {limit: one}")
	if command := save("-m", "From the command", "cm/cart"); command.Wait(t) != 0 {
		t.Fatalf("save failed: %s", command.Logs())
	} else {
		expectTip(strings.TrimSpace(command.Stdout()), "From the command")
	}
	if command := save("-m", "Nowhere", "--target", "missing", "configmap/cart"); command.Wait(t) != 1 || !strings.Contains(command.Logs(), "TargetNotAccepting") {
		t.Errorf("a save to a missing target: %s", command.Logs())
	}

	const waitFor = `{"gitTargetRef": {"name": "shop"}, "message": %q, "closeDelay": "0s", "waitFor": {"resources": [` +
		`{"apiVersion": "v1", "kind": "ConfigMap", "name": "cart", "namespace": %q, "resourceVersion": %q}]}}`
	version := n.put("ConfigMap", "cart", "data: {limit: two}").GetResourceVersion()
	code, body := n.call(http.MethodPost, n.url(p, "status-listen", "/api/v1/commitrequests"), fmt.Sprintf(waitFor, "From the sidecar", n.namespace, version))
	var status v1alpha3.CommitRequestStatus
	if err := json.Unmarshal([]byte(body), &status); err != nil || code != http.StatusOK {
		t.Fatalf("%d %s", code, body)
	}
	expectTip(status.SHA, "From the sidecar")

	n.putf("CommitRequest", "foreign", "spec: "+waitFor, "Elsewhere", "other", version)
	n.await("CommitRequest", "foreign", "Stalled", "WriteRefused", "namespace other")

	// A request outlives an outage and a crash, and yesterday's are cleared away.
	git.SetDown(true)
	version = n.put("ConfigMap", "cart", "data: {limit: three}").GetResourceVersion()
	n.putf("CommitRequest", "patient", "spec: "+waitFor, "Across a crash", n.namespace, version)
	n.await("CommitRequest", "patient", "Reconciling", "WaitingForCloseDelay", "push")
	p.Kill()
	aged := fmt.Sprintf(`[{"op":"replace","path":"/status/conditions/2/lastTransitionTime","value":%q}]`, time.Now().Add(-25*time.Hour).Format(time.RFC3339))
	if _, err := n.resource("CommitRequest").Patch(t.Context(), "foreign", types.JSONPatchType, []byte(aged), metav1.PatchOptions{}, "status"); err != nil {
		t.Fatal(err)
	}
	git.SetDown(false)
	p = n.start(data)
	status = tenantStatus(n, "CommitRequest", "patient", func(s v1alpha3.CommitRequestStatus) error {
		return tenantCondition(s.Conditions, "Pushed", "Committed")
	})
	expectTip(status.SHA, "Across a crash")
	lab.Eventually(t, func() error {
		if _, err := n.resource("CommitRequest").Get(t.Context(), "foreign", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the old request is still there (%v)", err)
		}
		return nil
	})

	n.put("CommitRequest", "early", "spec: {gitTargetRef: {name: shop}, closeDelay: 0s}")
	n.await("CommitRequest", "early", "Ready", "NoWindowInGrace")
	n.put("ConfigMap", "cart", "data: {limit: pushed-on-stopping}")
	n.awaitEvent("early", "WindowOpenedLate")
	if code := p.Stop(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if content, _ := repo.Show(t, "main", "shop/configmaps/cart.yaml"); !strings.Contains(content, "pushed-on-stopping") || len(repo.Log(t, "main")) != 4 {
		t.Errorf("want three saves and the window that was open at SIGTERM: %+v", repo.Log(t, "main"))
	}
}
