package control

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// holdTime is the longest that a slow start keeps its log back.
const holdTime = 5 * time.Second

// logGate keeps the log back while the flags may still turn out to hold a mistake,
// so that the one line which names it stands alone.
type logGate struct {
	mu   sync.Mutex
	open bool
	held []func()
}

// holdLog leaves a debug log alone, since its reader wants everything.
func holdLog(ctx context.Context, logger *slog.Logger) (*slog.Logger, *logGate) {
	gate := &logGate{open: logger.Enabled(ctx, slog.LevelDebug)}
	time.AfterFunc(holdTime, gate.release)
	return slog.New(gatedHandler{logger.Handler(), gate}), gate
}

func (g *logGate) release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, write := range g.held {
		write()
	}
	g.open, g.held = true, nil
}

func (g *logGate) discard() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held = nil
}

type gatedHandler struct {
	slog.Handler
	gate *logGate
}

func (h gatedHandler) Handle(ctx context.Context, record slog.Record) error {
	h.gate.mu.Lock()
	if !h.gate.open {
		defer h.gate.mu.Unlock()
		record = record.Clone()
		h.gate.held = append(h.gate.held, func() { _ = h.Handler.Handle(ctx, record) })
		return nil
	}
	h.gate.mu.Unlock()
	return h.Handler.Handle(ctx, record)
}

func (h gatedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return gatedHandler{h.Handler.WithAttrs(attrs), h.gate}
}

func (h gatedHandler) WithGroup(name string) slog.Handler {
	return gatedHandler{h.Handler.WithGroup(name), h.gate}
}
