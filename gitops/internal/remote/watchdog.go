package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// patience is how many stall timeouts a server may spend in a hook or in counting
// objects, sending only keep-alives.
const patience = 20

// watchdog is the deadline of one exchange. Every byte that moves renews it, so a
// hung connection ends and a slow one does not.
type watchdog struct {
	timeout time.Duration
	timer   *time.Timer
	cancel  context.CancelCauseFunc
}

var errStalled = errors.New("no answer")

func watch(ctx context.Context, timeout time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &watchdog{timeout: timeout, cancel: cancel, timer: time.AfterFunc(timeout, func() {
		cancel(fmt.Errorf("%w for %s", errStalled, timeout))
	})}
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

func (w *watchdog) feed() { w.timer.Reset(w.timeout) }

func (w *watchdog) reader(r io.Reader) io.Reader { return watchedReader{r, w} }

type watchedReader struct {
	r   io.Reader
	dog *watchdog
}

func (r watchedReader) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	if n > 0 {
		r.dog.feed()
	}
	return n, err
}

// untilEOF calls the watch off when r ends, as the work that follows is local.
func (w *watchdog) untilEOF(r io.Reader) io.Reader { return io.MultiReader(r, dismissal{w}) }

type dismissal struct {
	dog *watchdog
}

func (d dismissal) Read([]byte) (int, error) {
	d.dog.timer.Stop()
	return 0, io.EOF
}
