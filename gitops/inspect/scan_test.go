package inspect

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/reverser/reverser/gitops/internal/folder"
)

func TestScanEndsWithItsContext(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "cart.yaml"), []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: cart}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	report, err := Scan(ctx, ScanOptions{Dir: dir})
	if err != nil || len(report.Folders) != 1 || report.Folders[0].Verdict != VerdictEditable {
		t.Errorf("got %+v, %v; want one editable folder", report, err)
	}
	cancel()
	if _, err := Scan(ctx, ScanOptions{Dir: dir}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled scan returns %v", err)
	}
}

func TestVerdictsAreThoseOfTheSurvey(t *testing.T) {
	for promised, given := range map[Verdict]string{
		VerdictEditable: folder.Editable, VerdictReadOnly: folder.ReadOnly, VerdictWriteOnly: folder.WriteOnly,
		VerdictSkipped: folder.Skipped, VerdictRefused: folder.Refused,
	} {
		if string(promised) != given {
			t.Errorf("Scan says %q for %q", given, promised)
		}
	}
}
