package yamledit

import (
	"bytes"
	"cmp"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	yaml "go.yaml.in/yaml/v3"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
)

type operation int

const (
	set operation = iota
	add
	remove
	swap
)

// change is one random edit. Its path holds map keys and list indexes.
type change struct {
	op         operation
	path       []any
	old, value any
	// ambiguous is set where a list holds equal items, so that either may be the one edited.
	ambiguous bool
}

// mutate returns a copy of a map or list with one change somewhere under it.
func mutate(r *rand.Rand, value any, c *change) any {
	op, deeper := pick(r, set, set, add, remove, swap), r.IntN(6) > 0
	edit := func(step, old any) (any, bool) {
		c.path = append(c.path, step)
		if deeper && size(old) > 0 {
			return mutate(r, old, c), true
		}
		c.op, c.old, c.value = op, old, randomValue(r, 2)
		if s, ok := old.(string); ok && strings.ContainsAny(s, " \n") && r.IntN(3) > 0 {
			parts := strings.SplitAfter(s, pick(r, " ", "\n"))
			parts[r.IntN(len(parts))] = pick(r, "", "new ", "new\n", "  new\n")
			c.value = strings.Join(parts, "")
		}
		return c.value, false
	}
	if fields, ok := value.(object.Object); ok {
		fields = maps.Clone(fields)
		key := randomKey(r)
		if len(fields) > 0 && (op != add || r.IntN(4) > 0) {
			key = pick(r, slices.Sorted(maps.Keys(fields))...)
		}
		if op == add && (!deeper || size(fields[key]) == 0) {
			key = randomKey(r)
		}
		if _, has := fields[key]; !has {
			op = add
		} else if op != remove {
			op = set
		}
		fresh, below := edit(key, fields[key])
		if fields[key] = fresh; !below && op == remove {
			delete(fields, key)
		}
		return fields
	}
	old, _ := value.([]any)
	items, i := slices.Clone(old), r.IntN(len(old))
	switch fresh, below := edit(i, items[i]); {
	case below || op == set:
		items[i] = fresh
	case op == add:
		i += r.IntN(2)
		items, c.path[len(c.path)-1] = slices.Insert(items, i, fresh), i
	case op == remove:
		items = slices.Delete(items, i, i+1)
	default:
		j := r.IntN(len(items))
		items[i], items[j] = items[j], items[i]
		c.path = c.path[:len(c.path)-1]
	}
	c.ambiguous = c.ambiguous || hasTwins(old) || hasTwins(items)
	return items
}

func hasTwins(items []any) bool {
	seen := map[string]bool{}
	for _, item := range items {
		seen[string(object.Encode(item))] = true
	}
	return len(seen) < len(items)
}

// outline tells, from the parser's line numbers alone, which lines a change may touch.
type outline struct {
	lines []string
	roots []*yaml.Node
}

func newOutline(t *testing.T, src []byte) outline {
	o := outline{lines: strings.SplitAfter(strings.TrimPrefix(string(src), bom), "\n")}
	for dec := yaml.NewDecoder(bytes.NewReader(src)); ; {
		var doc yaml.Node
		if dec.Decode(&doc) != nil {
			break
		}
		if doc.Content[0].Kind == yaml.MappingNode {
			o.roots = append(o.roots, doc.Content[0])
		}
	}
	if len(o.roots) == 0 {
		t.Fatalf("no outline for %q", src)
	}
	return o
}

var filler = regexp.MustCompile(`^\s*(#.*|---.*|\.\.\.)?\s*$`)

