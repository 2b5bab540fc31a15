package conformance

import (
	"encoding/json"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

const (
	granule      = 2 * mib
	interprocess = calls.EventInterprocess | calls.EventDisableTiming
)

var (
	onDevice = calls.Location{}
	onHost   = calls.Location{Host: true}
)

func TestWhatHasALegacyHandle(t *testing.T) {
	both(t, func(g *gpu) {
		p := g.zeros(granule)
		h := testutil.Must(g.IpcGetMemHandle(g.c, p))(g.t)
		assert.Equal(g.t, h, testutil.Must(g.IpcGetMemHandle(g.c, p+4096))(g.t), "an interior pointer")
		g.is(cu.ErrorInvalidContext, testutil.ErrOf(g.IpcOpenMemHandle(g.c, h)), "open one's own memory")
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.IpcOpenMemHandle(g.c, calls.IPCHandle{})), "open zeros as memory")
		g.misuse(cu.ErrorInvalidValue, g.IpcCloseMemHandle(g.c, p), "close what was not opened")

		managed, _ := g.managed(4096)
		pool := testutil.Must(g.MemPoolCreate(g.c, g.dev, 0))(g.t)
		pooled := testutil.Must(g.MemAllocFromPoolAsync(g.c, 4096, pool, g.s))(g.t)
		for what, p := range map[string]cu.DevicePtr{
			"null": 0, "managed": managed, "pinned": cu.DevicePtr(addr(g.pinned(4096))), "pool": pooled,
			"mapped": g.mapped(g.physical(calls.PhysicalProps{}), onDevice),
		} {
			g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.IpcGetMemHandle(g.c, p)), what)
		}
		g.ok(g.MemFreeAsync(g.c, pooled, g.s))
		g.ok(g.MemPoolDestroy(g.c, pool))

		g.is(cu.ErrorInvalidHandle, testutil.ErrOf(g.IpcGetEventHandle(g.c, g.event(calls.EventDisableTiming))), "ordinary event")
		h = testutil.Must(g.IpcGetEventHandle(g.c, g.event(interprocess)))(g.t)
		g.is(cu.ErrorInvalidContext, testutil.ErrOf(g.IpcOpenEventHandle(g.c, h)), "open one's own event")
		g.is(cu.ErrorMapFailed, testutil.ErrOf(g.IpcOpenEventHandle(g.c, calls.IPCHandle{})), "open zeros as an event")
	})
}

func TestLegacyHandlesBetweenProcesses(t *testing.T) {
	type handles struct{ Memory, Freed, Event calls.IPCHandle }
	child := func(g *gpu) {
		var h handles
		require.NoError(g.t, json.Unmarshal([]byte(os.Getenv(messageVariable)), &h))
		p := testutil.Must(g.IpcOpenMemHandle(g.c, h.Memory))(g.t)
		assert.Equal(g.t, p, testutil.Must(g.IpcOpenMemHandle(g.c, h.Memory))(g.t), "opened twice")
		g.ok(g.IpcCloseMemHandle(g.c, p))
		g.describes(uintptr(p), calls.PointerInfo{Known: true, Device: p, Start: uintptr(p), Size: granule}, "imported memory")
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.IpcGetMemHandle(g.c, p)), "export imported memory")

		e := testutil.Must(g.IpcOpenEventHandle(g.c, h.Event))(g.t)
		assert.False(g.t, testutil.Must(g.EventQuery(g.c, e))(g.t))
		g.ok(g.StreamWaitEvent(g.c, g.s, e))
		g.ok(g.MemcpyAsync(g.c, p+8, p+4, 4, g.s))
		g.ok(os.NewFile(3, "ready").Close())
		assert.Equal(g.t, []uint32{1, 2, 2}, g.words(p, 3))
		assert.True(g.t, testutil.Must(g.EventQuery(g.c, e))(g.t))
		g.ok(g.EventDestroy(g.c, e))
		g.ok(g.IpcCloseMemHandle(g.c, p))
		g.misuse(cu.ErrorInvalidValue, g.IpcCloseMemHandle(g.c, p), "close too often")
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.IpcOpenMemHandle(g.c, h.Freed)), "open freed memory")
	}
	both(t, func(g *gpu) {
		g.needs(cu.DeviceAttributeIpcEventSupported)
		if testutil.IsChild(g.t) {
			child(g)
			return
		}
		p, freed, e := g.zeros(granule), testutil.Must(g.MemAlloc(g.c, granule))(g.t), g.event(interprocess)
		g.ok(g.MemsetAsync(g.c, p, 1, 4, 1, g.s))
		h := handles{testutil.Must(g.IpcGetMemHandle(g.c, p))(g.t), testutil.Must(g.IpcGetMemHandle(g.c, freed))(g.t), testutil.Must(g.IpcGetEventHandle(g.c, e))(g.t)}
		g.ok(g.MemFree(g.c, freed))
		resume := g.stall(g.s)
		g.ok(g.MemsetAsync(g.c, p+4, 2, 4, 1, g.s))
		g.ok(g.EventRecord(g.c, e, g.s))

		ready, childEnd, err := os.Pipe()
		require.NoError(g.t, err)
		defer ready.Close()
		wait := startChild(g.t, string(testutil.Must(json.Marshal(h))(g.t)), childEnd)
		g.ok(childEnd.Close())
		_, _ = ready.Read(make([]byte, 1)) // ends when the child closes its end
		resume()
		wait()
		assert.Equal(g.t, []uint32{1, 2, 2}, g.words(p, 3))
	})
}

