package lab_test

import (
	"errors"
	"os"
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

func TestStopAndKill(t *testing.T) {
	start := func() *lab.Process {
		p := lab.Start(t, lab.Command{Path: "sh", Args: []string{"-c", `trap "echo bye >&2; exit 3" TERM; echo up; while sleep 0.05; do :; done`}})
		p.Await(t, func() error {
			if p.Stdout() != "up\n" {
				return errors.New("not up")
			}
			return nil
		})
		return p
	}
	stopped, killed := start(), start()
	if code := stopped.Stop(t); code != 3 || stopped.Logs() != "bye\n" {
		t.Errorf("SIGTERM gave %d and %q", code, stopped.Logs())
	}
	killed.Kill()
	if code := killed.Wait(t); code != -1 || killed.Logs() != "" {
		t.Errorf("kill -9 gave %d and %q", code, killed.Logs())
	}
}

func TestRunCleansUpAfterAFailure(t *testing.T) {
	var dir string
	var p *lab.Process
	err := lab.Run(func(t lab.T) {
		dir, p = lab.TempDir(t), lab.Start(t, lab.Command{Path: "sleep", Args: []string{"600"}})
		t.Fatalf("broken: %d", 1)
	})
	if err == nil || err.Error() != "broken: 1" {
		t.Errorf("Run returned %v", err)
	}
	if _, err := os.Stat(dir); err == nil || !p.Exited() {
		t.Errorf("left behind: the folder (%v) or the process", err)
	}
}
