package gitops

import (
	"encoding/json"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"
)

// The bounds of each side of a refusal's difference.
const (
	differenceLines = 12
	differenceWidth = 200
)

// refusals describes the first few of a note's refused edits.
func (n note) refusals(limit int) (list []Refusal) {
	for _, r := range n.Refused[:min(len(n.Refused), limit)] {
		refusal := Refusal{
			Object: identityOf(n.Object).String(), Type: n.Object.Type.Key(), Field: r.Field,
			Code: r.Cause.Code, File: r.Cause.File, Line: r.Cause.Line, Message: r.Cause.Message,
		}
		if r.Window.Actor != nil {
			refusal.Username = r.Window.Actor.Username
		}
		// What Git keeps encrypted is somebody's secret, whatever its type.
		if r.Whole == nil && r.Cause.Code != codeEncrypted {
			refusal.Difference = differenceOf(valueLines(r.Before), valueLines(r.After))
		}
		list = append(list, refusal)
	}
	return list
}

func valueLines(raw json.RawMessage) []string {
	var text string
	if len(raw) == 0 || string(raw) == "null" {
		return nil
	}
	if json.Unmarshal(raw, &text) != nil {
		converted, _ := yaml.JSONToYAML(raw) // the store has read it as JSON
		text = string(converted)
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

// differenceOf leaves out the lines that both values begin and end with, since a value can be a whole file.
func differenceOf(before, after []string) string {
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before, after = before[1:], after[1:]
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	return marked("-", before) + marked("+", after)
}

func marked(sign string, lines []string) string {
	var text strings.Builder
	for _, line := range lines[:min(len(lines), differenceLines)] {
		fmt.Fprintf(&text, "%s %s\n", sign, shorten(line, differenceWidth))
	}
	if more := len(lines) - differenceLines; more > 0 {
		fmt.Fprintf(&text, "%s … and %d more\n", sign, more)
	}
	return text.String()
}
