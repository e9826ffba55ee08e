//go:build !unix

package remote

import "os"

// tryLock succeeds where there is no flock; the store's own lock keeps a second process out.
func tryLock(*os.File) bool { return true }
