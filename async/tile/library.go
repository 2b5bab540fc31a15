package tile

import (
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// Preload loads the kernels of the ready operations, which last until dev is closed.
//
// Calling it is optional: an operation loads what it needs. But loading compiles
// PTX, unless the driver has the result in its cache, and can wait for kernels
// that are running, so a server may prefer to do it at start-up.
func Preload(dev *driver.Device) error {
	const op = "load tile kernels"
	if err := bridge.CoreDevice(dev).Check(op); err != nil {
		return err
	}
	l, err := libraries.Get(bridge.CoreDevice(dev))
	for path := range tk.Paths {
		if err == nil && l.arch >= path.Arch() {
			err = l.load(path)
		}
	}
	return cudaerr.Wrap(op, err)
}

// library is the kernels on one device. The device closes their modules.
type library struct {
	dev  *core.Device
	arch int // 10*major + minor

	mu      sync.Mutex
	loaded  [tk.Paths]atomic.Bool
	kernels [len(tk.All)]*driver.Kernel
}

var libraries = core.NewPerDevice(func(dev *core.Device) (*library, error) {
	info, err := bridge.PublicDevice(dev).Info()
	return &library{dev: dev, arch: 10*info.Capability.Major + info.Capability.Minor}, err
})

func (l *library) load(path tk.Path) error {
	if l.loaded[path].Load() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loaded[path].Load() {
		return nil
	}
	module, err := bridge.PublicDevice(l.dev).LoadModule([]byte(path.PTX(l.arch)))
	if err != nil {
		return err
	}
	for i := range tk.All {
		if k := &tk.All[i]; k.Path == path {
			if l.kernels[i], err = module.Kernel(k.Name()); err != nil {
				_ = module.Close() // report the first error
				return err
			}
		}
	}
	l.loaded[path].Store(true)
	return nil
}

// fastest is each task's best path where it is possible. A copy or a reduction
// reads each byte once, so it gains nothing from passing through shared memory.
var fastest = [...]tk.Path{
	tk.Copy: tk.Plain, tk.Reduce: tk.Plain,
	tk.Transpose: tk.Pipelined, tk.TransposeUnaligned: tk.Pipelined, tk.TransposeNarrow: tk.Plain,
}

// has reports whether there is a kernel for the task, path and width that this GPU can run.
func (o *operation) has(task tk.Task, path tk.Path, width int) bool {
	return o.kernels.arch >= path.Arch() && tk.Find(task, path, width) >= 0
}

// choose returns the best kernel on the paths that the job's layout allows.
func (o *operation) choose(task tk.Task, width int, pipelined, bulk bool) (*tk.Kernel, *driver.Kernel, error) {
	possible := func(path tk.Path) bool {
		return [tk.Paths]bool{true, pipelined, bulk}[path] && o.has(task, path, width)
	}
	path := tk.Plain
	if o.prefer != 0 && possible(o.prefer.internal()) {
		path = o.prefer.internal()
	} else if possible(fastest[task]) {
		path = fastest[task]
	}
	if err := o.kernels.load(path); err != nil {
		return nil, nil, err
	}
	o.pathsUsed[path] = true
	i := tk.Find(task, path, width)
	return &tk.All[i], o.kernels.kernels[i], nil
}
