package conformance

import (
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

// tooMuch is more memory than any device has.
const tooMuch = min(1<<45, math.MaxInt&^(2*mib-1))

func TestDeviceMemory(t *testing.T) {
	both(t, func(g *gpu) {
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.MemAlloc(g.c, 0)), "allocate nothing")
		g.is(cu.ErrorOutOfMemory, testutil.ErrOf(g.MemAlloc(g.c, tooMuch)), "allocate too much")
		g.is(cu.Success, g.MemFree(g.c, 0), "free null")

		for _, size := range []int{1, 1000, 2 * mib, 3*mib + 1} {
			p := testutil.Must(g.MemAlloc(g.c, size))(g.t)
			assert.Zero(g.t, p%512)
			base, n, err := g.MemGetAddressRange(g.c, p+cu.DevicePtr(size-1))
			g.ok(err)
			assert.Equal(g.t, p, base)
			assert.Equal(g.t, size, n)
			g.misuse(cu.ErrorInvalidValue, g.MemFree(g.c, p+1), "free from inside")
			g.ok(g.MemFree(g.c, p))
			g.misuse(cu.ErrorInvalidValue, g.MemFree(g.c, p), "free twice")
			g.is(cu.ErrorNotFound, testutil.ErrOf2(g.MemGetAddressRange(g.c, p)), "range of freed memory")
		}
	})
}

func TestPinnedMemory(t *testing.T) {
	both(t, func(g *gpu) {
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.MemHostAlloc(g.c, 1, 1<<10)), "unknown flag")
		assert.Empty(g.t, testutil.Must(g.MemHostAlloc(g.c, 0, 0))(g.t))
		g.is(cu.Success, g.MemFreeHost(g.c, nil), "free null")

		mem := testutil.Must(g.MemHostAlloc(g.c, 1000, 0))(g.t)
		assert.Len(g.t, mem, 1000)
		assert.Zero(g.t, addr(mem)%512)
		assert.EqualValues(g.t, addr(mem)+10, testutil.Must(g.MemHostGetDevicePointer(g.c, mem[10:]))(g.t))
		assert.False(g.t, testutil.Must(g.Pageable(g.c, mem[999:]))(g.t))
		g.is(cu.ErrorInvalidValue, g.MemHostRegister(g.c, mem, 0), "register pinned memory")
		g.misuse(cu.ErrorInvalidValue, g.MemHostUnregister(g.c, mem), "unregister pinned memory")
		g.misuse(cu.ErrorInvalidValue, g.MemFreeHost(g.c, mem[1:]), "free from inside")
		g.misuse(cu.ErrorInvalidValue, g.MemFreeHost(g.c, random(16)), "free Go memory")
		g.ok(g.MemFreeHost(g.c, mem))
		g.misuse(cu.ErrorInvalidValue, g.MemFreeHost(g.c, mem), "free twice")
	})
}

