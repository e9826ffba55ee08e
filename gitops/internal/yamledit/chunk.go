package yamledit

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/reverser/reverser/internal/object"
)

// chunk is the text that kubectl hands to a parser in one piece.
type chunk struct {
	separator string // the --- line before it, if any
	text      string
	line      int  // where text starts in the file
	json      bool // one value of a JSON stream
	value     any  // it may be packed, and its object then has no value
	objects   []member
	expansion int
	nodes     *node // mostly nil
}

// keeping says what a chunk holds once it is read. Most files are only ever read, and need no nodes.
type keeping int

const (
	keepValues keeping = iota
	keepPacked
	keepNodes
)

// member is an object in a chunk, with its line there and its index in each List around it.
type member struct {
	value object.Object
	line  int
	items []int
}

func readChunks(text string, previous []chunk, keep keeping) ([]chunk, error) {
	chunks, rest, jsonErr := splitJSON(text)
	if jsonErr != nil && (len(chunks) > 1 || jsonErr.Code == TooDeep) {
		return nil, jsonErr
	}
	// kubectl tries YAML when the first or second JSON value fails.
	chunks = append(chunks, splitYAML(rest)...)
	if len(text) > packAbove {
		keep = keepPacked
	}
	err := loadChunks(chunks, previous, keep)
	if err != nil && err.Code == Syntax && jsonErr != nil && meantAsJSON(text) {
		err = jsonErr
	}
	if err != nil {
		return nil, err
	}
	return chunks, nil
}

func meantAsJSON(text string) bool {
	return byteAt(text, skipSpace(text, skipSpace(text, 0)+1)) == '"' && !strings.Contains(text, "\n---")
}

func loadChunks(chunks, previous []chunk, keep keeping) *Error {
	known := make(map[string]*chunk, len(previous))
	for i := range previous {
		known[previous[i].text] = &previous[i]
	}
	line, expansion := 1, 0
	for i := range chunks {
		c := &chunks[i]
		c.line = line + countLines(c.separator)
		if rest := strings.TrimSpace(strings.TrimPrefix(strings.TrimSuffix(c.separator, bom), "---")); rest != "" && rest[0] != '#' {
			return &Error{Syntax, line, "only a comment may follow the separator ---; move the rest to the next line"}
		}
		if same := known[c.text]; same != nil && same.json == c.json {
			c.value, c.objects, c.expansion = same.value, same.objects, same.expansion
		} else if err := c.load(maxExpansion-expansion, keep); err != nil {
			return err
		} else if keep == keepPacked {
			c.pack()
		}
		line, expansion = c.line+countLines(c.text), expansion+c.expansion
	}
	return nil
}

// splitJSON takes the JSON values from the start of a text that opens with a brace.
func splitJSON(text string) (chunks []chunk, rest string, failure *Error) {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil, text, nil
	}
	dec := json.NewDecoder(strings.NewReader(text))
	start := 0
	for strings.TrimLeft(text[start:], " \t\r\n") != "" {
		var raw json.RawMessage
		if err := dec.Decode(&raw); err != nil {
			return chunks, text[start:], jsonError(text, start, err)
		}
		end := int(dec.InputOffset())
		if after := skipBlanks(text, end); byteAt(text, after) == '\n' || byteAt(text, after) == '\r' {
			end = nextLine(text, after)
		}
		chunks, start = append(chunks, chunk{text: text[start:end], json: true}), end
	}
	chunks[len(chunks)-1].text += text[start:]
	return chunks, "", nil
}

func jsonError(text string, start int, err error) *Error {
	// A Decoder's offsets leave out white space between values; Unmarshal's do not.
	at := len(strings.TrimRight(text, " \t\r\n"))
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal([]byte(text[start:]), new(json.RawMessage)), &syntax) {
		at, err = min(at, start+max(int(syntax.Offset)-1, 0)), syntax
	}
	line := countLines(text[:at]) + 1
	if strings.Contains(err.Error(), "max depth") {
		return tooDeep(line)
	}
	return &Error{Syntax, line, "not valid JSON: " + err.Error()}
}

