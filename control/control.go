// Package control runs an appliance. It turns flags, a config file and cluster
// resources into the targets of the watcher, the windows and the writer, serves
// saves, and reports status.
//
// One goroutine owns the configuration. Others bring it news from the cluster, the
// file and the Git hosts, and package plan makes its decisions.
package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/reverser/reverser/control/internal/kube"
	"github.com/reverser/reverser/control/internal/page"
	"github.com/reverser/reverser/gitops"
	"github.com/reverser/reverser/internal/report"
	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/watcher"
	"github.com/reverser/reverser/windows"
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

const (
	// drainTime and farewellTime fit into the 30 s that a pod is given to stop.
	drainTime    = 20 * time.Second
	farewellTime = 4 * time.Second
	// authorWait is how long stopping waits for the audit events of the last changes.
	authorWait = 3 * time.Second
)

// appliance is the running parts. Its fields do not change once they have started.
type appliance struct {
	Options
	logGate   *logGate
	store     *store.Store
	registry  *prometheus.Registry
	client    *kube.Client
	publisher *kube.Publisher
	watcher   *watcher.Watcher
	windows   *windows.Engine
	writer    *gitops.Writer

	// addresses are where it listens, by the name of each flag.
	addresses []slog.Attr

	// inbox and saveInbox wake the goroutines that own the configuration and the CommitRequests.
	inbox, saveInbox *inbox
	report           atomic.Pointer[report.Report]
	trend            atomic.Pointer[page.Trend]
}

func runOnOneStore(ctx context.Context, opts Options) (err error) {
	if opts.Config == nil || opts.Namespace == "" || opts.DataDir == "" {
		return errors.New("control.Options needs Config, Namespace and DataDir")
	}
	var gate *logGate
	opts.Logger, gate = holdLog(ctx, cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)))
	defer func() {
		if err != nil {
			gate.discard()
		}
		gate.release()
	}()
	opts.Out = cmp.Or(opts.Out, io.Discard)
	local, err := loadLocal(opts)
	if err != nil {
		return err
	}
	if opts.DryRun {
		// What a dry run prints leaves its store, and must still be there for a real run.
		if opts.DataDir, err = os.MkdirTemp("", "reverser-dry-run-"); err != nil {
			return fmt.Errorf("cannot make a folder for the dry run: %w; set TMPDIR to a writable one", err)
		}
		defer func() { err = errors.Join(err, os.RemoveAll(opts.DataDir)) }()
	}

	a := &appliance{Options: opts, logGate: gate, inbox: newInbox(), saveInbox: newInbox()}
	if a.store, err = store.Open(store.Options{Dir: opts.DataDir, Logger: opts.Logger, OnChange: a.inbox.poke}); err != nil {
		return err
	}
	// Whatever else went wrong may have come from damage.
	defer func() { err = errors.Join(cmp.Or(a.store.Damage(), err), a.store.Close()) }()
	for _, loss := range a.store.Losses() {
		gate.release() // no mistake in the flags may hide this
		a.Logger.Error(loss)
	}
	if err := a.build(); err != nil {
		return err
	}
	if err := a.watcher.Check(ctx); err != nil {
		return err
	}
	return a.run(ctx, local)
}

func (a *appliance) build() (err error) {
	a.report.Store(&report.Report{Version: a.Version, Namespace: a.Namespace})
	a.trend.Store(&page.Trend{})
	a.Config = kube.OutlastRestarts(a.Config)
	a.registry = newRegistry(&a.report)
	if a.client, err = kube.New(a.Config, a.Namespace); err != nil {
		return err
	}
	a.publisher = kube.NewPublisher(a.client, a.Logger)
	a.watcher, err = watcher.New(watcher.Options{
		Store: a.store, Config: a.Config, Namespace: a.Namespace, SensitiveResources: a.SensitiveResources, Once: a.Once,
		Logger: a.Logger, Registerer: a.registry, OnChange: a.inbox.poke,
	})
	if err != nil {
		return err
	}
	a.windows, err = windows.New(windows.Options{
		Store: a.store, Attribution: a.Sink.Attribution, SubmitterCapture: a.Sink.SubmitterCapture,
		Grace: a.Grace, FactTTL: a.FactTTL, DefaultCloseDelay: a.DefaultCloseDelay,
		Logger: a.Logger, Registerer: a.registry, OnChange: func() { a.inbox.poke(); a.saveInbox.poke() },
	})
	if err != nil {
		return err
	}
	writing := gitops.Options{
		Store: a.store, Namespace: a.Namespace, CacheDir: filepath.Join(a.DataDir, "cache"), Version: a.Version,
		Logger: a.Logger, Registerer: a.registry, OnChange: a.inbox.poke,
	}
	if a.DryRun {
		writing.DryRun = a.Out
	}
	a.writer = gitops.New(writing)
	return nil
}

// run starts the parts and stops them in the order in which work flows through them.
func (a *appliance) run(ctx context.Context, local localSources) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	watching, working, publishing := newGroup(ctx, fail), newGroup(ctx, fail), newGroup(ctx, fail)
	defer working.stop()

	saves := newSaves(a)
	l, err := newLoop(a, local, working, saves)
	if err != nil {
		return err
	}
	var servers []*http.Server
	if !a.Once {
		if servers, err = a.listen(working); err != nil {
			return err
		}
		about := []slog.Attr{slog.String("version", a.Version), slog.String("namespace", a.Namespace), slog.String("data-dir", a.DataDir)}
		a.Logger.LogAttrs(ctx, slog.LevelInfo, "started", append(about, a.addresses...)...)
	}
	watching.run(a.watcher.Run)
	working.run(a.awaitDamage)
	working.run(a.windows.Run)
	working.run(a.writer.Run)
	working.start(saves.run)
	publishing.start(a.publisher.Run)

	err = l.run(ctx)
	if failure, ok := errors.AsType[partFailure](context.Cause(ctx)); ok {
		err = failure
	}
	watching.stop()
	if err == nil {
		err = l.finish(ctx)
	}

	farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTime)
	defer cancel()
	working.stop()
	stopServers(farewell, servers)
	publishing.stop()
	saves.publishChanged()
	a.publisher.Flush(farewell)
	l.close(farewell)
	return err
}

// partFailure is the error of a part that should have run until it was stopped.
type partFailure struct{ error }

// group is goroutines that stop together, when told to and not when the appliance's context ends.
type group struct {
	ctx     context.Context
	cancel  context.CancelFunc
	fail    context.CancelCauseFunc
	running sync.WaitGroup
}

func newGroup(ctx context.Context, fail context.CancelCauseFunc) *group {
	g := &group{fail: fail}
	g.ctx, g.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return g
}

func (g *group) start(fn func(context.Context)) { g.running.Go(func() { fn(g.ctx) }) }

// run starts a part whose failure ends the appliance.
func (g *group) run(part func(context.Context) error) {
	g.start(func(ctx context.Context) {
		if err := part(ctx); err != nil && ctx.Err() == nil {
			g.fail(partFailure{err})
		}
	})
}

func (g *group) stop() {
	g.cancel()
	g.running.Wait()
}
