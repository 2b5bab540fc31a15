//go:build !amd64 || noasm || race

package staging

func copyUncached(dst, src []byte) { copy(dst, src) }