// reach returns the lines, counted from 1, that the change may alter or remove.
func (o outline) reach(doc int, c change) map[int]bool {
	allowed := map[int]bool{}
	n, first, limit := o.roots[doc], o.roots[doc].Line, len(o.lines)+1
	if doc+1 < len(o.roots) {
		limit = o.roots[doc+1].Line
	}
	for depth, step := range c.path {
		last := depth == len(c.path)-1
		if n.Kind == yaml.AliasNode {
			break
		}
		stride, at := 1, -1
		if n.Kind == yaml.MappingNode {
			stride = 2
			for i := 0; i < len(n.Content); i += 2 {
				if n.Content[i].Value == step {
					at = i
				}
			}
		} else {
			at, _ = step.(int)
		}
		if last && len(n.Content) > 0 {
			// These lines hold the collection's opening: its key, dash or bracket.
			allowed[first] = allowed[first] || (c.op == remove && len(n.Content) == stride) || (c.op != set && first == n.Content[0].Line)
			allowed[n.Content[0].Line] = allowed[n.Content[0].Line] || (c.op == remove && n.Content[0].Value == "<<")
			if c.op == remove && at <= 0 && len(n.Content) > stride && first == n.Content[0].Line {
				// What follows moves up beside the dash.
				for line := first; line <= o.start(n, stride); line++ {
					allowed[line] = true
				}
			}
		}
		if n.Style&yaml.FlowStyle != 0 && last && c.op != set {
			// Entries that are not one to a line share theirs, also with a neighbour's closing bracket.
			for line := n.Line; line <= limit && len(n.Content) > 0 && n.Content[0].Line == n.Line; line++ {
				allowed[line] = allowed[line] || o.closes(line)
			}
			allowed[n.Line] = true
			if c.op == remove && len(n.Content) == stride {
				break
			}
		}
		if at < 0 || (last && c.op == add) {
			if len(n.Content) == 0 {
				break
			}
			allowed[n.Content[0].Line] = allowed[n.Content[0].Line] || (at < 0 && !last)
			return allowed
		}
		if first = o.start(n, at); at+stride < len(n.Content) {
			limit = o.start(n, at+stride)
		}
		n = n.Content[at+stride-1]
	}
	if o.closes(limit) {
		limit++
	}
	for limit-1 > first && filler.MatchString(o.lines[limit-2]) && !endsInBlock(n) {
		limit--
	}
	for line := first; line < max(limit, first+1); line++ {
		allowed[line] = true
	}
	return allowed
}

// closes says whether a line starts with a closing bracket, which the next entry may follow.
func (o outline) closes(line int) bool {
	return line <= len(o.lines) && strings.IndexAny(strings.TrimSpace(o.lines[line-1]), "]}") == 0
}

// start returns the line of an entry's key or dash.
func (o outline) start(n *yaml.Node, i int) int {
	line := n.Content[i].Line
	if n.Kind == yaml.SequenceNode && n.Style&yaml.FlowStyle == 0 {
		dash := n.Content[i].Column - 1
		for line > n.Line && !strings.Contains(o.lines[line-1][:min(dash, len(o.lines[line-1]))], "-") {
			line, dash = line-1, n.Content[i].Column-1
			if strings.HasPrefix(strings.TrimSpace(o.lines[line-1]), "-") {
				break
			}
		}
	}
	return line
}

func endsInBlock(n *yaml.Node) bool {
	for len(n.Content) > 0 {
		n = n.Content[len(n.Content)-1]
	}
	return n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
}

// lastComma is what neighbouring entries in brackets share: a line's last comma.
var lastComma = regexp.MustCompile(`,(\s*(#.*)?\r?\n?)$`)

// lost returns the first line outside the change's reach that did not survive in order, or 0.
func (o outline) lost(allowed map[int]bool, after []byte, commas bool) int {
	rest := strings.SplitAfter(strings.TrimPrefix(string(after), bom), "\n")
	for i, line := range o.lines {
		if allowed[i+1] || line == "" {
			continue
		}
		at := slices.IndexFunc(rest, func(other string) bool {
			line := line
			if !strings.HasSuffix(line, "\n") || !strings.HasSuffix(other, "\n") {
				line, other = strings.TrimRight(line, "\r\n"), strings.TrimRight(other, "\r\n")
			}
			return line == other || (commas && lastComma.ReplaceAllString(line, "$1") == lastComma.ReplaceAllString(other, "$1"))
		})
		if at < 0 {
			return i + 1
		}
		rest = rest[at+1:]
	}
	return 0
}

type tally struct{ documents, edits, shared, other int }

// tryEdit checks one update against kubectl's decoder, and returns nil if it was refused.
func (n *tally) tryEdit(t *testing.T, f *File, doc int, want object.Object) *File {
	t.Helper()
	n.edits++
	edited, err := f.Update(doc, want, nil)
	if err != nil {
		if errorOf(t, err).Code == SharedAnchor && bytes.Contains(f.Bytes(), []byte("*")) {
			n.shared++
			return nil
		}
		n.other++
		t.Fatalf("%v\nwant %s\nin %q\n%s", err, object.Encode(want), f.Bytes(), f.Bytes())
	}
	values := chunkValues(f)
	values[doc] = want
	if got, err := kubectlValues(edited.Bytes()); err != nil || !object.Equal(got, values, nil) {
		t.Fatalf("kubectl reads %s (%v)\nwant %s\nfrom %q", object.Encode(got), err, object.Encode(values), edited.Bytes())
	}
	again, err := mustParse(t, string(edited.Bytes())).Update(doc, want, nil)
	if err != nil || !bytes.Equal(again.Bytes(), edited.Bytes()) {
		t.Fatalf("repeating the edit changed %q (%v)", edited.Bytes(), err)
	}
	return edited
}

