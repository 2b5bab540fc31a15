// Package driver runs work on NVIDIA GPUs. It needs no cgo and no CUDA toolkit,
// only the driver, which it loads on first use.
//
// # From the CPU to the GPU
//
//	On the CPU          On the GPU
//	a process           a [Device]: owns everything below, until it is closed
//	a goroutine         a [Stream]: runs its work in order, beside other streams
//	a shared library    a [Module]
//	a function          a [Kernel], which a grid of threads runs at once
//	closing a channel   recording an [Event], for the host or a stream to wait on
//	a compiled script   a [Graph]: captured once, replayed in one call
//	a slice             an alloc.Buffer
//
// Methods of a Stream queue work and return. The GPU runs it later, so a
// kernel's own failure is reported by whatever waits for it.
//
// # Goroutines
//
// Everything is safe from any goroutine. Each call makes its context current
// and then restores the thread's own, so there is no thread to lock. [Device.Do]
// does the same for calls into other CUDA libraries.
//
// # Lifetimes
//
// Whoever makes a thing closes it, and closing a Device closes whatever is
// left of its own. The garbage collector releases nothing. Close may be called
// twice, beside other calls, and while queued work still uses the thing: the
// release follows that work. Any later use is an error that matches [ErrClosed].
//
// Use is tracked for lifetime only. Work on two streams that shares a buffer
// still has to be ordered, with [Stream.Record] and [Stream.WaitEvent].
//
// # Errors
//
// Every error is an [*Error]. With errors.Is it matches the driver's code, such
// as cu.ErrorIllegalAddress, or one of the variables below. A kernel that faults
// ends its context for good; see [Device.Health].
package driver
