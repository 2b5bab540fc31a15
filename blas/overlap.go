package blas

import "github.com/purecuda/purecuda/internal/core"

// A step is one dimension of a view, above the elements of a row.
type step struct {
	n     int
	bytes int
}

// steps returns the rows and the matrices of v. A dimension of one has no stride.
func (v *view) steps() [2]step {
	steps := [2]step{{n: v.rows}, {n: v.count}}
	if v.rows > 1 {
		steps[0].bytes = v.stride * v.number.Size()
	}
	if v.count > 1 {
		steps[1].bytes = v.batchStride * v.number.Size()
	}
	return steps
}

// extent returns the memory from the first element of v, which is not empty, to its last.
func (v *view) extent() core.Span {
	return v.memory.Sub(0, ((v.count-1)*v.batchStride+(v.rows-1)*v.stride+v.cols)*v.number.Size())
}

// overlapsItself reports whether two matrices of a batch may share an element. They do
// not if they lie one after another, or side by side within the stride of the rows.
func (v *view) overlapsItself() bool {
	if v.count == 1 {
		return false
	}
	stacked := v.batchStride >= (v.rows-1)*v.stride+v.cols
	sideBySide := v.batchStride >= v.cols && (v.count-1)*v.batchStride+v.cols <= v.stride
	return !stacked && !sideBySide
}

// mayOverlap reports whether two views, neither of them empty, may share a byte. It is exact
// for blocks of one matrix. Views that interleave in other ways may be said to overlap
// when they do not.
func mayOverlap(v, w *view) bool {
	if !v.memory.Overlaps(w.memory) || !v.extent().Overlaps(w.extent()) {
		return false
	}
	// Think of memory as rows of some period. Views that keep to different columns are disjoint.
	for _, steps := range [][2]step{v.steps(), w.steps()} {
		for _, s := range steps {
			if period := uint64(s.bytes); period != 0 {
				gap := (uint64(w.memory.Addr())%period + period - uint64(v.memory.Addr())%period) % period
				if v.width(s.bytes) <= gap && w.width(s.bytes) <= period-gap {
					return false
				}
			}
		}
	}
	return true
}

// width returns how many bytes v spreads over when addresses are taken modulo period.
func (v *view) width(period int) uint64 {
	width := v.cols * v.number.Size()
	for _, s := range v.steps() {
		width += (s.n - 1) * (s.bytes % period)
	}
	return uint64(width)
}
