//go:build linux

package main

import (
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

var users = []string{"alice", "bob", "carol"}

// namespace is full of ConfigMaps of about 1 KiB. An edit raises an object's revision.
type namespace struct {
	*bench
	name      string
	revisions []int
	// versions has each object's resourceVersion.
	versions []string
	clients  []*http.Client
}

func (b *bench) fill(objects int) *namespace {
	n := &namespace{bench: b, name: b.cluster.Namespace(b), revisions: make([]int, objects), versions: make([]string, objects)}
	for _, user := range users {
		client, err := rest.HTTPClientFor(b.cluster.Config(user))
		b.must(err)
		client.Timeout = b.client.Timeout
		n.clients = append(n.clients, client)
	}
	n.inParallel(objects, func(i int) error {
		return n.call(i, http.MethodPost, "", "application/yaml", n.manifest(i))
	})
	return n
}

func objectName(i int) string { return fmt.Sprintf("settings-%05d", i) }

// data returns an object's entries as lines of YAML. No two objects share a value.
func (n *namespace) data(i int) string {
	text := fmt.Appendf(nil, "  revision: r%d\n", n.revisions[i])
	for key := range 10 {
		sum := sha512.Sum512(fmt.Append(nil, i, key))
		text = fmt.Appendf(text, "  setting-%d: v%x\n", key, sum[:42])
	}
	return string(text)
}

func (n *namespace) manifest(i int) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + objectName(i) + "\ndata:\n" + n.data(i)
}

// userOf gives neighbouring objects to different users.
func userOf(i int) int { return i % len(users) }

func (n *namespace) patch(i int) error {
	n.revisions[i]++
	patch := fmt.Sprintf(`{"data":{"revision":"r%d"}}`, n.revisions[i])
	return n.call(i, http.MethodPatch, "/"+objectName(i), "application/merge-patch+json", patch)
}

// replace is an update that names the version it starts from, which proves its author at once.
func (n *namespace) replace(i int) error {
	n.revisions[i]++
	manifest := strings.Replace(n.manifest(i), "metadata:\n", fmt.Sprintf("metadata:\n  resourceVersion: %q\n", n.versions[i]), 1)
	return n.call(i, http.MethodPut, "/"+objectName(i), "application/yaml", manifest)
}

// inParallel works on count objects, round and round. Each user goes through their own, one at a time.
func (n *namespace) inParallel(count int, work func(i int) error) {
	var group errgroup.Group
	for user := range users {
		group.Go(func() (err error) {
			for step := 0; step < count && err == nil; step++ {
				if i := step % len(n.revisions); userOf(i) == user {
					err = work(i)
				}
			}
			return err
		})
	}
	n.must(group.Wait())
}

func (n *namespace) call(i int, method, path, contentType, body string) error {
	url := n.cluster.URL + "/api/v1/namespaces/" + n.name + "/configmaps" + path
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := n.clients[userOf(i)].Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s %s: %s", method, url, answer)
	}
	_, version, _ := strings.Cut(string(answer), `"resourceVersion":"`)
	version, _, _ = strings.Cut(version, `"`)
	n.versions[i] = strings.Clone(version)
	return err
}

// asFiles turns the output of kubectl get into a file for each object.
func (b *bench) asFiles(list []byte) map[string]string {
	var parsed struct{ Items []json.RawMessage }
	b.must(json.Unmarshal(list, &parsed))
	files := map[string]string{}
	for i, item := range parsed.Items {
		files[folder+"/"+objectName(i)+".json"] = string(item)
	}
	return files
}
