package sim

import (
	"fmt"
	"slices"
	"sort"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
)

type kind int

const (
	deviceMemory kind = iota
	poolMemory
	globalMemory
	kernelHeapMemory
	importedMemory
	mappedMemory
	managedMemory
	pinnedMemory
	registeredMemory
)

func (k kind) String() string {
	return [...]string{"device memory", "pool memory", "module variable", "memory from a kernel's malloc", "imported memory",
		"mapped memory", "managed memory", "pinned memory", "registered memory"}[k]
}

// A region is a range of addresses that the driver knows.
type region struct {
	kind kind
	ctx  *context
	dev  *device // where the memory is
	base uint64
	size int

	// data changes once if the memory is exported, so work reads it when it runs.
	data           atomic.Pointer[[]byte]
	release        func() // gives data back to the system
	returnToBudget func() // subtracts its size from the bytes in use

	queued, running int // work that uses it
	freed           bool

	pool       *pool
	allocOp    *op  // pool memory: the work that allocates it
	freeQueued bool // pool memory: its free is queued

	export   *memFile // device memory with an IPC handle
	imported *importRef
	mapping  *mapping
}

func (r *region) String() string {
	return fmt.Sprintf("%v %#x (%d bytes)", r.kind, r.base, r.size)
}

func (r *region) bytes() []byte { return *r.data.Load() }
func (r *region) end() uint64   { return r.base + uint64(r.size) }

func (r *region) onHost() bool {
	return r.kind == pinnedMemory || r.kind == registeredMemory || r.mapping != nil && r.mapping.props.Location.Host
}

// hostVisible reports whether the CPU reaches the memory at its device address.
func (r *region) hostVisible() bool {
	return r.kind >= managedMemory || r.mapping != nil && r.mapping.host
}

func (r *region) count(n *Objects) {
	switch r.kind {
	case deviceMemory, poolMemory, managedMemory:
		if !r.freeQueued {
			n.Allocations++
			n.DeviceBytes += int64(r.size)
		}
	case pinnedMemory, registeredMemory:
		n.Allocations++
		n.PinnedBytes += int64(r.size)
	case importedMemory, mappedMemory:
		n.Mappings++
	}
}

// Device addresses lie above any that a process can have, and none is ever used
// twice, so a stale pointer cannot reach newer memory.
const firstDeviceAddress = 1 << 49

var deviceAddresses atomic.Uint64 // bytes handed out, by all simulators

const (
	deviceAlignment = 512
	pageSize        = 4 << 10
	granularity     = 2 << 20
)

// newDeviceAddress leaves a gap on either side, so that an overrun reaches no neighbour.
func newDeviceAddress(size int) uint64 {
	align := uint64(deviceAlignment)
	if size >= granularity {
		align = granularity
	}
	span := roundUp(uint64(size), deviceAlignment) + 2*align + pageSize
	return roundUp(firstDeviceAddress+deviceAddresses.Add(span)-span+1, align)
}

func isDeviceAddress(addr uint64) bool {
	return addr >= firstDeviceAddress && addr-firstDeviceAddress < deviceAddresses.Load()
}

