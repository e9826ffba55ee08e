package yamledit

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/reverser/reverser/internal/object"
)

// Update makes a document mean want, and changes as little text as it can. The
// shape, which may be nil, says how list items are matched and which values are
// quantities. A refusal is an *Error.
func (f *File) Update(doc int, want object.Object, shape *object.Shape) (*File, error) {
	h, err := f.home(doc)
	if err != nil {
		return nil, err
	}
	if want = canonical(want); object.Equal(f.Document(doc).Value, want, shape) {
		return f, nil
	}
	if len(h.items) == 0 {
		return f.rewrite(h.chunk, want, shape)
	}
	for range h.items {
		shape = &object.Shape{Fields: map[string]*object.Shape{"items": {Items: shape}}}
	}
	return f.rewrite(h.chunk, editItems(f.chunks[h.chunk].value, h.items, func(list object.Object, items []any, i int) []any {
		old, _ := items[i].(object.Object)
		implied := impliedType(old, list)
		if items[i] = want; implied != nil && want["kind"] == implied["kind"] && want["apiVersion"] == implied["apiVersion"] {
			bare := maps.Clone(want)
			delete(bare, "kind")
			delete(bare, "apiVersion")
			items[i] = bare
		}
		return items
	}), shape)
}

// editItems returns a copy of a List in which change has edited the items around the one at path.
func editItems(value any, path []int, change func(list object.Object, items []any, i int) []any) object.Object {
	list, _ := value.(object.Object)
	items, _ := list["items"].([]any)
	list, items = maps.Clone(list), slices.Clone(items)
	if len(path) == 1 {
		items = change(list, items, path[0])
	} else {
		items[path[0]] = editItems(items[path[0]], path[1:], change)
	}
	list["items"] = items
	return list
}

const crashed = "the editor failed on this document's layout; make the change in Git, and please report it"

// rewrite edits a chunk to mean want. Block scalars depend on the lines after
// them, so if the result reads differently it tries again, first without new
// blocks and then with those lines out of the way.
func (f *File) rewrite(index int, want object.Object, shape *object.Shape) (edited *File, err error) {
	c := &f.chunks[index]
	// The text is anyone's, and a layout that nobody foresaw must cost one edit, not the process.
	defer func() {
		if recover() != nil {
			edited, err = nil, &Error{Unverified, c.line, crashed}
		}
	}()
	root := c.root()
	values := f.values(0, index)
	values = append(append(values, expectation{want, shape}), f.values(index+1, len(f.chunks))...)
	at := place{writer: writer{style: f.styleOf(index, root)}, field: topLevel, shape: shape}
	for _, try := range []struct{ noBlocks, fence bool }{{}, {noBlocks: true}, {noBlocks: true, fence: true}} {
		e := &editor{chunk: c, text: c.text, fence: try.fence, anchors: map[*node]any{}}
		at.noBlocks = try.noBlocks
		text := e.document(root, want, at)
		if e.refusal != nil {
			return nil, e.refusal
		}
		if try.fence {
			text = closeFences(text)
		}
		if edited, err = f.verify(f.text(0, index)+c.separator+text+f.text(index+1, len(f.chunks)), values, c.lineAt(root.body)); err == nil {
			break
		}
	}
	return edited, err
}

// Append adds a document at the end, in the file's style. If the file ends with
// a `kind: List`, the object becomes its last item.
func (f *File) Append(obj object.Object) (*File, error) {
	obj = canonical(obj)
	text := f.text(0, len(f.chunks))
	w := writer{style: defaultStyle}
	w.eol, w.json = lineEnding(text), f.namedJSON() && text == ""
	last := len(f.chunks) - 1
	for last >= 0 && f.chunks[last].value == nil {
		last--
	}
	if last >= 0 {
		c := &f.chunks[last]
		if list, ok := c.value.(object.Object); ok && isList(list) && list["kind"] == "List" {
			return f.rewrite(last, editItems(list, []int{0}, func(_ object.Object, items []any, _ int) []any { return append(items, obj) }), nil)
		}
		w.style = f.styleOf(last, c.root())
		// After two JSON values kubectl takes no more YAML.
		stream := c.json && last == len(f.chunks)-1 && (last > 0 || f.namedJSON())
		// kubectl sees a separator only between line feeds.
		if !stream && strings.HasSuffix(text, "\r") {
			text, w.eol = text+"\n", "\r\n"
		} else if !stream && w.eol == "\r" {
			w.eol = "\r\n"
		}
		if end := f.chunks[len(f.chunks)-1]; !stream && (end.value != nil || end.separator == "" || skipGap(end.text, 0) < len(end.text)) {
			text += "---" + w.eol
		}
	}
	return f.verify(text+w.document(obj), append(f.values(0, len(f.chunks)), expectation{value: obj}), countLines(text))
}

