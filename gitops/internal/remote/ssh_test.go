package remote

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
)

func TestSSH(t *testing.T) {
	t.Parallel()
	server := lab.SSHServer(t)
	s := newSite(t, server.Repo(t, "it's a repo"), nil)
	hosts := string(server.KnownHosts())
	with := func(secret files) *Branch { return open(t, Options{}, input(s.URL, secret)) }

	t.Run("spellings and rotation", func(t *testing.T) {
		locked := lab.NewSSHKey(t, "rsa", "open sesame")
		server.Authorize(t, locked.Public)
		key := string(locked.Private)
		b := with(sshSecret(server, server.ReadOnlyKey))
		head, tree := checkout(t, b)
		fails(t, b.CheckWrite(t.Context()), "access", "is read-only for", "this key is read-only", "write access")
		fails(t, b.Push(t.Context(), head, commit(t, tree, files{"a": "0"})), "access", "is read-only for")
		for name, secret := range map[string]files{
			"first":  {"ssh-privatekey": key, "ssh-password": "open sesame", "known_hosts": hosts},
			"second": {"identity": key, "password": "open sesame", "known_hosts": hosts},
			"third":  {"sshPrivateKey": string(server.Key.Private), "url": s.URL, "type": "git"},
		} {
			in := input(s.URL, secret)
			in.KnownHosts = []byte(hosts)
			setAccess(t, b, in)
			head = push(t, b, head, commit(t, tree, files{"a": name}))
		}
		equal(t, "remote", s.Head(t, "main"), head.Commit)
	})

	t.Run("host keys", func(t *testing.T) {
		hashed := lab.WriteFile(t, "known_hosts", server.KnownHosts("ecdsa"))
		_, err := lab.Command{Path: lab.Program(t, "ssh-keygen"), Args: []string{"-H", "-f", hashed}}.Output()
		check(t, err)
		hashedText, err := os.ReadFile(hashed)
		check(t, err)
		stranger := lab.NewSSHKey(t, "ed25519", "").Public
		name, _, _ := strings.Cut(hosts, " ")
		trusting := func(known string) *Branch {
			in := input(s.URL, files{"identity": string(server.Key.Private), "known_hosts": known})
			in.AllowMissingKnownHosts = true
			return open(t, Options{}, in)
		}
		for _, known := range []string{
			string(server.KnownHosts("ed25519")), string(server.KnownHosts("rsa")), string(hashedText), "",
			"git.example.com " + stranger + "\ngit.example.org," + string(server.KnownHosts("rsa")),
		} {
			check(t, trusting(known).CheckWrite(t.Context()))
		}
		fails(t, fetchError(t, trusting(name+" "+stranger)), "access", "is not the one in the Secret's known_hosts", "SHA256:")
		revoked := string(server.KnownHosts("rsa"))
		fails(t, fetchError(t, trusting(revoked+"@revoked "+revoked)), "access", "@revoked")
		fails(t, fetchError(t, trusting("@cert-authority "+name+" "+stranger)), "access", "no host key of a type")
	})

	t.Run("refusals", func(t *testing.T) {
		fails(t, fetchError(t, with(sshSecret(server, lab.NewSSHKey(t, "ed25519", "")))), "access", "refused the SSH key SHA256:", "deploy key")
		missing := open(t, Options{}, input(s.URL+"-missing", sshSecret(server, server.Key)))
		fails(t, missing.CheckWrite(t.Context()), "access", "no repository", "does not appear to be a git repository")
	})

	t.Run("connection is kept and renewed", func(t *testing.T) {
		b := with(sshSecret(server, server.Key))
		check(t, b.CheckWrite(t.Context()))
		transport := b.server.(*smartServer).transport.(*sshTransport)
		first := transport.client
		publish(t, b, files{"a": "kept"})
		equal(t, "same connection", transport.client == first, true)
		check(t, first.Close())
		publish(t, b, files{"a": "renewed"})
	})

	t.Run("hung push ends", func(t *testing.T) {
		b := with(sshSecret(server, server.Key))
		head, tree := checkout(t, b)
		tip := commit(t, tree, files{"a": "hung"})
		check(t, os.WriteFile(s.Dir+"/hold", nil, 0o600))
		s.SetHook(t, "pre-receive", "for i in $(seq 1200); do [ -e hold ] || break; sleep 0.1; done; exit 1")
		b.server.(*smartServer).stall = 300 * time.Millisecond
		fails(t, b.Push(t.Context(), head, tip), "transient", "no answer")
		check(t, os.Remove(s.Dir+"/hold"))
	})
}

func TestHungSSHHandshakeEnds(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	in := input("ssh://git@"+silent.Addr().String()+"/a.git", files{"identity": string(lab.NewSSHKey(t, "ed25519", "").Private)})
	in.AllowMissingKnownHosts = true
	b := open(t, Options{StallTimeout: 100 * time.Millisecond}, in)
	fails(t, fetchError(t, b), "transient")
}

func TestProxy(t *testing.T) {
	server := lab.GitServer(t, lab.GitOptions{TLS: true})
	s := newSite(t, server.Repo(t, "config"), nil)
	direct, err := url.Parse(s.URL)
	check(t, err)
	var asked atomic.Value
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.Method + " " + r.Host)
		upstream, err := net.Dial("tcp", direct.Host)
		if err != nil {
			return
		}
		defer upstream.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, client) }()
		_, _ = io.Copy(client, upstream)
	}))
	defer proxy.Close()
	for name, value := range (files{"HTTPS_PROXY": proxy.URL, "https_proxy": proxy.URL, "NO_PROXY": "", "no_proxy": ""}) {
		t.Setenv(name, value)
	}

	// Loopback is never proxied, so this takes a name that only the proxy knows. That
	// the certificate is then for the wrong name shows that the tunnel reached the server.
	b := open(t, Options{}, input("https://git.invalid/config.git", files{"ca.crt": string(server.Certs.CA)}))
	fails(t, fetchError(t, b), "access", "certificate of git.invalid is not valid", "not git.invalid")
	equal(t, "request to the proxy", asked.Load(), "CONNECT git.invalid:443")

	in := input("ssh://git@"+lab.FreeAddress(t)+"/a.git", files{"identity": string(lab.NewSSHKey(t, "ed25519", "").Private)})
	in.AllowMissingKnownHosts = true
	fails(t, fetchError(t, open(t, Options{}, in)), "transient", "HTTPS_PROXY is set", "https:// URL")
}
