// Package lab runs the real programs that tests and the demo work against, all
// on loopback: a Kubernetes control plane, Git servers and the appliance itself.
//
// Whatever a function starts or creates ends with the [T] that it was given, and
// a failure fails that T. The lab imports none of the product's packages.
package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab/programs"
)

// Patience is how long the lab waits for anything. It is generous, because a
// busy machine must not fail a test.
const Patience = 2 * time.Minute

// T is the part of *testing.T that the lab needs. [Run] gives one outside tests.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Main runs a package's tests, then stops what they shared. Call it from TestMain
// in a package that uses [Cluster] or [Appliance].
func Main(m *testing.M) {
	defer shared.close()
	m.Run()
}

// Run is the lab without a test. It calls fn, cleans up, and returns the failure, if any.
func Run(fn func(T)) error {
	if !testing.Testing() { // there, Main does it
		defer shared.close()
	}
	var s scope
	defer s.close()
	return s.try(fn)
}

// shared owns what lives as long as the process's tests.
var shared scope

// scope is a [T] whose Fatalf unwinds to try.
type scope struct {
	mu       sync.Mutex
	failed   bool
	cleanups []func()
}

type failure struct{ error }

func (s *scope) Helper() {}

func (s *scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *scope) Fatalf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = true
	panic(failure{fmt.Errorf(format, args...)})
}

func (s *scope) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

func (s *scope) Cleanup(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, fn)
}

func (s *scope) try(fn func(T)) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	fn(s)
	return nil
}

func (s *scope) close() {
	s.mu.Lock()
	cleanups := s.cleanups
	s.cleanups = nil
	s.mu.Unlock()
	for i := len(cleanups) - 1; i >= 0; i-- {
		if err := s.try(func(T) { cleanups[i]() }); err != nil {
			s.Logf("cleaning up: %v", err)
		}
	}
}

// sharedValue returns a getter for something that is made once, on first use,
// and outlives the test that asked for it.
func sharedValue[V any](create func(T) V) func(T) V {
	get := sync.OnceValues(func() (v V, err error) {
		err = shared.try(func(t T) { v = create(t) })
		return v, err
	})
	return func(t T) V {
		t.Helper()
		v, err := get()
		must(t, err)
		return v
	}
}

// borrowed fails the test that asked for something, and leaves that thing to an
// owner who lives longer.
type borrowed struct {
	T
	owner T
}

func (b borrowed) Cleanup(fn func())               { b.owner.Cleanup(fn) }
func (b borrowed) Failed() bool                    { return b.owner.Failed() }
func (b borrowed) Logf(format string, args ...any) { b.owner.Logf(format, args...) }

func must(t T, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("%v", err)
	}
}

// Program returns the path of etcd, kube-apiserver, kube-controller-manager,
// kubectl, kustomize, sops, gitea, helm, promtool, chromium, golangci-lint, git, ssh, ssh-keygen or
// sshd. It installs a missing one.
func Program(t T, name string) string {
	t.Helper()
	path, err := programs.Path(name)
	must(t, err)
	return path
}

// Root returns the top folder of the checkout.
func Root(t T) string {
	t.Helper()
	root, err := programs.Checkout()
	must(t, err)
	return root
}

// Manifests returns a folder of public projects' manifests, which is no part of
// the checkout: LAB_MANIFESTS, or ../shared/data/manifests. Without one it skips the test.
func Manifests(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("LAB_MANIFESTS"); dir != "" {
		return dir
	}
	dir := filepath.Join(Root(t), "..", "shared", "data", "manifests")
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("no public manifests in %s; set LAB_MANIFESTS to a folder that has them", dir)
	}
	return dir
}

// Eventually waits until check returns nil. When [Patience] runs out, it fails
// with check's last error.
func Eventually(t T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}
