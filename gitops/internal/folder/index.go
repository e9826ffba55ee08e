package folder

import (
	"slices"

	"github.com/reverser/reverser/gitops/internal/yamledit"
	"github.com/reverser/reverser/internal/object"
)

// manifest is all that is remembered of a document.
type manifest struct {
	id        object.Identity
	namespace string
	// position counts among the file's documents.
	position, line int
	// encrypted says that SOPS has encrypted some part of the file, if only another document.
	encrypted bool
}

// summary is all that is remembered of a file.
type summary struct {
	documents []manifest
	// mixed says that the file has other documents besides its manifests.
	mixed bool
	// fragments says that its manifests are too incomplete to be anything but patches.
	fragments bool
	*remarks
}

// remarks are rare, so most summaries have none.
type remarks struct {
	// mark shows another writer, and refuses the folder.
	mark *Refusal
	// foreign holds what the mode Full makes of such marks instead.
	foreign *foreignWriter
	// problem refuses this file alone.
	problem *Refusal
	// suspects are the objects that a file which cannot be read may hold.
	suspects *suspects
	// notes refuse nothing.
	notes []*Refusal
	// opaque says that the file may hold any object unseen, and encrypted that its suspects' values are secret.
	opaque, encrypted bool
	// incidental files are not named like manifests.
	incidental bool
}

type groupKind struct{ group, kind string }

// index finds the documents under the path, whatever their namespace.
type index struct {
	files map[string]summary
	// holders gives the files for each type and name, once for each document.
	holders map[groupKind]map[string][]string
	// remarked and repeated keep reports from going through every file.
	remarked map[string]*remarks
	repeated map[object.Identity]bool
	// explicit and bare count the documents with and without metadata.namespace.
	explicit, bare int
}

func newIndex() *index {
	return &index{
		files: map[string]summary{}, holders: map[groupKind]map[string][]string{},
		remarked: map[string]*remarks{}, repeated: map[object.Identity]bool{},
	}
}

func (x *index) filesOf(id object.Identity) []string {
	return x.holders[groupKind{id.Group, id.Kind}][id.Name]
}

// set replaces what is known of a file; the zero summary forgets it.
func (x *index) set(name string, s summary) {
	for _, doc := range x.files[name].documents {
		x.count(doc, -1)
		x.setHolders(doc.id, slices.DeleteFunc(x.filesOf(doc.id), func(file string) bool { return file == name }))
	}
	delete(x.files, name)
	delete(x.remarked, name)
	for _, doc := range s.documents {
		x.count(doc, 1)
		x.setHolders(doc.id, append(x.filesOf(doc.id), name))
	}
	if len(s.documents) > 0 {
		x.files[name] = s
	}
	if s.remarks != nil {
		x.remarked[name] = s.remarks
	}
}

func (x *index) setHolders(id object.Identity, files []string) {
	key := groupKind{id.Group, id.Kind}
	if x.holders[key] == nil {
		x.holders[key] = map[string][]string{}
	}
	if x.holders[key][id.Name] = files; len(files) == 0 {
		delete(x.holders[key], id.Name)
	}
	if delete(x.repeated, id); len(files) > 1 {
		x.repeated[id] = true
	}
}

func (x *index) count(doc manifest, by int) {
	switch {
	case doc.namespace != "":
		x.explicit += by
	case !clusterScoped(doc.id) && !doc.encrypted:
		x.bare += by
	}
}

// parseCache holds the last few parsed files, since an edit follows its lookup.
type parseCache struct {
	names [8]string
	files [8]*yamledit.File
	next  int
}

func (c *parseCache) get(name string) *yamledit.File {
	if i := slices.Index(c.names[:], name); i >= 0 {
		return c.files[i]
	}
	return nil
}

func (c *parseCache) put(name string, file *yamledit.File) {
	i := slices.Index(c.names[:], name)
	if i < 0 {
		i, c.next = c.next, (c.next+1)%len(c.names)
	}
	c.names[i], c.files[i] = name, file
}

// parse returns a file under the path as it is now.
func (f *Folder) parse(name string) (*yamledit.File, error) {
	if file := f.parsed.get(name); file != nil {
		return file, nil
	}
	src, err := f.repo.ReadFile(name)
	if err != nil {
		return nil, err
	}
	file, err := yamledit.ParseToEdit(name, src)
	if err != nil {
		return nil, fromEditor(CodeBrokenFile, name, err)
	}
	f.parsed.put(name, file)
	return file, nil
}
