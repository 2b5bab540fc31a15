//go:build !noasm && !race

package staging

import "reflect"

// copyLinesNonTemporal copies blocks of 64 bytes with non-temporal stores. dst is
// aligned to 16 bytes.
//
//go:noescape
func copyLinesNonTemporal(dst, src *byte, blocks int)

// copyNonTemporal works like copy, but keeps dst's whole cache lines out of this core's
// cache.
func copyNonTemporal(dst, src []byte) {
	const line = 64
	dst = dst[:min(len(dst), len(src))]
	head := min(len(dst), int(-reflect.ValueOf(dst).Pointer()%line))
	lines := (len(dst) - head) / line
	tail := head + lines*line
	copy(dst[:head], src)
	if lines > 0 {
		copyLinesNonTemporal(&dst[head], &src[head], lines)
	}
	copy(dst[tail:], src[tail:])
}
