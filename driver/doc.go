// Package driver runs work on NVIDIA GPUs. It needs no cgo and no CUDA toolkit,
// only the driver, which it loads on first use.
//
// # The main types
//
//   - A [Device] is an open GPU. Like a process, it owns everything below until it
//     is closed.
//   - A [Stream] runs its work in order and beside other streams, like a goroutine.
//   - A [Module] is loaded GPU code, like a shared library.
//   - A [Kernel] is a function of a module, which a grid of threads runs at once.
//   - An [Event] is a point in a stream, for the host or another stream to wait for.
//   - A [Graph] is work that is captured once and replayed with one call.
//
// GPU memory is an alloc.Buffer, which is used like a slice.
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
