package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/reverser/reverser/gitops/internal/remote"
	"github.com/reverser/reverser/gitops/internal/unwritten"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/outcomes"
	"github.com/reverser/reverser/store"
)

var cartRef = store.Ref{Type: store.Type{Version: "v1", Resource: "configmaps", Kind: "ConfigMap"}, Name: "cart"}

func cartState(a, b string) []byte {
	return object.Encode(object.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": object.Object{"name": "cart"}, "data": object.Object{"a": a, "b": b}})
}

func cartEdit(user string, before, after []byte) Window {
	return Window{
		Window: store.Window{ID: user, Actor: &store.Actor{Username: user}, Changes: []uint64{1}}, Position: 1,
		Journalled: map[uint64]store.Change{1: {Object: cartRef, Op: store.Update, Origin: store.Watched, Before: before, After: after}},
	}
}

// withoutCart returns a planner of a folder that has lost the ConfigMap, since the remote rejected Alice's edit of it.
func withoutCart(t *testing.T) (p *Planner, tree *remote.Tree, alices Retry) {
	first, _ := plannerOn(t, oneObject{schema: &Schema{}}, "cart.yaml", []byte("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: cart\ndata:\n  a: old\n  b: old\n"))
	w := cartEdit("alice", cartState("old", "old"), cartState("alices", "old"))
	w.Rejected = "not now"
	must(t, first.Window(w))
	record := first.Plan().Records[cartRef.Key()]
	p, tree = plannerOn(t, oneObject{&Schema{}, record}, "README.md", []byte("Nothing here\n"))
	return p, tree, Retry{Retry: unwritten.Retry{Window: record.Claims[0].Window, Objects: []string{cartRef.Key()}}}
}

func TestADocumentThatComesBackLeavesARefusedEditToItsAuthor(t *testing.T) {
	p, tree, alices := withoutCart(t)
	wantData := func(want string) {
		t.Helper()
		file, err := tree.ReadFile("configmaps/cart.yaml")
		if must(t, err); !strings.HasSuffix(string(file), want) {
			t.Fatalf("the file should end with\n%s\nand is\n%s", want, file)
		}
	}
	must(t, p.Window(cartEdit("carol", cartState("alices", "old"), cartState("alices", "carols"))))
	wantData("  a: old\n  b: carols\n")
	must(t, p.Retry(alices))
	wantData("  a: alices\n  b: carols\n")

	var authors []string
	for _, c := range p.Plan().Commits {
		authors = append(authors, c.Author.Name)
	}
	if want := []string{defaultCommitter.Name, "carol", "alice"}; !slices.Equal(authors, want) {
		t.Errorf("the authors are %q, want %q", authors, want)
	}
	if left := p.Plan().Records[cartRef.Key()].Claims; len(left) > 0 {
		t.Errorf("still owed: %+v", left)
	}
}

func TestTheAuthorIsToldOfARefusedEditWhoseDocumentIsRemoved(t *testing.T) {
	p, _, alices := withoutCart(t)
	must(t, p.Retry(alices))
	planned := p.Plan()
	if record, changed := planned.Records[cartRef.Key()]; len(planned.Commits) > 0 || !changed || len(record.Claims) > 0 {
		t.Errorf("the refusal should end without a commit: %+v", planned)
	}
	if o := planned.Outcomes; len(o) != 1 || o[0].Window.Actor.Username != "alice" || o[0].Objects[0].Result != outcomes.LeftOut {
		t.Errorf("the outcomes are %+v", o)
	}
	if len(planned.Retried) > 0 {
		t.Errorf("a save would hear that Git has the edit: %+v", planned.Retried)
	}
}
