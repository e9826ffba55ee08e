package folder

import (
	"unicode/utf8"

	"github.com/reverser/reverser/internal/object"
)

// Memo is what a Folder has learned of its files, by their names, in a form that
// can be stored. It holds no content. Files with remarks are left out, and read again.
type Memo map[string]memoFile

type memoFile struct {
	Documents []memoDocument `json:"documents"`
	Mixed     bool           `json:"mixed,omitempty"`
}

type memoDocument struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	Position  int    `json:"position,omitempty"`
	Line      int    `json:"line"`
	Encrypted bool   `json:"encrypted,omitempty"`
}

// Memo returns what [Reopen] needs.
func (f *Folder) Memo() Memo {
	memo := make(Memo, len(f.index.files))
	for name, s := range f.index.files {
		if s.remarks != nil || !utf8.ValidString(name) { // JSON would change such a name
			continue
		}
		file := memoFile{Mixed: s.mixed}
		for _, m := range s.documents {
			file.Documents = append(file.Documents, memoDocument{m.id.Group, m.id.Kind, m.id.Name, m.namespace, m.position, m.line, m.encrypted})
		}
		memo[name] = file
	}
	return memo
}

func (file memoFile) summary() summary {
	s := summary{mixed: file.Mixed}
	for _, d := range file.Documents {
		s.documents = append(s.documents, manifest{
			id:        object.Identity{Group: d.Group, Kind: d.Kind, Name: d.Name},
			namespace: d.Namespace, position: d.Position, line: d.Line, encrypted: d.Encrypted,
		})
	}
	return s
}
