package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/reverser/reverser/gitops/inspect"
)

type scanCommand struct {
	Dir    string `arg:"" optional:"" default:"." help:"A folder of a checkout."`
	Output string `short:"o" enum:"table,json" default:"table" help:"Print a table or json."`
}

func (*scanCommand) Help() string {
	return `It needs no cluster and no network. The exit code is 1 if a folder, a file or an object is refused.

Examples:

    appliance scan
    appliance scan apps -o json`
}

func (c *scanCommand) Run(ctx context.Context, std streams) error {
	report, err := inspect.Scan(ctx, inspect.ScanOptions{Dir: c.Dir})
	if err != nil {
		return err
	}
	if c.Output == "json" {
		encoder := json.NewEncoder(std.Out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(report)
	} else {
		_, err = io.WriteString(std.Out, scanTable(report))
	}
	if err == nil && report.Refused() {
		return errFindings
	}
	return err
}

// scanTable has a row per folder, and under it a line per reason, which is too long for a column.
func scanTable(report inspect.ScanReport) string {
	if len(report.Folders) == 0 {
		return "No folder here holds manifests. A target can write to an empty folder.\n"
	}
	pathWidth, layoutWidth := len("FOLDER"), len("LAYOUT")
	for _, folder := range report.Folders {
		pathWidth = max(pathWidth, utf8.RuneCountInString(scanText(folder.Path)))
		layoutWidth = max(layoutWidth, len(folder.Layout))
	}
	var table strings.Builder
	row := func(path, layout string, verdict inspect.Verdict) {
		fmt.Fprintf(&table, "%-*s  %-*s  %s\n", pathWidth, path, layoutWidth, layout, verdict)
	}
	row("FOLDER", "LAYOUT", "VERDICT")
	for _, folder := range report.Folders {
		row(scanText(folder.Path), folder.Layout, folder.Verdict)
		for _, reason := range folder.Reasons {
			place := scanText(reason.File)
			if reason.Line > 0 {
				place += ":" + strconv.Itoa(reason.Line)
			}
			fmt.Fprintf(&table, "  %s [%s] %s\n", place, scanText(reason.Code), scanText(reason.Message))
		}
	}
	return table.String() + "\n" + scanSummary(report) + "\n"
}

func scanSummary(report inspect.ScanReport) string {
	counts, partly := map[inspect.Verdict]int{}, 0
	for _, folder := range report.Folders {
		counts[folder.Verdict]++
		if folder.Verdict != inspect.VerdictRefused && slices.ContainsFunc(folder.Reasons, func(r inspect.ScanReason) bool { return r.Refuses }) {
			partly++
		}
	}
	var parts []string
	for _, verdict := range []inspect.Verdict{inspect.VerdictEditable, inspect.VerdictReadOnly, inspect.VerdictWriteOnly, inspect.VerdictSkipped, inspect.VerdictRefused} {
		if counts[verdict] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[verdict], verdict))
		}
	}
	summary := strings.Join(parts, ", ")
	if partly > 0 {
		summary += fmt.Sprintf("; %d with a refused file or object", partly)
	}
	return summary
}

// scanText keeps a file's name from moving the cursor or starting a row of its own.
func scanText(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}