func TestRegisteredMemory(t *testing.T) {
	both(t, func(g *gpu) {
		g.needs(cu.DeviceAttributeHostRegisterSupported)
		p, all := g.zeros(mib), random(mib)
		mem, neighbour := all[8200:50000], all[50000:60000]
		assert.True(g.t, testutil.Must(g.Pageable(g.c, mem))(g.t))
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.MemHostGetDevicePointer(g.c, mem)), "device pointer of Go memory")
		g.is(cu.ErrorInvalidValue, g.MemHostRegister(g.c, mem[:0], 0), "register nothing")
		g.misuse(cu.ErrorHostMemoryNotRegistered, g.MemHostUnregister(g.c, mem), "unregister first")

		g.ok(g.MemHostRegister(g.c, mem, calls.HostPortable|calls.HostDeviceMap))
		assert.False(g.t, testutil.Must(g.Pageable(g.c, mem))(g.t))
		assert.True(g.t, testutil.Must(g.Pageable(g.c, neighbour))(g.t), "the rest of the page")
		g.is(cu.ErrorHostMemoryAlreadyRegistered, g.MemHostRegister(g.c, mem, 0), "register twice")
		g.is(cu.ErrorHostMemoryAlreadyRegistered, g.MemHostRegister(g.c, all[49999:70000], 0), "overlap the end")
		g.is(cu.ErrorHostMemoryAlreadyRegistered, g.MemHostRegister(g.c, all, 0), "enclose")
		if g.is(cu.Success, g.MemHostRegister(g.c, neighbour, 0), "share a page") {
			g.misuse(cu.ErrorInvalidValue, g.MemcpyHtoDAsync(g.c, p, all[8200:60000], g.s), "copy across two ranges")
			g.sync()
			g.ok(g.MemHostUnregister(g.c, neighbour))
		}
		g.misuse(cu.ErrorInvalidValue, g.MemcpyHtoDAsync(g.c, p, all[8200:], g.s), "copy out of the range")
		g.is(cu.Success, g.MemcpyHtoDAsync(g.c, p, all, g.s), "copy over the range")
		g.misuse(cu.ErrorInvalidValue, g.MemHostUnregister(g.c, mem[1:]), "unregister from inside")
		g.misuse(cu.ErrorInvalidValue, g.MemFreeHost(g.c, mem), "free registered memory")

		g.ok(g.MemcpyAsync(g.c, p, testutil.Must(g.MemHostGetDevicePointer(g.c, mem))(g.t), len(mem), g.s))
		g.same(mem, g.read(p, len(mem)), "copy by device address")
		g.ok(g.MemHostUnregister(g.c, mem))
		assert.True(g.t, testutil.Must(g.Pageable(g.c, mem))(g.t))
		runtime.KeepAlive(all)
	})
}

func TestManagedMemory(t *testing.T) {
	both(t, func(g *gpu) {
		p, mem := g.managed(8192)
		plain, affine := g.zeros(8192), g.kernel("affine")
		device, host, nowhere := calls.Location{}, calls.Location{Host: true}, calls.Location{ID: 99}
		assert.EqualValues(g.t, addr(mem), p)
		assert.False(g.t, testutil.Must(g.Pageable(g.c, mem))(g.t))
		g.is(cu.ErrorInvalidValue, testutil.ErrOf2(g.MemAllocManaged(g.c, 0)), "allocate nothing")

		copy(mem, []byte{3, 0, 0, 0})
		for advice := calls.SetReadMostly; advice <= calls.UnsetAccessedBy; advice++ {
			g.is(cu.Success, g.MemAdvise(g.c, p, len(mem), advice, device), "advice ", advice)
		}
		g.ok(g.MemAdvise(g.c, p+100, 100, calls.SetAccessedBy, host))
		g.ok(g.MemPrefetchAsync(g.c, p, len(mem), device, g.s))
		g.ok(g.LaunchKernel(g.c, launch(affine, 1, p, uint32(5), uint32(1)), g.s))
		g.ok(g.MemPrefetchAsync(g.c, p, len(mem), host, g.s))
		g.sync()
		assert.EqualValues(g.t, 16, mem[0])

		g.is(cu.ErrorInvalidValue, g.MemAdvise(g.c, p, 8, 99, device), "unknown advice")
		g.is(cu.ErrorInvalidValue, g.MemAdvise(g.c, plain, 8, calls.SetReadMostly, device), "advise on device memory")
		g.is(cu.ErrorInvalidValue, g.MemAdvise(g.c, p, 8, calls.SetPreferredLocation, nowhere), "prefer no device")
		g.is(cu.ErrorInvalidValue, g.MemPrefetchAsync(g.c, plain, 8, device, g.s), "prefetch device memory")
		g.is(cu.ErrorInvalidValue, g.MemPrefetchAsync(g.c, p, 0, device, g.s), "prefetch nothing")
		g.is(cu.ErrorInvalidDevice, g.MemPrefetchAsync(g.c, p, 8, nowhere, g.s), "prefetch to no device")
	})
}

