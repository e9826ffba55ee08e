package crdcheck

import (
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reverser/reverser/internal/object"
)

// maxMessage keeps a finding on a large value to a readable length.
const maxMessage = 1000

// Finding is one reason for the server to reject an object.
type Finding struct {
	// Field and Message are in the server's words. Field is empty for the object as a whole.
	Field, Message string
	// Steps are the map keys and decimal list indexes that lead to the field, as far as the object has it.
	Steps []string

	// rest is the part of Field that the object does not have.
	rest string
	// cause is nil for an unknown field.
	cause *field.Error
	// fromRule marks the findings of CEL, and computed those among them whose text is not fixed.
	fromRule, computed bool
}

func (f Finding) String() string {
	if f.Field == "" {
		return f.Message
	}
	return f.Field + ": " + f.Message
}

func unknownField(obj object.Object, path string) Finding {
	f := Finding{Field: path, Message: "unknown field"}
	f.Steps, f.rest = resolve(obj, path)
	return f
}

// fieldInText matches the failures that name their field only in their text: of an
// anyOf, oneOf, allOf or not, and of a number's format.
var fieldInText = regexp.MustCompile(`^"(.*)" must (?:not )?validate |^Checked value must be of type .* in (.*)$`)

func findingOf(obj object.Object, err *field.Error) Finding {
	f := Finding{Field: strings.TrimPrefix(err.Field, "."), Message: err.ErrorBody(), cause: err}
	if f.Field == (*field.Path)(nil).String() {
		f.Field = ""
		if match := fieldInText.FindStringSubmatch(err.Detail); match != nil {
			f.Field = match[1] + match[2]
		}
	}
	if len(f.Message) > maxMessage {
		f.Message = withoutValue(*err)
	}
	if len(f.Message) > maxMessage {
		f.Message = strings.ToValidUTF8(f.Message[:maxMessage], "") + "…"
	}
	f.Steps, f.rest = resolve(obj, f.Field)
	return f
}

func withoutValue(err field.Error) string {
	err.BadValue = field.OmitValueType{}
	return err.ErrorBody()
}

// resolve reads a path with the object's help. The libraries write a key as .key or
// as [key] and escape nothing, so the text alone does not say where a key ends.
func resolve(value any, path string) (steps []string, rest string) {
	for rest = "." + path; rest != ""; {
		step, after, found := firstStep(value, rest)
		if !found {
			break
		}
		steps, rest, value = append(steps, step), after, Enter(value, step)
	}
	return steps, rest
}

func firstStep(value any, path string) (step, rest string, found bool) {
	// The longest key that fits is the likeliest: a.b/c rather than a.
	for end := len(path); end > 1; end-- {
		if end < len(path) && path[end] != '.' && path[end] != '[' {
			continue
		}
		if step = path[1:end]; path[0] == '[' {
			step = strings.TrimSuffix(step, "]")
		}
		switch value := value.(type) {
		case object.Object:
			_, found = value[step]
		case []any:
			i, err := strconv.Atoi(step)
			found = err == nil && i >= 0 && i < len(value)
		}
		if found {
			return step, path[end:], true
		}
	}
	return "", path, false
}

// Enter returns what one of a finding's steps leads to, or nil.
func Enter(value any, step string) any {
	switch value := value.(type) {
	case object.Object:
		return value[step]
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(value) {
			return value[i]
		}
	}
	return nil
}
