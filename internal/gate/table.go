package gate

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// Wrap returns a table whose calls pass through the gate.
//
// Calls that take no context go straight to the driver, and so do EventQuery and
// CtxPushCurrent. The driver never holds those up.
func (g *Gate) Wrap(driver calls.Table) calls.Table { return &table{driver, driver, g} }

// Unwrap returns the driver behind a table from Wrap, or else t. Each context has a
// wrapper of its own, so this is what to compare to tell drivers apart.
func Unwrap(t calls.Table) calls.Table {
	if wrapper, ok := t.(*table); ok {
		return wrapper.driver
	}
	return t
}

// table does not embed the whole driver, so that a method added to [calls.Table]
// fails to compile until it has been put in one of the groups below.
type table struct {
	calls.Devices
	driver calls.Table
	gate   *Gate
}

func (t *table) EventQuery(c cu.Context, e cu.Event) (done bool, err error) {
	return t.driver.EventQuery(c, e)
}

// The stalling calls. Those that free or load wait for running kernels every time.
// Those that create do so when the driver runs short of memory, its own included,
// and pinning holds others up for as long as it takes.

func (t *table) CtxEnablePeerAccess(c, peer cu.Context) error {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.CtxEnablePeerAccess(c, peer)
}

func (t *table) MemFree(c cu.Context, p cu.DevicePtr) error {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.MemFree(c, p)
}

func (t *table) MemFreeHost(c cu.Context, mem []byte) error {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.MemFreeHost(c, mem)
}

func (t *table) MemHostUnregister(c cu.Context, mem []byte) error {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.MemHostUnregister(c, mem)
}

func (t *table) ModuleLoadData(c cu.Context, image []byte) (m cu.Module, log string, err error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.ModuleLoadData(c, image)
}

func (t *table) LinkComplete(c cu.Context, inputs []calls.LinkInput) (image []byte, log string, err error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.LinkComplete(c, inputs)
}

func (t *table) ModuleUnload(c cu.Context, m cu.Module) error {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.ModuleUnload(c, m)
}

func (t *table) IpcOpenMemHandle(c cu.Context, h calls.IPCHandle) (cu.DevicePtr, error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.IpcOpenMemHandle(c, h)
}

func (t *table) IpcCloseMemHandle(c cu.Context, p cu.DevicePtr) error {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.IpcCloseMemHandle(c, p)
}

func (t *table) MemAlloc(c cu.Context, size int) (cu.DevicePtr, error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.MemAlloc(c, size)
}

func (t *table) MemAllocManaged(c cu.Context, size int) (cu.DevicePtr, []byte, error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.MemAllocManaged(c, size)
}

func (t *table) MemHostAlloc(c cu.Context, size int, flags calls.HostFlags) ([]byte, error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.MemHostAlloc(c, size, flags)
}

func (t *table) MemHostRegister(c cu.Context, mem []byte, flags calls.HostFlags) error {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.MemHostRegister(c, mem, flags)
}

func (t *table) MemCreate(c cu.Context, size int, p calls.PhysicalProps) (calls.Physical, error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.MemCreate(c, size, p)
}

func (t *table) StreamCreate(c cu.Context, priority int) (cu.Stream, error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.StreamCreate(c, priority)
}

func (t *table) EventCreate(c cu.Context, flags calls.EventFlags) (cu.Event, error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.EventCreate(c, flags)
}

func (t *table) GraphInstantiate(c cu.Context, g cu.Graph) (cu.GraphExec, error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.GraphInstantiate(c, g)
}

func (t *table) ModuleGetFunction(c cu.Context, m cu.Module, name string) (cu.Function, error) {
	defer t.gate.enterStalling().leaveStalling()
	return t.driver.ModuleGetFunction(c, m, name)
}

// The ordinary calls.

func (t *table) CtxGetStreamPriorityRange(c cu.Context) (least, greatest int, err error) {
	defer t.gate.enter().release()
	return t.driver.CtxGetStreamPriorityRange(c)
}

func (t *table) StreamDestroy(c cu.Context, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.StreamDestroy(c, s)
}

func (t *table) StreamGetCtx(c cu.Context, s cu.Stream) (cu.Context, error) {
	defer t.gate.enter().release()
	return t.driver.StreamGetCtx(c, s)
}

func (t *table) StreamGetPriority(c cu.Context, s cu.Stream) (int, error) {
	defer t.gate.enter().release()
	return t.driver.StreamGetPriority(c, s)
}

