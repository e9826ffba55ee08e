package credentials

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/reverser/reverser/gitops/internal/remote/endpoint"
)

// hostKeys is what a known_hosts text says about one host. The knownhosts package
// of x/crypto reads only files, and the appliance may have nowhere to write one.
type hostKeys struct {
	name, source               string
	keys, authorities, revoked []ssh.PublicKey
}

// knownName is the host as known_hosts spells it.
func knownName(e endpoint.Endpoint) string {
	if e.Port == "22" {
		return e.Host
	}
	return "[" + e.Host + "]:" + e.Port
}

func readHostKeys(text []byte, source string, e endpoint.Endpoint) (*hostKeys, error) {
	h := &hostKeys{name: knownName(e), source: source}
	for i, line := range strings.Split(string(text), "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		if err := h.add(fields); err != nil {
			return nil, fmt.Errorf("line %d of %s does not parse (%w): write each line as HOST KEY-TYPE KEY", i+1, source, err)
		}
	}
	if len(h.keys)+len(h.authorities) == 0 {
		return nil, fmt.Errorf("%s has no host key for %s: add a line that starts with exactly that name", source, h.name)
	}
	return h, nil
}

// add takes one line. Its errors quote nothing, as the text may be a misplaced private key.
func (h *hostKeys) add(fields []string) error {
	list := &h.keys
	switch {
	case fields[0] == "@cert-authority":
		list, fields = &h.authorities, fields[1:]
	case fields[0] == "@revoked":
		list, fields = &h.revoked, fields[1:]
	case strings.HasPrefix(fields[0], "@"):
		return errors.New("unknown marker")
	}
	if len(fields) < 3 {
		return errors.New("too few fields")
	}
	blob, err := base64.StdEncoding.DecodeString(fields[2])
	if err != nil {
		return errors.New("the key is not base64")
	}
	key, err := ssh.ParsePublicKey(blob)
	if err != nil || key.Type() != fields[1] {
		return errors.New("the key is incomplete or not of the stated type")
	}
	matches, err := matchHost(fields[0], h.name)
	if matches {
		*list = append(*list, key)
	}
	return err
}

// globEscaper leaves * and ? as the only special characters of path.Match.
var globEscaper = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `]`, `\]`)

func matchHost(patterns, name string) (bool, error) {
	if strings.HasPrefix(patterns, "|") {
		return matchHashed(patterns, name)
	}
	matches := false
	for pattern := range strings.SplitSeq(strings.ToLower(patterns), ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if host, ok := strings.CutSuffix(pattern, "]:22"); ok {
			pattern = strings.TrimPrefix(host, "[")
		}
		if ok, _ := path.Match(globEscaper.Replace(pattern), name); ok {
			if negated {
				return false, nil
			}
			matches = true
		}
	}
	return matches, nil
}

func matchHashed(hashed, name string) (bool, error) {
	rest, versioned := strings.CutPrefix(hashed, "|1|")
	saltText, sumText, _ := strings.Cut(rest, "|")
	salt, saltErr := base64.StdEncoding.DecodeString(saltText)
	sum, sumErr := base64.StdEncoding.DecodeString(sumText)
	if !versioned || saltErr != nil || sumErr != nil || len(sum) != sha1.Size {
		return false, errors.New("the hashed name is malformed")
	}
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(name))
	return hmac.Equal(mac.Sum(nil), sum), nil
}

// algorithms lists only what can be verified. Offered more, a server with several
// keys would pick one that known_hosts lacks.
func (h *hostKeys) algorithms() []string {
	var names []string
	if len(h.authorities) > 0 {
		names = append(names, ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01,
			ssh.CertAlgoECDSA521v01, ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01)
	}
	for _, key := range h.keys {
		if slices.Contains(names, key.Type()) {
			continue
		}
		if key.Type() == ssh.KeyAlgoRSA {
			names = append(names, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		names = append(names, key.Type())
	}
	return names
}

func (h *hostKeys) verify(address string, remote net.Addr, key ssh.PublicKey) error {
	cert, isCert := key.(*ssh.Certificate)
	if isCert {
		key = cert.Key
	}
	switch {
	case holds(h.revoked, key) || (isCert && holds(h.revoked, cert.SignatureKey)):
		return denied("the host key of %s is marked @revoked in %s: ask the host's operator for the current key", h.name, h.source)
	case holds(h.keys, key):
		return nil
	case isCert:
		checker := ssh.CertChecker{IsHostAuthority: func(ca ssh.PublicKey, _ string) bool { return holds(h.authorities, ca) }}
		if err := checker.CheckHostKey(address, remote, cert); err != nil {
			return denied("the host certificate of %s does not verify (%v): check the @cert-authority line in %s", h.name, err, h.source)
		}
		return nil
	default:
		return denied("the host key of %s (%s %s) is not the one in %s: confirm the new key with the host's operator, then replace the line",
			h.name, key.Type(), ssh.FingerprintSHA256(key), h.source)
	}
}

func holds(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	wire := key.Marshal()
	return slices.ContainsFunc(keys, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), wire) })
}
