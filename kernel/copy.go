package kernel

import (
	"unsafe"

	"github.com/purecuda/purecuda/internal/intrinsic"
)

// CopyAsync starts to fill dst, in shared memory, from the start of src, in a
// buffer, without passing through the thread's registers. If src is shorter, the
// rest of dst becomes zero. It is PTX's cp.async, and needs compute capability 8.0.
//
// dst has 4, 8 or 16 bytes, and on a GPU both slices start on a multiple of that.
// Otherwise it panics. Leave dst alone until [Thread.WaitCopies] has returned.
//
//	kernel.CopyAsync(t, tile[y][x:x+4], in[i:])
//	t.CommitCopies()
//	t.WaitCopies(0)
//	t.Sync() // now every thread can read the tile
func CopyAsync[T any](_ Thread, dst, src []T) {
	var element T
	size := int(unsafe.Sizeof(element))
	bytes := len(dst) * size
	switch {
	case bytes != 4 && bytes != 8 && bytes != 16:
		panic("CopyAsync moves 4, 8 or 16 bytes")
	case !intrinsic.GPU:
		clear(dst[copy(dst, src):])
	case len(src) == 0:
		clear(dst)
	case bytes == 4:
		copyOnGPU("cp.async.ca.shared.global [$0], [$1], 4, $2;", 4, dst, src, size)
	case bytes == 8:
		copyOnGPU("cp.async.ca.shared.global [$0], [$1], 8, $2;", 8, dst, src, size)
	default:
		copyOnGPU("cp.async.cg.shared.global [$0], [$1], 16, $2;", 16, dst, src, size)
	}
}

//nolint:unparam // instruction is used on a GPU
func copyOnGPU[T any](instruction string, bytes int, dst, src []T, size int) {
	intrinsic.Require(80)
	to, from := &dst[0], &src[0]
	if !aligned(to, bytes) || !aligned(from, bytes) {
		panic("the slices of CopyAsync are not aligned to the size of the copy")
	}
	valid := uint32(min(len(dst), len(src)) * size)
	intrinsic.Volatile[intrinsic.None](instruction, intrinsic.SharedAddress(to), intrinsic.GlobalAddress(from), valid)
}

// CopyAsyncFill is [CopyAsync] with another value than zero, such as NaN, for the
// part of dst that src does not cover.
func CopyAsyncFill[T any](t Thread, dst, src []T, fill T) {
	if len(src) >= len(dst) {
		CopyAsync(t, dst, src)
		return
	}
	for i := range dst {
		if i < len(src) {
			dst[i] = src[i]
		} else {
			dst[i] = fill
		}
	}
}

// CommitCopies makes a group of the thread's calls of [CopyAsync] since the last commit.
func (t Thread) CommitCopies() {
	if intrinsic.GPU {
		intrinsic.Require(80)
		intrinsic.Volatile[intrinsic.None]("cp.async.commit_group;")
	}
}

// WaitCopies waits until at most the thread's newest pending groups of copies are
// unfinished. pending is a constant; with 0 it also waits for copies that are in no
// group. Other threads see the data after a [Thread.Sync].
func (t Thread) WaitCopies(pending int) {
	checkPending(pending)
	if intrinsic.GPU {
		intrinsic.Require(80)
		if pending == 0 {
			intrinsic.Volatile[intrinsic.None]("cp.async.wait_all;")
		} else if pending > 0 {
			intrinsic.Volatile[intrinsic.None]("cp.async.wait_group #0;", pending)
		}
	}
}

func checkPending(pending int) {
	if pending < 0 {
		panic("the number of pending groups is negative")
	}
}
