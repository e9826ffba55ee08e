package gitops

import (
	"strings"
	"testing"

	"github.com/reverser/reverser/store"
)

func TestARejectedSyncCostsNoLaterEditItsAuthor(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	r.repo.SetHook(t, "pre-receive", scanningHook)
	good, bad := from(store.Gap, r.data("good", "a: one")), from(store.Gap, r.data("bad", "a: hunter2"))
	edit := r.data("good", "a: two")
	r.queue(bySync, good, bad)
	r.publish(by("alice"), edit)
	r.awaitRefusals(1)
	if got := r.repo.Git(t, "log", "-1", "--format=%an: %s", "main"); got != "alice: Update ConfigMap good\n" {
		t.Errorf("the last commit is %q", got)
	}
}

func TestAnObjectThatReturnsAfterARejectedRemovalKeepsNothingOfItsPast(t *testing.T) {
	r := newRig(t, cartFile("a: start"))
	r.data("cart", "a: start")
	r.repo.SetHook(t, "pre-receive", `read old new ref; test -z "$(git diff --name-only --diff-filter=D $old $new)"`)
	r.publish(by("alice"), r.delete(configMaps, "cart"))
	r.awaitRefusals(1)
	r.publish(by("bob"), r.data("cart", "b: fresh"))
	r.awaitRefusals(0)
	if got, _ := r.repo.Show(t, "main", "shop/cart.yaml"); strings.Contains(got, "start") || !strings.Contains(got, "b: fresh") {
		t.Errorf("the document is\n%s", got)
	}
}
