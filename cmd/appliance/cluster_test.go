package main

import (
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

func TestALoginLeavesTheServersAddress(t *testing.T) {
	file := lab.WriteFile(t, "kubeconfig", []byte(`current-context: c
clusters: [{name: c, cluster: {server: "https://me:hunter2@127.0.0.1:6443/proxy"}}]
contexts: [{name: c, context: {cluster: c}}]`))
	config, _, err := clusterFlags{Kubeconfig: file}.load()
	if err != nil {
		t.Fatal(err)
	}
	if config.Host != "https://127.0.0.1:6443/proxy" || config.Username != "me" || config.Password != "hunter2" {
		t.Errorf("the server is %s, for %q with %q", config.Host, config.Username, config.Password)
	}
}
