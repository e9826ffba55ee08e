package sink

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	kubejson "sigs.k8s.io/json"

	"github.com/reverser/reverser/store"
)

// event is the part of an audit.k8s.io/v1 Event that a fact needs.
type event struct {
	Level            string    `json:"level"`
	Stage            string    `json:"stage"`
	RequestURI       string    `json:"requestURI"`
	Verb             string    `json:"verb"`
	User             userInfo  `json:"user"`
	ImpersonatedUser *userInfo `json:"impersonatedUser"`
	// The uid of objectRef is left out: it is whatever the client's manifest said.
	ObjectRef struct {
		APIGroup    string `json:"apiGroup"`
		Resource    string `json:"resource"`
		Subresource string `json:"subresource"`
		Namespace   string `json:"namespace"`
		Name        string `json:"name"`
		// ResourceVersion is the client's too, so it is from before the write.
		ResourceVersion string `json:"resourceVersion"`
	} `json:"objectRef"`
	ResponseStatus struct {
		Code    int `json:"code"`
		Details struct {
			UID string `json:"uid"`
		} `json:"details"`
	} `json:"responseStatus"`
	RequestObject  body   `json:"requestObject"`
	ResponseObject body   `json:"responseObject"`
	Began          string `json:"requestReceivedTimestamp"`
	Ended          string `json:"stageTimestamp"`
	Annotations    struct {
		Truncated string `json:"audit.k8s.io/truncated"`
	} `json:"annotations"`
}

// body is an object that a user wrote. It is parsed only as far as need be.
type body struct{ json.RawMessage }

// decode matches names exactly, or a custom resource's "Metadata" could pass for
// its metadata. It reports whether there is a body, and of that shape.
func (b body) decode(into any) bool {
	return bytes.HasPrefix(b.RawMessage, []byte("{")) && kubejson.UnmarshalCaseSensitivePreserveInts(b.RawMessage, into) == nil
}

type objectMeta struct {
	Name              string `json:"name"`
	UID               string `json:"uid"`
	ResourceVersion   string `json:"resourceVersion"`
	DeletionTimestamp string `json:"deletionTimestamp"`
}

type withMetadata struct {
	Metadata objectMeta `json:"metadata"`
}

type userInfo struct {
	Username string              `json:"username"`
	Extra    map[string][]string `json:"extra"`
}

func (u userInfo) actor() store.Actor {
	claim := func(name string) string { return cmp.Or(u.Extra["configbutler.ai/claims/"+name]...) }
	return store.Actor{Username: u.Username, DisplayName: claim("display-name"), Email: claim("email")}
}

var (
	writeVerbs = []string{"create", "update", "patch", "delete", "deletecollection"}
	// These subresources are called with write verbs, and change no object.
	unstoredSubresources = []string{"attach", "exec", "portforward", "proxy", "token"}
)

// fact reduces the event. The fact is valid if the outcome is recorded.
func (e *event) fact(namespace string) (store.Fact, outcome) {
	if outcome := e.screen(namespace); outcome != recorded {
		return store.Fact{}, outcome
	}
	_, rawQuery, _ := strings.Cut(e.RequestURI, "?")
	query, _ := url.ParseQuery(rawQuery) // like the API server, use the pairs that parse
	dry, unknown := e.dryRun(query)
	if dry {
		return store.Fact{}, dryRun
	}
	ref := e.ObjectRef
	fact := store.Fact{
		Type: store.Type{Group: ref.APIGroup, Resource: ref.Resource}.Key(), Subresource: ref.Subresource, Name: ref.Name,
		Verb: e.Verb, Actor: e.actor(), Code: e.code(), Manager: query.Get("fieldManager"),
		Began: parseTime(e.Began), Ended: parseTime(e.Ended), MaybeDryRun: unknown,
	}
	if fact.Began.IsZero() || fact.Ended.IsZero() || fact.Actor.Username == "" || ref.Resource == "" {
		return store.Fact{}, invalid
	}
	if e.Verb == "update" {
		fact.RequestVersion = ref.ResourceVersion
	}
	succeeded := fact.Code < http.StatusInternalServerError
	if e.Verb == "deletecollection" {
		fact.Collection = &store.Collection{LabelSelector: query.Get("labelSelector"), FieldSelector: query.Get("fieldSelector")}
		if succeeded {
			fact.Collection.UIDs, fact.Collection.Complete = e.deletedUIDs()
		}
	} else if succeeded {
		written := e.written()
		fact.Name, fact.UID, fact.Version = cmp.Or(fact.Name, written.Name), written.UID, written.ResourceVersion
		fact.Terminating = written.DeletionTimestamp != ""
	}
	return fact, recorded
}

