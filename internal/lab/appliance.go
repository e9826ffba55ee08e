package lab

import (
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"
)

// ApplianceBinary builds cmd/appliance, once per process, and returns its path.
func ApplianceBinary(t T) string {
	t.Helper()
	return applianceBinary(t)
}

// FailpointBinary is [ApplianceBinary] with the failpoints compiled in.
func FailpointBinary(t T) string {
	t.Helper()
	return failpointBinary(t)
}

// PlainBinary is [ApplianceBinary] without the race detector, for a test of its memory.
func PlainBinary(t T) string {
	t.Helper()
	if !raceDetector() {
		return applianceBinary(t)
	}
	return plainBinary(t)
}

// The binary has the race detector if the tests have it.
var (
	applianceBinary = sharedValue(func(t T) string { return build(t, "", raceDetector()) })
	failpointBinary = sharedValue(func(t T) string { return build(t, "failpoints", raceDetector()) })
	plainBinary     = sharedValue(func(t T) string { return build(t, "", false) })
)

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func build(t T, tags string, race bool) string {
	path := filepath.Join(TempDir(t), "appliance")
	// Without debug information, linking takes half as long.
	args := []string{"build", "-buildvcs=false", "-ldflags=-w", "-tags=" + tags, "-o", path}
	if race {
		args = append(args, "-race")
	}
	_, err := Command{Path: "go", Args: append(args, "./cmd/appliance"), Dir: Root(t)}.output(15 * time.Minute)
	must(t, err)
	return path
}

// Appliance starts the real binary, with an empty home folder.
func Appliance(t T, args ...string) *Process {
	t.Helper()
	home := TempDir(t)
	return Start(t, Command{
		Path: ApplianceBinary(t), Args: args,
		Env: []string{"HOME=" + home, "XDG_STATE_HOME=" + home, "XDG_CONFIG_HOME=" + home, "XDG_CACHE_HOME=" + home},
	})
}
