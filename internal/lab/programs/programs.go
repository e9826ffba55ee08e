// Package programs finds the executables that the tests and the demo run, and
// installs those that are missing.
package programs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const installTimeout = 15 * time.Minute

// Installer keeps pinned programs in a folder that several processes may share.
type Installer struct {
	Dir string
	// Progress is told about each installation.
	Progress io.Writer
}

// startDir is read at once, because tests change the working directory.
var startDir, startDirErr = os.Getwd()

// Checkout returns the root of the checkout in which this process started.
func Checkout() (string, error) {
	if startDirErr != nil {
		return "", startDirErr
	}
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("there is no go.mod in or above %s; run this inside the checkout", startDir)
}

// Path is [Installer.Path] for the checkout's .cache folder.
func Path(name string) (string, error) {
	root, err := Checkout()
	if err != nil {
		return "", err
	}
	return Installer{Dir: filepath.Join(root, ".cache", "tools"), Progress: os.Stderr}.Path(name)
}

// Path returns the absolute path of a program. It looks in KUBEBUILDER_ASSETS,
// in its folder and on PATH, and installs the program if it is in none of them.
func (in Installer) Path(name string) (string, error) {
	i := slices.IndexFunc(catalog, func(p program) bool { return p.name == name })
	if i < 0 {
		return "", fmt.Errorf("unknown program %q; choose from %s", name, strings.Join(Names(), ", "))
	}
	return in.provide(catalog[i])
}

func (in Installer) provide(p program) (string, error) {
	if path := in.find(p); path != "" {
		return path, nil
	}
	unlock, err := in.lock()
	if err != nil {
		return "", fmt.Errorf("cannot install %s: %w", p.name, err)
	}
	defer unlock()
	if path := in.find(p); path != "" {
		return path, nil // another process installed it meanwhile
	}
	ctx, cancel := context.WithTimeout(context.Background(), installTimeout)
	defer cancel()
	if err := in.install(ctx, p); err != nil {
		return "", fmt.Errorf("cannot install %s: %w\nInstall it yourself and put it on PATH", p.name, err)
	}
	if path := in.find(p); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("%s is still missing after its installation; install it yourself and put it on PATH", p.name)
}

func (in Installer) find(p program) string {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		if path := lookPath(filepath.Join(assets, p.name)); path != "" {
			return path
		}
	}
	if p.debian != "" {
		// An ordinary user's PATH lacks /usr/sbin.
		return cmp.Or(lookPath(p.name), lookPath("/usr/sbin/"+p.name), lookPath(filepath.Join(in.Dir, p.name, "usr", "bin", p.name)))
	}
	if _, err := os.Stat(in.marker(p)); err == nil {
		if path := lookPath(in.executable(p)); path != "" {
			return path
		}
	}
	if path := lookPath(p.name); path != "" && usable(p, path) {
		return path
	}
	return ""
}

// lookPath returns the absolute path of an executable, or "".
func lookPath(name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		return ""
	}
	path, _ = filepath.Abs(path)
	return path
}

func usable(p program, path string) bool {
	client, checked := clients[p.name]
	if !checked {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, path, client.args...).Output()
	return err == nil && client.usable.Match(out)
}

func (in Installer) prefix(p program) string { return filepath.Join(in.Dir, p.conda+"-"+p.version) }

func (in Installer) executable(p program) string { return filepath.Join(in.prefix(p), "bin", p.name) }

// marker is written last. A conda prefix cannot be moved into place, and an
// interrupted installation must not pass for a whole one.
func (in Installer) marker(p program) string { return filepath.Join(in.prefix(p), ".installed") }

func (in Installer) lock() (unlock func(), err error) {
	if err := os.MkdirAll(in.Dir, 0o755); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(in.Dir, ".lock"), os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() { f.Close() }, nil
}

func (in Installer) install(ctx context.Context, p program) error {
	if p.debian != "" {
		return in.installDebian(ctx, p)
	}
	var err error
	if conda := cmp.Or(lookPath("micromamba"), lookPath("mamba"), lookPath("conda")); conda != "" {
		fmt.Fprintf(in.Progress, "Installing %s %s from conda-forge\n", p.conda, p.version)
		if err = os.RemoveAll(in.prefix(p)); err == nil {
			err = run(ctx, conda, "create", "--yes", "--quiet", "--prefix", in.prefix(p),
				"--override-channels", "-c", "conda-forge", p.conda+"="+p.version)
		}
	} else {
		fmt.Fprintf(in.Progress, "Downloading %s %s\n", p.name, p.version)
		err = download(ctx, p, in.executable(p))
	}
	if err != nil {
		return err
	}
	return os.WriteFile(in.marker(p), nil, 0o644)
}

func (in Installer) installDebian(ctx context.Context, p program) error {
	if lookPath("apt-get") == "" {
		return fmt.Errorf("this system has no apt-get (Debian calls the package %s)", p.debian)
	}
	if p.unpacked != nil && in.unpackDebian(ctx, p) == nil {
		return nil // which takes no root while the package lists are current
	}
	apt := []string{"env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120"}
	if os.Geteuid() != 0 {
		if run(ctx, "sudo", "-n", "true") != nil {
			return fmt.Errorf("it takes root: sudo apt-get install %s", p.debian)
		}
		apt = append([]string{"sudo", "-n"}, apt...)
	}
	fmt.Fprintf(in.Progress, "Installing the system package %s with apt-get\n", p.debian)
	// One unreachable source fails the update, though the package may be had from another.
	updateErr := run(ctx, slices.Concat(apt, []string{"update"})...)
	if p.unpacked != nil {
		if err := in.unpackDebian(ctx, p); err != nil {
			return errors.Join(updateErr, err)
		}
		return nil
	}
	if err := run(ctx, slices.Concat(apt, []string{"install", "--yes", "--no-install-recommends", p.debian})...); err != nil {
		return errors.Join(updateErr, err)
	}
	return nil
}

// unpackDebian puts a package's files into the installer's folder, and runs none of its scripts.
func (in Installer) unpackDebian(ctx context.Context, p program) error {
	scratch, err := os.MkdirTemp(in.Dir, ".unpack-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	for _, name := range p.unpacked {
		if err = run(ctx, "sh", "-c", `cd "$1" && apt-get -qq download "$2" && dpkg-deb --extract ./*.deb files`, "sh", scratch, name); err == nil {
			return os.Rename(filepath.Join(scratch, "files"), filepath.Join(in.Dir, p.name))
		}
	}
	return err
}

func run(ctx context.Context, argv ...string) error {
	if out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, strings.TrimSpace(string(out)))
	}
	return nil
}
