// Package signing makes the SSH signatures that git verify-commit accepts, and
// reads and generates the keys for them.
package signing

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// The keys of a signing Secret.
const (
	KeyName        = "signing.key"
	PassphraseName = "passphrase"
)

// ErrNoKey reports a Secret without a signing key: the one case in which
// generating a key overwrites nothing.
var ErrNoKey = errors.New("the Secret has no " + KeyName + ": add an SSH private key there, or set generateWhenMissing")

// Signer signs commits. It is safe for concurrent use.
type Signer struct {
	key ssh.Signer
}

// Read returns the signer that a Secret's data describes.
func Read(secretData map[string][]byte) (*Signer, error) {
	private := secretData[KeyName]
	if len(bytes.TrimSpace(private)) == 0 {
		return nil, ErrNoKey
	}
	key, err := ParseKey(private, secretData[PassphraseName], KeyName, PassphraseName)
	if err != nil {
		return nil, err
	}
	return &Signer{key: key}, nil
}

// ParseKey reads an SSH private key. Errors name the two Secret keys that the
// values came from, and never quote the values.
func ParseKey(private, passphrase []byte, keyName, passphraseName string) (ssh.Signer, error) {
	key, err := ssh.ParsePrivateKey(private)
	var locked *ssh.PassphraseMissingError
	switch {
	case err == nil:
		return key, nil
	case errors.As(err, &locked):
		return unlock(private, passphrase, keyName, passphraseName)
	case isPublicKey(private):
		return nil, fmt.Errorf("%s holds a public key: store the private key, the file without .pub", keyName)
	default:
		return nil, unreadable(keyName)
	}
}

func unlock(private, passphrase []byte, keyName, passphraseName string) (ssh.Signer, error) {
	if len(passphrase) == 0 {
		return nil, fmt.Errorf("%s is encrypted: add its passphrase to the Secret as %s", keyName, passphraseName)
	}
	key, err := ssh.ParsePrivateKeyWithPassphrase(private, passphrase)
	// A passphrase that came from a file often has that file's last newline.
	if trimmed := bytes.TrimRight(passphrase, "\r\n"); err != nil && len(trimmed) < len(passphrase) {
		key, err = ssh.ParsePrivateKeyWithPassphrase(private, trimmed)
	}
	switch {
	case err == nil:
		return key, nil
	case errors.Is(err, x509.IncorrectPasswordError):
		return nil, fmt.Errorf("%s does not decrypt %s: correct the passphrase in the Secret", passphraseName, keyName)
	default:
		return nil, unreadable(keyName)
	}
}

func unreadable(keyName string) error {
	return fmt.Errorf("%s is not a usable SSH private key: store a whole key file, line breaks included, "+
		"such as one from ssh-keygen -t ed25519", keyName)
}

func isPublicKey(text []byte) bool {
	_, _, _, _, err := ssh.ParseAuthorizedKey(text)
	return err == nil
}

// PublicKey returns the public key as a line of authorized_keys, the form that
// Git hosts ask for.
func (s *Signer) PublicKey() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(s.key.PublicKey())))
}

// Sign returns the armored signature of a commit's unsigned encoding.
func (s *Signer) Sign(payload []byte) ([]byte, error) {
	signature, err := sshsig.Sign(bytes.NewReader(payload), s.key, sshsig.HashSHA512, "git")
	if err != nil {
		return nil, fmt.Errorf("sign with %s: %w", KeyName, err)
	}
	return sshsig.Armor(signature), nil
}

// Generate returns a new ed25519 private key in OpenSSH's format, to be stored
// under KeyName.
func Generate() ([]byte, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, fmt.Errorf("generate a signing key: %w", err)
	}
	block, err := ssh.MarshalPrivateKey(private, "gitops-reverser")
	if err != nil {
		return nil, fmt.Errorf("encode the signing key: %w", err)
	}
	return pem.EncodeToMemory(block), nil
}
