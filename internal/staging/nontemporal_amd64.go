//go:build !noasm && !race

package staging

import (
	"reflect"

	"golang.org/x/sys/cpu"
)

// copyLinesSSE copies cache lines with non-temporal stores. dst is aligned to a line.
//
//go:noescape
func copyLinesSSE(dst, src *byte, lines int)

// copyLinePairsAVX is copyLinesSSE for two lines at a time, and about 10% faster.
//
//go:noescape
func copyLinePairsAVX(dst, src *byte, pairs int)

// storeFence makes earlier non-temporal stores visible before any later store.
func storeFence()

// copyNonTemporal works like copy, but keeps dst's whole cache lines out of this
// core's cache. Others may not see the bytes until storeFence is called.
func copyNonTemporal(dst, src []byte) {
	const line = 64
	dst = dst[:min(len(dst), len(src))]
	done := copy(dst[:min(len(dst), int(-reflect.ValueOf(dst).Pointer()%line))], src)
	if pairs := (len(dst) - done) / (2 * line); pairs > 0 && cpu.X86.HasAVX {
		copyLinePairsAVX(&dst[done], &src[done], pairs)
		done += pairs * 2 * line
	}
	if lines := (len(dst) - done) / line; lines > 0 {
		copyLinesSSE(&dst[done], &src[done], lines)
		done += lines * line
	}
	copy(dst[done:], src[done:])
}
