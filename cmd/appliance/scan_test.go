package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestScanTranscripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata/scan", Cmds: transcriptCommands()})
}
