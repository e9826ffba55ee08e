package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// An audit policy has no wildcard for namespaces, so it lists these ahead of their use.
	maxMetadataNamespaces = 500
	// retrySpan is how long the API server keeps trying to deliver a batch.
	retrySpan = 93 * time.Second
	// firstBackoff is far below the API server's 10 s, to keep tests short.
	firstBackoff = 200 * time.Millisecond
)

func metadataNamespace(n int) string { return fmt.Sprintf("metadata-%d", n) }

func auditPolicy() string {
	names := make([]string, maxMetadataNamespaces)
	for i := range names {
		names[i] = metadataNamespace(i + 1)
	}
	return `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, verbs: [get, list, watch]}
- {level: None, nonResourceURLs: ["*"]}
- {level: None, namespaces: ["", kube-system]}
- {level: Metadata, namespaces: [` + strings.Join(names, ", ") + `]}
- {level: Metadata, resources: [{group: "", resources: [secrets, serviceaccounts/token]}]}
- {level: RequestResponse}
`
}

// Webhook is a receiver of the API server's calls.
type Webhook struct {
	// URL is complete, such as https://127.0.0.1:8443/audit-webhook.
	URL string
	// Token is sent as a bearer token.
	Token string
	// CA is the authority of the receiver's certificate, in PEM form.
	CA         []byte
	ClientCert *KeyPair
}

// auditRouter is the API server's one webhook. It splits batches by namespace.
type auditRouter struct {
	mu     sync.Mutex
	routes map[*AuditRoute]string // to the namespace
}

func (a *auditRouter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var list struct{ Items []json.RawMessage }
	if err := json.NewDecoder(r.Body).Decode(&list); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	batches := map[string][]string{}
	for _, item := range list.Items {
		var event struct{ ObjectRef struct{ Namespace string } }
		if json.Unmarshal(item, &event) == nil {
			batches[event.ObjectRef.Namespace] = append(batches[event.ObjectRef.Namespace], string(item))
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for route, namespace := range a.routes {
		if events := batches[namespace]; len(events) > 0 {
			route.accept(events)
		}
	}
}

// AuditRoute forwards one namespace's audit events as the API server would:
// in batches that run concurrently, each tried for about a minute and a half.
type AuditRoute struct {
	webhook Webhook
	client  *http.Client
	ctx     context.Context
	senders sync.WaitGroup

	mu                sync.Mutex
	delay, batchWait  time.Duration
	holding, dropping bool
	pending           []string
	flushing          bool // a goroutine is waiting to send what is pending
	seen              []string
	delivered         int
}

// Audit sends a namespace's audit events to a webhook from now until t ends.
// With an empty URL they are only recorded.
func (c *ControlPlane) Audit(t T, namespace string, to Webhook) *AuditRoute {
	t.Helper()
	if c.audit == nil {
		t.Fatalf("this control plane sends audit straight to its AuditWebhook")
	}
	ctx, cancel := context.WithCancel(context.Background())
	route := &AuditRoute{webhook: to, client: HTTPClient(t, to.CA, to.ClientCert), ctx: ctx}
	route.client.Timeout = 30 * time.Second
	c.audit.mu.Lock()
	defer c.audit.mu.Unlock()
	c.audit.routes[route] = namespace
	t.Cleanup(func() {
		c.audit.mu.Lock()
		delete(c.audit.routes, route)
		c.audit.mu.Unlock()
		cancel()
		route.senders.Wait()
	})
	return route
}

func (r *AuditRoute) locked(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fn()
}

// SetDelay makes later batches arrive that much late.
func (r *AuditRoute) SetDelay(d time.Duration) { r.locked(func() { r.delay = d }) }

// SetBatchWait collects events for that long before they are sent, on top of the API server's own wait.
func (r *AuditRoute) SetBatchWait(d time.Duration) { r.locked(func() { r.batchWait = d }) }

// SetDropping says whether events that reach the lab from now on are lost. They
// come a moment after their request, so [AuditRoute.AwaitEvent] before switching.
func (r *AuditRoute) SetDropping(on bool) { r.locked(func() { r.dropping = on }) }

// Hold keeps events back until [AuditRoute.Release].
func (r *AuditRoute) Hold() { r.locked(func() { r.holding = true }) }

// Release sends what was held, as one batch.
func (r *AuditRoute) Release() {
	r.locked(func() {
		r.holding = false
		r.schedule()
	})
}

// Events returns the JSON of each event that reached the lab, also if it was held or dropped.
func (r *AuditRoute) Events() (events []string) {
	r.locked(func() { events = slices.Clone(r.seen) })
	return events
}

// AwaitEvent waits until an event whose JSON holds all the texts has reached the lab, and returns it.
func (r *AuditRoute) AwaitEvent(t T, texts ...string) (event string) {
	t.Helper()
	Eventually(t, func() error {
		for _, event = range r.Events() {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(event, text) }) {
				return nil
			}
		}
		return fmt.Errorf("no audit event holds %q", texts)
	})
	return event
}

// Delivered counts the events that the webhook has accepted.
func (r *AuditRoute) Delivered() (n int) {
	r.locked(func() { n = r.delivered })
	return n
}

func (r *AuditRoute) accept(events []string) {
	r.locked(func() {
		r.seen = append(r.seen, events...)
		if !r.dropping && r.webhook.URL != "" {
			r.pending = append(r.pending, events...)
			r.schedule()
		}
	})
}

// schedule is called with the lock held.
func (r *AuditRoute) schedule() {
	if r.flushing || r.holding || len(r.pending) == 0 {
		return
	}
	r.flushing = true
	batchWait, delay := r.batchWait, r.delay
	r.senders.Go(func() {
		r.sleep(batchWait)
		var batch []string
		r.locked(func() {
			if r.flushing = false; !r.holding {
				batch, r.pending = r.pending, nil
			}
		})
		if len(batch) > 0 && r.sleep(delay) {
			r.send(batch)
		}
	})
}

func (r *AuditRoute) send(batch []string) {
	post := request{
		ctx: r.ctx, method: http.MethodPost, url: r.webhook.URL + "?timeout=30s", token: r.webhook.Token,
		body: `{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{},"items":[` + strings.Join(batch, ",") + "]}",
	}
	for start, backoff := time.Now(), firstBackoff; exchange(r.client, post) != nil; backoff = backoff * 3 / 2 {
		if time.Since(start)+backoff > retrySpan || !r.sleep(backoff) {
			return
		}
	}
	r.locked(func() { r.delivered += len(batch) })
}

// sleep returns false if the route ended first.
func (r *AuditRoute) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.ctx.Done():
		return false
	}
}
