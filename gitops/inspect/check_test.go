package inspect

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

// wantAccepted checks paths against the project's CRDs, and returns the count of checked documents.
func wantAccepted(t *testing.T, paths ...string) int {
	t.Helper()
	report, err := Check(t.Context(), CheckOptions{Paths: paths, CRDs: []string{filepath.Join(lab.Root(t), "helm", "platform", "crds")}})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range report.Findings {
		t.Errorf("%s:%d: %s: %s", filepath.Base(f.File), f.Line, f.Field, f.Message)
	}
	if slices.ContainsFunc(report.NoSchemaTypes, func(name string) bool { return !strings.HasPrefix(name, "v1 ") }) {
		t.Errorf("a group or kind is misspelled among %q", report.NoSchemaTypes)
	}
	return report.Checked
}

func TestExamplesFitTheCRDs(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(lab.Root(t), "examples", "*.yaml"))
	if checked := wantAccepted(t, files...); len(files) == 0 || checked < len(files) {
		t.Errorf("%d documents were checked in %d files", checked, len(files))
	}
}

func TestResourcesInTheManualFitTheCRDs(t *testing.T) {
	// A resource stands in a YAML block, or in a here-document of a shell block.
	block := regexp.MustCompile("(?s)```ya?ml\n(.*?)```|<<'?EOF'?[^\n]*\n(.*?)\nEOF\n")
	ours := regexp.MustCompile(`(?m)^apiVersion: configbutler\.ai/`)
	top, _ := filepath.Glob(filepath.Join(lab.Root(t), "*.md"))
	docs, _ := filepath.Glob(filepath.Join(lab.Root(t), "docs", "*.md"))
	dir, count := t.TempDir(), 0
	for _, page := range append(top, docs...) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		// The copy has the blocks at their lines, so that a finding points into the page.
		var blocks string
		for _, at := range block.FindAllSubmatchIndex(text, -1) {
			start, end := max(at[2], at[4]), max(at[3], at[5])
			if n := len(ours.FindAll(text[start:end], -1)); n > 0 {
				gap := strings.Count(string(text[:start]), "\n") - strings.Count(blocks, "\n") - 1
				blocks, count = blocks+strings.Repeat("\n", gap)+"---\n"+string(text[start:end]), count+n
			}
		}
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(page)+".yaml"), []byte(blocks), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if checked := wantAccepted(t, dir); checked != count || count == 0 {
		t.Errorf("%d of %d resources were checked", checked, count)
	}
}
