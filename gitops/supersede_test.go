package gitops

import (
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/sops"
	"github.com/reverser/reverser/store"
)

func TestARefusalEndsWithoutACommitWhenItsValueIsGone(t *testing.T) {
	for name, takeBack := range map[string]func(*rig){
		"by a person":   func(r *rig) { r.edit("bob", "cart", "a: x") },
		"by an applier": func(r *rig) { r.data("cart", "a: x") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cartFile("a: ${A}"))
			r.opts.DriftAfter = 300 * time.Millisecond
			r.data("cart", "a: x")
			r.start()
			r.edit("alice", "cart", "a: first")
			r.edit("alice", "cart", "a: second")
			r.awaitRefusals(1)
			takeBack(r)
			r.awaitRefusals(0)
			r.wantLog()
		})
	}
}

func TestARefusalEndsWhenAnApplierAppliesItsValue(t *testing.T) {
	r := newRig(t, cartFile("shared: ${A}", "taken: ${B}", "waiting: ${C}"))
	r.opts.DriftAfter = 300 * time.Millisecond
	r.track(r.data("cart", "shared: old, taken: old, waiting: old"))
	c := r.data("cart", "shared: new, taken: new, waiting: new")
	r.publish(by("alice"), c)
	r.awaitRefusals(3)

	live, err := object.Decode([]byte(`{"apiVersion": "v1", "kind": "ConfigMap", "data": {"shared": "new", "taken": "new", "waiting": "new"},
		"metadata": {"name": "cart", "managedFields": [
			{"manager": "kustomize-controller", "operation": "Apply", "apiVersion": "v1", "fieldsV1": {"f:data": {"f:shared": {}, "f:taken": {}}}},
			{"manager": "kubectl-edit", "operation": "Update", "apiVersion": "v1", "fieldsV1": {"f:data": {"f:shared": {}, "f:waiting": {}}}}]}}`))
	r.must(err)
	r.setLive(c.Object, store.Live{Content: c.After, Applier: store.Flux, Owners: intent.Filter{}.Create(live, intent.Clean(live)).Owners})
	if got := r.awaitRefusals(1)[0]; got.Field != "data.waiting" {
		t.Errorf("refusal %+v", got)
	}
	r.wantLog()
}

func TestTheMarkAgainstSubstitutionLetsAVariableInAndThenHasToStay(t *testing.T) {
	r := newRig(t, cartFile("a: x"))
	r.track(r.data("cart", "a: x"))
	r.publish(by("alice"), r.data("cart", `a: "${TOKEN}"`))
	r.awaitRefusals(1)
	r.publish(by("bob"), r.put(configMaps, "cart", `{metadata: {annotations: {`+substituteMark+`: disabled}}, data: {a: "${TOKEN}"}}`))
	r.awaitRefusals(0)
	r.publish(by("alice"), r.data("cart", `a: "${TOKEN}"`))
	r.awaitRefusals(1)
	r.wantLog("bob: Update ConfigMap cart", "alice: Update ConfigMap cart")
}

func TestARetryLeavesAnOpenWindowItsOwnEdits(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	r.data("cart", "a: start")
	r.repo.SetHook(t, "pre-receive", scanningHook)
	r.publish(by("alice"), r.data("cart", "a: hunter2"))
	r.awaitRefusals(1)
	// Alice's edit is gone from the cluster when the retry looks, and is back before her window closes.
	w := r.journal(by("alice"), r.next(configMaps, "cart", "data: {a: other}"))
	r.start()
	r.awaitStatus(func(s Status) bool { return s.Synced })
	w.Changes = append(w.Changes, r.journal(w, r.next(configMaps, "cart", "data: {a: hunter2}")).Changes...)
	r.outcome(r.close(w))
	r.repo.SetHook(t, "pre-receive", "")
	r.start()
	r.awaitRefusals(0)
	r.wantLines("main", "-a: start", "+a: hunter2")
}

