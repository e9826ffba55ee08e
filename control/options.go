package control

import (
	"io"
	"log/slog"
	"time"

	"k8s.io/client-go/rest"
)

// Options configures an appliance. Config, Namespace and DataDir are required.
type Options struct {
	Config    *rest.Config
	Namespace string
	// DataDir holds the store and the Git cache.
	DataDir string

	// Shorthand and ConfigFile define resources beside those in the cluster.
	Shorthand  Shorthand
	ConfigFile string

	// Once syncs, pushes and returns. It opens no listener.
	Once bool
	// DryRun prints commits in place of pushing them. It leaves DataDir alone and writes nothing to the cluster.
	DryRun bool
	// Out receives a dry run's diffs, and the result of Once.
	Out io.Writer

	// Sink is where audit events and admission reviews arrive.
	Sink SinkOptions
	// Grace, FactTTL and DefaultCloseDelay are as in [windows.Options].
	Grace, FactTTL, DefaultCloseDelay time.Duration
	// MetricsAddress and StatusAddress are where to listen, if anywhere. The latter must be on loopback.
	MetricsAddress, StatusAddress string

	// DefaultKnownHosts names the ConfigMap with the SSH host keys of providers that have none of their own.
	DefaultKnownHosts string
	// AllowMissingKnownHosts accepts any SSH host when no source has host keys.
	AllowMissingKnownHosts bool
	// SensitiveResources are treated like Secrets.
	SensitiveResources []string
	// OwnSecrets are never mirrored, like those that providers and targets name.
	OwnSecrets []string

	// Version is reported in the status and the metrics.
	Version string
	Logger  *slog.Logger
}

// Shorthand defines one provider, target and rule, all named "default", if Repo is set.
type Shorthand struct {
	Repo, Branch, Path string
	// GitSecret names the Secret with the credentials.
	GitSecret string
	// Watch lists types as kubectl spells them. None means the common ones.
	Watch        []string
	CommitWindow time.Duration
}

// SinkOptions says which sources of identity are on, and how their senders are trusted.
// The listener opens only if one is on.
type SinkOptions struct {
	// Attribution takes audit events. SubmitterCapture takes admission reviews.
	Attribution, SubmitterCapture bool
	Address                       string
	// All files are read again when they change.
	CertFile, KeyFile, ClientCAFile, TokenFile, AdmissionTokenFile string
}
