package crdcheck_test

import (
	"os"
	"strings"
	"testing"

	"github.com/reverser/reverser/gitops/internal/crdcheck"
	"github.com/reverser/reverser/gitops/internal/yamledit"
	"github.com/reverser/reverser/internal/object"
)

const (
	crdFile  = "testdata/crds.yaml"
	widgetV1 = "apiVersion: check.example.com/v1\nkind: Widget\n"
	gadgetV1 = "apiVersion: check.example.com/v1\nkind: Gadget\n"
	widgetV2 = "apiVersion: check.example.com/v2\nkind: Widget\nmetadata: {name: w}\n"
)

func widget(spec string) string {
	return widgetV1 + "metadata: {name: w}\nspec: {owner: ann, " + spec + "}\n"
}

// cases are also put to the real server. Each of want starts one finding.
var cases = []struct {
	name, text string
	want       []string
}{
	{"map list with one key", widget("datastores: [{name: main}, {name: main}]"), []string{`spec.datastores[1]: Duplicate value: {"name":"main"}`}},
	{"distinct keys", widget("datastores: [{name: a, size: 1}, {name: b, size: 1}]"), nil},
	{"different outside the key", widget("datastores: [{name: a, size: 1}, {name: a, size: 2}]"), []string{"spec.datastores[1]: Duplicate value"}},
	{"composite keys that differ in one part", widget("ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}]"), nil},
	{"composite keys", widget("ports: [{port: 53, protocol: UDP}, {port: 80}, {port: 53, protocol: UDP, name: b}]"), []string{"spec.ports[2]: Duplicate value"}},
	{"a required key unset twice", widget("datastores: [{size: 1}, {size: 2}]"),
		[]string{"spec.datastores[0].name: Required", "spec.datastores[1]: Duplicate value: {}", "spec.datastores[1].name: Required"}},
	{"a defaulted key unset twice", widget("ports: [{port: 80, name: a}, {port: 80, name: b}]"), []string{"spec.ports[1]: Duplicate value"}},
	{"equal after defaulting", widget("ports: [{port: 80}, {port: 80, protocol: TCP}]"), []string{`spec.ports[1]: Duplicate value: {"port":80,"protocol":"TCP"}`}},
	{"set", widget("tags: [a, b, a]"), []string{`spec.tags[2]: Duplicate value: "a"`}},
	{"atomic and unmarked", widget("args: [a, a], steps: [a, a]"), nil},
	{"list in a list", widget("matrix: [[a], [a], [b, b]]"), []string{"spec.matrix[2][1]: Duplicate value"}},
	{"list in a list's item", widget("datastores: [{name: a, zones: [x, x]}]"), []string{"spec.datastores[0].zones[1]: Duplicate value"}},
	{"list in additionalProperties", widget("teams: {a.b/c: [x, x]}"), []string{"spec.teams[a.b/c][1]: Duplicate value"}},
	{"declared list beside preserved fields", widget("extra: {known: [x, x]}"), []string{"spec.extra.known[1]: Duplicate value"}},
	{"preserved list", widget("extra: {other: [{name: x}, {name: x}]}"), nil},
	{"missing required", widgetV1 + "metadata: {name: w}\nspec: {}", []string{"spec.owner: Required value"}},
	{"pruned", widget("datastores: [{name: a, colour: red}]"), []string{"spec.datastores[0].colour: unknown field"}},
	{"rule", widget("min: 5, max: 3"), []string{"spec: Invalid value: min 5 is above max 3"}},
	{"rule on a default", widget("min: 11"), []string{"spec: Invalid value: min 11 is above max 10"}},
	{"rule with a field", widget("tier: gold"), []string{"spec.note: Invalid value: gold needs a note"}},
	{"rule at the root", widgetV1 + "metadata: {name: reserved}\nspec: {owner: ann}", []string{"Invalid value: the name is reserved"}},
	{"rule for a new object", widget("stage: old"), []string{`spec.stage: Invalid value: "old": a widget starts as new`}},
	{"no rules after a wrong type", widget("min: 11, ratio: x"), []string{`spec.ratio: Invalid value: "string"`}},
	{"enum", widget("tier: tin"), []string{`spec.tier: Unsupported value: "tin"`}},
	{"oneOf", widget("source: {git: a, image: b}"), []string{"spec.source: Invalid value"}},
	{"nulls", widget("min: null, ratio: null, note: null, tags: null"), nil},
	{"null for a required field", widgetV1 + "metadata: {name: w}\nspec: {owner: null}", []string{"spec.owner: Required value"}},
	{"null in a list", widget("steps: [null]"), []string{"spec.steps[0]: Invalid value"}},
	{"embedded resource", widget("template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, creationTimestamp: null}}"), nil},
	{"embedded resource's metadata", widget("template: {apiVersion: v1, kind: ConfigMap, metadata: {nam: a}}"), []string{"spec.template.metadata.nam: unknown field"}},
	{"metadata", widgetV1 + "metadata: {name: W_1, label: {}}\nspec: {owner: ann}", []string{"metadata.label: unknown field", "metadata.name: Invalid value"}},
	{"malformed metadata", widgetV1 + "metadata: {name: w, labels: {a: 1}}\nspec: {owner: ann}", []string{"metadata: Invalid value"}},
	{"no name", widgetV1 + "spec: {owner: ann}", []string{"metadata.name: Required value"}},
	{"generated name", widgetV1 + "metadata: {generateName: w-}\nspec: {owner: ann}", nil},
	{"status as a subresource", widget("min: 1") + "status: {phase: Odd}", nil},
	{"unknown field in that status", widget("min: 1") + "status: {odd: 1}", []string{"status.odd: unknown field"}},
	{"status as a field", widgetV2 + "status: {phase: Odd}", []string{"status.phase: Unsupported value"}},
	{"another version's field", widgetV2 + "spec: {owner: ann}", []string{"spec.owner: unknown field"}},
	{"cluster scope", gadgetV1 + "metadata: {name: g, namespace: a}\nspec: {replicas: 2}", nil},
	{"scale", gadgetV1 + "metadata: {name: g}\nspec: {replicas: -1}\nstatus: {selector: 1}", []string{"spec.replicas: Invalid value: -1", "status.selector: Invalid value"}},
	{"restricted name", gadgetV1 + "metadata: {name: longer-than-eight}", []string{"metadata.name: Too long"}},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func documents(text string) (objects []object.Object) {
	for _, doc := range must(yamledit.Parse("test.yaml", []byte(text))).Documents() {
		objects = append(objects, doc.Value)
	}
	return objects
}

func parse(text string) object.Object { return documents(text)[0] }

func definitions() []object.Object { return documents(string(must(os.ReadFile(crdFile)))) }

func wantFindings(t *testing.T, got []crdcheck.Finding, want []string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("found %q, want %q", got, want)
	}
	for i, f := range got {
		if !strings.HasPrefix(f.String(), want[i]) {
			t.Errorf("found %q, want %q", f, want[i])
		}
	}
}

