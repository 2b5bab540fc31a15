package torture

import (
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// holdings is what has been taken from a driver and not given back.
type holdings struct {
	Streams, Modules, Graphs, Pools, Events int
	// Blocks is of device, managed and pool memory. Mapped is the bytes of all other device memory.
	Blocks, Mapped int
	// Physical is handles of memory, and Reserved is bytes of addresses.
	Physical, Reserved int
	// Pinned is bytes, allocated or registered.
	Pinned int
}

// tally is a driver that keeps count, exactly and whatever other processes do,
// where a real one only says how much memory the whole GPU has left.
type tally struct {
	calls.Table
	mu   sync.Mutex
	held holdings
}

func (t *tally) read() holdings {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.held
}

// count adds n to a field of held, unless the call that it is for has failed.
func (t *tally) count(field *int, n int, err error) error {
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		*field += n
	}
	return err
}

func (t *tally) StreamCreate(c cu.Context, priority int) (cu.Stream, error) {
	made, err := t.Table.StreamCreate(c, priority)
	return made, t.count(&t.held.Streams, 1, err)
}

func (t *tally) StreamDestroy(c cu.Context, s cu.Stream) error {
	return t.count(&t.held.Streams, -1, t.Table.StreamDestroy(c, s))
}

func (t *tally) EventCreate(c cu.Context, flags calls.EventFlags) (cu.Event, error) {
	made, err := t.Table.EventCreate(c, flags)
	return made, t.count(&t.held.Events, 1, err)
}

func (t *tally) EventDestroy(c cu.Context, e cu.Event) error {
	return t.count(&t.held.Events, -1, t.Table.EventDestroy(c, e))
}

func (t *tally) ModuleLoadData(c cu.Context, image []byte) (cu.Module, string, error) {
	made, log, err := t.Table.ModuleLoadData(c, image)
	return made, log, t.count(&t.held.Modules, 1, err)
}

func (t *tally) ModuleUnload(c cu.Context, m cu.Module) error {
	return t.count(&t.held.Modules, -1, t.Table.ModuleUnload(c, m))
}

func (t *tally) GraphInstantiate(c cu.Context, g cu.Graph) (cu.GraphExec, error) {
	made, err := t.Table.GraphInstantiate(c, g)
	return made, t.count(&t.held.Graphs, 1, err)
}

func (t *tally) GraphExecDestroy(c cu.Context, g cu.GraphExec) error {
	return t.count(&t.held.Graphs, -1, t.Table.GraphExecDestroy(c, g))
}

func (t *tally) MemPoolCreate(c cu.Context, dev cu.Device, keep uint64) (cu.MemoryPool, error) {
	made, err := t.Table.MemPoolCreate(c, dev, keep)
	return made, t.count(&t.held.Pools, 1, err)
}

func (t *tally) MemPoolDestroy(c cu.Context, p cu.MemoryPool) error {
	return t.count(&t.held.Pools, -1, t.Table.MemPoolDestroy(c, p))
}

func (t *tally) MemAlloc(c cu.Context, size int) (cu.DevicePtr, error) {
	made, err := t.Table.MemAlloc(c, size)
	return made, t.count(&t.held.Blocks, 1, err)
}

func (t *tally) MemAllocManaged(c cu.Context, size int) (cu.DevicePtr, []byte, error) {
	made, host, err := t.Table.MemAllocManaged(c, size)
	return made, host, t.count(&t.held.Blocks, 1, err)
}

func (t *tally) MemAllocFromPoolAsync(c cu.Context, size int, p cu.MemoryPool, s cu.Stream) (cu.DevicePtr, error) {
	made, err := t.Table.MemAllocFromPoolAsync(c, size, p, s)
	return made, t.count(&t.held.Blocks, 1, err)
}

func (t *tally) MemFree(c cu.Context, p cu.DevicePtr) error {
	return t.count(&t.held.Blocks, -1, t.Table.MemFree(c, p))
}

func (t *tally) MemFreeAsync(c cu.Context, p cu.DevicePtr, s cu.Stream) error {
	return t.count(&t.held.Blocks, -1, t.Table.MemFreeAsync(c, p, s))
}

func (t *tally) MemHostAlloc(c cu.Context, size int, flags calls.HostFlags) ([]byte, error) {
	made, err := t.Table.MemHostAlloc(c, size, flags)
	return made, t.count(&t.held.Pinned, size, err)
}

func (t *tally) MemFreeHost(c cu.Context, mem []byte) error {
	return t.count(&t.held.Pinned, -len(mem), t.Table.MemFreeHost(c, mem))
}

func (t *tally) MemHostRegister(c cu.Context, mem []byte, flags calls.HostFlags) error {
	return t.count(&t.held.Pinned, len(mem), t.Table.MemHostRegister(c, mem, flags))
}

func (t *tally) MemHostUnregister(c cu.Context, mem []byte) error {
	return t.count(&t.held.Pinned, -len(mem), t.Table.MemHostUnregister(c, mem))
}

func (t *tally) MemCreate(c cu.Context, size int, p calls.PhysicalProps) (calls.Physical, error) {
	made, err := t.Table.MemCreate(c, size, p)
	return made, t.count(&t.held.Physical, 1, err)
}

func (t *tally) MemImportFromShareableHandle(c cu.Context, file uintptr) (calls.Physical, error) {
	made, err := t.Table.MemImportFromShareableHandle(c, file)
	return made, t.count(&t.held.Physical, 1, err)
}

func (t *tally) MemRelease(c cu.Context, h calls.Physical) error {
	return t.count(&t.held.Physical, -1, t.Table.MemRelease(c, h))
}

func (t *tally) MemAddressReserve(c cu.Context, size, align int) (cu.DevicePtr, error) {
	made, err := t.Table.MemAddressReserve(c, size, align)
	return made, t.count(&t.held.Reserved, size, err)
}

func (t *tally) MemAddressFree(c cu.Context, p cu.DevicePtr, size int) error {
	return t.count(&t.held.Reserved, -size, t.Table.MemAddressFree(c, p, size))
}

func (t *tally) MemMap(c cu.Context, p cu.DevicePtr, size int, h calls.Physical) error {
	return t.count(&t.held.Mapped, size, t.Table.MemMap(c, p, size, h))
}

func (t *tally) MemUnmap(c cu.Context, p cu.DevicePtr, size int) error {
	return t.count(&t.held.Mapped, -size, t.Table.MemUnmap(c, p, size))
}
