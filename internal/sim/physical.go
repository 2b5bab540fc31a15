package sim

import (
	"fmt"
	"os"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// backing is physical memory. It lives while a handle or a mapping refers to it.
type backing struct {
	file           *memFile
	props          calls.PhysicalProps
	dev            *device // nil for host memory
	refs           int
	returnToBudget func()
}

func (b *backing) unref() {
	if b.refs--; b.refs == 0 {
		b.file.close()
		b.returnToBudget()
	}
}

type physical struct {
	owned
	*backing
}

func (*physical) count(n *Objects) { n.Physical++ }
func (p *physical) discard(*Sim)   { p.unref() }

// deviceForProps checks props, and returns their device, or nil for the host.
func (s *Sim) deviceForProps(x *context, p calls.PhysicalProps) (*device, error) {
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
		_, err = s.deviceForProps(x, p)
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
	d, err := s.deviceForProps(x, p)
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
	returnToBudget := func() { *used -= int64(size) }
	f, err := newPoisonedFile(fmt.Sprintf(physicalLabel, p.Location.Host, p.RDMA, uuid), size)
	if err != nil {
		returnToBudget()
		return 0, err
	}
	p.Security = 0
	return calls.Physical(s.add(&physical{owned{x}, &backing{f, p, d, 1, returnToBudget}})), nil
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
	poison(data[:min(size, heapLimit)])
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
	b := &backing{file: f, refs: 1, returnToBudget: func() {}}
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
