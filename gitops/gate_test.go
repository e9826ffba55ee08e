package gitops

import (
	"strings"
	"testing"

	"github.com/reverser/reverser/store"
)

var pools = store.Type{Group: "example.com", Version: "v1", Resource: "pools", Kind: "Pool"}

const poolSchema = `{"type": "object", "properties": {"spec": {"type": "object",
	"x-kubernetes-validations": [{"rule": "self.min <= self.max", "message": "min must not exceed max"}],
	"properties": {"min": {"type": "integer"}, "max": {"type": "integer"}, "note": {"type": "string"}}}}}`

func poolFile(lines ...string) map[string]string {
	return map[string]string{"shop/pool.yaml": "apiVersion: example.com/v1\nkind: Pool\nmetadata:\n  name: web\nspec:\n  " + strings.Join(lines, "\n  ") + "\n"}
}

// poolRig has a live pool with min 1 and max 10, whatever Git says.
func poolRig(t *testing.T, inGit ...string) *rig {
	r := newRig(t, poolFile(inGit...))
	r.update(func(tx *store.Tx) error {
		return store.Schemas.Put(tx, store.Shared, pools.SchemaKey(), store.Schema{Custom: true, OpenAPI: []byte(poolSchema)})
	})
	r.put(pools, "web", "spec: {min: 1, max: 10, note: a}")
	return r
}

func TestEditThatBreaksARuleTogetherWithGitWaitsUntilGitIsMended(t *testing.T) {
	r := poolRig(t, "min: 1", "max: 10", "note: a")
	r.repo.Commit(t, "main", "Raise the minimum", poolFile("min: 8", "max: 10", "note: a"))
	r.publish(by("alice"), r.put(pools, "web", "spec: {min: 1, max: 5, note: b}"))

	refusal := r.awaitRefusals(1)[0]
	if refusal.Code != "Invalid" || refusal.Field != "spec.max" || refusal.File != "shop/pool.yaml" || refusal.Line != 7 ||
		!strings.Contains(refusal.Message, "spec: Invalid value: min must not exceed max") {
		t.Fatalf("the refusal is %+v", refusal)
	}
	r.wantLines("main", "-note: a", "+note: b")

	r.repo.Commit(t, "main", "Lower the minimum", poolFile("min: 2", "max: 10", "note: b"))
	r.awaitRefusals(0)
	r.wantLines("main", "-max: 10", "+max: 5")
	if log := r.repo.Log(t, "main"); log[len(log)-1].Author != "alice" {
		t.Errorf("the edit landed as %s's", log[len(log)-1].Author)
	}
}

func TestExistingFindingsAndVariablesBlockNoEdit(t *testing.T) {
	for name, inGit := range map[string][]string{
		"unknown field": {"min: 1", "max: 10", "note: a", "colour: red"},
		"broken rule":   {"min: 20", "max: 10", "note: a"},
		"variable":      {"min: ${MIN}", "max: 10", "note: a"},
	} {
		t.Run(name, func(t *testing.T) {
			r := poolRig(t, inGit...)
			r.publish(by("alice"), r.put(pools, "web", "spec: {min: 1, max: 5, note: a}"))
			r.wantLines("main", "-max: 10", "+max: 5")
		})
	}
}
