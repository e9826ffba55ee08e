package gitops

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reverser/reverser/gitops/internal/remote"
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
	r.publish(by("bob"), r.put(configMaps, "cart", `{metadata: {annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}}, data: {a: "${TOKEN}"}}`))
	r.awaitRefusals(0)
	r.publish(by("alice"), r.data("cart", `a: "${TOKEN}"`))
	r.awaitRefusals(1)
	r.wantLog("bob: Update ConfigMap cart", "alice: Update ConfigMap cart")
}

func TestARetryLeavesAnOpenWindowItsOwnEdits(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	r.data("cart", "a: start")
	r.repo.SetHook(t, "pre-receive", scanningHook)
	r.publishRejected(by("alice"), r.data("cart", "a: hunter2"))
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
		r.publishRejected(by("alice"), r.web("1", "nginx", secretEnv("hunter2", "old")))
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
	r.publishRejected(by("alice"), edit("hunter2"))
	r.publish(by("bob"), edit("password"))
	r.awaitRefusals(0)
	r.wantLog("GitOps Reverser: Add Secret db")
}

func TestARefusedValueIsNotCreditedToWhoeverRenamesItsItem(t *testing.T) {
	r := newRig(t, map[string]string{"shop/web.yaml": webFile + "            - name: FLAG\n"})
	r.repo.SetHook(t, "pre-receive", scanningHook)
	r.web("1", "nginx", hostEnv+", {name: FLAG}")
	r.publishRejected(by("alice"), r.web("1", "nginx", hostEnv+", {name: FLAG, value: hunter2}"))
	r.publishRejected(by("bob"), r.web("1", "nginx", hostEnv+", {name: PASS, value: hunter2}"))
	r.stop()

	// A retry may still be on its way through the server. With the branch moved, it cannot land once the hook is gone.
	r.repo.Commit(t, "main", "Add notes", map[string]string{"NOTES.md": "x"})
	r.repo.SetHook(t, "pre-receive", "")
	r.start()
	r.awaitRefusals(0)
	r.wantLog("GitOps Reverser: Update Deployment web")
	r.wantLines("main", "-- name: FLAG", "+- name: PASS", "+value: hunter2")
}

func TestAnItemThatReplacesARefusedOneKeepsItsAuthor(t *testing.T) {
	r := newRig(t, map[string]string{"shop/web.yaml": webFile})
	r.repo.SetHook(t, "pre-receive", scanningHook)
	r.web("1", "nginx", hostEnv)
	r.publishRejected(by("alice"), r.web("1", "nginx", hostEnv+", {name: PASS, value: hunter2}"))
	r.publish(by("bob"), r.web("1", "nginx", hostEnv+", {name: MODE, value: safe}"))
	r.awaitRefusals(0)
	r.wantLog("bob: Update Deployment web")
	r.wantLines("main", "+- name: MODE", "+value: safe")
}

func TestAFileOverTheLimitIsNamedAndTheRestOfTheFolderGoesOn(t *testing.T) {
	files := cartFile("a: old")
	files["shop/dump.yaml"] = strings.Repeat("# padding\n", remote.MaxFile/10+1)
	r := newRig(t, files)
	r.repo.Git(t, "config", "uploadpack.allowFilter", "true") // so the first fetch leaves it out
	r.data("cart", "a: old")
	r.publish(by("alice"), r.data("cart", "a: new"))
	r.wantLines("main", "-a: old", "+a: new")
	r.awaitStatus(func(s Status) bool {
		text := fmt.Sprintf("%+v", s)
		return s.Problem == nil && strings.Contains(text, "shop/dump.yaml") && strings.Contains(text, "16 MiB")
	})
}

// envOf gives variables such as "X=1" as a list's items.
func envOf(variables ...string) string {
	for i, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		variables[i] = "{name: '" + name + "', value: '" + value + "'}"
	}
	return strings.Join(variables, ", ")
}

func TestRefusedEditsOfOneListAreNeitherLostNorMisattributed(t *testing.T) {
	file := strings.Replace(webFile, "HOST\n              value: ${HOST}", "A\n              value: a\n            - name: B\n              value: b", 1)
	r := newRig(t, map[string]string{"shop/web.yaml": file})
	r.repo.SetHook(t, "pre-receive", `read old new ref; git diff --quiet $old $new -- shop/web.yaml`)
	r.web("1", "nginx", envOf("A=a", "B=b"))
	r.publishRejected(by("carol"), r.web("1", "nginx", envOf("A=a", "B=b", "XX=x1")))
	r.publishRejected(by("alice"), r.web("1", "nginx", envOf("B=b", "A=a", "XX=x1")))
	r.publishRejected(by("carol"), r.web("1", "nginx", envOf("B=b", "A=a", "XX=x1", "YY=y1")))
	r.publishRejected(by("bob"), r.web("1", "nginx", envOf("B=b", "A=a", "XX=x2", "YY=y1")))
	r.awaitStatus(func(s Status) bool { return s.Problem == nil && s.RefusalCount == 3 })

	r.repo.SetHook(t, "pre-receive", "")
	r.start()
	r.awaitRefusals(0)
	r.publish(by("bob"), r.web("1", "nginx", envOf("B=b", "A=a", "XX=x2", "YY=y2")))
	r.wantLog("GitOps Reverser: Update Deployment web", "alice: Update Deployment web", "carol: Update Deployment web", "bob: Update Deployment web")
	r.wantLines("main~3", "+- name: XX", "+value: x2")
	r.wantLines("main~1", "+- name: YY", "+value: y1")
	r.wantLines("main", "-value: y1", "+value: y2")
	if got, _ := r.repo.Show(t, "main", "shop/web.yaml"); !regexp.MustCompile(`(?s)name: B.*name: A.*name: XX.*name: YY`).MatchString(got) {
		t.Errorf("the order is lost:\n%s", got)
	}
}