// splitYAML cuts at every line that starts with three dashes, as kubectl does.
// Where lines end in a lone CR, kubectl silently drops all documents but the
// first. They are kept here, so that their objects do not get a second copy.
func splitYAML(text string) []chunk {
	var chunks []chunk
	for text != "" {
		start := 0
		if strings.HasPrefix(text, "---") {
			start = nextLine(text, 0)
		}
		// Files joined by cat have a byte order mark on each document.
		if strings.HasPrefix(text[start:], bom) {
			start += len(bom)
		}
		end := nextSeparator(text, start)
		chunks, text = append(chunks, chunk{separator: text[:start], text: text[start:end]}), text[end:]
	}
	return chunks
}

func nextSeparator(text string, from int) int {
	for ; ; from++ {
		i := strings.Index(text[from:], "---")
		if i < 0 {
			return len(text)
		}
		if from += i; from > 0 && (text[from-1] == '\n' || text[from-1] == '\r') {
			return from
		}
	}
}

func (c *chunk) load(budget int, keep keeping) *Error {
	if err := c.tooManyValues(); err != nil {
		return err
	}
	root, expansion, err := c.tree(budget)
	if root == nil {
		return err
	}
	if c.value, c.expansion = root.value, expansion; keep == keepNodes {
		c.nodes = root
	}
	offset, line := 0, 1
	var collect func(n *node, list object.Object, items []int)
	collect = func(n *node, list object.Object, items []int) {
		value, ok := n.value.(object.Object)
		if !ok {
			return
		}
		if isList(value) {
			if all := n.lookup("items").value; all != nil {
				for i, item := range all.resolved().entries {
					collect(item.value, value, append(slices.Clone(items), i))
				}
			}
			return
		}
		if n.body < offset {
			offset, line = 0, 1
		}
		offset, line = n.body, line+countLines(c.text[offset:n.body])
		c.objects = append(c.objects, member{value: withImpliedType(value, list), line: line, items: items})
	}
	collect(root, nil, nil)
	return nil
}

// tree parses the chunk. A chunk of nothing but comments has no root.
func (c *chunk) tree(budget int) (root *node, expansion int, err *Error) {
	if c.json {
		root, err = readJSON(c.text)
	} else {
		root, expansion, err = readYAML(c.text, budget)
	}
	if err != nil {
		err.Line += c.line - 1
		return nil, 0, err
	}
	return root, expansion, nil
}

// root returns the nodes of a chunk that is known to be sound. Nothing may change them.
func (c *chunk) root() *node {
	if c.nodes != nil {
		return c.nodes
	}
	root, _, _ := c.tree(maxExpansion)
	return root
}

func (c *chunk) lineAt(offset int) int { return c.line + countLines(c.text[:offset]) }

// isList says whether an object only wraps others, as List and ConfigMapList do.
func isList(obj object.Object) bool {
	value, has := obj["items"]
	items, ok := value.([]any)
	kind := object.String(obj, "kind")
	if !has || kind == "" || (!ok && value != nil) {
		return false
	}
	named := strings.HasSuffix(kind, "List")
	for _, item := range items {
		if fields, ok := item.(object.Object); !ok || (!named && fields["kind"] == nil) {
			return false
		}
	}
	return named || len(items) > 0
}

// impliedType returns the kind and apiVersion that an item takes from a typed list, or nil.
func impliedType(item, list object.Object) object.Object {
	kind := strings.TrimSuffix(object.String(list, "kind"), "List")
	if kind == "" || item["kind"] != nil || item["apiVersion"] != nil {
		return nil
	}
	return object.Object{"kind": kind, "apiVersion": object.String(list, "apiVersion")}
}

func withImpliedType(item, list object.Object) object.Object {
	if implied := impliedType(item, list); implied != nil {
		item = maps.Clone(item)
		maps.Copy(item, implied)
	}
	return item
}
