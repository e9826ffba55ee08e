package yamledit

import (
	"cmp"
	"strings"
)

// flowValue returns the text for a node in or with brackets, from its body on.
// With spread, new JSON takes several lines.
func (e *editor) flowValue(n *node, want any, at place, spread bool) string {
	if n.holds(want) && !n.bare && len(n.entries) > 0 {
		return e.flowCollection(n, want, at)
	}
	if text, ok := e.restyle(n, want, at, 0, true); ok {
		return text
	}
	if spread {
		return at.spread(want, at.field, margin(e.text, n.body))
	}
	return at.inline(want, at.field, true)
}

func (e *editor) flowEntry(ent entry, want any, at place, spread bool) string {
	v := ent.value
	defer e.settle(v, want, at.shape)
	if e.unchanged(v, want, at.shape) {
		return e.text[ent.start:v.end]
	}
	head := e.text[ent.start:v.body]
	if v.tag != "" && !keepsTag(v, want) && !v.holds(want) {
		if head = e.text[ent.start:v.start]; v.anchor != "" {
			head += "&" + v.anchor + " "
		}
	}
	if strings.HasSuffix(head, ":") && !at.json || (v.body == v.end && !strings.HasSuffix(head, " ")) {
		head += " "
	}
	return head + e.flowValue(v, want, at, spread)
}

// gap is the text before, between or after the entries in brackets.
type gap struct {
	text string
	// trail is the comment on the line of the entry before, and lead all that
	// comes after that. Neither holds the comma.
	trail, lead string
	comma       bool
}

func newGap(text string) gap {
	g := gap{text: text}
	if at := skipGap(text, 0); byteAt(text, at) == ',' {
		g.comma = true
		if hasBreak(text[:at]) {
			text = text[:at] + text[at+1:]
		} else {
			text = text[at+1:]
		}
	}
	if g.lead = text; hasBreak(text) {
		end := lineEnd(text, 0)
		g.trail, g.lead = text[:end], text[end:]
	}
	return g
}

// split cuts a gap's lead into its comment and blank lines, and the white space before the entry.
func (g gap) split() (lines, space string) {
	lines = chopBreak(g.lead[:lineStart(g.lead, len(g.lead))])
	return lines, g.lead[len(lines):]
}

// flowLayout joins the entries of an edited collection. Between entries that were
// neighbours before, the text stays as it is.
type flowLayout struct {
	gaps []gap
	kept []bool
	// separator is the white space before a new entry, and newline what has to follow a comment.
	separator, newline string
	passed             int
}

func (e *editor) flowLayout(n *node, at place) *flowLayout {
	l := &flowLayout{separator: at.comma[1:]}
	end := n.body + 1
	for _, ent := range n.entries {
		l.gaps, end = append(l.gaps, newGap(e.text[end:ent.start])), ent.value.end
	}
	l.gaps = append(l.gaps, newGap(e.text[end:n.end-1]))
	if _, space := l.gaps[len(n.entries)-1].split(); len(n.entries) > 1 || hasBreak(space) {
		l.separator = space
	}
	if l.newline = l.separator; !hasBreak(l.newline) && hasComment(e.text[n.body:n.end]) {
		l.newline = at.eol + margin(e.text, n.body) + at.unit
	}
	return l
}

// between returns the text from one slot to the next, given their old indexes.
// The opening bracket has no slot before it, and the closing one none after.
func (l *flowLayout) between(before, after int, opening, closing bool) string {
	last := len(l.gaps) - 1
	behind := none
	if opening || before != none {
		behind = before + 1
	}
	if closing {
		after = last
	}
	if behind != none && behind == after {
		return l.gaps[after].text
	}
	var comma, comments string
	if !opening && (!closing || l.gaps[last].comma) {
		comma = ","
	}
	if behind != none {
		comments = l.gaps[behind].trail
	}
	for ; l.passed < after; l.passed++ {
		if lines, _ := l.gaps[l.passed].split(); !l.kept[l.passed] {
			comments += lines
		}
	}
	space := l.separator
	if after != none {
		lines, own := l.gaps[after].split()
		if comments += lines; after > 0 || hasBreak(own) {
			space = own
		}
	}
	if opening {
		_, space = l.gaps[0].split()
		if closing {
			_, space = l.gaps[last].split()
		}
	}
	if hasComment(comments) && !hasBreak(space) {
		space = cmp.Or(l.newline, space)
	}
	if opening && closing && !hasComment(comments) {
		return ""
	}
	return comma + comments + space
}

func (e *editor) flowCollection(n *node, want any, at place) string {
	l := e.flowLayout(n, at)
	spread := at.json && hasBreak(l.separator)
	slots := e.plan(n, want, at, func(ent entry, want any, at place) string { return e.flowEntry(ent, want, at, spread) })
	l.kept = takenBy(origins(slots), len(n.entries))

	var b strings.Builder
	b.WriteByte(e.text[n.body])
	before := none
	for j, s := range slots {
		b.WriteString(l.between(before, s.old, j == 0, false))
		if before = s.old; s.old == none {
			s.text = newFlowEntry(n, s, at, spread, margin(l.separator, len(l.separator)))
		}
		// The colon of a key without a value would run into a new comma or bracket.
		if b.WriteString(s.text); s.old != none && n.entries[s.old].mark == n.entries[s.old].start+len(s.text) &&
			strings.HasSuffix(s.text, ":") && !hasSuccessor(slots, j, len(n.entries)) {
			b.WriteByte(' ')
		}
	}
	b.WriteString(l.between(before, none, len(slots) == 0, true))
	b.WriteByte(e.text[n.end-1])
	return b.String()
}

// hasSuccessor says whether a slot is followed by what followed it before.
func hasSuccessor(slots []slot, j, entries int) bool {
	if j+1 == len(slots) {
		return slots[j].old+1 == entries
	}
	return slots[j].old+1 == slots[j+1].old
}

func newFlowEntry(n *node, s slot, at place, spread bool, margin string) string {
	key := ""
	if n.kind == mapNode {
		key, at.field = at.adding(n, s.name).flowKey(s.name), s.name
	} else if text, ok := quotedLike(n, s.want); ok {
		return text
	}
	if spread {
		return key + at.spread(s.want, at.field, margin)
	}
	return key + at.inline(s.want, at.field, true)
}