func TestARetryThatReplacesANewerValueSaysSo(t *testing.T) {
	r := newRig(t, cartFile("a: ${A}"))
	r.data("cart", "a: x")
	r.publish(by("alice"), r.data("cart", "a: live"))
	r.awaitRefusals(1)
	r.repo.Commit(t, "main", "Choose another", cartFile("a: git"))
	r.awaitRefusals(0)
	if got := r.trailer("Overrides-Git"); got != "ConfigMap/cart data.a" {
		t.Errorf("the trailer is %q", got)
	}
}

func secretEnv(name, key string) string {
	return "{name: HOST, valueFrom: {secretKeyRef: {name: " + name + ", key: " + key + "}}}"
}

func TestAnEditNeverLeavesTwoAlternativesOrHalfOfOne(t *testing.T) {
	files := map[string]string{"shop/web.yaml": strings.Replace(webFile, "${HOST}", "a.example", 1)}
	whole := []string{"-value: a.example", "+valueFrom:", "+secretKeyRef:", "+name: hunter2", "+key: new"}
	t.Run("after a commit that is not applied yet", func(t *testing.T) {
		r := newRig(t, files)
		r.web("1", "nginx", secretEnv("hunter2", "old"))
		r.publish(by("bob"), r.web("1", "nginx", secretEnv("hunter2", "new")))
		r.wantLines("main", whole...)
	})
	t.Run("after a refusal", func(t *testing.T) {
		r := newRig(t, files)
		r.repo.SetHook(t, "pre-receive", scanningHook)
		r.web("1", "nginx", hostEnv)
		r.publish(by("alice"), r.web("1", "nginx", secretEnv("hunter2", "old")))
		r.publish(by("bob"), r.web("1", "nginx", secretEnv("hunter2", "new")))
		r.repo.SetHook(t, "pre-receive", "")
		r.start()
		r.awaitRefusals(0)
		r.wantLog("GitOps Reverser: Update Deployment web")
		r.wantLines("main", whole...)
	})
}

func TestAnEncryptedFileWithAnothersRefusedEditIsCreditedToNeither(t *testing.T) {
	r := newRig(t, cartFile("a: b"))
	_, recipient, err := sops.GenerateIdentity()
	r.must(err)
	ref := store.Ref{Type: secrets, Name: "db"}
	r.setLive(ref, store.Live{Digest: "x"})
	edit := func(key string) store.Change {
		obj := object.Object{"apiVersion": "v1", "kind": "Secret", "metadata": object.Object{"name": "db"}, "data": object.Object{key: "dg=="}}
		file, err := sops.Encrypt(obj, []string{recipient}, time.Now())
		r.must(err)
		return store.Change{Object: ref, Op: store.Update, Origin: store.Watched, Encrypted: file}
	}
	r.repo.SetHook(t, "pre-receive", scanningHook)
	r.publish(by("alice"), edit("hunter2"))
	r.publish(by("bob"), edit("password"))
	r.awaitRefusals(0)
	r.wantLog("GitOps Reverser: Add Secret db")
}

func TestARefusedValueIsNotCreditedToWhoeverRenamesItsItem(t *testing.T) {
	r := newRig(t, map[string]string{"shop/web.yaml": webFile + "            - name: FLAG\n"})
	r.repo.SetHook(t, "pre-receive", scanningHook)
	r.web("1", "nginx", hostEnv+", {name: FLAG}")
	r.publish(by("alice"), r.web("1", "nginx", hostEnv+", {name: FLAG, value: hunter2}"))
	r.awaitRefusals(1)
	r.stop()

	// A retry may still be on its way through the server. With the branch moved, it cannot land once the hook is gone.
	r.repo.Commit(t, "main", "Add notes", map[string]string{"NOTES.md": "x"})
	r.repo.SetHook(t, "pre-receive", "")
	r.queue(by("bob"), r.web("1", "nginx", hostEnv+", {name: PASS, value: hunter2}"))
	r.start()
	r.awaitStatus(func(s Status) bool { return s.LastCommit != "" && s.RefusalCount == 0 })
	r.wantLog("GitOps Reverser: Update Deployment web")
	r.wantLines("main", "-- name: FLAG", "+- name: PASS", "+value: hunter2")
}
