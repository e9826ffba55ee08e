package yamledit

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/reverser/reverser/internal/object"
)

// PutBack undoes Remove. It gives the file a document of a former version of it, with
// that one's text, and among the same neighbours as far as those are still there.
func (f *File) PutBack(former *File, doc int) (*File, error) {
	h, err := former.home(doc)
	if err != nil {
		return nil, err
	}
	if len(former.documents) == 1 && f.Empty() {
		return former, nil
	}
	if rest, err := former.Remove(doc); err == nil && bytes.Equal(rest.src, f.src) {
		return former, nil
	}
	c := &former.chunks[h.chunk]
	if len(h.items) > 0 || c.json {
		return f.Append(former.Document(doc).Value)
	}

	// Remove leaves a file's opening comments at its top, so they are set aside.
	opening, text := former.opening(), c.text
	if doc == 0 {
		text = former.text(0, h.chunk+1)[len(opening):]
	}
	body, opens := strings.CutPrefix(f.text(0, len(f.chunks)), opening)
	if !opens && len(f.src) > 0 {
		opening = ""
	}
	rest, err := parse(f.name, []byte(body), nil, keepValues)
	if err != nil {
		return nil, err
	}
	at, separator := rest.placeAmong(former, doc), "---"+lineEnding(text)
	before, after := rest.text(0, at), rest.text(at, len(rest.chunks))
	if before != "" {
		before += cmp.Or(c.separator, separator)
	}
	if after != "" && rest.chunks[at].separator == "" {
		after = separator + after
	}
	values := slices.Concat(rest.values(0, at), []expectation{{value: c.value}}, rest.values(at, len(rest.chunks)))
	return f.verify(opening+before+text+after, values, 0)
}

// opening returns the text that Remove leaves of a file's first document.
func (f *File) opening() string {
	first := f.homes[0].chunk
	c, before := &f.chunks[first], f.text(0, first)
	if header := c.text[:lineStart(c.text, skipGap(c.text, 0))]; hasComment(header) && !hasComment(before) {
		return before + c.separator + header
	}
	return before + c.separator
}

// placeAmong returns the index for a chunk with a former document: behind the nearest
// one that preceded it, or else before the nearest that followed, or else at the end.
func (f *File) placeAmong(former *File, doc int) int {
	chunks := map[object.Identity]int{}
	for i, d := range f.All() {
		chunks[object.Identify(d.Value)] = f.homes[i].chunk
	}
	for i := doc - 1; i >= 0; i-- {
		if at, there := chunks[object.Identify(former.Document(i).Value)]; there {
			return at + 1
		}
	}
	for i := doc + 1; i < len(former.documents); i++ {
		if at, there := chunks[object.Identify(former.Document(i).Value)]; there {
			return at
		}
	}
	return len(f.chunks)
}
