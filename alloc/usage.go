package alloc

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
)

// This file tells package profile what memory the buffers and caches hold.

func usageOf(kind Kind, r core.Region) core.MemoryUsage {
	return core.MemoryUsage{Kind: [...]core.MemoryKind{DeviceMemory: core.DeviceMemory, PinnedMemory: core.PinnedMemory, ManagedMemory: core.ManagedMemory}[kind], Addr: r.Addr, Size: int64(r.Size)}
}

func (b *cachedBuffer) Usage() core.MemoryUsage {
	p := b.block
	return core.MemoryUsage{Addr: p.Tag.segment.Addr + cu.DevicePtr(p.Offset), Size: int64(b.OpenSize())}
}

func (b *resourceBuffer) Usage() core.MemoryUsage { return usageOf(b.block.Kind, b.Region()) }
func (b *capturedBuffer) Usage() core.MemoryUsage { return usageOf(DeviceMemory, b.Region()) }
func (m *dedicated) Usage() core.MemoryUsage      { return usageOf(m.kind, m.region) }

func (r *reclaimable) Usage() core.MemoryUsage {
	c := (*Cache)(r)
	idle := c.Stats().Cached
	c.mu.Lock()
	defer c.mu.Unlock()
	usage := usageOf(DeviceMemory, core.Region{})
	for s := range c.segments { // any will do: they come from one resource
		usage = usageOf(s.Kind, core.Region{})
		break
	}
	usage.Size = idle
	return usage
}

func (p *poolAsCache) Usage() core.MemoryUsage {
	return core.MemoryUsage{Size: (*Pool)(p).Stats().Cached}
}
