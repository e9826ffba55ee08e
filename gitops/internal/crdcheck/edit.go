package crdcheck

import (
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reverser/reverser/internal/object"
)

// Added returns the findings that an edit from before to after brings into a
// document. Where it has a ${VAR}, the live object's value is judged instead.
func (s *Schema) Added(before, after object.Object, live object.Source) ([]Finding, error) {
	var filler filler
	after = filler.object(after, live.Live, live.Shape)
	now, err := s.judge(after)
	if filler.open {
		now.findings = certain(now.findings, after)
	}
	if err != nil || len(now.findings) == 0 {
		return nil, err
	}
	before = filler.object(before, live.Live, live.Shape)
	was, err := s.judge(before)
	if err != nil {
		return nil, err
	}
	old := map[identity]int{}
	for _, f := range was.findings {
		old[f.identity(before, live.Shape)]++
	}
	var added []Finding
	for _, f := range now.findings {
		id := f.identity(after, live.Shape)
		// A rule that could not run before may have been broken all along, and mending must not be refused.
		if old[id]--; old[id] >= 0 || (f.fromRule && was.rulesSkipped) {
			continue
		}
		if filler.filled {
			f.Message = f.discreet()
		}
		added = append(added, f)
	}
	return added, nil
}

// CheckTemplate is Check, less the findings that filling in the object's ${VAR} tokens might clear.
func (s *Schema) CheckTemplate(obj object.Object) ([]Finding, error) {
	findings, err := s.Check(obj)
	if len(object.Variables(obj)) > 0 {
		findings = certain(findings, obj)
	}
	return findings, err
}

// certain keeps the findings that hold whatever the object's variables stand for.
func certain(findings []Finding, obj object.Object) []Finding {
	return slices.DeleteFunc(findings, func(f Finding) bool {
		switch {
		case f.fromRule:
			return true // it may read any field under its own, and report at another
		case f.cause == nil || f.rest != "" && f.Field != "" || f.cause.Type == field.ErrorTypeDuplicate:
			return false
		}
		var value any = obj
		for _, step := range f.Steps {
			value = Enter(value, step)
		}
		return len(object.Variables(value)) > 0
	})
}

// discreet is the message without any value, since a variable may be filled from a Secret.
func (f Finding) discreet() string {
	if f.cause == nil {
		return f.Message
	}
	cause := *f.cause
	if f.computed {
		cause.Detail = "a validation rule fails"
	} else if cause.Type == field.ErrorTypeTypeInvalid {
		cause.Detail = "wrong type or format"
	}
	return withoutValue(cause)
}

// identity is what stays the same about a finding while other parts of its object change.
type identity struct {
	place, detail string
	kind          field.ErrorType
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

func (f Finding) identity(obj object.Object, shape *object.Shape) (id identity) {
	var value any = obj
	for _, step := range f.Steps {
		_, inList := value.([]any)
		if value = Enter(value, step); inList {
			id.place, shape = id.place+string(object.Encode(shape.Key(value))), shape.Item()
		} else {
			id.place, shape = id.place+"."+step, shape.Field(step)
		}
	}
	id.place += f.rest
	switch {
	case f.cause == nil:
	case f.computed:
		id.detail = "computed"
	case f.cause.Type == field.ErrorTypeDuplicate && !f.fromRule:
		id.kind, id.detail = f.cause.Type, string(object.Encode(f.cause.BadValue))
	default:
		id.kind, id.detail = f.cause.Type, listIndex.ReplaceAllString(f.cause.Detail, "[]")
	}
	return id
}

// filler copies a document, with the live value in each field that has a variable.
type filler struct {
	// filled says that a variable was replaced, and open that one had no live value.
	filled, open bool
}

func (f *filler) object(doc, live object.Object, shape *object.Shape) object.Object {
	result := make(object.Object, len(doc))
	for key, value := range doc {
		result[key] = f.value(value, live[key], shape.Field(key))
	}
	return result
}

func (f *filler) value(doc, live any, shape *object.Shape) any {
	switch doc := doc.(type) {
	case object.Object:
		fields, _ := live.(object.Object)
		return f.object(doc, fields, shape)
	case []any:
		items, _ := live.([]any)
		result := slices.Clone(doc)
		for i, item := range doc {
			if len(object.Variables(item)) > 0 {
				result[i] = f.value(item, counterpart(item, items, shape), shape.Item())
			}
		}
		return result
	case string:
		if len(object.Variables(doc)) == 0 || live == doc {
			return doc
		}
		if live != nil {
			f.filled = true
			return live
		}
		f.open = true
	}
	return doc
}

// counterpart finds the live form of a list's item. Only a key tells it for sure:
// by position, Git's newer list would take the value of another item.
func counterpart(wanted any, live []any, list *object.Shape) any {
	key := list.Key(wanted)
	for _, item := range live {
		if object.Equal(item, wanted, nil) || key != nil && object.Equal(list.Key(item), key, nil) {
			return item
		}
	}
	return nil
}
