package gitops

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/reverser/reverser/gitops/internal/remote"
)

// printCommit shows a commit much as git log -p would, in one write, since lanes share the output.
func printCommit(out io.Writer, branch *remote.Branch, c madeCommit) error {
	paths, err := branch.Changed(c.parent, c.id)
	if err != nil {
		return err
	}
	before, errBefore := branch.Tree(c.parent)
	after, errAfter := branch.Tree(c.id)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return err
	}
	var text bytes.Buffer
	fmt.Fprintf(&text, "Author: %s <%s>\n\n", oneLine(c.Author.Name), oneLine(c.Author.Email))
	for line := range strings.Lines(c.Message) {
		text.WriteString(strings.TrimRight("    "+line, " \n") + "\n")
	}
	text.WriteByte('\n')
	for _, path := range paths {
		oldName, old, errOld := side(before, "a/", path)
		newName, current, errNew := side(after, "b/", path)
		if err := errors.Join(errOld, errNew); err != nil {
			return err
		}
		text.Write(diff.Diff(oldName, old, newName, current))
	}
	text.WriteByte('\n')
	_, err = out.Write(text.Bytes())
	return err
}

func side(tree *remote.Tree, prefix, path string) (name string, content []byte, err error) {
	if content, err = tree.ReadFile(path); errors.Is(err, fs.ErrNotExist) {
		return "/dev/null", nil, nil
	}
	return prefix + path, content, err
}
