package windows

import (
	"hash/fnv"
	"strconv"
	"strings"
	"time"

	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows/internal/evidence"
)

// The index of facts, in the Shared scope. A key is one of these, followed by a
// hash of the fact, so that a repeated delivery lands on the same record:
//
//	object, byVersion, version     a write with a response body
//	type, byUID, uid               the deletion of a known object
//	object, brief, began, ended    any other request; the object's name may be empty
//	object, lengthy, ended, began  the same, if it took longer than briefRequest
const (
	facts store.Table[store.Fact] = "windows/facts"
	// factBatches lists the keys in order of arrival, to expire them.
	factBatches store.Queue[factBatch] = "windows/fact-batches"

	byVersion = end + "v"
	byUID     = end + "u"
	brief     = end + "b"
	lengthy   = end + "l"

	// briefRequest bounds how far back a search by time must start.
	briefRequest = time.Second
	// longestRequest bounds how far ahead it must look for a request that had begun.
	longestRequest = 5 * time.Minute
	// The most facts without a version that one change is judged on. A replayed
	// change, which they cannot resolve, has no time to narrow them by.
	maxSuspects         = 1024
	maxReplayedSuspects = 64
)

type factBatch struct {
	Received time.Time `json:"received"`
	Keys     []string  `json:"keys"`
}

// takeFacts moves new facts into the index. It returns the keys of the objects that
// they are about, where an empty name stands for any object of the type.
func (s *step) takeFacts() (news []string) {
	arrived := drain(s, store.Facts, store.Shared, nil)
	if !s.opts.Attribution {
		return nil
	}
	stored := factBatch{Received: s.now}
	noted := map[string]bool{}
	var fresh []store.Fact
	for _, f := range arrived {
		if max(len(f.Type), len(f.Name), len(f.UID), len(f.Version)) > maxKeyPart {
			continue
		}
		keys := s.index(f)
		if len(keys) == 0 {
			continue
		}
		stored.Keys, fresh = append(stored.Keys, keys...), append(fresh, f)
		if object := f.Type + "/" + f.Name; !noted[object] {
			noted[object], news = true, append(news, object)
			s.report.audited = append(s.report.audited, f.Type)
		}
	}
	if len(fresh) > 0 {
		_, err := factBatches.Append(s.tx, store.Shared, stored)
		s.check(err)
		s.measure(fresh)
	}
	return news
}

// index stores a fact and returns its keys, or none if it is known.
func (s *step) index(f store.Fact) (keys []string) {
	object, hash := f.Type+"/"+f.Name, fingerprint(f)
	add := func(prefix string, f store.Fact) {
		if !s.hasFact(prefix + hash) {
			put(s, facts, store.Shared, prefix+hash, f)
			keys = append(keys, prefix+hash)
		}
	}
	switch deletion := evidence.IsDeletion(f); {
	case deletion && f.Collection != nil && f.Collection.Complete && !evidence.Failed(f):
		// One small record per object, or each of a thousand removals would read the whole list.
		for _, uid := range f.Collection.UIDs {
			if len(uid) <= maxKeyPart {
				part := f
				part.Collection = &store.Collection{Complete: true, UIDs: []string{uid}}
				add(f.Type+byUID+uid+end, part)
			}
		}
	case f.Verb == "delete" && deletion && f.UID != "":
		add(f.Type+byUID+f.UID+end, f)
	case !deletion && f.Version != "":
		add(object+byVersion+f.Version+end, f)
	case f.Ended.Sub(f.Began) <= briefRequest:
		add(object+brief+timeKey(f.Began)+timeKey(f.Ended), f)
	default:
		add(object+lengthy+timeKey(f.Ended)+timeKey(f.Began), f)
	}
	return keys
}

func fingerprint(f store.Fact) string {
	h := fnv.New64a()
	_, _ = h.Write([]byte(strings.Join([]string{
		f.Verb, f.Subresource, f.Actor.Username, f.Actor.ImpersonatedBy, f.UID, f.RequestVersion,
		strconv.Itoa(f.Code), timeKey(f.Began), timeKey(f.Ended),
	}, end)))
	return numberKey(h.Sum64())
}

func (s *step) hasFact(prefix string) (found bool) {
	facts.Keys(s.tx, store.Shared, store.Range{Prefix: prefix}, func(string) bool {
		found = true
		return false
	})
	return found
}

// gather finds the facts that bear on a case.
func (s *step) gather(c *evidence.Case) {
	object, kind := c.Object.Key(), c.Object.Type.Key()
	collect := func(_ string, f store.Fact) bool {
		c.Facts = append(c.Facts, f)
		return true
	}
	scan(s, facts, store.Shared, store.Range{Prefix: object + byVersion + c.Version + end}, collect)
	if c.Op == store.Delete {
		scan(s, facts, store.Shared, store.Range{Prefix: kind + byUID + c.UID + end}, collect)
	}

	from, to := c.Span()
	limit := maxSuspects
	if c.Origin != store.Watched {
		limit = maxReplayedSuspects
	}
	keys := s.keysByTime(object, from, to, limit)
	if c.Op == store.Delete || c.GenerateName != "" {
		keys = append(keys, s.keysByTime(kind+"/", from, to, limit)...)
	}
	if len(keys) > limit {
		c.Incomplete, keys = true, keys[:limit]
	}
	for _, key := range keys {
		if f, found := get(s, facts, store.Shared, key); found {
			c.Facts = append(c.Facts, f)
		}
	}
}

// keysByTime finds requests that overlap a span. It stops once it is over the limit.
func (s *step) keysByTime(object string, from, to time.Time, limit int) (keys []string) {
	fromKey, toKey := timeKey(from), timeKey(to)
	walk := func(prefix string, start, stop time.Time, overlaps func(second string) bool) {
		stopKey := timeKey(stop)
		facts.Keys(s.tx, store.Shared, store.Range{Prefix: prefix, From: prefix + timeKey(start)}, func(key string) bool {
			times := key[len(prefix):]
			if times[:numberSize] > stopKey {
				return false
			}
			if overlaps(times[numberSize : 2*numberSize]) {
				keys = append(keys, key)
			}
			return len(keys) <= limit
		})
	}
	walk(object+brief, from.Add(-briefRequest), to, func(ended string) bool { return ended >= fromKey })
	walk(object+lengthy, from, to.Add(longestRequest), func(began string) bool { return began <= toKey })
	return keys
}

// audited says whether audit has reported a write: that very version if it can
// tell, or else any request for the object since a time.
func (s *step) audited(ref store.Ref, w Write, since time.Time) bool {
	object := ref.Key()
	if w.ResourceVersion != "" && s.hasFact(object+byVersion+w.ResourceVersion+end) ||
		len(s.keysByTime(object, since, s.now.Add(clockSkew), 0)) > 0 {
		return true
	}
	found := false
	if w.ResourceVersion == "" {
		scan(s, facts, store.Shared, store.Range{Prefix: object + byVersion}, func(_ string, f store.Fact) bool {
			found = f.Ended.After(since)
			return !found
		})
	}
	return found
}
