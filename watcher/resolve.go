package watcher

import (
	"errors"

	"github.com/reverser/reverser/store"
)

// Resolve finds the namespaced type that kubectl would take a word for, watched or
// not, and says whether it is sensitive. It goes by the last discovery, and makes no call.
func (w *Watcher) Resolve(word string) (t store.Type, sensitive bool, err error) {
	w.mu.Lock()
	v := resolver{catalog: w.catalog, sensitive: w.sensitive}
	w.mu.Unlock()
	if v.catalog == nil {
		return t, false, errors.New("the API server has not said yet which types it has; try again, or see the targets' status")
	}
	found := v.catalog.find(Rule{}, func(r resource) bool { return r.answersTo(word) })
	for _, r := range found {
		if r.namespaced {
			return r.Type, v.isSensitive(r), nil
		}
	}
	if len(found) > 0 {
		return t, false, errors.New(found[0].Key() + " are cluster-scoped, and only objects of one namespace are mirrored")
	}
	return t, false, errors.New(v.unknown(Rule{}, word).message)
}
