package lab_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reverser/reverser/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestRights(t *testing.T) {
	c := lab.Cluster(t)
	ns := c.Namespace(t)
	c.Kubectl(t, "user20", ns, "create", "configmap", "a")
	if got := c.Kubectl(t, lab.Reverser, ns, "get", "configmap/a", "-o", "name"); got != "configmap/a\n" {
		t.Errorf("reverser read %q", got)
	}
	for _, who := range [][2]string{{lab.Reverser, ns}, {lab.Nobody, ns}, {"alice", "default"}} {
		_, err := c.KubectlCommand(t, who[0], who[1], "create", "configmap", "b").Output()
		if err == nil || !strings.Contains(err.Error(), "forbidden") {
			t.Errorf("%s writing in %s: %v", who[0], who[1], err)
		}
	}
}

func TestAuditLevels(t *testing.T) {
	c := lab.Cluster(t)
	full, bare := c.Namespace(t), c.MetadataNamespace(t)
	fullRoute, bareRoute := c.Audit(t, full, lab.Webhook{}), c.Audit(t, bare, lab.Webhook{})
	c.Kubectl(t, "alice", full, "create", "configmap", "a")
	c.Kubectl(t, "bob", full, "create", "secret", "generic", "b")
	c.Kubectl(t, "carol", bare, "create", "configmap", "c")
	fullRoute.AwaitEvent(t, `"alice"`, `"level":"RequestResponse"`)
	fullRoute.AwaitEvent(t, `"bob"`, `"level":"Metadata"`)
	bareRoute.AwaitEvent(t, `"carol"`, `"level":"Metadata"`)
	if events := strings.Join(fullRoute.Events(), ""); strings.Contains(events, "carol") {
		t.Errorf("another namespace's event was routed: %s", events)
	}
}

func TestAuditIsDroppedHeldAndRetried(t *testing.T) {
	var mu sync.Mutex
	var attempts int
	var names []string
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var list struct {
			Items []struct {
				ObjectRef struct{ Name, Resource string }
			}
		}
		attempts++
		if attempts == 1 || r.Header.Get("Authorization") != "Bearer t" || json.NewDecoder(r.Body).Decode(&list) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		for _, item := range list.Items {
			names = append(names, item.ObjectRef.Name)
		}
	}))
	defer receiver.Close()
	c := lab.Cluster(t)
	ns := c.Namespace(t)
	route := c.Audit(t, ns, lab.Webhook{URL: receiver.URL, Token: "t"})
	route.Hold()
	for _, name := range []string{"lost", "held"} {
		route.SetDropping(name == "lost")
		c.Kubectl(t, "alice", ns, "create", "configmap", name)
		route.AwaitEvent(t, `"name":"`+name+`"`)
	}
	if n := route.Delivered(); n != 0 {
		t.Fatalf("%d events were delivered while held", n)
	}
	route.Release()
	lab.Eventually(t, func() error {
		mu.Lock()
		defer mu.Unlock()
		if !slices.Contains(names, "held") || slices.Contains(names, "lost") {
			return fmt.Errorf("received %q", names)
		}
		return nil
	})
}

func TestCRD(t *testing.T) {
	c := lab.Cluster(t)
	c.InstallCRD(t, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`)
	out := c.Apply(t, "alice", c.Namespace(t), "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\n")
	if out != "widget.example.com/w created\n" {
		t.Errorf("apply printed %q", out)
	}
}

func TestRestartExpiresWatches(t *testing.T) {
	c := lab.Cluster(t)
	ns := c.Namespace(t)
	old := c.Kubectl(t, "alice", ns, "create", "configmap", "a", "-o", "jsonpath={.metadata.resourceVersion}")
	c.Kubectl(t, "alice", ns, "create", "configmap", "b")
	c.RestartAPIServer(t)
	configMaps := c.Dynamic(t, lab.Reverser).Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"})
	watch, err := configMaps.Namespace(ns).Watch(t.Context(), metav1.ListOptions{ResourceVersion: old})
	if err != nil {
		t.Fatal(err)
	}
	defer watch.Stop()
	event := <-watch.ResultChan()
	if status, ok := event.Object.(*metav1.Status); !ok || status.Code != http.StatusGone {
		t.Errorf("the watch began with %+v", event)
	}
}

func TestControllers(t *testing.T) {
	c := lab.Cluster(t)
	t.Run("outlive the test that started them", func(t *testing.T) { c.StartControllers(t) })
	ns := c.Namespace(t)
	c.Kubectl(t, "alice", ns, "create", "deployment", "web", "--image=web")
	lab.Eventually(t, func() error {
		got := c.Kubectl(t, "alice", ns, "get", "pods,configmaps", "-o", "name")
		if !strings.Contains(got, "pod/web-") || !strings.Contains(got, "kube-root-ca.crt") {
			return fmt.Errorf("the namespace holds %q", got)
		}
		return nil
	})
}
