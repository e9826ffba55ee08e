package control

import (
	"context"
	"slices"
	"sync"
)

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

// tasks keeps one goroutine running for each of a changing set of keys.
type tasks[K comparable] map[K]context.CancelFunc

// keep starts the wanted tasks and stops the others, whose keys it returns.
func (t tasks[K]) keep(g *group, wanted []K, task func(context.Context, K)) (stopped []K) {
	for key, cancel := range t {
		if !slices.Contains(wanted, key) {
			cancel()
			delete(t, key)
			stopped = append(stopped, key)
		}
	}
	for _, key := range wanted {
		if t[key] == nil {
			ctx, cancel := context.WithCancel(g.ctx)
			t[key] = cancel
			g.running.Go(func() { task(ctx, key) })
		}
	}
	return stopped
}
