package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A process that allocates less than quietBytes in a quietPeriod is at rest.
	quietPeriod = 15 * time.Second
	quietBytes  = 1 << 20
	// workBytes is how much it must have allocated for a collection to be worth its CPU time.
	workBytes = 8 << 20
)

// returnMemory gives back the memory of a spell of work once that is over. Go alone takes
// minutes and then keeps twice what is in use, which adds up over a cluster's idle appliances.
func returnMemory(ctx context.Context) {
	ticker := time.NewTicker(quietPeriod)
	defer ticker.Stop()
	total := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atTick, atReturn uint64
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(total)
		allocated := total[0].Value.Uint64()
		if allocated-atTick < quietBytes && allocated-atReturn > workBytes {
			debug.FreeOSMemory()
			atReturn = allocated
		}
		atTick = allocated
	}
}
