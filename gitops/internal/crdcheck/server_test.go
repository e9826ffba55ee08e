package crdcheck_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/reverser/reverser/gitops/inspect"
	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
)

func TestMain(m *testing.M) { lab.Main(m) }

const fullWidget = widgetV1 + `
metadata: {name: w, labels: {app: shop}, annotations: {a.b/c: text}, finalizers: [a.b/c]}
spec:
  owner: ann
  stage: new
  min: 2
  max: 13
  ratio: 0.5
  tier: gold
  note: text
  since: "2024-01-02T03:04:05Z"
  port: http
  memory: 1Gi
  source: {git: a}
  datastores: [{name: main, size: 1, zones: [a, b]}, {name: a}]
  ports: [{port: 13}, {port: 13, protocol: UDP, name: a}]
  tags: [a, main]
  args: [a, a]
  steps: [a, a]
  matrix: [[a, b], [a]]
  teams: {a.b: [a, b]}
  extra: {known: [a], other: [{name: a}, {name: a}]}
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a: b}}, data: {a: b}}
status: {phase: Ready}
`

var seeds = []string{
	fullWidget, fullWidget, fullWidget, fullWidget,
	widgetV2 + "spec: {owners: [a, b]}\nstatus: {phase: Ready}",
	gadgetV1 + "metadata: {name: g}\nspec: {replicas: 2, list: [a]}\nstatus: {replicas: 1, selector: a}",
}

// mutate changes one place of a value, and returns the result.
func mutate(random *rand.Rand, value any) any {
	values := []any{
		nil, true, int64(-1), int64(0), int64(13), int64(101), int64(1) << 40, 0.25, "", "a", "main", "TCP", "gold", "plain", "Not valid!",
		"reserved", "rather-long-for-a-name", []any{}, []any{"a", "a"}, object.Object{}, object.Object{"name": "a"},
	}
	other := values[random.IntN(len(values))]
	choice := random.IntN(20)
	switch value := value.(type) {
	case object.Object:
		keys := slices.Sorted(maps.Keys(value))
		if choice == 0 {
			return other
		} else if choice == 1 || len(keys) == 0 {
			value[[]string{"odd", "name", "image", "protocol"}[random.IntN(4)]] = other
		} else if key := keys[random.IntN(len(keys))]; choice < 6 {
			delete(value, key)
		} else {
			value[key] = mutate(random, value[key])
		}
		return value
	case []any:
		if choice == 0 || len(value) == 0 {
			return other
		}
		i := random.IntN(len(value))
		if choice < 8 {
			return append(value, runtime.DeepCopyJSONValue(value[i]))
		} else if choice < 11 {
			return slices.Delete(value, i, i+1)
		}
		value[i] = mutate(random, value[i])
		return value
	}
	return other
}

func mutations(n int) (texts []string) {
	random := rand.New(rand.NewPCG(7, 7))
	for len(texts) < n {
		seed := seeds[random.IntN(len(seeds))]
		obj := parse(seed)
		for range 1 + random.IntN(2) {
			part := []string{"spec", "spec", "spec", "spec", "spec", "metadata", "status"}[random.IntN(7)]
			obj[part] = mutate(random, obj[part])
		}
		text := string(object.Encode(obj))
		if text != string(object.Encode(parse(seed))) && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}

// server gives the real verdict on a text: "" or the reason for rejecting it.
func server(t *testing.T, cluster *lab.ControlPlane) func(text string) string {
	client, namespace := must(rest.HTTPClientFor(cluster.Config(lab.Admin))), cluster.Namespace(t)
	return func(text string) string {
		obj, resource, format := parse(text), "namespaces/"+namespace+"/widgets", "application/yaml"
		if obj["kind"] == "Gadget" {
			resource = "gadgets"
		}
		if strings.HasPrefix(text, "{") {
			format = "application/json"
		}
		address := fmt.Sprintf("%s/apis/%s/%s?dryRun=All&fieldValidation=Strict", cluster.URL, obj["apiVersion"], resource)
		response, err := client.Post(address, format, strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body := must(io.ReadAll(response.Body))
		switch response.StatusCode {
		case http.StatusCreated:
			return ""
		case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusNotFound:
			status, _ := object.Decode(body)
			return cmp.Or(object.String(status, "message"), response.Status)
		}
		t.Fatalf("%s\ngot %s: %s", text, response.Status, body)
		return ""
	}
}

func TestVerdictsAreTheServers(t *testing.T) {
	const count = 1000
	cluster := lab.Cluster(t)
	cluster.InstallCRDFiles(t, crdFile)
	texts := append(mutations(count), fullWidget, widget("min: 1, min: 2"),
		strings.Replace(widget("min: 1"), "/v1", "/v1alpha1", 1), strings.Replace(widget("min: 1"), "/v1", "/v9", 1))
	for _, c := range cases {
		texts = append(texts, c.text)
	}
	dir, ask, rejected := t.TempDir(), server(t, cluster), 0
	fileOf := func(i int) string { return filepath.Join(dir, fmt.Sprint(i, ".yaml")) }
	verdicts := make([]string, len(texts))
	for i, text := range texts {
		if err := os.WriteFile(fileOf(i), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if verdicts[i] = ask(text); verdicts[i] != "" && i < count {
			rejected++
		}
	}
	t.Logf("the server rejected %d of %d mutations", rejected, count)
	if rejected < count/4 || rejected > count*3/4 {
		t.Error("one verdict is too rare for agreement to mean anything")
	}

	for source, options := range map[string]inspect.CheckOptions{"crd": {CRDs: []string{crdFile}}, "cluster": {Cluster: cluster.Config(lab.Reverser)}} {
		t.Run(source, func(t *testing.T) {
			options.Paths = []string{dir}
			found := map[string][]inspect.CheckFinding{}
			for _, f := range checkAll(t, options, len(texts)).Findings {
				found[f.File] = append(found[f.File], f)
			}
			for i, text := range texts {
				findings := found[fileOf(i)]
				if source == "cluster" && len(findings) == 0 && onlyInCRD(text, verdicts[i]) {
					continue
				}
				if (len(findings) == 0) != (verdicts[i] == "") {
					t.Errorf("%s\nserver: %s\nchecker: %v", text, verdicts[i], findings)
				}
			}
		})
	}
}

// checkAll waits out the moment for which a new CRD is served but not published.
func checkAll(t *testing.T, options inspect.CheckOptions, documents int) (report inspect.CheckReport) {
	lab.Eventually(t, func() error {
		if report = must(inspect.Check(t.Context(), options)); report.Checked != documents {
			return fmt.Errorf("checked %d of %d documents", report.Checked, documents)
		}
		return nil
	})
	return report
}

// onlyInCRD recognises a rejection by what OpenAPI leaves out: scale paths, and limits on the name.
func onlyInCRD(text, verdict string) bool {
	return strings.Contains(text, "Gadget") && slices.ContainsFunc(
		[]string{".spec.replicas", ".status.replicas", ".status.selector", "metadata.name: Too long"},
		func(cause string) bool { return strings.Contains(verdict, cause) })
}
