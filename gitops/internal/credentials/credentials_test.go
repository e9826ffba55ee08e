package credentials

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/reverser/reverser/internal/lab"
)

type data = map[string]string

const (
	webURL = "https://git.example.com/team/config.git"
	sshURL = "git@git.example.com:team/config.git"
)

func input(url string, secret data) Input {
	in := Input{URL: url, Secret: map[string][]byte{}}
	for key, value := range secret {
		in.Secret[key] = []byte(value)
	}
	return in
}

func mustRead(t *testing.T, in Input) *Credentials {
	t.Helper()
	c, err := Read(in)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("got %v, want an error with %q and no secret", err, words)
	}
}

func TestHTTPOrder(t *testing.T) {
	withLogin := "https://url-user:url-SECRET@git.example.com/a.git"
	for _, c := range []struct {
		url    string
		secret data
		want   string
	}{
		{webURL, nil, ""},
		{webURL, data{"type": "git", "url": webURL, "password": "", "username": "\n"}, ""},
		{webURL, data{"username": "bot\n", "password": " SECRET \n", "bearerToken": "t", "githubAppID": "1"}, "Basic " + basic("bot", " SECRET ")},
		{webURL, data{"password": "SECRET"}, "Basic " + basic("git", "SECRET")},
		{webURL, data{"username": "bot", "password": "", "bearerToken": "SECRET\n", "githubAppID": "1"}, "Bearer SECRET"},
		{webURL, data{"identity": "key", "password": "passphrase", "bearerToken": "SECRET"}, "Bearer SECRET"},
		{webURL, data{"ssh-privatekey": "key", "ssh-password": "passphrase", "password": "SECRET"}, "Basic " + basic("git", "SECRET")},
		{withLogin, nil, "Basic " + basic("url-user", "url-SECRET")},
		{withLogin, data{"password": "SECRET"}, "Basic " + basic("url-user", "SECRET")},
		{"https://SECRET@git.example.com/a.git", nil, "Basic " + basic("SECRET", "")},
		{"http://localhost:3000/a.git", data{"bearerToken": "SECRET"}, "Bearer SECRET"},
		{"http://[::1]/a.git", data{"bearerToken": "SECRET"}, "Bearer SECRET"},
		{"http://git.example.com/a.git", nil, ""},
	} {
		creds := mustRead(t, input(c.url, c.secret))
		got, err := creds.authorize(httptest.NewRequest(http.MethodGet, c.url, nil))
		if err != nil || got != c.want {
			t.Errorf("%s with %v: got %q, %v; want %q", c.url, c.secret, got, err, c.want)
		}
		if shown := fmt.Sprintf("%v %+v %#v", creds, creds, creds); strings.Contains(shown, "SECRET") {
			t.Errorf("printed as %s", shown)
		}
	}
}

func TestSSHOrder(t *testing.T) {
	first, second := lab.NewSSHKey(t, "ed25519", "one"), lab.NewSSHKey(t, "ecdsa", "")
	a, b := string(first.Private), string(second.Private)
	for _, c := range []struct {
		url    string
		secret data
		want   string
	}{
		{sshURL, data{"ssh-privatekey": a, "identity": b, "ssh-password": "one", "password": "other"}, "git " + first.Public},
		{sshURL, data{"ssh-privatekey": "", "identity": a, "sshPrivateKey": b, "password": "one", "username": "x"}, "git " + first.Public},
		{"host:a.git", data{"sshPrivateKey": b, "username": "deploy", "bearerToken": "t"}, "deploy " + second.Public},
		{"ssh://host/a.git", data{"sshPrivateKey": b}, "git " + second.Public},
	} {
		in := input(c.url, c.secret)
		in.AllowMissingKnownHosts = true
		creds := mustRead(t, in)
		if got := creds.SSHConfig().User + " " + string(ssh.MarshalAuthorizedKey(creds.ssh.key.PublicKey())); got != c.want+"\n" {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestMistakesNameTheFix(t *testing.T) {
	locked := string(lab.NewSSHKey(t, "ed25519", "one").Private)
	app := func(key, value string) data {
		secret := data{"githubAppID": "1", "githubAppInstallationID": "2", "githubAppPrivateKey": "SECRET"}
		secret[key] = value
		return secret
	}
	for _, c := range []struct {
		url    string
		secret data
		want   string
	}{
		{webURL, data{"username": "SECRET"}, "username but no password"},
		{webURL, data{"identity": locked, "password": "SECRET"}, "SSH URL"},
		{webURL, data{"bearerToken": "SECRET\nX-Other: 1"}, "line break"},
		{webURL, data{"caFile": "SECRET"}, "caFile holds no certificate"},
		{webURL, data{"tls.key": "SECRET"}, "both tls.crt and tls.key"},
		{webURL, data{"tlsClientCertData": "SECRET", "tlsClientCertKey": "SECRET"}, "matching"},
		{webURL, app("githubAppInstallationID", ""), "lacks githubAppInstallationID"},
		{webURL, app("githubAppID", "SECRET"), "githubAppID is not a number"},
		{webURL, app("githubAppID", "1"), "githubAppPrivateKey is not"},
		{webURL, app("githubAppEnterpriseBaseUrl", "http://github.example.com"), "githubAppEnterpriseBaseUrl is not an https"},
		{"http://git.example.com/a.git", data{"password": "SECRET"}, "plain HTTP"},
		{"http://localhost.example.com/a.git", data{"bearerToken": "SECRET"}, "plain HTTP"},
		{"http://bot:SECRET@git.example.com/a.git", nil, "plain HTTP"},
		{sshURL, data{"password": "SECRET"}, "ssh-privatekey"},
		{sshURL, data{"sshPrivateKey": "SECRET"}, "sshPrivateKey is not a usable"},
		{sshURL, data{"identity": locked}, "as ssh-password"},
		{sshURL, data{"identity": locked, "password": "SECRET"}, "password does not decrypt identity"},
	} {
		_, err := Read(input(c.url, c.secret))
		wantError(t, err, c.want)
	}
}

func TestCredentialStaysWithItsOrigin(t *testing.T) {
	creds := mustRead(t, input(webURL, data{"bearerToken": "SECRET"}))
	for _, url := range []string{"http://git.example.com/", "https://git.example.com:8443/", "https://sub.git.example.com/?code=SECRET"} {
		_, err := creds.authorize(httptest.NewRequest(http.MethodGet, url, nil))
		wantError(t, err, "another host")
	}
}

func TestEqual(t *testing.T) {
	with := func(password string) *Credentials { return mustRead(t, input(webURL, data{"password": password})) }
	if !with("a").Equal(with("a")) || with("a").Equal(with("b")) || with("a").Equal(nil) {
		t.Error("Equal does not follow the input")
	}
}

func FuzzRead(f *testing.F) {
	key := lab.NewSSHKey(f, "ed25519", "")
	f.Add(webURL, "password", "x", "")
	f.Add("https://a:b@[::1]:8/c", "ca.crt", "x", "")
	f.Add(sshURL, "identity", string(key.Private), "git.*,!x "+key.Public+"\n@revoked |1|AA==|AA== "+key.Public)
	f.Fuzz(func(t *testing.T, url, name, value, knownHosts string) {
		in := input(url, data{name: value})
		in.KnownHosts = []byte(knownHosts)
		c, err := Read(in)
		if err == nil && c.ssh != nil && c.ssh.hosts == nil {
			t.Error("SSH without host keys")
		}
		if err == nil && !c.Anonymous() && inTheClear(c.endpoint) {
			t.Error("a credential over plain HTTP")
		}
		if err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("%q is more than one line", err)
		}
	})
}
