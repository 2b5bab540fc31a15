// Package launch supports the Go files that cudagen writes. Programs call the
// functions in those files, and have no need of this package themselves.
//
// Users commit those files, so all that they call here keeps its meaning, down to the
// sizes at which a [Call] chooses a kernel's fast entry point.
package launch

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/kernel"
)

// FormatV1 describes a package's kernels, in the first version of cudagen's output.
// The version covers [Image], [Kernel] and [Site], and how the PTX takes its
// parameters and reports a panic. A later one will be another type, so that an old
// file keeps working and a new file does not compile against a release that is too
// old for it.
type FormatV1 struct {
	Images  []Image
	Kernels []Kernel
	Sites   []Site // indexed by the number that a panicking thread records
}

// Image is PTX that is loaded as one module.
type Image struct {
	Capability int // the least compute capability, such as 80 for 8.0
	PTX        string
}

// Kernel describes one kernel.
type Kernel struct {
	Name  string // as in the source
	Image int    // its index among the images
	Block [3]int // the declared size of a block, or zero

	// Entry is its name in the PTX. FastEntry, which a kernel in CUDA C does not
	// have, is the same kernel for launches whose sizes fit 32-bit arithmetic.
	Entry, FastEntry string
}

// Site is a place where a kernel can panic. Text has placeholders such as {x} for
// the numbers in the panic record.
type Site struct {
	File string
	Line int
	Text string
}

// Module is a package's kernels. It loads them once for each device, which then
// owns them.
type Module struct {
	format   FormatV1
	firstTag uint64 // the kernels' panic tags count up from this
	ops      []string
	loaded   core.PerDevice[loadedModule]
}

type loadedModule struct {
	mu      sync.Mutex
	images  []*driver.Module
	kernels []atomic.Pointer[entries]
}

type entries struct{ general, fast *driver.Kernel }

// NewV1 returns the module that f describes. It loads nothing.
func NewV1(f FormatV1) *Module {
	m := &Module{format: f, loaded: core.NewPerDevice(func(*core.Device) (*loadedModule, error) {
		return &loadedModule{
			images:  make([]*driver.Module, len(f.Images)),
			kernels: make([]atomic.Pointer[entries], len(f.Kernels)),
		}, nil
	})}
	for _, k := range f.Kernels {
		m.ops = append(m.ops, "launch "+k.Name)
	}
	register(m)
	return m
}

// Load loads all the kernels that dev can run.
func (m *Module) Load(dev *driver.Device) error {
	const op = "load kernels"
	d := bridge.CoreDevice(dev)
	if err := d.Check(op); err != nil {
		return err
	}
	for i := range m.format.Kernels {
		if _, err := m.entries(d, i); err != nil && !errors.As(err, new(tooOldError)) {
			return cudaerr.Wrap(op, err)
		}
	}
	return nil
}

// tooOldError says that a kernel needs a newer GPU.
type tooOldError struct{ error }

func (e tooOldError) Unwrap() error { return e.error }

// loadedEntries returns a kernel's entry points on d, or nil if they have yet to be loaded.
func (m *Module) loadedEntries(d *core.Device, index int) *entries {
	if l := m.loaded.Peek(d); l != nil {
		return l.kernels[index].Load()
	}
	return nil
}

// entries returns a kernel's entry points on d, and loads its image if need be.
func (m *Module) entries(d *core.Device, index int) (*entries, error) {
	l, err := m.loaded.Get(d)
	if err != nil {
		return nil, err
	}
	if e := l.kernels[index].Load(); e != nil {
		return e, nil
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	k := &m.format.Kernels[index]
	if l.images[k.Image] == nil {
		if l.images[k.Image], err = m.format.Images[k.Image].load(bridge.PublicDevice(d)); err != nil {
			return nil, err
		}
	}
	e := new(entries)
	if e.general, err = l.images[k.Image].Kernel(k.Entry); err != nil {
		return nil, err
	}
	if e.fast = e.general; k.FastEntry != "" {
		if e.fast, err = l.images[k.Image].Kernel(k.FastEntry); err != nil {
			return nil, err
		}
		if err := d.ReservePanicRecords(); err != nil {
			return nil, err
		}
	}
	l.kernels[index].Store(e)
	return e, nil
}

func (image *Image) load(dev *driver.Device) (*driver.Module, error) {
	info, err := dev.Info()
	if err != nil {
		return nil, err
	}
	if major, minor := image.Capability/10, image.Capability%10; !info.Capability.AtLeast(major, minor) {
		return nil, tooOldError{cudaerr.Unsupported("the kernel needs compute capability %d.%d, and this GPU has %v", major, minor, info.Capability)}
	}
	return dev.LoadModule([]byte(image.PTX))
}

// Run is [kernel.Run] for the kernel with the given index.
func (m *Module) Run(index int, config driver.LaunchConfig, body func(*kernel.Batch)) error {
	k := &m.format.Kernels[index]
	if err := k.chooseBlock(&config.Block); err != nil {
		return cudaerr.Wrap("run "+k.Name, err)
	}
	return kernel.Run(k.Name, config, body)
}

// chooseBlock sets a zero block to the one that the kernel declares, and refuses any other.
func (k *Kernel) chooseBlock(b *driver.Dim) error {
	declared := driver.Dim{X: k.Block[0], Y: k.Block[1], Z: k.Block[2]}
	switch {
	case *b == driver.Dim{}:
		*b = declared
	case declared != driver.Dim{} && declared != driver.Dim{X: b.X, Y: max(b.Y, 1), Z: max(b.Z, 1)}:
		return cudaerr.Invalid("the block is %v, and the kernel declares %v", *b, declared)
	}
	return nil
}
