package core

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// primary is a GPU's primary context, shared by every Device opened on it.
type primary struct {
	gpuID
	gpu    cu.Device
	handle cu.Context
	refs   int // guarded by primaries

	// keeper owns what belongs to the context as a whole, such as the staging ring.
	keeper *Device
	fault  atomic.Pointer[Error]
	peers  sync.Map // set of the *primary whose memory kernels here may use
	poller poller

	recording atomic.Int32 // see recordOn
	crowd     sync.Mutex

	spareMu sync.Mutex
	spare   []*checkpoint
	lent    sync.WaitGroup // checkpoints that a stream, of any context, is being made to wait for
}

type gpuID struct {
	table   calls.Table
	ordinal int
}

var primaries = struct {
	sync.Mutex
	open map[gpuID]*primary
}{open: map[gpuID]*primary{}}

// retainPrimary returns the context of a GPU with one more reference.
func retainPrimary(id gpuID) (*primary, error) {
	primaries.Lock()
	p := primaries.open[id]
	if p != nil {
		p.refs++
	}
	primaries.Unlock()
	if p != nil {
		return p, nil
	}

	// Creating a context takes a good part of a second, so no lock is held.
	gpu, err := GPU(id.table, id.ordinal)
	if err != nil {
		return nil, err
	}
	handle, err := id.table.DevicePrimaryCtxRetain(gpu)
	if err != nil {
		return nil, err
	}

	primaries.Lock()
	p, raced := primaries.open[id]
	if !raced {
		p = &primary{gpuID: id, gpu: gpu, handle: handle}
		p.keeper = newDevice(p)
		primaries.open[id] = p
	}
	p.refs++
	primaries.Unlock()
	if raced {
		_ = id.table.DevicePrimaryCtxRelease(gpu) // the winner's reference keeps the context
	}
	return p, nil
}

// GPU returns the driver's name for an ordinal.
func GPU(t calls.Table, ordinal int) (cu.Device, error) {
	n, err := t.DeviceGetCount()
	if err != nil {
		return 0, err
	}
	if ordinal < 0 || ordinal >= n {
		return 0, fmt.Errorf("no GPU %d among the %d that this process sees: %w", ordinal, n, cu.ErrorInvalidDevice)
	}
	return t.DeviceGet(ordinal)
}

func (p *primary) retain() {
	primaries.Lock()
	p.refs++
	primaries.Unlock()
}

func (p *primary) release() error {
	primaries.Lock()
	p.refs--
	last := p.refs == 0
	if last {
		delete(primaries.open, p.gpuID)
	}
	primaries.Unlock()
	if !last {
		return nil
	}
	errs := []error{p.keeper.shutDown()}
	p.lent.Wait()
	for _, c := range p.spare {
		errs = append(errs, p.unlessLost(p.table.EventDestroy(p.handle, c.event)))
	}
	return errors.Join(append(errs, p.unlessLost(p.table.DevicePrimaryCtxRelease(p.gpu)))...)
}

// health returns the first fatal error seen in the context.
func (p *primary) health() error {
	if e := p.fault.Load(); e != nil {
		return e
	}
	return nil
}

// observe notes err if it is fatal, and returns it.
func (p *primary) observe(op string, err error) error {
	if err == nil {
		return nil
	}
	e := wrap(op, err)
	if fatal(e.Code) {
		p.fault.CompareAndSwap(nil, e)
	}
	return e
}

// unlessLost drops the error of a release in a context that has faulted, where
// every call fails and the driver frees everything with the context.
func (p *primary) unlessLost(err error) error {
	if p.observe("release", err) == nil || p.fault.Load() != nil {
		return nil
	}
	return err
}
