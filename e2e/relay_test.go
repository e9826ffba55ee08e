package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/report"
)

// awaitWatches waits until the first sync is over, so that later changes have authors.
func awaitWatches(t *testing.T, appliance *lab.Process) {
	t.Helper()
	(&tenant{T: t}).awaitReport(appliance, "its target is ready", func(r report.Report) bool {
		return len(r.Targets) == 1 && tenantCondition(r.Targets[0].Conditions, "Ready") == nil
	})
}

// relayedTeam is an appliance behind a tap, which sees all that the relay sends it.
type relayedTeam struct {
	*tenant
	repo           *lab.Repo
	certs          *lab.Certs
	token, address string
	dataDir        string
	appliance      *lab.Process

	hanging atomic.Bool
	mu      sync.Mutex
	tapped  strings.Builder
}

func newRelayedTeam(t *testing.T, routes, token string) *relayedTeam {
	c := lab.Cluster(t)
	n := &relayedTeam{
		tenant: &tenant{T: t, cluster: c, client: c.Dynamic(t, lab.Admin), namespace: c.Namespace(t)},
		repo:   lab.GitServer(t).Repo(t, "config"), certs: lab.NewCerts(t), token: token, address: lab.FreeAddress(t), dataDir: lab.TempDir(t),
	}
	n.grant("appliance", tenantRules)
	n.putf("GitProvider", "git", "spec: {url: %q}", n.repo.URL)
	dir := filepath.Join(routes, n.namespace)
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{"url": n.tap(), "token": token, "ca.crt": string(n.certs.CA)} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	n.run()
	return n
}

func (n *relayedTeam) tap() string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: n.address})
	proxy.Transport, proxy.ErrorLog = lab.HTTPClient(n, n.certs.CA, nil).Transport, log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		dump, _ := httputil.DumpRequest(r, true)
		n.mu.Lock()
		n.tapped.Write(dump)
		n.mu.Unlock()
		if n.hanging.Load() {
			<-r.Context().Done()
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	pair, err := tls.X509KeyPair(n.certs.Server.Cert, n.certs.Server.Key)
	if err != nil {
		n.Fatal(err)
	}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	n.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

func (n *relayedTeam) received() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.tapped.String()
}

func (n *relayedTeam) run() {
	n.appliance = n.start(n.dataDir, "--listen", n.address, "--tls-cert", n.certs.Server.CertFile, "--tls-key", n.certs.Server.KeyFile,
		"--token-file", lab.WriteFile(n, "token", []byte(n.token)), "--author-attribution", "--author-attribution-grace=1m", "--command-author-capture")
}

func (n *relayedTeam) create(user, name string) {
	n.cluster.Kubectl(n, user, n.namespace, "create", "configmap", name, "--from-literal=k=PRIVATE")
}

func (n *relayedTeam) awaitAuthor(name, want string) lab.Commit {
	n.Helper()
	var found lab.Commit
	n.appliance.Await(n, func() error {
		for _, found = range n.repo.Log(n, "main") {
			if strings.Contains(strings.Join(found.Files, " "), name) {
				return nil
			}
		}
		return fmt.Errorf("no commit has %s", name)
	})
	if found.Author != want {
		n.Errorf("%s is by %q, want %s", name, found.Author, want)
	}
	return found
}

