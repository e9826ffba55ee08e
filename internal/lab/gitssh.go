package lab

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// SSHKey is a key pair from ssh-keygen.
type SSHKey struct {
	// Private is in OpenSSH's PEM form, and so is the content of File.
	Private []byte
	File    string
	// Public is a line of authorized_keys, without a comment.
	Public string
}

// NewSSHKey makes a key of the type ed25519, ecdsa or rsa. The passphrase may be empty.
func NewSSHKey(t T, keyType, passphrase string) SSHKey {
	t.Helper()
	file := filepath.Join(TempDir(t), "key")
	args := []string{"-q", "-t", keyType, "-N", passphrase, "-C", "", "-a", "2", "-f", file}
	if keyType == "rsa" {
		args = append(args, "-b", "2048") // quick to find
	}
	_, err := Command{Path: Program(t, "ssh-keygen"), Args: args}.Output()
	must(t, err)
	return SSHKey{Private: []byte(readText(file)), File: file, Public: strings.TrimSpace(readText(file + ".pub"))}
}

// SSHGit is the real sshd, which lets this process's user run git and nothing else.
type SSHGit struct {
	// Address is host:port.
	Address, User string
	// Key may push, and ReadOnlyKey may only fetch.
	Key, ReadOnlyKey SSHKey
	// HostKeys has the server's keys by type: ed25519, ecdsa and rsa.
	HostKeys map[string]SSHKey

	owner   T
	dir     string
	command Command
	server  *Process

	mu         sync.Mutex
	authorized map[string]string // public key to "read" or "write"
}

// sshGate stands in for a Git host's shell. Its argument is what the key may do.
const sshGate = `#!/bin/sh
case "$1 $SSH_ORIGINAL_COMMAND" in
"read git-receive-pack "*) echo "ERROR: this key is read-only" >&2; exit 1 ;;
esac
exec env %s '%s' shell -c "$SSH_ORIGINAL_COMMAND"
`

const sshdConfig = `ListenAddress %[1]s
AuthorizedKeysFile "%[2]s/authorized_keys"
SetEnv "HOME=%[2]s"
PidFile none
StrictModes no
UsePAM no
AuthenticationMethods publickey
PermitRootLogin forced-commands-only
PermitUserRC no
MaxStartups 100
`

// SSHServer starts sshd on a free port.
func SSHServer(t T) *SSHGit {
	t.Helper()
	me, err := user.Current()
	must(t, err)
	s := &SSHGit{
		Address: FreeAddress(t), User: me.Username, owner: t, dir: TempDir(t),
		Key: NewSSHKey(t, "ed25519", ""), ReadOnlyKey: NewSSHKey(t, "ed25519", ""),
		HostKeys: map[string]SSHKey{}, authorized: map[string]string{},
	}
	config := fmt.Sprintf(sshdConfig, s.Address, s.dir)
	for _, keyType := range []string{"ed25519", "ecdsa", "rsa"} {
		s.HostKeys[keyType] = NewSSHKey(t, keyType, "")
		config += fmt.Sprintf("HostKey %q\n", s.HostKeys[keyType].File)
	}
	writeFile(t, filepath.Join(s.dir, "gate"), fmt.Appendf(nil, sshGate, strings.Join(gitEnv, " "), Program(t, "git")), 0o700)
	s.Authorize(t, s.Key.Public)
	s.AuthorizeReadOnly(t, s.ReadOnlyKey.Public)

	s.command = Command{Path: Program(t, "sshd"), Args: []string{"-D", "-e", "-f", WriteFile(t, "sshd_config", []byte(config))}}
	if os.Geteuid() == 0 {
		// Root's sshd needs this empty folder, which Debian makes only when its own service starts.
		_ = os.Mkdir("/run/sshd", 0o755) // if it is needed and missing, sshd says so
	}
	// From 9.8, sshd shuts out an address after failed logins, which tests make on purpose. Older ones refuse the option.
	lenient := slices.Concat(s.command.Args, []string{"-o", "PerSourcePenalties=no"})
	if _, err := (Command{Path: s.command.Path, Args: append([]string{"-t"}, lenient...)}).Output(); err == nil {
		s.command.Args = lenient
	}
	s.Start(t)
	return s
}

// Stop begins an outage.
func (s *SSHGit) Stop() { s.server.Kill() }

// Start ends an outage.
func (s *SSHGit) Start(t T) {
	t.Helper()
	s.server = Start(borrowed{t, s.owner}, s.command)
	s.server.Await(t, func() error {
		conn, err := net.DialTimeout("tcp", s.Address, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Repo makes an empty repository on the server. Its default branch is main.
func (s *SSHGit) Repo(t T, name string) *Repo {
	t.Helper()
	dir := filepath.Join(s.dir, name+".git")
	return initRepo(t, dir, "ssh://"+s.User+"@"+s.Address+dir)
}

// KnownHosts returns known_hosts lines for the host keys of the given types, or for all.
func (s *SSHGit) KnownHosts(keyTypes ...string) []byte {
	if len(keyTypes) == 0 {
		keyTypes = slices.Sorted(maps.Keys(s.HostKeys))
	}
	var lines []byte
	for _, keyType := range keyTypes {
		lines = fmt.Appendf(lines, "[127.0.0.1]:%s %s\n", portOf(s.Address), s.HostKeys[keyType].Public)
	}
	return lines
}

// Authorize lets a public key fetch and push, from the next connection on.
func (s *SSHGit) Authorize(t T, public string) { s.setAccess(t, public, "write") }

// AuthorizeReadOnly lets a public key fetch only.
func (s *SSHGit) AuthorizeReadOnly(t T, public string) { s.setAccess(t, public, "read") }

// Revoke shuts a public key out.
func (s *SSHGit) Revoke(t T, public string) { s.setAccess(t, public, "") }

func (s *SSHGit) setAccess(t T, public, access string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.authorized[strings.TrimSpace(public)] = access
	var lines []byte
	for key, access := range s.authorized {
		if access != "" {
			lines = fmt.Appendf(lines, "restrict,command=\"'%s/gate' %s\" %s\n", s.dir, access, key)
		}
	}
	writeFile(t, filepath.Join(s.dir, "authorized_keys"), lines, 0o600)
}
