package sim

import (
	"fmt"
	"math"
	"os"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// backing is physical memory. It lives while a handle or a mapping refers to it.
type backing struct {
	file   *memFile
	props  calls.PhysicalProps
	dev    *device // nil for host memory
	refs   int
	refund func()
}

func (b *backing) unref() {
	if b.refs--; b.refs == 0 {
		b.file.close()
		b.refund()
	}
}

type physical struct {
	owned
	*backing
}

func (*physical) count(n *Objects) { n.Physical++ }
func (p *physical) discard(*Sim)   { p.unref() }

// A reservation is real address space, so that the CPU can be given access at the same address.
type reservation struct {
	owned
	whole     []byte
	addresses []byte // the aligned part of whole
	inside    []byte // where devices see its mappings, side by side as in addresses
	refs      int    // itself, and mappings that work may still touch
}

func (*reservation) count(n *Objects) { n.Reservations++ }
func (v *reservation) discard(*Sim)   { unmap(v.whole); v.unref() }
func (v *reservation) base() uint64   { return addressOf(v.addresses) }

func (v *reservation) unref() {
	if v.refs--; v.refs == 0 {
		unmap(v.inside)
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

// place checks props, and returns their device, or nil for the host.
func (s *Sim) place(x *context, p calls.PhysicalProps) (*device, error) {
	if !x.dev.has(cu.DeviceAttributeVirtualMemoryManagementSupported) ||
		p.Shareable && !x.dev.has(cu.DeviceAttributeHandleTypePosixFileDescriptorSupported) {
		return nil, cu.ErrorNotSupported
	}
	if p.Location.Host {
		if p.Location.ID != 0 || p.RDMA || !x.dev.has(cu.DeviceAttributeHostNumaVirtualMemoryManagementSupported) {
			return nil, cu.ErrorInvalidValue
		}
		return nil, nil
	}
	d, err := s.device(p.Location.ID)
	if err == nil && p.RDMA && !d.has(cu.DeviceAttributeGpuDirectRdmaWithCudaVmmSupported) {
		return nil, cu.ErrorInvalidDevice
	}
	return d, err
}

// MemGetAllocationGranularity implements [calls.Sharing].
func (s *Sim) MemGetAllocationGranularity(c cu.Context, p calls.PhysicalProps) (int, error) {
	x, err := s.enter("cuMemGetAllocationGranularity", c)
	defer s.leave()
	if err == nil {
		_, err = s.place(x, p)
	}
	if err != nil {
		return 0, err
	}
	return granularity, nil
}

// physicalLabel tells an importer where the memory is: on the host or not, for
// RDMA or not, and the UUID of the device.
const physicalLabel = "physical %t %t %x"

// MemCreate implements [calls.Sharing].
func (s *Sim) MemCreate(c cu.Context, size int, p calls.PhysicalProps) (calls.Physical, error) {
	x, err := s.enter("cuMemCreate", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	d, err := s.place(x, p)
	if err != nil {
		return 0, err
	}
	if size <= 0 || size%granularity != 0 {
		return 0, cu.ErrorInvalidValue
	}
	used, limit, uuid := &s.pinned, s.cfg.PinnedMemory, x.dev.uuid
	if d != nil {
		used, limit, uuid = &d.used, s.cfg.Memory, d.uuid
	}
	if err := charge(used, limit, int64(size)); err != nil {
		return 0, err
	}
	refund := func() { *used -= int64(size) }
	f, err := newPoisonedFile(fmt.Sprintf(physicalLabel, p.Location.Host, p.RDMA, uuid), size)
	if err != nil {
		refund()
		return 0, err
	}
	p.Security = 0
	return calls.Physical(s.add(&physical{owned{x}, &backing{f, p, d, 1, refund}})), nil
}

// newPoisonedFile poisons no more than the start of a large file, so that the rest costs nothing.
func newPoisonedFile(label string, size int) (*memFile, error) {
	f, err := newMemFile(label, size)
	if err != nil {
		return nil, err
	}
	data, err := f.view()
	if err != nil {
		f.close()
		return nil, err
	}
	fill(data[:min(size, heapLimit)], []byte{Poison})
	unmap(data)
	return f, nil
}

// enterPhysical is enter for a call on physical memory, which any context may make.
func (s *Sim) enterPhysical(call string, c cu.Context, h calls.Physical) (*context, *physical, error) {
	x, err := s.enter(call, c)
	if err != nil {
		return nil, nil, err
	}
	p, ok := s.objects[uintptr(h)].(*physical)
	if !ok {
		return nil, nil, s.violate(cu.ErrorInvalidValue, "physical memory %#x was released or never made", uint64(h))
	}
	return x, p, nil
}

// MemRelease implements [calls.Sharing].
func (s *Sim) MemRelease(c cu.Context, h calls.Physical) error {
	_, _, err := s.enterPhysical("cuMemRelease", c, h)
	defer s.leave()
	if err == nil {
		s.remove(uintptr(h))
	}
	return err
}

// MemGetAllocationPropertiesFromHandle implements [calls.Sharing].
func (s *Sim) MemGetAllocationPropertiesFromHandle(c cu.Context, h calls.Physical) (calls.PhysicalProps, error) {
	_, p, err := s.enterPhysical("cuMemGetAllocationPropertiesFromHandle", c, h)
	defer s.leave()
	if err != nil {
		return calls.PhysicalProps{}, err
	}
	return p.props, nil
}

// MemExportToShareableHandle implements [calls.Sharing].
func (s *Sim) MemExportToShareableHandle(c cu.Context, h calls.Physical) (uintptr, error) {
	_, p, err := s.enterPhysical("cuMemExportToShareableHandle", c, h)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if !p.props.Shareable {
		return 0, cu.ErrorInvalidValue
	}
	return p.file.dup()
}

// MemImportFromShareableHandle implements [calls.Sharing]. What is imported cannot be exported again.
func (s *Sim) MemImportFromShareableHandle(c cu.Context, osHandle uintptr) (calls.Physical, error) {
	x, err := s.enter("cuMemImportFromShareableHandle", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if !x.dev.has(cu.DeviceAttributeHandleTypePosixFileDescriptorSupported) {
		return 0, cu.ErrorNotSupported
	}
	f, err := openMemFile(os.Getpid(), int(osHandle))
	if err != nil {
		return 0, explain(cu.ErrorUnknown, "%v", err)
	}
	b := &backing{file: f, refs: 1, refund: func() {}}
	if err := s.locate(b); err != nil {
		f.close()
		return 0, err
	}
	return calls.Physical(s.add(&physical{owned{x}, b})), nil
}

// locate reads from its label where imported memory is.
func (s *Sim) locate(b *backing) error {
	var uuid []byte
	if _, err := fmt.Sscanf(b.file.label, physicalLabel, &b.props.Location.Host, &b.props.RDMA, &uuid); err != nil {
		return explain(cu.ErrorUnknown, "the descriptor is not of shareable memory")
	}
	if b.props.Location.Host {
		return nil
	}
	for _, d := range s.devices {
		if string(d.uuid[:]) == string(uuid) {
			b.dev, b.props.Location.ID = d, d.ordinal
			return nil
		}
	}
	return explain(cu.ErrorInvalidDevice, "the memory is on a device that this process cannot see")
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
	data := v.inside[uint64(p)-v.base():][:size] // its capacity reaches over later mappings
	if err := mem.file.viewAt(data); err != nil {
		return err
	}
	v.refs++
	m := &mapping{backing: mem.backing, within: v, addresses: v.addresses[uint64(p)-v.base():][:size], devices: map[*device]bool{}}
	m.refs++
	r := s.addRegion(mappedMemory, x, uint64(p), data)
	r.mapping, r.release = m, func() {
		if s.overlap(r.base, size) == nil {
			blank(data)
		}
		v.unref()
	}
	r.refund = func() {
		if m.host {
			withdraw(m.addresses)
		}
		m.unref()
	}
	if m.dev != nil {
		r.dev = m.dev
	}
	return nil
}

// reach returns how far work that starts in r can go: to r's end, or on through
// the mappings that adjoin it. Only r counts as used by such work.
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
