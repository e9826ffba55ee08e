package plan_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reverser/reverser/control/internal/config"
	"github.com/reverser/reverser/control/internal/plan"
	"github.com/reverser/reverser/gitops"
	"github.com/reverser/reverser/internal/sops"
)

const (
	httpsURL = `url: "https://git.example.com/team/config.git"`
	sshURL   = `url: "git@git.example.com:team/config.git"`
)

func doc(kind, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: configbutler.ai/v1alpha3, kind: %s, metadata: {name: %s}, spec: {%s}}\n", kind, name, spec)
}

func provider(spec string) string { return doc("GitProvider", "repo", spec) }

func target(name, path, more string) string {
	return doc("GitTarget", name, fmt.Sprintf("providerRef: {name: repo}, branch: main, path: %q, %s", path, more))
}

func set(t *testing.T, source plan.Source, documents ...string) plan.Resources {
	t.Helper()
	resources, err := config.Parse("test.yaml", []byte(strings.Join(documents, "")), "shop")
	if err != nil {
		t.Fatal(err)
	}
	resources.Source = source
	return resources
}

// world carries the records from one plan to the next, as the appliance does.
type world struct {
	*testing.T
	plan.Input
}

func newWorld(t *testing.T) *world {
	return &world{t, plan.Input{Cluster: "https://a", Namespace: "shop", Data: map[plan.Ref]plan.Data{}, Records: map[string]plan.Record{}}}
}

func (w *world) define(documents ...string) *plan.Plan {
	w.Helper()
	w.Sets = []plan.Resources{set(w.T, plan.Cluster, documents...)}
	return w.replan()
}

func (w *world) replan() *plan.Plan {
	p := plan.Make(w.Input)
	for _, t := range p.Targets {
		if t.Key != "" {
			w.Records[t.Key] = t.Record
		}
	}
	for _, r := range p.Retired {
		w.Records[r.Key] = r.Record
	}
	return p
}

func holding(key, value string) plan.Data {
	return plan.Data{Values: map[string][]byte{key: []byte(value)}}
}

func secret(name string) plan.Ref    { return plan.Ref{Kind: plan.Secret, Name: name} }
func configMap(name string) plan.Ref { return plan.Ref{Kind: plan.ConfigMap, Name: name} }

func reason(p *plan.Problem) string {
	if p == nil {
		return ""
	}
	return p.Reason
}

func writes(t *plan.Target) bool { return t.Writer != nil && !t.Writer.Suspend }

func TestATroubledTargetJournalsAndWritesNothing(t *testing.T) {
	shop := target("shop", "shop", "") + doc("WatchRule", "all", "gitTargetRef: {name: shop}, rules: [{resources: [configmaps]}]")
	for want, documents := range map[string]string{
		"":                          provider(httpsURL+`, allowedBranches: ["m*n"]`) + shop,
		plan.ReasonProviderMissing:  shop,
		plan.ReasonBranchNotAllowed: provider(httpsURL+`, allowedBranches: [mai, "main/*", m.in]`) + shop,
		plan.ReasonSecretMissing:    provider(httpsURL+", secretRef: {name: missing}") + shop,
		plan.ReasonForbidden:        provider(httpsURL+", secretRef: {name: forbidden}") + shop,
		plan.ReasonProgressing:      provider(httpsURL+", secretRef: {name: unread}") + shop,
		plan.ReasonSigningKey:       provider(httpsURL+", commit: {signing: {secretRef: {name: junk}}}") + shop,
		plan.ReasonInvalidSpec:      provider(`url: /srv/config.git`) + shop,
	} {
		w := newWorld(t)
		w.Data[secret("missing")], w.Data[secret("forbidden")] = plan.Data{Missing: true}, plan.Data{Forbidden: true}
		w.Data[secret("junk")] = holding("signing.key", "junk")
		got := w.define(documents).Targets[0]
		if reason(got.Problem) != want || writes(got) != (want == "") || got.Watcher == nil || len(got.Watcher.Rules) != 1 {
			t.Errorf("want reason %q: problem %+v, writer %+v, watcher %+v", want, got.Problem, got.Writer, got.Watcher)
		}
	}
}

