package windows_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reverser/reverser/store"
	"github.com/reverser/reverser/windows"
)

func TestAFactThatComesBeforeTheTargetsStillWakesItsChange(t *testing.T) {
	r := newRig(t, func(r *rig) { r.target.IdleTimeout = 0 })
	r.lag = lost
	created := r.change("alice", "cart", "1")
	r.journal(created)
	r.run(sec)
	r.kill()
	fact := r.request("alice", "create", "cart", 201)
	r.deliver(fact)

	r.opts.Registerer = nil
	var err error
	r.engine, err = windows.New(r.opts)
	must(t, err)
	r.step()
	r.retarget(func(*windows.Target) {})
	r.run(sec)
	r.wantLog("alice cart=1")
}

func TestAnIdleEngineRecordsThatItIsAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openStore(t)
		engine, err := windows.New(windows.Options{Store: s, Attribution: true})
		must(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = engine.Run(ctx) })
		defer running.Wait()
		defer cancel()
		time.Sleep(5 * time.Minute)
		must(t, s.View(func(tx *store.Tx) error {
			record, _, err := store.Table[struct{ Alive time.Time }]("windows/shared").Get(tx, store.Shared, "record")
			if age := time.Since(record.Alive); age > 15*sec {
				t.Errorf("a crash now would count as an outage of %s", age)
			}
			return err
		}))
	})
}