func TestALineOfATextIsNotCreditedToWhoeverEditsAnother(t *testing.T) {
	r := newRig(t, cartFile("ini: [broken"))
	r.data("cart", `ini: "a=1\nb=1\n"`)
	r.publish(by("alice"), r.data("cart", `ini: "a=2\nb=1\n"`))
	r.publish(by("bob"), r.data("cart", `ini: "a=2\nb=2\n"`))
	r.repo.Commit(t, "main", "Mend it", cartFile(`ini: "a=1\nb=1\n"`))
	r.awaitRefusals(0)
	r.wantLog("GitOps Reverser: Update ConfigMap cart")
}

func TestARetryWaitsForTheIntervalButNotForAnOpenWindow(t *testing.T) {
	r := newRig(t, cartFile("a: ${A}", "b: old"))
	r.target.MinInterval = time.Hour
	r.data("cart", "a: old, b: old")
	r.publish(by("alice"), r.data("cart", "a: new, b: new"))
	r.journal(by("bob"), r.next(configMaps, "cart", "data: {a: new, b: open}"))
	r.repo.Commit(t, "main", "Spell it out", cartFile("a: old", "b: new"))
	polls := r.server.Requests().Advertisements
	r.awaitStatus(func(Status) bool { return r.server.Requests().Advertisements > polls+2 })
	r.wantLog("alice: Update ConfigMap cart")

	r.target.MinInterval = 0
	r.writer.SetTargets([]Target{r.target})
	r.awaitRefusals(0)
	r.wantLog("alice: Update ConfigMap cart", "alice: Update ConfigMap cart")
	r.wantLines("main", "-a: old", "+a: new")
}

func TestAHeldRemovalEndsWithItsReason(t *testing.T) {
	r := newRig(t, map[string]string{"shop/cart.yaml": configMapFile("cart", "a: b"), "shop/menu.yaml": configMapFile("menu", "a: b")})
	r.target.Prune, r.opts.DriftAfter = PruneNever, 100*time.Millisecond
	r.data("cart", "a: b")
	r.track(r.data("menu", "a: b"))
	r.publish(by("alice"), r.delete(configMaps, "cart"))
	r.publish(store.Window{Unresolved: true}, r.delete(configMaps, "menu"))
	r.awaitDrift("ConfigMap/cart", "ConfigMap/menu")

	r.target.Prune = PruneOnEvent
	r.writer.SetTargets([]Target{r.target})
	r.awaitDrift("ConfigMap/menu")
	r.wantLog("alice: Remove ConfigMap cart")
	if held := r.object("menu").Held; !strings.Contains(held, "no person is known") || r.object("cart").Held != "" {
		t.Errorf("menu is held because %q", held)
	}
}

func TestARetryThatHangsWhileItsObjectIsDeletedLeavesNoFile(t *testing.T) {
	r := newRig(t, map[string]string{"shop/menu.yaml": "kind: ConfigMap\nmetadata: {name: menu"})
	r.start()
	r.edit("alice", "menu", "a: b")
	r.awaitRefusals(2)

	// The server takes the retry's push, and gets to it only after the writer has given up and gone on.
	hung := make(chan *http.Request, 1)
	var taken atomic.Bool
	r.server.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if !strings.HasSuffix(request.URL.Path, "/git-receive-pack") || taken.Swap(true) {
			return false
		}
		body, _ := io.ReadAll(request.Body)
		late, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.repo.URL+"/git-receive-pack", bytes.NewReader(body))
		late.Header = request.Header.Clone()
		r.close(r.journal(by("bob"), r.deletion(configMaps, "menu")))
		hung <- late
		w.WriteHeader(http.StatusGatewayTimeout)
		return true
	})
	r.repo.Commit(t, "main", "Mend it", map[string]string{"shop/menu.yaml": "# nothing\n"})
	late := <-hung
	r.outcome("w2")
	response, err := http.DefaultClient.Do(late)
	r.must(err)
	_, _ = io.Copy(io.Discard, response.Body)
	r.must(response.Body.Close())
	r.wantFiles("shop/menu.yaml")
	r.wantLog("alice: Add ConfigMap menu", "bob: Remove ConfigMap menu")
}

