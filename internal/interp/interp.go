// Package interp runs PTX kernels on the CPU, and reports their mistakes.
//
// [Compile] decodes a kernel once, into a Go closure for each instruction.
// [Kernel.Run] then executes it:
//
//   - A register holds the values of all 32 threads of a warp, and an instruction
//     runs for all the threads that have reached it together (warp.go).
//   - The warps of a cluster, which is one block unless the launch has clusters,
//     take turns on one goroutine (cluster.go).
//   - Clusters run on all cores. Whatever lets one see another, such as an atomic
//     operation on global memory, happens in a fixed order (grid.go).
//   - Every access is checked against its buffer (memory.go), and against the
//     earlier accesses that it might race with (race.go and order.go).
package interp

import (
	"io"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// Launch describes one run of a kernel. The caller has checked its shape and
// the sizes of its arguments.
type Launch struct {
	Grid, Block [3]uint32
	Cluster     [3]uint32 // all zero without clusters
	Shared      uint32    // bytes of dynamic shared memory
	Cooperative bool
	Args        [][]byte

	Device          Device
	Multiprocessors int
	Resident        int       // how many blocks fit on the device at once
	Output          io.Writer // for printf and assert

	Seed         uint64 // decides the order of a block's warps
	NoRaceChecks bool
	Workers      int // goroutines that run blocks; the default is GOMAXPROCS

	// Stop ends the kernel when it is closed, and so does Timeout unless it is zero.
	Stop    <-chan struct{}
	Timeout time.Duration
}

// Device is what a running kernel needs of the GPU. Its methods are called from many goroutines.
type Device interface {
	// Find returns the buffer that holds a global address, or false if kernels
	// cannot reach it. With false it may return a buffer that is near the address,
	// for the report to name.
	Find(address uint64) (Buffer, bool)
	// Tiling decodes a tensor map, or returns false if the bytes are not one.
	Tiling(tensorMap [128]byte) (calls.Tiling, bool)
	// Allocate and Free are a kernel's malloc and free. They return 0 if the
	// heap is full, and false if the address is not that of an allocation.
	Allocate(size uint64) (address uint64)
	Free(address uint64) bool
	// Busy reports whether other work is queued, which might yet write what the kernel waits for.
	Busy() bool
}

// Buffer is a range of global memory that one access may not leave.
type Buffer struct {
	Address  uint64
	Data     []byte // aligned as Address is, up to 8 bytes
	Name     string // such as "a buffer"
	External bool   // the host or another process can write it at any time
}

// Error is a race, or what ended a kernel. It names the kernel, block, thread and line.
type Error struct {
	Code cu.Result // what a GPU would report, or the nearest to it
	// Mistake is false if the kernel ended itself, by trap or assert, or was stopped.
	Mistake bool
	Message string
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Code }

// Run executes the kernel. It returns one of its races, which do not end it,
// and the fault that did end it. Either may be nil.
func (k *Kernel) Run(l *Launch) (race, fault *Error) {
	g := newGrid(k, l)
	g.run()
	return g.race.report, g.fault
}