func TestTwoTeamsBehindOneRelay(t *testing.T) {
	t.Parallel()
	c, certs, routes, address := lab.Cluster(t), lab.NewCerts(t), lab.TempDir(t), lab.FreeAddress(t)
	tenantCRDs.Do(func() { c.InstallCRDFiles(t, filepath.Join(lab.Root(t), "helm", "platform", "crds")) })
	relay := lab.Appliance(t, "relay", "--routes-dir", routes, "--listen", address, "--metrics-listen", "127.0.0.1:0",
		"--tls-cert", certs.Server.CertFile, "--tls-key", certs.Server.KeyFile,
		"--token-file", lab.WriteFile(t, "token", []byte("relay-audit")), "--admission-token-file", lab.WriteFile(t, "token", []byte("relay-admit")))
	a, b := newRelayedTeam(t, routes, "token-of-ann"), newRelayedTeam(t, routes, "token-of-ben")
	for _, n := range []*relayedTeam{a, b} {
		c.Audit(t, n.namespace, lab.Webhook{URL: "https://" + address + "/audit-webhook", Token: "relay-audit", CA: certs.CA})
		c.Admission(t, n.namespace, "https://"+address+"/validate-operator-types/relay-admit", certs.CA)
		n.mirror("live", "git", "1m")
		n.await("GitTarget", "live", "Ready")
	}

	for n, user := range map[*relayedTeam]string{a: "alice", b: "bob"} {
		n.create(user, "saved")
		save := lab.Appliance(t, "save", "--kubeconfig", c.Kubeconfig(t, user, n.namespace), "--close-delay=0s", "-m", "PRIVATE reason", "configmap/saved")
		if code := save.Wait(t); code != 0 {
			t.Fatalf("save: %d %s", code, save.Logs())
		}
		if commit := n.awaitAuthor("saved", user); commit.Subject != "PRIVATE reason" {
			t.Errorf("the subject is %q", commit.Subject)
		}
		n.mirror("live", "git", "0s")
		n.await("GitTarget", "live", "Ready")
	}
	if code := postStatus(t, lab.HTTPClient(t, b.certs.CA, nil), "https://"+b.address+"/audit-webhook/"+a.token, strings.NewReader("[]")); code != 401 {
		t.Errorf("one team's token at the other: %d", code)
	}

	// The other team's commit comes while the trouble lasts.
	a.hanging.Store(true)
	a.create("carol", "while-hanging")
	a.appliance.Await(t, func() error {
		if !strings.Contains(a.received(), "while-hanging") {
			return fmt.Errorf("no delivery hangs yet")
		}
		return nil
	})
	b.create("bob", "beside-hanging")
	b.awaitAuthor("beside-hanging", "bob")
	a.appliance.Kill()
	a.hanging.Store(false)
	a.create("alice", "while-down")
	b.create("user01", "beside-down")
	b.awaitAuthor("beside-down", "user01")
	a.run()
	a.awaitAuthor("while-hanging", "carol")
	a.awaitAuthor("while-down", "alice")

	for n, other := range map[*relayedTeam]*relayedTeam{a: b, b: a} {
		private := slices.Concat([]string{"PRIVATE", "relay-a", other.token, `"` + other.namespace + `"`, "/" + other.namespace + "/"},
			map[*relayedTeam][]string{a: {"bob", "beside-"}, b: {"alice", "while-"}}[n])
		for _, text := range private {
			if strings.Contains(n.received(), text) {
				t.Errorf("%s received %q:\n%s", n.namespace, text, n.received())
			}
		}
	}
	dropped := regexp.MustCompile(`(?m)^gitopsreverser_relay_dropped_total\S* [1-9]`)
	failed := regexp.MustCompile(`(?m)^gitopsreverser_relay_delivery_failures_total\{route="` + a.namespace + `"\} [1-9]`)
	if metrics := getText(t, a.url(relay, "metrics-listen", "/metrics")); dropped.MatchString(metrics) || !failed.MatchString(metrics) {
		t.Errorf("metrics:\n%s", metrics)
	}
	if code := relay.Stop(t); code != 0 || strings.Contains(relay.Logs(), "token-of-") {
		t.Errorf("the relay ended with %d: %s", code, relay.Logs())
	}
}

