package remote

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/signing"
)

func TestAnyTextMakesAValidCommit(t *testing.T) {
	texts := []string{
		"", " ", "Zoë O'Brien", "al<ice", "a> 1 +0000", "<>", "x\ncommitter Mallory <m@example.com> 1 +0000", "x\n\nbody",
		"\n", "a\rb", "nul\x00", "\xff\xfe", "x\ngpgsig -----BEGIN SSH SIGNATURE-----",
	}
	times := []time.Time{
		{}, time.Unix(-5, 0), time.Unix(0, 0).In(time.FixedZone("", -3600)), time.Unix(1<<60, 0),
		alice.When.In(time.FixedZone("", 100*3600)), alice.When.In(time.FixedZone("", -30)), alice.When.In(time.FixedZone("", -9000)),
	}
	_, s := httpSite(t)
	b := s.open(t, "main")
	head, tree := checkout(t, b)
	for i, text := range texts {
		check(t, tree.WriteFile("a", fmt.Append(nil, i)))
		p := Person{Name: text, Email: text, When: times[i%len(times)]}
		_, err := tree.Commit(Commit{Author: p, Committer: p, Message: text})
		check(t, err)
	}
	push(t, b, head, tree.Head())

	for _, id := range strings.Fields(s.Git(t, "rev-list", "--min-parents=1", "main")) {
		header, _, _ := strings.Cut(s.Git(t, "cat-file", "commit", id), "\n\n")
		var fields []string
		for line := range strings.Lines(header) {
			fields = append(fields, strings.Fields(line)[0])
		}
		equal(t, "header", fmt.Sprint(fields), "[tree parent author committer]")
	}
	log := strings.Split(s.Git(t, "log", "--reverse", "--format=%an|%ai", "main"), "\n")
	equal(t, "empty name, zero time", log[0], "unknown|1970-01-01 00:00:00 +0000")
	equal(t, "plain name, time before 1970", log[2], "Zoë O'Brien|1970-01-01 00:00:00 +0000")
	equal(t, "bracket, far future", log[3], "al(ice|9999-12-31 23:59:59 +0000")
	equal(t, "zone", strings.HasSuffix(log[6], "|2023-11-14 19:43:20 -0230"), true)
}

func TestGitVerifiesSignedCommits(t *testing.T) {
	generated, err := signing.Generate()
	check(t, err)
	_, s := httpSite(t)
	b := s.open(t, "main")
	head, tree := checkout(t, b)
	previous := ""
	for name, secret := range map[string]files{
		"generated": {"signing.key": string(generated)},
		"rsa":       {"signing.key": string(lab.NewSSHKey(t, "rsa", "").Private)},
		"ecdsa":     {"signing.key": string(lab.NewSSHKey(t, "ecdsa", "open sesame").Private), "passphrase": "open sesame"},
	} {
		signer, err := signing.Read(input("", secret).Secret)
		check(t, err)
		check(t, tree.WriteFile(name, nil))
		id, err := tree.Commit(Commit{Author: alice, Committer: alice, Message: "Sign\n\n-----BEGIN SSH SIGNATURE-----\n\xff", Signer: signer})
		check(t, err)
		head = push(t, b, head, id)
		verify := func(key string) error {
			allowed := lab.WriteFile(t, "allowed", []byte(alice.Email+" "+key+"\n"))
			_, err := lab.GitCommand(t, s.Dir, "-c", "gpg.ssh.program="+lab.Program(t, "ssh-keygen"),
				"-c", "gpg.ssh.allowedSignersFile="+allowed, "verify-commit", id).Output()
			return err
		}
		check(t, verify(signer.PublicKey()))
		if previous != "" && verify(previous) == nil {
			t.Errorf("the commit signed with the %s key verifies with another", name)
		}
		previous = signer.PublicKey()
	}
}
