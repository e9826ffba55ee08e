// Package yamledit reads YAML and JSON manifests as kubectl does, and edits
// them by splicing text, so that every byte an edit does not need stays.
//
// A file is cut into chunks at kubectl's document separators. An edit parses one
// chunk into nodes that know their place in the text, rewrites the entries whose
// value differs, and reads the result back before it returns it.
package yamledit

import (
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/internal/panics"
)

// MaxSize is the size in bytes of the largest file that Parse accepts.
const MaxSize = 16 << 20

const (
	maxDepth = 200
	// maxExpansion bounds what all aliases of a file stand for, in node weights.
	maxExpansion = 2 * MaxSize
)

// Code names the cause of an Error.
type Code string

// The causes for which a file is not read or an edit is not made.
const (
	Syntax       Code = "Syntax"
	TooLarge     Code = "TooLarge"
	TooDeep      Code = "TooDeep"
	AliasBomb    Code = "AliasBomb"
	SharedAnchor Code = "SharedAnchor"
	// Opaque means that the bytes are ciphertext, or point to content that is kept elsewhere.
	Opaque Code = "Opaque"
	// Unverified means that the edited text did not read back as the wanted value.
	Unverified Code = "Unverified"
)

// Error is a file that cannot be read or an edit that is refused. Its message
// never quotes a value. Line counts from 1; 0 stands for the whole file.
type Error struct {
	Code    Code
	Line    int
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

// Document is one object of a file. Its Value must not be changed in place.
type Document struct {
	Value object.Object
	Line  int
}

// File is a parsed file. It never changes: an edit returns a new File.
type File struct {
	name     string
	src      []byte
	encoding encoding
	// unterminated files lack a final newline. Their chunks have one, as kubectl adds it.
	unterminated bool
	chunks       []chunk
	documents    []Document
	homes        []home
}

// home is where a document lives: its chunk, and its index in each List around it.
type home struct {
	chunk int
	items []int
}

// Parse reads a file, and keeps src. The name decides whether the first document
// of an empty file is written as JSON or YAML. Errors are of type *Error.
func Parse(name string, src []byte) (*File, error) { return parseSafely(name, src, keepValues) }

// ParseToEdit is Parse for a file that is held only briefly. A small one takes
// some times the memory, and its next edit need not parse it again.
func ParseToEdit(name string, src []byte) (*File, error) {
	if len(src) > nodesUpTo {
		return Parse(name, src)
	}
	return parseSafely(name, src, keepNodes)
}

const nodesUpTo = 8 << 10

func parseSafely(name string, src []byte, keep keeping) (file *File, err error) {
	if err := opaque(src); err != nil {
		return nil, err
	}
	if bug := panics.Catch(func() error { file, err = parse(name, src, nil, keep); return nil }); bug != nil {
		return nil, &Error{Code: Syntax, Message: bug.Error()}
	}
	return file, err
}

// parse takes over the chunks of previous whose text is unchanged. Chunks share
// no anchors, so the same text always means the same.
func parse(name string, src []byte, previous []chunk, keep keeping) (*File, error) {
	if len(src) > MaxSize {
		return nil, &Error{Code: TooLarge, Message: "the file is larger than 16 MiB; split it into smaller files"}
	}
	text, enc, err := decode(src)
	if err != nil {
		return nil, err
	}
	f := &File{name: name, src: src, encoding: enc}
	if f.unterminated = text != "" && !strings.HasSuffix(text, "\n") && !strings.HasSuffix(text, "\r"); f.unterminated {
		text += lineEnding(text)
	}
	if f.chunks, err = readChunks(text, previous, keep); err != nil {
		return nil, err
	}
	for i, c := range f.chunks {
		for _, o := range c.objects {
			f.documents = append(f.documents, Document{Value: o.value, Line: c.line + o.line - 1})
			f.homes = append(f.homes, home{chunk: i, items: o.items})
		}
	}
	return f, nil
}

// Documents returns the file's maps in order, with the items of a List in its
// place. Values are what kubectl would send.
// A large file has to make them first, so [File.All] and [File.Document] take far less memory.
func (f *File) Documents() []Document {
	if !slices.ContainsFunc(f.documents, func(d Document) bool { return d.Value == nil }) {
		return f.documents
	}
	all := make([]Document, len(f.documents))
	for i := range all {
		all[i] = f.Document(i)
	}
	return all
}

// Document returns one of the file's documents, which must be there.
func (f *File) Document(doc int) Document {
	d := f.documents[doc]
	if d.Value == nil {
		d.Value, _ = unpack(f.chunks[f.homes[doc].chunk].value).(object.Object)
	}
	return d
}

// All yields the documents with their positions.
func (f *File) All() iter.Seq2[int, Document] {
	return func(yield func(int, Document) bool) {
		for i := 0; i < len(f.documents) && yield(i, f.Document(i)); {
			i++
		}
	}
}

// Bytes returns the file's content, which must not be changed in place.
func (f *File) Bytes() []byte { return f.src }

// Empty says whether the file holds nothing but comments and separators.
func (f *File) Empty() bool {
	for _, c := range f.chunks {
		if c.value != nil {
			return false
		}
	}
	return true
}

func (f *File) namedJSON() bool { return strings.EqualFold(path.Ext(f.name), ".json") }

// text joins the chunks from one index up to another.
func (f *File) text(from, to int) string {
	var b strings.Builder
	for _, c := range f.chunks[from:to] {
		b.WriteString(c.separator)
		b.WriteString(c.text)
	}
	return b.String()
}

func (f *File) home(doc int) (home, error) {
	if doc < 0 || doc >= len(f.homes) {
		return home{}, fmt.Errorf("%s has no document %d", f.name, doc)
	}
	return f.homes[doc], nil
}