// addressOf gives the address of host memory, which under unified addressing is
// also its device address. The heap does not move, and the region keeps it alive.
func addressOf(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

func (s *Sim) addRegion(k kind, x *context, base uint64, data []byte) *region {
	r := &region{kind: k, ctx: x, dev: x.dev, base: base, size: len(data)}
	r.data.Store(&data)
	s.regions = slices.Insert(s.regions, s.search(base), r)
	return r
}

// allocate makes a region of fresh, poisoned memory.
func (s *Sim) allocate(k kind, x *context, size int) (*region, error) {
	data, release, err := s.newStorage(size)
	if err != nil {
		return nil, err
	}
	base := addressOf(data)
	if k < managedMemory {
		base = newDeviceAddress(size)
	}
	r := s.addRegion(k, x, base, data)
	r.release = release
	return r, nil
}

// search returns the index of the first region that ends after addr.
func (s *Sim) search(addr uint64) int {
	return sort.Search(len(s.regions), func(i int) bool { return s.regions[i].end() > addr })
}

// overlap returns the first region that holds any of the range, or nil.
func (s *Sim) overlap(addr uint64, size int) *region {
	if i := s.search(addr); i < len(s.regions) && s.regions[i].base < addr+uint64(size) {
		return s.regions[i]
	}
	return nil
}

func (s *Sim) regionAt(addr uint64) *region { return s.overlap(addr, 1) }

// free releases a region that the current call names. The driver would wait for
// work that still uses it, or corrupt that work; here that is a violation.
func (s *Sim) free(r *region) error {
	var err error
	if r.queued > 0 {
		err = s.violate(cu.ErrorIllegalState, "%v is released while queued work still uses it", r)
	}
	s.dropRegion(r)
	return err
}

func (s *Sim) dropRegion(r *region) {
	if r.freed {
		return
	}
	r.freed = true
	i := s.search(r.base)
	s.regions = slices.Delete(s.regions, i, i+1)
	if r.returnToBudget != nil {
		r.returnToBudget()
	}
	if r.export != nil {
		r.export.close()
	}
	if (r.kind == pinnedMemory || r.kind == managedMemory) && r.release == nil {
		s.keepFreed(r)
	}
	r.releaseIfUnused()
}

func (r *region) releaseIfUnused() {
	if r.freed && r.running == 0 && r.release != nil {
		r.release()
		r.release = nil
	}
}

// keepFreed holds recently freed host memory back from the garbage collector, so
// that a stale slice of it can be told from ordinary Go memory.
func (s *Sim) keepFreed(r *region) {
	const maxRegions, maxBytes = 64, heapLimit
	s.quarantine = append(s.quarantine, r)
	total := 0
	for _, q := range s.quarantine {
		total += q.size
	}
	for len(s.quarantine) > maxRegions || total > maxBytes {
		total -= s.quarantine[0].size
		s.quarantine = slices.Delete(s.quarantine, 0, 1)
	}
}

// wasFreed reports whether an address in no region is known to have been in one.
func (s *Sim) wasFreed(addr uint64) bool {
	return isDeviceAddress(addr) || slices.ContainsFunc(s.quarantine, func(r *region) bool {
		return r.base <= addr && addr < r.end()
	})
}

// span is a checked range of a region.
type span struct {
	*region
	offset, length int
}

func (p span) bytes() []byte { return p.region.bytes()[p.offset:][:p.length:p.length] }

// span checks a range that a copy or fill in x is given.
func (s *Sim) span(x *context, addr, length uint64) (span, error) {
	r := s.regionAt(addr)
	switch {
	case r == nil && s.wasFreed(addr), r != nil && r.freeQueued:
		return span{}, s.violate(cu.ErrorInvalidValue, "address %#x was freed, or lies past the end of an allocation", addr)
	case r == nil:
		return span{}, s.violate(cu.ErrorInvalidValue, "address %#x is in no allocation", addr)
	case length > s.reach(r, x)-addr:
		return span{}, s.violate(cu.ErrorInvalidValue, "%d bytes at offset %d run past the end of %v", length, addr-r.base, r)
	case r.mapping != nil && !r.mapping.devices[x.dev] && !r.mapping.devices[r.dev]:
		return span{}, s.violate(cu.ErrorInvalidValue, "device %d was not given access to %v", x.dev.ordinal, r)
	}
	return span{r, int(addr - r.base), int(length)}, nil
}

// reachable reports whether kernels in x may touch the region.
func (r *region) reachable(x *context) bool {
	switch r.kind {
	case deviceMemory, globalMemory, kernelHeapMemory:
		return r.ctx == x || x.peers[r.ctx]
	case poolMemory, importedMemory: // a handle is mapped only for the context that opened it
		return r.ctx == x
	case mappedMemory:
		return r.mapping.devices[x.dev]
	}
	return true
}
