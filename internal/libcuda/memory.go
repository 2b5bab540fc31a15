package libcuda

import (
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

func (*table) MemGetInfo(c cu.Context) (free, total int64, err error) {
	var f, t uint64
	r := cuMemGetInfo_v2(c, &f, &t)
	return int64(f), int64(t), r.Err()
}

func (*table) MemAlloc(c cu.Context, size int) (cu.DevicePtr, error) {
	var p cu.DevicePtr
	r := cuMemAlloc_v2(c, &p, uint64(size))
	return p, r.Err()
}

func (*table) MemAllocManaged(c cu.Context, size int) (cu.DevicePtr, []byte, error) {
	var p cu.DevicePtr
	if r := cuMemAllocManaged(c, &p, uint64(size), cu.MemAttachGlobal); r != cu.Success {
		return 0, nil, r.Err()
	}
	return p, driverMemory(uintptr(p), size), nil
}

func (*table) MemFree(c cu.Context, p cu.DevicePtr) error {
	return cuMemFree_v2(c, p).Err()
}

func (*table) MemGetAddressRange(c cu.Context, p cu.DevicePtr) (base cu.DevicePtr, size int, err error) {
	var n uint64
	r := cuMemGetAddressRange_v2(c, &base, &n, p)
	return base, int(n), r.Err()
}

func (*table) MemHostAlloc(c cu.Context, size int, flags calls.HostFlags) ([]byte, error) {
	var p unsafe.Pointer
	if r := cuMemHostAlloc(c, &p, uint64(size), uint32(flags)); r != cu.Success {
		return nil, r.Err()
	}
	return driverMemory(uintptr(p), size), nil
}

func (*table) MemFreeHost(c cu.Context, mem []byte) error {
	return cuMemFreeHost(c, address(mem)).Err()
}

func (*table) MemHostRegister(c cu.Context, mem []byte, flags calls.HostFlags) error {
	return cuMemHostRegister_v2(c, address(mem), uint64(len(mem)), uint32(flags)).Err()
}

func (*table) MemHostUnregister(c cu.Context, mem []byte) error {
	return cuMemHostUnregister(c, address(mem)).Err()
}

func (*table) MemHostGetDevicePointer(c cu.Context, mem []byte) (cu.DevicePtr, error) {
	var p cu.DevicePtr
	r := cuMemHostGetDevicePointer_v2(c, &p, address(mem), 0)
	return p, r.Err()
}

func (*table) PointerGetAttributes(c cu.Context, addr uintptr) (calls.PointerInfo, error) {
	// The values differ in width. Each gets a zeroed word, and fills its low end.
	var memoryType, managed, legacyIPC, ordinal, device, host, start, size, owner, access uint64
	attrs := [...]cu.PointerAttribute{
		cu.PointerAttributeMemoryType, cu.PointerAttributeIsManaged,
		cu.PointerAttributeIsLegacyCudaIpcCapable, cu.PointerAttributeDeviceOrdinal,
		cu.PointerAttributeDevicePointer, cu.PointerAttributeHostPointer,
		cu.PointerAttributeRangeStartAddr, cu.PointerAttributeRangeSize,
		cu.PointerAttributeContext, cu.PointerAttributeAccessFlags,
	}
	values := [len(attrs)]unsafe.Pointer{
		unsafe.Pointer(&memoryType), unsafe.Pointer(&managed),
		unsafe.Pointer(&legacyIPC), unsafe.Pointer(&ordinal),
		unsafe.Pointer(&device), unsafe.Pointer(&host),
		unsafe.Pointer(&start), unsafe.Pointer(&size),
		unsafe.Pointer(&owner), unsafe.Pointer(&access),
	}
	r := cuPointerGetAttributes(c, uint32(len(attrs)), &attrs[0], &values[0], cu.DevicePtr(addr))
	if r != cu.Success || memoryType == 0 {
		return calls.PointerInfo{}, r.Err()
	}
	return calls.PointerInfo{
		Known:      true,
		OnHost:     cu.MemoryType(memoryType) == cu.MemoryTypeHost && managed == 0,
		Managed:    managed != 0,
		LegacyIPC:  legacyIPC != 0,
		Virtual:    owner == 0 && managed == 0,
		Accessible: access != 0,
		Ordinal:    int(int32(ordinal)),
		Device:     cu.DevicePtr(device),
		Host:       uintptr(host),
		Start:      uintptr(start),
		Size:       int(size),
	}, nil
}

func (*table) Pageable(c cu.Context, mem []byte) (bool, error) {
	s := getScratch()
	defer s.release()
	s.attribute, s.memoryType, s.value = cu.PointerAttributeMemoryType, 0, unsafe.Pointer(&s.memoryType)
	r := cuPointerGetAttributes(c, 1, &s.attribute, &s.value, cu.DevicePtr(uintptr(address(mem))))
	return r == cu.Success && s.memoryType == 0, r.Err()
}

func (t *table) MemPrefetchAsync(c cu.Context, p cu.DevicePtr, size int, to calls.Location, s cu.Stream) error {
	if t.locations {
		return cuMemPrefetchAsync_v2(c, p, uint64(size), managedLocation(to), 0, s).Err()
	}
	return cuMemPrefetchAsync(c, p, uint64(size), managedDevice(to), s).Err()
}

func (t *table) MemAdvise(c cu.Context, p cu.DevicePtr, size int, advice calls.Advice, at calls.Location) error {
	if t.locations {
		return cuMemAdvise_v2(c, p, uint64(size), cu.MemAdvice(advice), managedLocation(at)).Err()
	}
	return cuMemAdvise(c, p, uint64(size), cu.MemAdvice(advice), managedDevice(at)).Err()
}

// managedLocation converts a location for managed memory, which ignores the host's NUMA nodes.
func managedLocation(l calls.Location) cu.MemLocation {
	if l.Host {
		return cu.MemLocation{Type: cu.MemLocationTypeHost}
	}
	return cu.MemLocation{Type: cu.MemLocationTypeDevice, Id: int32(l.ID)}
}

// managedDevice is managedLocation for the drivers before CUDA 12.2.
func managedDevice(l calls.Location) cu.Device {
	if l.Host {
		return cu.DeviceCpu
	}
	return cu.Device(l.ID)
}
