package signing_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/signing"
)

func TestOpenSSHAcceptsGeneratedKeyAndSignature(t *testing.T) {
	private, err := signing.Generate()
	if err != nil {
		t.Fatal(err)
	}
	signer, err := signing.Read(map[string][]byte{"signing.key": private})
	if err != nil {
		t.Fatal(err)
	}
	keygen := lab.Program(t, "ssh-keygen")
	public, err := lab.Command{Path: keygen, Args: []string{"-y", "-f", lab.WriteFile(t, "key", private)}}.Output()
	if err != nil || !strings.HasPrefix(public, signer.PublicKey()) || !strings.HasPrefix(public, "ssh-ed25519 ") {
		t.Fatalf("ssh-keygen derives %q, %v; want %q", public, err, signer.PublicKey())
	}
	signature, err := signer.Sign([]byte("payload"))
	if err != nil {
		t.Fatal(err)
	}
	args := []string{"-Y", "check-novalidate", "-n", "git", "-s", lab.WriteFile(t, "signature", signature)}
	for payload, valid := range map[string]bool{"payload": true, "another": false} {
		if _, err := (lab.Command{Path: keygen, Args: args, Stdin: payload}).Output(); (err == nil) != valid {
			t.Errorf("checking %q: %v", payload, err)
		}
	}
}

func TestRead(t *testing.T) {
	locked, plain := lab.NewSSHKey(t, "ed25519", "open sesame"), lab.NewSSHKey(t, "ed25519", "")
	for _, c := range []struct{ key, passphrase, want string }{
		{string(locked.Private), "open sesame", locked.Public},
		{string(locked.Private), "open sesame\n", locked.Public},
		{string(plain.Private), "not needed", plain.Public},
		{string(locked.Private), "", "add its passphrase to the Secret as passphrase"},
		{string(locked.Private), "wrong", "passphrase does not decrypt signing.key"},
		{plain.Public, "", "holds a public key"},
		{string(plain.Private[:100]), "", "not a usable SSH private key"},
		{"\n", "", "has no signing.key"},
	} {
		signer, err := signing.Read(map[string][]byte{"signing.key": []byte(c.key), "passphrase": []byte(c.passphrase)})
		var got string
		if err != nil {
			got = err.Error()
		} else {
			got = signer.PublicKey()
		}
		if !strings.Contains(got, c.want) || errors.Is(err, signing.ErrNoKey) != (c.key == "\n") {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