func (t *table) StreamQuery(c cu.Context, s cu.Stream) (idle bool, err error) {
	defer t.gate.enter().release()
	return t.driver.StreamQuery(c, s)
}

func (t *table) StreamSynchronize(c cu.Context, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.StreamSynchronize(c, s)
}

func (t *table) StreamWaitEvent(c cu.Context, s cu.Stream, e cu.Event) error {
	defer t.gate.enter().release()
	return t.driver.StreamWaitEvent(c, s, e)
}

func (t *table) LaunchHostFunc(c cu.Context, s cu.Stream, f calls.HostFunc) error {
	defer t.gate.enter().release()
	return t.driver.LaunchHostFunc(c, s, f)
}

func (t *table) EventDestroy(c cu.Context, e cu.Event) error {
	defer t.gate.enter().release()
	return t.driver.EventDestroy(c, e)
}

func (t *table) EventRecord(c cu.Context, e cu.Event, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.EventRecord(c, e, s)
}

func (t *table) EventSynchronize(c cu.Context, e cu.Event) error {
	defer t.gate.enter().release()
	return t.driver.EventSynchronize(c, e)
}

func (t *table) EventElapsedTime(c cu.Context, start, end cu.Event) (ms float32, err error) {
	defer t.gate.enter().release()
	return t.driver.EventElapsedTime(c, start, end)
}

func (t *table) StreamBeginCapture(c cu.Context, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.StreamBeginCapture(c, s)
}

func (t *table) StreamEndCapture(c cu.Context, s cu.Stream) (cu.Graph, error) {
	defer t.gate.enter().release()
	return t.driver.StreamEndCapture(c, s)
}

func (t *table) StreamIsCapturing(c cu.Context, s cu.Stream) (bool, error) {
	defer t.gate.enter().release()
	return t.driver.StreamIsCapturing(c, s)
}

func (t *table) StreamGetCaptureInfo(c cu.Context, s cu.Stream) (cu.Graph, []cu.GraphNode, error) {
	defer t.gate.enter().release()
	return t.driver.StreamGetCaptureInfo(c, s)
}

func (t *table) StreamUpdateCaptureDependencies(c cu.Context, s cu.Stream, node cu.GraphNode) error {
	defer t.gate.enter().release()
	return t.driver.StreamUpdateCaptureDependencies(c, s, node)
}

func (t *table) EventRecordWithFlags(c cu.Context, e cu.Event, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.EventRecordWithFlags(c, e, s)
}

func (t *table) GraphAddChildGraphNode(c cu.Context, g cu.Graph, after []cu.GraphNode, child cu.Graph) (cu.GraphNode, error) {
	defer t.gate.enter().release()
	return t.driver.GraphAddChildGraphNode(c, g, after, child)
}

func (t *table) GraphDebugDotPrint(c cu.Context, g cu.Graph) (string, error) {
	defer t.gate.enter().release()
	return t.driver.GraphDebugDotPrint(c, g)
}

func (t *table) GraphExecKernelNodeSetParams(c cu.Context, g cu.GraphExec, node cu.GraphNode, l *calls.Launch) error {
	defer t.gate.enter().release()
	return t.driver.GraphExecKernelNodeSetParams(c, g, node, l)
}

func (t *table) GraphExecChildGraphNodeSetParams(c cu.Context, g cu.GraphExec, node cu.GraphNode, child cu.Graph) error {
	defer t.gate.enter().release()
	return t.driver.GraphExecChildGraphNodeSetParams(c, g, node, child)
}

func (t *table) GraphNodeSetEnabled(c cu.Context, g cu.GraphExec, node cu.GraphNode, enabled bool) error {
	defer t.gate.enter().release()
	return t.driver.GraphNodeSetEnabled(c, g, node, enabled)
}

func (t *table) GraphDestroy(c cu.Context, g cu.Graph) error {
	defer t.gate.enter().release()
	return t.driver.GraphDestroy(c, g)
}

func (t *table) GraphExecDestroy(c cu.Context, g cu.GraphExec) error {
	defer t.gate.enter().release()
	return t.driver.GraphExecDestroy(c, g)
}

func (t *table) GraphLaunch(c cu.Context, g cu.GraphExec, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.GraphLaunch(c, g, s)
}

func (t *table) MemGetInfo(c cu.Context) (free, total int64, err error) {
	defer t.gate.enter().release()
	return t.driver.MemGetInfo(c)
}

