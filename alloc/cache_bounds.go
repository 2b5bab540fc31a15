package alloc

import "github.com/purecuda/purecuda/internal/fit"

// bufferMarker is a driver that checks kernels against the bounds of buffers: the simulator.
type bufferMarker interface {
	MarkBuffer(addr uint64, size, padded int)
}

// markBounds tells such a driver that a block has been handed out. The driver
// itself knows only the whole segment.
func (c *Cache) markBounds(p *cacheBlock) {
	if c.marker != nil {
		mark(c.marker, p)
	}
}

func mark(marker bufferMarker, p *cacheBlock) {
	marker.MarkBuffer(uint64(p.Tag.segment.Addr)+uint64(p.Offset), p.Tag.size, fit.Round(p.Tag.size))
}
