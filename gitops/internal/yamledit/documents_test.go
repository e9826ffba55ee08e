package yamledit

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/object"
)

func TestFormatUsesTheUsualOrder(t *testing.T) {
	const want = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels:
    app: web
    name: web
  annotations:
    note: |
      two
      lines
spec:
  replicas: 2
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      serviceAccountName: web
      containers:
      - name: web
        image: web:1
        command:
        - run
        args:
        - --text=LONG
        ports:
        - name: http
          containerPort: 80
        env:
        - name: DEBUG
          value: "on"
        resources:
          requests:
            cpu: 500m
          limits:
            cpu: "1"
      volumes:
      - name: tmp
        emptyDir: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: a
data:
  a: x
  kind: x
  name: x
`
	for doc := range strings.SplitSeq(strings.Replace(want, "LONG", long, 1), "---\n") {
		if got := string(Format(objectOf(t, doc))); got != doc {
			t.Errorf("got\n%s\nwant\n%s", got, doc)
		}
	}
}

func TestFormatIsExact(t *testing.T) {
	for _, s := range append(awkwardStrings, strings.Repeat("k", 2000)) {
		obj := object.Object{s: s, "list": []any{s, []any{s}, object.Object{s: s}}, "z": s}
		if got := objectOf(t, string(Format(obj))); !object.Equal(got, obj, nil) {
			t.Errorf("%q reads back as %s", s, object.Encode(got))
		}
	}
}

func TestAppend(t *testing.T) {
	for _, c := range []struct{ name, before, after string }{
		{"empty.yaml", "", "kind: B\nl:\n- 1\n"},
		{"empty.json", "", "{\n  \"kind\": \"B\",\n  \"l\": [\n    1\n  ]\n}\n"},
		{"comments.yaml", "# c\n", "# c\nkind: B\nl:\n- 1\n"},
		{"style.yaml", "a:\r\n    - 1\r\n# end\r\n", "a:\r\n    - 1\r\n# end\r\n---\r\nkind: B\r\nl:\r\n    - 1\r\n"},
		{"cr.yaml", "a: 1\r", "a: 1\r\n---\r\nkind: B\r\nl:\r\n- 1\r\n"},
		{"separator.yaml", "a: 1\n---\n", "a: 1\n---\nkind: B\nl:\n- 1\n"},
		{"unterminated.yaml", "a: 1", "a: 1\n---\nkind: B\nl:\n- 1"},
		{"list.yaml", "kind: List\nitems: []\n", "kind: List\nitems:\n- kind: B\n  l:\n  - 1\n"},
		{"stream.json", "{\n\t\"a\": 1\n}\n", "{\n\t\"a\": 1\n}\n{\n\t\"kind\": \"B\",\n\t\"l\": [\n\t\t1\n\t]\n}\n"},
		{"json.yaml", "{\"a\": 1}\n", "{\"a\": 1}\n---\n{\n  \"kind\": \"B\",\n  \"l\": [\n    1\n  ]\n}\n"},
	} {
		f, err := Parse(c.name, []byte(c.before))
		if err == nil {
			f, err = f.Append(object.Object{"kind": "B", "l": []any{1}})
		}
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		if agreeWithKubectl(t, f); string(f.Bytes()) != c.after {
			t.Errorf("%s: got %q, want %q", c.name, f.Bytes(), c.after)
		}
	}
}

func TestRemove(t *testing.T) {
	for _, c := range []struct {
		name          string
		doc           int
		before, after string
	}{
		{"first", 0, "a: 1\n---\nb: 1\n", "b: 1\n"},
		{"first, with a header", 0, bom + "# licence\n\na: 1 # a\n---\n# about b\nb: 1\n", bom + "# licence\n\n# about b\nb: 1\n"},
		{"leading separator", 0, "---\na: 1\n---\nb: 1\n", "---\nb: 1\n"},
		{"header above the separator", 0, "# licence\n---\n# about a\na: 1\n---\nb: 1\n", "# licence\n---\nb: 1\n"},
		{"header below the separator", 0, "---\n# licence\na: 1\n---\nb: 1\n", "---\n# licence\nb: 1\n"},
		{"comment on the next separator", 0, "a: 1\n--- # b\nb: 1\n", "--- # b\nb: 1\n"},
		{"middle", 1, "a: 1\r\n--- # b\r\n# b\r\nb: 1\r\n...\r\n---\r\nc: 1\r\n", "a: 1\r\n---\r\nc: 1\r\n"},
		{"last", 1, "a: 1\n---\nb: 1\n", "a: 1\n"},
		{"last, no final newline", 1, "a: 1\n---\nb: 1", "a: 1"},
		{"only", 0, "---\na: 1\n---\n", ""},
		{"only, with a header", 0, "# licence\n---\na: 1\n", "# licence\n"},
		{"item", 0, "kind: List\nitems:\n- a: 1\n- b: 1 # b\n", "kind: List\nitems:\n- b: 1 # b\n"},
		{"last item", 0, "kind: List\nitems:\n- a: 1\n", ""},
		{"JSON", 1, "{\"a\":1}\n{\"b\":1}\n{\"c\":1}\n", "{\"a\":1}\n{\"c\":1}\n"},
		{"JSON, first of a line", 0, `{"a":1}{"b":1}`, `{"b":1}`},
	} {
		f, err := mustParse(t, c.before).Remove(c.doc)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		if agreeWithKubectl(t, f); string(f.Bytes()) != c.after || f.Empty() != !strings.Contains(c.after, "1") {
			t.Errorf("%s: got %q (empty: %t), want %q", c.name, f.Bytes(), f.Empty(), c.after)
		}
	}
	if _, err := mustParse(t, "kind: List\nitems:\n- a: &x 1\n- b: *x\n").Remove(0); errorOf(t, err).Code != SharedAnchor {
		t.Errorf("removing an anchor in use: %v", err)
	}
	if _, err := mustParse(t, "a: 1\n").Remove(1); err == nil {
		t.Error("removed a document that is not there")
	}
}

func TestRandomAppendsAndRemovals(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 3))
		f := mustParse(t, generate(r))
		model := chunkValues(f)
		for range 4 {
			var err error
			before := f.Bytes()
			if len(model) > 0 && r.IntN(2) == 0 {
				doc := r.IntN(len(model))
				model = slices.Delete(model, doc, doc+1)
				f, err = f.Remove(doc)
			} else {
				obj := object.Object{"kind": "A", randomKey(r): randomValue(r, 2)}
				model = append(model, obj)
				if f, err = f.Append(obj); err == nil && !strings.HasPrefix(string(f.Bytes()), string(before)) {
					t.Fatalf("appending changed %q into %q", before, f.Bytes())
				}
			}
			if err != nil {
				t.Fatalf("%v in %q", err, before)
			}
			if got, err := kubectlValues(f.Bytes()); err != nil || !object.Equal(got, model, nil) {
				t.Fatalf("%q became %q (%v)", before, f.Bytes(), err)
			}
		}
	}
}

func TestALastLineThatKubectlWouldDropGetsItsLineBreak(t *testing.T) {
	for _, length := range []int{4095, 4096, 4097, 8192} {
		edited, err := mustParse(t, "a: b\nc: d").Update(0, object.Object{"a": "b", "c": strings.Repeat("x", length-len("c: "))}, nil)
		if err != nil {
			t.Fatal(err)
		}
		agreeWithKubectl(t, edited)
		if edited.unterminated == (length%4096 == 0) {
			t.Errorf("a last line of %d bytes: unterminated is %v", length, edited.unterminated)
		}
	}
}
