package sink

import (
	"cmp"
	"context"
	"time"

	"github.com/reverser/reverser/internal/failpoint"
	"github.com/reverser/reverser/sink/internal/audit"
	"github.com/reverser/reverser/store"
)

const (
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

// keeper is an appliance's destination: the store, for one namespace.
type keeper struct {
	store         *store.Store
	namespace     string
	now           func() time.Time
	reporter      *reporter
	maxSubmitters int64
}

func (k *keeper) namespaces() func(string) bool {
	return func(namespace string) bool { return namespace == k.namespace }
}

func (k *keeper) keepWrites(writes []audit.Write) error {
	received := k.now()
	failpoint.Crash(failpoint.FactRead)
	err := k.store.Admit(func(tx *store.Tx) error {
		for _, write := range writes {
			write.Received = received
			if _, err := store.Facts.Append(tx, store.Shared, write.Fact); err != nil {
				return err
			}
		}
		return nil
	})
	failpoint.CrashIf(err == nil, failpoint.FactStored)
	k.reporter.traffic.noteWrites(writes, received)
	return err
}

func (k *keeper) keepReview(_ context.Context, review audit.Review) (result outcome) {
	submitter := store.Submitter{Actor: review.Actor, Received: k.now()}
	err := k.store.Update(func(tx *store.Tx) (err error) {
		result, err = k.put(tx, review.ObjectUID, submitter)
		return err
	})
	if err != nil {
		k.reporter.warn("cannot store a save's submitter; check the free space of the data folder", "error", err)
		return storeFailed
	}
	return result
}

func (k *keeper) put(tx *store.Tx, uid string, submitter store.Submitter) (outcome, error) {
	if _, found, err := store.Submitters.Get(tx, store.Shared, uid); found || err != nil {
		return repeated, err
	}
	if err := store.Submitters.Put(tx, store.Shared, uid, submitter); err != nil {
		return storeFailed, err
	}
	if _, err := arrivals.Append(tx, store.Shared, arrival{UID: uid, Received: submitter.Received}); err != nil {
		return storeFailed, err
	}
	return recorded, k.forget(tx, submitter.Received.Add(-submitterTTL))
}

// forget drops the records from before a time, and the oldest beyond the cap. It
// runs with each new record and not on a timer, so that a request which was
// made just before a long outage still finds its submitter.
func (k *keeper) forget(tx *store.Tx, before time.Time) error {
	size, err := arrivals.Size(tx, store.Shared)
	if err != nil {
		return err
	}
	old := map[uint64]string{}
	err = arrivals.Scan(tx, store.Shared, 0, func(position uint64, first arrival) bool {
		drop := first.Received.Before(before) || size.Records-int64(len(old)) > k.maxSubmitters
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
