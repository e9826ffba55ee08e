//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/reverser/reverser/internal/report"
)

// backlog makes real updates while the Git server is down, and then lets them drain. It runs once.
func backlog(b *bench, rest func()) {
	s := b.fill(b.large).site("backlog").start()
	// It comes after the others' last turns, whose appliances it would only disturb.
	rest()
	rest()
	rest()
	s.cutProfile()
	s.server.SetDown(true)
	before, made := s.cpu(), 0
	for _, until := range []int{b.backlog / 10, b.backlog / 2, b.backlog} {
		peak := s.watchPeak()
		s.inParallel(until-made, s.patch)
		made = until
		s.await("all changes are journalled", func(t report.Target) bool { return int(t.Pending()) == made })
		b.memory("backlog", "Peak anonymous memory, up to "+grouped(made)+" changes", peak(), peakLimit)
	}
	s.cutProfile()
	peak, began := s.watchPeak(), time.Now()
	s.server.SetDown(false)
	for left := made; left > 0; left -= 10_000 { // each wait has its own deadline
		s.await("the backlog shrinks", func(t report.Target) bool { return int(t.Pending()) < left })
	}
	s.awaitContent()
	b.memory("backlog", "Peak anonymous memory while they drain", peak(), peakLimit)
	b.add(line{row: "backlog", work: "Time to drain, with up to 15 s of back-off", measured: brief(time.Since(began))})
	b.add(line{row: "backlog", work: "CPU for all of it", measured: fmt.Sprint(brief(s.cpu()-before), ", none lost")})
	s.stop()
}
