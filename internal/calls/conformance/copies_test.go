package conformance

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestPageableCopiesAreDoneWithGoMemoryOnReturn(t *testing.T) {
	both(t, func(g *gpu) {
		p := g.zeros(3 * mib)
		for _, size := range []int{1, 7, 4096, calls.InlineCopy, calls.InlineCopy + 1, 2*mib + 3} {
			src := random(size)
			g.ok(g.MemcpyHtoDAsync(g.c, p+1, src, g.s))
			clear(src)
			g.same(random(size), g.read(p+1, size), "round trip")
		}
	})
}

func TestAnInlineCopyDoesNotWaitForItsStream(t *testing.T) {
	both(t, func(g *gpu) {
		p, src := g.zeros(calls.InlineCopy), random(calls.InlineCopy)
		resume := g.stall(g.s)
		g.ok(g.MemcpyHtoDAsync(g.c, p, src, g.s))
		clear(src)
		resume()
		g.same(random(len(src)), g.read(p, len(src)), "upload")
	})
}

func TestPinnedMemoryIsReadAndWrittenInStreamOrder(t *testing.T) {
	both(t, func(g *gpu) {
		for _, size := range []int{4, 1000, mib} {
			p, src, dst := g.zeros(size), g.pinned(size), g.pinned(size)
			resume := g.stall(g.s)
			g.ok(g.MemcpyHtoDAsync(g.c, p, src, g.s))
			g.ok(g.MemcpyDtoHAsync(g.c, dst, p, g.s))
			copy(src, random(size))
			g.same(make([]byte, size), dst, "before its turn")
			resume()
			g.sync()
			g.same(random(size), dst, "after its turn")
		}
	})
}

func TestCopiesBetweenAllKindsOfMemory(t *testing.T) {
	both(t, func(g *gpu) {
		const size = 4096
		managed, _ := g.managed(2 * size)
		kinds := map[string]cu.DevicePtr{"device": g.zeros(2 * size), "pinned": cu.DevicePtr(addr(g.pinned(2 * size))), "managed": managed}
		out, value := g.zeros(size), uint32(0)
		for from, src := range kinds {
			for to, dst := range kinds {
				value++
				g.ok(g.MemsetAsync(g.c, src, value, 1, size, g.s))
				g.ok(g.MemcpyAsync(g.c, dst+size, src, size, g.s))
				g.ok(g.MemcpyAsync(g.c, out, dst+size, size, g.s))
				g.same(bytes.Repeat([]byte{byte(value)}, size), g.read(out, size), from+" to "+to)
			}
		}
	})
}

func TestFills(t *testing.T) {
	both(t, func(g *gpu) {
		p := g.zeros(16)
		g.ok(g.MemsetAsync(g.c, p+1, 0x04030201, 1, 3, g.s))
		g.ok(g.MemsetAsync(g.c, p+4, 0x04030201, 2, 2, g.s))
		g.ok(g.MemsetAsync(g.c, p+8, 0x04030201, 4, 1, g.s))
		assert.Equal(g.t, []byte{0, 1, 1, 1, 1, 2, 1, 2, 1, 2, 3, 4, 0, 0, 0, 0}, g.read(p, 16))
		g.is(cu.ErrorInvalidValue, g.MemsetAsync(g.c, p+1, 0, 2, 1, g.s), "misaligned 16-bit fill")
		g.is(cu.ErrorInvalidValue, g.MemsetAsync(g.c, p+2, 0, 4, 1, g.s), "misaligned 32-bit fill")
		g.is(cu.ErrorInvalidValue, g.MemsetAsync(g.c, p, 0, 3, 1, g.s), "24-bit fill")

		p = g.zeros(32)
		g.ok(g.MemsetD2D32Async(g.c, p+4, 12, 9, 2, 2, g.s))
		assert.Equal(g.t, []uint32{0, 9, 9, 0, 9, 9, 0, 0}, g.words(p, 8))
		g.is(cu.ErrorInvalidValue, g.MemsetD2D32Async(g.c, p, 4, 9, 2, 2, g.s), "rows wider than the pitch")
		g.is(cu.ErrorInvalidValue, g.MemsetD2D32Async(g.c, p, 10, 9, 2, 2, g.s), "misaligned pitch")
		g.is(cu.Success, g.MemsetD2D32Async(g.c, p, 0, 9, 2, 1, g.s), "one row with no pitch")
	})
}

