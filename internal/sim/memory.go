package sim

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// MemGetInfo implements [calls.Memory].
func (s *Sim) MemGetInfo(c cu.Context) (free, total int64, err error) {
	x, err := s.enter("cuMemGetInfo", c)
	defer s.leave()
	if err != nil {
		return 0, 0, err
	}
	free = s.cfg.Memory - x.dev.used
	if x.dev.has(cu.DeviceAttributeIntegrated) {
		free /= 16 // the rest is the system's page cache, which an allocation would evict
	}
	return free, s.cfg.Memory, nil
}

// allocateFrom allocates a region and adds its size to *used, which may not exceed limit.
func (s *Sim) allocateFrom(used *int64, limit int64, k kind, x *context, size int) (*region, error) {
	if size == 0 {
		return nil, cu.ErrorInvalidValue
	}
	if size < 0 { // the driver's sizes are unsigned
		return nil, cu.ErrorOutOfMemory
	}
	if err := charge(used, limit, int64(size)); err != nil {
		return nil, err
	}
	returnToBudget := func() { *used -= int64(size) }
	r, err := s.allocate(k, x, size)
	if err != nil {
		returnToBudget()
		return nil, err
	}
	r.returnToBudget = returnToBudget
	return r, nil
}

// MemAlloc implements [calls.Memory].
func (s *Sim) MemAlloc(c cu.Context, size int) (cu.DevicePtr, error) {
	x, err := s.enter("cuMemAlloc", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if p := x.defaultPool(); p != nil && int64(size) > s.cfg.Memory-x.dev.used {
		p.trim(0)
	}
	r, err := s.allocateFrom(&x.dev.used, s.cfg.Memory, deviceMemory, x, size)
	if err != nil {
		return 0, err
	}
	return cu.DevicePtr(r.base), nil
}

// MemAllocManaged implements [calls.Memory]. Managed memory may exceed the
// device's, up to what the host could pin besides.
func (s *Sim) MemAllocManaged(c cu.Context, size int) (cu.DevicePtr, []byte, error) {
	x, err := s.enter("cuMemAllocManaged", c)
	defer s.leave()
	if err != nil {
		return 0, nil, err
	}
	if !x.dev.has(cu.DeviceAttributeManagedMemory) {
		return 0, nil, cu.ErrorNotSupported
	}
	r, err := s.allocateFrom(&s.managed, s.cfg.Memory+s.cfg.PinnedMemory, managedMemory, x, size)
	if err != nil {
		return 0, nil, err
	}
	return cu.DevicePtr(r.base), r.bytes(), nil
}

// allocation finds the region that starts at addr, for a call that releases it.
func (s *Sim) allocation(addr uint64, kinds ...kind) (*region, error) {
	r := s.regionAt(addr)
	switch {
	case r == nil && s.wasFreed(addr), r != nil && r.freeQueued:
		return nil, s.violate(cu.ErrorInvalidValue, "double free of %#x", addr)
	case r == nil:
		return nil, s.violate(cu.ErrorInvalidValue, "address %#x is in no allocation", addr)
	case r.base != addr:
		return nil, s.violate(cu.ErrorInvalidValue, "address %#x is inside %v, not at its start", addr, r)
	}
	for _, k := range kinds {
		if r.kind == k {
			return r, nil
		}
	}
	return nil, s.violate(cu.ErrorInvalidValue, "this is not the call that releases %v", r)
}

// MemFree implements [calls.Memory]. It never waits.
func (s *Sim) MemFree(c cu.Context, p cu.DevicePtr) error {
	x, err := s.enter("cuMemFree", c)
	defer s.leave()
	if err != nil || p == 0 {
		return err
	}
	r, err := s.allocation(uint64(p), deviceMemory, managedMemory, poolMemory)
	if err != nil {
		return err
	}
	if r.ctx != x {
		return s.violate(cu.ErrorInvalidContext, "%v belongs to device %d, but the context of device %d is current",
			r, r.dev.ordinal, x.dev.ordinal)
	}
	return s.free(r)
}

// MemGetAddressRange implements [calls.Memory].
func (s *Sim) MemGetAddressRange(c cu.Context, p cu.DevicePtr) (base cu.DevicePtr, size int, err error) {
	_, err = s.enter("cuMemGetAddressRange", c)
	defer s.leave()
	if err != nil {
		return 0, 0, err
	}
	r := s.regionAt(uint64(p))
	if r == nil {
		return 0, 0, cu.ErrorNotFound
	}
	return cu.DevicePtr(r.base), r.size, nil
}

const hostFlags = calls.HostPortable | calls.HostDeviceMap

// MemHostAlloc implements [calls.Memory].
func (s *Sim) MemHostAlloc(c cu.Context, size int, flags calls.HostFlags) ([]byte, error) {
	x, err := s.enter("cuMemHostAlloc", c)
	defer s.leave()
	const writeCombined = 4
	switch {
	case err != nil:
		return nil, err
	case flags&^(hostFlags|writeCombined) != 0:
		return nil, cu.ErrorInvalidValue
	case size == 0:
		return nil, nil
	}
	r, err := s.allocateFrom(&s.pinned, s.cfg.PinnedMemory, pinnedMemory, x, size)
	if err != nil {
		return nil, err
	}
	return r.bytes(), nil
}

// MemFreeHost implements [calls.Memory]. It never waits.
func (s *Sim) MemFreeHost(c cu.Context, mem []byte) error {
	_, err := s.enter("cuMemFreeHost", c)
	defer s.leave()
	if err != nil || mem == nil {
		return err
	}
	r, err := s.allocation(addressOf(mem), pinnedMemory)
	if err != nil {
		return err
	}
	return s.free(r)
}

// MemHostRegister implements [calls.Memory].
func (s *Sim) MemHostRegister(c cu.Context, mem []byte, flags calls.HostFlags) error {
	x, err := s.enter("cuMemHostRegister", c)
	defer s.leave()
	switch {
	case err != nil:
		return err
	case !x.dev.has(cu.DeviceAttributeHostRegisterSupported):
		return cu.ErrorNotSupported
	case len(mem) == 0 || flags&^hostFlags != 0:
		return cu.ErrorInvalidValue
	}
	if r := s.overlap(addressOf(mem), len(mem)); r != nil {
		if r.kind == registeredMemory {
			return cu.ErrorHostMemoryAlreadyRegistered
		}
		return cu.ErrorInvalidValue
	}
	size := int64(len(mem))
	if err := charge(&s.pinned, s.cfg.PinnedMemory, size); err != nil {
		return err
	}
	s.addRegion(registeredMemory, x, addressOf(mem), mem).returnToBudget = func() { s.pinned -= size }
	return nil
}

// MemHostUnregister implements [calls.Memory].
func (s *Sim) MemHostUnregister(c cu.Context, mem []byte) error {
	_, err := s.enter("cuMemHostUnregister", c)
	defer s.leave()
	if err != nil {
		return err
	}
	if s.regionAt(addressOf(mem)) == nil {
		return s.violate(cu.ErrorHostMemoryNotRegistered, "address %#x is not registered", addressOf(mem))
	}
	r, err := s.allocation(addressOf(mem), registeredMemory)
	if err != nil {
		return err
	}
	return s.free(r)
}

// MemHostGetDevicePointer implements [calls.Memory].
func (s *Sim) MemHostGetDevicePointer(c cu.Context, mem []byte) (cu.DevicePtr, error) {
	_, err := s.enter("cuMemHostGetDevicePointer", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if r := s.regionAt(addressOf(mem)); r == nil || !r.onHost() {
		return 0, cu.ErrorInvalidValue
	}
	return cu.DevicePtr(addressOf(mem)), nil
}

// PointerGetAttributes implements [calls.Memory].
func (s *Sim) PointerGetAttributes(c cu.Context, addr uintptr) (calls.PointerInfo, error) {
	x, err := s.enterEvenIfFaulted("cuPointerGetAttributes", c)
	defer s.leave()
	r := s.regionAt(uint64(addr))
	if err != nil || r == nil {
		return calls.PointerInfo{}, err
	}
	info := calls.PointerInfo{
		Known: true, OnHost: r.onHost(), Managed: r.kind == managedMemory, LegacyIPC: r.kind == deviceMemory && canShare,
		Virtual: r.virtual(), Accessible: r.reachable(x), Ordinal: r.dev.ordinal, Start: uintptr(r.base), Size: r.size,
	}
	if r.reachable(x) {
		info.Device = cu.DevicePtr(addr)
	}
	if r.hostVisible() {
		info.Host = addr
	}
	if r.mapping != nil {
		info.Start, info.Size = uintptr(r.mapping.within.base()), len(r.mapping.within.addresses)
	}
	return info, nil
}

// Pageable implements [calls.Memory].
func (s *Sim) Pageable(c cu.Context, mem []byte) (bool, error) {
	_, err := s.enterEvenIfFaulted("cuPointerGetAttributes", c)
	defer s.leave()
	return err == nil && s.regionAt(addressOf(mem)) == nil, err
}

// managedRange checks the range of a prefetch or of advice.
func (s *Sim) managedRange(x *context, p cu.DevicePtr, size int) (span, error) {
	if r := s.regionAt(uint64(p)); size == 0 || r != nil && r.kind != managedMemory {
		return span{}, cu.ErrorInvalidValue
	}
	return s.span(x, uint64(p), uint64(size))
}

func (s *Sim) canMigrateTo(at calls.Location) bool {
	d, err := s.device(at.ID)
	return at.Host || err == nil && d.has(cu.DeviceAttributeConcurrentManagedAccess)
}

// MemPrefetchAsync implements [calls.Memory].
func (s *Sim) MemPrefetchAsync(c cu.Context, p cu.DevicePtr, size int, to calls.Location, h cu.Stream) error {
	st, err := s.enterStream("cuMemPrefetchAsync", c, h)
	defer s.leave()
	if err != nil {
		return err
	}
	if !s.canMigrateTo(to) {
		return cu.ErrorInvalidDevice
	}
	mem, err := s.managedRange(st.ctx, p, size)
	if err != nil {
		return err
	}
	if st.capture != nil {
		return st.capture.invalidate(cu.ErrorStreamCaptureUnsupported)
	}
	return s.submit(st, &work{what: s.call, regions: []*region{mem.region}})
}

// MemAdvise implements [calls.Memory].
func (s *Sim) MemAdvise(c cu.Context, p cu.DevicePtr, size int, advice calls.Advice, at calls.Location) error {
	x, err := s.enter("cuMemAdvise", c)
	defer s.leave()
	if err != nil {
		return err
	}
	switch advice {
	case calls.SetReadMostly, calls.UnsetReadMostly, calls.UnsetPreferredLocation:
		at = calls.Location{Host: true} // these ignore the location
	case calls.SetPreferredLocation, calls.SetAccessedBy, calls.UnsetAccessedBy:
	default:
		return cu.ErrorInvalidValue
	}
	if !s.canMigrateTo(at) {
		return cu.ErrorInvalidValue
	}
	_, err = s.managedRange(x, p, size)
	return err
}
