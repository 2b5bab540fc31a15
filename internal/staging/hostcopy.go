package staging

// A non-temporal store bypasses the caches and does not read the line that it
// overwrites, which makes a copy up to twice as fast. These limits decide where it is
// the better choice.
const (
	privateCacheSize = 16 << 20  // more of a transfer than the per-core caches can hold
	longUpload       = 128 << 20 // long enough for the slots to end up in the shared cache

	minWorkersForCachedStores = 7 // with fewer, ordinary stores cannot keep up with the bus

	minNonTemporalCopy = 512 // bytes; in a shorter one, too much is in partial lines
)

// Stores says which kind of store the host side of a transfer should use.
type Stores struct {
	nonTemporal          bool
	cachedFrom, cachedTo int // offsets between which it uses ordinary stores all the same
}

// UploadStores returns the stores for an upload of size bytes.
//
// The GPU reads at a third of its speed from a per-core cache, at three quarters what
// was just written with non-temporal stores, and at full speed from the shared cache.
// So the copy uses non-temporal stores, except in the middle of a long upload, where
// later chunks evict each earlier one into the shared cache.
func UploadStores(size int) Stores {
	s := Stores{nonTemporal: size >= minParallelSize}
	if size > longUpload && workersFor(size, true) >= minWorkersForCachedStores {
		s.cachedFrom, s.cachedTo = privateCacheSize, size-privateCacheSize
	}
	return s
}

// DownloadStores returns the stores for a download of size bytes. They are
// non-temporal if the result would not stay in the caller's cache anyway: because it is
// too large, or because other cores write most of it.
func DownloadStores(size int) Stores {
	return Stores{nonTemporal: size > privateCacheSize || hasWorkers(size, false)}
}

// Copy is copy for the bytes at an offset of the transfer. A [Transfer.Host] that
// calls it must call Finish before it returns.
func (s Stores) Copy(dst, src []byte, offset int) {
	if !s.nonTemporal || min(len(dst), len(src)) < minNonTemporalCopy || offset >= s.cachedFrom && offset < s.cachedTo {
		copy(dst, src)
	} else {
		copyNonTemporal(dst, src)
	}
}

// Finish makes what Copy has written visible to other cores and to the GPU.
func (s Stores) Finish() {
	if s.nonTemporal {
		storeFence()
	}
}

// From returns the [Transfer.Host] that uploads all of src.
func From(src []byte) func(mem []byte, offset int) error {
	stores := UploadStores(len(src))
	return func(mem []byte, offset int) error {
		stores.Copy(mem, src[offset:], offset)
		stores.Finish()
		return nil
	}
}

// To returns the [Transfer.Host] that downloads all of dst.
func To(dst []byte) func(mem []byte, offset int) error {
	stores := DownloadStores(len(dst))
	return func(mem []byte, offset int) error {
		stores.Copy(dst[offset:], mem, offset)
		stores.Finish()
		return nil
	}
}
