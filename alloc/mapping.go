package alloc

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/share"
	"github.com/purecuda/purecuda/internal/version"
)

// sharedHostVersion is the first driver that can share host memory reliably.
const sharedHostVersion = 12050

// newForFile allocates through the driver's virtual memory management.
func (b *builder) newForFile() error {
	props, err := b.physicalProps()
	if err != nil {
		return err
	}
	if err = b.newPhysical(props); props.Location.Host {
		return b.explainUnsupported(err, cu.DeviceAttributeHostNumaVirtualMemoryManagementSupported, "sharing pinned memory")
	}
	return err
}

func (b *builder) newPhysical(props calls.PhysicalProps) error {
	unit, err := b.table.MemGetAllocationGranularity(b.ctx, props)
	if err != nil {
		return err
	}
	b.exported = share.Record{Type: share.File}
	if b.exported.Total, err = roundUpSize(b.size, unit); err != nil {
		return err
	}
	if b.kind == DeviceMemory {
		if b.exported.GPU, err = share.UUID(b.dev); err != nil {
			return err
		}
	}
	err = withSecurity(b.accessList, func(attributes uintptr) error {
		props.Security = attributes
		return b.allocate(b.exported.Total, func() (err error) {
			if b.kind == DeviceMemory {
				if err := checkRoom(b.dev, b.exported.Total); err != nil {
					return err
				}
			}
			b.physical, err = b.table.MemCreate(b.ctx, b.exported.Total, props)
			return err
		})
	})
	if err != nil {
		return err
	}
	b.undo.add(func() error { return b.table.MemRelease(b.ctx, b.physical) })
	if err := b.mapPhysical(props.Location, b.exported.Total); err != nil {
		return err
	}
	return b.zero()
}

func (b *builder) checkFilesSupported() error {
	for _, d := range b.devices() {
		if err := d.Require(cu.DeviceAttributeVirtualMemoryManagementSupported, "virtual memory management"); err != nil {
			return err
		}
	}
	return b.dev.Require(filesAttribute, "sharing memory by file")
}

func (b *builder) physicalProps() (calls.PhysicalProps, error) {
	props := calls.PhysicalProps{Shareable: true}
	if err := b.checkFilesSupported(); err != nil {
		return props, err
	}
	if b.kind == DeviceMemory {
		// Allow GPUDirect RDMA, as memory from cuMemAlloc does.
		rdma, err := b.table.DeviceGetAttribute(b.dev.GPU(), cu.DeviceAttributeGpuDirectRdmaWithCudaVmmSupported)
		props.Location, props.RDMA = calls.Location{ID: b.dev.Ordinal()}, rdma != 0
		return props, err
	}
	if v := b.table.DriverVersion(); v < sharedHostVersion {
		return props, cudaerr.Unsupported("sharing pinned memory needs a driver for CUDA 12.5, and this one is for %s", version.String(v))
	}
	node, err := b.table.DeviceGetAttribute(b.dev.GPU(), cu.DeviceAttributeHostNumaId)
	props.Location = calls.Location{Host: true, ID: max(node, 0)} // -1 on a system with no nodes to choose from
	return props, err
}

// mapPhysical gives b.physical an address, for the device, its peers and, if
// the memory is on the host, the CPU.
func (b *builder) mapPhysical(at calls.Location, size int) error {
	var access []calls.Location
	if at.Host {
		access = append(access, at)
	} else if err := b.checkPeerLinks(); err != nil {
		return err
	}
	for _, d := range b.devices() {
		access = append(access, calls.Location{ID: d.Ordinal()})
		b.region.MappedGPUs = append(b.region.MappedGPUs, d.Ordinal())
	}

	addr, err := b.table.MemAddressReserve(b.ctx, size, 0)
	if err != nil {
		return cudaerr.Explain(err, "reserving %d bytes of addresses", size)
	}
	b.undo.add(func() error { return b.table.MemAddressFree(b.ctx, addr, size) })
	if err := b.table.MemMap(b.ctx, addr, size, b.physical); err != nil {
		return cudaerr.Explain(err, "mapping %d bytes, which must be the allocation's whole size", size)
	}
	b.undo.add(func() error { return b.table.MemUnmap(b.ctx, addr, size) })
	// The page tables need memory too.
	if err := b.dev.RetryOutOfMemory(func() error { return b.table.MemSetAccess(b.ctx, addr, size, access) }); err != nil {
		return err
	}
	b.region.Addr, b.region.Size, b.region.Virtual = addr, size, true
	if at.Host {
		b.kind, b.region.Host = PinnedMemory, hostBytes(uintptr(addr), size)
	}
	return nil
}
