package main

import (
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/report"
)

func TestStatusKeepsTextFromSteeringTheTerminal(t *testing.T) {
	var out strings.Builder
	now := time.Now()
	screen := newTerminal(&out, now)
	printObject(screen, &report.Object{Object: "Role/a\x1b[2J", Targets: []report.Standing{{
		Target: "shop", Branch: "main", State: report.Mirrored, Summary: "Git agrees.",
		LastCommit: &report.Commit{ID: "0123456789", Subject: "a\tb\u202e", Author: "eve\n  Author: bob", Evidence: []string{"exact"}, Pushed: now},
	}}})
	const want = `Role/a�[2J: Mirrored (target shop, branch main)
  Git agrees.
  Last commit:  0123456 a b� (0s ago)
  Author:       eve   Author: bob (exact evidence)
`
	if err := screen.Flush(); err != nil || out.String() != want {
		t.Errorf("%v, got:\n%s", err, &out)
	}
}
