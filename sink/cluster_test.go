package sink

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/store"
)

const commitRequestCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: commitrequests.configbutler.ai}
spec:
  group: configbutler.ai
  scope: Namespaced
  names: {plural: commitrequests, kind: CommitRequest}
  versions:
  - {name: v1alpha3, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`

// TestRealAPIServer has both of the server's webhooks call the sink directly.
func TestRealAPIServer(t *testing.T) {
	certs := lab.NewCerts(t)
	f := newFixture(t, withTLS(certs), func(o *Options) { o.ClientCAFile = certs.CAFile })
	url := "https://" + f.serve("127.0.0.1:0")
	c := lab.NewCluster(t, lab.ClusterOptions{AuditWebhook: &lab.Webhook{URL: url + auditPath, CA: certs.CA, ClientCert: &certs.Client}})
	c.NamedNamespace(t, testNamespace)
	c.InstallCRD(t, commitRequestCRD)
	c.Admission(t, testNamespace, url+admissionPath+"/"+testToken, certs.CA)

	client, err := dynamic.NewForConfig(c.ConfigWithClaims("zoe", "Zoë", "zoe@example.com"))
	check(t, err)
	saves := client.Resource(schema.GroupVersionResource{Group: "configbutler.ai", Version: "v1alpha3", Resource: "commitrequests"}).Namespace(testNamespace)
	save := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "configbutler.ai/v1alpha3", "kind": "CommitRequest", "metadata": map[string]any{"generateName": "save-"},
	}}
	_, err = saves.Create(t.Context(), save, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	check(t, err)
	save, err = saves.Create(t.Context(), save, metav1.CreateOptions{})
	check(t, err)
	uid, zoe := string(save.GetUID()), store.Actor{Username: "zoe", DisplayName: "Zoë", Email: "zoe@example.com"}
	if got := f.submitters(); !maps.Equal(got, map[string]store.Actor{uid: zoe}) {
		t.Errorf("submitters: %v", got)
	}

	// Only carol's request deletes.
	object := c.URL + "/apis/configbutler.ai/v1alpha3/namespaces/team-a/commitrequests/" + save.GetName()
	deleteAs(t, c.Config("alice"), object+"?dryRun=All", "")
	deleteAs(t, c.Config("bob"), object, `{"dryRun":["All"]}`)
	deleteAs(t, c.Config("carol"), object+"?dryRun=All", `{"propagationPolicy":"Background"}`)
	if left := c.Kubectl(t, lab.Admin, testNamespace, "get", "commitrequests", "-o", "name"); left != "" {
		t.Fatalf("still there: %s", left)
	}

	want := []string{
		"carol delete commitrequests.configbutler.ai " + uid[:4],
		"zoe create commitrequests.configbutler.ai " + uid[:4] + " " + save.GetResourceVersion(),
	}
	zoe.ImpersonatedBy = lab.Admin
	lab.Eventually(t, func() error {
		dryRuns := f.counter("audit_events_total", "dry_run")
		var got []string
		for _, fact := range f.facts() {
			if fact.Name == save.GetName() && (fact.Verb != "create" || fact.Actor == zoe) {
				got = append(got, summary(fact))
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) || dryRuns != 3 {
			return fmt.Errorf("facts %q and %d dry runs", got, dryRuns)
		}
		return nil
	})
}

func deleteAs(t *testing.T, config *rest.Config, url, body string) {
	t.Helper()
	client, err := rest.HTTPClientFor(config)
	check(t, err)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, url, strings.NewReader(body))
	check(t, err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	check(t, err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("DELETE %s: %s", url, resp.Status)
	}
}
