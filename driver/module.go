package driver

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Module is loaded GPU code: kernels and their global variables.
type Module struct {
	object core.Object
	handle cu.Module

	mu      sync.Mutex
	kernels map[string]*Kernel
}

// LoadModule loads PTX, a cubin or a fatbin, and keeps no reference to image.
// The caller closes the module, or leaves that to the device.
//
// Loading can wait for kernels that are running, so it belongs in start-up.
func (d *Device) LoadModule(image []byte) (*Module, error) {
	m := &Module{kernels: map[string]*Kernel{}}
	err := d.core().Call("load module", func(t calls.Table, c cu.Context) error {
		if err := checkImage(image); err != nil {
			return err
		}
		if err := d.core().ExpectPrintf(image); err != nil {
			return err
		}
		terminated := slices.Concat(image, []byte{0})
		var log string
		err := d.core().RetryOutOfMemory(func() (err error) {
			m.handle, log, err = t.ModuleLoadData(c, terminated)
			return err
		})
		if err != nil {
			return d.explainLoad(err, image, log)
		}
		return m.object.Track(d.core(), core.Module, (*moduleOwner)(m), core.Mark{})
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// explainLoad adds what decides whether an image loads.
func (d *Device) explainLoad(err error, image []byte, log string) error {
	facts := "the image is " + describeImage(image)
	if info, infoErr := d.Info(); infoErr == nil {
		facts += fmt.Sprintf("; the GPU is sm_%d%d and its driver supports CUDA %v",
			info.Capability.Major, info.Capability.Minor, info.Driver)
	}
	if log = strings.TrimSpace(log); log != "" {
		facts += "; the JIT compiler says: " + log
	}
	return cudaerr.Explain(err, "%s", facts)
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

// lookUp is with for finding a symbol.
func (m *Module) lookUp(what, name string, fn func(calls.Table, cu.Context) error) error {
	return m.with("find "+what+" "+name, func(t calls.Table, c cu.Context) error {
		if name == "" || strings.Contains(name, "\x00") {
			return cudaerr.Invalid("the name %q is empty or holds a zero byte", name)
		}
		// The driver may load a kernel or variable only when it is looked up.
		err := m.object.Device().RetryOutOfMemory(func() error { return fn(t, c) })
		if errors.Is(err, cu.ErrorNotFound) {
			return cudaerr.Explain(err, `C++ mangles a name unless it is declared extern "C"`)
		}
		return err
	})
}

// Kernel returns the kernel with the given name. It lasts as long as the module.
func (m *Module) Kernel(name string) (k *Kernel, err error) {
	err = m.lookUp("kernel", name, func(t calls.Table, c cu.Context) error {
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

// Global is a __device__ or __constant__ variable, which lasts as long as its
// module. alloc.View makes it a typed buffer.
type Global struct{ ref }

type ref = core.Ref

// Global returns the variable with the given name.
func (m *Module) Global(name string) (g Global, err error) {
	err = m.lookUp("global", name, func(t calls.Table, c cu.Context) error {
		addr, size, err := t.ModuleGetGlobal(c, m.handle, name)
		if err == nil {
			g.ref = ref(core.NewSpan(&m.object, addr, size))
		}
		return err
	})
	return g, err
}

// Close waits for the module's queued kernels and unloads it. If a graph uses
// it, that is put off until the graph is closed.
func (m *Module) Close() error {
	if m == nil || m.object.Device() == nil {
		return cudaerr.Wrap("close module", core.NotCreated(core.Module))
	}
	return m.object.Close()
}
