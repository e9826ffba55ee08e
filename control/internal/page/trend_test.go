package page

import (
	"testing"
	"time"

	"github.com/reverser/reverser/api/v1alpha3"
	"github.com/reverser/reverser/internal/report"
)

func TestTrendFillsQuietPeriods(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	var trend Trend
	at := func(after time.Duration, backlog int64, commits ...report.Commit) {
		target := report.Target{GitTargetStatus: v1alpha3.GitTargetStatus{Backlog: &v1alpha3.Backlog{Changes: backlog}}, Commits: commits}
		trend = trend.With(&report.Report{Targets: []report.Target{target}}, start.Add(after))
	}
	old := report.Commit{Changed: start.Add(-time.Hour), Pushed: start.Add(-time.Minute)}
	pushed := report.Commit{Changed: start, Pushed: start.Add(3 * period)}
	at(0, 8)
	at(time.Second, 4, old)
	at(3*period, 0, pushed, old)
	at(5*period, 0, pushed, old)

	plots := trend.plots(start.Add(9 * period))
	backlog, latency := plots[0], plots[1]
	if len(backlog.Bars) != 4 || backlog.Peak != "at most 8 changes" || backlog.Bars[2].Height != plotHeight/2 {
		t.Errorf("the backlog is drawn as %+v", backlog)
	}
	if len(latency.Bars) != 1 || latency.Peak != "at most 90.0 s" || latency.Bars[0].X != 10*(periods-7) {
		t.Errorf("the latency is drawn as %+v", latency)
	}

	for i := range 3 * periods {
		at(time.Duration(6+i)*period, 1)
	}
	if bars := trend.plots(start.Add(24 * time.Hour))[0].Bars; len(trend.samples) > periods+1 || len(bars) != periods {
		t.Errorf("%d samples give %d bars", len(trend.samples), len(bars))
	}
}
