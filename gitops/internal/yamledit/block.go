package yamledit

import (
	"fmt"
	"slices"
	"strings"
)

// document returns the chunk's text, edited to mean want.
func (e *editor) document(root *node, want any, at place) string {
	switch {
	case root.flow:
		return e.text[:root.body] + e.flowValue(root, want, at, at.json && len(root.entries) == 0) + e.text[root.end:]
	case size(want) == 0:
		head, rest := e.text[:root.body], e.text[lineEnd(e.text, root.end):]
		if e.chunk.line == 1 && at.eol != "\r" && strings.TrimSpace(head) == "" && strings.Trim(head+rest, " \t\r\n") != "" {
			// kubectl takes a file that opens with a brace for JSON, which the rest is not.
			head = "---" + at.eol + head
		}
		return head + "{}" + rest
	}
	from := lineStart(e.text, root.body)
	return e.text[:from] + chopBreak(e.blockCollection(root, want, at, "")) + e.text[lineEnd(e.text, root.end):]
}

// row is an entry of a block collection with the lines between it and its neighbours.
type row struct {
	loose string // blank lines, and comments that stand apart
	head  string // the comments right above it
	eol   string
	foot  string // the comments below it that are indented deeper
}

// rows divides up the lines around a collection's entries. Those above the first are given.
func (e *editor) rows(n *node, above string, indent int, eol string) []row {
	rows := make([]row, len(n.entries))
	for i, ent := range n.entries {
		gap := lines(above)
		foot := 0
		for ; i > 0 && foot < len(gap) && isComment(gap[foot]) && indentOf(gap[foot]) > indent; foot++ {
			rows[i-1].foot += gap[foot]
		}
		head := len(gap)
		for head > foot && isComment(gap[head-1]) {
			head--
		}
		rows[i] = row{loose: strings.Join(gap[foot:head], ""), head: strings.Join(gap[head:], ""), eol: eol}
		end := lineEnd(e.text, ent.value.end)
		if next := nextLine(e.text, end); next > end {
			rows[i].eol = e.text[end:next]
		}
		if i+1 < len(n.entries) {
			above = e.text[nextLine(e.text, end):lineStart(e.text, n.entries[i+1].start)]
		}
	}
	return rows
}

// blockCollection returns whole lines for a collection, and for the comment lines above it.
func (e *editor) blockCollection(n *node, want any, at place, above string) string {
	indent := column(e.text, n.body)
	at.style = at.within(e.text, n)
	slots := e.plan(n, want, at, func(ent entry, want any, at place) string { return e.blockEntry(n, ent, want, at) })
	rows := e.rows(n, above, indent, at.eol)
	from := origins(slots)
	kept, fixed := takenBy(from, len(rows)), inOrder(from)

	var b strings.Builder
	passed := 0
	// Comments on lines of their own stay when their entry goes, and follow it when it moves.
	passTo := func(end int) {
		for ; passed < end; passed++ {
			if b.WriteString(rows[passed].loose); !kept[passed] {
				b.WriteString(rows[passed].head + rows[passed].foot)
			}
		}
	}
	for j, s := range slots {
		switch {
		case s.old != none:
			if fixed[j] != none {
				passTo(s.old + 1)
			}
			r := rows[s.old]
			b.WriteString(r.head + spaces(indent) + s.text + r.eol + r.foot)
		case n.kind == mapNode:
			b.WriteString(spaces(indent) + at.adding(n, s.name).pair(s.name, s.want, indent) + at.eol)
		default:
			b.WriteString(spaces(indent) + newItem(n, s.want, at, indent) + at.eol)
		}
	}
	passTo(len(rows))
	return b.String()
}

// newItem writes an item like its neighbours, if they are all quoted or all in braces.
func newItem(list *node, want any, at place, indent int) string {
	dash := "-" + spaces(at.dashWidth-1)
	if text, ok := quotedLike(list, want); ok && !strings.Contains(text, `\n`) {
		return dash + text
	}
	if !slices.ContainsFunc(list.entries, func(ent entry) bool { return !ent.value.flow || len(ent.value.entries) == 0 }) && size(want) > 0 {
		return dash + at.inline(want, at.field, false)
	}
	return at.item(want, at.field, indent)
}

func origins(slots []slot) []int {
	from := make([]int, len(slots))
	for j, s := range slots {
		from[j] = s.old
	}
	return from
}

// blockEntry returns an entry's text up to the end of its last line, edited to hold want.
func (e *editor) blockEntry(parent *node, ent entry, want any, at place) string {
	v := ent.value
	defer e.settle(v, want, at.shape)
	rest := e.text[v.end:lineEnd(e.text, v.end)]
	switch {
	case e.unchanged(v, want, at.shape):
		if v.block != nil {
			return e.verbatim(parent, ent) + e.fenceFor(v.block.indent, v.block.keep)
		}
		return e.verbatim(parent, ent)
	case v.holds(want) && !v.flow:
		return e.nested(ent, want, at)
	case v.holds(want) && len(v.entries) > 0:
		return e.text[ent.start:v.body] + e.flowValue(v, want, at, false) + rest
	}
	indent := column(e.text, parent.body)
	if text, ok := e.restyle(v, want, at, indent, false); ok {
		return e.text[ent.start:v.body] + text + rest
	}
	return e.replace(ent, want, at, indent)
}

