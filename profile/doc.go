// Package profile shows where a GPU's memory and time go, in the formats of Go's own
// tools: pprof profiles by the Go stack that asked, and a timeline that Perfetto opens.
//
// A [Profiler] notes who allocates each buffer. [Profiler.Record] times the GPU's work
// for a while, and [Begin] names a part of a program, for recordings and for Nsight. A
// Profiler is also an http.Handler, in the manner of net/http/pprof:
//
//	p, err := profile.New(dev)
//	mux.Handle("/debug/gpu/", p)
//
// and then:
//
//	go tool pprof http://localhost:8080/debug/gpu/memory
//	go tool pprof http://localhost:8080/debug/gpu/time?seconds=5
//
// Importing the package registers nothing and listens nowhere. On a simulated device it
// all works, but times say nothing about a real GPU, and every output is labelled so.
package profile
