package calls

import "github.com/purecuda/purecuda/driver/cu"

// Memory allocates and describes memory.
type Memory interface {
	MemGetInfo(c cu.Context) (free, total int64, err error)
	MemAlloc(c cu.Context, size int) (cu.DevicePtr, error)
	// MemAllocManaged attaches globally. The slice is the host's view.
	MemAllocManaged(c cu.Context, size int) (cu.DevicePtr, []byte, error)
	// MemFree may wait for all work in the context, and may not.
	MemFree(c cu.Context, p cu.DevicePtr) error
	MemGetAddressRange(c cu.Context, p cu.DevicePtr) (base cu.DevicePtr, size int, err error)

	MemHostAlloc(c cu.Context, size int, flags HostFlags) ([]byte, error)
	MemFreeHost(c cu.Context, mem []byte) error
	// MemHostRegister leaves mem with the driver until MemHostUnregister.
	MemHostRegister(c cu.Context, mem []byte, flags HostFlags) error
	MemHostUnregister(c cu.Context, mem []byte) error
	MemHostGetDevicePointer(c cu.Context, mem []byte) (cu.DevicePtr, error)

	// PointerGetAttributes describes a device or host address. One that the
	// driver does not know gives the zero PointerInfo and no error.
	PointerGetAttributes(c cu.Context, addr uintptr) (PointerInfo, error)
	// Pageable reports whether the driver knows nothing of mem's first byte.
	// It is the quick form of PointerGetAttributes and does not allocate.
	Pageable(c cu.Context, mem []byte) (bool, error)

	MemPrefetchAsync(c cu.Context, p cu.DevicePtr, size int, to Location, s cu.Stream) error
	MemAdvise(c cu.Context, p cu.DevicePtr, size int, advice Advice, at Location) error
}

// HostFlags are the flags that cuMemHostAlloc and cuMemHostRegister share.
type HostFlags uint32

// The host memory flags in use.
const (
	HostPortable  HostFlags = 1
	HostDeviceMap HostFlags = 2
)

// Advice is the driver's CUmem_advise.
type Advice uint32

// The kinds of advice on managed memory.
const (
	SetReadMostly Advice = iota + 1
	UnsetReadMostly
	SetPreferredLocation
	UnsetPreferredLocation
	SetAccessedBy
	UnsetAccessedBy
)

// Location is a GPU or the host.
type Location struct {
	Host bool
	ID   int // a device's ordinal; for host memory made by MemCreate, a NUMA node
}

// PointerInfo is what the driver knows of an address.
type PointerInfo struct {
	Known     bool
	OnHost    bool // pinned or registered host memory
	Managed   bool
	LegacyIPC bool // IpcGetMemHandle accepts it
	// Virtual is set for memory from a pool or from virtual memory management. It
	// belongs to no context, so peer access between contexts does not cover it.
	Virtual    bool
	Accessible bool // kernels in the context that was asked may use it
	Ordinal    int  // the device that it was allocated or registered on

	Device cu.DevicePtr // the address as kernels see it, or 0
	Host   uintptr      // the address as the CPU sees it, or 0

	Start uintptr // the allocation that holds the address
	Size  int
}

// Copies moves and fills memory, ordered on a stream. A GPU that uses the host's
// page tables may treat pageable memory as it does pinned.
//
// A copy's context need not be its stream's. Virtual memory (see [PointerInfo]) can be
// copied only with its own GPU's context current, and to or from the device memory
// of another GPU only by a peer copy.
type Copies interface {
	// MemcpyAsync copies between any two kinds of memory that have a device address.
	// If both are pinned or registered, it waits for the stream.
	MemcpyAsync(c cu.Context, dst, src cu.DevicePtr, size int, s cu.Stream) error
	// MemcpyHtoDAsync has read a pageable src when it returns, and may wait for
	// the stream first if src is longer than InlineCopy. It reads a pinned src later.
	MemcpyHtoDAsync(c cu.Context, dst cu.DevicePtr, src []byte, s cu.Stream) error
	// MemcpyDtoHAsync waits for the stream and the copy if dst is pageable. It
	// writes a pinned dst later.
	MemcpyDtoHAsync(c cu.Context, dst []byte, src cu.DevicePtr, s cu.Stream) error
	// Memcpy2DAsync copies height rows of width bytes. Pitches are in bytes.
	Memcpy2DAsync(c cu.Context, dst cu.DevicePtr, dstPitch int, src cu.DevicePtr, srcPitch, width, height int, s cu.Stream) error
	// MemcpyPeerAsync copies between the memory of two contexts. It cannot be captured.
	MemcpyPeerAsync(c cu.Context, dst cu.DevicePtr, dstCtx cu.Context, src cu.DevicePtr, srcCtx cu.Context, size int, s cu.Stream) error
	// Memcpy3DPeerAsync is MemcpyPeerAsync for height rows of width bytes.
	Memcpy3DPeerAsync(c cu.Context, dst, src PeerRows, width, height int, s cu.Stream) error
	// MemsetAsync is cuMemsetD8Async, D16 or D32: it writes count elements of
	// width 1, 2 or 4 bytes.
	MemsetAsync(c cu.Context, dst cu.DevicePtr, value uint32, width, count int, s cu.Stream) error
	// MemsetD2D32Async writes height rows of count 32-bit words, pitch bytes apart.
	MemsetD2D32Async(c cu.Context, dst cu.DevicePtr, pitch int, value uint32, count, height int, s cu.Stream) error
}

// PeerRows is one side of Memcpy3DPeerAsync.
type PeerRows struct {
	Context cu.Context
	Addr    cu.DevicePtr
	Pitch   int // in bytes
}

// InlineCopy is the longest pageable upload that the driver puts in the
// stream's command buffer, without waiting for the stream.
const InlineCopy = 64 << 10

// Pools is the driver's stream-ordered allocator.
type Pools interface {
	// MemPoolCreate makes a private pool of dev's memory.
	MemPoolCreate(c cu.Context, dev cu.Device, releaseThreshold uint64) (cu.MemoryPool, error)
	MemPoolDestroy(c cu.Context, p cu.MemoryPool) error
	MemPoolTrimTo(c cu.Context, p cu.MemoryPool, keep int) error
	// MemPoolUsage reads the pool's current reserved and used attributes.
	MemPoolUsage(c cu.Context, p cu.MemoryPool) (reserved, used int64, err error)
	MemAllocFromPoolAsync(c cu.Context, size int, p cu.MemoryPool, s cu.Stream) (cu.DevicePtr, error)
	// MemFreeAsync also takes memory from MemAlloc, which the driver releases when
	// the stream is next synchronised. Unlike MemFree, neither call waits for other work.
	MemFreeAsync(c cu.Context, p cu.DevicePtr, s cu.Stream) error
}
