package gitops

import (
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/sops"
	"github.com/reverser/reverser/store"
)

const webFile = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  template:
    spec:
      containers:
        - name: web
          image: nginx  # the front door

          env:
            - name: HOST
              value: ${HOST}
`

func (r *rig) web(replicas, image, env string) store.Change {
	return r.put(deployments, "web", `spec: {replicas: `+replicas+`, revisionHistoryLimit: 10, template: {spec: {dnsPolicy: ClusterFirst,
  containers: [{name: web, image: "`+image+`", imagePullPolicy: Always, env: [`+env+`]}]}}}`)
}

const hostEnv = "{name: HOST, value: a.example}"

func TestEditsLeaveDefaultsAndVariablesAlone(t *testing.T) {
	r := newRig(t, map[string]string{"shop/web.yaml": webFile})
	if o := r.publish(bySync, from(store.FirstSight, r.web("1", "nginx", hostEnv))); o.Commit != "" || len(o.Unchanged) != 1 {
		t.Fatalf("adopting gives %+v", o)
	}
	r.publish(by("alice"), r.web("1", "nginx:2", hostEnv))
	r.wantLines("main", "-image: nginx  # the front door", "+image: nginx:2  # the front door")
	if o := r.publish(by("alice"), r.web("5", "nginx:2", hostEnv), r.web("1", "nginx:2", hostEnv)); o.Commit != "" {
		t.Errorf("an edit that was taken back gives %+v", o)
	}
	r.publish(by("alice"), r.web("3", "nginx:2", hostEnv+", {name: MODE, value: 'on'}"))
	r.wantLines("main", "+replicas: 3", "+- name: MODE", `+value: "on"`)
}

func TestAValueThatStopsBeingTheDefaultIsSpelledOut(t *testing.T) {
	policies := store.Type{Group: "networking.k8s.io", Version: "v1", Resource: "networkpolicies", Kind: "NetworkPolicy"}
	r := newRig(t, nil)
	r.publish(by("alice"), r.put(policies, "p", "spec: {podSelector: {}, policyTypes: [Ingress]}"))
	r.publish(by("alice"), r.put(policies, "p", "spec: {podSelector: {}, policyTypes: [Ingress], egress: [{}]}"))
	if diff := r.repo.Diff(t, "main"); !strings.Contains(diff, "+  policyTypes:") {
		t.Errorf("applied afresh, the file would restrict egress:\n%s", diff)
	}
}

func TestARefusedFieldWaitsForGitAndKeepsItsAuthor(t *testing.T) {
	r := newRig(t, map[string]string{"shop/web.yaml": webFile})
	r.web("1", "nginx", hostEnv)
	o := r.publish(by("alice"), r.web("2", "nginx", "{name: HOST, value: b.example}"))
	r.wantLines("main", "+replicas: 2")
	got := r.awaitRefusals(1)[0]
	if got.Code != "Substitution" || got.File != "shop/web.yaml" || got.Line != 15 || !strings.Contains(o.Refused[1], "${HOST}") {
		t.Errorf("refusal %+v, outcome %+v", got, o)
	}

	r.start()
	r.awaitRefusals(1)
	if refusals, retries := r.toldToWindows(); len(refusals) != 1 || !strings.Contains(refusals[0], "${HOST}") || len(retries) != 0 {
		t.Errorf("saves are told of the refusals %q and the retries %+v", refusals, retries)
	}
	file, _ := r.repo.Show(t, "main", "shop/web.yaml")
	r.repo.Commit(t, "main", "Spell out the host", map[string]string{"shop/web.yaml": strings.Replace(file, "${HOST}", "a.example", 1)})
	r.awaitRefusals(0)
	r.wantLines("main", "-value: a.example", "+value: b.example")
	r.wantLog("alice: Update Deployment web", "alice: Update Deployment web")
	refusals, retries := r.toldToWindows()
	if len(refusals) != 0 || len(retries) != 1 || retries[0].Window != o.Window || retries[0].Commit != r.repo.Head(t, "main") {
		t.Errorf("saves are told of the refusals %q and the retries %+v", refusals, retries)
	}
}

func TestASupersededRefusalNeverComesBack(t *testing.T) {
	for name, supersede := range map[string]func(*rig){
		"by an edit":   func(r *rig) { r.publish(by("bob"), r.data("cart", "z: z")) },
		"by an echo":   func(r *rig) { r.data("cart", "a: x, z: z") },
		"by a removal": func(r *rig) { r.publish(by("bob"), r.delete(configMaps, "cart")) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cartFile("a: ${A}", "z: z"))
			r.data("cart", "a: x, z: z")
			r.publish(by("alice"), r.data("cart", "a: refused, z: z"))
			r.awaitRefusals(1)
			supersede(r)
			r.repo.Commit(t, "main", "Spell it out", cartFile("a: x", "z: z"))
			r.awaitRefusals(0)
			if history := r.repo.Git(t, "log", "-p", "main"); strings.Contains(history, "refused") {
				t.Error(history)
			}
		})
	}
}

func TestANewVariableIsRefusedWhereFluxWouldFillItIn(t *testing.T) {
	r := newRig(t, cartFile("a: x"))
	r.data("cart", "a: x")
	r.publish(by("alice"), r.data("script", `run: "echo ${HOME}"`))
	r.wantLog("alice: Add ConfigMap script")

	r.track(r.data("cart", "a: x"))
	r.publish(by("bob"), r.data("cart", `a: "${TOKEN}"`), r.data("spy", `a: "${TOKEN}"`))
	r.publish(by("bob"), r.data("cart", `a: "${TOKEN} again"`))
	r.awaitRefusals(2)
	r.publish(by("bob"), r.put(configMaps, "spy", `{metadata: {annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}}, data: {a: "${TOKEN}"}}`))
	r.awaitRefusals(1)
	r.wantLog("alice: Add ConfigMap script", "bob: Add ConfigMap spy")
}

func TestWhenBothChangedAFieldAnEditWinsAndASyncYields(t *testing.T) {
	r := newRig(t, cartFile("a: git", "b: git", "c: old"))
	r.data("cart", "a: old, b: old, c: old")
	r.publish(bySync, from(store.Gap, r.data("cart", "a: gap, b: old, c: gap")))
	r.wantLines("main", "-c: old", "+c: gap")
	r.publish(by("alice"), r.data("cart", "a: gap, b: live, c: live"))
	r.wantLines("main", "-b: git", "-c: gap", "+b: live", "+c: live")
	if got := r.trailer("Overrides-Git"); got != "ConfigMap/cart data.b" {
		t.Errorf("the trailer is %q", got)
	}
}

func TestAGapBringsNoDocumentBackAndTheNextEditDoes(t *testing.T) {
	r := newRig(t, map[string]string{"README.md": "x"})
	r.opts.DriftAfter = 100 * time.Millisecond
	r.publish(by("carol"), r.data("cart", "a: carol"))
	r.repo.ForcePush(t, "main", "main~1")
	r.publish(bySync, from(store.Gap, r.data("cart", "a: carol, b: gap")))
	r.awaitDrift("ConfigMap/cart")
	r.wantFiles("README.md")

	r.publish(by("bob"), r.data("cart", "a: bob, b: gap"))
	r.wantLog("GitOps Reverser: Sync ConfigMap cart from namespace shop", "bob: Update ConfigMap cart")
	r.wantLines("main", "-a: carol", "+a: bob")
	r.awaitDrift()
}

func TestFirstSightRemovesNothingAndSkipsWhatIsNotIntent(t *testing.T) {
	r := newRig(t, cartFile("a: git", "b: git", "c: git"))
	cart := from(store.FirstSight, r.data("cart", "a: live, b: applied"))
	cart.Excluded = []string{"data.b"}
	r.publish(bySync, cart, r.track(from(store.FirstSight, r.data("elsewhere", "a: b"))))
	r.wantLines("main", "-a: git", "+a: live")
}

func TestFirstSightNeverLeavesTwoAlternatives(t *testing.T) {
	r := newRig(t, map[string]string{"shop/web.yaml": strings.Replace(webFile, "${HOST}", "plain", 1)})
	r.publish(bySync, from(store.FirstSight, r.web("2", "nginx", "{name: HOST, valueFrom: {secretKeyRef: {name: s, key: k}}}")))
	r.wantLines("main", "+replicas: 2")
}

func TestAnEditToAnObjectThatGitLacksIsStillOnlyThatEdit(t *testing.T) {
	r := newRig(t, nil)
	r.data("cart", "a: theirs, b: old")
	r.publish(by("alice"), r.data("cart", "a: theirs, b: new"))
	r.wantLog("GitOps Reverser: Sync ConfigMap cart from namespace shop", "alice: Update ConfigMap cart")
	r.wantLines("main", "-b: old", "+b: new")
}

func TestAReplacedObjectKeepsItsFile(t *testing.T) {
	r := newRig(t, cartFile("a: old # why"))
	r.data("cart", "a: old")
	r.publish(by("alice"), r.delete(configMaps, "cart"), r.data("cart", "a: new"))
	r.wantLines("main", "-a: old # why", "+a: new # why")
}

func TestADocumentInAnotherVersionTakesOnlyFieldsThatItHas(t *testing.T) {
	r := newRig(t, map[string]string{"shop/web.yaml": strings.Replace(webFile, "apps/v1", "apps/v1beta2", 1)})
	r.web("1", "nginx", hostEnv)
	r.publish(by("alice"), r.web("2", "httpd", hostEnv))
	r.wantLines("main", "-image: nginx  # the front door", "+image: httpd  # the front door")
	if got := r.awaitRefusals(1)[0]; got.Code != "APIVersion" || got.Field != "spec.replicas" {
		t.Errorf("refusal %+v", got)
	}
}

func TestRemovals(t *testing.T) {
	for name, tc := range map[string]struct {
		window  store.Window
		prune   PruneMode
		tracked bool
		hold    string
		removed bool
	}{
		"by anyone":                   {window: store.Window{Unresolved: true}, removed: true},
		"tracked, by a person":        {window: by("alice"), tracked: true, removed: true},
		"tracked, by its applier":     {window: by("system:serviceaccount:flux-system:kustomize-controller"), tracked: true},
		"tracked, by who knows":       {window: store.Window{Unresolved: true}, tracked: true},
		"never":                       {window: by("alice"), prune: PruneNever},
		"held by the watcher":         {window: by("alice"), hold: "the namespace is being deleted"},
		"by the namespace controller": {window: by("system:serviceaccount:kube-system:namespace-controller")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cartFile("a: b"))
			r.target.Prune = tc.prune
			if c := r.data("cart", "a: b"); tc.tracked {
				r.track(c)
			}
			removal := r.delete(configMaps, "cart")
			removal.Hold = tc.hold
			o := r.publish(tc.window, removal)
			if _, kept := r.repo.Show(t, "main", "shop/cart.yaml"); kept == tc.removed || (len(o.Refused) == 0) != tc.removed {
				t.Errorf("kept: %v, outcome %+v", kept, o)
			}
		})
	}
}

func TestASweepRemovesOnlyWatchedDocumentsThatWereNeverSeen(t *testing.T) {
	labelled := func(name, more string) string {
		return strings.Replace(configMapFile(name, "a: b"), "\ndata:", "\n  labels: {app: shop}"+more+"\ndata:", 1)
	}
	r := newRig(t, map[string]string{
		"shop/listed.yaml": labelled("listed", ""), "shop/unseen.yaml": labelled("unseen", ""), "shop/held.yaml": labelled("held", ""),
		"shop/other.yaml": labelled("other", "\n  namespace: other"), "shop/unselected.yaml": configMapFile("unselected", "a: b"), "shop/web.yaml": webFile,
	})
	r.target.Prune = PruneAlways
	r.update(func(tx *store.Tx) error {
		return store.Watches.Put(tx, "t", "configmaps", store.Watch{Type: configMaps, Cursor: "1", Selectors: []string{"app=shop"}})
	})
	r.track(r.data("held", "a: b"))
	r.publish(bySync, from(store.Gap, r.delete(configMaps, "held")),
		store.Change{Object: store.Ref{Type: configMaps}, Op: store.Sweep, Origin: store.FirstSight, Listed: []string{"listed"}})
	r.wantFiles("shop/held.yaml", "shop/listed.yaml", "shop/other.yaml", "shop/unselected.yaml", "shop/web.yaml")
}

func TestABrokenFileIsNamedAndNeitherOverwrittenNorDuplicated(t *testing.T) {
	r := newRig(t, cartFile("a: [old"))
	r.data("cart", "a: old")
	r.publish(by("alice"), r.data("cart", "a: new"))
	r.awaitStatus(func(s Status) bool {
		return s.RefusalCount == 2 && s.Refusals[1].File == "shop/cart.yaml" && s.Refusals[1].Line > 0
	})
	r.wantLog()
	r.repo.Commit(t, "main", "Mend it", cartFile("a: old"))
	r.awaitRefusals(0)
	r.wantLog("alice: Update ConfigMap cart")
	r.wantLines("main", "-a: old", "+a: new")
}

func TestDriftIsReportedAndEnds(t *testing.T) {
	r := newRig(t, cartFile("a: old", "replicas: one"))
	r.opts.DriftAfter = 300 * time.Millisecond
	cart := r.data("cart", "a: old, replicas: seven")
	r.setLive(cart.Object, store.Live{Content: cart.After, Ignored: []string{"data.replicas"}})
	waiting := r.data("waiting", "a: b")
	r.update(func(tx *store.Tx) error { _, err := store.Journal.Append(tx, "t", waiting); return err })
	r.start()
	r.awaitStatus(func(s Status) bool { return s.Synced })

	r.repo.Commit(t, "main", "Nobody applies this", map[string]string{
		"shop/cart.yaml": configMapFile("cart", "a: git", "replicas: one"), "shop/menu.yaml": configMapFile("menu", "a: b"),
	})
	drift := r.awaitStatus(func(s Status) bool { return s.DriftCount == 2 }).Drift
	if drift[0].Message != "differs from shop/cart.yaml in data.a" || drift[1].Message != "is in shop/menu.yaml but not in the cluster" {
		t.Errorf("drift %+v", drift)
	}
	r.data("cart", "a: git, replicas: seven")
	r.data("menu", "a: b")
	r.awaitStatus(func(s Status) bool { return s.DriftCount == 0 })
	r.wantLog()
}

func TestAnEncryptedFileNeverLosesARecipientThatWasNotOurs(t *testing.T) {
	var keys []string
	for range 3 {
		_, recipient, err := sops.GenerateIdentity()
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, recipient)
	}
	secret := func(name string, recipients ...string) store.Change {
		obj := object.Object{"apiVersion": "v1", "kind": "Secret", "metadata": object.Object{"name": name}, "data": object.Object{"k": "dg=="}}
		file, err := sops.Encrypt(obj, recipients, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		return store.Change{Object: store.Ref{Type: secrets, Name: name}, Op: store.Update, Origin: store.Watched, Encrypted: file}
	}
	r := newRig(t, map[string]string{"shop/theirs.sops.yaml": string(secret("theirs", keys[0], keys[2]).Encrypted)})
	r.setLive(store.Ref{Type: secrets, Name: "theirs"}, store.Live{Digest: "x"})
	r.target.Recipients = keys[:1]
	r.publish(by("alice"), secret("ours", keys[0]))

	r.target.Recipients = keys[1:2]
	r.start()
	r.publish(by("bob"), secret("ours", keys[1]), secret("theirs", keys[1]))
	r.wantLog("alice: Add Secret ours", "bob: Update Secret ours")
	if got := r.awaitRefusals(1)[0]; !strings.Contains(got.Message, keys[2]) || strings.Contains(got.Message, keys[0]) {
		t.Errorf("refusal %+v", got)
	}
}
