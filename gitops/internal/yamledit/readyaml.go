package yamledit

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"

	"github.com/reverser/reverser/internal/object"
)

// nodeWeight is what a node counts for beside its text when aliases are expanded.
const nodeWeight = 24

// reader turns the parser's nodes, which know only where they start, into nodes
// with extents and with the values that kubectl gives them.
type reader struct {
	text              string
	anchors           map[*yaml.Node]*node
	budget, expansion int
	// The last position looked up. Nodes come in order, so the text is walked once.
	line, column, offset int
}

// surroundings are what a node's parent knows about it.
type surroundings struct {
	after  int // the offset after the colon or dash before it
	indent int // the column of the nearest block collection
	depth  int
	flow   bool
	key    bool
}

var endMarker = regexp.MustCompile(`\n\.\.\.\s`)

func unmarshal(text string) (*yaml.Node, error) {
	// kubectl stops at an end marker, and this parser would look beyond it.
	if strings.Contains(text, "\n...") {
		if at := endMarker.FindStringIndex(text); at != nil {
			text = text[:at[1]]
		}
	}
	var doc yaml.Node
	err := yaml.Unmarshal([]byte(strings.ReplaceAll(validUTF8(text), "\r\n", "\n")), &doc)
	return &doc, err
}

func readYAML(text string, budget int) (root *node, expansion int, failure *Error) {
	if strings.Trim(text, " \r\n") == "" {
		return nil, 0, nil
	}
	doc, err := unmarshal(text)
	if err != nil {
		return nil, 0, syntaxError(text, err)
	}
	if len(doc.Content) == 0 {
		return nil, 0, nil
	}
	r := &reader{text: text, budget: budget, anchors: map[*yaml.Node]*node{}, line: 1, column: 1}
	if root, failure = r.node(doc.Content[0], surroundings{indent: -1, depth: 1}); failure != nil {
		return nil, 0, failure
	}
	return root, r.expansion, r.leftOver(root)
}

const strayText = "this text is not part of the document above it; check the indentation and brackets"

// leftOver reports text after the root, as when only the first line is indented.
// kubectl ignores such text, so it is an error only if the object is incomplete without it.
func (r *reader) leftOver(root *node) *Error {
	obj, ok := root.value.(object.Object)
	at := skipGap(r.text, root.end)
	if !ok || at == len(r.text) || strings.HasPrefix(r.text[at:], "...") ||
		(obj["apiVersion"] != nil && obj["kind"] != nil && obj["metadata"] != nil) {
		return nil
	}
	return &Error{Syntax, countLines(r.text[:at]) + 1, strayText}
}

// locate turns the parser's line and character column into an offset.
func (r *reader) locate(y *yaml.Node) int {
	if y.Line < r.line || (y.Line == r.line && y.Column < r.column) {
		r.line, r.column, r.offset = 1, 1, 0
	}
	for ; r.line < y.Line; r.line++ {
		r.offset, r.column = nextLine(r.text, r.offset), 1
	}
	for ; r.column < y.Column; r.column++ {
		r.offset += runeLen(r.text[r.offset:])
	}
	return r.offset
}

func (r *reader) fail(code Code, n *node, message string) *Error {
	return &Error{code, countLines(r.text[:n.start]) + 1, message}
}

func (r *reader) node(y *yaml.Node, in surroundings) (*node, *Error) {
	n := &node{anchor: y.Anchor, linked: y.Anchor != "", weight: nodeWeight + len(y.Value), flow: y.Style&yaml.FlowStyle != 0}
	r.properties(y, n, in)
	var err *Error
	switch {
	case y.Kind == yaml.AliasNode:
		err = r.alias(y, n)
	case y.Kind == yaml.ScalarNode:
		err = r.scalar(y, n, in)
	case in.depth > maxDepth:
		n.height = 1
	case y.Kind == yaml.MappingNode:
		err = r.mapping(y, n, in)
	default:
		err = r.list(y, n, in)
	}
	if err == nil && in.depth+n.height-1 > maxDepth {
		err = tooDeep(countLines(r.text[:n.start]) + 1)
	}
	if y.Anchor != "" {
		r.anchors[y] = n
	}
	return n, err
}

