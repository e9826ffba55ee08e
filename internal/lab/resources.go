package lab

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const tempPattern = "reverser-lab-*"

// TempDir returns a new folder with a short path. It stays locked while in use,
// so that a later run can tell and remove what a killed one left behind.
func TempDir(t T) string {
	t.Helper()
	sweepOnce()
	dir, err := os.MkdirTemp("", tempPattern)
	must(t, err)
	lock, err := lockDir(dir)
	must(t, err)
	t.Cleanup(func() {
		os.RemoveAll(dir)
		lock.Close()
	})
	return dir
}

func lockDir(dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

var sweepOnce = sync.OnceFunc(func() {
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), tempPattern))
	for _, dir := range dirs {
		// A young folder may be about to be locked.
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() || time.Since(info.ModTime()) < Patience {
			continue
		}
		if lock, err := lockDir(dir); err == nil {
			os.RemoveAll(dir)
			lock.Close()
		}
	}
})

// WriteFile puts data into a file of a new folder, readable by this user only, and returns its path.
func WriteFile(t T, name string, data []byte) string {
	t.Helper()
	return writeFile(t, filepath.Join(TempDir(t), name), data, 0o600)
}

// writeFile replaces the file in one step, since a running server may be reading it.
func writeFile(t T, path string, data []byte, mode os.FileMode) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	// A child forked while the file is open would keep a script from being executed.
	syscall.ForkLock.RLock()
	err := os.WriteFile(path+".new", data, mode)
	syscall.ForkLock.RUnlock()
	must(t, err)
	must(t, os.Rename(path+".new", path))
	return path
}

// FreeAddress reserves a loopback host:port for a server that is yet to start, or to restart.
//
// The port lies below those that the kernel hands out. Other labs keep off it
// because this one holds the UDP port of the same number.
func FreeAddress(t T) string {
	t.Helper()
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(12000))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		probe, err := net.Listen("tcp", address)
		if err != nil {
			claim.Close()
			continue
		}
		probe.Close()
		t.Cleanup(func() { claim.Close() })
		return address
	}
	t.Fatalf("found no free port on 127.0.0.1")
	return ""
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
