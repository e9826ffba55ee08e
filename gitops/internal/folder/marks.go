package folder

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reverser/reverser/gitops/internal/kustomize"
	"github.com/reverser/reverser/gitops/internal/yamledit"
	"github.com/reverser/reverser/internal/object"
)

const (
	renderedDir    = "rendered"
	renderedAdvice = "the next render would undo any edit; choose the folder of its sources"
	imagePolicy    = `"$imagepolicy"`
)

var (
	// A comment in the first column cannot be part of a block scalar, so no object's data can look like these.
	helmSource = regexp.MustCompile(`^# Source: ([^\s:]+/)?(templates|crds)/\S+\.(ya?ml|tpl|json)\s*$`)
	doNotEdit  = regexp.MustCompile(`(?i)\b(do not|don't) (manually |hand[- ])?edit\b|generated\b.*\b(do not|don't) modify\b`)
)

// markInText finds the signs that another program writes a file.
func markInText(name string, src []byte) *Refusal {
	if isRenderedPath(path.Dir(name)) {
		return refuse(CodeRendered, name, 0, "a folder named %s holds generated output; %s", renderedDir, renderedAdvice)
	}
	if bytes.IndexByte(src, '#') < 0 {
		return nil
	}
	number, inHeader := 0, true
	for line := range bytes.Lines(bytes.TrimPrefix(src, []byte("\ufeff"))) {
		number++
		text := bytes.TrimSpace(line)
		switch {
		case line[0] == '#' && helmSource.Match(text):
			return refuse(CodeRendered, name, number, "this is the output of helm template; %s", renderedAdvice)
		case !inHeader || len(text) == 0 || string(text) == "---":
		case text[0] != '#':
			inHeader = false
		case doNotEdit.Match(text):
			return refuse(CodeRendered, name, number, "the header says not to edit this file; if it is generated, %s", renderedAdvice)
		}
	}
	if line := imagePolicyLine(src); line > 0 {
		return refuse(CodeImageAutomation, name, line, "Flux image automation writes here ($imagepolicy); remove the mark, or keep the automated files in a folder of their own")
	}
	return nil
}

func isRenderedPath(dir string) bool {
	return slices.Contains(strings.Split(strings.ToLower(dir), "/"), renderedDir)
}

// imagePolicyLine looks only at real comments: a ConfigMap that quotes the mark must not refuse its folder.
func imagePolicyLine(src []byte) int {
	if !bytes.Contains(src, []byte(imagePolicy)) {
		return 0
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(src)); ; {
		var node yaml.Node
		if decoder.Decode(&node) != nil {
			return 0
		}
		if line := markedLine(&node); line > 0 {
			return line
		}
	}
}

func markedLine(node *yaml.Node) int {
	if strings.Contains(node.LineComment, imagePolicy) {
		return node.Line
	}
	for _, child := range node.Content {
		if line := markedLine(child); line > 0 {
			return line
		}
	}
	return 0
}

// markInObject finds an ImageUpdateAutomation that names the path. One for the
// whole repository names no folder, and writes only where it finds marks.
func (f *Folder) markInObject(name string, doc yamledit.Document) *Refusal {
	id := object.Identify(doc.Value)
	named := object.String(doc.Value, "spec", "update", "path")
	if id.Group != "image.toolkit.fluxcd.io" || id.Kind != "ImageUpdateAutomation" || named == "" {
		return nil
	}
	dir, ours := path.Join(".", named), f.options.Path
	if kustomize.Within(ours, dir) || (dir != "." && kustomize.Within(dir, ours)) {
		return refuse(CodeImageAutomation, name, doc.Line, "%s writes to %s; give it a folder of its own", id, dir)
	}
	return nil
}

// isEntryPoint recognises a FluxInstance, and an Application that deploys a
// folder into Argo CD's own namespace, as the root of an app of apps does.
func isEntryPoint(obj object.Object) bool {
	switch id := object.Identify(obj); (groupKind{id.Group, id.Kind}) {
	case groupKind{"fluxcd.controlplane.io", "FluxInstance"}:
		return true
	case groupKind{"argoproj.io", "Application"}:
		destination := object.String(obj, "spec", "destination", "namespace")
		return object.String(obj, "spec", "source", "chart") == "" &&
			(destination == "argocd" || (destination != "" && destination == namespaceOf(obj)))
	}
	return false
}
