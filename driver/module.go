package driver

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/codeimage"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Module is loaded GPU code: kernels and their global variables.
type Module struct {
	object   core.Object
	handle   cu.Module
	contents *codeimage.Contents // nil if the image could not be read

	mu      sync.Mutex
	kernels map[string]*Kernel

	managedMu sync.Mutex                   // never held during a driver call
	managed   map[cu.DevicePtr]core.Region // the __managed__ variables that have been looked up
}

// LoadModule loads PTX, a cubin or a fatbin, and keeps no reference to image.
// The caller closes the module, or leaves that to the device. Code that refers
// to functions in other images needs [Device.LinkModule] instead.
//
// PTX may have any line endings, a byte-order mark for UTF-8 or UTF-16, and
// any characters in its comments. A cubin or a fatbin is trusted code: a corrupt
// one can crash the process.
//
// Loading can wait for kernels that are running, so it belongs in start-up.
func (d *Device) LoadModule(image []byte) (m *Module, err error) {
	err = d.core().Call("load module", func(t calls.Table, c cu.Context) error {
		m, err = d.load(t, c, image)
		return err
	})
	return m, err
}

func (d *Device) load(t calls.Table, c cu.Context, data []byte) (*Module, error) {
	image, err := readImage(data)
	if err != nil {
		return nil, err
	}
	info, err := d.Info()
	if err != nil {
		return nil, err
	}
	if err := d.core().ExpectPrintf(image.Data); err != nil {
		return nil, err
	}
	m := &Module{kernels: map[string]*Kernel{}, managed: map[cu.DevicePtr]core.Region{}}
	var log string
	if err := d.core().RetryOutOfMemory(func() (err error) {
		m.handle, log, err = t.ModuleLoadData(c, image.Data)
		return err
	}); err != nil {
		return nil, explainLoad(err, image, log, info)
	}
	m.contents = image.Contents(archOf(info))
	if err := m.object.Track(d.core(), core.Module, (*moduleOwner)(m), core.Mark{}); err != nil {
		return nil, err
	}
	return m, nil
}

type moduleOwner Module

func (m *moduleOwner) Release(after core.Fence) error {
	if err := after.WaitUninterruptibly(); err != nil {
		return err
	}
	t, c := m.object.Device().Calls()
	return t.ModuleUnload(c, m.handle)
}

// with runs fn while the module cannot be unloaded.
func (m *Module) with(op string, fn func(calls.Table, cu.Context) error) error {
	if m == nil {
		return cudaerr.Wrap(op, core.NotCreated(core.Module))
	}
	return m.object.With(op, core.Module, func(d *core.Device) error { return d.Wrap(op, fn(d.Calls())) })
}

// lookUp runs fn, which finds a symbol, as with does. If there is no such symbol,
// it adds what explain says.
func (m *Module) lookUp(what, name string, explain func(name string) string, fn func(calls.Table, cu.Context) error) error {
	return m.with("find "+what+" "+name, func(t calls.Table, c cu.Context) error {
		if name == "" || strings.Contains(name, "\x00") {
			return cudaerr.Invalid("the name %q is empty or holds a zero byte", name)
		}
		// The driver may load a kernel or variable only when it is looked up.
		err := m.object.Device().RetryOutOfMemory(func() error { return fn(t, c) })
		if errors.Is(err, cu.ErrorNotFound) {
			return cudaerr.Explain(err, "%s", explain(name))
		}
		return err
	})
}

// Kernel returns the kernel with the given name. It lasts as long as the module.
func (m *Module) Kernel(name string) (k *Kernel, err error) {
	err = m.lookUp("kernel", name, m.explainMissingKernel, func(t calls.Table, c cu.Context) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if k = m.kernels[name]; k != nil {
			return nil
		}
		if k, err = m.newKernel(t, c, name); err == nil {
			m.kernels[name] = k
		}
		return err
	})
	return k, err
}

func (m *Module) explainMissingKernel(name string) string {
	c := m.contents
	if c == nil {
		return manglingAdvice
	}
	switch _, inImage := c.Kernels[name]; {
	case !inImage:
		return suggest("kernel", name, slices.Collect(maps.Keys(c.Kernels)))
	case c.Relocatable && len(c.Imports) > 0:
		return linkingAdvice(c.Imports)
	}
	return "the image has this kernel"
}

// KernelNames returns the names of the module's kernels, sorted. They are read
// from the image, so the error matches [errors.ErrUnsupported] for one in a
// format that is newer than this package.
func (m *Module) KernelNames() (names []string, err error) {
	err = m.with("list kernels", func(calls.Table, cu.Context) error {
		if m.contents == nil {
			return cudaerr.Unsupported("the format of the module's image is not known")
		}
		names = slices.Sorted(maps.Keys(m.contents.Kernels))
		return nil
	})
	return names, err
}

// Close waits for the module's queued kernels and unloads it. If a graph uses
// it, that is put off until the graph is closed.
func (m *Module) Close() error {
	if m == nil || m.object.Device() == nil {
		return cudaerr.Wrap("close module", core.NotCreated(core.Module))
	}
	return m.object.Close()
}
