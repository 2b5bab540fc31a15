//go:build !cgo && !nocuda && !go1.27 && linux && !android && (amd64 || arm64)

package startup

import (
	"syscall"
	"unsafe"
)

// cachePath is the list of installed libraries that ldconfig writes. It ends in a NUL for the kernel.
const cachePath = "/etc/ld.so.cache\x00"

// maxCacheSize bounds the time spent on reading the cache. A desktop system's has about 100 KiB.
const maxCacheSize = 1 << 20

// isInstalled reports whether the loader is part of an ordinary installation of glibc, which needs no
// trial. A package manager runs ldconfig when it has finished. So glibc is complete if the cache lists the
// libraries that the program needs, they exist, and neither they nor the loader have changed since.
func (l *loader) isInstalled() bool {
	var stat syscall.Stat_t
	fd, errno := open(unsafe.StringData(cachePath), &stat)
	if errno != 0 {
		return false
	}
	installed := false
	if stat.Size <= maxCacheSize && !isAfter(l.stat.Mtim, stat.Mtim) {
		if addr, errno := mmap(0, uint64(stat.Size), syscall.PROT_READ, 0, fd, 0); errno == 0 {
			installed = listsGlibc(unsafe.Slice((*byte)(pointer(addr)), stat.Size), stat.Mtim)
			sysTry(syscall.SYS_MUNMAP, addr, uintptr(stat.Size), 0)
		}
	}
	closeFile(fd)
	return installed
}

// listsGlibc reports whether the cache names each library that purego links, and every file that it gives
// for them is there and no newer than the cache. All formats of the cache hold NUL-terminated paths, so
// this looks only at those.
func listsGlibc(cache []byte, written syscall.Timespec) bool {
	var libc, libdl, libpthread bool
	start := 0
	for end, c := range cache {
		if c != 0 {
			continue
		}
		path := cache[start:end]
		start = end + 1
		switch {
		case len(path) == 0 || path[0] != '/':
			continue
		case hasSuffix(path, "/libc.so.6"):
			libc = true
		case hasSuffix(path, "/libdl.so.2"):
			libdl = true
		case hasSuffix(path, "/libpthread.so.0"):
			libpthread = true
		default:
			continue
		}
		if !existsSince(&path[0], written) {
			return false
		}
	}
	return libc && libdl && libpthread
}

// existsSince reports whether the file at a NUL-terminated path exists, and was not modified after t.
func existsSince(path *byte, t syscall.Timespec) bool {
	var stat syscall.Stat_t
	fd, errno := open(path, &stat)
	if errno != 0 {
		return false
	}
	closeFile(fd)
	return !isAfter(stat.Mtim, t)
}

func isAfter(a, b syscall.Timespec) bool { return a.Sec > b.Sec || a.Sec == b.Sec && a.Nsec > b.Nsec }

func hasSuffix(data []byte, suffix string) bool {
	return len(data) >= len(suffix) && hasPrefix(data[len(data)-len(suffix):], suffix)
}
