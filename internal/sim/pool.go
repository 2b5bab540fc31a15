package sim

import (
	"math"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
)

// pool tracks the sizes that a pool of the driver's stream-ordered allocator would
// report. It never reuses memory, so that a stale pointer is caught.
type pool struct {
	owned
	dev       *device
	threshold int64

	reserved  int64 // taken from the device
	used      int64 // allocated, with no free queued
	held      int64 // allocated, or freed by work that has not run
	destroyed bool

	defaultHandle cu.MemoryPool // set if it is the device's default pool, which nobody destroys
}

func (p *pool) count(n *Objects) { n.Pools += flag(p.defaultHandle == 0) }

// discard keeps what is still allocated until it is freed, as the driver does.
func (p *pool) discard(*Sim) {
	p.destroyed = true
	p.ctx.pools = slices.DeleteFunc(p.ctx.pools, func(q *pool) bool { return q == p })
	p.trim(0)
}

func (p *pool) trim(keep int64) {
	if keep >= p.reserved {
		return
	}
	keep = min(roundUp(max(keep, p.held), granularity), p.reserved)
	p.dev.used -= p.reserved - keep
	p.reserved = keep
}

// MemPoolCreate implements [calls.Pools].
func (s *Sim) MemPoolCreate(c cu.Context, dev cu.Device, releaseThreshold uint64) (cu.MemoryPool, error) {
	x, err := s.enter("cuMemPoolCreate", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	d, err := s.device(int(dev))
	switch {
	case err != nil:
		return 0, cu.ErrorInvalidValue
	case !d.has(cu.DeviceAttributeMemoryPoolsSupported):
		return 0, cu.ErrorNotSupported
	case d != x.dev:
		return 0, s.violate(cu.ErrorInvalidContext, "a pool for device %d is made in the context of device %d", d.ordinal, x.dev.ordinal)
	}
	p := &pool{owned: owned{x}, dev: d, threshold: int64(min(releaseThreshold, math.MaxInt64))}
	x.pools = append(x.pools, p)
	return cu.MemoryPool(s.add(p)), nil
}

// DeviceGetMemPool implements [calls.Devices]. The pool keeps all that is freed to
// it, as other libraries have it do.
func (s *Sim) DeviceGetMemPool(dev cu.Device) (cu.MemoryPool, error) {
	d, err := s.enterDevice("cuDeviceGetMemPool", dev)
	defer s.leave()
	switch {
	case err != nil:
		return 0, err
	case !d.has(cu.DeviceAttributeMemoryPoolsSupported):
		return 0, cu.ErrorNotSupported
	case d.primary == nil:
		return 0, s.violate(cu.ErrorInvalidContext, "the context of device %d is not retained", d.ordinal)
	}
	x := d.primary
	if x.defaultPool() == nil {
		p := &pool{owned: owned{x}, dev: d, threshold: math.MaxInt64}
		p.defaultHandle = cu.MemoryPool(s.add(p))
		x.pools = append(x.pools, p)
	}
	return x.defaultPool().defaultHandle, nil
}

func (x *context) defaultPool() *pool {
	for _, p := range x.pools {
		if p.defaultHandle != 0 {
			return p
		}
	}
	return nil
}

// MemPoolDestroy implements [calls.Pools].
func (s *Sim) MemPoolDestroy(c cu.Context, h cu.MemoryPool) error {
	return destroy[*pool](s, "cuMemPoolDestroy", c, "pool", uintptr(h))
}

// MemPoolTrimTo implements [calls.Pools].
func (s *Sim) MemPoolTrimTo(c cu.Context, h cu.MemoryPool, keep int) error {
	p, err := enterWith[*pool](s, "cuMemPoolTrimTo", c, "pool", uintptr(h))
	defer s.leave()
	if err == nil && keep >= 0 {
		p.trim(int64(keep))
	}
	return err
}

// MemPoolUsage implements [calls.Pools].
func (s *Sim) MemPoolUsage(c cu.Context, h cu.MemoryPool) (reserved, used int64, err error) {
	p, err := enterWith[*pool](s, "cuMemPoolUsage", c, "pool", uintptr(h))
	defer s.leave()
	if err != nil {
		return 0, 0, err
	}
	return p.reserved, p.used, nil
}

// refuseCapture fails a captured allocation or free, for which the driver would add a graph node.
func (s *Sim) refuseCapture(st *stream) error {
	st.capture.invalid = true
	return s.violate(cu.ErrorStreamCaptureUnsupported, "graphs that allocate or free memory are not simulated")
}

// MemAllocFromPoolAsync implements [calls.Pools].
func (s *Sim) MemAllocFromPoolAsync(c cu.Context, size int, h cu.MemoryPool, hs cu.Stream) (cu.DevicePtr, error) {
	st, err := s.enterStream("cuMemAllocFromPoolAsync", c, hs)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	p, err := find[*pool](s, st.ctx, "pool", uintptr(h))
	n := int64(size)
	switch {
	case err != nil || size == 0:
		return 0, err
	case st.capture != nil:
		return 0, s.refuseCapture(st)
	case n < 0 || n > s.cfg.Memory:
		return 0, cu.ErrorOutOfMemory
	}
	if more := roundUp(p.used+n, granularity) - p.reserved; more > 0 {
		if err := charge(&p.dev.used, s.cfg.Memory, more); err != nil {
			return 0, err
		}
		p.reserved += more
	}
	r, err := s.allocate(poolMemory, st.ctx, size)
	if err != nil {
		return 0, err
	}
	p.used += n
	p.held += n
	r.pool, r.allocOp = p, s.enqueue(st, &work{what: s.call}, nil)
	r.returnToBudget = func() {
		if !r.freeQueued {
			p.used -= n
		}
		if p.held -= n; p.destroyed {
			p.trim(0)
		}
	}
	return cu.DevicePtr(r.base), nil
}

// MemFreeAsync implements [calls.Pools]. It takes memory from MemAlloc too.
func (s *Sim) MemFreeAsync(c cu.Context, p cu.DevicePtr, hs cu.Stream) error {
	st, err := s.enterStream("cuMemFreeAsync", c, hs)
	defer s.leave()
	switch {
	case err != nil || p == 0:
		return err
	case !st.ctx.dev.has(cu.DeviceAttributeMemoryPoolsSupported):
		return cu.ErrorNotSupported
	}
	r, err := s.allocation(uint64(p), poolMemory, deviceMemory)
	if err != nil {
		return err
	}
	if st.capture != nil {
		return s.refuseCapture(st)
	}
	r.freeQueued = true
	if r.pool != nil {
		r.pool.used -= int64(r.size)
	}
	call := s.call
	s.enqueue(st, &work{what: call, retire: func() {
		if st.ctx.err != nil {
			s.dropRegion(r)
			return
		}
		s.call = call
		_ = s.free(r) // the call has already returned, so a mistake shows only as a violation
	}}, nil)
	return nil
}
