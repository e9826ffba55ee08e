package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/reverser/reverser/internal/lab"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"appliance": main}) }

func TestTranscripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: transcriptCommands()})
}

// TestClusterTranscripts gives each script a namespace. $KUBECONFIG may read it,
// $ALICE may write it and $NOBODY may do neither.
func TestClusterTranscripts(t *testing.T) {
	cluster, git := lab.NewCluster(t, lab.ClusterOptions{}), lab.GitServer(t, lab.GitOptions{Auth: true})
	kubectl, closed, private := lab.Program(t, "kubectl"), lab.FreeAddress(t), git.Repo(t, "private")
	commands := transcriptCommands()
	commands["kubectl"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(ts.Exec(kubectl, append([]string{"--kubeconfig", ts.Getenv("ALICE"), "--cache-dir", ts.MkAbs("cache")}, args...)...))
	}
	commands["install-crds"] = func(*testscript.TestScript, bool, []string) {
		cluster.InstallCRDFiles(t, filepath.Join(lab.Root(t), "helm", "platform", "crds"))
	}
	commands["restart-api-server"] = func(*testscript.TestScript, bool, []string) { cluster.RestartAPIServer(t) }
	commands["expand"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
	}
	setup := func(env *testscript.Env) error {
		namespace := cluster.Namespace(t)
		for name, value := range map[string]string{
			"NAMESPACE": namespace, "CLOSED": closed, "HOME": env.WorkDir,
			"PRIVATE": private.URL, "PRIVATE_DIR": private.Dir, "USERNAME": git.Username, "PASSWORD": git.Password(),
			"KUBECONFIG": cluster.Kubeconfig(t, lab.Reverser, namespace),
			"ALICE":      cluster.Kubeconfig(t, "alice", namespace),
			"NOBODY":     cluster.Kubeconfig(t, lab.Nobody, namespace),

			"REVERSER_METRICS_LISTEN": "", "REVERSER_STATUS_LISTEN": "",
		} {
			env.Setenv(name, value)
		}
		return nil
	}
	// The scripts of a folder run side by side. The second folder changes the cluster, so it comes last.
	for _, dir := range []string{"cluster", "changing-cluster"} {
		t.Run(dir, func(t *testing.T) {
			testscript.Run(t, testscript.Params{Dir: filepath.Join("testdata", dir), Cmds: commands, Setup: setup})
		})
	}
}

// transcriptCommands adds "exits CODE PROGRAM ARGS…", since exec tells only success from failure.
func transcriptCommands() map[string]func(*testscript.TestScript, bool, []string) {
	return map[string]func(*testscript.TestScript, bool, []string){
		"exits": func(ts *testscript.TestScript, _ bool, args []string) {
			code, err := 0, ts.Exec(args[1], args[2:]...)
			if exit, ok := errors.AsType[*exec.ExitError](err); ok {
				code, err = exit.ExitCode(), nil
			}
			if ts.Check(err); strconv.Itoa(code) != args[0] {
				ts.Fatalf("exit code %d, want %s", code, args[0])
			}
		},
	}
}
