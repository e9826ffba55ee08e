package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/report"
)

// site is a namespace that is mirrored by flags alone, with attribution, by an
// appliance that may only read.
type site struct {
	*testing.T
	cluster   *lab.ControlPlane
	namespace string
	server    *lab.HTTPGit
	repo      *lab.Repo
	audit     *lab.AuditRoute
	process   *lab.Process

	// authority has signed the certificate of --listen.
	authority     []byte
	flags         []string
	statusAddress string
	// read is how many of the branch's commits the test has looked at.
	read int
	// byTime says that audit has no bodies, so that only its time ties a request to a change.
	byTime bool
}

const (
	committer = "GitOps Reverser"
	foreigner = "Frank Foreigner"
	// clockSkew is how far the appliance allows the API server's clock to be from its own.
	clockSkew = 100 * time.Millisecond
)

func newSite(t *testing.T) *site { return newSiteIn(t, lab.Cluster(t).Namespace) }

// newMetadataSite is [newSite] with everything audited at Metadata.
func newMetadataSite(t *testing.T) *site {
	s := newSiteIn(t, lab.Cluster(t).MetadataNamespace)
	s.byTime = true
	return s
}

func newSiteIn(t *testing.T, namespace func(lab.T) string) *site {
	t.Parallel()
	s := &site{T: t, cluster: lab.Cluster(t), namespace: namespace(t), server: lab.GitServer(t), statusAddress: lab.FreeAddress(t)}
	s.repo = s.server.Repo(t, "config")
	certs, address, token := lab.NewCerts(t), lab.FreeAddress(t), "token-of-"+s.namespace
	s.authority = certs.CA
	s.audit = s.cluster.Audit(t, s.namespace, lab.Webhook{URL: "https://" + address + "/audit-webhook", Token: token, CA: certs.CA})
	s.flags = []string{
		"run", "--kubeconfig", s.cluster.Kubeconfig(t, lab.Reverser, s.namespace), "--data-dir", lab.TempDir(t),
		"--metrics-listen", "", "--status-listen", s.statusAddress,
		// The grace is used up only on a machine too busy to deliver audit in time.
		"--author-attribution", "--author-attribution-grace", "1m", "--listen", address,
		"--token-file", lab.WriteFile(t, "token", []byte(token)), "--tls-cert", certs.Server.CertFile, "--tls-key", certs.Server.KeyFile,
	}
	t.Cleanup(func() { s.repo.Fsck(t) })
	return s
}

// start mirrors the namespace to a path, a commit per change unless flags say otherwise.
func (s *site) start(path string, flags ...string) {
	s.Helper()
	s.startWith(append([]string{"--repo", s.repo.URL, "--path", path, "--commit-window", "0s"}, flags...)...)
}

func (s *site) startWith(flags ...string) {
	s.Helper()
	s.process = lab.Appliance(s, slices.Concat(s.flags, flags)...)
	s.await("it watches", func(t report.Target) bool {
		return len(t.Types) > 0 && !slices.ContainsFunc(t.Types, func(t report.Type) bool { return !strings.EqualFold(t.State, "watching") })
	})
	if s.byTime {
		// An earlier request could have made the state that was listed, so it would get no credit for a change.
		time.Sleep(clockSkew)
	}
}

// await waits until the status of the one target passes a check.
func (s *site) await(what string, holds func(report.Target) bool) report.Target {
	s.Helper()
	return awaitReportAt(s.T, s.process, "http://"+s.statusAddress+"/api/v1/status", what, func(r report.Report) bool {
		return r.Ready && len(r.Targets) == 1 && holds(r.Targets[0])
	}).Targets[0]
}

func (s *site) kubectl(user string, args ...string) string {
	s.Helper()
	return s.cluster.Kubectl(s, user, s.namespace, args...)
}

// commits waits for n more commits by the appliance, and fails if there are more yet.
func (s *site) commits(n int) (commits []lab.Commit) {
	s.Helper()
	s.process.Await(s, func() error {
		commits = slices.DeleteFunc(s.repo.Log(s, "main"), func(c lab.Commit) bool { return c.Author == foreigner })[s.read:]
		if len(commits) < n {
			return fmt.Errorf("%d of %d commits", len(commits), n)
		}
		return nil
	})
	if len(commits) > n {
		s.Fatalf("want %d commits, got:\n%s", n, s.repo.Git(s, "log", "-p", fmt.Sprint(-len(commits)), "main"))
	}
	s.read += n
	return commits
}

// expect waits for the next commit, and checks its author and the lines that it changes.
func (s *site) expect(author string, lines ...string) lab.Commit {
	s.Helper()
	c := s.commits(1)[0]
	if got := s.changedLines(c.ID); c.Author != author || !slices.Equal(got, lines) {
		s.Fatalf("want %q by %s, got:\n%s", lines, author, s.repo.Git(s, "show", c.ID))
	}
	return c
}

// changedLines returns a commit's removed and added lines, without their indentation.
func (s *site) changedLines(revision string) (lines []string) {
	for line := range strings.Lines(s.repo.Diff(s, revision)) {
		if strings.ContainsAny(line[:1], "+-") && !strings.HasPrefix(line, "+++ ") && !strings.HasPrefix(line, "--- ") {
			lines = append(lines, line[:1]+strings.TrimSpace(line[1:]))
		}
	}
	return lines
}

// quiet checks that nothing was committed: a later change has to be the next commit.
func (s *site) quiet() {
	s.Helper()
	s.await("the backlog is empty", func(t report.Target) bool { return t.Pending() == 0 })
	name := fmt.Sprint("marker-", s.read)
	s.kubectl("carol", "create", "configmap", name)
	if c := s.commits(1)[0]; c.Subject != "Add ConfigMap "+name {
		s.Fatalf("want no commit, got:\n%s", s.repo.Git(s, "show", c.ID))
	}
}

func (s *site) checkout() string {
	dir := lab.TempDir(s)
	s.repo.Git(s, "clone", "--quiet", s.repo.Dir, dir)
	return dir
}

// awaitDefaultAccount waits for the ServiceAccount without which no Pod is admitted.
func (s *site) awaitDefaultAccount() {
	lab.Eventually(s, func() error {
		_, err := s.cluster.KubectlCommand(s, lab.Admin, s.namespace, "get", "serviceaccount", "default").Output()
		return err
	})
}
