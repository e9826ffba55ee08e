package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
)

var nextStep = regexp.MustCompile(`(?i)[.;:] (add|change|check|confirm|create|did you mean|end|give|lower|point|put|raise|replace|set|stop|synchronise|to mirror|if they are wanted)\b`)

// diagnosis runs the doctor, and checks that each pattern starts a line and that the exit code
// agrees with the lines. Runs of spaces count as one. It fails on a FAIL that no pattern expects.
func diagnosis(t *testing.T, flags []string, patterns ...string) error {
	t.Helper()
	process := lab.Appliance(t, append([]string{"doctor", "--status-listen="}, flags...)...)
	code := process.Wait(t)
	out := regexp.MustCompile(` +`).ReplaceAllString(process.Stdout(), " ")
	var faults []string
	rest := out
	for _, pattern := range patterns {
		line := regexp.MustCompile(`(?m)^(?:` + pattern + `).*\n`)
		if rest = line.ReplaceAllString(rest, ""); !line.MatchString(out) {
			faults = append(faults, "no line like "+pattern)
		}
	}
	if strings.Contains(rest, "FAIL ") {
		faults = append(faults, "an unexpected failure")
	}
	for line := range strings.Lines(out) {
		if strings.HasPrefix(line, "FAIL ") && !nextStep.MatchString(line) {
			faults = append(faults, "no fix in "+line)
		}
	}
	if failed := strings.Contains(out, "FAIL "); failed && code != 1 || !failed && code != 0 || process.Logs() != "" {
		faults = append(faults, fmt.Sprintf("exit code %d, and on stderr %q", code, process.Logs()))
	}
	if len(faults) > 0 {
		return fmt.Errorf("%s:\n%s", strings.Join(faults, "\n"), out)
	}
	t.Log("\n" + process.Stdout())
	return nil
}

func diagnose(t *testing.T, flags []string, patterns ...string) {
	t.Helper()
	if err := diagnosis(t, flags, patterns...); err != nil {
		t.Error(err)
	}
}

// diagnoseSoon is for a state that has yet to come about, such as a new right.
func diagnoseSoon(t *testing.T, flags []string, patterns ...string) {
	t.Helper()
	lab.Eventually(t, func() error { return diagnosis(t, flags, patterns...) })
}

func (s *site) flagsAs(user string, flags ...string) []string {
	return append([]string{"--kubeconfig", s.cluster.Kubeconfig(s, user, s.namespace)}, flags...)
}

// applyAdvisedRules grants Nobody the rules that the doctor prints, to prove that they are the fix.
func (s *site) applyAdvisedRules(flags []string) {
	const role = "advised"
	process := lab.Appliance(s, append([]string{"doctor", "--status-listen="}, flags...)...)
	process.Wait(s)
	var rules []string
	for _, match := range regexp.MustCompile(`(?m)^FAIL .*(\{apiGroups: .*\})`).FindAllStringSubmatch(process.Stdout(), -1) {
		rules = append(rules, match[1])
	}
	s.cluster.Apply(s, lab.Admin, s.namespace, fmt.Sprintf("---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s}, rules: [%s]}", role, strings.Join(rules, ", ")))
	s.kubectl(lab.Admin, "create", "rolebinding", role, "--role", role, "--user", lab.Nobody)
}

func TestDoctorOnClusterAndConfig(t *testing.T) {
	s := newSite(t)
	diagnose(t, s.flagsAs(lab.Admin, "--namespace=no-such", "--repo", s.repo.URL), "FAIL cluster .*does not exist", "skip targets")
	diagnose(t, s.flagsAs("alice"), "ok cluster .*as alice", "FAIL config there is no target; give --repo")
	diagnose(t, s.flagsAs(lab.Reverser, "--config", filepath.Join(lab.TempDir(t), "none.yaml")), "FAIL config .*check --config")
	config := lab.WriteFile(t, "config.yaml", []byte(`apiVersion: configbutler.ai/v1alpha3
kind: GitTarget
metadata: {name: orphan}
spec: {providerRef: {name: gone}, branch: main, path: shop}
`))
	diagnose(t, s.flagsAs(lab.Reverser, "--config", config), "FAIL config GitTarget orphan: GitProvider gone does not exist", "skip folder")
}

