package staging

// A store that goes past the caches saves reading the line that it replaces, which
// makes a core's copy half as fast again. Where that is the better choice depends on these.
const (
	long = 128 << 20 // more than the cache that the cores share will keep of a transfer
	edge = 16 << 20  // and more than their own will

	fullCrew = 7 // the workers that keep up with the bus on ordinary stores
)

// From returns the [Transfer.Host] that uploads all of src.
//
// The GPU reads at a third of its speed what it has to fetch from the cores' own
// caches, so the copy goes past them. But in the middle of a long upload, later
// chunks push each one into the shared cache, which the GPU reads quickest of all.
func From(src []byte) func(mem []byte, offset int) error {
	cachedMiddle := len(src) > long && workersFor(len(src)) >= fullCrew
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
// if they could not keep the result, or if the cores are what limits the speed.
func To(dst []byte) func(mem []byte, offset int) error {
	uncached := len(dst) > long || len(dst) > edge && workersFor(len(dst)) < fullCrew
	return func(mem []byte, offset int) error {
		if uncached {
			copyUncached(dst[offset:], mem)
		} else {
			copy(dst[offset:], mem)
		}
		return nil
	}
}
