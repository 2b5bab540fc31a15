package sim

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ptx"
)

type module struct {
	owned
	source    *ptx.Checked              // nil for a cubin or fatbin
	storage   map[*ptx.Variable]*region // every .global and .const variable, those in functions too
	globals   map[string]*region        // those declared outside functions, by name
	functions map[string]cu.Function
	queued    int // launches
	unloaded  bool
}

func (*module) count(n *Objects) { n.Modules++ }

func (m *module) discard(s *Sim) {
	m.unloaded = true
	for _, r := range m.storage {
		s.dropRegion(r)
	}
	for _, h := range m.functions {
		delete(s.objects, uintptr(h))
	}
}

// ModuleLoadData implements [calls.Modules].
func (s *Sim) ModuleLoadData(c cu.Context, image []byte) (h cu.Module, log string, err error) {
	x, err := s.enter("cuModuleLoadData", c)
	defer s.leave()
	if err != nil {
		return 0, "", err
	}
	if len(image) == 0 || image[len(image)-1] != 0 {
		return 0, "", s.violate(cu.ErrorInvalidValue, "the image does not end in a zero byte")
	}
	m := &module{owned: owned{x}, storage: map[*ptx.Variable]*region{}, globals: map[string]*region{}, functions: map[string]cu.Function{}}
	if isBinary(image) {
		if arch := cubinArch(image); arch != 0 && (arch/10 != x.dev.arch()/10 || arch > x.dev.arch()) {
			return 0, "", explain(cu.ErrorNoBinaryForGpu, "the cubin is for sm_%d", arch)
		}
		return cu.Module(s.add(m)), "", nil
	}
	s.unlocked(func() { m.source, log, err = s.compile(x.dev, image) })
	if err == nil {
		err = x.err
	}
	if err != nil {
		return 0, log, err
	}
	if err := s.allocateVariables(m); err != nil {
		m.discard(s)
		return 0, "", err
	}
	return cu.Module(s.add(m)), "", nil
}

// isBinary reports whether the image has the header of a cubin or a fatbin.
func isBinary(image []byte) bool {
	const elfHeader, machineCUDA = 64, 190
	const fatHeader, fatMagic = 16, 0xBA55ED50
	le := binary.LittleEndian
	if len(image) > elfHeader && bytes.HasPrefix(image, []byte("\x7fELF")) {
		return le.Uint16(image[18:]) == machineCUDA
	}
	return len(image) > fatHeader && le.Uint32(image) == fatMagic && le.Uint64(image[8:]) < uint64(len(image)-fatHeader)
}

// cubinArch returns the GPU that a binary was compiled for, or 0 for a fatbin.
func cubinArch(image []byte) int {
	const abiVersion, flags = 8, 48 // offsets in the ELF header
	switch {
	case image[0] != 0x7F:
		return 0
	case image[abiVersion] < 8:
		return int(image[flags])
	}
	return int(image[flags+1])
}

// ModuleUnload implements [calls.Modules]. It never waits.
func (s *Sim) ModuleUnload(c cu.Context, h cu.Module) error {
	m, err := enterWith[*module](s, "cuModuleUnload", c, "module", uintptr(h))
	defer s.leave()
	if err != nil {
		return err
	}
	busy := m.queued > 0
	for _, r := range m.storage {
		busy = busy || r.queued > 0
	}
	s.remove(uintptr(h))
	if busy {
		return s.violate(cu.ErrorIllegalState, "module %#x is unloaded while queued work still uses it", uintptr(h))
	}
	return nil
}

// ModuleGetFunction implements [calls.Modules].
func (s *Sim) ModuleGetFunction(c cu.Context, h cu.Module, name string) (cu.Function, error) {
	m, err := enterWith[*module](s, "cuModuleGetFunction", c, "module", uintptr(h))
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if f, ok := m.functions[name]; ok {
		return f, nil
	}
	f := &function{owned: m.owned, module: m, name: name, kernel: s.kernel(name)}
	switch {
	case m.source != nil:
		if f.decl = m.source.Function(name); f.decl == nil || !f.decl.Kernel || f.decl.Body == nil {
			return 0, cu.ErrorNotFound
		}
		f.entry = newEntry(m.source, f.decl)
	case f.kernel == nil:
		return 0, explain(cu.ErrorNotFound, noMachineCode, name)
	default:
		f.entry = &entry{params: f.kernel.layout()}
	}
	if f.kernel != nil {
		if have, want := sizes(f.kernel.layout()), sizes(f.params); !slices.Equal(have, want) {
			return 0, s.violate(cu.ErrorInvalidValue, "the Go function for kernel %s has parameters of %v bytes, but its PTX has %v", name, have, want)
		}
	}
	f.attrs = f.defaultAttributes()
	m.functions[name] = cu.Function(s.add(f))
	return m.functions[name], nil
}

const noMachineCode = "the simulator cannot run the machine code of kernel %q: load PTX instead (nvcc -ptx), or give a Go function with cudatest.Kernel"

func sizes(params []variable) []int {
	n := make([]int, len(params))
	for i, p := range params {
		n[i] = p.size
	}
	return n
}

// ModuleGetGlobal implements [calls.Modules].
func (s *Sim) ModuleGetGlobal(c cu.Context, h cu.Module, name string) (p cu.DevicePtr, size int, err error) {
	m, err := enterWith[*module](s, "cuModuleGetGlobal", c, "module", uintptr(h))
	defer s.leave()
	switch {
	case err != nil:
		return 0, 0, err
	case m.source == nil:
		return 0, 0, explain(cu.ErrorNotFound, "variables are read from PTX only, not from a cubin or fatbin")
	case m.globals[name] == nil:
		return 0, 0, cu.ErrorNotFound
	}
	return cu.DevicePtr(m.globals[name].base), m.globals[name].size, nil
}
