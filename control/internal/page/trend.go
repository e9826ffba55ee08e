package page

import (
	"fmt"
	"slices"
	"time"

	"github.com/reverser/reverser/internal/report"
)

// A trend covers half an hour.
const (
	period  = 30 * time.Second
	periods = 60
)

// Trend is the recent backlog and latency of all targets. It is a value that is never
// changed. It grows only when something happens: a quiet period has no sample, and
// is drawn from the one before it.
type Trend struct {
	samples []sample
	// pushed is when the newest commit that it has counted was pushed.
	pushed time.Time
}

type sample struct {
	start time.Time
	// The backlog's peak in the period, and its last value.
	peak, last int64
	slowest    time.Duration
}

// With returns the trend once it has taken in a report.
func (t Trend) With(r *report.Report, now time.Time) Trend {
	start, counted := now.Truncate(period), t.pushed
	s := sample{start: start}
	samples := slices.Clone(t.samples[max(0, len(t.samples)-periods):])
	if n := len(samples); n > 0 && !samples[n-1].start.Before(start) {
		s, samples = samples[n-1], samples[:n-1]
	} else if n > 0 {
		s.peak = samples[n-1].last
	} else {
		counted, t.pushed = now, now // earlier commits are from before the start
	}
	s.last = 0
	for _, target := range r.Targets {
		s.last += target.Pending()
		for _, c := range target.Commits {
			if c.Pushed.After(counted) {
				s.slowest = max(s.slowest, c.Pushed.Sub(c.Changed), time.Millisecond)
			}
			if c.Pushed.After(t.pushed) {
				t.pushed = c.Pushed
			}
		}
	}
	s.peak = max(s.peak, s.last)
	t.samples = append(samples, s)
	return t
}

// plot is a bar per period, in a box of 10 units a period by plotHeight.
type plot struct {
	Title, Peak string
	Bars        []bar
}

const plotHeight = 60

type bar struct {
	X, Y, Height int
	Label        string
}

func (t Trend) plots(now time.Time) []plot {
	var backlog, latency [periods]float64
	first := now.Truncate(period).Add(-(periods - 1) * period)
	for _, s := range t.samples {
		at := int(s.start.Sub(first) / period)
		for i := max(at, 0); i < periods; i++ {
			backlog[i] = float64(s.last)
		}
		if at >= 0 && at < periods {
			backlog[at], latency[at] = float64(s.peak), s.slowest.Seconds()
		}
	}
	changes := func(n float64) string { return report.Count(int64(n), "change") }
	return []plot{draw("Backlog", backlog[:], changes), draw("From change to push", latency[:], seconds)}
}

func draw(title string, values []float64, spell func(float64) string) plot {
	p, peak := plot{Title: title, Peak: "none"}, slices.Max(values)
	if peak > 0 {
		p.Peak = "at most " + spell(peak)
	}
	for i, value := range values {
		if value > 0 {
			height := max(2, int(plotHeight*value/peak))
			age := time.Duration(len(values)-1-i) * period
			p.Bars = append(p.Bars, bar{X: 10 * i, Y: plotHeight - height, Height: height, Label: fmt.Sprintf("%s, %s ago", spell(value), age)})
		}
	}
	return p
}
