package staging

// Fill copies the bytes of src from offset on to mem, for the upload of all of src.
//
// The GPU reads at a third of its speed what it has to fetch from the cores' own
// caches, so the copy goes past them. In a long upload later chunks push each
// one out before the GPU comes to it, and ordinary stores are the quicker.
func Fill(mem, src []byte, offset int) {
	const least, most = 1 << 20, 256 << 20
	if len(src) > least && len(src) < most {
		copyUncached(mem, src[offset:])
	} else {
		copy(mem, src[offset:])
	}
}