// exercise makes single edits to each document, and then piles several into one.
func (n *tally) exercise(t *testing.T, r *rand.Rand, src []byte, rounds int) {
	f := mustParse(t, string(src))
	agreeWithKubectl(t, f)
	if len(f.Documents()) != len(chunkValues(f)) {
		// Edited as one object here, which the checks below need. Lists have tests of their own.
		f = mustParse(t, strings.ReplaceAll(string(src), "\nitems:", "\nelements:"))
	}
	if len(f.Documents()) == 0 {
		return
	}
	o := newOutline(t, f.Bytes())
	for doc, d := range f.Documents() {
		n.documents++
		for range rounds {
			var c change
			want, _ := mutate(r, d.Value, &c).(object.Object)
			if edited := n.tryEdit(t, f, doc, want); edited != nil && !c.ambiguous {
				o.check(t, doc, c, f.Bytes(), edited.Bytes())
			}
		}
		want := d.Value
		for range 6 {
			want, _ = mutate(r, want, &change{}).(object.Object)
		}
		n.tryEdit(t, f, doc, want)
	}
}

func (o outline) check(t *testing.T, doc int, c change, before, after []byte) {
	t.Helper()
	allowed := o.reach(doc, c)
	line := o.lost(allowed, after, c.op != set)
	if line != 0 && fenced(before, c) {
		for i, text := range o.lines {
			allowed[i+1] = allowed[i+1] || (allowed[i] && filler.MatchString(text))
		}
		line = o.lost(allowed, after, c.op != set)
	}
	if line != 0 {
		t.Fatalf("%+v changed line %d, %q, of\n%s\n=== into\n%s", c, line, o.lines[line-1], before, after)
	}
	// Only what is written anew may add lines; an alias that is written out counts as that.
	room := strings.Count(string(Format(object.Object{"k": c.value})), "\n")
	if grown := bytes.Count(after, []byte("\n")) - bytes.Count(before, []byte("\n")); grown > 3*room && !bytes.Contains(before, []byte("*x")) && !bytes.Contains(before, []byte(" &")) {
		t.Fatalf("%+v added %d lines to\n%s\n=== giving\n%s", c, grown, before, after)
	}
	if crlf := bytes.Count(after, []byte("\r\n")); bytes.Contains(before, []byte("\r\n")) && crlf != bytes.Count(after, []byte("\n")) {
		t.Fatalf("%+v mixed the line endings: %q", c, after)
	}
}

// fenced says whether a change can bring a blank line or comment next to a block
// scalar, which would swallow it if it stayed as it is.
func fenced(before []byte, c change) bool {
	s, _ := c.value.(string)
	return regexp.MustCompile(` [|>][-+]?\s`).Match(before) && (c.op == remove || c.op == swap || strings.HasSuffix(s, "\n\n"))
}

func (n *tally) report(t *testing.T) {
	t.Logf("%d edits to %d documents: %d (%.2f%%) refused for a shared anchor, %d for another reason",
		n.edits, n.documents, n.shared, 100*float64(n.shared)/float64(cmp.Or(n.edits, 1)), n.other)
}

func TestRandomEdits(t *testing.T) {
	t.Run("public manifests", func(t *testing.T) {
		var n tally
		r, root := rand.New(rand.NewPCG(1, 1)), os.DirFS(lab.Manifests(t))
		err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)) {
				return err
			}
			src, err := fs.ReadFile(root, name)
			n.exercise(t, r, src, 9)
			return err
		})
		if err != nil || n.documents == 0 {
			t.Fatalf("read %d documents: %v", n.documents, err)
		}
		n.report(t)
	})
	t.Run("generated", func(t *testing.T) {
		var n tally
		for seed := range uint64(800) {
			r := rand.New(rand.NewPCG(seed, 2))
			n.exercise(t, r, []byte(generate(r)), 7)
		}
		n.report(t)
	})
}
