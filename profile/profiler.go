package profile

import (
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Profiler watches one GPU, through every Device that this process has open on it. Its
// methods are safe from any goroutine.
type Profiler struct {
	dev       *core.Device
	gpu       string // its name
	simulated bool
	hook      *core.Hook

	stacks    stackTable
	buffers   bufferTable
	recording atomic.Pointer[Recording] // the one that has not been stopped, or nil

	mu     sync.Mutex // held while a recording starts
	closed bool
	latest *Recording // which may still be releasing its events
}

// New starts noting the Go stack that allocates each buffer on dev's GPU. Call it early:
// older buffers have no stack. A GPU has at most one Profiler. The caller closes it, or leaves
// that to the device.
func New(dev *driver.Device) (*Profiler, error) {
	const op = "start profiler"
	d := bridge.CoreDevice(dev)
	if err := d.Enter(op); err != nil {
		return nil, err
	}
	defer d.Leave()
	info, err := dev.Info()
	if err != nil {
		return nil, cudaerr.Wrap(op, err)
	}
	p := &Profiler{dev: d, gpu: info.Name, simulated: dev.Simulated()}
	remove, err := d.SetObserver((*observer)(p))
	if err != nil {
		return nil, cudaerr.Wrap(op, err)
	}
	p.hook = d.OnClose(core.Caches, func() error {
		remove()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.closed = true
		if p.latest != nil {
			p.latest.stopNow()
		}
		return nil
	})
	return p, nil
}

// Close stops the profiler, and a recording that is running. The recording can still be
// written, with the work that had finished.
func (p *Profiler) Close() error {
	if p == nil || p.hook == nil {
		return cudaerr.Wrap("close profiler", errNoProfiler)
	}
	return p.hook.Run()
}

var errNoProfiler = cudaerr.Invalid("the profiler is nil or did not come from New")

func (p *Profiler) check(op string) error {
	if p == nil || p.hook == nil {
		return cudaerr.Wrap(op, errNoProfiler)
	}
	if p.dev.Observer() != (*observer)(p) {
		return cudaerr.Wrap(op, cudaerr.Closed("profiler"))
	}
	return p.dev.Check(op)
}

// describeGPU returns the line that names the GPU in every output.
func (p *Profiler) describeGPU() string {
	if p.simulated {
		return "SIMULATED GPU: these figures say nothing about a real one"
	}
	return p.gpu
}

// observer is a Profiler with the methods of [core.Observer], which are not for users.
type observer Profiler

func (o *observer) BufferMade(b *core.Object)     { o.buffers.add(b, o.stacks.callers()) }
func (o *observer) BufferReleased(b *core.Object) { o.buffers.remove(b) }

func (o *observer) Queueing(s *core.Stream, op string) core.Observation {
	r := o.recording.Load()
	if r == nil || s == r.clock.stream {
		return nil
	}
	return &observation{recording: r, stream: s, operation: operation{name: op, stack: o.stacks.callers()}}
}
