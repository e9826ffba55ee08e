package remote

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"
)

// maxName is the longest file name that common file systems can check out.
const maxName = 255

// Git's own names, with the short forms that NTFS gives them.
var (
	dotGit        = regexp.MustCompile(`^(\.git|git~1)$`)
	dotModules    = regexp.MustCompile(`^(\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])$`)
	dotAttributes = regexp.MustCompile(`^(\.gitattributes|gitatt~[1-4]|gi7d29~[1-9])$`)
)

// checkWritable refuses paths that leave the repository, or that git fsck or a
// checkout on any system would object to.
func checkWritable(parts []string) error {
	for i, part := range parts {
		switch {
		case part == "":
			return fmt.Errorf("%w: it must be relative, with no empty part", ErrUnsafePath)
		case len(part) > maxName:
			return fmt.Errorf("%w: a name is longer than %d bytes", ErrUnsafePath, maxName)
		case strings.ContainsRune(part, 0):
			return fmt.Errorf("%w: it holds a NUL", ErrUnsafePath)
		}
		for piece := range strings.SplitSeq(part, `\`) { // a separator on Windows
			if reserved(piece, i < len(parts)-1) {
				return fmt.Errorf("%w: the name %q is reserved", ErrUnsafePath, part)
			}
		}
	}
	return nil
}

// CanWriteUnder says whether a clean path is safe as a folder of files.
func CanWriteUnder(dir string) bool {
	return dir == "." || checkWritable(append(strings.Split(dir, "/"), "file")) == nil
}

func reserved(name string, isDir bool) bool {
	// HFS+ ignores case and invisible characters.
	name = strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
	if trimmed := strings.TrimRight(name, " "); trimmed == "." || trimmed == ".." {
		return true
	}
	// NTFS ignores a stream name and trailing dots and spaces.
	name, _, _ = strings.Cut(name, ":")
	name = strings.TrimRight(name, ". ")
	return dotGit.MatchString(name) || dotModules.MatchString(name) || (isDir && dotAttributes.MatchString(name))
}

// ValidateBranch says whether git would accept name as a branch.
func ValidateBranch(name string) error {
	if name == "HEAD" || name == "@" || strings.HasPrefix(name, "refs/") || strings.ContainsFunc(name, unicode.IsControl) ||
		plumbing.NewBranchReferenceName(name).Validate() != nil {
		return fmt.Errorf("%q is not a valid branch name: use one such as main or live/shop, without refs/heads/", name)
	}
	return nil
}
