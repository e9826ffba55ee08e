package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

func printed(t *testing.T, args ...string) string {
	t.Helper()
	var out, errs bytes.Buffer
	if code := execute(t.Context(), args, streams{Out: &out, Err: &errs}); code != 0 {
		t.Fatalf("%q exits with %d: %s", args, code, &errs)
	}
	return out.String()
}

func TestBashCompletes(t *testing.T) {
	dir := filepath.Dir(lab.WriteFile(t, "my config.yaml", nil))
	if err := os.Mkdir(filepath.Join(dir, "manifests"), 0o700); err != nil {
		t.Fatal(err)
	}
	script := printed(t, "completion", "bash") + `
		handler=$(complete -p appliance); handler=${handler#*-F }
		COMP_WORDS=(appliance "$@"); COMP_CWORD=$#
		${handler%% *}
		printf '%s\n' "${COMPREPLY[@]}" | sort`
	// Words are split as bash does it.
	for typed, want := range map[string]string{
		"do":                                     "doctor",
		"c":                                      "check|completion",
		"run --dry":                              "--dry-run",
		"doctor --once --tls":                    "--tls-cert|--tls-key",
		"save --dry":                             "",
		"run --log-format ":                      "json|text",
		"run --log-format = j":                   "json",
		"run --log-format =":                     "json|text",
		"check -o g":                             "github",
		"run --config m":                         "manifests|my config.yaml",
		"run --data-dir m":                       "manifests",
		"run --branch m":                         "",
		"scan m":                                 "manifests",
		"check --allow-variables --crd crds my ": "manifests|my config.yaml",
		"completion ":                            "bash|fish|zsh",
	} {
		out, err := lab.Command{Path: "bash", Args: append([]string{"--norc", "-c", script, "bash"}, strings.Split(typed, " ")...), Dir: dir}.Output()
		if got := strings.ReplaceAll(strings.TrimSpace(out), "\n", "|"); err != nil || got != want {
			t.Errorf("%q offers %q (%v), want %q", typed, got, err, want)
		}
	}
}

func TestEveryScriptKnowsEveryFlag(t *testing.T) {
	for shell, prefix := range map[string]string{"bash": "--", "zsh": "*--", "fish": " -l "} {
		script := printed(t, "completion", shell)
		for _, command := range newParser(t.Context(), streams{}).Model.Children {
			for _, flag := range slices.Concat(command.AllFlags(true)...) {
				if !strings.Contains(script, command.Name) || !strings.Contains(script, prefix+flag.Name) {
					t.Errorf("%s lacks %s --%s", shell, command.Name, flag.Name)
				}
			}
		}
	}
}
