package sim

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// enterCopy is enterStream for a copy, whose stream may be another context's.
func (s *Sim) enterCopy(call string, c cu.Context, h cu.Stream) (*context, *stream, error) {
	x, err := s.enter(call, c)
	if err != nil {
		return nil, nil, err
	}
	owner := x
	if other, ok := s.objects[uintptr(h)].(*stream); ok {
		owner = other.ctx
	}
	st, err := s.stream(owner, h)
	if err == nil {
		err = owner.err
	}
	return x, st, err
}

// virtual reports whether the memory belongs to a device, and to no context.
func (r *region) virtual() bool { return r.kind == poolMemory || r.kind == mappedMemory }

// checkPlainCopy refuses what only a peer copy, or another context, can do. The
// driver cannot tell from the address which context maps virtual memory.
func (s *Sim) checkPlainCopy(x *context, to, from span) error {
	for _, p := range [][2]span{{to, from}, {from, to}} {
		switch mem, other := p[0], p[1]; {
		case !mem.virtual():
		case mem.dev != x.dev:
			return s.violate(cu.ErrorInvalidValue, "%v is of device %d, but the context of device %d is current", mem.region, mem.dev.ordinal, x.dev.ordinal)
		case other.dev != x.dev && !other.hostVisible():
			return s.violate(cu.ErrorInvalidValue, "copying between %v and the memory of device %d needs a peer copy", mem.region, other.dev.ordinal)
		}
	}
	return nil
}

// peerRows checks one side of a peer copy.
func (s *Sim) peerRows(st *stream, side calls.PeerRows, width, height int) (span, error) {
	if st.capture != nil {
		return span{}, st.capture.invalidate(cu.ErrorStreamCaptureUnsupported)
	}
	x, err := s.context(side.Context)
	if err != nil {
		return span{}, err
	}
	mem, err := s.rows(x, side.Addr, side.Pitch, width, height)
	if err == nil && mem.dev != x.dev {
		return span{}, s.violate(cu.ErrorInvalidValue, "%v is of device %d, not of the context given", mem.region, mem.dev.ordinal)
	}
	return mem, err
}

// MemcpyPeerAsync implements [calls.Copies].
func (s *Sim) MemcpyPeerAsync(c cu.Context, dst cu.DevicePtr, dstCtx cu.Context, src cu.DevicePtr, srcCtx cu.Context, size int, h cu.Stream) error {
	return s.peerCopy("cuMemcpyPeerAsync", c, calls.PeerRows{Context: dstCtx, Addr: dst}, calls.PeerRows{Context: srcCtx, Addr: src}, size, 1, h)
}

// Memcpy3DPeerAsync implements [calls.Copies].
func (s *Sim) Memcpy3DPeerAsync(c cu.Context, dst, src calls.PeerRows, width, height int, h cu.Stream) error {
	return s.peerCopy("cuMemcpy3DPeerAsync", c, dst, src, width, height, h)
}

func (s *Sim) peerCopy(call string, c cu.Context, dst, src calls.PeerRows, width, height int, h cu.Stream) error {
	_, st, err := s.enterCopy(call, c, h)
	defer s.leave()
	if err != nil || width == 0 || height == 0 {
		return err
	}
	to, err := s.peerRows(st, dst, width, height)
	if err != nil {
		return err
	}
	from, err := s.peerRows(st, src, width, height)
	if err != nil {
		return err
	}
	return s.submitRows(st, to, dst.Pitch, from, src.Pitch, width, height)
}
