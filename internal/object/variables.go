package object

import (
	"regexp"
	"slices"
	"strings"
)

// variable matches ${NAME}, ${NAME:=default}, and the escaped $${NAME}, which an
// applier rewrites too.
var variable = regexp.MustCompile(`\$?\$\{[^}]*\}`)

// Variables returns the ${…} tokens in a value's strings and keys.
func Variables(value any) []string {
	var found []string
	switch value := value.(type) {
	case string:
		if strings.Contains(value, "${") {
			found = variable.FindAllString(value, -1)
		}
	case Object:
		for name, entry := range value {
			found = append(append(found, Variables(name)...), Variables(entry)...)
		}
	case []any:
		for _, item := range value {
			found = append(found, Variables(item)...)
		}
	}
	slices.Sort(found)
	return found
}

// substitutes says whether filling in the variables of a template can give text.
func substitutes(template, text string) bool {
	if !strings.Contains(template, "${") {
		return false
	}
	literals := variable.Split(template, -1)
	if len(literals) < 2 {
		return false
	}
	text, ok := strings.CutPrefix(text, literals[0])
	for _, literal := range literals[1 : len(literals)-1] {
		if ok {
			_, text, ok = strings.Cut(text, literal)
		}
	}
	return ok && strings.HasSuffix(text, literals[len(literals)-1])
}

// Substituted returns a variable that the document has, and the cluster did not,
// where an edit would write, or "". Writing there would replace the variable by
// one cluster's value.
func Substituted(doc Object, edit Edit, from Source) string {
	var have any = doc
	shape := from.Shape
	for _, step := range edit.Path {
		list, _ := have.([]any)
		inner, innerShape := step.enter(have, shape)
		if inner == nil {
			// The item may be there under a key that is a variable, or inside one.
			hidden := Variables(have)
			if _, isText := have.(string); !isText {
				hidden = nil
			}
			for _, item := range list {
				hidden = append(hidden, Variables(shape.Key(item))...)
			}
			return firstNotIn(hidden, nil)
		}
		have, shape = inner, innerShape
	}
	tokens := Variables(have)
	if edit.After == nil || len(tokens) == 0 {
		return ""
	}
	written, _ := Get(Apply(doc, []Edit{edit}, from), edit.Path, from.Shape)
	return firstNotIn(tokens, append(Variables(written), Variables(edit.Before)...))
}

// AddedVariable returns a variable that an edit brings into a document's field, or "".
func AddedVariable(doc Object, edit Edit, shape *Shape) string {
	have, exists := Get(doc, edit.Path, shape)
	brought := Variables(edit.After)
	for _, step := range edit.Path {
		if !exists && edit.After != nil {
			brought = append(brought, Variables(step.Field)...)
		}
	}
	return firstNotIn(brought, Variables(have))
}

func firstNotIn(tokens, others []string) string {
	for _, token := range tokens {
		if !slices.Contains(others, token) {
			return token
		}
	}
	return ""
}
