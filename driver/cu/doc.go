// Package cu is NVIDIA's CUDA driver API, one to one: every function, type and
// constant of cuda.h 13.2, and the older entry points that a CUDA 12 driver has
// in place of the newest. Most programs want package driver instead, and come
// here for a call that it does not wrap.
//
//	var version int32
//	if err := cu.DriverGetVersion(&version).Err(); err != nil {
//		return err
//	}
//
// The first call loads the driver. If there is none, or it is too old for the
// function, the [Result] says so; nothing panics and other functions still work.
//
// # Names
//
// A Go name is the C name without its prefix, each word capitalised:
// CU_EVENT_DISABLE_TIMING is [EventDisableTiming] and CUstream is [Stream]. A
// function is named after the symbol that the library exports, suffix included,
// so what C code writes as cuMemAlloc is [MemAllocV2]. That is why no CUDA
// release changes a function here. Every declaration gives its C name: search
// for it, and read NVIDIA's reference for what it does. The per-thread default
// stream forms (_ptds, _ptsz) are left out; pass [StreamPerThread].
//
// # Threads
//
// The driver keeps a current context for each thread, and a goroutine changes
// threads without notice. Make calls that need a context inside Device.Do of
// package driver, or between [runtime.LockOSThread] and its undoing. Keep
// a link on one thread from [LinkCreateV2] to [LinkDestroy], or it corrupts memory.
//
// # Types
//
// Handles are integers, and C's rules say who destroys each. size_t is uint64.
// A C string is a *byte that ends in a zero. A void pointer is an
// [unsafe.Pointer], or a uintptr where it often carries a number.
//
// Structs grow into their reserved space, which is blank here, so write literals
// with field names. A union has a method for each member that points into it:
//
//	attr := cu.LaunchAttribute{Id: cu.LaunchAttributePriority}
//	*attr.Value.Priority() = -1
//
// # Go memory
//
// A pointer argument is safe for the length of the call. Memory that the driver
// uses later, as in an asynchronous copy, must stay reachable until then. The
// garbage collector does not see a pointer kept in a union or a uintptr: hold
// its object with a [runtime.Pinner].
//
// # Callbacks
//
// Each callback type has a constructor, such as [NewHostFn]. A process can make
// about 2,000 callbacks and never frees one, so make one for each purpose and
// tell its calls apart by their user data. A callback runs on the driver's
// thread; it must not panic or call CUDA.
package cu