func TestDoctorOnRights(t *testing.T) {
	s := newSite(t)
	s.kubectl("alice", "create", "secret", "generic", "git", "--from-literal=username=u", "--from-literal=password=p")
	diagnose(t, s.flagsAs(lab.Reverser, "--repo", s.repo.URL, "--watch", "cm,deploymnts,nodes,secrets"), "ok types .*watch configmaps$",
		`FAIL types .*did you mean "deployments.apps"`, "FAIL types .*cluster-scoped", "FAIL types .*only encrypted")
	diagnose(t, s.flagsAs(lab.Nobody, "--repo", s.repo.URL), "FAIL types .*skips configmaps")

	// Listing alone is not enough.
	s.kubectl(lab.Admin, "create", "role", "list", "--verb=list", "--resource=configmaps")
	s.kubectl(lab.Admin, "create", "rolebinding", "list", "--role=list", "--user", lab.Nobody)
	flags := s.flagsAs(lab.Nobody, "--repo", s.repo.URL, "--git-secret", "git", "--watch", "cm,deploy")
	diagnose(t, flags, "FAIL types .*watch configmaps", "FAIL types .*watch deployments.apps", "FAIL repository .*may not read Secret git", "warn rights .*namespaces")
	s.applyAdvisedRules(flags)
	diagnoseSoon(t, flags, "ok types .*configmaps, deployments.apps$", "ok repository", "ok folder", "warn rights .*horizontalpodautoscalers")
}

func TestDoctorOnClusterResources(t *testing.T) {
	s := newSite(t)
	tenantCRDs.Do(func() { s.cluster.InstallCRDFiles(t, filepath.Join(lab.Root(t), "helm", "platform", "crds")) })
	s.kubectl("alice", "create", "secret", "generic", "signing")
	const head = "---\napiVersion: configbutler.ai/v1alpha3\nmetadata: {name: main}\n"
	s.cluster.Apply(t, "alice", s.namespace,
		head+"kind: GitProvider\nspec: {url: '"+s.repo.URL+"', commit: {signing: {secretRef: {name: signing}, generateWhenMissing: true}}}\n"+
			head+"kind: GitTarget\nspec: {providerRef: {name: main}, branch: main, path: shop}\n"+
			head+"kind: WatchRule\nspec: {gitTargetRef: {name: main}, rules: [{resources: [configmaps]}]}\n")
	state := func() string {
		return s.kubectl(lab.Admin, "get", "secrets,leases,events,gitproviders,gittargets,watchrules", "-o", "yaml")
	}
	before := state()

	diagnose(t, s.flagsAs(lab.Nobody), "FAIL config there is no target.*may not read them")
	diagnose(t, s.flagsAs(lab.Reverser), "ok config 1 provider, 1 target, 1 rule", `FAIL rights .*\[leases\], verbs: \[create\]`,
		`FAIL rights .*\[leases\], resourceNames: \[gitops-reverser\], verbs: \[update\]`, `FAIL rights .*/status\], verbs: \[patch\]`,
		`FAIL rights .*resourceNames: \[signing\], verbs: \[update\]`, `warn rights .*\[events\]`)
	diagnose(t, s.flagsAs("alice"), "ok rights", "ok types", "ok repository", "ok folder")

	if after := state(); after != before {
		t.Errorf("the doctor changed the cluster from\n%s\nto\n%s", before, after)
	}
	if s.server.Requests().Pushes != 0 || s.repo.Head(t, "main") != "" {
		t.Error("the doctor pushed")
	}
}

