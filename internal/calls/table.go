// Package calls defines the call table: everything that the safe packages ask
// of a CUDA driver. Package libcuda fills it with the real library and package
// sim with Go code, so the packages that use the table run unchanged on both.
//
// Each method corresponds to the driver function of the same name. Its first
// argument, where the function needs one, is the context to make current for
// that call alone. Methods are safe from any goroutine, keep no Go memory after
// they return unless they say so, and never disturb a graph capture on another
// stream, whatever that capture's mode.
//
// An error is, or wraps, a [cu.Result]. A function that the driver is too old
// for answers with an error that matches [cu.ErrorNotSupported].
package calls

import "github.com/purecuda/purecuda/driver/cu"

// Table is one initialised CUDA driver. Its dynamic type is comparable.
type Table interface {
	Devices
	Streams
	Memory
	Copies
	Modules
	Graphs
	Pools
	Sharing
}

// Devices lists GPUs and manages their primary contexts.
type Devices interface {
	// Simulated reports whether the table is the simulator.
	Simulated() bool
	// DriverVersion is 1000*major + 10*minor.
	DriverVersion() int
	// BatchesWork reports whether queued work may not start until something queries
	// its stream or waits for it, as on Windows and WSL.
	BatchesWork() bool

	DeviceGetCount() (int, error)
	DeviceGet(ordinal int) (cu.Device, error)
	DeviceGetName(dev cu.Device) (string, error)
	// DeviceGetUUID is that of the MIG instance, if dev is one. DeviceGetParentUUID,
	// the first version of cuDeviceGetUuid, is always that of the whole GPU.
	DeviceGetUUID(dev cu.Device) ([16]byte, error)
	DeviceGetParentUUID(dev cu.Device) ([16]byte, error)
	DeviceGetPCIBusID(dev cu.Device) (string, error)
	DeviceTotalMem(dev cu.Device) (int64, error)
	DeviceGetAttribute(dev cu.Device, attr cu.DeviceAttribute) (int, error)
	// DeviceGetMemPool returns the pool that cuMemAllocAsync uses. The primary context is retained.
	DeviceGetMemPool(dev cu.Device) (cu.MemoryPool, error)
	DeviceCanAccessPeer(dev, peer cu.Device) (bool, error)

	DevicePrimaryCtxRetain(dev cu.Device) (cu.Context, error)
	DevicePrimaryCtxRelease(dev cu.Device) error
	CtxEnablePeerAccess(c, peer cu.Context) error
	CtxGetStreamPriorityRange(c cu.Context) (least, greatest int, err error)

	// CtxPushCurrent and CtxPopCurrent act on the calling thread, which the
	// caller has locked.
	CtxPushCurrent(c cu.Context) error
	CtxPopCurrent() (cu.Context, error)
}

// Streams orders work.
type Streams interface {
	// StreamCreate makes a non-blocking stream.
	StreamCreate(c cu.Context, priority int) (cu.Stream, error)
	StreamDestroy(c cu.Context, s cu.Stream) error
	StreamGetCtx(c cu.Context, s cu.Stream) (cu.Context, error)
	StreamGetPriority(c cu.Context, s cu.Stream) (int, error)
	StreamQuery(c cu.Context, s cu.Stream) (idle bool, err error)
	StreamSynchronize(c cu.Context, s cu.Stream) error
	StreamWaitEvent(c cu.Context, s cu.Stream, e cu.Event) error
	// LaunchHostFunc has the stream call f.Run.
	LaunchHostFunc(c cu.Context, s cu.Stream, f HostFunc) error

	EventCreate(c cu.Context, flags EventFlags) (cu.Event, error)
	EventDestroy(c cu.Context, e cu.Event) error
	EventRecord(c cu.Context, e cu.Event, s cu.Stream) error
	EventQuery(c cu.Context, e cu.Event) (done bool, err error)
	// EventSynchronize also writes out what kernels have printed, which EventQuery does not.
	EventSynchronize(c cu.Context, e cu.Event) error
	EventElapsedTime(c cu.Context, start, end cu.Event) (ms float32, err error)
}

// EventFlags are the driver's CU_EVENT flags.
type EventFlags uint32

// The event flags in use.
const (
	EventDisableTiming EventFlags = 2
	EventInterprocess  EventFlags = 4
)
