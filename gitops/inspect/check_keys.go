package inspect

import (
	"bytes"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reverser/reverser/gitops/internal/yamledit"
	"github.com/reverser/reverser/internal/object"
)

// repeatedKeys finds the keys that a document gives twice. Its value keeps only
// the last, but strict validation rejects the text. A render has none left.
func (m *manifest) repeatedKeys() (findings []CheckFinding) {
	if m.render != nil {
		return nil
	}
	k := m.checkout
	if k.repeated[m.file] == nil {
		k.repeated[m.file] = repeatedKeysIn(k.parse(m.file))
	}
	for _, f := range k.repeated[m.file][m.line] {
		f.File, f.Object = k.shown(m.file), object.Identify(m.value).String()
		findings = append(findings, f)
	}
	return findings
}

// repeatedKeysIn returns a file's repeated keys by the line of their document.
func repeatedKeysIn(file *yamledit.File) map[int][]CheckFinding {
	found := map[int][]CheckFinding{}
	for decoder := yaml.NewDecoder(bytes.NewReader(file.Bytes())); ; {
		var root yaml.Node
		if decoder.Decode(&root) != nil {
			return found
		}
		eachRepeatedKey(&root, "", func(f CheckFinding) {
			start := 0
			for _, doc := range file.Documents() {
				if doc.Line <= f.Line {
					start = doc.Line
				}
			}
			found[start] = append(found[start], f)
		})
	}
}

func eachRepeatedKey(node *yaml.Node, path string, report func(CheckFinding)) {
	lines := map[string]int{}
	for i, child := range node.Content {
		switch {
		case node.Kind == yaml.DocumentNode:
			eachRepeatedKey(child, path, report)
		case node.Kind == yaml.SequenceNode:
			eachRepeatedKey(child, fmt.Sprintf("%s[%d]", path, i), report)
		case i%2 == 1:
			key := node.Content[i-1]
			field := strings.TrimPrefix(path+"."+key.Value, ".")
			if first, repeated := lines[key.Value]; repeated && key.Tag != "!!merge" {
				report(CheckFinding{Line: key.Line, Field: field, Message: fmt.Sprintf("duplicate field, first given in line %d", first)})
			} else {
				lines[key.Value] = key.Line
			}
			eachRepeatedKey(child, field, report)
		}
	}
}
