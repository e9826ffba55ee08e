package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by a release build, with -ldflags "-X main.version=…".
var version string

type versionCommand struct{}

func (versionCommand) Help() string {
	return `Example:

    appliance version`
}

func (versionCommand) Run(_ context.Context, std streams) error {
	_, err := fmt.Fprintf(std.Out, "appliance %s (%s, %s/%s)\n", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
