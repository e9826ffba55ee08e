package sops

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
	"go.yaml.in/yaml/v3"
)

// IdentitySuffix ends the keys of a Secret that hold age identities, as Flux expects.
const IdentitySuffix = ".agekey"

// BackupWarning goes with every generated identity.
const BackupWarning = "Back up this key outside the cluster now. Without it, nobody can decrypt the Secrets in Git."

// ParseRecipient checks an age public key and returns it in its usual spelling.
func ParseRecipient(publicKey string) (string, error) {
	_, canonical, err := parseRecipient(publicKey)
	return canonical, err
}

// parseRecipient never quotes its input, which may be a private key pasted by mistake.
func parseRecipient(publicKey string) (age.Recipient, string, error) {
	publicKey = strings.TrimSpace(publicKey)
	if strings.Contains(strings.ToUpper(publicKey), "AGE-SECRET-KEY-") {
		return nil, "", errors.New("a recipient is a private key; replace that key, and give the public one that age-keygen -y prints")
	}
	if recipient, err := age.ParseX25519Recipient(publicKey); err == nil {
		return recipient, recipient.String(), nil
	}
	if recipient, err := age.ParseHybridRecipient(publicKey); err == nil {
		return recipient, recipient.String(), nil
	}
	return nil, "", errors.New("a recipient is no age public key; give the line starting with age1 that age-keygen -y prints")
}

// RecipientsOf returns the sorted public keys of the identities in a Secret's
// *.agekey entries. It returns none, and no error, if there is no such entry.
func RecipientsOf(secretData map[string][]byte) ([]string, error) {
	var recipients []string
	for _, name := range slices.Sorted(maps.Keys(secretData)) {
		if !strings.HasSuffix(name, IdentitySuffix) {
			continue
		}
		identities, err := age.ParseIdentities(bytes.NewReader(secretData[name]))
		if err != nil {
			return nil, fmt.Errorf("the Secret's key %q holds no readable age identity; put the output of age-keygen there", name)
		}
		for _, identity := range identities {
			switch identity := identity.(type) {
			case *age.X25519Identity:
				recipients = append(recipients, identity.Recipient().String())
			case *age.HybridIdentity:
				recipients = append(recipients, identity.Recipient().String())
			}
		}
	}
	slices.Sort(recipients)
	return slices.Compact(recipients), nil
}

// GenerateIdentity returns a new identity file, to be kept under a *.agekey key, and its public key.
func GenerateIdentity() (file []byte, recipient string, err error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, "", fmt.Errorf("generating an age key: %w", err)
	}
	recipient = identity.Recipient().String()
	return fmt.Appendf(nil, "# %s\n# public key: %s\n%s\n", BackupWarning, recipient, identity), recipient, nil
}

// wrapKey encrypts the data key for each recipient separately, in sorted order.
func wrapKey(dataKey []byte, publicKeys []string) (*yaml.Node, error) {
	if len(publicKeys) == 0 {
		return nil, errors.New("there is no age recipient to encrypt for; add a public key to the target's encryption")
	}
	recipients := map[string]age.Recipient{}
	for _, publicKey := range publicKeys {
		recipient, canonical, err := parseRecipient(publicKey)
		if err != nil {
			return nil, err
		}
		recipients[canonical] = recipient
	}
	stanzas := &yaml.Node{Kind: yaml.SequenceNode}
	for _, name := range slices.Sorted(maps.Keys(recipients)) {
		var wrapped strings.Builder
		armored := armor.NewWriter(&wrapped)
		w, err := age.Encrypt(armored, recipients[name])
		if err == nil {
			_, err = w.Write(dataKey)
			err = errors.Join(err, w.Close(), armored.Close())
		}
		if err != nil {
			return nil, fmt.Errorf("encrypting for %s: %w", name, err)
		}
		stanzas.Content = append(stanzas.Content, mapping(text("recipient"), text(name), text("enc"), block(wrapped.String())))
	}
	return stanzas, nil
}
