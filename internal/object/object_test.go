package object

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

const testSchema = `{"properties": {
	"labels": {"additionalProperties": {}},
	"open": {"additionalProperties": true},
	"cpu": {"format": "quantity"},
	"probe": {"properties": {"path": {}}},
	"env": {"x-kubernetes-patch-merge-key": "name", "items": {"properties": {"name": {}}}},
	"ports": {"x-kubernetes-list-map-keys": ["port", "protocol"],
		"items": {"properties": {"port": {}, "protocol": {"default": "TCP"}}}}}}`

func testShape(t testing.TB) *Shape {
	shape, err := ParseShape([]byte(testSchema))
	if err != nil {
		t.Fatal(err)
	}
	return shape
}

func parse(t testing.TB, text string) Object {
	if text == "" {
		return nil
	}
	raw, err := yaml.YAMLToJSON([]byte("{" + text + "}"))
	if err != nil {
		t.Fatal(err)
	}
	obj, err := Decode(raw)
	if err != nil {
		t.Fatal(err)
	}
	return obj
}

func paths(edits []Edit) string {
	var names []string
	for _, edit := range edits {
		names = append(names, edit.Path.String())
	}
	return strings.Join(names, " ")
}

func TestDiffNamesEachField(t *testing.T) {
	for _, tc := range []struct{ before, after, want string }{
		{`a: 1, cpu: 500m`, `a: 1.0, cpu: 0.5`, ``},
		{`b: 500m`, `b: "0.5"`, `b`},
		{`a: 1`, `a: 1, labels: {x.io/y: "1", z: "2"}`, `labels["x.io/y"] labels.z`},
		{`a: 1`, `a: 1, dir: {}`, `dir`},
		{`env: [{name: A, value: a}, {name: B}]`, `env: [{name: C}, {name: A, value: b}]`, `env[name=B] env[name=C] env[name=A].value`},
		{`env: [{name: A}, {name: B}]`, `env: [{name: B}, {name: A}]`, `env`},
		{`env: [{name: A}]`, `env: [{name: A}, {name: A}]`, `env`},
		{`args: [a, b]`, `args: [a, c]`, `args`},
		{`ports: [{port: 80}]`, `ports: [{port: 80, name: web}]`, `ports[port=80,protocol=TCP].name`},
	} {
		if got := paths(Diff(parse(t, tc.before), parse(t, tc.after), testShape(t))); got != tc.want {
			t.Errorf("%s to %s: got %q, want %q", tc.before, tc.after, got, tc.want)
		}
	}
}

