package windows

import (
	"time"

	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows/internal/evidence"
)

const (
	// clockSkew is how far the API server's clock is assumed to be from this one, at most.
	clockSkew = 100 * time.Millisecond

	// Until warmDeliveries have been measured, the lag is taken to be at least
	// coldLag, the batch wait that the documented API server settings use.
	coldLag        = time.Second
	warmDeliveries = 16
	// lagSamples is how many periods with deliveries are remembered.
	lagSamples = 32
	// blipMemory is how long one delivery beyond the grace counts as the lag.
	blipMemory = time.Minute
	// clockMemory is how long a measured error of the clocks is believed.
	clockMemory = 10 * time.Minute
	maxReach    = time.Minute
)

// gauge is what has been measured of audit delivery and of the clocks.
type gauge struct {
	// Lags has the longest lag of each recent period, oldest first.
	Lags       []sample `json:"lags,omitempty"`
	Deliveries int      `json:"deliveries,omitempty"`
	// Ahead is how far the API server's clock was proven to be ahead of this one.
	// Late is how long after its request a watched change was seen, be it by delay or by skew.
	Ahead sample `json:"ahead,omitzero"`
	Late  sample `json:"late,omitzero"`
	// Replay is when the last replayed change was seen.
	Replay time.Time `json:"replay,omitzero"`
}

type sample struct {
	At    time.Time     `json:"at"`
	Value time.Duration `json:"value"`
}

func (m *sample) raise(now time.Time, value time.Duration) {
	if value >= m.recent(now) {
		*m = sample{At: now, Value: value}
	}
}

func (m sample) recent(now time.Time) time.Duration {
	if now.Sub(m.At) > clockMemory {
		return 0
	}
	return m.Value
}

// measure learns from one delivery of facts.
func (s *step) measure(arrived []store.Fact) {
	g := &s.audit
	var longest time.Duration
	regular := false
	for _, f := range arrived {
		lag := f.Received.Sub(f.Ended)
		if -lag > clockSkew {
			g.Ahead.raise(s.now, -lag)
		}
		// A fact that had to wait for a restart says nothing of the usual lag.
		if !f.Ended.Before(s.started) || f.Received.Before(s.started) {
			longest, regular = max(longest, lag), true
		}
	}
	if !regular {
		return
	}
	g.Deliveries = min(g.Deliveries+1, warmDeliveries)
	period := max(time.Second, s.opts.Grace/8)
	if n := len(g.Lags); n > 0 && s.now.Sub(g.Lags[n-1].At).Abs() < period {
		g.Lags[n-1].Value = max(g.Lags[n-1].Value, longest)
		return
	}
	g.Lags = append(g.Lags[max(0, len(g.Lags)+1-lagSamples):], sample{At: s.now, Value: longest})
}

// calibrate compares the clocks on a change whose request is beyond doubt.
func (s *step) calibrate(c evidence.Change, f store.Fact) {
	if ahead := f.Began.Sub(c.Seen); ahead > clockSkew {
		s.audit.Ahead.raise(s.now, ahead)
	}
	if late := c.Seen.Sub(f.Ended); c.Origin == store.Watched && late > evidence.MinReach/2 {
		s.audit.Late.raise(s.now, late)
	}
}

func (s *step) clock() evidence.Clock {
	c := evidence.Clock{Skew: clockSkew, Reach: min(max(evidence.MinReach, 2*s.audit.Late.recent(s.now)), maxReach)}
	if ahead := s.audit.Ahead.recent(s.now); ahead > 0 {
		// The measure is short by however long the fact took to arrive.
		c.Skew, c.Broken = c.Skew+ahead+coldLag, true
	}
	return c
}

// lag is the longest recent delay of a fact. One retried batch does not count for long.
func (s *step) lag() (longest time.Duration) {
	habit := s.lateByHabit()
	for _, m := range s.audit.Lags {
		if m.Value <= s.opts.Grace || habit || s.now.Sub(m.At) < blipMemory {
			longest = max(longest, m.Value)
		}
	}
	return longest
}

// lateByHabit says whether facts keep missing the grace.
func (s *step) lateByHabit() bool {
	// Only the last few count, so that a repaired sender is soon trusted again.
	recent := s.audit.Lags[max(0, len(s.audit.Lags)-8):]
	late := 0
	for _, m := range recent {
		if m.Value > s.opts.Grace {
			late++
		}
	}
	return 2*late > len(recent)
}

// rivalWait is how long after a change every fact about it should have arrived.
func (s *step) rivalWait() time.Duration {
	lag := s.lag()
	if s.audit.Deliveries < warmDeliveries {
		lag = max(lag, coldLag)
	}
	return lag + lag/10 + s.clock().Skew
}