func (g *gpu) physical(props calls.PhysicalProps) calls.Physical {
	g.needs(cu.DeviceAttributeVirtualMemoryManagementSupported)
	h := testutil.Must(g.MemCreate(g.c, granule, props))(g.t)
	g.atEnd(func() error { return g.MemRelease(g.c, h) })
	return h
}

func (g *gpu) mapped(h calls.Physical, from ...calls.Location) cu.DevicePtr {
	p := testutil.Must(g.MemAddressReserve(g.c, granule, 0))(g.t)
	g.atEnd(func() error { return g.MemAddressFree(g.c, p, granule) })
	require.NoError(g.t, g.MemMap(g.c, p, granule, h))
	g.atEnd(func() error { g.sync(); return g.MemUnmap(g.c, p, granule) })
	require.NoError(g.t, g.MemSetAccess(g.c, p, granule, from))
	return p
}

// hostWords is the CPU's view of mapped memory that it has access to.
func hostWords(p cu.DevicePtr) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Add(nil, uintptr(p))), granule/4)
}

func TestVirtualMemory(t *testing.T) {
	both(t, func(g *gpu) {
		g.needs(cu.DeviceAttributeVirtualMemoryManagementSupported)
		const bad = cu.ErrorInvalidValue
		var props calls.PhysicalProps
		assert.Equal(g.t, granule, testutil.Must(g.MemGetAllocationGranularity(g.c, props))(g.t))
		g.is(bad, testutil.ErrOf(g.MemCreate(g.c, 0, props)), "create nothing")
		g.is(bad, testutil.ErrOf(g.MemCreate(g.c, 4096, props)), "create part of a granule")
		g.is(cu.ErrorOutOfMemory, testutil.ErrOf(g.MemCreate(g.c, min(tooMuch, 1<<40), props)), "create too much")
		g.is(cu.ErrorInvalidDevice, testutil.ErrOf(g.MemCreate(g.c, granule, calls.PhysicalProps{Location: calls.Location{ID: 99}})), "create on no device")
		g.is(bad, testutil.ErrOf(g.MemAddressReserve(g.c, 0, 0)), "reserve nothing")
		g.is(bad, testutil.ErrOf(g.MemAddressReserve(g.c, 4096, 0)), "reserve part of a granule")
		g.is(bad, testutil.ErrOf(g.MemAddressReserve(g.c, granule, 3)), "odd alignment")

		h := testutil.Must(g.MemCreate(g.c, 2*granule, props))(g.t)
		assert.Equal(g.t, props, testutil.Must(g.MemGetAllocationPropertiesFromHandle(g.c, h))(g.t))
		g.is(bad, testutil.ErrOf(g.MemExportToShareableHandle(g.c, h)), "export what is not shareable")
		p := testutil.Must(g.MemAddressReserve(g.c, 3*granule, 4*granule))(g.t)
		assert.Zero(g.t, p%(4*granule))
		g.describes(uintptr(p), calls.PointerInfo{}, "a bare reservation")
		g.is(bad, g.MemSetAccess(g.c, p, granule, []calls.Location{onDevice}), "access to no mapping")
		g.is(bad, g.MemMap(g.c, p+4096, 2*granule, h), "map at an odd address")
		g.is(cu.ErrorNotSupported, g.MemMap(g.c, p, granule, h), "map part of the memory")
		g.is(cu.ErrorNotSupported, g.MemMap(g.c, p, 3*granule, h), "map more than the memory")

		g.ok(g.MemMap(g.c, p, 2*granule, h))
		g.is(bad, g.MemMap(g.c, p, 2*granule, h), "map twice")
		g.ok(g.MemRelease(g.c, h)) // the mapping keeps the memory
		g.is(cu.ErrorNotSupported, g.MemSetAccess(g.c, p, 2*granule, []calls.Location{onHost}), "host access to device memory")
		g.is(bad, g.MemSetAccess(g.c, p, 2*granule, []calls.Location{{ID: 99}}), "access from no device")
		g.ok(g.MemSetAccess(g.c, p, 2*granule, []calls.Location{onDevice}))
		g.ok(g.MemsetAsync(g.c, p, 8, 4, granule/2, g.s))
		assert.Equal(g.t, []uint32{8}, g.words(p+2*granule-4, 1))
		g.describes(uintptr(p)+8, calls.PointerInfo{Known: true, Virtual: true, Device: p + 8, Start: uintptr(p), Size: 3 * granule}, "mapped memory")
		base, size, err := g.MemGetAddressRange(g.c, p+8)
		g.ok(err)
		assert.Equal(g.t, p, base)
		assert.Equal(g.t, 2*granule, size)

		g.misuse(bad, g.MemUnmap(g.c, p, granule), "unmap a part")
		g.misuse(bad, g.MemAddressFree(g.c, p, 3*granule), "free addresses in use")
		g.ok(g.MemUnmap(g.c, p, 2*granule))
		g.misuse(bad, g.MemAddressFree(g.c, p, granule), "free part of a reservation")
		g.ok(g.MemAddressFree(g.c, p, 3*granule))
	})
}

