package reverser_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/reverser/reverser/"

// dependencies lists all that a package imports, directly or not, its tests aside.
func dependencies(t *testing.T, pattern string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pattern).Output()
	if err != nil {
		t.Fatalf("go list %s: %v", pattern, err)
	}
	packages := strings.Fields(string(out))
	if !slices.Contains(packages, module+"store") {
		t.Fatalf("%s does not use the store: %v", pattern, packages)
	}
	return packages
}

func TestStagesMeetOnlyInTheStore(t *testing.T) {
	stages := []string{"sink", "watcher", "windows", "gitops"}
	for _, stage := range stages {
		for _, imported := range dependencies(t, "./"+stage+"/...") {
			path, ours := strings.CutPrefix(imported, module)
			top, _, _ := strings.Cut(path, "/")
			if ours && top != stage && (top == "control" || slices.Contains(stages, top)) {
				t.Errorf("%s imports %s", stage, path)
			}
		}
	}
}

func TestHoldsAndNoticesImportNoOtherStage(t *testing.T) {
	for _, imported := range append(dependencies(t, "./internal/holds"), dependencies(t, "./internal/notices")...) {
		if path, ours := strings.CutPrefix(imported, module); ours && path != "store" && path != "api/v1alpha3" && !strings.HasPrefix(path, "internal/") {
			t.Errorf("holds or notices import %s", path)
		}
	}
}

func TestTheBinaryLinksNoFrameworkApplierOrLab(t *testing.T) {
	for _, imported := range dependencies(t, "./cmd/appliance") {
		for _, unwanted := range []string{"sigs.k8s.io/controller-runtime", "github.com/fluxcd/", "github.com/argoproj/", "k8s.io/api/apps", module + "e2e", module + "internal/lab"} {
			if strings.HasPrefix(imported, unwanted) {
				t.Errorf("the binary links %s", imported)
			}
		}
	}
}

// The manual's table of the writer's packages says what each imports, in its last column.
func TestTheArchitecturePageMatchesTheWritersImports(t *testing.T) {
	page, err := os.ReadFile("docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| Imports |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	stated := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` .*\\|([^|\n]*)\\|$").FindAllStringSubmatch(table, -1) {
		stated[row[1]] = strings.TrimSpace(row[2])
	}
	const prefix = module + "gitops/internal/"
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./gitops/internal/...").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		name := strings.TrimPrefix(paths[0], prefix)
		if strings.Contains(name, "/") {
			continue // a part of the package above it
		}
		var imports []string
		for _, path := range paths[1:] {
			if sibling, ok := strings.CutPrefix(path, prefix); ok && !strings.Contains(sibling, "/") {
				imports = append(imports, "`"+sibling+"`")
			}
		}
		if got, listed := stated[name]; !listed || got != strings.Join(imports, ", ") {
			t.Errorf("docs/architecture.md needs a row for `%s` that ends in | %s |", name, strings.Join(imports, ", "))
		}
		delete(stated, name)
	}
	for name := range stated {
		t.Errorf("docs/architecture.md has a row for `%s`, which is no package", name)
	}
}
