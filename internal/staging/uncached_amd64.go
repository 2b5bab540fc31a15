//go:build !noasm && !race

package staging

import "reflect"

// bypassCache copies blocks of 64 bytes with non-temporal stores. dst is aligned to 16.
//
//go:noescape
func bypassCache(dst, src *byte, blocks int)

// copyUncached is copy, and leaves dst's whole lines out of this core's cache.
func copyUncached(dst, src []byte) {
	const line = 64
	dst = dst[:min(len(dst), len(src))]
	head := min(len(dst), int(-reflect.ValueOf(dst).Pointer()%line))
	lines := (len(dst) - head) / line
	tail := head + lines*line
	copy(dst[:head], src)
	if lines > 0 {
		bypassCache(&dst[head], &src[head], lines)
	}
	copy(dst[tail:], src[tail:])
}
