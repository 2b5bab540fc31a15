// Package core tracks how far each stream has got, and keeps every object alive
// until the GPU has finished with it. Packages driver, alloc and async are built
// on it, and reach it from their public types through package bridge.
//
// # Progress
//
// Every operation queued on a [Stream] takes the stream's next sequence number,
// and a [Mark] is a stream and such a number. Queueing records no CUDA event. Only
// when somebody asks whether a mark has been passed is one recorded, at the end of
// the stream. That event is a checkpoint, and once it is done, so is all the work
// that was queued before it.
//
// # Lifetime
//
// An [Object] is a buffer, a module, an event, a graph or a host function.
// Queueing work records, in each object that the work uses, the mark of that work.
// Closing the object gives the marks that have not been passed yet, as a [Fence],
// to its [Owner]. The owner either waits for the fence and frees the object, or
// keeps both, as a cache does.
//
// # Deadlines
//
// A call that takes a context never blocks in the driver itself. When it might, a
// helper goroutine makes the driver call, and the caller waits for that in Go. See
// deadline.go, and package gate.
//
// # Locks
//
// A stream's queue lock is held across the driver call that queues work. The locks
// of object lists and of checkpoints may be taken while it is held. No goroutine
// holds two queue locks at once, and the poller takes none.
package core
