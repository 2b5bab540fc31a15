package libcuda

import (
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
)

func (*table) MemPoolCreate(c cu.Context, dev cu.Device, releaseThreshold uint64) (cu.MemoryPool, error) {
	props := cu.MemPoolProps{
		AllocType: cu.MemAllocationTypePinned,
		Location:  cu.MemLocation{Type: cu.MemLocationTypeDevice, Id: int32(dev)},
	}
	var p cu.MemoryPool
	if r := cuMemPoolCreate(c, &p, &props); r != cu.Success {
		return 0, r.Err()
	}
	if r := cuMemPoolSetAttribute(c, p, cu.MemPoolAttrReleaseThreshold, unsafe.Pointer(&releaseThreshold)); r != cu.Success {
		_ = cuMemPoolDestroy(c, p) // the first failure is the one to report
		return 0, r.Err()
	}
	return p, nil
}

func (*table) MemPoolDestroy(c cu.Context, p cu.MemoryPool) error {
	return cuMemPoolDestroy(c, p).Err()
}

func (*table) MemPoolTrimTo(c cu.Context, p cu.MemoryPool, keep int) error {
	return cuMemPoolTrimTo(c, p, uint64(keep)).Err()
}

func (*table) MemPoolUsage(c cu.Context, p cu.MemoryPool) (reserved, used int64, err error) {
	r := cuMemPoolGetAttribute(c, p, cu.MemPoolAttrReservedMemCurrent, unsafe.Pointer(&reserved))
	if r == cu.Success {
		r = cuMemPoolGetAttribute(c, p, cu.MemPoolAttrUsedMemCurrent, unsafe.Pointer(&used))
	}
	return reserved, used, r.Err()
}

func (*table) MemAllocFromPoolAsync(c cu.Context, size int, p cu.MemoryPool, s cu.Stream) (cu.DevicePtr, error) {
	room := getScratch()
	defer room.release()
	room.pointer = 0
	r := cuMemAllocFromPoolAsync(c, &room.pointer, uint64(size), p, s)
	return room.pointer, r.Err()
}

func (*table) MemFreeAsync(c cu.Context, p cu.DevicePtr, s cu.Stream) error {
	return cuMemFreeAsync(c, p, s).Err()
}