func TestPitchedCopies(t *testing.T) {
	both(t, func(g *gpu) {
		src, dst := g.zeros(12), g.zeros(8)
		g.ok(g.MemcpyHtoDAsync(g.c, src, []byte("ab...cd...ef"), g.s))
		g.ok(g.Memcpy2DAsync(g.c, dst, 3, src, 5, 2, 3, g.s))
		assert.Equal(g.t, "ab\x00cd\x00ef", string(g.read(dst, 8)))
		g.is(cu.ErrorInvalidValue, g.Memcpy2DAsync(g.c, dst, 1, src, 5, 2, 3, g.s), "rows wider than the pitch")
		g.is(cu.Success, g.Memcpy2DAsync(g.c, dst, 0, src, 0, 2, 1, g.s), "one row with no pitch")
		g.is(cu.ErrorInvalidValue, g.Memcpy2DAsync(g.c, dst, 1, src, 1, 2, 1, g.s), "one row wider than the pitch")
	})
}

func TestEmptyWorkSucceeds(t *testing.T) {
	both(t, func(g *gpu) {
		g.is(cu.Success, g.MemcpyAsync(g.c, 0, 0, 0, g.s), "copy")
		g.is(cu.Success, g.MemcpyHtoDAsync(g.c, 0, nil, g.s), "upload")
		g.is(cu.Success, g.MemcpyDtoHAsync(g.c, nil, 0, g.s), "download")
		g.is(cu.Success, g.Memcpy2DAsync(g.c, 0, 0, 0, 0, 0, 0, g.s), "pitched copy")
		g.is(cu.Success, g.MemsetAsync(g.c, 0, 0, 1, 0, g.s), "fill")
		g.is(cu.Success, g.MemsetD2D32Async(g.c, 0, 0, 0, 0, 0, g.s), "pitched fill")
	})
}

// These run alone, because a driver that let one through could fault.
func TestRangesAreChecked(t *testing.T) {
	alone(t, func(t *testing.T, table calls.Table) {
		g := open(t, table)
		const size, bad = 1000, cu.ErrorInvalidValue
		p, large, pinned := g.zeros(size), g.zeros(2*size), g.pinned(2*size)
		g.misuse(bad, g.MemcpyAsync(g.c, p+1, large, size, g.s), "copy past the destination")
		g.misuse(bad, g.MemcpyAsync(g.c, large, p+1, size, g.s), "copy past the source")
		g.misuse(bad, g.MemcpyHtoDAsync(g.c, p, random(size+1), g.s), "upload past the end")
		g.misuse(bad, g.MemcpyHtoDAsync(g.c, p, pinned, g.s), "pinned upload past the end")
		g.misuse(bad, g.MemcpyDtoHAsync(g.c, random(size+1), p, g.s), "download past the end")
		g.misuse(bad, g.MemsetAsync(g.c, p, 0, 4, size/4+1, g.s), "fill past the end")
		g.misuse(bad, g.Memcpy2DAsync(g.c, p, 100, large, 100, 1, 11, g.s), "pitched copy past the end")
		g.misuse(bad, g.MemsetD2D32Async(g.c, p, 100, 0, 1, 11, g.s), "pitched fill past the end")
		g.misuse(bad, g.MemsetAsync(g.c, 0, 0, 1, 1, g.s), "fill null")
		g.misuse(bad, g.MemcpyHtoDAsync(g.c, 0, random(1), g.s), "upload to null")

		freed := testutil.Must(g.MemAlloc(g.c, size))(t)
		g.ok(g.MemFree(g.c, freed))
		g.misuse(bad, g.MemsetAsync(g.c, freed, 0, 1, 1, g.s), "fill freed memory")
		g.misuse(bad, g.MemcpyDtoHAsync(g.c, random(1), freed, g.s), "download freed memory")
	})
}
