package yamledit

import (
	"slices"
	"strings"
)

// style is how a file lays out its text.
type style struct {
	eol        string
	indent     int // of a map under its key
	listIndent int // of a dash under its key
	dashWidth  int // from a dash to its item
	quote      byte
	// sorted documents, such as kubectl's output, have all their keys in alphabetical order.
	sorted bool

	json         bool
	unit         string // one level of JSON indentation
	colon, comma string
}

var defaultStyle = style{eol: "\n", indent: 2, dashWidth: 2, quote: '"', unit: "  ", colon: ": ", comma: ", "}

func (s style) order(field string) order {
	if s.sorted {
		return nil
	}
	return orderFor(field)
}

// votes count how often each width occurs.
type votes map[int]int

func (v votes) winner(otherwise int) int {
	best := otherwise
	for width, count := range v {
		if count > v[best] || (count == v[best] && best != otherwise && width < best) {
			best = width
		}
	}
	return best
}

// survey gathers the evidence for a style.
type survey struct {
	indent, listIndent, dashWidth, quote votes
}

func newSurvey() survey { return survey{votes{}, votes{}, votes{}, votes{}} }

// add counts what a node's own entries show.
func (v survey) add(text string, n *node) {
	if n.quote == '"' || n.quote == '\'' {
		v.quote[int(n.quote)]++
	}
	if !n.isBlockCollection() {
		return
	}
	for _, ent := range n.entries {
		if !ent.value.isBlockCollection() {
			continue
		}
		switch width := column(text, ent.value.body) - column(text, ent.start); {
		case n.kind == listNode:
			if !hasBreak(text[ent.start:ent.value.body]) {
				v.dashWidth[width]++
			}
		case ent.value.kind == listNode:
			v.listIndent[width]++
		default:
			v.indent[width]++
		}
	}
}

func (v survey) apply(s style) style {
	s.indent, s.listIndent = max(v.indent.winner(s.indent), 1), v.listIndent.winner(s.listIndent)
	s.dashWidth = max(v.dashWidth.winner(s.dashWidth), 2)
	if v.quote['\''] > v.quote['"'] {
		s.quote = '\''
	}
	return s
}

// within lets a collection's own entries overrule the document, for files of mixed style.
func (s style) within(text string, n *node) style {
	v := newSurvey()
	v.add(text, n)
	return v.apply(s)
}

// maxSurveyed bounds how many other documents are parsed to learn how lists are indented.
const maxSurveyed = 8

// styleOf finds the style of a chunk whose root is a map.
func (f *File) styleOf(index int, root *node) style {
	text := f.chunks[index].text
	v := newSurvey()
	root.walk(func(n *node) { v.add(text, n) })
	for i := max(index-maxSurveyed/2, 0); i < min(index+maxSurveyed/2, len(f.chunks)) && len(v.listIndent) == 0; i++ {
		if other := &f.chunks[i]; i != index && other.value != nil && !other.json {
			other.root().walk(func(n *node) { v.add(other.text, n) })
		}
	}
	s := v.apply(defaultStyle)
	s.eol = lineEnding(text)
	sorted, telling := sortedKeys(root, topLevel)
	s.sorted = sorted && telling > 1
	s.json = f.chunks[index].json
	if root.flow && len(root.entries) > 0 && root.entries[0].key != nil && root.entries[0].key.quote == '"' {
		s.learnJSON(text, root)
	}
	return s
}

func (s *style) learnJSON(text string, root *node) {
	s.json = true
	first := root.entries[0]
	if colon := text[first.key.end:first.value.start]; strings.Trim(colon, " \t") == ":" {
		s.colon = colon
	}
	if hasBreak(text[root.body:first.start]) {
		s.unit = strings.TrimPrefix(margin(text, first.start), margin(text, root.body))
	}
	if s.colon == ":" {
		s.comma = ","
	}
}

// sortedKeys says whether all maps are sorted, and how many of them are so against the usual order.
func sortedKeys(n *node, field string) (sorted bool, telling int) {
	if n.kind == mapNode {
		keys := n.keys()
		if !slices.IsSorted(keys) {
			return false, 0
		}
		if !slices.IsSortedFunc(keys, orderFor(field).compare) {
			telling++
		}
	}
	for _, ent := range n.entries {
		if n.kind == mapNode {
			field = ent.name
		}
		ok, count := sortedKeys(ent.value, field)
		if !ok {
			return false, 0
		}
		telling += count
	}
	return true, telling
}

// keys returns the keys that a map writes out.
func (n *node) keys() []string {
	keys := make([]string, 0, len(n.entries))
	for _, ent := range n.entries {
		if !ent.merge {
			keys = append(keys, ent.name)
		}
	}
	return keys
}
