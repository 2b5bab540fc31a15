package loader

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"strings"
)

// The layout of glibc's /etc/ld.so.cache. An older table may come before the header, and strings
// are found by their offset from the header.
const (
	ldCacheMagic  = "glibc-ld.so.cache1.1" // followed by the number of entries
	ldCacheHeader = 48
	ldCacheEntry  = 24 // flags, name and path, 32 bits each, then fields that are not used here
)

// ldCacheFlags marks the entries for this architecture.
func ldCacheFlags() uint32 {
	if runtime.GOARCH == "arm64" {
		return 0x0a03
	}
	return 0x0303
}

// lookupLDCache returns the paths that the cache has for a file name, the preferred one first. It
// ignores entries that are malformed.
func lookupLDCache(cache []byte, file string) (paths []string) {
	start := bytes.Index(cache, []byte(ldCacheMagic))
	if start < 0 || len(cache)-start < ldCacheHeader {
		return nil
	}
	cache = cache[start:]
	word := binary.LittleEndian.Uint32
	text := func(offset uint32) []byte {
		if uint64(offset) < uint64(len(cache)) {
			if s, _, ended := bytes.Cut(cache[offset:], []byte{0}); ended {
				return s
			}
		}
		return nil
	}
	entries := cache[ldCacheHeader:]
	for n := word(cache[len(ldCacheMagic):]); n > 0 && len(entries) >= ldCacheEntry; n-- {
		if word(entries) == ldCacheFlags() && string(text(word(entries[4:]))) == file {
			if path := string(text(word(entries[8:]))); strings.HasPrefix(path, "/") {
				paths = append(paths, path)
			}
		}
		entries = entries[ldCacheEntry:]
	}
	return paths
}
