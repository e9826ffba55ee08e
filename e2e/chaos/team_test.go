package chaos

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

var (
	configMaps     = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	commitRequests = schema.GroupVersionResource{Group: "configbutler.ai", Version: "v1alpha3", Resource: "commitrequests"}
)

// team makes writes and logs them. Each user sets only the key of their own name,
// to a value that is never used again, so every line in Git tells who wrote it.
type team struct {
	r *rig

	// mu is held for a whole write, so the log has the cluster's order.
	mu      sync.Mutex
	clients map[string]dynamic.Interface
	live    map[string]*unstructured.Unstructured
	writes  []write
	saves   []save
}

func newTeam(r *rig) *team {
	return &team{r: r, clients: map[string]dynamic.Interface{}, live: map[string]*unstructured.Unstructured{}}
}

func (t *team) as(user string, resource schema.GroupVersionResource) dynamic.ResourceInterface {
	if t.clients[user] == nil {
		t.clients[user] = t.r.cluster.Dynamic(t.r, user)
	}
	return t.clients[user].Resource(resource).Namespace(t.r.namespace)
}

func (t *team) log() []write {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.writes)
}

// set runs a request that gives the user's key the next value.
func (t *team) set(user string, request func(value string) (*unstructured.Unstructured, error)) write {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := write{User: user, Value: fmt.Sprint("w", len(t.writes)), At: time.Now()}
	object, err := request(w.Value)
	must(t.r.T, err)
	w.Object, w.UID, w.Version = object.GetName(), string(object.GetUID()), object.GetResourceVersion()
	w.Event = eventKey(w.UID, w.Version)
	t.live[w.Object], t.writes = object, append(t.writes, w)
	return w
}

// create makes up a name if it is given none.
func (t *team) create(user, name string) write { return t.createWith(user, name, nil) }

func (t *team) createWith(user, name string, annotations map[string]string) write {
	return t.set(user, func(value string) (*unstructured.Unstructured, error) {
		if name == "" {
			name = "map-" + value
		}
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{user: value}}}
		object.SetName(name)
		object.SetAnnotations(annotations)
		return t.as(user, configMaps).Create(t.r.Context(), object, metav1.CreateOptions{})
	})
}

func (t *team) update(user, name string) write {
	return t.set(user, func(value string) (*unstructured.Unstructured, error) {
		object := t.live[name].DeepCopy()
		must(t.r.T, unstructured.SetNestedField(object.Object, value, "data", user))
		return t.as(user, configMaps).Update(t.r.Context(), object, metav1.UpdateOptions{})
	})
}

func (t *team) patch(user, name string) write {
	return t.set(user, func(value string) (*unstructured.Unstructured, error) {
		body := fmt.Appendf(nil, `{"data": {%q: %q}}`, user, value)
		return t.as(user, configMaps).Patch(t.r.Context(), name, types.MergePatchType, body, metav1.PatchOptions{})
	})
}

func (t *team) remove(user, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	uid := string(t.live[name].GetUID())
	w := write{User: user, Object: name, UID: uid, Event: eventKey(uid, ""), At: time.Now()}
	must(t.r.T, t.as(user, configMaps).Delete(t.r.Context(), name, metav1.DeleteOptions{}))
	delete(t.live, name)
	t.writes = append(t.writes, w)
}

// save asks for a write to be committed under a message of its own.
func (t *team) save(w write) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := save{Name: "save-" + w.Value, User: w.User, Message: "Save " + w.Value}
	request := &unstructured.Unstructured{}
	must(t.r.T, json.Unmarshal(fmt.Appendf(nil, `{"apiVersion": %q, "kind": "CommitRequest", "metadata": {"name": %q},
		"spec": {"gitTargetRef": {"name": "default"}, "message": %q, "closeDelay": "0s", "waitFor": {"resources": [
			{"apiVersion": "v1", "kind": "ConfigMap", "name": %q, "uid": %q, "resourceVersion": %q}]}}}`,
		commitRequests.GroupVersion(), s.Name, s.Message, w.Object, w.UID, w.Version), request))
	_, err := t.as(w.User, commitRequests).Create(t.r.Context(), request, metav1.CreateOptions{})
	must(t.r.T, err)
	t.saves = append(t.saves, s)
}

// outcomes returns the saves with what the cluster now says of each.
func (t *team) outcomes() []save {
	t.mu.Lock()
	defer t.mu.Unlock()
	list, err := t.as("alice", commitRequests).List(t.r.Context(), metav1.ListOptions{})
	must(t.r.T, err)
	saves := slices.Clone(t.saves)
	for _, item := range list.Items {
		var status struct {
			SHA        string
			Conditions []condition
		}
		raw, _ := json.Marshal(item.Object["status"])
		must(t.r.T, json.Unmarshal(raw, &status))
		s := &saves[slices.IndexFunc(saves, func(s save) bool { return s.Name == item.GetName() })]
		if ready := find(status.Conditions, "Ready"); ready.Status == "True" || find(status.Conditions, "Stalled").Status == "True" {
			s.Outcome, s.Commit = ready.Reason, status.SHA
		}
	}
	return saves
}

// workload is a random day's work of several users on a few shared objects.
type workload struct {
	team       *team
	random     *rand.Rand
	names      []string
	lastGone   string
	users      []string
	maxObjects int
}

func (l *workload) step() {
	user := l.users[l.random.IntN(len(l.users))]
	var w write
	switch roll, i := l.random.IntN(10), l.random.IntN(max(len(l.names), 1)); {
	case len(l.names) == 0 || roll < 3:
		name := ""
		if roll == 0 {
			name, l.lastGone = l.lastGone, ""
		}
		w = l.team.create(user, name)
		// An object that leaves the list is never written again, so a lost write to it stays lost.
		l.names = append(l.names, w.Object)
		l.names = l.names[max(0, len(l.names)-l.maxObjects):]
	case roll < 4:
		l.lastGone = l.names[i]
		l.names = slices.Delete(l.names, i, i+1)
		l.team.remove(user, l.lastGone)
		return
	case roll < 7:
		w = l.team.update(user, l.names[i])
	default:
		w = l.team.patch(user, l.names[i])
	}
	if l.random.IntN(8) == 0 {
		l.team.save(w)
	}
}
