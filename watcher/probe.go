package watcher

import (
	"context"
	"net/url"
	"slices"

	"github.com/reverser/reverser/store"
)

// Probe says what would become of each type of a target's rules: Watching if it can
// be listed and watched, or else why not. It reads no object and stores nothing.
func (w *Watcher) Probe(ctx context.Context, target Target) ([]TypeStatus, error) {
	if err := target.Validate(); err != nil {
		return nil, err
	}
	c := w.shared.client
	served, err := (&discoverer{client: c}).refresh(ctx)
	if err != nil {
		return nil, c.explainServer(err)
	}
	var all []TypeStatus
	for _, p := range (resolver{served, w.sensitive}).resolve(target) {
		s := TypeStatus{Rule: p.rule.Name, Resource: p.word, Type: p.typ, State: Watching}
		if p.typ != (store.Type{}) {
			s.Resource = p.typ.Key()
		}
		if p.problem == (problem{}) {
			if err := c.tryType(ctx, p.typ); err != nil {
				p.problem = c.explain(p.typ, err, 0)
			}
		}
		if p.problem != (problem{}) {
			s.State, s.Reason, s.Message = p.problem.state, p.problem.reason, p.problem.message
		}
		if s.Reason == ReasonForbidden && !p.named {
			s.State = Skipped
		}
		if !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	return all, nil
}

// tryType makes the real calls, since an access review does not show a failing extension server.
func (c *client) tryType(ctx context.Context, t store.Type) error {
	version, err := c.currentVersion(ctx, t)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := c.open(ctx, c.collectionPath(t), url.Values{"watch": {"true"}, "resourceVersion": {version}}, nil)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}
