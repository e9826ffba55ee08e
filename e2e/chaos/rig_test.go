package chaos

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	lab.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a namespace whose ConfigMaps are mirrored to shop/, and the means to disturb that.
type rig struct {
	*testing.T
	cluster   *lab.ControlPlane
	namespace string
	git       *lab.HTTPGit
	repo      *lab.Repo
	audit     *auditLink
	team      *team

	// user, window and grace configure the next start.
	user, window string
	grace        time.Duration

	dataDir, failpoints    string
	sinkURL, statusAddress string
	certs                  *lab.Certs
	flags                  []string
	process                *lab.Process
	// started has every process so far.
	started []*lab.Process
}

const sinkToken = "a-token-of-this-test-alone"

func newRig(t *testing.T) *rig {
	r := &rig{
		T: t, cluster: lab.Cluster(t), git: lab.GitServer(t), certs: lab.NewCerts(t),
		user: lab.Reverser, window: "0s", grace: time.Minute,
		dataDir: lab.TempDir(t), failpoints: lab.TempDir(t), statusAddress: lab.FreeAddress(t),
	}
	address := lab.FreeAddress(t)
	r.namespace, r.repo, r.sinkURL = r.cluster.Namespace(t), r.git.Repo(t, "config"), "https://"+address
	r.audit, r.team = newAuditLink(r), newTeam(r)
	r.flags = []string{
		"run", "--repo", r.repo.URL, "--path", "shop", "--watch", "configmaps",
		"--metrics-listen", "", "--status-listen", r.statusAddress, "--listen", address, "--author-attribution", "--command-author-capture",
		"--token-file", lab.WriteFile(t, "token", []byte(sinkToken)), "--tls-cert", r.certs.Server.CertFile, "--tls-key", r.certs.Server.KeyFile,
	}
	return r
}

// launch starts the appliance, and start also waits until it watches.
func (r *rig) launch() {
	r.process = lab.Start(r, lab.Command{
		Path: lab.FailpointBinary(r), Env: []string{"REVERSER_FAILPOINTS=" + r.failpoints},
		Args: slices.Concat(r.flags, []string{
			"--kubeconfig", r.cluster.Kubeconfig(r, r.user, r.namespace), "--data-dir", r.dataDir,
			"--commit-window", r.window, "--author-attribution-grace", r.grace.String(),
		}),
	})
	r.started = append(r.started, r.process)
}

func (r *rig) start() {
	r.Helper()
	r.launch()
	r.await("it watches", status.watching)
}

// arm switches a failpoint on. disarm says whether it was still on.
func (r *rig) arm(name string) {
	must(r.T, os.WriteFile(filepath.Join(r.failpoints, name), nil, 0o600))
}

func (r *rig) disarm(name string) bool { return os.Remove(filepath.Join(r.failpoints, name)) == nil }

type condition struct{ Type, Status, Reason, Message string }

// status is what the status port says of the one target.
type status struct {
	Conditions []condition
	Backlog    struct{ Changes int }
	Types      []watchedType
	Windows    []struct{ Author string }
	Refusals   []struct{ Code string }

	RefusalCount int
}

type watchedType struct {
	State    string
	Resolved int
}

func find(conditions []condition, kind string) condition {
	for _, c := range conditions {
		if c.Type == kind {
			return c
		}
	}
	return condition{}
}

func (s status) watching() bool {
	return len(s.Types) > 0 && !slices.ContainsFunc(s.Types, func(t watchedType) bool { return t.State != "watching" })
}

func (s status) ready() bool { return find(s.Conditions, "Ready").Status == "True" }

func (s status) settled() bool {
	// An edit of an item that a forced push has taken away stays refused. The checker judges those.
	gone := slices.DeleteFunc(slices.Clone(s.Refusals), func(r struct{ Code string }) bool { return r.Code != "ItemGone" })
	return s.watching() && s.ready() && s.Backlog.Changes == 0 && s.RefusalCount == len(gone)
}

func notReady(text string) func(status) bool {
	return func(s status) bool {
		ready := find(s.Conditions, "Ready")
		return ready.Status == "False" && strings.Contains(ready.Reason+": "+ready.Message, text)
	}
}

func (r *rig) status() (status, error) {
	response, err := (&http.Client{Timeout: time.Minute}).Get("http://" + r.statusAddress + "/api/v1/status")
	if err != nil {
		return status{}, err
	}
	defer func() { _ = response.Body.Close() }()
	var report struct{ Targets []status }
	if err := json.NewDecoder(response.Body).Decode(&report); err != nil || len(report.Targets) == 0 {
		return status{}, err
	}
	return report.Targets[0], nil
}

func (r *rig) await(what string, holds func(status) bool) (s status) {
	r.Helper()
	r.process.Await(r, func() (err error) {
		if s, err = r.status(); err != nil || !holds(s) {
			return fmt.Errorf("waiting until %s (%v): %+v", what, err, s)
		}
		return nil
	})
	return s
}

// awaitClosed waits, in a rig's first process, until every write has its author and a closed window. That no
// change awaits an author would not show it: a change is in the backlog a moment before it is counted as waiting.
func (r *rig) awaitClosed() {
	r.Helper()
	r.await("every write is in a closed window", func(s status) bool {
		return len(s.Types) == 1 && s.Types[0].Resolved == len(r.team.log()) && len(s.Windows) == 0
	})
}

// settle waits until all that was written so far has gone through the appliance.
func (r *rig) settle() {
	r.Helper()
	marker := r.team.create("carol", "")
	r.process.Await(r, func() error {
		if _, found := r.repo.Show(r, "main", fileOf(marker.Object)); !found {
			s, _ := r.status()
			return fmt.Errorf("%s is not in Git: %+v", marker.Object, s)
		}
		return nil
	})
	r.await("the backlog is pushed", status.settled)
}

// expectWhole settles, and demands every write in a commit of its own, by its user.
func (r *rig) expectWhole() {
	r.Helper()
	r.settle()
	writes := r.team.log()
	verdict := check(r, r.repo, journal{Writes: writes})
	if len(verdict.Violations) > 0 || verdict.Credited != len(writes) || verdict.Commits != len(writes) {
		r.Fatalf("want %d commits with their authors: %+v\n%s", len(writes), verdict, r.repo.Git(r, "log", "--format=%h %an: %s", "main"))
	}
}
