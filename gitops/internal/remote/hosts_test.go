package remote

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
)

func TestGitea(t *testing.T) {
	t.Parallel()
	g := lab.Gitea(t)
	s := newSite(t, g.Repo(t, "config"), nil)
	ca := string(g.Certs.CA)
	b := open(t, Options{}, input(s.URL, files{"ca.crt": ca, "username": g.Username, "password": g.ReadOnlyToken}))
	head, tree := checkout(t, b)
	fails(t, b.CheckWrite(t.Context()), "access", "is read-only for")

	commit(t, tree, manyFiles("shop", 200))
	for name, secret := range map[string]files{
		"first":  {"ca.crt": ca, "username": g.Username, "password": g.Password},
		"second": {"caFile": ca, "bearerToken": g.Token},
		"third":  {"ca.crt": ca, "type": "git", "url": s.URL, "password": g.Token},
	} {
		setAccess(t, b, input(s.URL, secret))
		head = push(t, b, head, commit(t, tree, files{numbered("shop", 1): name}))
	}
	equal(t, "remote", s.Head(t, "main"), head.Commit)
	s.Commit(t, "main", "Foreign", files{numbered("shop", 2): "theirs"})
	head, tree = checkout(t, b)
	equal(t, "foreign file", read(t, tree, numbered("shop", 2)), "theirs")
	tip := commit(t, tree, files{"a": "1"})

	repo := "/repos/" + g.Username + "/config"
	signUp, err := lab.HTTPClient(t, g.Certs.CA, nil).PostForm(g.URL+"/user/sign_up", url.Values{
		"user_name": {"reader"}, "email": {"reader@example.com"}, "password": {"only-reads-1A"}, "retype": {"only-reads-1A"},
	})
	check(t, err)
	check(t, signUp.Body.Close())
	g.API(t, http.MethodPut, repo+"/collaborators/reader", `{"permission":"read"}`)
	setAccess(t, b, input(s.URL, files{"ca.crt": ca, "username": "reader", "password": "only-reads-1A"}))
	fails(t, b.Push(t.Context(), head, tip), "access", "is read-only for")

	setAccess(t, b, input(s.URL, files{"ca.crt": ca, "password": "not-the-password"}))
	fails(t, fetchError(t, b), "access", "refused the password")

	g.API(t, http.MethodPost, repo+"/branch_protections", `{"rule_name":"main","enable_push":false}`)
	setAccess(t, b, input(s.URL, files{"ca.crt": ca, "bearerToken": g.Token}))
	fails(t, b.Push(t.Context(), head, tip), "rejected", "protected branch")
}

func TestPushAsGitHubApp(t *testing.T) {
	server := lab.GitServer(t, lab.GitOptions{Auth: true})
	server.Username = "x-access-token"
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"token":%q,"expires_at":%q}`, server.Password(), time.Now().Add(time.Hour).Format(time.RFC3339))
	}))
	defer api.Close()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	s := newSite(t, server.Repo(t, "config"), files{
		"githubAppID": "1", "githubAppInstallationID": "2", "githubAppBaseURL": api.URL,
		"githubAppPrivateKey": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	b := s.open(t, "main")
	publish(t, b, files{"a": "1"})
	server.SetPassword("the-next-token")
	publish(t, b, files{"a": "2"})
	s.holds(t, "main", files{"a": "2"})
}