// properties finds a node's start, and steps over its anchor and tag.
func (r *reader) properties(y *yaml.Node, n *node, in surroundings) {
	anchored, tagged := y.Anchor != "", y.Style&yaml.TaggedStyle != 0
	empty := y.Kind == yaml.ScalarNode && y.Value == "" && y.Style&^yaml.TaggedStyle == 0
	if empty && !anchored && !tagged && !r.onlyBareTag(y, in.after) {
		// The parser places a missing value at whatever comes next.
		if at := skipBlanks(r.text, in.after); byteAt(r.text, at) == ',' {
			in.after = at
		}
		n.start, n.content, n.body = in.after, in.after, in.after
		return
	}
	n.start = r.locate(y)
	n.content, n.body = n.start, n.start
	for {
		switch c := byteAt(r.text, n.body); {
		case c == '&' && anchored:
			n.content, anchored = min(n.body+1+len(y.Anchor), len(r.text)), false
		// The parser does not report the tag "!", which makes a scalar a string.
		case c == '!' && n.tag == "" && (tagged || r.ownsBareTag(y, n.body)):
			n.content, n.tag = tokenEnd(r.text, n.body), "!"
			if tagged {
				n.tag = y.Tag
			}
		default:
			if empty {
				n.body = n.content
			}
			return
		}
		n.body = skipGap(r.text, n.content)
	}
}

// onlyBareTag says whether an empty scalar is written as a lone !, which makes it the empty string.
func (r *reader) onlyBareTag(y *yaml.Node, after int) bool {
	at := skipGap(r.text, after)
	return byteAt(r.text, at) == '!' && r.locate(y) == at && r.ownsBareTag(y, at)
}

// ownsBareTag says whether a lone ! belongs to a node, and not to its first key.
func (r *reader) ownsBareTag(y *yaml.Node, at int) bool {
	first := y.Kind == yaml.MappingNode && len(y.Content) > 0 && y.Content[0].Line == y.Line && y.Content[0].Column == y.Column
	return tokenEnd(r.text, at) == at+1 && !first
}

func (r *reader) alias(y *yaml.Node, n *node) *Error {
	n.kind, n.target, n.linked = aliasNode, r.anchors[y.Alias], true
	if n.target == nil {
		return r.fail(AliasBomb, n, "an alias stands for a value that contains it, so it never ends; write the value out")
	}
	n.end = min(n.body+1+len(y.Value), len(r.text))
	n.value, n.weight, n.height = n.target.value, n.target.weight, n.target.height
	if r.expansion += n.weight; r.expansion > r.budget {
		return r.fail(AliasBomb, n, "aliases expand to more than 32 MiB (an alias bomb); use fewer nested aliases")
	}
	return nil
}

func (r *reader) scalar(y *yaml.Node, n *node, in surroundings) *Error {
	switch {
	case y.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		n.quote, n.end = byteAt(r.text, n.body), quotedEnd(r.text, n.body)
	case y.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		n.quote = byteAt(r.text, n.body)
		n.block, n.end = blockExtent(r.text, n.body, in.indent)
	default:
		n.end = plainEnd(r.text, n.body, y.Value)
	}
	value, problem := scalarValue(y.Value, n.tag, n.quote != 0)
	if fraction, ok := value.(float64); ok && !in.key {
		if value = number(fraction); !finite(fraction) {
			problem = "JSON has no infinite or undefined numbers; put the value in quotes"
		}
	}
	if n.value = value; problem != "" {
		return r.fail(Syntax, n, problem)
	}
	return nil
}

// open prepares for a collection's entries and returns their surroundings.
func (r *reader) open(n *node, bracket byte, in surroundings) surroundings {
	n.end, n.height = n.body, 1
	switch {
	case !n.flow:
		in.indent = column(r.text, n.body)
	case byteAt(r.text, n.body) == bracket:
		n.end++
	default:
		n.bare = true
	}
	return surroundings{indent: in.indent, depth: in.depth + 1, flow: n.flow}
}

// next returns where the token after the entries so far starts.
func (r *reader) next(n *node) int {
	at := skipGap(r.text, n.end)
	if n.flow && byteAt(r.text, at) == ',' {
		at = skipGap(r.text, at+1)
	}
	return at
}

func (r *reader) close(n *node) {
	if n.flow && !n.bare {
		n.end = min(r.next(n)+1, len(r.text))
	}
}

func (n *node) add(ent entry) {
	n.entries, n.end = append(n.entries, ent), ent.value.end
	for _, child := range []*node{ent.key, ent.value} {
		if child != nil {
			n.linked, n.weight, n.height = n.linked || child.linked, n.weight+child.weight, max(n.height, child.height+1)
		}
	}
}