func TestHostKeysComeFromTheFirstSourceThatHasAny(t *testing.T) {
	missing, empty := plan.Data{Missing: true}, plan.Data{}
	named, fallback := holding("ssh_known_hosts", "named"), holding("known_hosts", "default")
	for _, c := range []struct {
		name                   string
		own, named, fallback   plan.Data
		keys, problem, instead string
	}{
		{name: "the Secret's own", own: holding("known_hosts", "own"), named: missing, fallback: fallback},
		{name: "empty counts as absent", own: holding("known_hosts", ""), named: named, fallback: fallback, keys: "named"},
		{name: "the default", named: empty, fallback: fallback, keys: "default"},
		{name: "a reference to nothing", named: missing, fallback: missing, problem: plan.ReasonConfigMapMissing},
		{name: "a reference without keys", named: empty, fallback: empty, problem: plan.ReasonKnownHosts},
		{name: "an unreadable source is not skipped", named: plan.Data{Forbidden: true}, fallback: fallback, problem: plan.ReasonForbidden},
		{name: "not for HTTPS", named: missing, fallback: fallback, instead: httpsURL},
	} {
		w := newWorld(t)
		w.DefaultKnownHosts, w.AllowMissingKnownHosts = "default", true
		w.Data[secret("creds")], w.Data[configMap("named")], w.Data[configMap("default")] = c.own, c.named, c.fallback
		url := sshURL
		if c.instead != "" {
			url = c.instead
		}
		got := w.define(provider(url + ", secretRef: {name: creds}, knownHostsRef: {name: named}")).Providers[0]
		if string(got.Remote.KnownHosts) != c.keys || reason(got.Problem) != c.problem {
			t.Errorf("%s: keys %q, problem %+v", c.name, got.Remote.KnownHosts, got.Problem)
		}
	}
}

func TestOwnSecretsAreNamedAndTheFilesWin(t *testing.T) {
	w := newWorld(t)
	w.Data[secret("creds")] = holding("password", "cluster")
	p := w.define("{apiVersion: v1, kind: Secret, metadata: {name: creds}, stringData: {password: file}}\n",
		provider(httpsURL+", secretRef: {name: creds}, knownHostsRef: {kind: Secret, name: hosts}, commit: {signing: {secretRef: {name: sign}}}"),
		target("shop", "shop", "encryption: {secretRef: {name: age}}"))
	if want := []string{"age", "creds", "hosts", "sign"}; !slices.Equal(p.OwnSecrets, want) {
		t.Errorf("own Secrets are %v, want %v", p.OwnSecrets, want)
	}
	if got := string(p.Providers[0].Remote.Secret["password"]); got != "file" || !slices.Equal(p.Reads, []plan.Ref{secret("sign")}) {
		t.Errorf("the password is the %s's, and the reads are %v", got, p.Reads)
	}
}

func TestRecipients(t *testing.T) {
	identity, recipient, err := sops.GenerateIdentity()
	if err != nil {
		t.Fatal(err)
	}
	w := newWorld(t)
	p := w.define(provider(httpsURL), target("shop", "shop", "encryption: {secretRef: {name: age}, age: {recipients: {generateWhenMissing: true}}}"))
	if p.Targets[0].Watcher != nil {
		t.Error("the target is watched before its recipients are known")
	}
	w.Data[secret("age")] = plan.Data{Missing: true}
	if p = w.replan(); len(p.Keys) != 0 {
		t.Error("a key is asked for in a Secret that does not exist")
	}
	w.Data[secret("age")] = plan.Data{}
	if p = w.replan(); !slices.Equal(p.Keys, []plan.KeyRequest{{Secret: "age", Age: true}}) {
		t.Errorf("keys to generate: %v", p.Keys)
	}
	w.Data[secret("age")] = holding("a.agekey", string(identity))
	if p = w.replan(); len(p.Keys) != 0 || !writes(p.Targets[0]) || !slices.Equal(p.Targets[0].Writer.Recipients, []string{recipient}) {
		t.Errorf("with an identity: %+v", p.Targets[0])
	}
	w.Data[secret("age")] = plan.Data{Missing: true}
	if got := w.replan().Targets[0]; writes(got) || !slices.Equal(got.Watcher.Recipients, []string{recipient}) {
		t.Errorf("Secrets must still be journalled while the identity is away: %+v", got.Watcher)
	}
}

