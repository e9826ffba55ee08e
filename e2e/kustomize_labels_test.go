package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/report"
)

func TestAFolderWithSharedLabelsCanAlwaysBeApplied(t *testing.T) {
	s := newSite(t)
	s.repo.Commit(t, "main", "Start", map[string]string{
		"shop/kustomization.yaml": "labels:\n- {pairs: {team: shop}, includeSelectors: true}\n- {pairs: {tier: back}, includeTemplates: true}\nresources:\n- db.yaml\n",
		"shop/db.yaml": everydayStatefulSet +
			"  volumeClaimTemplates:\n    - metadata: {name: data}\n      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n",
	})
	apply := func() { s.kubectl("alice", "apply", "-k", filepath.Join(s.checkout(), "shop")) }
	apply()
	s.start("shop", "--watch", "deploy,sts,jobs,cm")
	s.quiet()

	s.kubectl("bob", "create", "deployment", "web", "--image=nginx:1")
	s.kubectl("bob", "create", "job", "once", "--image=alpine:3")
	for _, r := range s.await("both are refused", func(t report.Target) bool { return t.RefusalCount == 2 }).Refusals {
		if r.Code != "labels" || !strings.Contains(r.Message, "would add team") {
			t.Errorf("the refusal is %+v", r)
		}
	}
	apply()

	s.kubectl("bob", "delete", "deploy/web")
	s.cluster.Apply(t, "bob", s.namespace, strings.ReplaceAll(everydayDeployment, "{app: web}", "{app: web, team: shop}"))
	s.expectLike("bob", `(?s).*\+kind: Deployment.*`)
	apply()
}
