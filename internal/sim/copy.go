package sim

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// store copies src to the span. One aligned word goes to the host atomically,
// because that is how a stream sets a flag that the host polls.
func (p span) store(src []byte) {
	dst := p.bytes()
	word := unsafe.Pointer(unsafe.SliceData(dst))
	switch n := len(dst); {
	case p.kind < managedMemory || uintptr(word)%uintptr(n) != 0:
		copy(dst, src)
	case n == 4:
		atomic.StoreUint32((*uint32)(word), binary.NativeEndian.Uint32(src))
	case n == 8:
		atomic.StoreUint64((*uint64)(word), binary.NativeEndian.Uint64(src))
	default:
		copy(dst, src)
	}
}

// regionsOf lists the regions under the spans, which may run over adjoining mappings.
func (s *Sim) regionsOf(spans ...span) (regions []*region) {
	for _, p := range spans {
		end := p.base + uint64(p.offset+p.length)
		for r := p.region; r != nil; r = s.regionAt(r.end()) {
			if regions = append(regions, r); r.end() >= end {
				break
			}
		}
	}
	return regions
}

// queueCopy queues a copy between two addresses that the driver knows.
func (s *Sim) queueCopy(x *context, st *stream, dst, src uint64, size int) error {
	to, err := s.span(x, dst, uint64(size))
	if err != nil {
		return err
	}
	from, err := s.span(x, src, uint64(size))
	if err != nil {
		return err
	}
	if err := s.checkPlainCopy(x, to, from); err != nil {
		return err
	}
	if dst != src && dst < src+uint64(size) && src < dst+uint64(size) {
		return s.violate(cu.ErrorInvalidValue, "source and destination overlap in %v", to.region)
	}
	err = s.submit(st, &work{what: s.call, regions: s.regionsOf(to, from), run: func(*op) error {
		to.store(from.bytes())
		return nil
	}})
	if err == nil && to.kind > managedMemory && from.kind > managedMemory && st.capture == nil {
		return s.drain(st) // the driver finishes a copy within host memory before it returns
	}
	return err
}

// MemcpyAsync implements [calls.Copies].
func (s *Sim) MemcpyAsync(c cu.Context, dst, src cu.DevicePtr, size int, h cu.Stream) error {
	x, st, err := s.enterCopy("cuMemcpyAsync", c, h)
	defer s.leave()
	if err != nil || size == 0 {
		return err
	}
	return s.queueCopy(x, st, uint64(dst), uint64(src), size)
}

// isDriverMemory reports whether host memory is, or recently was, allocated or registered by the driver.
func (s *Sim) isDriverMemory(mem []byte) bool {
	return s.regionAt(addressOf(mem)) != nil || s.wasFreed(addressOf(mem))
}

// pageableSpan checks the device's side of a copy whose other side is pageable.
func (s *Sim) pageableSpan(x *context, st *stream, p cu.DevicePtr, size int) (span, error) {
	if st.capture != nil {
		st.capture.invalid = true
		return span{}, s.violate(cu.ErrorStreamCaptureUnsupported, "a graph would keep the address of pageable memory")
	}
	mem, err := s.span(x, uint64(p), uint64(size))
	if err != nil {
		return span{}, err
	}
	return mem, s.checkPlainCopy(x, mem, mem)
}

// stagesPageable is false if the GPU can reach pageable memory directly. The
// simulator then delays the copy for as long as the driver would be allowed to.
func (st *stream) stagesPageable() bool {
	return !st.ctx.dev.has(cu.DeviceAttributePageableMemoryAccessUsesHostPageTables)
}

// MemcpyHtoDAsync implements [calls.Copies].
func (s *Sim) MemcpyHtoDAsync(c cu.Context, dst cu.DevicePtr, src []byte, h cu.Stream) error {
	x, st, err := s.enterCopy("cuMemcpyHtoDAsync", c, h)
	defer s.leave()
	if err != nil || len(src) == 0 {
		return err
	}
	if s.isDriverMemory(src) {
		return s.queueCopy(x, st, uint64(dst), addressOf(src), len(src))
	}
	to, err := s.pageableSpan(x, st, dst, len(src))
	if err != nil {
		return err
	}
	staged := src
	if st.stagesPageable() {
		if len(src) > calls.InlineCopy {
			if err := s.drain(st); err != nil {
				return err
			}
		}
		s.unlocked(func() { staged = bytes.Clone(src) })
	}
	return s.submit(st, &work{what: s.call, regions: s.regionsOf(to), run: func(*op) error {
		to.store(staged)
		return nil
	}})
}

