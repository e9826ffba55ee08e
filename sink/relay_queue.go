package sink

import (
	"sync"
	"time"
)

// recordOverhead is about what a queued record takes beside its text.
const recordOverhead = 64

// queue holds a team's encoded events or reviews. A goroutine delivers them in order,
// and exists only while there are any. When the queue is full, the oldest go.
type queue struct {
	team *team
	path string
	// join makes a body of the first record, and of more until they are fill bytes.
	fill int
	join func([][]byte) []byte

	mu      sync.Mutex
	records []record
	// left counts the records that ever left, so that the sender knows which of its own are still there.
	left            int
	bytes           int64
	sending, closed bool
}

type record struct {
	text  []byte
	added time.Time
}

func (r record) size() int64 { return int64(len(r.text)) + recordOverhead }

func (q *queue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.records)
}

// close takes no more records. Those in the queue are still delivered.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}

func (q *queue) add(texts ...[]byte) {
	relay, now := q.team.relay, q.team.relay.now()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		q.team.drop(dropShutdown, len(texts))
		return
	}
	for _, text := range texts {
		r := record{text, now}
		q.records = append(q.records, r)
		q.grow(r.size())
	}
	dropped := 0
	for ; len(q.records) > 0 && q.bytes > relay.allowance(); dropped++ {
		q.shift(1)
	}
	q.team.drop(dropFull, dropped)
	if !q.sending {
		q.sending = true
		relay.senders.Go(q.send)
	}
}

func (q *queue) grow(bytes int64) {
	q.bytes += bytes
	q.team.relay.queued.Add(bytes)
}

// shift removes the first n records, and returns n. It is called with the lock held.
func (q *queue) shift(n int) int {
	for _, r := range q.records[:n] {
		q.grow(-r.size())
	}
	clear(q.records[:n])
	if q.records, q.left = q.records[n:], q.left+n; len(q.records) == 0 {
		q.records = nil
	}
	return n
}

func (q *queue) send() {
	t, limits := q.team, q.team.relay.limits
	wait := limits.pause
	for {
		texts, end, all := q.next()
		if len(texts) == 0 {
			return
		}
		final, err := t.post(t.ctx, limits.attempt, q.path, q.join(texts), len(texts))
		if !final {
			wait = min(2*wait, limits.maxBackoff)
		} else {
			q.mu.Lock()
			n := q.shift(max(0, end-q.left))
			q.mu.Unlock()
			if err != nil {
				t.drop(dropRefused, n)
			}
			if wait = limits.pause; !all {
				continue
			}
		}
		select {
		case <-time.After(wait):
		case <-t.ctx.Done():
		}
	}
}

// next returns the records of one request, what left will be without them, and
// whether they are all there is. When it returns none, the sender must end.
func (q *queue) next() (texts [][]byte, end int, all bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.team.ctx.Err() != nil {
		q.team.drop(dropShutdown, q.shift(len(q.records)))
	}
	expired := 0
	for expired < len(q.records) && q.team.relay.now().Sub(q.records[expired].added) > q.team.relay.limits.maxAge {
		expired++
	}
	q.team.drop(dropExpired, q.shift(expired))

	size := 0
	for _, r := range q.records {
		if texts, size = append(texts, r.text), size+len(r.text); size >= q.fill {
			break
		}
	}
	q.sending = len(texts) > 0
	return texts, q.left + len(texts), len(texts) == len(q.records)
}