func (t *table) MemGetAddressRange(c cu.Context, p cu.DevicePtr) (base cu.DevicePtr, size int, err error) {
	defer t.gate.enter().release()
	return t.driver.MemGetAddressRange(c, p)
}

func (t *table) MemHostGetDevicePointer(c cu.Context, mem []byte) (cu.DevicePtr, error) {
	defer t.gate.enter().release()
	return t.driver.MemHostGetDevicePointer(c, mem)
}

func (t *table) PointerGetAttributes(c cu.Context, addr uintptr) (calls.PointerInfo, error) {
	defer t.gate.enter().release()
	return t.driver.PointerGetAttributes(c, addr)
}

func (t *table) Pageable(c cu.Context, mem []byte) (bool, error) {
	defer t.gate.enter().release()
	return t.driver.Pageable(c, mem)
}

func (t *table) MemPrefetchAsync(c cu.Context, p cu.DevicePtr, size int, to calls.Location, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.MemPrefetchAsync(c, p, size, to, s)
}

func (t *table) MemAdvise(c cu.Context, p cu.DevicePtr, size int, advice calls.Advice, at calls.Location) error {
	defer t.gate.enter().release()
	return t.driver.MemAdvise(c, p, size, advice, at)
}

func (t *table) MemcpyAsync(c cu.Context, dst, src cu.DevicePtr, size int, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.MemcpyAsync(c, dst, src, size, s)
}

func (t *table) MemcpyHtoDAsync(c cu.Context, dst cu.DevicePtr, src []byte, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.MemcpyHtoDAsync(c, dst, src, s)
}

func (t *table) MemcpyDtoHAsync(c cu.Context, dst []byte, src cu.DevicePtr, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.MemcpyDtoHAsync(c, dst, src, s)
}

func (t *table) Memcpy2DAsync(c cu.Context, dst cu.DevicePtr, dstPitch int, src cu.DevicePtr, srcPitch, width, height int, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.Memcpy2DAsync(c, dst, dstPitch, src, srcPitch, width, height, s)
}

func (t *table) MemcpyPeerAsync(c cu.Context, dst cu.DevicePtr, dstCtx cu.Context, src cu.DevicePtr, srcCtx cu.Context, size int, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.MemcpyPeerAsync(c, dst, dstCtx, src, srcCtx, size, s)
}

func (t *table) Memcpy3DPeerAsync(c cu.Context, dst, src calls.PeerRows, width, height int, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.Memcpy3DPeerAsync(c, dst, src, width, height, s)
}

func (t *table) MemsetAsync(c cu.Context, dst cu.DevicePtr, value uint32, width, count int, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.MemsetAsync(c, dst, value, width, count, s)
}

func (t *table) MemsetD2D32Async(c cu.Context, dst cu.DevicePtr, pitch int, value uint32, count, height int, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.MemsetD2D32Async(c, dst, pitch, value, count, height, s)
}

func (t *table) MemPoolCreate(c cu.Context, dev cu.Device, releaseThreshold uint64) (cu.MemoryPool, error) {
	defer t.gate.enter().release()
	return t.driver.MemPoolCreate(c, dev, releaseThreshold)
}

func (t *table) MemPoolDestroy(c cu.Context, p cu.MemoryPool) error {
	defer t.gate.enter().release()
	return t.driver.MemPoolDestroy(c, p)
}

func (t *table) MemPoolTrimTo(c cu.Context, p cu.MemoryPool, keep int) error {
	defer t.gate.enter().release()
	return t.driver.MemPoolTrimTo(c, p, keep)
}

func (t *table) MemPoolUsage(c cu.Context, p cu.MemoryPool) (reserved, used int64, err error) {
	defer t.gate.enter().release()
	return t.driver.MemPoolUsage(c, p)
}

func (t *table) MemAllocFromPoolAsync(c cu.Context, size int, p cu.MemoryPool, s cu.Stream) (cu.DevicePtr, error) {
	defer t.gate.enter().release()
	return t.driver.MemAllocFromPoolAsync(c, size, p, s)
}

func (t *table) MemFreeAsync(c cu.Context, p cu.DevicePtr, s cu.Stream) error {
	defer t.gate.enter().release()
	return t.driver.MemFreeAsync(c, p, s)
}

func (t *table) ModuleGetGlobal(c cu.Context, m cu.Module, name string) (p cu.DevicePtr, size int, err error) {
	defer t.gate.enter().release()
	return t.driver.ModuleGetGlobal(c, m, name)
}

