package staging

// A store that goes past the caches saves reading the line that it replaces, which
// makes a core's copy up to twice as fast. These say where it is the better choice.
const (
	edge = 16 << 20  // more than the cores' own caches will keep of a transfer
	long = 128 << 20 // enough for the slots to settle in the cache that the cores share

	fullCrew = 7 // the fewest workers that gain by ordinary stores
)

// From returns the [Transfer.Host] that uploads all of src.
//
// The GPU reads at a third of its speed what it has to fetch from the cores' own
// caches, and at three quarters what has just gone past them, so the copy does that.
// But in the middle of a long upload, later chunks push each one into the shared
// cache, which the GPU reads at full speed.
func From(src []byte) func(mem []byte, offset int) error {
	cachedMiddle := len(src) > long && workersFor(len(src), true) >= fullCrew
	return func(mem []byte, offset int) error {
		if len(src) <= alone || cachedMiddle && offset >= edge && offset < len(src)-edge {
			copy(mem, src[offset:])
		} else {
			copyUncached(mem, src[offset:])
		}
		return nil
	}
}

// To returns the [Transfer.Host] that downloads all of dst. It goes past the caches
// if they could not keep the result.
func To(dst []byte) func(mem []byte, offset int) error {
	return func(mem []byte, offset int) error {
		if len(dst) > edge {
			copyUncached(dst[offset:], mem)
		} else {
			copy(dst[offset:], mem)
		}
		return nil
	}
}
