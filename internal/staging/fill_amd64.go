//go:build !noasm && !race

package staging

import "reflect"

// bypassCache copies blocks of 64 bytes with non-temporal stores. dst is aligned to 16.
//
//go:noescape
func bypassCache(dst, src *byte, blocks int)

// copyUncached is copy, and leaves dst out of this core's cache if dst is aligned.
func copyUncached(dst, src []byte) {
	const block = 64
	n, whole := min(len(dst), len(src)), 0
	if n >= block && reflect.ValueOf(&dst[0]).Pointer()%block == 0 {
		whole = n &^ (block - 1)
		bypassCache(&dst[0], &src[0], whole/block)
	}
	copy(dst[whole:n], src[whole:])
}
