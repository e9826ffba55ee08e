package watcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reverser/reverser/store"
)

const (
	// requestTimeout bounds every call but a watch and a page of a list.
	requestTimeout = 15 * time.Second
	// The burst lets every type of a "*" rule connect at once.
	requestsPerSecond = 50
	requestBurst      = 300

	acceptJSON = "application/json"
)

// client reads from the API server. It uses client-go's transport but not its
// request layer, whose hidden retries would blur when an event was read, and
// which holds a whole page in memory.
type client struct {
	http      *http.Client
	base      *url.URL
	limiter   *rate.Limiter
	namespace string
}

func newClient(config *rest.Config, namespace string) (*client, error) {
	config = rest.CopyConfig(config)
	config.Timeout = 0 // it would cut watches short; each call has its own deadline
	// Packing and unpacking a large list costs both sides more than a cluster's network saves.
	config.DisableCompression = true
	if config.UserAgent == "" {
		config.UserAgent = "gitops-reverser"
	}
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	return &client{http: httpClient, base: base, limiter: rate.NewLimiter(requestsPerSecond, requestBurst), namespace: namespace}, nil
}

// server names the API server without any credential.
func (c *client) server() string { return c.base.Scheme + "://" + c.base.Host }

func groupVersionPath(group, version string) string {
	if group == "" {
		return "/api/" + version
	}
	return "/apis/" + group + "/" + version
}

func (c *client) collectionPath(t store.Type) string {
	return groupVersionPath(t.Group, t.Version) + "/namespaces/" + c.namespace + "/" + t.Resource
}

// open returns a response with status 200 or 304. Any other is an *apierrors.StatusError.
func (c *client) open(ctx context.Context, path string, query url.Values, header http.Header) (*http.Response, error) {
	if err := c.limiter.Wait(ctx); err != nil {
		return nil, err
	}
	u := c.base.JoinPath(path)
	u.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", acceptJSON)
	for name, values := range header {
		req.Header[name] = values
	}
	resp, err := c.http.Do(req)
	if wrapped := (*url.Error)(nil); errors.As(err, &wrapped) {
		return nil, wrapped.Err // the URL's query differs each time, and would make each failure news
	}
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusNotModified {
		return resp, nil
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	return nil, statusError(resp.StatusCode, body)
}

// statusError reads a Status. A proxy in between may have sent something else.
func statusError(code int, body []byte) error {
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		status = metav1.Status{Message: fmt.Sprintf("HTTP %d %s", code, http.StatusText(code))}
	}
	if status.Code == 0 {
		status.Code = int32(code) //nolint:gosec // an HTTP status has three digits
	}
	status.Message = strings.Join(strings.Fields(status.Message), " ")
	return &apierrors.StatusError{ErrStatus: status}
}

// statusCode is 0 for an error that is not the server's answer.
func statusCode(err error) int {
	if status := (*apierrors.StatusError)(nil); errors.As(err, &status) {
		return int(status.ErrStatus.Code)
	}
	return 0
}

func get[T any](ctx context.Context, c *client, path string, query url.Values) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := c.open(ctx, path, query, nil)
	if err != nil {
		return result, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&result)
	return result, err
}

// currentVersion returns a resourceVersion that is not below any write finished before the call.
func (c *client) currentVersion(ctx context.Context, t store.Type) (string, error) {
	// A list by name costs the server one key, and still carries the version of the whole.
	query := url.Values{"limit": {"1"}, "fieldSelector": {"metadata.name=gitops-reverser-probe"}}
	list, err := get[struct {
		Metadata metav1.ListMeta `json:"metadata"`
	}](ctx, c, c.collectionPath(t), query)
	return list.Metadata.ResourceVersion, err
}

// newer orders the resourceVersions of one type, which are decimals of any width.
func newer(a, b string) bool {
	if len(a) != len(b) {
		return len(a) > len(b)
	}
	return a > b
}

func ordered(version string) bool {
	return version != "" && strings.Trim(version, "0123456789") == ""
}
