// Package endpoint parses the URL of a Git repository, and keeps the credential
// that it may hold out of everything printable.
package endpoint

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Scheme is the way to a repository.
type Scheme string

// The supported schemes.
const (
	HTTP  Scheme = "http"
	HTTPS Scheme = "https"
	SSH   Scheme = "ssh"
	File  Scheme = "file"
)

var defaultPorts = map[Scheme]string{HTTP: "80", HTTPS: "443", SSH: "22"}

// Endpoint is a parsed repository URL.
type Endpoint struct {
	Scheme         Scheme
	User, Password string
	Host, Port     string // the host in lower case and without brackets; the port always set
	Path           string // as the server is to be told; absolute for File

	display string
}

// Parse reads an https://, http://, ssh:// or file:// URL, the scp form, or a local path.
func Parse(raw string) (Endpoint, error) {
	raw = strings.TrimSpace(raw)
	if raw == "" {
		return Endpoint{}, errors.New("the repository URL is empty: give one such as https://git.example.com/team/config.git")
	}
	e, err := parse(raw)
	if err != nil {
		return Endpoint{}, fmt.Errorf("repository URL %q: %w", Redact(raw), err)
	}
	e.display = Redact(raw)
	return e, nil
}

func parse(raw string) (Endpoint, error) {
	switch {
	case strings.ContainsFunc(raw, unicode.IsControl):
		return Endpoint{}, errors.New("remove the line break or control character")
	case strings.Contains(raw, "://"):
		return parseURL(raw)
	case isLocalPath(raw):
		return local(raw)
	default:
		return parseSCP(raw)
	}
}

// isLocalPath follows git, for which a colon before the first slash means the scp
// form. An @ also rules out a bare path: that is a mistyped URL, perhaps with a password.
func isLocalPath(raw string) bool {
	if filepath.IsAbs(raw) || strings.HasPrefix(raw, "./") || strings.HasPrefix(raw, "../") {
		return true
	}
	first, _, _ := strings.Cut(raw, "/")
	return !strings.Contains(first, ":") && !strings.Contains(raw, "@")
}

func local(name string) (Endpoint, error) {
	abs, err := filepath.Abs(name)
	return Endpoint{Scheme: File, Path: abs}, err
}

var errForm = errors.New("write it as https://host/path, ssh://user@host:port/path or user@host:path, " +
	"and put any password in the Secret")

func parseURL(raw string) (Endpoint, error) {
	u, err := url.Parse(raw)
	if err != nil {
		return Endpoint{}, errForm // url's own error quotes the password
	}
	if strings.ContainsAny(raw, "?#") {
		return Endpoint{}, errors.New("remove the part from ? or # on; a token belongs in the Secret")
	}
	e := Endpoint{Scheme: Scheme(u.Scheme), Host: u.Hostname(), Port: u.Port(), Path: u.Path, User: u.User.Username()}
	e.Password, _ = u.User.Password()
	switch e.Scheme {
	case File:
		if u.User != nil || u.Path == "" || (u.Host != "" && u.Host != "localhost") {
			return Endpoint{}, errors.New("write a local repository as file:///absolute/path")
		}
		return local(u.Path)
	case SSH, "git+ssh", "ssh+git":
		e.Scheme = SSH
		if strings.HasPrefix(e.Path, "/~") {
			e.Path = e.Path[1:]
		}
	case HTTP, HTTPS:
	default:
		return Endpoint{}, errors.New("the scheme is not supported: use https:// or ssh://")
	}
	// An @ after the host is most likely the end of a password with a slash in it.
	_, rest, _ := strings.Cut(raw, "://")
	if _, rawPath, _ := strings.Cut(rest, "/"); strings.Contains(rawPath, "@") {
		return Endpoint{}, errors.New("put the password in the Secret; write an @ in the path as %40")
	}
	return e.checked()
}

var scpForm = regexp.MustCompile(`^(?:([^:/]+)@)?(\[[^\]]+\]|[^:/@\[\]]+):([^@]*)$`)

