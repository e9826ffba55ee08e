// Package credentials turns a repository URL and a Secret, in any of its three
// common spellings, into what an HTTP or SSH connection needs. No error or
// printed form holds a secret value.
package credentials

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/reverser/reverser/gitops/internal/remote/endpoint"
)

// Input is everything that decides how a repository is reached.
type Input struct {
	URL    string
	Secret map[string][]byte
	// KnownHosts is used when the Secret has no known_hosts.
	KnownHosts []byte
	// AllowMissingKnownHosts accepts any host key when there are no host keys at all.
	AllowMissingKnownHosts bool
}

// Credentials give access to one host. They are safe for concurrent use.
type Credentials struct {
	endpoint endpoint.Endpoint
	digest   [sha256.Size]byte
	kind     string   // names the credential in messages; "" when there is none
	secrets  []string // what Scrub removes

	transport     *http.Transport
	authorization string
	app           *githubApp

	ssh *sshAccess
}

// Read picks the credential that suits the URL. Every error is one that a
// person must fix, and says how.
func Read(in Input) (*Credentials, error) {
	e, err := endpoint.Parse(in.URL)
	if err != nil {
		return nil, err
	}
	c := &Credentials{endpoint: e, digest: in.digest()}
	switch e.Scheme {
	case endpoint.SSH:
		err = c.readSSH(in)
	case endpoint.HTTP, endpoint.HTTPS:
		err = c.readHTTP(in.Secret)
	case endpoint.File:
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (in Input) digest() [sha256.Size]byte {
	text := fmt.Appendf(nil, "%q %q %t", in.URL, in.KnownHosts, in.AllowMissingKnownHosts)
	for _, key := range slices.Sorted(maps.Keys(in.Secret)) {
		text = fmt.Appendf(text, " %q %q", key, in.Secret[key])
	}
	return sha256.Sum256(text)
}

// Equal reports whether both were read from the same input, so that connections
// and tokens of the one can serve the other.
func (c *Credentials) Equal(other *Credentials) bool {
	return c != nil && other != nil && c.digest == other.digest
}

// Anonymous reports that there is nothing to log in with.
func (c *Credentials) Anonymous() bool { return c.kind == "" }

// String names the credential, as in "the bearer token".
func (c *Credentials) String() string {
	if c.Anonymous() {
		return "no credential"
	}
	return c.kind
}

// GoString keeps secret values out of %#v.
func (c *Credentials) GoString() string { return c.String() }

// Scrub removes the secret values from text that a server wrote.
func (c *Credentials) Scrub(text string) string {
	secrets := c.secrets
	if c.app != nil {
		secrets = slices.Concat(c.app.secrets(), secrets)
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

// DeniedError is a failure at connection time that a person must fix.
type DeniedError struct {
	Message string
}

func (e *DeniedError) Error() string { return e.Message }

func denied(format string, args ...any) error {
	return &DeniedError{Message: fmt.Sprintf(format, args...)}
}

// secret is the data of a Secret.
type secret map[string][]byte

var sshKeyNames = []string{"ssh-privatekey", "identity", "sshPrivateKey"}

// first returns the first of the keys that has a value.
func (s secret) first(keys ...string) (key string, value []byte) {
	for _, key := range keys {
		if len(bytes.TrimSpace(s[key])) > 0 {
			return key, s[key]
		}
	}
	return "", nil
}

func (s secret) has(keys ...string) bool {
	key, _ := s.first(keys...)
	return key != ""
}

// line returns a one-line value without the newline that files and echo add.
func (s secret) line(keys ...string) string {
	_, value := s.first(keys...)
	return strings.TrimRight(string(value), "\r\n")
}
