package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/report"
)

func TestStatusKeepsTextFromSteeringTheTerminal(t *testing.T) {
	var out strings.Builder
	now := time.Now()
	screen := newTerminal(&out, now)
	printObject(screen, &report.Object{Object: "Role/a\x1b[2J", Targets: []report.Standing{{
		Target: "shop", Branch: "main", State: report.Mirrored, Summary: "Git agrees.",
		LastCommit: &report.Commit{ID: "0123456789", Subject: "a\tb\u202e", Author: "eve\n  Author: bob", Evidence: []string{"exact"}, Pushed: now},
	}}})
	const want = `Role/a�[2J: Mirrored (target shop, branch main)
  Git agrees.
  Last commit:  0123456 a b� (0s ago)
  Author:       eve   Author: bob (exact evidence)
`
	if err := screen.Flush(); err != nil || out.String() != want {
		t.Errorf("%v, got:\n%s", err, &out)
	}
}

func TestStatusPrefersThePortOfItsNamespace(t *testing.T) {
	var stopped atomic.Bool
	port := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if stopped.Load() {
			panic(http.ErrAbortHandler)
		}
		_, _ = fmt.Fprint(w, `{"namespace": "shop"}`)
	}))
	defer port.Close()
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Any", "metadata": {"name": "a"}}]}`)
	}))
	defer cluster.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	config := "current-context: c\ncontexts: [{name: c, context: {cluster: c, namespace: blog}}]\nclusters: [{name: c, cluster: {server: %q}}]\n"
	if err := os.WriteFile(kubeconfig, fmt.Appendf(nil, config, cluster.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	wantSource := func(namespace string, fromResources bool) {
		t.Helper()
		command := statusCommand{From: "auto", Cluster: clusterFlags{Kubeconfig: kubeconfig, Namespace: namespace}}
		source, err := command.open(t.Context(), port.Listener.Addr().String())
		if err != nil || source.report().FromResources != fromResources {
			t.Errorf("for the namespace %q: %+v, %v", namespace, source, err)
		}
	}
	wantSource("shop", false)
	wantSource("blog", true)
	wantSource("", true) // the context's
	stopped.Store(true)
	wantSource("shop", true)
}
