package remote

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

func countPushed(server *lab.HTTPGit) *atomic.Int64 {
	var sent atomic.Int64
	server.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if isPush(r) {
			sent.Store(r.ContentLength)
		}
		return false
	})
	return &sent
}

func TestCostFollowsTheChange(t *testing.T) {
	t.Parallel()
	server, s := httpSite(t)
	start := manyFiles("shop", 2000)
	big := noise(1, 200<<10)
	start["big"], start["elsewhere/deep/file"] = big, "1"
	s.Commit(t, "main", "Start", start)
	sent := countPushed(server)
	b := s.open(t, "main")
	head, tree := checkout(t, b)

	// Reading outside the touched paths would now fail.
	elsewhere, _ := tree.root.stored.find("elsewhere")
	delete(b.objects.cache.offsets, elsewhere.id)

	head = push(t, b, head, commit(t, tree, files{numbered("shop", 1000): "edited", "big": big[:100] + "edited" + big[100:]}))
	if sent.Load() > 1000 {
		t.Errorf("one edit sent %d bytes", sent.Load())
	}
	const commits = maxDeltaDepth + 50
	for i := range commits {
		commit(t, tree, files{numbered("shop", i*7%2000): fmt.Sprint(i)})
	}
	changed, err := b.Changed(head.Commit, tree.Head())
	check(t, err)
	equal(t, "changed files", len(changed), commits)
	push(t, b, head, tree.Head())
	if sent.Load() > commits*800 {
		t.Errorf("%d edits sent %d bytes", commits, sent.Load())
	}
	equal(t, "fetches", server.Requests().Fetches, 1)

	reopened, err := b.Tree(tree.Head())
	check(t, err)
	equal(t, "file", read(t, reopened, numbered("shop", 7)), "1")
	equal(t, "length of the chain of deltas", reopened.root.visited["shop"].depth, 50)
}

// BenchmarkEdit is one edit, its commit and its share of a pack of 1,000, without the server's part.
func BenchmarkEdit(b *testing.B) {
	for _, n := range []int{100, 10_000} {
		b.Run(fmt.Sprint("among ", n), func(b *testing.B) {
			repo := lab.NewRepo(b)
			repo.Commit(b, "main", "Start", manyFiles("shop", n))
			branch := open(b, Options{}, input(repo.URL, nil))
			_, tree := checkout(b, branch)
			edits, packed := 0, 0
			flush := func() {
				drafts, _ := branch.objects.unpushed.chain(oid{}, tree.head)
				entries, err := branch.objects.packEntries(drafts, true)
				check(b, err)
				for _, e := range entries {
					packed += len(e.packed)
				}
				check(b, branch.objects.settle(tree.head))
			}
			b.ReportAllocs()
			for b.Loop() {
				commit(b, tree, files{numbered("shop", edits*31%n): fmt.Sprint(edits, strings.Repeat("key: value\n", 90))})
				if edits++; edits%1000 == 0 {
					flush()
				}
			}
			flush()
			b.ReportMetric(float64(packed)/float64(edits), "sent-B/op")
		})
	}
}
