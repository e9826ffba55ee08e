package watcher

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/object"
)

// liveObject is an object as the API server sent it. It is cleaned when a target
// first needs that, and then once for all targets.
type liveObject struct {
	raw                object.Object
	name, uid, version string

	clean   object.Object
	content json.RawMessage
}

func newLiveObject(raw object.Object) *liveObject {
	meta := object.Map(raw, "metadata")
	return &liveObject{raw: raw, name: object.String(meta, "name"), uid: object.String(meta, "uid"), version: object.String(meta, "resourceVersion")}
}

func (o *liveObject) terminating() bool {
	return object.String(o.raw, "metadata", "deletionTimestamp") != ""
}

// born is zero if the server gave no time.
func (o *liveObject) born() time.Time {
	born, _ := time.Parse(time.RFC3339, object.String(o.raw, "metadata", "creationTimestamp"))
	return born
}

func (o *liveObject) cleaned() object.Object {
	if o.clean == nil {
		o.clean = intent.Clean(o.raw)
	}
	return o.clean
}

func (o *liveObject) encoded() json.RawMessage {
	if o.content == nil {
		o.content = object.Encode(o.cleaned())
	}
	return o.content
}

func labelsOf(obj object.Object) labels.Set {
	found := object.Map(obj, "metadata", "labels")
	if len(found) == 0 {
		return nil
	}
	set := make(labels.Set, len(found))
	for name, value := range found {
		set[name], _ = value.(string)
	}
	return set
}
