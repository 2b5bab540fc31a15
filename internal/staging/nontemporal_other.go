//go:build !amd64 || noasm || race

package staging

func copyNonTemporal(dst, src []byte) { copy(dst, src) }

func storeFence() {}
