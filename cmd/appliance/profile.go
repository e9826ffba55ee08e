//go:build profile

package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"
)

// A build with the tag "profile" records CPU profiles from its start. Each SIGUSR1
// ends one, as $PROFILE.N.cpu, writes $PROFILE.N.heap, and begins the next.
func init() {
	prefix := os.Getenv("PROFILE")
	if prefix == "" {
		return
	}
	create := func(n int, kind string) *os.File {
		f, err := os.Create(fmt.Sprintf("%s.%d.%s", prefix, n, kind))
		if err != nil {
			panic(err)
		}
		return f
	}
	next := make(chan os.Signal, 1)
	signal.Notify(next, syscall.SIGUSR1)
	go func() {
		for n := 0; ; n++ {
			cpu := create(n, "cpu")
			_ = pprof.StartCPUProfile(cpu) // fails only while another is running
			<-next
			pprof.StopCPUProfile()
			runtime.GC()
			heap := create(n, "heap")
			_ = pprof.WriteHeapProfile(heap)
			_, _ = cpu.Close(), heap.Close()
		}
	}()
}
