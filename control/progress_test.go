package control

import (
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestProgress(t *testing.T) {
	few, many, fewer := syncState{waiting: 3}, syncState{waiting: 5000}, syncState{waiting: 10}
	done, stuck := syncState{done: true}, syncState{waiting: 5000, stuck: true}
	times := func(n int, s syncState) []syncState { return slices.Repeat([]syncState{s}, n) }
	for name, c := range map[string]struct {
		states []syncState
		want   string
	}{
		"short":           {[]syncState{done}, ""},
		"small":           {[]syncState{few, few, done}, ""},
		"small and slow":  {append(times(12, few), done), "syncing@30s synced@39s"},
		"large":           {[]syncState{many, fewer, done}, "syncing@3s syncing@6s synced@9s"},
		"standing still":  {times(12, many), "syncing@3s syncing@33s"},
		"failing already": {times(20, stuck), ""},
	} {
		var log strings.Builder
		now := time.Unix(0, 0)
		p := progress{log: slog.New(slog.NewTextHandler(&log, nil)), began: now}
		for _, state := range c.states {
			now = now.Add(progressGap)
			p.note(now, state)
		}
		got := regexp.MustCompile(`.*msg=(\w+).*elapsed=(\w+)\n`).ReplaceAllString(log.String(), "$1@$2 ")
		if strings.TrimSpace(got) != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