func TestAnObjectThatAnEncryptedFileMayHoldGetsNoDocumentByBeingCreatedAgain(t *testing.T) {
	r := newRig(t, map[string]string{"shop/all.yaml": "\x00GITCRYPT\x00ciphertext"})
	r.publish(bySync, from(store.FirstSight, r.data("hidden", "password: canary")))
	r.publish(by("alice"), r.delete(configMaps, "hidden"))
	r.start()
	// Unlike the watcher, the rig stores a state before its change, and the retries of a start must not fall in between.
	r.awaitStatus(func(s Status) bool { return s.Synced })
	r.publish(by("alice"), r.data("hidden", "password: canary"), r.data("fresh", "a: b"))
	r.wantFiles("shop/all.yaml", "shop/configmaps/fresh.yaml")
	if got := r.object("hidden").Refusals; len(got) != 1 || got[0].Code != "Encrypted" {
		t.Errorf("the refusals are %+v", got)
	}
}

func TestAnObjectThatIsDeletedAndMadeAgainInItsFirstWindowLeavesNoTraceOfTheFirst(t *testing.T) {
	r := newRig(t, nil)
	r.publish(by("alice"), r.data("menu", "a: oops"), r.delete(configMaps, "menu"), r.data("menu", "a: fine"))
	r.wantLog("alice: Add ConfigMap menu")
}

func TestWhatAnObjectLosesWhileItsFileIsBrokenLeavesGitAfterwards(t *testing.T) {
	remake := func(r *rig, deleter, creator, entries string) {
		r.publish(by(deleter), r.delete(configMaps, "cart"))
		r.publish(by(creator), r.data("cart", entries))
	}
	for name, c := range map[string]struct {
		happen func(*rig)
		commit string
	}{
		"made again by its deleter": {func(r *rig) { remake(r, "alice", "alice", "a: new") }, "alice: Update ConfigMap cart"},
		"made again by another":     {func(r *rig) { remake(r, "alice", "bob", "a: new") }, "GitOps Reverser: Update ConfigMap cart"},
		"made again twice": {func(r *rig) {
			remake(r, "alice", "alice", "a: between")
			remake(r, "alice", "alice", "a: new")
		}, "alice: Update ConfigMap cart"},
		"made again whole, and then edited": {func(r *rig) {
			remake(r, "alice", "bob", "a: new, b: old")
			r.edit("bob", "cart", "a: new")
		}, "bob: Update ConfigMap cart"},
		"first seen, and then edited": {func(r *rig) {
			r.delete(configMaps, "cart")
			r.publish(bySync, from(store.FirstSight, r.data("cart", "a: old, b: old")))
			r.edit("bob", "cart", "a: new")
		}, "GitOps Reverser: Sync ConfigMap cart from namespace shop"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cartFile("a: old", "b: old"))
			r.data("cart", "a: old, b: old")
			r.start()
			r.awaitRefusals(0)
			r.repo.Commit(t, "main", "Break it", cartFile("a: old", "b: old", "c: ["))
			c.happen(r)
			r.repo.Commit(t, "main", "Mend it", cartFile("a: old", "b: old"))
			r.awaitRefusals(0)
			r.wantLog(c.commit)
			r.wantLines("main", "-a: old", "-b: old", "+a: new")
		})
	}
}

func TestARefusedObjectThatAMachineHasChangedIsNotCreditedToItsCreator(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	r.repo.SetHook(t, "pre-receive", scanningHook)
	r.publishRejected(by("alice"), r.data("menu", "a: hunter2"))
	r.data("menu", "a: hunter2, injected: x")
	r.edit("alice", "menu", "a: fine, injected: x")
	r.awaitRefusals(0)
	r.wantLog("GitOps Reverser: Add ConfigMap menu")
}

func TestARefusalOutlastsADamagedLiveStateAndTheFirstSightAfterIt(t *testing.T) {
	r := newRig(t, cartFile("a: ${A}", "b: old"))
	r.data("cart", "a: old, b: old")
	r.publish(by("alice"), r.data("cart", "a: new, b: old"))
	r.setLive(store.Ref{Type: configMaps, Name: "cart"}, store.Live{NotMirrored: "damaged-record"})
	r.start()
	r.awaitRefusals(1)
	r.outcome(r.close(r.journal(bySync, from(store.FirstSight, r.next(configMaps, "cart", "data: {a: new, b: new}")))))
	r.wantLines("main", "-b: old", "+b: new")
	r.repo.Commit(t, "main", "Spell it out", cartFile("a: old", "b: new"))
	r.awaitStatus(func(s Status) bool { return len(s.Commits) == 2 })
	r.wantLog("GitOps Reverser: Sync ConfigMap cart from namespace shop", "alice: Update ConfigMap cart")
}
