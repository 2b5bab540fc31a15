package alloc

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
)

// lease is a block that a buffer has on loan from a resource.
type lease struct {
	object core.Object
	from   Resource
	block  Block
}

func (l *lease) Region() core.Region {
	return core.Region{Addr: l.block.Addr, Size: l.block.Size, Host: l.block.Host, Everywhere: l.block.Kind != DeviceMemory}
}

func (l *lease) Release(after core.Fence) error {
	if l.block.Size == 0 {
		return nil
	}
	return l.from.Free(l.block, Fence{after})
}

// loan is a lease cut down for the usual case, device memory straight from a
// cache, where making and collecting it is much of what a buffer costs.
type loan struct {
	object core.Object
	piece  *piece // another's once the buffer is closed
	addr   cu.DevicePtr
	size   int
}

func (l *loan) Region() core.Region { return core.Region{Addr: l.addr, Size: l.size} }

func (l *loan) Release(after core.Fence) error {
	return l.piece.Tag.segment.cache.takeBack(l.piece, after)
}
