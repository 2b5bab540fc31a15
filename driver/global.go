package driver

import (
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/ffi"
)

// Global is a __device__, __constant__ or __managed__ variable, which lasts as
// long as its module. alloc.View makes it a typed buffer. That of a __managed__
// variable is managed memory, which the CPU can reach too.
type Global struct{ ref }

type ref = core.Ref

// Global returns the variable with the given name.
func (m *Module) Global(name string) (g Global, err error) {
	err = m.lookUp("global", name, m.explainMissingVariable, func(t calls.Table, c cu.Context) error {
		addr, size, err := t.ModuleGetGlobal(c, m.handle, name)
		if err != nil {
			return err
		}
		info, err := t.PointerGetAttributes(c, uintptr(addr))
		if err != nil {
			return err
		}
		if info.Managed && info.Host != 0 {
			host := unsafe.Slice((*byte)(ffi.Pointer(info.Host)), size) // the driver's memory, which it says the CPU can reach
			m.addManaged(core.Region{Addr: addr, Size: size, Host: host, AllGPUs: true})
		}
		g.ref = ref(core.NewSpan(&m.object, addr, size))
		return nil
	})
	return g, err
}

func (m *Module) explainMissingVariable(name string) string {
	switch c := m.contents; {
	case c == nil:
		return manglingAdvice
	case c.Relocatable && len(c.Imports) > 0:
		return linkingAdvice(c.Imports)
	default:
		return suggest("variable", name, c.Variables)
	}
}

func (m *Module) addManaged(r core.Region) {
	m.managedMu.Lock()
	defer m.managedMu.Unlock()
	m.managed[r.Addr] = r
}

// ManagedRegion implements [core.VariableOwner].
func (m *moduleOwner) ManagedRegion(addr cu.DevicePtr, size int) (core.Region, bool) {
	m.managedMu.Lock()
	defer m.managedMu.Unlock()
	for _, r := range m.managed {
		if r.Addr <= addr && addr+cu.DevicePtr(size) <= r.Addr+cu.DevicePtr(r.Size) {
			return r, true
		}
	}
	return core.Region{}, false
}
