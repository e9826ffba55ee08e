package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Command is a program to run.
type Command struct {
	Path string
	Args []string
	// Env is added to this process's environment, less the variables that
	// configure Git, kubectl, etcd, Gitea or the appliance.
	Env   []string
	Dir   string
	Stdin string
}

func (c Command) prepare(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.Path, c.Args...)
	cmd.Dir, cmd.SysProcAttr = c.Dir, childAttributes()
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"GIT_", "GITEA_", "KUBE", "ETCD_", "REVERSER_", "SSH_"},
			func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	}), c.Env...)
	return cmd
}

// Output runs the command to its end and returns its stdout. The error holds its stderr.
func (c Command) Output() (string, error) { return c.output(Patience) }

func (c Command) output(limit time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := c.prepare(ctx)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, Patience
	runtime.LockOSThread() // see childAttributes
	defer runtime.UnlockOSThread()
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %s: %w\n%s", filepath.Base(c.Path), strings.Join(c.Args, " "), err, stderr.String())
	}
	return stdout.String(), nil
}

// Process is a running program, or one that has ended.
type Process struct {
	name           string
	stdout, stderr string // file names
	cmd            *exec.Cmd
	done           chan struct{}
}

// Start runs a command in the background. When t ends it is killed, and if t
// failed, the end of its log is shown.
func Start(t T, c Command) *Process {
	t.Helper()
	dir := TempDir(t)
	p := &Process{
		name: filepath.Base(c.Path), cmd: c.prepare(context.Background()), done: make(chan struct{}),
		stdout: filepath.Join(dir, "stdout"), stderr: filepath.Join(dir, "stderr"),
	}
	stdout, err := os.Create(p.stdout)
	must(t, err)
	defer stdout.Close()
	stderr, err := os.Create(p.stderr)
	must(t, err)
	defer stderr.Close()
	p.cmd.Stdout, p.cmd.Stderr = stdout, stderr

	started := make(chan error)
	go func() {
		defer close(p.done)
		runtime.LockOSThread() // see childAttributes
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // the outcome is in ProcessState
		}
	}()
	must(t, <-started)
	t.Cleanup(func() {
		p.Kill()
		if _, report, raced := strings.Cut(p.Logs(), "WARNING: DATA RACE"); raced {
			t.Fatalf("%s has a data race:%s", p.name, report)
		}
		if t.Failed() {
			t.Logf("last output of %s:\n%s", p.name, p.tail())
		}
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what the process has printed so far.
func (p *Process) Stdout() string { return readText(p.stdout) }

// Logs returns what the process has written to stderr so far.
func (p *Process) Logs() string { return readText(p.stderr) }

func readText(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

func (p *Process) tail() string {
	lines := strings.Split(strings.TrimSpace(p.Stdout()+p.Logs()), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// Exited says whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns the exit code once the process has ended, or -1 if a signal ended it.
func (p *Process) Wait(t T) int {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		t.Fatalf("%s is still running after %v", p.name, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop(t T) int {
	t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	return p.Wait(t)
}

// Kill is kill -9 for the process and its children. It returns when the process is gone.
func (p *Process) Kill() {
	if !p.Exited() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // it may have ended just now
	}
	<-p.done
}

// Await is [Eventually], but fails at once if the process ends first.
func (p *Process) Await(t T, check func() error) {
	t.Helper()
	Eventually(t, func() error {
		exited := p.Exited()
		err := check()
		if err != nil && exited {
			t.Fatalf("%s ended (%v) while waiting: %v\n%s", p.name, p.cmd.ProcessState, err, p.tail())
		}
		return err
	})
}
