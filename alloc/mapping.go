package alloc

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/share"
)

// sharedHostVersion is the first driver whose host memory is fit to share.
const sharedHostVersion = 12050

// newForFile allocates through the driver's virtual memory management.
func (a *assembly) newForFile() error {
	props, err := a.physicalProps()
	if err != nil {
		return err
	}
	if err = a.newPhysical(props); props.Location.Host {
		return a.orLacking(err, cu.DeviceAttributeHostNumaVirtualMemoryManagementSupported, "sharing pinned memory")
	}
	return err
}

func (a *assembly) newPhysical(props calls.PhysicalProps) error {
	unit, err := a.table.MemGetAllocationGranularity(a.ctx, props)
	if err != nil {
		return err
	}
	a.exported = share.Record{Type: share.File}
	if a.exported.Total, err = wholeUnits(a.size, unit); err != nil {
		return err
	}
	if a.kind == DeviceMemory {
		if a.exported.GPU, err = share.UUID(a.dev); err != nil {
			return err
		}
	}
	err = withSecurity(a.accessList, func(attributes uintptr) error {
		props.Security = attributes
		return a.obtain(a.exported.Total, func() (err error) {
			a.physical, err = a.table.MemCreate(a.ctx, a.exported.Total, props)
			return err
		})
	})
	if err != nil {
		return err
	}
	a.undo.add(func() error { return a.table.MemRelease(a.ctx, a.physical) })
	if err := a.mapPhysical(props.Location, a.exported.Total); err != nil {
		return err
	}
	return a.zero()
}

func (a *assembly) checkFilesSupported() error {
	for _, d := range a.users() {
		if err := d.Need(cu.DeviceAttributeVirtualMemoryManagementSupported, "virtual memory management"); err != nil {
			return err
		}
	}
	return a.dev.Need(filesAttribute, "sharing memory by file")
}

func (a *assembly) physicalProps() (calls.PhysicalProps, error) {
	props := calls.PhysicalProps{Shareable: true}
	if err := a.checkFilesSupported(); err != nil {
		return props, err
	}
	if a.kind == DeviceMemory {
		// Other device memory can be given to a network card, so this is to be too.
		rdma, err := a.table.DeviceGetAttribute(a.dev.GPU(), cu.DeviceAttributeGpuDirectRdmaWithCudaVmmSupported)
		props.Location, props.RDMA = calls.Location{ID: a.dev.Ordinal()}, rdma != 0
		return props, err
	}
	if v := a.table.DriverVersion(); v < sharedHostVersion {
		return props, core.Unsupported("sharing pinned memory needs a driver for CUDA 12.5, and this one is for %d.%d", v/1000, v%1000/10)
	}
	node, err := a.table.DeviceGetAttribute(a.dev.GPU(), cu.DeviceAttributeHostNumaId)
	props.Location = calls.Location{Host: true, ID: max(node, 0)} // -1 on a system with no nodes to choose from
	return props, err
}

// mapPhysical gives a.physical an address, for the device, its peers and, if
// the memory is on the host, the CPU.
func (a *assembly) mapPhysical(at calls.Location, size int) error {
	var access []calls.Location
	if at.Host {
		access = append(access, at)
	} else if err := a.checkPeerLinks(); err != nil {
		return err
	}
	for _, d := range a.users() {
		access = append(access, calls.Location{ID: d.Ordinal()})
		a.region.Only = append(a.region.Only, d.Ordinal())
	}

	addr, err := a.table.MemAddressReserve(a.ctx, size, 0)
	if err != nil {
		return core.Explain(err, "reserving %d bytes of addresses", size)
	}
	a.undo.add(func() error { return a.table.MemAddressFree(a.ctx, addr, size) })
	if err := a.table.MemMap(a.ctx, addr, size, a.physical); err != nil {
		return core.Explain(err, "mapping %d bytes, which must be the allocation's whole size", size)
	}
	a.undo.add(func() error { return a.table.MemUnmap(a.ctx, addr, size) })
	if err := a.table.MemSetAccess(a.ctx, addr, size, access); err != nil {
		return err
	}
	a.region.Addr, a.region.Size = addr, size
	if at.Host {
		a.kind, a.region.Host = PinnedMemory, hostBytes(uintptr(addr), size)
	}
	return nil
}
