// Package runtime puts libcudart beside the rest of this module, for programs
// that port runtime-API code or share a process with it. Its name is also the
// standard library's, so import it as
//
//	import cudaruntime "github.com/purecuda/purecuda/runtime"
//
// No other package needs it. libcudart is not part of the driver: it loads on
// first use from a toolkit, a conda prefix or a pip wheel, and without it the
// error matches [driver.ErrUnavailable].
//
// # Calling the runtime
//
// The runtime keeps a current device and a last error for each thread, and a
// goroutine changes threads without notice. [Do] takes the place of cudaSetDevice,
// and [Check] that of the macro around each call:
//
//	var p unsafe.Pointer
//	err := cudaruntime.Do(dev, func() error {
//		return cudaruntime.Check("cudaMalloc", cudart.Malloc(&p, size))
//	})
//
// # Crossing over
//
// A [driver.Device] works in the same context as the runtime, so nothing is
// copied or imported:
//
//	          From the runtime                    To the runtime
//	memory    alloc.Borrow[T](dev, Addr(p), n)    Pointer(buf.Addr()), after s.Use(buf)
//	stream    dev.BorrowStream(cu.Stream(s))      cudart.Stream(s.Raw())
//	IPC       alloc.RawHandle(h)                  cudart.IpcMemHandle(h.Raw())
//
// Whichever side made a thing releases it. Never call cudaDeviceReset while a
// Device is open: it destroys the context that they share.
//
// # CUDA 12 and 13
//
// Everything here is the same with either libcudart, although their structs differ.
package runtime
