package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/reverser/reverser/internal/lab"
)

// certificateFlags makes a certificate whose life is given in days from now.
func certificateFlags(t *testing.T, from, until int, names ...string) []string {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{NotBefore: time.Now().AddDate(0, 0, from), NotAfter: time.Now().AddDate(0, 0, until), DNSNames: names}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	return []string{
		"--tls-cert", lab.WriteFile(t, "tls.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		"--tls-key", lab.WriteFile(t, "tls.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}

func TestDoctorOnTheListenersFiles(t *testing.T) {
	s := newSite(t)
	// Capture alone spares each run the clock's seconds.
	flags := s.flagsAs(lab.Reverser, "--repo", s.repo.URL, "--watch", "cm", "--command-author-capture", "--token-file", lab.WriteFile(t, "token", []byte("t")))
	good := certificateFlags(t, -1, 300, "localhost")
	for want, more := range map[string][]string{
		"ok listener the certificate":         good,
		"ok listener .*loopback":              {"--listen", "127.0.0.1:8443"},
		"FAIL listener .*without TLS":         nil,
		"FAIL listener .*--token-file":        slices.Concat(good, []string{"--token-file", filepath.Join(lab.TempDir(t), "none")}),
		"FAIL listener .*does not match":      slices.Concat(good[:2], certificateFlags(t, -1, 300)[2:]),
		"FAIL listener .*expired":             certificateFlags(t, -9, -1, "localhost"),
		"FAIL listener .*not valid before":    certificateFlags(t, 1, 9, "localhost"),
		"FAIL listener .*subjectAltName":      certificateFlags(t, -1, 300),
		"warn listener the certificate expir": certificateFlags(t, -300, 2, "localhost"),
	} {
		diagnose(t, slices.Concat(flags, more), want, "FAIL authors .*add --author-attribution", "skip audit .*kubectl exec")
	}
}

func TestDoctorOnTheClock(t *testing.T) {
	s := newSite(t)
	flags := slices.Concat(s.flags[1:], []string{"--repo", s.repo.URL, "--watch", "cm"})
	const lonely = "FAIL authors .*add --command-author-capture"
	diagnoseSoon(t, flags, "ok clock", lonely, "skip audit .*none answers") // a busy machine can blur the measurement

	// The real server, behind a front whose clock is ahead by less than the header's resolution.
	server, _ := url.Parse(s.cluster.URL)
	front := httputil.NewSingleHostReverseProxy(server)
	var err error
	if front.Transport, err = rest.TransportFor(s.cluster.Config(lab.Reverser)); err != nil {
		t.Fatal(err)
	}
	front.ModifyResponse = func(r *http.Response) error {
		r.Header.Set("Date", time.Now().Add(600*time.Millisecond).UTC().Format(http.TimeFormat))
		return nil
	}
	ahead := httptest.NewServer(front)
	defer ahead.Close()
	kubeconfig := lab.WriteFile(t, "kubeconfig", fmt.Appendf(nil, "---\n{apiVersion: v1, kind: Config, current-context: a, "+
		"contexts: [{name: a, context: {cluster: a, namespace: %q}}], clusters: [{name: a, cluster: {server: %q}}]}", s.namespace, ahead.URL))
	diagnoseSoon(t, append(flags, "--kubeconfig", kubeconfig), `FAIL clock .*between \+0\.[1-6]\ds and .*NTP`, lonely)
}

// startBeside starts an appliance with both sources of identity, and returns its flags for the doctor.
func (s *site) startBeside(flags ...string) []string {
	flags = append(flags, "--repo", s.repo.URL, "--watch", "cm", "--commit-window", "0s", "--command-author-capture")
	s.startWith(flags...)
	return slices.Concat(s.flags[1:], flags)
}

func (s *site) flag(name string) string { return s.flags[slices.Index(s.flags, name)+1] }

func TestDoctorBesideAHealthyAppliance(t *testing.T) {
	s := newSite(t)
	tenantCRDs.Do(func() { s.cluster.InstallCRDFiles(t, filepath.Join(lab.Root(t), "helm", "platform", "crds")) })
	certs := lab.NewCerts(t)
	address := lab.FreeAddress(t)
	token := lab.WriteFile(t, "token", []byte("right"))
	s.cluster.Admission(t, s.namespace, "https://"+address+"/validate-operator-types/right", certs.CA)
	s.cluster.Audit(t, s.namespace, lab.Webhook{URL: "https://" + address + "/audit-webhook", Token: "token-of-" + s.namespace, CA: certs.CA})
	flags := s.startBeside("--listen", address, "--tls-cert", certs.Server.CertFile, "--tls-key", certs.Server.KeyFile, "--admission-token-file", token)
	request := func(name string) {
		s.cluster.Apply(t, "alice", s.namespace, "apiVersion: configbutler.ai/v1alpha3\nkind: CommitRequest\nmetadata: {name: "+name+"}\nspec: {gitTargetRef: {name: default}}\n")
	}

	diagnose(t, flags, "ok authors", "(skip|ok) audit (no write|events)", "skip admission")
	s.kubectl("alice", "create", "configmap", "cart")
	s.commits(1)
	request("first")
	diagnose(t, flags, "ok audit events arrive", "ok audit level RequestResponse for configmaps", "ok admission")
	diagnose(t, append(flags, "--author-attribution=false", "--command-author-capture=false"), "FAIL audit .*same flags")

	if err := os.WriteFile(token, []byte("rotated"), 0o600); err != nil {
		t.Fatal(err)
	}
	request("second")
	diagnose(t, flags, "FAIL admission .*no valid credential")
}

func TestDoctorOnTheAuditLevelAndToken(t *testing.T) {
	s := newMetadataSite(t)
	flags := s.startBeside()
	s.kubectl("alice", "create", "configmap", "cart")
	diagnoseSoon(t, flags, "ok audit events arrive", "warn audit level .*configmaps.*stampPolicy")
	installStampPolicy(t, s.cluster, s.namespace, s.audit)
	s.kubectl("alice", "label", "configmap", "cart", "stamped=yes")
	diagnoseSoon(t, flags, "ok audit level stamps for configmaps")

	if err := os.WriteFile(s.flag("--token-file"), []byte("rotated"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.kubectl("alice", "create", "configmap", "basket")
	diagnoseSoon(t, flags, "FAIL audit .*HTTP 401; give the sender the token")
}

func TestDoctorWithoutAudit(t *testing.T) {
	s := newSite(t)
	address := lab.FreeAddress(t)
	flags := s.startBeside("--listen", address, "--tls-cert=", "--tls-key=", "--author-attribution-grace", "100ms")
	s.kubectl("alice", "create", "configmap", "cart")
	s.commits(1)
	diagnoseSoon(t, flags, "FAIL audit objects change and no event arrives", "skip audit level")

	webhook := lab.Webhook{URL: "http://" + address + "/audit-webhook/token-of-" + s.namespace}
	answer, err := http.Post(webhook.URL, "application/json", strings.NewReader(`{"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": []}`))
	if err != nil || answer.Body.Close() != nil || answer.StatusCode != http.StatusOK {
		t.Fatalf("an empty batch: %v, %v", answer, err)
	}
	diagnose(t, flags, "FAIL audit .*none for this namespace's writes")

	route := s.cluster.Audit(t, s.namespace, webhook)
	route.SetDelay(time.Second)
	s.kubectl("alice", "create", "configmap", "late")
	diagnoseSoon(t, flags, "ok audit events arrive", "FAIL audit .*grace")

	route.SetDropping(true)
	lab.Eventually(t, func() error {
		s.kubectl("alice", "create", "configmap", fmt.Sprint("lost-", time.Now().UnixNano()))
		return diagnosis(t, flags, "FAIL audit events have stopped", "FAIL audit") // with any advice
	})
}
