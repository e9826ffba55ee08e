package lab_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

func TestChildrenDieWithAKilledTest(t *testing.T) {
	if os.Getenv("LAB_TEST_PARENT") != "" {
		child := lab.Start(t, lab.Command{Path: "sleep", Args: []string{"600"}})
		fmt.Printf("/proc/%d/cmdline\n", child.PID())
		child.Wait(t)
		return
	}
	parent := lab.Start(t, lab.Command{
		Path: os.Args[0], Args: []string{"-test.run=^" + t.Name() + "$"}, Env: []string{"LAB_TEST_PARENT=1", "TMPDIR=" + lab.TempDir(t)},
	})
	// A zombie's command line is empty.
	running := func() bool {
		command, _ := os.ReadFile(strings.TrimSpace(parent.Stdout()))
		return strings.HasPrefix(string(command), "sleep")
	}
	parent.Await(t, func() error {
		if !running() {
			return errors.New("the child has not started")
		}
		return nil
	})
	parent.Kill()
	lab.Eventually(t, func() error {
		if running() {
			return errors.New("the child outlived its parent")
		}
		return nil
	})
}