func TestDoctorOnCredentialsAndHostKeys(t *testing.T) {
	s := newSite(t)
	web, ssh := lab.GitServer(t, lab.GitOptions{Auth: true}), lab.SSHServer(t)
	overHTTP, overSSH := web.Repo(t, "config").URL, ssh.Repo(t, "config").URL
	otherHost := strings.Fields(string(ssh.KnownHosts("ed25519")))[0] + " " + lab.NewSSHKey(t, "ed25519", "").Public
	key := string(ssh.Key.Private)
	for name, c := range map[string]struct {
		url, want string
		secret    map[string]string
		flags     []string
	}{
		"missing":        {overHTTP, "FAIL repository .*Secret missing does not exist", nil, nil},
		"wrong":          {overHTTP, "FAIL repository .*refused the password", map[string]string{"username": web.Username, "password": "stale"}, nil},
		"read-only":      {overHTTP, "FAIL repository .*(write|push)", map[string]string{"username": web.Username, "password": web.ReadOnlyPassword}, nil},
		"right":          {overHTTP, "ok repository", map[string]string{"username": web.Username, "password": web.Password()}, nil},
		"down":           {"http://" + lab.FreeAddress(t) + "/config.git", "FAIL repository .*network", map[string]string{"username": "u", "password": "p"}, nil},
		"no-host-key":    {overSSH, "FAIL repository .*known_hosts", map[string]string{"identity": key}, nil},
		"other-host-key": {overSSH, "FAIL repository .*host key", map[string]string{"identity": key, "known_hosts": otherHost}, nil},
		"any-host":       {overSSH, "warn repository .*any SSH host", map[string]string{"identity": key}, []string{"--insecure-allow-missing-known-hosts"}},
		"read-only-key":  {overSSH, "FAIL repository .*(write|push)", map[string]string{"identity": string(ssh.ReadOnlyKey.Private), "known_hosts": string(ssh.KnownHosts())}, nil},
		"right-key":      {overSSH, "ok folder", map[string]string{"identity": key, "known_hosts": string(ssh.KnownHosts())}, nil},
	} {
		if c.secret != nil {
			create := []string{"create", "secret", "generic", name}
			for field, value := range c.secret {
				create = append(create, "--from-literal="+field+"="+value)
			}
			s.kubectl("alice", create...)
		}
		diagnose(t, s.flagsAs(lab.Reverser, append(c.flags, "--repo", c.url, "--git-secret", name, "--watch", "cm")...), c.want)
	}
	if web.Requests().Pushes != 0 {
		t.Error("the doctor pushed")
	}
}

func TestDoctorOnFolders(t *testing.T) {
	s := newSite(t)
	const cart = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: cart}\n"
	s.repo.Commit(t, "live", "Start", map[string]string{
		"plain/cart.yaml": cart, "plain/broken.yaml": "kind: [\n",
		"renamed/cart.yaml": cart, "renamed/kustomization.yaml": "resources: [cart.yaml]\nnamePrefix: a-\n",
	})
	flags := s.flagsAs(lab.Reverser, "--repo", s.repo.URL, "--watch", "cm", "--branch", "live", "--path")
	diagnose(t, append(flags, "plain"), "ok folder .*plain on branch live", "warn folder .*plain/broken.yaml")
	diagnose(t, append(flags, "renamed"), "FAIL folder .*renamed/kustomization.yaml:2.*namePrefix")
}

func TestALongFirstSyncShowsProgress(t *testing.T) {
	s := newSite(t)
	var list strings.Builder
	for i := range 250 {
		fmt.Fprintf(&list, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: item-%d}}\n", i)
	}
	s.cluster.Apply(t, "alice", s.namespace, list.String(), "--server-side")
	slow, finish := make(chan struct{}), time.After(lab.Patience)
	s.server.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost {
			select {
			case <-slow:
			case <-finish:
			}
		}
		return false
	})
	process := lab.Appliance(t, slices.Concat([]string{"run", "--once"}, s.flagsAs(lab.Reverser, "--repo", s.repo.URL, "--watch", "cm"))...)
	process.Await(t, func() error {
		if !strings.Contains(process.Logs(), "msg=syncing target=default types=1 types-listed=1 changes-to-push=25") {
			return errors.New("no line of progress")
		}
		return nil
	})
	close(slow)
	if code := process.Wait(t); code != 0 || !regexp.MustCompile(`\Adefault: pushed \w+ to main\n\z`).MatchString(process.Stdout()) {
		t.Errorf("exit code %d, and on stdout %q", code, process.Stdout())
	}
}