// describes checks what the driver knows of an address.
func (g *gpu) describes(at uintptr, want calls.PointerInfo, what string) {
	g.t.Helper()
	want.Accessible = want.Device != 0
	if math.MaxInt == math.MaxInt32 {
		return // a device address does not fit the table's uintptr
	}
	if got := testutil.Must(g.PointerGetAttributes(g.c, at))(g.t); got != want {
		g.t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestPointerAttributes(t *testing.T) {
	both(t, func(g *gpu) {
		g.needs(cu.DeviceAttributeCanUseHostPointerForRegisteredMem)
		const size, at = 5000, 100
		info := func(start uintptr, i calls.PointerInfo) calls.PointerInfo {
			i.Known, i.Start, i.Size, i.Device = true, start, size, cu.DevicePtr(start+at)
			return i
		}
		mem := random(size)
		g.describes(0, calls.PointerInfo{}, "null")
		g.describes(addr(mem), calls.PointerInfo{}, "Go memory")

		g.ok(g.MemHostRegister(g.c, mem, calls.HostDeviceMap))
		g.describes(addr(mem)+at, info(addr(mem), calls.PointerInfo{OnHost: true, Host: addr(mem) + at}), "registered")
		g.ok(g.MemHostUnregister(g.c, mem))

		p := addr(g.pinned(size))
		g.describes(p+at, info(p, calls.PointerInfo{OnHost: true, Host: p + at}), "pinned")
		_, mem = g.managed(size)
		p = addr(mem)
		g.describes(p+at, info(p, calls.PointerInfo{Managed: true, Host: p + at}), "managed")
		p = uintptr(g.zeros(size))
		g.describes(p+at, info(p, calls.PointerInfo{LegacyIPC: runtime.GOOS == "linux"}), "device")
	})
}

func TestPools(t *testing.T) {
	both(t, func(g *gpu) {
		g.needs(cu.DeviceAttributeMemoryPoolsSupported)
		usage := func(pool cu.MemoryPool) (reserved, used int64) {
			reserved, used, err := g.MemPoolUsage(g.c, pool)
			g.ok(err)
			return reserved, used
		}
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.MemPoolCreate(g.c, 99, 0)), "pool of no device")
		for _, threshold := range []uint64{0, math.MaxUint64} {
			pool := testutil.Must(g.MemPoolCreate(g.c, g.dev, threshold))(g.t)
			assert.Zero(g.t, testutil.Must(g.MemAllocFromPoolAsync(g.c, 0, pool, g.s))(g.t))
			g.is(cu.Success, g.MemFreeAsync(g.c, 0, g.s), "free null")
			g.is(cu.ErrorOutOfMemory, testutil.ErrOf(g.MemAllocFromPoolAsync(g.c, tooMuch, pool, g.s)), "allocate too much")

			p := testutil.Must(g.MemAllocFromPoolAsync(g.c, mib, pool, g.s))(g.t)
			assert.Zero(g.t, p%512)
			g.ok(g.MemsetAsync(g.c, p, 6, 4, mib/4, g.s))
			assert.Equal(g.t, []uint32{6}, g.words(p+mib-4, 1))
			g.describes(uintptr(p), calls.PointerInfo{Known: true, Virtual: true, Device: p, Start: uintptr(p), Size: mib}, "pool memory")
			g.ok(g.MemPoolTrimTo(g.c, pool, 0))
			reserved, used := usage(pool)
			assert.EqualValues(g.t, mib, used)
			assert.GreaterOrEqual(g.t, reserved, used)

			g.ok(g.MemFreeAsync(g.c, p, g.s))
			g.sync()
			reserved, used = usage(pool)
			assert.Zero(g.t, used)
			assert.Equal(g.t, threshold > 0, reserved > 0, "reserved %d with threshold %d", reserved, threshold)
			g.ok(g.MemPoolTrimTo(g.c, pool, 0))
			reserved, _ = usage(pool)
			assert.Zero(g.t, reserved)

			// Memory outlives its pool, and the plain free takes it too.
			p = testutil.Must(g.MemAllocFromPoolAsync(g.c, 4, pool, g.s))(g.t)
			g.ok(g.MemPoolDestroy(g.c, pool))
			g.ok(g.MemsetAsync(g.c, p, 7, 4, 1, g.s))
			assert.Equal(g.t, []uint32{7}, g.words(p, 1))
			g.ok(g.MemFree(g.c, p))
		}
	})
}
