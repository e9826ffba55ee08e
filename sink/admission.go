package sink

import (
	"cmp"
	"encoding/json"
	"net/http"
	"time"

	"github.com/reverser/reverser/store"
)

const (
	// maxReview is above the 3 MiB that the API server allows an object.
	maxReview   = 4 << 20
	reviewSlots = 8
	maxUID      = 128

	// A record is read within moments, or belongs to a request that was never stored.
	submitterTTL  = time.Hour
	maxSubmitters = 10_000
)

// arrivals lists the submitters from the oldest on, so that forgetting costs no search.
const arrivals store.Queue[arrival] = "sink/submitter-arrivals"

type arrival struct {
	UID      string    `json:"uid"`
	Received time.Time `json:"received"`
}

// review is the part of an admission.k8s.io/v1 AdmissionRequest that a submitter's record needs.
type review struct {
	UID      string `json:"uid"`
	Resource struct {
		Group    string `json:"group"`
		Resource string `json:"resource"`
	} `json:"resource"`
	SubResource string   `json:"subResource"`
	Namespace   string   `json:"namespace"`
	Operation   string   `json:"operation"`
	UserInfo    userInfo `json:"userInfo"`
	Object      body     `json:"object"`
	DryRun      bool     `json:"dryRun"`
}

type admissionRoute struct {
	store     *store.Store
	namespace string
	now       func() time.Time
	guard     *guard
	reporter  *reporter
	// A stranger's review must be read to be answered. Strangers queue apart, so that they cannot crowd out the API server.
	slots, strangerSlots slots

	maxSubmitters int64
}

func newAdmissionRoute(opts Options, reporter *reporter) (*admissionRoute, error) {
	flag := "--token-file"
	if opts.AdmissionTokenFile != "" {
		flag = "--admission-token-file"
	}
	guard, err := newGuard(flag, cmp.Or(opts.AdmissionTokenFile, opts.TokenFile), opts.ClientCAFile, reporter)
	return &admissionRoute{
		store: opts.Store, namespace: opts.Namespace, now: opts.Now, guard: guard, reporter: reporter,
		slots: make(slots, reviewSlots), strangerSlots: make(slots, reviewSlots/2), maxSubmitters: maxSubmitters,
	}, err
}

func (a *admissionRoute) serve(w http.ResponseWriter, r *http.Request, pathToken string) {
	a.reporter.reviews.WithLabelValues(string(a.answer(w, r, a.guard.admits(r, pathToken)))).Inc()
}

// answer allows every review that has a uid to answer to.
func (a *admissionRoute) answer(w http.ResponseWriter, r *http.Request, trusted bool) outcome {
	queue := a.strangerSlots
	if trusted {
		queue = a.slots
	}
	if !queue.take(r.Context()) {
		refuse(w, http.StatusServiceUnavailable, "too many reviews at once; try again")
		return busy
	}
	defer queue.release()

	var in struct {
		Request review `json:"request"`
	}
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReview)).Decode(&in)
	if in.Request.UID == "" {
		refuse(w, http.StatusBadRequest, "cannot read the body; send an admission.k8s.io/v1 AdmissionReview as JSON")
		return invalid
	}
	defer allow(w, in.Request.UID)
	switch {
	case !trusted:
		a.reporter.warn("allowed an admission review without a valid credential, and did not record its submitter; "+
			"end the webhook's URL with "+admissionPath+"/<token>", "from", r.RemoteAddr)
		return unauthenticated
	case err != nil:
		return invalid
	}
	return a.record(in.Request)
}

func allow(w http.ResponseWriter, uid string) {
	type response struct {
		UID     string `json:"uid"`
		Allowed bool   `json:"allowed"`
	}
	w.Header().Set("Content-Type", "application/json")
	// If this fails, the caller is gone.
	_ = json.NewEncoder(w).Encode(struct {
		APIVersion string   `json:"apiVersion"`
		Kind       string   `json:"kind"`
		Response   response `json:"response"`
	}{"admission.k8s.io/v1", "AdmissionReview", response{UID: uid, Allowed: true}})
}

func (a *admissionRoute) record(r review) outcome {
	var created withMetadata
	switch {
	case r.Namespace != a.namespace:
		return otherNamespace
	case r.Operation != "CREATE" || r.Resource.Group != "configbutler.ai" || r.Resource.Resource != "commitrequests" || r.SubResource != "":
		return irrelevant
	case r.DryRun:
		return dryRun
	case !r.Object.decode(&created) || created.Metadata.UID == "" || len(created.Metadata.UID) > maxUID || r.UserInfo.Username == "":
		a.reporter.warn("an admission review lacks the object's uid or its user; register the webhook as a validating one")
		return invalid
	}
	var result outcome
	submitter := store.Submitter{Actor: r.UserInfo.actor(), Received: a.now()}
	err := a.store.Update(func(tx *store.Tx) (err error) {
		result, err = a.put(tx, created.Metadata.UID, submitter)
		return err
	})
	if err != nil {
		a.reporter.warn("cannot store a save's submitter; check the free space of the data folder", "error", err)
		return storeFailed
	}
	return result
}

func (a *admissionRoute) put(tx *store.Tx, uid string, submitter store.Submitter) (outcome, error) {
	if _, found, err := store.Submitters.Get(tx, store.Shared, uid); found || err != nil {
		return repeated, err
	}
	if err := store.Submitters.Put(tx, store.Shared, uid, submitter); err != nil {
		return storeFailed, err
	}
	if _, err := arrivals.Append(tx, store.Shared, arrival{UID: uid, Received: submitter.Received}); err != nil {
		return storeFailed, err
	}
	return recorded, a.forget(tx, submitter.Received.Add(-submitterTTL))
}

// forget drops the records from before a time, and the oldest beyond the cap. It
// runs with each new record and not on a timer, so that a request which was
// made just before a long outage still finds its submitter.
func (a *admissionRoute) forget(tx *store.Tx, before time.Time) error {
	size, err := arrivals.Size(tx, store.Shared)
	if err != nil {
		return err
	}
	old := map[uint64]string{}
	err = arrivals.Scan(tx, store.Shared, 0, func(position uint64, first arrival) bool {
		drop := first.Received.Before(before) || size.Records-int64(len(old)) > a.maxSubmitters
		if drop {
			old[position] = first.UID
		}
		return drop
	})
	for position, uid := range old {
		err = cmp.Or(err, arrivals.Delete(tx, store.Shared, position), store.Submitters.Delete(tx, store.Shared, uid))
	}
	return err
}
