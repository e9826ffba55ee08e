package sops_test

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"sigs.k8s.io/yaml"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/sops"
)

var now = time.Date(2026, 3, 4, 5, 6, 7, 8, time.FixedZone("", 3600))

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// parse reads YAML as kubectl does.
func parse(t *testing.T, text string) object.Object {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(text))
	check(t, err)
	obj, err := object.Decode(raw)
	check(t, err)
	return obj
}

func newKey(t *testing.T) (identity []byte, recipient string) {
	identity, recipient, err := sops.GenerateIdentity()
	check(t, err)
	return identity, recipient
}

func realSops(t *testing.T, identity, file []byte, args ...string) (string, error) {
	home := lab.TempDir(t)
	return lab.Command{
		Path: lab.Program(t, "sops"), Args: append(args, lab.WriteFile(t, "x.sops.yaml", file)), Dir: home,
		Env: []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home, "SOPS_AGE_KEY_FILE=" + lab.WriteFile(t, "key", identity)},
	}.Output()
}

func wantDecrypts(t *testing.T, identity, file []byte, want object.Object) {
	t.Helper()
	out, err := realSops(t, identity, file, "-d", "--output-type", "json")
	check(t, err)
	if got := parse(t, out); !object.Equal(got, want, nil) {
		t.Errorf("sops gives\n%s\nwant\n%s", object.Encode(got), object.Encode(want))
	}
}

func b64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

