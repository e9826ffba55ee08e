package watcher

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

var autoscalerType = store.Type{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers", Kind: "HorizontalPodAutoscaler"}

// autoscalers reads the namespace's HorizontalPodAutoscalers, for the changes of
// replicas that managedFields credit to nobody. It belongs to one feed.
type autoscalers struct {
	*services
	items  []object.Object
	asked  time.Time
	warned bool
}

// at returns the autoscalers as they were no earlier than a change was seen, so
// that a batch costs one request. After a failure the previous answer stands.
func (a *autoscalers) at(ctx context.Context, seen time.Time) []object.Object {
	if a.asked.After(seen) {
		return a.items
	}
	a.asked = time.Now()
	list, err := get[struct {
		Items []json.RawMessage `json:"items"`
	}](ctx, a.client, a.client.collectionPath(autoscalerType), nil)
	if err != nil {
		if !a.warned && statusCode(err) == http.StatusForbidden {
			a.warned = true
			a.log.Warn("an autoscaler's replica counts may be taken for a person's: " + a.client.explain(autoscalerType, err, 0).message)
		}
		return a.items
	}
	a.items = nil
	for _, raw := range list.Items {
		if item, err := object.Decode(raw); err == nil {
			a.items = append(a.items, item)
		}
	}
	return a.items
}
