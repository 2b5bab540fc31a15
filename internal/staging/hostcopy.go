package staging

// A non-temporal store bypasses the caches and does not read the line that it
// overwrites, which makes a copy up to twice as fast. These limits decide where it is
// the better choice.
const (
	privateCacheSize = 16 << 20  // more of a transfer than the per-core caches can hold
	longUpload       = 128 << 20 // long enough for the slots to end up in the shared cache

	minWorkersForCachedStores = 7 // with fewer, ordinary stores cannot keep up with the bus
)

// From returns the [Transfer.Host] that uploads all of src.
//
// The GPU reads at a third of its speed from a per-core cache, at three quarters what
// was just written with non-temporal stores, and at full speed from the shared cache. So
// the copy uses non-temporal stores, except in the middle of a long upload, where later
// chunks evict each earlier one into the shared cache.
func From(src []byte) func(mem []byte, offset int) error {
	cachedMiddle := len(src) > longUpload && workersFor(len(src), true) >= minWorkersForCachedStores
	return func(mem []byte, offset int) error {
		if len(src) <= singleThreadLimit || cachedMiddle && offset >= privateCacheSize && offset < len(src)-privateCacheSize {
			copy(mem, src[offset:])
		} else {
			copyNonTemporal(mem, src[offset:])
		}
		return nil
	}
}

// To returns the [Transfer.Host] that downloads all of dst. It uses non-temporal stores
// if the result is too large to stay in the caches.
func To(dst []byte) func(mem []byte, offset int) error {
	return func(mem []byte, offset int) error {
		if len(dst) > privateCacheSize {
			copyNonTemporal(dst[offset:], mem)
		} else {
			copy(dst[offset:], mem)
		}
		return nil
	}
}
