package sim

import (
	"math"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// A reservation is real address space, so that the CPU can be given access at the same address.
type reservation struct {
	owned
	whole      []byte
	addresses  []byte // the aligned part of whole
	deviceView []byte // a second range with the same mappings, through which devices reach them
	refs       int    // itself, and mappings that work may still touch
}

func (*reservation) count(n *Objects) { n.Reservations++ }
func (v *reservation) discard(*Sim)   { unmap(v.whole); v.unref() }
func (v *reservation) base() uint64   { return addressOf(v.addresses) }

func (v *reservation) unref() {
	if v.refs--; v.refs == 0 {
		unmap(v.deviceView)
	}
}

// mapping is the part of a region that is particular to mapped memory.
type mapping struct {
	*backing
	within    *reservation
	addresses []byte
	devices   map[*device]bool
	host      bool
}

// MemAddressReserve implements [calls.Sharing].
func (s *Sim) MemAddressReserve(c cu.Context, size, align int) (cu.DevicePtr, error) {
	x, err := s.enter("cuMemAddressReserve", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if size <= 0 || size%granularity != 0 || align < 0 || align&(align-1) != 0 {
		return 0, cu.ErrorInvalidValue
	}
	align = max(align, granularity)
	if size > math.MaxInt-align {
		return 0, cu.ErrorOutOfMemory
	}
	whole, err := reserve(size + align)
	if err != nil {
		return 0, err
	}
	skip := roundUp(addressOf(whole), uint64(align)) - addressOf(whole)
	inside, err := reserve(size)
	if err != nil {
		unmap(whole)
		return 0, err
	}
	v := &reservation{owned{x}, whole, whole[skip:][:size], inside, 1}
	s.add(v)
	return cu.DevicePtr(v.base()), nil
}

// reservationOf finds the reservation that holds a whole range, and its handle.
func (s *Sim) reservationOf(p cu.DevicePtr, size int) (*reservation, uintptr) {
	for h, o := range s.objects {
		if v, ok := o.(*reservation); ok && size > 0 && size <= len(v.addresses) &&
			uint64(p) >= v.base() && uint64(p)-v.base() <= uint64(len(v.addresses)-size) {
			return v, h
		}
	}
	return nil, 0
}

// MemAddressFree implements [calls.Sharing].
func (s *Sim) MemAddressFree(c cu.Context, p cu.DevicePtr, size int) error {
	_, err := s.enter("cuMemAddressFree", c)
	defer s.leave()
	if err != nil {
		return err
	}
	v, h := s.reservationOf(p, size)
	if v == nil || size != len(v.addresses) {
		return s.violate(cu.ErrorInvalidValue, "%d bytes at %#x are not a reservation", size, uint64(p))
	}
	if r := s.overlap(uint64(p), size); r != nil {
		return s.violate(cu.ErrorInvalidValue, "the reservation still holds %v", r)
	}
	s.remove(h)
	return nil
}

// MemMap implements [calls.Sharing].
func (s *Sim) MemMap(c cu.Context, p cu.DevicePtr, size int, h calls.Physical) error {
	x, mem, err := s.enterPhysical("cuMemMap", c, h)
	defer s.leave()
	if err != nil {
		return err
	}
	v, _ := s.reservationOf(p, size)
	switch {
	case v == nil || p%granularity != 0 || size%granularity != 0 || s.overlap(uint64(p), size) != nil:
		return cu.ErrorInvalidValue
	case size != mem.file.size:
		return cu.ErrorNotSupported
	}
	data := v.deviceView[uint64(p)-v.base():][:size] // its capacity reaches over later mappings
	if err := mem.file.viewAt(data); err != nil {
		return err
	}
	v.refs++
	m := &mapping{backing: mem.backing, within: v, addresses: v.addresses[uint64(p)-v.base():][:size], devices: map[*device]bool{}}
	m.refs++
	r := s.addRegion(mappedMemory, x, uint64(p), data)
	r.mapping, r.release = m, func() {
		if s.overlap(r.base, size) == nil {
			replaceWithZeroPages(data)
		}
		v.unref()
	}
	r.returnToBudget = func() {
		if m.host {
			unmapKeepingReserved(m.addresses)
		}
		m.unref()
	}
	if m.dev != nil {
		r.dev = m.dev
	}
	return nil
}

// reach returns how far work that starts in r can go: to r's end, or on through
// the mappings that adjoin it. A kernel counts as using r alone, since how far it
// goes is not known.
func (s *Sim) reach(r *region, x *context) uint64 {
	for r.mapping != nil {
		next := s.regionAt(r.end())
		if next == nil || next.mapping == nil || next.mapping.within != r.mapping.within || !next.reachable(x) && !next.mapping.devices[next.dev] {
			break
		}
		r = next
	}
	return r.end()
}

// mappings returns the mappings that exactly cover a range, or nil.
func (s *Sim) mappings(p cu.DevicePtr, size int) (regions []*region) {
	for addr := uint64(p); size > 0; {
		r := s.regionAt(addr)
		if r == nil || r.mapping == nil || r.base != addr || r.size > size {
			return nil
		}
		regions, addr, size = append(regions, r), r.end(), size-r.size
	}
	return regions
}

// MemUnmap implements [calls.Sharing].
func (s *Sim) MemUnmap(c cu.Context, p cu.DevicePtr, size int) error {
	_, err := s.enter("cuMemUnmap", c)
	defer s.leave()
	if err != nil {
		return err
	}
	regions := s.mappings(p, size)
	if regions == nil {
		return s.violate(cu.ErrorInvalidValue, "%d bytes at %#x are not whole mappings", size, uint64(p))
	}
	for _, r := range regions {
		if e := s.free(r); e != nil {
			err = e
		}
	}
	return err
}

// MemSetAccess implements [calls.Sharing].
func (s *Sim) MemSetAccess(c cu.Context, p cu.DevicePtr, size int, from []calls.Location) error {
	_, err := s.enter("cuMemSetAccess", c)
	defer s.leave()
	if err != nil {
		return err
	}
	regions := s.mappings(p, size)
	if regions == nil || len(from) == 0 {
		return cu.ErrorInvalidValue
	}
	for _, r := range regions {
		for _, at := range from {
			if err := s.grant(r.mapping, at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Sim) grant(m *mapping, at calls.Location) error {
	if at.Host {
		if m.dev != nil {
			return cu.ErrorNotSupported
		}
		err := m.file.viewAt(m.addresses)
		m.host = m.host || err == nil
		return err
	}
	d, err := s.device(at.ID)
	if err != nil {
		return cu.ErrorInvalidValue
	}
	if m.dev != nil && m.dev != d && s.cfg.NoPeerAccess {
		return cu.ErrorInvalidDevice
	}
	m.devices[d] = true
	return nil
}
