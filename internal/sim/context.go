package sim

import (
	"bytes"
	"runtime"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
)

// context is a device's primary context, from its first retain to its last
// release. Retaining it again makes a new one, with a new handle.
type context struct {
	handle cu.Context
	dev    *device
	refs   int
	peers  map[*context]bool
	pools  []*pool

	heapUsed uint64 // bytes, by the malloc of kernels

	legacy *stream          // the default stream, made on first use
	busy   map[*stream]bool // streams with queued work, destroyed ones included

	err     error         // sticky
	faulted chan struct{} // closed once err is set
}

// fail faults the context, so that every later call returns err. The first fault wins.
func (x *context) fail(err error) {
	if x.err == nil {
		x.err = err
		close(x.faulted)
	}
}

func (s *Sim) context(c cu.Context) (*context, error) {
	if c == 0 {
		return nil, s.violate(cu.ErrorInvalidValue, "the context is null")
	}
	for _, d := range s.devices {
		if d.primary != nil && d.primary.handle == c {
			return d.primary, nil
		}
	}
	return nil, s.violate(cu.ErrorContextIsDestroyed, "context %#x was released, or is not this simulator's", uintptr(c))
}

// DevicePrimaryCtxRetain implements [calls.Devices].
func (s *Sim) DevicePrimaryCtxRetain(dev cu.Device) (cu.Context, error) {
	d, err := s.enterDevice("cuDevicePrimaryCtxRetain", dev)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if d.fault != nil {
		return 0, d.fault
	}
	if d.primary == nil {
		d.primary = &context{
			handle: cu.Context(newHandle()), dev: d,
			peers: map[*context]bool{}, busy: map[*stream]bool{}, faulted: make(chan struct{}),
		}
	}
	d.primary.refs++
	return d.primary.handle, nil
}

// DevicePrimaryCtxRelease implements [calls.Devices]. The last release waits for
// queued work, then destroys all that was made in the context.
func (s *Sim) DevicePrimaryCtxRelease(dev cu.Device) error {
	d, err := s.enterDevice("cuDevicePrimaryCtxRelease", dev)
	defer s.leave()
	if err != nil {
		return err
	}
	x := d.primary
	if x == nil || x.refs == 0 {
		return s.violate(cu.ErrorInvalidContext, "the context of device %d is not retained", d.ordinal)
	}
	x.refs--
	for x.refs == 0 && x.err == nil && len(x.busy) > 0 {
		for st := range x.busy {
			_ = s.await(st.last()) // a fault ends the loop
			break
		}
	}
	if x.refs == 0 && d.primary == x {
		s.destroyContext(x)
	}
	return nil
}

func (s *Sim) destroyContext(x *context) {
	remaining := &s.leaked
	if x.err != nil {
		remaining, x.dev.fault = new(Objects), x.err
	}
	x.fail(cu.ErrorContextIsDestroyed)
	x.dev.primary = nil
	for _, r := range slices.Clone(s.regions) {
		if r.ctx == x {
			r.count(remaining)
			s.dropRegion(r)
		}
	}
	for h, o := range s.objects {
		if o.owner() == x {
			o.count(remaining)
			s.remove(h)
		}
	}
}

// CtxEnablePeerAccess implements [calls.Devices].
func (s *Sim) CtxEnablePeerAccess(c, peer cu.Context) error {
	x, err := s.enter("cuCtxEnablePeerAccess", c)
	defer s.leave()
	if err != nil {
		return err
	}
	y, err := s.context(peer)
	switch {
	case err != nil:
		return err
	case x == y || s.cfg.NoPeerAccess:
		return cu.ErrorPeerAccessUnsupported
	case x.peers[y]:
		return cu.ErrorPeerAccessAlreadyEnabled
	}
	x.peers[y] = true
	return nil
}

// The range of stream priorities. Lower numbers run first.
const leastPriority, greatestPriority = 0, -5

// CtxGetStreamPriorityRange implements [calls.Devices].
func (s *Sim) CtxGetStreamPriorityRange(c cu.Context) (least, greatest int, err error) {
	_, err = s.enter("cuCtxGetStreamPriorityRange", c)
	defer s.leave()
	if err != nil {
		return 0, 0, err
	}
	return leastPriority, greatestPriority, nil
}

// CtxPushCurrent implements [calls.Devices].
func (s *Sim) CtxPushCurrent(c cu.Context) error {
	_, err := s.enterEvenIfFaulted("cuCtxPushCurrent", c)
	defer s.leave()
	if err == nil {
		t := thread()
		s.current[t] = append(s.current[t], c)
	}
	return err
}

// CtxPopCurrent implements [calls.Devices].
func (s *Sim) CtxPopCurrent() (cu.Context, error) {
	err := s.begin("cuCtxPopCurrent")
	defer s.leave()
	if err != nil {
		return 0, err
	}
	t := thread()
	stack := s.current[t]
	if len(stack) == 0 {
		return 0, s.violate(cu.ErrorInvalidContext, "this thread has no context to pop")
	}
	top := len(stack) - 1
	if s.current[t] = stack[:top]; top == 0 {
		delete(s.current, t)
	}
	return stack[top], nil
}

// thread identifies the calling thread. The caller has locked its goroutine to the
// thread, so the goroutine's number, which every platform has, identifies it too.
func thread() string {
	var buf [40]byte
	name, _, _ := bytes.Cut(buf[:runtime.Stack(buf[:], false)], []byte(" ["))
	return string(name)
}
