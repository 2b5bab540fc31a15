package alloc

import (
	"slices"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// checkPeers checks the devices given to Peers, and keeps one for each other GPU.
func (b *builder) checkPeers() error {
	var others []*core.Device
	for _, p := range b.peers {
		if err := p.Check("use peer"); err != nil {
			return err
		}
		if err := b.dev.CheckSameDriver(p); err != nil {
			return err
		}
		if !b.dev.SameGPU(p) && !slices.ContainsFunc(others, p.SameGPU) {
			others = append(others, p)
		}
	}
	b.peers = others
	return nil
}

// devices returns the buffer's device and its peers.
func (b *builder) devices() []*core.Device { return append([]*core.Device{b.dev}, b.peers...) }

// checkPeerLinks returns an error unless every peer can reach the GPU's memory.
func (b *builder) checkPeerLinks() error {
	for _, p := range b.peers {
		linked, err := b.table.DeviceCanAccessPeer(p.GPU(), b.dev.GPU())
		if err != nil {
			return err
		}
		if !linked {
			return cudaerr.Unsupported("GPU %d cannot reach the memory of GPU %d", p.Ordinal(), b.dev.Ordinal())
		}
	}
	return nil
}

// enablePeers enables peer access between contexts, for memory that is not mapped
// for each GPU separately.
func (b *builder) enablePeers() error {
	if b.kind != DeviceMemory || b.region.MappedGPUs != nil {
		return nil
	}
	if err := b.checkPeerLinks(); err != nil {
		return err
	}
	for _, p := range b.peers {
		if err := p.EnablePeer("enable peer access", b.dev); err != nil {
			return err
		}
	}
	return nil
}

// mapHost sets the region for pinned memory. A buffer has one device address, so
// every peer must see the memory at the same one.
func (b *builder) mapHost(mem []byte) error {
	b.region = core.Region{Size: len(mem), Host: mem}
	for _, d := range b.devices() {
		_, ctx := d.Calls()
		info, err := b.table.PointerGetAttributes(ctx, addressOf(mem))
		switch {
		case err != nil:
			return err
		case info.Device == 0:
			return cudaerr.Unsupported("the memory is pinned, but not mapped for GPU %d", d.Ordinal())
		case d != b.dev && info.Device != b.region.Addr:
			return cudaerr.Unsupported("GPUs %d and %d see this memory at different addresses", b.dev.Ordinal(), d.Ordinal())
		}
		b.region.Addr, b.region.MappedGPUs = info.Device, append(b.region.MappedGPUs, d.Ordinal())
	}
	return nil
}
