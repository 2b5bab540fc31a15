package conformance

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestDevicesAreDescribed(t *testing.T) {
	both(t, func(g *gpu) {
		t := g.t
		assert.Equal(t, strings.HasSuffix(t.Name(), "simulated"), g.Simulated())
		assert.GreaterOrEqual(t, g.DriverVersion(), 12000)
		assert.NotEmpty(t, testutil.Must(g.DeviceGetName(g.dev))(t))
		assert.NotZero(t, testutil.Must(g.DeviceGetUUID(g.dev))(t))
		assert.Regexp(t, `^[0-9A-F]{4}:[0-9A-F]{2}:[0-9A-F]{2}\.0$`, testutil.Must(g.DeviceGetPCIBusID(g.dev))(t))
		assert.Equal(t, 32, g.attribute(cu.DeviceAttributeWarpSize))
		assert.False(t, testutil.Must(g.DeviceCanAccessPeer(g.dev, g.dev))(t))

		free, total, err := g.MemGetInfo(g.c)
		g.ok(err)
		assert.Equal(t, testutil.Must(g.DeviceTotalMem(g.dev))(t), total)
		assert.True(t, 0 < free && free <= total, "free %d, total %d", free, total)

		n := testutil.Must(g.DeviceGetCount())(t)
		for _, ordinal := range []int{-1, n} {
			dev := cu.Device(ordinal)
			g.is(cu.ErrorInvalidDevice, testutil.ErrOf(g.DeviceGet(ordinal)), "get ", ordinal)
			g.is(cu.ErrorInvalidDevice, testutil.ErrOf(g.DeviceGetName(dev)), "name ", ordinal)
			g.is(cu.ErrorInvalidDevice, testutil.ErrOf(g.DeviceGetUUID(dev)), "UUID ", ordinal)
			g.is(cu.ErrorInvalidDevice, testutil.ErrOf(g.DeviceGetPCIBusID(dev)), "bus ", ordinal)
			g.is(cu.ErrorInvalidDevice, testutil.ErrOf(g.DeviceTotalMem(dev)), "memory ", ordinal)
			g.is(cu.ErrorInvalidDevice, testutil.ErrOf(g.DeviceGetAttribute(dev, cu.DeviceAttributeWarpSize)), "attribute ", ordinal)
			g.is(cu.ErrorInvalidDevice, testutil.ErrOf(g.DeviceCanAccessPeer(g.dev, dev)), "peer ", ordinal)
			g.is(cu.ErrorInvalidDevice, testutil.ErrOf(g.DevicePrimaryCtxRetain(dev)), "retain ", ordinal)
		}
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.DeviceGetAttribute(g.dev, 0)), "attribute 0")
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.DeviceGetAttribute(g.dev, 9999)), "attribute 9999")
	})
}

// The limits that the simulator enforces are those of compute capability 9.0.
func TestLimitsAreHoppers(t *testing.T) {
	both(t, func(g *gpu) {
		if g.attribute(cu.DeviceAttributeComputeCapabilityMajor) != 9 {
			g.t.Skip("the GPU is of another generation")
		}
		for attr, want := range map[cu.DeviceAttribute]int{
			cu.DeviceAttributeMaxThreadsPerBlock:               1024,
			cu.DeviceAttributeMaxThreadsPerMultiprocessor:      2048,
			cu.DeviceAttributeMaxBlocksPerMultiprocessor:       32,
			cu.DeviceAttributeMaxBlockDimZ:                     64,
			cu.DeviceAttributeMaxGridDimX:                      1<<31 - 1,
			cu.DeviceAttributeMaxGridDimY:                      65535,
			cu.DeviceAttributeMaxSharedMemoryPerBlock:          48 << 10,
			cu.DeviceAttributeMaxSharedMemoryPerBlockOptin:     227 << 10,
			cu.DeviceAttributeMaxSharedMemoryPerMultiprocessor: 228 << 10,
			cu.DeviceAttributeReservedSharedMemoryPerBlock:     1 << 10,
			cu.DeviceAttributeMaxPitch:                         1<<31 - 1,
			cu.DeviceAttributeClusterLaunch:                    1,
			cu.DeviceAttributeTensorMapAccessSupported:         1,
		} {
			assert.Equal(g.t, want, g.attribute(attr), "%v", attr)
		}
	})
}

func TestContextsAreCountedAndStacked(t *testing.T) {
	alone(t, func(t *testing.T, table calls.Table) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		g := &gpu{Table: table, t: t}
		g.misuse(cu.ErrorInvalidContext, g.DevicePrimaryCtxRelease(0), "release before retain")
		c := testutil.Must(g.DevicePrimaryCtxRetain(0))(t)
		assert.Equal(t, c, testutil.Must(g.DevicePrimaryCtxRetain(0))(t))
		g.ok(g.DevicePrimaryCtxRelease(0))

		g.ok(g.CtxPushCurrent(c))
		g.ok(g.CtxPushCurrent(c))
		g.ok(testutil.ErrOf2(g.MemGetInfo(c)))
		assert.Equal(t, c, testutil.Must(g.CtxPopCurrent())(t))
		assert.Equal(t, c, testutil.Must(g.CtxPopCurrent())(t))
		g.misuse(cu.ErrorInvalidContext, testutil.ErrOf(g.CtxPopCurrent()), "pop from an empty stack")
		g.misuse(cu.ErrorInvalidValue, testutil.ErrOf(g.MemAlloc(0, 1)), "allocate with no context")
		g.misuse(cu.ErrorInvalidValue, testutil.ErrOf(g.StreamCreate(0, 0)), "make a stream with no context")
		g.is(cu.ErrorPeerAccessUnsupported, g.CtxEnablePeerAccess(c, c), "be one's own peer")

		g.ok(g.DevicePrimaryCtxRelease(0))
		g.misuse(cu.ErrorContextIsDestroyed, testutil.ErrOf(g.MemAlloc(c, 1)), "allocate in a released context")
		g.misuse(cu.ErrorInvalidContext, g.DevicePrimaryCtxRelease(0), "release too often")
	})
}

func TestPeers(t *testing.T) {
	both(t, func(g *gpu) {
		if testutil.Must(g.DeviceGetCount())(g.t) < 2 || !testutil.Must(g.DeviceCanAccessPeer(0, 1))(g.t) {
			g.t.Skip("needs two GPUs that are peers")
		}
		peer := openOrdinal(g.t, g.Table, 1)
		far, near, affine := peer.zeros(4), g.zeros(4), g.kernel("affine")
		g.ok(g.CtxEnablePeerAccess(g.c, peer.c))
		g.is(cu.ErrorPeerAccessAlreadyEnabled, g.CtxEnablePeerAccess(g.c, peer.c), "enable twice")
		g.ok(g.LaunchKernel(g.c, launch(affine, 1, far, uint32(0), uint32(9)), g.s))
		g.ok(g.MemcpyAsync(g.c, near, far, 4, g.s))
		assert.Equal(g.t, []uint32{9}, g.words(near, 1))
		assert.Equal(g.t, peer.c, testutil.Must(g.StreamGetCtx(g.c, peer.s))(g.t))
		g.describes(uintptr(far), calls.PointerInfo{
			Known: true, LegacyIPC: runtime.GOOS == "linux", Ordinal: 1, Device: far, Start: uintptr(far), Size: 4,
		}, "a peer's memory")
	})
}
