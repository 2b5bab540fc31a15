package calls

import "github.com/purecuda/purecuda/driver/cu"

// Sharing passes memory and events between processes, by legacy IPC handles or
// by virtual memory management.
type Sharing interface {
	IpcGetMemHandle(c cu.Context, p cu.DevicePtr) (IPCHandle, error)
	// IpcOpenMemHandle enables peer access lazily.
	IpcOpenMemHandle(c cu.Context, h IPCHandle) (cu.DevicePtr, error)
	IpcCloseMemHandle(c cu.Context, p cu.DevicePtr) error
	IpcGetEventHandle(c cu.Context, e cu.Event) (IPCHandle, error)
	IpcOpenEventHandle(c cu.Context, h IPCHandle) (cu.Event, error)

	// MemGetAllocationGranularity gives the recommended granularity.
	MemGetAllocationGranularity(c cu.Context, p PhysicalProps) (int, error)
	MemCreate(c cu.Context, size int, p PhysicalProps) (Physical, error)
	MemRelease(c cu.Context, h Physical) error
	MemGetAllocationPropertiesFromHandle(c cu.Context, h Physical) (PhysicalProps, error)
	// MemExportToShareableHandle gives a new file descriptor, or on Windows a
	// HANDLE, that the caller closes.
	MemExportToShareableHandle(c cu.Context, h Physical) (uintptr, error)
	// MemImportFromShareableHandle leaves osHandle open.
	MemImportFromShareableHandle(c cu.Context, osHandle uintptr) (Physical, error)

	MemAddressReserve(c cu.Context, size, align int) (cu.DevicePtr, error)
	MemAddressFree(c cu.Context, p cu.DevicePtr, size int) error
	MemMap(c cu.Context, p cu.DevicePtr, size int, h Physical) error
	MemUnmap(c cu.Context, p cu.DevicePtr, size int) error
	// MemSetAccess lets each location read and write the range. Once a host
	// location has access, the CPU reaches the memory at the same address.
	MemSetAccess(c cu.Context, p cu.DevicePtr, size int, from []Location) error
}

// IPCHandle is a legacy handle to memory or to an event.
type IPCHandle [64]byte

// Physical is the driver's handle to memory that has no address yet.
type Physical uint64

// PhysicalProps describes memory for MemCreate.
type PhysicalProps struct {
	Location  Location
	Shareable bool // exportable as this system's kind of handle
	RDMA      bool // usable for GPUDirect RDMA

	// Security is the address of the object attributes that Windows needs for
	// shareable memory. The caller keeps them alive for the call.
	Security uintptr
}
