//go:build !linux

package lab

import "syscall"

// childAttributes gives a child its own process group. Only Linux can also have
// it killed when its parent is.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
