package loader

import (
	"encoding/binary"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// makeLDCache returns a cache with one entry, for the driver.
func makeLDCache(flags uint32, path string) []byte {
	const file = "libcuda.so.1"
	const text = ldCacheHeader + ldCacheEntry
	cache := make([]byte, text)
	copy(cache, ldCacheMagic)
	put := binary.LittleEndian.PutUint32
	put(cache[len(ldCacheMagic):], 1)
	put(cache[ldCacheHeader:], flags)
	put(cache[ldCacheHeader+4:], text)
	put(cache[ldCacheHeader+8:], uint32(text+len(file)+1))
	return append(cache, file+"\x00"+path+"\x00"...)
}

func TestLDCache(t *testing.T) {
	const file, path = "libcuda.so.1", "/opt/libcuda.so.1"
	cache := makeLDCache(ldCacheFlags(), path)
	assert.Equal(t, []string{path}, lookupLDCache(cache, file))
	assert.Equal(t, []string{path}, lookupLDCache(append([]byte("ld.so-1.7.0\x00 older table"), cache...), file))
	assert.Empty(t, lookupLDCache(cache, "libcuda.so"))
	assert.Empty(t, lookupLDCache(makeLDCache(3, path), file), "a 32-bit library")
	assert.Empty(t, lookupLDCache(makeLDCache(ldCacheFlags(), "./"+file), file))

	for i := range cache {
		assert.Empty(t, lookupLDCache(cache[:i], file), "cut at %d", i)
		garbled := append([]byte(nil), cache...)
		garbled[i] = 0xff
		assert.LessOrEqual(t, len(lookupLDCache(garbled, file)), 1, "garbled at %d", i)
	}
}

func TestLDCacheAgreesWithLdconfig(t *testing.T) {
	out, err := exec.Command("/sbin/ldconfig", "-p").Output()
	arch := map[string]string{"amd64": "x86-64", "arm64": "AArch64"}[runtime.GOARCH]
	want := regexp.MustCompile(`(?m)^\t(\S+) \(libc6,`+arch+`\) => (.+)$`).FindAllSubmatch(out, 50)
	if err != nil || len(want) == 0 {
		t.Skip("ldconfig lists nothing for this architecture")
	}
	cache, err := os.ReadFile("/etc/ld.so.cache")
	require.NoError(t, err)
	for _, entry := range want {
		assert.Contains(t, lookupLDCache(cache, string(entry[1])), string(entry[2]))
	}
}
