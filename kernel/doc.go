// Package kernel is what a GPU kernel written in Go can call.
//
// A kernel is an ordinary function whose first parameter is a [Thread]:
//
//	//go:generate go tool cudagen
//
//	//cuda:kernel
//	func scale(t kernel.Thread, x []float32, a float32) {
//		if i := t.Index(); i < len(x) {
//			x[i] *= a
//		}
//	}
//
// "go generate" compiles it to PTX and writes two functions. launchScale queues
// it on a GPU's stream, and runScale calls it on this machine's cores, once for
// each thread. Everything in this package means the same in both places, except
// that the last bits of a float can differ, and that the CPU finishes asynchronous
// copies at once and needs no alignment.
//
// A kernel means what Go says it means: int has 64 bits, and indices are checked.
// A thread that panics ends, the others go on, and the caller gets a [PanicError].
//
// Threads come in blocks, which share memory ([Shared]) and can wait for each
// other ([Thread.Sync]). Each 32 threads of a block are a warp, whose threads,
// called lanes, can exchange values directly ([Shuffle]). A thread that has
// returned or panicked takes no more part, and nothing waits for it.
//
// The manual is docs/kernels.md in this module.
package kernel