func TestApplyWritesOnlyTheDifference(t *testing.T) {
	for name, tc := range map[string]struct{ doc, before, after, minimal, want string }{
		"an unapplied commit survives": {`a: git, b: 1`, `a: old, b: 1`, `a: old, b: 2`, ``, `a: git, b: 2`},
		"a default is written only over a value": {
			`a: 3`, `a: 3, b: 3, c: 0`, `a: 1, b: 1, c: 0`, `c: 0`, `a: 1`},
		"a map that held only defaults goes with them": {`a: 1, probe: {}`, `a: 1, probe: {path: /}`, `a: 1`, ``, `a: 1`},
		"a new item comes without its defaults, in its place": {
			`ports: [{port: 1}, {port: 3}]`, `ports: [{port: 1, protocol: TCP}, {port: 3, protocol: TCP}]`,
			`ports: [{port: 1, protocol: TCP}, {port: 2, protocol: TCP}, {port: 3, protocol: TCP}]`,
			`ports: [{port: 1}, {port: 2}, {port: 3}]`, `ports: [{port: 1}, {port: 2}, {port: 3}]`},
		"an item whose key changes keeps its spelling, and what the old key gave it": {
			`ports: [{port: 80, protocol: TCP}]`, `ports: [{port: 80, protocol: TCP, target: 80}]`,
			`ports: [{port: 81, protocol: TCP, target: 80}]`, `ports: [{port: 81, target: 80}]`,
			`ports: [{port: 81, protocol: TCP, target: 80}]`},
		"a renamed item keeps its variable": {
			`env: [{name: A, value: "${V}"}]`, `env: [{name: A, value: v}]`, `env: [{name: B, value: v}]`, ``,
			`env: [{name: B, value: "${V}"}]`},
		"an injected item stays out through a reordering": {
			`env: [{name: A}, {name: B}, {name: G}]`, `env: [{name: A}, {name: B}, {name: I}]`, `env: [{name: B}, {name: A}, {name: I}]`, ``,
			`env: [{name: B}, {name: A}, {name: G}]`},
		"an edit to an item that Git lacks brings the item": {
			`a: 1`, `a: 1, env: [{name: A, value: a, b: 1}]`, `a: 1, env: [{name: A, value: c, b: 1}]`, ``,
			`a: 1, env: [{name: A, value: c, b: 1}]`},
		"an unkeyed list keeps variables and leaves out defaults": {
			`rules: [{host: "${H}", path: /a}]`, `rules: [{host: h, path: /a, type: d}]`, `rules: [{host: h, path: /b, type: d}]`,
			`rules: [{host: h, path: /b}]`, `rules: [{host: "${H}", path: /b}]`},
		"a longer unkeyed list keeps variables": {
			`args: ["--x=${X}", b]`, `args: [--x=1, b]`, `args: [new, --x=1, b]`, ``, `args: [new, "--x=${X}", b]`},
		"the last label takes its map along": {`a: 1, labels: {x: v}`, `a: 1, labels: {x: v}`, `a: 1`, ``, `a: 1`},
		"an empty map with meaning stays":    {`dir: {medium: M}`, `dir: {medium: M}`, `dir: {}`, ``, `dir: {}`},
		"a removed struct leaves no zero values": {
			`a: 1, probe: {path: /, initialDelaySeconds: 0}`, `a: 1, probe: {path: /}`, `a: 1`, ``, `a: 1`},
		"a map that only holds defaults still comes": {`a: 1`, `a: 1`, `a: 1, tls: {port: 443}`, `a: 1, tls: {}`, `a: 1, tls: {}`},
	} {
		shape, doc, after := testShape(t), parse(t, tc.doc), parse(t, tc.after)
		edits := Diff(parse(t, tc.before), after, shape)
		from := Source{Shape: shape, Live: after, Minimal: parse(t, tc.minimal)}
		got := Apply(doc, edits, from)
		if !Equal(got, parse(t, tc.want), nil) {
			t.Errorf("%s: got %s", name, Encode(got))
		}
		if again := Apply(got, edits, from); !Equal(again, got, nil) {
			t.Errorf("%s: a second time gives %s", name, Encode(again))
		}
		if !Equal(doc, parse(t, tc.doc), nil) {
			t.Errorf("%s: the document was changed in place", name)
		}
	}
}

func TestCompareFindsOnlyTrueDifferences(t *testing.T) {
	for _, tc := range []struct{ doc, live, minimal, want string }{
		{`a: 1`, `a: 1, b: {c: default}`, `a: 1`, ``},
		{`a: 3`, `a: 1, b: 1`, `b: 1`, `a b`},
		{`cpu: 0.5, hostPID: false, s: "", list: [], z: null`, `cpu: 500m`, ``, ``},
		{`privileged: false, labels: {empty: ""}, a: 1`, `a: 1`, ``, `labels.empty privileged`},
		{`replicas: "${N}", url: "https://${HOST}/a"`, `replicas: 3, url: "https://x/a"`, ``, ``},
		{`url: "https://${HOST}/a"`, `url: "https://x/b"`, ``, `url`},
		{`env: [{name: B}, {name: A}]`, `env: [{name: A}, {name: B}]`, ``, ``},
		{`ports: [{port: "${P}"}]`, `ports: [{port: 80, protocol: TCP}]`, `ports: [{port: 80}]`, ``},
		{`rules: [{path: /a}]`, `rules: [{path: /a, type: d}]`, `rules: [{path: /a}]`, ``},
		{`args: [a, b]`, `args: [b, a]`, ``, `args`},
		{`env: [{name: A}, {name: G}]`, `env: [{name: A}]`, ``, `env[name=G]`},
	} {
		got := paths(Compare(parse(t, tc.doc), Source{Shape: testShape(t), Live: parse(t, tc.live), Minimal: parse(t, tc.minimal)}))
		if got != tc.want {
			t.Errorf("%s against %s: got %q, want %q", tc.doc, tc.live, got, tc.want)
		}
	}
}