func TestWorkRunsAcrossAdjoiningMappings(t *testing.T) {
	both(t, func(g *gpu) {
		first, second, affine := g.physical(calls.PhysicalProps{}), g.physical(calls.PhysicalProps{}), g.kernel("affine")
		p := testutil.Must(g.MemAddressReserve(g.c, 2*granule, 0))(g.t)
		g.ok(g.MemMap(g.c, p, granule, first))
		g.ok(g.MemMap(g.c, p+granule, granule, second))
		g.ok(g.MemSetAccess(g.c, p, 2*granule, []calls.Location{onDevice}))
		seam := p + granule - 4
		g.ok(g.MemsetAsync(g.c, seam, 2, 4, 2, g.s))
		g.ok(g.LaunchKernel(g.c, launch(affine, 2, seam, uint32(3), uint32(1)), g.s))
		assert.Equal(g.t, []uint32{7, 7}, g.words(seam, 2))
		g.ok(g.MemUnmap(g.c, p, 2*granule))
		g.ok(g.MemAddressFree(g.c, p, 2*granule))
	})
}

func TestOnlyExportedDescriptorsImport(t *testing.T) {
	both(t, func(g *gpu) {
		g.needs(cu.DeviceAttributeHandleTypePosixFileDescriptorSupported)
		null := testutil.Must(os.Open(os.DevNull))(g.t)
		defer null.Close()
		g.is(cu.ErrorUnknown, testutil.ErrOf(g.MemImportFromShareableHandle(g.c, null.Fd())), "another kind of file")
		g.is(cu.ErrorUnknown, testutil.ErrOf(g.MemImportFromShareableHandle(g.c, 1<<20)), "no file")

		h := g.physical(calls.PhysicalProps{Shareable: true})
		file := os.NewFile(testutil.Must(g.MemExportToShareableHandle(g.c, h))(g.t), "memory")
		again := testutil.Must(g.MemImportFromShareableHandle(g.c, file.Fd()))(g.t)
		g.ok(file.Close())
		g.ok(g.MemsetAsync(g.c, g.mapped(h, onDevice), 3, 4, 1, g.s))
		assert.Equal(g.t, []uint32{3}, g.words(g.mapped(again, onDevice), 1), "imported by its own process")
		g.ok(g.MemRelease(g.c, again))
	})
}

func TestDescriptorsBetweenProcesses(t *testing.T) {
	both(t, func(g *gpu) {
		g.needs(cu.DeviceAttributeHandleTypePosixFileDescriptorSupported)
		if g.DriverVersion() < 12020 {
			g.t.Skip("host memory needs CUDA 12.2")
		}
		kinds := []calls.PhysicalProps{{Shareable: true}, {Shareable: true, Location: onHost}}
		var handles [2]calls.Physical
		var files []*os.File
		for i, props := range kinds {
			if testutil.IsChild(g.t) {
				handles[i] = testutil.Must(g.MemImportFromShareableHandle(g.c, uintptr(3+i)))(g.t)
				g.atEnd(func() error { return g.MemRelease(g.c, handles[i]) })
				g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.MemExportToShareableHandle(g.c, handles[i])), "export imported memory")
				props.Shareable = false
			} else {
				handles[i] = g.physical(props)
				files = append(files, os.NewFile(testutil.Must(g.MemExportToShareableHandle(g.c, handles[i]))(g.t), "memory"))
				g.atEnd(files[i].Close)
			}
			assert.Equal(g.t, props, testutil.Must(g.MemGetAllocationPropertiesFromHandle(g.c, handles[i]))(g.t))
		}
		device, host := g.mapped(handles[0], onDevice), g.mapped(handles[1], onDevice, onHost)
		g.describes(uintptr(host), calls.PointerInfo{
			Known: true, Virtual: true, OnHost: true, Device: host, Host: uintptr(host), Start: uintptr(host), Size: granule,
		}, "mapped host memory")

		if testutil.IsChild(g.t) {
			assert.Equal(g.t, []uint32{1}, g.words(device, 1))
			assert.EqualValues(g.t, 2, hostWords(host)[0])
			hostWords(host)[1] = 3
			g.ok(g.MemcpyAsync(g.c, device+4, host+4, 4, g.s))
			return
		}
		g.ok(g.MemsetAsync(g.c, device, 1, 4, 1, g.s))
		g.ok(g.MemsetAsync(g.c, host, 2, 4, 1, g.s))
		g.sync()
		startChild(g.t, "import", files...)()
		assert.Equal(g.t, []uint32{1, 3}, g.words(device, 2))
		assert.Equal(g.t, []uint32{2, 3}, hostWords(host)[:2])
	})
}
