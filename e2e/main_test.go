// Package e2e tests the real binary against a real control plane and real Git servers.
package e2e

import (
	"testing"

	"github.com/reverser/reverser/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
