package endpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCanonical(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(dir, filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for want, urls := range map[string][]string{
		"git.example.com/team/config": {
			"https://git.example.com/team/config", "https://bot:pw@GIT.example.com:443/team/config.git/", "git@git.example.com:team/config.git",
			"ssh://git@git.example.com:22/team//config.git", "git.example.com:/team/config", " git+ssh://git.example.com/team/config\n",
		},
		"git.example.com:2222/team/config": {"ssh://git@git.example.com:2222/team/config.git"},
		"git.example.com/Team/Config":      {"https://git.example.com/Team/Config"},
		"host/~alice/config":               {"alice@host:config.git", "ssh://bob@host/~alice/config"},
		"github.com/team/config":           {"https://github.com/Team/Config.git"},
		"[::1]/a b":                        {"git@[::1]:a b", "http://[::1]/a%20b.git"},
		"file://" + dir:                    {dir, ".", "./link", "file://" + dir + "/", dir + "/.git"},
	} {
		for _, url := range urls {
			if e, err := Parse(url); err != nil || e.Canonical() != want {
				t.Errorf("%q gives %q, %v; want %q", url, e.Canonical(), err, want)
			}
		}
	}
}

func TestSSHPaths(t *testing.T) {
	for url, want := range map[string]string{
		"deploy@host:team/a.git":          "deploy host:22 team/a.git",
		"ssh://deploy@host:2222/team/a":   "deploy host:2222 /team/a",
		"ssh://deploy@host/~deploy/a.git": "deploy host:22 ~deploy/a.git",
	} {
		e, err := Parse(url)
		if got := e.User + " " + e.Address() + " " + e.Path; err != nil || got != want || e.String() != url {
			t.Errorf("%q gives %q, shown as %s, %v; want %q", url, got, e, err, want)
		}
	}
}

func TestBadURLs(t *testing.T) {
	for _, url := range []string{
		"", "git://host/a", "ftp://host/a", "https://", "https:/host/a", "https://host:0/a", "https://host:99999/a", "ssh://host",
		"git@host:", "git@host:--upload-pack=x", "ssh://host/a%0Ab", "https://host/a\nb", "file://host/a", "file://",
	} {
		if e, err := Parse(url); err == nil {
			t.Errorf("%q is accepted as %s", url, e.Canonical())
		}
	}
}

func TestNoCredentialIsShown(t *testing.T) {
	for _, url := range []string{
		"https://bot:SECRET@host/a", "https://SECRET@host/a", "ssh://git:SECRET@host/a", "https://bot:SECRET/x@host/a",
		"https://bot:x@SECRET@host/a", "https://bot:SECRET%zz@host/a", "https://bot:SECRET#x@host/a", "https://bot:SECRET?x@host/a",
		"https://SECRET/x@host/a", "https://host/a?token=SECRET", "https://host/a?token=x@SECRET", "bot:SECRET@host:a", "bot:SECRET@host/a",
		"https//bot:SECRET@host/a", "https:/bot:SECRET@host/a", "htps://bot:SECRET@host/a", "https://bot:SECRET@host:x/a", "SECRET@host/a",
	} {
		e, err := Parse(url)
		if shown := fmt.Sprintf("%s %v %+v %#v %s %s", Redact(url), err, e, e, e.Canonical(), e.Path); strings.Contains(shown, "SECRET") {
			t.Errorf("%q shows as %s", url, shown)
		}
	}
}
