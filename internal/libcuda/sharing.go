package libcuda

import (
	"runtime"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/ffi"
)

func (*table) IpcGetMemHandle(c cu.Context, p cu.DevicePtr) (calls.IPCHandle, error) {
	var h cu.IpcMemHandle
	r := cuIpcGetMemHandle(c, &h, p)
	return calls.IPCHandle(h), r.Err()
}

func (*table) IpcOpenMemHandle(c cu.Context, h calls.IPCHandle) (cu.DevicePtr, error) {
	var p cu.DevicePtr
	r := cuIpcOpenMemHandle_v2(c, &p, cu.IpcMemHandle(h), cu.IpcMemLazyEnablePeerAccess)
	return p, r.Err()
}

func (*table) IpcCloseMemHandle(c cu.Context, p cu.DevicePtr) error {
	return cuIpcCloseMemHandle(c, p).Err()
}

func (*table) IpcGetEventHandle(c cu.Context, e cu.Event) (calls.IPCHandle, error) {
	var h cu.IpcEventHandle
	r := cuIpcGetEventHandle(c, &h, e)
	return calls.IPCHandle(h), r.Err()
}

func (*table) IpcOpenEventHandle(c cu.Context, h calls.IPCHandle) (cu.Event, error) {
	var e cu.Event
	r := cuIpcOpenEventHandle(c, &e, cu.IpcEventHandle(h))
	return e, r.Err()
}

func (*table) MemGetAllocationGranularity(c cu.Context, p calls.PhysicalProps) (int, error) {
	var size uint64
	r := cuMemGetAllocationGranularity(c, &size, allocationProp(p), cu.MemAllocGranularityRecommended)
	return int(size), r.Err()
}

func (*table) MemCreate(c cu.Context, size int, p calls.PhysicalProps) (calls.Physical, error) {
	var h cu.MemGenericAllocationHandle
	r := cuMemCreate(c, &h, uint64(size), allocationProp(p), 0)
	return calls.Physical(h), r.Err()
}

func (*table) MemRelease(c cu.Context, h calls.Physical) error {
	return cuMemRelease(c, cu.MemGenericAllocationHandle(h)).Err()
}

func (*table) MemGetAllocationPropertiesFromHandle(c cu.Context, h calls.Physical) (calls.PhysicalProps, error) {
	var prop cu.MemAllocationProp
	if r := cuMemGetAllocationPropertiesFromHandle(c, &prop, cu.MemGenericAllocationHandle(h)); r != cu.Success {
		return calls.PhysicalProps{}, r.Err()
	}
	return calls.PhysicalProps{
		Location:  calls.Location{Host: prop.Location.Type != cu.MemLocationTypeDevice, ID: int(prop.Location.Id)},
		Shareable: prop.RequestedHandleTypes&osHandleType() != 0,
		RDMA:      prop.AllocFlags.GpuDirectRDMACapable != 0,
	}, nil
}

func (*table) MemExportToShareableHandle(c cu.Context, h calls.Physical) (uintptr, error) {
	var osHandle uintptr // a descriptor fills only its low end
	r := cuMemExportToShareableHandle(c, unsafe.Pointer(&osHandle), cu.MemGenericAllocationHandle(h), osHandleType(), 0)
	return osHandle, r.Err()
}

func (*table) MemImportFromShareableHandle(c cu.Context, osHandle uintptr) (calls.Physical, error) {
	var h cu.MemGenericAllocationHandle
	r := cuMemImportFromShareableHandle(c, &h, osHandle, osHandleType())
	return calls.Physical(h), r.Err()
}

func (*table) MemAddressReserve(c cu.Context, size, align int) (cu.DevicePtr, error) {
	var p cu.DevicePtr
	r := cuMemAddressReserve(c, &p, uint64(size), uint64(align), 0, 0)
	return p, r.Err()
}

func (*table) MemAddressFree(c cu.Context, p cu.DevicePtr, size int) error {
	return cuMemAddressFree(c, p, uint64(size)).Err()
}

func (*table) MemMap(c cu.Context, p cu.DevicePtr, size int, h calls.Physical) error {
	return cuMemMap(c, p, uint64(size), 0, cu.MemGenericAllocationHandle(h), 0).Err()
}

func (*table) MemUnmap(c cu.Context, p cu.DevicePtr, size int) error {
	return cuMemUnmap(c, p, uint64(size)).Err()
}

func (*table) MemSetAccess(c cu.Context, p cu.DevicePtr, size int, from []calls.Location) error {
	if len(from) == 0 {
		return cu.ErrorInvalidValue
	}
	access := make([]cu.MemAccessDesc, len(from))
	for i, l := range from {
		access[i] = cu.MemAccessDesc{Location: physicalLocation(l), Flags: cu.MemAccessFlagsProtReadwrite}
	}
	return cuMemSetAccess(c, p, uint64(size), &access[0], uint64(len(access))).Err()
}

func allocationProp(p calls.PhysicalProps) *cu.MemAllocationProp {
	prop := &cu.MemAllocationProp{
		Type:                cu.MemAllocationTypePinned,
		Location:            physicalLocation(p.Location),
		Win32HandleMetaData: ffi.Pointer(p.Security),
	}
	if p.Shareable {
		prop.RequestedHandleTypes = osHandleType()
	}
	if p.RDMA {
		prop.AllocFlags.GpuDirectRDMACapable = 1
	}
	return prop
}

// physicalLocation converts a location for physical memory. On the host that is a NUMA node.
func physicalLocation(l calls.Location) cu.MemLocation {
	if l.Host {
		return cu.MemLocation{Type: cu.MemLocationTypeHostNuma, Id: int32(l.ID)}
	}
	return cu.MemLocation{Type: cu.MemLocationTypeDevice, Id: int32(l.ID)}
}

// osHandleType is this system's kind of shareable handle.
func osHandleType() cu.MemAllocationHandleType {
	if runtime.GOOS == "windows" {
		return cu.MemHandleTypeWin32
	}
	return cu.MemHandleTypePosixFileDescriptor
}
