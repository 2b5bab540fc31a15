package libcuda

import (
	"os"
	"runtime"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
)

func (*table) Simulated() bool      { return false }
func (t *table) DriverVersion() int { return t.version }

func (*table) BatchesWork() bool { return batchesWork() }

// batchesWork reports whether the GPU is behind Windows's display driver model.
// WSL reaches that through /dev/dxg.
var batchesWork = sync.OnceValue(func() bool {
	if runtime.GOOS == "windows" {
		return true
	}
	_, err := os.Stat("/dev/dxg")
	return err == nil
})

func (*table) DeviceGetCount() (int, error) {
	var count int32
	r := cu.DeviceGetCount(&count)
	return int(count), r.Err()
}

func (*table) DeviceGet(ordinal int) (cu.Device, error) {
	if !fitsInt32(ordinal) {
		return 0, cu.ErrorInvalidDevice
	}
	var dev cu.Device
	r := cu.DeviceGet(&dev, int32(ordinal))
	return dev, r.Err()
}

func (*table) DeviceGetName(dev cu.Device) (string, error) {
	var name [256]byte
	r := cu.DeviceGetName(&name[0], int32(len(name)), dev)
	return goString(name[:]), r.Err()
}

func (*table) DeviceGetUUID(dev cu.Device) ([16]byte, error) {
	var uuid cu.Uuid
	r := cu.DeviceGetUuidV2(&uuid, dev)
	return uuid, r.Err()
}

func (*table) DeviceGetParentUUID(dev cu.Device) ([16]byte, error) {
	var uuid cu.Uuid
	r := cu.DeviceGetUuid(&uuid, dev)
	return uuid, r.Err()
}

func (*table) DeviceGetPCIBusID(dev cu.Device) (string, error) {
	var id [32]byte
	r := cu.DeviceGetPCIBusId(&id[0], int32(len(id)), dev)
	return goString(id[:]), r.Err()
}

func (*table) DeviceTotalMem(dev cu.Device) (int64, error) {
	var size uint64
	r := cu.DeviceTotalMemV2(&size, dev)
	return int64(size), r.Err()
}

func (*table) DeviceGetAttribute(dev cu.Device, attr cu.DeviceAttribute) (int, error) {
	var value int32
	r := cu.DeviceGetAttribute(&value, attr, dev)
	return int(value), r.Err()
}

func (*table) DeviceGetMemPool(dev cu.Device) (cu.MemoryPool, error) {
	defer relax()()
	var pool cu.MemoryPool
	r := cu.DeviceGetMemPool(&pool, dev)
	return pool, r.Err()
}

func (*table) DeviceCanAccessPeer(dev, peer cu.Device) (bool, error) {
	var can int32
	r := cu.DeviceCanAccessPeer(&can, dev, peer)
	return can != 0, r.Err()
}

func (*table) DevicePrimaryCtxRetain(dev cu.Device) (cu.Context, error) {
	defer relax()()
	var c cu.Context
	r := cu.DevicePrimaryCtxRetain(&c, dev)
	return c, r.Err()
}

func (*table) DevicePrimaryCtxRelease(dev cu.Device) error {
	defer relax()()
	return cu.DevicePrimaryCtxReleaseV2(dev).Err()
}

func (*table) CtxEnablePeerAccess(c, peer cu.Context) error {
	return cuCtxEnablePeerAccess(c, peer, 0).Err()
}

func (*table) CtxGetStreamPriorityRange(c cu.Context) (least, greatest int, err error) {
	var low, high int32
	r := cuCtxGetStreamPriorityRange(c, &low, &high)
	return int(low), int(high), r.Err()
}

func (*table) CtxPushCurrent(c cu.Context) error { return cu.CtxPushCurrentV2(c).Err() }

func (*table) CtxPopCurrent() (cu.Context, error) {
	var c cu.Context
	r := cu.CtxPopCurrentV2(&c)
	return c, r.Err()
}
