package tile

import (
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// checkDisjoint fails if the elements of dst and src may share a byte. It is exact
// for windows with the same strides, such as two parts of one matrix, and
// otherwise compares the ranges of addresses that they span.
func checkDisjoint(dst, src *window) error {
	to, from := dst.boundingSpan(), src.boundingSpan()
	if !to.Overlaps(from) {
		return nil
	}
	if !sameStrides(dst, src) {
		return cudaerr.Invalid("the destination and the source lie among each other's addresses, with different strides")
	}
	if intersect(dst, src, dst.rank-1, int(from.Addr()-to.Addr())) {
		return cudaerr.Invalid("the destination and the source overlap")
	}
	return nil
}

// boundingSpan returns the memory from the first element that exists to the last.
func (w *window) boundingSpan() core.Span {
	start, size := w.corner, w.width
	for _, d := range w.dims[:w.rank] {
		if d.length == 0 {
			return w.memory.Sub(0, 0)
		}
		start += d.first * d.stride
		size += (d.length - 1) * d.stride
	}
	return w.memory.Sub(start, size)
}

func sameStrides(a, b *window) bool {
	for i := range a.rank {
		if a.dims[i].stride != b.dims[i].stride {
			return false
		}
	}
	return true
}

// same reports whether two windows of one shape are the very same elements.
func same(a, b *window) bool {
	return sameStrides(a, b) && a.boundingSpan().Addr() == b.boundingSpan().Addr()
}

// intersect reports whether dimensions 0 to i of a and b share a byte, when b's
// first element lies gap bytes after a's. All the dimensions below i fit in one
// step of i, so only the steps nearest to the gap can bring the two together.
func intersect(a, b *window, i, gap int) bool {
	if i < 0 {
		return -a.width < gap && gap < a.width
	}
	stride := a.dims[i].stride
	for steps := gap/stride - 1; steps <= gap/stride+1; steps++ {
		if -b.dims[i].length < steps && steps < a.dims[i].length && intersect(a, b, i-1, gap-steps*stride) {
			return true
		}
	}
	return false
}
