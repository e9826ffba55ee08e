package watcher

import (
	"context"
	"sync/atomic"
	"time"
)

// Attribution by time trusts that a Watched event happened just before it was
// read. These bounds say what "just before" means.
const (
	// tolerance is the most that a Watched event may have been delayed by the watcher.
	tolerance = 250 * time.Millisecond
	// quiet is a silence that a server with a backlog to send would not leave.
	quiet = 100 * time.Millisecond
	// blocked tells a read that waited for the server from one that found data waiting.
	blocked = time.Millisecond
)

// mark says that every event above a resourceVersion happened after a time.
type mark struct {
	version string
	at      time.Time
}

// freshness judges whether the events of one stream are read as they happen.
// A stream is behind until an event above the mark comes soon after the mark was
// made, or after a silence. It then stays current as long as reads keep running dry.
type freshness struct {
	mark    mark
	current bool
	// dry is when a read last had to wait, so that nothing older was on its way.
	dry time.Time
	// last is when the previous event was read.
	last time.Time
}

// reading is the timing of one event.
type reading struct {
	version string
	// began and seen are when the reader asked for the event and when it had it.
	began, seen time.Time
	// waited is the longest single wait for the server in between.
	waited time.Duration
	// frozen says that the process itself did not run for part of that time.
	frozen bool
	// bare says that it was a bookmark or the stream's end, which follow any backlog.
	bare bool
}

// opened notes that the server has accepted a watch that starts at a version.
func (f *freshness) opened(from string, now time.Time) {
	f.current = from == f.mark.version && now.Sub(f.mark.at) <= tolerance
	f.dry, f.last = f.mark.at, now
}

// judge says whether an event is Watched.
func (f *freshness) judge(r reading) bool {
	heldUp := r.began.Sub(f.last) > tolerance
	f.last = r.seen
	switch {
	case r.frozen || heldUp:
		f.current, f.mark = false, mark{}
	case f.current:
		if r.waited >= blocked {
			f.dry = r.seen
		}
		if r.seen.Sub(f.dry) > tolerance {
			f.current, f.mark = false, mark{}
		}
	case r.bare && r.waited >= quiet:
		f.current, f.dry = true, r.seen
	case f.mark.version == "" || !newer(r.version, f.mark.version):
	case r.waited >= quiet:
		f.current, f.dry = true, r.seen
	case r.seen.Sub(f.mark.at) <= tolerance:
		f.current, f.dry = true, f.mark.at
	default:
		f.mark = mark{} // passed too late to prove anything
	}
	return f.current
}

// needsMark says that the stream cannot become current without a new mark.
func (f *freshness) needsMark() bool { return !f.current && f.mark.version == "" }

// pulse notices that the process was stopped, as by a suspended laptop or a
// frozen cgroup. To a reader that looks like a quiet server.
type pulse struct {
	// Both are wall clock nanoseconds, since the monotonic clock stands still during a suspend.
	beat, thawed atomic.Int64
}

const (
	pulseInterval = 500 * time.Millisecond
	missedPulse   = 2 * pulseInterval
)

func (p *pulse) run(ctx context.Context) {
	for p.tick(time.Now()); sleep(ctx, pulseInterval, nil); {
		p.tick(time.Now())
	}
}

func (p *pulse) tick(now time.Time) {
	if p.overdue(now) {
		p.thawed.Store(now.UnixNano())
	}
	p.beat.Store(now.UnixNano())
}

func (p *pulse) overdue(now time.Time) bool {
	beat := p.beat.Load()
	return beat != 0 && now.UnixNano()-beat > int64(missedPulse)
}

// frozen says whether a read that spanned these times may have returned what piled up during a stop.
func (p *pulse) frozen(began, now time.Time) bool {
	if p.overdue(now) {
		return true
	}
	thawed := p.thawed.Load()
	return began.UnixNano() < thawed && now.UnixNano()-thawed < int64(missedPulse)
}