func TestFindings(t *testing.T) {
	byKind := map[any]*crdcheck.Definition{}
	for _, doc := range definitions() {
		d, _ := crdcheck.FromCRD(doc, crdcheck.Server{})
		byKind[d.Kind] = d
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			obj := parse(c.text)
			_, version, _ := strings.Cut(object.String(obj, "apiVersion"), "/")
			wantFindings(t, must(byKind[obj["kind"]].Schema(version).Check(obj)), c.want)
			if !object.Equal(obj, parse(c.text), nil) {
				t.Error("the object was changed")
			}
		})
	}
}

func TestNumbersMustFitTheirFormatFrom136(t *testing.T) {
	for release, want := range map[string][]string{"v1.35.2-gke.1": nil, "1.36": {"spec.max: Invalid value"}} {
		d, _ := crdcheck.FromCRD(definitions()[0], must(crdcheck.ParseServer(release)))
		wantFindings(t, must(d.Schema("v1").Check(parse(widget("max: 3000000000")))), want)
	}
}

func TestUnusableSchemaIsAnError(t *testing.T) {
	schema := crdcheck.FromOpenAPI([]byte(`{"type": "object", "properties": {"spec": {}}}`), crdcheck.Traits{})
	if _, err := schema.Check(parse(widget("min: 1"))); err == nil || !strings.Contains(err.Error(), "not structural") {
		t.Fatalf("the error is %v", err)
	}
}

func TestAdded(t *testing.T) {
	version := object.Map(definitions()[0], "spec")["versions"].([]any)[0].(object.Object)
	published := object.Encode(object.Map(version, "schema", "openAPIV3Schema"))
	schema, shape := crdcheck.FromOpenAPI(published, crdcheck.Traits{Existing: true}), must(object.ParseShape(published))
	for _, c := range []struct {
		name, before, after, live string
		want                      []string
	}{
		{"a broken rule", "min: 5", "min: 5, max: 3", "max: 3", []string{"spec: Invalid value: min 5 is above max 3"}},
		{"an old finding", "odd: 1", "odd: 1, max: 3", "max: 3", nil},
		{"a new one beside it", "odd: 1, min: 5", "odd: 1, min: 5, max: 3", "max: 3", []string{"spec: Invalid value"}},
		{"an old rule in new words", "min: 5, max: 4", "min: 5, max: 3", "max: 3", nil},
		{"one rule mended and another broken", "min: 11", "tier: gold", "min: 1", []string{"spec.note"}},
		{"shifted items", "datastores: [{name: a, size: 101}, {name: b, size: 13, odd: 1}], tags: [x, x]",
			"datastores: [{name: c}, {name: a, size: 101}, {name: b, size: 13, odd: 1}], tags: [w, x, x]", "min: 1", nil},
		{"the same fault in another item", "datastores: [{name: a, size: 13}, {name: b}]", "datastores: [{name: b, size: 13}]", "min: 1", []string{"spec.datastores[0]"}},
		{"a mend that lets the rules run", "min: 11, tier: tin", "min: 11", "min: 1", nil},
		{"transition rules", "stage: new", "stage: old", "stage: old", nil},
		{"a variable in a rule's field", `max: "${MAX}"`, `max: "${MAX}", min: 20`, "max: 30, min: 20", nil},
		{"a variable without a live value", `note: "${NOTE}", min: 5`, `note: "${NOTE}", min: 5, max: 3`, "max: 3", nil},
		{"a new field with a variable", "min: 1", `since: "${DATE}"`, "min: 1", nil},
		{"a certain finding beside a variable", `note: "${NOTE}"`, `note: "${NOTE}", tags: [a, a]`, "min: 1", []string{"spec.tags[1]"}},
		{"a variable's value stays untold", `max: "${MAX}", min: 5`, `max: "${MAX}", min: 9`, "max: 7", []string{"spec: Invalid value: a validation rule fails"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			live := object.Source{Live: parse(widget(c.live)), Shape: shape}
			wantFindings(t, must(schema.Added(parse(widget(c.before)), parse(widget(c.after)), live)), c.want)
		})
	}
}
