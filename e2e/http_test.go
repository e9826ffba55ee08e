package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/report"
)

var plainClient = &http.Client{Timeout: lab.Patience}

// get fails on any status but 200.
func get(url string) ([]byte, error) {
	response, err := plainClient.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return body, err
}

func getText(t *testing.T, url string) string {
	t.Helper()
	body, err := get(url)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

// awaitReportAt waits until the status at a URL passes a check, and returns it.
func awaitReportAt(t *testing.T, p *lab.Process, url, what string, holds func(report.Report) bool) (r report.Report) {
	t.Helper()
	p.Await(t, func() error {
		body, err := get(url)
		if err != nil {
			return err
		}
		r = report.Report{}
		if err := json.Unmarshal(body, &r); err != nil || !holds(r) {
			return fmt.Errorf("waiting until %s (%v): %+v", what, err, r)
		}
		return nil
	})
	return r
}

func (n *tenant) call(method, url, body string) (int, string) {
	n.Helper()
	request, err := http.NewRequestWithContext(n.Context(), method, url, strings.NewReader(body))
	if err != nil {
		n.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := plainClient.Do(request)
	if err != nil {
		n.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}
