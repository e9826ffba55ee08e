package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Users of the control plane, besides those of [Team].
const (
	// Admin may do anything, anywhere.
	Admin = "admin"
	// Reverser may get, list and watch everything in the lab's namespaces, and no more.
	Reverser = "reverser"
	// Nobody has only the rights that a test grants.
	Nobody = "nobody"
)

const teamGroup = "team"

// Team lists the users who may do anything in the lab's namespaces: alice, bob,
// carol, and user01 to user20.
func Team() []string {
	users := []string{"alice", "bob", "carol"}
	for i := 1; i <= 20; i++ {
		users = append(users, fmt.Sprintf("user%02d", i))
	}
	return users
}

func (c *ControlPlane) token(user string) string { return user + "-" + c.tokenSuffix }

func (c *ControlPlane) tokenFile() string {
	var file strings.Builder
	add := func(user, group string) { fmt.Fprintf(&file, "%s,%s,%s,%s\n", c.token(user), user, user, group) }
	add(Admin, "system:masters")
	add(Reverser, "guests")
	add(Nobody, "guests")
	for _, user := range Team() {
		add(user, teamGroup)
	}
	return file.String()
}

// Config returns a user's client configuration, without rate limit or warnings.
func (c *ControlPlane) Config(user string) *rest.Config {
	return &rest.Config{
		Host: c.URL, BearerToken: c.token(user), TLSClientConfig: rest.TLSClientConfig{CAData: c.Certs.CA},
		QPS: -1, WarningHandler: rest.NoWarnings{},
	}
}

// ConfigWithClaims has [Admin] impersonate a team member of any name, who has
// the extras that an identity provider would give.
func (c *ControlPlane) ConfigWithClaims(user, displayName, email string) *rest.Config {
	config := c.Config(Admin)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: []string{teamGroup}, Extra: map[string][]string{
		"configbutler.ai/claims/display-name": {displayName},
		"configbutler.ai/claims/email":        {email},
	}}
	return config
}

// Dynamic returns a user's client. It is much quicker than kubectl.
func (c *ControlPlane) Dynamic(t T, user string) *dynamic.DynamicClient {
	t.Helper()
	client, err := dynamic.NewForConfig(c.Config(user))
	must(t, err)
	return client
}

// Kubeconfig returns the path of a user's kubeconfig, whose context has the namespace.
func (c *ControlPlane) Kubeconfig(t T, user, namespace string) string {
	t.Helper()
	return WriteFile(t, "kubeconfig", []byte(kubeconfig(t, Webhook{URL: c.URL, CA: c.Certs.CA, Token: c.token(user)}, namespace)))
}

func kubeconfig(t T, server Webhook, namespace string) string {
	t.Helper()
	type fields = map[string]any
	user := fields{"token": server.Token}
	if server.ClientCert != nil {
		user["client-certificate-data"], user["client-key-data"] = server.ClientCert.Cert, server.ClientCert.Key
	}
	named := func(key string, value fields) []fields { return []fields{{"name": "lab", key: value}} }
	data, err := json.MarshalIndent(fields{
		"apiVersion": "v1", "kind": "Config", "current-context": "lab",
		"clusters": named("cluster", fields{"server": server.URL, "certificate-authority-data": server.CA}),
		"users":    named("user", user),
		"contexts": named("context", fields{"cluster": "lab", "user": "lab", "namespace": namespace}),
	}, "", "  ")
	must(t, err)
	return string(data)
}

// KubectlCommand prepares kubectl, for a caller who gives it input or expects it to fail.
func (c *ControlPlane) KubectlCommand(t T, user, namespace string, args ...string) Command {
	t.Helper()
	return Command{Path: Program(t, "kubectl"), Args: args, Env: []string{
		"KUBECONFIG=" + c.Kubeconfig(t, user, namespace), "KUBECACHEDIR=" + filepath.Join(c.dir, "kubectl"), "KUBERC=off",
	}}
}

// Kubectl runs kubectl as a user and returns its stdout.
func (c *ControlPlane) Kubectl(t T, user, namespace string, args ...string) string {
	t.Helper()
	out, err := c.KubectlCommand(t, user, namespace, args...).Output()
	must(t, err)
	return out
}

// Apply is kubectl apply, with any further flags, for the text of manifests.
func (c *ControlPlane) Apply(t T, user, namespace, manifests string, flags ...string) string {
	t.Helper()
	cmd := c.KubectlCommand(t, user, namespace, append([]string{"apply", "-f", "-"}, flags...)...)
	cmd.Stdin = manifests
	out, err := cmd.Output()
	must(t, err)
	return out
}

// call sends YAML or JSON to the API server, and decodes the answer into result unless that is nil.
func (c *ControlPlane) call(user, method, path, body string, result any) error {
	return exchange(c.client, request{
		method: method, url: c.URL + path, token: c.token(user), contentType: "application/yaml", body: body, result: result,
	})
}

type request struct {
	ctx                context.Context
	method, url, token string
	contentType, body  string
	result             any
}

func exchange(client *http.Client, r request) error {
	req, err := http.NewRequestWithContext(cmp.Or(r.ctx, context.Background()), r.method, r.url, strings.NewReader(r.body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", cmp.Or(r.contentType, "application/json"))
	if r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return err
	case resp.StatusCode/100 != 2:
		return fmt.Errorf("%s %s: %s: %s", r.method, r.url, resp.Status, answer)
	case r.result != nil && len(answer) > 0:
		return json.Unmarshal(answer, r.result)
	}
	return nil
}
