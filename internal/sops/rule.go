package sops

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reverser/reverser/internal/object"
)

// rule says which values are encrypted. sops matches its pattern against every
// key on a value's path, at any depth, and so must we.
type rule struct{ pattern *regexp.Regexp }

// ruleFor always names what is encrypted. Naming what is not would leave any
// nested "kind" or "metadata" readable.
func ruleFor(obj object.Object) rule {
	names := []string{"data", "stringData"}
	if id := object.Identify(obj); id.Group != "" || id.Kind != "Secret" {
		for _, name := range slices.Sorted(maps.Keys(obj)) {
			if !slices.Contains([]string{"apiVersion", "kind", "metadata", "data", "stringData"}, name) {
				names = append(names, regexp.QuoteMeta(name))
			}
		}
	}
	return rule{regexp.MustCompile("^(" + strings.Join(names, "|") + ")$")}
}

func (r rule) encrypts(path []string) bool { return slices.ContainsFunc(path, r.pattern.MatchString) }

// shortValue is the length below which a value inside a longer text is taken for chance.
const shortValue = 6

// withoutLeaks drops the annotations that hold an encrypted value, plain or in
// base64, and those that hold a copy of the object, whose values may be older ones.
func withoutLeaks(obj object.Object, r rule) object.Object {
	annotations := maps.Clone(object.Map(obj, "metadata", "annotations"))
	if len(annotations) == 0 {
		return obj
	}
	var secrets []string
	for name, value := range obj {
		if r.pattern.MatchString(name) {
			secrets = spellings(secrets, value)
		}
	}
	maps.DeleteFunc(annotations, func(_ string, value any) bool {
		note, _ := value.(string)
		return isCopy(note, r) || slices.ContainsFunc(secrets, func(secret string) bool { return repeats(note, secret) })
	})

	obj, metadata := maps.Clone(obj), maps.Clone(object.Map(obj, "metadata"))
	obj["metadata"], metadata["annotations"] = metadata, annotations
	if len(annotations) == 0 {
		delete(metadata, "annotations")
	}
	return obj
}

func repeats(note, secret string) bool {
	switch {
	case secret == "" || secret == "true" || secret == "false":
		return false // switches in annotations would match by chance, and they matter
	case len(secret) < shortValue:
		return note == secret || strings.Contains(note, `"`+secret+`"`)
	}
	return strings.Contains(note, secret)
}

func isCopy(note string, r rule) bool {
	var fields object.Object
	if !strings.Contains(note, ":") || yaml.Unmarshal([]byte(note), &fields) != nil {
		return false
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(fields)), r.pattern.MatchString)
}

// spellings collects each text in a value, in the forms in which it might be repeated.
func spellings(found []string, value any) []string {
	switch value := value.(type) {
	case object.Object:
		for _, entry := range value {
			found = spellings(found, entry)
		}
	case []any:
		for _, item := range value {
			found = spellings(found, item)
		}
	case string:
		forms := []string{value, base64.StdEncoding.EncodeToString([]byte(value))}
		if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
			forms = append(forms, string(decoded))
		}
		for _, form := range forms {
			quoted := string(object.Encode(form))
			found = append(found, strings.TrimSpace(form), quoted[1:len(quoted)-1])
		}
	}
	return found
}
