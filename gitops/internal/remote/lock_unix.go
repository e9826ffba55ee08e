//go:build unix

package remote

import (
	"errors"
	"os"
	"syscall"
)

// tryLock takes a lock that ends with the file or the process. Only another
// holder makes it fail: a file system without locks must still work.
func tryLock(f *os.File) bool {
	return !errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