func (r *reader) list(y *yaml.Node, n *node, in surroundings) (err *Error) {
	n.kind, n.entries, in = listNode, make([]entry, 0, len(y.Content)), r.open(n, '[', in)
	items := make([]any, len(y.Content))
	for i, child := range y.Content {
		ent := entry{start: r.next(n)}
		if ent.mark = ent.start; !n.flow {
			ent.mark = min(ent.start+1, len(r.text))
		}
		in.after = ent.mark
		if ent.value, err = r.node(child, in); err != nil {
			return err
		}
		items[i] = ent.value.value
		n.add(ent)
	}
	n.value = items
	r.close(n)
	return nil
}

func (r *reader) mapping(y *yaml.Node, n *node, in surroundings) *Error {
	n.kind, n.entries, in = mapNode, make([]entry, 0, len(y.Content)/2), r.open(n, '{', in)
	fields := make(object.Object, len(y.Content)/2)
	for pair := range slices.Chunk(y.Content, 2) {
		ent, err := r.pair(pair[0], pair[1], r.next(n), in)
		if err != nil {
			return err
		}
		if n.add(ent); !ent.merge {
			fields[ent.name] = ent.value.value
			continue
		}
		// For kubectl the later entry wins, even a << over a key that is written out.
		for _, source := range slices.Backward(ent.value.sources()) {
			inherited, ok := source.value.(object.Object)
			if !ok {
				return r.fail(Syntax, source, "<< takes a map or a list of maps")
			}
			maps.Copy(fields, inherited)
		}
	}
	n.value = fields
	r.close(n)
	return nil
}

func (r *reader) pair(key, value *yaml.Node, start int, in surroundings) (ent entry, err *Error) {
	ent = entry{start: start, mark: -1}
	if in.after, in.key = start, true; byteAt(r.text, start) == '?' {
		in.after++
	}
	if ent.key, err = r.node(key, in); err != nil {
		return ent, err
	}
	var ok bool
	if ent.name, ok = keyName(ent.key.value); !ok {
		return ent, r.fail(Syntax, ent.key, "a key must be a string, number or boolean; if this is a template, render it first")
	}
	ent.merge = key.Kind == yaml.ScalarNode && key.Value == "<<" &&
		(ent.key.tag == "!!merge" || ent.key.tag == "!" || (ent.key.tag == "" && ent.key.quote == 0))
	in.after, in.key = ent.key.end, false
	if colon := skipGap(r.text, ent.key.end); byteAt(r.text, colon) == ':' && (in.flow || tokenEnd(r.text, colon) == colon+1) {
		ent.mark, in.after = colon+1, colon+1
	}
	ent.value, err = r.node(value, in)
	return ent, err
}

func tokenEnd(text string, at int) int {
	for at < len(text) && text[at] != ' ' && text[at] != '\t' && breakAt(text, at) == 0 {
		at++
	}
	return at
}

func quotedEnd(text string, start int) int {
	quote := byteAt(text, start)
	for i := start + 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote == '"', c == '\'' && quote == c && byteAt(text, i+1) == c:
			i++
		case c == quote:
			return i + 1
		}
	}
	return len(text)
}

// plainEnd relies on a plain scalar's text and value differing only in white space.
func plainEnd(text string, at int, value string) int {
	if strings.HasPrefix(text[at:], value) {
		return at + len(value)
	}
	for i := skipSpace(value, 0); i < len(value); i = skipSpace(value, i+runeLen(value[i:])) {
		at = skipSpace(text, at)
		at += runeLen(text[at:])
	}
	return at
}

func blockExtent(text string, start, parent int) (b *blockScalar, end int) {
	b = &blockScalar{headerEnd: min(start+1, len(text))}
	for ; strings.IndexByte("+-123456789", byteAt(text, b.headerEnd)) >= 0; b.headerEnd++ {
		if c := text[b.headerEnd]; c == '+' {
			b.keep = true
		} else if c != '-' {
			b.indent = max(parent, 0) + int(c-'0')
		}
	}
	first := nextLine(text, b.headerEnd)
	if b.indent == 0 {
		b.indent = max(parent+1, 1)
		for at := first; at < len(text); at = nextLine(text, at) {
			indent := indentOf(text[at:])
			if b.indent = max(b.indent, indent); breakAt(text, at+indent) == 0 {
				break
			}
		}
	}
	end = lineEnd(text, b.headerEnd)
	for at := first; at < len(text); at = nextLine(text, at) {
		line := text[at:lineEnd(text, at)]
		if indent := indentOf(line); indent < b.indent && indent < len(line) {
			break
		}
		if b.keep || len(line) > b.indent {
			end = at + len(line)
		}
	}
	return b, end
}
