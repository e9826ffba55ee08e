package windows_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/sink"
	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/watcher"
	"github.com/reverser/reverser/windows"
)

func TestMain(m *testing.M) { lab.Main(m) }

// TestABurstOnARealServer has three users patch ten shared objects as fast as they
// can, each value naming its writer. The real watcher and sink supply the times.
func TestABurstOnARealServer(t *testing.T) {
	cluster := lab.Cluster(t)
	namespace := cluster.Namespace(t)
	const objects, each = 10, 334
	var manifests []string
	for i := range objects {
		manifests = append(manifests, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: o%d}}", i))
	}
	cluster.Apply(t, lab.Admin, namespace, "---\n"+strings.Join(manifests, "\n---\n"))
	s := startPipeline(t, cluster, namespace)

	var users sync.WaitGroup
	for _, user := range []string{"alice", "bob", "carol"} {
		client := cluster.Dynamic(t, user).Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace(namespace)
		users.Go(func() {
			for i := range each {
				patch := fmt.Appendf(nil, `{"data":{"by":%q,"n":"%d"}}`, user, i)
				if _, err := client.Patch(t.Context(), fmt.Sprint("o", i%objects), types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	users.Wait()

	var named, nameless int
	lab.Eventually(t, func() error {
		if named, nameless = checkAuthors(t, s); named+nameless < 3*each {
			return fmt.Errorf("%d changes are in closed windows", named+nameless)
		}
		return nil
	})
	if nameless > 0 {
		t.Errorf("%d of %d changes are unresolved", nameless, named+nameless)
	}
}

func startPipeline(t *testing.T, cluster *lab.ControlPlane, namespace string) *store.Store {
	s, logger := openStore(t), slog.New(slog.DiscardHandler)
	const token = "a-token-for-the-burst-test"
	tokenFile := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(tokenFile, []byte(token), 0o600))
	handler, err := sink.New(sink.Options{Store: s, Namespace: namespace, Audit: true, TokenFile: tokenFile, Logger: logger})
	must(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	cluster.Audit(t, namespace, lab.Webhook{URL: server.URL + "/audit-webhook/" + token})

	watch, err := watcher.New(watcher.Options{Store: s, Config: cluster.Config(lab.Reverser), Namespace: namespace, Logger: logger})
	must(t, err)
	watch.SetTargets([]watcher.Target{{Key: scope, Rules: []watcher.Rule{{Name: "all", Resources: []string{"configmaps"}}}}})
	engine, err := windows.New(windows.Options{Store: s, Attribution: true, Grace: 60 * sec, Logger: logger})
	must(t, err)
	engine.SetTargets([]windows.Target{{Key: scope, Name: "shop", IdleTimeout: 200 * ms}})

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, run := range []func(context.Context) error{watch.Run, engine.Run} {
		running.Go(func() {
			if err := run(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	lab.Eventually(t, func() error {
		if status := watch.Status(scope); !status.Current {
			return fmt.Errorf("the watcher is at %+v", status)
		}
		return nil
	})
	return s
}

// checkAuthors compares each closed window's author with the writers that its changes name.
func checkAuthors(t *testing.T, s *store.Store) (named, nameless int) {
	must(t, s.View(func(tx *store.Tx) error {
		return store.Outbox.Scan(tx, scope, 0, func(_ uint64, w store.Window) bool {
			if w.Unresolved {
				nameless += len(w.Changes)
			}
			if w.Actor == nil {
				return true
			}
			for _, position := range w.Changes {
				c, _, err := store.Journal.Get(tx, scope, position)
				must(t, err)
				var after struct{ Data struct{ By string } }
				must(t, json.Unmarshal(c.After, &after))
				if named++; after.Data.By != w.Actor.Username {
					t.Fatalf("%s at %s is credited to %s, and was made by %s", c.Object.Name, c.Version, w.Actor.Username, after.Data.By)
				}
			}
			return true
		})
	}))
	return named, nameless
}
