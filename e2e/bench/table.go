//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"
)

// line is one figure. Without a target it only informs.
type line struct {
	row, work, measured, baseline, target string
	missed                                bool
}

type table []line

// add shows a figure as progress, and keeps it if its row was asked for.
func (b *bench) add(l line) {
	if b.wants(l.row) {
		b.Logf("%s: %s: %s", l.row, l.work, l.measured)
		b.table = append(b.table, l)
	}
}

// compare adds a time that may be at most factor times a baseline.
func (b *bench) compare(row, work string, measured time.Duration, factor float64, baseline time.Duration, of string) {
	ratio := float64(measured) / float64(baseline)
	b.add(line{
		row: row, work: work, measured: fmt.Sprintf("%s (%.2fx)", brief(measured), ratio), baseline: brief(baseline) + ", " + of,
		target: fmt.Sprintf("at most %gx", factor), missed: ratio > factor,
	})
}

func (b *bench) memory(row, work string, measured, limit mebibytes) {
	b.add(line{row: row, work: work, measured: measured.String(), target: "at most " + limit.String(), missed: measured > limit})
}

func (t table) print(out io.Writer) {
	slices.SortStableFunc(t, func(a, b line) int { return slices.Index(allRows(), a.row) - slices.Index(allRows(), b.row) })
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, "ROW\tWORK\tMEASURED\tBASELINE\tTARGET\t")
	for _, l := range t {
		verdict := ""
		if l.missed {
			verdict = "MISSED"
		} else if l.target != "" {
			verdict = "met"
		}
		_, _ = fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", l.row, l.work, l.measured, l.baseline, l.target, verdict)
	}
	_ = w.Flush()
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// medianOf calls measure n times.
func medianOf[T cmp.Ordered](n int, measure func(i int) T) T {
	values := make([]T, n)
	for i := range values {
		values[i] = measure(i)
	}
	return median(values)
}

func brief(d time.Duration) string {
	if d >= time.Second {
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}

// grouped writes 10000 as 10,000.
func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
