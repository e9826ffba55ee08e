package programs

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const script = "#!/bin/sh\necho v1.34.3\n"

// bareMachine has nothing on PATH, so no package manager either.
func bareMachine(t *testing.T) (in Installer, pathDir string) {
	pathDir = t.TempDir()
	t.Setenv("PATH", pathDir)
	t.Setenv("KUBEBUILDER_ASSETS", "")
	return Installer{Dir: t.TempDir(), Progress: io.Discard}, pathDir
}

// makers stands in for a release site, and counts the requests to it.
func makers(t *testing.T, name, file string, content []byte, sums string) (program, *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch r.URL.Path {
		case "/1.0/sums":
			fmt.Fprint(w, sums)
		case "/1.0/" + runtime.GOOS + "-" + runtime.GOARCH + "/" + file:
			fmt.Fprintf(w, "%s", content)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	base := server.URL + "/{version}/"
	return program{name: name, conda: name, version: "1.0", release: base + "{os}-{arch}/" + file, sums: base + "sums"}, &requests
}

func sum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func archive(t *testing.T, name string) []byte {
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	files := tar.NewWriter(packed)
	if err := files.WriteHeader(&tar.Header{Name: name, Size: int64(len(script))}); err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(files, script)
	files.Close()
	packed.Close()
	return out.Bytes()
}

func TestDownload(t *testing.T) {
	bare, good, wrong := []byte(script), archive(t, "folder/tool"), archive(t, "folder/other")
	for name, c := range map[string]struct {
		file          string
		content       []byte
		sums, failure string
	}{
		"bare":           {"tool", bare, sum(bare), ""},
		"archive":        {"tool.tar.gz", good, sum(bare) + "  other.tar.gz\n" + sum(good) + " *tool.tar.gz\n", ""},
		"wrong sum":      {"tool", bare, sum(good), "checksum"},
		"sum of another": {"tool", bare, sum(bare) + "  other\n", "checksum"},
		"wrong archive":  {"tool.tar.gz", wrong, sum(wrong), "holds no tool"},
	} {
		t.Run(name, func(t *testing.T) {
			in, _ := bareMachine(t)
			p, _ := makers(t, "tool", c.file, c.content, c.sums)
			path, err := in.provide(p)
			if c.failure != "" {
				if err == nil || !strings.Contains(err.Error(), c.failure) || in.find(p) != "" {
					t.Fatalf("got %q, %v", path, err)
				}
				return
			}
			if got, _ := os.ReadFile(path); err != nil || string(got) != script {
				t.Fatalf("got %q, %v", got, err)
			}
		})
	}
}

func TestConcurrentCallersInstallOnce(t *testing.T) {
	in, _ := bareMachine(t)
	p, requests := makers(t, "tool", "tool", []byte(script), sum([]byte(script)))
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if _, err := in.provide(p); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if n := requests.Load(); n != 2 {
		t.Errorf("%d requests for one program and its sums", n)
	}
}

func TestOnlyAUsableCopyOnPathCounts(t *testing.T) {
	for version, wantOwn := range map[string]bool{"v1.35.0": true, "v1.29.1": false} {
		in, pathDir := bareMachine(t)
		own := filepath.Join(pathDir, "kubectl")
		if err := os.WriteFile(own, []byte("#!/bin/sh\necho "+version+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		p, _ := makers(t, "kubectl", "kubectl", []byte(script), sum([]byte(script)))
		if path, err := in.provide(p); err != nil || (path == own) != wantOwn {
			t.Errorf("with %s on PATH: %q, %v", version, path, err)
		}
	}
}

func TestSystemProgramWithoutApt(t *testing.T) {
	in, _ := bareMachine(t)
	_, err := in.provide(program{name: "no-such-daemon", debian: "its-package"})
	if err == nil || !strings.Contains(err.Error(), "its-package") {
		t.Errorf("got %v", err)
	}
}
