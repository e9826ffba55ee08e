package intent_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/object"
)

const (
	flux = "kustomize-controller"
	argo = "argocd-controller"
	web  = "spec.template.spec.containers[name=web]"
)

func (s *space) patch(obj object.Object, manager, patch string, subresource ...string) object.Object {
	s.t.Helper()
	kind := types.StrategicMergePatchType
	if len(subresource) > 0 || obj["kind"] == "Widget" {
		kind = types.MergePatchType
	}
	return s.result(s.api(obj).Patch(s.t.Context(), object.Identify(obj).Name, kind, object.Encode(parse(s.t, patch)),
		metav1.PatchOptions{FieldManager: manager}, subresource...))
}

// deployment describes the versions of one object that the tests move between.
type deployment struct{ labels, spec, pod, container, sidecar string }

func (d deployment) text() string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {%s app: web}}, spec: {%s selector: {matchLabels: {app: web}},
 template: {metadata: {labels: {app: web}}, spec: {%s containers: [{%s name: web, image: "web:1"}, %s]}}}}`,
		d.labels, d.spec, d.pod, d.container, d.sidecar)
}

// history follows one object on the real server as the watcher does.
type history struct {
	*space
	filter   intent.Filter
	live     object.Object
	previous intent.Previous
	created  intent.Created
}

func begin(t *testing.T, manager string, d deployment, filter intent.Filter) *history {
	t.Parallel()
	h := &history{space: newSpace(t), filter: filter, live: parse(t, d.text())}
	h.filter.Shape = h.shape(h.live)
	h.sync(manager, d)
	clean := intent.Clean(h.live)
	h.created = h.filter.Create(h.live, clean)
	h.previous = intent.Previous{Content: clean, Owners: h.created.Owners}
	return h
}

// sync applies as each manager does by default: Argo CD on the client's side.
func (h *history) sync(manager string, d deployment) {
	h.t.Helper()
	if manager == argo {
		h.kubectl(d.text(), "apply", "--validate=false", "--openapi-patch=false", "--field-manager", argo, "-f", "-")
		h.live = h.get(h.live)
	} else {
		h.live = h.apply(parse(h.t, d.text()), manager)
	}
}

func (h *history) edit(manager, patch string) { h.live = h.patch(h.live, manager, patch) }

func (h *history) scale(manager string, replicas int) {
	h.patch(h.live, manager, fmt.Sprintf("spec: {replicas: %d}", replicas), "scale")
	h.live = h.get(h.live)
}

// nextSecond waits until managedFields would show a later time.
func nextSecond() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }

func (h *history) expect(gap bool, want, manager string) intent.Updated {
	h.t.Helper()
	h.previous.Gap = gap
	clean, before := intent.Clean(h.live), string(object.Encode(h.previous.Content))
	got := h.filter.Update(h.previous, h.live, clean)
	if diff := describe(got.Before, clean, h.filter.Shape); diff != want || got.Intent != (want != "") || got.Manager != manager {
		h.t.Errorf("intent (%v) by %q: %s\nwant by %q: %s", got.Intent, got.Manager, diff, manager, want)
	}
	if string(object.Encode(h.previous.Content)) != before {
		h.t.Error("the previous content was changed")
	}
	h.previous = intent.Previous{Content: clean, Owners: got.Owners}
	return got
}

func (h *history) echo() intent.Updated { h.t.Helper(); return h.expect(false, "", "") }

const (
	newImage    = `spec: {template: {spec: {containers: [{name: web, image: "web:2"}]}}}`
	imageChange = web + `.image: "web:1" > "web:2"`
	dropTier    = `metadata: {labels: {tier: null}}`
	tierRemoval = `metadata.labels.tier: "front" > null`
	tier        = "tier: front,"
	probe       = "livenessProbe: {httpGet: {port: 80}},"
	sidecar     = `{name: log, image: "log:1", ports: [{containerPort: 9}]}`
)

func TestPeopleAloneLeaveNoDigest(t *testing.T) {
	h := begin(t, "kubectl", deployment{labels: tier}, intent.Filter{})
	if c := h.created; c.Echo || c.Manager != "kubectl" || c.Owners != "" || len(c.Excluded)+len(c.Ignored) > 0 {
		t.Errorf("the create is judged as %+v", c)
	}
	h.edit("kubectl-set", newImage)
	if got := h.expect(false, imageChange, "kubectl-set"); got.Owners != "" {
		t.Errorf("the digest is %q", got.Owners)
	}
	h.edit("kubectl-label", dropTier)
	h.expect(false, tierRemoval, "")
	h.edit("a", "spec: {replicas: 2}")
	h.edit("b", "spec: {paused: true}")
	h.expect(true, "spec.paused: null > true; spec.replicas: 1 > 2", "")
}

func TestAppliersEchoAndPeopleDoNot(t *testing.T) {
	for _, applier := range []string{flux, argo} {
		t.Run(applier, func(t *testing.T) {
			h := begin(t, applier, deployment{labels: tier}, intent.Filter{})
			if c := h.created; !c.Echo || c.Manager != applier || !slices.Equal(c.Excluded, []string{"metadata.labels", "spec"}) {
				t.Errorf("the create is judged as %+v", c)
			}
			h.sync(applier, deployment{labels: tier, spec: "replicas: 3,", pod: "nodeSelector: {a: b, c: d},", container: probe, sidecar: sidecar})
			h.echo() // additions, with defaults that nobody owns
			h.sync(applier, deployment{labels: tier, spec: "replicas: 3,", pod: "nodeSelector: {a: b},", container: probe, sidecar: sidecar})
			h.echo() // a removal from a map that is owned whole
			nextSecond()
			h.sync(applier, deployment{labels: tier})
			h.echo() // removals, and a default that returns

			h.edit("kubectl-label", dropTier)
			h.expect(false, tierRemoval, "")
			h.edit("kubectl-set", newImage)
			h.expect(false, imageChange, "kubectl-set")
			if first := h.filter.Create(h.live, intent.Clean(h.live)); first.Echo || first.Manager != "" ||
				!slices.Contains(first.Excluded, "spec.selector") || slices.ContainsFunc(first.Excluded, func(p string) bool { return strings.HasPrefix(web+".image", p) }) {
				t.Errorf("at first sight, it is judged as %+v", first)
			}
			h.sync(applier, deployment{labels: tier})
			h.echo() // a stale apply takes both edits back
		})
	}
}

func TestGapsAreJudgedPerField(t *testing.T) {
	for _, applier := range []string{flux, argo} {
		t.Run(applier+" removes, then a person edits", func(t *testing.T) {
			h := begin(t, applier, deployment{labels: tier, container: probe}, intent.Filter{})
			nextSecond()
			h.sync(applier, deployment{})
			h.edit("kubectl-set", newImage)
			h.expect(true, imageChange, "kubectl-set")
		})
		t.Run(applier+" edits, then a person removes", func(t *testing.T) {
			h := begin(t, applier, deployment{labels: tier}, intent.Filter{})
			nextSecond()
			h.sync(applier, deployment{labels: tier, spec: "replicas: 2,", container: probe})
			h.edit("kubectl-edit", newImage+"\n"+dropTier)
			h.expect(true, tierRemoval+"; "+imageChange, "")
		})
		t.Run("a person edits, then "+applier+" edits and removes", func(t *testing.T) {
			h := begin(t, applier, deployment{labels: tier}, intent.Filter{})
			h.edit("kubectl-patch", "spec: {paused: true}")
			nextSecond()
			h.sync(applier, deployment{spec: "replicas: 2,"})
			h.expect(true, "spec.paused: null > true", "kubectl-patch")
		})
		t.Run("a person edits an item that "+applier+" added", func(t *testing.T) {
			h := begin(t, applier, deployment{}, intent.Filter{})
			h.sync(applier, deployment{sidecar: sidecar})
			h.edit("kubectl-set", `spec: {template: {spec: {containers: [{name: log, image: "log:2"}]}}}`)
			h.expect(true, `spec.template.spec.containers[name=log].image: null > "log:2"`, "kubectl-set")
		})
		t.Run("a person removes their own field while "+applier+" edits", func(t *testing.T) {
			h := begin(t, applier, deployment{}, intent.Filter{})
			h.edit("kubectl-label", "metadata: {labels: {tier: front}}")
			h.expect(false, `metadata.labels.tier: null > "front"`, "kubectl-label")
			h.edit("kubectl-label", dropTier)
			h.sync(applier, deployment{spec: "replicas: 2,"})
			h.expect(true, tierRemoval, "")
		})
	}
}

func TestSharedOwnership(t *testing.T) {
	h := begin(t, flux, deployment{labels: tier}, intent.Filter{})
	h.sync("kubectl", deployment{labels: tier})
	h.echo()
	h.sync("kubectl", deployment{labels: tier, spec: "replicas: 2,"})
	h.expect(false, "spec.replicas: 1 > 2", "kubectl")

	// Git has caught up with the person, so there is nothing to write.
	h.sync("kubectl", deployment{labels: tier, spec: "replicas: 3,"})
	h.sync(flux, deployment{labels: tier, spec: "replicas: 3,"})
	h.expect(true, "", "")

	// The label outlives its removal from Git, until the person lets go too.
	nextSecond()
	h.sync(flux, deployment{spec: "replicas: 3,"})
	h.echo()
	h.sync("kubectl", deployment{spec: "replicas: 3,"})
	h.expect(false, tierRemoval, "")
}

// Flux undoes kubectl's edits by first renaming their manager to its own.
func TestFluxTakesOverAndRemoves(t *testing.T) {
	h := begin(t, flux, deployment{}, intent.Filter{})
	h.edit("kubectl-label", "metadata: {labels: {tier: front}}")
	h.expect(false, `metadata.labels.tier: null > "front"`, "kubectl-label")
	entry := object.Map(h.live, "metadata")["managedFields"].([]any)[0].(object.Object)
	object.Map(entry, "fieldsV1", "f:metadata", "f:labels")["f:tier"] = object.Object{}
	h.edit(flux, "metadata: {managedFields: ["+string(object.Encode(entry))+"]}")
	h.echo()
	nextSecond()
	h.sync(flux, deployment{})
	if object.String(h.live, "metadata", "labels", "tier") != "" {
		t.Fatal("the label is still there")
	}
	h.echo()
}

func wantIgnored(t *testing.T, got intent.Updated, want ...string) {
	t.Helper()
	if !slices.Equal(got.Ignored, want) {
		t.Errorf("ignored: %v, want %v", got.Ignored, want)
	}
}

func (h *history) expectReplicasExcludedAtFirstSight() {
	h.t.Helper()
	if c := h.filter.Create(h.live, intent.Clean(h.live)); c.Echo || !slices.Equal(c.Excluded, []string{"spec.replicas"}) {
		h.t.Errorf("at first sight, it is judged as %+v", c)
	}
}

func TestAutoscalersByTheirManager(t *testing.T) {
	h := begin(t, "kubectl", deployment{spec: "replicas: 1,"}, intent.Filter{Autoscalers: func() []object.Object {
		t.Error("autoscalers were asked for, though managedFields say who scaled")
		return nil
	}})
	h.scale("kube-controller-manager", 4)
	wantIgnored(t, h.echo(), "spec.replicas")
	h.expectReplicasExcludedAtFirstSight()
	h.scale("kube-controller-manager", 5)
	h.edit("kubectl-set", newImage)
	wantIgnored(t, h.expect(true, imageChange, "kubectl-set"), "spec.replicas")
	h.scale("kubectl", 2)
	wantIgnored(t, h.expect(false, "spec.replicas: 5 > 2", "kubectl"))
	h.scale("keda", 1)
	wantIgnored(t, h.echo(), "spec.replicas")
}

func TestAutoscalersThatLeaveNoTrace(t *testing.T) {
	var autoscalers []object.Object
	setAutoscaler := func(target, labels string) {
		autoscalers = []object.Object{parse(t, "{metadata: {labels: {"+labels+"}}, spec: {maxReplicas: 5, scaleTargetRef: {kind: Deployment, name: "+target+"}}}")}
	}
	h := begin(t, "kubectl", deployment{spec: "replicas: 3,"}, intent.Filter{Autoscalers: func() []object.Object { return autoscalers }})
	setAutoscaler("web", "")
	h.sync("kubectl", deployment{}) // hands the count over
	h.expect(false, "spec.replicas: 3 > 1", "")
	h.scale("kube-controller-manager", 4)
	wantIgnored(t, h.echo(), "spec.replicas")
	h.expectReplicasExcludedAtFirstSight()
	h.edit("kubectl-set", newImage)
	wantIgnored(t, h.expect(false, imageChange, "kubectl-set"), "spec.replicas")
	h.scale("kube-controller-manager", 1)
	h.echo()

	// What the autoscaler would never do is a person's.
	h.scale("kubectl", 9)
	wantIgnored(t, h.expect(false, "spec.replicas: 1 > 9", ""))
	h.scale("kubectl", 0)
	h.expect(false, "spec.replicas: 9 > 0", "")
	h.scale("kubectl", 2)
	h.expect(false, "spec.replicas: 0 > 2", "")
	setAutoscaler("other", "")
	h.scale("kubectl", 3)
	h.expect(false, "spec.replicas: 2 > 3", "")

	setAutoscaler("web", "scaledobject.keda.sh/name: web")
	h.scale("keda", 0)
	wantIgnored(t, h.echo(), "spec.replicas")
	h.scale("keda", 1)
	h.echo()
}

func TestIgnoredManagersAndFields(t *testing.T) {
	patterns := []string{"spec.template.spec.containers[*].image", "spec.template.spec.tolerations[*].value"}
	filter := intent.Filter{Managers: []string{"reloader"}}
	for _, pattern := range patterns {
		path, err := object.ParsePath(pattern)
		check(t, err)
		filter.Fields = append(filter.Fields, path)
	}
	h := begin(t, "kubectl", deployment{labels: tier, pod: "tolerations: [{key: a, value: b}],"}, filter)
	if !slices.Equal(h.created.Excluded, patterns) {
		t.Errorf("excluded: %v", h.created.Excluded)
	}
	h.edit("kubectl-edit", newImage+"\nmetadata: {labels: {tier: back}}")
	h.expect(false, `metadata.labels.tier: "front" > "back"`, "kubectl-edit")
	h.edit("kubectl-edit", "spec: {template: {spec: {tolerations: [{key: a, value: c}]}}}")
	h.echo()
	h.edit("reloader", "spec: {template: {metadata: {annotations: {example.com/hash: x}}}}")
	if got := h.echo(); !slices.Contains(got.Ignored, `spec.template.metadata.annotations["example.com/hash"]`) || len(got.Ignored) != 3 {
		t.Errorf("ignored: %v", got.Ignored)
	}
	h.edit("kubectl-label", dropTier)
	h.expect(false, `metadata.labels.tier: "back" > null`, "")
	h.edit("reloader", "spec: {template: {metadata: {annotations: null}}}")
	h.echo()
}

func TestKeysThatTheServerEscapesOrDefaults(t *testing.T) {
	s := newSpace(t)
	widget := func(routes string) object.Object {
		return parse(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {routes: "+routes+"}}")
	}
	h := &history{space: s, live: s.apply(widget(`[{path: "/<a&é>", weight: 1}]`), flux)}
	h.filter.Shape = s.shape(h.live)
	h.previous = intent.Previous{Content: intent.Clean(h.live), Owners: h.filter.Create(h.live, intent.Clean(h.live)).Owners}
	h.live = s.apply(widget(`[{path: "/<a&é>", weight: 2}]`), flux)
	h.live = s.apply(widget(`[{path: /b}]`), "kubectl")
	h.expect(true, `spec.routes[method=GET,path=/b]: null > {"method":"GET","path":"/b"}`, "kubectl")
}

func TestSecretsAreJudgedWithoutTheirContent(t *testing.T) {
	t.Parallel()
	s, filter := newSpace(t), intent.Filter{}
	secret := func(data string) object.Object {
		return parse(t, "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: "+data+"}")
	}
	live := s.apply(secret("{a: b25l, b: b25l}"), flux)
	state := filter.Create(live, intent.Clean(live)).State
	expect := func(live object.Object, want bool) {
		t.Helper()
		var echo bool
		if state, echo = filter.UpdateOpaque(intent.Previous{Owners: state.Owners}, live, intent.Clean(live)); echo != want {
			t.Errorf("echo is %v", echo)
		}
	}
	nextSecond()
	expect(s.apply(secret("{a: dHdv, b: b25l}"), flux), true)
	expect(s.patch(live, "kubectl-patch", "data: {b: null}"), false)
	expect(s.patch(live, "kubectl-patch", "data: {a: b25l}"), false)

	s.delete(live)
	state = intent.State{}
	expect(s.create(secret("{a: b25l, b: b25l}"), "kubectl-create"), false)
	expect(s.patch(live, flux, "data: {a: dHdv}"), true)
}

func TestACreationsWritersAreThoseWhoOwnAValue(t *testing.T) {
	for field, want := range map[string]string{"z": "", "gone": "kubectl"} {
		live, err := object.Decode([]byte(`{"apiVersion":"v1","kind":"ConfigMap","data":{"a":"1","b":"2","c":"3","z":"4"},
			"metadata":{"name":"x","managedFields":[
				{"manager":"kubectl","fieldsV1":{"f:data":{"f:a":{},"f:b":{},"f:c":{}}}},
				{"manager":"ui","fieldsV1":{"f:data":{"f:` + field + `":{}}}}]}}`))
		if err != nil {
			t.Fatal(err)
		}
		for range 20 { // fields are visited in no fixed order
			if got := (intent.Filter{}).Create(live, intent.Clean(live)).Manager; got != want {
				t.Fatalf("with ui owning data.%s, the manager is %q, want %q", field, got, want)
			}
		}
	}
}
