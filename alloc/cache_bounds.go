package alloc

// bufferMarker is a driver that checks kernels against the bounds of buffers: the simulator.
type bufferMarker interface {
	MarkBuffer(addr uint64, size, padded int)
}

// markBounds tells such a driver that the first size bytes of a block have been
// handed out. The driver itself knows only the whole segment.
func markBounds(p *cacheBlock, size int) {
	if segment := p.Tag.segment; segment.cache.marker != nil {
		segment.cache.marker.MarkBuffer(uint64(segment.Addr)+uint64(p.Offset), size, p.Size)
	}
}