// parseTime returns zero for a bad time. That includes one which the store could
// not encode, and which would thus fail its whole batch at every retry.
func parseTime(text string) time.Time {
	t, err := time.Parse(time.RFC3339, text)
	if t = t.UTC(); err != nil || t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

// screen lets through the namespace's finished writes that may have been stored.
func (e *event) screen(namespace string) outcome {
	ref, code := e.ObjectRef, e.code()
	switch {
	case e.Stage == "" || e.Verb == "":
		return invalid
	case ref.Namespace != namespace:
		return otherNamespace
	case e.Stage != "ResponseComplete" && e.Stage != "Panic",
		!slices.Contains(writeVerbs, e.Verb),
		slices.Contains(unstoredSubresources, ref.Subresource),
		ref.APIGroup == "" && ref.Resource == "namespaces": // audit puts a Namespace inside itself
		return irrelevant
	case code == 0:
		return invalid
	case code/100 != 2 && code/100 != 5:
		return rejected
	}
	return recorded
}

func (e *event) code() int {
	if e.Stage == "Panic" {
		return max(e.ResponseStatus.Code, http.StatusInternalServerError)
	}
	return e.ResponseStatus.Code
}

func (e *event) actor() store.Actor {
	if e.ImpersonatedUser == nil {
		return e.User.actor()
	}
	actor := e.ImpersonatedUser.actor()
	actor.ImpersonatedBy = e.User.Username
	return actor
}

type deleteOptions struct {
	DryRun []string `json:"dryRun"`
}

// dryRun says whether the request was one, or that the event cannot tell.
func (e *event) dryRun(query url.Values) (dry, unknown bool) {
	inURI := query.Has("dryRun")
	bodyAudited := (e.Level == "Request" || e.Level == "RequestResponse") && e.Annotations.Truncated == ""
	switch {
	case e.Verb == "delete" || e.Verb == "deletecollection":
		// A deletion with a body ignores its query, whichever way they differ.
		var options deleteOptions
		if e.RequestObject.decode(&options) {
			return len(options.DryRun) > 0, false
		}
		return inURI && bodyAudited, !bodyAudited
	case e.ObjectRef.Subresource == "eviction" && !inURI:
		var eviction struct {
			DeleteOptions deleteOptions `json:"deleteOptions"`
		}
		known := e.RequestObject.decode(&eviction)
		return len(eviction.DeleteOptions.DryRun) > 0, !known
	}
	return inURI, false
}

// written returns what the response says of the object. A Scale has its parent's metadata.
func (e *event) written() objectMeta {
	var response withMetadata
	// A Status or a Table has no uid, and its version, if any, is no object's.
	if e.ResponseObject.decode(&response) && response.Metadata.UID != "" {
		return response.Metadata
	}
	return objectMeta{UID: e.ResponseStatus.Details.UID}
}

func (e *event) deletedUIDs() (uids []string, complete bool) {
	var list struct {
		Kind  string         `json:"kind"`
		Items []withMetadata `json:"items"`
	}
	if !e.ResponseObject.decode(&list) || !strings.HasSuffix(list.Kind, "List") {
		return nil, false
	}
	for _, item := range list.Items {
		if item.Metadata.UID == "" {
			return nil, false
		}
		uids = append(uids, item.Metadata.UID)
	}
	return uids, true
}
