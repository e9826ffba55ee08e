package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	kubeversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/reverser/reverser/gitops/inspect"
	"github.com/reverser/reverser/internal/report"
	"github.com/reverser/reverser/internal/usage"
)

type checkCommand struct {
	Paths             []string `arg:"" optional:"" name:"path" help:"Files and folders of manifests. The default is the working directory."`
	CRD               []string `name:"crd" sep:"none" placeholder:"PATH" help:"A file or folder of CustomResourceDefinitions. Repeat it for more."`
	FromCluster       bool     `help:"Take the schemas that no file has from the cluster's OpenAPI."`
	KubernetesVersion string   `placeholder:"1.34" help:"The release to judge as. The default is the cluster's, or else 1.34."`
	AllowVariables    bool     `help:"Report nothing that filling in a variable at apply time might clear."`
	Output            string   `short:"o" enum:"text,json,github" default:"text" help:"Print text, json, or annotations for github."`

	Cluster clusterFlags `embed:""`
}

func (*checkCommand) Help() string {
	return `A kustomization is judged by its render. No document is sent to a cluster. The exit code is 1 for findings.

Examples:

    appliance check apps/shop --crd crds/
    appliance check --from-cluster --allow-variables -o github`
}

func (c *checkCommand) Run(ctx context.Context, std streams) error {
	for _, path := range slices.Concat(c.Paths, c.CRD) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return usage.Errorf("%q does not exist", path)
		}
	}
	if _, err := kubeversion.ParseGeneric(c.KubernetesVersion); err != nil && c.KubernetesVersion != "" {
		return usage.Errorf("--kubernetes-version %q is not a version such as 1.34", c.KubernetesVersion)
	}
	options := inspect.CheckOptions{Paths: c.Paths, CRDs: c.CRD, KubernetesVersion: c.KubernetesVersion, AllowVariables: c.AllowVariables}
	if c.FromCluster {
		var err error
		if options.Cluster, _, err = c.Cluster.load(); err != nil {
			return err
		}
	}
	result, err := inspect.Check(ctx, options)
	if err == nil {
		err = c.print(std.Out, result)
	}
	switch {
	case err != nil || result.Passed():
		return err
	case len(result.Findings) > 0:
		return errFindings
	case result.NoSchema > 0:
		return errors.New("nothing was checked, as no document has a schema; give the CRDs with --crd or --from-cluster")
	}
	return errors.New("nothing was checked; name a file or folder that holds custom resources")
}

func (c *checkCommand) print(out io.Writer, result inspect.CheckReport) error {
	if c.Output == "json" {
		return printJSON(out, result)
	}
	line := findingLine
	if c.Output == "github" {
		line = findingAnnotation
	}
	var text strings.Builder
	for _, f := range result.Findings {
		text.WriteString(line(f) + "\n")
	}
	text.WriteString(checkSummary(result) + "\n")
	if len(result.NoSchemaTypes) > 0 {
		// A runner takes ##[ for a command anywhere in a line, and these names come from the files.
		types := strings.ReplaceAll(strings.Join(result.NoSchemaTypes, ", "), "##[", "## [")
		text.WriteString("No schema for: " + quoted(types) + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func findingLine(f inspect.CheckFinding) string {
	return report.Place(quoted(f.File), f.Line) + ": " + quoted(findingText(f))
}

func findingText(f inspect.CheckFinding) string {
	text := f.Message
	if f.Field != "" {
		text = f.Field + ": " + text
	}
	if f.Kustomization != "" {
		text += " (in the render of " + f.Kustomization + ")"
	}
	return text
}

// What a workflow command of GitHub Actions needs escaped, in its message and in a property.
var (
	annotationMessage  = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	annotationProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

func findingAnnotation(f inspect.CheckFinding) string {
	properties := "file=" + annotationProperty.Replace(filepath.ToSlash(f.File))
	if f.Line > 0 {
		properties += ",line=" + strconv.Itoa(f.Line)
	}
	if f.Object != "" {
		properties += ",title=" + annotationProperty.Replace(f.Object)
	}
	return "::error " + properties + "::" + annotationMessage.Replace(findingText(f))
}

func checkSummary(result inspect.CheckReport) string {
	total, parts := 0, []string(nil)
	for _, reason := range []struct{ key, noun string }{
		{"sops", "SOPS document"}, {"charts", "chart"}, {"links", "link"}, {"unlisted", "unlisted file"},
	} {
		if n := result.Skipped[reason.key]; n > 0 {
			total, parts = total+n, append(parts, report.Count(n, reason.noun))
		}
	}
	summary := fmt.Sprintf("%s: %d checked, %d without a schema, %d skipped", report.Count(len(result.Findings), "finding"), result.Checked, result.NoSchema, total)
	if total > 0 {
		summary += " (" + strings.Join(parts, ", ") + ")"
	}
	return summary
}