// Remove deletes a document with its separator. The comments that open the file stay.
func (f *File) Remove(doc int) (*File, error) {
	h, err := f.home(doc)
	if err != nil {
		return nil, err
	}
	c := &f.chunks[h.chunk]
	if len(c.objects) > 1 {
		return f.rewrite(h.chunk, editItems(c.value, h.items, func(_ object.Object, items []any, i int) []any {
			return slices.Delete(items, i, i+1)
		}), nil)
	}
	before, after := f.text(0, h.chunk), f.text(h.chunk+1, len(f.chunks))
	first := len(f.values(0, h.chunk)) == 0
	header := ""
	if first && !hasComment(before) {
		if header = c.text[:lineStart(c.text, skipGap(c.text, 0))]; !hasComment(header) {
			header = ""
		}
	}
	if header != "" {
		before += c.separator + header
	}
	if first && (header != "" || c.separator == "") {
		after = withoutSeparator(after)
	}
	values := append(f.values(0, h.chunk), f.values(h.chunk+1, len(f.chunks))...)
	text := before + after
	if len(values) == 0 {
		text = strings.Join(slices.DeleteFunc(lines(text), func(line string) bool { return strings.TrimSpace(line) == "---" }), "")
	}
	return f.verify(text, values, c.line)
}

// withoutSeparator drops the bare --- before a document that has become the first.
// Before a brace it stays, or kubectl would read the file as JSON.
func withoutSeparator(text string) string {
	next := nextLine(text, 0)
	rest := strings.TrimPrefix(text[next:], bom)
	if strings.TrimSpace(text[:next]) != "---" || byteAt(rest, skipSpace(rest, 0)) == '{' {
		return text
	}
	return rest
}

// expectation is the value that a chunk must have after an edit.
type expectation struct {
	value any
	shape *object.Shape
}

func (f *File) values(from, to int) []expectation {
	var values []expectation
	for _, c := range f.chunks[from:to] {
		if c.value != nil {
			values = append(values, expectation{value: c.value})
		}
	}
	return values
}

// verify reads edited text back, and returns it only if every document is as expected.
func (f *File) verify(text string, want []expectation, line int) (*File, error) {
	read := func(text string) (*File, error) {
		edited, err := parse(f.name, f.encoding.encode(text), f.chunks, keepValues)
		var limit *Error
		if errors.As(err, &limit) && limit.Code != Syntax {
			return nil, &Error{limit.Code, line, "after the edit, " + limit.Message}
		}
		if err != nil || edited.endsTooSoon() && !f.endsTooSoon() || !slices.EqualFunc(want, edited.values(0, len(edited.chunks)), expectation.metBy) {
			return nil, &Error{Unverified, line, "the edit cannot be written into this document's layout; simplify the layout, or make the change in Git"}
		}
		return edited, nil
	}
	if f.unterminated {
		if edited, err := read(chopBreak(text)); err == nil && !losesLastLine(edited.src) && (!edited.endsInBlock() || f.endsInBlock()) {
			return edited, nil
		}
	}
	return read(text)
}

// losesLastLine says that kubectl silently drops the last line, as it does one that has no line break and just fills its buffer.
func losesLastLine(src []byte) bool {
	const buffer = 4096
	length := len(src) - bytes.LastIndexByte(src, '\n') - 1
	return length > 0 && length%buffer == 0
}

// endsInBlock says whether the file's last line break is part of a value. Where
// that break is missing, kubectl adds it and kustomize does not.
func (f *File) endsInBlock() bool {
	if len(f.chunks) == 0 || f.chunks[len(f.chunks)-1].value == nil {
		return false
	}
	c := &f.chunks[len(f.chunks)-1]
	n := c.root()
	for len(n.entries) > 0 {
		n = n.entries[len(n.entries)-1].value
	}
	s, _ := n.value.(string)
	return n.block != nil && strings.HasSuffix(s, "\n") && nextLine(c.text, n.end) == len(c.text)
}

// endsTooSoon says that kubectl fails on the file: where JSON ends or fails, it needs four more bytes to go on in YAML.
func (f *File) endsTooSoon() bool {
	if len(f.chunks) > 0 && !f.chunks[0].json {
		return len(f.src) < 4 && strings.HasPrefix(f.chunks[0].text, "{")
	}
	if len(f.chunks) < 2 || f.chunks[1].json {
		return false
	}
	rest := f.text(1, len(f.chunks))
	if !strings.HasSuffix(f.chunks[0].text, "\n") {
		rest = strings.TrimLeft(rest, " \t\r") // it first skips these, up to a line feed
	}
	if f.unterminated {
		rest = chopBreak(rest)
	}
	return len(rest) < 4
}
