//go:build linux || darwin

package store

import "syscall"

func measureVolume(dir string) (volume, error) {
	var fs syscall.Statfs_t
	err := syscall.Statfs(dir, &fs)
	block := uint64(fs.Bsize)                                                          //nolint:gosec // never negative
	return volume{size: int64(fs.Blocks * block), free: int64(fs.Bavail * block)}, err //nolint:gosec // no volume has 8 EiB
}