func TestVariablesAreProtected(t *testing.T) {
	for _, tc := range []struct{ doc, before, after, substituted, added string }{
		{`a: "${A}"`, `a: x`, `a: z`, `${A}`, ``},
		{`a: "echo ${A}"`, `a: "echo ${A}"`, `a: "echo bye"`, ``, ``},
		{`a: "$${A}"`, `a: "${A}"`, `a: "${A}!"`, `$${A}`, `${A}`},
		{`a: "${A}", b: 1`, `a: x, b: 1`, `b: 1`, ``, ``},
		{`args: ["${A}", b]`, `args: [x, b]`, `args: [x, c]`, ``, ``},
		{`args: ["${A}", b]`, `args: [x, b]`, `args: [z, b]`, `${A}`, ``},
		{`env: [{name: "${N}", value: a}]`, `env: [{name: x, value: a}]`, `env: [{name: x, value: b}]`, `${N}`, ``},
		{`a: 1`, `a: 1`, `a: 1, open: {"${K}": v}`, ``, `${K}`},
		{`a: 1`, `a: 1`, `a: 1, args: [{"${K}": v}]`, ``, `${K}`},
		{`a: "${A}", b: x`, `a: v, b: x`, `a: v, b: "${A}"`, ``, `${A}`},
	} {
		shape, doc, after := testShape(t), parse(t, tc.doc), parse(t, tc.after)
		edit := Diff(parse(t, tc.before), after, shape)[0]
		substituted, added := Substituted(doc, edit, Source{Shape: shape, Live: after}), AddedVariable(doc, edit, shape)
		if substituted != tc.substituted || added != tc.added {
			t.Errorf("%s to %s: substituted %q, added %q", tc.doc, tc.after, substituted, added)
		}
	}
}

func TestPatterns(t *testing.T) {
	obj := `a: 1, labels: {x.io/y: "1"}, ports: [{port: 80, node: 1}, {port: 81, node: 2}]`
	for pattern, want := range map[string]string{
		`labels["x.io/y"]`:    `a: 1, ports: [{port: 80, node: 1}, {port: 81, node: 2}]`,
		`.labels.*`:           `a: 1, ports: [{port: 80, node: 1}, {port: 81, node: 2}]`,
		`ports[*].node`:       `a: 1, labels: {x.io/y: "1"}, ports: [{port: 80}, {port: 81}]`,
		`ports[port=80]`:      `a: 1, labels: {x.io/y: "1"}, ports: [{port: 81, node: 2}]`,
		`ports[protocol=TCP]`: `a: 1, labels: {x.io/y: "1"}`,
		`a.b.c`:               obj,
	} {
		path, err := ParsePath(pattern)
		if got := Without(parse(t, obj), []Path{path}, testShape(t)); err != nil || !Equal(got, parse(t, want), nil) {
			t.Errorf("without %s: %s, %v", pattern, Encode(got), err)
		}
	}
	for _, bad := range []string{``, `a..b`, `a[`, `a[0]`, `a["b]`, `a[k=v`, `a b`, `a.`} {
		if path, err := ParsePath(bad); err == nil {
			t.Errorf("%q parses to %s", bad, path)
		}
	}
}

func anyValue(depth int) *rapid.Generator[any] {
	scalar := rapid.SampledFrom([]any{"a", "80", "*", `"x", y]`, int64(80), true, 1.5})
	if depth == 0 {
		return scalar
	}
	item := rapid.Custom(func(t *rapid.T) any {
		return Object{"name": scalar.Draw(t, "name"), "value": anyValue(depth-1).Draw(t, "value")}
	})
	return rapid.OneOf(scalar, anyObject(depth-1).AsAny(), rapid.SliceOfN(item, 0, 4).AsAny(), rapid.SliceOfN(scalar, 0, 3).AsAny())
}

func anyObject(depth int) *rapid.Generator[Object] {
	return rapid.MapOfN(rapid.SampledFrom([]string{"env", "labels", "a.b", "*", ""}), anyValue(depth), 0, 4)
}

func TestApplyingADiffGivesTheNewState(t *testing.T) {
	shape := testShape(t)
	for seed := range 3000 {
		before, after := anyObject(2).Example(2*seed), anyObject(2).Example(2*seed+1)
		edits := Diff(before, after, shape)
		if got := Apply(before, edits, Source{Shape: shape, Live: after}); !Equal(got, after, nil) {
			t.Fatalf("seed %d: %s to %s gives %s", seed, Encode(before), Encode(after), Encode(got))
		}
		for _, edit := range edits {
			path, err := ParsePath(edit.Path.String())
			same := func(a, b Step) bool { return a.Field == b.Field && !a.AnyField && Equal(a.Key, b.Key, nil) }
			if err != nil || !slices.EqualFunc(path, edit.Path, same) {
				t.Fatalf("seed %d: %s is read back as %s, %v", seed, edit.Path, path, err)
			}
		}
	}
}