// nested edits a block collection in its entry.
func (e *editor) nested(ent entry, want any, at place) string {
	v := ent.value
	if !hasBreak(e.text[ent.mark:v.body]) {
		// The first entry shares its line with a dash, and whatever is first now takes that place.
		body := e.blockCollection(v, want, at, "")
		if size(want) > 0 {
			return e.text[ent.start:v.body] + chopBreak(body[skipSpace(body, 0):])
		}
		return e.text[ent.start:v.body] + at.inline(want, "", false) + below(at.eol, body)
	}
	opening := ent.mark
	if v.content > v.start {
		opening = v.content
	}
	end, next := lineEnd(e.text, opening), nextLine(e.text, opening)
	body := e.blockCollection(v, want, at, e.text[next:lineStart(e.text, v.body)])
	if size(want) > 0 {
		return e.text[ent.start:next] + chopBreak(body)
	}
	return e.text[ent.start:opening] + " " + at.inline(want, "", false) + e.text[opening:end] + below(e.text[end:next], body)
}

func below(eol, lines string) string {
	if lines == "" {
		return ""
	}
	return eol + chopBreak(lines)
}

// replace writes an entry's value anew. Its anchor and its comments stay.
func (e *editor) replace(ent entry, want any, at place, indent int) string {
	v, key := ent.value, e.text[ent.start:ent.mark]
	comment, more := e.comments(ent)
	if ent.key == nil && size(want) > 0 && v.anchor == "" && comment+more == "" {
		return at.item(want, at.field, indent)
	}
	head, body := at.value(want, at.field, indent, ent.key == nil)
	oneLine := v.block == nil && !v.isBlockCollection() && v.body < v.end
	if oneLine && body == "" && keepsTag(v, want) {
		if byteAt(e.text, v.end) == '#' {
			head += " "
		}
		return e.text[ent.start:v.body] + head[1:] + e.text[v.end:lineEnd(e.text, v.end)]
	}
	if v.anchor != "" {
		key += " &" + v.anchor
	}
	if more != "" && head != "" && body != "" {
		// Comment lines under the header of a block would become its content.
		head, body = " "+at.inline(want, at.field, false), ""
	}
	if head == "" && comment != "" {
		// No tab may follow a dash or the colon of an explicit key.
		text := skipBlanks(comment, 0)
		comment = spaces(text) + comment[text:]
	}
	return key + head + comment + more + body
}

// comments returns the comment that belongs on an entry's first line, and any
// others from between its key and value, as lines of their own.
func (e *editor) comments(ent entry) (first, more string) {
	v := ent.value
	gaps := []string{e.text[ent.mark:v.start], e.text[v.content:v.body]}
	if v.block != nil {
		gaps = append(gaps, e.text[v.block.headerEnd:lineEnd(e.text, v.block.headerEnd)])
	} else if !v.isBlockCollection() {
		gaps = append(gaps, e.text[v.end:lineEnd(e.text, v.end)])
	}
	for _, gap := range gaps {
		for i, line := range lines(gap) {
			switch line = chopBreak(line); {
			case !isComment(line):
			case i > 0 || first != "":
				more += lineEnding(e.text) + line
			case line[0] == '#':
				first = " " + line
			default:
				first = line
			}
		}
	}
	return first, more
}

// A block scalar has no closing mark, so it swallows the blank lines and deeply
// indented comments that an edit brings next to it. A fence marks its end with a
// byte that YAML forbids, and closeFences moves such lines out of its reach.
const fenceFormat = "\x00%d %t"

func (e *editor) fenceFor(indent int, keep bool) string {
	if !e.fence {
		return ""
	}
	return fmt.Sprintf(fenceFormat, indent, keep)
}

func closeFences(text string) string {
	var out []string
	indent, keep, open := 0, false, false
	for _, line := range lines(text) {
		end := lineEnd(line, 0)
		switch fence := strings.IndexByte(line, 0); {
		case fence >= 0:
			_, err := fmt.Sscanf(line[fence:end], fenceFormat, &indent, &keep)
			line, open = line[:fence]+line[end:], err == nil
		case !open:
		case isBlank(line) && keep:
			line = ""
		case isBlank(line):
			if end > indent || strings.Contains(line, "\t") {
				line = line[end:]
			}
		default:
			if open = false; isComment(line) && indentOf(line) >= indent {
				line = spaces(indent-2) + line[skipBlanks(line, 0):]
			}
		}
		out = append(out, line)
	}
	return strings.Join(out, "")
}
