// Package sops writes SOPS files for age recipients, and describes existing ones.
// It never decrypts.
package sops

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/reverser/reverser/internal/object"
)

const (
	// formatVersion is the sops release whose format is written.
	formatVersion = "3.9.0"
	dataKeySize   = 32
	// nonceSize is what sops uses, instead of GCM's usual 12 bytes.
	nonceSize = 32
)

// Encrypt returns a cleaned object as a SOPS file in YAML. A Secret's data and
// stringData are encrypted; of any other kind, all but apiVersion, kind and
// metadata. Annotations that repeat an encrypted value are left out.
func Encrypt(clean object.Object, recipients []string, now time.Time) ([]byte, error) {
	if _, taken := clean["sops"]; taken {
		return nil, errors.New(`the object has a field "sops", which SOPS needs for itself`)
	}
	dataKey := random(dataKeySize)
	stanzas, err := wrapKey(dataKey, recipients)
	if err != nil {
		return nil, err
	}
	aesKey, err := aes.NewCipher(dataKey)
	if err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCMWithNonceSize(aesKey, nonceSize)
	if err != nil {
		return nil, err
	}

	rule := ruleFor(clean)
	e := encrypter{gcm: gcm, rule: rule, mac: sha512.New()}
	root := e.node(withoutLeaks(clean, rule), nil)
	modified := now.UTC().Format(time.RFC3339)
	mac := e.seal(fmt.Sprintf("%X", e.mac.Sum(nil)), "str", modified)
	root.Content = append(root.Content, text("sops"), mapping(
		text("age"), stanzas,
		text("lastmodified"), text(modified),
		text("mac"), text(mac),
		text("encrypted_regex"), text(rule.pattern.String()),
		text("version"), text(formatVersion),
	))

	var file bytes.Buffer
	out := yaml.NewEncoder(&file)
	out.SetIndent(2)
	if err := errors.Join(out.Encode(root), out.Close()); err != nil {
		return nil, errors.New("the object cannot be written as YAML") // the cause might quote a value
	}
	return file.Bytes(), nil
}

func random(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b) // never fails
	return b
}

// encrypter builds the file's tree. The MAC covers every value, encrypted or not,
// in the order in which the file has them.
type encrypter struct {
	gcm  cipher.AEAD
	rule rule
	mac  hash.Hash
}

func (e encrypter) node(value any, path []string) *yaml.Node {
	switch value := value.(type) {
	case object.Object:
		node := mapping()
		for _, key := range orderedKeys(value, path) {
			node.Content = append(node.Content, text(key), e.node(value[key], append(slices.Clip(path), key)))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			node.Content = append(node.Content, e.node(item, path))
		}
		return node
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}

	plain, kind := spell(value)
	e.mac.Write([]byte(plain))
	switch {
	case plain != "" && e.rule.encrypts(path):
		return text(e.seal(plain, kind, strings.Join(path, ":")+":"))
	case kind == "str":
		return text(plain)
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
}

// spell gives a scalar's bytes and type name as sops has them.
func spell(value any) (plain, kind string) {
	switch value := value.(type) {
	case bool:
		if value {
			return "True", "bool"
		}
		return "False", "bool"
	case int64:
		return strconv.FormatInt(value, 10), "int"
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), "float"
	}
	return fmt.Sprint(value), "str"
}

// seal encrypts one value, bound to its place so that values cannot be swapped.
func (e encrypter) seal(plain, kind, place string) string {
	nonce := random(nonceSize)
	sealed := e.gcm.Seal(nil, nonce, []byte(plain), []byte(place))
	encode, cut := base64.StdEncoding.EncodeToString, len(sealed)-e.gcm.Overhead()
	return fmt.Sprintf("ENC[AES256_GCM,data:%s,iv:%s,tag:%s,type:%s]", encode(sealed[:cut]), encode(nonce), encode(sealed[cut:]), kind)
}

// orderedKeys sorts a map's keys, with the usual ones of a manifest first.
func orderedKeys(fields object.Object, path []string) []string {
	var first []string
	switch {
	case len(path) == 0:
		first = []string{"apiVersion", "kind", "metadata", "type", "immutable"}
	case len(path) == 1 && path[0] == "metadata":
		first = []string{"name", "namespace", "labels", "annotations"}
	}
	rank := func(key string) int {
		if i := slices.Index(first, key); i >= 0 {
			return i
		}
		return len(first)
	}
	keys := slices.Sorted(maps.Keys(fields))
	slices.SortStableFunc(keys, func(a, b string) int { return rank(a) - rank(b) })
	return keys
}
