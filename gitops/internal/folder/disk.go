package folder

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/reverser/reverser/gitops/internal/yamledit"
	"github.com/reverser/reverser/internal/usage"
)

// Checkout opens, for reading only, the Git checkout that holds a folder, and
// returns the folder's path in it. A folder in no checkout is its own top.
func Checkout(dir string) (files Files, inside string, err error) {
	resolved, err := filepath.Abs(dir)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", usage.Errorf("%q does not exist; name a folder of manifests", dir)
	} else if err != nil {
		return nil, "", err
	}
	if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
		return nil, "", usage.Errorf("%q is not a folder; name the folder that holds it", dir)
	}
	for top := resolved; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			inside, err := filepath.Rel(top, resolved)
			return disk{FS: os.DirFS(top), checkout: true}, filepath.ToSlash(inside), err
		}
		if top == filepath.Dir(top) {
			return disk{FS: os.DirFS(resolved)}, ".", nil
		}
	}
}

type disk struct {
	fs.FS
	checkout bool
}

func (d disk) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(d.FS, name)
	for i, entry := range entries {
		if d.checkout && entry.IsDir() {
			if _, err := fs.Stat(d.FS, path.Join(name, entry.Name(), ".git")); err == nil {
				entries[i] = submodule{entry}
			}
		}
	}
	return entries, err
}

// ReadFile stops just past the size at which a file is refused anyway.
func (d disk) ReadFile(name string) ([]byte, error) {
	file, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, yamledit.MaxSize+1))
}

func (disk) WriteFile(string, []byte) error { return errors.ErrUnsupported }
func (disk) Remove(string) error            { return errors.ErrUnsupported }

// submodule shows a nested checkout as a commit's tree does.
type submodule struct{ fs.DirEntry }

func (submodule) IsDir() bool       { return false }
func (submodule) Type() fs.FileMode { return fs.ModeIrregular }
