package credentials

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/bradleyfalzon/ghinstallation/v2"

	"github.com/reverser/reverser/gitops/internal/remote/endpoint"
)

const appUser = "x-access-token"

var appKeyNames = []string{"githubAppID", "githubAppInstallationID", "githubAppPrivateKey"}

// githubApp trades an App's key for installation tokens, each kept until shortly before it expires.
type githubApp struct {
	api          endpoint.Endpoint
	apps         *ghinstallation.AppsTransport
	installation int64

	tokens atomic.Pointer[ghinstallation.Transport]
	latest atomic.Pointer[string]
}

func readApp(s secret, roots *x509.CertPool) (*githubApp, error) {
	for _, key := range appKeyNames {
		if !s.has(key) {
			return nil, fmt.Errorf("the Secret describes a GitHub App but lacks %s: add it", key)
		}
	}
	var ids [2]int64
	for i, key := range appKeyNames[:2] {
		id, err := strconv.ParseInt(strings.TrimSpace(s.line(key)), 10, 64)
		if err != nil || id <= 0 {
			return nil, fmt.Errorf("%s is not a number: copy the numeric ID from the App's settings", key)
		}
		ids[i] = id
	}
	name, base := s.first("githubAppBaseURL", "githubAppEnterpriseBaseUrl")
	api, err := endpoint.Parse(cmp.Or(string(base), "https://api.github.com"))
	if err != nil || (api.Scheme != endpoint.HTTPS && api.Scheme != endpoint.HTTP) || inTheClear(api) {
		return nil, fmt.Errorf("%s is not an https:// URL: set it to the API's address, such as https://github.example.com/api/v3", name)
	}
	transport := newTransport(&tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots})
	transport.DisableKeepAlives = true // one request an hour
	apps, err := ghinstallation.NewAppsTransport(transport, ids[0], s["githubAppPrivateKey"])
	if err != nil {
		return nil, errors.New("githubAppPrivateKey is not an RSA private key: store the whole .pem file from the App's settings")
	}
	apps.BaseURL = (&url.URL{Scheme: string(api.Scheme), Host: api.Authority(), Path: api.Path}).String()
	app := &githubApp{api: api, apps: apps, installation: ids[1]}
	app.forget()
	return app, nil
}

// forget makes the next request fetch a new token.
func (a *githubApp) forget() {
	apps := *a.apps // a refresh writes to it
	a.tokens.Store(ghinstallation.NewFromAppsTransport(&apps, a.installation))
}

func (a *githubApp) token(ctx context.Context) (token string, err error) {
	// ghinstallation dereferences nil when the answer is the JSON value null.
	defer func() {
		if recover() != nil {
			token, err = "", a.noToken()
		}
	}()
	token, err = a.tokens.Load().Token(ctx)
	if err != nil {
		return "", a.explain(err)
	}
	if token == "" {
		return "", a.noToken()
	}
	a.latest.Store(&token)
	return token, nil
}

func (a *githubApp) noToken() error {
	return denied("%s answered without a token: check githubAppBaseURL", a.api)
}

func (a *githubApp) explain(err error) error {
	if problem := CertificateProblem(a.api.Host, err); problem != nil {
		return problem
	}
	var failed *ghinstallation.HTTPError
	if !errors.As(err, &failed) || failed.Response == nil {
		return fmt.Errorf("get a GitHub App token from %s: %w", a.api, err)
	}
	resp := failed.Response
	_ = resp.Body.Close()
	switch {
	case Temporary(resp):
		return fmt.Errorf("get a GitHub App token from %s: HTTP %d", a.api, resp.StatusCode)
	case resp.StatusCode == http.StatusUnauthorized:
		return denied("%s refused the GitHub App's key: check githubAppID, githubAppPrivateKey and this machine's clock", a.api)
	default:
		return denied("%s gave no token for installation %d (HTTP %d): check githubAppInstallationID and githubAppBaseURL, "+
			"and that the App is installed and not suspended", a.api, a.installation, resp.StatusCode)
	}
}

func (a *githubApp) secrets() []string {
	token := a.latest.Load()
	if token == nil {
		return nil
	}
	return []string{basic(appUser, *token), *token}
}

// Temporary reports whether a failed response is an outage or a rate limit, which
// GitHub reports with the same status as a lack of rights.
func Temporary(resp *http.Response) bool {
	code := resp.StatusCode
	return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout ||
		resp.Header.Get("Retry-After") != "" || resp.Header.Get("X-Ratelimit-Remaining") == "0"
}