func parseSCP(raw string) (Endpoint, error) {
	m := scpForm.FindStringSubmatch(raw)
	if m == nil || m[2] == "https" || m[2] == "http" || m[2] == "ssh" || m[2] == "file" {
		return Endpoint{}, errForm
	}
	return Endpoint{Scheme: SSH, User: m[1], Host: strings.Trim(m[2], "[]"), Path: m[3]}.checked()
}

func (e Endpoint) checked() (Endpoint, error) {
	e.Host = strings.ToLower(e.Host)
	if e.Port == "" {
		e.Port = defaultPorts[e.Scheme]
	}
	port, err := strconv.ParseUint(e.Port, 10, 16)
	switch {
	case e.Host == "" || strings.ContainsFunc(e.Host, unicode.IsSpace):
		return Endpoint{}, errForm
	case err != nil || port == 0:
		return Endpoint{}, errors.New("use a port from 1 to 65535")
	case e.Scheme == SSH && strings.Trim(e.Path, "/") == "":
		return Endpoint{}, errors.New("add the path of the repository after the host")
	case strings.HasPrefix(e.Path, "-") || strings.ContainsFunc(e.Path, unicode.IsControl):
		return Endpoint{}, errors.New("the path may not start with - or hold a control character")
	}
	e.Port = strconv.FormatUint(port, 10)
	return e, nil
}

// String returns the URL as it was given, less any credential.
func (e Endpoint) String() string { return e.display }

// GoString keeps the password out of %#v.
func (e Endpoint) GoString() string { return e.display }

// Address returns host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, e.Port) }

// Authority returns the host, with the port unless it is the scheme's default.
func (e Endpoint) Authority() string {
	return strings.TrimSuffix(e.Address(), ":"+defaultPorts[e.Scheme])
}

// SameOrigin reports whether u has this endpoint's scheme, host and port.
func (e Endpoint) SameOrigin(u *url.URL) bool {
	port := u.Port()
	if port == "" {
		port = defaultPorts[Scheme(u.Scheme)]
	}
	return Scheme(u.Scheme) == e.Scheme && strings.EqualFold(u.Hostname(), e.Host) && port == e.Port
}

// Loopback reports whether the host is this machine beyond doubt.
func (e Endpoint) Loopback() bool {
	addr, err := netip.ParseAddr(e.Host)
	return e.Host == "localhost" || (err == nil && addr.Unmap().IsLoopback())
}

// Canonical returns a name that is equal for the spellings of one repository,
// over SSH and HTTPS alike.
func (e Endpoint) Canonical() string {
	if e.Scheme == File {
		dir := e.Path
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
		}
		return "file://" + strings.TrimSuffix(filepath.ToSlash(dir), "/.git")
	}
	name := path.Clean("/" + e.Path)
	// On a plain SSH server a relative path lies in the user's home. Git hosts have one user for all.
	if e.Scheme == SSH && e.User != "" && e.User != "git" && !path.IsAbs(e.Path) && e.Path[0] != '~' {
		name = "/~" + e.User + name
	}
	switch e.Host {
	case "github.com", "gitlab.com", "bitbucket.org": // known to ignore case
		name = strings.ToLower(name)
	}
	return e.Authority() + strings.TrimSuffix(strings.TrimSuffix(name, ".git"), "/")
}

var (
	schemePrefix = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
	loginName    = regexp.MustCompile(`^[\w.-]+$`)
)

// Redact returns raw without anything that may be a credential. It takes
// malformed URLs too, since those are the ones that error messages quote.
func Redact(raw string) string {
	raw = strings.TrimSpace(raw)
	scheme := schemePrefix.FindString(raw)
	rest := raw[len(scheme):]
	if scheme == "" && isLocalPath(raw) {
		return raw
	}
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		// Over HTTP a user name alone is often a token; over SSH it never is.
		ssh := (scheme == "" && scpForm.MatchString(rest)) || strings.Contains(strings.ToLower(scheme), "ssh")
		switch {
		case strings.Contains(rest[:at], "?"):
			return scheme + "…" // either side of the @ may be the secret
		case !ssh || !loginName.MatchString(rest[:at]):
			rest = rest[at+1:]
		}
	}
	if i := strings.IndexAny(rest, "?#"); i >= 0 {
		rest = rest[:i]
	}
	return scheme + rest
}
