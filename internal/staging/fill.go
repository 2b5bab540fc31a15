package staging

// Fill copies the bytes of src from offset on to mem, for the upload of all of src.
//
// The GPU reads at a third of its speed what it has to fetch from the cores' own
// caches, so the copy goes past them. But in the middle of a long upload, later
// chunks push each one out before the GPU comes to it, and there ordinary stores
// are the quicker.
func Fill(mem, src []byte, offset int) {
	const long, edge = 128 << 20, 16 << 20
	if len(src) <= alone || len(src) > long && offset >= edge && offset < len(src)-edge {
		copy(mem, src[offset:])
	} else {
		copyUncached(mem, src[offset:])
	}
}
