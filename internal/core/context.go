package core

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gate"
)

// primaryContext is a GPU's primary context, shared by every Device opened on it.
type primaryContext struct {
	gpuID
	gpu    cu.Device
	handle cu.Context
	refs   int // guarded by primaries

	// owner owns what belongs to the context as a whole, such as the staging ring.
	owner  *Device
	fault  atomic.Pointer[error] // the first sticky error
	peers  sync.Map              // set of the *primaryContext whose memory kernels here may use
	poller poller
	caches cacheList

	devices  sync.Map // set of the *Device that are open in it
	observer atomic.Pointer[Observer]

	// gated is the table with its calls passing through gate. The table itself is for
	// queries, which never block, and for callers that gate.TryEnter has admitted.
	gate  *gate.Gate
	gated calls.Table

	backloggedCalls atomic.Int32 // see maxBackloggedCalls

	printf printfFlusher

	freeMu sync.Mutex
	free   []*checkpoint // ready for reuse

	// heldCheckpoints counts those that a stream, perhaps of another context, is about
	// to be made to wait for. Their events must not be destroyed until then.
	heldCheckpoints sync.WaitGroup
}

type gpuID struct {
	table   calls.Table
	ordinal int
}

var primaries = struct {
	sync.Mutex
	open map[gpuID]*primaryContext
}{open: map[gpuID]*primaryContext{}}

// retainPrimary returns the context of a GPU with one more reference.
func retainPrimary(id gpuID) (*primaryContext, error) {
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
		p = &primaryContext{gpuID: id, gpu: gpu, handle: handle, gate: gate.New()}
		p.gated = p.gate.Wrap(id.table)
		p.owner = newDevice(p)
		primaries.open[id] = p
	}
	p.refs++
	primaries.Unlock()
	if raced {
		_ = id.table.DevicePrimaryCtxRelease(gpu) // another goroutine got there first, and has its own reference
	}
	return p, nil
}

// GPU returns the driver's handle of the GPU with an ordinal.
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

func (p *primaryContext) retain() {
	primaries.Lock()
	p.refs++
	primaries.Unlock()
}

func (p *primaryContext) release() error {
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
	errs := []error{p.owner.shutDown()}
	p.heldCheckpoints.Wait()
	for _, c := range p.free {
		errs = append(errs, p.ignoreIfFaulted(p.table.EventDestroy(p.handle, c.event)))
	}
	return errors.Join(append(errs, p.ignoreIfFaulted(p.table.DevicePrimaryCtxRelease(p.gpu)))...)
}

// health returns the first sticky error seen in the context, or nil.
func (p *primaryContext) health() error {
	if e := p.fault.Load(); e != nil {
		return *e
	}
	return nil
}

// noteError wraps an error from the driver. If it is the first sticky one, it also
// becomes the context's health.
func (p *primaryContext) noteError(op string, err error) error {
	if err == nil {
		return nil
	}
	wrapped := cudaerr.Wrap(op, err)
	if p.isSticky(cudaerr.CodeOf(wrapped)) {
		p.fault.CompareAndSwap(nil, &wrapped)
	}
	return wrapped
}

// isSticky is [cudaerr.IsSticky], and asks the driver about the one code that has
// two forms: an external device's error may fail just one call, such as
// cuMemHostRegister, or every call from then on.
func (p *primaryContext) isSticky(code cu.Result) bool {
	if code == cu.ErrorExternalDevice && p.fault.Load() == nil {
		_, _, err := p.table.MemGetInfo(p.handle)
		return errors.Is(err, code)
	}
	return cudaerr.IsSticky(code)
}

// ignoreIfFaulted returns the error of a call that releases something, or nil if
// the context has faulted. Every call fails then, and the driver frees everything
// along with the context.
func (p *primaryContext) ignoreIfFaulted(err error) error {
	if p.noteError("release", err) == nil || p.fault.Load() != nil {
		return nil
	}
	return err
}
