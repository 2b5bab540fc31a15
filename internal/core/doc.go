// Package core is what driver, alloc and async share: contexts and their
// health, devices as owners, streams and their progress, and the ledger of
// objects that queued work may be using.
//
// The public types are defined on these (type Stream core.Stream), so the
// packages above convert pointers to reach what users cannot.
//
// # Progress
//
// Every operation queued on a [Stream] takes the next sequence number, and a
// [Mark] names one. No event is recorded until somebody asks whether a mark has
// been passed. That event, a checkpoint, then answers for every number so far.
//
// # Lifetime
//
// An [Object] is a buffer, module, event or graph. Queueing work stamps each
// object it uses with the work's mark. Closing the object hands the marks still
// outstanding, as a [Fence], to its [Owner], which decides whether to wait or to
// put the release off.
//
// # Locks
//
// A stream's queue lock is held across the driver call that queues work. Ledger
// and checkpoint locks may be taken under it. No two queue locks are ever held
// together, and the poller takes none.
package core