// MemcpyDtoHAsync implements [calls.Copies].
func (s *Sim) MemcpyDtoHAsync(c cu.Context, dst []byte, src cu.DevicePtr, h cu.Stream) error {
	x, st, err := s.enterCopy("cuMemcpyDtoHAsync", c, h)
	defer s.leave()
	if err != nil || len(dst) == 0 {
		return err
	}
	if s.isDriverMemory(dst) {
		return s.queueCopy(x, st, addressOf(dst), uint64(src), len(dst))
	}
	from, err := s.pageableSpan(x, st, src, len(dst))
	if err != nil {
		return err
	}
	o := s.enqueue(st, &work{what: s.call, regions: s.regionsOf(from), run: func(*op) error {
		copy(dst, from.bytes())
		return nil
	}}, nil)
	if !st.stagesPageable() {
		return nil
	}
	err = s.await(o)
	for o.running { // another stream's fault ended the wait, but dst is still being written
		s.stopped.Wait()
	}
	o.ran.Load()
	return err
}

// rows checks height rows of width bytes, and returns the span from the first to the last.
func (s *Sim) rows(x *context, p cu.DevicePtr, pitch, width, height int) (span, error) {
	if width < 0 || height < 0 || height > 1 && (pitch < width || pitch > x.dev.attrs[cu.DeviceAttributeMaxPitch]) {
		return span{}, cu.ErrorInvalidValue
	}
	return s.span(x, uint64(p), extent(height-1, pitch, width))
}

// extent is n*size + extra, or the largest length if that overflows.
func extent(n, size, extra int) uint64 {
	high, low := bits.Mul64(uint64(n), uint64(size))
	sum, carry := bits.Add64(low, uint64(extra), 0)
	if high|carry != 0 {
		return math.MaxUint64
	}
	return sum
}

// Memcpy2DAsync implements [calls.Copies].
func (s *Sim) Memcpy2DAsync(c cu.Context, dst cu.DevicePtr, dstPitch int, src cu.DevicePtr, srcPitch, width, height int, h cu.Stream) error {
	x, st, err := s.enterCopy("cuMemcpy2DAsync", c, h)
	defer s.leave()
	if err != nil || width == 0 || height == 0 {
		return err
	}
	if dstPitch != 0 && dstPitch < width || srcPitch != 0 && srcPitch < width {
		return cu.ErrorInvalidValue
	}
	to, err := s.rows(x, dst, dstPitch, width, height)
	if err != nil {
		return err
	}
	from, err := s.rows(x, src, srcPitch, width, height)
	if err != nil {
		return err
	}
	if err := s.checkPlainCopy(x, to, from); err != nil {
		return err
	}
	return s.submitRows(st, to, dstPitch, from, srcPitch, width, height)
}

func (s *Sim) submitRows(st *stream, to span, dstPitch int, from span, srcPitch, width, height int) error {
	return s.submit(st, &work{what: s.call, regions: s.regionsOf(to, from), run: func(*op) error {
		d, b := to.bytes(), from.bytes()
		for y := range height {
			copy(d[y*dstPitch:][:width], b[y*srcPitch:])
		}
		return nil
	}})
}

// MemsetAsync implements [calls.Copies].
func (s *Sim) MemsetAsync(c cu.Context, dst cu.DevicePtr, value uint32, width, count int, h cu.Stream) error {
	st, err := s.enterStream("cuMemsetAsync", c, h)
	defer s.leave()
	switch {
	case err != nil:
		return err
	case width != 1 && width != 2 && width != 4:
		return cu.ErrorInvalidValue
	case count == 0:
		return nil
	case uint64(dst)%uint64(width) != 0:
		return cu.ErrorInvalidValue
	}
	to, err := s.span(st.ctx, uint64(dst), extent(count, width, 0))
	if err != nil {
		return err
	}
	pattern := binary.LittleEndian.AppendUint32(nil, value)[:width]
	return s.submit(st, &work{what: s.call, regions: s.regionsOf(to), run: func(*op) error {
		if to.length <= 8 {
			to.store(bytes.Repeat(pattern, count))
		} else {
			fill(to.bytes(), pattern)
		}
		return nil
	}})
}

// MemsetD2D32Async implements [calls.Copies].
func (s *Sim) MemsetD2D32Async(c cu.Context, dst cu.DevicePtr, pitch int, value uint32, count, height int, h cu.Stream) error {
	st, err := s.enterStream("cuMemsetD2D32Async", c, h)
	defer s.leave()
	if err != nil || count == 0 || height == 0 {
		return err
	}
	if dst%4 != 0 || height > 1 && pitch%4 != 0 || count < 0 || count > math.MaxInt/4 {
		return cu.ErrorInvalidValue
	}
	to, err := s.rows(st.ctx, dst, pitch, 4*count, height)
	if err != nil {
		return err
	}
	pattern := binary.LittleEndian.AppendUint32(nil, value)
	return s.submit(st, &work{what: s.call, regions: s.regionsOf(to), run: func(*op) error {
		d := to.bytes()
		for y := range height {
			fill(d[y*pitch:][:4*count], pattern)
		}
		return nil
	}})
}
