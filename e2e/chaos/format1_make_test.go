//go:build fixture

package chaos

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	bolt "go.etcd.io/bbolt"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows"
)

// maker runs the stages one by one, so that each can be stopped with work in hand.
type maker struct {
	*rig
	store  *store.Store
	engine *windows.Engine
}

// TestMakeFixture made testdata/format1, and is the pattern for the next format's.
func TestMakeFixture(t *testing.T) {
	if _, err := os.Stat(filepath.Join(format1, "store.db.gz")); err == nil {
		t.Fatal("the fixture exists, and must stay as it is")
	}
	m := &maker{rig: newRig(t)}
	m.namespace = m.cluster.NamedNamespace(t, "fixture")
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	facts := fixtureFacts{Recipient: identity.Recipient().String()}
	m.store, err = store.Open(store.Options{Dir: m.dataDir})
	must(t, err)
	watch := newFixtureWatcher(t, m.store, m.cluster, m.namespace, facts.Recipient)
	stopWatcher := background(t, watch.Run)
	m.until("it watches", func() bool { return watch.Status("shop").Current })
	m.engine = newFixtureEngine(t, m.store, nil)
	stopEngine := background(t, m.engine.Run)

	m.refuseOne(facts.Recipient)
	m.fillWindows()
	stopEngine()
	m.pushSome(facts.Recipient)
	late := m.team.create("user03", "late")
	facts.Late = m.admit("late", late)
	m.tell(late, "configmaps", "")
	m.until("all is journalled", func() bool { return queued(t, m.store, store.Journal, "shop") == 6 })
	stopWatcher()
	if queued(t, m.store, store.Outcomes, "shop") != 1 || queued(t, m.store, store.Outbox, "shop") != 2 || queued(t, m.store, store.Facts, store.Shared) != 2 {
		t.Fatal("some kind of work is missing")
	}
	facts.Stopped = time.Now().UTC()
	must(t, m.store.Close())
	m.write(facts)
}

func (m *maker) until(what string, holds func() bool) {
	lab.Eventually(m, func() error {
		if !holds() {
			return fmt.Errorf("waiting until %s", what)
		}
		return nil
	})
}

// tell stores a write's fact, as the sink would.
func (m *maker) tell(w write, resource, previous string) {
	fact := store.Fact{
		Type: resource, Name: w.Object, Verb: "create", Code: http.StatusCreated, Actor: store.Actor{Username: w.User},
		Began: w.At, Ended: w.At.Add(time.Millisecond), Received: time.Now(), UID: w.UID, Version: w.Version, RequestVersion: previous,
	}
	if previous != "" {
		fact.Verb, fact.Code = "update", http.StatusOK
	}
	must(m.T, m.store.Update(func(tx *store.Tx) error { _, err := store.Facts.Append(tx, store.Shared, fact); return err }))
}

func (m *maker) admit(id string, w write) windows.Write {
	must(m.T, m.store.Update(func(tx *store.Tx) error {
		return store.Submitters.Put(tx, store.Shared, id, store.Submitter{Actor: store.Actor{Username: w.User}, Received: time.Now()})
	}))
	return windows.Write{APIVersion: "v1", Kind: "ConfigMap", Name: w.Object, UID: w.UID, ResourceVersion: w.Version}
}

func (m *maker) open(n int) {
	m.until("the windows are open", func() bool { return len(m.engine.Status("shop").Windows) == n })
}

func (m *maker) refuseOne(recipient string) {
	m.repo.SetHook(m, "pre-receive", "echo 'not now' >&2; exit 1")
	m.tell(m.team.create("user01", "refused"), "configmaps", "")
	m.open(1)
	must(m.T, m.engine.Flush(m.Context()))
	writer := newFixtureWriter(m.T, m.store, m.repo, recipient)
	defer background(m.T, writer.Run)()
	m.until("it is refused", func() bool {
		return writer.Status("shop").RefusalCount == 1 && queued(m.T, m.store, store.Outcomes, "shop") == 0
	})
}

// fillWindows leaves three closed windows, a sealed and an open one, and a change and its save without an author.
func (m *maker) fillWindows() {
	for i, c := range [][2]string{{"alice", "pushed"}, {"bob", "unanswered"}} {
		w := m.team.create(c[0], c[1])
		m.tell(w, "configmaps", "")
		submit(m.T, m.engine, w.Object, m.admit(w.Object, w))
		m.until("the window is closed", func() bool { return queued(m.T, m.store, store.Outbox, "shop") == int64(i+1) })
	}
	secret := m.team.set("carol", func(string) (*unstructured.Unstructured, error) {
		return m.team.as("carol", configMaps.GroupVersion().WithResource("secrets")).Create(m.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": "key"}, "stringData": map[string]any{"password": "of no value"},
		}}, metav1.CreateOptions{})
	})
	m.tell(secret, "secrets", "")
	m.open(1)
	must(m.T, m.engine.Flush(m.Context()))

	first := m.team.create("alice", "shared")
	m.tell(first, "configmaps", "")
	m.tell(m.team.update("bob", "shared"), "configmaps", first.Version)
	m.open(2)
	submit(m.T, m.engine, "waiting", m.admit("waiting", m.team.create("user02", "waiting")))
	m.until("a change waits", func() bool { return m.engine.Status("shop").Waiting == 1 })
}

// pushSome has the batch rejected, so that the windows go singly: the first is
// answered, the second is not, and then the server is down.
func (m *maker) pushSome(recipient string) {
	var pushes atomic.Int32
	m.git.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
			switch pushes.Add(1) {
			case 2:
				m.repo.SetHook(m, "pre-receive", "")
			case 3:
				m.git.LoseNextPushAnswer()
				m.git.SetDown(true)
			}
		}
		return false
	})
	writer := newFixtureWriter(m.T, m.store, m.repo, recipient)
	defer background(m.T, writer.Run)()
	m.until("two have landed", func() bool { return len(m.repo.Log(m, "main")) == 2 && writer.Status("shop").Problem != nil })
	log := m.team.log()
	m.tell(log[len(log)-1], "configmaps", "")
}

func (m *maker) write(facts fixtureFacts) {
	// A copy leaves the free pages behind.
	from, err := bolt.Open(filepath.Join(m.dataDir, "store.db"), 0o600, nil)
	must(m.T, err)
	to, err := bolt.Open(filepath.Join(m.dataDir, "copy.db"), 0o600, nil)
	must(m.T, err)
	must(m.T, bolt.Compact(to, from, 0))
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	must(m.T, to.View(func(tx *bolt.Tx) error { _, err := tx.WriteTo(packer); return err }))
	must(m.T, packer.Close())

	dir, err := filepath.Abs(format1)
	must(m.T, err)
	text, err := json.MarshalIndent(facts, "", "  ")
	must(m.T, err)
	must(m.T, os.WriteFile(filepath.Join(dir, "facts.json"), append(text, '\n'), 0o600))
	must(m.T, os.WriteFile(filepath.Join(dir, "store.db.gz"), packed.Bytes(), 0o600))
	m.repo.Git(m, "bundle", "create", "--quiet", filepath.Join(dir, "remote.bundle"), "main")
}