func TestOverlapStallsTheNewerTarget(t *testing.T) {
	for _, c := range []struct {
		older, newer string
		overlap      bool
	}{{"a", "a", true}, {"a", "./a/", true}, {"a", "a/b", true}, {"a/b", "a", true}, {".", "a", true}, {"a", "ab", false}, {"a/b", "a/c", false}} {
		w := newWorld(t)
		old := provider(httpsURL) + target("old", c.older, "")
		w.define(old)
		// The newer comes first in the list, and through another spelling of the repository.
		p := w.define(doc("GitProvider", "other", `url: "https://GIT.example.com/team/config"`),
			doc("GitTarget", "new", fmt.Sprintf("providerRef: {name: other}, branch: main, path: %q", c.newer)),
			doc("GitTarget", "elsewhere", fmt.Sprintf("providerRef: {name: repo}, branch: live, path: %q", c.newer)), old)
		if writes(p.Targets[0]) == c.overlap || !writes(p.Targets[1]) || !writes(p.Targets[2]) {
			t.Errorf("%+v: %+v, %+v, %+v", c, p.Targets[0].Problem, p.Targets[1].Problem, p.Targets[2].Problem)
		}
	}
}

func TestOneNameInTwoSources(t *testing.T) {
	all := provider(httpsURL) + target("shop", "shop", "") + doc("WatchRule", "all", "gitTargetRef: {name: shop}, rules: [{resources: [a]}]")
	p := plan.Make(plan.Input{Sets: []plan.Resources{set(t, plan.File, all), set(t, plan.Cluster, all)}})
	for _, loser := range []*plan.Problem{p.Providers[1].Problem, p.Targets[1].Problem, p.Rules[1].Problem} {
		if reason(loser) != plan.ReasonNameConflict || !strings.Contains(loser.Message, "config file") {
			t.Errorf("got %+v", loser)
		}
	}
	if !writes(p.Targets[0]) || len(p.Targets[0].Watcher.Rules) != 1 || p.Targets[1].Watcher != nil {
		t.Errorf("the file's target must be served alone: %+v", p.Targets)
	}
}

func TestScopeFollowsIdentityAndEpochFollowsTheRepository(t *testing.T) {
	key := func(cluster, namespace string, source plan.Source, document string) string {
		return plan.Make(plan.Input{Cluster: cluster, Namespace: namespace, Sets: []plan.Resources{set(t, source, document)}}).Targets[0].Key
	}
	shop := target("shop", "shop", "")
	keys := []string{
		key("a", "a", plan.File, shop), key("b", "a", plan.File, shop), key("a", "b", plan.File, shop),
		key("a", "a", plan.File, target("other", "shop", "")), key("a", "a", plan.File, target("shop", "other", "")),
		key("a", "a", plan.File, strings.Replace(shop, "main", "live", 1)),
	}
	if same := key("a", "a", plan.Cluster, target("shop", "./shop/", "suspend: true")); same != keys[0] || len(slices.Compact(slices.Sorted(slices.Values(keys)))) != len(keys) {
		t.Errorf("keys %v, and %s for the first again", keys, same)
	}

	w := newWorld(t)
	var epochs []string
	for _, p := range []string{"", provider(httpsURL), "", provider(`url: "https://me:hunter2@git.example.com/team/config"`), provider(`url: "https://git.example.com/moved"`)} {
		epochs = append(epochs, w.define(p, shop).Targets[0].Watcher.Epoch)
		if stored, _ := json.Marshal(w.Records); strings.Contains(string(stored), "hunter2") {
			t.Errorf("a password would be stored: %s", stored)
		}
	}
	w.define(provider(`url: "https://git.example.com/moved"`))
	epochs = append(epochs, w.define(shop).Targets[0].Watcher.Epoch)
	if want := []string{"0", "0", "0", "0", "1", "2"}; !slices.Equal(epochs, want) {
		t.Errorf("epochs %v, want %v", epochs, want)
	}
}

