package staging

// The GPU reads at a third of its speed from a core's own cache, at three quarters what
// was just written with non-temporal stores, and at full speed from the shared cache.
// Its writes, too, are slow to lines that a core still has. This file copies between
// slots and the caller's memory with that in mind.
//
// A non-temporal store bypasses the caches and does not read the line that it
// overwrites, which makes a copy up to twice as fast. Demoting a line moves it from a
// core's own cache to the shared one, which makes a copy a third slower.

const (
	privateCacheSize = 16 << 20  // more of a transfer than the per-core caches can hold
	longTransfer     = 128 << 20 // long enough for the slots to end up in the shared cache

	minWorkersForCachedStores = 7 // with fewer, ordinary stores cannot keep up with the bus

	minNonTemporalCopy = 512 // bytes; in a shorter one, too much is in partial lines
)

// Stores says how the host side of a transfer should copy. The zero value uses ordinary
// stores.
type Stores struct {
	nonTemporal          bool
	cachedFrom, cachedTo int  // offsets between which it uses ordinary stores all the same
	demote               bool // each piece of a slot, once it has been copied
}

// uploadStores returns the stores for an upload of size bytes. Unless it demotes, they are
// non-temporal, except in the middle of a long upload, where later chunks evict each
// earlier one into the shared cache.
func uploadStores(size, workers int, demote bool) Stores {
	s := Stores{nonTemporal: size >= minParallelSize && !demote, demote: demote}
	if size > longTransfer && workers >= minWorkersForCachedStores {
		s.cachedFrom, s.cachedTo = privateCacheSize, size-privateCacheSize
	}
	return s
}

// downloadStores returns the stores for a download of size bytes. They are
// non-temporal if the result would not stay in the caller's cache anyway: because it is
// too large, or because other cores write most of it.
func downloadStores(size, workers int, demote bool) Stores {
	return Stores{nonTemporal: size > privateCacheSize || workers > 0, demote: demote}
}

// Copy is copy for the bytes at an offset of the transfer.
func (s Stores) Copy(dst, src []byte, offset int) {
	if !s.nonTemporal || min(len(dst), len(src)) < minNonTemporalCopy || offset >= s.cachedFrom && offset < s.cachedTo {
		copy(dst, src)
	} else {
		copyNonTemporal(dst, src)
	}
}

// finish follows the copies to or from a piece of a slot. It makes what they wrote visible
// to other cores and to the GPU.
func (s Stores) finish(piece []byte) {
	if s.demote {
		demote(piece)
	}
	if s.nonTemporal {
		storeFence()
	}
}

// From returns the [Transfer.Host] that uploads all of src.
func From(src []byte) HostFunc {
	return func(mem []byte, offset int, stores Stores) error {
		stores.Copy(mem, src[offset:], offset)
		return nil
	}
}

// To returns the [Transfer.Host] that downloads all of dst.
func To(dst []byte) HostFunc {
	return func(mem []byte, offset int, stores Stores) error {
		stores.Copy(dst[offset:], mem, offset)
		return nil
	}
}