func secret(annotations, data object.Object) object.Object {
	metadata := object.Object{"name": "db"}
	if annotations != nil {
		metadata["annotations"] = annotations
	}
	return object.Object{"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "metadata": metadata, "data": data}
}

func TestEachRecipientGetsTheSecretBack(t *testing.T) {
	data := object.Object{"password": b64("correct horse"), "binary": b64("\x00\xff\xfe\n"), "empty": "", "large": b64(strings.Repeat("0123456789", 20000))}
	labels := object.Object{}
	for i, awkward := range []string{"1", "007", "1e3", "0x1F", "1_000", "1.2.3", "true", "No", "on", "y", "null", "2026-01-02", ".inf", "-", ".dockerconfigjson", "sops", "a_unencrypted", strings.Repeat("k", 253)} {
		data[awkward] = b64(fmt.Sprint("value number ", i))
		labels[awkward] = awkward
	}
	obj := secret(object.Object{"note": "two\nlines ", "signs": "é: # \"\t\u2028", "time": "12:30", "tilde": "~", "merge": "<<", "blank": "", "data": "matches the rule too"}, data)
	obj["immutable"], obj["stringData"] = true, object.Object{"plain": " first\nsecond\n"}
	object.Map(obj, "metadata")["labels"] = labels

	first, a := newKey(t)
	second, b := newKey(t)
	hybrid, err := age.GenerateHybridIdentity()
	check(t, err)
	recipients := []string{a, b, hybrid.Recipient().String()}
	before := string(object.Encode(obj))
	file, err := sops.Encrypt(obj, append(recipients, " "+a+"\n"), now)
	check(t, err)
	if string(object.Encode(obj)) != before {
		t.Error("the object was changed")
	}
	for _, identity := range [][]byte{first, second, []byte(hybrid.String())} {
		wantDecrypts(t, identity, file, obj)
	}
	stranger, _ := newKey(t)
	if _, err := realSops(t, stranger, file, "-d"); err == nil {
		t.Error("a stranger can decrypt")
	}
	if _, err := realSops(t, first, []byte(strings.Replace(string(file), "name: db", "name: other", 1)), "-d"); err == nil {
		t.Error("the MAC does not cover the name")
	}

	doc := parse(t, string(file))
	for key, value := range object.Map(doc, "data") {
		if value != "" && !strings.HasPrefix(value.(string), "ENC[") {
			t.Errorf("%s is not encrypted", key)
		}
	}
	if !object.Equal(object.Map(doc, "metadata", "labels"), labels, nil) || object.String(doc, "sops", "encrypted_regex") != "^(data|stringData)$" {
		t.Errorf("kubectl reads %s and %s", object.Encode(doc["metadata"]), object.String(doc, "sops", "encrypted_regex"))
	}
	slices.Sort(recipients)
	if got, encrypted := sops.Describe(doc); !encrypted || !slices.Equal(got.Recipients, recipients) {
		t.Errorf("described as %v, %v", got, encrypted)
	}
}

func TestOnlyCiphertextVaries(t *testing.T) {
	_, a := newKey(t)
	_, b := newKey(t)
	obj := secret(nil, object.Object{"z": b64("1"), "a": b64("2"), "m": b64("3")})
	ciphertext := regexp.MustCompile(`(?s)ENC\[.*?\]|BEGIN AGE.*?END AGE`)
	one, err := sops.Encrypt(obj, []string{a, b}, now)
	check(t, err)
	two, err := sops.Encrypt(obj, []string{b, a}, now)
	check(t, err)
	outline := ciphertext.ReplaceAllString(string(one), "")
	const start = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\ntype: Opaque\ndata:\n  a: \n  m: \n  z: \nsops:\n"
	if outline != ciphertext.ReplaceAllString(string(two), "") || !strings.HasPrefix(outline, start) {
		t.Errorf("the files are\n%s\n%s", one, two)
	}
}

func TestOtherKindsShowOnlyTheirIdentity(t *testing.T) {
	identity, recipient := newKey(t)
	obj := parse(t, `
apiVersion: example.com/v1
kind: Secret
metadata: {name: vault, labels: {tier: "1"}}
type: hidden-1
a.b: hidden-2
spec:
  kind: hidden-3
  metadata: {name: hidden-4}
  list: [hidden-5, {port: 54321, ratio: 0.12345, enabled: false}, [], null]
  empty: {}
  nothing: null`)
	file, err := sops.Encrypt(obj, []string{recipient}, now)
	check(t, err)
	wantDecrypts(t, identity, file, obj)
	if leak := regexp.MustCompile(`hidden-|: (54321|0\.12345|false)`).Find(file); leak != nil {
		t.Errorf("%s is readable in\n%s", leak, file)
	}
	if doc := parse(t, string(file)); object.Identify(doc) != object.Identify(obj) {
		t.Errorf("the file is of %v", object.Identify(doc))
	}
}

func TestNoValueSurvivesInAnAnnotation(t *testing.T) {
	identity, recipient := newKey(t)
	data := object.Object{"password": b64("s3cr\"et-now\n"), "pin": b64("4711"), "tls": b64("true")}
	kept := object.Object{"owner": "team 4711 b", "example.com/reflect": "true", "settings": `{"retries": 3}`}
	annotations := object.Object{
		"plain": `url=s3cr"et-now`, "encoded": "was " + b64("s3cr\"et-now\n"), "escaped": `["s3cr\"et-now\n"]`, "short": "4711",
		"older-json": `{"kind":"Secret","stringData":{"password":"earlier"}}`, "older-yaml": "data:\n  password: ZWFybGllcg==",
	}
	for key, value := range kept {
		annotations[key] = value
	}
	file, err := sops.Encrypt(secret(annotations, data), []string{recipient}, now)
	check(t, err)
	wantDecrypts(t, identity, file, secret(kept, data))
}

func TestDescribe(t *testing.T) {
	identity, recipient := newKey(t)
	theirs, err := realSops(t, identity, []byte("kind: Secret\ndata: {a: b}\n"), "-e", "--age", recipient)
	check(t, err)
	for text, want := range map[string][]string{
		theirs: {recipient},
		"sops: {mac: x, kms: [], key_groups: [{pgp: [{fp: AB12, enc: x}], age: [{recipient: age1x, enc: x}]}, {future: [{enc: x}]}]}": {"age1x", "future:", "pgp:AB12"},
		"kind: Secret":          nil,
		"sops: {enabled: true}": nil,
		"sops: text":            nil,
	} {
		if got, encrypted := sops.Describe(parse(t, text)); encrypted != (want != nil) || !slices.Equal(got.Recipients, want) {
			t.Errorf("%s: got %v, %v", text, got, encrypted)
		}
	}
}

func TestRecipientsOf(t *testing.T) {
	first, a := newKey(t)
	second, b := newKey(t)
	other, _ := newKey(t)
	got, err := sops.RecipientsOf(map[string][]byte{"one.agekey": first, "both.agekey": slices.Concat(first, second), "other.txt": other})
	check(t, err)
	if want := slices.Sorted(slices.Values([]string{a, b})); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if !strings.Contains(string(first), sops.BackupWarning) {
		t.Error("a generated identity has no warning")
	}
}

func TestErrorsNameTheFixAndNoKey(t *testing.T) {
	identity, recipient := newKey(t)
	private := regexp.MustCompile(`AGE-SECRET-KEY-\w+`).FindString(string(identity))
	_, pasted := sops.ParseRecipient(private)
	_, cut := sops.ParseRecipient(recipient[:30])
	_, damaged := sops.RecipientsOf(map[string][]byte{"a.agekey": []byte(private[:50])})
	_, nobody := sops.Encrypt(secret(nil, nil), nil, now)
	_, taken := sops.Encrypt(object.Object{"sops": "x"}, []string{recipient}, now)
	for want, err := range map[string]error{"is a private key": pasted, "age-keygen -y": cut, `"a.agekey"`: damaged, "add a public key": nobody, `"sops"`: taken} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), private[16:30]) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