func TestATargetMovesBetweenSourcesUnharmed(t *testing.T) {
	w := newWorld(t)
	all := provider(httpsURL) + target("shop", "shop", "")
	inFile, inCluster := set(t, plan.File, all), set(t, plan.Cluster, all)
	inCluster.Targets[0].UID = "1"
	for _, sets := range [][]plan.Resources{{inFile}, {{Source: plan.File}, inCluster}, {inFile}} {
		w.Sets = sets
		if p := w.replan(); len(w.Records) != 1 || len(p.Retired) != 0 || p.Targets[0].Watcher.Epoch != "0" {
			t.Fatalf("records: %+v", w.Records)
		}
	}
}

func TestDeletedTargets(t *testing.T) {
	repo := provider(httpsURL)
	deleted := func(t *testing.T, more string) (*world, *plan.Target) {
		w := newWorld(t)
		return w, w.define(repo, target("shop", "shop", more)).Targets[0]
	}
	t.Run("push through their provider", func(t *testing.T) {
		w, _ := deleted(t, "")
		if r := w.define(repo).Retired[0]; r.Writer == nil || r.Writer.Suspend || r.Writer.Path != "shop" {
			t.Errorf("%+v", r)
		}
	})
	t.Run("never into another repository", func(t *testing.T) {
		w, _ := deleted(t, "")
		if r := w.define(provider(`url: "https://git.example.com/moved"`)).Retired[0]; r.Writer != nil || r.Held == "" {
			t.Errorf("%+v", r)
		}
	})
	t.Run("with the provider that went with them", func(t *testing.T) {
		w, shop := deleted(t, "")
		w.LastWriters = map[string]gitops.Target{shop.Key: *shop.Writer}
		if r := w.define().Retired[0]; r.Writer == nil {
			t.Errorf("%+v", r)
		}
	})
	t.Run("not if they were suspended", func(t *testing.T) {
		w, _ := deleted(t, "suspend: true")
		if r := w.define(repo).Retired[0]; r.Writer != nil {
			t.Errorf("%+v", r)
		}
	})
	t.Run("are not presumed of a source that is not served", func(t *testing.T) {
		w, _ := deleted(t, "")
		w.Sets = []plan.Resources{{Source: plan.File}}
		if p := w.replan(); len(p.Retired) != 0 {
			t.Errorf("%+v", p.Retired[0])
		}
	})
	t.Run("include one whose name has moved to another source", func(t *testing.T) {
		w, _ := deleted(t, "")
		w.Sets = []plan.Resources{set(t, plan.File, repo, target("shop", "shop/moved", ""))}
		if p := w.replan(); len(p.Retired) != 1 || p.Retired[0].Writer == nil || writes(p.Targets[0]) {
			t.Errorf("its backlog must be pushed first: %+v", p)
		}
	})
	t.Run("are not given up while their Secret is being read", func(t *testing.T) {
		w, _ := deleted(t, "")
		p := w.define(provider(httpsURL+", secretRef: {name: unread}"), doc("GitProvider", "other", httpsURL),
			doc("GitTarget", "next", "providerRef: {name: other}, branch: main, path: shop"))
		if writes(p.Targets[0]) || p.Retired[0].Successor != "" {
			t.Errorf("%+v, %+v", p.Targets[0].Problem, p.Retired[0])
		}
	})
	t.Run("go before their successor, or not at all", func(t *testing.T) {
		w, shop := deleted(t, "")
		if p := w.define(repo, target("next", "shop/a", "")); writes(p.Targets[0]) || p.Targets[0].Problem.Stalled || p.Retired[0].Writer == nil {
			t.Errorf("%+v, %+v", p.Targets[0].Problem, p.Retired[0])
		}
		w.Stuck = map[string]bool{shop.Key: true}
		if p := w.replan(); !writes(p.Targets[0]) || p.Retired[0].Writer != nil || p.Retired[0].Successor != "next" {
			t.Errorf("%+v, %+v", p.Targets[0].Problem, p.Retired[0])
		}
	})
}
