package alloc

import (
	"slices"

	"github.com/purecuda/purecuda/internal/core"
)

// checkPeers checks the devices given to Peers, and keeps one for each other GPU.
func (a *assembly) checkPeers() error {
	var others []*core.Device
	for _, p := range a.peers {
		if err := p.Check("use peer"); err != nil {
			return err
		}
		if err := a.dev.CheckSameDriver(p); err != nil {
			return err
		}
		if !a.dev.SameGPU(p) && !slices.ContainsFunc(others, p.SameGPU) {
			others = append(others, p)
		}
	}
	a.peers = others
	return nil
}

// users returns the buffer's device and its peers.
func (a *assembly) users() []*core.Device { return append([]*core.Device{a.dev}, a.peers...) }

// checkPeerLinks returns an error unless every peer can reach the GPU's memory.
func (a *assembly) checkPeerLinks() error {
	for _, p := range a.peers {
		linked, err := a.table.DeviceCanAccessPeer(p.GPU(), a.dev.GPU())
		if err != nil {
			return err
		}
		if !linked {
			return core.Unsupported("GPU %d cannot reach the memory of GPU %d", p.Ordinal(), a.dev.Ordinal())
		}
	}
	return nil
}

// enablePeers grants the access that is a matter of contexts and not of mappings.
func (a *assembly) enablePeers() error {
	if a.kind != DeviceMemory || a.region.Only != nil {
		return nil
	}
	if err := a.checkPeerLinks(); err != nil {
		return err
	}
	for _, p := range a.peers {
		if err := p.EnablePeer("enable peer access", a.dev); err != nil {
			return err
		}
	}
	return nil
}

// mapHost makes the region of pinned memory. A buffer has one address, so every
// peer must see it at the same.
func (a *assembly) mapHost(mem []byte) error {
	a.region = core.Region{Size: len(mem), Host: mem}
	for _, d := range a.users() {
		_, ctx := d.Calls()
		info, err := a.table.PointerGetAttributes(ctx, addressOf(mem))
		switch {
		case err != nil:
			return err
		case info.Device == 0:
			return core.Unsupported("the memory is pinned, but not mapped for GPU %d", d.Ordinal())
		case d != a.dev && info.Device != a.region.Addr:
			return core.Unsupported("GPUs %d and %d see this memory at different addresses", a.dev.Ordinal(), d.Ordinal())
		}
		a.region.Addr, a.region.Only = info.Device, append(a.region.Only, d.Ordinal())
	}
	return nil
}
