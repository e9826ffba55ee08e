package credentials

import (
	"crypto/rand"
	"fmt"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/reverser/reverser/internal/lab"
)

func signerOf(t *testing.T, key lab.SSHKey) ssh.Signer {
	t.Helper()
	signer, err := ssh.ParsePrivateKey(key.Private)
	if err != nil {
		t.Fatal(err)
	}
	return signer
}

func TestHostKeySources(t *testing.T) {
	key, other := lab.NewSSHKey(t, "ed25519", ""), lab.NewSSHKey(t, "ed25519", "")
	right, wrong := "git.example.com "+key.Public, "git.example.com "+other.Public
	for _, c := range []struct {
		inSecret, outside string
		allowMissing      bool
		want              string
	}{
		{right, "garbage", false, ""},
		{"\n", right, false, ""},
		{"", "", true, ""},
		{"", "", false, "no host key to verify git.example.com"},
		{wrong, right, true, "is not the one in the Secret's"},
		{"", wrong, true, "is not the one in the known_hosts from"},
		{"SECRET", right, true, "line 1 of the Secret's known_hosts"},
		{"", right + "\nother ssh-rsa AAAA", true, "line 2 of"},
		{"", "|1|x|y " + key.Public, true, "hashed name"},
		{"# only a comment", right, true, "has no host key for git.example.com"},
		{"", "other.example.com " + key.Public, true, "has no host key for git.example.com"},
	} {
		in := input(sshURL, data{"identity": string(key.Private), "known_hosts": c.inSecret, "insecure": "true", "insecureIgnoreHostKey": "true"})
		in.KnownHosts, in.AllowMissingKnownHosts = []byte(c.outside), c.allowMissing
		creds, err := Read(in)
		if err == nil {
			err = creds.SSHConfig().HostKeyCallback("git.example.com:22", nil, signerOf(t, key).PublicKey())
		}
		if c.want != "" {
			wantError(t, err, c.want)
		} else if err != nil {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestHostPatterns(t *testing.T) {
	for _, c := range []struct {
		patterns, name string
		want           bool
	}{
		{"a,GIT.example.com,b", "git.example.com", true},
		{"*.example.co?", "git.example.com", true},
		{"*.example.com,!git.*", "git.example.com", false},
		{"[git.example.com]:22", "git.example.com", true},
		{"[*.example.com]:2222", "[git.example.com]:2222", true},
		{"git.example.com", "[git.example.com]:2222", false},
		{"[git.example.com]:2222", "git.example.com", false},
		{"[abc]", "a", false},
	} {
		if got, err := matchHost(c.patterns, c.name); got != c.want || err != nil {
			t.Errorf("%+v: got %t, %v", c, got, err)
		}
	}
}

func TestOnlyKnownAlgorithmsAreOffered(t *testing.T) {
	key, rsa := lab.NewSSHKey(t, "ed25519", ""), lab.NewSSHKey(t, "rsa", "")
	known := "other " + key.Public + "\r\n# note\r\n\tgit.example.com " + rsa.Public + " a comment of many words\r\n"
	creds := mustRead(t, input(sshURL, data{"identity": string(key.Private), "known_hosts": known}))
	if got := fmt.Sprint(creds.SSHConfig().HostKeyAlgorithms); got != "[rsa-sha2-512 rsa-sha2-256 ssh-rsa]" {
		t.Errorf("offered %s", got)
	}
}

func TestHostCertificates(t *testing.T) {
	ca, host := lab.NewSSHKey(t, "ed25519", ""), lab.NewSSHKey(t, "ed25519", "")
	verify := func(known, principal string, by lab.SSHKey) error {
		cert := &ssh.Certificate{
			Key: signerOf(t, host).PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity,
		}
		if err := cert.SignCert(rand.Reader, signerOf(t, by)); err != nil {
			t.Fatal(err)
		}
		creds := mustRead(t, input(sshURL, data{"identity": string(host.Private), "known_hosts": known}))
		return creds.SSHConfig().HostKeyCallback("git.example.com:22", nil, cert)
	}
	trust := "@cert-authority *.example.com " + ca.Public
	if err := verify(trust, "git.example.com", ca); err != nil {
		t.Error(err)
	}
	wantError(t, verify(trust, "other.example.com", ca), "does not verify")
	wantError(t, verify(trust, "git.example.com", host), "does not verify")
	wantError(t, verify(trust+"\n@revoked * "+ca.Public, "git.example.com", ca), "@revoked")
}
