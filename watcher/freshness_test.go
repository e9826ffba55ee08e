package watcher

import (
	"testing"
	"time"
)

func TestFreshness(t *testing.T) {
	const ms = time.Millisecond
	// read is one event: the reader is away, then waits for it.
	type read struct {
		version      string
		away, waits  time.Duration
		frozen, bare bool
		watched      bool
	}
	for name, c := range map[string]struct {
		// The mark is version 10 at time 0.
		from      string
		opens     time.Duration
		reads     []read
		needsMark bool
	}{
		"a prompt watch from the mark": {from: "10", opens: 20 * ms, reads: []read{
			{version: "11", watched: true}, {version: "12", waits: time.Hour, watched: true},
		}},
		"a late watch from the mark": {from: "10", opens: time.Second, needsMark: true, reads: []read{{version: "11"}}},
		"a backlog, however slowly it comes": {from: "5", opens: 20 * ms, reads: []read{
			{version: "6"}, {version: "10", waits: time.Minute},
		}},
		"past the mark soon after it": {from: "5", opens: 20 * ms, reads: []read{{version: "9"}, {version: "11", watched: true}}},
		"past the mark after a silence": {from: "5", opens: time.Second, reads: []read{
			{version: "9"}, {version: "100", waits: time.Second, watched: true}, {version: "101", watched: true},
		}},
		"a bookmark after a silence": {from: "5", opens: time.Second, reads: []read{{version: "9", waits: time.Minute, bare: true, watched: true}}},
		"a reader that was held up": {from: "10", needsMark: true, reads: []read{
			{version: "11", watched: true}, {version: "12", away: time.Second, waits: time.Second}, {version: "13", waits: time.Second},
		}},
		"a reader that cannot keep up": {from: "10", needsMark: true, reads: []read{
			{version: "11", away: 100 * ms, watched: true}, {version: "12", away: 100 * ms, watched: true}, {version: "13", away: 100 * ms},
		}},
		"a busy reader that keeps up": {from: "10", reads: []read{
			{version: "11", away: 200 * ms, waits: 2 * ms, watched: true}, {version: "12", away: 200 * ms, waits: 2 * ms, watched: true},
		}},
		"a process that was stopped": {from: "10", needsMark: true, reads: []read{{version: "11", waits: time.Minute, frozen: true}}},
	} {
		t.Run(name, func(t *testing.T) {
			now := time.Unix(1000, 0)
			f := freshness{mark: mark{"10", now}}
			now = now.Add(c.opens)
			f.opened(c.from, now)
			for _, r := range c.reads {
				began := now.Add(r.away)
				now = began.Add(r.waits)
				if got := f.judge(reading{version: r.version, began: began, seen: now, waited: r.waits, frozen: r.frozen, bare: r.bare}); got != r.watched {
					t.Errorf("version %s: watched is %t", r.version, got)
				}
			}
			if f.needsMark() != c.needsMark {
				t.Errorf("needsMark is %t", f.needsMark())
			}
		})
	}
}

func TestPulseNoticesAStop(t *testing.T) {
	at := func(ms int64) time.Time { return time.UnixMilli(1e6 + ms) }
	var p pulse
	p.tick(at(0))
	p.tick(at(500))
	if p.frozen(at(0), at(900)) {
		t.Error("frozen while ticking")
	}
	if !p.frozen(at(0), at(9000)) {
		t.Error("not frozen when the reader wakes before the pulse")
	}
	p.tick(at(9000))
	if !p.frozen(at(0), at(9001)) {
		t.Error("not frozen when the pulse wakes before the reader")
	}
	p.tick(at(9500))
	p.tick(at(10000))
	if p.frozen(at(0), at(10400)) {
		t.Error("frozen for an event well after the thaw")
	}
}
