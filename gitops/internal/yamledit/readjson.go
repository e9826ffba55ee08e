package yamledit

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/reverser/reverser/internal/object"
)

// readJSON builds the nodes of a text that encoding/json has found valid. The
// YAML parser cannot do it: it rejects \/ and surrogate pairs.
func readJSON(text string) (*node, *Error) {
	return jsonValue(text, skipSpace(text, 0), 1)
}

func jsonValue(text string, at, depth int) (*node, *Error) {
	n := &node{start: at, content: at, body: at}
	switch text[at] {
	case '{', '[':
		if depth > maxDepth {
			return nil, tooDeep(countLines(text[:at]) + 1)
		}
		return n, jsonCollection(text, n, depth)
	case '"':
		n.quote, n.end = '"', quotedEnd(text, at)
		value := validUTF8(text[at+1 : n.end-1])
		if strings.Contains(value, `\`) {
			if err := json.Unmarshal([]byte(`"`+value+`"`), &value); err != nil {
				return nil, jsonError(text, at, err)
			}
		}
		n.value = strings.Clone(value)
	case 't':
		n.value, n.end = true, at+len("true")
	case 'f':
		n.value, n.end = false, at+len("false")
	case 'n':
		n.end = at + len("null")
	default:
		n.end = len(text) - len(strings.TrimLeft(text[at:], "+-.0123456789eE"))
		if whole, err := strconv.ParseInt(text[at:n.end], 10, 64); err == nil {
			n.value = whole
		} else if fraction, err := strconv.ParseFloat(text[at:n.end], 64); err == nil {
			n.value = number(fraction)
		} else {
			return nil, &Error{Syntax, countLines(text[:at]) + 1, "the number is too large; put it in quotes"}
		}
	}
	return n, nil
}

func jsonCollection(text string, n *node, depth int) (err *Error) {
	fields, items := object.Object{}, []any{}
	n.kind, n.flow = listNode, true
	if text[n.body] == '{' {
		n.kind = mapNode
	}
	at := skipSpace(text, n.body+1)
	for text[at] != '}' && text[at] != ']' {
		ent := entry{start: at, mark: at}
		if n.kind == mapNode {
			if ent.key, err = jsonValue(text, at, depth); err != nil {
				return err
			}
			ent.name, _ = ent.key.value.(string)
			ent.mark = skipSpace(text, ent.key.end) + 1
		}
		if ent.value, err = jsonValue(text, skipSpace(text, ent.mark), depth+1); err != nil {
			return err
		}
		if n.entries = append(n.entries, ent); n.kind == mapNode {
			fields[ent.name] = ent.value.value
		} else {
			items = append(items, ent.value.value)
		}
		if at = skipSpace(text, ent.value.end); text[at] == ',' {
			at = skipSpace(text, at+1)
		}
	}
	if n.value, n.end = items, at+1; n.kind == mapNode {
		n.value = fields
	}
	return nil
}