func (t *table) FuncGetParamInfo(c cu.Context, f cu.Function, index int) (offset, size int, err error) {
	defer t.gate.enter().release()
	return t.driver.FuncGetParamInfo(c, f, index)
}

func (t *table) FuncGetAttribute(c cu.Context, f cu.Function, attr cu.FunctionAttribute) (int, error) {
	defer t.gate.enter().release()
	return t.driver.FuncGetAttribute(c, f, attr)
}

func (t *table) FuncSetAttribute(c cu.Context, f cu.Function, attr cu.FunctionAttribute, value int) error {
	defer t.gate.enter().release()
	return t.driver.FuncSetAttribute(c, f, attr, value)
}

func (t *table) OccupancyMaxActiveBlocksPerMultiprocessor(c cu.Context, f cu.Function, blockSize, shared int) (int, error) {
	defer t.gate.enter().release()
	return t.driver.OccupancyMaxActiveBlocksPerMultiprocessor(c, f, blockSize, shared)
}

func (t *table) OccupancyMaxPotentialBlockSize(c cu.Context, f cu.Function, shared int) (minGrid, blockSize int, err error) {
	defer t.gate.enter().release()
	return t.driver.OccupancyMaxPotentialBlockSize(c, f, shared)
}

func (t *table) LaunchKernel(c cu.Context, l *calls.Launch, s cu.Stream) error {
	if l.First {
		defer t.gate.enterStalling().leaveStalling()
	} else {
		defer t.gate.enter().release()
	}
	return t.driver.LaunchKernel(c, l, s)
}

func (t *table) TensorMapEncodeTiled(c cu.Context, tiling *calls.Tiling) ([128]byte, error) {
	defer t.gate.enter().release()
	return t.driver.TensorMapEncodeTiled(c, tiling)
}

func (t *table) IpcGetMemHandle(c cu.Context, p cu.DevicePtr) (calls.IPCHandle, error) {
	defer t.gate.enter().release()
	return t.driver.IpcGetMemHandle(c, p)
}

func (t *table) IpcGetEventHandle(c cu.Context, e cu.Event) (calls.IPCHandle, error) {
	defer t.gate.enter().release()
	return t.driver.IpcGetEventHandle(c, e)
}

func (t *table) IpcOpenEventHandle(c cu.Context, h calls.IPCHandle) (cu.Event, error) {
	defer t.gate.enter().release()
	return t.driver.IpcOpenEventHandle(c, h)
}

func (t *table) MemGetAllocationGranularity(c cu.Context, p calls.PhysicalProps) (int, error) {
	defer t.gate.enter().release()
	return t.driver.MemGetAllocationGranularity(c, p)
}

func (t *table) MemRelease(c cu.Context, h calls.Physical) error {
	defer t.gate.enter().release()
	return t.driver.MemRelease(c, h)
}

func (t *table) MemGetAllocationPropertiesFromHandle(c cu.Context, h calls.Physical) (calls.PhysicalProps, error) {
	defer t.gate.enter().release()
	return t.driver.MemGetAllocationPropertiesFromHandle(c, h)
}

func (t *table) MemExportToShareableHandle(c cu.Context, h calls.Physical) (uintptr, error) {
	defer t.gate.enter().release()
	return t.driver.MemExportToShareableHandle(c, h)
}

func (t *table) MemImportFromShareableHandle(c cu.Context, osHandle uintptr) (calls.Physical, error) {
	defer t.gate.enter().release()
	return t.driver.MemImportFromShareableHandle(c, osHandle)
}

func (t *table) MemAddressReserve(c cu.Context, size, align int) (cu.DevicePtr, error) {
	defer t.gate.enter().release()
	return t.driver.MemAddressReserve(c, size, align)
}

func (t *table) MemAddressFree(c cu.Context, p cu.DevicePtr, size int) error {
	defer t.gate.enter().release()
	return t.driver.MemAddressFree(c, p, size)
}

func (t *table) MemMap(c cu.Context, p cu.DevicePtr, size int, h calls.Physical) error {
	defer t.gate.enter().release()
	return t.driver.MemMap(c, p, size, h)
}

func (t *table) MemUnmap(c cu.Context, p cu.DevicePtr, size int) error {
	defer t.gate.enter().release()
	return t.driver.MemUnmap(c, p, size)
}

func (t *table) MemSetAccess(c cu.Context, p cu.DevicePtr, size int, from []calls.Location) error {
	defer t.gate.enter().release()
	return t.driver.MemSetAccess(c, p, size, from)
}
