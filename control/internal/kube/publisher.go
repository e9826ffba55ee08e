package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"
)

const (
	// The least time between two writes to one status, when its conditions have
	// changed and when only its figures have.
	urgentGap  = 100 * time.Millisecond
	routineGap = 2 * time.Second
	maxEvents  = 256
)

// Publisher writes statuses and Events in the background, so that a slow API server
// holds up nothing else. Of each object it writes only the newest status.
type Publisher struct {
	client *Client
	logger *slog.Logger
	wake   chan struct{}

	mu      sync.Mutex
	written map[Object]writtenStatus
	pending map[Object]pendingStatus
	events  []Event

	complaints map[string]string // owned by whoever is sending
}

type writtenStatus struct {
	status json.RawMessage
	at     time.Time
}

type pendingStatus struct {
	status json.RawMessage
	due    time.Time
}

// NewPublisher returns a publisher, which writes once it is run.
func NewPublisher(client *Client, logger *slog.Logger) *Publisher {
	return &Publisher{
		client: client, logger: logger, wake: make(chan struct{}, 1),
		written: map[Object]writtenStatus{}, pending: map[Object]pendingStatus{}, complaints: map[string]string{},
	}
}

// Assume says what an object's status already is, so that an equal one is not written.
func (p *Publisher) Assume(object Object, status json.RawMessage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.written[object] = writtenStatus{status: status}
}

// SetStatus has a status written, soon if it is urgent, until that succeeds.
func (p *Publisher) SetStatus(object Object, status json.RawMessage, urgent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.written[object]
	earlier, waiting := p.pending[object]
	if !waiting && bytes.Equal(last.status, status) {
		return
	}
	due := last.at.Add(routineGap)
	if urgent {
		due = last.at.Add(urgentGap)
	}
	if waiting && earlier.due.Before(due) {
		due = earlier.due
	}
	p.pending[object] = pendingStatus{status: status, due: due}
	p.signal()
}

// Forget stops writing an object's status.
func (p *Publisher) Forget(object Object) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.written, object)
	delete(p.pending, object)
}

// Record has an Event created. It is tried once, and dropped when too many wait.
func (p *Publisher) Record(event Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.events) < maxEvents {
		p.events = append(p.events, event)
		p.signal()
	}
}

func (p *Publisher) signal() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Run writes until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	for ctx.Err() == nil {
		p.sendStatuses(ctx, time.Now())
		if p.sendEvent(ctx) {
			continue
		}
		var timer <-chan time.Time
		if due, ok := p.nextDue(); ok {
			timer = time.After(time.Until(due))
		}
		select {
		case <-ctx.Done():
		case <-p.wake:
		case <-timer:
		}
	}
}

// Flush tries once to write all that waits. Run must have returned.
func (p *Publisher) Flush(ctx context.Context) {
	p.sendStatuses(ctx, time.Now().Add(time.Hour))
	for ctx.Err() == nil && p.sendEvent(ctx) {
		continue
	}
}

func (p *Publisher) nextDue() (first time.Time, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, next := range p.pending {
		if !ok || next.due.Before(first) {
			first, ok = next.due, true
		}
	}
	return first, ok
}

func (p *Publisher) sendStatuses(ctx context.Context, dueBy time.Time) {
	var due []Object
	p.mu.Lock()
	for object, next := range p.pending {
		if !next.due.After(dueBy) {
			due = append(due, object)
		}
	}
	p.mu.Unlock()
	for _, object := range due {
		p.sendStatus(ctx, object)
	}
}

func (p *Publisher) sendStatus(ctx context.Context, object Object) {
	p.mu.Lock()
	sent, wanted := p.pending[object]
	p.mu.Unlock()
	if !wanted {
		return
	}
	err := p.client.SetStatus(ctx, object, sent.status)
	p.complain(ctx, "cannot write the status of a "+object.Kind.Name, err)

	p.mu.Lock()
	defer p.mu.Unlock()
	newest, wanted := p.pending[object]
	switch {
	case !wanted:
	case err != nil:
		p.pending[object] = pendingStatus{status: newest.status, due: time.Now().Add(routineGap)}
	case bytes.Equal(newest.status, sent.status):
		p.written[object] = writtenStatus{status: sent.status, at: time.Now()}
		delete(p.pending, object)
	default:
		p.written[object] = writtenStatus{status: sent.status, at: time.Now()}
		p.pending[object] = pendingStatus{status: newest.status, due: time.Now().Add(urgentGap)}
	}
}

// sendEvent sends one at a time, so that statuses never wait behind many.
func (p *Publisher) sendEvent(ctx context.Context) bool {
	p.mu.Lock()
	if len(p.events) == 0 {
		p.mu.Unlock()
		return false
	}
	event := p.events[0]
	p.events = p.events[1:]
	p.mu.Unlock()
	p.complain(ctx, "cannot create an Event", p.client.Record(ctx, event))
	return true
}

// complain logs the first of a series of failures.
func (p *Publisher) complain(ctx context.Context, what string, err error) {
	switch {
	case err == nil:
		delete(p.complaints, what)
	case ctx.Err() == nil && p.complaints[what] == "":
		p.complaints[what] = err.Error()
		p.logger.Warn(what, "error", err)
	}
}