// postStatus returns 0 if the server hung up first.
func postStatus(t *testing.T, client *http.Client, url string, body io.Reader) int {
	response, err := client.Post(url, "application/json", body)
	if err != nil {
		t.Log(err)
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// bomb is a start and then n times a text, as members of one gzip stream.
func bomb(start, text string, n int) string {
	pack := func(text string) string {
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		_, _ = io.WriteString(w, text)
		_ = w.Close()
		return out.String()
	}
	return pack(start) + strings.Repeat(pack(text), n)
}

func TestHugeRequestsLeaveTheSinkAndTheRelaySmall(t *testing.T) {
	t.Parallel()
	c, address, relayAddress, routes := lab.Cluster(t), lab.FreeAddress(t), lab.FreeAddress(t), lab.TempDir(t)
	namespace, token := c.Namespace(t), lab.WriteFile(t, "token", []byte("t"))
	if err := os.Mkdir(filepath.Join(routes, namespace), 0o700); err != nil { // with no url, so all is queued
		t.Fatal(err)
	}
	event := `{"stage":"ResponseComplete","verb":"patch","user":{"username":"alice"},"responseStatus":{"code":200},` +
		`"objectRef":{"resource":"configmaps","name":"a","namespace":"` + namespace + `"},` +
		`"requestReceivedTimestamp":"2026-01-02T03:04:01Z","stageTimestamp":"2026-01-02T03:04:02Z"}`
	mebibyte := strings.Repeat("a", 1<<20)
	record := `{"data":"` + base64.StdEncoding.EncodeToString([]byte(bomb(`{"logEvents":[{"message":"{\"verb\":\"`, mebibyte, 100))) + `"},`
	bodies := map[string]int{
		bomb(`{"items":[{"requestURI":"`, mebibyte, 1000):                  413,
		bomb(`{"records":[`, record, 1000):                                 413,
		bomb("", strings.Repeat(event+"\n", 1000), 1000):                   413,
		bomb(`{"items":[{"requestObject":`, strings.Repeat("[", 1e6), 100): 400,
		strings.Repeat(" ", 65<<20):                                        413,
	}
	for address, args := range map[string][]string{
		address: {
			"run", "--kubeconfig", c.Kubeconfig(t, lab.Reverser, namespace), "--repo", lab.NewRepo(t).URL,
			"--watch=configmaps", "--status-listen=", "--author-attribution",
		},
		relayAddress: {"relay", "--routes-dir", routes},
	} {
		p := lab.Start(t, lab.Command{
			Path: lab.PlainBinary(t), Env: []string{"GOMEMLIMIT=256MiB", "HOME=" + lab.TempDir(t), "XDG_STATE_HOME="},
			Args: append(args, "--listen", address, "--token-file", token, "--metrics-listen=127.0.0.1:0"),
		})
		metrics := (&tenant{T: t}).url(p, "metrics-listen", "/metrics")
		client, url := lab.HTTPClient(t, nil, nil), "http://"+address+"/audit-webhook/t"
		var senders sync.WaitGroup
		for body, want := range bodies {
			senders.Go(func() {
				if got := postStatus(t, client, url, strings.NewReader(body)); got != want && got != 0 {
					t.Errorf("%s: %d, want %d", args[0], got, want)
				}
			})
		}
		senders.Wait()
		if got := postStatus(t, client, url, strings.NewReader(event)); got != http.StatusOK {
			t.Errorf("%s afterwards: %d", args[0], got)
		}
		// This gauge is the most that the heap has ever taken.
		text := getText(t, metrics)
		heap, err := strconv.ParseFloat(regexp.MustCompile(`\ngo_memstats_heap_sys_bytes (\S+)`).FindStringSubmatch(text)[1], 64)
		if t.Logf("%s: the heap peaked at %.0f MiB", args[0], heap/(1<<20)); err != nil || heap > 128<<20 {
			t.Errorf("%s took too much memory (%v)", args[0], err)
		}
		// Go's limit is soft, so the kernel's count of the whole process has to confirm it.
		if runtime.GOOS == "linux" {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
			_, peak, _ := strings.Cut(string(status), "VmHWM:")
			var kib int
			_, err := fmt.Sscan(peak, &kib)
			if t.Logf("%s: resident memory peaked at %d MiB", args[0], kib>>10); err != nil || kib > 256<<10 {
				t.Errorf("%s went past its cap (%v)", args[0], err)
			}
		}
		if !strings.Contains(text, `audit_requests_total{code="413"} 4`) || !strings.Contains(text, `audit_requests_total{code="400"} 1`) {
			t.Errorf("%s did not refuse them all:\n%s", args[0], text)
		}
		p.Kill()
	}
}
