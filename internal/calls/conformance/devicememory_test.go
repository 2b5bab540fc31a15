package conformance

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

// With one GPU, both sides of a peer copy are in one context.
func TestPeerCopies(t *testing.T) {
	both(t, func(g *gpu) {
		src, dst := g.zeros(64), g.zeros(64)
		g.ok(g.MemsetAsync(g.c, src, 7, 4, 8, g.s))
		g.ok(g.MemcpyPeerAsync(g.c, dst, g.c, src, g.c, 4, g.s))
		to, from := calls.PeerRows{Context: g.c, Addr: dst + 8, Pitch: 12}, calls.PeerRows{Context: g.c, Addr: src, Pitch: 20}
		g.ok(g.Memcpy3DPeerAsync(g.c, to, from, 8, 2, g.s))
		assert.Equal(g.t, []uint32{7, 0, 7, 7, 0, 7, 7, 0}, g.words(dst, 8))

		for _, peerCopy := range []func() error{
			func() error { return g.MemcpyPeerAsync(g.c, dst, g.c, src, g.c, 4, g.s) },
			func() error { return g.Memcpy3DPeerAsync(g.c, to, from, 8, 2, g.s) },
		} {
			g.ok(g.StreamBeginCapture(g.c, g.s))
			g.is(cu.ErrorStreamCaptureUnsupported, peerCopy(), "a captured peer copy")
			g.is(cu.ErrorStreamCaptureInvalidated, testutil.ErrOf(g.StreamEndCapture(g.c, g.s)), "the capture after it")
		}
	})
}

func TestFreeAsyncTakesPlainMemory(t *testing.T) {
	both(t, func(g *gpu) {
		g.needs(cu.DeviceAttributeMemoryPoolsSupported)
		p := testutil.Must(g.MemAlloc(g.c, mib))(g.t)
		g.ok(g.MemFreeAsync(g.c, p, g.s))
		g.sync()
		g.describes(uintptr(p), calls.PointerInfo{}, "freed memory")
	})
}

func TestDefaultPool(t *testing.T) {
	both(t, func(g *gpu) {
		g.needs(cu.DeviceAttributeMemoryPoolsSupported)
		pool := testutil.Must(g.DeviceGetMemPool(g.dev))(g.t)
		assert.Equal(g.t, pool, testutil.Must(g.DeviceGetMemPool(g.dev))(g.t))
		p := testutil.Must(g.MemAllocFromPoolAsync(g.c, mib, pool, g.s))(g.t)
		_, used, err := g.MemPoolUsage(g.c, pool)
		g.ok(err)
		assert.EqualValues(g.t, mib, used)
		g.ok(g.MemFreeAsync(g.c, p, g.s))
		g.sync()
	})
}

func TestWholeGPUIsItsOwnParent(t *testing.T) {
	both(t, func(g *gpu) {
		uuid, parent := testutil.Must(g.DeviceGetUUID(g.dev))(g.t), testutil.Must(g.DeviceGetParentUUID(g.dev))(g.t)
		isInstance := strings.Contains(testutil.Must(g.DeviceGetName(g.dev))(g.t), "MIG")
		assert.Equal(g.t, isInstance, uuid != parent)
	})
}
